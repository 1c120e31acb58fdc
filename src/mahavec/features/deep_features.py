"""Descriptors from a pretrained network."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeGuard

import numpy as np

from mahavec.core.arrays import Float32Array
from mahavec.core.checks import check_choice, check_count, check_flag, check_number, is_count
from mahavec.features.backbones.adapters import Adapters
from mahavec.features.descriptors import Descriptors, as_descriptors
from mahavec.features.extractor import DescribeWith, DescriptorSets, Extractor
from mahavec.features.network_passes import NetworkPasses, NetworkSettings, listed_layers, pin
from mahavec.features.poses import N_POSES
from mahavec.io.pixels import as_pixels, image_list
from mahavec.runtime.executor import Executor


@dataclass(repr=False, eq=False)
class DeepFeatures(NetworkSettings, Extractor):
    """A descriptor for each position of a CNN's map, or for each patch token of a transformer.

    DINOv2, small or base and with or without registers, runs on ONNX Runtime. Other networks, and
    any device, need the extra `deep`. Class and register tokens are left out. Outputs are kept in
    the cache (see `clear_cache`), so the network runs once for the same pixels. An image that is
    over 1,120 pixels long, once scaled, passes in windows whose maps are joined. Of an image with
    more channels than the network takes, each passes alone, and their descriptors are joined.

    Parameters
    ----------
    model : str, path or torch.nn.Module, default="facebook/dinov2-small"
        A name on Hugging Face or in timm, a folder with such a model's files, or any module
        that takes B×C×H×W.
    layers : int, str, None or a list of them, default=None
        None is the final map. A number is a block or stage, counting from 0, or from the end if
        negative. A name is one of the network's `named_modules()`, and a module of your own
        needs one. Several layers are joined at each position of the finest.
    size : int or None, default=None
        Scale each image to the area of size×size pixels, in its own proportions. None leaves it
        as it is; a transformer then skips what is left beyond the last whole patch.
    scales : sequence of float, default=(1.0,)
        Further factors. The grids follow one another, each in row-major order.
    crop : float, default=1.0
        Describe only this share of each side, about the middle. `size` is then that part's.
    poses : sequence of int, default=(0,)
        Describe the image in each of these ways, with the positions that it has unturned. Each is
        a sum: 1 mirrors left and right, 2 top and bottom, and 4 then swaps rows and columns.
    pooled : bool, default=False
        Give one descriptor a scale and pose, with no position: the model's own pooled feature, or
        with `layers`, their mean.
    layer_norm : bool, default=False
        Pass the numbered or named layers through the network's final layer norm. Where it has none
        of their width, as in a CNN, each descriptor is standardised.
    normalization : (means, deviations) or None, default=None
        For each channel of pixels in [0, 1]. None takes the model's own, and for a plain module
        ImageNet's.
    precision : {"float32", "int8"}, default="float32"
        "int8" multiplies in 8 bits, which is quicker and slightly inexact. It is for DINOv2 on the
        CPU.
    fingerprint : str or None, default=None
        Refuse any weights but those with this digest. A classifier sets it when it is fitted.
    adapters : object or None, default=None
        What the method "tuned" has learned, as the extractors of its `branches_` hold it.
    batch_size : int or None, default=None
        Images of one size that pass together. None is 16 on a GPU, and 1 on the CPU, where each
        core takes an image.
    device : str, default="cpu"
        Where the network runs, such as "cuda" or "mps". There its outputs stay on the device
        for the encoder, and skip the cache.
    """

    def __sklearn_clone__(self) -> Self:
        return type(self)(**self.get_params(deep=False))  # A module is shared, not copied.

    def check_settings(self) -> None:
        for name in ("size", "batch_size"):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name))
        check_flag("pooled", self.pooled)
        check_flag("layer_norm", self.layer_norm)
        check_choice("precision", self.precision, ("float32", "int8"))
        if not isinstance(self.scales, Sequence | np.ndarray) or not len(self.scales):
            raise ValueError(f"scales must list factors, such as (1, 2); got {self.scales!r}.")
        for scale in self.scales:
            check_number("a scale", scale, positive=True)
        check_number("crop", self.crop, positive=True, most=1)
        poses = list(self.poses) if np.iterable(self.poses) else []
        if not poses or not all(is_count(pose, 0) and pose < N_POSES for pose in poses):
            raise ValueError(f"poses must list numbers from 0 to 7; got {self.poses!r}.")
        if not isinstance(self.adapters, Adapters | None):
            raise ValueError(f"adapters must be those of a tuned model; got {self.adapters!r}.")
        layers = listed_layers(self)
        if not layers or not all(isinstance(x, str | None) or is_count(x, -999) for x in layers):
            raise ValueError(f"layers must be numbers or names of layers; got {self.layers!r}.")
        if self.normalization is not None and not _is_normalization(self.normalization):
            raise ValueError(
                "normalization must be (means, deviations), each with a number for every channel, "
                f"and the deviations above 0; got {self.normalization!r}."
            )

    def describe(self, pixels: Float32Array) -> Descriptors:
        (passes := NetworkPasses([self])).prepare(Executor.create())
        return as_descriptors(passes.apply([as_pixels(pixels)], [0])[0][0])

    def transform(self, images: Any) -> DescriptorSets:
        self.check_settings()
        own = pin(self)
        step = NetworkPasses([own]) if shares_passes(own) else DescribeWith(own)
        return DescriptorSets(own, image_list(images), step)


def shares_passes(extractor: Extractor) -> TypeGuard[DeepFeatures]:
    """A subclass that describes in its own way must be asked itself."""
    return isinstance(extractor, DeepFeatures) and all(
        getattr(type(extractor), name) is getattr(DeepFeatures, name)
        for name in ("describe", "describe_batch")
    )


def _is_normalization(pair: Any) -> bool:
    try:
        means, deviations = values = np.array(pair, np.float32)
    except (TypeError, ValueError):
        return False
    return bool(
        means.ndim == 1 and means.size and np.isfinite(values).all() and deviations.min() > 0
    )
