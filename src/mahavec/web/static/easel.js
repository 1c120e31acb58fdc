// The canvas on which an image is zoomed, panned and painted. It draws whatever `show` was given.

import { byId, sentence } from "./dom.js";
import { address, ask } from "./server.js";
import { changed } from "./state.js";

const [MOST_SCALE, MOST_TILES, KEPT_TILES, OVERVIEW] = [40, 20, 40, 2048];
const canvas = byId("canvas");
const pen = canvas.getContext("2d");
let scene = {}; // The image's id, what is drawn over it, and what a drag does.
let isDue = false;
let drag = null;
let pointer = null; // Where it hovers, in the image's pixels.
let isSpaceHeld = false;

// The image in view: its facts or its fault, its pictures, and the point at the canvas's centre.
export let view = {};

export function show(wanted) {
  scene = wanted;
  if (wanted.id !== view.id || wanted.channel !== view.channel) load(wanted);
  redrawEasel();
}

async function load({ id, channel }) {
  const own = (view = { ...(id === view.id && view), id, channel, pictures: new Map() });
  if (!id || own.facts) return;
  try {
    own.facts = await ask(`images/${id}/facts`);
    if (own === view) fit();
  } catch (error) {
    own.fault = sentence(error.message);
  }
  changed();
}

const fittingScale = () => Math.min(canvas.clientWidth / view.facts.width, canvas.clientHeight / view.facts.height);

export function fit() {
  if (view.facts) lookAt(view.facts.width / 2, view.facts.height / 2, fittingScale());
}

export function lookAt(x, y, scale) {
  const within = (value, least, most) => Math.min(Math.max(value, least), most);
  view.scale = within(scale, Math.min(fittingScale() / 2, 1), MOST_SCALE);
  [view.x, view.y] = [within(x, 0, view.facts.width), within(y, 0, view.facts.height)];
  redrawEasel();
  scene.onMove?.();
}

// The point `about` stays where it is on the screen.
export function zoom(factor, about = [view.x, view.y]) {
  if (!view.facts) return;
  const [before, x, y] = [view.scale, view.x, view.y];
  lookAt(x, y, before * factor);
  lookAt(about[0] + ((x - about[0]) * before) / view.scale, about[1] + ((y - about[1]) * before) / view.scale, view.scale);
}

export const pan = (across, down) => view.facts && lookAt(view.x + across / view.scale, view.y + down / view.scale, view.scale);

// The squares of this side that are in view, as rows and columns.
export function squaresInView(side) {
  const span = (centre, length, whole) => {
    const [first, last] = [Math.max(centre - length / view.scale / 2, 0), Math.min(centre + length / view.scale / 2, whole - 1)];
    return Array.from({ length: Math.floor(last / side) - Math.floor(first / side) + 1 }, (_, n) => Math.floor(first / side) + n);
  };
  const columns = span(view.x, canvas.clientWidth, view.facts.width);
  return span(view.y, canvas.clientHeight, view.facts.height).flatMap((row) => columns.map((column) => [row, column]));
}

function picture(part) {
  const { pictures, id, channel } = view;
  if (!pictures.has(part)) {
    pictures.set(part, Object.assign(new Image(), { onload: redrawEasel, src: address(`images/${id}/${part}`, channel ? { channel } : {}) }));
    if (pictures.size > KEPT_TILES) pictures.delete([...pictures.keys()].find((each) => each !== "large"));
  }
  return pictures.get(part).complete && pictures.get(part).naturalWidth ? pictures.get(part) : null;
}

export function redrawEasel() {
  if (!isDue) requestAnimationFrame(draw);
  isDue = true;
}

function draw() {
  isDue = false;
  [canvas.width, canvas.height] = [canvas.clientWidth, canvas.clientHeight].map((side) => side * devicePixelRatio);
  if (!view.scale || !canvas.width) return;
  const { width, height, tile } = view.facts;
  const scale = view.scale * devicePixelRatio;
  pen.setTransform(scale, 0, 0, scale, canvas.width / 2 - view.x * scale, canvas.height / 2 - view.y * scale);
  // Its real pixels are laid over a reduced picture, once that would be enlarged.
  const tiles = view.scale >= Math.min(OVERVIEW / Math.max(width, height), 1) ? squaresInView(tile) : [];
  const parts = (tiles.length > MOST_TILES ? [] : tiles).map(([row, column]) => [picture(`tiles/${row}/${column}`), column * tile, row * tile]);
  if (picture("large")) pen.drawImage(picture("large"), 0, 0, width, height);
  pen.imageSmoothingEnabled = view.scale < 3;
  for (const part of parts.filter(([image]) => image)) pen.drawImage(...part);
  view.isDrawn = Boolean(picture("large")) && parts.every(([image]) => image);
  canvas.dataset.drawn = view.isDrawn;
  scene.draw?.(pen, { path: drag?.path, pointer: drag && !drag.path ? null : pointer });
}

function placeOf({ clientX, clientY }) {
  const box = canvas.getBoundingClientRect();
  return [view.x + (clientX - box.left - box.width / 2) / view.scale, view.y + (clientY - box.top - box.height / 2) / view.scale];
}

canvas.onpointerdown = (event) => {
  if (!view.scale || drag) return;
  document.activeElement.blur();
  canvas.setPointerCapture(event.pointerId);
  const isPainting = event.button === 0 && !isSpaceHeld && !event.shiftKey && scene.onStroke;
  drag = { id: event.pointerId, path: isPainting ? [placeOf(event)] : null, held: placeOf(event), onStroke: scene.onStroke };
  redrawEasel();
};

canvas.onpointermove = (event) => {
  if (!view.scale) return;
  pointer = placeOf(event);
  if (drag?.id === event.pointerId) {
    if (drag.path) drag.path.push(pointer);
    else lookAt(view.x + drag.held[0] - pointer[0], view.y + drag.held[1] - pointer[1], view.scale);
  }
  redrawEasel();
};

// However a stroke ends, it is kept.
canvas.onlostpointercapture = ({ pointerId }) => {
  if (drag?.id !== pointerId) return;
  const { path, onStroke } = drag;
  drag = null;
  if (path) onStroke(path);
};

canvas.onpointerleave = () => {
  pointer = null;
  redrawEasel();
};

canvas.oncontextmenu = (event) => event.preventDefault();
canvas.onwheel = (event) => {
  event.preventDefault();
  if (view.scale && !drag) zoom(2 ** (-Math.max(Math.min(event.deltaY * (event.deltaMode ? 30 : 1), 150), -150) / 300), placeOf(event));
};

for (const kind of ["keydown", "keyup", "blur"]) {
  addEventListener(kind, ({ key }) => (kind === "blur" || key === " ") && (isSpaceHeld = kind === "keydown"));
}
new ResizeObserver(redrawEasel).observe(canvas);
