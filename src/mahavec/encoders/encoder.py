"""The base of all encoders."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from mahavec.core.arrays import Array, Float32Array, Float64Array
from mahavec.core.checks import check_count
from mahavec.core.learning import words_per_class
from mahavec.encoders.sampling import Quota, Sample, draw_samples, draw_seed
from mahavec.encoders.sets import Sets
from mahavec.encoders.traits import Traits
from mahavec.features.descriptors import Descriptors, as_descriptors
from mahavec.runtime.devices import BATCH, device_of, uses_torch
from mahavec.runtime.executor import Executor
from mahavec.runtime.steps import Each, Step

_MAX_SAMPLES = 200_000
_NOT_LEARNED = ("n_features_out_", "_metadata_request", "_sklearn_output_config")


class VectorsMixin(ClassNamePrefixFeaturesOutMixin, TransformerMixin):
    """A scikit-learn transformer from a sequence of anything to float32 vectors."""

    def fit_transform(self, X: Any, y: Any = None, **fit_params: Any) -> Any:
        """Fit, and then transform the same data.

        Parameters
        ----------
        X, y, **fit_params : as for `fit`
            A generator is read once.

        Returns
        -------
        float32 array of shape (n_samples, n_features)
        """
        return super().fit_transform(list(X) if isinstance(X, Iterator) else X, y, **fit_params)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


class Encoder(VectorsMixin, BaseEstimator, ABC):
    """The base class of what turns a set of descriptors into one vector.

    Subclass it and write `encode`, and also `learn` if there is something to learn. As in
    scikit-learn, `__init__` keeps each of its arguments under the same name, and does nothing
    else. Threads share one encoder, so `encode` must not change it. A parameter named
    `max_samples` limits the descriptors that `learn` gets, which are otherwise up to 200,000, and
    one named `random_state` seeds `fit`.

    Attributes
    ----------
    n_features_out_ : int
        The length of the vectors, once a subclass of your own is fitted.

    See Also
    --------
    Extractor : The step before.

    Examples
    --------
    >>> import numpy as np
    >>> import mahavec as mv
    >>> class AboveMedian(mv.Encoder):
    ...     def learn(self, descriptors, labels, rng):
    ...         self.medians_ = np.median(descriptors, axis=0)
    ...
    ...     def encode(self, descriptors):
    ...         return (descriptors.values > self.medians_).mean(axis=0)
    >>> AboveMedian().fit_transform([np.zeros((4, 2)), np.ones((4, 2))])
    array([[0., 0.],
           [1., 1.]], dtype=float32)
    """

    def learn(self, descriptors: Array, labels: Array | None, rng: np.random.Generator) -> None:
        """Learn from a sample of the training descriptors, and keep the result in attributes.

        Parameters
        ----------
        descriptors : array of shape (n, d)
            Drawn evenly over the training images.
        labels : array of shape (n,) or None
            The label of the image that each came from, if there are labels.
        rng : numpy.random.Generator
            Take any random numbers from it, so that a seed decides the model.
        """

    @abstractmethod
    def encode(self, descriptors: Descriptors) -> Array:
        """Compute the vector of one image.

        Parameters
        ----------
        descriptors : Descriptors
            The image's set. It is never empty, since an empty set gets zeros.

        Returns
        -------
        array of shape (n_features,)
            Of the same length for every image. A classifier's default C, and the weights of its
            branches, suit vectors of unit length.
        """

    def encode_batch(self, sets: Sequence[Any]) -> tuple[Float32Array, Float64Array]:
        """Encode several sets on the calling thread, and count the descriptors of each word.

        Parameters
        ----------
        sets : list of Descriptors or of arrays of shape (T, d)
            One set an image.

        Returns
        -------
        vectors : float32 array of shape (n_sets, n_features)
        counts : array of shape (n_sets, n_words)
            How many descriptors each word took. Covariance pooling gives how far the mean
            descriptor lies from the usual one, and any other encoder gives no columns.
        """
        vectors = np.zeros((len(sets), self._n_features_out), np.float32)
        for vector, descriptors in zip(vectors, map(as_descriptors, sets), strict=True):
            if len(descriptors):
                vector[:] = self._checked_vector(descriptors, len(vector))
        return vectors, np.zeros((len(sets), 0))

    def explain(self, descriptors: Descriptors, credits: Float64Array) -> Float64Array | None:
        """Share a score among the descriptors, for an evidence map.

        Parameters
        ----------
        descriptors : Descriptors
            The image's set.
        credits : array of shape (n_features,)
            What each number of its vector adds to the score.

        Returns
        -------
        array of shape (T,) or None
            What each descriptor adds, with the same sum. None if the encoder cannot tell.
        """
        return None

    def check_settings(self) -> None:
        """Raise ValueError for a wrong parameter. It is called before any image is read."""

    def vector_length(self, descriptor_length: int | None = None) -> int | None:
        """Give the length of the vectors.

        Parameters
        ----------
        descriptor_length : int or None, default=None
            Before a fit, the numbers in a descriptor.

        Returns
        -------
        int or None
            None if only a fit will show it.
        """
        return getattr(self, "n_features_out_", None)

    def get_state(self) -> dict[str, Any]:
        """Give what was learned, for a model file.

        Returns
        -------
        dict
            Every attribute that is not a parameter. A file holds arrays, numbers and text, and
            lists, tuples and dicts of them. To keep anything else, convert it here and in
            `set_state`.
        """
        unwanted = (*self.get_params(deep=False), *_NOT_LEARNED)
        return {name: value for name, value in vars(self).items() if name not in unwanted}

    def set_state(self, state: dict[str, Any]) -> None:
        """Become fitted, from a model file.

        Parameters
        ----------
        state : dict
            What `get_state` gave.
        """
        for name, value in state.items():
            setattr(self, name, value)

    def fit(self, sets: Any, y: Any = None) -> Self:
        """Draw a sample of the descriptors, and learn from it.

        Parameters
        ----------
        sets : sequence of Descriptors or of arrays of shape (T, d)
            One set an image, such as an extractor's `transform` gives.
        y : array of shape (n_sets,) or None, default=None
            Their labels. The local metric needs them.

        Returns
        -------
        self
        """
        if isinstance(sets, Sample):  # A classifier draws one sample for all its fits.
            return self._fit_sample(sets, y)
        sets = Sets(sets, self._executor())
        if not len(sets):
            raise ValueError("There are no descriptor sets to fit on. Give one for each image.")
        return self._fit_sets(sets, labels_among(y, len(sets)) if self._takes_labels() else None)

    def transform(self, sets: Any, /) -> Float32Array:
        """Encode each set.

        Parameters
        ----------
        sets : sequence of Descriptors or of arrays of shape (T, d)
            One set an image.

        Returns
        -------
        float32 array of shape (n_sets, n_features)
            An empty set gives zeros.
        """
        check_is_fitted(self)
        self._check_before_transform()
        sets = Sets(sets, executor := self._executor())
        vectors = np.empty((len(sets), self._n_features_out), np.float32)
        found = sets.apply(range(len(sets)), Encode([self]), Each(_only_vector))
        for row, vector in enumerate(executor.tracked(found, "Encoding", len(sets))):
            vectors[row] = vector
        return vectors

    @property
    def _n_features_out(self) -> int:
        return self.n_features_out_

    def _executor(self) -> Executor:
        return Executor.create(getattr(self, "n_jobs", None))

    def _check_before_transform(self) -> None:
        self.check_settings()

    def _takes_labels(self) -> bool:
        return True

    def _traits(self) -> Traits:
        total: Any = getattr(self, "max_samples", None)
        if total is not None:
            check_count("max_samples", total)
        learns = type(self).learn is not Encoder.learn and getattr(self, "codebook", None) is None
        return Traits(Quota(int(total or _MAX_SAMPLES)), can_overfit=learns)

    def _fit_sets(self, sets: Sets, labels: Array | None) -> Self:
        check_can_fit(self, labels)
        seed = draw_seed(getattr(self, "random_state", None))
        (sample,) = draw_samples(sets, [self._traits().quota], seed, with_examples=True)
        return self._fit_sample(sample, labels)

    def _fit_sample(self, sample: Sample, labels: Array | None) -> Self:
        """`labels` is indexed by the sample's owners."""
        if sample.example is None:
            raise ValueError("There are no descriptors to learn from. Use more or larger images.")
        labels = None if labels is None else labels[sample.owners]
        self.learn(sample.values.copy(), labels, np.random.default_rng(sample.seed))
        self.n_features_out_ = len(self._checked_vector(sample.example))
        return self

    def _checked_vector(self, descriptors: Descriptors, length: int | None = None) -> Array:
        # Other branches and folds share the set, and `encode` may work in place.
        own = replace(descriptors, values=descriptors.values.copy())
        vector, name = np.asarray(self.encode(own)), f"{type(self).__name__}.encode"
        if vector.ndim != 1 or vector.dtype.kind not in "biuf" or not vector.size:
            raise ValueError(
                f"{name} must return one vector of numbers; got shape {vector.shape} and type "
                f"{vector.dtype}."
            )
        if length not in (None, len(vector)):
            raise ValueError(
                f"{name} must return vectors of one length; got {len(vector)} after {length}."
            )
        if not (np.abs(vector) <= np.finfo(np.float32).max).all():
            raise ValueError(f"{name} must return finite numbers; got NaN or infinity.")
        return vector

    def __sklearn_is_fitted__(self) -> bool:
        return self.vector_length() is not None


@dataclass
class Encode(Step):
    """A set for each encoder, to a vector and the counts of the words from each."""

    encoders: Sequence[Encoder]

    def __post_init__(self) -> None:
        self.on_device = any(uses_torch(device_of(encoder)) for encoder in self.encoders)
        self.batch_size = BATCH if self.on_device else 1

    def prepare(self, executor: Executor) -> None:
        for encoder in self.encoders:
            encoder.check_settings()
            encoder.encode_batch([])  # Once, so that the threads do not all lay out the codebook.

    def apply(self, values: Sequence[Any], numbers: Sequence[int]) -> list[Any]:
        by_encoder = [
            zip(*encoder.encode_batch(sets), strict=True)
            for encoder, sets in zip(self.encoders, zip(*values, strict=True), strict=True)
        ]
        return list(zip(*by_encoder, strict=True))


def _only_vector(encoded: Sequence[tuple[Float32Array, Float64Array]]) -> Float32Array:
    return encoded[0][0]


def needs_labels(encoder: Encoder) -> bool:
    return bool(get_tags(encoder).target_tags.required)


def labels_among(y: Any, n_images: int) -> Array | None:
    """A `Pipeline` passes on any target. One with several columns holds no labels."""
    if y is None:
        return None
    target = np.asarray(y)
    if target.shape[:1] != (n_images,):
        raise ValueError(f"Give one label for each of the {n_images} images.")
    return target.ravel() if target.size == n_images else None


def traits_of(encoder: Encoder) -> Traits:
    return encoder._traits()  # noqa: SLF001 - a public method would be promised for good.


def check_can_fit(encoder: Encoder, labels: Array | None) -> None:
    encoder.check_settings()
    is_local = getattr(encoder, "metric", None) == "local"
    if labels is not None and is_local and (n_words := traits_of(encoder).n_words):
        words_per_class(n_words, len(np.unique(labels)))
    if labels is None and needs_labels(encoder):
        raise ValueError(
            f"This {type(encoder).__name__} needs a label for each image, as the local metric "
            'does. Give y to fit, or use metric="global".'
        )


def check_encode_is_inherited(encoder: Encoder, base: Any) -> None:
    """The built-in encoders do their work in `encode_batch`."""
    if type(encoder).encode is not base.encode:
        raise ValueError(
            f"{type(encoder).__name__}.encode would never be called. Override encode_batch, or "
            "subclass mahavec.Encoder."
        )
