"""A trained model's state, and what it says of images."""

from dataclasses import dataclass
from typing import NamedTuple

from mahavec.classify.branches import Branch
from mahavec.classify.novelty import Familiar
from mahavec.core.arrays import Array, Doubles, Indices, Singles


@dataclass(frozen=True, eq=False)
class Trained:
    """All that prediction needs, and all that a model file holds beside the settings."""

    classes: Array
    class_counts: Indices
    branches: list[Branch]
    max_side: int | None
    coef: Singles
    intercept: Doubles
    temperature: float
    held_out: int  # How many images the temperature rests on; 0 if it is the default.
    familiar: Familiar
    fingerprints: list[str]
    seed: int


class Predictions(NamedTuple):
    """What `ImageClassifier.assess` finds, with an entry for each image."""

    labels: Array
    confidences: Doubles  # The probability of that label.
    probabilities: Doubles  # A column for each of `classes_`.
    unusual: Array  # True where the image is unlike every training image.
