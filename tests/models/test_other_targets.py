"""Numbers, grades and several labels, from a table to a report."""

import csv
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics

import mahavec as mv
from tests.synthetic import GRADES, quick, write_surfaces

QUICK = ("--method", "fast", "--words", 4)
pytestmark = pytest.mark.usefixtures("one_core", "shared_cache")


@pytest.fixture(scope="module")
def surfaces(tmp_path_factory):
    root = tmp_path_factory.mktemp("surfaces")
    return [write_surfaces(root / str(seed), seed) for seed in (0, 1)]


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def table(text):
    Path("t.csv").write_text(text, "utf-8")
    for name in "abcd":
        Path(f"{name}.png").touch()
    return "t.csv"


@pytest.mark.parametrize(
    "text",
    [
        "image,area,group\na.png,1.5,7\nb.png,-2e3,8",
        "image;area;note\na.png;1,5;x\nb.png;−2000;y",
        "image,label,depth\na.png,1.5,3\nb.png,-2000,4",
        "image,type,area,patient_id\na.png,x,1.5,3\nb.png,y,-2000,4",
    ],
)
def test_a_tables_number_is_found(text):
    assert mv.load_images(table(text), target="number").labels.tolist() == [1.5, -2000]


@pytest.mark.parametrize(
    "text",
    [
        "image,dark,crack,group\na.png,1,1,0\nb.png,0,0,1\nc.png,0,1,1",
        "image;crack;dark\na.png;TRUE;yes\nb.png;FALSE;\nc.png;TRUE;",
        "image,label\na.png,crack\nb.png,\nc.png,crack\na.png,dark",
        "image,labels\na.png,crack; dark\nb.png,\nc.png,crack",
        """image,label\na.png,"['dark', 'crack']"\nb.png,[]\nc.png,['crack']""",
    ],
)
def test_several_labels_are_found(text):
    labels = mv.load_images(table(text), target="labels").labels
    assert (labels.dtype.names, labels.tolist()) == (("crack", "dark"), [(1, 1), (0, 0), (1, 0)])


@pytest.mark.parametrize(
    ("text", "target", "cause"),
    [
        ("image,area,depth\na.png,1,2\nb.png,3,4", "number", "has area, depth. Choose"),
        ("image,area\na.png,1\nb.png,2\nc.png,", "number", "c.png has no area"),
        ("image,area\na.png,1\nb.png,2\nc.png,3 mm", "number", "no numbers: '3 mm'"),
        ("image;area\na.png;1,200\nb.png;800", "number", "decimals or thousands"),
        ("image;area\na.png;1.200\nb.png;800", "number", "decimals or thousands"),
        ("image,Nr,area" + "".join(f"\na.png,{n},3 mm" for n in range(6)), "number", "'3 mm'"),
        ("image,tags,seen\na.png,a;b,1\nb.png,a,0", "labels", "has tags, seen. Choose"),
        ("image,a,b\na.png,1,0\nb.png,0,\nc.png,0,1", "labels", "b.png has '' for b"),
        ("image,a,b" + 5 * "\na.png,1,0" + "\nb.png,0,?", "labels", r"b.png has '\?' for b"),
        ("image,label\na.png,crack\nb.png,Crack;dark", "labels", "differ only by case"),
        ("image,label\na.png,crack;dark\nb.png,crack;dent", None, "Set `target` to labels"),
        ("image,crack,dark\na.png,1,1\nb.png,0,1", None, "set `target` to labels"),
    ],
)
def test_a_doubt_is_refused(text, target, cause):
    with pytest.raises(ValueError, match=cause):
        mv.load_images(table(text), target=target)


def test_measurements_become_classes_only_on_request(surfaces):
    with pytest.raises(ValueError, match="look like measurements"):
        mv.load_images(surfaces[0], label_column="roughness")
    assert mv.load_images(surfaces[0], label_column="roughness", target="class").target == "class"
    data = mv.load_images(table("image,label\na.png,0.5\nb.png,1\nc.png,2"))
    assert any("count as classes in no order" in note for note in data.notes)


def test_a_number_is_measured_as_scikit_learn_would(run, surfaces):
    line = ("--target", "number", *QUICK, "--folds", 3, "--json", "r.json", "--figures", "f")
    assert "Always answering the median" in run("evaluate", surfaces[0], *line).stdout
    (found,) = json.loads(Path("r.json").read_text())["methods"].values()
    points, figures = pd.read_csv("f/truth.csv"), found["metrics"]
    pair = (points["truth"], points["value"])
    assert figures["mean_error"]["value"] == pytest.approx(metrics.mean_absolute_error(*pair))
    assert figures["r2"]["value"] == pytest.approx(metrics.r2_score(*pair))
    assert figures["r2"]["high"] > figures["r2"]["value"] > figures["r2"]["low"] > 0.5
    holds = points["truth"].between(points["low"], points["high"]).mean()
    assert figures["coverage"]["value"] == pytest.approx(holds)


@pytest.mark.filterwarnings("ignore::mahavec.MahavecWarning")
def test_numbers_drawn_by_lot_for_each_specimen_are_not_predicted():
    rng, groups = np.random.default_rng(0), np.arange(60) // 5
    specimens = rng.random((12, 30, 30))
    images = [np.roll(specimens[group], 3 * n, 0) for n, group in enumerate(groups)]
    values, model = rng.normal(size=12)[groups], mv.ImageRegressor("EucFV", n_words=2)

    def measured(groups):
        data = mv.Dataset(images, values, groups)
        return mv.evaluate(data, model, folds=3, near_copies=False).methods["EucFV"].metrics["r2"]

    honest, leaky = measured(groups), measured(range(60))
    assert honest.value < 0.1 < 0.5 < leaky.value
    assert honest.high - honest.low > 2 * (leaky.high - leaky.low)


def test_grades_are_measured_and_shown_in_their_order(run, surfaces):
    data = mv.load_images(surfaces[0], label_column="grade")
    found = mv.evaluate(data, quick(n_words=2, order=GRADES), folds=3)
    assert found.classes == list(GRADES)
    result, tests = found.methods["EucFV"], np.concatenate([test for _, test in found.splits])
    pair = [list(map(GRADES.index, x)) for x in (data.labels[tests], np.hstack(result.predicted))]
    kappa = metrics.cohen_kappa_score(*pair, weights="quadratic")
    assert result.metrics["kappa"].value == pytest.approx(kappa)
    assert result.metrics["within_one"].value == np.mean(np.abs(np.subtract(*pair)) <= 1)
    line = ("train", surfaces[0], "--label-column", "grade", *QUICK, "-o", "m")
    assert "--order none,mild" in run(*line, "--target", "grade", status=1).stderr
    assert "not among the grades" in run(*line, "--order", "none,mild", status=1).stderr


@pytest.mark.parametrize(
    ("options", "said", "columns"),
    [
        (["--target", "number"], "was off by", "value,low,high,unusual"),
        (
            ["--label-column", "grade", "--order", ",".join(GRADES)],
            "weighted kappa",
            "label,confidence,unusual,expected_grade",
        ),
        (
            ["--target", "labels"],
            "mean AUC",
            "labels,unusual,has_bright,p_bright,has_lined,p_lined",
        ),
    ],
    ids=["number", "grade", "labels"],
)
def test_every_command_takes_it(run, surfaces, options, said, columns):
    assert (
        said in run("train", surfaces[0], *options, *QUICK, "-o", "m", "--report", "a.html").stdout
    )
    assert said in Path("a.html").read_text("utf-8")
    assert "images" in run("inspect", surfaces[0], "--target", "labels").stdout
    assert said in run("score", "m", surfaces[1], "--json", "r.json").stdout
    assert "gives" in run("inspect", "m").stdout
    run("explain", "m", image := surfaces[1] / "00.png", "-o", "why.png")
    Path("cut.png").touch()
    lines = run(
        "predict", "m", image, "cut.png", "--report", "g.html", status=1
    ).stdout.splitlines()
    assert lines[0] == f"image,{columns},problem,novelty,trained_on"
    sound, broken = csv.DictReader(lines)
    assert (bool(sound["problem"]), bool(broken["problem"]), broken["unusual"]) == (False, True, "")
    by_group = run("predict", "m", surfaces[1] / "labels.csv", "--per", "group").stdout
    assert {row["n_images"] for row in csv.DictReader(by_group.splitlines())} == {"2"}


def test_several_labels_are_given_and_answered_as_in_scikit_learn(surfaces):
    old, new = (mv.load_images(each, target="labels") for each in surfaces)
    frame, truth = pd.DataFrame(old.labels), pd.DataFrame(new.labels).to_numpy(int)
    model = quick("fast", n_words=4).fit(old.images, frame, old.groups)
    plain = quick("fast", n_words=4).fit(old.images, frame.to_numpy(int), old.groups)
    assert (model.classes_.tolist(), plain.classes_.tolist()) == (["bright", "lined"], [0, 1])
    assert_allclose(chances := model.predict_proba(new.images), plain.predict_proba(new.images))
    assert_array_equal(predicted := model.predict(new.images), chances > 0.5)
    assert model.decision_function(new.images).shape == truth.shape
    assert model.score(new.images, truth) == metrics.accuracy_score(truth, predicted) > 0.8
    swapped = pd.DataFrame(new.labels)[["lined", "bright"]]
    assert model.score(new.images, swapped) == model.score(new.images, truth)
    lists = [list(model.classes_[row > 0]) for row in truth]
    assert_array_equal(mv.Dataset(new.images, lists).labels, new.labels)
    one = mv.load_images(surfaces[1], target="labels", label_column="lined")
    assert "so they are not tested: bright" in " ".join(mv.score(model, one).warnings)
    found = mv.score(model, new).methods["fast"].metrics
    assert found["mean_auc"].value == pytest.approx(metrics.roc_auc_score(truth, chances))
    assert found["auc:lined"].low < 0.9  # A perfect figure from few groups proves little.
    for name, measure in (("recall", metrics.recall_score), ("precision", metrics.precision_score)):
        assert found[f"{name}:bright"].value == measure(truth[:, 0], predicted[:, 0])


def test_what_does_not_apply_is_refused(run, surfaces):
    for options, cause in (
        (["--target", "number", "--method", "auto"], "auto compares by classes"),
        (["--target", "number", "--min-recall", "a=0.9"], "not for --target number"),
        (["--target", "labels", "--min-recall", "lined=0.9"], "for one class an image"),
        (["--target", "number", "--learning-curve"], "for one class an image"),
        (["--target", "number", "--suspects", "s.csv"], "Drop --suspects"),
        (["--target", "number", "--folds", 99], "too few for 99"),
    ):
        assert cause in " ".join(run("evaluate", surfaces[0], *options, status=1).stderr.split())
    with pytest.raises(ValueError, match="Every image has the value 3"):
        mv.ImageRegressor("fast").fit(["a", "b"], [3, 3])
    with pytest.raises(ValueError, match="Either every image has the label '1', or none"):
        quick().fit(["a", "b"], [[0, 0], [1, 0]])
