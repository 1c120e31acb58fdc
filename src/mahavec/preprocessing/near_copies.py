"""Images that are one picture, recompressed, resized, mirrored, turned or changed in brightness.

Their sketches correlate. So do those of different parts in one rig, and further tests tell them
apart: copies agree in every place, lie exactly alike, and share detail that other images lack.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage

from mahavec.core.arrays import Array, Float32Array, Indices
from mahavec.datasets.grouping import components
from mahavec.preprocessing.sketches import (
    HASH_BYTES,
    SIDE,
    cosine_signs,
    hashes_of,
    poses,
    unit_rows,
)
from mahavec.runtime.executor import Executor

# These are correlations: the least of two copies, and the least of two views of one scene.
_COPY, _SAME_VIEW = 0.85, 0.5
_OWN_DETAIL = 0.8  # Copies correlate so far once what they share with other images is taken away.
# Copies may disagree in this share of their area, where compression has smoothed the detail away.
_MOST_DISAGREEING, _MOST_DISAGREEING_IN_A_RIG = 0.25, 0.01
_SHIFTED = 0.2  # A difference that correlates so far with the picture's slope comes from a shift.
_SAME_SIGNS = 0.85  # Copies agree in this share of their `cosine_signs`.
_SHAPES, _SAME_SHAPES = 2.0, 0.75  # Blurred by so many cells, they still correlate so far.
_FLAT = 2e-4  # A place with less energy than this, of a usual 1, disagrees with nothing.
# An image with more look-alikes, all the same way up, may come from a rig. With more than the
# second number, or than half the set, it surely does.
_FEW, _MANY = 6, 16
_NEIGHBOURS = 24
# The search compares the images in each leaf of some random trees, and so grows as n log n.
_LEAF, _TREES, _FREQUENCIES = 1024, 6, 24


class DuplicateGroups(NamedTuple):
    """Which picture each image shows."""

    numbers: Indices  # Copies, exact or near, have the same.
    hashes: Array  # For each image, one for each pose; or none if there was no search.
    distinctive: Array  # Whether a hash alone can tell its copies from other images.
    of_one_scene: Array  # Whether it correlates with the middle of the set as a copy would.

    def subset(self, rows: Indices) -> "DuplicateGroups":
        return DuplicateGroups(*(each[rows] for each in self))

    def to_remember(self, rows: Indices) -> Array:
        """The hashes by which a model recognises copies of these images."""
        return self.hashes[rows[self.distinctive[rows]], :1].reshape(-1, HASH_BYTES)


def exact_duplicates(fingerprints: Sequence[str]) -> DuplicateGroups:
    numbers, n = np.unique(fingerprints, return_inverse=True)[1], len(fingerprints)
    return DuplicateGroups(numbers, np.empty((n, 0, HASH_BYTES), np.uint8), *np.zeros((2, n), bool))


def find_duplicates(
    fingerprints: Sequence[str], sketches: Sequence[Array], executor: Executor
) -> DuplicateGroups:
    _, firsts, exact = np.unique(fingerprints, return_index=True, return_inverse=True)
    sketches = [sketches[first] for first in firsts]
    pairs, look_alikes = list[tuple[int, int]](), list[Indices]()
    with executor.stage("Finding near copies", len(sketches)) as advance, executor.threads():
        for own, others in enumerate(_neighbours(_keys(sketches))):
            others = others[others >= 0]
            copies, alike = _judge(sketches[own], [sketches[n] for n in others], len(sketches))
            pairs += [(own, other) for other in others[copies]]
            look_alikes.append(others[alike])
            advance(1)
        hashes = np.array(list(map(hashes_of, sketches)))
    numbers = components(pairs, len(sketches))
    distinctive = [
        sketch.any() and np.count_nonzero(numbers[alike] != number) <= _FEW
        for sketch, alike, number in zip(sketches, look_alikes, numbers, strict=True)
    ]
    return DuplicateGroups(numbers, hashes, np.array(distinctive), _of_one_scene(sketches)).subset(
        exact
    )


def _of_one_scene(sketches: Sequence[Array]) -> Array:
    some = unit_rows(np.array(sketches[:: -(-len(sketches) // _NEIGHBOURS)]))
    middle = some[(some @ some.T).sum(axis=1).argmax()]
    return np.array([unit_rows(sketch) @ middle >= _COPY for sketch in sketches])


def _judge(sketch: Array, others: Sequence[Array], n_images: int) -> tuple[list[int], list[int]]:
    """Which of its neighbours are copies of a sketch, and which look like it in one pose."""
    if not others:
        return [], []
    if (unit_rows(poses(sketch)) @ unit_rows(np.array(others)).T).max() < _SAME_VIEW:
        return [], []
    own, posed = unit_rows(sketch), unit_rows(poses(np.array(others)))
    correlations = posed @ own  # It has a row for each pose, and a column for each neighbour.
    best, alike = correlations.max(axis=0), correlations >= _SAME_VIEW
    aligned = posed[correlations.argmax(axis=0), np.arange(len(others))]
    look_alikes = np.flatnonzero(alike[np.argmax((correlations * alike).sum(axis=1))])
    in_a_rig, candidates = len(look_alikes) > _FEW, best >= _COPY
    if in_a_rig and len(look_alikes) > min(_MANY, n_images // 2):
        # Any copies are among the nearest few. The rest show what the rig has in common.
        crowd = look_alikes[np.argsort(-best[look_alikes])[_FEW:]]
        candidates[crowd] = False
        candidates &= _partial_correlations(own, aligned, crowd) >= _OWN_DETAIL
    found = np.flatnonzero(candidates).tolist()
    return [n for n in found if _agree(own, aligned[n], in_a_rig)], look_alikes.tolist()


def _agree(first: Float32Array, second: Float32Array, in_a_rig: bool) -> bool:
    both = SIDE * np.reshape([first, second], (2, SIDE, SIDE))
    if np.mean(np.equal(*cosine_signs(both))) < _SAME_SIGNS:
        return False
    # Different specimens on one grainy ground agree in fine detail, and not in their shapes.
    shapes = unit_rows(ndimage.gaussian_filter(both, (0, _SHAPES, _SHAPES)))
    if shapes[0] @ shapes[1] < _SAME_SHAPES:
        return False
    if in_a_rig:
        return _disagreeing(both) <= _MOST_DISAGREEING_IN_A_RIG and not _is_shifted(both)
    return _disagreeing(both) <= _MOST_DISAGREEING


def _partial_correlations(own: Float32Array, others: Float32Array, crowd: Indices) -> Array:
    """With each of the others, once what the `crowd` among them explains is taken from both."""
    rows = np.vstack([others, own]).astype(np.float64)
    products = rows @ rows.T
    among_crowd = products[np.ix_(crowd, crowd)] + 1e-9 * np.eye(len(crowd))
    left = products - products[:, crowd] @ np.linalg.solve(among_crowd, products[crowd])
    lengths = np.sqrt(left.diagonal().clip(1e-9))
    return np.asarray(left[-1, :-1] / (lengths[-1] * lengths[:-1]))


def _disagreeing(both: Array) -> float:
    """The share of the area where their finest detail does not correlate."""
    a, b = both - ndimage.uniform_filter(both, (1, 3, 3))
    ab, aa, bb = ndimage.uniform_filter(np.array([a * b, a * a, b * b]), (1, 5, 5))
    return float(np.mean((ab + _FLAT) / (np.sqrt(np.abs(aa * bb)) + _FLAT) < _SAME_VIEW))


def _is_shifted(both: Array) -> bool:
    """No two parts lie in just the same place, however alike they are."""
    slopes = unit_rows(np.array(np.gradient(both.sum(axis=0))))
    return bool(np.linalg.norm(slopes @ unit_rows(both[0] - both[1])) > _SHIFTED)


def _keys(sketches: Sequence[Array]) -> Float32Array:
    """Vectors that no pose changes: mirrors flip the signs of cosines, and turns swap the axes."""
    upper = np.triu_indices(_FREQUENCIES)
    keys = np.empty((len(sketches), len(upper[0])), np.float32)
    for key, sketch in zip(keys, sketches, strict=True):
        sizes = np.abs(fft.dctn(sketch.astype(np.float32))[:_FREQUENCIES, :_FREQUENCIES])
        key[:] = (sizes + sizes.T)[upper]
        key /= np.linalg.norm(key) or 1
    return keys


def _neighbours(keys: Float32Array) -> Indices:
    """The rows nearest to each row, as far as the trees find them. −1 fills any gaps."""
    found = np.full((len(keys), _NEIGHBOURS), -1)
    likeness = np.full(found.shape, -np.inf, np.float32)
    rng = np.random.default_rng(0)
    for _ in range(_TREES if len(keys) > _LEAF else 1):
        for leaf in _leaves(np.arange(len(keys)), keys, rng):
            products = keys[leaf] @ keys[leaf].T
            np.fill_diagonal(products, -np.inf)
            places = np.full(len(keys) + 1, -1)
            places[leaf] = np.arange(len(leaf))
            known = np.where(places[found[leaf]] < 0, likeness[leaf], -np.inf)  # None twice.
            scores = np.hstack([known, products])
            rows = np.hstack([found[leaf], np.broadcast_to(leaf, products.shape)])
            best = np.argpartition(scores, -_NEIGHBOURS, axis=1)[:, -_NEIGHBOURS:]
            likeness[leaf] = np.take_along_axis(scores, best, 1)
            found[leaf] = np.where(likeness[leaf] > 0, np.take_along_axis(rows, best, 1), -1)
    return found


def _leaves(rows: Indices, keys: Float32Array, rng: np.random.Generator) -> Iterator[Indices]:
    if len(rows) <= _LEAF:
        yield rows
        return
    first, second = keys[rng.choice(rows, 2, replace=False)]
    for half in np.array_split(rows[np.argsort(keys[rows] @ (first - second))], 2):
        yield from _leaves(half, keys, rng)
