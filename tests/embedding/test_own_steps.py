"""A user's own extractors and encoders."""

import itertools
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import mahavec as mv
from tests.model_files import rewrite
from tests.own_steps import Mean, PlacedSlopes, Projected, Slopes, Standardized
from tests.synthetic import textures

pytestmark = pytest.mark.usefixtures("one_core")
IMAGES, LABELS = textures(noise=0.05, shape=(40, 48))
NEW, NEW_LABELS = textures(2, seed=1, noise=0.05, shape=(40, 48))
BRANCHES = {
    "extractor": [(Slopes(2), mv.FisherVector(3))],
    "encoder": [(mv.DenseSIFT(), Mean())],
    "both": [(Slopes(), Standardized(2.0))],
    "converted": [(Slopes(), Projected())],
    "mixed": [(PlacedSlopes(), Standardized(), 2), (mv.DenseSIFT(), mv.VLAD(2))],
}
TRUSTED = [Mean, PlacedSlopes, Projected, Slopes, Standardized]


def fitted(branches, **settings):
    return mv.ImageClassifier(branches, random_state=0, **settings).fit(IMAGES, LABELS)


@pytest.mark.parametrize("settings", [{}, {"cross_fit": True, "tile": 32}], ids=["whole", "tiled"])
@pytest.mark.parametrize("name", BRANCHES)
def test_they_train_save_and_load(name, settings, tmp_path):
    model = fitted(BRANCHES[name], **settings)
    assert_array_equal(model.predict(NEW), NEW_LABELS)
    mv.save(model, tmp_path / "m")
    loaded = mv.load(tmp_path / "m", trusted=TRUSTED)
    assert repr(loaded) == repr(model)
    found, expected = loaded.assess(NEW), model.assess(NEW)
    assert_allclose(found.probabilities, expected.probabilities, atol=1e-6)
    assert_array_equal(found.unusual, expected.unusual)


def test_the_scores_are_those_of_the_same_steps_by_hand():
    sets = [Slopes().describe(image).astype(np.float64) for image in IMAGES + NEW]
    sample = np.vstack(sets[:18])
    x = 3 * (np.array([each.mean(axis=0) for each in sets]) - sample.mean(0)) / sample.std(0)
    svms = [
        SVC(kernel="linear", C=10, tol=1e-6).fit(x[:18], c == LABELS) for c in sorted({*LABELS})
    ]
    expected = np.transpose([svm.decision_function(x[18:]) for svm in svms])
    assert_allclose(
        fitted([(Slopes(), Standardized())]).decision_function(NEW), expected, atol=2e-3
    )
    pipeline = make_pipeline(Slopes(), Standardized()).fit(IMAGES, LABELS)
    assert_allclose(pipeline.transform(NEW), x[18:], atol=1e-4)
    assert pipeline.get_feature_names_out().tolist() == [f"standardized{n}" for n in range(3)]
    assert pipeline[1].classes_.tolist() == sorted({*LABELS})


def test_they_are_evaluated_and_reported_and_never_cached(tmp_path, cache):
    shuffled = np.random.default_rng(0).permutation(LABELS)  # So that there are mistakes to draw.
    for labels, (least, most) in ((LABELS, (0.9, 1)), (shuffled, (0, 0.7))):
        methods = {name: mv.ImageClassifier(BRANCHES[name], calibrate=False) for name in BRANCHES}
        for name, method in methods.items():
            result = mv.evaluate(mv.Dataset(IMAGES, labels), {name: method}, folds=2)
            assert least <= result.methods[name].accuracy <= most
            mv.write_report(result, tmp_path / "report.html")
    assert not list(cache.iterdir())


def test_evidence_adds_up_and_says_what_it_leaves_out():
    model = fitted(BRANCHES["mixed"])
    found = model.explain(NEW[0], "down")
    assert found.contributions.sum() == pytest.approx(found.score - model.intercept_[1], abs=1e-4)
    for name, lack in (("both", "Slopes, which has no positions"), ("encoder", "Mean, .* explain")):
        with pytest.warns(mv.MahavecWarning, match=f"leaves out the branch of {lack}"):
            found = fitted(BRANCHES[name]).explain(NEW[0])
        assert (found.bias, found.heatmap.any()) == (pytest.approx(found.score), False)


def test_one_branch_cannot_spoil_the_pixels_of_another():
    class Spoiling(Slopes):
        def describe(self, pixels):
            found = super().describe(pixels)
            pixels[:] = 0
            return found

    found, expected = (
        fitted([(kind(), Mean()), (Slopes(2), Mean())]) for kind in (Spoiling, Slopes)
    )
    assert_array_equal(found.encode(NEW), expected.encode(NEW))


def test_an_empty_set_gets_zeros_without_a_call():
    assert not Mean().fit_transform([np.empty((0, 2)), np.ones((3, 2))])[0].any()


def test_arrays_among_the_settings_stay_arrays(tmp_path):
    class Filtered(Slopes):
        def __init__(self, gains, batch_size):
            self.gains, self.batch_size, self.step = gains, batch_size, 4

        def describe(self, pixels):
            return super().describe(pixels) * self.gains

    mv.save(fitted([(Filtered(np.float32([1, 2, 3]), 2), Mean())]), tmp_path / "m")
    extractor = mv.load(tmp_path / "m", trusted=[Filtered, Mean]).branches_[0].extractor
    assert_array_equal(extractor.gains, np.float32([1, 2, 3]), strict=True)


@pytest.fixture
def saved(tmp_path):
    mv.save(fitted(BRANCHES["both"], calibrate=False), tmp_path / "m")
    return tmp_path / "m"


def test_loading_names_the_classes_that_it_needs(saved):
    with pytest.raises(ValueError, match=r"trusted=\[Slopes, Standardized\]"):
        mv.load(saved)
    with pytest.raises(ValueError, match=r"trusted=\[Slopes, Standardized\]"):
        mv.load(saved, trusted=[Slopes, Mean])
    for wrong in (Slopes, [Slopes()], ["Slopes"], [PCA]):
        with pytest.raises(ValueError, match="trusted must list subclasses"):
            mv.load(saved, trusted=wrong)
    with pytest.raises(ValueError, match="Slopes that was given does not take the saved settings"):
        mv.load(
            saved, trusted=[type("Slopes", (Slopes,), {"__init__": lambda _: None}), Standardized]
        )


@pytest.mark.parametrize("name", ["Slopes", "marking.Slopes", "marking"])
def test_a_file_alone_imports_nothing(saved, name, tmp_path):
    (tmp_path / "marking.py").write_text("open('imported', 'w')")
    rewrite(saved, lambda d, _: d["branches"][0]["extractor"].update({"class": name}), sign=True)
    line = [sys.executable, "-m", "mahavec", "inspect", saved]
    done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, "trusted=[" in done.stderr) == (1, True)
    assert not (tmp_path / "imported").exists()


def test_loading_warns_of_an_extractor_that_has_changed(saved):
    changed = type("Slopes", (Slopes,), {"describe": lambda _, x: Slopes().describe(x**2)})
    with pytest.warns(mv.MahavecWarning, match="Slopes does not give the descriptors that it gave"):
        mv.load(saved, trusted=[changed, Standardized])


def test_an_image_in_which_nothing_is_found_is_unusual_and_named():
    class Choosy(Slopes):
        def describe(self, pixels):
            return super().describe(pixels)[: 0 if pixels[0, 0] == 1 else None]

    (odd := NEW[0].copy())[0, 0] = 1
    with pytest.warns(mv.MahavecWarning, match=r"\(image 1\), no descriptor was found"):
        assert fitted([(Choosy(), Mean())]).assess([NEW[1], odd]).unusual[1]


def test_two_classes_of_one_name_are_refused_when_saving(tmp_path):
    twin = type("Slopes", (Slopes,), {})
    with pytest.raises(TypeError, match="have one name"):
        mv.save(fitted([(Slopes(), Mean()), (twin(), Mean())]), tmp_path / "m")


def giving(base, method, value):
    return type("Mine", (base,), {method: lambda _, given: value(given)})()


class Forgetful(Slopes):
    def __init__(self, stride=4):
        self.step = stride


class Loose(Slopes):
    def __init__(self, **settings):
        super().__init__(**settings)


class Unseeded(Slopes):
    counter = itertools.count(1)

    def __init__(self):
        self.step, self.gain = 4, next(self.counter)

    def describe(self, pixels):
        return self.gain * super().describe(pixels)


@pytest.mark.parametrize(
    ("extractor", "encoder", "message"),
    [
        (Slopes, Mean(), r"the class Slopes\. Write Slopes\(\)"),
        (np.gradient, Mean(), r"mahavec\.Extractor with the method describe\(pixels\)"),
        (Slopes(), PCA(), r"where it has PCA\.\n.*mahavec\.Encoder with the method encode"),
        (Mean(), Slopes(), "the extractor and then the encoder"),
        (Forgetful(), Mean(), "Forgetful cannot be copied.*stride.*\n.*same name"),
        (giving(mv.Extractor, "describe", np.ravel), Mean(), r"Mine\.describe must return a T×d"),
        (giving(mv.Extractor, "describe", lambda _: None), Mean(), r"must return one T×d.*None"),
        (
            Slopes(),
            giving(mv.Encoder, "encode", np.asarray),
            r"Mine\.encode must return one vector",
        ),
        (Slopes(), giving(mv.Encoder, "encode", lambda _: [np.nan]), "must return finite numbers"),
        (
            Slopes(),
            giving(mv.Encoder, "encode", lambda x: np.ones(1 + (x.values[0, 0] > 0.004))),
            "vectors of one length",
        ),
        (giving(mv.Extractor, "describe", lambda x: (x, x)), Mean(), "must return one T×d array"),
        (giving(mv.Extractor, "describe", lambda x: mv.Descriptors(x, x)), Mean(), r"an \(x, y\)"),
        (Loose(step=9), Mean(), r"takes \*\*keywords"),
        (Unseeded(), Mean(), "A new Unseeded with the same parameters gives other descriptors"),
        (Slopes(), giving(mv.VLAD, "encode", np.ravel), r"Mine\.encode would never be called"),
    ],
)
def test_a_wrong_step_is_told_what_it_lacks(extractor, encoder, message):
    with pytest.raises(ValueError, match=message):
        fitted([(extractor, encoder)])


@pytest.mark.parametrize(("base", "method"), [(mv.Extractor, "describe"), (mv.Encoder, "encode")])
def test_a_subclass_without_its_method_cannot_be_made(base, method):
    with pytest.raises(TypeError, match=method):
        type("Mine", (base,), {})()


def test_a_variation_that_an_encoder_lacks_is_refused():
    with pytest.raises(ValueError, match="Mean has no setting `n_words`"):
        fitted(BRANCHES["encoder"], n_words=4)


@pytest.mark.parametrize(
    ("extractor", "encoder", "message"),
    [
        (giving(mv.DenseSIFT, "transform", list), mv.VLAD(), "a transform of its own"),
        (mv.DenseSIFT(), giving(mv.VLAD, "fit", list), "a fit of its own.*Learn in `learn`"),
    ],
)
def test_a_method_that_a_branch_never_calls_draws_a_warning(extractor, encoder, message):
    with pytest.warns(mv.MahavecWarning, match=message):
        found = fitted([(extractor, encoder)], n_words=2)
    expected = fitted([(mv.DenseSIFT(), mv.VLAD(2))])
    assert_array_equal(found.decision_function(NEW), expected.decision_function(NEW))


def test_an_encoder_that_works_in_place_spoils_nothing():
    class InPlace(mv.Encoder):
        def learn(self, descriptors, labels, rng):
            self.mean_ = descriptors.mean(axis=0)
            descriptors += 1

        def encode(self, descriptors):
            values = descriptors.values
            values -= self.mean_
            return values.mean(axis=0)

    class Careful(InPlace):
        def learn(self, descriptors, labels, rng):
            super().learn(descriptors.copy(), labels, rng)

        def encode(self, descriptors):
            return super().encode(mv.Descriptors(descriptors.values.copy()))

    found, expected = (fitted([(Slopes(), kind())], cross_fit=True) for kind in (InPlace, Careful))
    assert_array_equal(found.predict_proba(NEW), expected.predict_proba(NEW))


def test_a_subclass_of_a_built_in_extractor_spoils_no_pixels():
    class Spoiling(mv.DenseSIFT):
        def describe(self, pixels):
            found = super().describe(pixels)
            pixels[:] = 0
            return found

    found, expected = (
        fitted([(kind(), Mean()), (Slopes(2), Mean())]) for kind in (Spoiling, mv.DenseSIFT)
    )
    assert_array_equal(found.encode(NEW), expected.encode(NEW))


def test_an_extractor_in_a_pipeline_keeps_what_its_own_fit_learned():
    class Scaled(Slopes):
        def fit(self, images, y=None):
            self.gain_ = len(images)
            return self

        def describe(self, pixels):
            return self.gain_ * super().describe(pixels)

    found, plain = (make_pipeline(k(), Mean()).fit_transform(IMAGES) for k in (Scaled, Slopes))
    assert_allclose(found, 18 * plain, rtol=1e-5)


def keeping(value):
    return type("Keeping", (Mean,), {"learn": lambda self, *_: setattr(self, "kept_", value)})


@pytest.mark.parametrize(
    "value",
    [np.ma.array([1, 2], mask=[0, 1]), Counter("ab"), np.array([np.ones(2), np.ones(3)], object)],
    ids=["masked", "counter", "ragged"],
)
def test_state_that_would_come_back_changed_is_refused(value, tmp_path):
    with pytest.raises(TypeError, match=r"cannot hold .*kept_"):
        mv.save(fitted([(Slopes(), keeping(value)())], calibrate=False), tmp_path / "m")


def test_big_endian_state_comes_back(tmp_path):
    kind = keeping(np.array([1.5, 2], ">f4"))
    mv.save(fitted([(Slopes(), kind())], calibrate=False), tmp_path / "m")
    loaded = mv.load(tmp_path / "m", trusted=[Slopes, kind])
    assert loaded.branches_[0].encoder.kept_.tolist() == [1.5, 2]


def test_an_extractors_generator_is_not_dropped_in_silence(tmp_path):
    class Random(Slopes):
        def __init__(self, random_state=None):
            self.random_state, self.step = random_state, 4

    model = fitted([(Random(np.random.RandomState(0)), Mean())], calibrate=False)
    with pytest.raises(TypeError, match="cannot hold a value of type RandomState"):
        mv.save(model, tmp_path / "m")


def test_labels_reach_learn_from_a_column_and_are_refused_if_too_few():
    pipeline = make_pipeline(Slopes(), Standardized())
    assert len(pipeline.fit(IMAGES, np.c_[LABELS])[1].classes_) == 3
    for model in (pipeline, mv.ImageEncoder([(Slopes(), Standardized())])):
        with pytest.raises(ValueError, match="one label for each of the 18"):
            model.fit(IMAGES, LABELS[1:])
