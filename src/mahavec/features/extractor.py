"""The base of all extractors, and the lazy sequence of descriptor sets that they return."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

from mahavec.core.arrays import Array, Float32Array, Indices
from mahavec.features.bands import MOST_BYTES_AT_ONCE
from mahavec.features.descriptors import Descriptors, as_descriptors
from mahavec.io.pixels import ImageLike, image_list, load_pixels
from mahavec.runtime.devices import BATCH, device_of, torch_device, uses_torch
from mahavec.runtime.executor import Executor
from mahavec.runtime.steps import Step, run_step
from mahavec.runtime.threads import map_batches

_BYTES_A_DESCRIPTOR = 512  # SIFT's, which are the longest on a grid.


class Extractor(TransformerMixin, BaseEstimator, ABC, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """The base class of what turns an image into a set of local descriptors.

    Subclass it and write `describe`. An extractor learns nothing. As in scikit-learn, `__init__`
    keeps each of its arguments under the same name, and does nothing else. Threads share one
    extractor, so `describe` must not change it. A parameter named `device` is taken for a torch
    device, and one named `batch_size` sets how many images `describe_batch` gets.

    See Also
    --------
    Encoder : The step that follows.

    Examples
    --------
    >>> import numpy as np
    >>> import mahavec as mv
    >>> class Slopes(mv.Extractor):
    ...     def describe(self, pixels):
    ...         down, across = np.gradient(np.atleast_3d(pixels).mean(axis=2))
    ...         return np.column_stack([down.ravel(), across.ravel()])
    >>> Slopes().transform([np.eye(20)])[0].values.shape
    (400, 2)
    """

    @abstractmethod
    def describe(self, pixels: Float32Array) -> Descriptors | Array:
        """Compute the descriptors of one image.

        Parameters
        ----------
        pixels : float32 array of shape (height, width) or (height, width, channels)
            The image or tile, with black at 0 and white at 1.

        Returns
        -------
        Descriptors, or an array of shape (T, d)
            T may differ from image to image, and may be 0. Pyramids and evidence maps need the
            positions that `Descriptors` holds.
        """

    def describe_batch(self, images: Sequence[Float32Array]) -> Sequence[Descriptors | Array]:
        """Describe several images. Override it where that is quicker than one at a time.

        Parameters
        ----------
        images : list of arrays
            Each as `describe` takes it. Other branches share them, so they must not be changed.

        Returns
        -------
        list
            What `describe` gives for each image.
        """
        return [self.describe(pixels.copy()) for pixels in images]

    def patch_sides(self, shape: Sequence[int]) -> Indices | None:
        """Say which patches an image of some size will have, if its size alone decides that.

        Parameters
        ----------
        shape : (height, width)
            The size of the image.

        Returns
        -------
        array of shape (T,) or None
            The side of each descriptor's square patch, in pixels. None if it is not known.
        """
        return None

    def check_settings(self) -> None:
        """Raise ValueError for a wrong parameter. It is called before any image is read."""

    def fit(self, images: Any, y: Any = None) -> Self:
        """Check the settings. There is nothing to learn.

        Parameters
        ----------
        images, y : ignored
            A `Pipeline` passes them.

        Returns
        -------
        self
        """
        self.check_settings()
        return self

    def transform(self, images: Any) -> "DescriptorSets":
        """Give the descriptors of each image, without computing any yet.

        Parameters
        ----------
        images : sequence of paths or arrays
            The images.

        Returns
        -------
        DescriptorSets
            A lazy sequence of `Descriptors`.
        """
        self.check_settings()
        return DescriptorSets(own := copy(self), image_list(images), DescribeWith(own))

    def set_output(self, *, transform: str | None = None) -> Self:
        """Do nothing, since sets of descriptors make no table. A `Pipeline` asks every step.

        Parameters
        ----------
        transform : ignored
            The kind of table.

        Returns
        -------
        self
        """
        return self

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Name the one thing that an image becomes: its set of descriptors.

        Parameters
        ----------
        input_features : ignored
            A `Pipeline` passes it.

        Returns
        -------
        array of one str
        """
        return np.array([type(self).__name__.lower()], object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.two_d_array = False
        return tags


class DescribeWith(Step):
    """Pixels to a list with one set of descriptors: the extractor's."""

    def __init__(self, extractor: Extractor) -> None:
        self._extractor, self.on_device = extractor, uses_torch(device_of(extractor))
        self.batch_size = getattr(extractor, "batch_size", None) or (BATCH if self.on_device else 1)

    def prepare(self, executor: Executor) -> None:
        if self.on_device:
            torch_device(device_of(self._extractor))

    def working_bytes(self, area: float) -> float:
        sides = self._extractor.patch_sides((round(area**0.5),) * 2)
        return 0 if sides is None else min(_BYTES_A_DESCRIPTOR * len(sides), MOST_BYTES_AT_ONCE)

    def apply(
        self, values: Sequence[Float32Array], numbers: Sequence[int]
    ) -> list[list[Descriptors]]:
        found = self._extractor.describe_batch(values)
        return [[self._checked(*pair)] for pair in zip(found, values, strict=True)]

    def _checked(self, item: Any, pixels: Float32Array) -> Descriptors:
        name = f"{type(self._extractor).__name__}.describe"
        if item is None or isinstance(item, tuple):
            raise ValueError(f"{name} must return one T×d array, even if T is 0; got {item!r:.40}.")
        found = as_descriptors(item, on_device=True, in_bands=True, made_by=name)
        if len(found) and found.xy is not None and np.shape(found.xy) != (len(found), 2):
            raise ValueError(
                f"{name} must give an (x, y) for each of its {len(found)} descriptors."
            )
        return found if found.image_shape else replace(found, image_shape=pixels.shape[:2])


class DescriptorSets(Sequence[Descriptors]):
    """What `Extractor.transform` returns: it computes descriptors when asked, and keeps none.

    It can be indexed as an array is, so scikit-learn's splitters do not load it whole.

    Attributes
    ----------
    extractor : Extractor
        A copy of the extractor, as it was when this was made.
    images : list
        The paths or arrays.
    shape : (n_images,)
    """

    def __init__(self, extractor: Extractor, images: list[ImageLike], step: Step) -> None:
        self.extractor, self.images, self._step = extractor, images, step

    @property
    def shape(self) -> tuple[int]:
        return (len(self),)

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, tuple) and key[1:] == (...,):
            key = key[0]
        if isinstance(key, int | np.integer):
            return self._compute([self.images[int(key)]])[0]
        images = [self.images[index] for index in np.arange(len(self))[key]]
        return DescriptorSets(self.extractor, images, self._step)

    def __iter__(self) -> Iterator[Descriptors]:
        return map_batches(self._compute, self.images, self._step.batch_size)

    def _compute(self, images: Sequence[ImageLike]) -> list[Descriptors]:
        described = run_step(self._prepared, list(map(load_pixels, images)), range(len(images)))
        return [as_descriptors(one) for (one,) in described]

    @cached_property
    def _prepared(self) -> Step:
        (step := copy(self._step)).prepare(Executor.create())
        return step

    def __reduce__(self) -> tuple[Any, ...]:
        return DescriptorSets, (self.extractor, self.images, self._step)

    def __repr__(self) -> str:
        return f"<{len(self)} lazy descriptor sets of {self.extractor!r}>"
