"""Which of some files are fields, beside their masks and their other channels."""

import fnmatch
import glob
import os
import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import filterfalse
from pathlib import Path

from mahavec.datasets import folders
from mahavec.datasets.channels import has_channel_mark, with_channels_joined
from mahavec.datasets.companions import MASK
from mahavec.datasets.inventory import Inventory
from mahavec.datasets.outline_files import annotations_of
from mahavec.datasets.places import TABLE
from mahavec.io.naming import channel_files, file_of
from mahavec.runtime.results import holds_results
from mahavec.runtime.text import counted, some_of

_OF_MASKS = re.compile(rf"[\d,]+ {MASK}s? left out")  # Here nobody need be told of those.
_A_WORD = re.compile(r"[_ -][^\W\d_]+$")  # CellProfiler writes a_Nuclei.tiff beside a_Cells.tiff.


def check_pattern(objects: object) -> None:
    if not isinstance(objects, str) or not (objects == TABLE or "{" in objects):
        raise ValueError(
            "`objects` must be the word table, or the path of each image's mask or outlines, such "
            f"as '{{stem}}_cp_masks.png'; got {objects!r}."
        )


def as_fields(found: Inventory, pattern: str | None, channel_pattern: str | None) -> Inventory:
    """With their channels joined. What is called like a mask of `pattern` has no part in that."""
    name = re.sub(r"\{\w+\}", "*", glob.escape(Path(pattern or "").name))
    if "*" in name and Path(name).stem.strip("*."):
        found = found.only(not fnmatch.fnmatchcase(image.name, name) for image in found.images)
    return with_channels_joined(found, channel_pattern)


def joined_fields(
    files: Iterable[Path], pattern: str, channel_pattern: str | None
) -> dict[Path, Path]:
    """For each file that is one channel of a field, that field, as its folder would give it."""
    marked = {file.parent for file in files if channel_pattern or has_channel_mark(file.name)}
    beside = (folders.inventory_under(f, folders.loose_images(f)) for f in marked if f.is_dir())
    fields = (field for own in beside for field in as_fields(own, pattern, channel_pattern).images)
    return {file: field for field in fields for file in channel_files(field).values()}


def fields_among(found: Inventory, pattern: str) -> Inventory:
    """The images that are neither masks, nor the results of an earlier count."""
    check_pattern(pattern)
    if pattern == TABLE:
        raise ValueError(
            "`objects` is table, so give the table in place of the images. It has the columns "
            "image, and x and y; or left, top, width and height."
        )
    files = {image: annotations_of(image, pattern) for image in found.images}
    if not (with_masks := {image for image, file in files.items() if file.is_file()}):
        lack = (lack_of_a_mask(image, pattern) for image in files)
        raise FileNotFoundError(next(lack, "There are only masks. Give the images."))
    masks = {os.path.realpath(file): image for image, file in files.items()}
    gone = {image for image in files if masks.get(os.path.realpath(image), image) != image}
    gone |= {image for image in files.keys() - with_masks if holds_results(image.parent.parent)}
    stems = {file_of(image).with_suffix("") for image in with_masks}
    bare = sorted(files.keys() - with_masks - gone)
    others = [image for image in bare if image.with_name(_A_WORD.sub("", image.stem)) in stems]
    found = replace(
        found,
        notes=tuple(filterfalse(_OF_MASKS.match, found.notes)),
        omissions=tuple(filterfalse(_OF_MASKS.match, found.omissions)),
    )
    if others:
        found = found.omitting(
            f"{counted(len(others), 'file')} left out, as other masks or pictures of a field: "
            f"{some_of(map(str, others), 3)}."
        )
    gone.update(others)
    return found.only(image not in gone for image in found.images)


def mask_of(field: Path, pattern: str) -> Path:
    if not (file := annotations_of(field, pattern)).is_file():
        raise FileNotFoundError(lack_of_a_mask(field, pattern))
    return file


def lack_of_a_mask(field: Path, pattern: str) -> str:
    return (
        f"{field} has no mask {annotations_of(field, pattern)}. Add it, or correct `objects`, "
        "whose path counts from the image's folder."
    )
