"""Covariance pooling, against its formula in float64."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import mahavec as mv
from tests import oracle
from tests.model_files import rewrite
from tests.synthetic import textures

SHAPE = (40, 60)
IMAGES, LABELS = textures(shape=(40, 48))
NEW, NEW_LABELS = textures(2, seed=1, shape=(40, 48))


def sets(sizes, seed=0, length=12):
    """Each image has a covariance and a mean of its own, far from the origin."""
    rng, found = np.random.default_rng(seed), []
    for size in sizes:
        mixing = np.diag(np.geomspace(1, 0.1, length)) + 0.1 * rng.normal(size=(length, length))
        values = 50 + rng.normal(size=length) + rng.normal(size=(size, length)) @ mixing
        xy = rng.uniform(0, 1, (size, 2)) * np.subtract(SHAPE[::-1], 1)
        found.append(mv.Descriptors(values.astype(np.float32), xy, SHAPE))
    return found


TRAINING = sets([90, 60, 3, 120, 75, 80])


@pytest.mark.parametrize("device", ["cpu", "cpu:0", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("pyramid", [None, (1, (2, 3))])
@pytest.mark.parametrize("metric", ["global", "euclidean"])
@pytest.mark.parametrize(("n_components", "emphasis"), [(5, 0), (64, 0), (8, 12)])
def test_it_follows_the_formula_even_with_few_descriptors_or_none(
    n_components, emphasis, metric, pyramid, device
):
    if device != "cpu":
        torch = pytest.importorskip("torch")
        if device == "cuda" and not torch.cuda.is_available():
            pytest.skip("there is no GPU")
    new = sets([200, 12, 4, 1, 0], seed=1)
    encoder = mv.CovariancePooling(
        n_components, metric=metric, emphasis=emphasis, pyramid=pyramid, device=device
    )
    found = encoder.fit(TRAINING).transform(new)
    expected = oracle.covariance_vectors(TRAINING, new, n_components, metric, pyramid, emphasis)
    assert found.dtype == np.float32
    assert_allclose(found, expected, atol=1e-6 if device == "cpu" else 1e-4)
    assert_allclose(np.linalg.norm(found, axis=1), [1, 1, 1, 1, 0], atol=1e-6)
    assert clone(encoder).vector_length(12) == found.shape[1]


def test_a_blank_image_and_a_constant_axis_give_finite_vectors():
    flat = [np.c_[each.values, np.ones(len(each))] for each in TRAINING]
    found = mv.CovariancePooling(ridge=0).fit(flat).transform([flat[0][[0] * 50], flat[0][:1]])
    assert_allclose(found[0], found[1], atol=1e-6)
    assert np.linalg.norm(found[0]) == pytest.approx(1)


def test_the_mean_is_that_of_whole_images_when_the_sample_is_small():
    """An even share would be 10 descriptors an image, whose root is some 12% too small."""
    many = np.random.default_rng(0).normal(size=(400, 40, 10))
    found = mv.CovariancePooling(10, max_samples=4000, random_state=0).fit(many)
    roots = [oracle.matrix_root((each - found.center_) @ found.axes_.T) for each in many]
    assert np.linalg.norm(found.mean_ - np.mean(roots, axis=0)) < 0.05 * np.linalg.norm(found.mean_)


def test_a_descriptors_share_is_the_scores_slope_in_its_weight():
    encoder, (image,) = mv.CovariancePooling(6).fit(TRAINING), sets([30], seed=2)
    weights, (vector,) = np.random.default_rng(0).normal(size=21), encoder.transform([image])
    y = (image.values - encoder.center_) @ encoder.axes_.T
    root = oracle.matrix_root(y)
    gains, slopes = weights / np.linalg.norm(root - encoder.mean_), []
    for step in 1e-6 * np.eye(30):
        slopes.append(gains @ (oracle.matrix_root(np.sqrt(1 + step)[:, None] * y) - root) / 1e-6)
    expected = 2 * np.array(slopes) - gains @ encoder.mean_ / 30
    assert_allclose(encoder.explain(image, weights * vector), expected, atol=1e-5)


@pytest.mark.parametrize("pyramid", [None, (1, 3)])
@pytest.mark.parametrize(("size", "emphasis"), [(100, 0), (100, 8), (4, 0), (1, 4)])
def test_the_shares_add_up(size, emphasis, pyramid):
    encoder = mv.CovariancePooling(emphasis=emphasis, pyramid=pyramid).fit(TRAINING)
    (image,) = sets([size], seed=2)
    (vector,) = encoder.transform([image])
    credits = np.random.default_rng(0).normal(size=len(vector)) * vector
    assert encoder.explain(image, credits).sum() == pytest.approx(credits.sum(), abs=1e-6)


@pytest.mark.parametrize("settings", [{}, {"pyramid": (1, 2), "metric": "global"}, {"tile": 32}])
def test_it_varies_a_method_explains_and_is_saved(settings, tmp_path):
    model = mv.ImageClassifier("fast", encoding="covariance", random_state=0, **settings)
    assert_array_equal(model.fit(IMAGES, LABELS).predict(NEW), NEW_LABELS)
    assert all(isinstance(each.encoder, mv.CovariancePooling) for each in model.branches_)
    found = model.explain(NEW[0])
    assert found.contributions.sum() + found.bias == pytest.approx(found.score, abs=1e-5)
    assert found.score == pytest.approx(model.decision_function(NEW)[0].max(), abs=1e-5)
    mv.save(model, tmp_path / "m")
    assert_array_equal(mv.load(tmp_path / "m").predict_proba(NEW), model.predict_proba(NEW))
    other = clone(model).set_params(n_jobs=1).fit(IMAGES, LABELS)
    assert_array_equal(other.coef_, model.coef_)


def test_a_file_whose_axes_do_not_fit_is_refused(tmp_path):
    mv.save(
        mv.ImageEncoder([(mv.LocalColor(), mv.CovariancePooling(4))]).fit(IMAGES), tmp_path / "m"
    )

    def cut(_, tensors):
        tensors["branch.0.fitted.axes_"] = tensors["branch.0.fitted.axes_"][:3]

    rewrite(tmp_path / "m", cut, sign=True)
    with pytest.raises(ValueError, match="do not fit its centre and its mean"):
        mv.load(tmp_path / "m")


def test_a_change_after_the_fit_draws_a_warning_unless_it_can_be_followed():
    encoder = mv.CovariancePooling(4).fit(TRAINING)
    assert encoder.set_params(pyramid=(1, 2)).transform(TRAINING).shape == (6, 50)
    with pytest.warns(mv.MahavecWarning, match="metric changed after"):
        encoder.set_params(metric="euclidean").transform(TRAINING)


@pytest.mark.parametrize(
    ("settings", "training", "new", "message"),
    [
        ({"metric": "local"}, TRAINING, [], "no words, so it has no local metric"),
        ({"n_components": 0}, TRAINING, [], "n_components must be"),
        ({}, [np.ones((9, 3))], [], "all are alike"),
        ({}, [np.empty((0, 3))], [], "no descriptors to learn from"),
        ({}, [np.full((9, 3), np.nan)], [], "NaN"),
        ({}, TRAINING, [np.full((9, 12), np.nan)], "NaN"),
        ({}, TRAINING, [np.ones((9, 3))], "3 numbers each, but the encoder was fitted on 12"),
        ({"pyramid": (2,)}, TRAINING, [np.ones((9, 12))], "needs the descriptors' positions"),
    ],
)
def test_mistakes_are_named(settings, training, new, message):
    with pytest.raises(ValueError, match=message):
        mv.CovariancePooling(**settings).fit(training).transform(new)


def test_the_report_shows_the_patches_that_add_most(tmp_path):
    model = mv.ImageClassifier("fast", encoding="covariance", calibrate=False)
    mv.write_report(mv.evaluate(mv.Dataset(IMAGES, LABELS), model, folds=2), tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text("utf-8")
    assert "edges (SIFT)</div>" in page  # It names no word.
    assert 'alt="A patch"' in page
