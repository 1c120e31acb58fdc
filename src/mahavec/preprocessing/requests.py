"""Images to work on, and their division into a cluster's tasks."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from mahavec.io.objects import FieldObject
from mahavec.io.pixels import ImageLike, is_path
from mahavec.io.raster import Box
from mahavec.io.regions import Region
from mahavec.preprocessing.looks import Looks
from mahavec.preprocessing.preprocessor import Preprocessor
from mahavec.runtime.cluster import Task
from mahavec.runtime.diagnostics import Remarks

# Enough work to hide a task's few milliseconds, and tasks enough to end at about the same time.
_IMAGES_A_TASK, _TASKS_A_THREAD = 16, 8


class Request(NamedTuple):
    """An image to work on."""

    number: int
    image: ImageLike
    # Only these tiles, each with a number of its own. A box of None is the whole image.
    tiles: Sequence[tuple[int, Box | None]] | None = None
    checksum: int | None = None  # What its source must have, if it has been read before.
    content: str | None = None  # It is then known by this.
    # Where an image's tiles are shared out, each share has their number, and what was seen of it.
    total: int | None = None
    remarks: Remarks = ()
    looks: Looks = ()


def requests_for(images: Sequence[ImageLike]) -> list[Request]:
    return [Request(number, image) for number, image in enumerate(images)]


def image_tasks(
    requests: Sequence[Request], preprocessor: Preprocessor, n_threads: int, batch_size: int = 1
) -> Iterator[Task]:
    """A task has whole batches of images, or one scan."""
    size = min(_IMAGES_A_TASK, -(-len(requests) // (_TASKS_A_THREAD * n_threads)))
    size = batch_size * max(1, size // batch_size) if preprocessor.tile is None else 1
    for first in range(0, len(requests), size):
        some = [
            each._replace(image=portable(each.image)) for each in requests[first : first + size]
        ]
        opened = (e.image.scan if isinstance(e.image, FieldObject) else e.image for e in some)
        yield Task(some, [file for image in opened for file in preprocessor.files_of(image)])


def portable(image: Any) -> Any:
    """A worker has a current folder of its own."""
    if isinstance(image, Region):
        return replace(image, scan=image.scan.absolute(), annotations=image.annotations.absolute())
    if isinstance(image, FieldObject):
        return replace(image, scan=image.scan.absolute())
    return Path(image).absolute() if is_path(image) else image
