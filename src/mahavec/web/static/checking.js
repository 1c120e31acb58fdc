// The screens that measure areas: random points with no map in view, and the shares that follow.

import { button, counted, element, link, number, sentence, table, toast } from "./dom.js";
import { lookAt, show, view } from "./easel.js";
import { panel, paragraph, row, taskButton, warning } from "./model.js";
import { VIEWING } from "./painting.js";
import { act } from "./server.js";
import { changed, state } from "./state.js";

const OUTSIDE = "outside*";
const [FIRST_SCALE, ENOUGH] = [4, 200];
let scale = FIRST_SCALE;
let centred = {}; // The question that is in view, and the view that was centred on it.

const isCentred = (question) => centred.view === view && centred.question === JSON.stringify(question);

// Four ticks point at the pixel, and leave it free.
function drawTicks(pen, { x, y }) {
  const [near, far] = [0.5 + 5 / view.scale, 0.5 + 24 / view.scale];
  const tick = ([across, down]) => `M${x + 0.5 + across * near},${y + 0.5 + down * near}L${x + 0.5 + across * far},${y + 0.5 + down * far}`;
  const ticks = new Path2D([[1, 0], [-1, 0], [0, 1], [0, -1]].map(tick).join(""));
  for (const [strokeStyle, width] of [["#000", 4], ["#ffe600", 2]]) {
    Object.assign(pen, { strokeStyle, lineWidth: width / view.scale }).stroke(ticks);
  }
}

function answer(label) {
  const { question } = state.summary;
  if (!question) return;
  if (state.unsaved || !isCentred(question) || !view.isDrawn) return toast("The next point was not yet in view. Answer it again.");
  act({ do: "answer", ...question, label }).then(changed);
}

export const pointsScreen = {
  tab: "Check points",
  isStep: true,
  source: async () => ({}),
  badge: (summary) => summary.n_points,
  heading: ({ n_points, question, is_studying }) => [
    `What lies at this point? ${number(n_points)} checked`,
    question
      ? `The points lie at random, and correct the shares. Give each its class, even on a border. About ${ENOUGH} give a useful interval.`
      : is_studying
        ? "The points come once the images have been read."
        : "There is no point left to check.",
  ],
  controls: ({ n_points }) => n_points >= ENOUGH && link("Measure the areas", "#areas", "primary"),
  easel({ question }) {
    show({ id: question?.image, draw: (pen) => question && drawTicks(pen, question), onMove: () => isCentred(question) && (scale = view.scale) });
    if (question && view.facts && !isCentred(question)) {
      lookAt(question.x + 0.5, question.y + 0.5, scale);
      [centred, view.isDrawn] = [{ view, question: JSON.stringify(question) }, false];
    }
    return [
      element("span", { class: "soft" }, "Press the class’s number, or click it on the left."),
      button(["No part of the specimen ", element("kbd", {}, "X")], "give", OUTSIDE),
      element("span", { class: "gap" }),
      ...VIEWING.buttons(),
      button(["Back to the point ", element("kbd", {}, "F")], "centre"),
    ];
  },
  keys: { ...VIEWING.keys, x: ["give", OUTSIDE], f: ["centre"] },
  commands: { ...VIEWING.commands, give: answer, giveByMouse: answer, named: () => {}, centre: () => (centred = {}) },
};

function shares({ areas, revision }) {
  const { classes, overall, n_points, rows, warnings, model, maps } = areas;
  const figure = (name, n) => paragraph("figure", `${name} ${overall[n]}`);
  return panel(
    rows.length > 1 ? `All ${counted(rows.length, "image")} together` : "The shares",
    classes.map(figure),
    n_points
      ? paragraph("soft", `Corrected by ${counted(n_points, "checked point")}. The 95% intervals hold for these images, and say nothing of the rest of the specimen.`)
      : warning("These shares are unchecked, and have the model’s errors. Check at least 20 points, and measure again."),
    areas.revision !== revision && warning("The strokes or the points have changed since this was measured."),
    warnings.map(warning),
    table([["Image", ...classes, "Points", "Left out"], ...rows]),
    paragraph("soft", `The model is ${model}, and the maps and their tables are in ${maps}`),
  );
}

export const areasScreen = {
  tab: "Areas",
  isStep: true,
  source: async () => ({}),
  heading: () => ["Areas", "Save the model, map every image, and measure each class’s share."],
  body: (summary) => [
    row(
      taskButton(summary.areas ? "Measure again" : "Map and measure", "train", summary, summary.can_map, { class: summary.areas?.revision === summary.revision ? "" : "primary" }),
      !summary.can_map && element("span", { class: "soft" }, "Paint at least two classes first."),
      summary.can_map && summary.n_points < ENOUGH && link(`Check points first (${summary.n_points} of about ${ENOUGH})`, "#points"),
    ),
    summary.task_fault && paragraph("fault", sentence(summary.task_fault)),
    summary.areas && shares(summary),
  ],
  commands: { give: () => {}, giveByMouse: () => {}, named: () => {} },
};
