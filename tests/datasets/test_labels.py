"""Which column or folder is the label, which images train, and which files are no images."""

import json
from pathlib import Path

import numpy as np
import pytest

import mahavec as mv
from tests.specimens import write_files, write_specimens
from tests.synthetic import write_image

QUICK = ("--method", "EucFV:words=2,calibrate=false")


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def table(header, *rows, **options):
    write_files(Path(), *(f"{n}.png" for n in range(len(rows))))
    lines = [f"image,{header}", *(f"{n}.png,{row}" for n, row in enumerate(rows))]
    Path("t.csv").write_text("\n".join(lines))
    return mv.load_images("t.csv", **options)


def names(data):
    return [image.as_posix() for image in data.images]


def tree(tops, subfolders):
    return write_files(
        Path("d"), *(f"{a}/{b}/{k}.png" for a in tops for b in subfolders for k in "12")
    )


@pytest.mark.parametrize(
    ("tops", "subfolders", "classes"),
    [
        (["patient1", "patient2"], ["0", "1"], ["0", "1"]),
        (["9000", "9001", "9002"], ["stroma", "tumour"], ["stroma", "tumour"]),
        (["monday", "tuesday"], ["NG", "OK"], ["NG", "OK"]),
        (["stroma", "tumour"], ["p1", "p2", "p3"], ["stroma", "tumour"]),
        (["grade1", "grade2"], ["mouse1", "mouse2"], ["grade1", "grade2"]),
    ],
)
def test_the_names_tell_classes_from_specimens(tops, subfolders, classes):
    data = mv.load_images(tree(tops, subfolders))
    assert sorted(set(data.labels)) == classes
    assert sorted(set(data.groups)) == (subfolders if classes == tops else tops)


def test_where_they_do_not_the_choice_is_asked_for():
    with pytest.raises(ValueError, match=r"(?s)hold the same subfolders \(0, 1\).*folder2"):
        mv.load_images(tree(["9000", "9001", "9002"], "01"))
    data = mv.load_images("d", label_column="folder2")
    assert (set(data.labels), set(data.groups)) == ({"0", "1"}, {"9000", "9001", "9002"})
    with pytest.raises(ValueError, match=r"no folder3.*folder1, folder2"):
        mv.load_images("d", label_column="folder3")


def test_a_class_may_have_the_name_of_a_container():
    data = mv.load_images(write_files(Path("d"), "raw/x/1.png", "cooked/y/1.png", "images/2.png"))
    assert data.labels.tolist() == ["cooked", "images", "raw"]


def test_a_doubt_about_the_label_is_refused_and_the_columns_are_said():
    rows = ["1,round", "2,round", "1,flat", "2,flat"]
    for header in ("grade,type", "gleason,type", "grade,species"):
        with pytest.raises(ValueError, match=r"label may be the column .* or .*`label_column`"):
            table(header, *rows)
    assert table("grade,type", *rows, label_column="grade").notes == [
        "In t.csv, the images are the column image, and the labels the column grade.",
        "The model does not learn from the column type.",
    ]
    assert table("grade,label", *rows).notes[1] == "The model does not learn from the column grade."
    assert set(table("scanner,type", *rows).labels) == {"round", "flat"}
    assert set(table("class_id,category", "0,x", "1,y", "0,x").labels) == {"x", "y"}


@pytest.mark.parametrize(
    "cell", ['"{""choices"": [""crack"", ""dent""]}"', "\"['crack', 'dent']\"", "crack;dent"]
)
def test_several_labels_are_named_as_such(cell):
    with pytest.raises(ValueError, match=r"2\.png has several labels \(crack, dent\)"):
        table("label", "crack", "dent", cell)


def test_a_list_of_one_label_is_that_label_and_a_comma_may_be_part_of_a_name():
    data = table("label", "['crack']", "crack", '"crack, deep"', "[1]")
    assert data.labels.tolist() == ["crack", "crack", "crack, deep", "[1]"]


def test_unlabeled_is_no_class_unless_it_is_a_control():
    with pytest.warns(mv.MahavecWarning, match="1 image left out, since Unlabeled is no label"):
        assert table("Unlabeled,a,b", "1,0,0", "0,1,0", "0,0,1").labels.tolist() == ["a", "b"]
    assert len(table("label", "unlabeled", "labeled", "dead")) == 3
    assert len(table("label", "unlabeled", "GFP")) == 2


@pytest.mark.parametrize(
    ("heading", "cells"),
    [
        ("split", ("train", "test")),
        ("Set", ("", "Testing")),
        ("use", ("TRAIN", "test")),
        ("is_train", ("1", "0")),
    ],
)
def test_test_rows_do_not_train(heading, cells):
    rows = [f"{label},{cell}" for cell in cells for label in "ab"]
    with pytest.warns(mv.MahavecWarning, match=rf"not test \(2\), by the column {heading}"):
        assert names(table(f"label,{heading}", *rows)) == ["0.png", "1.png"]
    assert names(mv.load_images("t.csv", split="test")) == ["2.png", "3.png"]
    assert len(mv.load_images("t.csv", split="all")) == 4
    with pytest.raises(ValueError, match="No image is in the split val"):
        mv.load_images("t.csv", split="val")


def test_the_commands_keep_to_their_splits(run):
    splits = ["train"] * 8 + ["val"] * 2 + ["test"] * 4
    table("label,split", *(f"{'ab'[n % 2]},{s}" for n, s in enumerate(splits)), split="all")
    for line, rows in (
        (["train", "t.csv", "-o", "m", *QUICK], range(8)),
        (["evaluate", "t.csv", "--folds", 2, *QUICK], range(8)),
        (["score", "m", "t.csv"], range(10, 14)),
        (["score", "m", "t.csv", "--split", "val"], range(8, 10)),
    ):
        assert "by the column split" in run(*line, "--json", "j").stderr
        found = json.loads(Path("j").read_text())
        assert found["images"] == [f"{n}.png" for n in rows]
        assert "--split" in found["notes"][1]
    assert len(table("label,split", "a,test", "b,test")) == 2
    assert "--split to all" in run("train", "t.csv", "-o", "m", *QUICK, status=1).stderr


def test_folders_of_splits():
    paths = [f"{split}/{label}/1.png" for split in ("Train", "val") for label in "ab"]
    write_files(Path("d"), *paths, "unlabelled/3.png")
    with pytest.warns(mv.MahavecWarning, match=r"unlabelled is no label|not val \(2\)"):
        assert names(mv.load_images("d")) == ["d/Train/a/1.png", "d/Train/b/1.png"]


def write_mask(path):
    write_image(Path(path), np.pad(np.ones((8, 8)), 28))


@pytest.mark.parametrize(
    "mask", ["bad/1_mask.png", "bad/ground_truth/1.png", "masks/1.png", "gt/bad/1_mask.png"]
)
def test_masks_are_left_out_and_named(mask):
    write_files(Path("d"), "bad/1.png", "good/1.png")
    write_mask(f"d/{mask}")
    with pytest.warns(mv.MahavecWarning, match=f"1 mask left out: d/{mask}"):
        assert names(mv.load_images("d")) == ["d/bad/1.png", "d/good/1.png"]


def test_thumbnails_are_left_out():
    write_files(Path("d"), "a/1.png", "a/1_thumb.jpg", "b/x_w1.tif", "b/x_w1_thumb0A1B2C3D.tif")
    write_image(Path("d/a/2.png"), pixels := np.random.default_rng(0).random((64, 64)))
    write_image(Path("d/a/thumbnails/2.png"), pixels[::4, ::4])
    with pytest.warns(mv.MahavecWarning, match="3 thumbnails left out"):
        assert names(mv.load_images("d")) == ["d/a/1.png", "d/a/2.png", "d/b/x_w1.tif"]


def test_photographs_of_masks_and_thumbs_are_images():
    files = ["mask/1.png", "no_mask/1.png", "thumbs/1.png", "fist/1.png", "fist/with_mask.png"]
    assert len(mv.load_images(write_files(Path("d"), *files))) == 5


def write_labels(rows):
    Path("d/labels.csv").write_text("\n".join(["image,label,group", *rows]))


def test_a_table_in_the_folder_gives_the_groups_and_may_not_disagree():
    write_specimens(Path("d"), "{label}/{n}{k}.png")
    rows = [f"{'ab'[n % 2]}/{n}{k}.png,{n % 2},g{n}" for n, k in np.ndindex(6, 2)]
    write_labels(rows)
    data = mv.load_images("d")
    assert data.groups.tolist() == [f"g{image.name[0]}" for image in data.images]
    assert set(data.labels) == {"a", "b"}
    for others, message in (
        (rows[1:], "lacks 1 image of the folders"),
        (["a/00.png,1,g0", *rows[1:]], "give different labels"),
    ):
        write_labels(others)
        with pytest.raises(ValueError, match=f"(?s){message}.*give d/labels.csv itself"):
            mv.load_images("d")
        assert len(mv.load_images("d", label_column="folder1")) == 12


def test_a_folder_without_classes_is_read_by_its_table():
    write_files(Path("d"), "1.png", "2.png")
    write_labels(["1.png,x,p", "2.png,y,q"])
    assert mv.load_images("d").labels.tolist() == ["x", "y"]


@pytest.mark.parametrize(
    ("training", "others"),
    [
        ("seg_train/seg_train", ["seg_test/seg_test/a", "seg_pred/seg_pred"]),
        ("train", ["test1"]),
        ("train", ["test1/a", "test1/b", "test2/a", "test2/b"]),
        ("Trainingsdaten", ["Testdaten/a", "Testdaten/b"]),
        ("学習", ["テスト/a", "テスト/b"]),
    ],
)
@pytest.mark.filterwarnings("ignore:these images lie in no class folder")
def test_splits_under_other_names_are_no_classes(training, others):
    kept = [f"d/{training}/{label}/1.png" for label in "ab"]
    write_files(Path(), *kept, *(f"d/{folder}/1.png" for folder in others))
    data = mv.load_images("d", split="train")
    assert (names(data), data.labels.tolist()) == (kept, ["a", "b"])


def test_a_training_folder_beside_an_unknown_one_is_asked_about():
    write_files(Path("d"), "train/a/1.png", "train/b/1.png", "submit/1.png")
    with pytest.raises(ValueError, match=r"is train a class beside submit.*classes \(a, b\)"):
        mv.load_images("d")
    assert set(mv.load_images("d", label_column="folder1").labels) == {"train", "submit"}


def test_numbered_tests_are_specimens_where_nothing_is_for_training():
    assert set(mv.load_images(tree("ab", ["test1", "test2", "test3"])).groups) == {
        f"test{n}" for n in "123"
    }


@pytest.mark.parametrize("tops", [["patient1", "patient2"], ["fold_0", "fold_1", "fold_2"]])
def test_a_containers_name_beside_a_class_is_a_class(tops):
    data = mv.load_images(tree(tops, ["ALL", "hem"]))
    assert (set(data.labels), set(data.groups)) == ({"ALL", "hem"}, set(tops))


def test_a_split_in_a_tables_paths():
    files = ["train/a/1.png", "train/b/1.png", "test/a/1.png"]
    write_files(Path(), *files)
    Path("t.csv").write_text("image,label\n" + "".join(f"{f},{f[-7]}\n" for f in files))
    with pytest.warns(mv.MahavecWarning, match="Only the split train"):
        assert names(mv.load_images("t.csv")) == files[:2]
    assert names(mv.load_images("t.csv", split="test")) == files[2:]


@pytest.mark.parametrize(
    ("heading", "training", "other"),
    [
        ("Usage", "Training", "PublicTest"),
        ("split", "train", "test_a"),
        ("split", "train", "external"),
        ("is_valid", "False", "True"),
    ],
)
def test_only_rows_for_training_train(heading, training, other):
    rows = (f"a,{training}", f"b,{training}", f"a,{other}")
    assert names(table(f"label,{heading}", *rows, split="train")) == ["0.png", "1.png"]


def test_a_column_that_calls_most_images_valid_is_no_split():
    assert len(table("label,is_valid", "a,True", "b,True", "a,False")) == 3


@pytest.mark.parametrize("mask", ["7.png", "7_mask_1.png"])
def test_masks_with_other_names(mask):
    write_files(Path("d"), "a/7.jpg", "b/8.jpg", "b/8.png")
    write_image(Path("d/a", mask), np.tri(32))
    with pytest.warns(mv.MahavecWarning, match=f"1 mask left out: d/a/{mask}"):
        assert names(mv.load_images("d")) == ["d/a/7.jpg", "d/b/8.jpg", "d/b/8.png"]
