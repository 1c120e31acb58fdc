"""One run of the page for painting: what its requests and its background work share."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from mahavec.datasets.folders import is_image
from mahavec.datasets.loading import DataOptions, existing
from mahavec.datasets.marked_images import images_with_marks
from mahavec.datasets.outline_files import STROKE_HISTORY, STROKES
from mahavec.io.naming import is_folder
from mahavec.labelling.history import HistoryStep
from mahavec.labelling.jobs import Jobs, OutdatedError
from mahavec.labelling.label_file import sole_use_of
from mahavec.painting.painting import Painting
from mahavec.painting.preview import Preview
from mahavec.painting.stroke_files import StrokeFiles
from mahavec.preprocessing.preprocessor import Preprocessor
from mahavec.runtime.files import explained
from mahavec.runtime.results import is_a_result


class Outcome(NamedTuple):
    """What an action comes to."""

    painting: Painting
    description: str
    n_spared: int = 0  # These strokes and points were left alone, since they had changed meanwhile.
    reverts: int | None = None


class PaintSession(Jobs):
    """Any thread may read `files.painting`, which is replaced and never changed."""

    def __init__(
        self,
        root: Path,
        images: dict[str, Path],
        marks: dict[str, Path],
        folder: Path,
        reading: Preprocessor,
    ) -> None:
        super().__init__()
        self.root, self.images, self.reading = root, images, reading
        self.marks = marks  # Files from other programs, from which the painting starts.
        self.files = StrokeFiles(folder, root, list(images))
        # These come once the images have been read. A broken one has no place and no shape.
        self.preview: Preview | None = None
        self.places: dict[str, int] = {}
        self.shapes: dict[str, tuple[int, ...]] = {}
        self.resized: dict[str, str] = {}  # Why each of these images cannot be painted on.
        self.pixel_areas: dict[str, float] = {}
        self.is_studied = False
        self.areas: dict[str, Any] | None = None

    def act(
        self, author: str, action: Callable[["PaintSession"], Outcome], request: str = ""
    ) -> Outcome:
        with self.lock:
            self.look_at_files()
            if self.fault:
                raise OutdatedError("The strokes' files must be mended first.")
            if request and request in self.files.history.requests:  # Its answer was lost.
                return Outcome(self.files.painting, "")
            outcome = action(self)
            step = HistoryStep(
                author, outcome.description, reverts=outcome.reverts, request=request
            )
            self.files.change(outcome.painting, step)
            return outcome

    def _take_outside_edits(self) -> None:
        self.files.take_outside_edits()


@contextmanager
def open_painting(
    source: Path, output: Path | None, options: DataOptions, reading: Preprocessor
) -> Iterator[PaintSession]:
    """Nothing here reads an image or loads a method."""
    root = existing(source) if is_folder(source) else source.parent
    found, files = images_with_marks(existing(source), options)
    names = [Path(os.path.relpath(image, root)).as_posix() for image in found.images]
    if outside := [name for name in names if name.startswith("../")]:
        raise ValueError(
            f"{outside[0]} lies outside {root}. Give a folder that holds all the images."
        )
    folder = output or root / STROKES
    if (
        folder.exists()
        and not (folder / STROKE_HISTORY).exists()
        and any(is_image(each) and not is_a_result(each) for each in folder.rglob("*"))
    ):
        raise ValueError(f"{folder} holds images. Give the strokes a folder of their own, with -o.")
    with explained(folder):
        folder.mkdir(parents=True, exist_ok=True)
    with sole_use_of(folder / STROKE_HISTORY):
        (folder / STROKE_HISTORY).open("ab").close()
        marks = {
            n: f for n, f in zip(names, files, strict=True) if f and not f.is_relative_to(folder)
        }
        session = PaintSession(
            root, dict(zip(names, found.images, strict=True)), marks, folder, reading
        )
        session.look_at_files()
        yield session
