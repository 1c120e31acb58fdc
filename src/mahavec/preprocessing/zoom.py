"""Reading every image at one physical scale."""

from mahavec.io.raster import Box

SAME_SIZE = 1.02  # Pixel sizes within this ratio are one calibration, rounded differently.
MOST_ZOOM = 4  # An image is never enlarged further, and one that is shrunk further is named.


def zoom_of(wanted: float | None, recorded: float | None, tile: int | None) -> float:
    """How many of the file's pixels go along one of the model's. A tile gets a whole number."""
    if not wanted or not recorded or 1 / SAME_SIZE <= wanted / recorded <= SAME_SIZE:
        return 1
    zoom = wanted / recorded
    return max(1, round(tile * zoom)) / tile if tile else zoom


def check_zoom(wanted: float | None, recorded: float | None, name: str) -> None:
    if wanted and recorded and recorded > SAME_SIZE * MOST_ZOOM * wanted:
        raise ValueError(
            f"{name} records pixels of {recorded:.3g} µm, and cannot show the detail of "
            f"{wanted:.3g} µm. Take it at a higher magnification, or train with a larger "
            "`pixel_size`. If the record is wrong, set that to 0."
        )


def zoomed(box: Box, zoom: float) -> tuple[int, int]:
    """Its height and width in the model's pixels."""
    return max(1, round(box.height / zoom)), max(1, round(box.width / zoom))
