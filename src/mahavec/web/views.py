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


def card(now: LabellingState, row: int, **more: Any) -> Json:
    entry = now.entries[row]
    return {
        "id": now.listing.keys[row],
        "name": now.listing.names[row],
        "label": entry.label,
        "how": entry.how,
        "withheld": bool(now.sample.withheld[row]),
        **more,
    }


def _section(cards: Iterable[Json], total: int | None = None, **more: Any) -> Json:
    listed = list(cards)
    return {"cards": listed, "total": len(listed) if total is None else total, **more}


def _page(now: LabellingState, rows: Indices, choice: ImageSelection) -> Json:
    some = rows[choice.start : choice.start + PAGE]
    return {"sections": [_section(card(now, row) for row in some)], "total": len(rows)}


def _teach(now: LabellingState, _: ImageSelection) -> Json:
    """No guess is shown: for these images it is as good as a toss, and would only mislead."""
    stage = "hard"
    if not len(now.judged):
        stage = "random"
    elif is_still_exploring(now.codes[now.judged]):
        stage = "varied"
    cards = (card(now, row) for row in now.to_label(BATCH))
    return {"sections": [_section(cards)], "stage": stage}


def _review(now: LabellingState, choice: ImageSelection) -> Json:
    if (opinions := now.opinions) is None:
        return {"sections": []}
    order = np.argsort(opinions.margins * (1 if choice.least_sure else -1), kind="stable")
    order = order[now.unanswered[now.judged[order]]]
    guesses, sections, total = opinions.guesses[order], [], 0
    most = BATCH if len(opinions.classes) * BATCH <= _MOST_IN_A_REVIEW else BATCH // 2
    some = slice(most) if choice.label is None else slice(choice.start, choice.start + PAGE)
    for code, label in enumerate(now.labels.classes):
        if choice.label in (None, label) and len(rows := now.judged[order[guesses == code]]):
            cards = (card(now, row, suggested=label) for row in rows[some])
            sections.append(_section(cards, total := len(rows), label=label))
    return {"sections": sections, "total": 0 if choice.label is None else total}


def _sample(now: LabellingState, choice: ImageSelection) -> Json:
    order = now.sample.order
    if len(waiting := order[now.unanswered[order]]):
        return {"sections": [_section(card(now, row) for row in waiting[:BATCH])]}
    return {"sections": []}


def _doubts(now: LabellingState, choice: ImageSelection) -> Json:
    if (opinions := now.opinions) is None:
        return {"sections": []}
    some, guesses = now.doubtful[choice.start : choice.start + PAGE], opinions.guesses
    cards = (card(now, now.judged[n], suggested=now.labels.classes[guesses[n]]) for n in some)
    return {"sections": [_section(cards)], "total": len(now.doubtful)}


def _copies(now: LabellingState, choice: ImageSelection) -> Json:
    sections = [
        _section((card(now, row) for row in rows[:PAGE]), len(rows), disagree=now.disagree(rows))
        for rows in now.copies[choice.start : choice.start + PAGE]
    ]
    return {"sections": sections, "total": len(now.copies)}


def _all(now: LabellingState, choice: ImageSelection) -> Json:
    wanted = {None: now.sound, "unlabelled": now.unanswered, "skipped": now.skipped}[choice.only]
    if choice.label is not None:
        wanted = np.array([entry.label == choice.label for entry in now.entries], bool)
    return _page(now, np.flatnonzero(wanted), choice)


def _similar(now: LabellingState, choice: ImageSelection) -> Json:
    """The sample stays out of it, since its neighbours' labels would be a suggestion."""
    if not len(place := np.flatnonzero(now.judged == now.listing.rows.get(choice.like or "", -1))):
        return {"sections": []}
    likeness = now.vectors @ now.vectors[place[0]]
    likeness[place] = np.inf
    return _page(now, now.judged[np.argsort(-likeness, kind="stable")], choice)


VIEWS: dict[Name, Callable[[LabellingState, ImageSelection], Json]] = {
    "teach": _teach,
    "review": _review,
    "sample": _sample,
    "doubts": _doubts,
    "copies": _copies,
    "all": _all,
    "similar": _similar,
}


def problems(now: LabellingState) -> list[Json]:
    found = sorted({**now.listing.left_out, **now.study.problems}.items())
    return [{"id": key_of(name), "name": printable(name), "text": text} for name, text in found]


def summary(session: Session, reword: Callable[[str], str]) -> Json:
    now, file, stage = session.standing, session.file, session.stage
    counts = np.bincount(now.codes + 1, minlength=len(now.labels.classes) + 1)[1:].tolist()
    order = now.sample.order
    return {
        "revision": file.revision,
        "folder": printable(now.listing.folder.name),
        "table": printable(file.path),
        "method": session.method,
        "classes": [
            {"name": name, "count": count}
            for name, count in zip(now.labels.classes, counts, strict=True)
        ],
        "images": int(now.sound.sum()),
        "labelled": int((now.codes != UNLABELLED).sum()),
        "unanswered": int(now.unanswered.sum()),
        "to_review": int(now.unanswered[now.judged].sum()) if now.opinions else 0,
        "doubts": len(now.doubtful),
        "copies": len(now.copies),
        "broken": len(now.listing.left_out) + len(now.study.problems),
        "teachers": len(now.train_indices),
        "can_train": len(np.unique(now.codes[now.train_indices])) > 1,
        "sample": {
            "size": len(order),
            "waiting": int(now.unanswered[order].sum()),
            "counted": len(now.sample.counted),
            "labelled": int((now.codes[order] != UNLABELLED).sum()),
            "spoiled": now.sample.n_spoiled,
        },
        "studied": now.study.stamp,
        "is_studying": now.study.stamp != now.listing.stamp,
        "stage": stage and stage._asdict(),
        "undo": file.history[-1].description if file.history else None,
        "notices": list(map(reword, session.notices)),
        "table_fault": session.table_fault and reword(session.table_fault),
        "task": session.task,
        "task_fault": session.task_fault and reword(session.task_fault),
        "model": _model(session, reword),
    }


def _model(session: Session, reword: Callable[[str], str]) -> Json | None:
    if (product := session.product) is None:
        return None
    folder, facts = product
    return facts | {
        "folder": printable(folder),
        "is_current": facts["digest"] == session.standing.digest,
        "warnings": list(map(reword, facts["warnings"])),
        "files": [name for name in (MODEL, PREDICTIONS, REPORT) if (folder / name).is_file()],
    }
