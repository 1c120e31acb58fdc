// The screen that lists every change.

import { button, element, hashOf, link, sentence, table } from "./dom.js";

const timeOf = (text) => new Date(text).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });

export function historyScreen({ revision }, { rows }) {
  if (!rows.length) return [element("p", { class: "empty" }, "Nothing has been changed yet.")];
  const line = ({ step, time, author, description, can_revert, is_undone }) => [
    `${step + 1}`,
    element(is_undone ? "s" : "span", {}, sentence(description)),
    author,
    timeOf(time),
    element(
      "div",
      { class: "actions" },
      can_revert && button(is_undone ? "Redo" : "Undo", is_undone ? "redo" : "undo", `${step}`, { "data-key": `${step}` }),
      step + 1 < revision && button("Go back to here", "restore", `${step}`),
    ),
  ];
  const { step: oldest } = rows.at(-1);
  return [
    table([["Step", "What", "By", "When", ""], ...rows.map(line)]),
    oldest && link("Earlier steps", hashOf("history", { before: oldest })),
  ];
}
