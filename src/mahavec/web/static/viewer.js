// The image with the ring, shown large. It can be labelled here too.

import { classButton, dot } from "./classes.js";
import { button, byId, element, redraw, sentence } from "./dom.js";
import { shownClass } from "./grid.js";
import { address, ask } from "./server.js";
import { changed, classes, classWith, state } from "./state.js";

const LEAST_ZOOM = 3; // An image that nearly fits the window is enlarged so much.
const [dialog, frame, picture] = ["viewer", "stage-light", "picture"].map(byId);
let shown = {}; // The image's id, and once they are known its facts or its fault.
let chosenChannel = ""; // Its name. It stays chosen from one image to the next.
let isZoomed = false;
let isInField = false; // An object is shown there, or close up. That stays chosen too.

export const isViewing = () => dialog.open;
export const closeViewer = () => dialog.close();

export function openViewer() {
  shown = {};
  if (!dialog.open) dialog.showModal();
}

export const showChannel = (name) => (chosenChannel = name);

export function toggleField() {
  if (state.summary.noun !== "object" || !state.place.ring) return;
  isInField = !(dialog.open && isInField);
  openViewer();
}

const framing = () => (isInField ? { in_field: true } : {});

export function nextChannel() {
  const names = shown.facts?.channels ?? [];
  if (dialog.open) showChannel(names[names.indexOf(chosenChannel) + 1] ?? "");
}

export function drawViewer() {
  if (!dialog.open) return;
  const card = state.place.ring;
  if (!card && !state.unsaved && !state.isLoading) return closeViewer();
  if (card?.id !== shown.id) load(card);
  const { facts, fault } = shown;
  const faults = [fault && sentence(fault), state.refusal && `Not saved: ${state.refusal.text}`, state.isLost && "mahavec does not answer."];
  byId("viewer-name").textContent = card?.name ?? "";
  byId("viewer-facts").textContent = facts ? `${facts.width} × ${facts.height} pixels, ${facts.type}` : "";
  byId("viewer-fault").textContent = faults.filter(Boolean).join("\n");
  byId("in-field").hidden = state.summary.noun !== "object";
  byId("in-field").setAttribute("aria-pressed", isInField);
  drawChannels(facts?.channels ?? []);
  drawChoices(card);
  drawPicture();
}

async function load(card) {
  const own = (shown = { id: card?.id, name: card?.name });
  isZoomed = false;
  if (!card) return;
  own.facts = await ask(`images/${card.id}/facts`, framing()).catch((error) => void (own.fault = error.message));
  changed();
}

function drawChannels(names) {
  const chosen = names.includes(chosenChannel) ? chosenChannel : "";
  const choice = (name) => button(name || "All channels", "showChannel", name, { "aria-pressed": name === chosen });
  redraw(byId("channels"), [names, chosen], () => (names.length ? ["", ...names].map(choice) : []));
}

function drawChoices(card) {
  const own = card && shownClass(state.place, card);
  const suggested = card && state.place.isOpen(card) && classWith(card.suggested);
  redraw(byId("viewer-classes"), [classes(), own, suggested], () => [
    suggested && button([dot(suggested), `Accept ${suggested.name}`, element("kbd", {}, "A")], "accept", "", { class: "give suggestion" }),
    classes().map((label) => classButton(label, null, { "aria-pressed": label.id === own?.id })),
    !classes().length && element("span", { class: "soft" }, "Press N to name its class."),
  ]);
}

// A large image comes reduced. Zoomed, tiles of its real pixels are laid over it as they come into view.
function drawPicture() {
  const { id, name, facts } = shown;
  const channel = facts?.channels.indexOf(chosenChannel);
  const source = (part) => address(`images/${id}/${part}`, { ...framing(), ...(channel >= 0 && { channel }) });
  redraw(picture, [id, channel, isInField], () => (facts ? [element("img", { id: "large", alt: name, src: source("large") })] : []));
  picture.classList.toggle("is-zoomed", isZoomed);
  if (!isZoomed) {
    picture.querySelectorAll(".tile").forEach((each) => each.remove());
    return Object.assign(picture.style, { width: "", height: "" });
  }
  const scale = Math.max(Math.round(LEAST_ZOOM * fittingScale()), 1);
  const [width, height, side] = [facts.width * scale, facts.height * scale, facts.tile * scale];
  Object.assign(picture.style, { width: `${width}px`, height: `${height}px` });
  const inView = (start, length, whole) => {
    const [first, last] = [start, Math.min(start + length, whole) - 1].map((each) => Math.floor(each / side));
    return Array.from({ length: last - first + 1 }, (_, n) => first + n);
  };
  for (const row of inView(frame.scrollTop, frame.clientHeight, height)) {
    for (const column of inView(frame.scrollLeft, frame.clientWidth, width)) {
      if (picture.querySelector(`[data-tile="${row} ${column}"]`)) continue;
      const tile = element("img", { class: "tile", alt: "", "data-tile": `${row} ${column}`, src: source(`tiles/${row}/${column}`) });
      Object.assign(tile.style, { top: `${row * side}px`, left: `${column * side}px`, scale });
      picture.append(tile);
    }
  }
}

const fittingScale = () => Math.min(frame.offsetWidth / shown.facts.width, frame.offsetHeight / shown.facts.height);

frame.onscroll = () => isZoomed && drawPicture();
picture.onclick = ({ clientX, clientY }) => {
  if (!shown.facts) return;
  const box = frame.getBoundingClientRect();
  const across = 0.5 + (clientX - box.left - box.width / 2) / (shown.facts.width * fittingScale());
  const down = 0.5 + (clientY - box.top - box.height / 2) / (shown.facts.height * fittingScale());
  isZoomed = !isZoomed;
  drawPicture();
  frame.scrollTo(across * picture.offsetWidth - frame.clientWidth / 2, down * picture.offsetHeight - frame.clientHeight / 2);
};
