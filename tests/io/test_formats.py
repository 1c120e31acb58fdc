"""One picture in every form that people save it in, stacks, and what files record of scale."""

import io
import os
from unittest import mock

import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps

import mahavec as mv
from mahavec.io.decoding import read_raster
from tests.crafted import interlaced_png
from tests.damage import damaged

RGB16 = np.random.default_rng(0).integers(0, 2**16, (37, 50, 3), np.uint16)
RGB8 = (RGB16 >> 8).astype(np.uint8)
SMOOTH = np.asarray(Image.fromarray(RGB8[:4, :5]).resize((80, 64), Image.BICUBIC))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.tif"


@pytest.mark.parametrize("compression", [None, "lzw", "zlib", "packbits", "zstd", "lzma"])
@pytest.mark.parametrize(
    "layout",
    [
        {},
        {"tile": (16, 32)},
        {"byteorder": ">", "rowsperstrip": 5},
        {"bigtiff": True},
        {"ome": True},
    ],
    ids=str,
)
@pytest.mark.parametrize(
    "values", [RGB8, RGB16, RGB16[..., 0], (RGB16 / 65535).astype("f")], ids=lambda v: v.dtype
)
def test_tiff(path, values, layout, compression):
    kind = "rgb" if values.ndim == 3 else "minisblack"
    tifffile.imwrite(path, values, photometric=kind, compression=compression, **layout)
    white = 1 if values.dtype.kind == "f" else np.iinfo(values.dtype).max
    assert_allclose(mv.read_image(path), values / white, atol=1e-7)


@pytest.mark.parametrize("compression", ["jpeg2000", "webp", "png", "jpeg", "jpegxl"])
def test_tiff_with_a_picture_codec(path, compression):
    tifffile.imwrite(path, SMOOTH, compression=compression, tile=(32, 32))
    assert np.abs(mv.read_image(path) - SMOOTH / 255).mean() < 0.03


@pytest.mark.parametrize("mode", ["CMYK", "YCbCr", "LAB", "P", "RGBA"])
def test_tiff_in_other_colour_models(path, mode):
    Image.fromarray(SMOOTH).convert(mode).save(path)
    assert np.abs(mv.read_image(path) - SMOOTH / 255).mean() < (0.08 if mode == "P" else 0.02)


@pytest.mark.parametrize("name", ["a.png", "a.bmp", "a.gif", "a.pbm", "a.tif", "a.webp"])
def test_black_and_white(tmp_path, name):
    Image.fromarray(bits := RGB8[..., 0] > 99).save(
        tmp_path / name, lossless=True, compression="group4" if "tif" in name else 0
    )
    assert_array_equal(mv.read_image(tmp_path / name), bits)


@pytest.mark.parametrize("name", ["a.gif", "a.png", "a.tif", "a.bmp"])
def test_a_palette_gives_exactly_its_colours_and_a_grey_one_gives_grey(tmp_path, name):
    (coloured := Image.fromarray(RGB8).quantize(50)).save(tmp_path / name)
    assert_allclose(
        mv.read_image(tmp_path / name), np.asarray(coloured.convert("RGB")) / 255, atol=1e-7
    )
    Image.fromarray(RGB8[..., 0]).convert("P").save(tmp_path / name)
    assert_allclose(mv.read_image(tmp_path / name), RGB8[..., 0] / 255, atol=1e-7)


@pytest.mark.parametrize("bits", [1, 4, 10, 14])
def test_white_is_zero_and_odd_depths(path, bits):
    values = (RGB16[..., 0] >> (16 - bits)).astype("?" if bits == 1 else "u1" if bits < 9 else "u2")
    tifffile.imwrite(path, values, photometric="miniswhite", bitspersample=bits)
    assert_allclose(mv.read_image(path), 1 - values / (2**bits - 1), atol=1e-6)


@pytest.mark.parametrize("white", [100, 4095, 65535])
@pytest.mark.parametrize("values", [RGB16, RGB16[..., 0]], ids=["ppm", "pgm"])
def test_netpbm_of_any_depth(path, values, white):
    values = values % (white + 1) if white < 65535 else values
    header = f"P{3 + values.ndim}\n# made by a camera\n50 37\n{white}\n".encode()
    path.write_bytes(header + values.astype("u1" if white < 256 else ">u2").tobytes())
    assert_allclose(mv.read_image(path), values / white, atol=1e-7)


def test_an_interlaced_png_and_transparency(path):
    path.write_bytes(interlaced_png(RGB16))
    assert_allclose(mv.read_image(path), RGB16 / 65535, atol=1e-7)
    alpha = RGB16[::-1, :, :1]
    expected = RGB16 / 65535 * (alpha / 65535) + 1 - alpha / 65535
    path.write_bytes(imagecodecs.png_encode(np.dstack([RGB16, alpha])))
    with pytest.warns(UserWarning, match="taken as transparency"):  # It could be a fourth signal.
        assert_allclose(mv.read_image(path), expected, atol=1e-6)
    tifffile.imwrite(path, np.dstack([RGB16, alpha]), extrasamples=["unassalpha"])
    assert_allclose(mv.read_image(path, read_as="picture"), expected, atol=1e-6)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", ["jpeg", "png", "tiff", "webp"])
def test_every_orientation(path, kind, orientation):
    (exif := Image.Exif())[0x0112] = orientation
    options = {"progressive": True, "quality": 95, "subsampling": 0, "lossless": True}
    Image.fromarray(SMOOTH).save(path, kind, exif=exif, **({} if kind == "tiff" else options))
    (stored := Image.fromarray(SMOOTH)).info["exif"] = exif.tobytes()
    expected = np.asarray(ImageOps.exif_transpose(stored)) / 255
    assert np.abs(mv.read_image(path) - expected).mean() < (0.01 if kind == "jpeg" else 1e-7)


@pytest.mark.parametrize(("values", "white"), [(RGB8, 255), (RGB16, 65535), (RGB8 / 50, 5.1)])
def test_floats_above_1_are_brought_into_range(path, values, white):
    tifffile.imwrite(path, values.astype("f"), photometric="rgb")
    assert_allclose(mv.read_image(path), values / white, atol=1e-6)
    tifffile.imwrite(path, np.where(values > 3, values, np.nan).astype("f"), photometric="rgb")
    with pytest.raises(ValueError, match=r"a\.tif: The image contains NaN"):
        mv.read_image(path)


def test_every_real_sample_reads(data):
    for path in (data / "formats" / "tiff").iterdir():
        pixels = mv.read_image(path, stack=0)
        assert 0 <= pixels.min() < pixels.max() <= 1, path.name
    assert mv.read_image(data / "formats/tiff/shapes_hyper.tif").shape[2] == 7


STACK = np.random.default_rng(1).integers(0, 2**16, (5, 2, 12, 15), np.uint16)


@pytest.mark.parametrize("flavour", ["imagej", "ome"])
def test_the_rules_for_a_stack(path, flavour):
    tifffile.imwrite(path, STACK, metadata={"axes": "ZCYX"}, **{flavour: True})
    planes = np.moveaxis(STACK, 1, -1) / 65535
    expected = {"max": planes.max(0), "min": planes.min(0), "mean": planes.mean(0), 3: planes[3]}
    for rule, pixels in (expected | {"channels": np.dstack(planes)}).items():
        assert_allclose(mv.read_image(path, stack=rule), pixels, atol=1e-5)
    with pytest.raises(ValueError, match=r"stack of 5 images \(12×15×2\).*\n.*`stack`"):
        mv.read_image(path)
    with pytest.raises(ValueError, match="no plane 5"):
        mv.read_image(path, stack=5)


@pytest.mark.parametrize("share", [0.3, 0.6, 0.9])
@pytest.mark.parametrize("options", [{"imagej": True}, {"ome": True}, {"metadata": None}], ids=str)
def test_a_stack_that_is_cut_short_is_not_its_first_page(path, options, share):
    tifffile.imwrite(path, np.tile(STACK[:, 0], (1, 5, 5)), **options)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(ValueError, match="damaged"):
        mv.read_image(path, stack="max")


def test_a_stack_is_read_a_plane_at_a_time(path, monkeypatch):
    monkeypatch.setenv("MAHAVEC_MAX_PIXELS", str(12 * 15))
    tifffile.imwrite(path, STACK.swapaxes(0, 1), ome=True, metadata={"axes": "CZYX"})
    assert_allclose(mv.read_image(path, stack="max"), np.dstack(STACK.max(0)) / 65535, atol=1e-7)


@pytest.mark.parametrize("kind", ["gif", "png", "webp", "tiff"])
def test_frames_and_pages_are_never_silently_the_first(path, kind):
    first, *rest = (Image.fromarray(RGB8[..., n].copy()) for n in range(3))
    first.save(path, kind, save_all=True, append_images=rest, lossless=True)
    with pytest.raises(ValueError, match="stack of 3 images"):
        mv.read_image(path)
    assert_allclose(mv.read_image(path, stack="max"), RGB8.max(axis=2) / 255, atol=1e-7)


def test_thumbnails_are_no_stack_but_pages_of_two_sizes_are(path):
    for reduced in (1, 0):
        with tifffile.TiffWriter(path) as writer:
            writer.write(RGB8, metadata=None)
            writer.write(RGB8[:7, :20], subfiletype=reduced, metadata=None)
        if reduced:
            assert mv.read_image(path).shape == RGB8.shape
    assert mv.read_image(path, stack=1).shape == (7, 20, 3)
    with pytest.raises(ValueError, match="differ in size"):
        mv.read_image(path, stack="max")


@pytest.mark.parametrize(
    ("options", "micrometres"),
    [
        ({}, None),
        ({"resolution": (72, 72)}, None),
        ({"resolution": (20_000, 20_000), "resolutionunit": "centimeter"}, 0.5),
        ({"resolution": (4, 4), "imagej": True, "metadata": {"unit": "um"}}, 0.25),
        ({"ome": True, "metadata": {"PhysicalSizeX": 65, "PhysicalSizeXUnit": "nm"}}, 0.065),
        ({"ome": True, "metadata": {"PhysicalSizeX": 2, "PhysicalSizeXUnit": "µm"}}, 2),
    ],
)
def test_a_recorded_pixel_size(path, options, micrometres):
    tifffile.imwrite(path, RGB8, **options)
    assert read_raster(path).pixel_size == pytest.approx(micrometres)


def encoded(kind):
    Image.fromarray(SMOOTH[:16, :16]).save(stream := io.BytesIO(), kind)
    return stream.getvalue()


@settings(max_examples=300)
@given(
    st.sampled_from([*map(encoded, ["png", "jpeg", "tiff", "gif", "bmp", "webp", "ppm"])]).flatmap(
        damaged
    )
)
def test_a_damaged_image_gives_pixels_or_an_error_that_names_it(tmp_path_factory, content):
    (path := tmp_path_factory.getbasetemp() / "damaged").write_bytes(content)
    try:
        with mock.patch.dict(os.environ, MAHAVEC_MAX_PIXELS="1e6"):
            pixels = mv.read_image(path)
    except ValueError as error:
        assert str(path) in str(error)  # noqa: PT017
    else:
        assert 0 <= pixels.min() <= pixels.max() <= 1
