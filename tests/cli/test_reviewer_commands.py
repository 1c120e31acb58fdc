"""Variations, suspects, figures, JSON and the gallery, from the command line."""

import csv
import io
import json
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import typer
import yaml
from PIL import Image
from sklearn.metrics import auc

import mahavec as mv
from mahavec.cli import app
from mahavec.cli.variations import variation_of
from tests.examples import ROOT
from tests.synthetic import textures, write_image, write_inspection

pytestmark = pytest.mark.usefixtures("one_core")
QUICK = ("--method", "EucFV", "--words", 6)


def rows_of(path):
    return list(csv.DictReader(io.StringIO(Path(path).read_text("utf-8"))))


def texts_of(svg):
    return [node.text for node in ElementTree.parse(svg).iter("{http://www.w3.org/2000/svg}text")]


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_variations_stand_side_by_side_and_overrule_the_options(run, folder):
    varied = "eucfv:metric=local,ridge=0.1, words=9,pyramid=1,2x1,calibrate=no"
    result = run("evaluate", folder, *QUICK, "--method", varied, "--folds", 2, "--json", "r.json")
    methods = json.loads(Path("r.json").read_text())["methods"]
    assert list(methods) == ["EucFV", name := varied.replace("eucfv", "EucFV")]
    assert f"EucFV − {name}" in result.stdout
    assert (
        methods["EucFV"]["settings"] == "ImageClassifier(method='EucFV', n_words=6, random_state=0)"
    )
    assert methods[name]["settings"] == (
        "ImageClassifier(calibrate=False, method='EucFV', metric='local', n_words=9, "
        "pyramid=[(1, 1), (2, 1)], random_state=0, ridge=0.1)"
    )
    run("train", folder, "-o", "m.safetensors", "--method", "EucFV:n_words=3,C=0.5")
    assert (mv.load("m.safetensors").n_words, mv.load("m.safetensors").C) == (3, 0.5)


def test_a_value_may_hold_colons_commas_and_equals_signs():
    text = r"deep:backbone=C:\nets\small,min-recall=bad=0.9,channels=0,2"
    settings = {"backbone": r"C:\nets\small", "min_recall": "bad=0.9", "channels": "0,2"}
    assert variation_of(text) == ("deep", settings, text)


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        (["fast:metrik=local"], "no setting 'metrik'. Choose from backbone"),
        (["fast:metric"], "metric has no value"),
        (["fast:metric=local,exact"], "exact has no value"),
        (["fast:words=many"], "words takes a whole number"),
        (["fast:ridge=0.1;words=3"], "Put commas between"),
        (["fast:exact=maybe"], "true or false"),
        (["fast:words=4,words=8"], "sets words twice"),
        (["fast:words=0"], "--words must"),
        (["fast:metric=near"], "--metric must"),
        (["fast:time-budget=3"], "is for the method auto"),
        (["fst:words=3"], "There is no method 'fst'"),
        (["fast", "FAST"], "Two methods are called fast"),
    ],
)
def test_a_wrong_variation_is_refused_with_its_cause(run, folder, methods, message):
    flags = [word for method in methods for word in ("--method", method)]
    assert message in run("evaluate", folder, *flags, status=1).stderr


def test_suspects_and_figures_hold_the_numbers_of_the_json(run):
    classes = ["=$a_1$", "<b>&"]
    images, _ = textures(12, classes=("across", "down"), shape=(60, 60))
    for n, image in enumerate(images):
        write_image(Path("photos", classes[(n >= 12) != (n == 5)], f"{n:02}.png"), image)
    outputs = ("--json", "paper/r.json", "--suspects", "s.csv", "--figures", "paper/figures")
    result = run(
        "evaluate", "photos", *QUICK, "--folds", 3, "--learning-curve", "--top", 2, *outputs
    )
    assert "Removing suspects and evaluating again flatters" in result.stdout
    assert "Would more labels help" in result.stdout
    assert "per image" in result.stdout
    assert "top 2" not in result.stdout
    found = json.loads(Path("paper/r.json").read_text())
    method, suspects = found["methods"]["EucFV"], rows_of("s.csv")
    assert [row["image"] for row in suspects] == [
        found["images"][each["image"]] for each in method["suspects"]
    ]
    assert (Path(suspects[0]["image"]).name, suspects[0]["suggested"]) == ("05.png", "'=$a_1$")

    figures = Path("paper/figures")
    names = {"confusion", "roc", "calibration", "learning-curve"}
    assert {file.name for file in figures.glob("[!.]*")} == {
        f"{name}.{kind}" for name in names for kind in ("svg", "csv")
    }
    counts = [list(map(int, list(row.values())[1:])) for row in rows_of(figures / "confusion.csv")]
    assert counts == method["confusion"]
    assert set(classes) < set(texts_of(figures / "confusion.svg"))
    curve = np.array([[row["false_alarms"], row["recall"]] for row in rows_of(figures / "roc.csv")])
    assert auc(*curve.astype(float).T) == pytest.approx(method["auc"])
    assert [float(row["accuracy"]) for row in rows_of(figures / "learning-curve.csv")] == [
        point["accuracy"] for point in method["learning_curve"]
    ]
    again = run("evaluate", "photos", *QUICK, "--folds", 3, "--figures", figures)
    assert ": learning-curve.csv, learning-curve.svg" in again.stderr


def test_the_new_outputs_are_checked_first_and_overwrite_no_input(run, folder, model):
    table = Path("confusion.csv")
    content = "image,label\n" + "".join(f"{f},{f.parent.name}\n" for f in folder.glob("*/*.png"))
    table.write_text(content)
    for arguments, message in (
        (("evaluate", table, "--figures", "."), "could overwrite"),
        (("evaluate", table, "--figures", table), "takes a folder"),
        (("evaluate", table, "--suspects", table), "is an input"),
        (("evaluate", table, "--suspects", "nowhere/s.csv"), "there is no folder"),
        (("score", model, table, "--suspects", "a", "--json", "a"), "both called"),
        (("train", table, "-o", "m", "--json", table), "is an input"),
        (("inspect", table, "--json", table), "is an input"),
        (("inspect", model, "--json", model), "is an input"),
        (("predict", model, table, "--report", table), "is an input"),
    ):
        assert message in run(*arguments, status=1).stderr
    assert table.read_text() == content


def test_train_and_inspect_write_json_and_find_near_copies(run, folder):
    shutil.copytree(folder, "photos")
    with Image.open("photos/down/06.png") as image:
        image.transpose(Image.FLIP_LEFT_RIGHT).save("photos/down/mirrored.jpg")
    pair = [str(Path("photos/down", name)) for name in ("06.png", "mirrored.jpg")]
    assert " (down) ≈ ".join(pair) in run("inspect", "photos", "--json", "data.json").stdout
    trained = run("train", "photos", *QUICK, "-o", "m.safetensors", "--json", "train.json")
    assert "2 images are near copies" in trained.stderr
    assert "--no-near-copies" in trained.stderr
    run("inspect", "m.safetensors", "--json", "model.json")
    flags = ("--no-calibrate", "--no-near-copies")
    run("train", "photos", *QUICK, *flags, "-o", "n.safetensors", "--json", "bare.json")
    data, train, model, bare = (
        json.loads(Path(f"{name}.json").read_text()) for name in ("data", "train", "model", "bare")
    )
    assert data["near_copies"] == train["near_copies"] == [pair]
    assert data["data_digest"] == train["data_digest"]
    assert (
        data["class_counts"]
        == model["model"]["class_counts"]
        == {"across": 6, "down": 7, "slanted": 6}
    )
    assert data["shapes"][0] == [48, 64]
    assert train["model"] == model["model"]
    assert f"{train['methods']['EucFV']['accuracy']:.1%} of the test images" in trained.stdout
    sides = [{train["images"][n] for n in split["test"]} for split in train["splits"]]
    assert sorted(len(side & set(pair)) for side in sides) == [0, 0, 2]
    assert (bare["methods"], bare["near_copies"], bare.keys()) == ({}, [], train.keys())
    assert "--group-pattern" in " ".join(data["warnings"])


def test_predict_says_which_images_trained_the_model(run, folder, model):
    write_image(Path("new/fresh.png"), textures(1, seed=9)[0][0])
    shutil.copy(folder / "down/06.png", "new/renamed.png")
    with Image.open(folder / "down/07.png") as image:
        image.rotate(90, expand=True).save("new/turned.jpg")
    result = run("predict", model, "new", "-o", "p.csv")
    assert [row["trained_on"] for row in rows_of("p.csv")] == ["false", "true", "true"]
    assert re.search(r"renamed.png\), the picture is one that trained the model", result.stderr)
    assert re.search(r"turned.jpg\), the picture is a near copy", result.stderr)
    assert "near copy" not in run("predict", model, "new", "--no-near-copies").stderr


def test_a_detector_has_json_and_a_gallery_too(run):
    write_inspection()
    run(
        "train",
        "good",
        "--good-only",
        "--method",
        "fast:max-side=70",
        "-o",
        "d",
        "--json",
        "d.json",
    )
    described = json.loads(Path("d.json").read_text())["model"]
    assert (described["n_images"], described["threshold"]) == (10, mv.load("d").threshold_)
    assert mv.load("d").max_side == 70
    run("predict", "d", "parts", "-o", "p.csv", "--report", "g.html")
    assert [row["trained_on"] for row in rows_of("p.csv")] == ["false"] * 6 + ["true"] * 10
    assert re.findall(r"<h2>(\w+) <small>(\d+)", Path("g.html").read_text("utf-8")) == [
        ("flagged", "6"),
        ("passed", "10"),
    ]
    assert "no classes" in run("score", "d", "test", "--suspects", "s.csv", status=1).stderr
    assert "An image took" in run("score", "d", "test", "--figures", "figures").stdout
    assert rows_of("figures/roc.csv")[0]["class"] == "defective"


def test_the_picture_of_explain_has_the_confidence_and_the_runner_up(run, folder, model):
    image = folder / "down/06.png"
    (row,) = csv.DictReader(io.StringIO(run("predict", model, image, "--top", 2).stdout))
    run("explain", model, image, "-o", "map.svg", "--label", "across")
    drawn = Path("map.svg").read_text("utf-8")
    found = re.search(r"Predicted “down”, ([\d.]+)% sure. The runner-up is “(\w+)”", drawn)
    assert float(found[1]) == pytest.approx(100 * float(row["confidence"]), abs=0.06)
    assert found[2] == row["label_2"]
    assert "Evidence for and against “across”" in drawn


@pytest.mark.parametrize("command", ["", *typer.main.get_command(app).commands])
def test_no_flag_seems_to_take_a_value(run, command):
    assert "bool" not in run(*command.split(), "--help").stdout.lower()


def test_the_citation_is_of_this_version():
    citation = yaml.safe_load((ROOT / "CITATION.cff").read_text("utf-8"))
    assert citation["version"] == mv.__version__
    assert citation["authors"][0]["name"] in (ROOT / "LICENSE").read_text("utf-8")
