"""Where an image departs from the good ones."""

from dataclasses import dataclass

import numpy as np

from mahavec.core.arrays import Float32Array, Float64Array
from mahavec.heads.departure import DepartureHead
from mahavec.io.pixels import ImageLike, name_of
from mahavec.models.explanation import in_this_process, region_of
from mahavec.models.fitted import FittedModel
from mahavec.preprocessing.inspection import refusal
from mahavec.preprocessing.requests import requests_for
from mahavec.runtime.diagnostics import summarised
from mahavec.runtime.executor import Executor


@dataclass(frozen=True, eq=False, repr=False)
class AnomalyMap:
    """Where an image departs from a detector's good images.

    Attributes
    ----------
    novelty : float
        The image's, as `assess` gives it.
    threshold : float
        A higher novelty is unusual.
    heatmap : array of shape (height, width)
        The distance of each place from the nearest good one, in the units of `novelty`, which is
        about the mean of its highest hundredth. It is 0 in tiles that the mask leaves out.
    pixels : array
        The image as the detector saw it, which may be scaled down; or a whole scan's overview.
    """

    novelty: float
    threshold: float
    heatmap: Float64Array
    pixels: Float32Array

    def __repr__(self) -> str:
        return f"<AnomalyMap: novelty {self.novelty:.3f}, threshold {self.threshold:.3f}>"


def map_of(
    model: FittedModel[DepartureHead], image: ImageLike, rate: float, executor: Executor
) -> tuple[AnomalyMap, list[str]]:
    """The map, and any remarks for the user."""
    pixels, scale = model.preprocessor.overview(image)
    heatmap, novelty, steps = np.zeros(pixels.shape[:2]), 0.0, [model.head.distances(model)]
    with model.tiles(
        requests_for([image]), steps, in_this_process(executor), "Explaining"
    ) as tiles:
        for tile, found in tiles:
            if isinstance(found, Exception):
                raise refusal(found, image, 0)
            novelty, region = (
                max(novelty, model.head.novelty(found)),
                region_of(heatmap, tile.box, scale),
            )
            np.maximum(region, model.head.heatmap(found, region.shape), out=region)
    remarks = summarised([(name_of(image, 0), tile.remarks)])
    return AnomalyMap(novelty, model.head.threshold(rate), heatmap, pixels), remarks
