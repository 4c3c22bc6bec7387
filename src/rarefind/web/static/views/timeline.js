// The timeline view: one bar chart per recording, with each item's score as its height.

import { getJson } from "../api.js";
import { createButton, h, setChildren, svg } from "../dom.js";
import { formatCount, formatPercent, renderChip } from "../format.js";
import { handleArrowKeys, renderCard, renderGrid } from "../grid.js";
import { openInspector } from "../inspector.js";
import { formatDuration } from "../items/clip.js";
import { setChildrenKeepingFocus } from "../redraw.js";
import { createLoader } from "../states.js";
import { getClassColour, store } from "../store.js";

const MAX_BARS = 400;
const PAGE_SIZE = 24;

export default {
  name: "timeline",
  title: "Timeline",
  isAvailable: (status) => status.has_timeline,
  open: openView,
};

function openView(root) {
  const body = h("div", { class: "stack" });
  const refresh = createLoader(
    body,
    "Scoring the items",
    () => getJson("api/timeline"),
    (data) => showTimeline(data),
  );
  let limit = PAGE_SIZE;
  const showTimeline = (data) =>
    setChildrenKeepingFocus(
      body,
      renderTimeline(data, limit, () => ((limit += PAGE_SIZE), showTimeline(data))),
    );
  setChildren(root, body);
  refresh();
  return { refresh, handleKeydown: (event) => handleArrowKeys(body, event) };
}

function renderTimeline({ usual: majorityClass, tracks, dated: hasDates }, limit, onShowMore) {
  const formatTime = hasDates
    ? (seconds) => new Date(1000 * seconds).toISOString().slice(0, 19).replace("T", " ")
    : formatDuration;
  const maxClipCount = tracks.reduce(
    (maxCount, track) => Math.max(maxCount, track.scores.length),
    1,
  );
  const hasClassifier = store.status.classes.length > 1;
  const legendText = hasClassifier
    ? `A bar's height is the chance that the item is not ${majorityClass}.`
    : "Until there are two classes, a bar's height is how much the item stands out.";
  const events = tracks
    .flatMap((track) => findEvents(track, majorityClass, hasClassifier))
    .sort((a, b) => a.labelled - b.labelled || b.peak.score - a.peak.score);
  const renderEvent = ({ peak, file, start, end, labelled }) =>
    renderCard(
      { id: peak.id, title: peak.id },
      {},
      h(
        "span",
        { class: "when" },
        h(
          "span",
          { class: "note guess" },
          hasClassifier && renderChip(peak.name),
          labelled && "labelled",
        ),
        h(
          "bdi",
          { class: "note clip", title: file },
          `${formatTime(start)}, ${formatSeconds(end - start)}, ${file}`,
        ),
      ),
    );
  return [
    events.length > 0 &&
      h(
        "h2",
        {},
        hasClassifier
          ? `${formatCount(events.length, "event")}, the model's finds first`
          : "What stands out",
      ),
    renderGrid(events.slice(0, limit).map(renderEvent)),
    events.length > limit &&
      h(
        "div",
        { class: "buttons" },
        createButton(`Show more (${events.length - limit} left)`, onShowMore),
      ),
    h("h2", {}, "Every recording"),
    h("p", { class: "note" }, `${legendText} A dot marks a label. Click a bar to look at it.`),
    h(
      "div",
      { class: "buttons note key" },
      store.status.classes.map(({ name }) => renderChip(name)),
    ),
    h(
      "ol",
      { class: "timeline panel" },
      tracks.map((track) => renderTrack(track, maxClipCount, formatTime)),
    ),
  ];
}

const formatSeconds = (seconds) => `${Number(seconds.toPrecision(2))} s`;

const getClip = (track, index) => ({
  id: track.ids[index],
  index,
  name: track.classes[index],
  score: track.scores[index],
});

/**
 * Return runs of consecutive clips of one class other than `majorityClass`, each with its
 * highest-scoring clip. Without a classifier, clips are selected by a score threshold.
 */
function findEvents(track, majorityClass, hasClassifier) {
  const runs = [];
  track.scores.forEach((_, index) => {
    const [clip, run] = [getClip(track, index), runs.at(-1)];
    if (hasClassifier ? clip.name == null || clip.name === majorityClass : clip.score < 0.45)
      return;
    const [start, end, labelled] = [track.starts[index], track.ends[index], track.labelled[index]];
    if (run?.lastIndex !== index - 1 || run.peak.name !== clip.name)
      return runs.push({ file: track.file, start, end, lastIndex: index, peak: clip, labelled });
    Object.assign(run, { lastIndex: index, end, labelled: run.labelled || labelled });
    if (clip.score > run.peak.score) run.peak = clip;
  });
  return runs;
}

/** Render one recording. Each bar shows the maximum score of `clipsPerBar` clips. */
function renderTrack(track, maxClipCount, formatTime) {
  const clipsPerBar = Math.ceil(maxClipCount / MAX_BARS);
  const bars = [];
  for (let startIndex = 0; startIndex < track.scores.length; startIndex += clipsPerBar) {
    const scores = track.scores.slice(startIndex, startIndex + clipsPerBar);
    const { id, index, name, score } = getClip(
      track,
      startIndex + scores.indexOf(Math.max(...scores)),
    );
    const [x, width] = [startIndex, 0.9 * clipsPerBar].map(
      (clips) => `${(100 * clips) / maxClipCount}%`,
    );
    const height = 3 + 27 * score;
    const fill = name == null ? "var(--edge)" : getClassColour(name);
    bars.push(
      svg(
        "g",
        { onclick: () => openInspector(id), "data-clip": id },
        svg(
          "title",
          {},
          [formatTime(track.starts[index]), name, formatPercent(score)].filter(Boolean).join(" · "),
        ),
        svg("rect", { x, width, height: 40, class: "target" }),
        svg("rect", { x, width, y: 31 - height, height, style: { fill } }),
        track.labelled.slice(startIndex, startIndex + clipsPerBar).includes(true) &&
          svg("circle", {
            cx: `${(100 * (startIndex + 0.45 * clipsPerBar)) / maxClipCount}%`,
            cy: 36,
            r: 2,
          }),
      ),
    );
  }
  return h(
    "li",
    {},
    h("bdi", { class: "clip", title: track.file }, track.file),
    svg("svg", { height: 40, role: "img", "aria-label": `Scores along ${track.file}` }, bars),
    h("span", { class: "note n" }, formatDuration(track.ends.at(-1) - track.starts[0])),
  );
}
