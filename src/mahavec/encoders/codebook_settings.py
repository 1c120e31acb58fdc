"""The settings that every encoding on a codebook shares, and their checks."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from mahavec.core.checks import check_choice, check_count, check_flag, check_number
from mahavec.core.codebook import Codebook
from mahavec.core.learning import METRICS, CodebookPlan
from mahavec.encoders.encoder import Encoder
from mahavec.encoders.pyramid import Pyramid, grids_of

POOLINGS = ("sum", "average", "max")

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
    device : str, default="cpu"
        Where to fit and encode, such as "cuda". Any other than "cpu" needs the extra `deep`, and
        searches exactly.
    random_state : int, RandomState or None, default=None
        Seeds the sample and the first words. The result does not depend on `n_jobs`.
    n_jobs : int or None, default=None
        The number of cores to use, BLAS included. None means all.

    Attributes
    ----------
    codebook_ : Codebook
        The words, and their metrics.
    n_iter_ : int
        The most iterations that any part of the codebook took."""


@dataclass(repr=False, eq=False)
class CodebookSettings(Encoder):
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
    device: str = "cpu"
    random_state: Any = None
    n_jobs: int | None = None

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.__doc__ = cls.__doc__ and cls.__doc__.replace("{shared}", _SHARED_DOC)

    def check_settings(self) -> None:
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
        elif self.max_samples < self.n_words:
            raise ValueError(
                f"{self.n_words} words need at least as many descriptors, but max_samples is "
                f"{self.max_samples}.\nLower `n_words`, or raise max_samples."
            )
        grids_of(self.pyramid)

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
                "A given codebook brings its own metric and axes. Leave metric and n_components "
                "out, or set codebook=None to learn a new one."
            )

    def _plan(self) -> CodebookPlan:
        return CodebookPlan(
            self.n_words, self.metric, self.ridge, self.n_components, self.max_iter, self.tol
        )
