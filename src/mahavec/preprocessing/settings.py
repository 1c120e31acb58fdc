"""How a model reads images: its settings and their checks, and the scale that they ask for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mahavec.core.checks import check_count, check_flag, check_number, is_count
from mahavec.io.interpretation import AUTOMATIC, check_read_as
from mahavec.io.raster import Box
from mahavec.io.stacks import StackRule, check_stack_rule
from mahavec.preprocessing.training_conditions import TrainingConditions
from mahavec.preprocessing.zoom import zoom_of, zoomed

_LEAST_TILE = 16
_MOST_OVERLAP = 0.9


@dataclass(frozen=True)
class ReadingSettings:
    """`ImageEncoder` describes the settings down to `match_channels`.

    `whites` and `conditions` are learned: see `io.levels` and `TrainingConditions`.

    `trained_in_format` is None, unless an earlier release trained the model and wrote that format.

    With `trained_on_crops`, the tiles were set after the fit. Each then gets its levels from its
    own pixels, as each training image did.

    `scales_to_one_size` says that the model scales a whole image, whatever field that shows.
    """

    max_side: int | None = None
    tile: int | None = None
    overlap: int = 0
    mask: str | None = None
    min_foreground: float = 0.05
    pixel_size: float | None = None
    stretch: Sequence[float] | None = None
    channels: Sequence[int] | None = None
    stack: StackRule = None
    read_as: str = AUTOMATIC
    match_channels: bool = True
    whites: Mapping[str, float] = field(default_factory=dict)
    conditions: TrainingConditions = field(default_factory=TrainingConditions)
    trained_in_format: int | None = None
    trained_on_crops: bool = False
    scales_to_one_size: bool = False

    def __post_init__(self) -> None:
        if self.max_side is not None:
            check_count("max_side, unless None,", self.max_side)
        check_stack_rule(self.stack)
        check_read_as(self.read_as)
        check_flag("match_channels", self.match_channels)
        self._check_tiles()
        if self.pixel_size is not None:
            check_number("pixel_size, in micrometres,", self.pixel_size)
        if self.stretch is not None and not _are_percentiles(self.stretch):
            raise ValueError(
                f"stretch must be two rising percentiles, such as (1, 99); got {self.stretch!r}."
            )
        listed = isinstance(self.channels, Sequence | np.ndarray) and len(self.channels)
        if self.channels is not None and not (
            listed and all(is_count(c, 0) for c in self.channels)
        ):
            raise ValueError(
                "channels must list channel numbers, counting from 0, such as (0, 2); "
                f"got {self.channels!r}."
            )
        for white in self.whites.values():
            check_number("a white level", white, positive=True)
        if self.trained_in_format is not None:
            check_count("trained_in_format", self.trained_in_format)

    def _check_tiles(self) -> None:
        check_count("overlap, in pixels,", self.overlap, least=0)
        check_number("min_foreground", self.min_foreground, most=1)
        if not isinstance(self.mask, str | None) or self.mask == "":
            raise ValueError(
                f'mask must be "auto" or a pattern such as "{{stem}}_mask.png"; got {self.mask!r}.'
            )
        if self.tile is None:
            if self.overlap or self.mask is not None:
                raise ValueError("`overlap` and `mask` apply to tiles. Set `tile` as well.")
            return
        check_count("tile, in pixels,", self.tile, _LEAST_TILE)
        if self.overlap > _MOST_OVERLAP * self.tile:
            raise ValueError(
                f"Tiles of {self.tile} pixels can overlap by {int(_MOST_OVERLAP * self.tile)} at "
                f"most; got {self.overlap}. Lower `overlap`."
            )

    @property
    def scale(self) -> float | None:
        """The pixel size to which images are brought. A `pixel_size` of 0 asks for none."""
        return self.conditions.pixel_size if self.pixel_size is None else self.pixel_size or None

    def zoom(self, recorded: float | None) -> float:
        """How many pixels of a file that records this size go along one of the model's."""
        return zoom_of(self.scale, recorded, self.tile)

    def size_as_read(self, recorded: float | None) -> float | None:
        return None if self.pixel_size == 0 else recorded and (self.scale or recorded)

    def sides_of(self, box: Box, recorded: float | None) -> tuple[int, int]:
        """The height and width of `box` at the model's scale, before any limit on its size."""
        return zoomed(box, self.zoom(recorded))


def _are_percentiles(pair: Any) -> bool:
    try:
        low, high = pair
        return bool(0 <= low < high <= 100)
    except (TypeError, ValueError):
        return False
