// The requests. They go one after another, so that their order is never in doubt.

import { pause, randomId } from "./dom.js";
import { changed, state } from "./state.js";

const MILLISECONDS_BETWEEN_TRIES = 500;
const token = new URLSearchParams(location.search).get("token");

// The tab's name outlasts a reload. A tab that is duplicated finds none, and so gets its own.
const tab = sessionStorage.getItem("tab") ?? randomId(8);
sessionStorage.removeItem("tab");
addEventListener("pagehide", () => sessionStorage.setItem("tab", tab));
addEventListener("beforeunload", (event) => (state.unsaved || state.hasUnsavedStrokes) && event.preventDefault());

export const address = (path, query = {}) => `${path}?${new URLSearchParams({ ...query, token })}`;

class NoAnswer extends Error {}

export async function ask(path, query, body) {
  const post = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  let response, content;
  try {
    response = await fetch(address(path, { ...query, tab }), post);
    content = await response.text();
  } catch {
    state.isLost = true;
    throw new NoAnswer("mahavec does not answer.");
  }
  state.isLost = response.status === 401; // Another run of mahavec has the port.
  const isJson = response.headers.get("Content-Type") === "application/json";
  if (response.ok) return JSON.parse(content);
  throw new Error(isJson ? JSON.parse(content).detail : `mahavec failed (${response.status}).`);
}

let queue = Promise.resolve();

export function inTurn(work) {
  const turn = queue.then(work);
  queue = turn.catch(() => {});
  return turn;
}

const idsOf = (cards) => ({ shown: [...new Set(cards.map((card) => card.id))] });

// The cards keep their places, and only what they say is renewed.
function take({ cards: latest, ...summary }, cards) {
  state.summary = summary;
  for (const card of cards) Object.assign(card, latest[card.id] ?? { is_gone: true });
}

export async function look(cards = state.place?.cards ?? []) {
  take(await ask("api/summary", idsOf(cards)), cards);
}

export const refresh = () => inTurn(look).catch(() => {}).then(changed);

// An action whose answer is lost may have been carried out. The server knows it by its name.
async function send(action, cards) {
  const request = randomId(8);
  while (true) {
    try {
      return await ask("api/actions", idsOf(cards), { request, action });
    } catch (error) {
      if (!(error instanceof NoAnswer)) throw error;
      changed();
      await pause(MILLISECONDS_BETWEEN_TRIES);
    }
  }
}

// Gives the reply once the change is in the table, or null if it was not made.
// An action that depends on those before it comes as a function, which may give none.
export function act(action, about = []) {
  state.unsaved += 1;
  changed();
  return inTurn(async () => {
    const cards = [...about, ...state.place.cards];
    try {
      const due = typeof action === "function" ? action() : action;
      if (!due) return null;
      const reply = await send(due, cards);
      take(reply.summary, cards);
      const isMended = (card) => card.is_gone || about.some(({ id }) => id === card.id);
      if (state.refusal?.cards.every(isMended)) state.refusal = null;
      return reply;
    } catch (error) {
      state.refusal = { text: error.message, cards: [...(state.refusal?.cards ?? []), ...about] };
      await look(cards).catch(() => {});
      return null;
    } finally {
      state.unsaved -= 1;
    }
  });
}
