"""k-means and EM against scikit-learn, from the same start."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.cluster import KMeans
from sklearn.metrics import pairwise_distances_argmin
from sklearn.mixture import GaussianMixture

import mahavec as mv
from mahavec.core import fitting
from mahavec.core.codebook import euclidean_codebook
from mahavec.core.fitting import Schedule, diagonal_em, kmeans, mixture_from_words, seed_words
from mahavec.core.full_covariance import COVARIANCE_RIDGE, full_em
from tests import oracle
from tests.synthetic import descriptor_sets

X = np.concatenate(descriptor_sets(rows=1000)[0])
X -= X.mean(axis=0)
START = seed_words(X, 18, np.random.default_rng(0))


def peer_em(values, kind, steps, reg_covar, priors, means, precisions):
    peer = GaussianMixture(
        len(priors),
        covariance_type=kind,
        max_iter=steps,
        tol=0,
        reg_covar=reg_covar,
        weights_init=priors,
        means_init=means,
        precisions_init=precisions,
        init_params="random",
    )
    with warnings.catch_warnings(action="ignore"):
        return peer.fit(values.astype(float))


def test_kmeans_follows_scikit_learn():
    words, done = kmeans(X, START, Schedule(8, 0))
    peer = KMeans(18, init=START.means, max_iter=8, tol=0).fit(X.astype(float))
    assert done == 8
    assert_allclose(words.means, peer.cluster_centers_, atol=1e-4)


def test_diagonal_em_follows_scikit_learn():
    start = mixture_from_words(X, START, Schedule(1, 0))
    ours, _ = diagonal_em(X, start, Schedule(8, 0))
    peer = peer_em(X, "diag", 8, 0, start.priors, start.means, 1 / start.variances)
    assert_allclose(ours.priors, peer.weights_, atol=1e-5)
    assert_allclose(ours.means, peer.means_, atol=1e-3)
    assert_allclose(ours.variances, peer.covariances_, rtol=2e-3)


@pytest.mark.parametrize("source", ["generated", "real"])
def test_full_em_reaches_the_likelihood_of_scikit_learn(request, source):
    x = X
    if source == "real":
        x = np.concatenate([item.values[::12] for item in request.getfixturevalue("real_sets")])
    words, _ = kmeans(x, seed_words(x, 6, np.random.default_rng(0)), Schedule(3, 0))
    ridge = COVARIANCE_RIDGE * np.linalg.eigvalsh(np.cov(x.T, bias=True))[-1]
    nearest = pairwise_distances_argmin(x, words.means)
    members = [x[nearest == k].astype(float) for k in range(6)]
    precisions = [
        np.linalg.inv(np.cov(m.T, bias=True) + ridge * np.eye(m.shape[1])) for m in members
    ]
    priors, means = np.bincount(nearest) / len(x), [m.mean(axis=0) for m in members]
    peer = peer_em(x, "full", 6, ridge, priors, means, np.array(precisions))
    ours, _ = full_em(x, words, x.shape[1], Schedule(6, 0))
    assert oracle.log_likelihood(x, ours).mean() == pytest.approx(
        peer.score(x.astype(float)), abs=1e-3
    )


def test_block_covariances_are_the_diagonal_blocks_and_the_last_may_be_shorter():
    book = mv.FisherVector(1, covariance="block", block_size=4).fit([X]).codebook_
    full = np.cov(X.T, bias=True)
    block = np.arange(11) // 4
    ridged = full + COVARIANCE_RIDGE * np.linalg.eigvalsh(full)[-1] * np.eye(11)
    (w,) = book.whitening
    assert_allclose(np.linalg.inv(w.T @ w), ridged * (block[:, None] == block), atol=1e-5)


@pytest.mark.parametrize("covariance", ["block", "full"])
def test_words_with_fewer_descriptors_than_dimensions_are_stable(covariance):
    x = np.random.default_rng(0).normal(size=(3, 40, 64))
    encoder = mv.FisherVector(20, covariance=covariance, random_state=0).fit(x[:2])
    assert oracle.cosine(encoder.transform(x)[2], oracle.encode(encoder, x[2])) >= 0.9999


@pytest.mark.parametrize(
    "fit",
    [kmeans, diagonal_em, lambda x, start, schedule: full_em(x, start, 11, schedule)],
    ids=["k-means", "diagonal", "full"],
)
def test_empty_words_are_restarted(fit):
    stranded = euclidean_codebook(np.vstack([START.means[:4], np.full((4, 11), 1e3)]))
    book, _ = fit(X, stranded, Schedule(10, 0))
    chosen = np.bincount(oracle.log_joint(X, book).argmax(axis=1), minlength=8)
    assert chosen.min() > 100


def test_variances_are_floored():
    x = np.vstack([X, np.full((500, 11), 9, np.float32)])
    variances = mv.FisherVector(6, random_state=0).fit([x]).codebook_.variances
    assert variances.min() == pytest.approx(fitting.VARIANCE_FLOOR * x.var(axis=0).max(), rel=1e-3)


def test_iteration_stops_at_the_tolerance():
    loose, strict = (mv.FisherVector(6, tol=t, random_state=0).fit([X]) for t in (0.1, 0))
    assert loose.n_iter_ < strict.n_iter_ == 30


def test_seeding_finds_small_distant_clusters():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 8)).astype(np.float32)
    x[:40] += 1000 * np.repeat(np.eye(8), 5, axis=0)
    assert (seed_words(x, 9, rng).means.max(axis=0) > 900).all()
