import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mahavec as mv
from mahavec.embedding.estimator import state_of
from mahavec.encoders.catalogue import ENCODINGS
from mahavec.encoders.encoder import traits_of
from mahavec.models.discriminative_words import word_evidence
from mahavec.runtime.executor import Executor
from tests import oracle
from tests.synthetic import quick, textures

pytestmark = pytest.mark.usefixtures("one_core")
IMAGES, LABELS = textures(3, shape=(40, 52))
NEW = textures(1, seed=1)[0]


def assert_adds_up(model, image):
    scores = np.atleast_1d(model.decision_function([image])[0])
    scores = scores if len(scores) > 1 else [-scores[0], scores[0]]
    for code, (label, score) in enumerate(zip(model.classes_, scores, strict=True)):
        found = model.explain(image, label)
        assert found.score == pytest.approx(score, abs=1e-5)
        by_word, _ = word_evidence(state_of(model), [found.pixels], code, Executor())
        for parts in (found.contributions, found.heatmap, np.array([*by_word.values()])):
            assert parts.sum() + found.bias == pytest.approx(score, abs=1e-4)


@pytest.mark.parametrize(("pooling", "pyramid"), [("sum", None), ("average", (1, (3, 2)))])
@pytest.mark.parametrize("metric", ["euclidean", "global", "local"])
@pytest.mark.parametrize("encoding", [name for name in ENCODINGS if name != "covariance"])
def test_contributions_add_up_to_the_score(encoding, metric, pooling, pyramid):
    settings = {"encoding": encoding, "metric": metric, "pooling": pooling, "pyramid": pyramid}
    assert_adds_up(quick(calibrate=False, **settings).fit(IMAGES, LABELS), NEW[0])


@pytest.mark.parametrize("pyramid", [None, (1, (3, 2))])
@pytest.mark.parametrize("metric", ["euclidean", "global"])
def test_a_covariance_s_contributions_add_up_to_the_score(metric, pyramid):
    settings = {"encoding": "covariance", "n_words": None, "metric": metric, "pyramid": pyramid}
    model = quick(calibrate=False, **settings).fit(IMAGES, LABELS)
    for label, score in zip(model.classes_, model.decision_function(NEW[:1])[0], strict=True):
        found = model.explain(NEW[0], label)
        assert found.heatmap.sum() + found.bias == pytest.approx(score, abs=1e-4)


@pytest.mark.parametrize(
    "image", [NEW[1], np.zeros((30, 30)), np.ones((4, 4))], ids=["new", "blank", "tiny"]
)
@pytest.mark.filterwarnings("ignore:In 1 image .*(blank|too few pixels)")
def test_they_add_up_over_branches_and_for_two_classes(image):
    branches = [
        (mv.DenseSIFT(sizes=(3, 5)), mv.FisherVector(weight_terms=True, pyramid=(1, 2)), 2),
        (mv.LocalColor(), mv.VLAD(normalize_words=True)),
    ]
    assert_adds_up(quick(branches, max_side=60).fit(IMAGES[:6], LABELS[:6]), image)


def test_each_contribution_follows_the_formula():
    model = quick("LMahaFV", calibrate=False).fit(IMAGES, LABELS)
    extractor, encoder, _ = model.branches_[0]
    x = extractor.transform(IMAGES)[0].values
    z, gamma = oracle.residuals(x, encoder.codebook_), oracle.weights(encoder, x)[..., None]
    gamma[gamma < 1e-6] = 0
    codes = np.stack([gamma * z, gamma * (z**2 - 1)], axis=1).reshape(len(x), -1)
    pooled = np.where(codes.sum(axis=0) == 0, np.inf, codes.sum(axis=0))
    expected = codes @ (model.coef_[1] * model.encode(IMAGES[:1])[0] / pooled)
    assert_allclose(
        model.explain(IMAGES[0], "down").contributions, expected, atol=0.01 * np.abs(expected).max()
    )


def test_the_map_points_at_the_half_that_shows_the_class():
    model = quick("EucBoVW", n_words=12, calibrate=False).fit(*textures(noise=0.1))
    across, down, _ = textures(1, seed=1, noise=0.1)[0]
    image = np.hstack([across, down])
    left, right = np.hsplit(model.explain(image, "down").heatmap, 2)
    assert left.sum() < 0 < right.sum()
    assert model.explain(down).label == "down"


@pytest.mark.parametrize("method", ["LMahaFV", "LMahaBoVW"])
def test_each_descriptors_favourite_word(method):
    extractor, encoder, _ = quick(method, calibrate=False).fit(IMAGES, LABELS).branches_[0]
    x = extractor.transform(NEW)[0].values
    _, words, squares = traits_of(encoder).word_evidence(x, np.zeros(encoder.vector_length()))
    assert_array_equal(words, oracle.weights(encoder, x).argmax(axis=1))
    z = oracle.residuals(x, encoder.codebook_)[np.arange(len(x)), words]
    assert_allclose(squares, (z**2).sum(axis=1), rtol=1e-4)


def test_a_coarse_branch_beside_a_fine_one_leaves_no_dots_in_the_map():
    coarse, fine = (mv.LocalColor(20), mv.VLAD(2)), (mv.LocalColor(2), mv.VLAD(2), 1e-6)
    model = mv.ImageClassifier([coarse, fine], calibrate=False, random_state=0)
    heatmap = model.fit(IMAGES, LABELS).explain(NEW[0]).heatmap
    assert np.abs(np.diff(heatmap)).max() < 0.1 * np.abs(heatmap).max()
