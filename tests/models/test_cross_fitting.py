import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.svm import SVC

import mahavec as mv
from mahavec.embedding.estimator import state_of
from tests.spying import spy_on_training
from tests.synthetic import quick, textures

pytestmark = pytest.mark.usefixtures("one_core")
IMAGES, LABELS = textures(12, shape=(40, 40))
GROUPS = np.arange(36) // 2
NEW = textures(2, seed=1)[0]


def test_the_score_is_the_mean_of_svms_that_never_saw_their_codebooks_groups():
    model = quick("LMahaFV", cross_fit=True, calibrate=False)
    (whole, *thirds), _ = spy_on_training(model, IMAGES, LABELS, GROUPS)
    assert whole == set(range(36))
    assert sorted(row for third in thirds for row in third) == list(range(36))
    scores = []
    for third, ((extractor, encoder, _),) in zip(thirds, state_of(model).cross_fitted, strict=True):
        rest = np.delete(np.arange(36), list(third))
        assert not set(GROUPS[rest]) & set(GROUPS[list(third)])
        x, new = (encoder.transform(extractor.transform(each)) for each in (IMAGES, NEW))
        svm = SVC(C=10, kernel="linear", tol=1e-5)
        scores.append(
            [svm.fit(x[rest], LABELS[rest] == c).decision_function(new) for c in model.classes_]
        )
    assert_allclose(model.decision_function(NEW), np.mean(scores, axis=0).T, atol=2e-3)


def test_calibrations_images_fit_none_of_its_members_codebooks():
    seen, splits = spy_on_training(quick(cross_fit=True), IMAGES, LABELS, GROUPS)
    for number, split in enumerate(splits):
        used = set.union(*seen[4 + 3 * number : 7 + 3 * number])
        assert used == set(range(36)) - set(split.test)
    assert len(splits) == 3


def test_encode_uses_one_codebook_of_all_the_images_and_the_papers_methods_do_not_cross_fit():
    crossed, plain = (
        quick(calibrate=False, cross_fit=choice).fit(IMAGES, LABELS) for choice in (True, "auto")
    )
    assert_array_equal(crossed.encode(NEW), plain.encode(NEW))
    assert crossed.coef_.shape[1] == 3 * plain.coef_.shape[1] == 3 * plain.encode(NEW).shape[1]


def test_it_saves_loads_and_explains(tmp_path):
    model = quick("fast", cross_fit=True, encoding="super", calibrate=False).fit(IMAGES, LABELS)
    mv.save(model, tmp_path / "m")
    assert_array_equal(mv.load(tmp_path / "m").predict_proba(NEW), model.predict_proba(NEW))
    found = model.explain(NEW[0])
    assert found.contributions.sum() + found.bias == pytest.approx(found.score, abs=1e-4)
    assert found.score == pytest.approx(model.decision_function(NEW[:1]).max(), abs=1e-5)


def test_a_class_of_one_group_stays_with_the_svms():
    groups = np.where(LABELS == "down", 99, GROUPS)
    model = quick("LMahaFV", cross_fit=True, calibrate=False).fit(IMAGES, LABELS, groups)
    assert len(state_of(model).cross_fitted) == 3
    assert model.decision_function(NEW).shape == (6, 3)


def test_with_one_group_a_class_it_says_that_it_cannot():
    with pytest.warns(UserWarning, match="not cross-fitted.*too few"):
        quick(cross_fit=True, calibrate=False).fit(IMAGES, LABELS, groups=LABELS)


def test_it_cures_the_local_metric_on_real_deep_features(data):
    from tests.networks import RESNET18

    fmd = mv.load_images(data / "fmd")
    rows = np.flatnonzero((np.arange(1000) % 100 < 40) & (np.arange(1000) < 500))
    branches = [
        (mv.DeepFeatures(RESNET18, size=160), mv.FisherVector(10, metric="local", max_iter=5))
    ]
    methods = {
        str(choice): mv.ImageClassifier(branches, cross_fit=choice, calibrate=False)
        for choice in ("auto", False)
    }
    some = mv.Dataset(fmd.images[rows], fmd.labels[rows])
    found = mv.evaluate(some, methods, train_per_class=24, repeats=1).methods
    assert found["auto"].accuracy > found["False"].accuracy + 0.1
