"""What a table means that another program has written, and what it has taken away."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from mahavec.datasets.provenance import EDITED, SKIPPED, is_guided
from mahavec.labelling.facts import CELL, CLASS, COLUMN, GROUP, LABEL, FactChange
from mahavec.labelling.history import History
from mahavec.labelling.labels import Entry, Identity, Labels, in_slots
from mahavec.runtime.text import counted, joined, some_of

_NAMED = 3


def reconciled(read: Labels, before: Labels, history: History) -> Labels:
    """The table's labels, with what only the history knows: who a class is, and who gave a label.

    A cell's `how` is not believed, since pasting over the labels leaves it standing.
    """
    classes = in_slots(_identities(read, before, history))

    def checked(name: str, entry: Entry) -> Entry:
        if not entry.label:
            return entry
        unknown = entry.how if is_guided(entry.how) else EDITED
        return entry._replace(how=history.all_labels.get((name, classes[entry.label].id), unknown))

    entries = {name: checked(name, entry) for name, entry in read.entries.items()}
    return replace(read, entries=entries, classes=classes)


def _identities(read: Labels, before: Labels, history: History) -> Iterator[tuple[str, Identity]]:
    """Those that have the best claim to their slots come first."""
    fates = defaultdict[str, set[str]](set)
    for name, entry in before.entries.items():
        if entry.label and entry.label not in read.classes and read.of(name).label:
            fates[entry.label].add(read.of(name).label)
    renamed = {new.pop(): before.classes[old] for old, new in fates.items() if len(new) == 1}
    returned = {name: Identity(id, slot) for id, (name, slot) in history.all_classes.items()}
    unplaced = list(read.classes)
    for claims in (before.classes, renamed, returned):
        yield from ((name, claims[name]) for name in unplaced if name in claims)
        unplaced = [name for name in unplaced if name not in claims]
    yield from ((name, Identity.new()) for name in unplaced)


def losses(changes: Sequence[FactChange]) -> list[FactChange]:
    """Those changes that replace or remove something."""
    kinds = (CLASS, LABEL, GROUP, COLUMN, CELL)
    return [
        change
        for change in changes
        if change.key.kind in kinds and change.before is not None
        if not (change.key.kind == LABEL and change.before[1] == SKIPPED and change.after)
    ]


def in_words(changes: Sequence[FactChange]) -> str:
    """As in: changed 2 labels (a.png, b.png) and removed 1 class (oak)."""
    subjects = defaultdict[tuple[str, str], list[str]](list)
    for key, before, after in changes:
        verb = "added" if before is None else "removed" if after is None else "changed"
        if key.kind == CLASS:
            subjects[verb, CLASS].append((before or after)[0])
        elif key.kind == LABEL:
            old, new = (value and value[0] for value in (before, after))
            verb = "added" if new and not old else "removed" if old and not new else verb
            subjects[verb, LABEL if old or new else "skip"].append(key.subject)
        elif key.kind in (GROUP, COLUMN, CELL):
            subjects[verb, key.kind].append(key.subject)
    return joined(
        f"{verb} {counted(len(names), noun)} ({some_of(dict.fromkeys(names), _NAMED)})"
        for (verb, noun), names in subjects.items()
    )
