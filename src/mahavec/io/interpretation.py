"""What a file's stored values stand for: measurements, or a way to show them.

Tags cannot always be believed. tifffile calls any fourth channel transparency, and ImageJ keeps
the colours of its display as a palette. Where the values leave a doubt, a remark says so.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mahavec.core.arrays import Array
from mahavec.core.checks import check_choice
from mahavec.io.raster import FORMAT_1, Raster
from mahavec.runtime.diagnostics import Code, Diagnostic

AUTOMATIC, PICTURE, DATA = "auto", "picture", "data"
LABELS = "labels"  # For masks and label images. Users cannot choose it.

# Nobody saves a picture whose visible parts are mostly under this share of full opacity.
_DIM = 0.25
_MOST_CHANNELS = 16  # An image so narrow would hold hardly a descriptor.
_ROWS_SAMPLED = 256
_LEAST_RAMP_COLOURS = 64
_RAMP_BEND = 2 / 255  # Rounding to 8 bits bends a straight line by this much.


def check_read_as(value: object) -> None:
    check_choice("read_as", value, (AUTOMATIC, PICTURE, DATA))


class Interpreter:
    """Makes the decisions for one file, and keeps what should be said of them."""

    def __init__(self, read_as: str = AUTOMATIC, by_regions: bool = False) -> None:
        self.read_as = read_as
        self._by_regions = by_regions  # A slide's first region then decides for all the others.
        self._is_unused: bool | None = None
        self.remarks: dict[Code, None] = {}
        self.reinterpreted = False  # Whether the file is read otherwise than its tags say.
        self._is_signal: bool | None = None  # The first plane decides for all.

    @property
    def wants_stored_values(self) -> bool:
        return self.read_as in (DATA, LABELS)

    def finished(self, raster: Raster) -> Raster:
        """The release of model format 1 trusted every tag, and so misread such a file."""
        misread_until = max(raster.misread_until, FORMAT_1 if self.reinterpreted else 0)
        remarks = tuple(map(Diagnostic, self.remarks))
        return replace(raster, remarks=remarks, misread_until=misread_until)

    def with_alpha_channel(
        self, values: Array, bits: int | None = None, by_default: bool = False
    ) -> Raster:
        """Interpret values whose last channel is marked as opacity, perhaps only `by_default`."""
        whole, last = Raster.of(values, bits), values[..., -1]
        if self.read_as == DATA:
            return whole
        if self.read_as == AUTOMATIC:
            if self._is_signal is None:
                self._is_signal = self._looks_like_a_signal(last, whole.white, by_default)
            if not self._by_regions:
                self._is_unused = last.min() == last.max() < _DIM * whole.white
            elif self._is_unused is None:  # An empty part of a slide may be all transparent.
                self._is_unused = not last.any() and np.ptp(values[..., :-1]) > 0
            if self._is_signal or self._is_unused:
                self.reinterpreted = True
                return whole if self._is_signal else Raster.of(values[..., :-1], bits)
        return Raster.of(values, bits, has_alpha=True)

    def with_transparent_colour(self, values: Array) -> Raster:
        """Interpret values whose last channel the decoder made from a palette or a colour key."""
        if self.read_as == DATA:
            return Raster.of(values[..., :-1])
        return Raster.of(values, has_alpha=True)

    def applies_palette(self, colours: Array, has_tables: bool, in_stack: bool) -> bool:
        """Whether a TIFF's palette (N×3, from 0 to 1) holds colours, and not a lookup table.

        `has_tables` says that the file is of a kind that keeps its display's table as a palette.
        """
        if self.read_as != AUTOMATIC:
            return not self.wants_stored_values
        if (colours == colours[:, :1]).all() or not (has_tables or in_stack):
            return True
        if _is_ramp(colours):
            applied = False
        elif has_tables:  # A table in steps, or a photograph that was reduced to 256 colours.
            applied = not in_stack
            taken = Code.PALETTE_AS_COLOURS if applied else Code.PALETTE_AS_LOOKUP_TABLE
            self.remarks[taken] = None
        else:
            applied = True
        self.reinterpreted |= not applied
        return applied

    def check_mask(self, colours: Array, labels: Array) -> None:
        """A program that shrinks a black and white picture may store white as 0.

        `colours` (N×3) are those in which the file shows its `labels`.
        """
        if self.read_as != LABELS or not colours[:1].any() or labels.all():
            return
        self.reinterpreted = True
        if np.isin(labels, np.flatnonzero(~colours.any(axis=1))).any():
            self.remarks[Code.ZERO_IN_COLOUR] = None

    def has_channels_last(self, axes: str, lengths: Sequence[int]) -> bool:
        """Whether three axes that the file takes for pages are height, width and channels.

        tifffile calls an axis without a name Q or I, but in an OME file C.
        """
        *sides, last = lengths
        if self.read_as == PICTURE or last >= min(sides):
            return False
        unnamed = axes in ("QYX", "IYX")
        if not unnamed and not (axes == "CYX" and sides[0] > _MOST_CHANNELS >= last):
            return False
        doubtful = last > _MOST_CHANNELS and 4 * last <= min(sides)
        if last <= _MOST_CHANNELS or (doubtful and self.read_as == DATA):
            self.reinterpreted = True
            return True
        if doubtful:
            self.remarks[Code.UNNAMED_AXES] = None
        return False

    def _looks_like_a_signal(self, last: Array, white: float, by_default: bool) -> bool:
        low, high = last.min(), last.max()
        if low == high and (high >= white or not by_default):
            return False
        if low < 0 or high > white or (by_default and 0 < high < white / 2):
            return True
        visible, opaque = np.count_nonzero(last), np.count_nonzero(last == white)
        is_dim = 2 * np.count_nonzero(last >= _DIM * white) <= visible
        # A drawing has opaque lines and even tints. A camera's signal has noise.
        if is_dim and (by_default or not opaque or _is_uneven(last, order=1, tolerance=0)):
            self.remarks[Code.ALPHA_AS_SIGNAL] = None
            return True
        if by_default or (2 * opaque < visible and _is_uneven(last, order=2, tolerance=2)):
            self.remarks[Code.ALPHA_AS_TRANSPARENCY] = None
        return False


def _is_uneven(plane: Array, order: int, tolerance: int) -> bool:
    """Whether differences of this order exceed the tolerance at many of the visible pixels."""
    rows = plane[:: max(1, len(plane) // _ROWS_SAMPLED)].astype(np.float64)
    steps = np.abs(np.diff(rows, order, axis=1))[rows[:, order:] > 0]
    return bool(4 * np.count_nonzero(steps > tolerance) > steps.size)


def _is_ramp(colours: Any) -> bool:
    """Whether the colours change evenly from each entry to the next, but for a few corners."""
    bends = np.abs(np.diff(colours, 2, axis=0)).max(axis=1, initial=0)
    many = len(np.unique(colours, axis=0)) >= _LEAST_RAMP_COLOURS
    return many and bool(np.mean(bends <= _RAMP_BEND + 1e-6) >= 0.9)
