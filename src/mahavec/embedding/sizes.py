"""New images beside the size of those that a model was trained on."""

import math
from collections.abc import Sequence
from dataclasses import replace

from mahavec.embedding.branches import Branch, networks_of
from mahavec.io.pixels import shrunk_shape
from mahavec.preprocessing.audit import Audit
from mahavec.preprocessing.preprocessor import Preprocessor
from mahavec.preprocessing.zoom import MOST_ZOOM
from mahavec.runtime.diagnostics import Code, Diagnostic, summarised
from mahavec.runtime.graph_values import Value

_TIMES_THE_SIDE = 3  # Framing varies less than this, so beyond it the scale is likely another.
_LEAST_AREA = 5 * 5  # A network enlarges whatever it is given, even one pixel.


def remark_on_size(
    sides: tuple[int, int],
    branches: Sequence[Branch],
    max_side: int | None,
    areas: tuple[int, int] | None,
) -> Diagnostic | None:
    """Compare an image or a tile with `areas`, the least and the greatest in training."""
    area, (least, most) = math.prod(sides), areas or (None, None)
    shape = shrunk_shape(sides, max_side)
    patches = (branch.extractor.patch_sides(shape) for branch in branches)
    described = any(each is None or len(each) for each in patches)
    if not described or area < min(_LEAST_AREA, least or _LEAST_AREA):
        return Diagnostic(Code.TOO_FEW_PIXELS)
    if most and area > _TIMES_THE_SIDE**2 * most:
        return Diagnostic(Code.FAR_LARGER, (most**0.5,))
    largest_seen = (max_side or math.inf) ** 2  # Larger ones were scaled down.
    if least and area * _TIMES_THE_SIDE**2 < min(least, largest_seen):
        return Diagnostic(Code.FAR_SMALLER, (least**0.5,))
    return Diagnostic(Code.SHRUNK) if _is_much_shrunk(sides, branches, max_side) else None


def too_small_in_graph(image: Value, areas: tuple[int, int] | None) -> Value:
    return image.side(0) * image.side(1) < min(_LEAST_AREA, areas[0] if areas else _LEAST_AREA)


def with_remarks_on_shrinking(audit: Audit, branches: Sequence[Branch]) -> Audit:
    """For the images of a training."""
    reading = audit.preprocessor
    shrunk = (
        (name, [Diagnostic(Code.SHRUNK)])
        for name, info in zip(audit.names, audit.infos, strict=True)
        if _is_much_shrunk(
            reading.sides_of(info.boxes[0], info.pixel_size), branches, reading.max_side
        )
    )
    return replace(audit, remarks=[*audit.remarks, *summarised(shrunk)])


def scales_to_one_size(branches: Sequence[Branch], reading: Preprocessor) -> bool:
    """By a network's size, or since the training images were larger than `max_side`."""
    was_shrunk = (reading.conditions.usual_area or 0) > (reading.max_side or math.inf) ** 2
    return was_shrunk or any(_network_size(branch) for branch in branches)


def _network_size(branch: Branch) -> float | None:
    return next((each.size * max(each.scales) for each in networks_of([branch]) if each.size), None)


def _is_much_shrunk(
    sides: tuple[int, int], branches: Sequence[Branch], max_side: int | None
) -> bool:
    """By `max_side`, or by the size of every branch's network."""
    side, seen = (math.sqrt(math.prod(each)) for each in (sides, shrunk_shape(sides, max_side)))
    sizes = [_network_size(branch) or seen for branch in branches]
    return side > MOST_ZOOM * min(seen, max(sizes, default=seen))
