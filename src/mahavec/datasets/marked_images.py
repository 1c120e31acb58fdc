"""The images of a folder or a table that have marks, and the file with each one's."""

import os
import re
from dataclasses import replace
from pathlib import Path

from mahavec.datasets.dataset import Dataset
from mahavec.datasets.inventory import Inventory
from mahavec.datasets.loading import DataOptions, existing, find_images, with_groups
from mahavec.datasets.outline_files import STROKES, annotations_of, painted_on
from mahavec.exceptions import warn
from mahavec.io.naming import file_of, is_folder
from mahavec.runtime.results import is_a_result, name_as_written
from mahavec.runtime.text import counted, some_of

_OF_LABELS = re.compile(r"(.+)[ ._-]labels?", re.IGNORECASE)


def load_marked(
    source: Path, options: DataOptions, splits: tuple[str, ...]
) -> tuple[Dataset, list[Path]]:
    """The labels of the `Dataset` mean nothing."""
    found, files = images_with_marks(existing(source), options)
    by_image = dict(zip(found.images, files, strict=True))
    if not any(files):
        example = annotations_of(found.images[0], options.annotations)
        raise FileNotFoundError(
            f"No image of {source} has marks, such as {example}. Paint some in 'mahavec label' "
            "with `paint`, or name your label images with `annotations`, as in "
            "'{stem}_strokes.png'."
        )
    bare = [str(image) for image, file in by_image.items() if file is None]
    omission = f"{counted(len(bare), 'image')} without marks left out: {some_of(bare, 3)}."
    found = found.only(map(bool, files), *[omission] * bool(bare)).of_split(options.split, splits)
    kept = [file for file in map(by_image.get, found.images) if file]
    found = found.noting(f"The marks are in {some_of(map(str, kept), 3)}.")
    return with_groups(replace(found, labels=["marked"] * len(kept)), options), kept


def images_with_marks(source: Path, options: DataOptions) -> tuple[Inventory, list[Path | None]]:
    """Without a pattern, painted strokes come first, then outlines, and then a label image."""
    if options.table.objects is not None or options.table.label_column is not None:
        raise ValueError("Pixels take their classes from marks. Drop `objects` and `label_column`.")
    found = find_images([source], options.for_a_table, keep_masks=options.annotations is not None)
    root = source if is_folder(source) else source.parent
    beside = found.masks if is_folder(source) else sorted(root.iterdir())
    label_images = {
        (file.parent, named[1]): file
        for file in beside
        if (named := _OF_LABELS.fullmatch(file.stem)) and file.suffix.lower() != ".csv"
    }

    def marks_of(image: Path) -> Path | None:
        if options.annotations is not None:
            file = annotations_of(image, options.annotations)
            return file if file.is_file() and file != image else None
        own = (image.parent, file_of(image).stem.removesuffix(".ome"))
        other = drawn if (drawn := annotations_of(image, None)).is_file() else label_images.get(own)
        if not (painted := painted_on(image, root, root / STROKES)).is_file():
            return other
        if other and other.stat().st_mtime > painted.stat().st_mtime:
            warn(
                f"{other} has changed since the page wrote {painted}, which is used. Delete that, "
                "or choose with `annotations`."
            )
        return painted

    files = list(map(marks_of, found.images))
    if is_folder(source) and options.annotations is None:
        _warn_of_lost_strokes(root, found.images)
    taken = {os.path.realpath(file) for file in files if file}
    is_image = [os.path.realpath(image) not in taken for image in found.images]
    found = replace(found, notes=tuple(n for n in found.notes if n not in found.omissions))
    return found.only(is_image), [f for f, kept in zip(files, is_image, strict=True) if kept]


def _warn_of_lost_strokes(root: Path, images: list[Path]) -> None:
    """Strokes go by their image's name."""
    folder = root / STROKES
    own = {painted_on(image, root, folder).name for image in images}
    files = (file for file in folder.rglob("*.geojson") if not is_a_result(file))
    if named := sorted(str(file) for file in files if name_as_written(file) not in own):
        warn(
            f"The strokes in {some_of(named, 3)} are not used, since their image is gone. If it "
            "has another name now, give that to them too, and to its rows in points.csv."
        )
