"""The codebook: parts, each a whitening matrix and some words in that whitened space."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np

from mahavec.core.arrays import Array, Float64Array, Indices


@dataclass(frozen=True, eq=False, repr=False)
class Codebook:
    """K words in M parts, for descriptors of d numbers that are whitened to r.

    Word k sees a descriptor x as z = (whitening[part[k]] @ (x − center) − means[k]) / σ,
    with σ² = variances[k].

    Attributes
    ----------
    center : array of shape (d,)
    whitening : array of shape (M, r, d)
    part : array of shape (K,)
        Each word's index into `whitening`, ascending.
    means, variances : arrays of shape (K, r)
        The variances of k-means words are 1.
    priors : array of shape (K,)
    """

    center: Float64Array
    whitening: Float64Array
    part: Indices
    means: Float64Array
    variances: Float64Array
    priors: Float64Array

    def __post_init__(self) -> None:
        # Kernels index these arrays unchecked, and they may come from a file.
        for field in fields(self):
            dtype = np.int64 if field.name == "part" else np.float64
            array = np.ascontiguousarray(getattr(self, field.name), dtype).view()
            array.flags.writeable = False  # Its layout for the kernels is kept.
            if not np.isfinite(array).all():
                raise ValueError(f"The codebook has NaN or infinity in its {field.name}.")
            object.__setattr__(self, field.name, array)
        if self.whitening.ndim != 3 or 0 in self.whitening.shape or self.part.ndim != 1:
            raise ValueError(
                "A codebook needs whitening of shape (M, r, d) and part of shape (K,)."
            )
        (n_parts, rank, length), n_words = self.whitening.shape, len(self.part)
        expected = {
            "center": (length,),
            "means": (n_words, rank),
            "variances": (n_words, rank),
            "priors": (n_words,),
        }
        for name, shape in expected.items():
            if (found := getattr(self, name).shape) != shape:
                raise ValueError(f"The codebook's {name} must have shape {shape}, not {found}.")
        ascending = (np.diff(self.part) >= 0).all()
        if not ascending or not np.array_equal(np.unique(self.part), np.arange(n_parts)):
            raise ValueError("The codebook's words must be sorted by part, with some in each.")
        if (self.variances <= 0).any() or (self.priors <= 0).any():
            raise ValueError("The codebook's variances and priors must be positive.")

    def __reduce__(self) -> tuple[Any, ...]:
        return from_arrays, (to_arrays(self),)

    def __repr__(self) -> str:
        n_parts, rank, length = self.whitening.shape
        return f"<Codebook: {len(self.part)} words, {n_parts} part(s), {length} → {rank} numbers>"


def is_euclidean(codebook: Codebook) -> bool:
    """Whether it has one part, with W = I."""
    return bool(np.array_equal(codebook.whitening, identity(len(codebook.center))))


def to_arrays(codebook: Codebook) -> dict[str, Array]:
    """All its arrays but a Euclidean whitening, which for ResNet-50 is 33 MB of zeros."""
    arrays = {field.name: getattr(codebook, field.name) for field in fields(codebook)}
    if is_euclidean(codebook):
        del arrays["whitening"]
    return arrays


def from_arrays(arrays: dict[str, Array]) -> Codebook:
    if "whitening" not in arrays:
        arrays = arrays | {"whitening": identity(arrays["center"].size)}
    return Codebook(**arrays)


@dataclass(frozen=True, eq=False, repr=False)
class Shortlist:
    """What a codebook's sample has shown that an approximate search may pass over.

    A codebook of one part has C cells. A descriptor is offered the words on its nearest cell's
    list, and all of them if it then scores under that cell's floor. Where each word is a part of
    its own, a descriptor is whitened for the `n_parts` likeliest; 0 stands for all.

    A set of under `least` descriptors gets no cells, and three times the parts. Among few, one that
    misses its word shows in the vector.
    """

    cells: Codebook | None  # C Euclidean words in the whitened space.
    lists: Array  # (C, K), true or false
    floors: Float64Array  # (C)
    n_parts: int
    least: int = 4096

    MOST_CELLS: ClassVar[int] = 64

    @classmethod
    def empty(cls, codebook: Codebook) -> "Shortlist":
        return cls(None, np.empty((0, len(codebook.part)), bool), np.empty(0), 0)

    def check_fits(self, codebook: Codebook) -> None:
        """Kernels index these arrays unchecked, and they may come from a file."""
        (n_words, rank), n_cells = codebook.means.shape, len(self.floors)
        cells = (0, rank) if self.cells is None else self.cells.means.shape
        shapes = (cells, self.lists.shape, self.floors.shape)
        most_cells = self.MOST_CELLS if len(codebook.whitening) == 1 else 0
        most_parts = n_words if len(codebook.whitening) == n_words else 0
        fits = (
            shapes == ((n_cells, rank), (n_cells, n_words), (n_cells,))
            and n_cells in range(0, 1 + most_cells, 16)
            and type(self.n_parts) is type(self.least) is int
            and self.n_parts in range(1 + most_parts)
            and self.lists.any(axis=1).all()
            and (self.cells is None or len(self.cells.whitening) == 1)
        )
        if not fits:
            raise ValueError("The shortlist does not fit the codebook.")


@lru_cache(maxsize=4)
def identity(length: int) -> Float64Array:
    """The whitening of a Euclidean codebook, shared because deep descriptors make it large."""
    matrix = np.eye(length)[None]
    matrix.flags.writeable = False
    return matrix


def euclidean_codebook(
    means: Array, variances: Array | None = None, priors: Array | None = None
) -> Codebook:
    """One part with W = I and center 0; unit variances and equal priors unless given."""
    n_words, length = means.shape
    return Codebook(
        center=np.zeros(length),
        whitening=identity(length),
        part=np.zeros(n_words, np.int64),
        means=means,
        variances=np.ones_like(means) if variances is None else variances,
        priors=np.full(n_words, 1 / n_words) if priors is None else priors,
    )


def join(
    center: Float64Array, whitenings: Sequence[Float64Array], parts: Sequence[Codebook]
) -> Codebook:
    """Concatenate codebooks, each fitted to whitenings[m] @ (x − center), into one for x."""
    offsets = np.cumsum([0, *(len(part.whitening) for part in parts[:-1])])
    n_words = sum(len(part.part) for part in parts)
    matrices = [
        w[None] if is_euclidean(part) else part.whitening @ w
        for part, w in zip(parts, whitenings, strict=True)
    ]
    return Codebook(
        center=center,
        whitening=np.concatenate(matrices) if len(matrices) > 1 else matrices[0],
        part=np.concatenate([p.part + offset for p, offset in zip(parts, offsets, strict=True)]),
        means=np.concatenate([part.means for part in parts]),
        variances=np.concatenate([part.variances for part in parts]),
        priors=np.concatenate([part.priors * len(part.part) / n_words for part in parts]),
    )
