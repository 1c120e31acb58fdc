// The screen of the model: training it, its accuracy, and its files.

import { button, counted, element, sentence, toast } from "./dom.js";
import { address, ask, refresh } from "./server.js";
import { whyNoSample } from "./texts.js";

const ENOUGH_FOR_AN_INTERVAL = 30;
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const paragraph = (kind, ...parts) => element("p", { class: kind }, parts);
const panel = (title, ...parts) => element("section", { class: "panel" }, element("h2", {}, title), parts.flat());
const row = (...parts) => element("div", { class: "row" }, parts);

export function table([header, ...rows]) {
  const line = (tag) => (cells) => element("tr", {}, cells.map((cell) => element(tag, {}, cell)));
  return element("table", {}, line("th")(header), rows.map(line("td")));
}

function taskButton(text, task, summary, isPossible, properties = {}) {
  const start = () => {
    if (!summary.task) ask(`api/tasks/${task}`, {}, {}).catch((error) => toast(sentence(error.message))).then(refresh);
  };
  // A button that is running stays enabled, and so keeps the keyboard's focus.
  const disabled = summary.task ? summary.task !== task : !isPossible;
  return button(summary.task === task ? "Working…" : text, start, { disabled, "data-key": task, ...properties });
}

function training(summary) {
  const { sample, model } = summary;
  const isDue = !model?.is_current;
  const measured = sample.counted
    ? `is measured on ${counted(sample.counted, "image")} of the random sample.`
    : "has no accuracy until some of the random sample is labelled.";
  const isShort = sample.waiting > 0 && sample.counted < ENOUGH_FOR_AN_INTERVAL;
  return panel(
    "Train",
    paragraph("", summary.can_train
      ? `The method ${summary.method ?? "…"} learns from ${counted(summary.n_training, "labelled image")}, and ${measured}`
      : "Label some images of at least two classes first."),
    row(
      taskButton(model ? "Train again" : "Train and save the model", "train", summary, summary.can_train, { class: isDue && !isShort ? "primary" : "" }),
      sample.waiting > 0 && element("a", { href: "#sample", class: `button ${isShort ? "primary" : ""}` }, `Label the random sample (${sample.waiting} left)`),
      summary.task && summary.is_studying && element("span", { class: "soft" }, "It starts when the images have been studied."),
    ),
    !sample.size && paragraph("warning", whyNoSample(sample)),
    sample.labelled > sample.counted &&
      paragraph("warning", `The sample counts in a random order, up to the first image without an answer. Label the ${sample.waiting} left, and your other ${counted(sample.labelled - sample.counted, "label")} will count too.`),
    model && isDue && paragraph("warning", "The labels have changed since the model below was trained."),
  );
}

function accuracy({ sample, warnings }) {
  const said = warnings.map((text) => paragraph("warning", sentence(text)));
  if (!sample) return panel("Accuracy", paragraph("", "It is not known. Label the random sample, and train again."), said);
  const [low, high] = sample.interval.map(percent);
  return panel(
    "Accuracy",
    element("div", { class: "figure" }, percent(sample.accuracy), element("small", {}, `${low} to ${high}, from ${counted(sample.n_images, "random image")}`)),
    paragraph("", sample.headline),
    element("details", {}, element("summary", {}, "Each class"), table(sample.classes)),
    said,
  );
}

function files(summary) {
  const { model } = summary;
  const link = (name, text, properties) =>
    model.files.includes(name) && element("a", { href: address(`results/${name}`), class: "button", ...properties }, text);
  const report = link("report.html", "Open the report", { target: "_blank", "data-key": "report" });
  const predictions = link("predictions.csv", "Download the predictions", { download: "" });
  return panel(
    "Files",
    row(
      link("model.safetensors", "Download the model", { download: "" }),
      report || taskButton("Write the report", "report", summary, model.is_current && model.sample),
      taskButton(predictions ? "Predict again" : "Predict all images", "predict", summary, true),
      predictions,
    ),
    paragraph("soft", `They are saved in ${model.folder}`),
  );
}

export function modelScreen(summary) {
  const fault = summary.task_fault && paragraph("fault", sentence(summary.task_fault));
  const steps = element("div", { class: "beside" }, training(summary), summary.model && files(summary));
  return [fault, steps, summary.model && accuracy(summary.model)];
}
