// The screen that is open. Its images stay in their places until the user is done with them.

import { classNames, dot } from "./classes.js";
import { button, byId, counted, element, redraw, sentence, toast } from "./dom.js";
import { isAnswered } from "./grid.js";
import { modelScreen, table } from "./model.js";
import { SCREENS } from "./texts.js";
import { ask, state } from "./server.js";

const LABELS_BEFORE_THE_SAMPLE = 24;

export function go(name, choice = {}) {
  const given = Object.entries(choice).filter(([, value]) => value);
  location.hash = given.length ? `${name}?${new URLSearchParams(given)}` : name;
}

export class Screen {
  name = null;
  choice = {};
  view = null;
  sections = [];
  isTouched = false;
  #loads = 0;

  constructor(grid, commands) {
    Object.assign(this, { grid, commands });
  }

  get isBatch() {
    return Boolean(SCREENS[this.name].isBatch);
  }

  // Opens the one that the address names. With `inPlace`, the user keeps her place in it,
  // or goes on at the top of the class that she was reviewing.
  async load(inPlace = false, reviewed = null) {
    const [wanted, query] = location.hash.slice(1).split("?");
    const name = Object.hasOwn(SCREENS, wanted) ? wanted : "teach";
    const choice = Object.fromEntries(new URLSearchParams(query));
    const [number, place] = [++this.#loads, this.grid.cards.indexOf(this.grid.ring)];
    this.grid.clear(); // A key that is pressed meanwhile must not label what is going away.
    const path = name === "broken" ? "api/problems" : `api/views/${name}`;
    const view = name === "model" ? {} : await ask(path, choice).catch((error) => toast(sentence(error.message)));
    if (number !== this.#loads || !view) return;
    Object.assign(this, { name, choice, view, sections: view.sections ?? [], isTouched: false });
    const top = inPlace ? byId("scroller").scrollTop : 0;
    this.#drawContent();
    byId("scroller").scrollTop = top;
    const { cards } = this.grid;
    const isTyping = document.activeElement.matches("input, select");
    const same = cards[inPlace ? Math.max(Math.min(place, cards.length - 1), 0) : 0];
    this.grid.moveTo((reviewed && cards.find((card) => card.suggested === reviewed)) || same, !isTyping);
  }

  sectionOf(card) {
    return this.sections.find((each) => each.cards.includes(card))?.cards ?? [];
  }

  // Where the ring goes once these cards are answered. It vanishes if nothing is left to answer.
  nextAfter(cards) {
    const among = this.name === "review" ? this.sectionOf(cards.at(-1)) : this.grid.cards;
    const place = among.indexOf(cards.at(-1)) + 1;
    if (!this.isBatch && this.name !== "review") return among[place];
    return [...among.slice(place), ...among.slice(0, place)].find((card) => !isAnswered(card));
  }

  #drawContent() {
    const content = byId("content");
    content.className = this.isBatch ? "batch" : this.name;
    redraw(content, this.#loads, () => {
      if (this.name === "model") return [];
      if (this.name === "broken") return [table([["File", "Why"], ...this.view.map((each) => [each.name, sentence(each.text)])])];
      const filled = this.sections.filter((section) => section.cards.length);
      if (filled.length) return filled.map((section) => this.#section(section));
      return [element("p", { class: "empty" }, SCREENS[this.name].empty(state.summary))];
    });
    byId("pager").replaceChildren(...this.#pager());
  }

  #section(section) {
    section.cards.forEach((card) => (card.isDoubted = this.name === "doubts"));
    const head = this.#headOf(section);
    return element(
      "section",
      {},
      head && element("div", { class: "section-head" }, head),
      this.grid.add(section.cards, section.label ?? "Images"),
    );
  }

  #headOf({ label, cards, total, disagree }) {
    if (this.name === "copies") {
      return [element("h2", {}, counted(total, "image")), disagree && element("span", { class: "soft" }, "Their labels disagree.")];
    }
    if (this.name !== "review") return null;
    const isPart = !this.choice.label && total > cards.length;
    return [
      dot(label),
      element("h2", { class: "clipped" }, label),
      element("span", { class: "soft" }, total > cards.length ? `${cards.length} of ${total.toLocaleString("en")}` : `${total}`),
      isPart && button("Show more", () => go("review", { ...this.choice, label })),
      // A double click's second half would accept the images that have only just come.
      button("Accept those shown", ({ detail }) => detail < 2 && this.commands.acceptRest(cards), { class: "primary" }),
    ];
  }

  #pager() {
    const { total = 0, page } = this.view;
    const start = Number(this.choice.start ?? 0);
    if (!start && !(total > page)) return [];
    const turn = (text, to, disabled) => button(text, () => go(this.name, { ...this.choice, start: to }), { disabled });
    return [
      turn("Previous", Math.max(start - page, 0), !start),
      start < total ? `${start + 1} to ${Math.min(start + page, total)} of ${total.toLocaleString("en")}` : "",
      turn("Next", start + page, start + page >= total),
    ];
  }

  // Brings back the images of an action that was undone, if the screen has moved on from them.
  showAgain(cards) {
    const head = element("div", { class: "section-head" }, element("h2", {}, "Undone"));
    byId("content").querySelector(".empty")?.remove();
    byId("content").prepend(element("section", {}, head, this.grid.add(cards, "Undone", true)));
  }

  get isFinished() {
    const isDone = (cards) => cards.length > 0 && cards.every((card) => isAnswered(card) && !card.saving);
    if (this.name === "review") return this.grid.cards.length > 0 && this.sections.some((each) => isDone(each.cards));
    return this.isBatch && isDone(this.grid.cards);
  }

  // Draws the parts that follow the summary.
  draw() {
    if (!this.view) return;
    const { summary } = state;
    const [title, text] = SCREENS[this.name].heading(summary, this.view);
    const wantsSample =
      this.name === "teach" && summary.n_training >= LABELS_BEFORE_THE_SAMPLE && summary.sample.waiting > 0 && !summary.sample.counted;
    redraw(byId("heading"), [title, text, wantsSample, this.choice, classNames()], () => [
      element("div", {}, element("h1", {}, title), element("p", {}, text)),
      wantsSample && element("a", { class: "button primary", href: "#sample" }, "How good is it? Label a random sample"),
      this.#controls(),
    ]);
    if (this.name === "model") redraw(byId("content"), { ...summary, stage: null }, () => modelScreen(summary));
  }

  #controls() {
    const { name, choice } = this;
    const menu = (title, options) => {
      const isChosen = (own) => Object.entries(own).every(([key, value]) => (choice[key] ?? "") === value);
      const onchange = ({ target }) => go(name, { ...choice, start: 0, ...options[target.selectedIndex][1] });
      const items = options.map(([text, own]) => new Option(text, text, false, isChosen(own)));
      return element("select", { "aria-label": title, "data-key": title, onchange }, items);
    };
    if (name === "review") {
      return [
        choice.label && button("All classes", () => go(name, { least_sure: choice.least_sure })),
        menu("Order", [["Surest first", { least_sure: "" }], ["Least sure first", { least_sure: "true" }]]),
      ];
    }
    if (name === "all") {
      const kinds = [["All", ""], ["Without a label", "unlabelled"], ["Skipped", "skipped"]];
      return menu("Show", [
        ...kinds.map(([text, only]) => [text, { only, label: "" }]),
        ...classNames().map((label) => [`Class ${label}`, { only: "", label }]),
      ]);
    }
    if (name === "doubts") return button("Keep this label (K)", this.commands.keep);
    return name === "similar" && button("Back", () => history.back());
  }
}
