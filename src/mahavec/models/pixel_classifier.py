"""The estimator that learns from strokes, and gives each pixel a class."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, Self

import numpy as np

from mahavec.core.arrays import Array, Float32Array
from mahavec.core.checks import check_ordered
from mahavec.datasets.dataset import Dataset
from mahavec.datasets.marks import Marks, as_marks
from mahavec.embedding.embedding import remarks_on
from mahavec.embedding.estimator import (
    ImageEstimator,
    executor_of,
    idle_warnings,
    set_state,
    state_of,
)
from mahavec.embedding.resolving import with_method
from mahavec.exceptions import warn
from mahavec.io.pixels import image_list, is_path, name_of
from mahavec.io.raster import Box
from mahavec.models.pixel_model import PixelModel
from mahavec.models.pixel_training import PixelTraining
from mahavec.preprocessing.blending import Band, blended
from mahavec.preprocessing.inspection import refusal
from mahavec.preprocessing.requests import requests_for
from mahavec.preprocessing.tiles import TileResult


@dataclass(repr=False, eq=False)
class PixelClassifier(ImageEstimator[PixelModel]):
    """Learns from a few strokes, points or outlines, and gives each pixel of an image a class.

    A logistic regression weighs a network's patch tokens beside simple filters, and its answers are
    smoothed along the image's edges. Images of any size are read in tiles that are blended. So
    here `tile` is 280 unless it is given, `overlap` is at least a tenth of that, and "auto" scales
    nothing down. Without `tile`, `max_side` shrinks every image as it would the usual training one.

    Parameters
    ----------
    method : {"deep", "fast"} or None, default=None
        "fast" has the filters alone, and needs no network. None is "deep", or with a warning
        "fast" if the network is neither here nor can be downloaded.
    {shared}

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
        The marks' numbers, or their names.

    See Also
    --------
    evaluate_pixels : How well it does on marks that it has not seen.
    map_scan : The areas of its classes, in a scan of any size.

    Examples
    --------
    >>> import numpy as np
    >>> import mahavec as mv
    >>> image = np.random.default_rng(0).normal(0.5, [0.01] * 40 + [0.1] * 40, (60, 80))
    >>> marks = np.zeros((60, 80), int)
    >>> marks[10:50, 15], marks[10:50, 65] = 1, 2
    >>> model = mv.PixelClassifier("fast", random_state=0).fit([image], [marks])
    >>> model.predict([image])[0][30, [5, 30, 50, 75]].tolist()
    [1, 1, 2, 2]
    """

    method: str | None = None

    def fit(self, images: Any, marks: Any, *, skip_broken: bool = False) -> Self:
        """Learn from the marked pixels.

        Parameters
        ----------
        images : sequence of paths or arrays
            Of any size, and with any channels.
        marks : sequence of arrays or paths
            For each image, an integer image of its shape in which 0 is not marked. Or a file: such
            a label image, GeoJSON, XML or a ROI set, with areas, lines or points. Or None.
        skip_broken : bool, default=False
            Leave out the images that cannot be read, with a warning.

        Returns
        -------
        self
        """
        fit_pixels(self, *marked_data(images, marks, None), skip_broken, near_copies=True)
        return self

    @property
    def classes_(self) -> Array:
        return state_of(self).head.classes

    def predict(self, images: Any) -> list[Array]:
        """Give each pixel its likeliest class.

        Parameters
        ----------
        images : sequence of paths or arrays
            For one that is too large for the memory, use `map_scan`.

        Returns
        -------
        list of arrays of shape (height, width)
            They hold the marks' numbers; or for named classes their places in `classes_`, from 1.
            Tiles that `mask` skips have 0.
        """
        classes = self.classes_
        values = classes if classes.dtype.kind == "i" else np.arange(1, len(classes) + 1)
        values = values.astype(np.min_scalar_type(values.max()))
        return [
            np.vstack([values[band.values.argmax(axis=0)] * band.is_covered for band in bands])
            for bands in self._bands(images)
        ]

    def predict_proba(self, images: Any) -> list[Float32Array]:
        """Give each pixel a weight for each class. They add up to 1, but are not calibrated.

        Parameters
        ----------
        images : sequence of paths or arrays
            As for `predict`.

        Returns
        -------
        list of arrays of shape (height, width, n_classes)
        """
        return [
            np.vstack([np.moveaxis(band.values, 0, -1) for band in bands])
            for bands in self._bands(images)
        ]

    def _bands(self, images: Any) -> Iterator[Iterator[Band]]:
        model, remarks = state_of(self), []
        images = image_list(images)

        def checked(result: TileResult) -> tuple[Box, Array]:
            if result.failed:
                raise refusal(result.value, images[result.tile.image], result.tile.image)
            return result.tile.box, result.value

        with model.scored(requests_for(images), executor_of(self), "Classifying") as results:
            for first in results:
                checked(first)
                remarks.append(first.tile.remarks)
                own = map(checked, chain([first], islice(results, first.tile.total - 1)))
                yield blended(own, first.tile.image_shape, len(self.classes_))
        warn(*idle_warnings(self), *remarks_on(images, remarks))


def marked_data(images: Any, marks: Any, groups: Any) -> tuple[Dataset, list[Marks]]:
    check_ordered(images, "image")
    images = image_list(images)
    is_one = is_path(marks) or (isinstance(marks, np.ndarray) and marks.ndim == 2)
    if is_one or not np.iterable(marks) or len(marks := list(marks)) != len(images):
        raise ValueError(f"Give a list of marks, with one entry for each of {len(images)} images.")
    found = [as_marks(own, name_of(images[n], n)) for n, own in enumerate(marks)]
    return Dataset(images, ["marked"] * len(images), groups), found


def fit_pixels(
    model: PixelClassifier, data: Dataset, marks: list[Marks], skip_broken: bool, near_copies: bool
) -> PixelTraining:
    training = PixelTraining(named := with_method(model), data, marks, skip_broken, near_copies)
    warn(*training.marked.audit.remarks)
    set_state(model, training.model(), named.method)
    return training
