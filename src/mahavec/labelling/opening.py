"""From a folder, or a table, to a session. Nothing here reads an image or loads a method."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any

from mahavec.datasets import tables
from mahavec.datasets.channels import has_channel_mark
from mahavec.datasets.columns import NONE
from mahavec.datasets.fields import check_pattern
from mahavec.datasets.loading import DataOptions
from mahavec.datasets.places import TABLE
from mahavec.datasets.provenance import GIVEN
from mahavec.datasets.table_cells import TableOptions
from mahavec.labelling.history import START
from mahavec.labelling.label_file import LabelFile, sole_use_of
from mahavec.labelling.labels import Labels, class_name
from mahavec.labelling.listing import list_folder
from mahavec.labelling.session import Outcome, Session
from mahavec.labelling.table_reading import read_to_start_from
from mahavec.preprocessing.preprocessor import Preprocessor
from mahavec.runtime.text import some_of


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
    output = _output(output, folder, start if options.objects == TABLE else None)
    reading = reading_of(settings)
    if options.objects is not None:
        check_pattern(options.objects)
    with sole_use_of(output):
        is_other = start is not None and start.resolve() != output
        given, separator = (
            read_to_start_from(start, folder, options) if start and is_other else (None, ",")
        )
        file = LabelFile(
            output,
            folder,
            TableOptions(objects=options.objects) if is_other else options,
            separator,
        )
        data_options = _as_labelled(data_options, file.labels, given or Labels())
        lists_objects = options.objects is not None and is_other
        if not (
            listing := list_folder(folder, reading, data_options, start if lists_objects else None)
        ).names:
            reasons = [f"{name}: {text}" for name, text in listing.left_out.items()]
            remedy = " If the table's images lie elsewhere, set `image_folder`." if start else ""
            lines = [f"There are no images to label in {folder}.{remedy}", *reasons[:3]]
            raise ValueError("\n".join(lines))
        session = Session(file, listing, reading, seed)
        _start(session, given)
        yield session


def reading_of(settings: Mapping[str, Any]) -> Preprocessor:
    names = (each.name for each in fields(Preprocessor))
    return Preprocessor(**{name: settings[name] for name in names if name in settings})


def _output(given: Path | None, folder: Path, of_objects: Path | None) -> Path:
    """A table that gives the objects is never written."""
    defaults = [folder / "labels.csv", folder / "object-labels.csv"]
    for output in map(Path.resolve, [given] if given else defaults):
        if output.suffix.lower() != ".csv":
            raise ValueError(
                f"The labels are CSV, which Excel opens too. Call them {output.stem}.csv."
            )
        if not of_objects or output != of_objects.resolve():
            return output
    raise ValueError(f"{of_objects} gives the objects. Choose another file for their labels.")


def _start(session: Session, given: Labels | None) -> None:
    """Without a table of its own yet, take the labels given, or else the class folders."""
    file, folders = session.file, session.state.listing.labels
    if given is not None and file.exists and session.state.listing.table is None:
        session.remarks["start"] = [
            f"The page goes on from {file.path}, and not from the table given."
        ]
    elif given is not None and not file.exists:
        session.act(START, lambda *_: Outcome(given, "took the labels of the table given"))
    elif folders and not file.exists:
        taken = Labels().with_labels({n: (class_name(top), GIVEN) for n, top in folders.items()})
        session.act(START, lambda *_: Outcome(taken, "took the folders as classes"))
        session.remarks["start"] = [
            f"The folders {some_of(taken.classes)} were taken as classes. If one is no class, "
            "remove it in its menu."
        ]


def _as_labelled(options: DataOptions, *labelled: Labels) -> DataOptions:
    """Where a table has a row for each channel's file, joining them would hide its labels."""
    names = (Path(name).name for labels in labelled for name in labels.entries)
    is_free = options.table.channel_pattern is None and options.table.objects is None
    if is_free and any(map(has_channel_mark, names)):
        return options._replace(table=options.table._replace(channel_pattern=NONE))
    return options
