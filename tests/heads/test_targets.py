"""The heads for a number, for grades and for several labels, on vectors alone."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.calibration import _sigmoid_calibration
from sklearn.linear_model import Ridge
from sklearn.svm import SVC

from mahavec.datasets.targets import as_flags
from mahavec.heads import ridge
from mahavec.heads.aggregation import TileScores
from mahavec.heads.grades import GradeLearner
from mahavec.heads.labels import LabelsLearner
from mahavec.heads.learner import HeldOutImages, TrainingVectors
from mahavec.heads.number import NumberLearner


def problem(vectors, labels):
    n, gram = len(vectors), (vectors @ vectors.T).astype(np.float64)
    return TrainingVectors(vectors, gram, np.arange(n), labels, np.ones(n), np.arange(n), 0, map)


def held_out(scores, labels):
    n = len(scores)
    tiles = TileScores(scores, np.zeros(n), np.arange(n), np.zeros((n, 4)), [None] * n)
    return HeldOutImages(tiles, labels, np.arange(n))


@pytest.mark.parametrize("most", [1000, 50], ids=["by the kernel", "iteratively"])
def test_the_regression_is_scikit_learns_ridge(monkeypatch, most):
    monkeypatch.setattr(ridge, "_RIDGES", np.array([0.3]))
    monkeypatch.setattr(ridge, "_MOST_IN_A_KERNEL", most)
    rng = np.random.default_rng(0)
    vectors, rows = (3 + rng.normal(size=(130, 20))).astype("f"), np.arange(10, 130)
    values, weights = 500 + vectors[rows] @ rng.normal(size=20), rng.uniform(0.5, 1.5, 120)
    linear, _ = ridge.fit_regression(vectors, rows, values, weights, rows // 3)
    alpha = 0.3 * vectors[rows].var(axis=0).sum()
    peer = Ridge(alpha).fit(vectors[rows], values, weights / weights.mean())
    assert_allclose(linear.scores(vectors[:10])[:, 0], peer.predict(vectors[:10]), atol=0.03)


def test_the_ridge_is_chosen_on_whole_groups():
    """Within a group the values repeat, and between groups nothing predicts them."""
    rng, groups = np.random.default_rng(1), np.arange(120) // 6
    vectors = (rng.normal(size=(20, 200))[groups] + 0.1 * rng.normal(size=(120, 200))).astype("f")
    arguments = (vectors, np.arange(120), rng.normal(size=20)[groups], np.ones(120))
    assert ridge.fit_regression(*arguments, np.arange(120))[1] > 0.9
    assert ridge.fit_regression(*arguments, groups)[1] < 0.2


def test_a_range_holds_nine_values_in_ten_both_where_errors_are_small_and_large():
    rng = np.random.default_rng(2)
    values = rng.uniform(10, 100, 80_000)
    truth, learner = values * rng.normal(1, 0.15, 80_000), NumberLearner()
    head = learner.head(None, None, truth)
    assert np.isinf(learner.calibrated(head, held_out(values[:8, None], truth[:8])).reach[2])
    head = learner.calibrated(head, held_out(values[:20_000, None], truth[:20_000]))
    found = head.outputs(values[:, None])
    holds = ((found["low"] <= truth) & (truth <= found["high"]))[20_000:]
    for half in (values[20_000:] < 55, values[20_000:] >= 55):
        assert holds[half].mean() == pytest.approx(0.9, abs=0.01)
    assert head.outputs(np.array([[-5.0]]))["values"].tolist() == [0]


@pytest.mark.parametrize("used", [[0, 1, 2, 3], [0, 1, 3], [1, 2]])
def test_grades_follow_their_order_and_not_their_names(used):
    rng, order = np.random.default_rng(3), np.array(["none", "mild", "severe", "fatal"])
    ranks = rng.choice(used, 400)
    vectors = np.column_stack([ranks + rng.normal(0, 0.1, 400), rng.normal(0, 0.3, (400, 30))])
    vectors, classes = vectors.astype("f"), np.unique(order[ranks])
    learner = GradeLearner(1, "balanced", True, classes, order=order.tolist())
    linear = learner.fit(problem(vectors[:100], order[ranks[:100]]))
    predicted = classes[linear.scores(vectors[100:]).argmax(axis=1)]
    assert np.mean(predicted == order[ranks[100:]]) > 0.95


def test_each_label_has_scikit_learns_svm_and_sigmoid():
    vectors = np.random.default_rng(4).normal(size=(200, 10)).astype("f")
    flags = np.column_stack([vectors[:, 0] + vectors[:, 9] ** 2 > 1, vectors[:, 1] ** 3 > 1])
    learner, labels = LabelsLearner(0.5, "balanced"), as_flags(flags)
    scores = (linear := learner.fit(problem(vectors, labels))).scores(vectors)
    head = learner.calibrated(learner.head(linear, None, labels), held_out(scores, labels))
    for own, found, sigmoid in zip(flags.T, scores.T, head.sigmoids.T, strict=True):
        peer = SVC(C=0.5, kernel="linear", class_weight="balanced", tol=1e-4).fit(vectors, own)
        assert_allclose(found, peer.decision_function(vectors), atol=0.01)
        assert_allclose(-sigmoid, _sigmoid_calibration(found, own), atol=0.01)
