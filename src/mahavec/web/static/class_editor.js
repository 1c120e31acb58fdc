// The dialog that renames, merges and removes a class.

import { byId, confirmed, counted, hashOf, sentence } from "./dom.js";
import { changeWidely } from "./labelling.js";
import { changed, classes, classWith, state } from "./state.js";

const dialog = byId("class-editor");

async function save(action) {
  if (await changeWidely(action)) return dialog.close();
  byId("editor-fault").textContent = sentence(state.refusal.text);
  if (!state.refusal.cards.length) state.refusal = null;
  changed();
}

async function remove({ id, name, count }, into) {
  const what = `“${name}” and its ${counted(count, state.summary.is_painting ? "stroke" : "label")}`;
  const isMeant = await (into ? confirmed(`Merge ${what} into “${into.name}”?`, "Merge") : confirmed(`Remove ${what}?`, "Remove"));
  if (isMeant) await save({ do: "remove", id, count, into: into?.id });
}

export function openEditor(id) {
  const opened = classWith(id);
  const others = classes().filter((each) => each.id !== id);
  const latest = () => classWith(id) ?? opened;
  const submitting = (work) => (event) => {
    event.preventDefault();
    work();
  };
  byId("editor-title").textContent = byId("new-name").value = opened.name;
  byId("editor-fault").textContent = "";
  byId("merge").hidden = !others.length;
  byId("merge-into").replaceChildren(...others.map(({ name }) => new Option(name)));
  byId("rename").onsubmit = submitting(() => save({ do: "rename", id, name: byId("new-name").value }));
  byId("merge").onsubmit = submitting(() => remove(latest(), others[byId("merge-into").selectedIndex]));
  byId("remove-class").onclick = () => remove(latest());
  byId("show-class").onclick = () => {
    dialog.close();
    location.hash = hashOf("all", { label: id });
  };
  dialog.showModal();
  byId("new-name").select();
}
