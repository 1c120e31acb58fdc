"""The pixel size and the channels' names that a TIFF file records, in each maker's own way."""

import re
from contextlib import suppress
from typing import Any
from xml.etree import ElementTree

from tifffile import RESUNIT

from mahavec.io.raster import FORMAT_2
from mahavec.io.units import Spacing, in_micrometres, is_of_a_printer

_TESCAN = 50431  # The tag that holds its settings, as lines of text after a thumbnail.
_APERIO = re.compile(r"\bMPP = (\d*([.,]?)\d+)")


def recorded_in(tiff: Any, series: Any) -> dict[str, Any]:
    """Fields for a `Raster`. Metadata that cannot be understood is passed over."""
    found: dict[str, Any] = {}
    with suppress(ArithmeticError, LookupError, SyntaxError, TypeError, ValueError):
        spacing = _spacing(tiff, series)
        if spacing.pixel_size and not is_of_a_printer(spacing.pixel_size):
            found |= spacing._asdict()
    with suppress(SyntaxError):
        found["channel_names"] = _channel_names(tiff, series)
    aperio = _APERIO.search(tiff.pages.first.description)
    if tiff.is_philips or tescan_settings(tiff) or (aperio and aperio[2] == ","):
        found["misread_until"] = FORMAT_2
    return found


def tescan_settings(tiff: Any) -> dict[str, float]:
    content = bytes(tiff.pages.first.tags.valueof(_TESCAN, b""))
    pairs = re.findall(rb"(PixelSize[XY]|ImageStripSize)=(\d+\.?\d*(?:[eE][-+]?\d+)?)", content)
    return {name.decode(): float(value) for name, value in pairs}


def _spacing(tiff: Any, series: Any) -> Spacing:
    page, text = series.keyframe, tiff.pages.first.description
    for pixels in _ome_pixels(tiff, series):
        width, height = (
            in_micrometres(float(pixels.get(name, 0)), pixels.get(f"{name}Unit", "um"))
            for name in ("PhysicalSizeX", "PhysicalSizeY")
        )
        if width:
            return Spacing.of(width, height)
    if tiff.is_fei:
        scan = tiff.fei_metadata["Scan"]
        return Spacing.of(scan["PixelWidth"], scan.get("PixelHeight"), "m")
    if tiff.is_sem:
        return _from_zeiss(tiff.sem_metadata, page.imagewidth)
    if tescan := tescan_settings(tiff):
        return Spacing.of(tescan["PixelSizeX"], tescan.get("PixelSizeY"), "m")
    if tiff.is_philips:
        return _from_philips(tiff.philips_metadata)
    if aperio := _APERIO.search(text):  # It follows the decimal mark of the scanner's computer.
        return Spacing.of(float(aperio[1].replace(",", ".")), None)
    across = page.tags["XResolution"].value
    across, down = (
        dots / length for dots, length in (across, page.tags.valueof("YResolution", across))
    )
    unit = re.search(r"^unit=(.*)$", text, re.MULTILINE) if tiff.is_imagej else None
    if unit and unit[1] != "inch":
        return Spacing.of(1 / across, 1 / down, unit[1])
    per_inch = 1 if unit else {RESUNIT.INCH: 1, RESUNIT.CENTIMETER: 2.54}[page.resolutionunit]
    return Spacing.of_dots_per_inch(across * per_inch, down * per_inch)


def _channel_names(tiff: Any, series: Any) -> tuple[str, ...]:
    if series.kind == "qpi":
        pages = (ElementTree.fromstring(page.aspage().description) for page in series.pages)
        return tuple(page.findtext("Name", "") for page in pages)
    for pixels in _ome_pixels(tiff, series):
        return tuple(channel.get("Name", "") for channel in pixels.findall("{*}Channel"))
    return ()


def _ome_pixels(tiff: Any, series: Any) -> list[ElementTree.Element]:
    """Each image of an OME file has a description of its own."""
    if not tiff.is_ome:
        return []
    images = ElementTree.fromstring(tiff.ome_metadata).findall("{*}Image")
    if len(images) == len(tiff.series):
        images = [image for image, each in zip(images, tiff.series, strict=True) if each is series]
    else:  # An image whose file is absent has no series.
        images = [image for image in images if image.get("Name", "") == series.name] or images
    return [found for image in images for found in image.findall("{*}Pixels")]


def _from_zeiss(metadata: dict[str, Any], width: int) -> Spacing:
    """Its plain "Pixel Size" is that of a picture 1,024 wide, whatever the size of this one."""
    if "ap_image_pixel_size" in metadata:
        return Spacing(in_micrometres(*metadata["ap_image_pixel_size"][1:]))
    _, length, unit = metadata["ap_width"]
    return Spacing.of(length / width, None, unit)


def _from_philips(xml: str) -> Spacing:
    """The first level's spacing, in millimetres between rows and between columns."""
    level = ".//*[@ObjectType='PixelDataRepresentation']/*[@Name='DICOM_PIXEL_SPACING']"
    height, width = ElementTree.fromstring(xml).findtext(level, "").replace('"', "").split()
    return Spacing.of(float(width), float(height), "mm")
