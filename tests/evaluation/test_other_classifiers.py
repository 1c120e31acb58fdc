"""`evaluate` with scikit-learn's classifiers, against fitting them by hand on its splits."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC

import mahavec as mv
from mahavec.report.summaries import tables
from tests.synthetic import ANGLES, quick, scan, textures

pytestmark = pytest.mark.usefixtures("one_core")
IMAGES, LABELS = textures(8, noise=1.3, shape=(40, 40))
DATA = mv.Dataset(IMAGES, LABELS, np.arange(24) // 2)


def encoder(**settings):
    return mv.ImageEncoder("EucFV", n_words=3, random_state=1, **settings)


class Brightest(ClassifierMixin, BaseEstimator):
    """It has neither probabilities nor scores."""

    def fit(self, images, y):
        self.classes_ = np.unique(y)
        return self

    def predict(self, images):
        return self.classes_[[int(1000 * image.mean()) % 3 for image in images]]


def flattened(images):
    return np.reshape(list(images), (len(images), -1))


METHODS = {
    "rbf": make_pipeline(encoder(), SVC(C=10)),
    "pairs": make_pipeline(encoder(), SVC(decision_function_shape="ovo")),
    "forest": make_pipeline(encoder(), RandomForestClassifier(20, random_state=1)),
    "by hand": make_pipeline(mv.DenseSIFT(), mv.VLAD(2, random_state=1), SVC()),
    "pixels": make_pipeline(FunctionTransformer(flattened), SVC()),
    "bare": Brightest(),
}


@pytest.fixture(scope="module")
def evaluation():
    return mv.evaluate(DATA, {"ours": quick(calibrate=False), **METHODS}, folds=2, cache=False)


@pytest.mark.parametrize("name", METHODS)
def test_the_answers_are_those_of_fitting_it_on_the_same_splits(evaluation, name):
    result, right = evaluation.methods[name], []
    for number, (train, test) in enumerate(evaluation.splits):
        assert not set(DATA.groups[train]) & set(DATA.groups[test])
        model = clone(METHODS[name]).fit(DATA.images[train], LABELS[train])
        assert result.predicted[number] == model.predict(DATA.images[test]).tolist()
        if name == "forest":
            assert_allclose(result.probabilities[number], model.predict_proba(DATA.images[test]))
        right += list(result.predicted[number] == LABELS[test])
    assert result.interval[0] < result.accuracy == np.mean(right) <= result.interval[1]
    assert (result.calibration_error is not None) == (name == "forest")
    assert list(result.top_n) == ([] if name in ("bare", "pairs") else [2])


def test_the_splits_are_those_of_any_method_and_all_pairs_are_compared(evaluation):
    alone = mv.evaluate(DATA, Brightest(), folds=2)
    assert list(alone.methods) == ["Brightest"]
    assert alone.to_dict()["splits"] == evaluation.to_dict()["splits"]
    assert len(evaluation.comparisons) == 21
    assert "top 2" in tables.methods_table(evaluation).header
    assert "SVC(C=10" in json.loads(json.dumps(evaluation.to_dict()))["methods"]["rbf"]["settings"]


@pytest.mark.parametrize("name", ["forest", "bare"])
def test_the_report_shows_its_mistakes_without_evidence(name, tmp_path):
    mv.write_report(mv.evaluate(DATA, {name: METHODS[name]}, folds=2), tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text("utf-8")
    assert 'alt="The image"' in page
    assert ("% sure" in page) == (name == "forest")
    assert "evidence map" not in page
    assert "What the classifier looks at" not in page


def test_the_seed_reaches_every_part_and_the_given_model_is_left_alone():
    model = make_pipeline(mv.ImageEncoder("EucFV", n_words=2), RandomForestClassifier(5))
    before = repr(model)
    first, second = (mv.evaluate(DATA, model, folds=2).methods["Pipeline"] for _ in range(2))
    assert_allclose(np.vstack(first.probabilities), np.vstack(second.probabilities))
    assert repr(model) == before


@pytest.mark.parametrize("inner", [False, True])
def test_a_search_by_groups_gets_the_groups(inner):
    sizes = []

    class Noting(GroupKFold):
        def split(self, images, y, groups):
            sizes.append(np.unique(groups, return_counts=True)[1].tolist())
            return super().split(images, y, groups)

    search = GridSearchCV(METHODS["pixels"], {"svc__C": [1]}, cv=Noting(2))
    mv.evaluate(DATA, make_pipeline(FunctionTransformer(), search) if inner else search, folds=2)
    assert sizes == [[2] * 6] * 2


def test_a_subclass_that_predicts_in_its_own_way_is_asked():
    class Stubborn(mv.ImageClassifier):
        def predict(self, images):
            return np.full(len(images), "down")

    found = mv.evaluate(DATA, Stubborn("EucFV", n_words=2, calibrate=False), folds=2)
    assert found.methods["EucFV"].recall == {"across": 0, "down": 1, "slanted": 0}


def test_the_images_are_read_as_its_encoder_reads_them():
    labels = [*np.repeat(list(ANGLES), 2), "down"]
    scans = [scan(label, np.random.default_rng(n)) for n, label in enumerate([*labels[:6], None])]
    model = make_pipeline(encoder(tile=64, mask="auto", channels=[1]), SVC())
    found = mv.evaluate(mv.Dataset(scans, labels), model, folds=2)
    assert "no foreground left out: image 6" in found.warnings[0]
    assert found.methods["Pipeline"].tile_accuracy is None


def test_a_step_that_is_not_refitted_draws_a_warning():
    model = make_pipeline(FrozenEstimator(encoder().fit(IMAGES)), SVC())
    assert "not refitted inside the splits" in mv.evaluate(DATA, model, folds=2).warnings[0]


@pytest.mark.parametrize(
    ("method", "message"),
    [
        (SVC, r"Write SVC\(\)"),
        (5, "has no get_params or fit or predict"),
        (encoder(), "ImageEncoder has no predict"),
        (make_pipeline(encoder(), Ridge()), "does not end in one"),
        (make_pipeline(encoder(metric="near"), SVC()), "metric must be one of"),
    ],
)
def test_a_wrong_method_is_refused_before_any_image_is_read(method, message):
    with pytest.raises(ValueError, match=message):
        mv.evaluate(mv.Dataset(["missing.png"] * 24, LABELS), method)


def test_a_classifier_of_vectors_is_told_to_take_an_encoder(folder):
    with pytest.raises((TypeError, ValueError), match="put an encoder first"):
        mv.evaluate(folder, SVC(), folds=2)


def test_a_step_that_happens_to_be_called_method_is_seeded():
    model = Pipeline(
        [("pixels", FunctionTransformer(flattened)), ("method", RandomForestClassifier(5))]
    )
    first, second = (mv.evaluate(DATA, model, folds=2).methods["Pipeline"] for _ in range(2))
    assert_allclose(np.vstack(first.probabilities), np.vstack(second.probabilities))


def test_a_subclass_with_only_a_fit_of_its_own_keeps_all_its_results():
    sizes = []

    class Noting(mv.ImageClassifier):
        def fit(self, images, y, groups=None):
            sizes.append(len(images))
            return super().fit(images, y, groups)

    settings = {"method": "EucFV", "n_words": 2, "tile": 20, "calibrate": False}
    methods = {"own": Noting(**settings), "plain": mv.ImageClassifier(**settings)}
    own, plain = mv.evaluate(DATA, methods, folds=2).methods.values()
    assert sizes == [12, 12]
    assert own.tile_accuracy == plain.tile_accuracy > 0
