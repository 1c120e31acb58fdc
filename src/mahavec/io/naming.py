"""The names of images.

An image is a file; one scene of a file, as in plate.czi#2; or a field that has a file for each
channel, as in B02_w{1,2,3}.tif.
"""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from mahavec.runtime.files import PathLike

_STORE = ".zarr"
_SCENE = re.compile(r"(.+)#([0-9]{1,9})")
_JOINED = re.compile(r"(.*)\{([^{},]+(?:,[^{},]+)+)\}(.*)")
_CHANNELS = re.compile(r"(?i)[-_ ]?(ch|[wcd])?\{.*\}")


def split_scene(image: PathLike) -> tuple[Path, int | None]:
    """The file, and the number of the scene if the name has one. A file may be called so too."""
    found = _SCENE.fullmatch((path := Path(image)).name)
    if not found or os.path.lexists(path):
        return path, None
    return path.parent / found[1], int(found[2])


def joined_name(start: str, parts: Sequence[str], end: str) -> str:
    return f"{start}{{{','.join(parts)}}}{end}"


def channel_files(image: PathLike) -> dict[str, Path]:
    """Each file of a joined field, by its part of the name. Any other image has none."""
    found = _JOINED.fullmatch((path := Path(image)).name)
    if not found or os.path.lexists(path):
        return {}
    return {part: path.parent / f"{found[1]}{part}{found[3]}" for part in found[2].split(",")}


def files_of(image: PathLike) -> list[Path]:
    return list(channel_files(image).values()) or [split_scene(image)[0]]


def file_of(image: PathLike) -> Path:
    """For a joined field, the file of its first channel."""
    return files_of(image)[0]


def is_folder(path: Path) -> bool:
    """Whether it is a folder of files. An OME-Zarr store is a folder that counts as one file."""
    return os.path.isdir(path) and path.suffix.lower() != _STORE  # noqa: PTH112


def has_file(image: PathLike) -> bool:
    # Path's own methods raise for a name that is too long.
    return any(
        os.path.isfile(file)  # noqa: PTH113
        or (file.suffix.lower() == _STORE and os.path.isdir(file))  # noqa: PTH112
        for file in files_of(image)
    )


def beside(pattern: str, image: PathLike) -> Path:
    """The path of an image's mask or annotations. It counts from the image's folder.

    For a joined field, it may be named after any of the channels, or after none.
    """
    if channels := channel_files(image):
        bare = Path(image).with_name(_CHANNELS.sub("", Path(image).name) or "field")
        paths = [beside(pattern, file) for file in (*channels.values(), bare)]
        return next(filter(Path.is_file, paths), paths[0])
    path, (file, scene) = Path(image), split_scene(image)
    stem = file.stem if scene is None else f"{file.stem}#{scene}"
    name = pattern.replace("{stem}", stem).replace("{name}", path.name)
    return path.parent / name.replace("{folder}", path.absolute().parent.name)
