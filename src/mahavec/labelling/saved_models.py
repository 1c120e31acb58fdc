"""The folder of results. Each training has a numbered folder there, and nothing is overwritten."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from mahavec.runtime.files import atomic_write, explained

MODEL, REPORT = "model.safetensors", "report.html"
_FACTS, _BLIND = "result.json", "blind.json"
# By an image's name and its picture's digest, the id of its class.
Measured = dict[tuple[str, str], str]


class SavedModel(NamedTuple):
    """A trained model's folder, and what was measured."""

    folder: Path
    facts: dict[str, Any]

    def predictions(self, number: int) -> Path:
        return self.folder / f"predictions{f'-{number}' * (number > 1)}.csv"

    @property
    def n_predictions(self) -> int:
        """Predicting again writes another file, since the user may have corrected the last."""
        endings = (path.stem.partition("-")[2] for path in self.folder.glob("predictions*.csv"))
        return max((int(each) if each.isdecimal() else 1 for each in endings), default=0)

    def files(self) -> dict[str, Path]:
        paths = {
            "model": self.folder / MODEL,
            "report": self.folder / REPORT,
            "predictions": self.predictions(self.n_predictions),
        }
        return {kind: path for kind, path in paths.items() if path.is_file()}

    def write(self, measured: Measured) -> None:
        """The facts come last, and so mark the folder as whole."""
        rows = [[*key, id] for key, id in measured.items()]
        for name, content in ((_BLIND, rows), (_FACTS, self.facts)):
            with atomic_write(self.folder / name) as stream:
                stream.write(json.dumps(content, indent=1).encode())


def saved_models(results: Path) -> Iterator[SavedModel]:
    """The latest first."""
    for number in sorted(_numbers(results), reverse=True):
        with suppress(OSError, ValueError):
            folder = results / str(number)
            yield SavedModel(folder, json.loads((folder / _FACTS).read_bytes()))


def measured_in(results: Path) -> Measured:
    """The labels of the random sample, as they were when a model was last measured on each."""
    measured = Measured()
    for folder, _ in saved_models(results):
        with suppress(OSError, ValueError):
            for name, digest, id in json.loads((folder / _BLIND).read_bytes()):
                measured.setdefault((name, digest), id)
    return measured


def next_folder(results: Path) -> Path:
    with explained(folder := results / str(max(_numbers(results), default=0) + 1)):
        folder.mkdir(parents=True)
    return folder


def _numbers(results: Path) -> list[int]:
    return [int(each.name) for each in results.glob("*") if each.name.isdecimal()]
