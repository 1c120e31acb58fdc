"""An image that is replaced in mid-run must not leave a result behind."""

import os
import shutil
from contextlib import contextmanager

import numpy as np
import pytest

import mahavec as mv
from tests.spying import at_each_stage
from tests.synthetic import quick, write_image


@pytest.fixture
def data(folder, tmp_path):
    return mv.load_images(shutil.copytree(folder, tmp_path / "data"))


def at_step(name, action, passing=0):
    """Do `action` as the step of that name starts, after `passing` such steps."""
    seen = []

    def note(description):
        seen.append(description)
        if description == name and seen.count(name) == passing + 1:
            action()

    return at_each_stage(note)


@contextmanager
def replacing(paths, source):
    """Give an action that replaces the files and keeps their dates. Restore them at the end."""
    before = {path: (path.read_bytes(), path.stat()) for path in paths}

    def write(content=None):
        for path, (own, status) in before.items():
            path.write_bytes(own if content is None else content)
            os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))

    yield lambda: write(source)
    write()


@pytest.mark.parametrize("step", ["Sampling descriptors", "Fitting codebooks", "Evaluating"])
@pytest.mark.parametrize("broken", [False, True])
def test_evaluate_stops_and_the_next_run_is_right(data, step, broken):
    def evaluate(**options):
        return mv.evaluate(data, quick(calibrate=False), folds=3, **options).methods["EucFV"]

    source = b"half written" if broken else data.images[-1].read_bytes()
    with (
        replacing(data.images[:6], source) as replace,
        at_step(step, replace, passing=step != "Evaluating"),
        pytest.raises(ValueError, match=r"(?s)across.*png.*Repeat the run"),
    ):
        evaluate()
    np.testing.assert_array_equal(evaluate().probabilities, evaluate(cache=False).probabilities)


def test_a_test_image_is_watched_too(data):
    options = {"train_per_class": 3, "repeats": 1, "cache": False}
    tested = mv.evaluate(data, quick(calibrate=False), **options).splits[0].test
    with (
        replacing(data.images[tested[:1]], data.images[-1].read_bytes()) as replace,
        at_step("Fitting codebooks", replace),
        pytest.raises(ValueError, match="changed during the run"),
    ):
        mv.evaluate(data, quick(calibrate=False), **options)


def test_auto_does_not_take_it_for_a_recipe_that_failed(data, monkeypatch):
    monkeypatch.setattr("mahavec.models.auto.is_downloaded", lambda _: False)
    labels = np.arange(len(data)) % 2  # No recipe is right on all, so a second is tried.
    with (
        replacing(data.images[:1], data.images[-1].read_bytes()) as replace,
        at_step("Fitting codebooks", replace, passing=1),
        pytest.raises(ValueError, match="changed during the run"),
    ):
        quick("auto").fit(data.images, labels)


def test_a_mask_counts_as_it_was_at_the_start(data, tmp_path):
    mask, halves = tmp_path / "mask.png", np.indices((48, 64))[1] < 40
    model = quick(calibrate=False, tile=40, mask=str(write_image(mask, halves)))
    with at_step("Evaluating", lambda: write_image(mask, ~halves)):
        found = mv.evaluate(data, model, folds=2, cache=False).methods["EucFV"]
    write_image(mask, halves)
    expected = mv.evaluate(data, model, folds=2, cache=False).methods["EucFV"]
    np.testing.assert_array_equal(found.probabilities, expected.probabilities)


def test_a_file_that_is_only_touched_stops_nothing(data):
    with at_step("Fitting codebooks", data.images[0].touch):
        assert quick().fit(data.images, data.labels).score(data.images, data.labels) == 1
