// Items with conflicting labels, and agreement among annotators and with a model.

import { buildPreconditions, saveAction } from "../actions.js";
import { getJson } from "../api.js";
import { createButton, h } from "../dom.js";
import { formatCount, formatInteger, formatPercent, renderChip } from "../format.js";
import { renderCard } from "../grid.js";
import { isOwner } from "../identity.js";

const getAuthorName = (name) => name || "The owner";

export const agreementList = {
  title: "Agreement",
  isAvailable: (status) => status.is_shared,
  async fetchEntries(limit) {
    const [disagreements, statistics] = await Promise.all([
      getJson("api/disagreements", { n: limit }),
      getJson("api/agreement"),
    ]);
    return [statistics, ...disagreements];
  },
  render: ([statistics, ...disagreements]) => [
    renderAnnotatorAgreement(statistics),
    statistics.guesses > 0 && renderModelAgreement(statistics),
    h("h2", {}, disagreements.length ? "Disagreements to decide" : "No disagreement is open"),
    disagreements.map(renderDisagreement),
  ],
};

function renderAnnotatorAgreement({ labels, pairs, agree: agreementRate }) {
  const labelCounts = Object.entries(labels).map(
    ([name, labelCount]) => `${getAuthorName(name)} ${formatInteger(labelCount)}`,
  );
  const agreementText = pairs
    ? `Where two people answered one item, they agreed ${formatPercent(agreementRate)} of ${formatCount(pairs, "time")}.`
    : "No item has been answered by two people.";
  return h("p", {}, labelCounts.length > 0 && `Labels: ${labelCounts.join(", ")}. `, agreementText);
}

function renderModelAgreement({ guesses: modelLabelCount, checked, confirmed, trusted }) {
  const withdrawModelLabels = () => saveAction("api/withdraw", {}, "Withdraw the model's answers");
  return h(
    "p",
    {},
    `A model gave ${formatCount(modelLabelCount, "answer")}. People agreed with ${confirmed} of the ${checked} `,
    `that they checked, so the classifier ${trusted ? "uses" : "does not use"} them. `,
    isOwner() && createButton("Withdraw them all", withdrawModelLabels),
  );
}

function renderDisagreement({ card, answers }) {
  const renderVote = ([name, label]) => {
    const resolveDisagreement = () =>
      saveAction(
        "api/decide",
        { id: card.id, label },
        `Decide ${card.title}`,
        buildPreconditions([card], label),
      );
    const keepButton = createButton("Keep this", resolveDisagreement, {
      "data-stop": `${card.id} ${name}`,
    });
    return h(
      "li",
      {},
      h("bdi", {}, getAuthorName(name)),
      renderChip(label),
      isOwner() && keepButton,
    );
  };
  const voteList = h("ul", {}, Object.entries(answers).map(renderVote));
  return h("section", { class: "disagreement panel" }, renderCard(card), voteList);
}
