"""From the settings of `DeepFeatures` to a backbone's passes, and from its maps to descriptors."""

import os
from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from mahavec.core.arrays import Float32Array
from mahavec.exceptions import warn
from mahavec.features.backbones.backbone import FINAL, POOLED, Backbone, Layer
from mahavec.features.backbones.loading import load_backbone
from mahavec.features.backbones.maps import FeatureMaps, ImageMaps, Maps
from mahavec.features.backbones.official import DEFAULT_BACKBONE
from mahavec.features.descriptors import Descriptors
from mahavec.features.poses import margins
from mahavec.runtime.cache import Cache
from mahavec.runtime.devices import BATCH, library_of, uses_torch
from mahavec.runtime.executor import Executor
from mahavec.runtime.steps import Step

_BYTES_A_PIXEL = 2000  # A small network's activations take about this much.


@dataclass(repr=False, eq=False)
class NetworkSettings:
    """`DeepFeatures` describes them."""

    model: Any = DEFAULT_BACKBONE
    layers: Layer | Sequence[Layer] = None
    _: KW_ONLY
    size: int | None = None
    scales: Sequence[float] = (1.0,)
    crop: float = 1.0
    poses: Sequence[int] = (0,)
    pooled: bool = False
    layer_norm: bool = False
    normalization: Sequence[Sequence[float]] | None = None
    precision: str = "float32"
    fingerprint: str | None = None
    adapters: Any = None
    batch_size: int | None = None
    device: str = "cpu"


Settings = TypeVar("Settings", bound=NetworkSettings)


@dataclass(frozen=True)
class AbsentModule:
    """Stands, in a loaded model, for a module that its file could not hold."""

    name: str


def backbone_of(settings: NetworkSettings) -> Backbone:
    """Load the network, and refuse it if its weights are not the pinned ones."""
    model = settings.model
    model = os.fspath(model) if isinstance(model, os.PathLike) else model
    if isinstance(model, AbsentModule):
        raise ValueError(
            f"This model was trained on a module of your own ({model.name}), which a model "
            "file cannot hold. Open it with mahavec.load(path, backbone=module)."
        )
    backbone = load_backbone(
        model, str(settings.device), settings.precision, listed_layers(settings), settings.adapters
    )
    if settings.fingerprint is not None and not backbone.has_fingerprint(settings.fingerprint):
        name = model if isinstance(model, str) else type(model).__name__
        raise ValueError(
            f"The weights of {name} are not those that the model was trained on: their "
            f"fingerprint is {backbone.fingerprint}, not {settings.fingerprint}.\n"
            "Give a folder with the original weights as `backbone`, or train again."
        )
    if backbone.precision != settings.precision:
        warn(
            "Only DINOv2's blocks run in 8 bits, and only on the plain CPU. Here the network runs "
            "in float32, so a model that was trained in 8 bits gives slightly different scores."
        )
    return backbone


def pin(settings: Settings) -> Settings:
    """A copy that names its weights, their normalisation, and the full path of their folder."""
    backbone, pinned = backbone_of(settings), copy(settings)
    _layer_names(settings, backbone)
    if settings.fingerprint is None:
        pinned.precision = backbone.precision
    pinned.fingerprint = settings.fingerprint or backbone.fingerprint
    pinned.normalization = backbone.normalization(settings.normalization)
    if isinstance(settings.model, str | os.PathLike) and Path(settings.model).is_dir():
        pinned.model = str(Path(settings.model).absolute())
    return pinned


def listed_layers(settings: NetworkSettings) -> list[Any]:
    layers = settings.layers
    return list(layers) if isinstance(layers, list | tuple | range) else [layers]


def _layer_names(settings: NetworkSettings, backbone: Backbone) -> list[str]:
    names = [backbone.layer_name(layer) for layer in listed_layers(settings)]
    return [POOLED] if settings.pooled and settings.layers is None else names


def _batch_size(settings: NetworkSettings) -> int:
    return settings.batch_size or (BATCH if uses_torch(settings.device) else 1)


class _Pass(NamedTuple):
    """One run of a network over each image, at one scale and in one pose."""

    backbone: Backbone
    normalization: Any
    size: int | None
    scale: float
    crop: float
    pose: int


class NetworkPasses(Step):
    """Pixels to a set for each extractor. Those with the same network and input share a pass."""

    def __init__(self, extractors: Sequence[NetworkSettings]) -> None:
        self._extractors = extractors
        self.batch_size = max(map(_batch_size, extractors))
        self.on_device = any(uses_torch(each.device) for each in extractors)

    def working_bytes(self, area: float) -> float:
        return _BYTES_A_PIXEL * sum(
            (each.size**2 if each.size else area) * max(each.scales) ** 2 * _batch_size(each)
            for each in self._extractors
        )

    def prepare(self, executor: Executor) -> None:
        backbones = list(map(backbone_of, self._extractors))
        cache, self._mappers = executor.cache or Cache(), dict[_Pass, FeatureMaps]()
        self._reading: list[tuple[NetworkSettings, list[str], list[_Pass]]] = []
        for extractor, backbone in zip(self._extractors, backbones, strict=True):
            names = _layer_names(extractor, backbone)
            normalization = backbone.normalization(extractor.normalization)
            passes = [
                _Pass(backbone, normalization, extractor.size, scale, extractor.crop, int(pose))
                for scale in extractor.scales
                for pose in extractor.poses
            ]
            for each in passes:
                if each not in self._mappers:
                    self._mappers[each] = FeatureMaps(*each, cache, _batch_size(extractor))
                    self._mappers[each].for_later = _wanted_by(executor.extractors, each)
                self._mappers[each].needed.update(names)
            self._reading.append((extractor, names, passes))

    def apply(
        self, values: Sequence[Float32Array], numbers: Sequence[int]
    ) -> list[list[Descriptors]]:
        found = {each: mapper.maps(values) for each, mapper in self._mappers.items()}
        return [
            [
                _descriptors(
                    [found[each][index] for each in passes], names, own, passes[0].backbone, pixels
                )
                for own, names, passes in self._reading
            ]
            for index, pixels in enumerate(values)
        ]


def _wanted_by(extractors: Sequence[Any], one: _Pass) -> set[str]:
    """The layers that any of these pinned extractors will ask of this pass."""
    names = set[str]()
    for other in extractors:
        if not isinstance(other, NetworkSettings) or one.scale not in other.scales:
            continue
        same = (one.backbone.fingerprint, one.backbone.precision, one.size)
        if (other.fingerprint, other.precision, other.size) == same:
            with suppress(ValueError):  # Another library has other names for the same weights.
                names.update(_layer_names(other, one.backbone))
    return names


def _descriptors(
    scales: Sequence[ImageMaps],
    names: list[str],
    settings: NetworkSettings,
    backbone: Backbone,
    pixels: Float32Array,
) -> Descriptors:
    values, places, xp = [], [], library_of(scales[0].views[0][names[0]])
    top, left = margins(pixels.shape, settings.crop)

    def layer(maps: Maps, name: str) -> Float32Array:
        normed = settings.layer_norm and name not in (FINAL, POOLED)
        return backbone.layer_normed(maps[name]) if normed else maps[name]

    for views, (height, width) in scales:
        layers = [layer(maps, name) for name in names for maps in views]
        if settings.pooled:
            values.append(xp.concatenate([each.mean(axis=(0, 1)) for each in layers])[None])
            continue
        rows, columns = max(each.shape[:2] for each in layers)
        y, x = (np.indices((rows, columns)).reshape(2, -1).T + 0.5).T / [[rows], [columns]]
        nearest = [
            m.reshape(rows * columns, -1)
            if m.shape[:2] == (rows, columns)
            else m[(y * m.shape[0]).astype(int), (x * m.shape[1]).astype(int)]
            for m in layers
        ]
        values.append(xp.hstack(nearest) if len(nearest) > 1 else nearest[0])
        xy = np.column_stack([left + x * width - 0.5, top + y * height - 0.5])
        places.append(xy.astype(np.float32))
    joined = xp.vstack(values) if len(values) > 1 else values[0]
    return Descriptors(joined, np.vstack(places) if places else None, pixels.shape[:2])
