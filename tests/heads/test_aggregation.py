"""Tiles to images to groups, on scores whose distribution is known."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mahavec as mv
from mahavec.heads.aggregation import TYPICAL, WORST, TileScores
from mahavec.heads.defect_pixels import PixelLevels
from mahavec.heads.departure import DepartureHead
from mahavec.heads.thresholds import ConformalScores, GroupConformalScores
from tests.synthetic import quick, textures


def test_each_rule_is_the_plain_formula():
    rng = np.random.default_rng(0)
    values, owners = rng.normal(size=(41, 3)), rng.choice([0, 1, 3], 41)
    parts = [values[owners == owner] for owner in (0, 1, 3)]
    assert_allclose(TYPICAL.scores(values, owners, 4)[[0, 1, 3]], [p.mean(axis=0) for p in parts])
    for rule, share in ((TYPICAL, 0.5), (WORST, 1)):
        expected = [np.quantile(part[:, 0], share, method="lower") for part in parts]
        assert_array_equal(rule.novelty(values[:, 0], owners, 4), np.insert(expected, 2, np.nan))


@pytest.mark.parametrize(("trained", "new"), [(5, 5), (1, 5), (2, 6), (5, 1)])
def test_the_rate_of_false_alarms_holds_for_groups_of_any_size(trained, new):
    rng, n_groups = np.random.default_rng(1), 20_000

    def parts(size):
        novelty = rng.normal(size=(n_groups, size)) + 0.3 * rng.normal(size=(n_groups, 1))
        return novelty, np.repeat(np.arange(n_groups), size)

    good, groups = parts(trained)
    highest = GroupConformalScores(
        ConformalScores.of(good.max(axis=1), np.arange(n_groups)), trained
    )
    head = DepartureHead(
        np.ones(1), ConformalScores.of(good.ravel(), groups), highest, PixelLevels(1, 1, 1)
    )
    novelty, groups = parts(new)
    n = novelty.size
    scores = TileScores(
        np.empty((n, 0)), novelty.ravel(), np.arange(n), np.zeros((n, 4)), [None] * n
    )
    assert head.assess(scores, 0.05).by_group(groups).unusual.mean() == pytest.approx(
        0.05, abs=0.01
    )


@pytest.mark.filterwarnings("ignore::mahavec.MahavecWarning")
def test_the_accuracy_by_group_is_that_of_the_models_verdicts():
    rng = np.random.default_rng(2)
    images, labels = list(rng.random((96, 24, 24))), np.repeat(["bad", "good"], 48)
    images[::3] = textures(16, classes=("across", "down"), shape=(24, 24))[0]
    groups, old, new = np.arange(96) // 4, np.arange(96) % 8 < 4, np.arange(96) % 8 >= 4
    images = np.array(images)
    model = quick(n_words=2, min_recall={"bad": 0.99}).fit(images[old], labels[old], groups[old])
    (result,) = mv.score(model, mv.Dataset(images[new], labels[new], groups[new])).methods.values()
    found, truth = model.assess(images[new]).by_group(groups[new]), labels[new][::4]
    assert result.group_accuracy == np.mean(found.labels == truth)
    assert (found.labels != model.classes_[found.probabilities.argmax(axis=1)]).any()
