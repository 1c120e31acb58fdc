"""Any network on torch, whose layers are caught by hooks."""

import threading
from collections.abc import Sequence, Set
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor, nn

from mahavec.core.arrays import Float32Array
from mahavec.exceptions import warn
from mahavec.features.backbones.adapters import Adapters
from mahavec.features.backbones.backbone import FINAL, POOLED, Backbone, LayerNorm, fingerprint_of
from mahavec.features.backbones.torch_identity import structure_fingerprint, weights_fingerprint
from mahavec.features.backbones.torch_sources import Network
from mahavec.runtime.devices import (
    full_precision,
    is_device_fault,
    on_host,
    torch_device,
    uses_torch,
)

_FINAL_NORMS = ("layernorm", "post_layernorm", "norm")  # As transformers and timm call it.
_MOST_PREFIX_TOKENS = 32
_LOST_AT_EDGES = 2.5  # Positions, by rounding and by convolutions without padding.
# A network raises these for a size that it does not take.
_REFUSALS = (AssertionError, RuntimeError, ValueError)


class _Enough(Exception):
    """Ends a forward pass once the wanted layers have run: a head may not take every size."""


class TorchBackbone(Backbone):
    def __init__(self, network: Network, device_name: str) -> None:
        self.network, self.device = network, (device := torch_device(device_name))
        self.on_device = uses_torch(device_name)
        self.fingerprint = weights_fingerprint(network.module)
        self.key = [self.fingerprint, structure_fingerprint(network.module)]
        self._modules = dict(network.module.float().eval().to(device).named_modules())
        self.stages, self.layers = network.stages, self._modules.keys()
        self.recorded_normalization = network.normalization
        self.final_norm = self._final_norm()
        self._local, self._lock, self._hooked = threading.local(), threading.Lock(), set[str]()
        first = next((m for m in self._modules.values() if isinstance(m, nn.Conv2d)), None)
        self.n_channels = first.in_channels if first else 3
        patchwise = first is not None and first.stride == first.kernel_size
        self.patch = first.stride[0] if first is not None and patchwise else 1

    def adapt(self, adapters: Adapters, stored: dict[str, Float32Array]) -> None:
        """`stored` are the file's weights. A library may rename them, so values decide."""
        merged = adapters.merged(stored)
        by_value = {fingerprint_of([stored[name]]): each for name, each in merged.items()}
        for weight in self.network.module.parameters():
            if (new := by_value.pop(fingerprint_of([on_host(weight)]), None)) is not None:
                weight.data.copy_(torch.from_numpy(new))
        if by_value:
            raise ValueError("The adapters do not fit this transformers. Leave out `device`.")
        self.key.append(adapters.digest)

    def _final_norm(self) -> LayerNorm | None:
        for norm in map(self._modules.get, _FINAL_NORMS):
            if isinstance(norm, nn.LayerNorm) and norm.bias is not None:
                learned = [each.detach() for each in (norm.weight, norm.bias)]
                gains, biases = learned if self.on_device else map(on_host, learned)
                return LayerNorm(gains, biases, norm.eps)
        return None

    def has_fingerprint(self, fingerprint: str) -> bool:
        """A model file may hold either of the two that the same weights can have."""
        if fingerprint == self.fingerprint:
            return True
        return fingerprint == self._fingerprint_in_halves

    @cached_property
    def _fingerprint_in_halves(self) -> str:
        return weights_fingerprint(self.network.module, joined=False)

    def run(
        self, batch: Float32Array, needed: Set[str], optional: Set[str]
    ) -> dict[str, Float32Array]:
        pixels, wanted = torch.from_numpy(batch).permute(0, 3, 1, 2).contiguous(), needed | optional
        with self._lock:  # A hook does nothing in a pass that does not want its layer.
            for name in wanted - self._hooked - {FINAL, POOLED}:
                self._modules[name].register_forward_hook(partial(self._capture, name))
                self._hooked.add(name)
        side = self.network.side
        maps: dict[str, Float32Array] = {}
        if not self.network.one_size or pixels.shape[2:] == (side, side):
            maps, error = self._forward(pixels, wanted)
            if error is None or needed <= maps.keys():
                return maps
        resized = nn.functional.interpolate(pixels, (side, side), mode="bilinear", antialias=True)
        others, error = self._forward(resized, wanted)
        if error is not None and not needed <= others.keys():
            raise ValueError(f"The network fails on this image: {error}") from error
        warn(
            f"The network does not take some images at their size, so they are resized to "
            f"{side}×{side} pixels."
        )
        return others | maps

    def _forward(
        self, pixels: Tensor, wanted: Set[str]
    ) -> tuple[dict[str, Float32Array], Exception | None]:
        """The wanted layers as far as the network got, and what stopped it."""
        found: dict[str, Any] = {}
        self._local.found, self._local.wanted, failure = found, wanted, None
        try:
            with full_precision(self.device), torch.inference_mode(), suppress(_Enough):
                found[FINAL], found[POOLED] = self.network.forward(pixels.to(self.device))
        except _REFUSALS as error:
            if is_device_fault(error):
                raise
            failure = error
        finally:
            self._local.found = None
        pooled, maps = found.pop(POOLED, None), {}
        for name, output in found.items():
            if (grid := self._as_map(output, pixels.shape)) is not None:
                maps[name], leading = grid
                if name == FINAL and pooled is None:  # The class token, or else the mean.
                    pooled = output[:, 0] if leading else grid[0].mean(dim=(1, 2))
        if pooled is not None:
            maps[POOLED] = pooled.reshape(len(pixels), 1, 1, -1)
        maps = {name: m.float().contiguous() for name, m in maps.items() if name in wanted}
        return maps if self.on_device else {name: m.numpy() for name, m in maps.items()}, failure

    def _capture(self, name: str, _module: Any, _inputs: Any, output: Any) -> None:
        found = getattr(self._local, "found", None)
        if found is not None and name in self._local.wanted and name not in found:
            output = output[0] if isinstance(output, tuple | list) else output
            found[name] = output.clone() if torch.is_tensor(output) else None  # ReLUs overwrite.
            if self._local.wanted <= found.keys():
                raise _Enough

    def _as_map(self, output: Any, shape: Sequence[int]) -> tuple[Tensor, int] | None:
        """The map, and how many class and register tokens stood before it."""
        size, _, height, width = shape
        if not torch.is_tensor(output) or output.ndim not in (2, 3, 4) or len(output) != size:
            return None
        if output.ndim == 2:
            return output[:, None, None], 0
        if output.ndim == 4:
            first, last = (
                _fits(sides, height / width) for sides in (output.shape[2:], output.shape[1:3])
            )
            return output if last and not first else output.permute(0, 2, 3, 1), 0  # Last in Swin.
        for halvings in range(7):
            rows, columns = (-(-side // (self.patch << halvings)) for side in (height, width))
            if 0 <= (leading := output.shape[1] - rows * columns) <= _MOST_PREFIX_TOKENS:
                return output[:, leading:].reshape(size, rows, columns, -1), leading
        return None


def _fits(sides: Sequence[int], proportion: float) -> bool:
    """Whether a map could have come from an image of this height to width."""
    (rows, columns), slack = sides, _LOST_AT_EDGES
    return rows - slack <= proportion * (columns + slack) and (
        proportion * (columns - slack) <= rows + slack
    )
