"""A label table's cells under its header, and the faults found in them."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from mahavec.datasets import columns
from mahavec.datasets.layout import is_level
from mahavec.datasets.provenance import HOW, is_how
from mahavec.datasets.sheets import UNCOMPUTED, Number, Sheets
from mahavec.exceptions import warn
from mahavec.runtime.files import PathLike
from mahavec.runtime.text import some_of, without_guard

# `mahavec predict` writes the first for any model, and `mahavec count` the second.
_OF_PREDICTIONS = ({"unusual", "problem"}, {"unusual", "trained_on"})
# Text files have them in the spreadsheet's language: #N/A, #NV, #VALUE!, #WERT!, #NOM?, Err:502.
_SPREADSHEET_ERROR = re.compile(r"#(N/[ABD]|NV|Н/Д|[¡¿]?[A-ZÀ-ÞА-Я]{3,}(/0)?[!?])|Err:\d{3}")
_MARKED, _UNMARKED = re.compile(r"1(\.0*)?|true", re.I), re.compile(r"(0(\.0*)?|false)?", re.I)


class TableOptions(NamedTuple):
    """The options for a table or a folder, which `load_images` describes."""

    encoding: str | None = None
    image_column: str | None = None
    label_column: str | None = None
    group_column: str | None = None
    image_folder: PathLike | None = None
    channel_pattern: str | None = None
    objects: str | None = None

    @property
    def headings(self) -> dict[str, str]:
        given = {"image": self.image_column, "label": self.label_column, "group": self.group_column}
        return {role: str(heading) for role, heading in given.items() if heading is not None}

    @property
    def labels_by_folders(self) -> bool:
        """Whether the user has said that the labels are a level of the folders, or are absent."""
        return is_level(name := str(self.label_column)) or name == columns.NONE

    def refuse_without_a_table(self) -> None:
        """The folders and the files' origins are columns too."""
        by_folders = self.label_column is None or self.labels_by_folders
        options = self._replace(group_column=None, channel_pattern=None, objects=None)
        options = options._replace(label_column=None if by_folders else "")
        if given := [name for name, value in options._asdict().items() if value is not None]:
            name = "the table's `encoding`" if given[0] == "encoding" else f"`{given[0]}`"
            raise ValueError(f"{name} applies to a label table. Give one, or leave it out.")


class TableCells:
    """A table that is `unfinished` may lack labels and groups, in some rows or in all."""

    def __init__(
        self, path: Path, options: TableOptions, need_labels: bool, unfinished: bool = False
    ) -> None:
        self._unfinished, self._of_objects = unfinished, options.objects is not None
        self.path, self.sheets = path, Sheets(path, options.encoding)
        self._chosen, self._need_labels = options.headings, need_labels
        self.faults: dict[int, str] = {}  # The keys are the rows' numbers.
        self.advice = ""  # What to add to a list of faults.
        required = ["image", "label"] if need_labels else ["image"]
        arguments = (path, self.sheets, required, self._chosen)
        header = columns.find_header(*arguments) or columns.find_header(
            path, self.sheets, ["image"], self._chosen
        )
        if header is None:
            raise ValueError(columns.lack_of_header(*arguments))
        self.headings = [HOW if is_how(cell) else cell for cell in header.cells]
        self.header_number, self.separator = header.number, header.separator
        self.is_predictions = any(set(header.cells) >= own for own in _OF_PREDICTIONS)
        self.is_of_the_page = HOW in self.headings
        self.label_heading = next((header.cells[i] for i in header.columns.get("label", ())), None)
        self.role_columns = {
            role: columns.only_column(role, header, path)
            for role in header.columns
            if need_labels or role != "label"
        }
        # A formula may be filled down beside rows that are otherwise empty.
        self._rows = {
            number: cells
            for number, cells in header.below
            if set(cells) - {"", UNCOMPUTED}
            or any(_cell(cells, i) for i in self.role_columns.values())
        }
        if self.is_of_the_page and not unfinished:
            # The page also lists the classes without an image, and images without a label.
            needed = [index for role, index in self.role_columns.items() if role != "group"]
            self._rows = {n: c for n, c in self._rows.items() if all(_cell(c, i) for i in needed)}
        self._classes: list[int] = []  # The columns of a table that has one for each class.
        if need_labels and "label" not in self.role_columns:
            self._take_columns_as_classes(columns.lack_of_header(*arguments))

    def warn_of_guessed_text(self) -> None:
        if not (encoding := self.sheets.guessed_encoding):
            return
        roles = reversed(self.role_columns.values())  # The labels say more than the files' names.
        used = [*self.class_headings, *(cell for index in roles for cell in self._column(index))]
        if doubtful := [cell for cell in dict.fromkeys(used) if not cell.isascii()]:
            warn(
                f"{self.path} is not Unicode, and was read as {encoding}, which gives: "
                f"{some_of(doubtful)}. If that is not what the table says, set the table's "
                "`encoding`, such as cp1251 or shift_jis, or save it as 'CSV UTF-8'."
            )

    def sound_records(self) -> dict[int, dict[str, str]]:
        """For each row without a fault, the cell of each role."""
        records = {}
        for number, cells in self._rows.items():
            record = {role: _cell(cells, index) for role, index in self.role_columns.items()}
            if self.is_predictions or self.is_of_the_page:
                record = {role: without_guard(text) for role, text in record.items()}
            if not self._need_labels and _has_no_value(record.get("group", "")):
                record.pop("group", None)  # Whoever needs the groups will miss it.
            marked = [self.headings[i] for i in self._classes if _MARKED.fullmatch(_cell(cells, i))]
            if fault := self._fault(f"row {number}", cells, record, marked):
                self.faults[number] = fault
            else:
                records[number] = record | {"label": marked[0]} if marked else record
        for role in ("label", "group"):
            self._spell_numbers_alike(role, records)
        return records

    def heading_of(self, role: str) -> str | None:
        return self.headings[self.role_columns[role]] if role in self.role_columns else None

    @property
    def class_headings(self) -> list[str]:
        """In a table that has a column for each class."""
        return [self.headings[index] for index in self._classes]

    def other_columns(self) -> dict[str, list[str]]:
        return {self.headings[index]: self._column(index) for index in self._unused_columns()}

    def other_cells(self, number: int) -> dict[str, str]:
        """Those of one row, by heading."""
        return {self.headings[i]: _cell(self._rows[number], i) for i in self._unused_columns()}

    def _column(self, index: int) -> list[str]:
        return [_cell(cells, index) for cells in self._rows.values()]

    def _unused_columns(self) -> list[int]:
        used = {*self.role_columns.values(), *self._classes}
        return [i for i, heading in enumerate(self.headings) if heading and i not in used]

    def _take_columns_as_classes(self, refusal: str) -> None:
        """A table without a label column may have a column of 0 and 1 for each class."""

        def is_marks(cells: list[str]) -> bool:
            return any(cells) and all(_MARKED.fullmatch(c) or _UNMARKED.fullmatch(c) for c in cells)

        self._classes = [
            index
            for index in self._unused_columns()
            if is_marks(cells := self._column(index))
            and not columns.split_column({self.headings[index]: cells})
        ]
        if len(self._classes) < 2:
            self._classes = []
            if not self._unfinished:
                raise ValueError(refusal)
            if unused := self.other_columns():
                warn(
                    f"{self.path} has no label column. If one of {some_of(unused)} has labels, "
                    "set `label_column`."
                )
            return
        names = some_of(self.class_headings)
        self.advice = (
            f"\nThe columns {names} were taken as classes, since they hold 0 and 1. If one column "
            f"of {some_of(self.headings, 30)} has the labels, set `label_column`. If an image may "
            "have several or none, set `target` to labels."
        )

    def _fault(
        self, row: str, cells: list[str], record: dict[str, str], marked: list[str]
    ) -> str | None:
        if set(cells[len(self.headings) :]) - {"", UNCOMPUTED}:
            return (
                f"{row} has more cells than the header. Put quotes around any cell that contains "
                "the separator."
            )
        for role, text in record.items():
            if not text and self._must_have(role):
                return f"{row}: the {role} is empty. Fill it in, or remove the row."
            if text == UNCOMPUTED:
                return (
                    f"{row}: the {role} is a formula whose value is not stored. Open the workbook "
                    "in a spreadsheet, and save it again."
                )
            if is_spreadsheet_error(text):
                return f"{row}: the {role} is the spreadsheet's error {text}. Mend or remove it."
            if "\n" in text:
                remedy = (
                    "Take the line break out of its cell"
                    if self.sheets.is_workbook
                    else "Look for a stray quote"
                )
                return f"{row}: the {role} runs over several lines. {remedy}."
        if self._classes and len(marked) != 1 and (marked or not self._unfinished):
            return f"{row} marks {' and '.join(marked) or 'no class'}. Mark exactly one with 1."
        return None

    def _must_have(self, role: str) -> bool:
        if self._unfinished:
            return role == "image" and not self.is_of_the_page
        return (self._need_labels and not self._of_objects) or role == "image"

    def _spell_numbers_alike(self, role: str, records: dict[int, dict[str, str]]) -> None:
        """One number in two formats, as 7 and 007, is one label or group."""
        first, clashes = dict[float, tuple[int, str]](), dict[str, str]()
        for number, record in records.items():
            if isinstance(text := record.get(role), Number):
                row, spelling = first.setdefault(text.value, (number, text))
                if text != spelling:
                    clashes.setdefault(text, f"{spelling} (row {row}) and {text} (row {number})")
                    record[role] = spelling
        if clashes:
            warn(
                f"{self.path}: these are one number in two formats, and count as one {role}: "
                f"{some_of(clashes.values())}. If they differ, format the cells as text."
            )


def is_spreadsheet_error(cell: str) -> bool:
    return bool(_SPREADSHEET_ERROR.fullmatch(cell))


def _has_no_value(cell: str) -> bool:
    return cell == UNCOMPUTED or is_spreadsheet_error(cell)


def _cell(cells: Sequence[str], index: int) -> str:
    return cells[index] if index < len(cells) else ""
