"""The images that each screen of the labelling page shows."""

from collections.abc import Callable, Iterable
from typing import Any, Literal
from unicodedata import normalize

import numpy as np
from pydantic import BaseModel

from mahavec.core.arrays import Array, Indices
from mahavec.datasets.provenance import SKIPPED
from mahavec.labelling.active_learning import is_still_exploring
from mahavec.labelling.state import LabellingState

BATCH, PAGE = 12, 60
_MOST_IN_A_REVIEW = 120
Json = dict[str, Any]
Name = Literal["teach", "review", "sample", "doubts", "copies", "all", "similar"]


class ImageSelection(BaseModel):
    """Which part of a screen is wanted."""

    label: str | None = None  # A class's id.
    only: Literal["unlabelled", "skipped", "sample", "replaced"] | None = None
    search: str = ""
    like: str | None = None
    least_sure: bool = False
    # The images of the pages before. A list changes as it is labelled, so a number would not do.
    after: list[str] = []

    def is_left(self, state: LabellingState) -> Array:
        is_left, rows = np.ones(len(state.codes), bool), state.listing.rows
        is_left[[rows[key] for key in self.after if key in rows]] = False
        return is_left


def answer_of(state: LabellingState, row: int) -> str:
    """A class's id, `skipped`, or empty text."""
    entry = state.entries[row]
    return SKIPPED if entry.how == SKIPPED else state.labels.id_of(entry.label)


def card(state: LabellingState, row: int, **more: Any) -> Json:
    return {
        "id": state.listing.keys[row],
        "name": state.listing.names[row],
        "answer": answer_of(state, row),
        "how": state.entries[row].how,
        "is_withheld": bool(state.sample.withheld[row]),
        "is_waiting": bool(state.sample.waiting[row]),
        "is_replaced": bool(state.is_replaced[row]),
        "is_gone": False,
        **more,
    }


def _section(cards: Iterable[Json], total: int | None = None, **more: Any) -> Json:
    listed = list(cards)
    return {"cards": listed, "total": len(listed) if total is None else total, **more}


def _view(*sections: Json, **more: Any) -> Json:
    return {"sections": [each for each in sections if each["cards"]], "n_later": 0, **more}


def _page(
    state: LabellingState,
    rows: Indices,
    choice: ImageSelection,
    about: Callable[[int], Json] = lambda _: {},
    **of_the_section: Any,
) -> Json:
    rows = rows[choice.is_left(state)[rows]]
    cards = (card(state, row, **about(row)) for row in rows[:PAGE].tolist())
    return _view(_section(cards, len(rows), **of_the_section), n_later=len(rows[PAGE:]))


def _teach(state: LabellingState, _: ImageSelection) -> Json:
    """No guess is shown: for these images it is little better than chance, and would mislead."""
    stage = "hard"
    if not len(state.scorable):
        stage = "random"
    elif is_still_exploring(state.codes[state.scorable]):
        stage = "varied"
    return _view(_section(card(state, row) for row in state.to_label(BATCH)), stage=stage)


def _review(state: LabellingState, choice: ImageSelection) -> Json:
    if (scores := state.scores) is None:
        return _view()
    order = np.argsort(scores.margins * (1 if choice.least_sure else -1), kind="stable")
    order = order[state.unanswered[state.scorable[order]]]
    guesses, sections = scores.guesses[order], []
    most = BATCH if len(scores.classes) * BATCH <= _MOST_IN_A_REVIEW else BATCH // 2
    for code, (id, _) in enumerate(state.labels.classes.values()):
        rows = state.scorable[order[guesses == code]]
        if choice.label == id:
            return _page(state, rows, choice, lambda _: {"suggested": choice.label}, label=id)
        rows = rows[choice.is_left(state)[rows]]
        cards = (card(state, row, suggested=id) for row in rows[:most])
        sections.append(_section(cards, len(rows), label=id))
    return _view() if choice.label else _view(*sections)


def _sample(state: LabellingState, _: ImageSelection) -> Json:
    order = state.sample.order
    return _view(_section(card(state, row) for row in order[state.sample.waiting[order]][:BATCH]))


def _doubts(state: LabellingState, choice: ImageSelection) -> Json:
    if (scores := state.scores) is None:
        return _view()
    ids, rows = [id for id, _ in state.labels.classes.values()], state.scorable[state.doubtful]
    guesses = dict(zip(rows.tolist(), scores.guesses[state.doubtful].tolist(), strict=True))

    def about(row: int) -> Json:
        return {"suggested": ids[guesses[row]], "doubted": answer_of(state, row)}

    return _page(state, rows, choice, about)


def _copies(state: LabellingState, choice: ImageSelection) -> Json:
    is_left = choice.is_left(state)
    sets = [rows[is_left[rows]] for rows in state.copies if is_left[rows].any()]
    sections, room = list[Json](), PAGE
    for rows in sets:
        if sections and len(rows) > room:
            break
        cards = (card(state, row) for row in rows[:PAGE])
        sections.append(_section(cards, len(rows), disagree=state.disagree(rows)))
        room -= len(sections[-1]["cards"])
    return _view(*sections, n_later=sum(map(len, sets)) - (PAGE - room))


def _all(state: LabellingState, choice: ImageSelection) -> Json:
    wanted = {
        None: state.readable,
        "unlabelled": state.unanswered,
        "skipped": state.skipped,
        "sample": state.sample.drawn & state.readable & ~state.sample.waiting,
        "replaced": state.is_replaced,
    }[choice.only]
    rows = np.flatnonzero(wanted).tolist()
    if choice.label is not None:
        rows = [r for r in sorted(state.known) if wanted[r] and answer_of(state, r) == choice.label]
    if text := _plain(choice.search):  # It may be a part of a name, or a report's whole path.
        named = ((row, _plain(state.listing.names[row])) for row in rows)
        rows = [row for row, name in named if text in name or text.endswith(f"/{name}")]
    if choice.only == "sample":
        rows.sort(key=state.codes.__getitem__)
    return _page(state, np.array(rows, np.int64), choice)


def _plain(name: str) -> str:
    return normalize("NFC", name).strip().casefold().replace("\\", "/")


def _similar(state: LabellingState, choice: ImageSelection) -> Json:
    """The sample stays out of it, since its neighbours' labels would be a suggestion."""
    place = np.flatnonzero(state.scorable == state.listing.rows.get(choice.like or "", -1))
    if not len(place):
        return _view()
    likeness = state.vectors @ state.vectors[place[0]]
    likeness[place] = np.inf
    return _page(state, state.scorable[np.argsort(-likeness, kind="stable")], choice)


VIEWS: dict[Name, Callable[[LabellingState, ImageSelection], Json]] = {
    "teach": _teach,
    "review": _review,
    "sample": _sample,
    "doubts": _doubts,
    "copies": _copies,
    "all": _all,
    "similar": _similar,
}
