"""The report of a count: a chart by condition, each plate's wells, and what the figures rest on."""

import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from mahavec.counting.tally import Tally
from mahavec.mapping.map_picture import colours_for
from mahavec.report.flags import with_flags
from mahavec.report.pictures import embedded
from mahavec.report.rendering import write_page
from mahavec.report.summaries.tables import SummaryTable
from mahavec.runtime.text import percent

MOST_CONDITIONS = 48  # These bound the page's size. The tables have everything.
_MOST_PLATES, _MOST_UNITS, _SIDE = 8, 60, 900
_PLATES = ((2, 3), (3, 4), (4, 6), (6, 8), (8, 12), (16, 24), (32, 48), (99, 99))
_AXIS_ENDS = (0.02, 0.04, 0.08, 0.2, 0.4, 0.6, 0.8, 1)


class _Panel(NamedTuple):
    """One class, by condition."""

    name: str
    colour: str
    most: float  # Where its axis ends.
    rows: list[dict[str, Any]]


def write_counts_page(
    path: Path,
    tally: Tally,
    overlays: Sequence[tuple[Path, Path]],
    warnings: Sequence[str],
    failures: Sequence[str],
) -> None:
    classes = list(tally.classes)
    checks = [[name, *map(str, row)] for name, row in zip(classes, tally.checked, strict=True)]
    write_page(
        "counts.html",
        path,
        tally=tally,
        panels=list(_panels(tally)),
        plates=list(_plates(tally)),
        shares=shares_table(tally),
        checks=SummaryTable(["taken for", *(f"is {name}" for name in classes)], checks),
        overlays=[(str(image), _embedded(file)) for image, file in overlays],
        most=MOST_CONDITIONS,
        warnings=warnings,
        failures=failures,
        spelled=with_flags,
    )


def shares_table(tally: Tally, with_intervals: bool = True) -> SummaryTable:
    def cell(share: float, low: float, high: float) -> str:
        if np.isnan(low) or not with_intervals:
            return percent(None if np.isnan(share) else share)
        return f"{percent(share)} ({100 * low:.1f} to {100 * high:.1f})"

    has_units = not tally.layout.is_by_unit
    rows = [
        [
            each.name,
            *[str(len(each.counts))] * has_units,
            f"{each.counts.sum():,}",
            *map(cell, *each.shares),
        ]
        for each in tally.conditions[:MOST_CONDITIONS]
    ]
    units = [f"{tally.layout.unit}s"] * has_units
    return SummaryTable([", ".join(tally.layout.by), *units, "objects", *tally.classes], rows)


def _colours(tally: Tally) -> list[str]:
    return ["#{:02x}{:02x}{:02x}".format(*each) for each in colours_for(tally.classes)]


def _axis_end(shares: Any) -> float:
    most = np.nanmax([0, *shares])
    return next(end for end in _AXIS_ENDS if end >= most - 1e-9)


def _panels(tally: Tally) -> Iterator[_Panel]:
    shown = [each for each in tally.conditions[:MOST_CONDITIONS] if len(each.counts)]
    units = [
        np.array(list(map(tally.correction.corrected, each.counts[:_MOST_UNITS]))) for each in shown
    ]
    for code, (name, colour) in enumerate(zip(tally.classes, _colours(tally), strict=True)):
        rows: list[dict[str, Any]] = [
            {
                "name": each.name,
                "share": each.shares.share[code],
                "interval": None
                if np.isnan(low := each.shares.low[code])
                else (low, each.shares.high[code]),
                "units": own[:, code].tolist() if len(own) > 1 else [],
            }
            for each, own in zip(shown, units, strict=True)
        ]
        values = (
            v for row in rows for v in (row["share"], *(row["interval"] or ()), *row["units"])
        )
        yield _Panel(name, colour, _axis_end(values), rows)


def _plates(tally: Tally) -> Iterator[dict[str, Any]]:
    """A map for each class of each plate. Of two classes, the rarer says it all."""
    colours, n_classes = _colours(tally), len(tally.classes)
    codes = [int(tally.totals.argmin())] if n_classes == 2 else range(n_classes)
    for plate in sorted({well.plate for well in tally.wells})[:_MOST_PLATES]:
        wells = {well[1:]: shares for well, shares in tally.wells.items() if well.plate == plate}
        shape = next(each for each in _PLATES if (np.max(list(wells), axis=0) < each).all())
        for code in codes:
            yield {
                "title": ": ".join(filter(None, [plate, tally.classes[code]])),
                "colour": colours[code],
                "most": _axis_end(shares[code] for shares in tally.wells.values()),
                "shape": shape,
                "wells": [(*place, shares[code]) for place, shares in wells.items()],
            }


def _embedded(file: Path) -> str:
    with Image.open(file) as picture:
        picture.thumbnail((_SIDE, _SIDE))
        picture.save(content := io.BytesIO(), "jpeg", quality=85)
    return embedded(content.getvalue(), "jpeg")
