"""evaluate, score, explain, inspect, and predict's confidence options."""

import csv
import io
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import confusion_matrix

import mahavec as mv
from tests.synthetic import quick, write_folders, write_image

pytestmark = pytest.mark.usefixtures("one_core")


def test_evaluate_prints_and_writes_what_the_library_finds(run, folder, tmp_path):
    options = "--method eucfv --method LMahaFV --words 6"
    options += " --train-per-class 4 --test-per-class 2 --repeats 3"
    outputs = ("--json", tmp_path / "r.json", "--report", tmp_path / "r.html")
    result = run("evaluate", folder, *options.split(), *outputs)
    written = json.loads((tmp_path / "r.json").read_text())
    protocol = {"train_per_class": 4, "test_per_class": 2, "repeats": 3, "cache": False}
    expected = mv.evaluate(folder, [quick("EucFV"), quick("LMahaFV")], **protocol)
    assert list(written["methods"]) == ["EucFV", "LMahaFV"]
    for name, found in written["methods"].items():
        for key in ("accuracy", "balanced_accuracy", "interval", "scores", "calibration_error"):
            assert found[key] == pytest.approx(getattr(expected.methods[name], key))
        assert re.search(rf"{name} +{found['accuracy']:.1%} .* m?s ", result.stdout)
    assert "EucFV − LMahaFV" in result.stdout
    assert "warning: No groups were given" in result.stderr
    assert "Methods compared" in (tmp_path / "r.html").read_text()
    assert "Resuming, 6/6 kept" in run("evaluate", folder, *options.split()).stderr


def test_the_json_holds_every_prediction(run, folder, tmp_path):
    options = ["--words", 2, "--method", "EucFV", "--folds", 3, "--group-pattern", r"\d+"]
    run("evaluate", folder, *options, "--json", tmp_path / "r.json")
    written = json.loads((tmp_path / "r.json").read_text())
    found, tested = written["methods"]["EucFV"], np.hstack([s["test"] for s in written["splits"]])
    predicted, chances = np.hstack(found["predicted"]), np.vstack(found["probabilities"])
    truth = np.take(written["labels"], tested)
    assert confusion_matrix(truth, predicted).tolist() == found["confusion"]
    assert np.take(written["classes"], chances.argmax(axis=1)).tolist() == predicted.tolist()
    rows = zip(written["images"], written["labels"], written["groups"], strict=True)
    assert all(Path(image).match(f"{label}/{group}.png") for image, label, group in rows)


def test_score_leaves_out_new_images_from_specimens_that_trained(run, tmp_path):
    old, new = (write_folders(tmp_path / str(n), seed=n, per_class=3 + n) for n in (0, 1))
    groups = ["--group-pattern", r"\d+"]
    run("train", old, "-o", tmp_path / "m", "--words", 2, "--no-calibrate", *groups)
    result = run("score", tmp_path / "m", new, *groups)
    assert "9 of the 12 images, since groups of the same name trained" in result.stderr
    assert "The set has 3 images" in result.stdout
    assert "leaves out" not in run("score", tmp_path / "m", new).stderr


def test_options_that_would_mislead_are_refused(run, model, folder, tmp_path):
    for line, remedy in (
        (["predict", model, folder, "-o", tmp_path / "p.xlsx"], "p.csv"),
        (["predict", model, folder, "--mask", "auto"], "without tiles"),
        (["train", folder, "-o", tmp_path / "m", "--time-budget", 5], "--method auto"),
    ):
        assert remedy in run(*line, status=1).stderr
    assert not list(tmp_path.iterdir())


def test_groups_from_file_names(run, folder, tmp_path):
    options = ["--words", "4", "--no-calibrate", "--folds", "2", "--group-pattern"]
    shutil.copytree(folder, tmp_path / "d")
    for index, path in enumerate(sorted(tmp_path.rglob("*.png"))):
        path.rename(path.with_name(f"p{index // 2}_{index}.png"))
    result = run("evaluate", tmp_path / "d", *options, r"^(p\d+)_")
    assert "18 images of 3 classes in 9 groups" in result.stdout
    assert "No groups" not in result.stderr


def test_score_and_train_write_reports(run, model, folder, tmp_path):
    write_folders(tmp_path / "new", seed=1, per_class=3)
    result = run(
        "score", model, tmp_path / "new", "--json", tmp_path / "j", "--report", tmp_path / "h"
    )
    data = mv.load_images(tmp_path / "new")
    accuracy = json.loads((tmp_path / "j").read_text())["methods"]["LMahaFV"]["accuracy"]
    assert accuracy == mv.load(model).score(data.images, data.labels)
    assert "leaves out" not in result.stderr
    assert "95% interval)" in result.stdout
    assert "18 of the 18 images" in run("score", model, folder, status=1).stderr
    run("train", folder, "-o", tmp_path / "m", "--words", 4, "--report", tmp_path / "t")
    assert "All were tested, by the saved model" in (tmp_path / "h").read_text()
    assert "not seen their labels. Each learned from 67%" in (tmp_path / "t").read_text()


def test_predict_ranks_labels_and_marks_the_unsure_and_the_unusual(run, model, folder, tmp_path):
    files = [
        *mv.load_images(folder).images[::3],
        write_image(tmp_path / "b.png", np.ones((50, 50))),
    ]
    classifier = mv.load(model)
    with pytest.warns(UserWarning, match="blank"):
        chances = classifier.predict_proba(files)
    threshold = np.sort(chances.max(axis=1))[2:4].mean()
    output = run("predict", model, *files, "--top", 9, "--unsure-below", threshold).stdout
    header = (
        "image,label,confidence,unusual,unsure,label_2,confidence_2,label_3,confidence_3,problem,"
        "novelty,trained_on"
    )
    assert output.splitlines()[0] == header
    rows = list(csv.DictReader(io.StringIO(output)))
    assert [row["unusual"] for row in rows] == ["false"] * 6 + ["true"]
    assert [row["unsure"] == "true" for row in rows] == list(chances.max(axis=1) < threshold)
    for row, expected in zip(rows, chances, strict=True):
        ranked = [row[f"label{rank}"] for rank in ("", "_2", "_3")]
        assert ranked == classifier.classes_[np.argsort(-expected)].tolist()
        assert float(row["confidence_3"]) == pytest.approx(expected.min(), abs=1e-4)


def test_explain_draws_a_picture(run, model, folder, tmp_path):
    image = shutil.copy(folder / "down/06.png", tmp_path / r"$\oops$ 菌.png")
    assert (
        "for and against across is in"
        in run("explain", model, image, "-o", tmp_path / "e.png", "--label", "across").stdout
    )
    with Image.open(tmp_path / "e.png") as picture:
        left, right = np.array_split(np.asarray(picture.convert("RGB"), int), 2, axis=1)
    assert not (left[..., 2] - left[..., 0]).any()
    assert (right[..., 2] - right[..., 0] > 40).mean() > 0.01  # Blue speaks against.


def test_inspect_data(run, folder, tmp_path):
    shutil.copytree(folder, tmp_path / "d")
    shutil.copy(folder / "down/06.png", tmp_path / "d/across/copy.png")
    write_image(tmp_path / "d/down/colour.png", np.random.default_rng(0).random((20, 30, 3)))
    (tmp_path / "d/labels.csv").touch()
    result = run("inspect", tmp_path / "d")
    for expected in (
        "20 in 3 classes",
        r"64×48 \(19\), 30×20 \(1\)",
        r"grey \(19\), colour \(1\)",
        r"copy.png \(across\) = .*06.png \(down\)",
        "slanted +6\n",
    ):
        assert re.search(expected, result.stdout)
    assert "labels.csv is ignored" in result.stderr
