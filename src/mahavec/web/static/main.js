// Draws the page whenever its state changes, and keeps that state up to date.

import { drawClasses } from "./classes.js";
import { byId, pause } from "./dom.js";
import { drawBanners, drawFrame } from "./frame.js";
import "./input.js";
import { keepUp, open } from "./navigation.js";
import { drawScreen } from "./screen.js";
import { refresh } from "./server.js";
import { changed, onChange, state } from "./state.js";
import { closeViewer, drawViewer } from "./viewer.js";

const MILLISECONDS_BETWEEN_LOOKS = 700;

onChange(() => {
  drawBanners();
  if (!state.place) return;
  drawFrame();
  drawClasses();
  drawViewer();
  drawScreen();
});

addEventListener("hashchange", () => {
  closeViewer();
  open();
});
byId("viewer").onclose = changed;

await refresh();
await open();
while (true) {
  await pause(MILLISECONDS_BETWEEN_LOOKS);
  await refresh();
  await keepUp();
}
