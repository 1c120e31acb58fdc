"""An example as the network is to see it: plain, or changed by lot in ways that keep its label."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from mahavec.core.arrays import Array
from mahavec.features.backbones.maps import scaled_shape
from mahavec.features.poses import posed
from mahavec.tuning.examples import SIZE
from mahavec.tuning.symmetry import Symmetry

# These are small, since the size and the colour of a cell may be what tells its class.
_ZOOM, _SHIFT, _BRIGHTNESS, _TINT = 0.06, 0.06, 0.1, 0.04


class Augmentation(NamedTuple):
    pose: int = 0
    angle: float = 0.0
    zoom: float = 1.0
    shift: tuple[float, ...] = (0.0, 0.0)  # As shares of the width and the height.
    gains: Array = np.ones(1)

    @classmethod
    def drawn(cls, symmetry: Symmetry, n_channels: int, rng: np.random.Generator) -> "Augmentation":
        return cls(
            pose=int(rng.choice(symmetry.poses)),
            angle=rng.uniform(-1, 1) * symmetry.most_angle,
            zoom=1 + rng.uniform(-_ZOOM, _ZOOM),
            shift=tuple(rng.uniform(-_SHIFT, _SHIFT, 2)),
            gains=1 + rng.uniform(-1, 1) * _BRIGHTNESS + rng.uniform(-_TINT, _TINT, n_channels),
        )

    def applied(self, pixels: Array, seen: float, patch: int) -> Array:
        """The middle of H × W × C pixels, in whole patches. Beyond the edges they are mirrored."""
        source = torch.from_numpy((posed(pixels, self.pose) * self.gains).astype(np.float32))
        height, width = source.shape[:2]
        shape = scaled_shape((height, width), SIZE / math.sqrt(height * width), patch)
        cos, sin = (self.zoom * each(self.angle) for each in (math.cos, math.sin))
        x, y = self.shift
        affine = Tensor([[[cos, -sin * height / width, 2 * x], [sin * width / height, cos, 2 * y]]])
        grid = functional.affine_grid(seen * affine, [1, 1, *shape], align_corners=False)
        sampled = functional.grid_sample(
            source.permute(2, 0, 1)[None], grid, "bicubic", "reflection", align_corners=False
        )
        return np.asarray(sampled[0].permute(1, 2, 0))
