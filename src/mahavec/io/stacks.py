"""Files of several planes: depths, time points, pages or frames."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from mahavec.core.checks import is_count
from mahavec.io.raster import Raster, UnusableImageError
from mahavec.runtime.limits import CHANNELS, PAGES, PIXELS, SPARSITY
from mahavec.runtime.text import some_of

StackRule: TypeAlias = str | int | None
RULES = ("max", "min", "mean", "channels")
_CHANNELS_A_PIXEL = 4  # Beyond these, channels count against the limit as further pixels do.


def check_stack_rule(rule: object) -> None:
    if not (rule is None or is_count(rule, 0) or (isinstance(rule, str) and rule in RULES)):
        raise ValueError(
            f"stack must be {', '.join(RULES)}, or the number of a plane, counting "
            f"from 0; got {rule!r}."
        )


def check_size(shape: Sequence[int]) -> None:
    """The limit is on width × height. An image with 5 to 8 channels counts twice, and so on."""
    height, width, channels = (*map(int, shape), 1)[:3]
    CHANNELS.check(channels)
    PIXELS.check(height * width * -(-channels // _CHANNELS_A_PIXEL))


def check_sparsity(n_claimed: int, n_stored: int) -> None:
    """A nearly empty file may claim so many pixels that visiting them would take hours."""
    if n_claimed > PIXELS.default:
        SPARSITY.check(n_claimed // max(n_stored, 1))


def flatten(
    shapes: Sequence[tuple[int, ...]], plane: Callable[[int], Raster], rule: StackRule
) -> Raster:
    """One image from planes of these shapes. Projections hold one plane at a time."""
    PAGES.check(count := len(shapes))
    for shape in set(shapes):
        check_size(shape)
    if count == 1 and rule in (None, 0, *RULES):
        return plane(0)
    sizes = some_of("×".join(map(str, shape)) for shape in dict.fromkeys(shapes))
    if rule is None:
        raise UnusableImageError(
            f"it is a stack of {count} images ({sizes}).\nSay how to use it: set `stack` "
            f"to {', '.join(RULES)}, or the number of one plane, from 0 to {count - 1}."
        )
    if not isinstance(rule, str):
        if rule >= count:
            raise UnusableImageError(
                f"it has no plane {rule}: it holds {count}, and they count from 0. Lower `stack`."
            )
        return plane(int(rule))
    first = plane(0)

    def values(index: int) -> np.ndarray:
        other = plane(index) if index else first
        if (other.shape, other.white) != (first.shape, first.white):
            raise UnusableImageError(
                f"its {count} images differ in size or depth ({sizes}), and cannot be combined. "
                "Set `stack` to the number of one, counting from 0."
            )
        return other.values

    if rule == "channels":
        check_size((*first.shape[:2], count * first.n_channels))
        return replace(first, values=np.dstack([values(i) for i in range(count)]), rgb=False)
    total = first.values.astype(np.float64) if rule == "mean" else first.values.copy()
    brighter, darker = (np.minimum, np.maximum) if first.inverted else (np.maximum, np.minimum)
    for index in range(1, count):
        {"max": brighter, "min": darker, "mean": np.add}[rule](total, values(index), out=total)
    if rule == "mean":
        total /= count
        whole = first.values.dtype.kind != "f"
        total = (np.rint(total, out=total) if whole else total).astype(first.values.dtype)
    return replace(first, values=total)
