// The commands that change labels. Each acts on the images that were in view when it was given.

import { confirmed, counted, randomId, toast } from "./dom.js";
import { advance, reload } from "./navigation.js";
import { act } from "./server.js";
import { changed, classes, classWith, state } from "./state.js";
import { isViewing } from "./viewer.js";

const shownAnswer = (card) => card.saving?.at(-1) ?? card.answer;
const hasLabel = (card) => Boolean(classWith(shownAnswer(card)));

// The selection, or else the image with the ring. The viewer shows only that one.
export function targets() {
  if (state.isLoading) return [];
  const { ring, selection } = state.place;
  return selection.length && !isViewing() ? selection : [ring].filter(Boolean);
}

export function onTargets(work) {
  const cards = targets();
  if (cards.length) return work(cards);
  const isWaiting = state.isLoading || state.unsaved;
  toast(isWaiting ? "The next images were not yet in view. Press that key again." : "Select some images first.");
}

// The ring moves on at once. A card shows its answer only when that is in the table.
async function answer(cards, kind, answerOf) {
  const { place } = state;
  const present = cards.filter((card) => !card.is_gone);
  const images = present.map((card) => ({ id: card.id, seen: shownAnswer(card), label: answerOf(card), suggested: card.suggested }));
  present.forEach((card, n) => (card.saving ??= []).push(images[n].label));
  place.select(cards, false);
  if (kind !== "clear") place.moveOn(cards);
  if (present.length) {
    tellOfSpared(await act({ do: kind, view: place.name, images }, present));
    present.forEach((card) => card.saving.shift());
  }
  advance();
  changed();
}

function tellOfSpared(reply, before = "") {
  const spared = reply?.n_spared ? `${counted(reply.n_spared, "label")} had changed meanwhile, and stayed.` : "";
  if (before || spared) toast(`${before} ${spared}`.trim());
}

// One key must not replace many labels unasked.
async function answerWithCare(cards, kind, id, verb) {
  const isReplaced = (card) => hasLabel(card) && shownAnswer(card) !== id && !state.place.isOpen(card);
  const count = cards.filter(isReplaced).length;
  const question = `${verb} the labels that ${count} of these ${counted(cards.length, "image")} have?`;
  if (cards.length > 1 && count && !(await confirmed(question, verb))) return;
  return answer(cards, kind, () => id);
}

export const give = (cards, id) => answerWithCare(cards, "label", id, "Replace");
export const clear = (cards) => answerWithCare(cards.filter(shownAnswer), "clear", "", "Clear");

export function accept(cards) {
  const open = cards.filter((card) => card.suggested && state.place.isOpen(card));
  if (!open.length) return toast("There is no open suggestion to accept.");
  state.place.select(cards, false);
  return answer(open, "label", (card) => card.suggested);
}

// Selected images are about to be corrected, and stay selected.
export const acceptUnselected = (cards) => accept(cards.filter((card) => !state.place.isSelected(card)));

export function keep(cards) {
  const doubted = cards.filter((card) => hasLabel(card) && (card.doubted || card.is_replaced));
  return answer(doubted, "label", shownAnswer);
}

export function skip(cards) {
  const free = cards.filter((card) => !hasLabel(card) || card.is_gone || state.place.screen.hidesLabel?.(card));
  return free.length ? answer(free, "skip", () => "skipped") : toast("It has a label. Clear that first.");
}

// The class of that very name; or else the only one that differs by case; or else a new one.
export function classCalled(text) {
  const name = text.normalize();
  const alike = classes().filter((each) => each.name.toLowerCase() === name.toLowerCase());
  const known = alike.find((each) => each.name === name) ?? (alike.length === 1 && alike[0]);
  if (known) return known;
  let slot = 0;
  while (classes().some((each) => each.slot === slot)) slot += 1;
  const made = { id: randomId(4), name, slot, count: 0 };
  state.newClasses.push(made);
  act({ do: "add", id: made.id, name }).then(() => {
    state.newClasses = state.newClasses.filter((each) => each !== made);
    changed();
  });
  return made;
}

// For a change that reaches beyond the images in view. It gives the reply, or null.
export async function changeWidely(action) {
  const reply = await act(action);
  if (reply && state.place.screen.hasClassSections) await reload();
  changed();
  return reply;
}

// Without a step, it is this tab's last.
export async function revert(kind, step) {
  const reply = await changeWidely(() => {
    const due = step ?? state.summary[kind]?.step;
    return due === undefined ? toast(`This tab has nothing to ${kind}. History has every change.`) : { do: kind, step: due };
  });
  if (!reply?.description) return;
  tellOfSpared(reply, `You ${reply.description}.`);
  const { place } = state;
  const belongs = (card) => place.isOpen(card) && card.is_withheld === (place.name === "sample");
  if (place.screen.isBatch && step === undefined) place.bringBack("Undone", reply.changed.filter(belongs));
  const first = place.cards.find((card) => reply.changed.some(({ id }) => id === card.id));
  if (first) place.moveTo(first);
  if (first && kind === "redo") place.moveOn([first]);
  advance();
  changed();
}
