"""What a head is tested on, and its answers in the form that an evaluation measures."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mahavec.core.arrays import Array, Float64Array, Indices
from mahavec.datasets.dataset import Dataset


class LabelledImages(NamedTuple):
    """Images with the labels that a head's answers are held against."""

    data: Dataset
    classes: list[str]
    warnings: Sequence[str] = ()
    defective: str | None = None  # For a detector, the class of all that is not good.


class SplitPredictions(NamedTuple):
    """What one model said of its test images. The arrays can be kept in the cache."""

    # A column for each of the evaluation's classes, with NaN if the model lacks one. For a number,
    # the value and the ends of its range.
    probabilities: Float64Array
    predicted: Indices
    by_group: Indices  # What was predicted for each image's whole group, and with what chances.
    group_probabilities: Float64Array
    unusual: Array
    tiles: Indices = np.zeros(2, np.int64)  # How many were right, and how many there were.

    @classmethod
    def without_classes(cls, outputs: Float64Array, unusual: Array) -> "SplitPredictions":
        none = np.zeros(len(outputs), np.int64)
        return cls(outputs, none, none, outputs, unusual)


def by_class(probabilities: Float64Array, known: Array, classes: list[str]) -> Float64Array:
    """Move a model's columns to an evaluation's order, with NaN for classes that it lacks."""
    moved = np.full((len(probabilities), len(classes)), np.nan)
    moved[:, [classes.index(str(label)) for label in known]] = probabilities
    return moved
