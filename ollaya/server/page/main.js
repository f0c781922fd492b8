// Starts the page, and shows the screen that the address names, as in #label/<project>.

import { connection, refreshServer, server } from "./api.js";
import { fill, h } from "./dom.js";
import { downloadStrip, followDownloads } from "./downloads.js";
import { labelScreen } from "./label_screen.js";
import { modelsScreen } from "./models_screen.js";
import { reviewScreen } from "./review_screen.js";
import { Status } from "./status.js";
import { tryScreen } from "./try_screen.js";

/** @import {Screen} from "./types.js" */

const MAKERS = new Map([
  ["try", tryScreen],
  ["label", labelScreen],
  ["review", reviewScreen],
  ["models", modelsScreen],
]);

const main = /** @type {HTMLElement} */ (document.querySelector("main"));
const banner = /** @type {HTMLElement} */ (document.querySelector("#connection"));
/** @type {Map<string, Screen>} */
const screens = new Map();

function showScreen() {
  const [, wanted = "", subject = ""] = /^#(\w+)\/?(.*)/.exec(location.hash) ?? [];
  const name = MAKERS.has(wanted) ? wanted : "try";
  const screen = screens.get(name) ?? (MAKERS.get(name) ?? tryScreen)();
  if (!screens.has(name)) main.append(screen.element);
  screens.set(name, screen);
  for (const each of screens.values()) each.element.hidden = each !== screen;
  for (const link of document.querySelectorAll("nav a")) {
    const isCurrent = link.getAttribute("href") === `#${name}`;
    link.setAttribute("aria-current", isCurrent ? "page" : "false");
    if (isCurrent) document.title = `${link.textContent} · Ollaya`;
  }
  screen.show(subject);
}

function showConnected() {
  const text = "This server is read-only. You can try its models and look, but change nothing.";
  fill(banner, server.read_only && h("p", { class: "banner" }, text));
}

function showAway() {
  const text = "The server is not answering. What you typed stays here, and the page reconnects.";
  fill(banner, h("p", { class: "banner away" }, text));
}

async function start() {
  const status = new Status();
  fill(main, status.element);
  if (!(await status.during(refreshServer))) {
    connection.addEventListener("back", start, { once: true });
    return;
  }
  fill(main);
  showConnected();
  document.body.append(downloadStrip);
  followDownloads();
  addEventListener("hashchange", () => {
    showScreen();
    scrollTo(0, 0);
  });
  showScreen();
}

connection.addEventListener("lost", showAway);
connection.addEventListener("back", showConnected);
// A file that is dropped beside its place would otherwise replace the page.
for (const name of /** @type {const} */ (["dragover", "drop"])) {
  addEventListener(name, (event) => {
    if (event.dataTransfer?.types.includes("Files")) event.preventDefault();
  });
}
start();
