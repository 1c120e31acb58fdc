"""Nikon's ND2. Each position of the stage is a scene."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

import nd2
import numpy as np

from mahavec.core.arrays import Array
from mahavec.io.raster import FORMAT_2
from mahavec.io.scenes import RecordedMetadata, Scene
from mahavec.io.units import Spacing


def open_scenes(path: Path, closing: ExitStack) -> list[Callable[[], Scene]]:
    file = closing.enter_context(nd2.ND2File(path))
    return [partial(_scene, file, position) for position in range(file.sizes.get("P", 1))]


def _scene(file: Any, position: int) -> Scene:
    frames = [n for n, place in enumerate(file.loop_indices) if place.get("P", 0) == position]
    channels, height, width, samples = (file.sizes.get(axis, 1) for axis in "CYXS")
    is_bgr = samples == 3 and not file.is_legacy  # The legacy kind holds JPEG 2000, in RGB.

    def plane(number: int) -> Array:
        frame = file.read_frame(frames[number]).reshape(channels, height, width, samples)
        return np.moveaxis(np.asarray(frame[..., ::-1] if is_bgr else frame), 0, 2)

    bits, names = file.attributes.bitsPerComponentSignificant, _channel_names(file)
    recorded = RecordedMetadata(_spacing(file), bits, file.is_rgb, names, FORMAT_2 if is_bgr else 0)
    return Scene.of_planes((height, width, channels * samples), len(frames), plane, recorded)


def _spacing(file: Any) -> Spacing:
    """The library gives 1 for a microscope that was never calibrated."""
    with suppress(AttributeError, LookupError, TypeError):
        if file.metadata.channels[0].volume.axesCalibrated[0]:
            return Spacing.of(*file.voxel_size()[:2])
    return Spacing()


def _channel_names(file: Any) -> tuple[str, ...]:
    with suppress(AttributeError, LookupError, TypeError):
        return tuple(str(each.channel.name) for each in file.metadata.channels)
    return ()
