"""The distances to the classes, against their formula in float64."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.kernel_ridge import KernelRidge

from mahavec.heads import ridge
from mahavec.heads.aggregation import TYPICAL
from mahavec.heads.class_distances import RIDGE, ClassDistances
from mahavec.heads.novelty import SKETCH_LENGTH, NoveltyFeatures, count_sketch, learn_classes


def formula(x, rows, codes, unit):
    def distance(own):
        centred, gap = (own - own.mean(axis=0)) / unit, (x - own.mean(axis=0)) / unit
        scatter = centred.T @ centred + RIDGE * np.eye(len(x))
        return RIDGE * (gap @ np.linalg.solve(scatter, gap) + 1 / len(own))

    return min(distance(rows[codes == code]) for code in set(codes))


@pytest.mark.parametrize(("n_rows", "length"), [(24, 50), (900, 8)])
def test_the_distances_follow_the_formula_and_leave_whole_groups_out(n_rows, length):
    rng = np.random.default_rng(0)
    codes, groups = np.arange(n_rows) % 3, np.arange(n_rows) // 4  # Groups span the classes.
    rows, new = rng.normal(codes[:, None], 1, (n_rows, length)), rng.normal(1, 2, (5, length))
    found, unit = ClassDistances(rows, codes), np.sqrt(rows.var(axis=0).sum())
    assert_allclose(found.nearest(new), [formula(x, rows, codes, unit) for x in new], rtol=2e-3)
    others = (groups != group for group in groups)
    expected = [formula(x, rows[o], codes[o], unit) for x, o in zip(rows, others, strict=True)]
    assert_allclose(found.nearest_held_out(rows, groups), expected, rtol=2e-3)


def test_a_class_of_one_group_is_not_taken_for_a_new_one():
    codes = np.arange(20) // 10
    rows = np.random.default_rng(0).normal(5 * codes[:, None], 1, (20, 30))
    _, by_image = learn_classes(NoveltyFeatures(rows, rows), codes, np.arange(20))
    assert_array_equal(
        learn_classes(NoveltyFeatures(rows, rows), codes, codes, np.arange(20))[1], by_image
    )


def test_the_ridge_scores_are_scikit_learn_s_with_and_without_each_group():
    rng, codes, groups = np.random.default_rng(0), np.arange(30) % 5 // 2, np.arange(30) // 3
    rows, sizes = rng.normal(codes[:, None], 1, (30, 12)), np.bincount(codes)
    scaled = (rows - rows.mean(axis=0)) / np.sqrt(rows.var(axis=0).sum())

    def scores(kept):
        model = KernelRidge(ridge.RIDGE, kernel="poly", degree=1, gamma=1, coef0=1)
        weights = sizes.mean() / sizes[codes[kept]]
        return model.fit(scaled[kept], np.eye(3)[codes[kept]], weights).predict(scaled)

    head, held_out = ridge.fit_ridge(rows, codes, groups)
    assert_allclose(head.scores(rows), scores(groups >= 0), atol=1e-5)
    assert_allclose(held_out, [scores(groups != g)[row] for row, g in enumerate(groups)], atol=1e-9)


@pytest.mark.parametrize("length", [100, 3000, 3 * SKETCH_LENGTH + 7])
def test_folding_keeps_products_and_joins_members(length):
    vectors = np.random.default_rng(0).random((6, 3 * length), np.float32)  # All far from 0.
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    whole = count_sketch(vectors)
    assert whole.shape[1] == min(3 * length, SKETCH_LENGTH)
    assert_allclose(whole @ whole.T, vectors @ vectors.T, atol=0.06)
    by_member = [count_sketch(part, n, 3) for n, part in enumerate(np.hsplit(vectors, 3))]
    assert_allclose(sum(by_member), whole, atol=1e-6)


def test_the_median_passes_a_threshold_if_most_values_do():
    values, owners = np.array([4.0, 1, 9, 2, 3, 8, 7]), np.array([0, 0, 3, 0, 0, 3, 3])
    assert_array_equal(TYPICAL.novelty(values, owners, 4), [2, np.nan, np.nan, 8])
