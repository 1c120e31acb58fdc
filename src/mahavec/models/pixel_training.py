"""From marked images to a pixel model."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from mahavec.core.arrays import Array, Indices, Map
from mahavec.datasets.dataset import Dataset
from mahavec.datasets.drawings import Outline
from mahavec.datasets.marks import Marks, check_palettes
from mahavec.embedding.branches import Branch
from mahavec.embedding.estimator import ImageEstimator, executor_of
from mahavec.embedding.recipes import count_stages
from mahavec.embedding.resolving import check_machine, preprocessor_of
from mahavec.embedding.training_set import TrainingSet
from mahavec.encoders.covariance import CovariancePooling
from mahavec.encoders.sampling import draw_seed
from mahavec.features.backbones.loading import quickest_precision
from mahavec.features.backbones.official import DEFAULT_BACKBONE
from mahavec.features.deep_features import DeepFeatures
from mahavec.features.describing import pinned
from mahavec.features.pixel_features import PixelSample, TileFeatures
from mahavec.heads.pixels import MOST_CLASSES, UNMARKED, PixelHead, fit_head
from mahavec.io.raster import ImageSource
from mahavec.models.fitted import TrainingRecord
from mahavec.models.marked_tiles import (
    NO_STROKE,
    MarkedPixels,
    MarkedTile,
    marked_tiles,
    some_of_each_class,
)
from mahavec.models.pixel_model import PixelModel, overlapping, pixel_stream
from mahavec.preprocessing.audit import Audit, audit_images
from mahavec.preprocessing.foreground import found_in
from mahavec.preprocessing.inspection import refusal
from mahavec.preprocessing.preprocessor import Preprocessor
from mahavec.preprocessing.requests import Request
from mahavec.runtime.devices import CPU
from mahavec.runtime.executor import Executor
from mahavec.runtime.steps import Step
from mahavec.runtime.text import in_numerical_order, some_of

METHODS = ("deep", "fast")
# As the network sees them. Larger tiles take longer for each pixel, and gain nothing.
_TILE, _WHOLE = 280, 392  # An image up to the second is not cut.
_LEAST_SIDE, _MOST_ZOOM = 336, 3  # A smaller image is enlarged for the network, by up to so much.
_BLOCKS, _AXES = (1 / 4, 1 / 2, 3 / 4, 1), 32
_TOKENS_FOR_AXES, _LARGEST_TILE = 3000, 1120
_ON_GROUND = 0.1  # A class with this share of its marks on blank cells shows what those are.


class Setup(NamedTuple):
    """What follows from the images alone."""

    images: TrainingSet
    reading: Preprocessor
    branches: list[Branch]  # As yet unfitted.


class Example(NamedTuple):
    """The sample of one tile."""

    tile: MarkedTile
    pixels: MarkedPixels
    features: PixelSample
    n_channels: int


def set_up(
    model: ImageEstimator[Any], data: Dataset, skip_broken: bool, near_copies: bool
) -> Setup:
    """Check the settings, and read every image."""
    given, branches = check_settings(model)
    audit = audit_images(
        data,
        replace(given, mask=None),
        executor_of(model),
        skip_broken=skip_broken,
        near_copies=near_copies,
    )
    images = TrainingSet(audit)
    reading = images.embedding([], np.arange(len(audit.data))).preprocessor
    shapes = [np.divide(info.shape[:2], reading.zoom(info.pixel_size)) for info in audit.infos]
    longest = float(np.median(np.max(shapes, axis=1)))
    tile, max_side = model.tile, given.max_side
    shrinking = max(1, (tile or longest) / max_side) if max_side else 1
    seen = float(np.median(np.prod(shapes, axis=1))) ** 0.5 / shrinking
    zoom = round(min(max(_LEAST_SIDE / seen, 1), _MOST_ZOOM), 1) if branches else 1
    if tile is None:
        is_small = zoom * longest / shrinking <= _WHOLE
        side = min(round((_WHOLE if is_small else _TILE) / zoom), max_side or _WHOLE)
        tile, max_side = round(side * shrinking), side if shrinking > 1 else None
    reading = replace(reading, tile=tile, max_side=max_side, mask=model.mask)
    return Setup(images, overlapping(reading), _branches(model, zoom))


def check_settings(model: ImageEstimator[Any]) -> tuple[Preprocessor, list[Branch]]:
    """They come to these, before any image is seen."""
    given = preprocessor_of(clone(model).set_params(tile=model.tile or _TILE))
    if min(filter(None, (given.tile, given.max_side))) > _LARGEST_TILE:
        raise ValueError(
            f"For pixels, `tile` can be {_LARGEST_TILE} at most. Leave it out, since it does not "
            "limit the images' size."
        )
    check_machine(model, branches := _branches(model, 1))
    return given, branches


def _branches(model: ImageEstimator[Any], zoom: float) -> list[Branch]:
    if not isinstance(model.method, str) or model.method.casefold() not in METHODS:
        raise ValueError(
            f"Pixels have no method {model.method!r}. Choose deep, or fast, which needs no network."
        )
    if model.method.casefold() == "fast":
        if model.backbone is not None:
            raise ValueError("`backbone` is for the method deep. Choose that, or leave it out.")
        return []
    backbone = DEFAULT_BACKBONE if model.backbone is None else model.backbone
    precision = quickest_precision(backbone, model.device or CPU)
    features = DeepFeatures(backbone, scales=(zoom,), layer_norm=True, precision=precision)
    blocks = dict.fromkeys(math.ceil(count_stages(features) * way) - 1 for way in _BLOCKS)
    return [
        Branch(pinned(replace(features, layers=n)), CovariancePooling(_AXES, n_jobs=1))
        for n in blocks
    ]


def classes_of(labels: set[str]) -> Array:
    """Whole numbers, as label images have them, stay numbers."""
    if len(labels) < 2:
        raise ValueError(
            f"The marks have {f'only the class {min(labels)}' if labels else 'no class'}. Mark at "
            "least two, such as the ground too. In a label image, 0 stands for no mark."
        )
    names = sorted(labels, key=in_numerical_order)
    if len(names) > MOST_CLASSES:
        raise ValueError(
            f"The marks have {len(names)} classes, such as {some_of(names)}, and the limit is "
            f"{MOST_CLASSES}. If they are a label image, paint and save it without smoothing."
        )
    are_numbers = all(name.isascii() and name.isdecimal() and name[0] != "0" for name in names)
    return np.array(list(map(int, names)) if are_numbers else names)


def strokes_on(
    source: ImageSource, marks: Marks, name: str, reading: Preprocessor
) -> list[Outline]:
    if isinstance(reading.stack, int) and marks.depth not in (0, reading.stack):
        raise ValueError(
            f"The marks in {marks.file} were drawn on plane {marks.depth}, counting from 0, and "
            f"`stack` takes plane {reading.stack}. Set it to {marks.depth}, or to a projection."
        )
    return marks.on(source, name)


@dataclass
class MarkedImages:
    """The tiles with marks of some images that have been audited."""

    audit: Audit
    tiles: list[MarkedTile]
    areas: dict[str, float]  # The marked pixels of each class.
    knows_ground: bool

    @classmethod
    def of(
        cls, audit: Audit, marks: Sequence[Marks], reading: Preprocessor, seed: int
    ) -> "MarkedImages":
        """`marks` goes with the data that the audit was given."""
        check_palettes(marks)
        tiles, areas, on_ground = list[MarkedTile](), dict[str, float](), dict[str, float]()
        for number, (image, row) in enumerate(zip(audit.data.images, audit.rows, strict=True)):
            source = reading.open(image)
            strokes = strokes_on(source, marks[row], audit.names[number], reading)
            tiles += marked_tiles(number, source, strokes, reading)
            for (label, polygon), is_bare in zip(
                strokes, _on_ground(source, strokes, reading), strict=True
            ):
                areas[label] = areas.get(label, 0) + polygon.area
                on_ground[label] = on_ground.get(label, 0) + polygon.area * is_bare
        knows_ground = any(on_ground[label] >= _ON_GROUND * area for label, area in areas.items())
        return cls(audit, some_of_each_class(tiles, seed), areas, knows_ground)

    def apply(
        self, step: Step, reading: Preprocessor, branches: Sequence[Branch], executor: Executor
    ) -> Iterator[Any]:
        """For each tile, what the step makes of its features. It gets the tile's place too."""
        images, by_image = self.audit.data.images, dict[int, list[Any]]()
        for place, tile in enumerate(self.tiles):
            by_image.setdefault(tile.image, []).append((place, tile.box))
        requests = [
            Request(n, images[n], own, self.audit.infos[n].checksum) for n, own in by_image.items()
        ]
        with pixel_stream(reading, branches, step, requests, executor, "Describing") as results:
            for read, value in results:
                if isinstance(value, Exception):
                    raise refusal(value, images[read.image], self.audit.rows[read.image])
                yield value

    def examples(self, setup: Setup, seed: int, executor: Executor) -> list[Example]:
        pixels = [tile.sample(seed) for tile in self.tiles]
        found = list(self.apply(_Sampling(pixels), setup.reading, setup.branches, executor))
        for tile, (_, n_channels) in zip(self.tiles, found, strict=True):
            if n_channels != found[0][1]:
                names = (self.audit.names[each.image] for each in (self.tiles[0], tile))
                raise ValueError(
                    f"{' and '.join(names)} differ in their channels. Choose some with `channels`."
                )
        return [Example(t, p, *own) for t, p, own in zip(self.tiles, pixels, found, strict=True)]


def _on_ground(source: ImageSource, strokes: Sequence[Outline], reading: Preprocessor) -> Array:
    """Whether the middle of each stroke lies where a map would find no specimen."""
    mask, spanned = found_in(source, reading.channels)
    middles = np.reshape([each.polygon.point_on_surface().coords[0] for each in strokes], (-1, 2))
    cells = (
        (middles[:, ::-1] * mask.shape / spanned).astype(int).clip(0, np.subtract(mask.shape, 1))
    )
    return np.asarray(~mask[*cells.T])


@dataclass
class _Sampling(Step):
    pixels: Sequence[MarkedPixels]

    def apply(self, values: Sequence[TileFeatures], numbers: Sequence[int]) -> Sequence[Any]:
        pairs = zip(values, numbers, strict=True)
        return [(tile.at(*self.pixels[n][:2]), len(tile.pixels)) for tile, n in pairs]


def with_axes(
    branches: Sequence[Branch], examples: Sequence[Example], seed: int, run: Map
) -> list[Branch]:
    """Copies that have learned their axes, from the pixels that were drawn at random."""
    drawn = [np.flatnonzero(each.pixels.strokes == NO_STROKE) for each in examples]
    step = math.ceil(sum(map(len, drawn)) / _TOKENS_FOR_AXES)

    def fitted(number: int) -> Branch:
        own = [
            e.features.tokens[number][rows[::step]] for e, rows in zip(examples, drawn, strict=True)
        ]
        encoder = clone(branches[number].encoder)
        encoder.learn(np.vstack(own, dtype=np.float32), None, np.random.default_rng(seed))
        return branches[number]._replace(encoder=encoder)

    return list(run(fitted, range(len(branches))))


def head_from(
    examples: Sequence[Example],
    classes: Array,
    branches: Sequence[Branch],
    seed: int,
    is_held_out: Callable[[Outline], bool] = lambda _: False,
) -> PixelHead:
    places = {str(name): code for code, name in enumerate(classes)}

    def codes_of(example: Example) -> Indices:
        codes = [len(places) if is_held_out(s) else places[s.label] for s in example.tile.strokes]
        return np.array([*codes, UNMARKED])[example.pixels.strokes]

    codes = np.concatenate(list(map(codes_of, examples)))
    used, samples = codes < len(places), [each.features for each in examples]
    sample = PixelSample(
        np.vstack([each.filters for each in samples])[used],
        [np.vstack(layer)[used] for layer in zip(*(s.tokens for s in samples), strict=True)],
    )
    return fit_head(sample, codes[used], classes, examples[0].n_channels, branches, seed)


class PixelTraining:
    """It reads the images when it is made."""

    def __init__(
        self,
        model: ImageEstimator[Any],
        data: Dataset,
        marks: Sequence[Marks],
        skip_broken: bool,
        near_copies: bool,
    ) -> None:
        classes_of({each.label for own in marks for each in own.outlines})
        self.seed, self.executor = draw_seed(model.random_state), executor_of(model)
        self.setup = setup = set_up(model, data, skip_broken, near_copies)
        self.marked = MarkedImages.of(setup.images.audit, marks, setup.reading, self.seed)
        self.classes = classes_of({s.label for tile in self.marked.tiles for s in tile.strokes})
        self.examples = self.marked.examples(setup, self.seed, self.executor)

    def model(self, is_held_out: Callable[[Outline], bool] = lambda _: False) -> PixelModel:
        images, areas = self.setup.images, self.marked.areas
        examples = [each for each in self.examples if not all(map(is_held_out, each.tile.strokes))]
        with self.executor.threads() as run:
            branches = with_axes(self.setup.branches, examples, self.seed, run)
            head = head_from(examples, self.classes, branches, self.seed, is_held_out)
        return PixelModel(
            self.setup.reading,
            branches,
            head,
            TrainingRecord.of(images, np.arange(len(images.labels)), self.seed),
            [round(areas[str(name)]) for name in self.classes],
            self.marked.knows_ground,
        )
