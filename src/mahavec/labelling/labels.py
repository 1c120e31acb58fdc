"""The labels at one moment. Every change gives a new object."""

import secrets
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import count
from typing import NamedTuple
from unicodedata import normalize

from mahavec.datasets.provenance import SKIPPED
from mahavec.datasets.table_cells import is_spreadsheet_error
from mahavec.datasets.vocabulary import spelling_key
from mahavec.runtime.text import printable, without_guard

_LONGEST_NAME = 200


class Entry(NamedTuple):
    """One image's row of the table."""

    label: str = ""
    how: str = ""
    group: str = ""


NO_ENTRY = Entry()


class Identity(NamedTuple):
    """What stays with a class, whatever becomes of its name or of the order of the rows."""

    id: str
    slot: int = 0  # It gives the number key and the colour.

    @classmethod
    def new(cls) -> "Identity":
        return cls(secrets.token_hex(4))


def in_slots(wanted: Iterable[tuple[str, Identity]]) -> dict[str, Identity]:
    """Classes in the order of their slots. One whose slot is taken gets the first that is free."""
    classes, taken = dict[str, Identity](), set[int]()
    free = (slot for slot in count() if slot not in taken)
    for name, identity in wanted:
        classes[name] = identity._replace(slot=next(free)) if identity.slot in taken else identity
        taken.add(classes[name].slot)
    return dict(sorted(classes.items(), key=lambda item: item[1].slot))


@dataclass(frozen=True)
class Labels:
    entries: Mapping[str, Entry] = field(default_factory=dict)  # The keys are the images' names.
    classes: Mapping[str, Identity] = field(default_factory=dict)
    # The user's own columns. Each has the cells that are not empty, by the images' names.
    columns: Mapping[str, Mapping[str, str]] = field(default_factory=dict)

    def of(self, name: str) -> Entry:
        return self.entries.get(name, NO_ENTRY)

    def id_of(self, label: str) -> str:
        """It is empty text for no label."""
        return label and self.classes[label].id

    def class_with(self, id: str) -> str:
        for name, identity in self.classes.items():
            if identity.id == id:
                return name
        raise ValueError("That class has been removed, or merged into another. Choose again.")

    def members(self, label: str) -> list[str]:
        return [name for name, entry in self.entries.items() if entry.label == label]

    def with_labels(self, labels: Mapping[str, tuple[str, str]]) -> "Labels":
        """Each name has a label, and how that was made. A class that is new is added."""
        changed = {
            name: self.of(name)._replace(label=label, how=how)
            for name, (label, how) in labels.items()
        }
        used = dict.fromkeys(label for label, _ in labels.values() if label)
        new = [(label, Identity.new()) for label in used if label not in self.classes]
        classes = in_slots([*self.classes.items(), *new])
        return replace(self, entries={**self.entries, **changed}, classes=classes)

    def with_skipped(self, names: Iterable[str]) -> "Labels":
        return self.with_labels(dict.fromkeys(names, ("", SKIPPED)))

    def without_labels(self, names: Iterable[str]) -> "Labels":
        return self.with_labels({name: ("", "") for name in names if name in self.entries})

    def with_groups(self, groups: Mapping[str, str]) -> "Labels":
        """An image that has a group keeps it."""
        added = {
            name: self.of(name)._replace(group=group)
            for name, group in groups.items()
            if not self.of(name).group and group != name
        }
        return replace(self, entries={**self.entries, **added})

    def with_class(self, name: str, id: str) -> "Labels":
        self._check_is_new(name := class_name(name))
        if any(identity.id == id for identity in self.classes.values()):
            raise ValueError("That class has been made already.")
        return replace(self, classes=in_slots([*self.classes.items(), (name, Identity(id))]))

    def renamed(self, old: str, new: str) -> "Labels":
        self._check_is_new(new := class_name(new), apart_from=old)
        classes = {new if name == old else name: own for name, own in self.classes.items()}
        return replace(self._moved(old, new), classes=classes)

    def merged(self, old: str, into: str) -> "Labels":
        if old == into:
            raise ValueError("A class cannot be merged into itself. Choose another.")
        return self._moved(old, into).without_class(old)

    def without_class(self, label: str) -> "Labels":
        classes = {name: own for name, own in self.classes.items() if name != label}
        return replace(self.without_labels(self.members(label)), classes=classes)

    def _moved(self, old: str, new: str) -> "Labels":
        return self.with_labels({name: (new, self.of(name).how) for name in self.members(old)})

    def _check_is_new(self, name: str, apart_from: str | None = None) -> None:
        for other in self.classes:
            if other != apart_from and spelling_key(other) == spelling_key(name):
                raise ValueError(f"There is a class “{other}” already. Use it, or merge with it.")


def class_name(text: str) -> str:
    """The text as the table will give it back."""
    name = normalize("NFC", text).strip(" \t\r\n\ufeff\u200b").strip()
    if not name or len(name) > _LONGEST_NAME:
        raise ValueError(f"A class needs a name, of up to {_LONGEST_NAME} characters.")
    if printable(name) != name or is_spreadsheet_error(name) or without_guard(name) != name:
        raise ValueError(
            f"A table cannot hold “{printable(name)}” as a label. Choose another name."
        )
    return name
