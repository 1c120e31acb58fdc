"""Tables as public sets and spreadsheets really have them."""

import codecs
import re
import zipfile
from pathlib import Path

import openpyxl
import pytest

import mahavec as mv
from mahavec.datasets.loading import find_images
from tests.synthetic import textures, write_image


@pytest.fixture(autouse=True)
def _among_images(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for number, pixels in enumerate(textures(2, shape=(9, 9))[0]):
        write_image(tmp_path / f"a{number}.png", pixels)


def load(content, **options):
    Path("t.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    return mv.load_images("t.csv", **options)


def workbook(*rows, **formats):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cell, number_format in formats.items():
        book.active[cell].number_format = number_format
    book.save("t.xlsx")
    return "t.xlsx"


@pytest.mark.parametrize(
    ("mark", "encoding"),
    [(b"", "utf-8"), (codecs.BOM_UTF16_BE, "utf-16-be"), (b"", "utf-16-le"), (b"", "utf-32")],
)
def test_unicode_needs_no_word(mark, encoding):
    content = mark + "image,label\na0.png,α\na1.png,β\n".encode(encoding)
    assert load(content).labels.tolist() == ["α", "β"]


def test_other_text_is_shown_as_read_and_the_option_mends_it():
    content = "image,label\na0.png,гриб\na1.png,мох\n".encode("cp1251")
    with pytest.warns(UserWarning, match="read as cp1252, which gives: ãðèá, ìîõ.*`encoding`"):
        load(content)
    assert load(content, encoding="cp1251").labels.tolist() == ["гриб", "мох"]
    for wrong in ("utf-8", "klingon"):
        with pytest.raises(ValueError, match=f"as {wrong} .*`encoding`"):
            load(content, encoding=wrong)


def test_a_row_in_another_encoding_is_noticed_unless_its_cell_is_unused():
    with pytest.warns(UserWarning, match="abÃ®mÃ©, abîmé"):
        load("image,label\na0.png,abîmé\n".encode() + "a1.png,abîmé\n".encode("cp1252"))
    assert len(load("image,label,note\na0.png,x,5 µm\n".encode("cp1252"))) == 1


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (["a1.png", "#N/A"], "row 3: the label is the spreadsheet's error #N/A"),
        (["a1.png", "#WERT!"], "row 3: the label is the spreadsheet's error #WERT!"),
        (['="a1"&".png"', '="x"'], "row 3: the image is a formula whose value is not stored"),
        (["a1.png", "=B2"], "row 3: the label is a formula"),
    ],
)
def test_a_cell_without_a_value_is_named(row, message):
    with pytest.raises(ValueError, match=message):
        mv.load_images(workbook(["image", "label"], ["a0.png", "x"], row))


def test_an_error_value_is_no_class_in_text_either():
    with pytest.raises(ValueError, match="row 2: the group is the spreadsheet's error #REF!"):
        load("image,label,group\na0.png,x,#REF!\n")
    assert find_images(["t.csv"]).table["group"] == [""]


def test_formulas_that_are_unused_or_computed_do_no_harm():
    rows = [
        ["image", "label", "area"],
        ["a0.png", "x", "=1/0", "=3"],
        [None, None, "=2"],
        [None, '=""'],
    ]
    with zipfile.ZipFile(workbook(*rows)) as source, zipfile.ZipFile("u.xlsx", "w") as computed:
        for name in source.namelist():  # A spreadsheet marks a formula that gives text.
            computed.writestr(name, re.sub(rb'<c r="B4"', rb'<c r="B4" t="str"', source.read(name)))
    assert mv.load_images("u.xlsx").labels.tolist() == ["x"]


def test_one_number_in_two_formats_is_one_label_and_one_patient():
    rows = [["image", "label", "patient"], ["a0.png", 1, 7], ["a1.png", 1, 7], ["a2.png", 2, 8]]
    with (
        pytest.warns(UserWarning, match=r"one label: 1 \(row 2\) and 1.0 \(row 3\)"),
        pytest.warns(UserWarning, match=r"one group: 007 \(row 2\) and 7 \(row 3\)"),
    ):
        data = mv.load_images(workbook(*rows, B3="0.0", C2="000"))
    assert (data.labels.tolist(), data.groups.tolist()) == (["1", "1", "2"], ["007", "007", "8"])
    with pytest.raises(ValueError, match=r"or zeros: '1' and '1\.0'"):
        load("image,label\na0.png,1\na1.png,1.0\n")


def test_long_numbers_stay_apart():
    ids = [1234567890123456, 1234567890123457]
    data = mv.load_images(workbook(["image", "label", "patient"], *(["a0.png", 1, n] for n in ids)))
    assert data.groups.tolist() == list(map(str, ids))


def test_names_without_extensions():
    Path("a1.png").rename("a1.v2.JPG")
    Path("a0.json").touch()
    text = "image_id,label\na0,0\na1.v2,1\n"
    assert load(text).images.tolist() == [Path("a0.png"), Path("a1.v2.JPG")]
    Path("a0.tif").touch()
    with pytest.raises(ValueError, match=r"row 2: a0 could be a0.png or a0.tif"):
        load(text)


OTHER_NAMES = "Lesions, 2024\nlesion_id;id_code;dx\nL0;a0.png;nv\nL1;a1.png;mel\n"


def test_a_refusal_lists_the_columns_and_options_choose_them():
    with pytest.raises(ValueError, match=r"(?s)are: lesion_id, id_code, dx\..*`image_column`"):
        load(OTHER_NAMES)
    with pytest.raises(ValueError, match=r"(?s)lesion_id, id_code, dx\.\n.* with `label_column`"):
        load(OTHER_NAMES, image_column="id_code")
    with pytest.raises(ValueError, match=r"no column eye.*`group_column` to one of lesion_id"):
        load(OTHER_NAMES, image_column="id_code", label_column="dx", group_column="eye")
    data = load(OTHER_NAMES, image_column="ID code", label_column="dx", group_column="lesion_id")
    assert (data.labels.tolist(), data.groups.tolist()) == (["nv", "mel"], ["L0", "L1"])


def test_a_chosen_column_plays_no_other_role():
    data = load("image,label,group,mouse\na0.png,x,treated,m1\n", label_column="group")
    assert (data.labels.tolist(), data.groups.tolist()) == (["treated"], ["m1"])


def test_the_images_may_lie_elsewhere_and_options_need_a_table():
    Path("lists").mkdir()
    Path("lists/t.csv").write_text("image,label\na0.png,x\n")
    with pytest.raises(FileNotFoundError, match="`image_folder`"):
        mv.load_images("lists/t.csv")
    assert mv.load_images("lists/t.csv", image_folder=".").images.tolist() == [Path("a0.png")]
    with pytest.raises(FileNotFoundError, match="absent, which is no folder"):
        mv.load_images("lists/t.csv", image_folder="absent")
    with pytest.raises(ValueError, match=r"`label_column` applies to a label table"):
        mv.load_images(".", label_column="grade")


def test_a_column_for_each_class():
    text = "filename, rust, healthy\na0.png, 1, 0\na1.png, 0.0, 1.0\n"
    assert load(text).labels.tolist() == ["rust", "healthy"]
    with pytest.raises(ValueError, match=r"(?s)row 4 marks no class.*row 5 marks rust and healthy"):
        load(text + "a2.png, 0, 0\na3.png, 1, 1\n")
    with pytest.raises(
        ValueError, match="male, female may mark the classes, or the label may be dx"
    ):
        load("image,dx,male,female\na0.png,nv,1,0\na1.png,mel,0,1\na2.png,nv,0,1\n")
