"""Gatan's DM3 and DM4. Each image of a file but its thumbnail is a scene."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from ncempy.io import dm

from mahavec.io.raster import UnusableImageError
from mahavec.io.scenes import RecordedMetadata, Scene
from mahavec.io.units import Spacing, in_micrometres


def open_scenes(path: Path, closing: ExitStack) -> list[Callable[[], Scene]]:
    file = closing.enter_context(dm.fileDM(path, on_memory=False))
    thumbnails = int(file.numObjects > 1)
    return [partial(_scene, file, n, n + thumbnails) for n in range(file.numObjects - thumbnails)]


def _scene(file: Any, number: int, place: int) -> Scene:
    """The library numbers the arrays without the thumbnail, and lists their scales with it."""
    values = file.getMemmap(number)
    if values.ndim < 2 or 1 in values.shape[-2:]:
        raise UnusableImageError("it holds a spectrum or a profile, and no image. Remove it.")
    height, width = values.shape[-2:]
    planes, first = values.reshape(-1, height, width), int(sum(file.dataShape[:place]))
    across, down = (
        in_micrometres(float(file.scale[n]), file.scaleUnit[n]) for n in (first, first + 1)
    )
    recorded = RecordedMetadata(Spacing.of(across, down))
    return Scene.of_planes((height, width, 1), len(planes), planes.__getitem__, recorded)
