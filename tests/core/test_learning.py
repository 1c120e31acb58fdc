"""The metrics and the parts of a learned codebook."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import PCA

import mahavec as mv
from tests import oracle
from tests.synthetic import descriptor_sets

SETS, LABELS = descriptor_sets()
X = np.concatenate(SETS).astype(float)


def learn(n_words=20, **settings):
    return mv.FisherVector(n_words, random_state=0, **settings).fit(SETS, LABELS).codebook_


def assert_whitens(w, x, ridge=0.05):
    """W is the eigen factor: it diagonalises the covariance, strongest axis first."""
    covariance = np.cov(x.T, bias=True)
    values = np.linalg.eigvalsh(covariance)[::-1]
    ridged = values + ridge * values[0]
    assert_allclose(w @ covariance @ w.T, np.diag(values / ridged), atol=1e-5)
    assert_allclose(w @ w.T, np.diag(1 / ridged), atol=1e-5)


def test_euclidean():
    book = learn()
    assert_array_equal(book.whitening, [np.eye(11)])
    assert_allclose(book.center, X.mean(axis=0))


def test_global():
    (w,) = learn(metric="global").whitening
    assert_whitens(w, X)


def test_local_has_a_part_for_each_class_and_a_global_one():
    book = learn(metric="local")
    assert_array_equal(np.bincount(book.part), [3, 3, 3, 11])
    assert_allclose(np.bincount(book.part, book.priors), np.bincount(book.part) / 20)
    for part, x in enumerate([*(X[np.repeat(LABELS, 150) == c] for c in range(3)), X]):
        assert_whitens(book.whitening[part], x)
        # After an EM step, a mixture's mean is the mean of the descriptors that it was fitted to.
        words = book.part == part
        mean = np.average(book.means[words], axis=0, weights=book.priors[words])
        assert_allclose(mean, book.whitening[part] @ (x.mean(axis=0) - book.center), atol=1e-4)


def test_principal_axes_match_scikit_learn():
    pca = PCA(5).fit(X)
    assert_allclose(learn(n_components=5).whitening[0], pca.components_, atol=1e-5)
    (w,) = learn(metric="global", n_components=5, ridge=0).whitening
    assert_allclose(np.cov(w @ X.T, bias=True), np.eye(5), atol=1e-5)
    local = learn(metric="local", n_components=5).whitening[0]
    assert_whitens(local @ pca.components_.T, pca.transform(X[np.repeat(LABELS, 150) == 0]))


def test_the_ridge_cancels_in_a_fisher_vector():
    """The global metric equals the Euclidean on descriptors rotated to the principal axes."""
    encoder = mv.FisherVector(8, metric="global", random_state=0).fit(SETS)
    book = encoder.codebook_
    stretch = np.linalg.norm(book.whitening[0], axis=1)
    plain = mv.FisherVector.from_mixture(
        book.priors, book.means / stretch, book.variances / stretch**2
    )
    rotated = PCA().fit(X).transform(X[:150])
    assert oracle.cosine(plain.transform([rotated]), encoder.transform([X[:150]])) >= 0.99999


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"part": np.arange(20) % 2}, "sorted by part"),
        ({"means": np.zeros((20, 3))}, "means must have shape"),
        ({"priors": np.full(20, np.nan)}, "NaN"),
    ],
)
def test_a_codebook_that_the_kernels_could_not_index_is_refused(change, message):
    with pytest.raises(ValueError, match=message):
        replace(learn(), **change)
