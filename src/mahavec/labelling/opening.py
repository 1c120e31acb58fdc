"""From a folder, or a table, to a session. Nothing here reads an image or loads a method."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any

from mahavec.datasets import tables
from mahavec.datasets.channels import has_channel_mark
from mahavec.datasets.columns import NONE
from mahavec.datasets.loading import DataOptions
from mahavec.datasets.table_cells import TableOptions
from mahavec.labelling.label_file import LabelFile, sole_use_of
from mahavec.labelling.label_table import read_labels
from mahavec.labelling.labels import Labels
from mahavec.labelling.listing import list_folder
from mahavec.labelling.session import Session
from mahavec.preprocessing.preprocessor import Preprocessor


@contextmanager
def open_session(
    source: Path,
    output: Path | None,
    data_options: DataOptions,
    settings: Mapping[str, Any],
    seed: int,
) -> Iterator[Session]:
    """`settings` are a classifier's. Only those that say how to read an image are used."""
    start = source if source.is_file() and tables.is_table(source) else None
    options = data_options.table
    if options.labels_by_folders:
        options = options._replace(label_column=None)
    folder = Path(options.image_folder or source.parent if start else source).resolve()
    if not folder.is_dir():
        raise FileNotFoundError(f"{folder} is no folder. Give the folder that holds the images.")
    output = (output or folder / "labels.csv").resolve()
    if output.suffix.lower() != ".csv":
        raise ValueError(f"the labels are CSV, which Excel opens too. Call them {output.stem}.csv.")
    reading = Preprocessor(
        **{each.name: settings[each.name] for each in fields(Preprocessor) if each.name in settings}
    )
    with sole_use_of(output):
        is_other = start is not None and start.resolve() != output
        given = read_labels(start, folder, options) if start and is_other else None
        file = LabelFile(output, folder, TableOptions() if is_other else options)
        data_options = _as_labelled(data_options, file.labels, given or Labels())
        if not (listing := list_folder(folder, reading, data_options)).names:
            reasons = [f"{name}: {text}" for name, text in listing.left_out.items()]
            remedy = " If the table's images lie elsewhere, set `image_folder`." if start else ""
            lines = [f"there are no images to label in {folder}.{remedy}", *reasons[:3]]
            raise ValueError("\n".join(lines))
        session = Session(file, listing, reading, seed)
        session.start_from(given)
        yield session


def _as_labelled(options: DataOptions, *labelled: Labels) -> DataOptions:
    """Where a table has a row for each channel's file, joining them would hide its labels."""
    names = (Path(name).name for labels in labelled for name in labels.entries)
    if options.table.channel_pattern is None and any(map(has_channel_mark, names)):
        return options._replace(table=options.table._replace(channel_pattern=NONE))
    return options
