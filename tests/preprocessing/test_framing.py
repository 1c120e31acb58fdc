import io

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import mahavec as mv
from mahavec.io import raster as raster_module
from mahavec.io.pixels import fingerprint, shrink
from mahavec.io.raster import Raster
from mahavec.preprocessing.preprocessor import Preprocessor
from tests.synthetic import stripes, write_image


def corners(image, **settings):
    preprocessor = Preprocessor(**{"tile": 64} | settings)
    return [box[:2] for box in preprocessor.boxes(image, preprocessor.open(image))]


@pytest.mark.parametrize(("tile", "overlap"), [(64, 0), (64, 48), (100, 1), (500, 0)])
def test_tiles_are_whole_and_cover_the_scan(tile, overlap):
    covered = np.zeros((150, 333), np.uint8)
    boxes = Preprocessor(tile=tile, overlap=overlap).boxes(covered, Raster.of(covered))
    for left, top, width, height in boxes:
        covered[top : top + height, left : left + width] += 1
        assert (width, height) == (min(tile, 333), min(tile, 150))
        assert (left + width <= 333, top + height <= 150) == (True, True)
    assert covered.all()
    assert len(set(boxes)) == len(boxes)
    assert tile > 333 or boxes[1].left == tile - overlap


def ground(kind, rng, shape=(256, 320)):
    y, x = np.indices(shape)
    if kind == "dark field":
        return rng.poisson(100, shape).astype(np.uint16)
    if kind == "constant":
        return np.zeros(shape, np.uint8)
    lit = 235 - 25 * ((y / shape[0] - 0.5) ** 2 + (x / shape[1] - 0.5) ** 2) * 2
    values = (lit + rng.normal(0, 2, shape)).astype(np.uint8)
    if kind == "jpeg":
        Image.fromarray(values).save(stream := io.BytesIO(), "jpeg", quality=70)
        values = np.array(Image.open(stream))
    return values


@pytest.mark.parametrize("specimen", ["stripes", "grain", "flat"])
@pytest.mark.parametrize("kind", ["dark field", "bright field", "jpeg", "constant"])
def test_the_automatic_mask_finds_a_specimen_and_nothing_on_an_empty_ground(kind, specimen):
    rng = np.random.default_rng(0)
    scan = ground(kind, rng)
    assert corners(scan, mask="auto") == []
    texture = {
        "stripes": stripes(1, rng, (64, 128), noise=0.02),
        "grain": rng.random((64, 128)),
        "flat": np.full((64, 128), 0.5),
    }[specimen]
    scan[128:192, 64:192] = texture * (2000 if kind == "dark field" else 200)
    assert corners(scan, mask="auto") == [(64, 128), (128, 128)]


def test_a_tile_beside_the_specimen_is_background():
    scan = ground("bright field", np.random.default_rng(0), (300, 400))
    scan[100:200, 100:300] //= 3
    assert corners(scan, tile=100, mask="auto") == [(100, 100), (200, 100)]


def test_real_images_that_fill_the_frame_are_foreground(data):
    for path in mv.load_images(data / "defungi" / "labels.csv").images[::40]:
        assert len(corners(path, tile=250, mask="auto")) >= 3, path


def test_a_mask_file_may_be_smaller_and_labelled(tmp_path):
    scan = write_image(tmp_path / "class" / "a.png", np.zeros((128, 256)))
    mask = np.zeros((32, 64))
    mask[:16, 16:32], mask[16:18, 48:] = 1 / 255, 2 / 255
    write_image(tmp_path / "masks" / "class" / "a.png", mask)
    pattern = "../masks/{folder}/{stem}.png"
    assert corners(scan, mask=pattern) == [(64, 0), (192, 64)]
    assert corners(scan, mask=pattern, min_foreground=0.2) == [(64, 0)]
    write_image(tmp_path / "masks" / "class" / "a.png", np.dstack([0 * mask] * 3 + [mask > 0]))
    assert corners(scan, mask=pattern) == [(64, 0), (192, 64)]
    with pytest.raises(ValueError, match="its own mask"):
        corners(scan, mask="{stem}.png")
    write_image(tmp_path / "masks" / "class" / "a.png", mask.T)
    with pytest.raises(ValueError, match="other proportions"):
        corners(scan, mask=pattern)
    with pytest.raises(FileNotFoundError, match=r"has no mask .*a\.png_mask"):
        corners(scan, mask="{name}_mask")


def test_a_stretch_is_by_the_whole_scan_and_for_each_chosen_channel():
    scan = (np.random.default_rng(0).random((90, 120, 4)) * [900, 50, 4000, 9]).astype(np.uint16)
    scan[:64, :64] //= 2
    preprocessor = Preprocessor(tile=64, stretch=(2, 98), channels=(2, 0))
    low, high = np.percentile(scan[..., [2, 0]], (2, 98), axis=(0, 1))
    expected = np.clip((scan[:64, :64, [2, 0]] - low) / (high - low), 0, 1)
    assert_allclose(
        preprocessor.some_pixels(scan, raster_module.Box(0, 0, 64, 64)), expected, atol=1e-5
    )


def test_a_stretch_keeps_the_colours_of_rgb_and_bears_a_blank():
    rgb = (np.random.default_rng(0).random((30, 30, 3)) * [900, 50, 4000]).astype(np.uint16)
    assert_allclose(Preprocessor(stretch=(0, 100)).some_pixels(rgb), rgb / rgb.max(), atol=1e-5)
    assert not Preprocessor(stretch=(1, 99)).some_pixels(np.full((9, 9), 7, np.uint8)).any()


def test_working_in_strips_changes_nothing(monkeypatch):
    scan = ground("bright field", np.random.default_rng(0))
    scan[70:150, 90:200] //= 2

    def results():
        raster = Raster.of(scan)
        return shrink(raster, Raster.pixels, 77), fingerprint(raster), corners(scan, mask="auto")

    whole = results()
    monkeypatch.setattr(raster_module, "_STRIP_VALUES", 7000)
    for found, expected in zip(results(), whole, strict=True):
        assert_array_equal(found, expected)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"mask": "auto"}, "Set `tile`"),
        ({"tile": 64, "overlap": 64}, "57 at most"),
        ({"tile": 64, "overlap": 0.5}, "in pixels"),
        ({"tile": 2}, "16 or more"),
        ({"stretch": (99, 1)}, "two rising percentiles"),
        ({"channels": 1}, "must list channel numbers"),
        ({"channels": (0, 3)}, "has 3 channels, and channel 3 is wanted"),
        ({"stack": "median"}, "max, min, mean, channels"),
    ],
)
def test_mistakes_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        Preprocessor(**settings).open(np.zeros((9, 9, 3)))
