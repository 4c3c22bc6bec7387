// The labelling page of a project.

import { createButton } from "./dom.js";
import { navigate, startShell } from "./shell.js";
import classesView from "./views/classes.js";
import columnsView from "./views/columns.js";
import { showExportDialog } from "./views/export.js";
import labelView from "./views/label.js";
import mapView from "./views/map.js";
import progressView from "./views/progress.js";
import { membersView, reviewView } from "./views/review.js";
import searchView from "./views/search.js";
import similarItemsView from "./views/similar-items.js";
import timelineView from "./views/timeline.js";
import { showUploadDialog } from "./views/upload.js";

startShell({
  views: [
    labelView,
    timelineView,
    classesView,
    similarItemsView,
    membersView,
    mapView,
    searchView,
    reviewView,
    columnsView,
    progressView,
  ],
  tools: [
    createButton("Add", showUploadDialog, { class: "quiet owner" }),
    createButton("Export", showExportDialog, { class: "quiet owner" }),
  ],
  shortcuts: {
    "/": () =>
      (document.querySelector(".search-view input") ?? { focus: () => navigate("search") }).focus(),
  },
});
