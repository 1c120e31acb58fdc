// The map over the image. It comes in pieces, the nearest to the last stroke first.

import { colourOf } from "./classes.js";
import { redrawEasel, squaresInView, view } from "./easel.js";
import { address } from "./server.js";
import { state } from "./state.js";

const [MOST_PIECES, MOST_BEFORE_A_MODEL, KEPT_PIECES] = [256, 64, 512];
const [OPACITY, SURE] = [105, 0.9];
const pieces = new Map(); // By the image, the row and the column.
let isFetching = false;

// The place that the user cares about most, and what keeps the map from being drawn.
export const map = { focus: null, fault: null, isComplete: true };

const stepOf = (id) => state.summary.pictures.find((each) => each.id === id)?.step;
const isWanted = () => state.place?.name === "paint" && view.scale && stepOf(view.id);
const versionNow = () => (state.summary.can_map ? state.summary.revision : "none");

function inView() {
  const side = state.summary.piece * stepOf(view.id);
  const [x, y] = map.focus ?? [view.x, view.y];
  const away = ([row, column]) => Math.hypot((column + 0.5) * side - x, (row + 0.5) * side - y);
  const squares = squaresInView(side).sort((a, b) => away(a) - away(b));
  return squares.map(([row, column]) => ({ key: `${view.id}/${row}/${column}`, x: column * side, y: row * side, side }));
}

// One piece at a time, so that a new stroke never waits long. Before there is a model, asking lets
// the server study that piece.
export async function keepMapUp() {
  if (isFetching) return;
  isFetching = true;
  while (isWanted() && !state.unsaved) {
    const version = versionNow();
    const wanted = inView();
    const due = wanted.slice(0, state.summary.can_map ? MOST_PIECES : MOST_BEFORE_A_MODEL).find(({ key }) => pieces.get(key)?.version !== version);
    map.isComplete = wanted.length <= MOST_PIECES;
    document.body.dataset.map = due ? "coming" : version;
    if (!due || map.fault?.version === version) break;
    try {
      const response = await fetch(address(`api/map/${due.key}`));
      if (!response.ok) map.fault = { version, text: (await response.json()).detail };
      else keep(due.key, { version, values: new Uint8Array(await response.arrayBuffer()) });
    } catch {
      break; // The page says that it has lost its connection.
    }
    redrawEasel();
  }
  isFetching = false;
}

function keep(key, piece) {
  pieces.delete(key);
  pieces.set(key, piece);
  if (pieces.size > KEPT_PIECES) pieces.delete(pieces.keys().next().value);
  map.fault = null;
}

function tinted({ values }, showsDoubt) {
  const side = state.summary.piece;
  const sheet = new OffscreenCanvas(side, side).getContext("2d");
  const tints = new Map(
    state.summary.classes.map((label) => {
      sheet.fillStyle = colourOf(label);
      return [label.slot + 1, [1, 3, 5].map((n) => parseInt(sheet.fillStyle.slice(n, n + 2), 16))];
    }),
  );
  const image = new ImageData(side, side);
  for (let n = 0; n < side * side; n++) {
    const tint = tints.get(values[2 * n]);
    if (!tint) continue;
    image.data.set(showsDoubt ? [255, 0, 140] : tint, 4 * n);
    image.data[4 * n + 3] = showsDoubt ? (values[2 * n + 1] < 255 * SURE) * 170 : OPACITY;
  }
  sheet.putImageData(image, 0, 0);
  return sheet.canvas;
}

// A piece of an earlier model stays until the new one has come.
export function drawMap(pen, showsDoubt) {
  if (!isWanted() || !state.summary.can_map) return;
  pen.imageSmoothingEnabled = false;
  for (const { key, x, y, side } of inView()) {
    const piece = pieces.get(key);
    if (!piece?.values.length) continue;
    if (piece.showsDoubt !== showsDoubt) Object.assign(piece, { showsDoubt, image: tinted(piece, showsDoubt) });
    pen.drawImage(piece.image, x, y, side, side);
  }
}
