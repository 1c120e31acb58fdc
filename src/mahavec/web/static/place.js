// A screen as the user has it: its pages of images, her selection, and the ring that the keys move.
// They are kept by the images' ids, and so outlast a refresh and a visit elsewhere.

import { screens } from "./screens.js";

const isUnanswered = (card) => !card.answer;

export class Place {
  pages = [];
  number = 0; // Of the page in view.
  scrollTop = 0;
  #ring = null;
  #selected = new Set();

  constructor(hash) {
    const [name, query] = hash.slice(1).split("?");
    this.name = Object.hasOwn(screens(), name) ? name : Object.keys(screens())[0];
    this.screen = screens()[this.name];
    this.choice = Object.fromEntries(new URLSearchParams(query));
  }

  get page() {
    return this.pages[this.number];
  }

  get sections() {
    return this.page?.sections ?? [];
  }

  get cards() {
    return this.sections.flatMap((section) => section.cards);
  }

  get ring() {
    return this.cards.find((card) => card.id === this.#ring);
  }

  get selection() {
    return this.cards.filter((card) => this.isSelected(card));
  }

  isSelected = (card) => this.#selected.has(card.id);

  // Whether the screen still waits for the user's word on it. Only such images take a bulk action.
  isOpen = (card) => !card.is_gone && !card.saving?.length && (this.screen.isOpen ?? isUnanswered)(card);

  idsBefore(number) {
    const sections = this.pages.slice(0, number).flatMap((page) => page.sections ?? []);
    return sections.flatMap((section) => section.cards.map((card) => card.id));
  }

  sectionOf(card) {
    return this.sections.find((section) => section.cards.includes(card));
  }

  // Puts a page that has just come in view. Selected images that it lacks stay with it.
  take(number, page) {
    const selection = number === this.number ? this.selection : [];
    this.pages.splice(number, Infinity, page);
    this.turnTo(number);
    this.bringBack("Still selected", selection);
  }

  turnTo(number) {
    if (number !== this.number) this.scrollTop = 0;
    this.number = number;
    this.findRing();
  }

  findRing(among = this.cards) {
    if (!this.ring) this.moveTo(among.find(this.isOpen) ?? among[0]);
  }

  bringBack(title, cards) {
    const shown = new Set(this.cards.map((card) => card.id));
    const absent = cards.filter((card) => !shown.has(card.id));
    if (absent.length) this.sections.unshift({ title, cards: absent });
  }

  moveTo(card) {
    this.#ring = card?.id ?? null;
  }

  // Once these cards are answered. The ring vanishes if its section has nothing left to answer.
  moveOn(cards) {
    if (!cards.includes(this.ring)) return;
    const among = this.screen.hasClassSections ? this.sectionOf(this.ring).cards : this.cards;
    const next = among.findLastIndex((card) => cards.includes(card)) + 1;
    const isList = !this.screen.isBatch && !this.screen.hasClassSections;
    this.moveTo(isList ? among[next] : [...among.slice(next), ...among.slice(0, next)].find(this.isOpen));
  }

  select(cards, isSelected = true) {
    for (const { id } of cards) this.#selected[isSelected ? "add" : "delete"](id);
  }

  selectRun(end) {
    const [first, last] = [this.ring ?? end, end].map((card) => this.cards.indexOf(card)).sort((a, b) => a - b);
    this.select(this.cards.slice(first, last + 1));
  }
}
