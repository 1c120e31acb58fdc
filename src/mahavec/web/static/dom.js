// Building elements. Text only ever becomes a text node, so names and labels cannot be markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(properties)) {
    if (name.includes("-") || name === "role" || name === "class") made.setAttribute(name, value);
    else made[name] = value;
  }
  made.append(...children.flat(Infinity).filter(Boolean));
  return made;
}

// The properties by which a click on an element runs one of `commands.js`.
export const running = (command, argument = "") => ({ "data-command": command, "data-argument": argument });

export const button = (content, command, argument = "", properties = {}) =>
  element("button", { type: "button", "data-key": `${command} ${argument}`, ...running(command, argument), ...properties }, content);

export function hashOf(screen, choice = {}) {
  const given = Object.entries(choice).filter(([, value]) => value);
  return given.length ? `#${screen}?${new URLSearchParams(given)}` : `#${screen}`;
}

export const link = (text, href, kind = "") => element("a", { href, class: `button ${kind}`, "data-key": href }, text);

export function table([header, ...rows]) {
  const line = (tag) => (cells) => element("tr", {}, cells.map((cell) => element(tag, {}, cell)));
  return element("table", {}, line("th")(header), rows.map(line("td")));
}

const drawnFrom = new WeakMap();

// Draws again only if the data have changed, and keeps the keyboard's focus.
export function redraw(parent, data, draw) {
  const text = JSON.stringify(data);
  if (drawnFrom.get(parent) === text) return;
  drawnFrom.set(parent, text);
  const key = parent.contains(document.activeElement) && document.activeElement.dataset.key;
  parent.replaceChildren(...draw().flat(Infinity).filter(Boolean));
  [...parent.querySelectorAll("[data-key]")].find((each) => each.dataset.key === key)?.focus({ preventScroll: true });
}

export const number = (value) => value.toLocaleString("en");
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : noun.endsWith("s") ? "es" : "s"}`;
export const sentence = (text) => text[0].toUpperCase() + text.slice(1);
export const randomId = (bytes) => [...crypto.getRandomValues(new Uint8Array(bytes))].map((each) => each.toString(16).padStart(2, "0")).join("");
export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

let toastTimer;

export function toast(text) {
  byId("toast").textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (byId("toast").textContent = ""), 4000);
}

export function confirmed(question, verb) {
  const dialog = byId("question");
  byId("question-text").textContent = question;
  byId("agree").textContent = verb;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}
