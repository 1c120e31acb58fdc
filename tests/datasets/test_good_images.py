"""A detector learns only what is known to be good."""

import json
from pathlib import Path

import numpy as np
import pytest

import mahavec as mv
from mahavec.datasets.good_images import load_good_images
from mahavec.datasets.loading import DataOptions
from mahavec.datasets.table_cells import TableOptions
from tests.specimens import write_files
from tests.synthetic import parts, write_image

FAST = ("--good-only", "--method", "fast")


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def good(source, label=None, **table):
    data = load_good_images(Path(source), label, DataOptions(TableOptions(**table)))
    return [image.relative_to(source).as_posix() for image in data.images]


@pytest.mark.parametrize(
    ("kept", "others"),
    [
        (["OK/1.png"], ["NG/1.png"]),
        (["Data/Images/Normal/1.png"], ["Data/Images/Anomaly/1.png"]),
        (["train/good/1.png"], ["test/good/1.png", "test/scratch/1.png"]),
        (["lot1/pass/1.png", "lot2/pass/1.png"], ["lot1/fail/1.png", "lot2/fail/1.png"]),
        (["1.png", "2.png"], []),
    ],
)
def test_usual_layouts(kept, others):
    assert good(write_files(Path("d"), *kept, *others)) == kept


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["x/1.png", "y/1.png"], "the labels are x, y"),
        (["NG/1.png"], "the labels are NG"),
        (["1.png", "NG/1.png"], "the labels are NG, d"),
        (["OK_1.png", "NG_1.png"], r"show defects: d/NG_1\.png"),
    ],
)
def test_anything_else_is_refused_unless_all_is_said_to_be_good(files, message):
    with pytest.raises(ValueError, match=f"{message}.*set `label_column` to none"):
        good(write_files(Path("d"), *files))
    assert good("d", label_column="none") == sorted(files)


def test_the_folders_in_a_good_folder_are_parts():
    write_files(Path("good"), "a/1.png", "a/2.png", "b/1.png")
    assert load_good_images(Path("good"), None, DataOptions()).groups.tolist() == ["a", "a", "b"]
    write_files(Path("good"), "rejects/1.png")
    with pytest.raises(ValueError, match="not clear which images are good"):
        good("good")


def test_visa_trains_and_scores_as_it_comes(run):
    images, labels = parts(14, 3, shape=(40, 40))
    rows = ["object,split,label,image,mask"]
    for n, (pixels, label) in enumerate(zip(images, labels, strict=True)):
        kind = "Normal" if label == "good" else "Anomaly"
        image = write_image(Path(f"part/Data/Images/{kind}/{n}.png"), pixels)
        if label != "good":
            write_image(Path(f"part/Data/Masks/Anomaly/{n}.png"), np.float32(pixels < 0.1) / 255)
        rows.append(f"part,{'train' if n < 11 else 'test'},{kind.lower()},{image},")
    Path("split_csv").mkdir()
    Path("split_csv/1cls.csv").write_text("\n".join(rows))
    for source, n_trained, n_tested in (("split_csv/1cls.csv", 11, 6), ("part", 14, 3)):
        assert f"on {n_trained} good images" in run("train", source, "-o", "m", *FAST).stdout
        assert "missed 0 of 3" in run("score", "m", source, "--json", "j", "--report", "r").stdout
        assert len(json.loads(Path("j").read_text())["images"]) == n_tested


def test_mvtec_is_read_as_it_comes(data):
    assert {name.rpartition("/")[0] for name in good(data / "bottles")} == {"train/good"}
    with pytest.warns(mv.MahavecWarning, match="63 masks left out"):
        test = mv.load_images(data / "bottles", split="test")
    assert (len(test), int(np.sum(test.labels == "good"))) == (83, 20)


def test_a_table_of_any_name_may_know_of_defects():
    write_files(Path("d"), "1.png", "2.png", "3.png")
    Path("d/notes.txt").write_text("Taken on Monday.")
    assert len(good("d")) == 3
    Path("d/inspection.csv").write_text("image,result\n1.png,OK\n2.png,OK\n3.png,NG\n")
    with pytest.raises(ValueError, match=r"inspection\.csv may say which images are good"):
        good("d")
    assert len(good("d", label_column="none")) == 3


def test_so_may_masks_unless_all_mark_something():
    write_files(Path("d"), "1.png", "2.png")
    for name in ("1_GT.png", "2_GT.png"):
        write_image(Path("d", name), np.tri(16))
    assert good("d") == ["1.png", "2.png"]
    write_image(Path("d/1_GT.png"), np.zeros((16, 16)))
    with pytest.raises(ValueError, match=r"seem to mark defects: d/2_GT\.png"):
        good("d")


def test_rejects_inside_the_good_class_are_refused():
    write_files(Path("d"), "good/1.png", "good/rejected/1.png", "bad/1.png")
    with pytest.raises(ValueError, match="hold defects: good/rejected"):
        good("d")
    assert len(good("d", label_column="folder1")) == 2
