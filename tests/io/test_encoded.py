"""A file's bytes, and an open file, are images as its path is."""

import io
import os

import numpy as np
import pytest
import tifffile
from PIL import Image

import mahavec as mv
from mahavec.io.pixels import image_list
from mahavec.preprocessing.display import DisplayedImage
from mahavec.preprocessing.preprocessor import Preprocessor

PIXELS = np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8)


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "bmp", "gif", "webp", "ppm", "cmyk.tif"])
def test_every_form_reads_as_the_path(suffix, tmp_path):
    picture = Image.fromarray(PIXELS).convert("CMYK" if "cmyk" in suffix else "RGB")
    picture.save(path := tmp_path / f"a.{suffix}")
    expected, content = mv.read_image(path), path.read_bytes()
    with path.open("rb") as file:
        for form in (content, bytearray(content), memoryview(content), io.BytesIO(content), file):
            assert np.array_equal(mv.read_image(form), expected)


def test_an_open_file_is_read_from_its_start_and_left_as_it_was():
    Image.fromarray(PIXELS).save(file := io.BytesIO(), "png")
    end = file.tell()
    assert image_list([file, file]) == [file.getvalue()] * 2
    assert (file.tell(), file.closed) == (end, False)


def test_a_pipe_is_read_once():
    Image.fromarray(PIXELS).save(file := io.BytesIO(), "png")
    reading, writing = os.pipe()
    os.write(writing, file.getvalue())
    os.close(writing)
    with os.fdopen(reading, "rb") as pipe:
        assert np.allclose(mv.read_image(pipe), PIXELS / 255)


@pytest.mark.parametrize(
    ("images", "message"),
    [
        (b"\x89PNG", "Put a single image in a list"),
        (io.BytesIO(b"a\nb"), "Put a single image in a list"),
        ([io.StringIO("text")], 'the mode "rb"'),
        ([b"a.png"], "Cannot read the image: it is damaged or not an image"),
    ],
)
def test_mistakes_are_named(images, message):
    with pytest.raises(ValueError, match=message):
        list(map(mv.read_image, image_list(images)))


def test_a_dim_image_with_a_hot_pixel_fills_the_screens_range():
    values = np.tile(np.arange(100, 300, dtype=np.uint16), (100, 1))
    values[0, 0] = 65535
    shown = DisplayedImage(values, Preprocessor(), 200).whole()
    assert np.allclose(shown[50, :, 0], np.linspace(0, 1, 200), atol=0.02)


def test_each_of_many_channels_shows_in_a_colour_of_its_own(tmp_path):
    planes = np.zeros((5, 20, 100), np.uint16)
    for channel, peak in enumerate((40, 400, 4000, 40_000, 90)):
        planes[channel, :, 20 * channel : 20 * channel + 20] = peak
    tifffile.imwrite(path := tmp_path / "a.tif", planes, metadata={"axes": "CYX"})
    colours = DisplayedImage(path, Preprocessor(), 100).whole()[0, 10::20]
    assert (len(np.unique(colours, axis=0)), colours.max(axis=1).tolist()) == (5, [1] * 5)
    assert DisplayedImage(path, Preprocessor(), 100, 2).whole()[0, 10::20, 0].tolist() == [
        0,
        0,
        1,
        0,
        0,
    ]
