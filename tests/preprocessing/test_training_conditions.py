"""A model brings new images to its training's pixel size, field of view and channels."""

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image

import mahavec as mv
from mahavec.io import slides
from mahavec.io.decoding import read_raster
from mahavec.web.prediction_server import WarmModel
from tests.model_files import rewrite
from tests.mosaics import write_zarr
from tests.specimens import grain, write_ome
from tests.synthetic import quick

GRAINS = {"coarse": 1.6, "fine": 0.8}  # In micrometres.
CHANNELS = ("DAPI", "GFP", "RFP")
pytestmark = pytest.mark.usefixtures("one_core", "shared_cache")


def write_grains(root, count, size, side, seed=0):
    rng, labels = np.random.default_rng(seed), np.repeat(list(GRAINS), count)
    pixels = (grain(rng, GRAINS[label] / size, (side, side)) for label in labels)
    paths = (root / label / f"{size}-{side}-{n}.ome.tif" for n, label in enumerate(labels))
    return [write_ome(*each, size) for each in zip(paths, pixels, strict=True)], labels


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Its network scales every image to one size, whatever that shows."""
    images, labels = write_grains(tmp_path_factory.mktemp("grains"), 8, 0.5, 64)
    return mv.ImageClassifier(random_state=0).fit(images, labels)


@pytest.mark.parametrize(
    ("size", "side", "remark"),
    [
        (0.25, 128, "resampled"),
        (1.0, 64, "resampled|judged in tiles"),
        (0.5, 128, "judged in tiles"),
    ],
)
def test_another_magnification_or_field_is_classified_rightly(model, tmp_path, size, side, remark):
    images, labels = write_grains(tmp_path, 3, size, side, seed=1)
    with pytest.warns(mv.MahavecWarning, match=remark):
        assert_array_equal(model.predict(images), labels)
    with pytest.warns(mv.MahavecWarning, match=remark):
        found, score = model.explain(images[-1]), model.decision_function(images[-1:])[0]
    assert found.contributions.sum() + found.bias == pytest.approx(score, abs=1e-3)


def test_a_model_that_keeps_the_scale_takes_a_narrower_field_too(tmp_path):
    model = quick().fit(*write_grains(tmp_path, 6, 0.5, 96))
    images, labels = write_grains(tmp_path, 3, 0.25, 96, seed=1)
    with pytest.warns(mv.MahavecWarning, match="resampled"):
        assert_array_equal(model.predict(images), labels)


def test_a_pixel_size_of_0_takes_the_images_as_they_are(model, tmp_path, monkeypatch):
    images, _ = write_grains(tmp_path, 3, 0.25, 64, seed=1)
    monkeypatch.setattr(model, "pixel_size", 0)
    assert set(model.predict(images)) == {"coarse"}


@pytest.mark.parametrize(
    ("size", "side", "problem"),
    [
        (2.5, 64, "cannot show the detail"),
        (0.25, 64, "2 times narrower"),
        (2.0, 300, "19 times wider"),
    ],
)
def test_what_cannot_be_matched_gets_a_problem(model, tmp_path, size, side, problem):
    found = model.assess(write_grains(tmp_path, 1, size, side)[0][:1])
    assert found.labels[0] is None
    assert problem in found.problems[0]


def test_the_server_warns_as_predict_does(model, run, tmp_path):
    (image, _), _ = write_grains(tmp_path, 1, 1.0, 64)
    mv.save(model, tmp_path / "m")
    errors = run("predict", tmp_path / "m", image, "-q").stderr
    reply = WarmModel(mv.load(tmp_path / "m"), True).reply([image.read_bytes()], [str(image)])
    assert len(reply["warnings"]) == errors.count("warning:") == 2
    assert all(warning.split("If")[0] in errors for warning in reply["warnings"])


def test_a_set_of_mixed_scales_is_brought_to_one(tmp_path):
    """As they are, the fine grains at 0.25 µm look just like the coarse ones at 0.5 µm."""
    for size in (0.25, 0.5):
        write_grains(tmp_path, 3, size, 64, seed=int(4 * size))
    methods = {"one": mv.ImageClassifier(), "as they are": mv.ImageClassifier(pixel_size=0)}
    found = mv.evaluate(tmp_path, methods, folds=3)
    assert found.methods["one"].accuracy == 1 > found.methods["as they are"].accuracy
    assert "0.25 µm (6), 0.5 µm (6), and were brought to 0.5 µm" in " ".join(found.warnings)
    write_grains(tmp_path, 3, 0.05, 64)
    with pytest.raises(ValueError, match=r"(?s)too far apart.*set that to 0"):
        mv.evaluate(tmp_path, quick())


def test_a_printers_resolution_is_no_pixel_size(tmp_path):
    pixels = np.zeros((8, 8), np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", pixels, resolution=(300, 300), resolutionunit="inch")
    Image.fromarray(pixels).save(tmp_path / "a.png", dpi=(1200, 1200))
    assert [read_raster(tmp_path / name).pixel_size for name in ("a.tif", "a.png")] == [None] * 2


def test_an_earlier_model_forgets_a_printers_resolution(model, run, tmp_path):
    for size, expected in ((25_400 / 300, False), (100.0, True)):
        mv.save(model, tmp_path / "m")
        earlier = {"format_version": 2, "pixel_size": size}
        rewrite(tmp_path / "m", lambda own, _, earlier=earlier: own.update(earlier), sign=True)
        assert ("pixel size" in run("inspect", tmp_path / "m").stdout) == expected


def test_an_image_that_is_much_shrunk_is_named(run, tmp_path):
    rng = np.random.default_rng(0)
    for n in range(4):
        write_ome(tmp_path / "d" / "ab"[n % 2] / f"{n}.tif", rng.random((160, 4200)))
    options = ("--method", "EucFV:words=2,calibrate=false", "--no-near-copies")
    for line in (
        ["train", tmp_path / "d", "-o", tmp_path / "m", *options],
        ["predict", tmp_path / "m", tmp_path / "d"],
        *2 * [["evaluate", tmp_path / "d", "--folds", 2, *options]],
    ):
        (warning,) = (x for x in run(*line).stderr.splitlines() if "shrunk over four" in x)
        assert all(part in warning for part in ("In 4 images", "0.tif", "train with --tile"))


def test_a_network_s_own_shrinking_counts():
    images = np.random.default_rng(0).random((2, 900, 900), np.float32)
    with pytest.warns(mv.MahavecWarning, match="shrunk over four times"):
        mv.ImageEncoder().fit(images)


def planes(label, seed):
    rng, levels = np.random.default_rng(seed), (0.4, 1) if label == "a" else (1, 0.4)
    found = zip((*CHANNELS, "Cy5"), (0.7, *levels, 0.2), strict=True)
    return {name: level * grain(rng, 1) for name, level in found}


def write_channels(path, label, seed, order=CHANNELS, names=None):
    return write_ome(path, [planes(label, seed)[name] for name in order], names=names or order)


def of_channels(root, orders, **settings):
    labels = list("ab" * 4)
    images = [
        write_channels(root / f"{n}.ome.tif", label, n, orders[n % len(orders)])
        for n, label in enumerate(labels)
    ]
    branches = [(mv.LocalColor(), mv.VLAD(1))]
    return mv.ImageClassifier(branches, random_state=0, **settings).fit(images, labels)


@pytest.mark.parametrize("order", [("DAPI", "RFP", "GFP"), ("Cy5", "RFP", "DAPI", "GFP")])
def test_channels_are_matched_by_name(tmp_path, order):
    mv.save(of_channels(tmp_path, [CHANNELS]), tmp_path / "m")
    model, same = mv.load(tmp_path / "m"), write_channels(tmp_path / "same.ome.tif", "a", 9)
    moved = write_channels(tmp_path / "moved.ome.tif", "a", 9, order)
    assert_array_equal(model.decision_function([moved]), model.decision_function([same]))
    assert model.predict([moved]) == ["a"]
    assert_array_equal(of_channels(tmp_path, [CHANNELS, CHANNELS, order]).coef_, model.coef_)


def test_other_names_get_a_problem_and_no_names_go_by_their_order(tmp_path):
    model = of_channels(tmp_path, [CHANNELS])
    other = write_channels(tmp_path / "o.ome.tif", "b", 9, names=("Hoechst", "gfp", "RFP"))
    unnamed = write_channels(tmp_path / "u.ome.tif", "b", 9, names=("Ch1", "Ch2", "Ch3"))
    found = model.assess([other, unnamed])
    assert found.labels.tolist() == [None, "b"]
    assert "has no channel DAPI: it has Hoechst, gfp, RFP" in found.problems[0]
    assert model.set_params(match_channels=False).predict([other]) == ["b"]
    assert of_channels(tmp_path, [CHANNELS], channels=(1, 2)).predict([other]) == ["b"]


def test_a_slide_s_channels_are_matched_too(tmp_path, monkeypatch):
    zarr = pytest.importorskip("zarr")
    model, order = of_channels(tmp_path, [CHANNELS], tile=32), ("Cy5", "RFP", "DAPI", "GFP")
    values = np.round(255 * np.array([planes("b", 9)[name] for name in order])).astype(np.uint8)
    store = write_zarr(tmp_path / "s.zarr", [values], "cyx", chunk=16)
    zarr.open_group(store).attrs["omero"] = {"channels": [{"label": name} for name in order]}
    expected = model.decision_function([write_channels(tmp_path / "same.ome.tif", "b", 9)])
    monkeypatch.setattr(slides, "WHOLE_BYTES", 64)
    assert_array_equal(model.decision_function([store]), expected)


def test_real_instruments_name_their_channels(data, run, tmp_path):
    pytest.importorskip("nd2")
    import nd2

    for path in (data / "formats/vendor").glob("*.nd2"):
        with nd2.ND2File(path) as file:
            expected = tuple(each.channel.name for each in file.metadata.channels)
        assert read_raster(path, "max").channel_names == expected
