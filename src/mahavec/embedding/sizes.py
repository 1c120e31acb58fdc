"""New images beside the size of those that a model was trained on."""

import math
from collections.abc import Sequence
from dataclasses import replace

from mahavec.embedding.branches import Branch
from mahavec.features.deep_features import DeepFeatures
from mahavec.io.pixels import shrunk_shape
from mahavec.preprocessing.audit import Audit
from mahavec.preprocessing.preprocessor import Preprocessor
from mahavec.preprocessing.remarks import summarised
from mahavec.preprocessing.zoom import MOST_ZOOM

TOO_SMALL = "too small"  # The problem of an image that gets no label.
NOTHING_TO_DESCRIBE = (
    "there are too few pixels to describe, so the answer means nothing. Leave such images out."
)
_SHRUNK = (
    "the picture is shrunk over four times before the model sees it, so fine detail is lost. If "
    "that matters, train with `tile`."
)
_TIMES_THE_SIDE = 3  # Framing varies less than this, so beyond it the scale is likely another.
_LEAST_AREA = 5 * 5  # A network enlarges whatever it is given, even one pixel.


def remark_on_size(
    sides: tuple[int, int],
    branches: Sequence[Branch],
    max_side: int | None,
    areas: tuple[int, int] | None,
) -> str | None:
    """Compare an image or a tile with `areas`, the least and the greatest in training."""
    area, (least, most) = math.prod(sides), areas or (None, None)
    shape = shrunk_shape(sides, max_side)
    patches = (branch.extractor.patch_sides(shape) for branch in branches)
    described = any(each is None or len(each) for each in patches)
    if not described or area < min(_LEAST_AREA, least or _LEAST_AREA):
        return NOTHING_TO_DESCRIBE
    if most and area > _TIMES_THE_SIDE**2 * most:
        return (
            f"the picture is far larger than any in training (about {most**0.5:,.0f} pixels a "
            "side at most), so the answer may be wrong. Bring it to the training's scale and "
            "field of view, or train with `tile`."
        )
    largest_seen = (max_side or math.inf) ** 2  # Larger ones were scaled down.
    if least and area * _TIMES_THE_SIDE**2 < min(least, largest_seen):
        return (
            f"the picture is far smaller than any in training (about {least**0.5:,.0f} pixels a "
            "side at least), so the answer may be wrong. Bring it to the training's scale and "
            "field of view."
        )
    return _SHRUNK if _is_much_shrunk(sides, branches, max_side) else None


def with_remarks_on_shrinking(audit: Audit, branches: Sequence[Branch]) -> Audit:
    """For the images of a training."""
    reading = audit.preprocessor
    shrunk = (
        (name, [_SHRUNK])
        for name, info in zip(audit.names, audit.infos, strict=True)
        if _is_much_shrunk(
            reading.sides_of(info.boxes[0], info.pixel_size), branches, reading.max_side
        )
    )
    return replace(audit, remarks=[*audit.remarks, *summarised(shrunk)])


def scales_to_one_size(branches: Sequence[Branch], reading: Preprocessor) -> bool:
    """By a network's size, or since the training images were larger than `max_side`."""
    was_shrunk = (reading.terms.usual_area or 0) > (reading.max_side or math.inf) ** 2
    return was_shrunk or any(_network_size(branch) for branch in branches)


def _network_size(branch: Branch) -> float | None:
    own = branch.extractor
    return own.size * max(own.scales) if isinstance(own, DeepFeatures) and own.size else None


def _is_much_shrunk(
    sides: tuple[int, int], branches: Sequence[Branch], max_side: int | None
) -> bool:
    """By `max_side`, or by the size of every branch's network."""
    side, seen = (math.sqrt(math.prod(each)) for each in (sides, shrunk_shape(sides, max_side)))
    sizes = [_network_size(branch) or seen for branch in branches]
    return side > MOST_ZOOM * min(seen, max(sizes, default=seen))
