"""The size of a pixel in micrometres, from what files record."""

import math
from typing import NamedTuple

_MICROMETRES = {
    **dict.fromkeys(("pm", "picometer"), 1e-6),
    **dict.fromkeys(("å", "angstrom"), 1e-4),
    **dict.fromkeys(("nm", "nanometer"), 1e-3),
    **dict.fromkeys(("um", "µm", "μm", "\\u00b5m", "&#181;m", "micron", "microns"), 1.0),
    "micrometer": 1.0,
    **dict.fromkeys(("mm", "millimeter"), 1e3),
    **dict.fromkeys(("cm", "centimeter"), 1e4),
    "inch": 25_400.0,
    **dict.fromkeys(("m", "meter"), 1e6),
}
_PRINTER_DPI = 1200  # Up to here, a resolution is for a screen or a printer, and is no scale.
_USUAL_DPI = (72, 96, 120, 144, 150, 180, 200, 220, 240, 300, 350, 400, 600, 720, 1200)


class Spacing(NamedTuple):
    """The fields of an `ImageSource` that give its scale."""

    pixel_size: float | None = None
    aspect: float = 1.0

    @classmethod
    def of(cls, width: float | None, height: float | None, unit: str = "um") -> "Spacing":
        """A pixel whose height is not recorded is square."""
        width, height = in_micrometres(width, unit), in_micrometres(height, unit)
        if width is None or height is None or math.isclose(width, height, rel_tol=1e-4):
            return cls(width)
        return cls(width, height / width)

    @classmethod
    def of_dots_per_inch(cls, across: float, down: float) -> "Spacing":
        """Files that count dots a metre or a centimetre hold a printer's resolution roughly."""
        if not min(across, down) > _PRINTER_DPI + 1:
            return cls()
        return cls.of(1 / across, 1 / down, "inch")


def in_micrometres(length: float | None, unit: str) -> float | None:
    factor = _MICROMETRES.get(unit.strip().lower())
    return length * factor if factor and length and 0 < length < math.inf else None


def is_of_a_printer(pixel_size: float) -> bool:
    """Whether it is one of the usual resolutions, which converters turn into a pixel size."""
    return any(math.isclose(pixel_size * dpi, 25_400, rel_tol=5e-4) for dpi in _USUAL_DPI)
