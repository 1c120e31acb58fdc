"""The size at which each image was painted. At another, its marks would be misplaced."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from mahavec.runtime.files import atomic_write

_RECORD = "painted-sizes.json"  # It has each height and width, by the image's path from its folder.


def record_sizes(strokes: Path, shapes: Mapping[Path, Sequence[int]]) -> None:
    """Any other images keep their entries, since they may come back."""
    sizes = {_key(image, strokes): list(shape[:2]) for image, shape in shapes.items()}
    if (known := _sizes_in(strokes)) | sizes != known:
        with atomic_write(strokes / _RECORD) as stream:
            stream.write(json.dumps(known | sizes).encode())


def check_painted_size(file: Path, image: Path, shape: Sequence[int]) -> None:
    """`file` has strokes or points of the image, and may lie in a folder of the page's."""
    strokes = next((each for each in file.resolve().parents if (each / _RECORD).is_file()), None)
    if strokes is None:
        return
    height, width = _sizes_in(strokes).get(_key(image, strokes), shape[:2])
    if (height, width) != tuple(shape[:2]):
        raise ValueError(
            f"{image} is {shape[1]}×{shape[0]}, and was {width}×{height} when its marks in {file} "
            "were made. Bring back that image, or delete those marks and start the page again."
        )


def _key(image: Path, strokes: Path) -> str:
    return Path(os.path.relpath(image.parent.resolve() / image.name, strokes.resolve())).as_posix()


def _sizes_in(strokes: Path) -> dict[str, list[int]]:
    if not (record := strokes / _RECORD).is_file():
        return {}
    try:
        return dict(json.loads(record.read_bytes()))
    except (TypeError, ValueError):
        raise ValueError(f"{record} is damaged. Delete it, and the page writes it anew.") from None
