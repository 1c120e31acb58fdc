"""The examples of an evaluation: confident mistakes, and the most telling words of each class.

Each comes from a model that had not been trained on that image.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mahavec.core.arrays import Float32Array, Indices
from mahavec.datasets.targets import flag_matrix
from mahavec.embedding.estimator import executor_of, state_of
from mahavec.encoders.encoder import traits_of
from mahavec.evaluation.records import MethodPredictions
from mahavec.models.anomaly_map import AnomalyMap, map_of
from mahavec.models.discriminative_words import DiscriminativeWord, discriminative_words
from mahavec.models.explanation import Explanation, explain
from mahavec.runtime.executor import Executor
from mahavec.runtime.text import significant

# These bound the size of a report and the time that it takes, whatever the number of classes.
MISTAKES = 12
CLASSES = 12
_WORDS, _IMAGES_A_CLASS = 3, 5


class Mistake(NamedTuple):
    name: str
    truth: str
    predicted: str
    confidence: float
    unusual: bool
    pixels: Float32Array
    explanation: Explanation | None  # None if the classifier cannot say where it looked.


class ClassWords(NamedTuple):
    label: str
    images: list[Float32Array]
    words: list[DiscriminativeWord]


def confident_mistakes(
    predictions: MethodPredictions, classes: list[str], executor: Executor
) -> Iterator[Mistake]:
    """The worst first, and one of each group, whose images would otherwise fill the page."""
    audit, wrong = predictions.audit, np.flatnonzero(~predictions.right)
    wrong = wrong[np.argsort(-predictions.confidences[wrong], kind="stable")]
    wrong = _one_a_group(predictions, wrong)[:MISTAKES]
    fetchers = {split: predictions.outcomes[split].model for split in set(predictions.split[wrong])}
    models = {split: fetch() for split, fetch in fetchers.items() if fetch}
    for row in executor.tracked(wrong, "Drawing mistakes", len(wrong)):
        index, predicted, explanation = (
            predictions.images[row],
            classes[predictions.predicted[row]],
            None,
        )
        image = audit.data.images[index]
        if model := models.get(predictions.split[row]):
            own = replace(executor_of(model), cache=executor.cache)
            explanation, _ = explain(state_of(model), image, predicted, own)
        has_places = explanation is not None and len(explanation.xy) > 0
        yield Mistake(
            name=predictions.name_of(index),
            truth=audit.labels[index],
            predicted=predicted,
            confidence=float(predictions.confidences[row]),
            unusual=bool(predictions.unusual[row]),
            pixels=explanation.pixels if explanation else audit.preprocessor.overview(image)[0],
            explanation=explanation if has_places else None,
        )


def largest_errors(predictions: MethodPredictions, executor: Executor) -> Iterator[Mistake]:
    """Of a number, or of whichever label an image has most wrong."""
    audit, outputs = predictions.audit, predictions.probabilities
    truth, names = audit.data.labels[predictions.images], audit.classes
    errors = np.abs(outputs - flag_matrix(truth) if names else outputs[:, :1] - truth[:, None])
    rows = np.argsort(-errors.max(axis=1), kind="stable")
    rows = _one_a_group(predictions, rows[errors.max(axis=1)[rows] > (0.5 if names else 0)])[
        :MISTAKES
    ]
    models = {
        n: fetch() for n in set(predictions.split[rows]) if (fetch := predictions.outcomes[n].model)
    }
    for row in executor.tracked(rows, "Drawing mistakes", len(rows)):
        index, model, code = (
            predictions.images[row],
            models[predictions.split[row]],
            errors[row].argmax(),
        )
        label = names[code] if names else None
        own = replace(executor_of(model), cache=executor.cache)
        found, _ = explain(state_of(model), audit.data.images[index], label, own)
        if label is None:
            given, predicted = significant(truth[row]), significant(outputs[row, 0])
        else:
            given = label if truth[label][row] else f"no {label}"
            predicted = f"{label} {outputs[row, code]:.0%}"
        unusual, places = bool(predictions.unusual[row]), found if len(found.xy) else None
        yield Mistake(audit.names[index], given, predicted, np.nan, unusual, found.pixels, places)


def _one_a_group(predictions: MethodPredictions, rows: Indices) -> Indices:
    _, first_of_each = np.unique(
        predictions.audit.groups[predictions.images[rows]], return_index=True
    )
    return rows[np.sort(first_of_each)]


def worst_cases(
    predictions: MethodPredictions, defective: bool, executor: Executor
) -> Iterator[tuple[int, AnomalyMap]]:
    """A detector's defective images with the lowest novelty, or its good ones with the highest."""
    rows = np.flatnonzero((predictions.truth == predictions.positive_class) == defective)
    model = predictions.estimator
    novelty = np.asarray(predictions.novelty)[rows]
    rows = _one_a_group(
        predictions, rows[np.argsort(novelty if defective else -novelty, kind="stable")]
    )
    rows, own = rows[: MISTAKES // 2], replace(executor_of(model), cache=executor.cache)
    for row in executor.tracked(rows.tolist(), "Drawing cases", len(rows)):
        image = predictions.audit.data.images[row]
        yield row, map_of(state_of(model), image, model.false_alarms, own)[0]


def words_by_class(
    predictions: MethodPredictions, recall: dict[str, float | None], executor: Executor
) -> Iterator[ClassWords]:
    """Find the words of the best recognised classes, with the first split's model and images."""
    outcome, audit = predictions.outcomes[0], predictions.audit
    if outcome.model is None:
        return
    model = state_of(outcome.model())
    if not any(traits_of(each.encoder).word_evidence for each in model.branches):
        return
    codes = {str(label): code for code, label in enumerate(model.head.classes)}
    present = {audit.labels[index] for index in outcome.split.test} & set(codes)
    chosen = sorted(sorted(present), key=lambda label: -(recall[label] or 0))[:CLASSES]
    for label in executor.tracked(sorted(chosen), "Finding telling words", len(chosen)):
        members = [index for index in outcome.split.test if audit.labels[index] == label]
        spread = members[:: max(1, len(members) // _IMAGES_A_CLASS)][:_IMAGES_A_CLASS]
        images = [model.preprocessor.some_pixels(audit.data.images[index]) for index in spread]
        yield ClassWords(
            label, images, discriminative_words(model, images, codes[label], _WORDS, executor)
        )
