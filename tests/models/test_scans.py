import subprocess
import sys

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal

import mahavec as mv
from tests.spying import spy_on_training
from tests.synthetic import ANGLES, quick, scan, stripes

RNG = np.random.default_rng(0)
LABELS = np.repeat(list(ANGLES), 4)
SCANS = [scan(label, RNG) for label in LABELS]
NEW, EMPTY = [scan(label, RNG) for label in ANGLES], scan(None, RNG)
SETTINGS = {"tile": 64, "mask": "auto", "channels": (1,), "stretch": (1, 99)}


@pytest.fixture(scope="module")
def model():
    return quick("EucBoVW", **SETTINGS).fit(SCANS, LABELS)


def test_the_settings_live_in_the_model_file(model, tmp_path):
    mv.save(model, tmp_path / "m")
    found = mv.load(tmp_path / "m").assess(NEW)
    assert_array_equal(found.labels, list(ANGLES))
    assert_array_equal(found.tiles.probabilities, model.assess(NEW).tiles.probabilities)
    assert_array_equal(found.tiles.image_indices, np.repeat(range(3), 4))
    assert found.tiles.boxes[:4].tolist() == [[x, y, 64, 64] for y in (64, 128) for x in (64, 128)]


def test_a_scans_score_and_vector_are_the_means_of_its_tiles(model):
    values = NEW[0][..., 1]
    low, high = np.percentile(values, (1, 99))
    pixels = np.clip((values - low) / (high - low), 0, 1)
    tiles = [pixels[y : y + 64, x : x + 64] for y in (64, 128) for x in (64, 128)]
    extractor, encoder, _ = model.branches_[0]
    mean = encoder.transform(extractor.transform(tiles)).mean(axis=0)
    assert_allclose(model.encode(NEW[:1])[0], mean, atol=2e-3)
    assert_allclose(
        model.decision_function(NEW)[0], model.coef_ @ mean + model.intercept_, atol=0.01
    )


def test_a_scan_without_foreground_is_reported_and_not_guessed(model):
    found = model.assess([NEW[0], EMPTY, NEW[2]])
    assert found.labels.tolist() == ["across", None, "slanted"]
    assert found.problems.tolist() == ["", "no foreground", ""]
    assert np.isnan(found.probabilities[1]).all()
    assert model.assess([EMPTY]).labels.tolist() == [None]
    for method in (model.predict, model.encode, lambda images: model.explain(images[0])):
        with pytest.raises(ValueError, match="image 0: no foreground"):
            method([EMPTY])


def test_groups_average_their_answered_scans(model):
    found = model.assess([NEW[1], EMPTY, NEW[0], NEW[1], NEW[1], EMPTY])
    rolled = found.by_group(["z", "z", "z", "a", "z", "void"])
    assert rolled.groups.tolist() == ["z", "a", "void"]
    assert (rolled.labels.tolist(), rolled.n_images.tolist()) == (["down", "down", None], [3, 1, 0])
    assert_allclose(rolled.probabilities[0], found.probabilities[[0, 2, 4]].mean(axis=0))


@pytest.mark.filterwarnings("ignore:Some classes have under")
def test_the_tiles_of_a_scan_stay_together_in_calibration_and_cross_fitting():
    model = quick(cross_fit=True, **SETTINGS)
    seen, splits = spy_on_training(model, SCANS, LABELS, np.arange(12))
    assert len(seen) == 13
    for rows in seen:
        assert set(np.bincount(np.array(list(rows)) // 4)) <= {0, 4}
    assert [len(split.test) for split in splits] == [4, 4, 4]


def test_evaluation_splits_scans_and_scores_every_level():
    data = mv.Dataset([EMPTY, *SCANS], ["down", *LABELS], [9, *np.arange(12) // 2])
    result = mv.evaluate(data, quick("EucBoVW", calibrate=False, **SETTINGS), folds=2)
    found = result.methods["EucBoVW"]
    scans, tiles, groups = [], [], []
    for train, test in result.splits:
        model = quick("EucBoVW", calibrate=False, **SETTINGS)
        said = model.fit(data.images[train], data.labels[train]).assess(data.images[test])
        scans += list(said.labels == data.labels[test])
        tiles += list(said.tiles.labels == data.labels[test].repeat(4))
        groups += list(said.by_group(data.groups[test]).labels == data.labels[test][::2])
    expected = [np.mean(right) for right in (scans, tiles, groups)]
    assert [found.accuracy, found.tile_accuracy, found.group_accuracy] == expected
    assert "1 scan with no foreground left out: image 0." in result.warnings
    assert sorted(np.concatenate(result.splits[0])) == list(range(1, 13))


def test_training_names_empty_scans_and_refuses_to_lose_a_class():
    with pytest.warns(UserWarning, match="no foreground left out: image 12"):
        quick(calibrate=False, **SETTINGS).fit([*SCANS, EMPTY], [*LABELS, "down"])
    with pytest.raises(ValueError, match=r"class new.*\n.*no foreground left out: image 12"):
        quick(**SETTINGS).fit([*SCANS, EMPTY], [*LABELS, "new"])
    with pytest.raises(ValueError, match="class new"):
        mv.evaluate(mv.Dataset([*SCANS, EMPTY], [*LABELS, "new"]), quick(**SETTINGS))


@pytest.mark.parametrize("settings", [{}, {"overlap": 24}, {"max_side": 48}])
def test_the_map_covers_the_whole_scan_and_points_at_the_right_tiles(settings):
    model = quick("EucBoVW", calibrate=False, **SETTINGS | settings).fit(SCANS, LABELS)
    mixed = np.tile(scan(None, np.random.default_rng(1)), (1, 5, 1))
    mixed[:, :256], mixed[:, -256:] = NEW[0], NEW[1]
    found = model.explain(mixed, "down")
    assert found.pixels.shape == found.heatmap.shape == (154, 1024)
    assert found.heatmap.sum() + found.bias == pytest.approx(found.score, abs=1e-4)
    assert found.score == pytest.approx(model.decision_function([mixed])[0, 1], abs=1e-5)
    left, *middle, right = (part.sum() for part in np.array_split(found.heatmap, 5, axis=1))
    assert right > left + 0.2
    assert middle[1] == 0


def test_a_scan_of_a_hundred_megapixels_takes_under_2_gib(tmp_path):
    """In 16-bit colour, whose floats alone would take 1.2 GB."""
    rng = np.random.default_rng(0)
    images = [stripes(ANGLES[label], rng, (200, 200)) for label in LABELS]
    model = quick("EucBoVW", tile=200, mask="auto", stretch=(0, 100), calibrate=False)
    mv.save(model.fit(images, LABELS), tmp_path / "m")
    values = tifffile.memmap(tmp_path / "scan.tif", shape=(10_000, 10_000, 3), dtype="u2")
    values[4000:5200, 4000:5200] = 4000 * stripes(ANGLES["down"], rng, (1200, 1200))[..., None]
    values.flush()
    script = (
        "import sys, mahavec; found = mahavec.load('m').assess(['scan.tif']); "
        "print(found.labels[0], len(found.tiles.labels), "
        "open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    label, n_tiles, kibibytes = output.split()
    assert (label, n_tiles) == ("down", "36")
    assert int(kibibytes) < 2 * 2**20
