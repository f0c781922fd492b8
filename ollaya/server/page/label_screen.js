// The Label screen: the projects, or the one that the address names.

import { call, connection } from "./api.js";
import { fill, h, isShown, keyedList } from "./dom.js";
import { count, moment } from "./format.js";
import { LabellingView } from "./labelling_view.js";
import { setupView } from "./project_setup.js";
import { keptFresh, Status } from "./status.js";
import { uploadCard } from "./upload.js";
import { action, buttons, card, confirmed, heading } from "./widgets.js";

/** @import {Project, Screen, Standing} from "./types.js" */

/** @returns {Screen} */
export function labelScreen() {
  const [listing, opening] = [new Status(), new Status()];
  const list = h("ul", { class: "rows" });
  const projects = card("Projects", list);
  const overview = h(
    "div",
    { class: "screen narrow stack" },
    heading("Label", "Label a few rows of a file, and teach a model of your own from them."),
    uploadCard(),
    listing.element,
    projects,
  );
  const opened = h("div", { class: "screen stack" });
  const element = h("div", {}, overview, opened);
  const showList = keyedList(
    list,
    (/** @type {Project} */ project) => project.id,
    (project) => projectRow(project, () => refreshList()),
  );
  const refreshList = keptFresh(overview, listing, 10, async () => {
    const found = (await call("api/projects")).projects;
    projects.hidden = found.length === 0;
    showList(found);
  });
  projects.hidden = true;
  /** The project that `opened` holds, and any view that labels it. */
  let current = { id: "", view: /** @type {LabellingView | null} */ (null), hasFailed: false };

  /** @param {string} id */
  async function open(id) {
    current.view?.close();
    const own = { id, view: null, hasFailed: false };
    current = own;
    fill(opened, backLink(), opening.element);
    opening.clear();
    own.hasFailed = !(await opening.during(async () => {
      /** @type {Project} */
      const project = await call("api/projects/show", { project: id });
      if (current !== own) return;
      if (Object.keys(project.questions).length > 0) label(project);
      else setUp(project);
    }));
  }

  /**
   * @param {Project} project
   * @param {Standing} [standing] That of a project whose questions are being changed.
   */
  function setUp(project, standing) {
    current.view?.close();
    current.view = null;
    const view = setupView(project, standing, label, setUp);
    fill(opened, backLink(), projectHeading(project), view);
    scrollTo(0, 0);
  }

  /** @param {Project} project */
  function label(project) {
    if (project.id !== current.id) return;
    current.view = new LabellingView(project, (standing) => setUp(project, standing));
    fill(opened, backLink(), projectHeading(project), current.view.element);
    scrollTo(0, 0);
    current.view.start();
  }

  /** @param {string} id */
  function show(id) {
    overview.hidden = Boolean(id);
    opened.hidden = !id;
    if (!id) refreshList();
    else if (id !== current.id || current.hasFailed) open(id);
    else current.view?.resume();
  }

  connection.addEventListener("back", () => {
    if (isShown(opened) && current.hasFailed) open(current.id);
  });
  return { element, show };
}

function backLink() {
  return h("a", { class: "back", href: "#label" }, "← All projects");
}

/** @param {Project} project */
function projectHeading({ name, rows }) {
  return heading(name, count(rows, "row"));
}

/**
 * @param {Project} project
 * @param {() => Promise<void>} refresh
 */
function projectRow({ id, name }, refresh) {
  const [status, facts] = [new Status(), h("small")];

  async function remove() {
    const loss = "The server's copy of the file and all its labels go. Taught models stay.";
    if (!(await confirmed(`Delete the project ${name}?`, loss, "Delete"))) return;
    await call("api/projects/delete", { project: id }, { method: "DELETE" });
    await refresh();
  }

  /** @param {Project} project */
  function update({ rows, labelled, model, created_at }) {
    const parts = [`${labelled} of ${count(rows, "row")} labelled`, model, moment(created_at)];
    facts.textContent = parts.filter(Boolean).join(" · ");
  }

  const link = h(
    "a",
    { class: "button", href: `#label/${id}`, "aria-label": `Open ${name}` },
    "Open",
  );
  const controls = buttons(link, action("Delete", status, remove, { look: "danger", about: name }));
  const title = h("div", {}, h("strong", { dir: "auto" }, name), facts);
  return { element: h("li", {}, title, controls, status.element), update };
}
