"""The pixel size and the channels' names that a TIFF file records, in each maker's own way."""

import re
from contextlib import suppress
from typing import Any
from xml.etree import ElementTree

from tifffile import RESUNIT

from mahavec.io.units import from_dots_per_inch, in_micrometres


def pixel_size(tiff: Any, series: Any) -> float | None:
    """The pixel size in micrometres. Metadata that cannot be understood is passed over."""
    page, text = series.keyframe, tiff.pages.first.description
    try:
        if tiff.is_ome and (size := _from_ome(tiff, series)):
            return size
        if tiff.is_fei:
            return in_micrometres(tiff.fei_metadata["Scan"]["PixelWidth"], "m")
        if tiff.is_sem:
            return _from_zeiss(tiff.sem_metadata, page.imagewidth)
        if aperio := re.search(r"\bMPP = ([\d.]+)", text):
            return float(aperio[1])
        dots, length = page.tags.valueof("XResolution", (0, 1))
        if tiff.is_imagej and (unit := re.search(r"^unit=(.*)$", text, re.MULTILINE)):
            return in_micrometres(length / dots, unit[1])
        per_inch = {RESUNIT.INCH: 1, RESUNIT.CENTIMETER: 2.54}[page.resolutionunit]
        return from_dots_per_inch(dots / length * per_inch)
    except (ArithmeticError, LookupError, SyntaxError, TypeError, ValueError):
        return None


def channel_names(tiff: Any, series: Any) -> tuple[str, ...]:
    with suppress(SyntaxError):
        for pixels in _ome_pixels(tiff, series) if tiff.is_ome else ():
            return tuple(channel.get("Name", "") for channel in pixels.findall("{*}Channel"))
    return ()


def _from_ome(tiff: Any, series: Any) -> float | None:
    for pixels in _ome_pixels(tiff, series):
        if size := pixels.get("PhysicalSizeX"):
            return in_micrometres(float(size), pixels.get("PhysicalSizeXUnit", "um"))
    return None


def _ome_pixels(tiff: Any, series: Any) -> list[ElementTree.Element]:
    """Each image of an OME file has a description of its own."""
    images = ElementTree.fromstring(tiff.ome_metadata).findall("{*}Image")
    if len(images) == len(tiff.series):
        images = [image for image, each in zip(images, tiff.series, strict=True) if each is series]
    else:  # An image whose file is absent has no series.
        images = [image for image in images if image.get("Name", "") == series.name] or images
    return [found for image in images for found in image.findall("{*}Pixels")]


def _from_zeiss(metadata: dict[str, Any], width: int) -> float | None:
    """Its plain "Pixel Size" is that of a picture 1,024 wide, whatever the size of this one."""
    if "ap_image_pixel_size" in metadata:
        return in_micrometres(*metadata["ap_image_pixel_size"][1:])
    _, length, unit = metadata["ap_width"]
    return in_micrometres(length / width, unit)
