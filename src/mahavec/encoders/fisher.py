"""The Fisher vector."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np

from mahavec.core.arrays import Float32Array, Float64Array
from mahavec.core.assignment import Posteriors
from mahavec.core.blocks import Rule
from mahavec.core.checks import check_choice, check_count, check_flag
from mahavec.core.codebook import Shortlist, euclidean_codebook
from mahavec.core.full_covariance import gaussian_codebook
from mahavec.core.learning import COVARIANCES, CodebookPlan
from mahavec.core.pooling import Totals
from mahavec.encoders.codebook_encoder import CodebookEncoder


@dataclass(repr=False, eq=False)
class FisherVector(CodebookEncoder):
    """The gradient of a Gaussian mixture's log-likelihood: 2·K·r numbers.

    All K blocks Σγz/√(Tπ) come first, then all K blocks Σγ(z² − 1)/√(2Tπ), as in VLFeat.
    Average pooling divides by T in place of √T, as VLFeat and scikit-image do.

    Parameters
    ----------
    covariance : {"diag", "block", "full"}, default="diag"
        Each word's covariance. The last two need `metric="euclidean"`, and cost far more.
    block_size : int, default=8
        The side of a block; 8 is one SIFT cell. The last block may be shorter.
    weight_terms : bool, default=False
        Put the K numbers Σ(γ − π)/√(Tπ) in front.
    normalize_words : bool, default=False
        Scale each word's numbers to unit length, after the power; or to Σγ, if that is less. One
        texture that fills the image then cannot drown the others.
    {shared}

    References
    ----------
    - Perronnin, Sánchez and Mensink, "Improving the Fisher Kernel for Large-Scale Image
      Classification", European Conference on Computer Vision, 143–156, 2010.
    - Matsuzawa, Relator, Takei, Omachi and Kato, "Mahalanobis Encodings for Visual
      Categorization", IPSJ Transactions on Computer Vision and Applications 7, 69–73, 2015.

    Examples
    --------
    >>> import numpy as np
    >>> import mahavec as mv
    >>> sets = np.random.default_rng(0).random((3, 500, 16))
    >>> mv.FisherVector(4, metric="global", random_state=0).fit_transform(sets).shape
    (3, 128)
    """

    _: KW_ONLY
    covariance: str = "diag"
    block_size: int = 8
    weight_terms: bool = False
    normalize_words: bool = False

    _order = 2

    @classmethod
    def from_mixture(cls, priors: Any, means: Any, variances: Any, **settings: Any) -> Self:
        """Return a fitted encoder on someone else's mixture, which `clone` and `fit` keep.

        Parameters
        ----------
        priors : array of shape (K,)
            scikit-learn's `weights_`.
        means : array of shape (K, d)
            Its `means_`. Transpose VLFeat's MATLAB results.
        variances : array of shape (K, d), or (K,) if spherical, or (K, d, d) if full
            Its `covariances_`.
        **settings : dict
            They go to the constructor.

        Returns
        -------
        FisherVector
        """
        priors, means, variances = (np.array(a, np.float64) for a in (priors, means, variances))
        priors = priors.ravel()
        shapes = (means.shape[:1], means.shape, means.shape + means.shape[1:])
        if (
            means.ndim != 2
            or not means.size
            or priors.shape != shapes[0]
            or variances.shape not in shapes
        ):
            raise ValueError(
                "Expected K priors, K×d means and K×d variances (or K, or K×d×d); got shapes "
                f"{priors.shape}, {means.shape} and {variances.shape}.\n"
                "Transpose MATLAB's d×K arrays, and repeat a tied covariance for each word."
            )
        center = means.mean(axis=0)
        if variances.ndim == 3:
            if not np.isfinite(variances).all() or np.linalg.eigvalsh(variances).min() <= 0:
                raise ValueError("The covariances must be positive definite. Add a ridge to them.")
            codebook = gaussian_codebook(priors, means - center, variances, means.shape[1])
            settings = {"covariance": "full", **settings}
        else:
            variances = np.broadcast_to(variances.reshape(len(means), -1), means.shape)
            codebook = euclidean_codebook(means - center, variances, priors)
        return cls._from_codebook(replace(codebook, center=center), settings)

    def check_settings(self) -> None:
        super().check_settings()
        check_choice("covariance", self.covariance, COVARIANCES)
        check_count("block_size", self.block_size)
        check_flag("weight_terms", self.weight_terms)
        check_flag("normalize_words", self.normalize_words)
        if self.covariance != "diag" and self.metric != "euclidean":
            raise ValueError(
                f"A {self.covariance} covariance gives each word a metric of its own, so the "
                f"{self.metric} metric has no meaning with it.\nThe choices are covariance diag "
                "with the metric euclidean, global or local; and block or full with euclidean."
            )

    def _plan(self) -> CodebookPlan:
        return replace(
            super()._plan(),
            covariance=self.covariance,
            block_size=self.block_size,
            exact=self.exact,
        )

    def _is_fragile(self) -> bool:
        return bool(self.normalize_words) or super()._is_fragile()

    def _rule_with(self, shortlist: Shortlist | None) -> Rule:
        return Posteriors(self.codebook_, shortlist)

    def _has_weights(self) -> bool:
        return bool(self.weight_terms)

    def _expected_weights(self) -> Float64Array:
        return self.codebook_.priors

    def _pooled_weights(self, totals: Totals) -> Float64Array:
        priors = self.codebook_.priors
        if self.pooling != "max":
            return totals.mass - totals.sizes[:, None] * priors
        above, below = totals.highest - priors, totals.lowest - priors
        return np.where(above >= -below, above, below)

    def _write(self, totals: Totals, out: Float32Array) -> None:
        sizes = totals.sizes[:, None]
        divisors = np.maximum(sizes if self.pooling == "average" else np.sqrt(sizes), 1)
        scales = (sizes > 0) / (divisors * np.sqrt(self.codebook_.priors))
        weights, moments = self._blocks(out)
        weights[:] = (self._pooled_weights(totals) * scales)[:, None]
        per_moment = scales[:, None, :, None] * np.sqrt([1, 0.5])[:, None, None]
        np.multiply(totals.moments, per_moment, out=moments)
        if self.normalize_words:
            squares = (np.abs(moments) ** (2 * self.power)).sum(axis=(1, 3), dtype=np.float64)
            squares += (np.abs(weights) ** (2 * self.power)).sum(axis=1)
            wanted = np.minimum(totals.mass, 1) / np.sqrt(np.where(squares > 0, squares, 1))
            gains = (wanted ** (1 / self.power)).astype(np.float32)[:, None]
            weights *= gains
            moments *= gains[..., None]
