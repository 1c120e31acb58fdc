"""Classifying a scan's tiles, and laying the answers over it."""

from copy import copy
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from mahavec.core.arrays import Array, Float64Array, Indices
from mahavec.core.checks import check_flag, check_number
from mahavec.datasets.targets import in_order
from mahavec.embedding.estimator import fit_of, side_of_crops, state_of
from mahavec.exceptions import warn
from mahavec.io.pixels import ImageLike, image_list, name_of
from mahavec.io.raster import ImageSource
from mahavec.mapping.cells import CellGrid
from mahavec.mapping.map_picture import DARK_RED, GREY, colours_for
from mahavec.mapping.scan_map import ScanMap
from mahavec.mapping.specimen import BACKGROUND, DAMAGED, SPECIMEN, Segmentation, find_specimen
from mahavec.mapping.tile_scorer import TileScorer
from mahavec.models.anomaly_detector import AnomalyDetector
from mahavec.models.classifier import ImageClassifier
from mahavec.models.fitted import check_has_head, warnings_for
from mahavec.preprocessing.display import DisplayedImage
from mahavec.preprocessing.foreground import AUTOMATIC
from mahavec.preprocessing.inspection import refusal
from mahavec.runtime.diagnostics import summarised

UNSURE, UNUSUAL, USUAL = "unsure", "unusual", "usual"
_OVERVIEW_SIDE = 1024
_UNUSUAL_BY_CHANCE = 0.1  # Ordinary scans may exceed the rate of false alarms by this share.


class _Layer(NamedTuple):
    labels: list[str]
    colours: Array
    codes: Array  # For each cell, 0 or the number of its label, from 1.
    novelty: Float64Array | None = None


def map_scan(
    model: ImageClassifier | AnomalyDetector,
    scan: ImageLike,
    *,
    unsure_below: float | None = None,
    mark_unusual: bool = False,
    trim: bool = True,
    whole: bool = False,
) -> ScanMap:
    """Find where each class lies in a scan, and how much of it there is.

    Only the specimen is mapped: what the model's mask file marks, or else all but the background,
    unscanned areas and pen marks. Where tiles overlap, their scores are averaged, so the model's
    `overlap` makes the map finer. A model that was fitted on whole images uses tiles of their usual
    size, unless its `tile` is set.

    Parameters
    ----------
    model : ImageClassifier or AnomalyDetector
        A fitted model. A detector maps the classes "usual" and "unusual", and the novelty.
    scan : path or array
        One image, of any size.
    unsure_below : float or None, default=None
        Give a class "unsure" to the places whose likeliest class has a lower probability.
    mark_unusual : bool, default=False
        Give a class "unusual" to the places that are unlike every class, by the model's
        `false_alarms`.
    trim : bool, default=True
        Cut the map back to the specimen's outline. Otherwise a tile at its edge counts whole.
    whole : bool, default=False
        Map all of the scan, whatever its background or the model's `mask`.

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
    model, (scan,) = _checked(model, unsure_below, mark_unusual), image_list([scan])
    check_flag("trim", trim)
    check_flag("whole", whole)
    reading, name = state_of(model).preprocessor, name_of(scan, 0)
    source = reading.open(scan)
    boxes, scorer = np.array(reading.all_tiles(source), np.int64), TileScorer(model, scan, source)
    parts = _parts_of(scan, source, boxes, scorer, whole)
    shares = parts.shares(SPECIMEN, boxes)
    if not len(boxes := boxes[(shares > 0) & (shares >= reading.min_foreground)]):
        raise ValueError(
            f"{name} has no foreground to map. Check it, or `mask`. To map all of it, set `whole`."
        )
    is_readable, rows, errors = scorer.score(parts.views(boxes, source.shape))
    if not is_readable.any():
        raise refusal(errors[0], scan, 0)
    problems = [f"A part is not mapped: {text}" for text in dict.fromkeys(map(str, errors))]
    warn(*summarised([(name, scorer.remarks)]), *problems)
    cells = CellGrid.of(boxes, source.shape)
    if not scorer.has_classes:
        layer = _of_novelty(cells.highest(boxes[is_readable], rows[:, -1]), model.threshold_)
    else:
        layer = _of_classes(scorer, cells, boxes[is_readable], rows, unsure_below, mark_unusual)
    is_damaged = cells.highest(boxes[~is_readable], np.ones(len(errors))) == 1
    cells, layer, reasons = _cut_to(parts, cells, layer, is_damaged, trim)
    return ScanMap(
        layer.labels,
        source.pixel_size,
        problems,
        name,
        cells,
        layer.codes.astype(np.min_scalar_type(len(layer.labels))),
        reasons,
        source.aspect,
        layer.colours,
        DisplayedImage(source.overview, reading, _OVERVIEW_SIDE).whole(),
        layer.novelty,
    )


def _checked(model: Any, unsure_below: float | None, mark_unusual: bool) -> Any:
    """The model, or a copy that has tiles. What limits its answers is said here."""
    check_has_head(model)
    if not (fitted := fit_of(model).state).head.can_map:
        raise ValueError(
            "a map gives each place one class, and this model gives a number or several labels. "
            "For those of each tile, use 'mahavec predict' or `assess`."
        )
    if fitted.preprocessor.conditions.object_side:
        raise ValueError("this model classifies objects, and makes no map. Use 'mahavec count'.")
    check_flag("mark_unusual", mark_unusual)
    if unsure_below is not None:
        check_number("unsure_below", unsure_below, most=1)
    if model.tile is None and fitted.preprocessor.tile is None:
        if (side := side_of_crops(fitted)) is None:
            raise ValueError(
                "this model does not record the size of its training images. Set `tile` to their "
                "side, in pixels."
            )
        model = copy(model).set_params(tile=side)
    if unsure_below is not None:
        fitted.head.check_has_classes("unsure_below")
        if not fitted.head.is_calibrated:
            warn("this model is not calibrated, so `unsure_below` is no true probability.")
    warn(*warnings_for(model))
    return model


def _parts_of(
    scan: ImageLike, source: ImageSource, boxes: Indices, scorer: TileScorer, whole: bool
) -> Segmentation:
    reading = scorer.fitted.preprocessor
    if whole:
        return Segmentation(np.full((1, 1), SPECIMEN, np.uint8), source.shape[:2])
    if reading.mask in (None, AUTOMATIC):
        return find_specimen(source, boxes, scorer, asks_the_model=reading.mask is None)
    mask, spanned, remarks = reading.foreground_of(scan, source)
    scorer.remarks |= dict.fromkeys(remarks)
    return Segmentation(np.where(mask, np.uint8(SPECIMEN), np.uint8(BACKGROUND)), spanned)


def _cut_to(
    parts: Segmentation, cells: CellGrid, layer: _Layer, is_damaged: Array, trim: bool
) -> tuple[CellGrid, _Layer, Array]:
    """The map in cells that follow the specimen's outline too, and why each empty one is so."""
    of_parts, kinds = CellGrid.of_mask(*parts)
    finer = cells.divided_by(of_parts)
    codes, kinds = cells.carried_to(finer, layer.codes), of_parts.carried_to(finer, kinds)
    if trim and codes[kinds == SPECIMEN].any():
        codes = codes * (kinds == SPECIMEN)
    # A speck that is too small for a tile is background.
    in_specimen = np.where(cells.carried_to(finer, is_damaged), DAMAGED, BACKGROUND)
    reasons = np.where(codes > 0, SPECIMEN, np.where(kinds == SPECIMEN, in_specimen, kinds))
    novelty = layer.novelty
    if novelty is not None:
        novelty = np.where(codes > 0, cells.carried_to(finer, novelty), np.nan)
    return finer, layer._replace(codes=codes, novelty=novelty), reasons.astype(np.uint8)


def _of_novelty(novelty: Float64Array, threshold: float) -> _Layer:
    """A place has the highest novelty of its tiles, so that no defect is averaged away."""
    codes = np.where(np.isnan(novelty), 0, 1 + (novelty > threshold))
    return _Layer([USUAL, UNUSUAL], colours_for([USUAL, UNUSUAL]), codes, novelty)


def _of_classes(
    scorer: TileScorer,
    cells: CellGrid,
    boxes: Indices,
    rows: Float64Array,
    unsure_below: float | None,
    mark_unusual: bool,
) -> _Layer:
    model = scorer.model
    head, means = scorer.fitted.head, cells.means(boxes, rows)
    found = scorer.label(means[covered := ~np.isnan(means[..., 0])])
    labels = list(map(str, head.classes))
    labels = in_order(labels, head.order) if head.order else labels
    colours = [*colours_for(labels)]
    numbers = 1 + (found.labels.astype(str)[:, None] == labels).argmax(axis=1)

    def set_apart(places: Array, label: str, colour: tuple[int, int, int]) -> None:
        while label in labels:
            label += "+"
        labels.append(label)
        colours.append(colour)
        numbers[places] = len(labels)

    if unsure_below is not None:
        set_apart(found.confidences < unsure_below, UNSURE, GREY)
    if mark_unusual:
        set_apart(found.unusual, UNUSUAL, DARK_RED)
    codes, unusual = np.zeros(cells.shape, np.int64), np.zeros(cells.shape, bool)
    codes[covered], unusual[covered] = numbers, found.unusual
    if not mark_unusual:
        _warn_of_unusual(cells, codes, unusual, int(boxes[:, 2:].min()), model.false_alarms)
    return _Layer(labels, np.array(colours, np.uint8), codes)


def _warn_of_unusual(cells: CellGrid, codes: Array, unusual: Array, tile: int, rate: float) -> None:
    """A tile across a border is rightly unlike any one class, so those do not count."""
    codes, unusual = (cells.picture(each, tile) for each in (codes, unusual))
    within_a_class = ndimage.maximum_filter(codes, 3) == ndimage.minimum_filter(codes, 3)
    share = int(np.sum(unusual & within_a_class)) / max(1, int(np.sum(codes > 0)))
    if share > rate + _UNUSUAL_BY_CHANCE:
        warn(
            f"at least {share:.0%} of the mapped area is unlike every class, and is counted with "
            "the nearest. To set it apart, use `mark_unusual`."
        )
