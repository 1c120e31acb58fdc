import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mahavec as mv
from tests.oracle import cosine
from tests.synthetic import textures

IMAGE = textures(1)[0][2]


def describe(image, **settings):
    return mv.DenseSIFT(**settings).transform([image])[0]


def assert_matches(found, reference):
    values, xy, norms = reference
    assert_array_equal(found.xy, xy)
    contrast = norms >= 1.001e-4
    cosines = cosine(found.values[contrast], values[contrast])
    # VLFeat filters by running sums in float32, whose error shows in the faintest patches.
    assert np.quantile(cosines, 0.01) >= 0.9999
    assert cosines[norms[contrast] > 0.005].min() >= 0.9999
    assert_allclose(np.linalg.norm(found.values[contrast], axis=1), 1, atol=1e-5)
    assert not found.values[norms < 0.999e-4].any()
    assert found.values.min() >= 0


@pytest.mark.parametrize(("step", "size"), [(3, 4), (5, 7), (2, 2), (8, 3)])
@pytest.mark.parametrize("name", ["fmd", "scene15", "caltech50", "defungi"])
def test_matches_vlfeat_on_photographs_that_are_not_square(data, vl, name, step, size):
    for path in mv.load_images(data / name).images[250::400][:2]:
        pixels = mv.read_image(path)[:-17]
        grey = pixels if pixels.ndim == 2 else pixels @ np.array([0.299, 0.587, 0.114], "f")
        assert grey.shape[0] != grey.shape[1]
        assert_matches(describe(pixels, step=step, sizes=[size]), vl.dense_sift(grey, step, size))


@pytest.mark.parametrize("shape", [(13, 13), (13, 40), (41, 14), (16, 15)])
@pytest.mark.parametrize("size", [1, 4])
def test_matches_vlfeat_on_the_smallest_images_and_cells(vl, shape, size):
    image = np.random.default_rng(0).random(shape, np.float32)
    assert_matches(describe(image, sizes=[size]), vl.dense_sift(image, size=size))


def test_smoothed_sizes_follow_one_another_as_vlfeat_computes_each(vl):
    grids = [vl.dense_sift(vl.smooth(IMAGE, size / 6), 2, size) for size in (4, 6, 8, 10)]
    found = describe(IMAGE, step=2, sizes=(4, 6, 8, 10), smooth=True)
    assert_matches(found, [np.concatenate(column) for column in zip(*grids, strict=True)])


def test_rootsift_and_position():
    plain, rich = describe(IMAGE), describe(IMAGE, root=True, position=True)
    expected = np.sqrt(plain.values / plain.values.sum(axis=1, keepdims=True))
    assert_allclose(rich.values[:, :128], expected, atol=1e-6)
    assert_allclose(rich.values[:, 128:], (plain.xy + 0.5) / (64, 48) - 0.5, atol=1e-6)


def test_blank_and_tiny_images():
    blank = describe(np.full((20, 30), 0.5), root=True)
    assert blank.values.shape == (3 * 6, 128)
    assert not blank.values.any()
    assert describe(np.zeros((12, 99))).values.shape == (0, 128)
    assert len(describe(IMAGE, sizes=(4, 30))) == len(describe(IMAGE))


def test_array_types_and_memory_orders_give_the_same():
    bytes_ = np.round(IMAGE * 255).astype(np.uint8)
    expected = describe(bytes_ / 255).values
    for image in (
        bytes_,
        bytes_.astype(np.uint16) * 257,
        np.asfortranarray(bytes_),
        bytes_[..., None],
    ):
        assert_allclose(describe(image).values, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("image", "settings", "message"),
    [
        (IMAGE, {"sizes": 4}, "sizes must list"),
        (IMAGE, {"step": 0}, "step must be"),
        (IMAGE * np.nan, {}, "NaN"),
        (np.ones((20, 20), np.int64), {}, "which value is white"),
        (np.ones(20), {}, "H×W or H×W×C"),
    ],
)
def test_errors(image, settings, message):
    with pytest.raises(ValueError, match=message):
        describe(image, **settings)
