"""`DeepFeatures`' part of an ONNX graph: from pixels to each extractor's descriptors."""

from copy import copy
from typing import Any, NamedTuple

import numpy as np

from mahavec.features.backbones.backbone import FINAL
from mahavec.features.backbones.loading import runs_on_onnx
from mahavec.features.backbones.onnx_backbone import OnnxBackbone
from mahavec.features.deep_features import DeepFeatures, shares_passes
from mahavec.features.extractor import Extractor
from mahavec.features.network_passes import backbone_of, listed_layers
from mahavec.features.poses import SWAP, mirrored_axes
from mahavec.io.resampling_graph import BICUBIC, resized
from mahavec.runtime.devices import CPU
from mahavec.runtime.graph_values import ExportError, Value, joined


class GraphDescriptors(NamedTuple):
    values: Value  # T × d
    rows: Value  # Of the first scale's grid.


class NetworkGraph:
    """Extractors with the same network and input share a pass. `pixels` is H × W × C."""

    def __init__(self, pixels: Value, n_channels: int | None) -> None:
        self._pixels, self._n_channels = pixels, n_channels
        self._sized: dict[Any, Value] = {}
        self._tokens: dict[Any, list[dict[str, Value]]] = {}

    def describe(self, extractor: Extractor) -> GraphDescriptors:
        if not shares_passes(extractor):
            raise ExportError(f"it describes images by {type(extractor).__name__}")
        if not runs_on_onnx(extractor.model, CPU, listed_layers(extractor)):
            raise ExportError("its network is not DINOv2, or is read inside a block")
        if extractor.size is None:
            raise ExportError("its network has no `size`")
        backbone = backbone_of(copy(extractor).set_params(device=CPU))
        assert isinstance(backbone, OnnxBackbone)
        names = list(map(backbone.layer_name, listed_layers(extractor)))
        passes = [
            self._pass(backbone, extractor, scale, pose)
            for scale in extractor.scales
            for pose in extractor.poses
        ]
        sets = [
            joined(
                [_layer(tokens, name, extractor, backbone) for name in names for tokens in views],
                axis=1,
            )
            for views, _ in passes
        ]
        return GraphDescriptors(joined(sets), passes[0][1])

    def _pass(
        self, backbone: OnnxBackbone, own: DeepFeatures, scale: float, pose: int
    ) -> tuple[list[dict[str, Value]], Value]:
        """The tokens of each view, and the rows of their grid."""
        normalization = backbone.normalization(own.normalization)
        if (sizing := (own.crop, scale * (own.size or 1), backbone.patch)) not in self._sized:
            self._sized[sizing] = _sized(_middle_of(self._pixels, own.crop), *sizing[1:])
        sized, (mean, deviation) = self._sized[sizing], np.array(normalization, np.float32)
        if (key := (*backbone.key, normalization, sizing, pose)) not in self._tokens:
            views = ((_posed(view, pose) - mean) / deviation for view in self._views(sized))
            self._tokens[key] = list(map(backbone.in_graph, views))
        return self._tokens[key], sized.side(0) / backbone.patch

    def _views(self, pixels: Value) -> list[Value]:
        if self._n_channels == 2:  # They are shown as red and green.
            return [pixels.op("Pad", [0, 0, 0, 0, 0, 1])]
        if self._n_channels in (None, 1, 3):
            return [pixels]
        return [pixels.take([channel], axis=2) for channel in range(self._n_channels or 0)]


def _layer(tokens: dict[str, Value], name: str, own: DeepFeatures, backbone: OnnxBackbone) -> Value:
    """The encoders that can be exported take no notice of the tokens' order."""
    if own.pooled and own.layers is None:
        return tokens[FINAL].take([0])
    patches = tokens[name].op("Slice", [backbone.n_leading], [2**62], [0])
    if own.layer_norm and name != FINAL and (norm := backbone.final_norm):
        patches = patches.op("LayerNormalization", norm.gains, norm.biases, epsilon=norm.epsilon)
    return patches.reduce("Mean", 0, keep=True) if own.pooled else patches


def _middle_of(pixels: Value, crop: float) -> Value:
    for axis in (0, 1) if crop < 1 else ():
        side = pixels.side(axis)
        margin = (side * (1 - crop) / 2).op("Round").minimum(((side - 1) / 2).op("Floor"))
        pixels = pixels.take((side - 2 * margin).range() + margin, axis)
    return pixels


def _sized(pixels: Value, size: float, patch: int) -> Value:
    factor = size / (pixels.side(0) * pixels.side(1)) ** 0.5
    height, width = (
        patch * (pixels.side(n) * factor / patch).op("Round").maximum(1) for n in (0, 1)
    )
    return resized(pixels, height, width, BICUBIC)


def _posed(pixels: Value, pose: int) -> Value:
    for axis in mirrored_axes(pose):
        pixels = pixels.take(pixels.side(axis) - 1 - pixels.side(axis).range(), axis)
    return pixels.transpose(1, 0, 2) if pose & SWAP else pixels
