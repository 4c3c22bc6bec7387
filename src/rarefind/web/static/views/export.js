// The dialog for downloading the labelled data or a report.

import { buildUrl, sendRequest } from "../api.js";
import { showModal } from "../dialogs.js";
import { createButton, h, setChildren } from "../dom.js";
import { store } from "../store.js";

const FORMATS = { csv: "CSV", parquet: "Parquet", jsonl: "JSON Lines" };

export function showExportDialog() {
  const labelledOnlyCheckbox = h("input", { type: "checkbox" });
  const progress = h("p", { class: "note", role: "status" });

  async function downloadFile(url, suffix) {
    const name = `${store.status.name}-${suffix}`;
    setChildren(progress, `Preparing ${name}…`);
    try {
      const response = await sendRequest(url);
      const note = decodeURIComponent(response.headers.get("Rarefind-Note") ?? "");
      const href = URL.createObjectURL(await response.blob());
      h("a", { href, download: name }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
      setChildren(progress, `${name} is in your downloads. ${note}`);
    } catch (error) {
      setChildren(progress, h("span", { class: "bad" }, error.message));
    }
  }

  const createFormatButton = ([format, title]) =>
    createButton(title, () =>
      downloadFile(
        buildUrl("api/export", { format, labelled_only: labelledOnlyCheckbox.checked }),
        `${labelledOnlyCheckbox.checked ? "labels" : "predictions"}.${format}`,
      ),
    );
  return showModal("Export", {}, () => [
    h("p", {}, "Each row of your data, with its label, predicted class and confidence."),
    h("div", { class: "buttons" }, Object.entries(FORMATS).map(createFormatButton)),
    h("label", {}, labelledOnlyCheckbox, "Only the rows that you have answered"),
    h("hr"),
    h("p", {}, "One page for a colleague. It needs no server, and holds some of your items."),
    h(
      "div",
      { class: "buttons" },
      createButton("Report", () => downloadFile(buildUrl("api/report"), "report.html")),
    ),
    progress,
  ]);
}
