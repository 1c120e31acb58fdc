"""One run of the labelling page: what its requests and its background work share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from mahavec.labelling.facts import FactChange
from mahavec.labelling.history import History, HistoryStep
from mahavec.labelling.jobs import Jobs, OutdatedError
from mahavec.labelling.label_file import LabelFile
from mahavec.labelling.labels import Labels
from mahavec.labelling.listing import Listing
from mahavec.labelling.object_names import file_name
from mahavec.labelling.pictures import LabelledPictures, digest_of
from mahavec.labelling.saved_models import measured_in, saved_models
from mahavec.labelling.state import FeatureIndex, LabellingState
from mahavec.preprocessing.preprocessor import Preprocessor


class Outcome(NamedTuple):
    """What an action comes to."""

    labels: Labels
    description: str
    judged: Sequence[str] = ()  # The images that the user has answered for.
    n_spared: int = 0  # These labels were left alone, since they had changed meanwhile.
    reverts: int | None = None
    changes: Sequence[FactChange] = ()  # These are known once it is saved.


Action = Callable[[LabellingState, History], Outcome]


class Session(Jobs):
    """Any thread may read `state`, which is replaced and never changed."""

    def __init__(self, file: LabelFile, listing: Listing, reading: Preprocessor, seed: int) -> None:
        super().__init__()
        self.file, self.reading = file, reading
        self.state = LabellingState(
            listing, file.labels, FeatureIndex(), seed, measured=measured_in(file.results)
        )
        self.method: str | None = None
        self.settings: str | None = None  # A digest of the method and all that varies it.
        self.saved_model = next(saved_models(file.results), None)
        self._pictures = LabelledPictures(file.results / "pictures.json")

    def act(self, author: str, action: Action, request: str = "") -> Outcome:
        with self.lock:
            self.look_at_files()
            if self.fault:
                raise OutdatedError(f"{self.file.path.name} must be mended first.")
            if request and request in self.file.history.requests:  # Its answer was lost.
                return Outcome(self.file.labels, "")
            outcome, listing = action(self.state, self.file.history), self.state.listing
            step = HistoryStep(
                author, outcome.description, reverts=outcome.reverts, request=request
            )
            changes = self.file.change(listing.described(outcome.labels, outcome.judged), step)
            digests = {
                f: digest_of(listing.folder / f) for f in set(map(file_name, outcome.judged))
            }
            self._pictures.judged({name: digests[file_name(name)] for name in outcome.judged})
            self._renew({**self.state.pictures, **digests})
            return outcome._replace(changes=changes)

    def _take_outside_edits(self) -> None:
        try:
            self.file.take_outside_edit()
        finally:
            if self.file.labels is not self.state.labels:
                self._renew(self.state.pictures)

    def look_at_pictures(self) -> None:
        """It reads a part of each file that is new or has changed."""
        listing = self.state.listing
        pictures = {name: digest_of(listing.folder / name) for name in listing.files}
        with self.lock:
            if pictures != self.state.pictures:
                self._renew(pictures)

    def update(self, **parts: Any) -> None:
        with self.lock:
            self.state = replace(self.state, **parts)

    def _renew(self, pictures: Mapping[str, str]) -> None:
        labels = self.file.labels
        labelled = (name for name, entry in labels.entries.items() if entry.label)
        replaced = self._pictures.replaced({n: pictures.get(file_name(n), "") for n in labelled})
        self._pictures.save()
        self.update(labels=labels, pictures=pictures, replaced=replaced)
