// From the keyboard, the mouse and the two text fields to the commands.

import { NUMBER_KEYS } from "./classes.js";
import { COMMANDS } from "./commands.js";
import { byId, hashOf } from "./dom.js";
import { classCalled, give } from "./labelling.js";
import { changed, classes, onChange, state } from "./state.js";
import { isViewing } from "./viewer.js";

const KEYS = {
  a: ["accept"], k: ["keep"], s: ["skip"], delete: ["clear"], backspace: ["clear"], n: ["typeClass"],
  z: ["undo"], y: ["redo"], f: ["similar"], c: ["nextChannel"], i: ["toggleField"], r: ["reload"],
  "/": ["search"], ",": ["turnTab", -1], ".": ["turnTab", 1], "?": ["showKeys"],
};
const WITH_SHIFT = { a: ["acceptShown"], z: ["redo"] };
const WITH_CONTROL = { a: ["selectAll"], z: KEYS.z, y: KEYS.y };
const WHILE_PAINTING = new Set(["typeClass", "undo", "redo", "turnTab", "showKeys"]);
// Any other runs once for a held key or a double click.
const REPEATABLE = new Set(["move", "pick", "turnPage", "zoom", "turnImage"]);
// These wait for images that are on their way. One that labels must not, since they are unseen.
const PATIENT = new Set(["move", "toggle", "selectAll", "enlarge", "similar", "turnTab"]);

const waiting = [];
let hasJustNamed = false;

function run([name, argument], event) {
  if (state.isLoading && PATIENT.has(name)) return waiting.push([[name, argument], event]);
  (state.place?.screen.commands?.[name] ?? COMMANDS[name])(argument, event);
  changed();
}

onChange(() => {
  if (!state.isLoading && waiting.length) run(...waiting.shift());
});

function commandFor(event) {
  const key = event.key.toLowerCase();
  if (event.ctrlKey || event.metaKey) return event.shiftKey ? key === "z" && KEYS.y : WITH_CONTROL[key];
  const [{ keys, easel }, hasImages] = [state.place.screen, state.place.cards.length > 0];
  if (keys?.[key] && !(key === " " && event.target.matches("button"))) return keys[key];
  if (/^(arrow|home|end)/.test(key)) return (hasImages || easel) && ["move", event.key];
  if (key === " " || key === "enter") {
    return hasImages && !event.target.matches("a, button, summary") && [key === " " ? "toggle" : "enlarge"];
  }
  if (key === "escape") return !isViewing() && ["selectNone"];
  const usual = (event.shiftKey && WITH_SHIFT[key]) || KEYS[key];
  const command = (!state.summary.is_painting || WHILE_PAINTING.has(usual?.[0])) && usual;
  // On a French keyboard, the row of digits types other signs.
  const slot = NUMBER_KEYS.indexOf(event.code.match(/^Digit(\d)$/)?.[1] ?? key);
  const chosen = classes().find((each) => each.slot === slot);
  return command || (chosen && ["give", chosen.id]);
}

addEventListener("keydown", (event) => {
  if (!state.place || event.altKey || event.key === "Shift" || document.querySelector("dialog[open]:not(#viewer)")) return;
  if (event.target.matches("input, select")) return event.key === "Escape" && event.target.blur();
  const command = commandFor(event);
  // A name that follows a name goes into the field, and its letters do not run as commands.
  if (hasJustNamed && !command && /^\p{L}$/u.test(event.key)) byId("class-name").focus();
  hasJustNamed = false;
  if (!command) return;
  event.preventDefault();
  if (!event.repeat || REPEATABLE.has(command[0])) run(command, event);
});

addEventListener("click", (event) => {
  const source = event.target.closest("[data-command]");
  if (!source || (!state.place && source.dataset.command !== "dismiss")) return;
  const { command, argument } = source.dataset;
  // After the mouse, the keyboard belongs to the images again.
  if (event.detail && source.matches("button")) source.blur();
  if (event.detail < 2 || REPEATABLE.has(command)) run([command, argument], event);
});

addEventListener("dblclick", (event) => {
  const card = event.target.closest(".card");
  if (card) run(["enlarge", card.dataset.argument], event);
});

// A menu's options are addresses, or the arguments of a command.
addEventListener("change", (event) => {
  const { target } = event;
  if (!target.matches("select.menu, [data-choosing]")) return;
  target.blur();
  if (target.dataset.choosing) run([target.dataset.choosing, target.value], event);
  else location.hash = target.value;
});

addEventListener("focusout", ({ target }) => {
  if (!target.matches("input") || !document.hasFocus()) return;
  state.naming = null;
  setTimeout(changed);
});

// With no image to label, the field keeps the keyboard for the next name.
byId("new-class").onsubmit = (event) => {
  event.preventDefault();
  const field = byId("class-name");
  const [name, cards] = [field.value.trim(), state.naming ?? state.place?.selection];
  if (!name || !state.place) return;
  field.value = "";
  const { id } = classCalled(name);
  if (state.place.screen.commands) return run(["named", id], event);
  if (!cards.length) return;
  field.blur();
  state.naming = null;
  hasJustNamed = true;
  give(cards, id);
};

byId("find").onsubmit = (event) => {
  event.preventDefault();
  byId("search").blur();
  location.hash = hashOf("all", { search: byId("search").value.trim() });
};
