// The screen for painting strokes.

import { colourOf } from "./classes.js";
import { button, element, hashOf, toast } from "./dom.js";
import { fit, pan, redrawEasel, show, view, zoom } from "./easel.js";
import { drawMap, keepMapUp, map } from "./live_map.js";
import { act, ask } from "./server.js";
import { changed, classes, classWith, state } from "./state.js";

const ERASER = "";
const RADII = [1.5, 3, 6, 12, 24]; // On the screen.
const OVERLAYS = { map: "Map", doubt: "Unsure", none: "Image only" };
const ARROWS = { ArrowLeft: [-120, 0], ArrowRight: [120, 0], ArrowUp: [0, -120], ArrowDown: [0, 120] };
const tools = { brush: null, size: 1, overlay: "map", channel: "", image: null };
let saved = {}; // The strokes that the server has, with their image and its revision.
let pending = []; // These are drawn until they are among those.

const brush = () => (tools.brush === ERASER ? ERASER : (classWith(tools.brush) ?? classes()[0])?.id);
const radius = () => Math.max(RADII[tools.size] / view.scale, 0.7);
const shown = ({ pictures }) => pictures.find(({ id }) => id === (state.place.choice.image ?? tools.image)) ?? pictures[0];

async function paint(image, path) {
  if (brush() === undefined) return toast("Name a class first: type it on the left, and press Enter.");
  if (!path.some(([x, y]) => x >= 0 && y >= 0 && x < view.facts.width && y < view.facts.height)) return;
  const stroke = { do: "paint", image, label: brush(), path, radius: radius() };
  pending.push(stroke);
  map.focus = path[Math.floor(path.length / 2)];
  await save(stroke);
}

// A stroke that could not be saved stays in view, and is sent again with the next one.
async function save(stroke) {
  const due = [...pending.filter((each) => each.hasFailed), stroke].filter(Boolean);
  for (const each of due) each.hasFailed = false;
  await Promise.all(
    due.map(async (each) => {
      const reply = await act({ do: each.do, image: each.image, label: each.label, path: each.path, radius: each.radius });
      Object.assign(each, { revision: reply?.summary.revision, hasFailed: !reply });
    }),
  );
  pending = pending.filter((each) => !each.hasFailed || each.label === ERASER || classWith(each.label));
  state.hasUnsavedStrokes = pending.some((each) => each.hasFailed);
  changed();
}

async function keepStrokesUp(id, revision) {
  if (saved.asked === `${id} ${revision}`) return;
  const asked = (saved.asked = `${id} ${revision}`);
  const found = await ask(`api/strokes/${id}`).catch(() => void (saved.asked = null));
  if (!found || saved.asked !== asked) return;
  const outline = (rings) => new Path2D(rings.map((ring) => `M${ring.join("L")}Z`).join(""));
  saved = { asked, id, rows: found.rows.map(({ label, rings }) => ({ label, outline: outline(rings) })) };
  pending = pending.filter((each) => !(each.revision <= found.revision));
  redrawEasel();
}

function drawLine(pen, { path, label, radius: own }) {
  Object.assign(pen, { lineWidth: 2 * own, lineCap: "round", lineJoin: "round", strokeStyle: label ? colourOf(classWith(label)) : "#fff9" });
  pen.stroke(new Path2D(`M${path[0]}L${path.join("L")}`));
}

function draw(pen, { path, pointer }) {
  if (tools.overlay !== "none") drawMap(pen, tools.overlay === "doubt");
  for (const { label, outline } of saved.id === view.id ? saved.rows : []) {
    Object.assign(pen, { fillStyle: colourOf(classWith(label)), strokeStyle: "#fff", lineWidth: 1.5 / view.scale });
    pen.stroke(outline);
    pen.fill(outline, "evenodd");
  }
  for (const stroke of pending.filter(({ image }) => image === view.id)) drawLine(pen, stroke);
  if (path) drawLine(pen, { path, label: brush(), radius: radius() });
  if (!pointer) return;
  pen.beginPath();
  pen.arc(...pointer, radius(), 0, 2 * Math.PI);
  Object.assign(pen, { strokeStyle: "#fff", lineWidth: 1 / view.scale }).stroke();
}

function advice({ can_map, is_studying }) {
  if (view.fault) return view.fault;
  if (classes().length < 2) return "Name your classes on the left, such as two phases and the pores.";
  if (is_studying) return "You can paint already. The map comes once the images have been read.";
  if (!can_map) return "Paint a stroke or two of each class, and the map appears.";
  if (map.fault) return `No map can be drawn: ${map.fault.text}`;
  return map.isComplete ? "Paint where the map is wrong." : "The map grows around your last stroke. Zoom in to see it elsewhere.";
}

function menu(title, options, chosen, command) {
  const items = options.map(([text, value]) => new Option(text, value, value === chosen, value === chosen));
  return element("select", { "aria-label": title, "data-key": title, "data-choosing": command }, items);
}

function showImage(id) {
  [tools.image, tools.channel, map.focus] = [id, "", null];
  location.hash = hashOf("paint", { image: id });
}

function turnImage(step) {
  const { pictures } = state.summary;
  showImage(pictures.at((pictures.indexOf(shown(state.summary)) + Number(step)) % pictures.length).id);
}

// Both screens with an image have these.
export const VIEWING = {
  keys: { "+": ["zoom", 1.5], "=": ["zoom", 1.5], "-": ["zoom", 1 / 1.5], " ": ["nothing"] },
  commands: { zoom: (factor) => zoom(Number(factor)), move: (key) => ARROWS[key] && pan(...ARROWS[key]), nothing: () => {} },
  buttons: () => [button("−", "zoom", 1 / 1.5, { "aria-label": "Zoom out" }), button("+", "zoom", 1.5, { "aria-label": "Zoom in" })],
};

const choose = (id) => (tools.brush = id);
const cycle = (values, value) => values[(values.indexOf(value) + 1) % values.length];

export const paintScreen = {
  tab: "Paint",
  isStep: true,
  source: async () => ({}),
  heading: (summary) => [shown(summary).name, advice(summary)],
  controls: (summary) => [
    view.facts?.channels.length > 0 && menu("Channel", [["All channels", ""], ...view.facts.channels.map((name, n) => [name, `${n}`])], tools.channel, "showChannel"),
    ...(summary.pictures.length > 1
      ? [
          button("←", "turnImage", -1, { "aria-label": "Previous image" }),
          menu("Image", summary.pictures.map(({ id, name, is_painted }) => [`${name}${is_painted ? " ✓" : ""}`, id]), shown(summary).id, "showImage"),
          button("→", "turnImage", 1, { "aria-label": "Next image" }),
        ]
      : []),
  ],
  pressedClass: brush,
  easel(summary) {
    const { id } = shown(summary);
    tools.image = id;
    const onMove = () => ((map.focus = null), keepMapUp());
    show({ id, channel: tools.channel, draw, onStroke: (path) => paint(id, path), onMove });
    keepStrokesUp(id, summary.revision);
    keepMapUp();
    return [
      button(["Eraser ", element("kbd", {}, "E")], "erase", "", { "aria-pressed": brush() === ERASER }),
      menu("Brush", RADII.map((each, n) => [`Brush ${2 * each} px`, `${n}`]), `${tools.size}`, "setSize"),
      state.hasUnsavedStrokes && button("Save the strokes again", "saveAgain", "", { class: "primary" }),
      element("span", { class: "gap" }),
      ...Object.entries(OVERLAYS).map(([name, text]) => button(text, "overlay", name, { "aria-pressed": name === tools.overlay })),
      element("span", { class: "gap" }),
      ...VIEWING.buttons(),
      button(["Fit ", element("kbd", {}, "F")], "fit"),
    ];
  },
  keys: { ...VIEWING.keys, e: ["erase"], f: ["fit"], m: ["overlay"], "[": ["resize", -1], "]": ["resize", 1], pageup: ["turnImage", -1], pagedown: ["turnImage", 1] },
  commands: {
    ...VIEWING.commands,
    give: choose,
    giveByMouse: choose,
    named: choose,
    erase: () => choose(ERASER),
    setSize: (size) => (tools.size = Number(size)),
    resize: (step) => (tools.size = Math.min(Math.max(tools.size + step, 0), RADII.length - 1)),
    overlay: (name) => (tools.overlay = name || cycle(Object.keys(OVERLAYS), tools.overlay)),
    showChannel: (number) => (tools.channel = number),
    showImage,
    turnImage,
    saveAgain: () => save(),
    fit,
  },
};
