"""Calibration, and the flag for unusual images."""

import numpy as np
import pytest
from scipy.special import softmax

import mahavec as mv
from mahavec.embedding.estimator import state_of
from mahavec.evaluation.scoring import fit_and_score
from mahavec.heads import calibration
from mahavec.models.fitting import audit_training, fit_audited
from mahavec.preprocessing.preprocessor import Preprocessor
from tests.spying import spy_on_training
from tests.synthetic import quick, textures

pytestmark = pytest.mark.usefixtures("one_core")


def test_the_temperature_of_known_probabilities_is_recovered():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(5000, 4))
    codes = rng.multinomial(1, softmax(scores / 0.4, axis=1)).argmax(axis=1)
    assert calibration.fit_temperature(scores, codes) == pytest.approx(0.4, rel=0.05)


def test_a_few_right_answers_do_not_make_certainty():
    scores = np.array([[1.0, -1.0], [-1.0, 1.0]] * 4)
    temperature = calibration.fit_temperature(scores, np.arange(8) % 2)
    assert calibration.probabilities(scores, temperature).max() == pytest.approx(0.9, abs=1e-3)


@pytest.mark.filterwarnings("ignore:2 images are copies")
def test_held_out_images_their_groups_and_their_copies_fit_neither_codebook_nor_svm():
    images, labels = textures(12, shape=(30, 30))
    images[35], labels[35], groups = images[0], labels[0], np.arange(36) // 2
    seen, splits = spy_on_training(quick("LMahaFV"), images, labels, groups)
    assert seen[0] == set(range(35))  # The copy counts as the first image.
    assert sorted(np.concatenate([split.test for split in splits])) == list(range(36))
    for (train, test), used in zip(splits, seen[1:], strict=True):
        assert used == set(train) - {35}
        assert not set(groups[test]) & set(groups[train])
        assert (0 in train) == (35 in train)


@pytest.mark.parametrize(("per_group", "n_folds"), [(1, 1), (3, 2), (9, 3)])
def test_folds_are_added_until_enough_groups_are_held_out(per_group, n_folds):
    groups = np.arange(1080) // per_group
    assert len(calibration.held_out_folds(groups % 2, groups, seed=0)) == n_folds


def test_a_class_with_one_image_is_never_held_out():
    images, labels = (part[5:] for part in textures())
    model = quick().fit(images, labels)
    assert state_of(model).head.calibration.held_out == 12
    with pytest.warns(UserWarning, match="not calibrated"):
        quick().fit(images[:2], labels[:2])


def test_folds_too_small_for_the_codebook_are_named_as_the_cause():
    with pytest.warns(UserWarning, match="not calibrated: with some images held out, 60 words"):
        quick(n_words=60).fit(*textures(shape=(16, 16)))


def test_confidences_hold_on_small_tiles_under_the_local_metric(data):
    scenes = mv.load_images(data / "scene15")
    tiles = mv.Dataset(
        [Preprocessor(max_side=64).some_pixels(i) for i in scenes.images[::2]], scenes.labels[::2]
    )
    model = mv.ImageClassifier([(mv.DenseSIFT(), mv.FisherVector(60, metric="local", max_iter=5))])
    result = mv.evaluate(tiles, model, train_per_class=20, repeats=1).methods["custom"]
    assert result.calibration_error <= 0.08
    assert result.confidence_brier < result.accuracy * (1 - result.accuracy)


@pytest.mark.parametrize("method", ["fast", "LMahaFV", "EucBoVW"])
def test_a_class_left_out_is_unusual_and_known_ones_mostly_are_not(method):
    known = {
        "classes": ("across", "down"),
        "noise": 0.2,
        "shape": (shape := (48, 64) if method == "fast" else (76, 100)),
    }
    model = quick(method, n_words=32, calibrate=False).fit(*textures(20, **known))
    assert model.assess(textures(30, seed=1, **known)[0]).unusual.mean() <= 0.15
    assert (
        model.assess(
            textures(20, seed=2, classes=("slanted",), noise=0.2, shape=shape)[0]
        ).unusual.mean()
        >= 0.9
    )
    with pytest.warns(UserWarning, match="blank"):
        assert model.assess([np.zeros((70, 70)), np.zeros((3, 3))]).unusual.all()


def folds_with_own_codebooks(model, per_class, per_group=1):
    images, labels = textures(per_class, shape=(40, 40))
    data = mv.Dataset(images, labels, np.arange(len(labels)) // per_group)
    folds = fit_audited(model, audit_training(model, data, False, near_copies=False))
    final = model.branches_[0].encoder.codebook_.means
    own = [fold.model.branches[0].encoder.codebook_.means for fold in folds]
    return [not np.array_equal(each, final) for each in own]


@pytest.mark.parametrize(
    ("settings", "per_class", "per_group", "expected"),
    [
        ({}, 50, 1, [False, False, False]),
        ({}, 20, 1, [False, False, True]),
        ({}, 50, 5, [False, False, True]),
        ({"metric": "local"}, 50, 1, [True, True, True]),
        ({"n_words": 200}, 50, 1, [True, True, True]),
        ({"min_recall": {"down": 0.9}}, 50, 1, [True, True, True]),
    ],
)
def test_folds_share_the_codebook_unless_it_favours_its_images(
    settings, per_class, per_group, expected
):
    model = quick("EucFV").set_params(**settings)
    assert folds_with_own_codebooks(model, per_class, per_group) == expected


def test_a_shared_codebook_leaves_random_labels_at_chance():
    images, labels = textures(60, shape=(40, 40))
    data = mv.Dataset(images, np.random.default_rng(0).permutation(labels), np.arange(180))
    model = quick("fast")
    found = fit_and_score(model, audit_training(model, data, False, near_copies=False))
    assert found.methods["fast"].accuracy < 0.45
    assert model.predict_proba(textures(10, seed=1, shape=(40, 40))[0]).max(axis=1).mean() < 0.45


def test_a_shared_codebook_gives_the_temperature_of_refitted_ones(data):
    scenes = mv.load_images(data / "scene15")
    tiles = [Preprocessor(max_side=64).some_pixels(image) for image in scenes.images[::8]]

    class Refitted(mv.FisherVector):
        def learn(self, descriptors, labels, rng):
            super().learn(descriptors, labels, rng)

    def temperature(kind):
        model = mv.ImageClassifier([(mv.DenseSIFT(), kind(32, max_iter=5))], random_state=0)
        return state_of(model.fit(tiles, scenes.labels[::8])).head.calibration.temperature

    assert temperature(mv.FisherVector) == pytest.approx(temperature(Refitted), rel=0.1)
