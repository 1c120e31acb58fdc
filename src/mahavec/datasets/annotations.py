"""Scans with annotations beside them, as labelled regions."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import shapely

from mahavec.datasets import geojson
from mahavec.datasets.geojson import Outline
from mahavec.datasets.inventory import Inventory
from mahavec.datasets.label_images import traced
from mahavec.exceptions import warn
from mahavec.io.naming import annotations_of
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
            f"no scan has annotations beside it, such as {example}. Name them with `annotations`, "
            "as in '{stem}_labels.png'."
        )
    if bare := [str(images[row]) for row in files if row not in found]:
        warn(f"{counted(len(bare), 'scan')} without annotations left out: {some_of(bare)}.")
    regions = [(row, *each) for row, file in found.items() for each in _regions(images[row], file)]
    if not regions:
        raise ValueError(
            f"there is no area with a class in {some_of(map(str, found.values()))}. Draw some, and "
            "set their classes."
        )
    rows, outlined, labels = zip(*regions, strict=True)
    return replace(scans.take(rows), images=list(outlined), labels=list(labels))


def _regions(scan: Path, file: Path) -> Iterator[tuple[Region, str]]:
    if file.suffix.lower() in geojson.SUFFIXES:
        found, frame = _without_overlaps(geojson.read_outlines(file), file), None
    else:
        found, frame = traced(file)
    for number, (label, polygon) in enumerate(found, 1):
        yield Region(scan, number, file, polygon, frame), label


def _without_overlaps(found: list[Outline], file: Path) -> list[Outline]:
    """Where two overlap, the smaller wins: a gland is drawn on top of the stroma around it."""
    tree, kept = shapely.STRtree([each.polygon for each in found]), []
    for index, (label, polygon) in enumerate(found):
        meeting = tree.query(polygon, "intersects").tolist()
        for other in (found[n] for n in meeting):
            if other.label != label and other.polygon.equals(polygon):
                raise ValueError(
                    f"{file} gives one outline two classes, {label} and {other.label}. Remove one."
                )
        smaller = [n for n in meeting if (found[n].polygon.area, n) < (polygon.area, index)]
        rest = polygon.difference(shapely.union_all([found[n].polygon for n in smaller]))
        if rest.area:
            kept.append(Outline(label, rest))
    return kept
