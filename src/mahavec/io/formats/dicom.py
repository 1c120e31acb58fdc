"""DICOM. The stored values are read, with no window and no rescaling."""

import re
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.pixels import apply_color_lut, pixel_array

from mahavec.core.arrays import Array
from mahavec.io.raster import Raster, UnusableImageError
from mahavec.io.scenes import PATIENT, SERIES, STUDY, Recorded, Scene
from mahavec.io.units import in_micrometres

_PIXELS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
_NOBODY = re.compile(r"anon(ym(ous|i[sz]ed))?|unknown|none|null|removed|n/?a|[\W_0x]*", re.I)
_RESCALED = (
    "the stored values were read, without the file's RescaleSlope. If that differs between your "
    "files, save the rescaled values as TIFF."
)


def open_scenes(path: Path, closing: ExitStack) -> list[Callable[[], Scene]]:
    data = pydicom.dcmread(path)
    return [partial(_scene, data)] if any(name in data for name in _PIXELS) else []


def origins(path: Path) -> list[dict[str, str]]:
    """What an anonymiser puts in place of the patient names nobody."""
    header = pydicom.dcmread(path, stop_before_pixels=True, specific_tags=[PATIENT, STUDY, SERIES])
    found = {name: str(header.get(name) or "").strip() for name in (PATIENT, STUDY, SERIES)}
    return [found | {PATIENT: ""} if _NOBODY.fullmatch(found[PATIENT]) else found]


def _scene(data: Any) -> Scene:
    if "TotalPixelMatrixColumns" in data and int(data.get("NumberOfFrames") or 1) > 1:
        raise UnusableImageError(
            "it is a DICOM whole slide, whose frames are tiles. Convert it to OME-TIFF or OME-Zarr."
        )
    colours = data.PhotometricInterpretation
    has_palette = colours == "PALETTE COLOR"

    def plane(number: int) -> Array:
        values = pixel_array(data, index=number)
        return np.asarray(apply_color_lut(values, data)[..., :3] if has_palette else values)

    def interpret(values: Array) -> Raster:
        is_rescaled = float(data.get("RescaleSlope") or 1) != 1
        return replace(recorded(values), remarks=(_RESCALED,) if is_rescaled else ())

    shape = (data.Rows, data.Columns, 3 if has_palette else data.SamplesPerPixel)
    bits = None if has_palette else data.get("BitsStored")
    recorded = Recorded(_pixel_size(data), bits, shape[2] == 3, colours == "MONOCHROME1")
    return Scene.of_planes(shape, int(data.get("NumberOfFrames") or 1), plane, interpret)


def _pixel_size(data: Any) -> float | None:
    with suppress(AttributeError, LookupError, TypeError, ValueError):
        spacing = (
            data.get("PixelSpacing")
            or data.get("ImagerPixelSpacing")
            or data.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0].PixelSpacing
        )
        return in_micrometres(float(spacing[1]), "mm")
    return None
