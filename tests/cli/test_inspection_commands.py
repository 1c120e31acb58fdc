"""Good images only, false alarms and a chosen recall, from the command line."""

import csv
import io
import json
import shutil

import pytest
from PIL import Image

import mahavec as mv
from tests.synthetic import write_parts

pytestmark = pytest.mark.usefixtures("one_core")
FAST = ("--good-only", "--method", "fast")


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    return write_parts(tmp_path_factory.mktemp("parts"), 20, 4)


@pytest.fixture(scope="module")
def new(tmp_path_factory):
    return write_parts(tmp_path_factory.mktemp("new"), 10, 6, seed=1)


@pytest.fixture(scope="module")
def detector(run, parts, tmp_path_factory):
    run("train", parts / "good", "-o", path := tmp_path_factory.mktemp("model") / "m", *FAST)
    return path


def rows(result):
    return list(csv.DictReader(io.StringIO(result.stdout)))


def test_every_form_of_the_good_images_gives_the_same_detector(run, parts, detector, tmp_path):
    files = mv.load_images(parts)
    lines = [
        f"{image},{label.upper()}" for image, label in zip(files.images, files.labels, strict=True)
    ]
    (tmp_path / "labelled.csv").write_text("\n".join(["image,label", *lines]))
    (tmp_path / "plain.csv").write_text("\n".join(["image", *map(str, files.images[:20])]))
    for source in (parts, tmp_path / "labelled.csv", tmp_path / "plain.csv"):
        result = run("train", source, "-o", tmp_path / "m", *FAST)
        assert (tmp_path / "m").read_bytes() == detector.read_bytes()
        assert "on 20 good images" in result.stdout
        assert ("not spotted" in result.stderr.lower()) == (source.name != "plain.csv")


def test_folders_of_other_names_are_not_taken_as_good_in_silence(run, parts, tmp_path):
    shutil.copytree(parts, root := tmp_path / "lots")
    (root / "good").rename(root / "plain")
    assert (
        "the labels are plain, spotted"
        in run("train", root, "-o", tmp_path / "m", *FAST, status=1).stderr
    )
    assert (
        "on 20 good"
        in run("train", root, "-o", tmp_path / "m", *FAST, "--good-label", "plain").stdout
    )


@pytest.mark.parametrize(
    ("header", "names", "status", "message"),
    [
        ("image,status", ("good", "spotted"), 1, "status may say which images are good"),
        ("image,verdict", ("pass", "fail"), 1, "verdict may say which images are good"),
        ("image,label", ("bad", "bad"), 1, "not clear which images are good"),
    ],
)
def test_a_table_s_defects_are_not_learned_in_silence(
    run, parts, tmp_path, header, names, status, message
):
    lines = [f"{image},{names[n >= 20]}" for n, image in enumerate(mv.load_images(parts).images)]
    (tmp_path / "t.csv").write_text("\n".join([header, *lines]))
    assert (
        message
        in run("train", tmp_path / "t.csv", "-o", tmp_path / "m", *FAST, status=status).stderr
    )


def test_groups_limit_the_promise(run, parts, tmp_path):
    result = run("train", parts, "-o", tmp_path / "m", *FAST, "--group-pattern", "^(.+)_")
    assert "20 held-out good images in 10 groups, too few to promise 5%" in result.stderr


def test_predict_gives_the_novelty_and_follows_the_rate(run, detector, new, tmp_path):
    found = rows(run("predict", detector, new))
    expected = mv.load(detector).assess([row["image"] for row in found])
    assert list(found[0]) == ["image", "novelty", "unusual", "problem", "trained_on"]
    assert [float(row["novelty"]) for row in found] == pytest.approx(expected.novelty, abs=1e-4)
    assert [row["unusual"] == "true" for row in found] == expected.unusual.tolist()
    eager = rows(run("predict", detector, new, "--false-alarms", 0.9))
    assert sum(row["unusual"] == "true" for row in eager) > expected.unusual.sum() + 3
    by_group = rows(run("predict", detector, new, "--per", "group", "--group-pattern", "^(.+)_"))
    assert float(by_group[0]["novelty"]) == pytest.approx(expected.novelty[:2].max(), abs=1e-4)

    (tmp_path / "cut.png").write_bytes(b"")
    for per in ("image", "tile"):
        (row,) = rows(run("predict", detector, tmp_path / "cut.png", "--per", per, status=1))
        assert (row["novelty"], row["unusual"], bool(row["problem"])) == ("", "true", True)


def test_score_explain_and_inspect(run, detector, new, tmp_path):
    result = run("score", detector, new, "--json", tmp_path / "s.json")
    assert result.stdout.startswith("The detector missed 0 of 6 defective images, and flagged 0 of")
    assert "The AUROC is 1.000." in result.stdout
    scores = json.loads((tmp_path / "s.json").read_text())["methods"]["fast"]
    assert (scores["auc"], scores["misses"], len(scores["novelty"])) == (1, 0, 16)
    result = run("explain", detector, new / "spotted/05_0.png", "-o", tmp_path / "map.png")
    assert "The image is unusual" in result.stdout
    with Image.open(tmp_path / "map.png") as picture:
        assert picture.width > 1000
    assert "learned from 20 good images" in run("inspect", detector).stdout


def test_a_classifier_s_flag_follows_the_rate(run, model, folder):
    usual, eager = (
        rows(run("predict", model, folder, *more)) for more in ([], ["--false-alarms", 0.9])
    )
    assert [row["novelty"] for row in usual] == [row["novelty"] for row in eager]
    assert "too few to promise 1%" in run("predict", model, folder, "--false-alarms", 0.01).stderr


def test_min_recall_says_what_it_promises_and_what_it_reached(run, parts, new, tmp_path):
    options = ("--words", 4, "--min-recall", "spotted=0.95")
    result = run("train", parts, "-o", tmp_path / "m", *options)
    for text in (result.stdout, run("inspect", tmp_path / "m").stdout):
        assert "4 held-out images of it, too few to promise a recall of 95%" in text
    for line in (("score", tmp_path / "m", new), ("evaluate", parts, "--folds", 2, *options)):
        assert "was to find 95% of spotted, and found" in (text := run(*line).stdout)
        assert "cannot prove that recall: it takes 59" in text


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train PARTS -o m --good-only --words 8", "--words is for a classifier"),
        ("train PARTS -o m --good-only --min-recall a=0.9", "set --false-alarms"),
        ("train PARTS -o m --good-only --report r.html", "mahavec score"),
        ("train PARTS -o m --good-only --good-label fine", "the labels are good, spotted"),
        ("train PARTS/spotted -o m --good-only --method fast", "Add good images"),
        ("train PARTS/good -o m", "use train --good-only"),
        ("train PARTS -o m --good-label good", "is for --good-only"),
        ("train PARTS -o m --min-recall 0.9", "such as defective=0.95"),
        ("train PARTS -o m --min-recall spotted=95", "--min-recall must be a share"),
        ("evaluate PARTS --min-recall dent=0.9", "Choose one of good, spotted"),
        ("predict DETECTOR PARTS --false-alarms 5", "--false-alarms must be a share"),
        ("predict MODEL PARTS --false-alarms 0", "--false-alarms must be a share"),
        ("predict DETECTOR PARTS --top 2", "Leave out --top"),
        ("score DETECTOR PARTS --good-label fine", "with --good-label"),
        ("score MODEL PARTS --good-label good", "--good-label is for"),
        ("encode DETECTOR PARTS -o v.npy", "makes no vectors"),
        ("explain DETECTOR PARTS/good/00_0.png -o m.png --label a", "Leave out --label"),
    ],
)
def test_bad_input_gets_the_remedy(
    run, parts, detector, model, line, message, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    names = {"DETECTOR": detector, "MODEL": model}
    words = [names.get(word, word.replace("PARTS", str(parts))) for word in line.split()]
    result = run(*words, status=1)
    assert message in result.stderr
    assert not result.stdout
    assert not list(tmp_path.iterdir())
