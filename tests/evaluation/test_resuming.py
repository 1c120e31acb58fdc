import signal
import time

import numpy as np
import pytest

import mahavec as mv
from mahavec.runtime import cache as cache_module
from tests.forked import Forked
from tests.spying import at_each_stage
from tests.synthetic import quick, textures

IMAGES, LABELS = textures(4, noise=1.2, shape=(40, 40))


@pytest.fixture
def fits():
    """Grows by one entry for each training."""
    calls = []
    with at_each_stage(lambda stage: stage == "Encoding and training" and calls.append(1)):
        yield calls


def evaluate(images=IMAGES, labels=LABELS, groups=None, settings=None, **options):
    model = quick(calibrate=False, **settings or {})
    return mv.evaluate(mv.Dataset(images, labels, groups), model, folds=2, **options)


def test_a_second_run_trains_nothing_and_finds_the_same(fits):
    assert evaluate().to_dict() == evaluate(n_jobs=1).to_dict()
    assert len(fits) == 2


@pytest.mark.parametrize(
    "change",
    [
        {"images": [IMAGES[0][::-1], *IMAGES[1:]]},
        {"labels": [label.upper() for label in LABELS]},
        {"groups": [n // 2 for n in range(12)]},
        {"settings": {"C": 3}},
        {"settings": {"random_state": 1}},
        {"random_state": 1},
        {"cache": False},
    ],
    ids=lambda change: next(iter(change)),
)
def test_nothing_stale_is_used(fits, change):
    evaluate()
    evaluate(**change)
    assert len(fits) == 4


def test_a_users_own_class_is_never_cached(fits):
    class Mine(mv.ImageClassifier):
        pass

    for _ in range(2):
        mv.evaluate(mv.Dataset(IMAGES, LABELS), Mine("EucFV", n_words=2, calibrate=False), folds=2)
    assert len(fits) == 4


def test_another_version_starts_afresh(fits, monkeypatch):
    evaluate()
    monkeypatch.setattr(cache_module, "__version__", "99")
    evaluate()
    assert len(fits) == 4


def test_damaged_entries_are_computed_again(fits, cache, tmp_path):
    expected = evaluate().methods["EucFV"]
    cut, flipped = cache.glob("*.result.*")
    cut.write_bytes(cut.read_bytes()[:50])
    flipped.write_bytes(flipped.read_bytes()[:-1] + b"\x07")
    again = evaluate()
    assert (len(fits), again.methods["EucFV"].scores) == (4, expected.scores)
    for model in cache.glob("*.model.*"):
        model.unlink()
    mv.write_report(again, tmp_path / "report.html")
    assert len(fits) > 4


def test_an_unwritable_cache_is_only_a_warning(tmp_path):
    (tmp_path / "file").touch()
    with pytest.warns(UserWarning, match="could not resume"):
        assert len(evaluate(cache=tmp_path / "file" / "cache").splits) == 2


def test_the_cache_drops_what_was_unused_longest_and_results_last(cache, monkeypatch):
    monkeypatch.setenv("MAHAVEC_CACHE_GB", "3500e-9")
    store = cache_module.Cache(cache)
    for key, kind in zip("mabc", ["result", "model", "features", "model"], strict=True):
        if key == "c":
            store.read("a", "model")
        time.sleep(0.02)
        store.write(key, kind, {"x": np.zeros(1000, np.uint8)})
    assert sorted(path.name[0] for path in cache.iterdir()) == ["a", "c", "m"]


@pytest.mark.parametrize("blow", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_command_goes_on(fits, folder, cache, blow):
    options = "--method EucFV --words 6 --no-calibrate --folds 3 --repeats 300 --quiet"
    with Forked("evaluate", folder, *options.split()) as process:
        while len(list(cache.glob("*.result.*"))) < 3 and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(blow)
        assert "Traceback" not in process.communicate()[1]
    assert process.returncode != 0
    resumed = mv.evaluate(folder, quick(calibrate=False), folds=3)
    assert not fits
    fresh = mv.evaluate(folder, quick(calibrate=False), folds=3, cache=False)
    assert resumed.methods["EucFV"].scores == fresh.methods["EucFV"].scores
