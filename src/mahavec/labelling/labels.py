"""The labels at one moment. Every change gives a new object, so the old one serves to undo it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple
from unicodedata import normalize

from mahavec.datasets.provenance import SKIPPED
from mahavec.datasets.table_cells import is_spreadsheet_error
from mahavec.runtime.text import printable, without_guard

_LONGEST_NAME = 200


class Entry(NamedTuple):
    """One image's row of the table."""

    label: str = ""
    how: str = ""
    group: str = ""
    others: tuple[str, ...] = ()  # These are the cells of the user's own columns.


NO_ENTRY = Entry()


@dataclass(frozen=True)
class Labels:
    entries: Mapping[str, Entry] = field(default_factory=dict)  # The keys are the images' names.
    classes: tuple[str, ...] = ()  # Their order gives them their number keys.
    other_headings: tuple[str, ...] = ()

    def of(self, name: str) -> Entry:
        return self.entries.get(name, NO_ENTRY)

    def with_labels(self, labels: Mapping[str, tuple[str, str]]) -> "Labels":
        """Each name has a label, and how that was made. A class that is new is added."""
        changed = {
            name: self.of(name)._replace(label=label, how=how)
            for name, (label, how) in labels.items()
        }
        classes = dict.fromkeys([*self.classes, *(label for label, _ in labels.values() if label)])
        return replace(self, entries={**self.entries, **changed}, classes=tuple(classes))

    def with_skipped(self, names: Iterable[str]) -> "Labels":
        """An image that has a label keeps it."""
        return self.with_labels({name: ("", SKIPPED) for name in names if not self.of(name).label})

    def without_labels(self, names: Iterable[str]) -> "Labels":
        return self.with_labels(dict.fromkeys(names, ("", "")))

    def with_groups(self, groups: Mapping[str, str]) -> "Labels":
        """An image that has a group keeps it."""
        added = {
            name: self.of(name)._replace(group=group)
            for name, group in groups.items()
            if not self.of(name).group
        }
        return replace(self, entries={**self.entries, **added})

    def with_class(self, name: str) -> "Labels":
        self._check_is_new(name := class_name(name))
        return replace(self, classes=(*self.classes, name))

    def renamed(self, old: str, new: str) -> "Labels":
        self._check_is_new(new := class_name(new), apart_from=old)
        return self._relabelled(old, new, [new if each == old else each for each in self.classes])

    def merged(self, old: str, into: str) -> "Labels":
        self.check_class(into)
        return self._relabelled(old, into, [c for c in self.classes if c != old or c == into])

    def without_class(self, name: str) -> "Labels":
        self.check_class(name)
        cleared = self.without_labels(self._members(name))
        return replace(cleared, classes=tuple(each for each in self.classes if each != name))

    def check_class(self, name: str) -> None:
        if name not in self.classes:
            raise ValueError(f"there is no class “{printable(name)}”. Make it first.")

    def _members(self, label: str) -> list[str]:
        return [name for name, entry in self.entries.items() if entry.label == label]

    def _relabelled(self, old: str, new: str, classes: list[str]) -> "Labels":
        self.check_class(old)
        moved = self.with_labels({name: (new, self.of(name).how) for name in self._members(old)})
        return replace(moved, classes=tuple(classes))

    def _check_is_new(self, name: str, apart_from: str | None = None) -> None:
        for other in self.classes:
            if other != apart_from and other.casefold() == name.casefold():
                raise ValueError(f"there is a class “{other}” already. Use it, or merge with it.")


def class_name(text: str) -> str:
    """The text as the table will give it back."""
    name = normalize("NFC", text).strip(" \t\r\n\ufeff\u200b").strip()
    if not name or len(name) > _LONGEST_NAME:
        raise ValueError(f"a class needs a name, of up to {_LONGEST_NAME} characters.")
    if printable(name) != name or is_spreadsheet_error(name) or without_guard(name) != name:
        raise ValueError(
            f"a table cannot hold “{printable(name)}” as a label. Choose another name."
        )
    return name
