"""Nested names for the settings of branches, and weights for images."""

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.svm import SVC

import mahavec as mv
from tests.synthetic import quick, textures

IMAGES, LABELS = textures(noise=1.0, shape=(40, 48))
NEW = textures(2, seed=1, shape=(40, 48))[0]


def model(ridge=0.05, step=3, weight=1.0):
    first = (mv.DenseSIFT(step), mv.VLAD(3, metric="global", ridge=ridge))
    branches = [first, mv.Branch(mv.LocalPatch(), mv.VLAD(2), weight)]
    return mv.ImageClassifier(branches, calibrate=False, random_state=0)


def test_a_search_by_nested_names_trains_what_the_branches_would():
    grid = {
        "method__0__encoder__ridge": [0.001, 10.0],
        "method__0__extractor__step": [4],
        "method__1__weight": [0.5],
    }
    assert set(grid) < set(model().get_params())
    search = GridSearchCV(model(), grid, cv=2, scoring="neg_log_loss", error_score="raise")
    scores = search.fit(IMAGES, LABELS).cv_results_["mean_test_score"]
    assert scores[0] != scores[1]
    expected = model(search.best_params_["method__0__encoder__ridge"], 4, 0.5).fit(IMAGES, LABELS)
    assert_array_equal(search.decision_function(NEW), expected.decision_function(NEW))


def test_the_given_branches_are_never_changed_and_a_step_can_be_replaced():
    shared = mv.VLAD(2)
    branches = [(mv.DenseSIFT(), shared), (mv.LocalColor(), shared)]
    changed = mv.ImageEncoder().set_params(
        method__1__encoder__n_words=5,
        method__1__encoder=mv.LLC(),
        method__0__encoder__ridge=1.0,
        method=branches,
    )
    found = [repr(branch.encoder) for branch in clone(changed).method]
    assert found == ["VLAD(n_words=2, ridge=1.0)", "LLC(n_words=5)"]
    assert (branches[0][1], branches[1][1], shared.ridge) == (shared, shared, 0.05)


def test_a_nested_change_after_the_fit_draws_a_warning():
    fitted = model().fit(IMAGES, LABELS).set_params(method__0__encoder__ridge=1)
    with pytest.warns(mv.MahavecWarning, match="method changed after"):
        fitted.predict(NEW)


def test_a_wrong_nested_name_is_refused_with_the_right_one():
    with pytest.raises(ValueError, match="nearest are method__0__encoder__ridge"):
        model().set_params(method__0__ridge=1)
    with pytest.raises(ValueError, match=r"needs a list of branches.*ridge"):
        mv.ImageClassifier("fast").set_params(method__0__encoder__ridge=1)


def test_a_nested_setting_that_would_be_overruled_is_refused():
    with pytest.raises(ValueError, match="ridge would overrule method__0__encoder__ridge"):
        model().set_params(ridge=1).set_params(method__0__encoder__ridge=2)


def test_ridge_varies_a_named_method():
    fitted = quick("GMahaFV", ridge=0.5, calibrate=False).fit(IMAGES, LABELS)
    assert fitted.branches_[0].encoder.ridge == 0.5


@pytest.mark.parametrize("class_weight", [None, {"down": 0.3}])
def test_weights_are_those_of_scikit_learns_svm(class_weight):
    weights = np.random.default_rng(0).uniform(0.1, 3, 18)
    fitted = quick(C=0.5, class_weight=class_weight).fit(IMAGES, LABELS, sample_weight=weights)
    weights = weights * [(class_weight or {}).get(label, 1) for label in LABELS]
    x, new = fitted.encode(IMAGES), fitted.encode(NEW)
    svms = [
        SVC(kernel="linear", C=0.5, tol=1e-6).fit(x, c == LABELS, weights) for c in fitted.classes_
    ]
    expected = np.transpose([svm.decision_function(new) for svm in svms])
    assert_allclose(fitted.decision_function(NEW), expected, atol=1e-3)


def test_a_weight_of_zero_leaves_the_image_out():
    weights = np.arange(18) % 3
    kept = np.flatnonzero(weights)
    found = quick().fit(IMAGES, LABELS, sample_weight=weights)
    expected = quick().fit([IMAGES[n] for n in kept], LABELS[kept], sample_weight=weights[kept])
    assert_array_equal(found.predict_proba(NEW), expected.predict_proba(NEW))


def test_weights_are_routed_by_scikit_learn():
    weights = np.where(LABELS == "down", 1e-4, 1)
    with sklearn.config_context(enable_metadata_routing=True):
        asking = quick(calibrate=False).set_fit_request(sample_weight=True)
        asking.set_score_request(sample_weight=False)
        found = cross_validate(
            asking, IMAGES, LABELS, cv=2, params={"sample_weight": weights}, return_estimator=True
        )
    assert all("down" not in fitted.predict(NEW) for fitted in found["estimator"])


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (np.ones(17), "for each of the 18"),
        (np.r_[-1, np.ones(17)], "0 or more"),
        (np.r_[np.nan, np.ones(17)], "0 or more"),
        (LABELS, "must have a number"),
        (LABELS != "down", "class 'down' has a sample_weight of zero"),
    ],
)
def test_wrong_weights_are_refused_before_any_image_is_read(weights, message):
    with pytest.raises(ValueError, match=message):
        quick().fit(["missing.png"] * 18, LABELS, sample_weight=weights)
