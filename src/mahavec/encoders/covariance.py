"""Covariance pooling: the global metric with one word, and the whole second moment."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

from mahavec.core.arrays import Array, Float32Array, Float64Array, Indices
from mahavec.core.checks import check_choice, check_count, check_finite, check_number
from mahavec.core.evidence import per_unit
from mahavec.core.second_moments import (
    SecondMoment,
    root_gradient,
    root_vector,
    triangle,
    triangle_length,
    weights_of,
)
from mahavec.core.whitening import covariance, principal_axes, whitening
from mahavec.encoders.encoder import Encoder, check_encode_is_inherited
from mahavec.encoders.pyramid import Pyramid, cells_of, count_cells, grids_of
from mahavec.encoders.sampling import Quota, Sample
from mahavec.encoders.traits import Traits, WordEvidence
from mahavec.exceptions import idle_settings, warn
from mahavec.features.bands import parts_of
from mahavec.features.descriptors import Descriptors, as_descriptors
from mahavec.runtime.devices import full_precision, on_host, torch_device, uses_torch
from mahavec.runtime.graph_values import Value

COVARIANCE_METRICS = ("global", "euclidean")
_LEARNED = ("center_", "axes_", "mean_")
_OF_A_FIT = ("n_components", "metric", "ridge", "emphasis")
# The root of a sample's second moment is too small, unless the sample has so many for each axis.
_DESCRIPTORS_AN_AXIS = 4
_ROOT_ROUNDS = 18  # In float32, more would begin to magnify rounding.


@dataclass(repr=False, eq=False)
class CovariancePooling(Encoder):
    """The matrix square root of the descriptors' second moment: r·(r + 1)/2 numbers.

    With y = W(x − center) on the first r principal axes, an image has M = Σ y yᵀ / T. Its vector
    is the upper triangle of M^½, row by row and with √2 off the diagonal, less the training
    images' mean, at unit length. There are no words to overfit, so it needs no cross-fitting.

    Parameters
    ----------
    n_components : int, default=64
        The principal axes to keep, r. Descriptors with fewer numbers keep them all.
    metric : {"global", "euclidean"}, default="global"
        Whether W also whitens along those axes.
    ridge : float, default=0.05
        Added to the global metric's covariance, as a share of its largest eigenvalue.
    emphasis : float, default=0.0
        Weigh each descriptor in M by ‖y‖ to this power, at most 16. Those that are far from the
        usual then count most, so that a small defect or cell is not lost in the mean.
    pyramid : list of grids or None, default=None
        Pool each cell of each grid apart. A grid is n, for n×n, or (rows, columns). Each cell is
        scaled to unit length, and then the whole vector.
    max_samples : int, default=200_000
        The most descriptors to learn the axes and the mean from. If that leaves an image fewer
        than four for each axis, they come from a random part of the images.
    device : str, default="cpu"
        Where the second moments are summed, such as "cuda". Any other than "cpu" needs the extra
        `deep`.
    random_state : int, RandomState or None, default=None
        Seeds the sample. The result does not depend on `n_jobs`.
    n_jobs : int or None, default=None
        The number of cores to use, BLAS included. None means all.

    Attributes
    ----------
    center_ : array of shape (d,)
        The mean descriptor.
    axes_ : array of shape (r, d)
        W: the principal axes as rows, each divided by its ridged deviation under the global metric.
    mean_ : array of shape (r·(r + 1)/2,)
        The training images' mean root.

    References
    ----------
    - Wang, Xie, Zuo, Zhang and Li, "Deep CNNs Meet Global Covariance Pooling: Better
      Representation and Generalization", arXiv:1904.06836.

    Examples
    --------
    >>> import numpy as np
    >>> import mahavec as mv
    >>> sets = np.random.default_rng(0).random((3, 500, 16))
    >>> mv.CovariancePooling(8).fit_transform(sets).shape
    (3, 36)
    """

    n_components: int = 64
    _: KW_ONLY
    metric: str = "global"
    ridge: float = 0.05
    emphasis: float = 0.0
    pyramid: Pyramid | None = None
    max_samples: int = 200_000
    device: str = "cpu"
    random_state: Any = None
    n_jobs: int | None = None

    def check_settings(self) -> None:
        check_encode_is_inherited(self, CovariancePooling)
        check_count("n_components", self.n_components)
        check_count("max_samples", self.max_samples, least=2)
        if self.metric == "local":
            raise ValueError(
                "Covariance pooling has no words, so it has no local metric. Set `metric` to "
                "global, or choose another `encoding`."
            )
        check_choice("metric", self.metric, COVARIANCE_METRICS)
        check_number("ridge", self.ridge)
        check_number("emphasis", self.emphasis, most=16)
        grids_of(self.pyramid)

    def learn(self, descriptors: Array, labels: Array | None, rng: np.random.Generator) -> None:
        # The mean stays at zero here, since only `fit` knows which descriptors share an image.
        check_finite(descriptors)
        if not len(descriptors) or (descriptors == descriptors[0]).all():
            raise ValueError(
                "There are no descriptors to learn from, or all are alike. Check that the images "
                "are not blank, or too small."
            )
        with self._executor().threads() as thread_map:
            scatter, is_global = covariance(descriptors, thread_map), self.metric == "global"
            axes = whitening(scatter, self.ridge) if is_global else principal_axes(scatter)[1]
        center, axes = descriptors.mean(axis=0, dtype=np.float64), axes[: self.n_components].copy()
        mean = np.zeros(triangle_length(len(axes)))
        self.set_state({"center_": center, "axes_": axes, "mean_": mean})

    def encode(self, descriptors: Descriptors) -> Array:
        return np.asarray(self.encode_batch([descriptors])[0][0])

    def encode_batch(self, sets: Sequence[Any]) -> tuple[Float32Array, Float64Array]:
        vectors = np.zeros((len(sets), self._n_features_out), np.float32)
        offsets, on_device = np.zeros((len(sets), len(self.center_))), uses_torch(self.device)
        for index, item in enumerate(sets):
            if len(found := as_descriptors(item, on_device, in_bands=True)):
                cells, offsets[index] = self._cells(found, on_device)
                roots = np.array([_unit(self._centred_root(cell)) for cell in cells])
                vectors[index] = _unit(roots.ravel())
        return vectors, offsets

    def explain(self, descriptors: Descriptors, credits: Float64Array) -> Float64Array:
        if not len(found := as_descriptors(descriptors, in_bands=True)):
            return np.zeros(0)
        (cells, _), earned = self._cells(found, on_device=False), np.zeros(len(found))
        roots = np.array([self._centred_root(cell) for cell in cells])
        gains = per_unit(credits.reshape(roots.shape), roots)
        gradients = list(map(root_gradient, cells, gains))
        for n, rows, y in self._by_cell(found, self._projected):
            own = ((y @ gradients[n]) * y).sum(axis=1) - gains[n] @ self.mean_
            earned[rows] += own * weights_of(y, cells[n].emphasis) / (cells[n].mass or 1)
        return earned

    def vector_length(self, descriptor_length: int | None = None) -> int | None:
        if hasattr(self, "axes_"):
            return self._n_features_out
        if descriptor_length is None:
            return None
        rank = min(self.n_components, descriptor_length)
        return count_cells(self.pyramid) * triangle_length(rank)

    def get_state(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _LEARNED}

    def set_state(self, state: dict[str, Any]) -> None:
        center, axes, mean = (np.asarray(state[name], np.float64) for name in _LEARNED)
        if axes.shape[1:] != center.shape or mean.shape != (triangle_length(len(axes)),):
            raise ValueError("the axes of a covariance do not fit its centre and its mean")
        if not all(np.isfinite(each).all() for each in (center, axes, mean)):
            raise ValueError("a covariance holds NaN or infinity")
        self.center_, self.axes_, self.mean_ = center, axes, mean
        self._fitted_with = {name: getattr(self, name) for name in _OF_A_FIT}

    def _traits(self) -> Traits:
        return Traits(
            Quota(self.max_samples, _DESCRIPTORS_AN_AXIS * self.n_components),
            can_overfit=False,
            safe_sample_size=0 if type(self).learn is CovariancePooling.learn else math.inf,
            needs_example=False,
            is_always_exact=True,
            signature=_mean_descriptor,
            signature_length=len(getattr(self, "center_", ())),
            word_evidence=self._word_evidence,
            in_graph=None if self.pyramid else self._in_graph,
        )

    def _in_graph(self, values: Value) -> tuple[Value, Value]:
        """The root comes from Newton and Schulz's iteration, which needs only products."""
        y, identity = (values - self.center_) @ self.axes_.T, np.eye(len(self.axes_))
        squares = (y**2).reduce("Sum", 1, keep=True)
        weights = (squares / squares.reduce("Max")) ** (self._fitted_with["emphasis"] / 2)
        moment = (y * weights).transpose(1, 0) @ y / weights.reduce("Sum")
        trace = (moment * identity).reduce("Sum")
        root, inverse = moment / trace, y.like(identity)
        for _ in range(_ROOT_ROUNDS):
            step = 1.5 * identity - 0.5 * (inverse @ root)
            root, inverse = root @ step, step @ inverse
        rows, columns, gains = triangle(len(identity))
        vector = root.reshape(-1).take(rows * len(identity) + columns) * trace**0.5 * gains
        length = (values**2).reduce("Sum", 1).reduce("Mean").maximum(self.center_ @ self.center_)
        return (vector - self.mean_).unit(), (values.reduce("Mean", 0) - self.center_) / length**0.5

    def _word_evidence(self, descriptors: Descriptors, credits: Float64Array) -> WordEvidence:
        """It counts as one word, to which the descriptor that adds most is the nearest."""
        shares = self.explain(descriptors, credits)
        return WordEvidence(shares.sum(keepdims=True), np.zeros(len(shares), np.int64), -shares)

    def _fit_sample(self, sample: Sample, labels: Array | None) -> Self:
        self.learn(sample.values, None, np.random.default_rng(sample.seed))
        by_image = np.split(sample.values, np.flatnonzero(np.diff(sample.owners)) + 1)
        with self._executor().threads() as thread_map:
            self.mean_ = np.mean([*thread_map(self._root_of, by_image)], axis=0)
        return self

    def _root_of(self, values: Array) -> Float64Array:
        return root_vector(
            SecondMoment(len(self.axes_), self.emphasis).add(self._projected(values))
        )

    def _check_before_transform(self) -> None:
        self.check_settings()
        changed = [name for name, then in self._fitted_with.items() if getattr(self, name) != then]
        warn(*idle_settings(changed, "encoder"))

    @property
    def _n_features_out(self) -> int:
        return count_cells(self.pyramid) * len(self.mean_)  # The cells share the axes and the mean.

    def _projected(self, values: Array) -> Float64Array:
        return np.asarray((values - self.center_) @ self.axes_.T)

    def _projected_on_device(self, values: Any) -> Any:
        import torch

        center, axes, values = (
            torch.as_tensor(each, dtype=torch.float32, device=str(self.device))
            for each in (self.center_, self.axes_, values)
        )
        return (values - center) @ axes.T

    def _by_cell(
        self, found: Descriptors, project: Callable[[Array], Array]
    ) -> Iterator[tuple[int, Indices, Array]]:
        """A cell's number, some of the rows that lie in it, and those rows projected."""
        cells = cells_of(found, self.pyramid)
        for span, values in parts_of(found.values):
            projected = project(values)
            for cell in np.unique(cells[span]):
                rows = np.flatnonzero((cells[span] == cell).any(axis=1))
                yield cell, span.start + rows, projected[rows]

    def _cells(
        self, found: Descriptors, on_device: bool
    ) -> tuple[list[SecondMoment], Float64Array]:
        """Each cell's moment, and the mean descriptor less the centre, in descriptors' lengths."""
        if found.values.shape[1] != len(self.center_):
            raise ValueError(
                f"These descriptors have {found.values.shape[1]} numbers each, but the encoder was "
                f"fitted on {len(self.center_)}. Use the same channels and the same extractor."
            )
        rank, emphasis = len(self.axes_), self._fitted_with["emphasis"]
        cells = [SecondMoment(rank, emphasis) for _ in range(count_cells(self.pyramid))]
        means, squares = list[Array](), list[float]()

        def project(values: Any) -> Any:
            means.append(on_host(values.sum(axis=0)) / len(found))
            squares.append(float(on_host((values * values).sum())) / len(found))
            return self._projected_on_device(values) if on_device else self._projected(values)

        with full_precision(torch_device(self.device)) if on_device else nullcontext():
            for cell, _, y in self._by_cell(found, project):
                cells[cell].add(y, on_host)
        length = max(sum(squares), self.center_ @ self.center_) ** 0.5
        return cells, (np.sum(means, axis=0) - self.center_) / (length or 1)

    def _centred_root(self, cell: SecondMoment) -> Float64Array:
        return root_vector(cell) - self.mean_ if cell.count else np.zeros_like(self.mean_)


def _mean_descriptor(vector: Float32Array, mean: Float64Array) -> Array:
    return mean


def _unit(vector: Float64Array) -> Float64Array:
    return np.asarray(vector / (np.linalg.norm(vector) or 1))
