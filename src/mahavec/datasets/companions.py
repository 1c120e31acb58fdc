"""Masks and thumbnails, which lie among a set's images and are none themselves."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from mahavec.core.arrays import Array
from mahavec.io.interpretation import LABELS
from mahavec.io.naming import file_of
from mahavec.io.slides import open_file
from mahavec.runtime.files import version_of
from mahavec.runtime.text import counted, some_of

MASK, THUMBNAIL = "mask", "thumbnail"
_WORDS = {
    MASK: r"(cp_)?masks?|ground[ _-]?truths?|gt|labels?|seg(mentations?)?|annotations?",
    THUMBNAIL: r"thumb(nail)?s?|previews?",
}
_FOLDERS = {kind: re.compile(rf"(.*[ _-])?({words})", re.I) for kind, words in _WORDS.items()}
_MARKS = {
    kind: re.compile(rf"[ ._-]({words})(_\d)?$|^({words})[ _-]", re.I)
    for kind, words in _WORDS.items()
}
_OF_A_PLATE_IMAGER = re.compile(r"_thumb[\da-f-]{8,}$", re.I)
_JPEG = (".jpg", ".jpeg")  # `7.png` beside `7.jpg` may be its mask.
_FILES_TRIED = 3
# In a mask, at least this share of the pixels equal their neighbour. A camera's noise forbids it.
_FLAT = 0.85
_SMALLER = 0.5  # A thumbnail's file has under this share of its image's bytes.


def companions_among(files: Sequence[Path], paths: Sequence[Path]) -> dict[Path, str]:
    """The kind of each file that is one. A name alone never decides: `mask` may be a class.

    `paths` lead to the same files from the set's own folder.
    """
    found, suspects, others = {}, defaultdict(list), defaultdict(list)
    beside = {(file.parent, file.stem) for file in files}
    photographs = {file.with_suffix("") for file in files if file.suffix.lower() in _JPEG}
    for file, path in zip(files, paths, strict=True):
        is_twin = file.suffix.lower() not in _JPEG and file.with_suffix("") in photographs
        if (named := _kind_by_name(path) or ((MASK, file.stem) if is_twin else None)) is None:
            others[file.stem].append(file)
            continue
        kind, stem = named
        if _OF_A_PLATE_IMAGER.search(file.stem) or (
            stem != file.stem and (file.parent, stem) in beside
        ):
            found[file] = kind
        else:
            suspects[kind, file.parent].append((file, stem))
    for (kind, _), own in suspects.items():
        tried = own[:: -(-len(own) // _FILES_TRIED)]
        votes = [_is_flat(f) if kind == MASK else _is_smaller(f, others[s]) for f, s in tried]
        if np.mean(votes) > 0.5:
            found |= {file: kind for file, _ in own}
    # Without any other image, the masks are what is to be classified.
    return {file: found[file] for file in files if file in found} if len(found) < len(files) else {}


def omissions_of(companions: Mapping[Path, str]) -> tuple[str, ...]:
    by_kind = defaultdict(list)
    for file, kind in companions.items():
        by_kind[kind].append(str(file))
    return tuple(
        f"{counted(len(own), k)} left out: {some_of(own, 3)}." for k, own in by_kind.items()
    )


def _kind_by_name(file: Path) -> tuple[str, str] | None:
    """What the name or a folder suggests, and the stem of the image that it would belong to."""
    if _OF_A_PLATE_IMAGER.search(file.stem):
        return THUMBNAIL, file.stem
    folders = file.parts[:-1]
    for kind in _WORDS:
        stem = _MARKS[kind].sub("", file.stem, count=1)
        if stem != file.stem or any(map(_FOLDERS[kind].fullmatch, folders)):
            return kind, stem
    return None


def is_blank(mask: Path) -> bool:
    return (values := _values(mask)) is not None and not values.any()


def _is_flat(file: Path) -> bool:
    if (values := _values(file)) is None:
        return False  # It stays among the images, where its fault is reported.
    return values.shape[1] > 1 and bool(np.mean(values[:, 1:] == values[:, :-1]) >= _FLAT)


def _values(file: Path) -> Array | None:
    try:
        return open_file(file, read_as=LABELS).overview.thumbnail().values
    except (OSError, ValueError):
        return None


def _is_smaller(file: Path, namesakes: Sequence[Path]) -> bool:
    size = version_of(file_of(file))[0]
    return bool(namesakes) and all(size < _SMALLER * version_of(file_of(f))[0] for f in namesakes)
