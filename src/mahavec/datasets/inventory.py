"""Images in one table with all that is known of them, on their way to a `Dataset`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from mahavec.datasets.columns import restates, specimen_columns, split_column
from mahavec.datasets.grouping import (
    Grouping,
    groups_in_column,
    groups_in_paths,
    infer_groups,
    join_groups,
)
from mahavec.datasets.layout import (
    SPLIT,
    Columns,
    folders_of,
    is_level,
    levels_of,
    paths_from_common_folder,
    split_of,
)
from mahavec.datasets.origins import are_of_one_file, origins_of, path_of
from mahavec.datasets.provenance import HOW
from mahavec.datasets.vocabulary import TEST, TRAIN, VALIDATION
from mahavec.io.objects import are_objects
from mahavec.runtime.text import counted, joined, some_of

ALL = "all"
SPLITS = (TRAIN, VALIDATION, TEST, ALL)
_COLUMNS_NAMED = 12


@dataclass(frozen=True, eq=False)
class Inventory:
    images: list[Any]
    labels: list[str]  # An image without a label has empty text.
    paths: list[Path]  # From the set's own folder.
    table: Columns = field(default_factory=dict)  # Less the images and the labels.
    folders: Columns = field(default_factory=dict)
    notes: tuple[str, ...] = ()  # How it was read.
    omissions: tuple[str, ...] = ()  # Those of the notes that say what was left out.
    masks: tuple[Path, ...] = ()  # Those that lay among a folder's images.
    label_names: tuple[str, ...] = ()  # Of several labels, also those that no image has.

    @classmethod
    def of(cls, images: Sequence[Any], labels: Sequence[str], **more: Any) -> "Inventory":
        """For images that come as a list, from any folders."""
        paths = paths_from_common_folder(list(map(path_of, images)))
        above = list(map(folders_of, paths))
        folders = levels_of(above, labels) | split_of(above, labels)
        return cls(list(images), list(labels), paths, folders=folders, **more)

    @cached_property
    def metadata(self) -> Columns:
        of_files = self.folders | origins_of(self.images)
        return self.table | {name: c for name, c in of_files.items() if name not in self.table}

    def take(self, rows: Iterable[int]) -> "Inventory":
        rows = list(rows)

        def some(cells: Sequence[Any]) -> list[Any]:
            return [cells[row] for row in rows]

        return replace(
            self,
            images=some(self.images),
            labels=some(self.labels),
            paths=some(self.paths),
            table={name: some(cells) for name, cells in self.table.items()},
            folders={name: some(cells) for name, cells in self.folders.items()},
        )

    def noting(self, note: str) -> "Inventory":
        return replace(self, notes=(*self.notes, note))

    def omitting(self, *omissions: str) -> "Inventory":
        """Each says which images are left out, and why."""
        return replace(self, notes=self.notes + omissions, omissions=self.omissions + omissions)

    def only(self, is_kept: Iterable[bool], *omissions: str) -> "Inventory":
        return self.take(row for row, kept in enumerate(is_kept) if kept).omitting(*omissions)

    def of_split(self, wanted: str | None, defaults: Sequence[str]) -> "Inventory":
        """The rows of the split that is wanted, or else of the first of `defaults` that has any."""
        if wanted not in (*SPLITS, None):
            raise ValueError(f"split must be one of {', '.join(SPLITS)}; got {wanted!r}.")
        name, cells = self._split
        for split in [wanted] if wanted else defaults:
            is_kept = [split in (ALL, cell or TRAIN) for cell in cells or [""] * len(self.images)]
            if all(is_kept):
                return self
            if any(is_kept):
                others = joined(sorted({cell or TRAIN for cell in cells} - {split}))
                return self.only(
                    is_kept,
                    f"Only the split {split} is used ({counted(sum(is_kept), 'image')}), and not "
                    f"{others} ({is_kept.count(False):,}), by {name}. `split` chooses another.",
                )
        found = f"{name} has only {joined(sorted(set(cells)))}" if cells else "the data has none"
        raise ValueError(
            f"No image is in the split {wanted or defaults[0]}: {found}. To use every image, set "
            "`split` to all."
        )

    @cached_property
    def _split(self) -> tuple[str, list[str]]:
        if found := split_column(self.table):
            return f"the column {found[0]}", found[1]
        return "the folders", self.folders.get(SPLIT, [])

    @property
    def other_headings(self) -> list[str]:
        """The table's columns that are neither the split nor the labelling page's own."""
        split, _ = split_column(self.table) or ("", [])
        return [name for name in self.table if name not in (split, HOW)]

    def id_columns(self) -> list[str]:
        columns = {name: self.table[name] for name in self.other_headings}
        return [name for kind in specimen_columns(columns, self.labels) for name in kind]

    def grouping(self, column: str | None = None, pattern: str | None = None) -> Grouping:
        if column is not None and pattern is not None:
            raise ValueError("Give `group_column` or `group_pattern`, not both.")
        if pattern is not None:
            return groups_in_paths(self.paths, pattern)
        if column is None:
            found = infer_groups(self.metadata, self.other_headings, self.labels)
        else:
            found = groups_in_column(str(column), self.metadata, list(self.table))
        if not found.cells or not are_objects(self.images) or are_of_one_file(self.images):
            return found
        # The objects of a field stay together, also where a column has gaps or divides them.
        fields = [str(path_of(image)) for image in self.images]
        return found._replace(cells=join_groups([found.cells, fields]))

    def ignored(self, grouping: Grouping) -> list[str]:
        """A note on the columns and the folders that give neither the labels nor the groups."""
        columns = [name for name in self.other_headings if name not in grouping.columns]
        parts = [f"the column{'s' * (len(columns) > 1)} {some_of(columns, _COLUMNS_NAMED)}"]
        parts *= bool(columns)
        for name, cells in self.folders.items():
            names = dict.fromkeys(c for c, own in zip(cells, self.labels, strict=True) if c != own)
            if (
                is_level(name)
                and name not in grouping.columns
                and any(names)
                and not restates(cells, self.labels)
            ):
                parts.append(f"the folders {some_of(filter(None, names), 2)} ({name})")
        return [f"The model does not learn from {'; '.join(parts)}."] if parts else []
