// Which images are in view. They change only when the user asks, or has answered them all.

import { Place } from "./place.js";
import { screens } from "./screens.js";
import { ask, inTurn, look } from "./server.js";
import { changed, state } from "./state.js";

const places = new Map();
let latest = null; // The change of view that is under way, or that has failed.

function fetchPage(place, more) {
  const { source } = place.screen;
  return source ? source(place.choice) : ask(`api/views/${place.name}`, {}, { ...place.choice, ...more });
}

// `prepare` asks the server, and gives a function that then changes the view.
async function changeView(prepare) {
  const own = (latest = { prepare });
  state.isLoading = true;
  changed();
  try {
    const show = await inTurn(prepare);
    if (own !== latest) return;
    show();
    state.loadFault = null;
  } catch (error) {
    if (own !== latest) return;
    state.loadFault = error.message;
  }
  state.isLoading = false;
  changed();
}

function load(place, number) {
  return changeView(async () => {
    const page = await fetchPage(place, { after: place.idsBefore(number) });
    await look(page.sections?.flatMap((section) => section.cards) ?? []);
    return () => {
      place.take(number, { ...page, basis: basisOf(state.summary) });
      state.place = place;
    };
  });
}

function showAgain(place, number) {
  return changeView(async () => {
    await look(place.pages[number].sections.flatMap((section) => section.cards));
    return () => {
      place.turnTo(number);
      state.place = place;
    };
  });
}

const basisOf = ({ revision, studied }) => `${revision} ${studied}`;

function wantedPlace() {
  const hash = location.hash || (state.summary?.is_a_check ? "#sample" : `#${Object.keys(screens())[0]}`);
  if (!places.has(hash)) places.set(hash, new Place(hash));
  return places.get(hash);
}

// Work that was begun in a screen is found as it was left.
export function open() {
  const place = wantedPlace();
  const isBegun = place.selection.length || (state.place?.name === "similar" && place.cards.length);
  return isBegun ? showAgain(place, place.number) : load(place, place.number);
}

export const reload = () => load(wantedPlace(), wantedPlace().number);

export function turnPage(step) {
  const [place, number] = [state.place, state.place.number + step];
  return place.pages[number] ? showAgain(place, number) : load(place, number);
}

// Brings more images where all are answered. In a review, the other classes stay as they are.
export async function advance() {
  const { place } = state;
  const { isBatch, hasClassSections } = place.screen;
  if (state.unsaved || state.isLoading || !place.cards.length || !(isBatch || hasClassSections)) return;
  if (!place.cards.some(place.isOpen)) return reload();
  const done = place.sections.filter(({ label, cards, isLast }) => label && !isLast && !cards.some(place.isOpen));
  if (!done.length) return place.findRing(place.cards.filter(place.isOpen));
  const { sections } = await inTurn(() => fetchPage(place, { after: place.idsBefore(place.number + 1) })).catch(() => ({}));
  for (const section of done.filter(({ cards }) => !cards.some(place.isOpen) && !cards.some(place.isSelected))) {
    const more = sections?.find(({ label }) => label === section.label);
    Object.assign(section, more ?? { isLast: Boolean(sections) });
    if (more) place.findRing(more.cards);
  }
  place.findRing(place.cards.filter(place.isOpen));
  changed();
}

// A screen without images has nothing under the hand, and so follows the server by itself.
export function keepUp() {
  if (state.isLoading) return;
  if (state.loadFault) return changeView(latest.prepare);
  const { cards, page } = state.place;
  if (!cards.length && page.basis !== basisOf(state.summary)) return reload();
}
