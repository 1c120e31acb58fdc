"""The maps of several scans in one folder, with one table of their areas."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mahavec.datasets.layout import paths_from_common_folder
from mahavec.exceptions import collected_warnings, warn
from mahavec.io.naming import split_scene
from mahavec.mapping.checked_points import AreaTally, relative_pixel_areas
from mahavec.mapping.scan_map import FILES, OVERALL, ScanMap, area_rows, tables_of, tally_of
from mahavec.preprocessing.inspection import explained
from mahavec.preprocessing.tiles import IMAGE_ERRORS
from mahavec.runtime.results import results_folder
from mahavec.runtime.spreadsheet import write_csv


def map_each(
    scans: Sequence[Path],
    map_one: Callable[[Path], ScanMap],
    folder: Path,
    report: Callable[[Path, ScanMap], None],
) -> tuple[AreaTally, list[str]]:
    """Each scan gets a folder of its own. One that fails stops no other; its error is returned."""
    tallies, scaled, pixel_sizes = list[AreaTally](), list[Any](), list[float | None]()
    tables, errors = dict[str, list[Sequence[object]]](), list[str]()
    with results_folder(folder, FILES) as draft:
        for scan, name in zip(scans, result_names(scans), strict=True):
            try:
                with collected_warnings() as warnings:
                    found = map_one(scan)
            except IMAGE_ERRORS as error:
                errors.append(explained(error, scan, 0).replace("\n", " "))
                continue
            warn(*(text if str(scan) in text else f"{scan}: {text}" for text in warnings))
            found.save(draft / name)
            report(scan, found)
            tallies.append(tally_of(found))
            scaled.append(found.areas_um2)
            pixel_sizes.append(found.pixel_size)
            for file, (header, *rows) in tables_of(found).items():
                tables.setdefault(file, [("image", *header)]).extend((scan, *row) for row in rows)
        if not tables:
            raise ValueError(errors[0])
        overall = AreaTally.together(tallies, relative_pixel_areas(pixel_sizes))
        if any(pixel_sizes) and not all(pixel_sizes):
            warn("Only some scans record a pixel size, so together they are weighed by pixels.")
        if not overall.checked.any() and any(each.checked.any() for each in tallies):
            warn(
                "The checked points do not lie on all these scans alike, so the shares of them "
                "together are unchecked. Check more points, or map only the scans that have some."
            )
        areas_um2 = None if any(each is None for each in scaled) else np.sum(scaled, axis=0)
        for file, rows in (tables | {OVERALL: area_rows(overall, areas_um2)}).items():
            write_csv(rows, draft / file)
    return overall, errors


def result_names(scans: Sequence[Path]) -> Iterator[str]:
    """Each scan's path from the folder that holds them all, less its extension."""
    taken = Counter(FILES)
    for scan, path in zip(scans, paths_from_common_folder(scans), strict=True):
        file, scene = split_scene(scan)
        stem = file.stem.removesuffix(".ome") + ("" if scene is None else f"#{scene}")
        name = wanted = "_".join([*path.parts[:-1], stem]).lstrip(".")[:100]
        while taken[name.casefold()]:
            taken[wanted.casefold()] += 1
            name = f"{wanted}-{taken[wanted.casefold()]}"
        taken[name.casefold()] += 1
        yield name
