"""A count's folder, which is written as the fields come."""

import shutil
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mahavec.counting.checking import CheckedLabels, SampleToCheck, has_labels
from mahavec.counting.fields import CountedField, CountedObject
from mahavec.counting.layout import Layout
from mahavec.counting.page import write_counts_page
from mahavec.counting.pictures import OVERLAY
from mahavec.counting.tally import Tally
from mahavec.mapping.many_scans import result_names
from mahavec.report.prediction_table import as_cells
from mahavec.runtime.results import results_folder
from mahavec.runtime.spreadsheet import csv_bytes, write_csv
from mahavec.runtime.text import counted, some_of

OBJECTS, COUNTS, CHECK, REPORT = FILES = "objects.csv", "counts.csv", "check.csv", "report.html"
OVERLAYS, CLASSES = "overlays", "classes"
COLUMNS = ("image", "object", "x", "y", "area_px", "label", "confidence", "unusual", "trained_on")
_SHOWN = 4  # Overlays, in the report.
_TIMES_THE_RATE = 3
_EMPTY = "The mask is empty. If the field shows objects, segment it again."


@dataclass
class CountResult:
    tally: Tally
    warnings: list[str]
    failures: list[str]


def write_results(
    folder: Path,
    layout: Layout,
    fields: Iterable[CountedField],
    classes: list[str],
    checked: CheckedLabels,
    rate: float | None,
    warnings: list[str],
) -> CountResult:
    """`rate` is the share of ordinary objects that the model marks as unlike every class."""
    images, sample = [each.image for each in layout.fields], SampleToCheck(classes)
    counts, failures, remarks, n_unusual, overlays = {}, [], defaultdict(list), 0, []
    with results_folder(folder) as draft:
        with (draft / OBJECTS).open("wb") as table:
            table.write(csv_bytes([COLUMNS], folder))
            named = zip(fields, images, result_names(images), strict=True)
            for number, (found, image, name) in enumerate(named):
                if problem := found.problem:
                    failures.append(problem if image.name in problem else f"{image}: {problem}")
                    continue
                table.write(
                    csv_bytes((_row(image, each, classes) for each in found.objects), folder)
                )
                overlays.append((image, _write_files(found, draft, name)))
                codes = np.array([each.code for each in found.objects], int)
                counts[number] = np.bincount(codes, minlength=len(classes))
                n_unusual += sum(each.unusual for each in found.objects)
                checked.note(image, found.objects)
                for each in found.objects:
                    sample.offer(number, image, each)
                for text in [*found.remarks, *[_EMPTY] * (not found.objects)]:
                    remarks[text].append(str(image))
        if not any(map(np.any, counts.values())):
            raise ValueError("\n".join(["No object could be counted.", *failures[:3], *remarks]))
        tally = Tally(layout, classes, counts, checked.table)
        warnings = [*warnings, *checked.warnings(), *tally.warnings()]
        warnings += [
            f"In {counted(len(n), 'field')} ({some_of(n)}), {t}" for t, n in remarks.items()
        ]
        if rate and (share := n_unusual / tally.totals.sum()) > _TIMES_THE_RATE * rate:
            warnings.append(
                f"{share:.0%} of the objects are unlike every class, where {rate:.0%} would be "
                f"usual. Look at those that {OBJECTS} marks as unusual, and train on some."
            )
        write_csv(tally.rows(), draft / COUNTS)
        if has_labels(folder / CHECK):
            shutil.copy(folder / CHECK, draft)
        else:
            write_csv(sample.rows(tally.totals, folder), draft / CHECK)
        shown = overlays[:: -(-len(overlays) // _SHOWN)]
        write_counts_page(draft / REPORT, tally, shown, warnings, failures)
    return CountResult(tally, warnings, failures)


def _row(image: Path, found: CountedObject, classes: list[str]) -> list[str]:
    place = (image, found.id, f"{found.x:.10g}", f"{found.y:.10g}", found.area)
    answer = (classes[found.code], found.confidence, found.unusual, found.trained_on)
    return as_cells(dict(zip(COLUMNS, (*place, *answer), strict=True)))


def _write_files(found: CountedField, folder: Path, name: str) -> Path:
    """It gives the overlay's path."""
    for ending, content in found.files.items():
        (own := folder / (OVERLAYS if ending == OVERLAY else CLASSES)).mkdir(exist_ok=True)
        (own / f"{name}{ending}").write_bytes(content)
    return folder / OVERLAYS / f"{name}{OVERLAY}"
