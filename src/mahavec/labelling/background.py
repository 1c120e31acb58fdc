"""The slow work behind the page: watching the folder, encoding it, and the buttons' jobs."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NoReturn

from mahavec.embedding.image_encoder import ImageEncoder
from mahavec.evaluation.shortcuts import disputed
from mahavec.labelling.index import Revisits, index_of
from mahavec.labelling.jobs import Stage
from mahavec.labelling.listing import list_folder
from mahavec.labelling.object_study import ObjectStudy
from mahavec.labelling.outputs import TrainingJobs
from mahavec.labelling.saved_models import measured_in
from mahavec.labelling.session import Session
from mahavec.labelling.shortcuts import shortcuts_among_labelled
from mahavec.labelling.state import FeatureIndex
from mahavec.report.shortcuts import MOST_TOLD, noun_of, remedy_of
from mahavec.runtime.executor import Executor

_FAULTS = (OSError, ValueError, MemoryError)  # None of these may end the labelling.
_SECONDS_BETWEEN_LOOKS, _SHARE_FOR_LOOKING = 2.0, 0.02


@dataclass
class BackgroundWorker:
    session: Session
    encoder: ImageEncoder
    jobs: TrainingJobs
    near_copies: bool
    _parts: Iterator[tuple[FeatureIndex, float]] | None = (
        None  # What is left of a study of objects.
    )

    def run(self) -> NoReturn:
        """A job waits for the vectors, since the sample's copies are found with them."""
        session, pause = self.session, _SECONDS_BETWEEN_LOOKS
        revisits, searched, looked = Revisits(session.state.listing.folder), None, 0.0
        with Executor(display=session.display).as_default():
            while True:
                if session.state.features.stamp != session.state.listing.stamp:
                    self.study(revisits)
                if searched is not session.state:
                    searched = session.state
                    self.look_for_shortcuts()
                if session.has_task.wait(0 if self.study_more() else pause):
                    self.do_task()
                if (start := time.monotonic()) > looked + pause:
                    self.look_at_folder()
                    looked = time.monotonic()
                    pause = max(_SECONDS_BETWEEN_LOOKS, (looked - start) / _SHARE_FOR_LOOKING)

    def look_at_folder(self) -> None:
        before = self.session.state.listing
        try:
            listing = list_folder(
                before.folder, self.session.reading, before.options, before.table, before
            )
        except _FAULTS as error:
            self.session.remarks["folder"] = [f"New images are not picked up: {error}"]
            return
        self.session.remarks["folder"] = []
        if listing.stamp != before.stamp:
            self.session.update(listing=listing)

    def study(self, revisits: Revisits) -> None:
        self.session.look_at_pictures()
        listing = self.session.state.listing
        names, self._parts = listing.names, None
        try:
            if listing.objects:
                study = ObjectStudy(listing, self.encoder)
                self._parts = study.parts(lambda: list(self.session.state.labels.entries))
                self.session.remarks["study"] = study.remarks
                self.study_more()
                return
            files = list(map(listing.path, range(len(names))))
            index = index_of(files, self.encoder, self.near_copies, revisits)
            features = FeatureIndex(
                listing.stamp,
                {names[row]: place for place, row in enumerate(index.rows)},
                index.short_vectors(),
                index.duplicates,
                {names[row]: problem for row, problem in index.problems.items()},
                index.factors,
            )
            remarks = index.remarks
        except _FAULTS as error:
            features = FeatureIndex(listing.stamp)
            remarks = [f"You can label, but the page cannot suggest: {_cause(error)}"]
        self.session.remarks["study"] = remarks
        self.session.update(features=features)

    def study_more(self) -> bool:
        """Whether any objects are left after that."""
        if self._parts is None:
            return False
        try:
            features, share = next(self._parts)
            self.session.update(features=features)
        except _FAULTS as error:
            self.session.remarks["study"], share = [f"The study has stopped: {_cause(error)}"], 1
            self.session.update(
                features=replace(
                    self.session.state.features, stamp=self.session.state.listing.stamp
                )
            )
        self.session.stage = Stage("Studying the rest", share) if share < 1 else None
        self._parts = self._parts if share < 1 else None
        return share < 1

    def look_for_shortcuts(self) -> None:
        rows, findings = shortcuts_among_labelled(state := self.session.state)
        names = frozenset(state.listing.names[row] for row in rows[disputed(findings, len(rows))])
        # A banner's text must not change with every label, or it could not be dismissed.
        self.session.remarks["shortcuts"] = [
            f"In the labels so far, the {noun_of(factor)} alone tells the class, so a model may "
            f"learn that in place of the specimen. {remedy_of(factor)}"
            for _, factor, _ in findings[:MOST_TOLD]
            if not factor.may_be_real
        ]
        if names != state.disputed:
            self.session.update(disputed=names)

    def do_task(self) -> None:
        session, fault = self.session, None
        state, saved_model = session.state, session.saved_model
        try:
            if session.task == "train":
                session.saved_model = self.jobs.train(state)
                session.update(measured=measured_in(session.file.results))
            elif saved_model is None:
                fault = "There is no model yet. Train one first."
            elif session.task == "predict":
                session.saved_model = self.jobs.predict(state, saved_model)
            else:
                self.jobs.report(state, saved_model)
        except _FAULTS as error:
            fault = _cause(error)
        session.end_task(fault)


def _cause(error: Exception) -> str:
    return str(error) or "Out of memory. Lower `max_memory` or `n_jobs`."
