"""The method `auto`, among recipes small enough for tests."""

import itertools
import json
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from typer.testing import CliRunner

import mahavec as mv
from mahavec.cli import app
from mahavec.embedding.estimator import state_of
from mahavec.models import auto
from mahavec.runtime import progress
from tests.synthetic import textures

pytestmark = pytest.mark.usefixtures("one_core", "few_tokens")
IMAGES, LABELS = textures(shape=(40, 40))
# One word counts the descriptors, and so tells nothing.
BLIND, GOOD = {"method": "EucBoVW", "n_words": 1}, {"method": "EucBoVW", "n_words": 12}


@pytest.fixture
def recipes(monkeypatch):
    monkeypatch.setattr(auto, "RECIPES", listed := {"blind": BLIND, "good": GOOD, "twin": GOOD})
    return listed


def fit(**settings):
    return mv.ImageClassifier("auto", random_state=0, **settings).fit(IMAGES, LABELS)


def test_it_becomes_the_best_recipe_says_why_and_remembers(recipes, tmp_path):
    model = fit()
    assert model.choice_.method == "good"
    assert model.choice_.balanced_accuracies == pytest.approx(
        {"blind": 1 / 3, "good": 1, "twin": 1}
    )
    assert "18 held-out images: blind 33.3%, good 100.0%" in model.choice_.reason
    alone = mv.ImageClassifier(**GOOD, random_state=0).fit(IMAGES, LABELS)
    assert_array_equal(model.predict_proba(IMAGES), alone.predict_proba(IMAGES))
    assert alone.choice_ is None
    mv.save(model, tmp_path / "model")
    assert mv.load(tmp_path / "model").choice_ == model.choice_


def test_a_perfect_first_recipe_ends_the_search(recipes):
    del recipes["blind"]
    assert fit().choice_[1:] == (
        "It was right on all 18 held-out images, so no other could do better.",
        {"good": 1},
    )


def test_a_lead_must_exceed_its_standard_error_over_groups():
    codes, gains = np.arange(40) % 2, np.repeat([1.0, -1, 0, np.nan], [10, 4, 24, 2])
    assert auto.is_clearly_ahead(gains, codes, np.arange(40))
    assert not auto.is_clearly_ahead(gains, codes, np.repeat([0, 1, 2, 3], [10, 4, 24, 2]))


@pytest.mark.parametrize("seconds", [0, 5])
def test_it_keeps_to_its_time_even_within_a_recipe(recipes, monkeypatch, seconds):
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=itertools.count().__next__))
    choice = fit(time_budget=seconds).choice_
    assert choice.method == "blind"
    assert choice.reason.endswith(f"Not tried: good, twin (the {seconds} s would not suffice).")


def test_a_recipe_that_cannot_run_is_passed_over_with_its_reason(recipes, monkeypatch):
    monkeypatch.setattr(auto, "is_downloaded", lambda _: False)
    recipes |= {"deep": {"method": "deep"}, "twin": {"method": "LMahaFV", "n_words": 2}}
    choice = fit().choice_
    assert choice.method == "good"
    assert "twin (The local metric needs 2 words a class" in choice.reason
    assert "deep ('mahavec fetch dinov2-small' would bring the weights)" in choice.reason


def test_a_large_set_is_compared_on_a_part_and_then_trained_whole(recipes, monkeypatch):
    monkeypatch.setattr(auto, "_MOST_ROWS", 18)
    model = mv.ImageClassifier("auto", random_state=0).fit(*textures(10, shape=(40, 40)))
    assert "18 held-out images" in model.choice_.reason
    assert state_of(model).head.class_counts.tolist() == [10, 10, 10]


def test_with_nothing_to_hold_out_it_takes_the_first(recipes):
    with pytest.warns(UserWarning, match="not calibrated"):
        model = mv.ImageClassifier("auto").fit(IMAGES[::6], LABELS[::6])
    assert model.choice_.method == "blind"
    assert "nothing was compared" in model.choice_.reason


def test_evaluate_chooses_again_from_each_splits_training_images(recipes, cache):
    first, kept = (mv.evaluate(mv.Dataset(IMAGES, LABELS), "auto", folds=3) for _ in range(2))
    assert first.methods["auto"].choices == ["good"] * 3
    assert kept.to_dict() == first.to_dict()
    reasons = [mv.load(path).choice_.reason for path in cache.glob("*.model.*")]
    assert ["on 12 held-out images" in reason for reason in reasons] == [True] * 3


def test_the_commands_tell_the_choice(recipes, folder, tmp_path):
    def run(*line):
        return CliRunner().invoke(app, [*map(str, line)], catch_exceptions=False).output

    trained = run("train", folder, "-o", tmp_path / "m", "--method", "AUTO", "--time-budget", 999)
    assert "It chose good. Balanced accuracy" in trained
    assert "flatters" in trained
    assert "chose       good" in run("inspect", tmp_path / "m")
    shown = run("evaluate", folder, "--method", "auto", "--folds", 2, "--json", tmp_path / "j")
    assert "auto chose good in 2 splits" in shown
    assert json.loads((tmp_path / "j").read_text())["methods"]["auto"]["choices"] == ["good"] * 2


def test_every_real_recipe_runs():
    labels = np.random.default_rng(0).permutation(LABELS)  # None is perfect, so all are tried.
    model = mv.ImageClassifier("auto", backbone="timm/resnet18.a1_in1k", random_state=0)
    choice = model.fit(textures(shape=(64, 64))[0], labels).choice_
    assert [*choice.balanced_accuracies, "tuned"] == list(auto.RECIPES)
    assert "Not tried: tuned (The method tuned is for the small and base" in choice.reason
