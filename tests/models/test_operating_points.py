"""The rate of false alarms, a chosen recall, and the scores of other thresholds."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.metrics import roc_auc_score

import mahavec as mv
from tests.synthetic import quick, textures

pytestmark = pytest.mark.usefixtures("one_core")
SMALL = {"shape": (32, 32), "noise": 0.9}
TWO = {"classes": ("across", "down"), **SMALL}


@pytest.fixture(scope="module")
def model():
    return quick().fit(*textures(70, **TWO))


@pytest.mark.parametrize("rate", [0.02, 0.05, 0.3])
def test_the_flag_is_a_threshold_on_the_novelty_at_the_rate_asked(model, rate, monkeypatch):
    monkeypatch.setattr(model, "false_alarms", rate)
    found = model.assess(textures(300, seed=1, **TWO)[0])
    assert found.unusual.mean() == pytest.approx(rate, abs=0.03 + rate / 5)
    assert found.novelty[found.unusual].min() > found.novelty[~found.unusual].max()


def test_groups_take_the_median_and_a_broken_image_has_no_novelty(model):
    known, new = (
        textures(1, **TWO)[0],
        textures(2, classes=("slanted",), shape=(32, 32), noise=0)[0],
    )
    found = model.assess([*known, *new, "absent.png"])
    assert np.isnan(found.novelty).tolist() == [False] * 4 + [True]
    rolled = found.by_group(list("abbbb"))
    assert_array_equal(rolled.novelty, [found.novelty[0], np.median(found.novelty[1:4])])
    assert rolled.unusual.tolist() == [False, True]


def test_the_threshold_comes_from_whole_groups():
    images, labels = textures(20, **TWO)
    rng, groups = np.random.default_rng(0), np.arange(120) // 3
    twins = [image + rng.normal(0, 0.02, image.shape) for image in images for _ in range(3)]
    twins, new = np.clip(twins, 0, 1), textures(50, seed=1, **TWO)[0]
    grouped, as_copies, leaky = (
        quick(calibrate=False).fit(twins, labels[groups], **given).assess(new).unusual.mean()
        for given in ({"groups": groups, "near_copies": False}, {}, {"near_copies": False})
    )
    assert max(grouped, as_copies) < 0.15 < 0.9 < leaky


@pytest.mark.parametrize("rate", [0, 1, 5, -0.1, "0.05", np.nan, None])
def test_a_wrong_rate_is_refused(model, rate, monkeypatch):
    monkeypatch.setattr(model, "false_alarms", rate)
    for call in (model.assess, model.predict, lambda files: model.fit(files, [0, 1])):
        with pytest.raises(ValueError, match=r"false_alarms must be a share .* 0\.05 for 5%"):
            call(["a.png", "b.png"])


def test_a_rate_that_the_images_cannot_promise_draws_a_warning(model, monkeypatch):
    monkeypatch.setattr(model, "false_alarms", 0.001)
    with pytest.warns(mv.MahavecWarning, match="140 held-out images, too few.*takes 999"):
        model.assess(textures(1, **TWO)[0])


@pytest.mark.parametrize("settings", [{}, {"calibrate": False}, {"tile": 24}])
def test_a_chosen_recall_is_kept_saved_and_moves_no_probability(settings, tmp_path):
    noisy = {"shape": (32, 32), "noise": 2.5}
    (images, labels), (new, truth) = textures(40, **noisy), textures(100, seed=1, **noisy)
    plain = quick(**settings).fit(images, labels)
    mv.save(quick(min_recall={"down": 0.9}, **settings).fit(images, labels), tmp_path / "m")
    model = mv.load(tmp_path / "m")
    found = model.assess(new)
    recalls = [
        np.mean(each[truth == "down"] == "down") for each in (plain.predict(new), found.labels)
    ]
    assert recalls[0] < 0.8 < 0.84 < recalls[1] < 1
    # Any chosen recall gives the trial models codebooks of their own, and so another temperature.
    unmoved = quick(min_recall={"down": 0.01}, **settings).fit(images, labels)
    assert_array_equal(unmoved.decision_function(new), plain.decision_function(new))
    assert_array_equal(found.probabilities, unmoved.predict_proba(new))
    assert_array_equal(found.labels, model.classes_[model.decision_function(new).argmax(axis=1)])
    assert_array_equal(found.by_group(range(300)).labels, found.labels)
    moved = np.flatnonzero(found.labels != plain.predict(new))[0]
    assert found.confidences[moved] == found.probabilities[moved, 1] < 0.5
    assert model.explain(new[moved]).label == "down"


def test_five_defective_images_find_most_and_say_what_they_prove():
    def images(n_good, n_defective, seed):
        good = textures(n_good, seed, ("across",), shape=(40, 40), noise=0.45)[0]
        defective = textures(n_defective, seed, ("slanted",), shape=(40, 40), noise=0.45)[0]
        return good + defective, np.repeat([0, 1], [n_good, n_defective])

    model, (new, truth) = quick(min_recall={1: 0.95}, C=0.3), images(60, 60, seed=1)
    with pytest.warns(mv.MahavecWarning, match=r"5 held-out images.*83\.3%.*54\.9%"):
        model.fit(*images(100, 5, seed=0))
    found = model.predict(new)
    assert roc_auc_score(truth, model.decision_function(new)) > 0.995
    assert found[truth == 1].mean() >= 0.9 > 0.1 >= found[truth == 0].mean()
    assert_array_equal(found, model.decision_function(new) > 0)
    assert model.set_params(min_recall=None).fit(*images(100, 5, 0)).predict(new).mean() < 0.25


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"up": 0.9}, "'up', which is not a class. Choose one of across, down"),
        ({"down": 95}, "such as 0.95 for 95%"),
        ({"down": 1.0}, "between 0 and 1"),
        ({"down": 0.9, "across": 0.9}, "must name one class"),
        (0.95, "must name one class"),
    ],
)
def test_a_wrong_recall_is_refused_before_any_reading(asked, message):
    with pytest.raises(ValueError, match=message):
        quick(min_recall=asked).fit(["a.png", "b.png"], ["across", "down"])


def test_score_goes_by_the_decision_that_was_fitted(model, monkeypatch):
    monkeypatch.setattr(model, "min_recall", {"absent": 0.9})
    evaluation = mv.score(model, mv.Dataset(*textures(2, seed=1, **TWO)))
    assert evaluation.methods["EucFV"].misses is None
    assert "min_recall changed after" in evaluation.warnings[0]


def test_a_class_that_cannot_be_held_out_sets_no_decision():
    images, labels = (each[5:] for each in textures())
    with pytest.raises(ValueError, match="at least three groups"):
        quick(min_recall={"across": 0.9}).fit(images, labels)


@pytest.mark.parametrize("classes", [("across", "down"), ("across", "down", "slanted")])
def test_evaluate_decides_inside_each_split_and_gives_auc_and_intervals(classes):
    data = mv.Dataset(*textures(15, classes=classes, shape=(32, 32), noise=2.5))
    model = quick(min_recall={"down": 0.8})
    evaluation = mv.evaluate(data, model, folds=3)
    result, (train, test) = evaluation.methods["EucFV"], evaluation.splits[0]
    numbered = np.argsort(np.argsort(data.groups.astype(str)))  # As a split hands its groups on.
    alone = model.fit(data.images[train], data.labels[train], numbered[train]).predict(
        data.images[test]
    )
    assert result.predicted[0] == alone.tolist()

    truth = data.labels[np.concatenate([split.test for split in evaluation.splits])]
    chances, flagged = np.vstack(result.probabilities), np.concatenate(result.predicted) == "down"
    scores = chances[:, 1] if len(classes) == 2 else chances
    assert result.auc == pytest.approx(roc_auc_score(truth, scores, multi_class="ovr"))
    assert result.misses == pytest.approx(1 - flagged[truth == "down"].mean())
    assert result.false_alarms == pytest.approx(flagged[truth != "down"].mean())
    exact = stats.binomtest(int(flagged[truth == "down"].sum()), 15).proportion_ci()
    assert_allclose(result.recall_intervals["down"], exact)
