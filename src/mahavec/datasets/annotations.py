"""Scans with annotations beside them, as labelled regions."""

import os
from dataclasses import replace

from mahavec.datasets.inventory import Inventory
from mahavec.datasets.marks import check_palettes, read_marks
from mahavec.datasets.outline_files import annotations_of
from mahavec.exceptions import warn
from mahavec.io.regions import Region
from mahavec.runtime.text import counted, some_of


def annotated_regions(scans: Inventory, pattern: str | None) -> Inventory:
    """Each region has its label, and all that is known of its scan."""
    images = dict(enumerate(scans.images))
    files = {row: annotations_of(scan, pattern) for row, scan in images.items()}
    # A label image lies among the scans.
    taken = {os.path.realpath(file) for row, file in files.items() if file != images[row]}
    files = {row: f for row, f in files.items() if os.path.realpath(images[row]) not in taken}
    found = {row: file for row, file in files.items() if file.is_file() and file != images[row]}
    if not found:
        example = next(iter(files.values()), "a scan's name with .geojson")
        raise FileNotFoundError(
            f"No scan has annotations beside it, such as {example}. Name them with `annotations`, "
            "as in '{stem}_labels.png'."
        )
    if bare := [str(images[row]) for row in files if row not in found]:
        warn(f"{counted(len(bare), 'scan')} without annotations left out: {some_of(bare)}.")
    marks = {row: read_marks(file, with_strokes=False) for row, file in found.items()}
    check_palettes(list(marks.values()))
    regions = [
        (row, Region(images[row], number, found[row], polygon, own.frame, own.depth), label)
        for row, own in marks.items()
        for number, (label, polygon) in enumerate(own.outlines, 1)
    ]
    if not regions:
        raise ValueError(
            f"There is no area with a class in {some_of(map(str, found.values()))}. Draw some, and "
            "set their classes."
        )
    rows, outlined, labels = zip(*regions, strict=True)
    return replace(scans.take(rows), images=list(outlined), labels=list(labels))
