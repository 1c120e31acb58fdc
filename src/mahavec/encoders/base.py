"""What every encoding shares: its settings, fitting the codebook, pooling and normalising."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, check_random_state

from mahavec.core.arrays import Array, Doubles, Indices, Singles
from mahavec.core.checks import (
    check_choice,
    check_count,
    check_finite,
    check_flag,
    check_number,
    is_count,
)
from mahavec.core.codebook import Codebook, Shortlist
from mahavec.core.evidence import per_unit, share_back
from mahavec.core.fitting import Map
from mahavec.core.learning import METRICS, Plan, learn_codebook, words_per_class
from mahavec.core.normalization import normalize_cells
from mahavec.core.pooling import Totals, pool, pyramid_cells
from mahavec.core.shortlists import learn_shortlist
from mahavec.core.tiles import Rule
from mahavec.encoders.sampling import Draw, Sample, draw_samples
from mahavec.encoders.sets import each_set, indexable
from mahavec.features.descriptors import Descriptors, as_descriptors, relative_positions
from mahavec.runtime.progress import Advance, task, tracked
from mahavec.runtime.threads import threads

POOLINGS = ("sum", "average", "max")
Pyramid = Sequence[int | Sequence[int]]

_SHARED_DOC = """n_words : int
        The number of words in the codebook, K.
    metric : {"euclidean", "global", "local"}, default="euclidean"
        No whitening, one Mahalanobis metric, or one for each class as well. The local metric
        needs `y` in `fit`, and two words a class.
    ridge : float, default=0.05
        Added to a metric's covariance, as a share of its largest eigenvalue.
    n_components : int or None, default=None
        First project the descriptors on this many principal axes.
    pooling : {"sum", "average", "max"}
        How the descriptors of an image, or of a pyramid's cell, are combined.
    pyramid : list of grids or None, default=None
        Pool each cell of each grid apart. A grid is n, for n×n, or (rows, columns).
    power : float, default=0.5
        Raise every number's magnitude to this power; 1 leaves it as it is.
    normalize : bool, default=True
        Scale each cell, and then the whole vector, to unit length.
    max_samples : int, default=200_000
        The most descriptors to fit the codebook on, drawn evenly over the images.
    max_iter : int, default=30
        The most iterations of k-means or EM.
    tol : float, default=1e-3
        Stop when an iteration gains less: a share of the squared error for k-means, nats a
        descriptor for EM.
    exact : bool, default=True
        False searches for the words approximately and sooner, and may be set after fitting.
        A given `codebook` brings no sample to learn that from, and is always searched exactly.
    codebook : Codebook or None, default=None
        Use this codebook, with its own words and metric, and learn none.
    random_state : int, RandomState or None, default=None
        Seeds the sample and the first words. The result does not depend on `n_jobs`.
    n_jobs : int or None, default=None
        The number of cores to use, BLAS included. None means all.

    Attributes
    ----------
    codebook_ : Codebook
    n_iter_ : int
        The most iterations that any part of the codebook took."""


def draw_seed(random_state: Any) -> int:
    """One integer from which everything else in a fit is seeded."""
    return int(check_random_state(random_state).randint(2**31 - 1))


@dataclass(repr=False, eq=False)
class Encoder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator, ABC):
    """An encoding is an assignment rule, the moments that it pools, and how they are scaled."""

    n_words: int = 256
    _: KW_ONLY
    metric: str = "euclidean"
    ridge: float = 0.05
    n_components: int | None = None
    pooling: str = "sum"
    pyramid: Pyramid | None = None
    power: float = 0.5
    normalize: bool = True
    max_samples: int = 200_000
    max_iter: int = 30
    tol: float = 1e-3
    exact: bool = True
    codebook: Codebook | None = None
    random_state: Any = None
    n_jobs: int | None = None

    _order: ClassVar[int]  # How many moments of z the encoding pools.
    _fitted_numbers: ClassVar[tuple[str, ...]] = ("n_iter_",)  # Saved beside the codebook.

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.__doc__ = cls.__doc__ and cls.__doc__.replace("{shared}", _SHARED_DOC)

    def fit(self, sets: Any, y: Any = None) -> Self:
        """Learn the codebook from a sequence of descriptor sets, one an image.

        A set is a T×d array or a `Descriptors`. `y`, a label for each set, serves the local metric.
        """
        sets = indexable(sets)
        if not len(sets):
            raise ValueError("there are no descriptor sets to fit on. Give one for each image.")
        labels = None if y is None else np.asarray(y)
        self._check_before_fit(len(sets), labels)
        if self.codebook is not None:
            return self._adopt(self.codebook)
        names, seed = [f"set {index}" for index in range(len(sets))], draw_seed(self.random_state)
        with threads(self.n_jobs) as run:

            def read(indices: Sequence[int], draw: Draw) -> Iterator[None]:
                return each_set(sets, indices, lambda i, s: draw(i, [self._checked(s).values]), run)

            (sample,) = draw_samples(read, names, [self.max_samples], seed)
            with task("Fitting the codebook") as advance:
                return self._fit_sample(sample, labels, seed, run, advance)

    def transform(self, sets: Any, /) -> Singles:
        """Return one float32 vector for each set. An empty set gives zeros."""
        check_is_fitted(self)
        sets = indexable(sets)
        with threads(self.n_jobs) as run:
            encode = self._prepare()
            vectors = np.empty((len(sets), self._n_features_out), np.float32)
            work = each_set(sets, range(len(sets)), lambda i, s: encode(s, vectors[i]), run)
            for _ in tracked(work, "Encoding", len(sets)):
                pass
        return vectors

    @abstractmethod
    def _rule_with(self, shortlist: Shortlist | None) -> Rule:
        """How a descriptor chooses among the words of `codebook_`."""

    def _rule(self) -> Rule:
        rule = self._rule_with(None if self.exact or self._is_fragile() else self._shortlist)
        finest = max(map(math.prod, self._grids()))  # Each cell is a small set of its own.
        rule.route = rule.route._replace(least=rule.route.least * finest)
        return rule

    def _is_fragile(self) -> bool:
        """Whether a few descriptors can count for as much as many, so that none may be missed."""
        return self.pooling == "max" or self.power < 0.5

    @abstractmethod
    def _write(self, totals: Totals, out: Singles) -> None:
        """Fill a row of `out` for each cell, before the power and the normalisation."""

    def _has_weights(self) -> bool:
        """Whether the vector holds a number for each word's pooled weight, beside the moments."""
        return False

    def _blocks(self, rows: Array) -> tuple[Array, Array]:
        """Views of the cells' rows: the weights (C, 0 or 1, K) and the moments (C, order, K, r)."""
        n_words, rank = self.codebook_.means.shape
        weights, moments = np.split(rows, [self._has_weights() * n_words], axis=1)
        return (
            weights.reshape(len(rows), int(self._has_weights()), n_words),
            moments.reshape(len(rows), self._order, n_words, rank),
        )

    def _cell_length(self) -> int:
        n_words, rank = self.codebook_.means.shape
        return int(n_words * (self._has_weights() + self._order * rank))

    def _pooled_weights(self, totals: Totals) -> Doubles:
        """The sum, or under maximum pooling the extreme, of γ less `_expected_weights`."""
        return totals.highest if self.pooling == "max" else totals.mass

    def _expected_weights(self) -> Doubles:
        return np.zeros(len(self.codebook_.part))

    def _check_settings(self) -> None:
        for name in ("n_words", "max_samples", "max_iter"):
            check_count(name, getattr(self, name))
        if self.n_components is not None:
            check_count("n_components", self.n_components)
        check_choice("metric", self.metric, METRICS)
        check_choice("pooling", self.pooling, POOLINGS)
        check_number("ridge", self.ridge)
        check_number("tol", self.tol)
        check_number("power", self.power, positive=True, most=2)
        check_flag("normalize", self.normalize)
        check_flag("exact", self.exact)
        if not isinstance(self.codebook, Codebook | None):
            raise ValueError(
                "codebook must be another encoder's codebook_. To bring arrays, use from_words "
                "or from_mixture."
            )
        if self.codebook is not None:
            self._check_codebook(self.codebook)
        self._grids()

    def _check_codebook(self, codebook: Codebook) -> None:
        """Settings that only learning could honour must not be dropped in silence."""
        n_words = len(codebook.part)
        if self.n_words not in (n_words, type(self).n_words):
            raise ValueError(
                f"n_words is {self.n_words}, but the given codebook has {n_words} words. "
                "Leave n_words out, or set codebook=None to learn a new one."
            )
        if self.metric != "euclidean" or self.n_components is not None:
            raise ValueError(
                "a given codebook brings its own metric and axes. Leave metric and n_components "
                "out, or set codebook=None to learn a new one."
            )

    def _check_before_fit(self, n_sets: int, labels: Array | None) -> None:
        self._check_settings()
        if self.codebook is not None:
            return
        if self.max_samples < self.n_words:
            raise ValueError(
                f"{self.n_words} words need at least as many descriptors, but max_samples is "
                f"{self.max_samples}.\nLower n_words (--words), or raise max_samples."
            )
        if self.metric == "local":
            if labels is None or labels.shape != (n_sets,):
                raise ValueError(
                    f"the local metric needs a label for each of the {n_sets} images. "
                    'Call fit(sets, y), or use metric="global".'
                )
            words_per_class(self.n_words, len(np.unique(labels)))

    def _plan(self) -> Plan:
        return Plan(
            self.n_words, self.metric, self.ridge, self.n_components, self.max_iter, self.tol
        )

    def _fit_sample(
        self, sample: Sample, labels: Array | None, seed: int, run: Map, advance: Advance
    ) -> Self:
        """`labels` is indexed by the sample's owners."""
        class_rows = {}
        if self.metric == "local" and labels is not None:
            for label in np.unique(labels):
                class_rows[str(label)] = np.flatnonzero((labels == label)[sample.owners])
        rng = np.random.default_rng(seed)
        learned = learn_codebook(sample.values, class_rows, self._plan(), rng, run, advance)
        rule = self._adopt(*learned, sample.values)._rule_with(None)
        self._shortlist: Shortlist | None = learn_shortlist(
            self.codebook_, rule, self._order > 0, sample.values, rng, run
        )
        return self

    @classmethod
    def _from_codebook(cls, codebook: Codebook, settings: dict[str, Any]) -> Self:
        encoder = cls(**{"n_words": len(codebook.part), "codebook": codebook, **settings})
        encoder._check_settings()
        return encoder._adopt(codebook)

    def _adopt(self, codebook: Codebook, n_iter: int = 0, sample: Array | None = None) -> Self:
        self.codebook_, self.n_iter_ = codebook, n_iter
        self._shortlist = None
        return self

    def _grids(self) -> list[tuple[int, int]]:
        if self.pyramid is None:
            return [(1, 1)]
        levels = list(self.pyramid) if np.iterable(self.pyramid) else []
        grids: list[Any] = [tuple(g) if np.iterable(g) else (g, g) for g in levels]
        if not grids or not all(len(g) == 2 and all(map(is_count, g)) for g in grids):
            raise ValueError(
                "pyramid must list grids, each n or (rows, columns), such as (1, 2, 4) or "
                f"[1, (3, 1)]; got {self.pyramid!r}."
            )
        return grids

    @property
    def _n_features_out(self) -> int:
        return int(sum(map(math.prod, self._grids())) * self._cell_length())

    def _checked(self, item: Any) -> Descriptors:
        """Refuse while sampling what would otherwise fail only after the codebook is fitted."""
        descriptors = as_descriptors(item)
        check_finite(descriptors.values)
        if self.pyramid is not None and len(descriptors):
            relative_positions(descriptors)
        return descriptors

    def _prepare(self) -> Callable[[Any, Singles], Doubles]:
        """A thread-safe function that writes a set's vector into a row, and returns Σγ by word."""
        self._check_settings()
        rule = self._rule()

        def encode(item: Any, out: Singles) -> Doubles:
            descriptors = as_descriptors(item)
            if not len(descriptors):
                out[:] = 0
                return np.zeros(len(self.codebook_.part))
            rows = self._cell_rows(out)
            totals = self._pool(descriptors, rule, self._cells(descriptors), len(rows))
            self._write(totals, rows)
            normalize_cells(rows, self.power, self.normalize)
            return np.asarray(totals.mass.sum(axis=0))

        return encode

    def _contributions(self, descriptors: Descriptors, credits: Doubles) -> Doubles:
        """Share each number's credit among the descriptors, by what each added to that number."""
        if not len(descriptors):
            return np.zeros(0)
        rule, cells, rows = self._rule(), self._cells(descriptors), self._cell_rows(credits)
        totals = self._pool(descriptors, rule, cells, len(rows))
        of_mass, of_moments = self._blocks(rows)
        expected = self._expected_weights()
        mass_gains = per_unit(of_mass.sum(axis=1), self._pooled_weights(totals))
        moment_gains = per_unit(of_moments, totals.moments)
        earned = share_back(descriptors.values, rule, cells, mass_gains, moment_gains)
        return np.asarray(earned - (mass_gains @ expected)[cells].sum(axis=1))

    def _cell_rows(self, vector: Array) -> Array:
        return vector.reshape(-1, self._cell_length())

    def _cells(self, descriptors: Descriptors) -> Indices:
        if self.pyramid is None:
            return np.zeros((len(descriptors), 1), np.int64)
        return pyramid_cells(relative_positions(descriptors), self._grids())

    def _pool(self, descriptors: Descriptors, rule: Rule, cells: Indices, n_cells: int) -> Totals:
        return pool(descriptors.values, rule, self._order, self.pooling == "max", cells, n_cells)

    def _divisors(self, totals: Totals) -> Doubles:
        """A column: each cell's number of descriptors under average pooling, otherwise 1."""
        sizes = totals.sizes if self.pooling == "average" else np.ones_like(totals.sizes)
        return np.maximum(sizes, 1.0)[:, None]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.target_tags.required = self.metric == "local"
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags
