"""Maps of mosaics of real textures, whose regions are known."""

import csv
import json
from copy import copy
from pathlib import Path

import numpy as np
import pytest
import shapely
import tifffile
from PIL import Image
from scipy import ndimage
from shapely.geometry import shape

import mahavec as mv
from mahavec.io import slides
from mahavec.io.decoding import read_raster
from mahavec.io.interpretation import LABELS
from mahavec.mapping import scan_map
from tests.mosaics import NAMES, damage_tile, mosaic, texture, write_annotated, write_slide

TILE, SHAPE = 64, (650, 900)  # No whole number of tiles fits.
REGIONS = [
    ("grass", shapely.box(0, 0, 900, 650)),
    ("brick", shapely.box(0, 0, 410, 650)),
    ("gravel", shapely.Point(620, 330).buffer(190)),
]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    data = mv.load_images(write_annotated(tmp_path_factory.mktemp("annotated"), side=260))
    model = mv.ImageClassifier(n_words=16, tile=TILE, random_state=0)
    return model.fit(data.images, data.labels, near_copies=False)


@pytest.fixture(scope="module")
def scan(tmp_path_factory):
    values, truth = mosaic(REGIONS, SHAPE, half=1)
    return write_slide(tmp_path_factory.mktemp("scan") / "new.ome.tif", values), truth


@pytest.fixture(scope="module")
def saved(model, scan, tmp_path_factory):
    (found := mv.map_scan(model, scan[0])).save(folder := tmp_path_factory.mktemp("map"))
    return found, folder


def crops(half=0):
    pairs = [(texture(name, (TILE, TILE), half, n), name) for name in NAMES for n in range(20)]
    return [np.dstack([grey] * 3) for grey, _ in pairs], [name for _, name in pairs]


def near_borders(truth):
    """The pixels that may share a tile with another class."""
    size = 2 * TILE - 1
    return ndimage.maximum_filter(truth, size) != ndimage.minimum_filter(truth, size)


def test_the_areas_are_right_to_within_the_tiles_on_their_borders(saved, scan):
    found, truth = saved[0], scan[1]
    assert found.labels == list(NAMES)
    assert found.areas.sum() == truth.size
    assert np.array_equal(found.areas, np.bincount(found.label_image.ravel())[1:])
    assert np.array_equal(found.areas_um2, found.areas / 4)
    assert np.mean((found.label_image == truth)[~near_borders(truth)]) > 0.99
    assert found.shares == pytest.approx(np.bincount(truth.ravel())[1:] / truth.size, abs=0.04)


def test_overlapping_tiles_count_each_pixel_once_and_follow_borders_better(model, scan, saved):
    found = mv.map_scan(copy(model).set_params(overlap=32), scan[0])
    assert found.areas.sum() == scan[1].size
    assert np.mean(found.label_image == scan[1]) > np.mean(saved[0].label_image == scan[1])


def test_the_map_agrees_with_the_tiles_of_predict(model, scan, saved):
    tiles = model.assess([scan[0]]).tiles
    for (left, top, *_), label in zip(tiles.boxes, tiles.labels, strict=True):
        if left + 2 * TILE <= SHAPE[1] and top + 2 * TILE <= SHAPE[0]:
            part = saved[0].label_image[top : top + TILE, left : left + TILE]
            assert (part == 1 + NAMES.index(label)).all()


def test_the_files_tell_one_story(saved):
    found, folder = saved
    with (folder / "areas.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert list(rows[0]) == ["label", "area_px", "area_um2", "share"]
    assert [(r["label"], int(r["area_px"]), 4 * float(r["area_um2"])) for r in rows] == [
        (label, area, area) for label, area in zip(found.labels, found.areas, strict=True)
    ]
    with tifffile.TiffFile(folder / "classes.ome.tif") as tiff:
        assert np.array_equal(tiff.asarray(), found.label_image)
        assert 'PhysicalSizeX="0.5"' in tiff.ome_metadata
        assert tiff.pages.first.get_resolution("micrometer") == pytest.approx((2, 2))
    collection = json.loads((folder / "regions.geojson").read_text())
    assert collection["type"] == "FeatureCollection"
    ys, xs = np.indices(SHAPE) + 0.5
    painted = np.zeros(SHAPE, int)
    for feature in collection["features"]:
        polygon, properties = shape(feature["geometry"]), feature["properties"]
        assert polygon.is_valid
        assert properties["objectType"] == "annotation"
        assert len(properties["classification"]["color"]) == 3
        value = 1 + NAMES.index(properties["classification"]["name"])
        painted += value * shapely.contains_xy(polygon, xs, ys)
    assert np.array_equal(painted, found.label_image)
    with Image.open(folder / "map.png") as picture:
        assert picture.width > 1000


@pytest.mark.parametrize("name", ["regions.geojson", "classes.ome.tif"])
def test_a_map_reads_back_as_annotations(saved, scan, name):
    data = mv.load_images(scan[0], annotations=str(saved[1] / name))
    areas = np.array([region.outline.area for region in data.images])
    assert [areas[data.labels == each].sum() for each in np.unique(data.labels)] == saved[
        0
    ].areas.tolist()


def test_a_large_map_is_reduced_and_keeps_its_scale(model, scan, saved, tmp_path, monkeypatch):
    monkeypatch.setattr(scan_map, "_MOST_PIXELS", 40_000)
    (found := mv.map_scan(model, scan[0])).save(tmp_path)
    small = read_raster(tmp_path / "classes.ome.tif", read_as=LABELS)
    assert (found.step, small.pixel_size, small.shape) == (4, 2, (163, 225))
    assert np.array_equal(small.values[:-1], saved[0].label_image[2::4, 2::4])
    for name in ("areas.csv", "regions.geojson"):
        assert (tmp_path / name).read_bytes() == (saved[1] / name).read_bytes()


def test_background_is_left_out_or_set_apart(model):
    values, truth = mosaic([("gravel", shapely.box(128, 128, 384, 320))], (448, 512), half=1)
    masked = mv.map_scan(copy(model).set_params(mask="auto"), values)
    assert np.array_equal(masked.label_image, truth)
    assert masked.areas_um2 is None
    with pytest.warns(mv.MahavecWarning, match=r"unlike every class.*`mask`"):
        mv.map_scan(model, values)
    marked = mv.map_scan(model, values, mark_unusual=True)
    assert marked.labels == [*NAMES, "unusual"]
    assert (marked.label_image[truth == 0] == 4).all()
    with pytest.raises(ValueError, match="no foreground to map"):
        mv.map_scan(copy(model).set_params(mask="auto"), values[:100])


@pytest.mark.parametrize("mask", ["auto", "{stem}_mask.png"])
def test_trimming_gives_the_area_of_the_specimen(model, tmp_path, mask):
    values, truth = mosaic([("gravel", shapely.Point(250, 220).buffer(170))], (450, 500), half=1)
    path = write_slide(tmp_path / "a.tif", values)
    Image.fromarray(truth.repeat(3, 0).repeat(3, 1)).save(tmp_path / "a_mask.png")
    masked, true_area = copy(model).set_params(mask=mask), np.count_nonzero(truth)
    with pytest.warns(mv.MahavecWarning, match=r"is background.*`trim`"):
        assert mv.map_scan(masked, path).areas.sum() > 1.2 * true_area
    found = mv.map_scan(masked, path, trim=True)
    assert found.areas.sum() == np.count_nonzero(found.label_image)
    # The automatic mask has cells of 16 pixels, of which those on the outline count whole.
    assert np.mean((found.label_image > 0) != (truth > 0)) < (0.06 if mask == "auto" else 0.01)
    with pytest.raises(ValueError, match="Set `mask` too"):
        mv.map_scan(model, path, trim=True)


def test_unsure_places_lie_on_the_borders(model, scan):
    least = np.quantile(model.assess([scan[0]]).tiles.confidences, 0.08)
    found = mv.map_scan(model, scan[0], unsure_below=least)
    assert found.labels[3] == "unsure"
    assert 0.03 < found.shares[3] < 0.15
    assert near_borders(scan[1])[found.label_image == 4].mean() > 0.8


def test_a_damaged_tile_is_named_and_left_out(model, tmp_path, monkeypatch):
    monkeypatch.setattr(slides, "WHOLE_BYTES", 0)
    path = write_slide(tmp_path / "a.tif", mosaic(REGIONS[:1], (256, 384), half=1)[0])
    damage_tile(path, column=2, row=0)
    with pytest.warns(mv.MahavecWarning, match="x=256, y=0"):
        found = mv.map_scan(model, path)
    assert len(found.problems) == 1
    assert found.areas.sum() == 256 * 384 - 128**2
    assert not found.label_image[:128, 256:].any()


def test_a_model_of_crops_maps_at_their_size(scan, tmp_path):
    model = mv.ImageClassifier(n_words=16, stretch=(1, 99), random_state=0).fit(
        *crops(), near_copies=False
    )
    mv.save(model, tmp_path / "crops.safetensors")
    found = mv.map_scan(mv.load(tmp_path / "crops.safetensors"), scan[0])
    assert np.mean((found.label_image == scan[1])[~near_borders(scan[1])]) > 0.95
    assert model.tile is None

    # A tile is read just as the same pixels would be in a file of their own.
    values = read_raster(scan[0]).values
    alone = model.predict_proba([values[:TILE, TILE : 2 * TILE]])
    mv.save(model.set_params(tile=TILE, mask="auto"), tmp_path / "tiled.safetensors")
    again = mv.load(tmp_path / "tiled.safetensors")
    assert again.assess([values]).tiles.probabilities[1] == pytest.approx(alone[0])
    assert (
        len(again.set_params(tile=None, mask=None).assess([values[:TILE, :TILE]]).tiles.boxes) == 1
    )


def test_a_model_of_format_1_needs_its_tile():
    model = mv.load(Path(__file__).parents[1] / "models" / "format1-whole.safetensors")
    with pytest.raises(ValueError, match=r"does not record the size.*`tile`"):
        mv.map_scan(model, np.zeros((99, 99)))


def test_a_model_of_good_images_maps_novelty(tmp_path):
    good = [texture("gravel", (TILE, TILE), n % 2, n) for n in range(40)]
    detector = mv.AnomalyDetector("fast", random_state=0).fit(good, near_copies=False)
    values = texture("gravel", (256, 320), 1, 99).copy()
    values[140:180, 200:250:6] = 255
    (found := mv.map_scan(detector, values)).save(tmp_path)
    novelty = tifffile.imread(tmp_path / "novelty.ome.tif")
    assert found.labels == ["usual", "unusual"]
    assert novelty[150, 220] == novelty.max()
    assert np.array_equal(found.label_image, 1 + (novelty > detector.threshold_))
    assert found.shares[1] < 0.25
    with pytest.raises(ValueError, match="Drop `unsure_below`"):
        mv.map_scan(detector, values, unsure_below=0.5)


def test_labels_stay_text(tmp_path):
    names = {"brick": "=1+1", "grass": "$\\frac$ <b>&", "gravel": "unsure"}
    images, labels = crops()
    model = mv.ImageClassifier(n_words=8, random_state=0)
    model.fit(images[::3], [names[each] for each in labels[::3]], near_copies=False)
    (found := mv.map_scan(model, np.hstack(images[::20]), unsure_below=0.1)).save(tmp_path)
    assert found.labels[-2:] == ["unsure", "unsure*"]
    assert "'=1+1" in (tmp_path / "areas.csv").read_text()
    assert "&lt;b&gt;&amp;" in tifffile.tiffcomment(tmp_path / "classes.ome.tif")
