"""What a file's header says of how it was made. No pixel is decoded."""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from PIL import ExifTags, Image, JpegImagePlugin, PngImagePlugin

from mahavec.io.formats.catalogue import START, by_content, origin_of
from mahavec.io.naming import file_of
from mahavec.io.scenes import DATE, INSTRUMENT

FILE_TYPE, COMPRESSION = "file type", "compression"
_USUAL_STEP = 57.625  # The mean of JPEG's standard table for brightness, which is quality 50.
_DAY = re.compile(r"(\d{4})[:-]?(\d\d)[:-]?(\d\d)")
_OME_INSTRUMENT = re.compile(r'<(?:\w+:)?(?:Microscope|Detector)\b[^>]*\bModel="([^"]*)"')
_OME_DATE = re.compile(r"<(?:\w+:)?AcquisitionDate>([^<]*)")


def acquisition_of(image: Path) -> dict[str, str]:
    """Its type, compression, instrument and day, as far as they can be read."""
    file = file_of(image)
    found = {FILE_TYPE: file.suffix[1:].upper()}
    with suppress(Exception):  # A header may be damaged in any way, and the pixels still be sound.
        with file.open("rb") as stream:
            start = stream.read(START)
        if kind := by_content(start, file.suffix):
            said = origin_of(image)
            found = {FILE_TYPE: kind.name, **{k: said.get(k, "") for k in (INSTRUMENT, DATE)}}
        elif start.startswith(b"\xff\xd8"):
            found = _of_jpeg(file)
        elif start.startswith(b"\x89PNG"):
            with PngImagePlugin.PngImageFile(file) as png:
                found = {FILE_TYPE: "PNG", **_of_exif(png.info.get("exif", b""))}
        elif start[:2] in (b"II", b"MM"):
            found = _of_tiff(file)
    day = _DAY.match(found.get(DATE, ""))
    return found | {DATE: "-".join(day.groups()) if day else ""}


def _of_jpeg(file: Path) -> dict[str, str]:
    with JpegImagePlugin.JpegImageFile(file) as jpeg:
        scale = 100 * float(np.mean(jpeg.quantization[0])) / _USUAL_STEP
        quality = (200 - scale) / 2 if scale <= 100 else 5000 / scale
        of_exif = _of_exif(jpeg.info.get("exif", b""))
    return {FILE_TYPE: "JPEG", COMPRESSION: f"JPEG quality {quality:.0f}", **of_exif}


def _of_exif(content: bytes) -> dict[str, str]:
    (exif := Image.Exif()).load(content)
    tags = {**exif, **exif.get_ifd(ExifTags.IFD.Exif)}
    return _of_tags({ExifTags.TAGS.get(code): value for code, value in tags.items()})


def _of_tiff(file: Path) -> dict[str, str]:
    with tifffile.TiffFile(file) as tiff:
        page = tiff.pages.first
        found = _of_tags({name: page.tags.valueof(name) for name in ("Make", "Model", "DateTime")})
        for name, pattern in ((INSTRUMENT, _OME_INSTRUMENT), (DATE, _OME_DATE)):
            if said := pattern.search(page.description):
                found[name] = said[1]
        return {
            FILE_TYPE: "TIFF",
            COMPRESSION: tifffile.COMPRESSION(page.compression).name,
            **found,
        }


def _of_tags(tags: Mapping[Any, Any]) -> dict[str, str]:
    def text(name: str) -> str:
        return str(tags.get(name) or "").strip("\0 ")

    instrument = f"{text('Make')} {text('Model')}".strip()
    return {INSTRUMENT: instrument, DATE: text("DateTimeOriginal") or text("DateTime")}
