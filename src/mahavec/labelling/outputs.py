"""The page's model, its accuracy, its predictions and its report."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone

from mahavec.core.arrays import Indices
from mahavec.datasets.dataset import Dataset, without_groups
from mahavec.datasets.provenance import ACCEPTED, GIVEN, OFFERED
from mahavec.embedding.estimator import MACHINE_PARAMS, executor_of
from mahavec.evaluation.results import Evaluation, best_method, record_of, with_origin
from mahavec.evaluation.scoring import score
from mahavec.exceptions import collected_warnings
from mahavec.labelling.saved_models import MODEL, REPORT, SavedModel, next_folder
from mahavec.labelling.shortcuts import shortcuts_among_labelled
from mahavec.labelling.state import LabellingState
from mahavec.models.classifier import ImageClassifier
from mahavec.models.fitting import audit_training, fit_audited
from mahavec.models.recognising import recognising
from mahavec.persistence.model_file import load, save
from mahavec.report import shortcuts
from mahavec.report.flags import with_flags
from mahavec.report.page import write_spelled
from mahavec.report.prediction_table import PredictionTable, as_cells, limits_of, warnings_of
from mahavec.report.summaries import summary_of
from mahavec.report.summaries.tables import classes_table
from mahavec.runtime.cache import NoCache, cache_key
from mahavec.runtime.spreadsheet import write_csv
from mahavec.runtime.text import counted, one_line

_WIDEST_TELLING = 0.5  # A wider interval says next to nothing.


class TrainingJobs:
    def __init__(
        self, method: str, model: ImageClassifier, results: Path, near_copies: bool
    ) -> None:
        self.method, self._model, self._results = method, model, results
        self._near_copies = near_copies
        anywhere = clone(model).set_params(n_jobs=None, max_memory=None, device=None)
        self.settings = cache_key(one_line(anywhere), near_copies)[:16]

    def train(self, state: LabellingState) -> SavedModel:
        """The model is saved as it is measured: without the random sample."""
        if len(np.unique(state.codes[state.train_indices])) < 2:
            raise ValueError("A model needs two classes with labels, outside the random sample.")
        model = clone(self._model)
        data = _dataset(state, state.train_indices, [entry.label for entry in state.entries])
        audit = audit_training(model, data, False, self._near_copies)
        with collected_warnings() as warnings:
            fit_audited(model, audit)
        found = [*audit.remarks, *audit.of_one_file(), *audit.conflicts(), *warnings]
        found += limits_of(model)
        evaluation = self._measured(model, state) if len(state.sample.counted) else None
        facts = {
            "digest": state.digest,
            "method": self.method,
            "settings": self.settings,
            "n_images": len(audit.data),
            "n_classes": len(audit.classes),
            "warnings": list(dict.fromkeys(found + (evaluation.warnings if evaluation else []))),
            "shortcuts": _shortcuts(state, evaluation),
            "sample": evaluation and _figures(evaluation),
        }
        saved_model = SavedModel(next_folder(self._results), facts)
        save(model, saved_model.folder / MODEL)
        rows, id_of = state.sample.counted.tolist(), state.labels.id_of
        saved_model.write({state.picture_of(row): id_of(state.blind_labels[row]) for row in rows})
        return saved_model

    def predict(self, state: LabellingState, saved_model: SavedModel) -> SavedModel:
        """The facts gain the warnings that `mahavec predict` would give."""
        model, listing = self._load(saved_model), state.listing
        files = list(map(listing.image, range(len(listing.names))))
        table = PredictionTable(of_objects=bool(listing.objects))
        scoring, executor = recognising(model, self._near_copies).scoring, executor_of(model)
        executor = replace(executor, cache=NoCache()) if listing.objects else executor
        rows, findings = [table.header(model)], []
        with collected_warnings() as warnings, scoring(files, executor, False) as answers:
            for file, name, answer in zip(files, state.listing.names, answers, strict=True):
                rows += map(as_cells, table.rows(model, [answer], [file]))
                findings.append((name, answer._replace(values=())))
        write_csv(rows, saved_model.predictions(saved_model.n_predictions + 1))
        said = {"of_predictions": [*warnings, *warnings_of(findings)]}
        return saved_model._replace(facts=saved_model.facts | said)

    def report(self, state: LabellingState, saved_model: SavedModel) -> None:
        if saved_model.facts["digest"] != state.digest:
            raise ValueError("The labels have changed since this model was trained. Train again.")
        if not len(state.sample.counted):
            raise ValueError("A report needs the random sample. Label some of it, and train again.")
        evaluation = with_origin(self._measured(self._load(saved_model), state), _origin(state))
        # These were searched for among all the labels, of which the report knows only a few.
        evaluation.warnings[:0] = _shortcuts(state, evaluation)
        write_spelled(evaluation, saved_model.folder / REPORT, None, with_flags)

    def _measured(self, model: ImageClassifier, state: LabellingState) -> Evaluation:
        data = _dataset(state, state.sample.counted, state.blind_labels)
        found = score(model, data, near_copies=self._near_copies)
        return replace(found, warnings=_of_the_sample(state) + found.warnings)

    def _load(self, saved_model: SavedModel) -> Any:
        settings = {name: getattr(self._model, name) for name in MACHINE_PARAMS}
        return load(saved_model.folder / MODEL).set_params(**settings)


def _dataset(state: LabellingState, rows: Indices, all_labels: Sequence[str]) -> Dataset:
    listed = rows.tolist()
    images, labels = list(map(state.listing.image, listed)), [all_labels[row] for row in listed]
    # A lone field's objects are each held out alone, as other commands do it.
    if not state.has_groups or (state.listing.objects and len(state.listing.files) == 1):
        return without_groups(images, labels)
    return Dataset(images, labels, state.groups_of(rows))


def _shortcuts(state: LabellingState, evaluation: Evaluation | None) -> list[str]:
    rows, findings = shortcuts_among_labelled(state)
    if evaluation:
        (predictions,) = record_of(evaluation).methods.values()
        tested = state.sample.counted[predictions.audit.rows[predictions.images]]
        known = np.isin(tested, rows)
        answers = np.searchsorted(rows, tested[known]), predictions.right[known]
        findings = [finding.tested(*answers) for finding in findings]
    return shortcuts.warnings_of(findings)


def _origin(state: LabellingState) -> str:
    hows = Counter(state.entries[row].how for row in state.train_indices.tolist())
    offered, accepted = (f"{hows[how]:,}" if hows[how] else "none" for how in (OFFERED, ACCEPTED))
    grouped = ", in whole groups" if state.has_groups else ""
    n_given = sum(state.entries[row].how == GIVEN for row in state.sample.counted.tolist())
    blind = "labelled with no suggestion in view"
    if n_given == len(state.sample.counted):
        labelled = " had been labelled before the software saw them"
    elif n_given:
        labelled = f" were {blind}, but for {n_given:,} that had been labelled beforehand"
    else:
        labelled = f" were {blind}"
    return (
        f"The test images were drawn at random{grouped}, and{labelled}. Of the training images, "
        f"{offered} had been offered for labelling by the software, and {accepted} had a model’s "
        "suggestion accepted as their label."
    )


def _of_the_sample(state: LabellingState) -> list[str]:
    found, rows = [], state.sample.counted.tolist()
    if n_revised := sum(state.entries[row].label != state.blind_labels[row] for row in rows):
        found.append(
            f"{counted(n_revised, 'label')} of the random sample changed after a model had been "
            "measured on it. The accuracy goes by the earlier, which were given blind. If those "
            "were wrong, it is too low."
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
    low, high = result.interval
    return {
        "is_telling": high - low <= _WIDEST_TELLING and low > 1 / max(len(result.confusion), 2),
        "n_images": int(result.confusion.sum()),
        "accuracy": result.accuracy,
        "interval": list(result.interval),
        "headline": " ".join(summary_of(evaluation).headline()),
        "classes": [header, *rows],
    }
