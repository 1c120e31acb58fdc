"""The table holds every action, reads back as it was meant, and loses to nothing in silence."""

import csv
import errno
import io
import os
import shutil
import subprocess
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
from mahavec.labelling.jobs import OutdatedError
from mahavec.labelling.labels import Labels, class_name
from mahavec.labelling.notices import notices
from mahavec.labelling.opening import open_session
from mahavec.labelling.session import Outcome
from mahavec.labelling.table_reading import new_table, read_label_table
from mahavec.labelling.verbatim import Dialect
from mahavec.web.actions import Revert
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
    session.act("tab", lambda now, _: Outcome(method(now.labels, *arguments), "did it"))


def undo(session, step=None):
    step = session.file.history.to_undo("tab") if step is None else step
    session.act("tab", Revert(do="undo", step=step).apply)


def said(session):
    session.look_at_files()
    return " ".join(notice.text for notice in notices(session))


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
    change(session, Labels.with_class, "empty", "1")
    change(session, Labels.with_skipped, ["c.png"])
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
    assert (labels_of(session), [*session.file.labels.classes]) == ({"c.png": "z"}, ["z"])
    for content in reversed(contents):
        undo(start(images))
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
    (table := folder / "labels.csv").write_bytes(new_table(table, folder).saying(labels).content)
    assert read_label_table(table, folder, TableOptions()).labels.entries == labels.entries
    assert set(mv.load_images(table).labels) == {name}
    assert not any(cell[1:] and cell[0] in "=@" for row in rows(table) for cell in row)
    assert all((folder / cell).is_file() for cell in pd.read_csv(table)["image"])


@pytest.mark.parametrize("name", ["", " ", "a\nb", "#N/A", "'=a", "X", "a" * 201])
def test_a_name_that_would_not_read_back_or_is_taken_is_refused(name):
    with pytest.raises(ValueError, match=r"needs a name|Choose another|already"):
        Labels().with_class("x", "1").with_class(name, "2")


def test_class_folders_are_a_start_that_cannot_be_undone(images, start):
    add(images, "oak/1.png", "ash/deep/2.png", "unsorted/3.png")
    session = start(images)
    assert labels_of(session) == {"oak/1.png": "oak", "ash/deep/2.png": "ash"}
    assert "ash, oak were taken as classes" in said(session)
    assert session.file.history.to_undo("tab") is None
    with pytest.raises(ValueError, match="cannot be undone"):
        undo(session, 0)


def test_a_users_table_keeps_its_title_columns_cells_and_order(images, start):
    text = (
        'My study\n\nFile;Class;Patient;Note\ngone.png;y;p3; - see book\na;x;p1;"=LEN(A4)"\n'
        'b.png;;p2;"-0,5\n""or so"""\n'
    )
    (table := images / "labels.csv").write_text(text)
    session = start(images)
    assert table.read_text() == text
    assert ["(c.png)" in said(session), "lacks: gone.png" in said(session)] == [True, True]
    label(session, b="=z", c="x")
    assert table.read_bytes().decode() == (
        "My study\n\nFile;Class;Patient;Note;labelled_how\ngone.png;y;p3; - see book;given\n"
        'a;x;p1;"=LEN(A4)";given\nb.png;\'=z;p2;"-0,5\n""or so""";offered\n'
        "c.png;x;c.png;;offered\n"
    )
    assert start(images).file.labels == session.file.labels


@given(text=st.text('a ";,\r\n', max_size=24))
def test_cells_are_split_as_the_module_csv_splits_them(text):
    text = f'{text}"\n' if text.count('"') % 2 else text

    def parsed(part):
        lines = io.StringIO(part, newline=None)
        return [row or [""] for row in csv.reader(lines, delimiter=";", skipinitialspace=True)]

    expected = parsed(text)
    assume(parsed(f"{text}\nend")[-1] == ["end"])  # Every quote is closed.
    found = [[(parsed(c) or [[""]])[0][0] for c in row] for row in Dialect(";").rows(text)]
    assert found == expected


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1251", "utf-16"])
def test_a_table_in_any_encoding_comes_back_as_excel_reads_it(images, start, encoding):
    (table := images / "labels.csv").write_bytes("image\tlabel\r\na.png\tдуб\r\n".encode(encoding))
    label(start(images, encoding=encoding), b="菌")
    assert table.read_bytes().startswith("image\tlabel\t".encode("utf-8-sig"))
    assert labels_of(start(images, encoding=encoding)) == {"a.png": "дуб", "b.png": "菌"}


def test_the_chosen_columns_hold_after_a_restart_without_the_options(images, start):
    (table := images / "labels.csv").write_text("Foto,label,verdict\na.png,old,new\n")
    label(start(images, image_column="Foto", label_column="verdict"), b="x")
    label(start(images), c="y")
    assert [row[:3] for row in rows(table)] == [
        ["Foto", "label", "verdict"],
        ["a.png", "old", "new"],
        ["b.png", "", "x"],
        ["c.png", "", "y"],
    ]


def test_a_table_of_the_last_release_opens_whole_under_the_same_command(images, start):
    (images / "labels.csv").write_bytes(
        b"image,label,group,labelled_how,former label\r\nb.png,'=z,p1,sample,old\r\n"
        b",empty,,,\r\na.png,ant,p2,accepted,\r\nc.png,,c.png,skipped,\r\n"
    )
    labels = start(images, label_column="verdict", group_column="Patient").file.labels
    assert dict(labels.entries) == {
        "b.png": ("=z", "sample", "p1"),
        "a.png": ("ant", "accepted", "p2"),
        "c.png": ("", "skipped", ""),
    }
    slots = {name: identity.slot for name, identity in labels.classes.items()}
    assert slots == {"=z": 0, "empty": 1, "ant": 2}
    assert labels.columns == {"former label": {"b.png": "old"}}


@pytest.mark.desktop
def test_a_round_trip_through_libreoffice(images, start, tmp_path):
    if not (office := shutil.which("soffice")):
        pytest.skip("LibreOffice is not installed (Debian: libreoffice-calc)")
    (table := images / "labels.csv").write_text("image;label;mine\nb.png;ä;=LEN(A2)\n", "utf-8")
    session = start(images)
    label(session, a="=1+1", c='x; "y"')
    change(session, Labels.with_class, "empty", "1")
    before, options = session.file.labels, "Text - txt - csv (StarCalc):59,34,76"
    line = [office, f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}", "--headless"]
    line += [f"--infilter={options}", "--convert-to", f"csv:{options}", "--outdir", tmp_path, table]
    subprocess.run(line, check=True, capture_output=True)
    shutil.copy(tmp_path / "labels.csv", table)
    assert "changed 1 cell (b.png)." in said(session)
    after = session.file.labels
    assert (after.entries, after.classes) == (before.entries, before.classes)
    assert after.columns == {"mine": {"b.png": "5"}}  # Her formula ran, on its own row.


def test_a_workbook_is_a_start_and_is_never_written(images, start):
    book = openpyxl.Workbook()
    for row in (["image", "label", "verdict"], ["a.png", "-A1", "new"], ["b.png", "old"]):
        book.active.append(row)
    book.save(path := images / "sheet.xlsx")
    content = path.read_bytes()
    label(start(path, label_column="verdict"), b="other")
    session = start(path, label_column="verdict")
    assert labels_of(session) == {"a.png": "new", "b.png": "other"}
    assert ("goes on from" in said(session), path.read_bytes()) == (True, content)
    assert mv.load_images(images / "labels.csv").labels.tolist() == ["new", "other"]
    assert rows(images / "labels.csv")[1] == ["a.png", "new", "given", "'-A1"]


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
    text = said(session)
    assert (table.read_text("utf-8-sig"), labels_of(session)) == (edited, {"a.png": "z"})
    assert all(part in text for part in ("changed 1 class (x)", "removed 1 label (b.png)"))
    undo(session, notices(session)[0].step)
    assert labels_of(session) == {"a.png": "x", "b.png": "y"}
    assert ("another program" in said(session), ";y;" in table.read_text()) == (False, True)


def test_a_table_that_vanishes_while_it_is_saved_loses_nothing(images, start):
    session, table = start(images), images / "labels.csv"
    label(session, a="x", b="y")
    before, aside = session.file.labels, table.rename(images / "aside")
    assert "removed 2 labels" in said(session)
    aside.rename(table)
    assert ("another program" in said(session), session.file.labels) == (False, before)


def test_undoing_a_renaming_never_merges_two_classes(images, start):
    label(session := start(images), a="x")
    change(session, Labels.renamed, "x", "y")
    label(session, b="x")
    with pytest.raises(ValueError, match="Another class is now called “x”"):
        undo(session, 1)


def test_a_history_that_was_cut_short_deleted_or_damaged(images, start):
    label(session := start(images), a="x")
    (path := session.file.history.path).write_bytes(path.read_bytes() + b'{"author": "ta')
    label(session := start(images), b="x")
    shutil.rmtree(path.parent)
    label(session, c="x")
    assert len(start(images).file.history.steps) == 3
    path.write_bytes(b"[]\n" + path.read_bytes())
    with pytest.raises(ValueError, match="line 1: the labels' history is damaged"):
        start(images)


def test_a_table_that_was_broken_is_left_alone_until_it_is_mended(images, start):
    session, table = start(images), images / "labels.csv"
    label(session, a="x")
    readable = table.read_bytes()
    table.write_bytes(broken := readable + b'b.png,"open\n')
    with pytest.raises(OutdatedError, match="mended first"):
        label(session, c="x")
    assert (table.read_bytes(), "row 3" in session.fault) == (broken, True)
    table.write_bytes(readable)
    label(session, c="x")
    assert len(rows(table)) == 3


@pytest.mark.parametrize(("step", "number"), [("fsync", errno.ENOSPC), ("replace", errno.EACCES)])
def test_a_full_disk_or_a_locked_table_changes_nothing(images, start, monkeypatch, step, number):
    def fail(*_):
        raise OSError(number, os.strerror(number))

    label(session := start(images), a="x")
    before = {path: path.read_bytes() for path in images.rglob("*.*")}
    with monkeypatch.context() as patch:
        patch.setattr(*((os, step) if step == "fsync" else (type(images), step)), fail)
        with pytest.raises(OSError, match=r"make room|Close it in other programs"):
            label(session, b="y")
    assert {path: path.read_bytes() for path in images.rglob("*.*")} == before
    label(session, c="z")
    assert labels_of(session) == {"a.png": "x", "c.png": "z"}


def test_a_second_program_is_refused(images, start):
    start(images)
    with (
        pytest.raises(ValueError, match="Another 'mahavec label' is writing"),
        open_session(images, None, DataOptions(), {}, 0),
    ):
        pass


def test_the_page_finds_the_classes_and_the_groups_as_training_does(start, tmp_path):
    write_specimens(root := tmp_path / "mice", "mouse{n}/{label}/{k}.png")
    now = start(root).state
    assert [*now.labels.classes] == ["a", "b"]
    assert now.groups == [f"mouse{n // 2}" for n in range(12)]
    write_specimens(root := tmp_path / "flat", "{n}{k}.png")
    rows = [f"{n}{k}.png,,L{n}" for n in range(6) for k in range(2)]
    (root / "labels.csv").write_text("\n".join(["image,label,lesion_id", *rows]))
    assert start(root).state.groups == [f"L{n // 2}" for n in range(12)]
    assert not start(root, group_column="none").state.has_groups
