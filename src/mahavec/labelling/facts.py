"""Labels as separate facts, so that one change can be taken back without touching the others.

A label refers to its class by the id. So a renaming changes one fact.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from mahavec.labelling.labels import Entry, Identity, Labels, in_slots

CLASS = "class"  # Of an id: the name and the slot.
LABEL = "label"  # Of an image: the class's id, and how it was given.
ROW, GROUP, CELL = "row", "group", "cell"  # Of an image. A cell also has a heading.
COLUMN = "column"  # Of a heading.
OF_THE_TABLE = (ROW, GROUP, CELL, COLUMN)


class Key(NamedTuple):
    kind: str
    subject: str
    heading: str = ""


class FactChange(NamedTuple):
    """None stands for a fact that is absent."""

    key: Key
    before: Any
    after: Any

    def reversed(self) -> "FactChange":
        return FactChange(self.key, self.after, self.before)


Facts = dict[Key, Any]


def changes_between(before: Labels, after: Labels) -> list[FactChange]:
    # With other classes, the same name may stand for another id.
    is_recast = any(after.classes.get(name, own) != own for name, own in before.classes.items())
    images = [
        name
        for name in {**before.entries, **after.entries}
        if is_recast or before.entries.get(name) != after.entries.get(name)
    ]
    old, new = (_of_classes(each) | _of_images(each, images) for each in (before, after))
    if before.columns != after.columns:
        old, new = old | _of_columns(before), new | _of_columns(after)
    found = (FactChange(key, old.get(key), new.get(key)) for key in old | new)
    return [change for change in found if change.before != change.after]


def _of_classes(labels: Labels) -> Facts:
    return {Key(CLASS, id): (name, slot) for name, (id, slot) in labels.classes.items()}


def _of_images(labels: Labels, images: Iterable[str]) -> Facts:
    facts = Facts()
    for name in filter(labels.entries.__contains__, images):
        label, how, group = labels.entries[name]
        facts[Key(ROW, name)] = True
        if label or how:
            facts[Key(LABEL, name)] = (labels.id_of(label), how)
        if group:
            facts[Key(GROUP, name)] = group
    return facts


def _of_columns(labels: Labels) -> Facts:
    facts: Facts = {Key(COLUMN, heading): True for heading in labels.columns}
    for heading, cells in labels.columns.items():
        facts |= {Key(CELL, name, heading): text for name, text in cells.items()}
    return facts


def labels_from(facts: Facts, all_classes: Mapping[str, tuple[str, int]]) -> Labels:
    """What a fact needs is supplied: its row, its column, or its class from `all_classes`.

    A class that comes back joins any other that has taken its name.
    """
    by_kind = defaultdict[str, Facts](dict)
    for key, value in facts.items():
        if value is not None:
            by_kind[key.kind][key] = value
    classes = {key.subject: value for key, value in by_kind[CLASS].items()}
    classes |= {
        id: all_classes[id] for id, _ in by_kind[LABEL].values() if id and id not in classes
    }
    identities = dict[str, Identity]()
    for id, (name, slot) in classes.items():
        identities.setdefault(name, Identity(id, slot))

    def entry(name: str) -> Entry:
        id, how = by_kind[LABEL].get(Key(LABEL, name), ("", ""))
        return Entry(id and classes[id][0], how, by_kind[GROUP].get(Key(GROUP, name), ""))

    images = dict.fromkeys(
        key.subject for kind in (ROW, LABEL, GROUP, CELL) for key in by_kind[kind]
    )
    columns = {key.subject: dict[str, str]() for key in by_kind[COLUMN]}
    for key, text in by_kind[CELL].items():
        columns.setdefault(key.heading, {})[key.subject] = text
    return Labels({name: entry(name) for name in images}, in_slots(identities.items()), columns)
