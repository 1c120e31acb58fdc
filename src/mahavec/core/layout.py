"""A codebook laid out for the kernels."""

import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from mahavec.core.arrays import Array, Float32Array, Float64Array, Indices
from mahavec.core.codebook import Codebook, Shortlist, euclidean_codebook, is_euclidean
from mahavec.core.simd.banded import band_of
from mahavec.core.simd.packed import PackedMatrix, aligned, pack

# A generous bound on float32's rounding, relative to the terms that it adds.
ROUNDING = 4e-6
# With no more words, screening a part would cost more than scoring them all.
FEW_WORDS = 5
# A whitening that magnifies one axis this much more than another would magnify 16 bits' rounding.
_MOST_GAIN = 100
_LEAST_SQUARE = 1e-30
_NO_MATRIX = pack(np.empty((0, 2)), np.empty(0), [], upper=False)


class Words(NamedTuple):
    """Word k scores log_weights[k] − ‖z‖²/2."""

    center: Float64Array
    whitening: Float32Array  # (M, d, r), or (0, d, r) where W = I or the route whitens
    band: Indices  # Where those matrices have entries, if they are banded; see `band_of`.
    part: Indices
    means: Float32Array
    precisions: Float32Array  # 1/σ
    log_weights: Float32Array


class Screen(NamedTuple):
    """Scores in 16 bits: the products of [u, u²], or where every σ is 1 of u, with u = y·units."""

    packed: PackedMatrix
    units: Float32Array  # (M, r)
    squares: bool


class Route(NamedTuple):
    """How to search. Without a shortlist, it is the first two alone."""

    screen: Screen  # A section for each part, then one for each cell.
    screened: Array  # (M): whether a part has words enough for that.
    whitening: PackedMatrix  # A section for each part, or none.
    guide: Screen  # One section: the cells, or a diagonal stand-in for each word. Or none.
    floors: Float32Array  # (C)
    n_parts: int  # How many parts the stand-ins choose; 0 where there are none.
    least: int  # See `Shortlist`.
    triangles: PackedMatrix  # For each of those parts, a section that gives a vector as long as z.


def singles(array: Array) -> Float32Array:
    copy: Float32Array = aligned(array.shape, np.float32)
    copy[...] = array
    return copy


def lay_out(
    codebook: Codebook, weigh: Callable[[Codebook], Float64Array], shortlist: Shortlist | None
) -> tuple[Words, Route]:
    """`weigh` gives the log weights. The result is kept as long as the codebook lives."""
    kept = _layouts.setdefault(codebook, {})
    if (weigh, shortlist) not in kept:
        log_weights = weigh(codebook)
        route = _route(codebook, log_weights, shortlist)
        in_floats = not is_euclidean(codebook) and not len(route.whitening.ids)
        whitening = singles(codebook.whitening.mT[: None if in_floats else 0])
        words = Words(
            center=codebook.center.copy(),  # Writable: a read-only array means another compile.
            whitening=whitening,
            band=band_of(whitening),
            part=codebook.part.copy(),
            means=singles(codebook.means),
            precisions=singles(1 / np.sqrt(codebook.variances)),
            log_weights=singles(log_weights),
        )
        kept[weigh, shortlist] = words, route
    return kept[weigh, shortlist]


_layouts: weakref.WeakKeyDictionary[Codebook, dict[Any, tuple[Words, Route]]]
_layouts = weakref.WeakKeyDictionary()


def _route(codebook: Codebook, log_weights: Float64Array, shortlist: Shortlist | None) -> Route:
    n_parts, rank, length = codebook.whitening.shape
    approximate = shortlist is not None and not is_euclidean(codebook)
    if approximate:
        gains = np.linalg.norm(codebook.whitening, axis=2)
        approximate = (gains.max(axis=1) < _MOST_GAIN * gains.min(axis=1)).all()
    rows = codebook.whitening.reshape(-1, length)[: None if approximate else 0]
    whitening = pack(rows, np.zeros(len(rows)), list(np.arange(len(rows)).reshape(-1, rank)), False)

    shortlist = shortlist or Shortlist.empty(codebook)
    parts = [np.flatnonzero(codebook.part == m) for m in range(n_parts)]
    screened = np.array([len(section) > FEW_WORDS for section in parts])
    sections = parts + [np.flatnonzero(listed) for listed in shortlist.lists]
    screen = _screen(codebook, log_weights, _units(codebook), sections, upper=True)

    guide = screen._replace(packed=_NO_MATRIX)
    triangles = _NO_MATRIX
    if shortlist.cells is not None:
        guide = guide_to(shortlist.cells, screen)
    elif shortlist.n_parts:
        guide, triangles = guide_to(diagonal_approximations(codebook)), _triangles(codebook)
    counts = (shortlist.n_parts, shortlist.least)
    return Route(screen, screened, whitening, guide, singles(shortlist.floors), *counts, triangles)


def guide_to(mixture: Codebook, like: Screen | None = None) -> Screen:
    """Estimates that rank a Euclidean codebook's words, from rows rounded as for `like`."""
    units, squares = _units(mixture) if like is None else (like.units, like.squares)
    log_weights = squares * (np.log(mixture.priors) - np.log(mixture.variances).sum(axis=1) / 2)
    return _screen(mixture, log_weights, (units, squares), [np.arange(len(mixture.part))], False)


def diagonal_approximations(codebook: Codebook) -> Codebook:
    """For each word that is a part of its own, find the nearest diagonal Gaussian."""
    back = np.linalg.pinv(codebook.whitening)
    means = np.einsum("kdr,kr->kd", back, codebook.means)
    variances = np.einsum("kdr,kdr,kr->kd", back, back, codebook.variances)
    return euclidean_codebook(means, np.maximum(variances, 1e-6 * variances.max()), codebook.priors)


def _triangles(codebook: Codebook) -> PackedMatrix:
    """With W/σ = QR, z is as long as Rx − Qᵀμ/σ, which takes half the work."""
    scales = 1 / np.sqrt(codebook.variances)
    turns, factors = np.linalg.qr(codebook.whitening * scales[..., None])
    shifts = np.einsum("kri,kr->ki", turns, codebook.means * scales)
    sections = list(np.arange(shifts.size).reshape(shifts.shape))
    packed = pack(factors.reshape(shifts.size, -1), -shifts.ravel(), sections, upper=False)
    packed.biases[packed.ids < 0] = 0
    return packed


def _units(codebook: Codebook) -> tuple[Float32Array, bool]:
    """u and u² share the 16 bits best when u is usually under 1."""
    squares = bool((codebook.variances != 1).any())
    spread = np.zeros(codebook.whitening.shape[:2])
    np.add.at(spread, codebook.part, codebook.means**2 + squares * codebook.variances)
    spread /= np.bincount(codebook.part)[:, None]
    if not squares:
        spread[:] = spread.mean() or 1.0
        if spread.max() < _LEAST_SQUARE:
            raise ValueError("The words are too small to be compared in float32. Scale them up.")
    return singles(0.5 / np.sqrt(spread)), squares


def _screen(
    codebook: Codebook,
    log_weights: Float64Array,
    rounding: tuple[Float32Array, bool],
    sections: Sequence[Indices],
    upper: bool,
) -> Screen:
    (units, squares), means, variances = rounding, codebook.means, codebook.variances
    own = units[codebook.part].astype(np.float64)
    linear, constant = means / variances / own, (means**2 / variances).sum(axis=1) / 2
    matrix = np.hstack([linear, -0.5 / variances / own**2]) if squares else linear
    biases = log_weights - constant + ROUNDING * (np.abs(log_weights) + constant)
    return Screen(pack(matrix, biases, sections, upper), units, squares)
