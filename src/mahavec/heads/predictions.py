"""What a classifier says of tiles, of images and of groups."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from mahavec.core.arrays import Array, Float64Array, Indices
from mahavec.heads.aggregation import TYPICAL, WORST, TileScores
from mahavec.heads.any_positive import AnyPositive, highest_leads
from mahavec.heads.calibration import Calibration, probabilities
from mahavec.heads.novelty import Thresholds


class _DecisionRule(NamedTuple):
    """From probabilities and novelty to labels and flags."""

    classes: Array
    log_weights: Float64Array  # They weigh the probabilities, and differ only under `min_recall`.
    threshold: float | Float64Array
    grade_values: Float64Array | None

    def answers(
        self, chances: Float64Array, novelty: Float64Array
    ) -> tuple[Array, Array, Array, Array, Array, Array | None]:
        codes = (chances * np.exp(self.log_weights - self.log_weights.max())).argmax(axis=1)
        labels, confidences = self.classes[codes], chances[np.arange(len(codes)), codes]
        if np.isnan(confidences).any():
            labels = np.where(np.isnan(confidences), np.array(None), labels.astype(object))
        expected = None if self.grade_values is None else chances @ self.grade_values
        return labels, confidences, chances, novelty > self.threshold, novelty, expected


@dataclass(frozen=True, eq=False)
class _Labelled:
    labels: Array
    confidences: Float64Array
    probabilities: Float64Array
    unusual: Array
    novelty: Float64Array
    expected_grades: Float64Array | None


@dataclass(frozen=True, eq=False)
class TilePredictions(_Labelled):
    """The answers for each tile with foreground.

    Attributes
    ----------
    labels, confidences, probabilities, unusual, novelty, expected_grades : arrays
        As in `Predictions`, with an entry for each tile.
    image_indices : array of shape (n_tiles,)
        Which image each is from.
    boxes : array of shape (n_tiles, 4)
        Each one's left, top, width and height.
    """

    image_indices: Indices
    boxes: Indices


@dataclass(frozen=True, eq=False)
class GroupPredictions(_Labelled):
    """The answers for whole specimens.

    Attributes
    ----------
    labels, confidences, probabilities, unusual, novelty, expected_grades : arrays
        As in `Predictions`, with an entry for each group.
    groups : array of shape (n_groups,)
        Their names.
    n_images : array of shape (n_groups,)
        How many of the group's images had an answer. With none, its label is None.
    """

    groups: Array
    n_images: Indices


@dataclass(frozen=True, eq=False)
class Predictions(_Labelled):
    """What `ImageClassifier.assess` finds, with an entry for each image.

    Attributes
    ----------
    labels : array of shape (n_images,)
        The likeliest class, unless `min_recall` leans towards another; None where there is a
        problem.
    confidences : array of shape (n_images,)
        The probability of that label, or NaN.
    probabilities : array of shape (n_images, n_classes)
        A column for each of `classes`.
    unusual : array of shape (n_images,)
        True where `novelty` exceeds the threshold that the model's `false_alarms` sets.
    novelty : array of shape (n_images,)
        How unlike every class the image is, or NaN. Ordinary images have a mean near 0 and a
        deviation near 1. A scan has the median of its tiles'.
    expected_grades : array of shape (n_images,) or None
        With `order`, the mean of the grades under `probabilities`. Grades that are numbers stand
        for themselves, and others count from 0.
    problems : array of shape (n_images,)
        Why an image has no answer, such as "no foreground" or "too small"; otherwise empty.
    tiles : TilePredictions
        The answers for single tiles. Without tiling, each image is one tile.
    classes : array of shape (n_classes,)
        The model's classes.
    """

    problems: Array
    tiles: TilePredictions
    classes: Array = field(repr=False)
    _rule: _DecisionRule = field(repr=False)
    _thresholds: Thresholds = field(repr=False)
    _any_positive: AnyPositive | None = field(repr=False)
    _leads: Float64Array = field(repr=False)  # Of its class, in each image's best tile.

    def by_group(self, groups: Any) -> GroupPredictions:
        """Average the probabilities of each group's images, and take the median of their novelty.

        The threshold for that median was set on the training's groups. With `any_positive`, the
        most positive tile or image gives the probability of that class.

        Parameters
        ----------
        groups : sequence of shape (n_images,)
            Each image's specimen.

        Returns
        -------
        GroupPredictions
            The groups keep the order in which they first appear.
        """
        found = TYPICAL.by_group(groups, self.probabilities, self.novelty, self.problems)
        rule = self._rule._replace(threshold=self._thresholds.for_groups(found.n_answered))
        chances = found.scores
        if self._any_positive:
            worst = WORST.by_group(groups, self.probabilities, self._leads, self.problems)
            chances = self._any_positive.probabilities(chances, worst.novelty, of_groups=True)
        answers = rule.answers(chances, found.novelty)
        return GroupPredictions(*answers, groups=found.names, n_images=found.n_answered)


def predictions_of(
    scores: TileScores,
    classes: Array,
    calibration: Calibration,
    offsets: Float64Array,
    thresholds: Thresholds,
    grade_values: Float64Array | None,
    any_positive: AnyPositive | None,
) -> Predictions:
    """The `offsets` move labels, and no probability."""
    temperature, tile_temperature, _ = calibration
    for_images = _DecisionRule(classes, offsets / temperature, thresholds.image, grade_values)
    for_tiles = _DecisionRule(classes, offsets / tile_temperature, thresholds.tile, grade_values)
    novelty = TYPICAL.novelty(scores.novelty, scores.owners, len(scores.problems))
    usual, leads = probabilities(scores.means(), temperature), np.empty(0)
    if any_positive:
        leads = highest_leads(scores, any_positive.code)
        usual = any_positive.probabilities(usual, leads, of_groups=False)
    labels, confidences, chances, unusual, _, expected = for_images.answers(usual, novelty)
    tiles = for_tiles.answers(probabilities(scores.values, tile_temperature), scores.novelty)
    return Predictions(
        labels,
        confidences,
        chances,
        unusual | scores.is_too_small,
        novelty,
        expected,
        scores.problem_texts,
        TilePredictions(*tiles, image_indices=scores.owners, boxes=scores.boxes),
        classes,
        for_images,
        thresholds,
        any_positive,
        leads,
    )
