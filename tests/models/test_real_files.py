"""What the classifier makes of depths, scales and broken files."""

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from threadpoolctl import threadpool_info

import mahavec as mv
from mahavec.embedding.estimator import state_of
from tests.synthetic import quick, textures, write_image

IMAGES, LABELS = textures(4, shape=(40, 52))
EIGHT_BITS = [np.round(image * 255).astype(np.uint8) for image in IMAGES]


def both(images, **settings):
    """SIFT ignores the brightness, and colour does not."""
    return quick("fast", calibrate=False, **settings).fit(images, LABELS)


def write_tiffs(folder, images, **options):
    paths = [folder / f"{index}.tif" for index in range(len(images))]
    for path, image in zip(paths, images, strict=True):
        tifffile.imwrite(path, image, **options)
    return paths


def test_faint_twelve_bit_data_keeps_its_features(tmp_path):
    counts = [np.round(1500 + 30 * image).astype(np.uint16) for image in IMAGES]
    paths = write_tiffs(tmp_path, counts)
    model, declared = both(paths), [(each / 4095).astype("f") for each in counts]
    expected = both(declared).encode(declared)
    mv.save(model, tmp_path / "m")
    for images in (paths, counts, list(map(mv.read_image, paths))):
        assert (np.sum(mv.load(tmp_path / "m").encode(images) * expected, axis=1) > 0.99).all()


def test_a_real_twelve_bit_file_has_features(data):
    path = data / "formats/tiff/12in16bit.tif"
    counts = tifffile.imread(path)
    *found, expected = mv.DenseSIFT().transform([path, mv.read_image(path), counts, counts / 30])
    assert expected.values.any(axis=1).all()
    for each in found:
        assert_allclose(each.values, expected.values, atol=1e-4)


def test_one_white_serves_the_whole_set_so_that_brightness_can_carry_the_class():
    levels = {"across": 200, "down": 900, "slanted": 4000}
    images = [(IMAGES[n % 4] * levels[label]).astype("u2") for n, label in enumerate(LABELS)]
    model = mv.ImageClassifier([(mv.LocalColor(), mv.BagOfWords(60))], random_state=0)
    model.fit(images, LABELS, near_copies=False)
    assert_array_equal(model.predict(images[::-1]), LABELS[::-1])


@pytest.mark.parametrize(
    "convert",
    [
        lambda x: x.astype(np.uint16) * 257,
        lambda x: (x.astype(np.uint16) * 257).astype(">u2"),
        lambda x: np.round(x * (4095 / 255)).astype(np.uint16),
        lambda x: x / 255,
        lambda x: x.astype(np.float16),
        np.asfortranarray,
        lambda x: np.repeat(x[::-1], 2, axis=1)[::-1, ::2],
        lambda x: np.broadcast_to(x[..., None], (*x.shape, 3)),
        lambda x: x[..., None],
        Image.fromarray,
    ],
)
def test_the_same_picture_in_any_type_and_order_gives_the_same_vector(convert):
    model = both(EIGHT_BITS)
    found, expected = model.encode([convert(EIGHT_BITS[0])]), model.encode(EIGHT_BITS[:1])
    assert found[0] @ expected[0] > 0.999


def test_a_hot_pixel_does_not_dim_its_image():
    counts = [(image * 4095).astype(np.uint16) for image in IMAGES]
    (hot := counts[0].copy())[0, 0] = 65535
    assert state_of(both([hot, *counts[1:]])).preprocessor.whites["integer"] == 4095
    found, expected = both(counts).encode([hot, counts[0]])
    assert found @ expected > 0.9


def test_booleans_are_black_and_white():
    model, bits = both(EIGHT_BITS), IMAGES[0] > 0.5
    assert_allclose(model.encode([bits]), model.encode([255 * bits.astype(np.uint8)]), atol=1e-6)


def test_a_phone_photograph_is_scaled_to_1024_and_read_image_keeps_it(tmp_path):
    Image.fromarray(EIGHT_BITS[0]).convert("RGB").resize((6000, 4000)).save(tmp_path / "a.jpg")
    assert mv.read_image(tmp_path / "a.jpg").shape == (4000, 6000, 3)
    mv.save(both(IMAGES), tmp_path / "m")
    with pytest.warns(UserWarning, match="far larger"):
        explanation = mv.load(tmp_path / "m").explain(tmp_path / "a.jpg", "down")
    assert explanation.pixels.shape == (683, 1024, 3)


def test_tiles_are_not_scaled_unasked():
    assert state_of(both(IMAGES, tile=2000)).preprocessor.max_side is None


def test_a_stacks_rule_is_remembered(tmp_path):
    stacks = [np.stack([image // 2, image]) for image in EIGHT_BITS]
    paths = write_tiffs(tmp_path, stacks, imagej=True, metadata={"axes": "ZYX"})
    with pytest.raises(ValueError, match="12 of 12 images cannot be used"):
        both(paths)
    mv.save(both(paths, stack="max"), tmp_path / "m")
    assert_array_equal(mv.load(tmp_path / "m").encode(paths), both(EIGHT_BITS).encode(EIGHT_BITS))


def test_unequal_pixel_sizes_are_evened_out_in_training_and_later(tmp_path):
    paths = write_tiffs(tmp_path, EIGHT_BITS, resolution=(2e4, 2e4), resolutionunit="centimeter")
    mv.save(both(paths), tmp_path / "m")
    tifffile.imwrite(paths[0], EIGHT_BITS[0], resolution=(4e4, 4e4), resolutionunit="centimeter")
    with pytest.warns(UserWarning, match=r"0.5 µm \(11\), 0.25 µm \(1\), and were brought"):
        both(paths)
    with pytest.warns(UserWarning, match="In 1 image.*training's 0.5 µm.*resampled"):
        mv.load(tmp_path / "m").predict(paths)


def test_all_broken_images_are_named_at_once_and_may_be_skipped(tmp_path):
    paths = [write_image(tmp_path / f"{n}.png", image) for n, image in enumerate(IMAGES)]
    (tmp_path / "empty.png").touch()
    mixed = [tmp_path / "empty.png", *paths, tmp_path / "absent.png", np.full((30, 30), np.nan)]
    labels = ["down", *LABELS, "down", "across"]
    named = r"(?s)empty\.png.*absent\.png.*image 14: .*NaN"
    with pytest.raises(ValueError, match=named + ".*`skip_broken`"):
        quick().fit(mixed, labels)
    with pytest.warns(UserWarning, match=named):
        model = quick().fit(mixed, labels, skip_broken=True)
    assert_array_equal(model.coef_, quick().fit(paths, LABELS).coef_)
    found = model.assess(mixed)
    assert np.flatnonzero(found.problems != "").tolist() == [0, 13, 14]
    assert_array_equal(found.probabilities[1:13], model.predict_proba(paths))
    before = threadpool_info()
    with pytest.raises(ValueError, match=r"empty\.png") as kept:
        model.predict(mixed)
    assert kept.traceback
    assert threadpool_info() == before  # A kept traceback must not keep BLAS at one thread.


def test_an_image_of_other_channels_fails_alone():
    found = both(IMAGES).assess([IMAGES[0], np.ones((40, 40, 5)), IMAGES[5]])
    assert found.labels.tolist() == ["across", None, "down"]
    assert "has 5 channels" in found.problems[1]
