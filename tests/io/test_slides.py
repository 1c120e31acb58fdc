"""Slides, which are read region by region. Here the least file counts as one."""

import io
import struct
import tracemalloc
from copy import copy

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

import mahavec as mv
from mahavec.io import slides
from mahavec.io.decoding import read_raster
from mahavec.io.raster import Box
from mahavec.io.slides import Slide, open_file
from mahavec.preprocessing.preprocessor import Preprocessor
from tests.mosaics import NAMES, damage_tile, mosaic, patches, texture, write_slide, write_zarr

RNG = np.random.default_rng(0)
BOXES = [Box(0, 0, 1, 1), Box(50, 30, 150, 100), Box(64, 64, 64, 64), Box(190, 100, 110, 100)]


@pytest.fixture(autouse=True)
def every_file_a_slide(monkeypatch):
    monkeypatch.setattr(slides, "WHOLE_BYTES", 0)


def assert_regions_match(path, stack=None):
    slide, whole = open_file(path, stack), read_raster(path, stack)
    assert isinstance(slide, Slide)
    for name in ("shape", "dtype", "white", "rgb", "inverted", "pixel_size"):
        assert getattr(slide, name) == getattr(whole, name)
    for box in BOXES:
        assert np.array_equal(slide.read_region(box).pixels(), whole.read_region(box).pixels())


RGB = RNG.integers(0, 255, (200, 300, 3), np.uint8)
DEEP = RNG.integers(0, 4000, (2, 4, 200, 300), np.uint16)
TIFFS = {
    "colour": (RGB, {}),
    "JPEG": (RGB, {"compression": "jpeg"}),
    "JPEG 2000": (RGB, {"compression": "jpeg2000"}),
    "layers": (np.moveaxis(RGB, 2, 0), {"photometric": "rgb", "planarconfig": "separate"}),
    "big-endian": (DEEP[0, 0], {"byteorder": ">", "compression": "lzw", "predictor": True}),
    "floats": (DEEP[0, 0] / np.float32(7), {}),
    "bits": (RGB[..., 0] > 99, {}),
    "palette": (RGB[..., 0], {"colormap": RNG.integers(0, 65535, (3, 256), np.uint16)}),
    "channels": (DEEP[0], {"ome": True, "metadata": {"axes": "CYX", "PhysicalSizeX": 0.4}}),
}


@pytest.mark.parametrize("kind", TIFFS)
def test_a_region_is_that_of_the_whole(tmp_path, kind):
    values, options = TIFFS[kind]
    tifffile.imwrite(tmp_path / "a.tif", values, tile=(64, 48), **options)
    assert_regions_match(tmp_path / "a.tif")


@pytest.mark.parametrize("stack", ["max", "mean", "channels", 1])
def test_a_stack_is_flattened_region_by_region(tmp_path, stack):
    tifffile.imwrite(tmp_path / "a.ome.tif", DEEP, tile=(64, 64), metadata={"axes": "ZCYX"})
    assert_regions_match(tmp_path / "a.ome.tif", stack)
    assert_regions_match(write_zarr(tmp_path / "a.zarr", [DEEP], "zcyx"), stack)
    with pytest.raises(ValueError, match="a stack of 2 images"):
        open_file(tmp_path / "a.zarr")


def test_an_empty_part_of_a_transparent_slide_is_white(tmp_path):
    values = np.dstack([RGB, np.full(RGB.shape[:2], 255, np.uint8)])
    values[:128, :128] = 0
    tifffile.imwrite(tmp_path / "a.tif", values, tile=(64, 64), metadata=None, software="vips")
    assert_regions_match(tmp_path / "a.tif")


def test_svs_is_what_openslide_reads(data):
    import openslide

    slide = open_file(path := data / "formats" / "vendor" / "cmu-1-small-region.svs")
    with openslide.OpenSlide(path) as peer:
        assert slide.shape[1::-1] == peer.dimensions
        assert slide.pixel_size == pytest.approx(float(peer.properties["openslide.mpp-x"]))
        for box in (Box(900, 1000, 500, 300), Box(2000, 2800, 220, 167)):
            expected = np.asarray(peer.read_region(box[:2], 0, box[2:]).convert("RGB"))
            assert np.array_equal(slide.read_region(box).values, expected)


def write_ndpi(path, values):
    """One JPEG with restart markers, whose places a tag lists, as Hamamatsu's scanners write."""
    Image.fromarray(values).save(
        stream := io.BytesIO(), "jpeg", subsampling=0, restart_marker_blocks=8
    )
    jpeg = stream.getvalue()
    scan = jpeg.index(b"\xff\xda")
    starts = [scan + 2 + struct.unpack_from(">H", jpeg, scan + 2)[0]]
    starts += [
        n + 2
        for n in range(starts[0], len(jpeg) - 1)
        if jpeg[n] == 255 and 0xD0 <= jpeg[n + 1] <= 0xD7
    ]
    extras = [struct.pack("<3H", 8, 8, 8), b"Hamamatsu\0", struct.pack("<2I", 20_000, 1)]
    extras.append(struct.pack(f"<{len(starts)}I", *starts))
    bits, maker, dots, marks, directory = 12 + len(jpeg) + np.cumsum([0, *map(len, extras)])
    tags = [
        (256, 4, 1, values.shape[1]),
        (257, 4, 1, values.shape[0]),
        (258, 3, 3, bits),
        (259, 3, 1, 7),
        (262, 3, 1, 6),
        (271, 2, 10, maker),
        (273, 4, 1, 12),
        (277, 3, 1, 3),
        (278, 4, 1, values.shape[0]),
        (279, 4, 1, len(jpeg)),
        (282, 5, 1, dots),
        (283, 5, 1, dots),
        (296, 3, 1, 3),
        (65420, 4, 1, 1),
        (65421, 11, 1, struct.unpack("<I", struct.pack("<f", 20))[0]),
        (65426, 4, len(starts), marks),
    ]
    entries = b"".join(struct.pack("<HHII", *tag) for tag in tags)
    ending = bytes(8 + 4 * len(tags))
    head = b"II*\0" + struct.pack("<Q", directory)
    path.write_bytes(
        head + jpeg + b"".join(extras) + struct.pack("<H", len(tags)) + entries + ending
    )
    return jpeg


def test_ndpi_is_read_by_its_restart_markers(tmp_path):
    jpeg = write_ndpi(path := tmp_path / "a.ndpi", mosaic(patches()[0], (256, 512))[0])
    slide, expected = open_file(path), imagecodecs.jpeg8_decode(jpeg)
    assert slide.chunks.scene.grids[0].chunk == (8, 64)
    assert slide.pixel_size == pytest.approx(0.5)
    assert np.array_equal(slide.read_region(Box(50, 30, 300, 99)).values, expected[30:129, 50:350])


@pytest.mark.parametrize("levels", [(), (2, 4)])
def test_a_reduced_view_holds_the_means(tmp_path, levels):
    values = RNG.integers(0, 255, (512, 768, 3), np.uint8)
    slide = open_file(write_slide(tmp_path / "a.tif", values, levels=levels))
    found = slide.crop(Box(128, 64, 512, 384))._reduced(8, forgiving=False).values
    expected = values[64:448, 128:640].reshape(48, 8, 64, 8, 3).mean(axis=(1, 3))
    assert np.abs(found - expected).max() <= 1


def test_a_pyramid_needs_no_flags(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        for step in (1, 2, 4):
            tiff.write(RGB[::step, ::step], tile=(32, 32), metadata=None)
    assert len(open_file(tmp_path / "a.tif").chunks.scene.grids) == 3
    assert np.array_equal(read_raster(tmp_path / "a.tif").values, RGB)


def test_the_levels_keep_what_a_pyramid_averages_away(tmp_path):
    values = np.full((2048, 2048), 100, np.uint16)
    values[RNG.random(values.shape) < 0.02] = 4000
    slide = open_file(write_slide(tmp_path / "a.tif", values, levels=(16,)))
    assert slide.peak == 4000
    assert np.mean(slide.thumbnail().values == 4000) == pytest.approx(0.02, abs=0.001)


def write_sparse(path, side, tissue):
    """A pyramid whose tiles are all left out, but for `tissue` in the top left corner."""
    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        for step in (1, 16):
            part, count = tissue[::step, ::step], -(-side // (256 * step))
            part = np.pad(
                part, [(0, -n % 256) for n in part.shape[:2]] + [(0, 0)], constant_values=255
            )
            tiles = (
                part[y : y + 256, x : x + 256] if y < len(part) and x < part.shape[1] else None
                for y in range(0, 256 * count, 256)
                for x in range(0, 256 * count, 256)
            )
            shape = (side // step, side // step, 3)
            tiff.write(
                tiles,
                shape=shape,
                dtype="uint8",
                tile=(256, 256),
                compression="zlib",
                subfiletype=int(step > 1),
                metadata=None,
            )
    return path


def test_a_huge_slide_takes_little_memory_and_only_its_tissue_is_decoded(tmp_path):
    path = write_sparse(tmp_path / "a.tif", 50_000, np.tile(RGB, (10, 7, 1)) // 2)
    reading = Preprocessor(tile=250, mask="auto")
    tracemalloc.start()
    boxes = reading.boxes(path, slide := reading.open(path))
    pixels = [reading.tile_reader(slide)(slide.crop(box)).mean() for box in boxes]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(boxes) == 8 * 9  # The tissue has 2,000 × 2,100 pixels.
    mask, spanned, _ = reading.foreground_of(path, slide)
    assert mask.mean() * np.prod(spanned) == pytest.approx(2000 * 2100, rel=0.01)
    assert np.median(pixels) == pytest.approx(0.25, abs=0.01)
    assert peak < 300e6
    assert slide.chunks._decoded.cache_info().misses < 400  # It has 38,416 tiles.


def test_both_limits_refuse_at_once(tmp_path, monkeypatch):
    path = write_slide(tmp_path / "a.tif", RGB)
    monkeypatch.setenv("MAHAVEC_MAX_PIXELS", "20000")
    slide = open_file(path)
    assert np.array_equal(slide.read_region(BOXES[1]).values, RGB[30:130, 50:200])
    assert np.array_equal(slide.overview.values, RGB)
    with pytest.raises(ValueError, match=r"(?s)60,000 pixels.*MAHAVEC_MAX_PIXELS"):
        slide.read_region(slide.box)
    monkeypatch.setenv("MAHAVEC_MAX_PIXELS", "10000")
    with pytest.raises(ValueError, match=r"(?s)16,384 pixels.*MAHAVEC_MAX_PIXELS"):
        open_file(path)
    monkeypatch.delenv("MAHAVEC_MAX_PIXELS")
    monkeypatch.setenv("MAHAVEC_MAX_SLIDE_PIXELS", "50000")
    with pytest.raises(ValueError, match=r"(?s)60,000 pixels.*MAHAVEC_MAX_SLIDE_PIXELS"):
        open_file(path)


@pytest.mark.parametrize("whole_bytes", [0, 2**27])
def test_a_damaged_tile_is_named(tmp_path, monkeypatch, whole_bytes):
    monkeypatch.setattr(slides, "WHOLE_BYTES", whole_bytes)
    damage_tile(path := write_slide(tmp_path / "a.tif", RGB), column=2, row=1)
    with pytest.raises(ValueError, match=r"a.tif: its tile at x=256, y=128 \(column 2, row 1\)"):
        open_file(path).read_region(BOXES[3])
    write_zarr(store := tmp_path / "a.zarr", [RGB[..., 0]], "yx")
    (store / "0" / "2.3").write_bytes(b"damage")
    with pytest.raises(ValueError, match=r"a.zarr: its tile at x=192, y=128"):
        open_file(store).read_region(BOXES[3])


def test_damage_in_a_reduced_view_is_remarked_on(tmp_path):
    damage_tile(path := write_slide(tmp_path / "a.tif", RGB, levels=()), column=1, row=1)
    (remark,) = Preprocessor().remarks(open_file(path))
    assert "x=128, y=128" in str(remark)


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scans")
    for name in NAMES:
        for n in range(3):
            write_slide(folder / name / f"{n}.tif", texture(name, (150, 200), 0, n), tile=48)
    return mv.load_images(folder)


@pytest.fixture(scope="module")
def tiled(scans):
    model = mv.ImageClassifier("EucFV", n_words=4, tile=64, pixel_size=0.5, random_state=0)
    return model.fit(scans.images, scans.labels, near_copies=False)


def test_a_slide_gives_the_model_and_the_answers_of_the_whole_image(scans, tiled, monkeypatch):
    again = mv.ImageClassifier(**tiled.get_params())
    found = again.fit(scans.images, scans.labels, near_copies=False).assess(scans.images)
    monkeypatch.setattr(slides, "WHOLE_BYTES", 2**27)
    assert np.array_equal(found.tiles.probabilities, tiled.assess(scans.images).tiles.probabilities)


def test_one_slide_spreads_over_a_cluster(tmp_path, tiled, cluster, monkeypatch):
    from distributed import Client, get_task_stream

    # The workers are other processes, so it must be a slide by its own size.
    values = np.pad(mosaic(*patches())[0], [(0, 6400), (0, 6400), (0, 0)], "edge")
    path = write_slide(tmp_path / "a.tif", values, levels=(), tile=512)
    expected = (tiled := copy(tiled).set_params(mask="auto")).assess([path])
    with Client(cluster), get_task_stream() as stream:
        found = tiled.assess([path])
    assert np.array_equal(found.tiles.probabilities, expected.tiles.probabilities)
    assert np.array_equal(found.tiles.boxes, expected.tiles.boxes)
    tasks = [each for each in stream.data if "task" in each["key"]]
    assert len(tasks) >= 4


@pytest.mark.parametrize("whole_bytes", [0, 2**27])
def test_pixel_size_reads_every_scan_at_one_scale(tmp_path, scans, tiled, monkeypatch, whole_bytes):
    monkeypatch.setattr(slides, "WHOLE_BYTES", whole_bytes)
    values = read_raster(scans.images[0]).values
    finer = write_slide(tmp_path / "a.tif", values.repeat(2, 0).repeat(2, 1), 0.25, levels=(2,))
    mv.save(tiled, tmp_path / "model.safetensors")
    found, expected = (
        mv.load(tmp_path / "model.safetensors").assess([finer]),
        tiled.assess(scans.images[:1]),
    )
    assert np.array_equal(found.tiles.boxes, 2 * expected.tiles.boxes)
    assert found.tiles.probabilities == pytest.approx(expected.tiles.probabilities, abs=1e-6)
    with pytest.warns(mv.MahavecWarning, match="no pixel size is recorded"):
        tiled.predict([values])
    with pytest.raises(ValueError, match=r"records pixels of 5 µm.*a larger `pixel_size`"):
        tiled.predict([write_slide(tmp_path / "b.tif", values, 5)])


def test_pixel_size_scales_whole_images_too(tmp_path):
    path = write_slide(tmp_path / "a.tif", RGB, 0.2)
    assert Preprocessor(pixel_size=0.5).some_pixels(path).shape == (80, 120, 3)
    assert Preprocessor(pixel_size=0.1).some_pixels(path).shape == (400, 600, 3)
    assert Preprocessor(pixel_size=0.202).some_pixels(path).shape == RGB.shape
    with pytest.raises(ValueError, match="pixel_size, in micrometres, must"):
        Preprocessor(pixel_size=-1)
