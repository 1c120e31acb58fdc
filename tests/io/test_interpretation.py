"""Data is not decoration, and units do not matter."""

import numpy as np
import pytest
import tifffile
from matplotlib import colormaps
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import mahavec as mv
from mahavec.io.decoding import read_raster
from mahavec.io.raster import Raster
from mahavec.preprocessing.masks import read_mask
from mahavec.preprocessing.preprocessor import Preprocessor
from tests.synthetic import quick, stripes, textures, write_image

RNG = np.random.default_rng(0)
COUNTS = RNG.integers(0, 4096, (32, 40, 6), np.uint16)
BYTES = (COUNTS >> 4).astype(np.uint8)
JET = (65535 * colormaps["jet"](np.arange(256))[:, :3].T).astype(np.uint16)
SHUFFLED = JET[:, RNG.permutation(256)]
QUARTER = np.zeros((32, 40), np.uint8)
QUARTER[:16, :20] = 1


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.tif"


@pytest.mark.filterwarnings("ignore:.*stored as RGB:DeprecationWarning")
@pytest.mark.parametrize("n_channels", [2, 4, 6])
@pytest.mark.parametrize("kind", [np.uint16, np.float32])
def test_an_array_saved_with_tifffiles_defaults_keeps_its_channels(path, n_channels, kind):
    tifffile.imwrite(path, values := COUNTS[..., :n_channels].astype(kind) + 2)
    assert mv.read_image(path).shape == values.shape
    assert_array_equal(read_raster(path).values, values)
    tifffile.imwrite(path, np.stack([values // 2, 0 * values, values, *[values // 3] * 2]))
    assert_array_equal(read_raster(path, "max").values, values)


@pytest.mark.parametrize("options", [{"ome": True}, {"metadata": None}], ids=str)
def test_two_channels_last_in_tifffiles_other_forms(path, options):
    tifffile.imwrite(path, COUNTS[..., :2], **options)
    assert_array_equal(read_raster(path).values, COUNTS[..., :2])


def test_a_drawing_with_a_faint_tint_is_a_picture(path):
    alpha = 50 * QUARTER
    alpha[-1] = 255
    Image.fromarray(np.dstack([BYTES[..., :3], alpha])).save(path, "png")
    assert_array_equal(mv.read_image(path), mv.read_image(path, read_as="picture"))


def test_four_channels_first_are_four_channels(path):
    planes = np.moveaxis(COUNTS[..., :4], -1, 0)
    tifffile.imwrite(path, planes, photometric="rgb", planarconfig="separate")  # The defaults.
    assert_array_equal(read_raster(path).values, COUNTS[..., :4])


def test_a_doubtful_fourth_channel_says_what_was_assumed_and_obeys_the_option(path):
    tifffile.imwrite(path, values := BYTES[..., :4])
    with pytest.warns(UserWarning, match=r"taken as transparency.*`read_as` to data"):
        assumed = mv.read_image(path)
    assert_array_equal(mv.read_image(path, read_as="picture"), assumed)
    assert_allclose(mv.read_image(path, read_as="data"), values / 255, atol=1e-7)
    Image.fromarray(dim := values // 4).save(path, "png")
    with pytest.warns(UserWarning, match=r"looks like a signal.*`read_as` to picture"):
        assert_allclose(mv.read_image(path), dim / 255, atol=1e-7)
    assert mv.read_image(path, read_as="picture").shape[2] == 3
    with pytest.raises(ValueError, match="must be one of auto, picture, data"):
        mv.read_image(path, read_as="labels")


def test_a_cut_out_and_an_opaque_picture_leave_no_doubt(path):
    Image.fromarray(np.dstack([BYTES[..., :3], 255 * QUARTER])).save(path)
    expected = np.where(QUARTER[..., None], BYTES[..., :3] / 255, 1)
    assert_allclose(mv.read_image(path), expected, atol=1e-6)
    tifffile.imwrite(path, np.dstack([BYTES[..., :3], 0 * QUARTER + 255]))
    assert_array_equal(read_raster(path).values, BYTES[..., :3])


@pytest.mark.parametrize("kind", ["png", "tiff"])
def test_an_alpha_channel_of_zeros_is_unused(path, kind):
    Image.fromarray(np.dstack([BYTES[..., :3], 0 * QUARTER])).save(path, kind)
    assert_allclose(mv.read_image(path), BYTES[..., :3] / 255, atol=1e-7)
    with pytest.warns(UserWarning, match="comes out blank: every pixel is white"):
        mv.read_image(path, read_as="picture")


def test_many_channels_last_are_mentioned_in_the_refusal(path):
    tifffile.imwrite(path, cube := RNG.integers(0, 256, (90, 80, 20), np.uint8))
    with pytest.raises(ValueError, match=r"(?s)stack of 90 images.*`read_as` to data"):
        mv.read_image(path)
    assert_array_equal(read_raster(path, read_as="data").values, cube)


def test_a_lookup_table_is_not_colour(path):
    stack = np.moveaxis(BYTES, -1, 0)
    tifffile.imwrite(path, stack, imagej=True, colormap=JET, metadata={"axes": "ZYX"})
    assert_allclose(mv.read_image(path, stack="max"), stack.max(axis=0) / 255, atol=1e-7)
    tifffile.imwrite(path, stack[0], imagej=True, colormap=JET)
    assert_allclose(mv.read_image(path), stack[0] / 255, atol=1e-7)
    assert_allclose(mv.read_image(path, read_as="picture"), JET.T[stack[0]] / 65535, atol=1e-7)


def test_an_imagej_palette_that_is_no_ramp_is_doubtful(path):
    tifffile.imwrite(path, BYTES[..., 0], imagej=True, colormap=SHUFFLED)
    with pytest.warns(UserWarning, match=r"taken as the picture's colours.*`read_as`"):
        assert_allclose(mv.read_image(path), SHUFFLED.T[BYTES[..., 0]] / 65535, atol=1e-7)
    assert_array_equal(read_raster(path, read_as="data").values, BYTES[..., 0])


def paletted(path, palette, **options):
    (image := Image.fromarray(QUARTER)).putpalette(palette)
    image.save(path, **options)


@pytest.mark.parametrize(
    "write",
    [
        lambda p: paletted(p, [255, 255, 255, 200, 0, 0], format="png"),
        lambda p: paletted(p, [0, 0, 0, 0, 0, 0], format="png", transparency=1),
        lambda p: paletted(p, [255, 255, 255, 200, 0, 0], format="tiff"),
        lambda p: paletted(p, [9, 9, 200, 200, 0, 0], format="bmp"),
        lambda p: tifffile.imwrite(p, 255 * QUARTER, imagej=True, photometric="miniswhite"),
        lambda p: tifffile.imwrite(p, QUARTER.astype(bool)),
        lambda p: tifffile.imwrite(p, 70_000 * QUARTER.astype(np.int32)),
        lambda p: Image.fromarray(np.dstack([QUARTER] * 3 + [0 * QUARTER + 128])).save(p, "png"),
    ],
)
def test_a_mask_is_its_stored_labels(path, write):
    write(path.with_name("mask"))
    path.touch()
    mask, _, file = read_mask("mask", path, Raster.of(QUARTER))
    assert_array_equal(mask, QUARTER)
    assert not file.remarks


@pytest.mark.parametrize(
    "write",
    [
        lambda p: paletted(p, [255, 255, 255, 0, 0, 0], format="png"),
        lambda p: paletted(p, [255, 255, 255, 0, 0, 0], format="tiff"),
        lambda p: tifffile.imwrite(p, QUARTER > 0, metadata=None, software="a scanner"),
    ],
)
def test_a_mask_that_shows_label_1_in_black_is_doubtful(tmp_path, write):
    write(tmp_path / "mask")
    images, labels = textures(3, shape=QUARTER.shape)
    paths = [write_image(tmp_path / f"{n}.png", image) for n, image in enumerate(images)]
    with pytest.warns(UserWarning, match="In 9 images .*Label 0 was taken as the background"):
        model = quick(tile=16, mask="mask", min_foreground=0.5, n_words=2).fit(paths, labels)
    with pytest.warns(UserWarning, match="Label 0 was taken as the background"):
        assert model.assess(paths[:1]).tiles.boxes.tolist() == [[0, 0, 16, 16]]


@pytest.mark.parametrize("kind", [np.int16, np.int32, np.uint32])
def test_counts_give_the_same_descriptors_in_any_type(path, kind):
    counts = np.round(3000 + 4 * stripes(1, np.random.default_rng(0))).astype(np.uint16)
    tifffile.imwrite(path, counts.astype(kind))
    expected, *found = mv.DenseSIFT().transform([counts, path, counts.astype(kind)])
    assert expected.values.any(axis=1).all()
    for each in found:
        assert_allclose(each.values, expected.values, atol=1e-3)


def test_integers_that_fill_32_bits_keep_their_declared_depth(path):
    tifffile.imwrite(path, COUNTS[..., 0].astype(np.uint32) << 20)
    assert_allclose(mv.read_image(path), COUNTS[..., 0] / 4096, atol=1e-6)


@pytest.mark.parametrize("unit", [1e-6, 1e-8, 1e-12])
def test_floats_teach_the_same_in_any_unit(path, unit):
    (images, labels), new = textures(4, shape=(40, 52)), textures(2, seed=1, shape=(40, 52))[0]
    usual = quick("fast", calibrate=False).fit(images, labels)
    minute = quick("fast", calibrate=False).fit([unit * image for image in images], labels)
    expected, scaled = usual.decision_function(new), [unit * image for image in new]
    assert_allclose(minute.decision_function(scaled), expected, atol=0.05)
    with pytest.warns(UserWarning, match="another unit than in training"):
        assert_allclose(minute.decision_function(new), expected, atol=0.05)
    with pytest.warns(UserWarning, match="another unit than in training"):
        assert_allclose(usual.decision_function(scaled), expected, atol=1e-3)
    tifffile.imwrite(path, scaled[0])
    assert_allclose(mv.read_image(path), new[0], atol=1e-6)


def test_faint_floats_are_a_unit_in_a_whole_set_and_a_dark_frame_among_bright_ones(path):
    images, labels = textures(4, shape=(40, 52))
    usual, faint = quick("fast").fit(images, labels), [1e-4 * image for image in images]
    found = quick("fast").fit(faint, labels).decision_function(faint)
    assert_allclose(found, usual.decision_function(images), atol=0.05)
    with pytest.warns(UserWarning, match="blank"):
        usual.predict(faint[:1])
    tifffile.imwrite(path, COUNTS[..., 0] % 50)
    assert_array_equal(*mv.LocalColor().transform([path, mv.read_image(path)]))


def test_the_automatic_mask_does_not_depend_on_the_unit():
    scan = np.full((128, 128), 100, np.uint16)
    scan[64:, :64] = RNG.integers(0, 60_000, (64, 64))
    preprocessor = Preprocessor(tile=64, mask="auto")
    for each in (scan, scan.astype(np.int32), scan * 1e-13):
        assert [box[:2] for box in preprocessor.boxes(each, preprocessor.open(each))] == [(0, 64)]


def test_a_blank_image_draws_a_warning_in_training_and_later():
    images, labels = textures(4, shape=(40, 52))
    flat, faint = np.full((40, 52, 3), (0.2, 0.4, 0.6)), 0.5 + 1e-4 * images[0]
    with pytest.warns(UserWarning, match=r"In 2 images \(image 0, image 1\), .* blank"):
        model = quick().fit([flat, faint, *images[2:]], labels)
    for use in (model.predict, model.assess, model.encode):
        with pytest.warns(UserWarning, match=r"In 1 image \(image 1\), .* blank.*`stretch`"):
            use([images[0], faint])
    quick(stretch=(1, 99)).fit([faint, *images[1:]], labels)


def test_doubts_are_gathered_into_one_warning_and_the_model_keeps_the_choice(tmp_path):
    images, labels = textures(4, shape=(40, 52))
    paths = [tmp_path / f"{number}.tif" for number in range(len(images))]
    for path, image in zip(paths, images, strict=True):
        tifffile.imwrite(path, (255 * np.dstack([image] * 4)).astype(np.uint8))
    with pytest.warns(UserWarning, match="In 12 images .* taken as transparency") as caught:
        quick().fit(paths, labels)
    assert len(caught) == 1
    mv.save(quick(read_as="data").fit(paths, labels), tmp_path / "m")
    assert mv.load(tmp_path / "m").explain(paths[0]).pixels.shape == (40, 52, 4)
