// Starting a project from a file.

import { ApiError, call, server } from "./api.js";
import { h } from "./dom.js";
import { Status } from "./status.js";
import { action, checkbox, field, filePicker } from "./widgets.js";

const ENCODINGS = {
  "utf-8": "UTF-8",
  cp1252: "Western European (Windows)",
  cp1250: "Central European (Windows)",
  cp1251: "Cyrillic (Windows)",
  mac_roman: "Western European (Mac)",
  "utf-16": "UTF-16",
  "utf-16-le": "UTF-16 without a mark",
  cp932: "Japanese (Shift JIS)",
  gb18030: "Chinese (GB)",
  cp949: "Korean (Windows)",
};

export function uploadCard() {
  const status = new Status();
  const encodings = Object.entries(ENCODINGS).map(([value, text]) => new Option(text, value));
  const [encoding, column] = [h("select", {}, encodings), h("input")];
  const encodingField = field("Encoding", encoding);
  const columnField = field("Name of the text's column", column);
  const headerless = checkbox("The file has no header");
  const retry = h(
    "div",
    { class: "inline", hidden: true },
    encodingField,
    columnField,
    headerless.element,
    action("Read it again", status, upload),
  );
  const zone = h("div", { class: "dropzone" });
  /** @type {File | null} */
  let file = null;

  async function upload() {
    if (!file) return;
    if (file.size > server.most_upload_bytes) {
      const most = `${server.most_upload_bytes / 2 ** 20} MiB`;
      throw new Error(
        `That file is larger than ${most}. A part of it will do: 10,000 rows are enough.`,
      );
    }
    const query = new URLSearchParams({ name: file.name, encoding: encoding.value });
    if (headerless.box.checked) query.set("header", "false");
    else if (column.value.trim()) query.set("column", column.value.trim());
    status.progress({ status: "uploading and reading the file" });
    try {
      const project = await call(`api/projects/create?${query}`, file);
      retry.hidden = true;
      location.hash = `#label/${project.id}`;
    } catch (error) {
      const message = error instanceof ApiError ? error.message : "";
      encodingField.hidden = !message.includes("encoding") && encoding.value === "utf-8";
      columnField.hidden = !message.includes("column") && !column.value;
      // A first row that was taken for the header can fail in many ways.
      headerless.element.hidden = !(error instanceof ApiError && /\.[ct]sv$/i.test(file.name));
      retry.hidden = encodingField.hidden && columnField.hidden && headerless.element.hidden;
      throw error;
    }
  }

  const picker = filePicker(
    "Choose a file",
    ".csv,.tsv,.txt,.jsonl,.ndjson,.json",
    zone,
    (chosen) => {
      file = chosen;
      encoding.value = "utf-8";
      column.value = "";
      headerless.box.checked = false;
      retry.hidden = true;
      status.during(upload);
    },
  );
  picker.className = "primary";
  picker.disabled = server.read_only;
  const about = "CSV or JSON Lines, with a text in each row. It stays on this server.";
  zone.append(h("h2", {}, "Drop a file here"), h("p", { class: "quiet" }, about), picker);
  return h("section", { class: "stack" }, zone, status.element, retry);
}
