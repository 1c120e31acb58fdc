"""One field of view in a file, as every reader of an instrument's format gives it."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

from mahavec.core.arrays import Array
from mahavec.io.raster import Box, Raster, UnusableImageError
from mahavec.io.stacks import StackRule, flatten
from mahavec.io.units import Spacing
from mahavec.runtime.limits import PAGES

Item = TypeVar("Item")
# What a reader's `origins` may say of a scene.
PATIENT, STUDY, SERIES, WELL = "PatientID", "StudyInstanceUID", "SeriesInstanceUID", "well"
INSTRUMENT, DATE = "instrument", "date"
NAME, SIDE_PICTURE = "name", "side picture"  # The latter is a slide's label, overview or the like.
# What slide scanners keep beside the scan. Converters add "image", and the source file's name.
_KINDS = "(macro|label|thumbnail|overview|(slide ?)?preview)"
SIDE_PICTURE_NAME = re.compile(rf"(.* - )?{_KINDS}|(.* )?{_KINDS}[ _-]?image( ?\d+)?", re.I)


class Grid(NamedTuple):
    """A scene at one resolution."""

    shape: tuple[int, int, int]  # Height, width and channels.
    chunk: tuple[int, int]  # The height and width of what is stored, and decoded, as one piece.
    read: Callable[[int, Box], Array]  # From a plane's number and a box to H×W×C stored values.

    @property
    def box(self) -> Box:
        return Box(0, 0, self.shape[1], self.shape[0])


class Scene(NamedTuple):
    grids: Sequence[Grid]  # The full resolution comes first, and then any levels of a pyramid.
    n_planes: int
    interpret: Callable[[Array], Raster]

    @classmethod
    def of_planes(
        cls,
        shape: tuple[int, int, int],
        n_planes: int,
        plane: Callable[[int], Array],
        interpret: Callable[[Array], Raster],
    ) -> "Scene":
        """For a library that decodes whole planes. They are copied, since it may map the file."""
        grid = Grid(shape, shape[:2], lambda number, _: plane(number).reshape(shape).copy())
        return cls([grid], n_planes, interpret)

    def flattened(self, box: Box, values: Callable[[int], Array], rule: StackRule) -> Raster:
        """One image from the `values` that each plane has in `box`."""
        PAGES.check(self.n_planes)
        channels = self.grids[0].shape[2]
        shape = (box.height, box.width, *([channels] if channels > 1 else []))
        return flatten([shape] * self.n_planes, lambda n: self.interpret(values(n)), rule)

    def whole(self, rule: StackRule) -> Raster:
        grid = self.grids[0]
        return self.flattened(grid.box, lambda plane: grid.read(plane, grid.box), rule)


@dataclass(frozen=True)
class RecordedMetadata:
    """What a file says of its values. Calling it makes a raster of them."""

    spacing: Spacing = Spacing()
    bits: int | None = None  # The camera's depth. None is that of the stored type.
    rgb: bool = False
    channel_names: tuple[str, ...] = ()
    misread_until: int = 0

    def __call__(self, values: Array) -> Raster:
        if values.dtype.kind == "c":
            raise UnusableImageError(
                "it holds complex numbers. Save their magnitude or their phase."
            )
        values = values.astype(values.dtype.newbyteorder("="), copy=False)
        raster = Raster.of(values, min(self.bits or 64, 8 * values.dtype.itemsize))
        return replace(
            raster,
            **self.spacing._asdict(),
            rgb=raster.rgb and self.rgb,
            channel_names=self.channel_names,
            misread_until=self.misread_until,
        )


def one_of(scenes: Sequence[Item], number: int | None) -> Item:
    """The scene that a name such as plate.czi#2 means."""
    if not scenes:
        raise UnusableImageError("it holds no image. Remove it.")
    if len(scenes) > 1 if number is None else number >= len(scenes):
        choice = f"one of #0 to #{len(scenes) - 1}" if len(scenes) > 1 else "no number"
        raise UnusableImageError(
            f"it holds {len(scenes)} scene{'s' * (len(scenes) > 1)}. Put {choice} after the "
            "file's name, or give its folder, which makes each scene an image."
        )
    return scenes[number or 0]
