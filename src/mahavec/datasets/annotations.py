"""Scans with annotations beside them, as labelled regions."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import shapely

from mahavec.datasets import geojson
from mahavec.datasets.geojson import Outline
from mahavec.datasets.label_images import traced
from mahavec.datasets.tables import Row
from mahavec.exceptions import warn
from mahavec.io.naming import annotations_of
from mahavec.io.regions import Region
from mahavec.runtime.text import counted, some_of


def annotated_regions(
    scans: Sequence[Row], pattern: str | None
) -> list[tuple[Region, str, str | None]]:
    """Each region, with its label and its scan's group."""
    files = {scan: annotations_of(scan.image, pattern) for scan in scans}
    # A label image lies among the scans.
    taken = {os.path.realpath(file) for scan, file in files.items() if file != scan.image}
    files = {scan: f for scan, f in files.items() if os.path.realpath(scan.image) not in taken}
    found = {scan: file for scan, file in files.items() if file.is_file() and file != scan.image}
    if not found:
        example = next(iter(files.values()), "a scan's name with .geojson")
        raise FileNotFoundError(
            f"no scan has annotations beside it, such as {example}. Name them with `annotations`, "
            "as in '{stem}_labels.png'."
        )
    if bare := [str(scan.image) for scan in files if scan not in found]:
        warn(f"{counted(len(bare), 'scan')} without annotations left out: {some_of(bare)}.")
    regions = [
        (region, label, scan.group)
        for scan, file in found.items()
        for region, label in _regions(scan.image, file)
    ]
    if not regions:
        raise ValueError(
            f"there is no area with a class in {some_of(map(str, found.values()))}. Draw some, and "
            "set their classes."
        )
    return regions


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
