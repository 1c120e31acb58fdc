import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, StratifiedGroupKFold, cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, LinearSVC
from sklearn.utils import estimator_checks

import mahavec as mv
from mahavec.embedding.recipes import PAPER_METHODS
from mahavec.io import slides
from tests.synthetic import quick, textures, write_folders

pytestmark = pytest.mark.usefixtures("one_core")
IMAGES, LABELS = textures(shape=(76, 100))
NEW, NEW_LABELS = textures(3, seed=1, shape=(76, 100))
ESTIMATORS = [
    mv.DenseSIFT(),
    mv.LocalColor(),
    mv.BagOfWords(),
    mv.FisherVector(),
    mv.VLAD(),
    mv.SuperVector(),
    mv.LLC(),
    mv.ImageClassifier(),
    mv.ImageEncoder(),
]


@pytest.mark.parametrize("method", ["fast", *PAPER_METHODS])
def test_every_method_learns(method):
    model = quick(method.upper()).fit(IMAGES, LABELS)
    assert_array_equal(model.predict(NEW), NEW_LABELS)
    chances = model.predict_proba(NEW)
    assert_allclose(chances.sum(axis=1), 1)
    assert_array_equal(model.classes_[chances.argmax(axis=1)], NEW_LABELS)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("class_weight", [None, "balanced", {"down": 0.1}])
def test_scores_are_those_of_scikit_learns_linear_svm(n_classes, class_weight):
    images, labels = (part[3 : 6 * n_classes] for part in textures(noise=1.0))
    model = quick(C=0.5, class_weight=class_weight).fit(images, labels)
    vectors, new = model.encode(images), model.encode(NEW)
    if class_weight is None:
        expected = OneVsRestClassifier(SVC(kernel="linear", C=0.5, tol=1e-6)).fit(vectors, labels)
        expected = expected.decision_function(new)
    else:
        counts = dict(zip(*np.unique(labels, return_counts=True), strict=True))
        balanced = {label: len(labels) / n_classes / count for label, count in counts.items()}
        table = balanced if class_weight == "balanced" else class_weight
        weights = [table.get(label, 1) for label in labels]
        machines = [
            SVC(kernel="linear", C=0.5, tol=1e-6).fit(vectors, labels == label, weights)
            for label in (model.classes_ if n_classes > 2 else model.classes_[1:])
        ]
        expected = np.column_stack([m.decision_function(new) for m in machines]).squeeze()
    assert_allclose(model.decision_function(NEW), expected, atol=1e-3)
    assert model.predict_proba(NEW).shape == (len(NEW), n_classes)


@pytest.mark.parametrize(
    "names", [[7, -1, 3], [True, False, True], np.array(["x", "NA", "é"], object)]
)
def test_labels_keep_their_type(names):
    labels = np.repeat(names, 6)
    predicted = quick().fit(IMAGES, labels).predict(NEW)
    assert predicted.dtype == labels.dtype
    assert_array_equal(predicted, np.repeat(names, 3))


def test_the_seed_decides_and_calibration_changes_no_score():
    first, second, third = (
        quick("LMahaFV", **settings).fit(IMAGES, LABELS).decision_function(NEW)
        for settings in ({"n_jobs": 1}, {"n_jobs": 3, "calibrate": False}, {"random_state": 1})
    )
    assert_array_equal(first, second)
    assert not np.array_equal(first, third)


def test_branches_share_the_kernel_by_weight_and_one_decoding(folder, monkeypatch):
    data, reads = mv.load_images(folder), []
    read = slides.read_raster
    monkeypatch.setattr(slides, "read_raster", lambda path, *_: reads.append(path) or read(path))
    branches = [(mv.DenseSIFT(), mv.VLAD(4), 3), (mv.LocalColor(), mv.FisherVector(2), 1)]
    model = mv.ImageClassifier(branches, random_state=0).fit(data.images, data.labels)
    assert len(reads) == 3 * len(data) + 1  # To check, sample and encode; one to size the vectors.
    assert not hasattr(branches[0][1], "codebook_")
    reads.clear()
    vectors = model.encode(data.images)
    assert sorted(reads) == sorted(data.images)
    a, b = (
        encoder.transform(extractor.transform(data.images))
        for extractor, encoder, _ in model.branches_
    )
    assert_allclose(vectors @ vectors.T, 0.75 * a @ a.T + 0.25 * b @ b.T, atol=1e-5)


def test_varying_a_method_keeps_its_other_settings():
    model = mv.ImageClassifier("PCAFV", encoding="llc", pyramid=(1, 2), calibrate=False)
    encoder = model.fit(IMAGES, LABELS).branches_[0].encoder
    expected = mv.LLC(1024, metric="global", n_components=80, ridge=0, pyramid=(1, 2))
    assert (type(encoder), encoder.get_params()) == (mv.LLC, expected.get_params())


def test_large_images_are_scaled_as_they_were_in_training():
    model = quick(max_side=100).fit(IMAGES, LABELS)
    large = [np.kron(image, np.ones((4, 4), "f")) for image in NEW]
    small = [np.asarray(Image.fromarray(i).resize((100, 76), Image.BILINEAR)) for i in large]
    with pytest.warns(UserWarning, match="far larger"):
        vectors, labels = model.encode(large), model.predict(large)
    assert_array_equal(vectors, model.encode(small))
    assert_array_equal(labels, NEW_LABELS)


def test_grey_colour_blank_and_tiny_images_mix():
    images = [np.dstack([image] * 3) if n % 2 else image for n, image in enumerate(IMAGES)]
    odd = [np.zeros((30, 30)), np.ones((4, 4, 3))]
    with (
        pytest.warns(UserWarning, match="too small for a single descriptor.*image 19"),
        pytest.warns(UserWarning, match="blank"),
    ):
        model = quick("fast").fit([*images, *odd], [*LABELS, "down", "down"])
    with pytest.warns(UserWarning, match="blank|too few pixels"):
        assert np.isfinite(model.predict_proba(odd)).all()
    assert model.score(NEW, NEW_LABELS) == 1


@pytest.mark.parametrize(
    ("model", "labels", "message"),
    [
        (quick(), ["a"] * 18, "Every image has the label 'a'"),
        (quick(), LABELS[1:], "one label for each of the 18"),
        (quick(), np.linspace(0, 1, 18), "all text or all whole numbers"),
        (quick(), [None, *LABELS[1:]], "label of image 0 is missing"),
        (quick(), [*LABELS[1:], np.nan], "label of image 17 is missing"),
        (quick("best"), LABELS, "Choose one of fast, deep"),
        (quick([mv.DenseSIFT(), mv.VLAD()]), LABELS, r"list of \(extractor, encoder\)"),
        (quick([(mv.DenseSIFT(), mv.VLAD(), 0)]), LABELS, "weight must be"),
        (quick(encoding="sparse"), LABELS, "one of bow, soft, llc, vlad, super, fisher"),
        (quick("FCFV", metric="local"), LABELS, "The choices are"),
        (quick("LMahaFV", n_words=4), LABELS, "3 classes need 6"),
        (quick(class_weight={"up": 2}), LABELS, "not among the labels"),
        (quick(C=0), LABELS, "C must be"),
    ],
)
def test_mistakes_are_refused_before_any_image_is_read(model, labels, message):
    with pytest.raises(ValueError, match=message):
        model.fit(["missing.png"] * 18, labels)


def test_predict_before_fit():
    with pytest.raises(NotFittedError):
        quick().predict(NEW)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
@pytest.mark.parametrize(
    "check",
    [
        "check_estimator_cloneable",
        "check_estimator_repr",
        "check_get_params_invariance",
        "check_set_params",
        "check_no_attributes_set_in_init",
        "check_do_not_raise_errors_in_init_or_set_params",
        "check_parameters_default_constructible",
        "check_mixin_order",
        "check_valid_tag_types",
    ],
)
def test_scikit_learns_checks_that_need_no_table_of_numbers(estimator, check):
    getattr(estimator_checks, check)(type(estimator).__name__, estimator)


@pytest.mark.parametrize("kind", [mv.BagOfWords, mv.FisherVector, mv.VLAD, mv.SuperVector, mv.LLC])
def test_pipelines_search_and_pickle(folder, kind):
    data = mv.load_images(folder)
    pipeline = make_pipeline(mv.DenseSIFT(), kind(8, random_state=0), LinearSVC(random_state=0))
    grid = {"densesift__step": [3, 5], f"{kind.__name__.lower()}__metric": ["global", "local"]}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(data.images, data.labels)
    step, metric = search.best_params_["densesift__step"], search.best_estimator_[1].metric
    describe = mv.DenseSIFT(step).transform
    encoder = kind(8, metric=metric, random_state=0)
    svm = LinearSVC(random_state=0).fit(
        encoder.fit_transform(describe(data.images), data.labels), data.labels
    )
    expected = svm.decision_function(encoder.transform(describe(NEW)))
    assert_allclose(pickle.loads(pickle.dumps(search)).decision_function(NEW), expected, atol=1e-6)


def test_the_classifier_searches_clones_and_pickles(tmp_path):
    data = mv.load_images(write_folders(tmp_path, shape=(76, 100)))
    grid = {"method": ["LMahaFV", [(mv.DenseSIFT(), mv.VLAD())]], "C": [1, 10]}
    search = GridSearchCV(quick(), grid, cv=2, scoring="neg_log_loss", error_score="raise")
    best = search.fit(data.images, data.labels).best_estimator_
    assert_array_equal(pickle.loads(pickle.dumps(best)).predict_proba(NEW), best.predict_proba(NEW))
    folds = StratifiedGroupKFold(2)
    pipeline = make_pipeline(clone(best))
    assert (
        cross_val_score(pipeline, data.images, data.labels, groups=data.groups, cv=folds).min() == 1
    )
