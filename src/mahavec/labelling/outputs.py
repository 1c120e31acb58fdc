"""The page's model, its accuracy, its predictions and its report.

Each training gets a numbered folder, so that its files belong together and none is overwritten.
"""

import json
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone

from mahavec.core.arrays import Indices
from mahavec.datasets.dataset import Dataset, without_groups
from mahavec.datasets.provenance import ACCEPTED, OFFERED
from mahavec.embedding.estimator import MACHINE_PARAMS, executor_of
from mahavec.evaluation.results import Evaluation, best_method, with_origin
from mahavec.evaluation.scoring import score
from mahavec.exceptions import collected_warnings
from mahavec.labelling.session import MODEL, PREDICTIONS, REPORT, SavedModel
from mahavec.labelling.state import LabellingState
from mahavec.models.classifier import ImageClassifier
from mahavec.models.fitting import audit_training, fit_audited
from mahavec.models.recognising import recognising_scorer
from mahavec.persistence.model_file import load, save
from mahavec.report.flags import with_flags
from mahavec.report.page import write_spelled
from mahavec.report.prediction_table import PredictionTable, as_cells, limits_of, warnings_of
from mahavec.report.summaries import summary_of
from mahavec.report.summaries.tables import classes_table
from mahavec.runtime.files import atomic_write, explained
from mahavec.runtime.spreadsheet import write_csv
from mahavec.runtime.text import counted

_FACTS, _SAMPLE = "result.json", "sample.json"


class TrainingJobs:
    def __init__(self, model: ImageClassifier, results: Path, near_copies: bool) -> None:
        self._model, self._results = model, results
        self._near_copies = near_copies

    def latest(self) -> SavedModel | None:
        for number in sorted(self._numbers(), reverse=True):
            folder = self._results / str(number)
            with suppress(OSError, ValueError):
                return SavedModel(folder, json.loads((folder / _FACTS).read_bytes()))
        return None

    def train(self, state: LabellingState) -> SavedModel:
        """The model is saved as it is measured: without the random sample."""
        if len(np.unique(state.codes[state.train_indices])) < 2:
            raise ValueError("a model needs two classes with labels, outside the random sample.")
        model = clone(self._model)
        audit = audit_training(
            model, _dataset(state, state.train_indices), False, self._near_copies
        )
        with collected_warnings() as warnings:
            fit_audited(model, audit)
        folder = self._results / str(max(self._numbers(), default=0) + 1)
        with explained(folder):
            folder.mkdir(parents=True)
        save(model, folder / MODEL)
        facts: dict[str, Any] = {
            "digest": state.digest,
            "n_images": len(audit.data),
            "n_classes": len(audit.classes),
            "warnings": [*audit.remarks, *audit.of_one_file(), *audit.conflicts(), *warnings],
            "sample": None,
        }
        if len(state.sample.counted):
            evaluation = self._measured(model, state)
            facts["warnings"] = list(dict.fromkeys(facts["warnings"] + evaluation.warnings))
            facts["sample"] = _figures(evaluation)
            with atomic_write(folder / _SAMPLE) as stream:
                stream.write(json.dumps(_sample_labels(state), indent=1).encode())
        with atomic_write(folder / _FACTS) as stream:
            stream.write(json.dumps(facts, indent=1).encode())
        return SavedModel(folder, facts)

    def predict(self, state: LabellingState, saved_model: SavedModel) -> list[str]:
        """It returns the warnings that `mahavec predict` would give."""
        model, files = (
            self._load(saved_model),
            list(map(state.listing.path, range(len(state.codes)))),
        )
        table, scoring = PredictionTable(), recognising_scorer(model, self._near_copies)
        rows, findings = [table.header(model)], []
        with collected_warnings() as warnings, scoring(files, executor_of(model), False) as answers:
            for file, name, answer in zip(files, state.listing.names, answers, strict=True):
                rows += map(as_cells, table.rows(model, [answer], [file]))
                findings.append((name, answer._replace(values=())))
        write_csv(rows, saved_model.folder / PREDICTIONS)
        return [*limits_of(model), *warnings, *warnings_of(findings)]

    def report(self, state: LabellingState, saved_model: SavedModel) -> None:
        if saved_model.facts["digest"] != state.digest:
            raise ValueError("the labels have changed since this model was trained. Train again.")
        if not len(state.sample.counted):
            raise ValueError("a report needs the random sample. Label some of it, and train again.")
        evaluation = with_origin(self._measured(self._load(saved_model), state), _origin(state))
        write_spelled(evaluation, saved_model.folder / REPORT, None, with_flags)

    def _measured(self, model: ImageClassifier, state: LabellingState) -> Evaluation:
        found = score(model, _dataset(state, state.sample.counted), near_copies=self._near_copies)
        return replace(
            found, warnings=_of_the_sample(state, self._n_revised(state)) + found.warnings
        )

    def _n_revised(self, state: LabellingState) -> int:
        """The sample's labels that have changed since a model was first measured on them."""
        first: dict[str, str] = {}
        for number in sorted(self._numbers(), reverse=True):
            with suppress(OSError, ValueError):
                first |= json.loads((self._results / str(number) / _SAMPLE).read_bytes())
        pairs = Counter(
            (first[n], label) for n, label in _sample_labels(state).items() if n in first
        )
        # A class that was renamed or merged has moved as a whole, which revises nothing.
        moved = {old: new for (old, new), _ in pairs.most_common()[::-1]}
        moved |= {old: old for old in moved if old in state.labels.classes}
        return sum(count for (old, new), count in pairs.items() if moved[old] != new)

    def _load(self, saved_model: SavedModel) -> Any:
        settings = {name: getattr(self._model, name) for name in MACHINE_PARAMS}
        return load(saved_model.folder / MODEL).set_params(**settings)

    def _numbers(self) -> list[int]:
        return [int(each.name) for each in self._results.glob("*") if each.name.isdecimal()]


def _dataset(state: LabellingState, rows: Indices) -> Dataset:
    listed = rows.tolist()
    images, labels = list(map(state.listing.path, listed)), [state.entries[n].label for n in listed]
    if not state.has_groups:
        return without_groups(images, labels)
    return Dataset(images, labels, [state.groups[row] for row in listed])


def _sample_labels(state: LabellingState) -> dict[str, str]:
    return {
        state.listing.names[row]: state.entries[row].label for row in state.sample.counted.tolist()
    }


def _origin(state: LabellingState) -> str:
    hows = Counter(state.entries[row].how for row in state.train_indices.tolist())
    offered, accepted = (f"{hows[how]:,}" if hows[how] else "none" for how in (OFFERED, ACCEPTED))
    grouped = ", in whole groups" if state.has_groups else ""
    return (
        f"The test images were drawn at random{grouped}, and "
        f"were labelled with no suggestion in view. Of the training images, {offered} had been "
        f"offered for labelling by the software, and {accepted} had a model’s suggestion accepted "
        "as their label."
    )


def _of_the_sample(state: LabellingState, n_revised: int) -> list[str]:
    found = []
    if n_revised:
        found.append(
            f"You changed {counted(n_revised, 'label')} of the random sample after a model had "
            "been measured on it. If that model's answers led you to them, the accuracy is too "
            "high."
        )
    if skipped := state.sample.n_skipped:
        found.append(
            f"The accuracy says nothing of the {counted(skipped, 'image')} that you skipped in the "
            "random sample. If they were the hard ones, it is too high."
        )
    if spoiled := state.sample.n_spoiled:
        found.append(
            f"The random sample lacks {counted(spoiled, 'image')}, whose groups already had labels "
            "that a model had a part in. If that is a large share of it, the accuracy is biased."
        )
    return found


def _figures(evaluation: Evaluation) -> dict[str, Any]:
    result = evaluation.methods[best_method(evaluation)]
    header, rows = classes_table(evaluation, result)
    return {
        "n_images": int(result.confusion.sum()),
        "accuracy": result.accuracy,
        "interval": list(result.interval),
        "headline": summary_of(evaluation).headline(),
        "classes": [header, *rows],
    }
