"""Maps of mosaics of real textures, whose regions are known."""

import csv
import json
from copy import copy
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import shapely
import tifffile
from matplotlib.figure import Figure
from PIL import Image
from scipy import ndimage
from shapely.geometry import shape

import mahavec as mv
from mahavec.embedding.estimator import set_state, state_of
from mahavec.io import slides
from mahavec.io.decoding import read_raster
from mahavec.io.interpretation import LABELS
from mahavec.mapping import map_layer
from tests.mosaics import NAMES, damage_tile, mosaic, texture, write_annotated, write_slide

pytestmark = pytest.mark.usefixtures("one_core")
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
    assert list(rows[0]) == ["label", "area_px", "area_um2", "share", "low", "high", "check"]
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
    monkeypatch.setattr(map_layer, "_MOST_PIXELS", 40_000)
    (found := mv.map_scan(model, scan[0])).save(tmp_path)
    small = read_raster(tmp_path / "classes.ome.tif", read_as=LABELS)
    assert (found.step, small.pixel_size, small.shape) == (4, 2, (163, 225))
    assert np.array_equal(small.values[:-1], saved[0].label_image[2::4, 2::4])
    for name in ("areas.csv", "regions.geojson"):
        assert (tmp_path / name).read_bytes() == (saved[1] / name).read_bytes()


def test_background_is_left_out_or_set_apart(model):
    values, truth = mosaic([("gravel", shapely.box(128, 128, 384, 320))], (448, 512), half=1)
    for mask in (None, "auto"):
        found = mv.map_scan(copy(model).set_params(mask=mask), values)
        assert np.array_equal(found.label_image, truth)
        assert found.left_out == {"background": np.sum(truth == 0)}
    assert found.areas_um2 is None
    with pytest.warns(mv.MahavecWarning, match="unlike every class"):
        assert mv.map_scan(model, values, whole=True).areas.sum() == truth.size
    marked = mv.map_scan(model, values, mark_unusual=True, whole=True)
    assert marked.labels == [*NAMES, "unusual"]
    assert (marked.label_image[truth == 0] == 4).all()
    with pytest.raises(ValueError, match="no foreground to map"):
        mv.map_scan(model, values[:100])


@pytest.mark.parametrize("mask", [None, "auto", "{stem}_mask.png"])
def test_trimming_gives_the_area_of_the_specimen(model, tmp_path, mask):
    values, truth = mosaic([("gravel", shapely.Point(250, 220).buffer(170))], (450, 500), half=1)
    path = write_slide(tmp_path / "a.tif", values)
    Image.fromarray(truth.repeat(3, 0).repeat(3, 1)).save(tmp_path / "a_mask.png")
    masked, true_area = copy(model).set_params(mask=mask), np.count_nonzero(truth)
    assert mv.map_scan(masked, path, trim=False).areas.sum() > 1.2 * true_area
    found = mv.map_scan(masked, path)
    assert found.areas.sum() == np.count_nonzero(found.label_image)
    assert found.areas.sum() + found.left_out["background"] == truth.size
    assert np.mean((found.label_image > 0) != (truth > 0)) < 0.01


def test_oblong_pixels_count_with_both_their_sides(model, scan, saved, tmp_path):
    sizes = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 1.0}
    tifffile.imwrite(tmp_path / "a.tif", read_raster(scan[0]).values, ome=True, metadata=sizes)
    (found := mv.map_scan(model, tmp_path / "a.tif")).save(tmp_path / "map")
    assert np.array_equal(found.areas_um2, saved[0].areas / 2)
    assert f",{found.areas[0] / 2:.10g}," in (tmp_path / "map" / "areas.csv").read_text()
    assert 'PhysicalSizeY="1.0"' in tifffile.tiffcomment(tmp_path / "map" / "classes.ome.tif")


def test_a_corrected_file_outlasts_the_next_map(saved, tmp_path):
    saved[0].save(tmp_path)
    (tmp_path / "regions.geojson").write_text("corrected")
    with pytest.warns(mv.MahavecWarning, match="regions.geojson as regions-kept-1.geojson"):
        saved[0].save(tmp_path)
    assert (tmp_path / "regions-kept-1.geojson").read_text() == "corrected"
    assert (tmp_path / "regions.geojson").read_bytes() == (
        saved[1] / "regions.geojson"
    ).read_bytes()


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
    assert found.left_out == {"damaged": 128**2}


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
    model = mv.load(Path(__file__).parents[1] / "data" / "format1-whole.safetensors")
    with pytest.raises(ValueError, match=r"does not record the size.*`tile`"):
        mv.map_scan(model, np.zeros((99, 99)))


@pytest.mark.filterwarnings("ignore:this model learned from whole images")
def test_a_model_of_good_images_maps_novelty(tmp_path):
    good = [texture("gravel", (TILE, TILE), n % 2, n) for n in range(40)]
    detector = mv.AnomalyDetector("fast", random_state=0).fit(good, near_copies=False)
    values = texture("gravel", (256, 320), 1, 99).copy()
    values[140:180, 200:250:6] = 255
    (found := mv.map_scan(detector, values)).save(tmp_path)
    novelty = tifffile.imread(tmp_path / "novelty.ome.tif")
    assert found.labels == ["usual", "unusual"]
    assert novelty[140:180, 200:250].max() == novelty.max() == found.defects[0].novelty
    assert np.mean(found.label_image[140:180, 200:250] == 2) > 0.5
    assert found.shares[1] < 0.05
    with pytest.raises(ValueError, match="Leave out `unsure_below`"):
        mv.map_scan(detector, values, unsure_below=0.5)


@pytest.fixture(scope="module")
def called():
    """Gives a map of three classes with these names."""
    images, labels = crops()
    model = mv.ImageClassifier(n_words=8, random_state=0)
    model.fit(images[::3], labels[::3], near_copies=False)

    def map_with(names, **options):
        head = replace(state_of(model).head, classes=np.array(names))
        set_state(other := copy(model), replace(state_of(model), head=head))
        return mv.map_scan(other, np.hstack(images[::20]), **options)

    return map_with


def test_labels_stay_text(called, tmp_path):
    (found := called(["=1+1\uffff", "$\\frac$ <b>&\ud800", "unsure"], unsure_below=0.1)).save(
        tmp_path
    )
    assert found.labels[-2:] == ["unsure", "unsure+"]
    assert "'=1+1" in (tmp_path / "areas.csv").read_text()
    described = ElementTree.fromstring(tifffile.tiffcomment(tmp_path / "classes.ome.tif"))
    assert "1 = =1+1\\uffff; 2 = $\\frac$ <b>&\\ud800" in "".join(described.itertext())


def test_a_class_that_ends_in_a_star_is_in_no_share(called, tmp_path):
    (found := called(["brick", "Ignore*", "gravel"])).save(tmp_path)
    assert found.shares.tolist() == [0.5, 0, 0.5]
    assert found.left_out == {"Ignore*": TILE**2}
    assert (tmp_path / "left-out.csv").read_text().splitlines()[1] == "Ignore*,4096,,0.333333"


def test_a_class_that_is_a_colour_is_drawn_in_it(called, tmp_path):
    called(["#00ff00", "#010000", "#ff0000"]).save(tmp_path)
    written = json.loads((tmp_path / "regions.geojson").read_text())["features"]
    colours = [each["properties"]["classification"]["color"] for each in written]
    assert colours[::2] == [[0, 255, 0], [255, 0, 0]]
    assert max(colours[1]) > 100


@pytest.mark.parametrize(
    "names", [["肿瘤", "간질", "間質"], ["very long " * 40, "x" * 300, "肿瘤" * 90]]
)
def test_the_legend_is_legible_and_clear_of_the_scan(called, tmp_path, monkeypatch, names):
    figures, savefig = [], Figure.savefig
    monkeypatch.setattr(
        Figure, "savefig", lambda f, *a, **k: (figures.append(f), savefig(f, *a, **k))
    )
    called(names).save(tmp_path)  # matplotlib would warn of any glyph that it lacks.
    (figure,), (legend,) = figures, figures[0].legends
    box = legend.get_window_extent()
    assert figure.bbox.contains(*box.p0)
    assert figure.bbox.contains(*box.p1)
    assert not any(box.overlaps(axes.bbox) for axes in figure.axes)
    assert figure.axes[0].bbox.width > 0.4 * figure.bbox.width
    assert all(t.get_text()[:2] == n[:2] for t, n in zip(legend.get_texts(), names, strict=True))


def test_a_name_that_no_font_has_is_said(called, tmp_path):
    with pytest.warns(mv.MahavecWarning, match="No font on this machine has \U00105000"):
        called(["a", "b", "\U00105000"]).save(tmp_path)
