"""The label table as its user wrote it. A change touches only the cells that it is about.

Rows and columns are added at the end, so that her formulas go on pointing at the same cells.
"""

import posixpath
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from mahavec.datasets.provenance import HOW
from mahavec.labelling.labels import Labels
from mahavec.labelling.object_names import file_name
from mahavec.labelling.verbatim import Dialect, spelled
from mahavec.runtime.text import guarded

IMAGE, LABEL, GROUP = "image", "label", "group"


class StoredRow(NamedTuple):
    cells: Sequence[str]  # As they are spelled.
    image: str = ""
    lone_class: str = ""  # A class without an image has a row too.

    def with_cells(self, texts: Mapping[int, str]) -> "StoredRow":
        cells = [*self.cells, *[""] * (max(texts, default=-1) + 1 - len(self.cells))]
        for index, text in texts.items():
            cells[index] = spelled(text)
        return self._replace(cells=cells)


@dataclass(frozen=True)
class LabelTable:
    start: str  # The way to the images' folder, from where the table's paths count.
    dialect: Dialect = field(default_factory=Dialect)
    labels: Labels = field(default_factory=Labels)  # What the rows say.
    above: Sequence[StoredRow] = ()  # A title, say.
    header: StoredRow = StoredRow(())  # noqa: RUF009
    rows: Sequence[StoredRow] = ()
    roles: Mapping[str, int] = field(default_factory=dict)  # The columns that the page fills in.
    others: Mapping[str, int] = field(default_factory=dict)  # The user's own, by heading.

    @property
    def content(self) -> bytes:
        return self.dialect.content(row.cells for row in (*self.above, self.header, *self.rows))

    def saying(self, labels: Labels) -> "LabelTable":
        table = self._with_columns_for(labels)
        said = self.labels
        new_roles = [role for role in table.roles if role not in self.roles]
        revised = {
            heading: (said.columns.get(heading, {}), cells)
            for heading, cells in labels.columns.items()
            if said.columns.get(heading) != cells
        }
        empty = set(labels.classes) - {entry.label for entry in labels.entries.values()}

        def of_image(row: StoredRow) -> StoredRow:
            old, new = said.of(name := row.image), labels.of(name)
            if old == new and row.cells and not (new_roles or revised):
                return row
            # An image without a group is its own, and other commands want that said.
            ours = {LABEL: new.label, HOW: new.how, GROUP: new.group or file_name(name)}
            is_due = {
                LABEL: old.label != new.label,
                HOW: old.how != new.how,
                GROUP: old.group != new.group or bool(new.label and not (old.label or new.group)),
            }
            texts = {
                table.roles[role]: guarded(text)
                for role, text in ours.items()
                if role in table.roles and (is_due[role] or role in new_roles or not row.cells)
            }
            if not row.cells:
                texts = dict.fromkeys(range(len(table.header.cells)), "") | texts
                texts[table.roles[IMAGE]] = self._path_of(file_name(name))
            for heading, (before, after) in revised.items():
                if before.get(name) != after.get(name):
                    texts[table.others[heading]] = after.get(name, "")
            return row.with_cells(texts)

        def rows() -> Iterator[StoredRow]:
            added = (StoredRow((), name) for name in labels.entries if name not in said.entries)
            for row in (*table.rows, *added):
                if row.image in labels.entries:
                    yield of_image(row)
                elif row.lone_class in empty or not (row.image or row.lone_class):
                    yield row
            listed = {row.lone_class for row in table.rows}
            blank = [""] * len(table.header.cells)
            for name in labels.classes:
                if name in empty and name not in listed:
                    yield StoredRow(blank, "", name).with_cells({table.roles[LABEL]: guarded(name)})

        return replace(table, labels=labels, rows=list(rows()))

    def _with_columns_for(self, labels: Labels) -> "LabelTable":
        table = self
        for heading in self.others.keys() - labels.columns.keys():
            table = table._without_column(heading)
        has_groups = any(entry.group for entry in labels.entries.values())
        roles = [r for r in (IMAGE, LABEL, *[GROUP] * has_groups, HOW) if r not in table.roles]
        others = [heading for heading in labels.columns if heading not in table.others]
        if not roles + others:
            return table
        added = {h: index for index, h in enumerate(roles + others, len(table.header.cells))}
        blanks = dict.fromkeys(added.values(), "")
        return replace(
            table,
            header=table.header.with_cells({index: heading for heading, index in added.items()}),
            rows=[row.with_cells(blanks) if any(row.cells) else row for row in table.rows],
            roles={**table.roles, **{role: added[role] for role in roles}},
            others={**table.others, **{heading: added[heading] for heading in others}},
        )

    def _without_column(self, heading: str) -> "LabelTable":
        gone = self.others[heading]

        def narrowed(row: StoredRow) -> StoredRow:
            return row._replace(cells=[cell for n, cell in enumerate(row.cells) if n != gone])

        def shifted(columns: Mapping[str, int]) -> dict[str, int]:
            return {name: n - (n > gone) for name, n in columns.items() if n != gone}

        return replace(
            self,
            header=narrowed(self.header),
            rows=list(map(narrowed, self.rows)),
            roles=shifted(self.roles),
            others=shifted(self.others),
        )

    def _path_of(self, name: str) -> str:
        """A spreadsheet would run a name such as =1.png, and a reader would strip a space."""
        cell = posixpath.normpath(posixpath.join(self.start, name))
        return f"./{cell}" if guarded(cell) != cell or cell != cell.lstrip() else cell
