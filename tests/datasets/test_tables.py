import contextlib
import csv
import datetime
import io
import unicodedata
import warnings

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mahavec as mv
from mahavec.datasets.loading import find_images
from tests.damage import damaged

NAMES = ["é 1.png", "2,b.png", "3.png"]
ROWS = [["x/é 1.png", "NA", "Müller"], ["x/2,b.png", "007", "None"], ["x/3.png", 'œ; "€"', "1.0"]]
HEADER = ["image", "label", "group"]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    (folder := tmp_path_factory.mktemp("tables") / "x").mkdir()
    for name in NAMES:
        (folder / name).touch()
    return folder.parent


def as_csv(rows, delimiter=",", ending="\r\n"):
    csv.writer(text := io.StringIO(), delimiter=delimiter, lineterminator=ending).writerows(rows)
    return text.getvalue()


def as_xlsx(rows, change=lambda book: None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    change(book)
    book.save(stream := io.BytesIO())
    return stream.getvalue()


def read(root, content, name="t.csv"):
    (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    data = mv.load_images(root / name)
    return [
        [image.relative_to(root).as_posix(), label, group]
        for image, label, group in zip(data.images, data.labels, data.groups, strict=True)
    ]


@pytest.mark.parametrize("ending", ["\r\n", "\n", "\r"])
@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_every_way_to_save_text(root, encoding, delimiter, ending):
    rows = [["Spores, 2024; final", "", ""], [], HEADER, ROWS[0], ["", "", ""], *ROWS[1:], []]
    guessed = pytest.warns(UserWarning, match="not Unicode")
    with guessed if encoding == "cp1252" else contextlib.nullcontext():
        assert read(root, as_csv(rows, delimiter, ending).encode(encoding)) == ROWS


@pytest.mark.parametrize(
    "header",
    [
        ["File Name", "CLASS", "Patient ID"],
        ["image_path", "category", "specimen"],
        [" Images ", "Class name:", "group_id"],
        ["filename", "Species", "Slide no."],
    ],
)
def test_synonyms(root, header):
    assert read(root, as_csv([header, *ROWS])) == ROWS


def test_a_surer_name_wins_and_a_tie_is_refused(root):
    rows = [[*HEADER, "file", "class"], *([*row, "a", "b"] for row in ROWS)]
    assert read(root, as_csv(rows)) == ROWS
    rows[0][1] = "Category"
    with pytest.raises(ValueError, match=r"could be the label: Category, class. Name just one"):
        read(root, as_csv(rows))


def test_absolute_paths_backslashes_and_padding(root):
    rows = [[str(root / ROWS[0][0]), *ROWS[0][1:]], ["x\\2,b.png", "\xa0007 ", " None"], ROWS[2]]
    assert read(root, as_csv([HEADER, *rows])) == ROWS


def test_a_workbook_shows_its_cells_as_typed(root):
    def change(book):
        book.active["B4"].number_format = "000"
        book.create_sheet("notes", 0).append(["Taken in March"])

    cells = [[7, 12.0], [1.5, datetime.datetime(2024, 3, 1)], [True, "007"]]
    rows = [
        ["Title"],
        [],
        HEADER,
        *([row[0], *rest] for row, rest in zip(ROWS, cells, strict=True)),
    ]
    found = read(root, as_xlsx(rows, change), "t.xlsx")
    assert [row[1:] for row in found] == [["007", "12"], ["1.5", "2024-03-01"], ["TRUE", "007"]]
    assert read(root, as_xlsx([HEADER, *ROWS]), "t.XLSX") == ROWS


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        (
            as_xlsx([["Title"], HEADER, ROWS[0], ["x/3.png", None, "g"]]),
            "t.xlsx",
            "row 4: the label",
        ),
        (as_xlsx([HEADER, *ROWS], lambda b: b.copy_worksheet(b.active)), "t.xlsx", "on 2 sheets"),
        (as_xlsx([HEADER, *ROWS])[:-300], "t.xlsx", "damaged"),
        (b"\xd0\xcf\x11\xe0 old", "t.xls", "Save it as xlsx"),
        (b"\x89PNG\0\0", "t.csv", "not a table in"),
        ('image,label,note\nx/3.png,a,"open\nx/3.png,b,\n', "t.csv", "row 2: a quotation mark"),
        ('image,label\nx/3.png,"a\nx/3.png,b"\n', "t.csv", "row 2: the label runs over"),
        ("image,label\na.png,x\nx/3.png,y\nb.png,z\n", "t.csv", r"row 2: .*\n.*row 4: .*b\.png"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_a_fault_is_named(root, content, name, message):
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        read(root, content, name)


@pytest.mark.parametrize("text", ["Images\n\nfile;class\nx/3.png;\n", "image\nx/3.png"])
def test_a_list_for_predicting_needs_no_labels(root, text):
    (root / "t.csv").write_text(text)
    assert [image.name for image in find_images([root / "t.csv"]).images] == ["3.png"]


LABELS = st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1, max_size=6)


@settings(max_examples=150)
@given(st.lists(LABELS, min_size=1, max_size=4), st.sampled_from(",;\t"))
def test_any_label_comes_back_as_written(root, labels, delimiter):
    labels = [unicodedata.normalize("NFC", label) for label in labels]
    rows = [["x/3.png", label, "g"] for label in labels]
    with warnings.catch_warnings(action="ignore"):
        assert read(root, as_csv([HEADER, *rows], delimiter)) == rows


TEXT = as_csv([HEADER, *ROWS])


@settings(max_examples=400)
@given(
    st.sampled_from([TEXT.encode(), TEXT.encode("utf-16"), as_xlsx([HEADER, *ROWS])]).flatmap(
        damaged
    )
)
def test_a_damaged_table_gives_real_files_or_an_error_that_names_it(root, content):
    try:
        with warnings.catch_warnings(action="ignore"):
            rows = read(root, content)
    except (ValueError, FileNotFoundError) as error:
        assert str(root / "t.csv") in str(error)  # noqa: PT017
    else:
        assert all((root / image).is_file() and label for image, label, _ in rows)
