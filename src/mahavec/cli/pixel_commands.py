"""`train`, `evaluate` and `score` for a pixel classifier."""

from pathlib import Path
from typing import Any

import numpy as np

from mahavec.cli.json_output import model_json, write_json
from mahavec.cli.model_options import parameters
from mahavec.cli.paths import check_outputs, files_read, tell_notes
from mahavec.cli.terminal import say, say_written, show_table, tell
from mahavec.cli.variations import estimator_of
from mahavec.datasets.dataset import Dataset
from mahavec.datasets.loading import FOR_TESTING, FOR_TRAINING, DataOptions
from mahavec.datasets.marked_images import load_marked
from mahavec.datasets.marks import Marks, read_marks
from mahavec.datasets.merging import merged
from mahavec.embedding.estimator import state_of
from mahavec.embedding.resolving import name_of_method, with_method
from mahavec.evaluation.pixels import FOLDS, IMAGES, PixelEvaluation, cross_validated, score_pixels
from mahavec.models.pixel_classifier import PixelClassifier, fit_pixels
from mahavec.models.pixel_training import PixelTraining, check_settings
from mahavec.persistence.model_file import save
from mahavec.preprocessing.preprocessor import Preprocessor
from mahavec.runtime.text import counted, joined, percent

_USELESS = 0.9  # An interval that is wider than this says nothing.


def refuse_for_pixels(**options: Any) -> None:
    """Refuse those of these options that were given."""
    if given := [f"--{name.replace('_', '-')}" for name, value in options.items() if value]:
        raise ValueError(f"A pixel classifier has no use for {joined(given)}. Leave that out.")


def pixel_classifier(method: str | None, settings: dict[str, Any]) -> PixelClassifier:
    model: PixelClassifier = estimator_of(PixelClassifier, method, parameters(settings), "pixels")
    check_settings(model := with_method(model))
    return model


def train_pixels(
    model: PixelClassifier,
    sources: list[Path],
    options: DataOptions,
    output: Path,
    json: Path | None,
    near_copies: bool,
) -> None:
    data, marks = _marked(sources, options, FOR_TRAINING, {"a model file": output, "JSON": json})
    training = fit_pixels(model, data, marks, options.allow_missing, near_copies)
    save(model, output)
    images = counted(state_of(model).training.n_images, "image")
    say(
        f"Trained {name_of_method(model)} on the marks of {len(model.classes_)} classes in "
        f"{images}, and saved it as {output}"
    )
    found = None
    try:
        _show(found := cross_validated(training, FOLDS), told=training.marked.audit.remarks)
    except ValueError as error:
        tell("warning", f"The model is not measured. {error}")
    if json:
        write_json({"model": model_json(model), **(found.to_dict() if found else {})}, json)
    say_written("The JSON is", json)


def evaluate_on_pixels(
    model: PixelClassifier,
    sources: list[Path],
    options: DataOptions,
    folds: int | None,
    json: Path | None,
    near_copies: bool,
) -> None:
    data, marks = _marked(sources, options, FOR_TRAINING, {"JSON": json})
    training = PixelTraining(model, data, marks, options.allow_missing, near_copies)
    _show(cross_validated(training, folds or FOLDS), json)


def score_on_pixels(
    model: PixelClassifier,
    sources: list[Path],
    options: DataOptions,
    json: Path | None,
    near_copies: bool,
) -> None:
    data, marks = _marked(sources, options, FOR_TESTING, {"JSON": json})
    _show(score_pixels(model, data, marks, options.allow_missing, near_copies), json)


def _marked(
    sources: list[Path],
    options: DataOptions,
    splits: tuple[str, ...],
    outputs: dict[str, Path | None],
) -> tuple[Dataset, list[Marks]]:
    parts, marks = zip(*(load_marked(each, options, splits) for each in sources), strict=True)
    data, files = merged(parts, sources), [file for own in marks for file in own]
    check_outputs(outputs, [*sources, *files, *files_read(Preprocessor(), data.images)])
    tell_notes(data.notes)
    return data, [read_marks(file, with_strokes=True) for file in files]


def _show(found: PixelEvaluation, json: Path | None = None, told: Any = ()) -> None:
    if json:
        write_json(found.to_dict(), json)
    tested = counted(found.n_held_out, "image" if found.held_out == IMAGES else "stroke")
    low, high = map(percent, found.interval)
    interval = f"95% interval {low} to {high}"
    if found.interval[1] - found.interval[0] > _USELESS:
        interval = "too few for an interval"
    say(
        f"On {tested} that the model had not seen, {found.accuracy:.1%} of the marked pixels got "
        f"their class ({interval}).",
        f"The marks and the predictions overlap by {found.mean_iou:.1%} (the mean IoU).",
        "",
    )
    figures = np.column_stack([found.recall, found.precision, found.iou])
    show_table(
        ("class", "marked pixels", "recall", "precision", "IoU"),
        (
            (name, f"{count:,}", *(percent(None if np.isnan(each) else each) for each in own))
            for name, count, own in zip(
                found.classes, found.confusion.sum(axis=1), figures, strict=True
            )
        ),
    )
    for warning in found.warnings:
        if warning not in told:
            tell("warning", warning)
    say_written("The JSON is", json)
