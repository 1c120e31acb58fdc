"""Awkward descriptors and wrong settings: the right result, or an error that names the cause."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

import mahavec as mv
from tests import oracle
from tests.synthetic import descriptor_sets

SETS, LABELS = descriptor_sets()
ARRAYS = [item.values for item in SETS]
each_kind = pytest.mark.parametrize(
    "kind", [mv.FisherVector, mv.BagOfWords, mv.VLAD, mv.SuperVector, mv.LLC]
)
each_metric = pytest.mark.parametrize("metric", ["euclidean", "global", "local"])


def agrees(encoder, values):
    return oracle.cosine(encoder.transform([values])[0], oracle.encode(encoder, values)) >= 0.9999


@each_kind
@each_metric
@pytest.mark.parametrize(
    "change",
    [
        pytest.param(lambda x: x + np.float32(1e5), id="far from the origin"),
        pytest.param(lambda x: x.astype(float) + 1e12, id="far in float64"),
        pytest.param(lambda x: x * np.float32(1e-9), id="tiny"),
        pytest.param(lambda x: (x * 1e7).astype(np.int32), id="large integers"),
        pytest.param(lambda x: np.hstack([x, x[:, :1], 0 * x[:, :1] + 3]), id="repeated, constant"),
        pytest.param(np.asfortranarray, id="column-major"),
    ],
)
def test_awkward_descriptors_encode(kind, metric, change):
    sets = [change(values) for values in ARRAYS]
    encoder = kind(24, metric=metric, max_iter=3, random_state=0).fit(sets[1:], LABELS[1:])
    assert agrees(encoder, sets[0])


@each_kind
def test_descriptors_far_from_every_word_and_empty_sets_encode(kind):
    encoder = kind(20, random_state=0).fit([*ARRAYS, np.empty((0, 11)), None])
    assert agrees(encoder, ARRAYS[0] + 500)
    assert not encoder.transform([np.empty((0, 11)), None, []]).any()
    assert len(encoder.transform([])) == 0


def test_narrow_words_far_apart_survive_the_cancellation_in_the_product():
    rng = np.random.default_rng(0)
    means = np.repeat([[-3000.0], [3000.0]], 10, axis=0) + rng.normal(size=(20, 16))
    x = (means[rng.integers(20, size=300)] + rng.normal(size=(300, 16))).astype(np.float32)
    assert agrees(mv.FisherVector.from_mixture(np.full(20, 0.05), means, np.full((20, 16), 2.0)), x)
    assert agrees(mv.BagOfWords.from_words(means), x)


@each_kind
def test_a_class_of_blank_images_under_the_local_metric(kind):
    sets = [*ARRAYS, np.zeros((100, 11), np.float32)]
    encoder = kind(24, metric="local", random_state=0).fit(sets, [*LABELS, 3])
    assert np.isfinite(encoder.transform(sets)).all()
    assert agrees(encoder, sets[0])


@pytest.mark.parametrize("covariance", ["diag", "block", "full"])
def test_fewer_distinct_descriptors_than_words(covariance):
    sets = [np.repeat(ARRAYS[0][:3], 20, axis=0)]
    encoder = mv.FisherVector(8, covariance=covariance, random_state=0).fit(sets)
    assert agrees(encoder, ARRAYS[0][:2])


def test_positions_without_an_image_shape_are_cut_by_their_own_box():
    xy = np.array([[10, 10], [20, 10], [10, 30], [20, 30]])
    encoder = mv.BagOfWords.from_words(np.eye(4), pyramid=[2], normalize=False)
    found = encoder.transform([SimpleNamespace(values=np.eye(4), xy=xy)])
    assert_array_equal(found.reshape(4, 4), np.eye(4))


def test_sets_may_be_a_generator_or_one_array_and_are_left_unchanged():
    stacked = np.stack(ARRAYS)
    stacked.setflags(write=False)
    expected = mv.VLAD(5, random_state=0).fit(ARRAYS).transform(ARRAYS)
    assert_allclose(mv.VLAD(5, random_state=0).fit(iter(ARRAYS)).transform(stacked), expected)


def with_value(value):
    broken = ARRAYS[0].copy()
    broken[77, 3] = value
    return [broken]


@pytest.mark.parametrize(
    ("encoder", "sets", "message"),
    [
        (mv.FisherVector(2000), ARRAYS, r"2000 words need .* gave 1350.\nLower `n_words`"),
        (mv.VLAD(50, max_samples=20), ARRAYS, "max_samples is 20"),
        (mv.VLAD(5, metric="local"), ARRAYS, "3 classes need 6; got 5"),
        (
            mv.VLAD(30, metric="local"),
            [x[: 2 if i % 3 else 1] for i, x in enumerate(ARRAYS[:8])] + ARRAYS[8:],
            "class '0' gave 3",
        ),
        (mv.VLAD(8), [x * 1e-19 for x in ARRAYS], "too small"),
        (mv.VLAD(4, n_components=12), ARRAYS, "Lower it to 11"),
        (mv.VLAD(4), [np.ones((9, 3))], "All descriptors are alike"),
        (mv.VLAD(4, max_samples=4), with_value(np.nan), "NaN or infinity"),
        (mv.VLAD(4), [ARRAYS[0], ARRAYS[1][:, :5]], "set 1 have 5 numbers each"),
        (mv.VLAD(4), ARRAYS[0], "Put a single set in a list"),
        (mv.VLAD(4), ["a.jpg"], "put an extractor such as DenseSIFT first"),
        (mv.VLAD(4), [], "no descriptor sets"),
        (mv.VLAD(4, pyramid=[2]), ARRAYS, "A pyramid needs the descriptors' positions"),
        (mv.VLAD(4, pyramid=[2]), [mv.Descriptors(ARRAYS[0], SETS[0].xy, (80, 60))], "outside"),
        (mv.VLAD(4, pyramid=[2]), [mv.Descriptors(ARRAYS[0], SETS[0].xy[1:])], "xy must hold"),
        (mv.VLAD(4, pyramid=2), SETS, "pyramid must list grids"),
        (mv.VLAD(4, pyramid=[(1, 0)]), SETS, "pyramid must list grids"),
        (mv.VLAD(4, metric="cosine"), ARRAYS, "one of euclidean, global, local; got 'cosine'"),
        (mv.VLAD(4, pooling="median"), ARRAYS, "one of sum, average, max"),
        (mv.VLAD(4.5), ARRAYS, "n_words must be a whole number"),
        (mv.VLAD(4, power=0), ARRAYS, "power must be a number above 0"),
        (mv.VLAD(4, n_jobs=0), ARRAYS, "n_jobs"),
        (mv.LLC(4), ARRAYS, "n_neighbors is 5, but there are only 4 words"),
        (mv.FisherVector(6, covariance="full", metric="local"), ARRAYS, "The choices are"),
        (mv.FisherVector(4, covariance="tied"), ARRAYS, "one of diag, block, full"),
    ],
)
def test_fit_names_the_cause(encoder, sets, message):
    with pytest.raises(ValueError, match=message):
        encoder.fit(sets, LABELS)


@each_kind
@pytest.mark.parametrize(
    ("sets", "message"),
    [
        (with_value(np.nan), "NaN or infinity"),
        (with_value(-np.inf), "NaN or infinity"),
        (with_value(1e30), "too far from every word"),
        ([ARRAYS[0][:, :5]], "5 numbers each, but the codebook is for 11"),
    ],
)
@pytest.mark.parametrize("n_words", [6, 20])
def test_transform_names_the_cause(kind, n_words, sets, message):
    with pytest.raises(ValueError, match=message):
        kind(n_words, max_iter=1, random_state=0).fit(ARRAYS).transform(sets)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mv.VLAD(6, metric="local").fit(ARRAYS), "needs a label for each"),
        (lambda: mv.VLAD.from_words(np.ones(3)), "K×d"),
        (lambda: mv.VLAD.from_words(np.eye(3), metric="global"), "brings its own metric"),
        (lambda: mv.VLAD.from_words(np.eye(3), n_words=5), "given codebook has 3 words"),
        (
            lambda: mv.FisherVector.from_mixture([1, 1], np.ones((3, 2)), np.ones((3, 2))),
            "Transpose",
        ),
        (lambda: mv.FisherVector.from_mixture([1], [[0, 0]], [[1, 0]]), "must be positive"),
        (lambda: mv.FisherVector.from_mixture([1], [[0, 0]], np.ones((1, 2, 2))), "definite"),
    ],
)
def test_other_mistakes(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_transform_before_fit():
    with pytest.raises(NotFittedError):
        mv.FisherVector().transform(ARRAYS)
