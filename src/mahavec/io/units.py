"""The size of a pixel in micrometres, from what files record."""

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


def in_micrometres(length: float, unit: str) -> float | None:
    factor = _MICROMETRES.get(unit.strip().lower())
    return length * factor if factor and length > 0 else None


def from_dots_per_inch(dpi: float) -> float | None:
    """Files that count dots a metre or a centimetre hold a printer's resolution only roughly."""
    return in_micrometres(1 / dpi, "inch") if dpi > _PRINTER_DPI + 1 else None
