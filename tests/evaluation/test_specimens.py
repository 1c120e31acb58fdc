"""The specimen as the unit of a test, and the rule that one positive part decides."""

import csv
import io
import json

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import confusion_matrix

import mahavec as mv
from mahavec.evaluation.statistics import calibration_error
from tests.synthetic import quick, stripes, write_image

pytestmark = [
    pytest.mark.usefixtures("one_core"),
    pytest.mark.filterwarnings("ignore::mahavec.MahavecWarning"),
]


def patients(seed, count=16, noise=0.9):
    """Each has one to four images, which are too noisy for all to be right."""
    rng = np.random.default_rng(seed)
    groups = np.repeat(np.arange(count), 1 + np.arange(count) % 4)
    labels = np.array(["across", "down"])[groups // 4 % 2]
    images = [stripes((label == "down") * np.pi / 2, rng, (32, 32), noise) for label in labels]
    return mv.Dataset(images, labels, [f"p{seed}-{group}" for group in groups])


def scans(seed, count):
    """Every other one has a lesion in one of its nine tiles."""
    rng, images = np.random.default_rng(seed), []
    for number in range(count):
        tiles = [stripes(0, rng, (32, 32), 0.3) for _ in range(9)]
        if number % 2:
            tiles[rng.integers(9)] = stripes(np.pi / 2, rng, (32, 32), 0.3)
        images.append(np.block([tiles[:3], tiles[3:6], tiles[6:]]))
    return mv.Dataset(
        images, ["healthy", "tumour"] * (count // 2), [f"{seed}-{n}" for n in range(count)]
    )


def test_every_figure_of_a_score_counts_the_models_own_verdicts():
    known, new = patients(0, noise=0.5), patients(1, 32, 2)
    model = quick().fit(known.images, known.labels, groups=known.groups)
    verdicts = model.assess(new.images).by_group(new.groups)
    truth = [new.labels[new.groups == group][0] for group in verdicts.groups]
    (result,) = mv.score(model, new, per="group").methods.values()
    right = verdicts.labels == truth
    assert 0 < right.sum() < 32
    assert [each[:5] for each in result.groups] == list(
        zip(
            verdicts.groups,
            truth,
            verdicts.labels,
            verdicts.confidences,
            verdicts.n_images,
            strict=True,
        )
    )
    assert np.array_equal(result.confusion, confusion_matrix(truth, verdicts.labels))
    assert result.interval == pytest.approx(stats.binomtest(right.sum(), 32).proportion_ci())
    assert result.calibration_error == calibration_error(verdicts.confidences, right)


def test_an_evaluation_keeps_its_splits_and_has_a_row_for_each_specimen():
    data, options = patients(0), {"folds": 2, "repeats": 2, "learning_curve": True}
    by_image, by_group = (
        mv.evaluate(data, quick(), per=per, **options) for per in ("image", "group")
    )
    assert all(
        np.array_equal(a.test, b.test)
        for a, b in zip(by_image.splits, by_group.splits, strict=True)
    )
    result = by_group.methods["EucFV"]
    assert result.accuracy == by_image.methods["EucFV"].group_accuracy
    assert sorted(each.group for each in result.groups) == sorted([*set(data.groups)] * 2)
    assert result.learning_curve[-1].accuracy == result.accuracy


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: mv.Dataset(d.images, d.labels), "specimens are not known"),
        (lambda d: mv.Dataset(d.images, np.roll(d.labels, 2), d.groups), "have different labels"),
        (lambda d: mv.Dataset(d.images, np.linspace(0, 1, len(d)), d.groups), "one class an image"),
    ],
)
def test_what_has_no_verdict_by_group_is_refused(change, message):
    with pytest.raises(ValueError, match=message):
        mv.evaluate(change(patients(0, 20)), "EucFV", per="group")


def test_one_positive_tile_decides_where_the_mean_does_not(tmp_path):
    rng, new = np.random.default_rng(2), scans(1, 20)
    # Whole lesions teach the class, as outlined regions would.
    lesions = [stripes(np.pi / 2, rng, (96, 96), 0.3) for _ in range(8)]
    images, labels = [*scans(0, 16).images[::2], *lesions], ["healthy"] * 8 + ["tumour"] * 8
    mean, any_ = (
        quick("EucBoVW", tile=32, overlap=0, any_positive=each).fit(images, labels)
        for each in (None, "tumour")
    )
    assert np.mean(mean.predict(new.images) == new.labels) < 0.8
    mv.save(any_, tmp_path / "model")
    found = mv.load(tmp_path / "model").assess(new.images)
    assert found.labels.tolist() == new.labels.tolist()
    assert np.array_equal(any_.decision_function(new.images) > 0, found.labels == "tumour")
    assert found.by_group([0, 1, 0, 2] * 5).labels.tolist() == ["healthy", "tumour", "tumour"]


def test_labels_of_whole_scans_suffice_for_that():
    (result,) = mv.evaluate(
        scans(0, 30),
        quick("EucBoVW", tile=32, overlap=0, any_positive="tumour"),
        per="group",
        folds=3,
    ).methods.values()
    assert result.accuracy >= 0.9


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"any_positive": "up"}, "not a class"),
        ({"any_positive": "down", "min_recall": {"down": 0.9}}, "Give only one"),
        ({"any_positive": "down"}, "some without"),
    ],
)
def test_a_rule_that_cannot_be_set_is_refused(settings, message):
    data = patients(0)
    with pytest.raises(ValueError, match=message):
        quick(**settings).fit(data.images, data.labels, groups=np.arange(len(data)) % 4)


def test_the_commands_on_specimens_with_one_positive_image(run, tmp_path):
    rng = np.random.default_rng(0)
    for name in ("known", "new"):
        rows = ["image,label,patient"]
        for number in range(48):
            is_lesion = number % 8 == 3
            write_image(tmp_path / f"{name}{number}.png", stripes(is_lesion * 1.5, rng))
            rows.append(
                f"{name}{number}.png,{'lesion' if is_lesion else 'healthy'},<{name}{number // 4}>"
            )
        (tmp_path / f"{name}.csv").write_text("\n".join(rows))
    model, page, new = tmp_path / "model", tmp_path / "page.html", tmp_path / "new.csv"
    options = ["--method", "EucBoVW:words=8", "--any-positive", "lesion", "-o", model]
    assert "12 held-out specimens" in " ".join(
        run("train", tmp_path / "known.csv", *options).stdout.split()
    )
    result = run(
        "score", model, new, "--per", "group", "--json", tmp_path / "json", "--report", page
    )
    assert "labelled 100.0% of the test specimens" in result.stdout
    assert "<new11>" in result.stdout
    assert json.loads((tmp_path / "json").read_text())["methods"]["EucBoVW"]["confusion"] == [
        [6, 0],
        [0, 6],
    ]
    assert all(text in page.read_text() for text in ("&lt;new11&gt;", "by its most positive tile"))
    result = run("predict", model, new, "--per", "group", "--report", page)
    assert [row["label"] for row in csv.DictReader(io.StringIO(result.stdout))] == [
        "lesion",
        "healthy",
    ] * 6
    assert page.read_text().count("6 specimens") == 2
    assert "&lt;new0&gt;, 4 images" in page.read_text()


def test_a_detector_is_scored_by_parts(tmp_path):
    rng = np.random.default_rng(0)
    good = [stripes(0, rng, noise=0.1) for _ in range(48)]
    detector = mv.AnomalyDetector("fast", random_state=0).fit(
        good[:40], groups=np.arange(10, 50) // 2
    )
    images, labels = (
        [*good[40:], stripes(1.5, rng), stripes(1.5, rng)],
        ["good"] * 8 + ["crack"] * 2,
    )
    data = mv.Dataset(images, labels, groups := [0, 0, 1, 1, 2, 2, 3, 4, 3, 4])
    found = mv.score(detector, data, per="group")
    flagged = detector.assess(images).by_group(groups).unusual
    result = found.methods["fast"]
    assert (result.misses, result.false_alarms) == (0, flagged[:3].mean())
    mv.write_report(found, tmp_path / "page.html")
    assert "0 of 2 defective specimens" in (tmp_path / "page.html").read_text()
