"""What the labelling page shows: the screens' images, and the summary beside them."""

from collections.abc import Callable, Iterable
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field

from mahavec.core.arrays import Indices
from mahavec.labelling.active_learning import UNLABELLED, is_still_exploring
from mahavec.labelling.listing import key_of
from mahavec.labelling.session import MODEL, PREDICTIONS, REPORT, Session
from mahavec.labelling.state import LabellingState
from mahavec.report.flags import with_flags
from mahavec.runtime.text import printable

BATCH, PAGE = 12, 60
_MOST_IN_A_REVIEW = 120
Json = dict[str, Any]
Name = Literal["teach", "review", "sample", "doubts", "copies", "all", "similar"]


class ImageSelection(BaseModel):
    """Which part of a screen is wanted."""

    label: str | None = None
    only: Literal["unlabelled", "skipped"] | None = None
    like: str | None = None
    least_sure: bool = False
    start: int = Field(0, ge=0)


def card(state: LabellingState, row: int, **more: Any) -> Json:
    entry = state.entries[row]
    return {
        "id": state.listing.keys[row],
        "name": state.listing.names[row],
        "label": entry.label,
        "how": entry.how,
        "withheld": bool(state.sample.withheld[row]),
        **more,
    }


def _section(cards: Iterable[Json], total: int | None = None, **more: Any) -> Json:
    listed = list(cards)
    return {"cards": listed, "total": len(listed) if total is None else total, **more}


def _page(state: LabellingState, rows: Indices, choice: ImageSelection) -> Json:
    some = rows[choice.start : choice.start + PAGE]
    return {"sections": [_section(card(state, row) for row in some)], "total": len(rows)}


def _teach(state: LabellingState, _: ImageSelection) -> Json:
    """No guess is shown: for these images it is little better than chance, and would mislead."""
    stage = "hard"
    if not len(state.scorable):
        stage = "random"
    elif is_still_exploring(state.codes[state.scorable]):
        stage = "varied"
    cards = (card(state, row) for row in state.to_label(BATCH))
    return {"sections": [_section(cards)], "stage": stage}


def _review(state: LabellingState, choice: ImageSelection) -> Json:
    if (scores := state.scores) is None:
        return {"sections": []}
    order = np.argsort(scores.margins * (1 if choice.least_sure else -1), kind="stable")
    order = order[state.unanswered[state.scorable[order]]]
    guesses, sections, total = scores.guesses[order], [], 0
    most = BATCH if len(scores.classes) * BATCH <= _MOST_IN_A_REVIEW else BATCH // 2
    some = slice(most) if choice.label is None else slice(choice.start, choice.start + PAGE)
    for code, label in enumerate(state.labels.classes):
        if choice.label in (None, label) and len(rows := state.scorable[order[guesses == code]]):
            cards = (card(state, row, suggested=label) for row in rows[some])
            sections.append(_section(cards, total := len(rows), label=label))
    return {"sections": sections, "total": 0 if choice.label is None else total}


def _sample(state: LabellingState, choice: ImageSelection) -> Json:
    order = state.sample.order
    if len(waiting := order[state.unanswered[order]]):
        return {"sections": [_section(card(state, row) for row in waiting[:BATCH])]}
    return {"sections": []}


def _doubts(state: LabellingState, choice: ImageSelection) -> Json:
    if (scores := state.scores) is None:
        return {"sections": []}
    some, guesses = state.doubtful[choice.start : choice.start + PAGE], scores.guesses
    cards = (
        card(state, state.scorable[n], suggested=state.labels.classes[guesses[n]]) for n in some
    )
    return {"sections": [_section(cards)], "total": len(state.doubtful)}


def _copies(state: LabellingState, choice: ImageSelection) -> Json:
    sections = [
        _section(
            (card(state, row) for row in rows[:PAGE]), len(rows), disagree=state.disagree(rows)
        )
        for rows in state.copies[choice.start : choice.start + PAGE]
    ]
    return {"sections": sections, "total": len(state.copies)}


def _all(state: LabellingState, choice: ImageSelection) -> Json:
    wanted = {None: state.readable, "unlabelled": state.unanswered, "skipped": state.skipped}[
        choice.only
    ]
    if choice.label is not None:
        wanted = np.array([entry.label == choice.label for entry in state.entries], bool)
    return _page(state, np.flatnonzero(wanted), choice)


def _similar(state: LabellingState, choice: ImageSelection) -> Json:
    """The sample stays out of it, since its neighbours' labels would be a suggestion."""
    if not len(
        place := np.flatnonzero(state.scorable == state.listing.rows.get(choice.like or "", -1))
    ):
        return {"sections": []}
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


def problems(state: LabellingState) -> list[Json]:
    found = sorted({**state.listing.left_out, **state.features.problems}.items())
    return [{"id": key_of(name), "name": printable(name), "text": text} for name, text in found]


def summary(session: Session) -> Json:
    state, file, stage = session.state, session.file, session.stage
    counts = np.bincount(state.codes + 1, minlength=len(state.labels.classes) + 1)[1:].tolist()
    order = state.sample.order
    return {
        "revision": file.revision,
        "folder": printable(state.listing.folder.name),
        "table": printable(file.path),
        "method": session.method,
        "classes": [
            {"name": name, "count": count}
            for name, count in zip(state.labels.classes, counts, strict=True)
        ],
        "images": int(state.readable.sum()),
        "labelled": int((state.codes != UNLABELLED).sum()),
        "unanswered": int(state.unanswered.sum()),
        "to_review": int(state.unanswered[state.scorable].sum()) if state.scores else 0,
        "doubts": len(state.doubtful),
        "copies": len(state.copies),
        "broken": len(state.listing.left_out) + len(state.features.problems),
        "n_training": len(state.train_indices),
        "can_train": len(np.unique(state.codes[state.train_indices])) > 1,
        "sample": {
            "size": len(order),
            "waiting": int(state.unanswered[order].sum()),
            "counted": len(state.sample.counted),
            "labelled": int((state.codes[order] != UNLABELLED).sum()),
            "spoiled": state.sample.n_spoiled,
        },
        "studied": state.features.stamp,
        "is_studying": state.features.stamp != state.listing.stamp,
        "stage": stage and stage._asdict(),
        "undo": file.history[-1].description if file.history else None,
        "notices": list(map(with_flags, session.notices)),
        "table_fault": session.table_fault and with_flags(session.table_fault),
        "task": session.task,
        "task_fault": session.task_fault and with_flags(session.task_fault),
        "model": _model(session),
    }


def _model(session: Session) -> Json | None:
    if (saved_model := session.saved_model) is None:
        return None
    folder, facts = saved_model
    return facts | {
        "folder": printable(folder),
        "is_current": facts["digest"] == session.state.digest,
        "warnings": list(map(with_flags, facts["warnings"])),
        "files": [name for name in (MODEL, PREDICTIONS, REPORT) if (folder / name).is_file()],
    }
