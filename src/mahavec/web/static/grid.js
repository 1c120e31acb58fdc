// The images' cards.

import { coloured, dot } from "./classes.js";
import { element, redraw, running } from "./dom.js";
import { address } from "./server.js";
import { classWith } from "./state.js";

const MILLISECONDS_BEFORE_A_RETRY = 1000;
const nodes = new WeakMap();

export function nodeOf(card) {
  if (!nodes.has(card)) {
    const enlarge = element("span", { class: "enlarge", "aria-hidden": true, ...running("enlarge", card.id) }, "Enlarge");
    const properties = { class: "card", role: "option", title: card.name, ...running("pick", card.id) };
    nodes.set(card, element("div", properties, thumbnail(card), enlarge, element("div")));
  }
  return nodes.get(card);
}

function thumbnail({ id }) {
  const source = address(`images/${id}/small`);
  const image = element("img", { loading: "lazy", alt: "", draggable: false, src: source });
  image.onerror = () => {
    image.onerror = () => image.replaceWith(element("span", { class: "unreadable" }, "cannot be read"));
    setTimeout(() => (image.src = `${source}&again`), MILLISECONDS_BEFORE_A_RETRY);
  };
  return image;
}

export const cardList = (cards, title) =>
  element("div", { class: "cards", role: "listbox", "aria-multiselectable": true, "aria-label": title }, cards.map(nodeOf));

export const shownClass = (place, card) => !card.saving?.length && !place.screen.hidesLabel?.(card) && classWith(card.answer);

function statusOf(card) {
  if (card.is_gone) return "no longer there";
  if (card.saving?.length) return "saving…";
  return card.answer === "skipped" ? "skipped" : card.name.split("/").pop();
}

function remarkOn(place, card) {
  if (card.is_replaced) return "picture changed";
  if (!card.doubted) return "";
  return place.isOpen(card) ? `looks like ${classWith(card.suggested)?.name ?? "another class"}` : "settled";
}

export function paintCards(place) {
  const { cards, ring } = place;
  for (const card of cards) {
    const [node, label] = [nodeOf(card), !card.is_gone && shownClass(place, card)];
    const [status, remark] = [statusOf(card), remarkOn(place, card)];
    coloured(node, label);
    node.classList.toggle("has-label", Boolean(label));
    node.classList.toggle("is-dim", Boolean(card.answer === "skipped" || card.is_gone || card.saving?.length));
    node.classList.toggle("has-ring", card === ring);
    node.setAttribute("aria-selected", place.isSelected(card));
    node.tabIndex = card === (ring ?? cards[0]) ? 0 : -1;
    const line = (...parts) => element("div", { class: "caption" }, parts);
    const text = (words, kind = "soft") => element("span", { class: `clipped ${kind}` }, words);
    redraw(node.lastChild, [label?.name, label?.slot, status, remark], () => [
      label ? line(dot(label), text(label.name, "")) : line(text(status)),
      remark && line(text(remark)),
    ]);
  }
}

// The card that an arrow, Home or End leads to from the ring.
export function neighbour({ cards, ring }, key) {
  const place = cards.indexOf(ring);
  const across = { ArrowLeft: place - 1, ArrowRight: place + 1, Home: 0, End: cards.length - 1 };
  if (key in across) return cards[across[key]];
  const from = nodeOf(ring).getBoundingClientRect();
  const distance = (card) => {
    const to = nodeOf(card).getBoundingClientRect();
    const down = (to.top - from.top) * (key === "ArrowDown" ? 1 : -1);
    return down > 1 ? 1000 * down + Math.abs(to.left - from.left) : Infinity;
  };
  const distances = cards.map(distance);
  const least = Math.min(...distances);
  return least < Infinity ? cards[distances.indexOf(least)] : null;
}
