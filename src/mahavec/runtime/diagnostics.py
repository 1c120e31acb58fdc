"""What is said of single images. Programs go by the codes, and words are made only for showing."""

from collections import defaultdict
from collections.abc import Iterable
from enum import Enum
from typing import Any, NamedTuple

from mahavec.runtime.text import counted, some_of


class Code(Enum):
    """Each value is the wording, with a pair of braces for each of a diagnostic's parameters."""

    # Why an image has no answer.
    FAILED = "{}"
    NO_FOREGROUND = "no foreground"
    TOO_SMALL = "too small"

    # What was assumed in reading its file.
    ALPHA_AS_SIGNAL = (
        "the last channel is marked as transparency, but looks like a signal, and was kept as one. "
        "If it is transparency, set `read_as` to picture."
    )
    ALPHA_AS_TRANSPARENCY = (
        "the last channel was taken as transparency, and laid over white. If it is a signal, set "
        "`read_as` to data."
    )
    PALETTE_AS_COLOURS = (
        "the palette was taken as the picture's colours. If it is a lookup table for display, set "
        "`read_as` to data."
    )
    PALETTE_AS_LOOKUP_TABLE = (
        "the palette was taken as a lookup table for display, and left out. If it holds the "
        "picture's colours, set `read_as` to picture."
    )
    UNNAMED_AXES = (
        "the file does not name its axes, and the first was taken to count planes. If the last "
        "counts channels, set `read_as` to data."
    )
    ZERO_IN_COLOUR = (
        "the mask shows its label 0 in white or a colour, and another label in black. Label 0 was "
        "taken as the background. If black is the background, save the mask as a plain grey PNG."
    )
    FIRST_FRAME = (
        "only the first of several frames was read. Set stack, or give image.copy() for that frame."
    )
    DAMAGED_TILE = "{!s}"
    OFF_THE_SCAN = "{} of the outline lies off the scan, and was cut away. Annotations {}"
    MISREAD = (
        "the mahavec that trained this model read such {} otherwise than this one does. If it "
        "learned from any like them, train the model again."
    )

    # Its levels and its scale.
    BLANK = (
        "the picture comes out blank. Check the file, or if its contrast is only faint, set "
        "`stretch`."
    )
    ANOTHER_UNIT = (
        "the values seem to be in another unit than in training, so the image was scaled by its "
        "own. If their size tells the classes apart, give them in the training's unit."
    )
    NO_PIXEL_SIZE = (
        "no pixel size is recorded, so the pixels were taken as they are. If they have another "
        "size than the model's, record it in the file, as Fiji's Set Scale does."
    )
    RESAMPLED = (
        "the file records another pixel size than the training's {:.3g} µm, so the image was {} to "
        "that. If the record is wrong, set `pixel_size` to 0."
    )
    IN_TILES = (
        "the field of view is larger than in training, so it was judged in tiles of that size."
    )
    SHRUNK = (
        "the picture is shrunk over four times before the model sees it, so fine detail is lost. "
        "If that matters, train with `tile`."
    )
    FAR_LARGER = (
        "the picture is far larger than any in training (about {:,.0f} pixels a side at most), so "
        "the answer may be wrong. Bring it to the training's scale and field of view, or train "
        "with `tile`."
    )
    FAR_SMALLER = (
        "the picture is far smaller than any in training (about {:,.0f} pixels a side at least), "
        "so the answer may be wrong. Bring it to the training's scale and field of view."
    )

    # What limits its answer.
    TOO_FEW_PIXELS = (
        "there are too few pixels to describe, so the answer means nothing. Leave such images out."
    )
    NO_DESCRIPTORS = "no descriptor was found, so the answer means nothing. Leave such images out."
    NOT_IN_THE_MAP = "the map leaves out the branch of {}, which has no {}."
    TRAINED_ON = (
        "the picture is one that trained the model, so the answer says nothing of how well the "
        "model does on new images."
    )
    COPY_OF_TRAINING = (
        "the picture is a near copy of one that trained the model, so the answer says nothing of "
        "how well the model does on new images."
    )


class Diagnostic(NamedTuple):
    code: Code
    parameters: tuple[Any, ...] = ()

    def __str__(self) -> str:
        return self.code.value.format(*self.parameters)

    def to_json(self) -> list[Any]:
        return [self.code.name, *self.parameters]

    @classmethod
    def from_json(cls, items: list[Any]) -> "Diagnostic":
        return cls(Code[items[0]], tuple(items[1:]))


Remarks = tuple[Diagnostic, ...]


def is_failure(problem: Diagnostic | None) -> bool:
    """An empty scan or a speck of an image has no answer either, but nothing went wrong with it."""
    return problem is not None and problem.code is Code.FAILED


def summarised(remarks: Iterable[tuple[str, Iterable[Diagnostic]]]) -> list[str]:
    """Make one warning of each remark, from pairs of an image's name and its remarks."""
    names = defaultdict(list)
    for name, own in remarks:
        for remark in own:
            names[remark].append(name)
    return [f"In {counted(len(n), 'image')} ({some_of(n)}), {text}" for text, n in names.items()]
