"""What a map leaves out, and what it must not. Each scan's true shares are known."""

import io
from copy import copy

import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy import ndimage

import mahavec as mv
from mahavec.datasets.loading import find_images
from mahavec.io.decoding import read_raster
from mahavec.preprocessing.preprocessor import Preprocessor

pytestmark = pytest.mark.usefixtures("one_core")
TILE, GLASS = 48, 238
# No edge falls on that of a tile or a cell.
SHAPE, ROWS, LEFT, RIGHT = (500, 620), slice(153, 347), slice(119, 310), slice(310, 501)
AREA = 194 * 191


def waves(rng, shape, sigma):
    field = ndimage.gaussian_filter(rng.normal(size=shape), sigma)
    return (field / field.std())[..., None]


def tissue(kind, shape, rng):
    if kind == "tumour":
        return np.where(waves(rng, shape, 2) > 0.4, (85, 45, 135), (210, 150, 200)).astype(float)
    return (228, 155, 188) + waves(rng, shape, (0.8, 6)) * (12, 24, 15)


def camera(values, rng):
    return np.clip(np.rint(values + rng.normal(0, 1.5, values.shape)), 0, 255).astype(np.uint8)


def fitted(kinds, rng, estimator=None):
    """`kinds` has a function for each class, which gives a crop's values."""
    crops = [camera(make(), rng) for make in kinds.values() for _ in range(16)]
    model = estimator or mv.ImageClassifier(n_words=8, random_state=0)
    return model.fit(crops, np.repeat(list(kinds), 16), near_copies=False)


@pytest.fixture(scope="module")
def model():
    rng = np.random.default_rng(0)
    return fitted({k: lambda k=k: tissue(k, (TILE, TILE), rng) for k in ("stroma", "tumour")}, rng)


def slide(rng, glass=GLASS):
    values = np.full((*SHAPE, 3), float(glass))
    values[ROWS, LEFT], values[ROWS, RIGHT] = (
        tissue(k, (194, 191), rng) for k in ("tumour", "stroma")
    )
    return values


def framed(shade):
    def change(values, rng):
        values = camera(values, rng)
        values[:61], values[:, :43], values[-75:] = shade, shade, shade
        return values

    return change


def marked(colour, width):
    def change(values, rng):
        ImageDraw.Draw(line := Image.new("L", SHAPE[::-1])).ellipse(
            [20, 25, 600, 475], None, 255, width
        )
        ink = ndimage.gaussian_filter(np.array(line) / 255, 1.5)[..., None]
        ink *= 0.85 + 0.04 * waves(rng, SHAPE, 4)
        return camera(values * (1 - ink) + ink * colour, rng)

    return change


def pale(values, rng):
    values[ROWS, RIGHT] = GLASS - 0.15 * (GLASS - values[ROWS, RIGHT])
    return camera(values, rng)


def shaded(values, rng):
    ys, xs = np.indices(SHAPE) / np.reshape(SHAPE, (2, 1, 1)) - 0.5
    return camera(values * (1 - 0.25 * (ys**2 + xs**2))[..., None], rng)


def as_jpeg(values, rng):
    Image.fromarray(camera(values, rng)).save(file := io.BytesIO(), "jpeg", quality=85)
    return file.getvalue()


def saturated(values, rng):
    return np.where(values == GLASS, np.uint8(255), camera(values, rng))


CASES = {
    "glass": (camera, ""),
    "black frame": (framed(0), "unscanned"),
    "white frame": (framed(255), "unscanned"),
    "green pen": (marked((15, 115, 75), 36), "pen"),
    "blue pen": (marked((25, 55, 165), 36), "pen"),
    "black pen": (marked((25, 25, 30), 36), "pen"),
    "red pen": (marked((205, 35, 45), 36), "pen"),
    "violet pen": (marked((100, 35, 165), 44), "pen"),
    "thin pen": (marked((15, 115, 75), 10), "pen"),
    "pale stroma": (pale, ""),
    "uneven light": (shaded, ""),
    "JPEG": (as_jpeg, ""),
    "saturated glass": (saturated, ""),
}


@pytest.mark.filterwarnings("ignore:.*unlike every class")
@pytest.mark.parametrize("name", CASES)
def test_only_the_tissue_is_measured(model, name):
    rng, (change, reason) = np.random.default_rng(1), CASES[name]
    found = mv.map_scan(model, change(slide(rng), rng))
    assert set(found.left_out) == {"background", reason} - {""}
    assert found.areas.sum() == pytest.approx(2 * AREA, rel=0.03)
    assert found.areas.sum() + sum(found.left_out.values()) == np.prod(SHAPE)
    if name not in ("pale stroma", "JPEG"):  # The model has seen no such tissue, and may err.
        assert found.shares == pytest.approx([0.5, 0.5], abs=0.06)


@pytest.mark.filterwarnings("ignore::mahavec.MahavecWarning")
def test_ink_is_left_out_by_a_model_that_finds_nothing_unusual(model):
    rng, lenient = np.random.default_rng(1), copy(model).set_params(false_alarms=1e-300)
    found = mv.map_scan(lenient, marked((15, 115, 75), 50)(slide(rng), rng))
    assert found.areas.sum() == pytest.approx(2 * AREA, rel=0.03)


@pytest.mark.filterwarnings("ignore:.*unlike every class")
@pytest.mark.parametrize("width", [38, 70])
def test_fat_keeps_its_insides_and_the_glass_around_it_goes(width):
    rng = np.random.default_rng(7)

    def fat(shape, shift):
        ys, xs = np.indices(shape) + rng.integers(0, shift + 1, (2, 1, 1))
        return np.where(((ys % width < 3) | (xs % width < 3))[..., None], (215, 140, 175), GLASS)

    crop = (TILE, TILE)
    kinds = {"fat": lambda: fat(crop, width), "stroma": lambda: tissue("stroma", crop, rng)}
    values, side = np.full((720, 720, 3), float(GLASS)), 6 * width + 3
    values[150 : 150 + side, 100:200] = tissue("stroma", (side, 100), rng)
    values[150 : 150 + side, 200 : 200 + side] = fat((side, side), 0)
    found = mv.map_scan(fitted(kinds, rng), camera(values, rng))
    assert found.areas.sum() == pytest.approx(side * (side + 100), rel=0.1)


def test_glass_that_strayed_into_the_training_is_left_out_too():
    rng = np.random.default_rng(2)

    def tumour_or_lumen():
        is_lumen = rng.random() < 0.3
        return np.full((TILE, TILE, 3), GLASS) if is_lumen else tissue("tumour", (TILE, TILE), rng)

    kinds = {"stroma": lambda: tissue("stroma", (TILE, TILE), rng), "tumour": tumour_or_lumen}
    found = mv.map_scan(fitted(kinds, rng), camera(slide(rng), rng))
    assert found.areas.sum() == pytest.approx(2 * AREA, rel=0.03)


@pytest.mark.filterwarnings("ignore:.*unlike every class")
@pytest.mark.parametrize("shade", [0, 128, 230])
def test_a_smooth_phase_that_is_a_class_keeps_its_area(shade):
    rng = np.random.default_rng(3)

    def lamellae(shape):
        return 110 + 35 * waves(rng, shape, (0.8, 5)).repeat(3, axis=2)

    kinds = {
        "lamellae": lambda: lamellae((TILE, TILE)),
        "matrix": lambda: np.full((TILE, TILE, 3), shade),
    }
    values = np.full((5 * TILE, 6 * TILE, 3), float(shade))
    values[TILE : 4 * TILE, 2 * TILE : 4 * TILE] = lamellae((3 * TILE, 2 * TILE))
    model = fitted(kinds, rng)
    found = mv.map_scan(model, camera(values, rng))
    assert (found.left_out, found.shares.tolist()) == ({}, [0.2, 0.8])
    assert mv.map_scan(copy(model).set_params(mask="auto"), camera(values, rng)).shares[0] > 0.95


@pytest.mark.filterwarnings("ignore:.*unlike every class")
def test_a_specimen_of_an_inks_colour_is_no_pen():
    rng = np.random.default_rng(4)

    def leaf(shape, sigma):
        return (50, 125, 60) + 9 * waves(rng, shape, sigma)

    model = fitted({k: lambda s=s: leaf((TILE, TILE), s) for k, s in (("a", 1), ("b", 3))}, rng)
    values = np.full((*SHAPE, 3), float(GLASS))
    values[ROWS, LEFT] = leaf((194, 191), 1)
    found = mv.map_scan(model, camera(values, rng))
    assert (set(found.left_out), found.areas.sum()) == (
        {"background"},
        pytest.approx(AREA, rel=0.03),
    )


@pytest.mark.filterwarnings("ignore:.*unlike every class")
def test_real_images_that_are_all_specimen_keep_all_their_area(data):
    for name, tile in (("paper", 32), ("magnets", 48)):
        images = find_images([data / name]).images
        images = images[:: len(images) // 8][:8]
        images = [read_raster(image).values for image in images]
        corners = [image[y : y + tile, :tile] for image in images for y in (0, tile)]
        model = mv.ImageClassifier(n_words=4, random_state=0)
        model.fit(corners, np.arange(len(corners)) // 2 % 2, near_copies=False)
        assert [mv.map_scan(model, image).left_out for image in images] == [{}] * len(images)


def test_a_real_slide_has_the_area_of_its_stained_tissue(model, data):
    values = read_raster(data / "formats" / "vendor" / "cmu-1-small-region.svs").values[::3, ::3]
    stained = ndimage.binary_closing(values.min(axis=2) < 215, iterations=2)
    found = mv.map_scan(model, values, mark_unusual=True)
    assert np.mean((found.label_image > 0) != stained) < 0.05


def test_a_detector_leaves_out_the_table_but_no_blank_defect():
    rng = np.random.default_rng(5)
    good = [camera(tissue("stroma", (TILE, TILE), rng), rng) for _ in range(40)]
    detector = mv.AnomalyDetector("fast", random_state=0).fit(good, near_copies=False)
    values = np.full((8 * TILE, 8 * TILE, 3), float(GLASS))
    values[TILE:-TILE, TILE:-TILE] = tissue("stroma", (6 * TILE, 6 * TILE), rng)
    values[3 * TILE : 5 * TILE, 3 * TILE : 5 * TILE] = GLASS
    with pytest.warns(mv.MahavecWarning, match="false alarms holds for each tile"):
        found = mv.map_scan(detector, camera(values, rng))
    assert found.areas.sum() == pytest.approx(36 * TILE**2, rel=0.01)
    assert (found.label_image[3 * TILE : 5 * TILE, 3 * TILE : 5 * TILE] == 2).all()


@pytest.mark.parametrize("edge", [0, 64, 101])
def test_unscanned_zeros_in_a_dark_field_are_no_foreground(edge):
    rng = np.random.default_rng(6)
    values = rng.poisson(110, (448, 448, 2)).astype(np.uint16)
    values[192:320, 192:320] += (600 * np.abs(waves(rng, (128, 128), 3))).astype(np.uint16)
    values[:edge], values[:, :edge] = 0, 0
    reading = Preprocessor(tile=64, mask="auto")
    found = [box[:2] for box in reading.boxes(values, reading.open(values))]
    assert found == [(192, 192), (256, 192), (192, 256), (256, 256)]
