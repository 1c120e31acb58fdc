"""The strokes, the points and their history on disk, which hold each change before it is shown.

The files say what is painted, and the history how it came about. A file that differs from what the
history last saw is another program's edit, and becomes a step too.
"""

import hashlib
import os
import shutil
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from mahavec.datasets.drawings import Outline
from mahavec.datasets.geojson import feature, geojson_bytes
from mahavec.datasets.marks import read_marks
from mahavec.datasets.outline_files import STROKE_HISTORY, painted_on
from mahavec.datasets.painted_sizes import check_painted_size
from mahavec.exceptions import collected_warnings
from mahavec.labelling.history import OUTSIDE as ANOTHER_PROGRAM
from mahavec.labelling.history import History, HistoryStep
from mahavec.mapping.checked_points import OUTSIDE, POINTS, read_points
from mahavec.mapping.map_picture import colours_for
from mahavec.painting.painting import POINT, STROKE, Painting, Stroke, point_key
from mahavec.runtime.files import atomic_write, explained, version_of
from mahavec.runtime.results import name_to_keep
from mahavec.runtime.spreadsheet import csv_bytes


class StrokeFiles:
    """An image's name is its path from `root`. The points' file goes by the name `POINTS`."""

    def __init__(self, folder: Path, root: Path, names: list[str]) -> None:
        self.folder, self._root, self._names = folder, root, [*names, POINTS]
        self.history = History(folder / STROKE_HISTORY)
        self.painting = Painting(dict(self.history.facts), self.history.all_classes)
        self._digests = {k: v for step in self.history.steps for k, v in step.digests.items()}
        self._authors = {name: step.author for step in self.history.steps for name in step.digests}
        self._versions: dict[str, tuple[int, int]] = {}
        numbers = (
            c.key.heading for s in self.history.steps for c in s.changes if c.key.kind == STROKE
        )
        self.next_number = 1 + max(map(int, numbers), default=0)

    def is_untouched(self, name: str) -> bool:
        return name not in self._digests

    def check_size(self, name: str, shape: tuple[int, ...]) -> None:
        """Refuse an image that is no longer as large as when it got its strokes or points."""
        for file, marks in ((name, self.painting.outlines), (POINTS, self.painting.points)):
            if marks.get(name):
                check_painted_size(self._path(file), self._root / name, shape)

    def change(self, painting: Painting, step: HistoryStep) -> None:
        before = self.painting
        contents = {
            name: self._content(painting, name)
            for name in dict.fromkeys([*before.outlines, *painting.outlines])
            if before.outlines.get(name) != painting.outlines.get(name)
        }
        if before.points != painting.points:
            contents[POINTS] = self._content(painting, POINTS)
        digests = {name: _digest(content) for name, content in contents.items()}
        self._record(painting, step._replace(digests=digests), contents)

    def take_outside_edits(self) -> None:
        """The files are not written."""
        for name in self._names:
            if (version := version_of(path := self._path(name))) == self._versions.get(name):
                continue
            content = path.read_bytes() if path.exists() else b""
            if (digest := _digest(content)) != self._digests.get(name, _digest(b"")):
                painting = (
                    self._read_points(content)
                    if name == POINTS
                    else self._read_strokes(name, content)
                )
                verb = "changed" if content else "removed"
                self._record(
                    painting,
                    HistoryStep(ANOTHER_PROGRAM, f"{verb} {path.name}", digests={name: digest}),
                    {},
                )
            self._versions[name] = version

    def with_outlines(self, painting: Painting, name: str, outlines: list[Outline]) -> Painting:
        """In place of that image's strokes."""
        painting = painting.with_facts(dict.fromkeys(painting.of_kind(STROKE, name)))
        painting = painting.with_names([each.label for each in outlines])
        strokes = [
            Stroke(painting.classes.id_of(label), polygon.wkt, 0) for label, polygon in outlines
        ]
        return painting.with_strokes(name, strokes, self.next_number)

    def _record(self, painting: Painting, step: HistoryStep, contents: Mapping[str, bytes]) -> None:
        if (
            not (changes := self.painting.changes_to(painting))
            and step.reverts is None
            and not step.digests
        ):
            return
        # No file is replaced until all the new ones are written.
        with self.history.recording(step._replace(changes=changes)), ExitStack() as writing:
            for name, content in contents.items():
                with explained(path := self._path(name)):
                    path.parent.mkdir(parents=True, exist_ok=True)
                    # Another program may have put more into it than strokes or points.
                    if self._authors.get(name) == ANOTHER_PROGRAM and path.exists():
                        shutil.copy2(path, name_to_keep(path))
                    if not content:
                        path.unlink(missing_ok=True)
                        continue
                writing.enter_context(atomic_write(path, keep_draft=False)).write(content)
        self.painting = painting
        self._digests |= step.digests
        self._authors |= dict.fromkeys(step.digests, step.author)
        numbers = (int(change.key.heading) for change in changes if change.key.kind == STROKE)
        self.next_number = max(self.next_number, 1 + max(numbers, default=0))

    def _path(self, name: str) -> Path:
        return (
            self.folder / POINTS
            if name == POINTS
            else painted_on(self._root / name, self._root, self.folder)
        )

    def _content(self, painting: Painting, name: str) -> bytes:
        if name != POINTS:
            classes = list(painting.classes.classes)
            colours = dict(zip(classes, colours_for(classes).tolist(), strict=True))
            return geojson_bytes(
                feature(o, colours[o.label]) for o in painting.outlines.get(name, ())
            )
        rows = [
            (Path(os.path.relpath(self._root / image, self.folder)).as_posix(), x, y, label)
            for image, own in painting.points.items()
            for x, y, label, _ in own
        ]
        return csv_bytes([("image", "x", "y", "label"), *rows], self._path(POINTS)) if rows else b""

    def _read_strokes(self, name: str, content: bytes) -> Painting:
        with collected_warnings():
            outlines = read_marks(self._path(name), with_strokes=True).outlines if content else []
        return self.with_outlines(self.painting, name, list(outlines))

    def _read_points(self, content: bytes) -> Painting:
        with collected_warnings():
            found = read_points(self._path(POINTS)) if content else {}
        names = {
            (self._root / name).resolve(): name for name in [*self.painting.points, *self._names]
        }
        root = self._root.resolve()
        names = {image: Path(os.path.relpath(image, root)).as_posix() for image in found} | names
        painting = self.painting.with_facts(dict.fromkeys(self.painting.of_kind(POINT)))
        painting = painting.with_names([point.label for own in found.values() for point in own])
        return painting.with_facts(
            {
                point_key(names[image], x, y): (
                    label if label == OUTSIDE else painting.classes.id_of(label),
                )
                for image, own in found.items()
                for x, y, label, _ in own
            }
        )


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
