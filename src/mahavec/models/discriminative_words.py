"""The words that add most to a class's score, and the patches that show them."""

import math
from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from mahavec.core.arrays import Float32Array, Float64Array, Indices
from mahavec.embedding.branches import spans, vectorize
from mahavec.encoders.encoder import traits_of
from mahavec.features.describing import Describe
from mahavec.features.descriptors import Descriptors
from mahavec.features.extractor import Extractor
from mahavec.heads.classes import ClassHead
from mahavec.io.raster import Box
from mahavec.models.fitted import FittedModel
from mahavec.runtime.executor import Executor

Word = tuple[int, int]  # Its branch, among those that the head sees, and its place in that.


class Patch(NamedTuple):
    square: float  # The squared distance to the word; under a covariance, minus what it adds.
    image: int
    box: Box


class DiscriminativeWord(NamedTuple):
    number: int | None  # None for a covariance.
    extractor: Extractor
    patches: list[Patch]  # The nearest in each image that has one, the nearest of all first.


def discriminative_words(
    model: FittedModel[ClassHead],
    images: Sequence[Float32Array],
    code: int,
    count: int,
    executor: Executor,
) -> list[DiscriminativeWord]:
    """Up to `count` words that speak for the class `code` in these pixels."""
    branches = model.for_head.branches
    credits, patches = word_evidence(model, images, code, executor)
    ranked = sorted((w for w in patches if credits[w] > 0), key=lambda word: -credits[word])
    # The branches take turns: one with few words earns more a word, and would take every place.
    n_branches = len(model.branches)
    by_branch = [[word for word in ranked if word[0] % n_branches == n] for n in range(n_branches)]
    chosen = [word for turn in zip_longest(*by_branch) for word in turn if word][:count]
    has_words = [traits_of(branch.encoder).n_words for branch in branches]
    return [
        DiscriminativeWord(
            k if has_words[n] else None, branches[n].extractor, sorted(patches[n, k])
        )
        for n, k in chosen
    ]


def word_evidence(
    model: FittedModel[ClassHead], images: Sequence[Float32Array], code: int, executor: Executor
) -> tuple[dict[Word, float], dict[Word, list[Patch]]]:
    """What each word adds to the class's score in all the images, and its nearest patch in each."""
    branches, (weights, _) = model.for_head.branches, model.head.linear.of_class(code)
    describe, encode = Describe([branch.extractor for branch in branches]), vectorize(branches)
    describe.prepare(executor)
    encode.prepare(executor)
    credits, patches = dict[Word, float](), dict[Word, list[Patch]]()
    for image, pixels in enumerate(images):
        (sets,) = describe.apply([pixels], [image])
        earned = weights * encode.apply([sets], [image])[0].vector
        for n, (branch, found, span) in enumerate(
            zip(branches, sets, spans(branches), strict=True)
        ):
            if (evidence := traits_of(branch.encoder).word_evidence) is None:
                continue
            by_word, words, squares = evidence(found, earned[span])
            for k, credit in enumerate(by_word):
                credits[n, k] = credits.get((n, k), 0) + credit
            for row, box in _nearest(branch.extractor, found, words, squares):
                patches.setdefault((n, int(words[row])), []).append(Patch(squares[row], image, box))
    return credits, patches


def _nearest(
    extractor: Extractor, found: Descriptors, words: Indices, squares: Float64Array
) -> list[tuple[int, Box]]:
    """For each word that was chosen, the descriptor nearest to it, and that one's patch."""
    if found.xy is None or found.image_shape is None or not len(found):
        return []
    sides = extractor.patch_sides(found.image_shape)
    if sides is None or len(sides) != len(found):  # A subclass may leave patches out.
        # Three positions wide. A network's descriptor sees far beyond its own place.
        area = math.prod(found.image_shape[:2]) * getattr(extractor, "crop", 1) ** 2
        area *= math.prod(len(getattr(extractor, name, [1])) for name in ("scales", "poses"))
        sides = np.full(len(found), max(1, round(3 * math.sqrt(area / len(found)))))
    corners = np.round(found.xy - (sides[:, None] - 1) / 2).clip(0).astype(int)
    order = np.argsort(squares)
    rows = order[np.unique(words[order], return_index=True)[1]]
    return [(row, Box(corners[row, 0], corners[row, 1], sides[row], sides[row])) for row in rows]
