"""The folder of `--figures`."""

import re
from pathlib import Path

from mahavec.evaluation.results import Evaluation
from mahavec.runtime.files import atomic_write, check_writable, explained
from mahavec.runtime.results import results_folder
from mahavec.runtime.spreadsheet import write_csv

_OURS = re.compile(r"(confusion(-\d+)?|roc|truth|calibration|learning-curve)\.(svg|csv)")


def prepare_folder(folder: Path, others: list[Path]) -> None:
    """Fail now, not after the work. `others` are the command's other files."""
    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"--figures takes a folder, and {folder} is a file. Name another.")
    for file in others:
        if _OURS.fullmatch(file.name) and file.resolve().parent == folder.resolve():
            raise ValueError(f"The figures could overwrite {file}. Choose another folder for them.")
    with explained(folder):
        folder.mkdir(parents=True, exist_ok=True)
    for file in [folder / "confusion.svg", *_figures_in(folder)]:
        check_writable(file, others)


def write_figures(evaluation: Evaluation, folder: Path) -> None:
    from mahavec.report.charts import charts_of

    with results_folder(folder, [file.name for file in _figures_in(folder)]) as draft:
        for name, chart in charts_of(evaluation):
            with atomic_write(draft / f"{name}.svg") as stream:
                stream.write(chart.svg)
            write_csv(chart.rows, draft / f"{name}.csv")


def _figures_in(folder: Path) -> list[Path]:
    return sorted(file for file in folder.iterdir() if _OURS.fullmatch(file.name))
