"""The defects of the images that a detector has flagged, as a folder of files."""

from collections.abc import Sequence
from pathlib import Path

from mahavec.embedding.estimator import executor_of
from mahavec.exceptions import collected_warnings
from mahavec.mapping.defects import DEFECT_COLUMNS, DEFECTS, defect_rows, defects_geojson
from mahavec.mapping.many_scans import result_names
from mahavec.mapping.mapper import map_as_predicted
from mahavec.mapping.scan_map import write_map_picture
from mahavec.models.anomaly_detector import AnomalyDetector
from mahavec.runtime.files import atomic_write
from mahavec.runtime.results import results_folder
from mahavec.runtime.spreadsheet import write_csv


def write_defects(
    detector: AnomalyDetector, images: Sequence[Path], flagged: set[Path], folder: Path
) -> int:
    """One table, and each flagged image's outlines and picture. It gives the number of defects."""
    rows: list[Sequence[object]] = []
    names = {i: name for i, name in zip(images, result_names(images), strict=True) if i in flagged}
    with results_folder(folder, [DEFECTS]) as draft:
        for image in executor_of(detector).tracked(names, "Outlining", len(names)):
            with collected_warnings():  # The prediction has given them.
                found = map_as_predicted(detector, image)
            rows += [(image, *row) for row in defect_rows(found.defects)]
            write_map_picture(found, draft / f"{names[image]}-map.png")
            with atomic_write(draft / f"{names[image]}-defects.geojson") as stream:
                stream.write(defects_geojson(found.defects))
        write_csv([("image", *DEFECT_COLUMNS), *rows], draft / DEFECTS)
    return len(rows)
