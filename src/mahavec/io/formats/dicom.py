"""DICOM. Values are read in the modality's unit, with the brightest highest, and with no window."""

import re
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import pydicom
from pydicom import uid
from pydicom.pixels import apply_color_lut, apply_modality_lut, get_decoder, pixel_array

from mahavec.core.arrays import Array
from mahavec.io.raster import FORMAT_2, UnusableImageError
from mahavec.io.scenes import (
    DATE,
    INSTRUMENT,
    PATIENT,
    SERIES,
    SIDE_PICTURE,
    STUDY,
    RecordedMetadata,
    Scene,
)
from mahavec.io.stacks import check_size
from mahavec.io.units import Spacing

_PIXELS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
_NOBODY = re.compile(r"anon(ym(ous|i[sz]ed))?|unknown|none|null|removed|n/?a|[\W_0x]*", re.I)
_OF_THE_INSTRUMENT = ("Manufacturer", "ManufacturerModelName", "DeviceSerialNumber")
_OF_THE_DATE = ("AcquisitionDate", "StudyDate")
_BESIDE_A_SLIDE = ("LABEL", "OVERVIEW", "THUMBNAIL")
_DETECTOR_BITS = (12, 14)  # Many files declare 16 bits, and hold one of these.
# pydicom has no decoder of its own for these.
_DECODERS: dict[str, Callable[[bytes], Any]] = {
    uid.JPEGExtended12Bit: imagecodecs.jpeg8_decode,
    uid.JPEGLossless: imagecodecs.ljpeg_decode,
    uid.JPEGLosslessSV1: imagecodecs.ljpeg_decode,
    uid.JPEGLSLossless: imagecodecs.jpegls_decode,
    uid.JPEGLSNearLossless: imagecodecs.jpegls_decode,
}


def open_scenes(path: Path, closing: ExitStack) -> list[Callable[[], Scene]]:
    data = pydicom.dcmread(path)
    return [partial(_scene, data)] if any(name in data for name in _PIXELS) else []


def origins(path: Path) -> list[dict[str, str]]:
    """What an anonymiser puts in place of the patient names nobody."""
    names = [PATIENT, STUDY, SERIES]
    tags = [*names, *_OF_THE_INSTRUMENT, *_OF_THE_DATE, "ImageType"]
    header = pydicom.dcmread(path, stop_before_pixels=True, specific_tags=tags)
    found = {name: str(header.get(name) or "").strip() for name in names}
    found[INSTRUMENT] = " ".join(str(header.get(tag) or "") for tag in _OF_THE_INSTRUMENT).strip()
    found[DATE] = str(next(filter(None, map(header.get, _OF_THE_DATE)), ""))
    kinds = [each for each in header.get("ImageType") or () if each in _BESIDE_A_SLIDE]
    found[SIDE_PICTURE] = "".join(kinds[:1]).lower()
    return [found | {PATIENT: ""} if _NOBODY.fullmatch(found[PATIENT]) else found]


def _scene(data: Any) -> Scene:
    n_frames, colours = int(data.get("NumberOfFrames") or 1), data.PhotometricInterpretation
    if "TotalPixelMatrixColumns" in data and n_frames > 1:
        raise UnusableImageError(
            "it is a DICOM whole slide, whose frames are tiles. Convert it to OME-TIFF or OME-Zarr."
        )
    has_palette = colours == "PALETTE COLOR"
    shape = (data.Rows, data.Columns, 3 if has_palette else data.SamplesPerPixel)
    bits = None if has_palette else data.get("BitsStored")
    if shape[2] == 1 and _needs_conversion(data, n_frames):
        check_size((n_frames * data.Rows, data.Columns))
        frames = _converted(data, pixel_array(data).reshape(n_frames, *shape[:2]))
        bits = bits if frames.dtype.kind == "u" else None
        recorded = RecordedMetadata(_spacing(data), bits, misread_until=FORMAT_2)
        return Scene.of_planes(shape, n_frames, frames.__getitem__, recorded)

    def plane(number: int) -> Array:
        values = pixel_array(data, index=number)
        return np.asarray(apply_color_lut(values, data)[..., :3] if has_palette else values)

    return Scene.of_planes(
        shape, n_frames, plane, RecordedMetadata(_spacing(data), bits, shape[2] == 3)
    )


def _needs_conversion(data: Any, n_frames: int) -> bool:
    """Signed values of a lesser depth are converted too, since their rescaled twins have none."""
    is_narrow = data.get("PixelRepresentation") == 1 and data.BitsStored < data.BitsAllocated
    is_rescaled = any(
        "ModalityLUTSequence" in each or _rescale(each) != (1, 0)
        for each in (_transformation(data, frame) for frame in range(n_frames))
    )
    return is_narrow or is_rescaled or data.PhotometricInterpretation == "MONOCHROME1"


def _converted(data: Any, stored: Array) -> Array:
    """All frames, in one type that depends on the picture and not on how it was stored."""
    is_signed = stored.dtype.kind == "i"
    if data.PhotometricInterpretation == "MONOCHROME1":
        stored = _inverted(stored, data.get("BitsStored"))
    values = np.empty(stored.shape, np.float32)
    for number, frame in enumerate(stored):
        values[number] = apply_modality_lut(frame, transformation := _transformation(data, number))
        is_signed |= _rescale(transformation)[1] < 0
    kind = np.int16 if is_signed or values.min() < 0 else np.promote_types(stored.dtype, np.uint8)
    with np.errstate(invalid="ignore"):
        whole = values.astype(kind)
    return whole if np.array_equal(whole, values) else values


def _inverted(stored: Array, bits: int | None) -> Array:
    if stored.dtype.kind != "u" or bits is None:
        return np.asarray(-1 - stored)
    if bits == 16:
        bits = next((each for each in _DETECTOR_BITS if stored.max() < 2**each), bits)
    return np.asarray(2**bits - 1 - stored)


def _transformation(data: Any, frame: int) -> Any:
    return _functional_group(data, "PixelValueTransformationSequence", frame)


def _rescale(transformation: Any) -> tuple[float, float]:
    slope, intercept = transformation.get("RescaleSlope"), transformation.get("RescaleIntercept")
    return float(slope or 1), float(intercept or 0)


def _functional_group(data: Any, name: str, frame: int) -> Any:
    """An enhanced file keeps in these what the others keep at the top."""
    places = (("PerFrameFunctionalGroupsSequence", frame), ("SharedFunctionalGroupsSequence", 0))
    for sequence, index in places:
        with suppress(LookupError):
            return data[sequence][index][name][0]
    return data


def _spacing(data: Any) -> Spacing:
    with suppress(TypeError, ValueError):
        measures = _functional_group(data, "PixelMeasuresSequence", 0)
        height, width = measures.get("PixelSpacing") or data.get("ImagerPixelSpacing")
        return Spacing.of(float(width), float(height), "mm")
    return Spacing()


def is_available(syntax: str) -> bool:
    """This and `decode_frame` make the module one of pydicom's decoding plugins."""
    return syntax in _DECODERS


def decode_frame(content: bytes, runner: Any) -> bytes:
    values = _DECODERS[runner.transfer_syntax](content)
    runner.set_option("planar_configuration", 0)
    runner.set_option("bits_allocated", 8 * values.itemsize)
    return bytes(values.tobytes())


for _syntax in _DECODERS:
    with suppress(ValueError):  # It is there already if the module is loaded again.
        get_decoder(_syntax).add_plugin("mahavec", (__name__, "decode_frame"))
