"""What the labelling page may ask to change. Classes are named by their ids."""

from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from mahavec.datasets import provenance
from mahavec.labelling.facts import Facts, labels_from
from mahavec.labelling.history import History
from mahavec.labelling.jobs import OutdatedError
from mahavec.labelling.labels import Labels
from mahavec.labelling.session import Outcome
from mahavec.labelling.state import LabellingState
from mahavec.runtime.text import counted
from mahavec.web.views import Name, answer_of

_CHANGED = (
    "Another tab or program had changed {}. The page now shows that. Do it again if you want."
)


class SeenImage(BaseModel):
    id: str
    seen: str = ""  # Its answer, as the page showed that.


class LabelledImage(SeenImage):
    label: str
    suggested: str | None = None  # The page showed this beside the image.


def _as_seen(state: LabellingState, images: Sequence[SeenImage]) -> dict[int, int]:
    """Those that are as the page showed them: from the place in `images` to the listing's row."""
    rows = {n: state.listing.rows.get(image.id) for n, image in enumerate(images)}
    present = {n: row for n, row in rows.items() if row is not None}
    unchanged = {n: row for n, row in present.items() if answer_of(state, row) == images[n].seen}
    if not present:
        raise OutdatedError("The image is no longer in the folder.")
    if not unchanged:
        raise OutdatedError(_CHANGED.format("that label" if len(images) == 1 else "those labels"))
    return unchanged


def _in_words(names: Sequence[str]) -> str:
    return names[0] if len(names) == 1 else counted(len(names), "image")


class Label(BaseModel):
    do: Literal["label"]
    view: Name
    images: list[LabelledImage]

    def apply(self, state: LabellingState, _: History) -> Outcome:
        made = {}
        for n, row in _as_seen(state, self.images).items():
            label = state.labels.class_with((image := self.images[n]).label)
            made[state.listing.names[row]] = (label, self._how(state, row, image))
        names, labels = list(made), {label for label, _ in made.values()}
        description = f"labelled {_in_words(names)}" + f" as {min(labels)}" * (len(labels) == 1)
        n_spared = len(self.images) - len(made)
        return Outcome(state.labels.with_labels(made), description, names, n_spared)

    def _how(self, state: LabellingState, row: int, image: LabelledImage) -> str:
        is_same = image.label == image.seen
        if state.sample.drawn[row] and image.suggested is None:
            if is_same and not state.sample.waiting[row]:
                return state.entries[row].how
            was_measured = state.measured.get(state.picture_of(row), image.label) != image.label
            is_blind = self.view in ("sample", "all") and not was_measured
            return provenance.SAMPLE if is_blind else provenance.REVISED
        if image.label == image.suggested and not is_same:
            return provenance.ACCEPTED
        if self.view == "doubts":
            return provenance.CONFIRMED
        if is_same:
            return state.entries[row].how
        return provenance.OFFERED if self.view == "teach" else provenance.CHOSEN


class Unlabel(BaseModel):
    do: Literal["skip", "clear"]
    images: list[SeenImage]

    def apply(self, state: LabellingState, _: History) -> Outcome:
        names = [state.listing.names[row] for row in _as_seen(state, self.images).values()]
        if self.do == "skip":
            labels, description = state.labels.with_skipped(names), f"skipped {_in_words(names)}"
        else:
            labels, description = state.labels.without_labels(names), f"cleared {_in_words(names)}"
        return Outcome(labels, description, names, len(self.images) - len(names))


class ClassNaming(BaseModel):
    do: Literal["add", "rename"]
    id: str = Field(pattern="^[0-9a-f]{8}$")  # For a new class, the page makes one up.
    name: str

    def applied_to(self, labels: Labels) -> tuple[Labels, str]:
        if self.do == "add":
            labels = labels.with_class(self.name, self.id)
            return labels, f"made the class {labels.class_with(self.id)}"
        labels = labels.renamed(old := labels.class_with(self.id), self.name)
        return labels, f"renamed {old} to {labels.class_with(self.id)}"


class NameClass(ClassNaming):
    def apply(self, state: LabellingState, _: History) -> Outcome:
        return Outcome(*self.applied_to(state.labels))


class ClassRemoval(BaseModel):
    do: Literal["remove"]
    id: str
    count: int  # The user has agreed to so many labels.
    into: str | None = None  # They go to this class.

    def applied_to(self, labels: Labels, count: int, noun: str) -> tuple[Labels, str]:
        name = labels.class_with(self.id)
        if count != self.count:
            raise OutdatedError(_CHANGED.format(f"the {noun}s of {name}"))
        what = f"the class {name} with {counted(count, noun)}"
        if self.into is None:
            return labels.without_class(name), f"removed {what}"
        into = labels.class_with(self.into)
        return labels.merged(name, into), f"merged {what} into {into}"


class RemoveClass(ClassRemoval):
    def apply(self, state: LabellingState, _: History) -> Outcome:
        members = state.labels.members(state.labels.class_with(self.id))
        return Outcome(*self.applied_to(state.labels, len(members), "label"))


class Reverting(BaseModel):
    do: Literal["undo", "redo"]
    step: int = Field(ge=0)

    def applied_to(self, history: History) -> tuple[Facts, str, int]:
        description = history.step(self.step).description
        if (self.step in history.undone) != (self.do == "redo"):
            raise OutdatedError(f"That step is {self.do[:2]}done already.")
        facts, n_spared = history.reverted(self.step)
        return facts, f"{self.do[:2]}did: {description}", n_spared


class Revert(Reverting):
    def apply(self, _: LabellingState, history: History) -> Outcome:
        facts, description, n_spared = self.applied_to(history)
        return Outcome(
            labels_from(facts, history.all_classes), description, (), n_spared, self.step
        )


class Restoring(BaseModel):
    do: Literal["restore"]
    step: int = Field(ge=0)

    def applied_to(self, history: History) -> tuple[Facts, str]:
        return history.restored(self.step), f"went back to step {self.step + 1}"


class Restore(Restoring):
    def apply(self, _: LabellingState, history: History) -> Outcome:
        facts, description = self.applied_to(history)
        return Outcome(labels_from(facts, history.all_classes), description)


class Act(BaseModel):
    request: str = Field("", max_length=64)
    action: Annotated[
        Label | Unlabel | NameClass | RemoveClass | Revert | Restore, Field(discriminator="do")
    ]
