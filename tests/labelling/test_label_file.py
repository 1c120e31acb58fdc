"""The table holds every action, reads back as it was meant, and loses to nothing in silence."""

import csv
import errno
import os
from contextlib import ExitStack

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import mahavec as mv
from mahavec.datasets.loading import DataOptions
from mahavec.datasets.table_cells import TableOptions
from mahavec.labelling.label_table import read_labels, table_bytes
from mahavec.labelling.labels import Labels, class_name
from mahavec.labelling.opening import open_session
from mahavec.labelling.session import OutdatedError
from tests.specimens import write_specimens
from tests.synthetic import write_image


@pytest.fixture
def images(tmp_path):
    add(folder := tmp_path / "images", "a.png", "b.png", "c.png")
    return folder


def add(folder, *names):
    for name in names:
        write_image(folder / name, np.zeros((4, 4)))


@pytest.fixture
def start():
    """Opens a session, after ending the one before."""
    with ExitStack() as stack:

        def opened(source, output=None, pattern=None, **options):
            stack.close()
            opening = open_session(
                source, output, DataOptions(TableOptions(**options), pattern), {}, 0
            )
            return stack.enter_context(opening)

        yield opened


def change(session, method, *arguments):
    session.act(session.file.revision, lambda now: (method(now.labels, *arguments), "it"))


def label(session, **labels):
    made = {f"{stem}.png": (text, "offered") for stem, text in labels.items()}
    change(session, Labels.with_labels, made)


def rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def labels_of(session):
    return {name: each.label for name, each in session.file.labels.entries.items() if each.label}


def test_every_action_is_in_the_table_and_survives_a_restart(images, start):
    session, table = start(images), images / "labels.csv"
    assert not table.exists()
    label(session, a="zebra", b="ant")
    change(session, Labels.with_class, "empty")
    change(session, Labels.with_skipped, ["a.png", "c.png"])
    change(session, Labels.renamed, "ant", "bee")
    assert rows(table) == [
        ["image", "label", "labelled_how"],
        ["a.png", "zebra", "offered"],
        ["b.png", "bee", "offered"],
        ["", "empty", ""],
        ["c.png", "", "skipped"],
    ]
    assert start(images).file.labels == session.file.labels
    data = mv.load_images(table)
    assert ([path.name for path in data.images], data.labels.tolist()) == (
        ["a.png", "b.png"],
        ["zebra", "bee"],
    )


def test_merging_and_removing_are_undone_step_by_step(images, start):
    session, table, contents = start(images), images / "labels.csv", []
    label(session, a="x", b="y", c="z")
    for step in ((Labels.merged, "x", "y"), (Labels.without_class, "y")):
        contents.append(table.read_bytes())
        change(session, *step)
    assert (labels_of(session), session.file.labels.classes) == ({"c.png": "z"}, ("z",))
    for content in reversed(contents):
        session.undo(session.file.revision)
        assert table.read_bytes() == content


@given(text=st.text(max_size=8) | st.sampled_from(["=1+1", "-x", "007", "NA", 'a,"b";c', "image"]))
def test_any_name_that_is_accepted_reads_back(text, tmp_path_factory):
    folder = tmp_path_factory.mktemp("names")
    try:
        name = class_name(text)
    except ValueError:
        assume(False)
    add(folder, *(files := ["=a.png", " b.png", "sub/c,d;'e.png", "菌.png"]))
    labels = Labels().with_labels(dict.fromkeys(files, (name, "sample")))
    (table := folder / "labels.csv").write_bytes(table_bytes(labels, table, folder))
    assert read_labels(table, folder, TableOptions()) == labels
    assert set(mv.load_images(table).labels) == {name}
    assert not any(cell[1:] and cell[0] in "=@" for row in rows(table) for cell in row)
    assert all((folder / cell).is_file() for cell in pd.read_csv(table)["image"])


@pytest.mark.parametrize("name", ["", " ", "a\nb", "#N/A", "'=a", "X", "a" * 201])
def test_a_name_that_would_not_read_back_or_is_taken_is_refused(name):
    with pytest.raises(ValueError, match=r"needs a name|Choose another|already"):
        Labels().with_class("x").with_class(name)


def test_class_folders_are_a_start_that_can_be_undone(images, start):
    add(images, "oak/1.png", "ash/deep/2.png", "unsorted/3.png")
    session = start(images)
    assert labels_of(session) == {"oak/1.png": "oak", "ash/deep/2.png": "ash"}
    assert "ash, oak were taken as classes" in session.notices[0]
    session.undo(session.file.revision)
    assert labels_of(start(images)) == {}


def test_a_users_table_keeps_its_columns_groups_and_absent_files(images, start):
    text = "My study\n\nFile;Class;Patient;Stain\na;x;p1;HE\nb.png;;p2;PAS\ngone.png;y;p3;HE\n"
    (table := images / "labels.csv").write_text(text)
    session = start(images)
    assert table.read_text() == text
    assert ["gone.png" in session.notices[0], "c.png" in session.notices[1]] == [True, True]
    label(session, c="x")
    assert rows(table) == [
        ["image", "label", "group", "labelled_how", "Stain"],
        ["a.png", "x", "p1", "given", "HE"],
        ["c.png", "x", "c.png", "offered", ""],
        ["gone.png", "y", "p3", "given", "HE"],
        ["b.png", "", "p2", "", "PAS"],
    ]
    assert [copy.read_text() for copy in session.file.results.iterdir()] == [text]


def test_a_workbook_is_a_start_and_is_never_written(images, start):
    book = openpyxl.Workbook()
    for row in (["image", "label", "verdict"], ["a.png", "old", "new"], ["b.png", "old"]):
        book.active.append(row)
    book.save(path := images / "sheet.xlsx")
    content = path.read_bytes()
    label(start(path, label_column="verdict"), b="other")
    session = start(path, label_column="verdict")
    assert labels_of(session) == {"a.png": "new", "b.png": "other"}
    assert ("goes on from" in session.notices[0], path.read_bytes()) == (True, content)
    assert mv.load_images(images / "labels.csv").labels.tolist() == ["new", "other"]


def test_a_table_elsewhere_leads_to_the_images_and_keeps_a_patterns_groups(images, start):
    (table := images.parent / "tables" / "mine.csv").parent.mkdir()
    label(start(images, table, pattern="^."), a="x")
    assert rows(table)[1] == ["../images/a.png", "x", "a", "offered"]
    assert start(images, table).state.groups == ["a", "b", "c"]
    assert sorted(path.name for path in images.iterdir()) == ["a.png", "b.png", "c.png"]


def test_two_labels_for_one_image_are_refused(images, start):
    (images / "labels.csv").write_text("image,label\na.png,x\nb.png,x\na.png,y\n")
    with pytest.raises(ValueError, match=r"rows 2 and 4: a\.png has two labels"):
        start(images)


def test_a_spreadsheets_old_rows_are_taken_told_of_and_undone(images, start):
    session, table = start(images), images / "labels.csv"
    label(session, a="x")
    old = table.read_text()
    label(session, b="y")
    table.write_text(edited := old.replace(",", ";").replace(";x;", ";z;"), "utf-8-sig")
    with pytest.raises(OutdatedError, match="another tab or program"):
        label(session, c="x")
    assert (table.read_text("utf-8-sig"), labels_of(session)) == (edited, {"a.png": "z"})
    assert "changed 1 label in labels.csv, and removed 1" in session.notices[-1]
    assert [len(rows(copy)) for copy in session.file.results.iterdir()] == [3]
    session.undo(session.file.revision)
    assert labels_of(session) == {"a.png": "x", "b.png": "y"}


def test_a_table_that_was_broken_is_left_alone_until_it_is_mended(images, start):
    session, table = start(images), images / "labels.csv"
    label(session, a="x")
    readable = table.read_bytes()
    table.write_bytes(broken := readable + b'b.png,"open\n')
    with pytest.raises(OutdatedError, match="mended first"):
        label(session, c="x")
    assert (table.read_bytes(), "row 3" in session.table_fault) == (broken, True)
    table.write_bytes(readable)
    label(session, c="x")
    assert len(rows(table)) == 3


@pytest.mark.parametrize(("step", "number"), [("fsync", errno.ENOSPC), ("replace", errno.EACCES)])
def test_a_full_disk_or_a_locked_table_changes_nothing(images, start, monkeypatch, step, number):
    def fail(*_):
        raise OSError(number, os.strerror(number))

    label(session := start(images), a="x")
    before = {path: path.read_bytes() for path in images.iterdir()}
    with monkeypatch.context() as patch:
        patch.setattr(*((os, step) if step == "fsync" else (type(images), step)), fail)
        with pytest.raises(OSError, match=r"make room|Close it in other programs"):
            label(session, b="y")
    assert {path: path.read_bytes() for path in images.iterdir()} == before
    label(session, c="z")
    assert labels_of(session) == {"a.png": "x", "c.png": "z"}


def test_a_second_program_is_refused(images, start):
    start(images)
    with (
        pytest.raises(ValueError, match="another 'mahavec label' is writing"),
        open_session(images, None, DataOptions(), {}, 0),
    ):
        pass


def test_the_page_finds_the_classes_and_the_groups_as_training_does(start, tmp_path):
    write_specimens(root := tmp_path / "mice", "mouse{n}/{label}/{k}.png")
    now = start(root).state
    assert now.labels.classes == ("a", "b")
    assert now.groups == [f"mouse{n // 2}" for n in range(12)]
    write_specimens(root := tmp_path / "flat", "{n}{k}.png")
    rows = [f"{n}{k}.png,,L{n}" for n in range(6) for k in range(2)]
    (root / "labels.csv").write_text("\n".join(["image,label,lesion_id", *rows]))
    assert start(root).state.groups == [f"L{n // 2}" for n in range(12)]
    assert not start(root, group_column="none").state.has_groups
