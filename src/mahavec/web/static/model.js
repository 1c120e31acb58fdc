// The screen of the model: training it, its accuracy, and its files.

import { button, counted, element, link, sentence, table } from "./dom.js";
import { address } from "./server.js";

const ENOUGH_FOR_AN_INTERVAL = 30;
const percent = (share) => `${(100 * share).toFixed(1)}%`;
export const paragraph = (kind, ...parts) => element("p", { class: kind }, parts);
export const warning = (text) => paragraph("warning", sentence(text));
export const panel = (title, ...parts) => element("section", { class: "panel" }, element("h2", {}, title), parts);
export const row = (...parts) => element("div", { class: "row" }, parts);
const isCurrent = (model) => model?.has_these_labels && model.has_these_settings;

export function taskButton(text, task, summary, isPossible, properties = {}) {
  // A button that is running stays enabled, and so keeps the keyboard's focus.
  const disabled = summary.task ? summary.task !== task : !isPossible;
  return button(summary.task === task ? "Working…" : text, "startTask", task, { disabled, "data-key": task, ...properties });
}

function training(summary) {
  const { sample, model } = summary;
  const measured = sample.counted
    ? `is measured on ${counted(sample.counted, "image")} of the random sample.`
    : `has no accuracy${sample.size ? " until some of the random sample is labelled" : ""}.`;
  const isShort = sample.waiting > 0 && sample.counted < ENOUGH_FOR_AN_INTERVAL;
  const other = model?.method && model.method !== summary.method ? `the method ${model.method}` : "other settings";
  return panel(
    "Train",
    paragraph("", summary.can_train
      ? `The method ${summary.method ?? "…"} learns from ${counted(summary.n_training, "labelled image")}, and ${measured}`
      : "Label some images of at least two classes first."),
    row(
      taskButton(model ? "Train again" : "Train and save the model", "train", summary, summary.can_train, { class: isCurrent(model) || isShort ? "" : "primary" }),
      sample.waiting > 0 && link(`Label the random sample (${sample.waiting} left)`, "#sample", isShort ? "primary" : ""),
      summary.task && summary.is_studying && element("span", { class: "soft" }, "It starts when the images have been studied."),
    ),
    sample.lack && warning(sample.lack),
    sample.labelled > sample.counted &&
      warning(`The sample counts in a random order, up to the first image without an answer. Label the ${sample.waiting} left, and your other ${counted(sample.labelled - sample.counted, "label")} will count too.`),
    model && !model.has_these_labels && warning("The labels have changed since the model below was trained."),
    model && !model.has_these_settings && warning(`The model below was trained with ${other}.`),
  );
}

function accuracy(model, { sample: { lack } }) {
  const { sample, shortcuts, warnings } = model;
  const doubts = shortcuts.map((text) => paragraph("warning", element("strong", {}, "Shortcut. "), text));
  if (!sample) return panel("Accuracy", paragraph("", `It is not known.${lack ? "" : " Label the random sample, and train again."}`), doubts, warnings.map(warning));
  const range = sample.interval.map(percent).join(" to ");
  const images = counted(sample.n_images, "random image");
  const figure = element("div", { class: `figure ${isCurrent(model) && !shortcuts.length ? "" : "soft"}` }, percent(sample.accuracy), element("small", {}, `${range}, from ${images}`));
  return panel(
    "Accuracy",
    sample.is_telling ? figure : paragraph("verdict", `This model cannot be relied on yet: by ${images}, its accuracy may be anything from ${range}.`),
    doubts,
    paragraph("", sample.headline),
    element("details", {}, element("summary", {}, "Each class"), table(sample.classes)),
    warnings.map(warning),
  );
}

function files(summary) {
  const { model } = summary;
  const file = (kind, text, query = {}, properties = { download: "" }) =>
    model.files[kind] && element("a", { href: address(`results/${model.number}/${kind}`, query), class: "button", ...properties }, text);
  return panel(
    "Files",
    row(file("model", "Download the model")),
    row(
      file("report", "Open the report", {}, { target: "_blank", "data-key": "report" }) ||
        taskButton("Write the report", "report", summary, model.has_these_labels && model.sample),
      file("report", "Download the report", { download: true }),
    ),
    row(
      taskButton(model.files.predictions ? "Predict again" : "Predict all images", "predict", summary, true),
      file("predictions", "Download the predictions"),
      element("span", { class: "soft" }, model.files.predictions),
    ),
    model.of_predictions.map(warning),
    paragraph("soft", `They are saved in ${model.folder}`),
  );
}

export function modelScreen(summary) {
  const { model, task_fault } = summary;
  const steps = element("div", { class: "beside" }, training(summary), model && files(summary));
  return [task_fault && paragraph("fault", sentence(task_fault)), steps, model && accuracy(model, summary)];
}
