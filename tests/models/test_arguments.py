"""What people hand to the classifier, and what they change afterwards."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline

import mahavec as mv
from tests.synthetic import quick, textures

pytestmark = pytest.mark.usefixtures("one_core")
IMAGES, LABELS = textures(4, shape=(40, 52))


@pytest.fixture(scope="module")
def files(folder):
    data = mv.load_images(folder)
    return list(map(str, data.images)), np.unique(data.labels, return_inverse=True)[1].tolist()


def test_what_has_no_order_is_refused(files):
    paths, codes = files
    model = quick(calibrate=False).fit(paths, codes)
    for use in (quick().fit, model.score, mv.Dataset):
        with pytest.raises(ValueError, match="images are a set"):
            use(set(paths), codes)
        with pytest.raises(ValueError, match="labels are a set"):
            use(paths[::6], set(codes))
        with pytest.raises(ValueError, match="labels are a dict"):
            use(paths, dict(zip(paths, codes, strict=True)))


@pytest.mark.parametrize("missing", ["", " ", pd.NA, None, np.nan])
def test_a_missing_label_is_refused(missing):
    for use in (quick().fit, mv.Dataset):
        with pytest.raises(ValueError, match="label of image 2 is missing"):
            use(IMAGES, [*LABELS[:2], missing, *LABELS[3:]])


@pytest.mark.parametrize(
    "form",
    [
        lambda values: pd.DataFrame({"column": values}, index=range(len(values), 0, -1)),
        lambda values: (value for value in values),
        lambda values: np.array(values, object),
        lambda values: pd.Series(values).convert_dtypes(),
    ],
    ids=["frame", "generator", "objects", "series"],
)
def test_columns_come_in_any_form(files, new_folder, form):
    (paths, codes), groups = files, np.arange(18) // 2
    expected = quick().fit(paths, codes, groups)
    model = quick().fit(form(paths), form(codes), form(groups))
    assert_array_equal(model.classes_, expected.classes_, strict=True)
    assert_array_equal(model.predict_proba(form(paths)), expected.predict_proba(paths))
    assert model.score(form(paths), form(codes)) == 1
    new = mv.Dataset(form(mv.load_images(new_folder).images.tolist()), form(codes))
    assert mv.score(model, new).methods["EucFV"].accuracy == 1


def test_a_table_of_several_columns_is_refused(files):
    with pytest.raises(ValueError, match="table of 2 columns"):
        quick().fit(pd.DataFrame({"image": files[0], "label": files[1]}), files[1])


def test_one_image_under_two_labels_draws_a_warning():
    with pytest.warns(UserWarning, match=r"image 0 \(across\) = image 12 \(down\)"):
        quick(calibrate=False).fit([*IMAGES, IMAGES[0]], [*LABELS, "down"])


def test_warnings_are_of_our_class_and_point_to_the_callers_line():
    with pytest.warns(mv.MahavecWarning) as caught:
        quick().fit([IMAGES[0], 0 * IMAGES[0]], ["a", "b"]).predict([np.tile(IMAGES[0], (9, 9))])
    assert len(caught) == 3  # A blank image, no calibration, and a large image.
    assert {(each.category, each.filename) for each in caught} == {(mv.MahavecWarning, __file__)}


def test_a_setting_that_is_changed_after_the_fit_says_that_it_has_no_effect(tmp_path):
    model = quick(calibrate=False).fit(IMAGES, LABELS)
    expected = model.set_params(n_jobs=1, stack="max", n_words=6).decision_function(IMAGES)
    model.set_params(stretch=(1, 99), C=3)
    for use in (model.predict, model.encode, lambda _: mv.save(model, tmp_path / "m")):
        with pytest.warns(UserWarning, match="C, stretch changed after the model was fitted"):
            use(IMAGES)
    loaded = mv.load(tmp_path / "m")
    assert (loaded.stretch, loaded.stack) == (None, "max")
    assert_array_equal(loaded.decision_function(IMAGES), expected)
    with pytest.warns(UserWarning, match="max_side changed"):
        loaded.set_params(max_side=20).explain(IMAGES[0])
    model.set_params(tile=32).fit(IMAGES, LABELS)
    with pytest.warns(UserWarning, match="tile changed"):
        assert len(model.set_params(tile=16).assess(IMAGES[:1]).tiles.labels) == 4


def test_a_fitted_encoder_says_which_changes_have_no_effect():
    sets = mv.DenseSIFT().transform(IMAGES[:2])
    encoder = mv.FisherVector(2, random_state=0).fit(sets)
    encoder.set_params(power=1, exact=False).transform(sets)
    with pytest.warns(UserWarning, match="n_words, metric changed after the encoder was fitted"):
        encoder.set_params(n_words=8, metric="global").transform(sets)


def test_an_image_too_small_to_describe_gets_no_label():
    model = quick().fit(IMAGES, LABELS)
    images = [IMAGES[0], np.ones((1, 1)), IMAGES[0][:9]]
    found = model.assess(images)
    assert found.labels.tolist() == ["across", None, None]
    assert found.problems.tolist() == ["", "too small", "too small"]
    for use in (model.predict, model.encode):
        with pytest.warns(UserWarning, match=r"\(image 1, image 2\), there are too few pixels"):
            assert len(use(images)) == 3


def test_an_image_of_quite_another_size_draws_a_warning(tmp_path):
    images, labels = textures(4, shape=(60, 60))
    mv.save(quick().fit(images, labels), tmp_path / "m")
    model, scan = mv.load(tmp_path / "m"), np.tile(images[0], (10, 10))
    model.predict([scan[:150, :150], scan[:25, :25]])
    with pytest.warns(UserWarning, match=r"far larger .*about 60 pixels.*`tile`"):
        model.predict([scan])
    with pytest.warns(UserWarning, match="far smaller"):
        model.assess([scan[:15, :15]])
    assert any("far larger" in w for w in mv.score(model, mv.Dataset([scan], ["down"])).warnings)
    quick(max_side=20).fit(images, labels).predict([scan[:19, :19]])
    assert quick(tile=60).fit(images, labels).predict([scan]) == ["across"]


def test_a_search_passes_its_groups_to_the_calibration():
    groups = np.arange(len(IMAGES)) % 4
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(quick(), {"C": [10]}, cv=GroupKFold(2))
        with pytest.warns(UserWarning, match="not calibrated"):  # One group is left to train on.
            search.set_params(cv=GroupKFold(2)).fit(IMAGES, LABELS, groups=groups // 2)
        found = search.set_params(cv=GroupKFold(4)).fit(IMAGES, LABELS, groups=groups)
    expected = quick().fit(IMAGES, LABELS, groups).predict_proba(IMAGES)
    assert_array_equal(found.predict_proba(IMAGES), expected)
    assert not np.allclose(quick().fit(IMAGES, LABELS).predict_proba(IMAGES), expected, atol=1e-9)


def test_a_pipeline_names_its_features_and_gives_a_table():
    pipeline = make_pipeline(mv.DenseSIFT(), mv.BagOfWords(3, random_state=0))
    expected = pipeline.fit_transform(IMAGES)
    table = pipeline.set_output(transform="pandas").fit_transform(IMAGES)
    names = ["bagofwords0", "bagofwords1", "bagofwords2"]
    assert list(table.columns) == list(pipeline.get_feature_names_out()) == names
    assert_allclose(table, expected)
    assert_allclose(pipeline.transform(IMAGES), expected)
