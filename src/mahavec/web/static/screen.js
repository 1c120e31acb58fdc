// Draws the screen in view: its heading, its sections, its pager and its tools.

import { dot } from "./classes.js";
import { button, byId, counted, element, hashOf, link, number, randomId, redraw } from "./dom.js";
import { cardList, nodeOf, paintCards } from "./grid.js";
import { classes, classWith, state } from "./state.js";

const scroller = byId("scroller");
let drawn = {};

scroller.onscroll = () => drawn.place && (drawn.place.scrollTop = scroller.scrollTop);

export function drawScreen() {
  const { place, summary } = state;
  drawHeading(place, summary);
  drawContent(place, summary);
  drawPager(place);
  drawTools(place);
  drawEasel(place, summary);
  paintCards(place);
  scroller.inert = state.isLoading && place.cards.length > 0;
  follow(place);
}

function drawHeading(place, summary) {
  const [title, text] = place.screen.heading(summary, place);
  const controls = [place.screen.controls?.(summary, place)].flat().filter(Boolean);
  byId("title").textContent = title;
  byId("subtitle").textContent = text;
  redraw(byId("controls"), [place.choice, controls.map((each) => each.outerHTML)], () => controls);
}

function drawContent(place, summary) {
  const { screen, sections, page } = place;
  const content = byId("content");
  content.className = screen.isBatch ? "batch" : place.name;
  if (!sections.length) {
    const parts = (screen.body?.(summary, page) ?? (screen.easel && []) ?? [element("p", { class: "empty" }, screen.empty(summary, place))]).filter(Boolean);
    return redraw(content, parts.map((each) => each.outerHTML), () => parts);
  }
  page.key ??= randomId(4);
  const layout = sections.map(({ cards, label }) => [cards.map((card) => card.id), classWith(label)?.name, classWith(label)?.slot]);
  redraw(content, [page.key, layout], () =>
    sections.map((section, n) => {
      const head = headOf(place, section, n);
      const title = section.title ?? classWith(section.label)?.name ?? "Images";
      return element("section", {}, head && element("div", { class: "section-head" }, head), cardList(section.cards, title));
    }),
  );
}

function headOf({ choice }, { title, label, cards, total, disagree }, n) {
  if (title) return element("h2", {}, title);
  if (disagree !== undefined) {
    return [element("h2", {}, counted(total, "image")), disagree && element("span", { class: "soft" }, "Their labels disagree.")];
  }
  return label && [
    dot(classWith(label)),
    element("h2", { class: "clipped" }, classWith(label)?.name ?? "A class that is gone"),
    element("span", { class: "soft" }, total > cards.length ? `${cards.length} of ${number(total)}` : `${total}`),
    !choice.label && total > cards.length && link("Show more", hashOf("review", { ...choice, label })),
    button("Accept those shown", "acceptShown", `${n}`, { class: "primary" }),
  ];
}

function drawPager(place) {
  const [before, shown, later] = [place.idsBefore(place.number).length, place.cards.length, place.page.n_later];
  redraw(byId("pager"), [before, shown, later], () =>
    before || later
      ? [
          button("Previous", "turnPage", -1, { disabled: !before }),
          shown && `${number(before + 1)} to ${number(before + shown)} of ${number(before + shown + later)}`,
          button("Next", "turnPage", 1, { disabled: !later }),
        ]
      : [],
  );
}

function drawTools(place) {
  const { length } = place.selection;
  const named = state.naming?.length ?? length;
  const hint = classes().length ? "Click to select, or press a class’s number" : "Click to select, or press N to name a class";
  byId("tools").hidden = !place.cards.length;
  byId("selection").textContent = length ? `${length} selected: choose a class` : hint;
  byId("class-name").placeholder = named ? `Class for ${counted(named, "image")}` : "New class";
  byId("select-all").textContent = length ? "Select none" : "Select all";
  byId("accept").hidden = !place.screen.suggests;
  byId("keep").hidden = !place.cards.some((card) => card.doubted || card.is_replaced);
}

function drawEasel({ screen }, summary) {
  byId("easel").hidden = byId("easel-tools").hidden = !screen.easel;
  const tools = (screen.easel?.(summary) ?? []).filter(Boolean);
  redraw(byId("easel-tools"), tools.map((each) => each.outerHTML), () => tools);
}

// The keyboard's focus is with the ring, unless the user has put it elsewhere since that last moved.
function follow(place) {
  if (scroller.inert) return;
  const { ring, page } = place;
  const isTurned = place !== drawn.place || place.number !== drawn.number;
  const hasMoved = ring && (isTurned || ring.id !== drawn.ring);
  if (isTurned) scroller.scrollTop = place.scrollTop;
  if (hasMoved && (!isTurned || page.isNew !== false)) nodeOf(ring).scrollIntoView({ block: "nearest" });
  page.isNew = false;
  drawn = { place, number: place.number, ring: ring?.id };
  const focused = document.activeElement;
  const isBusy = focused.matches("input, select") || document.querySelector("dialog[open]");
  if (ring && !isBusy && (hasMoved || focused === document.body)) nodeOf(ring).focus({ preventScroll: true });
}
