"""Pixels and evidence as pictures."""

import base64
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from PIL import Image, ImageDraw

from mahavec.core.arrays import Array, Float32Array
from mahavec.features.catalogue import ON_A_GRID
from mahavec.features.extractor import Extractor
from mahavec.io.pixels import ImageLike, shrink, to_grey
from mahavec.io.raster import Box
from mahavec.models.anomaly_map import AnomalyMap
from mahavec.models.explanation import Explanation
from mahavec.preprocessing.display import displayable, picture_bytes
from mahavec.preprocessing.preprocessor import Preprocessor
from mahavec.preprocessing.tiles import IMAGE_ERRORS
from mahavec.runtime.executor import Executor

# Orange and blue, which colour-blind readers can tell apart too.
FOR, AGAINST = (0.90, 0.38, 0.00), (0.05, 0.42, 0.85)
_OPACITY = 0.75


def evidence_overlay(explanation: Explanation) -> Array:
    """The image in grey, tinted where it speaks for or against, relative to the strongest place."""
    heatmap = explanation.heatmap[..., None]
    strength = np.abs(heatmap) / (np.abs(heatmap).max() or 1)
    return _tinted(explanation.pixels, np.where(heatmap > 0, FOR, AGAINST), strength)


def departure_overlay(found: AnomalyMap) -> Array:
    """The image in grey, tinted where it departs. A good image stays pale."""
    heatmap = found.heatmap
    plain = np.median(heatmap[heatmap > 0]) if heatmap.any() else 0
    span = max(heatmap.max(), 1.25 * found.threshold) - plain
    strength = ((heatmap[..., None] - plain).clip(0) / (span or 1)) ** 2
    return _tinted(found.pixels, np.array(FOR), strength)


def _tinted(pixels: Float32Array, colours: Array, strength: Array) -> Array:
    grey = 0.25 + 0.7 * to_grey(displayable(pixels))[..., None]
    return np.asarray(grey * (1 - _OPACITY * strength) + colours * _OPACITY * strength)


def data_uri(rgb: Array, side: int, kind: str | None = None) -> str:
    """At most `side` pixels a side, to embed in a page. By default only a small one is a PNG."""
    kind = kind or ("png" if min(max(rgb.shape[:2]), side) <= 64 else "jpeg")
    return embedded(picture_bytes(rgb, side, kind), kind)


def embedded(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def thumbnail_uris(
    images: Sequence[ImageLike],
    preprocessor: Preprocessor,
    side: int,
    executor: Executor,
    frame: Sequence[float] = (),
) -> list[str | None]:
    """None stands for an image that can no longer be read. `frame` is a mark's box."""

    def draw(image: ImageLike) -> str | None:
        with suppress(*IMAGE_ERRORS):
            source = preprocessor.open(image)
            pixels = shrink(source, preprocessor.converter(source), side)
            rgb = displayable(pixels)
            return data_uri(_framed(rgb, frame) if frame else rgb, side, "jpeg")
        return None

    with executor.threads() as thread_map:
        one_scan_at_a_time = preprocessor.tile is not None
        drawn = (map if one_scan_at_a_time else thread_map)(draw, images)
        return list(executor.tracked(drawn, "Drawing images", len(images))) if images else []


def _framed(rgb: Float32Array, box: Sequence[float]) -> Float32Array:
    height, width = rgb.shape[:2]
    picture = Image.fromarray(np.round(255 * rgb).astype(np.uint8))
    corners = np.multiply(box, [width, height] * 2) + np.array([-3, -3, 3, 3])
    corners = np.clip(corners, 0, [width - 1, height - 1] * 2).tolist()
    ImageDraw.Draw(picture).rectangle(corners, outline=tuple(round(255 * c) for c in FOR), width=2)
    return np.asarray(np.array(picture) / 255, np.float32)


def sees_contrast(extractor: Extractor) -> bool:
    return type(extractor) not in ON_A_GRID or ON_A_GRID[type(extractor)].sees_contrast


def patch_uri(rgb: Float32Array, box: Box, extractor: Extractor) -> str:
    patch = rgb[box.top : box.top + box.height, box.left : box.left + box.width]
    if not sees_contrast(extractor):
        grey = to_grey(patch)
        patch = np.dstack([0.5 + (grey - grey.mean()) / max(5 * float(grey.std()), 0.05)] * 3)
    return data_uri(patch.clip(0, 1), 64)
