"""What the page has to say beside its screens. Each notice lasts as long as its cause."""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from mahavec.datasets.vocabulary import spelling_key
from mahavec.labelling.history import OUTSIDE
from mahavec.labelling.label_file import LabelFile
from mahavec.labelling.outside_edits import in_words, losses
from mahavec.labelling.session import Session
from mahavec.labelling.state import LabellingState
from mahavec.runtime.text import counted, joined, some_of

_MOST_EDITS = 3


class Notice(NamedTuple):
    text: str
    step: int | None = None  # The page offers to undo it.
    screen: str | None = None  # There the cause can be mended.


def notices(session: Session) -> list[Notice]:
    remarks = [text for texts in list(session.remarks.values()) for text in texts]
    return [*_of_edits(session.file), *map(Notice, remarks), *_of_state(session.state)]


def _of_edits(file: LabelFile) -> Iterator[Notice]:
    """What other programs took away since the last run, as far as it has not come back."""
    history = file.history
    recent = range(history.n_earlier, len(history.steps))
    edits = [n for n in recent if history.steps[n].author == OUTSIDE and n not in history.undone]
    for number in edits[-_MOST_EDITS:]:
        lost = losses(history.steps[number].changes)
        if standing := [each for each in lost if history.facts.get(each.key) == each.after]:
            yield Notice(f"In {file.path.name}, another program {in_words(standing)}.", number)


@lru_cache(1)
def _of_state(state: LabellingState) -> list[Notice]:
    found = [*map(Notice, [*state.listing.notes, *_of_groups(state), *_of_classes(state)])]
    labelled = {name for name, entry in state.labels.entries.items() if entry.label}
    noun, lacks = ("object", "masks lack") if state.listing.objects else ("file", "folder lacks")
    if absent := sorted(name for name in labelled if name not in state.listing.named):
        text = (
            f"The table has labels for {counted(len(absent), noun)} that the {lacks}: "
            f"{some_of(absent)}. Their rows are kept, and are not used."
        )
        found.append(Notice(text))
    if replaced := [state.listing.names[row] for row in np.flatnonzero(state.is_replaced)]:
        what = "picture or the mask" if state.listing.objects else "picture"
        text = (
            f"The {what} has changed in {counted(len(replaced), f'labelled {noun}')}: "
            f"{some_of(replaced)}. Such a label is not used until you give it again."
        )
        found.append(Notice(text, screen="all?only=replaced"))
    return found


def _of_groups(state: LabellingState) -> Iterator[str]:
    names = state.listing.files
    loose = [name for name, own in zip(names, state.groups, strict=True) if name == own]
    if loose and state.groups != names:
        yield (
            f"There is no group for {counted(len(loose), 'image')} ({some_of(loose)}), so each "
            "counts as a specimen of its own. Give them one in the table, or by `group_pattern`."
        )
    named = zip(names, state.given_groups, strict=True)
    if other := [name for name, own in named if state.listing.groups.get(name, own) != own]:
        yield (
            f"The table's groups are used, although the paths give another to "
            f"{counted(len(other), 'image')} ({some_of(other)}). To use the paths', delete "
            "the table's column group."
        )
    if lack := state.sample.lack:
        yield lack


def _of_classes(state: LabellingState) -> Iterator[str]:
    spellings = defaultdict(list)
    for name in state.labels.classes:
        spellings[spelling_key(name)].append(f"“{name}”")
    for twins in spellings.values():
        if len(twins) > 1:
            yield (
                f"The classes {joined(twins)} differ only by case, spaces or zeros. If they mean "
                "the same, merge them. If not, rename one."
            )
