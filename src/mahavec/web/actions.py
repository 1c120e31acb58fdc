"""What the labelling page may ask to change. Each action gives new labels, and words for Undo."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

from mahavec.datasets import provenance
from mahavec.labelling.labels import Labels
from mahavec.labelling.state import LabellingState
from mahavec.runtime.text import counted
from mahavec.web.views import Name


def _row(state: LabellingState, key: str) -> int:
    if key not in state.listing.rows:
        raise ValueError("an image is no longer in the folder. Reload the page.")
    return state.listing.rows[key]


class LabelChange(BaseModel):
    id: str
    label: str
    suggested: str | None = None  # The page showed this beside the image.


class Label(BaseModel):
    do: Literal["label"]
    view: Name
    images: list[LabelChange]

    def apply(self, state: LabellingState) -> tuple[Labels, str]:
        made = {}
        for verdict in self.images:
            state.labels.check_class(verdict.label)
            row = _row(state, verdict.id)
            made[state.listing.names[row]] = (verdict.label, self._how(state, row, verdict))
        return state.labels.with_labels(made), f"labelling {counted(len(made), 'image')}"

    def _how(self, state: LabellingState, row: int, verdict: LabelChange) -> str:
        if verdict.label == (entry := state.entries[row]).label:
            return provenance.CONFIRMED if self.view == "doubts" else entry.how
        if verdict.label == verdict.suggested:
            return provenance.ACCEPTED
        if state.sample.drawn[row] and verdict.suggested is None and self.view != "similar":
            return provenance.SAMPLE
        return provenance.OFFERED if self.view == "teach" else provenance.CHOSEN


class Unlabel(BaseModel):
    do: Literal["skip", "clear"]
    images: list[str]

    def apply(self, state: LabellingState) -> tuple[Labels, str]:
        names = [state.listing.names[_row(state, key)] for key in self.images]
        if self.do == "skip":
            return state.labels.with_skipped(names), f"skipping {counted(len(names), 'image')}"
        return state.labels.without_labels(names), f"clearing {counted(len(names), 'image')}"


class EditClass(BaseModel):
    do: Literal["add", "rename", "merge", "remove"]
    name: str
    to: str = ""

    def apply(self, state: LabellingState) -> tuple[Labels, str]:
        labels, name = state.labels, self.name
        match self.do:
            case "add":
                return labels.with_class(name), f"making the class {name}"
            case "rename":
                return labels.renamed(name, self.to), f"renaming {name}"
            case "merge":
                return labels.merged(name, self.to), f"merging {name} into {self.to}"
            case "remove":
                return labels.without_class(name), f"removing the class {name}"


class Undo(BaseModel):
    do: Literal["undo"]


class Act(BaseModel):
    revision: int  # The page had seen the labels of this one.
    action: Annotated[Label | Unlabel | EditClass | Undo, Field(discriminator="do")]
