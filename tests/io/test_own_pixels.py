"""A file means its own pixels, at its own scale, however it reaches us."""

import io
import pickle

import imagecodecs
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, PngImagePlugin

import mahavec as mv
from mahavec.io.decoding import read_raster
from mahavec.io.pixels import load_pixels, load_raster
from tests.crafted import ome_set

PLANES = np.random.default_rng(0).integers(0, 256, (6, 20, 24), np.uint8)
RGB = np.dstack(PLANES[:3])
SMOOTH = np.asarray(Image.fromarray(RGB[:4, :5]).resize((80, 64), Image.BICUBIC))


@pytest.mark.parametrize("others_are_there", [True, False])
def test_each_position_of_an_ome_set_is_its_own_file(tmp_path, others_are_there):
    images = [(1, [(n, PLANES[2 * n]), (n, PLANES[2 * n + 1])]) for n in range(3)]
    first, middle, last = ome_set(tmp_path, images)
    if others_are_there:
        assert read_raster(middle, "max").pixel_size == 2
        assert_array_equal(read_raster(last, 1).values, PLANES[5])
    else:
        first.unlink()
        last.unlink()
    assert_array_equal(read_raster(middle, "max").values, PLANES[2:4].max(axis=0))
    with pytest.raises(ValueError, match="stack of 2 images"):
        mv.read_image(middle)


def test_one_ome_image_over_several_files(tmp_path):
    by_depth = ome_set(tmp_path, [(2, [(n // 2, plane) for n, plane in enumerate(PLANES)])])
    assert_array_equal(read_raster(by_depth[1]).values, np.dstack(PLANES[2:4]))
    by_channel = ome_set(tmp_path, [(2, [(n % 2, plane) for n, plane in enumerate(PLANES)])])
    assert_array_equal(read_raster(by_channel[1], "max").values, PLANES[1::2].max(axis=0))
    by_channel[0].unlink()
    assert_array_equal(read_raster(by_channel[1], 2).values, PLANES[5])


@pytest.mark.parametrize(
    "name",
    ["macro", "label", "macro image", "THUMBNAIL", "a.vsi Label Image 1", "a.svs - overview"],
)
def test_a_scanners_side_picture_is_no_plane_and_lends_no_scale(tmp_path, name):
    with tifffile.TiffWriter(path := tmp_path / "a.tif", ome=True) as writer:
        writer.write(SMOOTH, metadata={"Name": name, "PhysicalSizeX": 16.4})
        writer.write(RGB, metadata={"Name": "scan", "PhysicalSizeX": 0.5})
    for stack in (None, 0, 1, "max"):
        assert_array_equal(read_raster(path, stack).values, RGB)
        assert read_raster(path, stack).pixel_size == 0.5


def test_an_image_with_label_in_its_name_is_a_plane(tmp_path):
    with tifffile.TiffWriter(path := tmp_path / "a.tif", ome=True) as writer:
        for name in ("GFP label", "DAPI"):
            writer.write(RGB, metadata={"Name": name})
    with pytest.raises(ValueError, match="stack of 2 images"):
        mv.read_image(path)


@pytest.mark.parametrize(
    ("tag", "text", "micrometres"),
    [
        (34682, "[Scan]\r\nPixelWidth=2.5e-008\r\n", 0.025),
        (34118, "AP_IMAGE_PIXEL_SIZE\r\nImage Pixel Size = 4.5 nm\r\n", 0.0045),
        (34118, "AP_PIXEL_SIZE\r\nPixel Size = 1 nm\r\nAP_WIDTH\r\nWidth = 1.2 mm\r\n", 50),
    ],
)
def test_an_electron_microscopes_pixel_size(tmp_path, tag, text, micrometres):
    tifffile.imwrite(tmp_path / "a.tif", PLANES[0], extratags=[(tag, "s", 0, text, True)])
    assert read_raster(tmp_path / "a.tif").pixel_size == pytest.approx(micrometres)


def test_real_electron_micrographs_span_the_field_that_they_state(data):
    fields = {"FEI-Helios-Ebeam-8bits.tif": 1726.67, "test_tiff_Zeiss_SEM_512pix.tif": 5.965}
    for name, width in fields.items():
        raster = read_raster(data / "formats" / "vendor" / name)
        assert raster.pixel_size * raster.shape[1] == pytest.approx(width, rel=1e-3)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", ["jpeg", "png", "tiff", "webp"])
def test_a_pillow_image_is_turned_as_its_file_is(tmp_path, kind, orientation):
    (exif := Image.Exif())[0x0112] = orientation
    Image.fromarray(SMOOTH).save(path := tmp_path / "a", kind, exif=exif)
    for source in (path, io.BytesIO(path.read_bytes())):
        with Image.open(source) as image:
            for each in (image, image, image.convert("RGB")):
                assert_array_equal(load_pixels(each), mv.read_image(path))


@pytest.mark.parametrize(
    "write",
    [
        lambda path: path.write_bytes(imagecodecs.png_encode(RGB.astype(np.uint16) * 13)),
        lambda path: tifffile.imwrite(path, PLANES[0].astype(np.int32) * 9000),
        lambda path: tifffile.imwrite(path, PLANES[0].astype(np.float32) * 3),
        lambda path: tifffile.imwrite(path, np.dstack(PLANES[:4]).astype(np.uint16)),
        lambda path: tifffile.imwrite(
            path, RGB, resolution=(2e4, 2e4), resolutionunit="centimeter"
        ),
    ],
)
def test_a_pillow_image_keeps_what_pillow_drops(tmp_path, write):
    write(path := tmp_path / "a")
    with Image.open(path) as image:
        assert_array_equal(load_pixels(image), mv.read_image(path))
        assert load_raster(image).pixel_size == read_raster(path).pixel_size


@pytest.mark.parametrize("kind", ["bmp", "gif", "jpeg", "png", "ppm", "tiff", "webp"])
def test_a_pillow_image_may_be_pickled_or_have_lost_its_file(tmp_path, kind):
    Image.fromarray(SMOOTH).save(path := tmp_path / "a", kind)
    expected = mv.read_image(path)
    with Image.open(path) as image:
        image.load()
    sent = pickle.loads(pickle.dumps(image))
    assert_array_equal(load_pixels(sent), expected)
    path.unlink()
    for each in (image, sent):
        assert_array_equal(load_pixels(each), expected)


def test_a_pillow_image_that_was_changed_is_not_its_file(tmp_path):
    Image.fromarray(RGB).save(tmp_path / "a.tif")
    with Image.open(tmp_path / "a.tif") as image:
        image.paste((1, 2, 3), (0, 0, 5, 5))
        assert_array_equal(load_raster(image).values, np.asarray(image))


@pytest.mark.parametrize("kind", ["tiff", "gif"])
def test_a_pillow_stack_follows_the_rule_and_is_never_silently_its_first_frame(tmp_path, kind):
    first, *rest = map(Image.fromarray, PLANES)
    first.save(tmp_path / "a", kind, save_all=True, append_images=rest)
    with Image.open(tmp_path / "a") as image:
        assert_array_equal(load_raster(image, "max").values, PLANES.max(axis=0))
        with pytest.warns(UserWarning, match="only the first of several frames"):
            load_pixels(image)
        image.seek(2)
        assert_array_equal(load_raster(image).values, PLANES[2])


@pytest.mark.parametrize("values", [SMOOTH, SMOOTH[..., 0]], ids=["colour", "grey"])
def test_a_jpeg_of_twelve_bits(tmp_path, values):
    content = imagecodecs.jpeg8_encode(values.astype(np.uint16) * 16, 95, bitspersample=12)
    (path := tmp_path / "a.jpg").write_bytes(content)
    assert np.abs(mv.read_image(path) - values / 255).mean() < 0.02
    path.write_bytes(content[:-200])
    with pytest.raises(ValueError, match="damaged"):
        mv.read_image(path)


def test_a_png_with_long_notes(tmp_path):
    (notes := PngImagePlugin.PngInfo()).add_itxt("XML:com.adobe.xmp", "history " * 2**18, zip=True)
    Image.fromarray(RGB).save(tmp_path / "a.png", pnginfo=notes, icc_profile=bytes(2**21))
    assert_allclose(mv.read_image(tmp_path / "a.png"), RGB / 255, atol=1e-7)


@pytest.mark.parametrize("suffix", [".mrxs", ".SCN", ".stk", ".arw", ".cr3"])
def test_an_image_that_is_passed_over_is_mentioned(tmp_path, suffix):
    (tmp_path / "a").mkdir()
    for name in ("1.png", f"2{suffix}"):
        (tmp_path / "a" / name).touch()
    with pytest.warns(UserWarning, match=f"cannot read left out: .*2{suffix}"):
        assert len(mv.load_images(tmp_path)) == 1
