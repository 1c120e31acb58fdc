import csv
import io
import os
import pty
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import mahavec as mv
from mahavec.cli import demo
from tests.synthetic import write_folders


def rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_predict_writes_what_the_library_predicts(run, folder, tmp_path):
    run("train", folder, "-o", model := tmp_path / "m", "--method", "EucFV:words=6")
    new = mv.load_images(write_folders(tmp_path / "new", seed=1, per_class=2))
    printed = run("predict", model, tmp_path / "new")
    assert run("predict", model, *new.images, "-o", tmp_path / "out.csv", "--quiet").stdout == ""
    assert rows((tmp_path / "out.csv").read_text()) == (table := rows(printed.stdout))
    assert printed.stdout.startswith("image,label,confidence")
    assert "Classifying" in printed.stderr
    assert [(r["image"], r["label"]) for r in table] == list(
        zip(map(str, new.images), new.labels, strict=True)
    )
    expected = mv.load(model).predict_proba(new.images).max(axis=1)
    assert [float(row["confidence"]) for row in table] == pytest.approx(expected, abs=1e-4)


def test_encode_writes_rows_in_the_order_that_it_lists(run, model, folder, tmp_path):
    listed = run("encode", model, folder, "-o", tmp_path / "v.npy").stdout.splitlines()
    assert len(listed) == 18
    assert_array_equal(np.load(tmp_path / "v.npy"), mv.load(model).encode(listed))


def test_inspect_a_model(run, model):
    text = run("inspect", model).stdout
    for expected in (
        "LMahaFV",
        "6 words of 128 numbers in 4 parts",
        "1,536 numbers",
        r"slanted +6",
    ):
        assert re.search(expected, text)


def test_options_choose_the_encoding_metric_pooling_and_pyramid(run, folder, tmp_path):
    options = "--encoding VLAD --metric local --pooling max --pyramid 1,3x1 --words 6 --max-side 0"
    run("train", folder, "-o", tmp_path / "m", "--method", "EucFV", *options.split())
    loaded = mv.load(tmp_path / "m")
    expected = mv.VLAD(6, metric="local", pooling="max", pyramid=[(1, 1), (3, 1)])
    assert repr(loaded.branches_[0].encoder) == repr(expected)
    assert loaded.max_side is None


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train nowhere -o out", "There is no file or folder nowhere. Check the path."),
        ("train broken -o out", "Cannot read broken/down/bad.jpg"),
        ("train single -o out", "needs at least two classes. Add"),
        ("train good -o out --method EucFV --words 90000", "Lower --words"),
        ("train good -o out --method LMahaFV --words 4", "3 classes need 6; got 4"),
        ("train good -o out --method nope", "Choose one of fast,"),
        ("train good -o out --pyramid 1x", "--pyramid takes grids"),
        ("train good -o out --metric cosine", "one of euclidean, global, local"),
        ("train broken -o nowhere/out", "there is no folder nowhere"),
        ("train broken -o good", "it is a folder"),
        ("train good -o out --report out", "Two outputs are both called out"),
        ("train good -o out --report r --no-calibrate", "Drop --no-calibrate"),
        ("train good -o out --group-pattern x", "finds nothing in the path of across/00.png"),
        ("evaluate good --folds 7 --json out", "class 'across' has 6 images, too few for 7 folds"),
        ("evaluate good --train-per-class 6", "class 'across' has 6 images, too few to train on 6"),
        ("evaluate good --folds 3 --train-per-class 3", "not both"),
        ("evaluate good --method fast --method FAST", "Two methods are called fast"),
        ("evaluate broken --report nowhere/out", "there is no folder nowhere"),
        ("explain model good/down/06.png -o out --label up", "Choose one of across, down, slanted"),
        ("inspect nowhere", "There is no file or folder nowhere"),
        ("fetch imagenet -o out", "one of fmd, caltech101, defungi"),
        ("predict nowhere good", "There is no model file nowhere"),
        ("predict good/down/06.png good", "is an image. The model comes first"),
        ("predict model nowhere -o out", "There is no file or folder nowhere"),
        ("predict model empty -o out", "There are no images in empty"),
        ("predict model good -o model", "would be overwritten"),
    ],
)
def test_a_mistake_gets_one_message(run, model, folder, tmp_path, monkeypatch, line, message):
    monkeypatch.chdir(tmp_path)
    shutil.copy(model, "model")
    shutil.copytree(folder, "good")
    shutil.copytree(folder, "broken")
    shutil.copytree(folder / "down", "single/down")
    (tmp_path / "empty").mkdir()
    (tmp_path / "broken/down/bad.jpg").write_text("no picture")
    result = run(*line.split(), "--quiet", status=1)
    assert re.match(r"(note: .*\n)?error: ", result.stderr)
    assert result.stderr.count("error:") == 1
    assert message in result.stderr
    assert not result.stdout
    assert not (tmp_path / "out").exists()


def test_labels_stay_text_in_spreadsheets_and_terminals(run, folder, tmp_path):
    for old, new in {"across": "=1+1", "down": "-1", "slanted": "[bold]\x1b[2J"}.items():
        shutil.copytree(folder / old, tmp_path / "data" / new)
    run("train", tmp_path / "data", "-o", tmp_path / "m", "--words", 4)
    labels = {row["label"] for row in rows(run("predict", tmp_path / "m", folder).stdout)}
    assert labels == {"'=1+1", "-1", "[bold]\x1b[2J"}
    assert r"[bold]\x1b[2J" in run("inspect", tmp_path / "m").stdout


def test_a_terminal_shows_the_time_left(model, folder):
    ours, theirs = pty.openpty()
    line = [sys.executable, "-m", "mahavec", "predict", model, folder]
    environment = os.environ | {"TERM": "xterm", "NO_COLOR": "1", "COLUMNS": "100"}
    result = subprocess.run(
        line, stdout=subprocess.PIPE, stderr=theirs, env=environment, check=True
    )
    screen = os.read(ours, 2**16).decode(errors="replace")
    os.close(ours)
    os.close(theirs)
    assert re.search(r"Classifying.*% [-\d]:[-\d]{2}:[-\d]{2} left", screen)
    assert len(rows(result.stdout.decode())) == 18


def test_help_imports_nothing_heavy():
    script = "import sys, mahavec.cli; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "numba", "sklearn", "scipy", "torch"} & set(modules)


def test_demo(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = run("demo", "--report", "demo.html").stdout
    assert float(re.search(r"Accuracy: ([\d.]+)%", text)[1]) > 85
    assert "mahavec train" in text
    assert [path.name for path in tmp_path.iterdir()] == ["demo.html"]


def test_the_demos_training_and_test_crops_share_no_pixel(monkeypatch):
    monkeypatch.setattr(demo, "read_image", lambda path: np.arange(300.0 * 451).reshape(300, 451))
    (training, _), (test, _) = demo.demo_crops(0)
    assert not np.intersect1d(training, test).size
