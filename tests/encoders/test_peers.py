"""Against VLFeat, scikit-image, scikit-learn, faiss and OpenCV, on real descriptors."""

import warnings

import cv2
import faiss
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from skimage.feature import fisher_vector
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.mixture import GaussianMixture

import mahavec as mv
from tests import oracle
from tests.examples import run_examples
from tests.synthetic import descriptor_sets

DOCS = run_examples("docs/moving-over.md")


def fit_mixture(values, n_words, kind="diag"):
    with warnings.catch_warnings(action="ignore"):
        mixture = GaussianMixture(n_words, covariance_type=kind, max_iter=5, random_state=0)
        return mixture.fit(np.asarray(values, float))


def arrays(mixture):
    return mixture.weights_, mixture.means_, mixture.covariances_


@pytest.fixture(scope="module")
def sample(real_sets):
    return np.concatenate([item.values[::4] for item in real_sets])


@pytest.fixture(scope="module")
def mixture(sample):
    return fit_mixture(sample, 32)


def test_fisher_vector_matches_vlfeat(vl, real_sets, mixture):
    found = mv.FisherVector.from_mixture(*arrays(mixture)).transform(real_sets)
    expected = [vl.fisher(item.values, *arrays(mixture)) for item in real_sets]
    assert oracle.cosine(found, expected).min() >= 0.9999


@pytest.mark.parametrize("improved", [False, True])
def test_the_docs_reproduce_vlfeats_fisher_vector(vl, real_sets, mixture, improved):
    for item in real_sets:
        found = DOCS["vl_fisher"](item.values, *arrays(mixture), improved)
        expected = vl.fisher(item.values, *arrays(mixture), flags=vl.FISHER_IMPROVED * improved)
        assert_allclose(found, expected, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("improved", [False, True])
def test_the_docs_reproduce_scikit_images_fisher_vector(real_sets, mixture, improved):
    for item in real_sets:
        found = DOCS["skimage_fisher_vector"](item.values, mixture, improved)
        expected = fisher_vector(item.values.astype(float), mixture, improved=improved)
        assert_allclose(found, expected, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("flags", range(8))
def test_the_docs_reproduce_vlfeats_vlad(vl, real_sets, mixture, flags):
    options = {
        "normalize_components": bool(flags & vl.VLAD_NORMALIZE_COMPONENTS),
        "square_root": bool(flags & vl.VLAD_SQUARE_ROOT),
        "unnormalized": bool(flags & vl.VLAD_UNNORMALIZED),
    }
    for item in real_sets[:4]:
        # VLFeat subtracts count × word from a float32 sum, so a word that holds all of an image's
        # blank patches would compare its rounding noise.
        values = item.values[item.values.any(axis=1)]
        found = DOCS["vl_vlad"](values, mixture.means_, **options)
        expected = vl.vlad(values, mixture.means_, flags)
        assert oracle.cosine(found, expected) >= 0.99999
        assert_allclose(found, expected, atol=2e-3 * np.abs(expected).max())


def test_words_from_scikit_learn_and_faiss(real_sets, sample):
    values = real_sets[0].values
    ours, theirs = (
        KMeans(20, max_iter=5, random_state=0).fit(sample),
        faiss.Kmeans(128, 20, niter=5),
    )
    theirs.train(sample)
    for centers, nearest in (
        (ours.cluster_centers_, ours.predict(values)),
        (theirs.centroids, theirs.assign(values)[1]),
    ):
        counts = mv.BagOfWords.from_words(centers, power=1, normalize=False).transform([values])
        assert_array_equal(counts[0], np.bincount(nearest, minlength=20))


@pytest.mark.parametrize("kind", ["diag", "spherical", "full"])
def test_an_imported_mixture_keeps_its_posteriors(kind):
    x = np.concatenate(descriptor_sets()[0])
    mixture = fit_mixture(x, 5, kind)
    settings = {"weight_terms": True, "pooling": "average", "power": 1, "normalize": False}
    terms = mv.FisherVector.from_mixture(*arrays(mixture), **settings).transform([x[:200]])[0, :5]
    expected = mixture.predict_proba(x[:200].astype(float)).mean(0) - mixture.weights_
    assert_allclose(terms * np.sqrt(mixture.weights_), expected, atol=1e-5)


@pytest.mark.parametrize(
    "imported",
    [
        lambda m: mv.FisherVector.from_mixture(*arrays(m)),
        lambda m: mv.BagOfWords.from_words(m.means_, n_neighbors=3),
        lambda m: mv.VLAD.from_words(m.means_),
        lambda m: mv.SuperVector.from_words(m.means_),
        lambda m: mv.LLC.from_words(m.means_),
    ],
)
def test_an_imported_codebook_survives_clone_and_fit(imported):
    sets, labels = descriptor_sets()
    encoder = imported(fit_mixture(np.concatenate(sets), 6))
    assert_array_equal(
        clone(encoder).fit(sets[:2], labels[:2]).transform(sets), encoder.transform(sets)
    )


@pytest.mark.parametrize("detector", [cv2.SIFT_create, cv2.ORB_create], ids=["float32", "uint8"])
def test_opencv_keypoint_descriptors(data, detector):
    paths = mv.load_images(data / "fmd").images[:300:100]
    images = [cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in paths]
    sets = []
    for image in [*images, np.zeros((64, 64), np.uint8)]:  # The last has no keypoints.
        keypoints, values = detector(200).detectAndCompute(image, None)
        sets.append(mv.Descriptors(values, cv2.KeyPoint_convert(keypoints), image.shape))
    encoder = mv.FisherVector(4, pyramid=(1, 2), random_state=0).fit(sets)
    vectors = encoder.transform(sets)
    assert oracle.cosine(vectors[0], oracle.encode(encoder, sets[0])) >= 0.9999
    assert not vectors[-1].any()
    plain = encoder.set_params(pyramid=None).transform([item.values for item in sets])
    assert_array_equal(plain, encoder.transform(sets))


def test_the_docs_wrap_opencvs_keypoints(data):
    image = cv2.imread(str(mv.load_images(data / "fmd").images[0]), cv2.IMREAD_GRAYSCALE)
    item = DOCS["opencv_sift"](image)
    encoder = mv.VLAD(4, pyramid=[(1, 2)], random_state=0).fit([item])
    assert oracle.cosine(encoder.transform([item])[0], oracle.encode(encoder, item)) >= 0.9999
