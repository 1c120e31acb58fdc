import contextlib
import math
import pickle
import warnings
from random import Random

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import mahavec as mv
from mahavec.encoders.catalogue import ENCODINGS
from tests.damage import damaged
from tests.model_files import rewrite
from tests.synthetic import textures

pytestmark = pytest.mark.usefixtures("one_core")
IMAGES, LABELS = textures(3)


def trained(method="EucFV", labels=LABELS, **settings):
    settings = {"n_words": 6, "random_state": 0, "calibrate": False} | settings
    return mv.ImageClassifier(method, **settings).fit(IMAGES, labels)


def assert_round_trip(model, path):
    mv.save(model, path)
    loaded = mv.load(path)
    assert repr(loaded) == repr(model)
    assert_array_equal(loaded.classes_, model.classes_, strict=True)
    assert_array_equal(loaded.predict_proba(IMAGES[::3]), model.predict_proba(IMAGES[::3]))
    read, kept = (each.assess(1 - IMAGES[0][None]) for each in (loaded, model))
    assert_array_equal([read.novelty, read.unusual], [kept.novelty, kept.unusual])
    return loaded


@pytest.fixture
def path(tmp_path):
    mv.save(trained(), tmp_path / "model.safetensors")
    return tmp_path / "model.safetensors"


@pytest.mark.parametrize("pooling", ["sum", "average", "max"])
@pytest.mark.parametrize("metric", ["euclidean", "global", "local"])
@pytest.mark.parametrize("encoding", [name for name in ENCODINGS if name != "covariance"])
def test_every_combination_saves_and_loads(tmp_path, encoding, metric, pooling):
    model = trained(encoding=encoding, metric=metric, pooling=pooling, pyramid=[1, (2, 1)])
    assert_round_trip(model, tmp_path / "m")


@pytest.mark.parametrize("metric", ["euclidean", "global"])
def test_covariances_save_and_load(tmp_path, metric):
    model = trained(encoding="covariance", n_words=None, metric=metric, pyramid=[1, (2, 1)])
    assert_round_trip(model, tmp_path / "m")


@pytest.mark.parametrize("method", ["fast", "PCAFV", "FCFV", "BDFV"])
def test_named_methods_save_and_load(tmp_path, method):
    assert_round_trip(trained(method, max_side=45, calibrate=True), tmp_path / "m")


@pytest.mark.parametrize(
    "names", [[5, 2, 9], [True, False, False], np.array(["a", "é\n", "007"], object)]
)
def test_labels_and_class_weights_keep_their_type(tmp_path, names):
    labels = np.repeat(names, 3)
    assert_round_trip(trained(labels=labels, class_weight={names[0]: 2}), tmp_path / "m")


def test_own_branches_with_an_imported_codebook_can_be_fitted_again(tmp_path):
    words = np.random.default_rng(0).random((5, 130)) / 5
    branches = [
        (
            mv.DenseSIFT(4, (3, 5), smooth=True, root=True, position=True),
            mv.SuperVector.from_words(words),
        ),
        (mv.LocalColor(), mv.FisherVector(3, weight_terms=True), 0.5),
    ]
    model = trained(branches, n_words=None)
    again = clone(assert_round_trip(model, tmp_path / "m")).fit(IMAGES, LABELS)
    assert_array_equal(again.coef_, model.coef_)


def test_the_same_seed_gives_the_same_bytes_whatever_the_cores(tmp_path):
    for n_jobs in (1, 3):
        mv.save(trained("LMahaFV", n_jobs=n_jobs, calibrate=True), tmp_path / str(n_jobs))
    assert (tmp_path / "1").read_bytes() == (tmp_path / "3").read_bytes()


@pytest.mark.parametrize(
    ("change", "sign", "message"),
    [
        (lambda d, t: d.update(format_version=99), True, "format 99.*Upgrade"),
        (lambda d, t: d["classes"].reverse(), False, "altered"),
        (lambda d, t: t["svm.coef"].fill(1), False, "altered"),
        (lambda d, t: d["classes"].pop(), True, "SVM does not fit"),
        (lambda d, t: d["branches"][0]["encoder"].update(type="Path"), True, "does not describe"),
    ],
)
def test_a_changed_file_is_refused(path, change, sign, message):
    rewrite(path, change, sign)
    with pytest.raises(ValueError, match=message):
        mv.load(path)


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[:-9],
        lambda data: b"",
        lambda data: pickle.dumps([1]),
        lambda data: safetensors.numpy.save({"weight": np.ones(3)}),
    ],
)
def test_a_cut_or_foreign_file_is_refused(path, damage):
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match="not a mahavec model, or is cut short"):
        mv.load(path)


def test_what_cannot_be_saved_leaves_the_earlier_file(path):
    class Custom(mv.VLAD):
        def learn(self, *arguments):
            super().learn(*arguments)
            self.helper_ = object()

    before = path.read_bytes()
    with pytest.raises(NotFittedError):
        mv.save(mv.ImageClassifier(), path)
    with pytest.raises(TypeError, match=r"of type object .*helper_"):
        mv.save(trained([(mv.DenseSIFT(), Custom())]), path)
    assert path.read_bytes() == before


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """A place to write, a model's bytes, and its scores of the first image."""
    branches = [(mv.LocalColor(), mv.BagOfWords(n_neighbors=2)), (mv.LocalColor(), mv.VLAD())]
    model = trained(branches, n_words=2, cross_fit=True, tile=64, stretch=(1, 99), pyramid=[1])
    mv.save(model, path := tmp_path_factory.mktemp("small") / "m")
    return path, path.read_bytes(), model.decision_function(IMAGES[:1])


@settings(max_examples=300)
@given(st.data())
def test_damage_is_refused_or_changes_nothing(small, data):
    path, content, scores = small
    path.write_bytes(data.draw(damaged(content)))
    try:
        model = mv.load(path)
    except ValueError as error:
        assert str(path) in str(error)  # noqa: PT017
    else:
        assert_array_equal(model.decision_function(IMAGES[:1]), scores)


def places(value):
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else []
    )
    for key in keys:
        yield value, key
        yield from places(value[key])


@pytest.mark.parametrize("value", [None, -1, 0, 10**30, 1e308, math.nan, "", "x", [], {}, True])
def test_a_wrong_value_under_a_right_checksum_gives_finite_answers_or_an_error(small, value):
    random = Random(repr(value))

    def change(description, _):
        holder, key = random.choice([p for p in places(description) if p[1] != "sha256"])
        holder[key] = value

    path, content, _ = small
    for _ in range(60):
        path.write_bytes(content)
        rewrite(path, change, sign=True)
        with (
            contextlib.suppress(ValueError, FileNotFoundError),
            warnings.catch_warnings(action="ignore"),
        ):
            assert np.isfinite(mv.load(path).predict_proba(IMAGES[:1])).all()
