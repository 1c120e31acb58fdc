// What surrounds every screen: the tabs, the banners and the status.

import { button, byId, counted, element, link, number, redraw, sentence } from "./dom.js";
import { screens } from "./screens.js";
import { state } from "./state.js";

const STAGES = { "Sampling descriptors": "Getting to know the images", "Fitting codebooks": "Learning their patterns", Encoding: "Studying the images" };
const LOST = "The page has lost its connection, and keeps trying. All that it shows as saved is on disk. If mahavec label has stopped, start it again, and use the page that it opens.";
let dismissed = JSON.parse(sessionStorage.getItem("dismissed")) ?? [];

export const tabNames = () =>
  Object.keys(screens()).filter((name) => screens()[name].tab && !screens()[name].isHidden?.(state.summary));

export function drawFrame() {
  const { folder, is_painting } = state.summary;
  document.body.classList.toggle("is-painting", Boolean(is_painting));
  document.title = `${folder} – mahavec`;
  byId("folder").textContent = byId("folder").title = folder;
  for (const kind of ["undo", "redo"]) {
    const offer = state.summary[kind];
    Object.assign(byId(kind), { disabled: !offer, title: offer ? sentence(offer.description) : "" });
  }
  drawTabs(state.place.name);
  drawStatus();
}

function drawTabs(current) {
  const tabs = tabNames().map((name) => [name, screens()[name].badge?.(state.summary)]);
  const tab = ([name, count]) =>
    element(
      "a",
      { href: `#${name}`, class: screens()[name].isStep ? "step" : "", "data-key": name, ...(name === current && { "aria-current": "page" }) },
      screens()[name].tab,
      count > 0 && element("small", {}, number(count)),
    );
  redraw(byId("tabs"), [tabs, current], () => tabs.map(tab));
}

function drawStatus() {
  const { stage, labelled, images, table, is_studying, task, revision, noun, is_painting } = state.summary;
  byId("tally").textContent = `${number(labelled)} of ${counted(images, noun)} ${is_painting ? "painted" : "labelled"}`;
  const name = table.split(/[/\\]/).pop();
  byId("saved").textContent = state.unsaved ? "Saving…" : revision ? `Saved in ${name}` : `${is_painting ? "Strokes" : "Labels"} go to ${name}`;
  byId("saved").title = table;
  byId("stage").hidden = state.isLost || !(stage || is_studying || task);
  byId("stage").firstChild.textContent = `${stage ? (STAGES[stage.description] ?? stage.description) : "Working"}…`;
  if (stage?.share) byId("progress").value = stage.share;
  else byId("progress").removeAttribute("value");
}

const keyOf = ({ text, step }) => `${step} ${text}`;

export function dismiss(key) {
  if (key) dismissed.push(key);
  else state.refusal = null;
  sessionStorage.setItem("dismissed", JSON.stringify(dismissed));
}

export function drawBanners() {
  const { summary, refusal, isLost, loadFault, unsaved } = state;
  const notices = summary?.notices ?? [];
  // A notice that has gone and comes again is a new one.
  if (summary) dismissed = dismissed.filter((key) => notices.map(keyOf).includes(key));
  const images = [...new Set(refusal?.cards.map((card) => card.name))];
  const which = images.length > 1 ? ` (${counted(images.length, "image")})` : images.length ? ` (${images[0]})` : "";
  const banner = (kind, text, ...actions) => element("div", { class: `banner ${kind}` }, element("p", {}, sentence(text)), actions);
  const notice = (each) =>
    banner(
      "",
      each.text,
      each.step !== null && button("Undo that", "undo", `${each.step}`),
      each.screen && link("Show", `#${each.screen}`),
      button("Dismiss", "dismiss", keyOf(each)),
    );
  const banners = [
    refusal && banner("fault", `Not saved${which}: ${refusal.text}`, button("Dismiss", "dismiss")),
    isLost && banner("fault", unsaved ? `${LOST} Not yet confirmed: your last ${counted(unsaved, "action")}.` : LOST),
    loadFault && !isLost && banner("fault", `The screen could not be loaded, and the page keeps trying: ${loadFault}`),
    summary?.table_fault && banner("fault", `${summary.is_painting ? "A file of strokes or points" : "The table"} cannot be read, so labelling waits until it is mended.\n${summary.table_fault}`),
    ...notices.filter((each) => !dismissed.includes(keyOf(each))).map(notice),
  ].filter(Boolean);
  redraw(byId("banners"), banners.map((each) => each.outerHTML), () => banners);
}
