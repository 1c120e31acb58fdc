"""The slow work behind painting: reading the images, and mapping them all."""

from dataclasses import dataclass
from functools import partial
from typing import NoReturn

from sklearn.base import clone

from mahavec.datasets.dataset import Dataset, without_groups
from mahavec.datasets.marks import Marks, check_palettes, read_marks
from mahavec.datasets.painted_sizes import record_sizes
from mahavec.embedding.estimator import executor_of
from mahavec.encoders.sampling import draw_seed
from mahavec.exceptions import collected_warnings
from mahavec.labelling.history import START
from mahavec.mapping.checked_points import OUTSIDE, relative_pixel_areas
from mahavec.mapping.many_scans import map_each
from mahavec.mapping.mapper import map_with_points
from mahavec.mapping.scan_map import ScanMap, share_left_out, shares_in_words, tally_of
from mahavec.models.pixel_classifier import PixelClassifier, fit_pixels
from mahavec.models.pixel_training import set_up, strokes_on
from mahavec.painting.preview import Preview
from mahavec.painting.session import Outcome, PaintSession
from mahavec.persistence.model_file import save
from mahavec.preprocessing.audit import Audit
from mahavec.runtime.executor import Executor
from mahavec.runtime.text import printable, some_of

MODEL, MAPS = "model.safetensors", "maps"
_FAULTS = (OSError, ValueError, MemoryError)  # None of these may end the painting.


@dataclass
class PaintWorker:
    session: PaintSession
    model: PixelClassifier

    def run(self) -> NoReturn:
        self.study()
        while True:
            if self.session.has_task.wait(0.5):  # On Windows, one long wait would not hear Ctrl-C.
                self.do_task()

    def study(self) -> None:
        session, names = self.session, list(self.session.images)
        with Executor(display=session.display).as_default(), collected_warnings() as warnings:
            try:
                data = without_groups(list(session.images.values()), ["marked"] * len(names))
                setup = set_up(self.model, data, skip_broken=True, near_copies=False)
                audit = setup.images.audit
                warnings += audit.remarks
                self._take_in(audit, names, warnings)
                seed = draw_seed(self.model.random_state)
                session.preview = Preview(setup, seed, executor_of(self.model))
            except _FAULTS as error:
                warnings.append(f"You can paint, but no map can be shown: {error}")
            taken = list[Marks]()
            for name in session.marks:
                try:
                    session.act(START, partial(self._taken, name, taken))
                except _FAULTS as error:
                    warnings.append(f"The marks of {name} are not taken over: {error}")
        session.remarks["study"], session.is_studied = warnings, True

    def _take_in(self, audit: Audit, names: list[str], warnings: list[str]) -> None:
        """An image whose marks no longer fit it is left out, as a broken one is."""
        session, places = self.session, {}
        for place, (row, info) in enumerate(zip(audit.rows, audit.infos, strict=True)):
            try:
                session.files.check_size(names[row], info.shape)
                places[names[row]] = place
            except ValueError as error:
                session.resized[names[row]] = str(error)
                warnings.append(f"An image is left out: {error}")
        infos = {name: audit.infos[place] for name, place in places.items()}
        areas = relative_pixel_areas([info.pixel_size for info in infos.values()])
        record_sizes(session.files.folder, {session.images[n]: i.shape for n, i in infos.items()})
        session.places = places
        session.pixel_areas = dict(zip(places, areas.tolist(), strict=True))
        session.shapes = {name: info.shape for name, info in infos.items()}

    def _taken(self, name: str, taken: list[Marks], session: PaintSession) -> Outcome:
        """An image that has never been painted starts from its marks of another program."""
        if not session.files.is_untouched(name):
            return Outcome(session.files.painting, "")
        marks = read_marks(session.marks[name], with_strokes=True)
        check_palettes([*taken, marks])
        taken.append(marks._replace(outlines=[]))
        source = session.reading.open(session.images[name])
        outlines = strokes_on(source, marks, name, session.reading)
        painting = session.files.with_outlines(session.files.painting, name, outlines)
        return Outcome(painting, f"took the marks of {session.marks[name].name}")

    def do_task(self) -> None:
        fault = None
        with Executor(display=self.session.display).as_default():
            try:
                self._measure()
            except _FAULTS as error:
                fault = str(error) or "Out of memory. Lower `max_memory` or `n_jobs`."
        self.session.end_task(fault)

    def _measure(self) -> None:
        """Train and save the model, and map every image."""
        session, files = self.session, self.session.files
        with session.lock:
            painting, revision = files.painting, len(files.history.steps)
        marked = {n: own for n, own in painting.outlines.items() if own and n in session.places}
        scans = {session.images[name]: name for name in session.places}
        points = {scan.resolve(): painting.points.get(name, []) for scan, name in scans.items()}
        painted = {each.label for own in marked.values() for each in own}
        if bare := {each.label for own in points.values() for each in own} - painted - {OUTSIDE}:
            raise ValueError(
                f"{some_of(sorted(bare))} has checked points, but no stroke. Paint one."
            )
        rows = []
        with collected_warnings() as warnings:
            data = Dataset([session.images[name] for name in marked], ["marked"] * len(marked))
            fit_pixels(
                model := clone(self.model), data, list(map(Marks, marked.values())), False, True
            )
            save(model, files.folder / MODEL)
            overall, errors = map_each(
                list(scans),
                lambda scan: map_with_points(model, scan, points),
                files.folder / MAPS,
                lambda scan, found: rows.append(_row(printable(scans[scan]), found)),
            )
        session.areas = {
            "revision": revision,
            "classes": overall.labels[:-1],
            "overall": shares_in_words(overall),
            "n_points": overall.n_points,
            "rows": rows,
            "warnings": [*errors, *warnings],
            "model": printable(files.folder / MODEL),
            "maps": printable(files.folder / MAPS),
        }


def _row(name: str, found: ScanMap) -> list[str]:
    return [
        name,
        *shares_in_words(tally_of(found)),
        f"{found.n_checked or 'too few'}",
        f"{share_left_out(found):.1%}",
    ]
