"""Objects for a screen, outlined on their field."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import shapely
from PIL import Image, ImageDraw

from mahavec.core.arrays import Float32Array
from mahavec.io.objects import FieldObject
from mahavec.io.raster import Box
from mahavec.preprocessing.display import DisplayedImage
from mahavec.preprocessing.windows import check_inside, square_around

_YELLOW = (255, 214, 0)
_CLOSE_UP = 1.4  # It is so many times as wide as the model's window.
_POINT = 0.45  # The radius of a point's ring, as a share of the window's side.


def outlined(
    rgb: Float32Array, box: Box, side: int, shapes: Iterable[tuple[Any, Sequence[int]]], window: int
) -> Image.Image:
    """`rgb` shows the `box` of a field. It is brought to `side`, and gets each shape's outline."""
    scale = side / max(box.width, box.height)
    size = max(round(scale * box.width), 1), max(round(scale * box.height), 1)
    picture = Image.fromarray(np.round(255 * rgb).astype(np.uint8)).resize(size)
    draw, width = ImageDraw.Draw(picture), int(np.clip(scale * window / 60, 1, 3))
    for shape, colour in shapes:
        # Outside the object, so that its own edge can be judged.
        wider = shape.buffer((1.5 + width) / scale if shape.area else _POINT * window, quad_segs=8)
        for part in shapely.get_parts(wider.simplify(0.5 / scale)):
            points = (shapely.get_coordinates(part.exterior) - (box.left, box.top)) * scale
            draw.line(points.ravel().tolist(), tuple(colour), width + 1, joint="curve")
    return picture


class DisplayedObject:
    """One object, close up or in its field. It has the members of a `DisplayedImage`."""

    def __init__(
        self, found: FieldObject, field: DisplayedImage, window: int, side: int, in_field: bool
    ) -> None:
        check_inside(found, field.source)
        self.source, self._field, self._in_field = field.source, field, in_field
        self._window, self._side, self._shapes = window, side, [found.outline()]
        self.box = whole = field.box
        square = square_around(found, round(_CLOSE_UP * max(window, *found.box[2:])))
        if in_field:  # In a large field, an outline alone would be hard to find.
            self._shapes.append(
                self._shapes[0].centroid.buffer(max(square.width, whole.width / 40))
            )
        else:
            width, height = min(square.width, whole.width), min(square.height, whole.height)
            left = min(max(square.left, 0), whole.width - width)
            self.box = Box(left, min(max(square.top, 0), whole.height - height), width, height)

    def whole(self) -> Float32Array:
        rgb = self._field.whole() if self._in_field else self._field.region(self.box)
        return self._drawn(rgb, self.box, self._side)

    def region(self, box: Box) -> Float32Array:
        """Close up, the real pixels come without the outline."""
        box = box._replace(left=self.box.left + box.left, top=self.box.top + box.top)
        rgb = self._field.region(box)
        return self._drawn(rgb, box, max(box[2:])) if self._in_field else rgb

    def _drawn(self, rgb: Float32Array, box: Box, side: int) -> Float32Array:
        picture = outlined(rgb, box, side, [(each, _YELLOW) for each in self._shapes], self._window)
        return np.asarray(np.array(picture) / 255, np.float32)
