"""Which images come from one specimen, by all that the data says or by the user's choice."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mahavec.core.arrays import Array, Indices
from mahavec.datasets.columns import NONE, column_called, specimen_columns
from mahavec.datasets.layout import Columns, is_level, specimen_levels
from mahavec.datasets.origins import FILE, NAMED, ORIGINS, SOURCE
from mahavec.datasets.vocabulary import spelling_key
from mahavec.io.scenes import PATIENT, SERIES, STUDY, WELL
from mahavec.runtime.text import counted, joined, some_of

_CHOICES_NAMED = 12


class Grouping(NamedTuple):
    cells: Sequence[str] = ()  # Each image's group, or empty text. There are none without a source.
    source: str = ""  # In words.
    columns: Sequence[str] = ()
    # Whether nobody said that these are the groups. A column `group`, and a file's scenes, do.
    is_inferred: bool = False

    def names(self, images: Sequence[str]) -> Array:
        """An image of which nothing is known is a group of its own."""
        if not self.cells:
            return np.arange(len(images))
        return np.array([cell or image for cell, image in zip(self.cells, images, strict=True)])

    @property
    def covers_most(self) -> bool:
        return 2 * sum(map(bool, self.cells)) > len(self.cells)

    def notes(self) -> list[str]:
        if not self.cells:
            return []
        count, lacking = counted(len(set(self.cells) - {""}), "group"), self.cells.count("")
        alone = f", and {counted(lacking, 'image')} in none" if lacking else ""
        return [f"The groups come from {self.source}: {count}{alone}. `group_column` sets others."]


def infer_groups(metadata: Columns, headings: Sequence[str], labels: Sequence[str]) -> Grouping:
    """Images are one group if any of the columns joins them. `headings` are a table's own."""
    of_table = {name: metadata[name] for name in headings}
    of_files = {name: cells for name, cells in metadata.items() if name not in headings}
    sure, unsure = specimen_columns(of_table, labels)
    clues = {name: of_table[name] for name in sure or unsure}
    clues |= {name: of_files[name] for name in (PATIENT, SOURCE) if name in of_files}
    if not sure:  # Otherwise the table has said what a specimen is.
        clues |= {name: of_files[name] for name in specimen_levels(of_files, labels)}
        clues |= dict(_lesser_origins(of_files))
    clues = {name: cells for name, cells in clues.items() if any(cells)}
    if plate := column_called("plate", of_table):  # Every plate has a well A1.
        for name in filter(None, [column_called(WELL, clues)]):
            clues[name] = list(map("/".join, zip(of_table[plate], clues[name], strict=True)))
    if not clues:
        return Grouping()
    is_said = len(clues) == 1 and (FILE in clues or bool(column_called("group", clues)))
    source = joined(_in_words(name, metadata[name], name in headings) for name in clues)
    return Grouping(join_groups(list(clues.values())), source, list(clues), not is_said)


def _lesser_origins(columns: Columns) -> Iterator[tuple[str, list[str]]]:
    """Each counts only for the images that have nothing surer."""
    surer = {STUDY: PATIENT, SERIES: PATIENT, WELL: "", FILE: WELL, NAMED: FILE}
    for name, other in surer.items():
        cells = columns.get(name, [])
        if name == STUDY and len(set(cells)) == 1:  # An anonymiser may give all files one.
            continue
        if other in columns and cells:
            cells = [
                "" if known else cell for cell, known in zip(cells, columns[other], strict=True)
            ]
        yield name, cells


def groups_in_column(wanted: str, metadata: Columns, headings: Sequence[str]) -> Grouping:
    if name := column_called(wanted, metadata):
        source = _in_words(name, metadata[name], name in headings)
        return Grouping(join_groups([metadata[name]]), source, [name])
    if wanted.casefold() == NONE:
        return Grouping()
    raise ValueError(f"The data has no column {wanted}. {choices_of_groups(metadata)}")


def is_outside_the_table(column: str) -> bool:
    return column.casefold() == NONE or is_level(column) or bool(column_called(column, ORIGINS))


def groups_in_paths(paths: Sequence[Path], pattern: str) -> Grouping:
    """A pattern with a slash, or one that no file's name fits, is searched for in the paths."""
    try:
        search = re.compile(pattern).search
    except re.error as error:
        raise ValueError(f"`group_pattern` {pattern} is no regular expression: {error}.") from None
    texts, noun = [path.name for path in paths], "name"
    if "/" in pattern or not any(map(search, texts)):
        texts, noun = [path.as_posix() for path in paths], "path"
    groups = []
    for text in texts:
        found = search(text)
        if not (group := found and "/".join(filter(None, found.groups() or [found[0]]))):
            raise ValueError(
                f"The group pattern {pattern} finds nothing in the {noun} of {text}.\n"
                f"It must find a group in every {noun}, as ^[^_]+ finds p07 in p07_3.png."
            )
        groups.append(group)
    return Grouping(join_groups([groups]), f"the pattern {pattern} in the files' {noun}s")


def choices_of_groups(metadata: Mapping[str, Any], labels: Sequence[str] = ()) -> str:
    counts = {name: len(set(c) - {""}) for name, c in metadata.items() if list(c) != list(labels)}
    listed = [f"{name} ({counted(n, 'group')})" for name, n in counts.items() if n]
    columns = f"to one of {some_of(listed, _CHOICES_NAMED)}; or " if listed else ""
    return (
        f"Set `group_column` {columns}to none, if each image is a specimen of its own. "
        "`group_pattern` finds the groups in the paths."
    )


def _in_words(name: str, cells: Sequence[str], is_of_table: bool) -> str:
    if is_of_table:
        return f"the column {name}"
    if is_level(name):
        return f"the folders {some_of(dict.fromkeys(filter(None, cells)), 2)} ({name})"
    return ORIGINS.get(name, name)


def join_groups(clues: Sequence[Sequence[str]]) -> list[str]:
    """Each group is named by the widest clue that it has. `P07` and `p07` are one specimen."""
    pairs = []
    for cells in clues:
        firsts: dict[str, int] = {}
        keys = {cell: spelling_key(cell) for cell in set(cells)}
        pairs += [(n, firsts.setdefault(keys[cell], n)) for n, cell in enumerate(cells) if cell]
    numbers, names = components(pairs, len(clues[0])).tolist(), dict[int, str]()
    for cells in sorted(clues, key=lambda cells: len(set(cells))):
        for number, cell in zip(numbers, cells, strict=True):
            if cell:
                names.setdefault(number, cell)
    return [names.get(number, "") for number in numbers]


def components(pairs: Any, count: int) -> Indices:
    """Number `count` things so that those which some chain of pairs links have one number."""
    from scipy import sparse  # Slow to import.

    first, second = np.array(pairs, np.int64).reshape(-1, 2).T
    links = sparse.csr_array((np.ones(len(first)), (first, second)), shape=(count, count))
    return np.asarray(sparse.csgraph.connected_components(links, directed=False)[1], np.int64)
