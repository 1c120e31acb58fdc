// All that a key or a button can do, by name. A button gives its argument as text.

import { openEditor } from "./class_editor.js";
import { byId, confirmed, hashOf, sentence, toast } from "./dom.js";
import { dismiss, tabNames } from "./frame.js";
import { neighbour } from "./grid.js";
import { accept, acceptUnselected, changeWidely, clear, give, keep, onTargets, revert, skip, targets } from "./labelling.js";
import { reload, turnPage } from "./navigation.js";
import { ask, refresh } from "./server.js";
import { state } from "./state.js";
import { closeViewer, isViewing, nextChannel, openViewer, showChannel, toggleField } from "./viewer.js";

const cardWith = (id) => state.place.cards.find((card) => card.id === id);

function pick(id, { shiftKey }) {
  const [place, card] = [state.place, cardWith(id)];
  if (shiftKey) place.selectRun(card);
  else place.select([card], !place.isSelected(card));
  place.moveTo(card);
}

function move(key, { shiftKey }) {
  const { place } = state;
  const next = place.ring ? neighbour(place, key) : place.cards[0];
  if (next && shiftKey) place.selectRun(next);
  if (next) place.moveTo(next);
}

// What the user has decided is left out, unless the screen asks for no decision.
function selectAll() {
  const { place } = state;
  place.select(place.screen.isBatch || place.screen.suggests ? place.cards.filter(place.isOpen) : place.cards);
}

const selectNone = () => state.place.select(state.place.cards, false);

function enlarge(id) {
  const { place } = state;
  place.moveTo(cardWith(id) ?? place.ring ?? place.selection[0]);
  if (place.ring) openViewer();
}

// The mouse acts on a selection alone, so that a stray click labels nothing.
function giveByMouse(id) {
  if (!isViewing() && !state.place.selection.length) return toast("Click some images first, and then their class.");
  return onTargets((cards) => give(cards, id));
}

function acceptShown(number) {
  const { place } = state;
  const section = number ? place.sections[number] : place.sectionOf(place.ring);
  if (state.isLoading || !section || isViewing()) return onTargets(accept);
  return acceptUnselected(section.cards);
}

function typeClass() {
  const cards = targets();
  closeViewer();
  byId("class-name").focus();
  state.naming = cards;
}

function turnTab(step) {
  const names = tabNames();
  location.hash = names.at((names.indexOf(state.place.name) + step) % names.length);
}

async function restore(step) {
  const question = `Bring everything back to how it was after step ${Number(step) + 1}? You can undo that too.`;
  if (await confirmed(question, "Go back")) await changeWidely({ do: "restore", step });
}

function startTask(name) {
  if (!state.summary.task) ask(`api/tasks/${name}`, {}, {}).catch((error) => toast(sentence(error.message))).then(refresh);
}

function search() {
  closeViewer();
  byId("search").select();
}

export const COMMANDS = {
  pick,
  move,
  toggle: () => state.place.ring && pick(state.place.ring.id, {}),
  selectAll,
  selectNone,
  selectAllOrNone: () => (state.place.selection.length ? selectNone() : selectAll()),
  enlarge,
  showChannel,
  nextChannel,
  toggleField,
  give: (id) => onTargets((cards) => give(cards, id)),
  giveByMouse,
  typeClass,
  editClass: openEditor,
  accept: () => onTargets(accept),
  acceptShown,
  keep: () => onTargets(keep),
  skip: () => onTargets(skip),
  clear: () => onTargets(clear),
  undo: (step) => revert("undo", step || undefined),
  redo: (step) => revert("redo", step || undefined),
  restore,
  similar: () => state.place.ring && (location.hash = hashOf("similar", { like: state.place.ring.id })),
  search,
  back: () => history.back(),
  reload,
  turnPage: (step) => state.isLoading || turnPage(Number(step)),
  turnTab,
  startTask,
  dismiss,
  showKeys: () => byId("keys").showModal(),
};
