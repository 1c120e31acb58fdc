"""How well a pixel classifier does on marks that it has not learned from."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mahavec.core.arrays import Array, Float64Array, Indices
from mahavec.core.checks import check_count
from mahavec.datasets.dataset import Dataset
from mahavec.datasets.drawings import Outline
from mahavec.datasets.marks import Marks
from mahavec.embedding.estimator import executor_of, state_of
from mahavec.embedding.resolving import with_method
from mahavec.evaluation.leaks import audit_for_testing
from mahavec.evaluation.statistics import accuracy_interval
from mahavec.features.pixel_features import TileFeatures
from mahavec.models.marked_tiles import NO_STROKE
from mahavec.models.pixel_classifier import PixelClassifier, marked_data
from mahavec.models.pixel_model import PixelModel, overlapping
from mahavec.models.pixel_training import MarkedImages, PixelTraining
from mahavec.runtime.steps import Step
from mahavec.runtime.text import some_of

IMAGES, STROKES = "images", "strokes"
FOLDS = 5
_FOR_THE_INTERVAL = 100_000  # Pixels. The groups decide its width, so more would change nothing.
_DENSE = 0.9  # Marks that cover so much of their tiles reach the borders.
_EASIER = (
    "Strokes keep clear of borders, where most errors lie, so a whole map is less right than this. "
    "For the areas, check random points in 'mahavec label' with `paint`."
)
UnitOf = Callable[[int, Outline], int]  # From an image and one of its strokes to their unit.


@dataclass(frozen=True, eq=False, repr=False)
class PixelEvaluation:
    """What `evaluate_pixels` finds. Every figure counts marked pixels.

    Attributes
    ----------
    classes : list of str
    confusion : array of shape (n_classes, n_classes)
        A row for each marked class, and a column for what its pixels were taken for.
    accuracy : float
    interval : (low, high)
        The accuracy's 95% interval, which counts each held-out group or stroke as one case.
    recall, precision, iou : arrays of shape (n_classes,)
        The last is the overlap of marks and predictions, over their union. They are NaN for a
        class that could not be tested.
    mean_iou : float
    held_out : {"images", "strokes"}
    n_held_out : int
        How many of those were tested.
    warnings : list of str
        What limits the result.
    """

    classes: list[str]
    confusion: Indices
    interval: tuple[float, float]
    held_out: str
    n_held_out: int
    warnings: list[str]

    @property
    def accuracy(self) -> float:
        return float(self.confusion.trace() / self.confusion.sum())

    @property
    def recall(self) -> Float64Array:
        return self._share_of(self.confusion.sum(axis=1))

    @property
    def precision(self) -> Float64Array:
        return self._share_of(self.confusion.sum(axis=0))

    @property
    def iou(self) -> Float64Array:
        return self._share_of(sum(map(self.confusion.sum, (0, 1))) - self.confusion.diagonal())

    @property
    def mean_iou(self) -> float:
        return float(np.nanmean(self.iou))

    def _share_of(self, totals: Array) -> Float64Array:
        is_known = self.confusion.any(axis=1) & (totals > 0)
        return np.asarray(self.confusion.diagonal() / np.where(is_known, totals, np.nan))

    def to_dict(self) -> dict[str, Any]:
        """Give the attributes as plain values, for JSON.

        Returns
        -------
        dict
            NaN becomes None.
        """
        by_class = {
            name: [None if np.isnan(each) else each for each in getattr(self, name).tolist()]
            for name in ("recall", "precision", "iou")
        }
        figures = {"accuracy": self.accuracy, "mean_iou": self.mean_iou}
        return vars(self) | {"confusion": self.confusion.tolist()} | figures | by_class

    def __repr__(self) -> str:
        return (
            f"<PixelEvaluation: mean IoU {self.mean_iou:.1%} on {self.n_held_out} {self.held_out}>"
        )


def evaluate_pixels(
    images: Any,
    marks: Any,
    model: PixelClassifier | None = None,
    *,
    groups: Any = None,
    folds: int = FOLDS,
) -> PixelEvaluation:
    """Measure a pixel classifier by cross-validation over whole images.

    Where some class is marked on only one specimen, whole strokes are held out in their place.

    Parameters
    ----------
    images, marks : sequences
        As for `PixelClassifier.fit`.
    model : PixelClassifier or None, default=None
        Its settings are used, and it is left as it is. None has the defaults, and the seed 0.
    groups : sequence of shape (n_images,) or None, default=None
        Each image's specimen. None takes them from the files, as `Dataset` does.
    folds : int, default=5
        There are never more than groups.

    Returns
    -------
    PixelEvaluation

    Examples
    --------
    >>> import numpy as np
    >>> import mahavec as mv
    >>> images = np.random.default_rng(0).normal(0.5, [0.01] * 40 + [0.1] * 40, (3, 60, 80))
    >>> marks = np.zeros((3, 60, 80), int)
    >>> marks[:, 10:50, 15], marks[:, 10:50, 65] = 1, 2
    >>> mv.evaluate_pixels(images, marks, mv.PixelClassifier("fast"))
    <PixelEvaluation: mean IoU 100.0% on 3 images>
    """
    check_count("folds", folds, least=2)
    if not isinstance(model := model or PixelClassifier(random_state=0), PixelClassifier):
        raise TypeError(f"The model must be a PixelClassifier; got {type(model).__name__}.")
    training = PixelTraining(with_method(model), *marked_data(images, marks, groups), False, True)
    return cross_validated(training, folds)


def cross_validated(training: PixelTraining, folds: int) -> PixelEvaluation:
    marked, audit = training.marked, training.marked.audit
    strokes = {id(s): (tile.image, s.label) for tile in marked.tiles for s in tile.strokes}
    places = {key: place for place, key in enumerate(strokes)}
    images, labels = map(np.array, zip(*strokes.values(), strict=True))
    units, warnings, kind = audit.groups[images], [*audit.remarks], IMAGES
    if lone := [name for name in map(str, training.classes) if len(set(units[labels == name])) < 2]:
        units, kind = np.arange(len(strokes)), STROKES
        warnings.append(
            f"Whole strokes are held out, since only one specimen has marks of {some_of(lone)}. "
            "They lie beside those that were learned, so the result says how well the rest of "
            "these images is mapped, and little of any other."
        )
    fold_of = _folds(units, labels, folds, training.seed)

    def fold(stroke: Outline) -> int:
        return int(fold_of[places[id(stroke)]])

    if not (tested := sorted(set(fold_of) - {-1})):
        raise ValueError("Each class has only one stroke, so none can be held out. Add strokes.")
    models = {n: training.model(lambda stroke, n=n: fold(stroke) == n) for n in tested}  # type: ignore[misc]
    wanted = [sorted(set(map(fold, tile.strokes)) - {-1}) for tile in marked.tiles]
    step = _Labelling([[models[n] for n in own] for own in wanted])
    found = marked.apply(step, training.setup.reading, training.setup.branches, training.executor)
    by_stroke = (
        [dict(zip(own, maps, strict=True)).get(fold(stroke)) for stroke in tile.strokes]
        for tile, own, maps in zip(marked.tiles, wanted, found, strict=True)
    )
    return _evaluation(
        marked, by_stroke, training.classes, lambda _, s: units[places[id(s)]], kind, warnings
    )


def _folds(units: Indices, labels: Array, n_folds: int, seed: int) -> Indices:
    """Each stroke's fold, or −1 if no other fold would have its class to learn from."""
    order = np.random.default_rng(seed).permutation(len(units))
    order = order[np.argsort(labels[order], kind="stable")]
    turns = {unit: turn for turn, unit in enumerate(dict.fromkeys(units[order].tolist()))}
    found = np.array([turns[unit] % n_folds for unit in units.tolist()])
    for name in set(labels):
        if len(set(found[labels == name])) < 2:
            found[labels == name] = -1
    return found


def score_pixels(
    model: PixelClassifier,
    data: Dataset,
    marks: Sequence[Marks],
    skip_broken: bool,
    near_copies: bool,
) -> PixelEvaluation:
    """Test a fitted model on images from outside its training."""
    fitted, executor = state_of(model), executor_of(model)
    fitted = replace(fitted, preprocessor=overlapping(replace(fitted.preprocessor, mask=None)))
    known = list(map(str, fitted.head.classes))
    if unknown := sorted({each.label for own in marks for each in own.outlines} - set(known)):
        raise ValueError(
            f"The marks have the class {some_of(unknown)}, and the model knows only "
            f"{some_of(known, 20)}. Correct that, or train a model that has this class."
        )
    audit, warnings = audit_for_testing(fitted, data, executor, skip_broken, near_copies)
    marked = MarkedImages.of(audit, marks, fitted.preprocessor, seed=0)
    step = _Labelling([[fitted]] * len(marked.tiles))
    found = marked.apply(step, fitted.preprocessor, fitted.branches, executor)
    by_stroke = (maps * len(tile.strokes) for tile, maps in zip(marked.tiles, found, strict=True))
    warnings += audit.remarks
    return _evaluation(
        marked,
        by_stroke,
        fitted.head.classes,
        lambda image, _: audit.groups[image],
        IMAGES,
        warnings,
    )


@dataclass
class _Labelling(Step):
    """A tile's features to a label image from each of its own models."""

    models: Sequence[Sequence[PixelModel]]

    def apply(self, values: Sequence[TileFeatures], numbers: Sequence[int]) -> list[list[Array]]:
        return [
            [each.probabilities(tile).argmax(axis=0).astype(np.uint8) for each in self.models[n]]
            for tile, n in zip(values, numbers, strict=True)
        ]


def _evaluation(
    marked: MarkedImages,
    maps: Iterable[Sequence[Array | None]],
    classes: Array,
    unit_of: UnitOf,
    kind: str,
    warnings: list[str],
) -> PixelEvaluation:
    """For each tile, `maps` has the label image that tests each of its strokes, or None."""
    names, rows, images, n_marked, n_pixels = list(map(str, classes)), [], set(), 0, 0.0
    for tile, own in zip(marked.tiles, maps, strict=True):
        drawn = tile.drawn()
        n_marked += int(np.sum(drawn != NO_STROKE))
        n_pixels += drawn.size * np.prod(tile.core[2:]) / np.prod(tile.box[2:])
        for number, (stroke, found) in enumerate(zip(tile.strokes, own, strict=True)):
            if found is not None:
                given = found[drawn == number]
                known = np.array([names.index(stroke.label), unit_of(tile.image, stroke)], np.int32)
                rows.append(np.column_stack([given, np.tile(known, (len(given), 1))]))
                images.add(tile.image)
    if not rows:
        raise ValueError("No marks are left to test on. Mark some more images.")
    given, truths, units = np.vstack(rows).T
    confusion = np.bincount(truths * len(names) + given, minlength=len(names) ** 2).reshape(
        len(names), -1
    )
    some = slice(None, None, -(-len(given) // _FOR_THE_INTERVAL))
    is_right = (given == truths)[some]
    if untested := [name for name, row in zip(names, confusion, strict=True) if not row.any()]:
        warnings.append(f"No mark of {some_of(untested)} could be tested. Add more of them.")
    return PixelEvaluation(
        names,
        confusion,
        accuracy_interval(is_right, units[some], max(2, len(is_right))),
        kind,
        len(images if kind == IMAGES else np.unique(units)),
        warnings + [_EASIER] * bool(n_marked < _DENSE * n_pixels),
    )
