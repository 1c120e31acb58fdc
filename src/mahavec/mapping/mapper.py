"""From a model of any kind and a scan to its map."""

import math
from collections.abc import Sequence
from copy import copy
from pathlib import Path
from typing import Any

import numpy as np

from mahavec.core.checks import check_flag, check_number
from mahavec.datasets.painted_sizes import check_painted_size
from mahavec.embedding.estimator import fit_of, idle_warnings, side_of_crops, state_of
from mahavec.exceptions import warn
from mahavec.io.pixels import ImageLike, image_list, is_path, name_of
from mahavec.io.raster import ImageSource
from mahavec.mapping.checked_points import AreaTally, Point, read_points
from mahavec.mapping.fine_map import ReadTiles
from mahavec.mapping.map_layer import Layer
from mahavec.mapping.pixel_maps import of_defects, of_pixel_classes
from mahavec.mapping.scan_map import ScanMap
from mahavec.mapping.tile_maps import of_tile_classes
from mahavec.models.anomaly_detector import AnomalyDetector
from mahavec.models.classifier import ImageClassifier
from mahavec.models.fitted import check_has_head, warnings_for
from mahavec.models.pixel_classifier import PixelClassifier
from mahavec.preprocessing.display import DisplayedImage
from mahavec.runtime.diagnostics import summarised
from mahavec.runtime.files import PathLike

_OVERVIEW_SIDE = 1024


def map_scan(
    model: PixelClassifier | ImageClassifier | AnomalyDetector,
    scan: ImageLike,
    *,
    unsure_below: float | None = None,
    mark_unusual: bool = False,
    trim: bool = True,
    whole: bool = False,
    checked: PathLike | None = None,
) -> ScanMap:
    """Find where each class lies in a scan, and how much of it there is.

    Only the specimen is mapped: what the model's mask file marks, or else all but the background,
    unscanned areas and pen marks. A pixel classifier and a detector map single pixels. An image
    classifier maps tiles, whose scores are averaged where they overlap, so its `overlap` makes the
    map finer. A model that was fitted on whole images reads a scan in tiles of their usual size,
    unless its `tile` is set.

    Parameters
    ----------
    model : PixelClassifier, ImageClassifier or AnomalyDetector
        A fitted model. A detector maps the classes "usual" and "unusual", and finds the defects.
    scan : path or array
        One image, of any size.
    unsure_below : float or None, default=None
        Give a class "unsure" to the places whose likeliest class has a lower probability.
    mark_unusual : bool, default=False
        Give a class "unusual" to the places that are unlike every class, by an image
        classifier's `false_alarms`.
    trim : bool, default=True
        Cut the map back to the specimen's outline. Otherwise a tile at its edge counts whole.
    whole : bool, default=False
        Map all of the scan, whatever its background or the model's `mask`.
    checked : path or None, default=None
        A table of points that were drawn at random, with the columns `image`, `x`, `y` and `label`.
        Those on this scan correct its shares, and give them an interval.

    Returns
    -------
    ScanMap
        A damaged tile is left out of it, with a warning.

    Examples
    --------
    >>> import numpy as np
    >>> import mahavec as mv
    >>> rng = np.random.default_rng(0)
    >>> smooth, rough = rng.normal(0.5, 0.01, (6, 64, 64)), rng.normal(0.5, 0.1, (6, 64, 64))
    >>> model = mv.ImageClassifier(random_state=0).fit([*smooth, *rough], ["a"] * 6 + ["b"] * 6)
    >>> found = mv.map_scan(model, np.hstack([smooth[0], rough[0], rough[1]]))
    >>> found.labels, found.areas.tolist()
    (['a', 'b'], [4096, 8192])
    """
    points = {} if checked is None else read_points(Path(checked))
    return map_with_points(model, scan, points, unsure_below, mark_unusual, trim, whole)


def map_with_points(
    model: Any,
    scan: ImageLike,
    points: dict[Path, list[Point]],
    unsure_below: float | None = None,
    mark_unusual: bool = False,
    trim: bool = True,
    whole: bool = False,
) -> ScanMap:
    (scan,) = image_list([scan])
    for name, flag in (("mark_unusual", mark_unusual), ("trim", trim), ("whole", whole)):
        check_flag(name, flag)
    if unsure_below is not None:
        check_number("unsure_below", unsure_below, most=1)
    if points and (unsure_below is not None or mark_unusual):
        raise ValueError(
            "Checked points correct the true classes. Drop `unsure_below` and `mark_unusual`."
        )
    own, tiles = points.get(Path(str(scan)).resolve(), []) if is_path(scan) else [], ReadTiles(scan)
    if isinstance(model, PixelClassifier):
        if mark_unusual:
            raise ValueError("A pixel classifier marks nothing as unusual. Use `unsure_below`.")
        warn(*idle_warnings(model))
        source = state_of(model).preprocessor.open(scan)
        layer = of_pixel_classes(model, source, tiles, unsure_below, trim, whole)
    else:
        _check_can_map(model, unsure_below)
        source = state_of(tiled := _with_tiles(model)).preprocessor.open(scan)
        model = model if _is_one_part(model, source) else tiled
        warn(*warnings_for(model))
        if state_of(model).head.has_classes:
            layer = of_tile_classes(model, source, tiles, unsure_below, mark_unusual, trim, whole)
        else:
            layer = of_defects(model, source, tiles, trim, whole)
    return _scan_map(model, source, tiles, layer, own)


def map_as_predicted(detector: AnomalyDetector, image: ImageLike) -> ScanMap:
    """In the very tiles by which `assess` has judged the image."""
    source, tiles = state_of(detector).preprocessor.open(image), ReadTiles(image)
    layer = of_defects(detector, source, tiles, trim=False, whole=detector.mask is None)
    return _scan_map(detector, source, tiles, layer, [])


def _scan_map(
    model: Any, source: ImageSource, tiles: ReadTiles, layer: Layer, points: Sequence[Point]
) -> ScanMap:
    name, (height, width) = name_of(tiles.scan, 0), source.shape[:2]
    problems = [f"A part is not mapped: {text}" for text in dict.fromkeys(map(str, tiles.errors))]
    warn(*summarised([(name, tiles.remarks)]), *problems)
    for file in {point.file for point in points if point.file}:
        check_painted_size(file, Path(name), source.shape)
    if not all(0 <= x < width and 0 <= y < height for x, y, *_ in points):
        raise ValueError(
            f"A checked point lies outside {name}, which is {width}×{height}. Check the points of "
            "this very image."
        )
    codes = np.array([layer.cells.at(layer.codes, [x], [y]).item() for x, y, *_ in points], int)
    areas, given = layer.totals[: len(layer.labels)], [each.label for each in points]
    overview = DisplayedImage(source.overview, state_of(model).preprocessor, _OVERVIEW_SIDE).whole()
    tally = AreaTally.of(layer.labels, areas, codes, given)
    return ScanMap(source.pixel_size, problems, name, layer, source.aspect, overview, tally)


def _check_can_map(model: Any, unsure_below: float | None) -> None:
    check_has_head(model)
    if not (fitted := fit_of(model).state).head.can_map:
        raise ValueError(
            "A map gives each place one class, and this model gives a number or several labels. "
            "For those of each tile, use 'mahavec predict', or in Python the model's assess."
        )
    if fitted.preprocessor.conditions.object_side:
        raise ValueError("This model classifies objects, and makes no map. Use 'mahavec count'.")
    if unsure_below is not None:
        fitted.head.check_has_classes("unsure_below")
        if not fitted.head.is_calibrated:
            warn("This model is not calibrated, so `unsure_below` is no true probability.")


def _is_one_part(model: Any, source: ImageSource) -> bool:
    """A detector of whole images sees one that is no larger than its good ones whole.

    If it knows what belongs in each place, it sees any image whole, as `assess` does.
    """
    if not isinstance(model, AnomalyDetector) or model.tile or model.mask or model.overlap:
        return False
    reading = state_of(model).preprocessor
    area = math.prod(reading.sides_of(source.box, source.pixel_size))
    return state_of(model).head.judges_places or reading.conditions.field_factor(area) >= 1


def _with_tiles(model: Any) -> Any:
    """The model, or a copy that has tiles."""
    if model.tile is not None or (fitted := fit_of(model).state).preprocessor.tile is not None:
        return model
    if (side := side_of_crops(fitted)) is None:
        raise ValueError(
            "This model does not record the size of its training images. Set `tile` to their "
            "side, in pixels."
        )
    return copy(model).set_params(tile=side)
