// The screens. To add one, give it an entry here.
//
// tab, isStep, badge, isHidden: its place in the navigation.
// heading, controls: what stands above it.
// empty: what it says without images. One that never has any gives a `source` and a `body` instead.
// isBatch: the next images come by themselves once all are answered.
// hasClassSections: the same, class by class.
// suggests: its cards have a suggestion to accept.
// isOpen: which cards wait for an answer; by default those that have none.
// hidesLabel: which cards must not show the label that they have.
// easel: it shows one image on the canvas, and gives the tools below that.
// keys, commands: its own, which come before the usual ones.

import { areasScreen, pointsScreen } from "./checking.js";
import { button, counted, element, hashOf, link, number, sentence, table } from "./dom.js";
import { historyScreen } from "./history.js";
import { modelScreen } from "./model.js";
import { paintScreen } from "./painting.js";
import { ask } from "./server.js";
import { classes, classWith, state } from "./state.js";

const LABELS_BEFORE_THE_SAMPLE = 24;
const TEACHING = {
  random: ["Make a start", "These come at random. Select some, and give them a class."],
  varied: ["A varied handful", "These differ most from one another. Select those that belong together, and give them a class."],
  hard: ["The images that would teach most", "The model is least sure of these. If you cannot tell either, skip them."],
};
const FILTERS = { "": "All", unlabelled: "Without a label", skipped: "Skipped", sample: "Random sample, by class", replaced: "Picture changed" };

function whyNoSuggestions({ is_studying, can_suggest, can_train }, needsLabels = true) {
  if (is_studying && !can_suggest) return "The images are still being studied. This screen fills when that is done.";
  if (!can_suggest) return "The images could not be studied, so there is nothing to show here.";
  return needsLabels && !can_train && "Label some images of at least two classes first.";
}

function menu(title, { name, choice }, options) {
  const isChosen = (own) => Object.entries(own).every(([key, value]) => (choice[key] ?? "") === value);
  const items = options.map(([text, own]) => new Option(text, hashOf(name, { ...choice, ...own }), isChosen(own), isChosen(own)));
  return element("select", { class: "menu", "aria-label": title, "data-key": title }, items);
}

const sampleLink = ({ sample }) => sample.size > sample.waiting && link("Look through the sample", "#all?only=sample");

const HISTORY = {
  tab: "History",
  heading: ({ is_painting }) => [`Every change to the ${is_painting ? "strokes and the points" : "labels"}`, "Undoing a step leaves alone whatever has changed since."],
  source: (choice) => ask("api/history", choice),
  body: historyScreen,
};

// The first of them is the one to start with.
export const screens = () => (state.summary?.is_painting ? PAINTING : LABELLING);

const PAINTING = { paint: paintScreen, points: pointsScreen, areas: areasScreen, history: HISTORY };

const LABELLING = {
  teach: {
    tab: "Label",
    isStep: true,
    isBatch: true,
    heading: (_summary, { page }) => TEACHING[page.stage],
    controls: ({ can_suggest, n_training, sample }, { page, cards }) => [
      page.stage === "random" && can_suggest && cards.length && button("The study is done: show better ones", "reload", "", { class: "primary" }),
      n_training >= LABELS_BEFORE_THE_SAMPLE && sample.waiting && !sample.counted && link("How good is it? Label a random sample", "#sample", "primary"),
    ],
    empty: ({ sample, unanswered }) => {
      if (sample.waiting) return "Only the random sample is left to label.";
      if (!unanswered) return "Every image is labelled or skipped. You can train the model now.";
      return `You can train the model now. It does not need the ${counted(unanswered, "image")} left in All images, which repeat a picture or a group of the random sample.`;
    },
  },
  review: {
    tab: "Review",
    isStep: true,
    hasClassSections: true,
    suggests: true,
    badge: (summary) => summary.to_review,
    heading: () => ["The rest, by predicted class", "Give the wrong ones their class, and then accept the others."],
    controls: (_summary, place) => [
      place.choice.label && link("All classes", hashOf("review", { least_sure: place.choice.least_sure })),
      menu("Order", place, [["Surest first", { least_sure: "" }], ["Least sure first", { least_sure: "true" }]]),
    ],
    empty: (summary, { choice }) => {
      const elsewhere = `No more images look like ${classWith(choice.label)?.name ?? "that class"}. ${number(summary.to_review)} are left to review under All classes.`;
      return whyNoSuggestions(summary) || (summary.to_review ? elsewhere : "Nothing is left to review.");
    },
  },
  sample: {
    tab: "Random sample",
    isStep: true,
    isBatch: true,
    isOpen: (card) => card.is_waiting,
    hidesLabel: (card) => card.is_waiting,
    badge: ({ sample }) => sample.waiting,
    heading: ({ sample, is_a_check }) => [
      `The random sample: ${sample.size - sample.waiting} of ${sample.size} done`,
      sample.not_blind
        ? `${counted(sample.not_blind, "label")} of it came from another program, or from a screen that showed more. Only labels that are given blind count, so it asks again.`
        : is_a_check
          ? "These were drawn from a count, and your labels will correct its shares. The more you label, the narrower its intervals."
          : "The accuracy is measured on these alone, so the model never sees them and suggests nothing. The more you label, the narrower its interval.",
    ],
    controls: sampleLink,
    empty: ({ sample, is_a_check, table: file }) =>
      sample.lack ?? `The sample is complete. ${is_a_check ? `Repeat the count with --checked ${file}` : "Train the model to see its accuracy."}`,
  },
  model: {
    tab: "Model",
    isStep: true,
    heading: () => ["Your model", "Train it, see how far to trust it, and take its results."],
    source: async () => ({}),
    body: modelScreen,
  },
  all: {
    tab: "All images",
    heading: ({ noun }, place) => {
      const total = counted(place.idsBefore(place.number + 1).length + place.page.n_later, noun);
      return [place.choice.search ? `${total} called “${place.choice.search}”` : total, "Any of them can be labelled here."];
    },
    controls: (_summary, place) =>
      menu("Show", place, [
        ...Object.entries(FILTERS).map(([only, text]) => [text, { only, label: "" }]),
        ...classes().map(({ id, name }) => [`Class ${name}`, { only: "", label: id }]),
      ]),
    empty: () => "There are none.",
  },
  doubts: {
    tab: "Doubtful",
    suggests: true,
    isOpen: (card) => card.answer === card.doubted && card.how !== "confirmed",
    badge: (summary) => summary.doubts,
    heading: () => ["Doubtful labels", "These look more like another class. Most may be right, and only hard: you decide."],
    controls: sampleLink,
    empty: (summary) => {
      const { labelled } = summary.sample;
      const unchecked = labelled ? ` The ${counted(labelled, "label")} of the random sample were not checked, since no model may have a say in them. Look through those yourself.` : "";
      return whyNoSuggestions(summary) || `No label that the model learns from looks doubtful.${unchecked}`;
    },
  },
  copies: {
    tab: "Copies",
    badge: (summary) => summary.copies,
    heading: () => ["Copies and near copies", "Each set seems to show one picture. It never both teaches the model and tests it."],
    empty: (summary) => whyNoSuggestions(summary, false) || "No copies were found.",
  },
  broken: {
    tab: "Broken",
    badge: (summary) => summary.broken,
    isHidden: (summary) => !summary.broken,
    heading: () => ["Files that cannot be used", "They are left out, and stop nothing. One that you mend is picked up."],
    source: () => ask("api/problems"),
    body: (_summary, { rows }) => [table([["File", "Why"], ...rows.map(({ name, text }) => [name, sentence(text)])])],
  },
  history: HISTORY,
  similar: {
    heading: ({ withheld }) => [
      "The images most like the first",
      `The nearest come first, whatever their labels.${withheld ? ` The ${counted(withheld, "image")} set aside for the random sample are left out.` : ""}`,
    ],
    controls: () => button("Back", "back"),
    empty: (summary) => whyNoSuggestions(summary, false) || "This image is set aside for the random sample, so nothing is suggested for it.",
  },
};
