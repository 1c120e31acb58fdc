// The list of classes. A class's slot gives it its key and its colour.

import { button, byId, element, number, redraw } from "./dom.js";
import { classes, state } from "./state.js";

export const NUMBER_KEYS = [..."1234567890"];
const COLOURS = ["#0f9d84", "#e07b00", "#8a5cd6", "#d6457f", "#7a9a01", "#2ba3d4", "#a8703c", "#d94332", "#6b7f99", "#c9a400"];
const GOLDEN_ANGLE = 137.5;

export const colourOf = (label) => (label ? (COLOURS[label.slot] ?? `hsl(${label.slot * GOLDEN_ANGLE} 55% 50%)`) : "gray");

export function coloured(node, label) {
  node.style.setProperty("--colour", colourOf(label));
  return node;
}

export const dot = (label) => coloured(element("span", { class: "dot" }), label);

export function classButton(label, after, properties = {}) {
  const { id, name, slot } = label;
  const key = slot < NUMBER_KEYS.length && element("kbd", {}, NUMBER_KEYS[slot]);
  const parts = [key, dot(label), element("span", { class: "clipped" }, name), after];
  return button(parts, "giveByMouse", id, { class: "give", title: name, ...properties });
}

export function drawClasses() {
  const hint = `${state.summary.is_painting ? "Type a name for each class" : "Select the images that belong together, type a name for them"} above, and press Enter.`;
  const pressed = state.place.screen.pressedClass?.();
  const line = (label) => [
    classButton(label, element("small", {}, number(label.count)), pressed === undefined ? {} : { "aria-pressed": label.id === pressed }),
    button("⋯", "editClass", label.id, { class: "edit", title: "Rename, merge or remove", "aria-label": `Edit ${label.name}` }),
  ];
  const lines = () => (classes().length ? classes().map(line) : [element("p", { class: "soft" }, hint)]);
  redraw(byId("classes"), [classes(), pressed], () => lines().map((parts) => element("li", {}, parts)));
  const names = classes().map(({ name }) => name);
  redraw(byId("class-names"), names, () => names.map((name) => new Option(name)));
}
