"""Which parts of an image, and which words, speak for a class.

With F the pooled vector, f its normalised form and w the class's weights, number j earns the
credit wⱼfⱼ, and each descriptor takes the share of it that it added to Fⱼ.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import ndimage

from mahavec.classify.branches import describe, spans_and_scales, vector_length, vectorizer
from mahavec.classify.svm import class_scores
from mahavec.classify.trained import Trained
from mahavec.core.arrays import Doubles, Singles
from mahavec.features.descriptors import Descriptors

# Single descriptors are noisy. The map is blurred by this share of the image's longer side.
_BLUR = 0.025


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """Why an image has its score for one class.

    Attributes
    ----------
    label : the class
    score, bias : the class's SVM score, and the part of it that no descriptor earns
    contributions : (T,), one for each descriptor; they add up to `score - bias`, unless the
        pooling is by maximum
    xy : (T, 2), where those descriptors lie in `pixels`
    pixels : the image as the classifier saw it, which may be scaled down
    heatmap : (height, width), the contributions blurred; it has the same sum
    """

    label: Any
    score: float
    bias: float
    contributions: Doubles
    xy: Singles
    pixels: Singles

    @property
    def heatmap(self) -> Doubles:
        height, width = self.pixels.shape[:2]
        x, y = np.round(self.xy).astype(np.int64).T
        points = np.bincount(y * width + x, self.contributions, height * width).astype(np.float64)
        sigma = max(3.0, _BLUR * max(height, width))
        return np.asarray(ndimage.gaussian_filter(points.reshape(height, width), sigma))

    def __repr__(self) -> str:
        return f"<Explanation of the score {self.score:.3f} for {str(self.label)!r}>"


def explain(model: Trained, pixels: Singles, code: int | None) -> Explanation:
    """For the class numbered `code`, or for the predicted one."""
    sets, vector = _encoded(model, pixels)
    (scores,) = class_scores((model.coef @ vector + model.intercept)[None])
    code = int(scores.argmax()) if code is None else code
    weights, bias = _machine(model, code)
    contributions = [
        branch.encoder._contributions(descriptors, weights[span] * vector[span])
        for branch, descriptors, (span, _) in zip(
            model.branches, sets, spans_and_scales(model.branches), strict=True
        )
    ]
    xy = np.concatenate([descriptors.xy for descriptors in sets if descriptors.xy is not None])
    return Explanation(
        model.classes[code], float(scores[code]), bias, np.concatenate(contributions), xy, pixels
    )


def word_credits(model: Trained, pixels: Singles, code: int) -> Doubles:
    """What each word adds to the class's score, through all branches in order."""
    credits = _machine(model, code)[0] * _encoded(model, pixels)[1]
    found = []
    for branch, (span, _) in zip(model.branches, spans_and_scales(model.branches), strict=True):
        of_mass, of_moments = branch.encoder._blocks(branch.encoder._cell_rows(credits[span]))
        found.append(of_mass.sum(axis=(0, 1)) + of_moments.sum(axis=(0, 1, 3)))
    return np.concatenate(found)


def _encoded(model: Trained, pixels: Singles) -> tuple[list[Descriptors], Singles]:
    sets = describe(model.branches, pixels)
    vector = np.empty(vector_length(model.branches), np.float32)
    vectorizer(model.branches)(sets, vector)
    return sets, vector


def _machine(model: Trained, code: int) -> tuple[Doubles, float]:
    """With two classes there is one machine, and the first class is its opposite."""
    row, sign = (code, 1) if len(model.classes) > 2 else (0, 2 * code - 1)
    return sign * model.coef[row].astype(np.float64), sign * float(model.intercept[row])
