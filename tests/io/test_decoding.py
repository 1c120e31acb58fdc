import imagecodecs
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import mahavec as mv
from mahavec.io.pixels import load_pixels, shrink
from mahavec.io.raster import Raster

RGB16 = np.random.default_rng(0).integers(0, 2**16, (9, 14, 3), np.uint16)
RGB8 = (RGB16 >> 8).astype(np.uint8)


@pytest.mark.parametrize("suffix", ["png", "bmp", "tif", "ppm", "webp"])
@pytest.mark.parametrize("values", [RGB8, RGB8[..., 0]], ids=["colour", "grey"])
def test_lossless_forms_give_the_same_pixels(tmp_path, suffix, values):
    Image.fromarray(values).save(tmp_path / f"a.{suffix}", lossless=True)
    pixels = mv.read_image(tmp_path / f"a.{suffix}")
    assert pixels.dtype == np.float32
    assert_allclose(pixels, values / 255, atol=1e-7)


@pytest.mark.parametrize(
    "write",
    [
        lambda path: path.write_bytes(imagecodecs.png_encode(RGB16)),
        lambda path: tifffile.imwrite(path, RGB16, byteorder=">", compression="lzw"),
        lambda path: tifffile.imwrite(
            path, np.moveaxis(RGB16, -1, 0), photometric="rgb", planarconfig=2
        ),
        lambda path: tifffile.imwrite(path, (RGB16 / 65535).astype("f"), photometric="rgb"),
    ],
)
def test_sixteen_bit_colour_is_kept_whatever_the_name(tmp_path, write):
    write(tmp_path / "misnamed.jpg")
    assert_allclose(mv.read_image(tmp_path / "misnamed.jpg"), RGB16 / 65535, atol=1e-7)


def test_the_declared_depth_sets_white(tmp_path):
    values = RGB16[..., 0] >> 4
    tifffile.imwrite(tmp_path / "a.tif", values, bitspersample=12)
    assert_allclose(mv.read_image(tmp_path / "a.tif"), values / 4095, atol=1e-7)


def test_signed_values_are_black_if_faintly_negative_and_otherwise_span_the_range(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.array([[-9, 0, 32767]], np.int16))
    assert_array_equal(mv.read_image(tmp_path / "a.tif"), [[0, 0, 1]])
    tifffile.imwrite(tmp_path / "a.tif", np.array([[-1000, 0, 3000]], np.int16))
    assert_allclose(mv.read_image(tmp_path / "a.tif"), [[0, 0.25, 1]], atol=1e-6)


@pytest.mark.parametrize("mode", ["P", "RGBA", "1"])
def test_a_pillow_image_gives_the_pixels_of_its_file(tmp_path, mode):
    image = Image.fromarray(RGB8).convert(mode)
    image.save(tmp_path / "a.png")
    assert_array_equal(load_pixels(image), mv.read_image(tmp_path / "a.png"))


def test_the_png_suite_agrees_with_pillow_laid_over_white(data):
    for path in sorted((data / "formats" / "png").glob("*.png")):
        pixels = mv.read_image(path)
        assert 0 <= pixels.min() < pixels.max() <= 1
        if not path.stem.endswith(("16", "g04")):  # Pillow mishandles these depths.
            with Image.open(path) as image:
                white = Image.new("RGBA", image.size, "white")
                expected = np.asarray(Image.alpha_composite(white, image.convert("RGBA")))[..., :3]
            assert np.abs(np.atleast_3d(pixels) - expected / 255).max() < 0.005, path.name


def test_jpegs_are_turned_upright_and_to_rgb(data):
    upright, *others = map(mv.read_image, sorted((data / "formats" / "exif").glob("*.jpg")))
    assert max(np.abs(other - upright).mean() for other in others) < 0.02
    cmyk, rgb = map(mv.read_image, sorted((data / "formats" / "jpeg").glob("*.jpg")))
    assert np.abs(cmyk - rgb).mean() < 0.05


def test_real_tiffs(data):
    folder = data / "formats" / "tiff"
    plain = mv.read_image(folder / "shapes_uncompressed.tif")
    for name in ("lzw", "lzw_planar", "lzw_palette", "lzw_predictor3", "jpg"):
        assert np.abs(mv.read_image(folder / f"shapes_{name}.tif") - plain).mean() < 0.02, name
    assert_array_equal(*(mv.read_image(folder / f"16bit.{n}cropped.tif") for n in ("", "MM.")))
    assert mv.read_image(folder / "multi-channel.ome.tif").shape[2] == 3
    for name in ("z-series.ome", "shapes_multi_size", "shapes_multi_color"):
        with pytest.raises(ValueError, match=r"stack of \d+ images"):
            mv.read_image(folder / f"{name}.tif")


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif"])
@pytest.mark.parametrize("share", [0, 0.05, 0.6])
def test_a_damaged_file_is_named(tmp_path, suffix, share):
    path = tmp_path / f"broken.{suffix}"
    Image.fromarray(np.random.default_rng(0).integers(0, 255, (64, 64), np.uint8)).save(path)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(ValueError, match=rf"Cannot read .*broken\.{suffix}: it is damaged"):
        mv.read_image(path)


def test_shrinking_keeps_the_proportions_and_does_not_alias():
    checks = np.dstack([np.indices((300, 200)).sum(axis=0) % 2] * 3).astype(np.float32)
    assert shrink(Raster.of(checks), Raster.pixels, 90).shape == (90, 60, 3)
    assert_allclose(shrink(Raster.of(checks[..., 0]), Raster.pixels, 90), 0.5, atol=0.02)
