import pickle

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from typer.testing import CliRunner

import mahavec as mv
from mahavec.cli import app
from tests.synthetic import ANGLES, quick, scan, textures

IMAGES, LABELS = textures(shape=(40, 48))
NEW, NEW_LABELS = textures(2, seed=1, shape=(40, 48))


def encoder(method="EucFV", **settings):
    return mv.ImageEncoder(method, **{"n_words": 6, "random_state": 0} | settings)


@pytest.mark.parametrize(
    ("method", "y"), [("fast", None), ("GMahaBoVW", None), ("LMahaFV", LABELS)]
)
def test_it_gives_the_classifiers_vectors_and_needs_labels_only_for_the_local_metric(method, y):
    expected = quick(method, calibrate=False).fit(IMAGES, LABELS).encode(NEW)
    assert_array_equal(encoder(method).fit(IMAGES, y).transform(NEW), expected)


def test_it_takes_the_reading_options(tmp_path):
    scans, labels = [], np.repeat(list(ANGLES), 2)
    for index, label in enumerate(labels):
        values = scan(label, np.random.default_rng(index))
        scans.append(tmp_path / f"{index}.tif")
        tifffile.imwrite(scans[-1], np.moveaxis(values, -1, 0), metadata={"axes": "ZYX"})
    reading = {"tile": 64, "overlap": 8, "mask": "auto", "channels": [1], "stack": "channels"}
    expected = quick(calibrate=False, stretch=(1, 99), **reading).fit(scans, labels).encode(scans)
    assert_array_equal(encoder(stretch=(1, 99), **reading).fit_transform(scans), expected)


def test_it_has_every_setting_of_the_classifier_but_those_of_the_head():
    own, others = mv.ImageEncoder().get_params(), mv.ImageClassifier().get_params()
    assert own.items() <= others.items()
    of_the_head = "C calibrate class_weight cross_fit false_alarms min_recall order time_budget"
    assert set(others) - set(own) == {*of_the_head.split(), "symmetry", "any_positive"}


def test_it_works_in_a_pipeline_a_search_and_a_pickle():
    pipeline = make_pipeline(encoder(), SVC(C=10))
    search = GridSearchCV(pipeline, {"imageencoder__metric": ["global", "local"]}, cv=2)
    search.set_params(error_score="raise").fit(IMAGES, LABELS)
    assert_array_equal(pickle.loads(pickle.dumps(search)).predict(NEW), NEW_LABELS)


@pytest.mark.parametrize("columns", [1, 2])
def test_a_pipeline_may_pass_any_target(columns):
    angles = np.squeeze([[ANGLES[label]] * columns for label in LABELS])
    found = make_pipeline(encoder(), Ridge()).fit(IMAGES, angles).predict(NEW)
    alone = encoder().fit(IMAGES)
    assert_allclose(
        found, Ridge().fit(alone.transform(IMAGES), angles).predict(alone.transform(NEW))
    )


def test_a_generator_is_read_once():
    assert_array_equal(encoder().fit_transform(iter(IMAGES)), encoder().fit_transform(IMAGES))
    assert len(mv.VLAD(2).fit_transform(iter(mv.DenseSIFT().transform(IMAGES)))) == 18


def test_it_names_its_columns():
    table = encoder(n_words=1).set_output(transform="pandas").fit_transform(IMAGES)
    assert list(table.columns) == [f"imageencoder{n}" for n in range(256)]


def test_it_is_saved_loaded_inspected_and_used_by_encode(folder, tmp_path):
    def run(*line):
        return CliRunner().invoke(app, list(map(str, line)), catch_exceptions=False)

    images, path = mv.load_images(folder).images, tmp_path / "e.safetensors"
    mv.save(fitted := encoder("fast", max_side=60).fit(images), path)
    loaded, expected = mv.load(path), fitted.transform(images)
    assert repr(loaded) == repr(fitted)
    assert_array_equal(loaded.transform(images), expected)
    assert run("encode", path, folder, "-o", tmp_path / "v.npy").exit_code == 0
    assert_array_equal(np.load(tmp_path / "v.npy"), expected)
    assert f"{expected.shape[1]:,} numbers" in run("inspect", path).stdout
    for line in (["predict", folder], ["score", folder], ["explain", images[0], "-o", "x.png"]):
        assert "is an ImageEncoder, which knows no classes" in run(line[0], path, *line[1:]).stderr
    with pytest.raises(ValueError, match="takes a fitted ImageClassifier"):
        mv.score(loaded, folder)


def test_broken_images_are_named_or_left_out_with_their_labels():
    with pytest.raises(FileNotFoundError, match=r"1 of 19 images.*\n.*gone\.png"):
        encoder().fit(["gone.png", *IMAGES])
    with pytest.warns(mv.MahavecWarning, match="1 broken image left out"):
        found = encoder("LMahaFV").fit(["gone.png", *IMAGES], ["down", *LABELS], skip_broken=True)
    assert_array_equal(found.transform(NEW), encoder("LMahaFV").fit(IMAGES, LABELS).transform(NEW))


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (encoder("auto"), None, "compares classifiers"),
        (encoder("LMahaFV"), None, 'needs a label for each image.*metric="global"'),
        (encoder("LMahaFV"), LABELS[1:], "one label for each of the 18"),
        (encoder("LMahaFV", n_words=4), LABELS, "3 classes need 6"),
        (encoder(overlap=3), None, "Set `tile`"),
    ],
)
def test_mistakes_are_refused_before_any_image_is_read(model, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit(["missing.png"] * 18, y)


def test_it_says_when_it_is_not_fitted_or_has_been_changed():
    fitted = encoder().fit(IMAGES)
    with pytest.raises(NotFittedError):
        clone(fitted).transform(NEW)
    with pytest.warns(mv.MahavecWarning, match="n_words changed after"):
        fitted.set_params(n_words=3).transform(NEW)


def test_a_ridge_without_a_metric_draws_a_warning():
    with pytest.warns(mv.MahavecWarning, match="`ridge` has no effect under the Euclidean"):
        encoder(ridge=0.1).fit(IMAGES)
