"""What the labelling page shows beside its images: counts, notices, the model and the history."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from mahavec.datasets.provenance import EDITED, REVISED
from mahavec.labelling.active_learning import UNLABELLED
from mahavec.labelling.history import OUTSIDE, START, History
from mahavec.labelling.jobs import Jobs
from mahavec.labelling.notices import Notice, notices
from mahavec.labelling.session import Session
from mahavec.labelling.state import LabellingState
from mahavec.report.flags import with_flags
from mahavec.runtime.text import printable
from mahavec.web.views import Json, card

_STEPS_A_PAGE = 100


def summary(session: Session, tab: str, shown: Iterable[str]) -> Json:
    """`cards` has those of the images `shown` that are still there."""
    state = session.state
    counts = Counter(entry.label for entry in state.labels.entries.values())
    rows = state.listing.rows
    return of_the_page(session, session.file.history, tab, notices(session)) | {
        "cards": {key: card(state, rows[key]) for key in shown if key in rows},
        "folder": printable(state.listing.folder.name),
        "table": printable(session.file.path),
        "method": session.method,
        "noun": "object" if state.listing.objects else "image",
        "is_a_check": state.listing.is_a_sample,
        "classes": [
            {"id": id, "name": name, "slot": slot, "count": counts[name]}
            for name, (id, slot) in state.labels.classes.items()
        ],
        "images": int(state.readable.sum()),
        "labelled": int((state.codes != UNLABELLED).sum()),
        "unanswered": int(state.unanswered.sum()),
        "to_review": int(state.unanswered[state.scorable].sum()) if state.scores else 0,
        "withheld": int(state.sample.withheld.sum()),
        "doubts": len(state.doubtful),
        "copies": len(state.copies),
        "broken": len(state.listing.left_out) + len(state.features.problems),
        "n_training": len(state.train_indices),
        "can_train": len(np.unique(state.codes[state.train_indices])) > 1,
        "sample": _sample(state),
        "studied": state.features.stamp,
        "is_studying": state.features.stamp != state.listing.stamp,
        "can_suggest": bool(len(state.scorable)),
        "table_fault": session.fault and with_flags(session.fault),
        "model": _model(session),
    }


def of_the_page(jobs: Jobs, history: History, tab: str, said: Iterable[Notice]) -> Json:
    """What it shows whether it labels or paints."""
    stage = jobs.stage
    return {
        "revision": len(history.steps),
        "stage": stage and stage._asdict(),
        "undo": _offer(history, history.to_undo(tab)),
        "redo": _offer(history, history.to_redo(tab)),
        "notices": [each._asdict() | {"text": with_flags(each.text)} for each in said],
        "task": jobs.task,
        "task_fault": jobs.task_fault and with_flags(jobs.task_fault),
    }


def _sample(state: LabellingState) -> Json:
    sample = state.sample
    hows = (state.entries[row].how for row in np.flatnonzero(sample.waiting).tolist())
    return {
        "size": len(sample.order),
        "waiting": int(sample.waiting.sum()),
        "not_blind": sum(how in (EDITED, REVISED) for how in hows),
        "counted": len(sample.counted),
        "labelled": sum(bool(state.blind_labels[row]) for row in sample.order.tolist()),
        "lack": sample.lack,
    }


def _offer(history: History, number: int | None) -> Json | None:
    if number is None:
        return None
    return {"step": number, "description": history.steps[number].description}


def _model(session: Session) -> Json | None:
    if (saved_model := session.saved_model) is None:
        return None
    folder, facts = saved_model
    return facts | {
        "number": int(folder.name),
        "folder": printable(folder),
        "has_these_labels": facts["digest"] == session.state.digest,
        "has_these_settings": session.settings in (None, facts.get("settings")),
        "warnings": list(map(with_flags, facts["warnings"])),
        "shortcuts": list(map(with_flags, facts.get("shortcuts", []))),
        "of_predictions": list(map(with_flags, facts.get("of_predictions", []))),
        "files": {kind: path.name for kind, path in saved_model.files().items()},
    }


def problems(state: LabellingState) -> list[Json]:
    found = sorted({**state.listing.left_out, **state.features.problems}.items())
    return [{"name": printable(name), "text": with_flags(text)} for name, text in found]


def steps(history: History, tab: str, before: int | None) -> list[Json]:
    """The latest first."""
    authors = {START: "the start", OUTSIDE: "another program", tab: "this tab"}
    return [
        {
            "step": number,
            "time": (step := history.steps[number]).time,
            "author": authors.get(step.author, "another tab"),
            "description": step.description,
            "can_revert": step.author != START and step.reverts is None,
            "is_undone": number in history.undone,
        }
        for number in range(len(history.steps))[:before][::-1][:_STEPS_A_PAGE]
    ]
