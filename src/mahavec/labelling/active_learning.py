"""A quick model over unit vectors, and the images that would teach it most."""

from typing import NamedTuple

import numpy as np

from mahavec.core.arrays import Array, Float32Array, Float64Array, Indices
from mahavec.heads.ridge import fit_ridge

UNLABELLED = -1
_VARIED_A_CLASS = 2  # With fewer labels, a model's doubts say little.
_SHORTLIST = 2  # The very least sure often look alike, so a varied half of twice as many is taken.
_FOR_SMALL_CLASSES = 0.3
# These bound the time of an answer, however many images there are.
_MOST_TEACHERS, _MOST_TO_COVER = 800, 1000


class RidgeScores(NamedTuple):
    """A ridge regression's scores. No image's own label, nor a copy's, has a part in its row."""

    scores: Float64Array  # It has a column for each of `classes`.
    classes: Indices

    @property
    def guesses(self) -> Indices:
        return np.asarray(self.classes[self.scores.argmax(axis=1)])

    @property
    def margins(self) -> Float64Array:
        """How far the best class leads the second."""
        second, best = np.partition(self.scores, -2, axis=1)[:, -2:].T
        return np.asarray(best - second)

    def doubts(self, codes: Indices) -> Float64Array:
        """How far the best class leads each image's own; 0 where it has none."""
        own = np.where(codes[:, None] == self.classes, self.scores, -np.inf).max(axis=1)
        return np.where(np.isfinite(own), self.scores.max(axis=1) - own, 0)


def ridge_scores(vectors: Float32Array, codes: Indices, duplicates: Indices) -> RidgeScores | None:
    """None until two classes have a label. Copies have the same number in `duplicates`."""
    labelled = np.flatnonzero(codes != UNLABELLED)
    if len(classes := np.unique(codes[labelled])) < 2:
        return None
    train_indices = _evenly(labelled, codes[labelled], max(_MOST_TEACHERS, len(classes)))
    own_codes = np.searchsorted(classes, codes[train_indices])
    head, held_out = fit_ridge(vectors[train_indices], own_codes, duplicates[train_indices])
    scores = head.scores(vectors)
    scores[train_indices] = held_out
    return RidgeScores(scores, classes)


def _evenly(rows: Indices, codes: Indices, most: int) -> Indices:
    """Up to `most` of the rows, taken from each class in turn."""
    shuffled = np.random.default_rng(0).permutation(len(rows))
    by_class = shuffled[np.argsort(codes[shuffled], kind="stable")]
    turns = np.arange(len(rows)) - np.searchsorted(codes[by_class], codes[by_class])
    return np.sort(rows[by_class[np.argsort(turns, kind="stable")[:most]]])


def is_still_exploring(codes: Indices) -> bool:
    labels = codes[codes != UNLABELLED]
    n_classes = len(np.unique(labels))
    return n_classes < 2 or len(labels) < _VARIED_A_CLASS * n_classes


def next_to_label(
    vectors: Float32Array,
    codes: Indices,
    duplicates: Indices,
    scores: RidgeScores | None,
    is_open: Array,
    n: int,
    seed: int,
) -> Indices:
    """Up to `n` of the images that are open: varied ones, and later among the least sure.

    A copy of an image that is labelled or chosen comes only when nothing else is left.
    """
    candidates, labelled = np.flatnonzero(is_open), np.flatnonzero(codes != UNLABELLED)
    firsts = candidates[np.unique(duplicates[candidates], return_index=True)[1]]
    fresh = np.sort(firsts[~np.isin(duplicates[firsts], duplicates[labelled])])
    if scores is not None and not is_still_exploring(codes):
        fresh = _least_sure(scores, fresh, codes[labelled], _SHORTLIST * n)
    chosen = _covering(vectors, fresh, labelled, n, np.random.default_rng(seed))
    return np.concatenate([chosen, np.setdiff1d(candidates[: 2 * n], chosen)])[:n]


def _least_sure(scores: RidgeScores, candidates: Indices, labels: Indices, n: int) -> Indices:
    """By the least margin, with a lead for the classes that have few labels."""
    margins, guesses = scores.margins[candidates], scores.guesses[candidates]
    of_classes = (np.flatnonzero(guesses == code) for code in scores.classes)
    best = np.sort(np.concatenate([own[np.argsort(margins[own])[:n]] for own in of_classes]))
    candidates, margins, guesses = candidates[best], margins[best], guesses[best]
    sizes, chosen = np.bincount(labels).astype(np.float64), list[int]()
    for _ in range(min(n, len(candidates))):
        chosen.append(
            next_ := int((margins + _FOR_SMALL_CLASSES * np.log(sizes[guesses])).argmin())
        )
        margins[next_] = np.inf
        sizes[guesses[next_]] += 1 / _SHORTLIST
    return candidates[chosen]


def _covering(
    vectors: Float32Array, candidates: Indices, labelled: Indices, n: int, rng: np.random.Generator
) -> Indices:
    """Each in turn adds most to the sum, over all images, of the likeness to the nearest chosen."""
    some = rng.permutation(candidates)[: max(_MOST_TO_COVER, n)]
    targets = vectors[some[:_MOST_TO_COVER]]
    likeness = vectors[some] @ targets.T
    covered = (vectors[rng.permutation(labelled)[:_MOST_TO_COVER]] @ targets.T).max(0, initial=0)
    chosen = list[int]()
    for _ in range(min(n, len(some))):
        gains = np.maximum(likeness, covered).sum(axis=1)
        gains[chosen] = -np.inf
        chosen.append(best := int(gains.argmax()))
        covered = np.maximum(covered, likeness[best])
    return some[chosen]
