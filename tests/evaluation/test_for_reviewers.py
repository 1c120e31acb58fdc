"""Near copies in splits, doubtful labels, the learning curve, and the methods paragraph."""

import re

import numpy as np
import pytest
from scipy import stats
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import mahavec as mv
from mahavec.evaluation.learning_curve import smaller_splits, trend
from mahavec.evaluation.results import record_of
from mahavec.evaluation.scoring import fit_and_score
from mahavec.evaluation.splits import Protocol
from mahavec.evaluation.statistics import gain_interval
from mahavec.evaluation.stopwatch import Stopwatch
from mahavec.models.fitting import audit_training
from mahavec.report.methods_paragraph import methods_paragraph
from mahavec.runtime.executor import Executor
from tests.copying import brightened, clouds, copy_of, recompressed
from tests.synthetic import parts, quick, textures

pytestmark = pytest.mark.usefixtures("one_core")


@pytest.fixture(scope="module")
def copied():
    """Meaningless labels, and three forms of each picture."""
    images, rng = clouds(24, side=104), np.random.default_rng(0)
    changed = [copy_of(x, change, rng) for change in (recompressed, brightened) for x in images]
    return mv.Dataset(images + changed, list("ab") * 36)


def test_near_copies_no_longer_make_meaningless_labels_look_learnable(copied):
    fooled, honest = (
        mv.evaluate(copied, quick(calibrate=False), folds=4, near_copies=near)
        for near in (False, True)
    )
    assert fooled.methods["EucFV"].accuracy > 0.85
    assert honest.methods["EucFV"].interval[0] < 0.5
    assert all(not set(train % 24) & set(test % 24) for train, test in honest.splits)
    assert honest.to_dict()["near_copies"][0] == ["image 0", "image 24", "image 48"]
    assert (fooled.to_dict()["near_copies"], honest.to_dict()["copies"]) == ([], [])
    assert "72 images are near copies of one another, in 24 sets" in honest.warnings[-1]


def test_calibration_holds_near_copies_out_together(copied):
    new = clouds(20, seed=1, side=104)
    fooled, honest = (
        quick().fit(copied.images, copied.labels, near_copies=near).assess(new).confidences.mean()
        for near in (False, True)
    )
    assert honest < 0.65 < fooled


def test_a_saved_model_knows_near_copies_of_its_training_images(copied, tmp_path):
    mv.save(quick().fit(copied.images[:12], copied.labels[:12]), tmp_path / "model")
    test = mv.Dataset([image.T for image in copied.images[32:40]], copied.labels[32:40])
    model = mv.load(tmp_path / "model")
    assert "4 of the 8 images, since near copies" in mv.score(model, test).warnings[0]
    assert not any("near" in each for each in mv.score(model, test, near_copies=False).warnings)


@pytest.mark.parametrize(
    "model",
    [
        quick(),
        quick(calibrate=False),
        make_pipeline(mv.ImageEncoder("EucFV", n_words=6), SVC(kernel="linear")),
    ],
    ids=["calibrated", "not calibrated", "without probabilities"],
)
def test_wrong_labels_lead_the_suspects(model):
    images, truth = textures(14, shape=(48, 48))
    labels = truth.copy()
    labels[[3, 20, 33]] = "down", "slanted", "across"
    data = mv.Dataset(["missing.png", *images], ["down", *labels])
    found = mv.evaluate(data, {"a": model}, folds=3, repeats=2, skip_broken=True)
    suspects, as_json = found.methods["a"].suspects, found.to_dict()["methods"]["a"]["suspects"]
    assert len({each.image for each in suspects}) == len(suspects) >= 5
    assert {each.image for each in suspects[:3]} == {4, 21, 34}
    assert {each["image"] for each in as_json[:3]} == {3, 20, 33}  # The broken one is not there.
    for image, label, suggested, probability in suspects[:3]:
        assert (label, suggested) == (labels[image - 1], truth[image - 1])
        assert 1 / 3 < probability <= 1


def test_a_class_that_a_saved_model_lacks_is_no_suspect():
    model = quick().fit(*textures(6, classes=("across", "down")))
    suspects = mv.score(model, mv.Dataset(*textures(6, seed=1))).methods["EucFV"].suspects
    assert suspects
    assert "slanted" not in {name for each in suspects for name in each[1:3]}


def test_smaller_trainings_are_nested_whole_groups_with_every_class():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(90), rng.integers(1, 5, 90))
    labels = np.where(rng.random(len(groups)) < 0.1, 0, groups % 3)
    splits = Protocol(3, None, None, 1).splits(labels, groups, 0)
    sizes = smaller_splits(splits, labels, groups, 0)
    assert len(sizes) == 3
    for nested in zip(*sizes, splits, strict=True):
        whole = nested[-1]
        for share, smaller, larger in zip((1 / 8, 1 / 4, 1 / 2), nested, nested[1:], strict=False):
            assert set(smaller.train) < set(larger.train)
            assert np.array_equal(smaller.test, whole.test)
            assert not set(groups[smaller.train]) & set(
                groups[np.setdiff1d(whole.train, smaller.train)]
            )
            assert (
                np.bincount(labels[smaller.train]) >= share * np.bincount(labels[whole.train])
            ).all()
            assert len(smaller.train) < (share + 0.15) * len(whole.train)


def test_the_interval_of_a_gain_is_students_and_widens_with_groups():
    gains = np.random.default_rng(0).choice([-1.0, 0, 1], 400, p=[0.1, 0.7, 0.2])
    alone = gain_interval(gains, np.arange(400))
    assert alone == pytest.approx(stats.ttest_1samp(gains, 0).confidence_interval(), abs=5e-4)
    assert gain_interval(gains.repeat(5), np.arange(400).repeat(5)) == pytest.approx(alone)
    assert gain_interval(np.zeros(10), np.arange(10))[1] > 0.2


@pytest.mark.parametrize(
    ("side", "noise", "verdict"),
    [(60, 0.4, "levelled off"), (32, 0.2, "is still rising"), (32, 3, "than guessing")],
)
def test_the_learning_curve_says_whether_more_labels_would_help(side, noise, verdict):
    data, model = mv.Dataset(*textures(40, noise=noise, shape=(side, side))), quick(calibrate=False)
    found = mv.evaluate(data, model, folds=2, repeats=2, learning_curve=True)
    result = found.methods["EucFV"]
    assert [point.n_images for point in result.learning_curve] == [9, 15, 30, 60]
    assert result.learning_curve[-1][1:] == (result.accuracy, result.interval)
    assert verdict in trend(record_of(found).methods["EucFV"])
    plain = mv.evaluate(data, model, folds=2, repeats=2).methods["EucFV"]
    assert (plain.learning_curve, plain.accuracy) == ([], result.accuracy)


def test_a_curve_that_cannot_be_had_says_why_and_spares_the_result():
    images, labels = textures(8, shape=(20, 20))
    few_groups = mv.Dataset(images, labels, np.arange(24) // 4)
    found = mv.evaluate(few_groups, quick(calibrate=False), folds=2, learning_curve=True)
    assert "too few groups" in trend(record_of(found).methods["EucFV"])
    model = quick(n_words=60, calibrate=False)
    found = mv.evaluate(mv.Dataset(images, labels), model, folds=2, learning_curve=True)
    assert [point.n_images for point in found.methods["EucFV"].learning_curve][-1] == 12
    assert any("learning curve of EucFV has no point at" in each for each in found.warnings)


def paragraph_of(evaluation):
    record = record_of(evaluation)
    fetchers = {name: each.outcomes[0].model for name, each in record.methods.items()}
    text, references = methods_paragraph(record, {k: f and f() for k, f in fetchers.items()})
    cited = re.findall(r"[\[;] ?([^\[\];]+), (\d{4})(?=[\];])", text)
    assert sorted(f"{who} ({year})" for who, year in cited) == [
        each[: each.index(")") + 1] for each in references
    ]
    return text


def test_the_methods_paragraph_says_what_was_run():
    images, labels = textures(6, shape=(64, 64))
    methods = {
        "local": quick("LMahaFV", tile=32, calibrate=False),
        "own": make_pipeline(mv.ImageEncoder("EucBoVW", n_words=4), SVC(C=3)),
    }
    grouped = mv.Dataset(images, labels, np.arange(18) // 2)
    text = paragraph_of(mv.evaluate(grouped, methods, folds=3, random_state=7, near_copies=False))
    for fact in (
        "18 images of 3 classes (6 a class), from 9 groups. Exact copies",
        "tiles of 32 pixels",
        "a Fisher vector [Perronnin et al., 2010] with 6 words under a Mahalanobis metric for each",
        "SVC(C=3",
        "3-fold cross-validation (seed 7), with no group on both sides",
        "Korn and Graubard",
        "Nadeau and Bengio",
        f"mahavec {mv.__version__}",
    ):
        assert fact in text
    assert not re.search("network|onnx|torch|calibrated", text)


def test_the_methods_paragraph_names_the_network_and_leaves_out_what_was_not_used():
    data = mv.Dataset(*textures(4, shape=(56, 56)))
    text = paragraph_of(mv.evaluate(data, "deep", train_per_class=2, repeats=1))
    assert "facebook/dinov2-small [Oquab et al., 2023] was run in 8-bit precision" in text
    assert "block 6, block 9 and block 12, each encoded by covariance pooling" in text
    assert "1 random draw of 2 training images a class" in text
    assert "onnxruntime" in text
    assert not re.search("SIFT|Korn|Nadeau|torch", text)


def test_the_methods_paragraph_tells_variations_apart():
    methods = {
        "a": quick("PCAFV", calibrate=False),
        "b": quick("EucBoVW", encoding="soft", pooling="max", calibrate=False),
        "c": quick("GMahaFV", ridge=0.5, calibrate=False),
    }
    text = paragraph_of(mv.evaluate(mv.Dataset(*textures(4)), methods, folds=2))
    for fact in ("80 principal axes", "to the nearest 5 and max pooling", "(ridge 0.5)"):
        assert fact in text


def test_the_methods_paragraph_of_a_training_says_what_its_test_images_chose():
    model = quick(min_recall={"down": 0.8})
    audit = audit_training(model, mv.Dataset(*textures(6)), False, near_copies=True)
    with pytest.warns(mv.MahavecWarning, match="under 10 images|No groups"):
        text = paragraph_of(fit_and_score(model, audit))
    assert "3 trial models, trained on 67% of the images" in text
    assert "Those same test images chose the decision" in text
    assert "temperature scaling" in text
    assert "fitted anew" not in text


@pytest.mark.parametrize(("near", "kind"), [(True, "exact and near"), (False, "exact")])
def test_the_methods_paragraph_of_a_test_says_which_copies_the_model_knows(near, kind):
    model = quick().fit(*textures(6), near_copies=near)
    text = paragraph_of(mv.score(model, mv.Dataset(*textures(3, seed=1))))
    assert f"checked for {kind} copies of its training images" in text
    assert "trained beforehand on 18 images" in text


def test_the_methods_paragraph_of_a_detector_owns_up_to_a_leak():
    images, labels = parts(20, 3)
    detector = mv.AnomalyDetector("fast", random_state=0).fit(images[:20])
    text = paragraph_of(mv.score(detector, mv.Dataset(images, labels)))
    assert "From 20 good images" in text
    assert "Images that had trained the model" in text
    assert "support vector" not in text


def test_the_time_of_an_image_counts_the_network_even_if_the_cache_spared_it():
    data = mv.Dataset(*textures(4, shape=(56, 56)))
    models = {name: mv.ImageClassifier("probe", C=C) for name, C in (("first", 1), ("second", 2))}
    found = mv.evaluate(data, models, folds=2, n_jobs=1)
    result = found.methods["second"]
    assert result.image_seconds == pytest.approx(result.predict_seconds / 6)
    stopwatch = Stopwatch(Executor(n_jobs=1, cache=record_of(found).cache), 12)
    with stopwatch.executor.as_default():
        models["first"].fit(data.images, data.labels)
    saved = record_of(found).cache.seconds_saved
    record_of(found).cache.count_saving(1000)
    assert saved > 0
    assert stopwatch.seconds() > 1000
