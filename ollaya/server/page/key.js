// The API key: asking for it, and keeping it for the tab or on the device.

import { h } from "./dom.js";

const NAME = "ollaya-key";

/** @type {Promise<void> | null} */
let asking = null;

export function storedKey() {
  return sessionStorage.getItem(NAME) ?? localStorage.getItem(NAME);
}

export function forgetKey() {
  sessionStorage.removeItem(NAME);
  localStorage.removeItem(NAME);
  // Whatever was fetched with it goes too.
  location.reload();
}

/** Resolves once the user has typed a key that the server takes. */
export function askForKey() {
  asking ??= new Promise((resolve) => {
    showDialog(() => {
      asking = null;
      resolve();
    });
  });
  return asking;
}

/** @param {() => void} onAccepted */
function showDialog(onAccepted) {
  const key = h("input", { type: "password", required: true, autocomplete: "current-password" });
  const remember = h("input", { type: "checkbox" });
  const problem = h("p", { class: "problem", role: "alert" });
  let isAccepted = false;

  /** @param {SubmitEvent} event */
  async function submit(event) {
    event.preventDefault();
    const typed = key.value.trim();
    problem.textContent = await problemWith(typed);
    if (problem.textContent) return;
    sessionStorage.removeItem(NAME);
    localStorage.removeItem(NAME);
    (remember.checked ? localStorage : sessionStorage).setItem(NAME, typed);
    isAccepted = true;
    dialog.close();
    dialog.remove();
    onAccepted();
  }

  const dialog = h(
    "dialog",
    { "aria-labelledby": "key-title" },
    h(
      "form",
      { class: "stack", submit },
      h("h2", { id: "key-title" }, "This server needs its key"),
      h("p", { class: "quiet" }, "Whoever set it up chose one, as OLLAYA_API_KEY."),
      h("label", { class: "field" }, h("span", {}, "Key"), key),
      h("label", { class: "check" }, remember, "Remember it on this device"),
      problem,
      h("div", { class: "buttons" }, h("button", { class: "primary" }, "Continue")),
    ),
  );
  // Nothing works without the key, so Escape does not dismiss it.
  dialog.addEventListener("close", () => isAccepted || dialog.showModal());
  document.body.append(dialog);
  dialog.showModal();
}

/**
 * Returns what is wrong with a key, or nothing.
 * @param {string} key
 */
async function problemWith(key) {
  const wrong = "That is not this server's key. Check it, and try again.";
  // A header cannot hold other characters, and neither can a key.
  if (!/^[ -~]+$/.test(key)) return wrong;
  try {
    const response = await fetch("api/version", { headers: { authorization: `Bearer ${key}` } });
    return response.status === 401 ? wrong : "";
  } catch {
    return "The server does not answer. Check that it is running, then try again.";
  }
}
