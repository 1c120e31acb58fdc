"""`exact=False` beside `exact=True`, on real descriptors."""

import pickle
from copy import copy
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import mahavec as mv
from tests import oracle
from tests.synthetic import descriptor_sets


@pytest.fixture(scope="module")
def scenes(data):
    found = mv.load_images(data / "scene15")
    return list(mv.DenseSIFT(8).transform(found.images[::15])), found.labels[::15]


@pytest.fixture(scope="module")
def unseen(data):
    """Photographs, and fungi, which are like no scene."""
    paths = [
        *mv.load_images(data / "fmd").images[7::500],
        *mv.load_images(data / "defungi").images[7::400],
    ]
    return list(mv.DenseSIFT().transform(paths))


def fitted(encoder, scenes):
    return encoder.set_params(max_iter=4, random_state=0).fit(*scenes)


@pytest.fixture(scope="module")
def fisher(scenes):
    return fitted(mv.FisherVector(256), scenes)


def cosines(encoder, sets):
    exact, approximate = (copy(encoder).set_params(exact=e).transform(sets) for e in (True, False))
    assert not np.array_equal(exact, approximate)
    return (exact * approximate).sum(axis=1)


def test_a_scene_codebook_stays_close_on_unlike_images(fisher, unseen):
    assert fisher._shortlist.lists.mean() < 0.6
    assert cosines(fisher, unseen).min() >= 0.995


@pytest.mark.parametrize(
    "encoder",
    [
        mv.FisherVector(128, n_components=36, metric="global", pyramid=(1, 2)),
        mv.BagOfWords(512),
        mv.BagOfWords(512, metric="global", n_neighbors=5),
        mv.VLAD(256),
        mv.SuperVector(256, n_components=50),
        mv.LLC(512, pooling="sum"),
        mv.FisherVector(256, metric="local"),
        mv.FisherVector(64, metric="local", n_components=21),
    ],
    ids=repr,
)
def test_every_encoding_stays_close(encoder, scenes, unseen):
    assert cosines(fitted(encoder, scenes), unseen).min() >= 0.995


@pytest.mark.parametrize("covariance", ["full", "block"])
def test_a_covariance_for_each_word_is_searched_among_the_likeliest(covariance, scenes, unseen):
    settings = {"n_components": None, "max_samples": 30_000, "exact": False, "max_iter": 2}
    few = [each.values[:, :44] for each in scenes[0]]
    encoder = mv.FisherVector(100, covariance=covariance, random_state=0, **settings).fit(few)
    assert 0 < encoder._shortlist.n_parts < 60
    sets = [each.values[:, :44] for each in unseen]
    assert cosines(encoder, [*sets, sets[0][:200]]).min() >= 0.995


def test_a_descriptor_that_its_list_explains_badly_is_offered_every_word(fisher, unseen):
    misled, unguarded = copy(fisher), copy(fisher)
    lists = np.zeros_like(fisher._shortlist.lists)
    lists[:, :16] = True
    misled._shortlist = replace(fisher._shortlist, lists=lists)
    unguarded._shortlist = replace(misled._shortlist, floors=misled._shortlist.floors - 1e9)
    assert cosines(misled, unseen[:1]) > cosines(unguarded, unseen[:1]) + 0.3


def test_exact_stays_with_the_oracle_and_the_choice_changes_no_codebook(fisher, scenes, unseen):
    x = unseen[2].values[::9]
    assert oracle.cosine(fisher.transform([x])[0], oracle.encode(fisher, x)) >= 0.9999
    other = fitted(mv.FisherVector(256, exact=False, n_jobs=1), scenes)
    assert_array_equal(other.codebook_.means, fisher.codebook_.means)
    revived = pickle.loads(pickle.dumps(fisher)).set_params(exact=False)
    assert_array_equal(other.transform(unseen[:1]), revived.transform(unseen[:1]))


def test_a_given_codebook_a_small_set_and_few_words_are_searched_in_full(fisher, scenes, unseen):
    given = mv.FisherVector(codebook=fisher.codebook_, exact=False).fit(unseen)
    assert_array_equal(given.transform(unseen[:1]), fisher.transform(unseen[:1]))
    small = [unseen[0].values[:9000]]
    assert cosines(fisher, small) > 0.9999
    few = fitted(mv.VLAD(32), scenes)
    assert_array_equal(few.transform(unseen), few.set_params(exact=False).transform(unseen))


@pytest.mark.parametrize("settings", [{"pooling": "max"}, {"power": 0.25}])
def test_where_one_descriptor_counts_as_many_the_search_stays_exact(fisher, unseen, settings):
    exact, other = (copy(fisher).set_params(exact=e, **settings) for e in (True, False))
    assert_array_equal(exact.transform(unseen[:1]), other.transform(unseen[:1]))


def test_columns_in_very_different_units_are_whitened_in_floats():
    sets = list(np.random.default_rng(0).normal(size=(2, 4000, 4)) * [1e5, 100, 1, 1])
    encoder = mv.VLAD(8, metric="global", ridge=0, exact=False, random_state=0).fit(sets[:1])
    assert oracle.cosine(encoder.transform(sets)[1], oracle.encode(encoder, sets[1])) > 0.9999


def test_words_that_overlap_everywhere_get_no_shortlist():
    noise = [np.random.default_rng(0).normal(size=(20_000, 64)).astype("f")]
    assert mv.VLAD(128, max_iter=2, random_state=0).fit(noise)._shortlist.cells is None


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30])
@pytest.mark.parametrize("metric", ["euclidean", "global", "local"])
def test_what_cannot_be_scored_is_still_refused(metric, value):
    sets, labels = descriptor_sets(rows=1000)
    encoder = mv.FisherVector(96, metric=metric, max_iter=1, exact=False, random_state=0)
    (values := np.vstack([each.values for each in sets]))[77, 3] = value
    with pytest.raises(ValueError, match=r"NaN or infinity|too far"):
        encoder.fit(sets, labels).transform([values])


def test_a_model_file_keeps_the_shortlist_and_evidence_adds_up(data, tmp_path):
    fmd = mv.load_images(data / "fmd")
    method = [(mv.DenseSIFT(), mv.VLAD(128, max_iter=2, max_samples=30_000))]
    model = mv.ImageClassifier(method, exact=False, calibrate=False, random_state=0)
    mv.save(model.fit(fmd.images[:200:25], fmd.labels[:200:25]), tmp_path / "m")
    assert model.branches_[0].encoder._shortlist.cells is not None
    assert_array_equal(
        mv.load(tmp_path / "m").encode(fmd.images[1:3]), model.encode(fmd.images[1:3])
    )
    found = model.explain(fmd.images[1])
    assert found.contributions.sum() + found.bias == pytest.approx(found.score, abs=1e-4)
