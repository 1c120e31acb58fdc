"""The slow work behind the page: watching the folder, encoding it, and the buttons' jobs."""

import time
from dataclasses import dataclass
from typing import NoReturn

from mahavec.embedding.image_encoder import ImageEncoder
from mahavec.labelling.index import index_of
from mahavec.labelling.listing import list_folder
from mahavec.labelling.outputs import TrainingJobs
from mahavec.labelling.session import Session
from mahavec.labelling.state import FeatureIndex
from mahavec.runtime.executor import Executor

_FAULTS = (OSError, ValueError, MemoryError)  # None of these may end the labelling.
_SECONDS_BETWEEN_LOOKS, _SHARE_FOR_LOOKING = 2.0, 0.02


@dataclass
class BackgroundWorker:
    session: Session
    encoder: ImageEncoder
    jobs: TrainingJobs
    near_copies: bool

    def run(self) -> NoReturn:
        """A job waits for the vectors, since the sample's copies are found with them."""
        session, pause = self.session, _SECONDS_BETWEEN_LOOKS
        session.saved_model = self.jobs.latest()
        with Executor(display=session.display).as_default():
            while True:
                if session.state.features.stamp != session.state.listing.stamp:
                    self._compute_features()
                if session.has_task.wait(pause):
                    self._do_task()
                start = time.monotonic()
                self._look_at_folder()
                pause = max(_SECONDS_BETWEEN_LOOKS, (time.monotonic() - start) / _SHARE_FOR_LOOKING)

    def _look_at_folder(self) -> None:
        before = self.session.state.listing
        try:
            listing = list_folder(before.folder, self.session.reading, before.options)
        except _FAULTS as error:
            self.session.tell(f"New images are not picked up: {error}")
            return
        if listing.stamp != before.stamp:
            self.session.update(listing=listing)

    def _compute_features(self) -> None:
        listing = self.session.state.listing
        names, files = listing.names, list(map(listing.path, range(len(listing.names))))
        try:
            index = index_of(files, self.encoder, self.near_copies)
            features = FeatureIndex(
                listing.stamp,
                {names[row]: place for place, row in enumerate(index.rows)},
                index.short_vectors(),
                index.duplicates,
                {names[row]: problem for row, problem in index.problems.items()},
            )
            self.session.tell(*index.remarks)
        except _FAULTS as error:
            features = FeatureIndex(listing.stamp)
            self.session.tell(f"You can label, but the page cannot suggest: {_cause(error)}")
        self.session.update(features=features)

    def _do_task(self) -> None:
        session, fault = self.session, None
        state, saved_model = session.state, session.saved_model
        try:
            if session.task == "train":
                session.saved_model = self.jobs.train(state)
            elif saved_model is None:
                fault = "there is no model yet. Train one first."
            elif session.task == "predict":
                session.tell(*self.jobs.predict(state, saved_model))
            else:
                self.jobs.report(state, saved_model)
        except _FAULTS as error:
            fault = _cause(error)
        session.end_task(fault)


def _cause(error: Exception) -> str:
    return str(error) or "out of memory. Lower `max_memory` or `n_jobs`."
