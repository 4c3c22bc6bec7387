// The dialog for uploading more data or importing labels.

import { saveAction } from "../actions.js";
import { showModal } from "../dialogs.js";
import { h } from "../dom.js";

const UPLOAD_TYPES = [
  [
    "data",
    "More data",
    "A file with the same columns. A copy is kept beside the project. Undo takes it out again.",
  ],
  [
    "labels",
    "Labels",
    "A table with the columns id and label, such as an export. Items that have an answer keep it. Undo takes the labels back.",
  ],
];

export const showUploadDialog = () =>
  showModal("Add", {}, (close) =>
    UPLOAD_TYPES.map(([uploadType, title, description]) => {
      async function handleChange({ target }) {
        const [file] = target.files;
        if (file && (await saveAction(`api/upload/${uploadType}`, { file }, `Add ${file.name}`)))
          close();
        target.value = "";
      }
      return h(
        "label",
        { class: "upload" },
        h("b", {}, title),
        h("span", { class: "note" }, description),
        h("input", { type: "file", onchange: handleChange }),
      );
    }),
  );
