"""Training from the regions that were drawn on scans."""

import json

import numpy as np
import pytest
import shapely
from PIL import Image

import mahavec as mv
from mahavec.io.outlines import outlines
from mahavec.preprocessing.preprocessor import Preprocessor
from tests.mosaics import (
    NAMES,
    features,
    mosaic,
    patches,
    write_annotated,
    write_geojson,
    write_slide,
)

pytestmark = pytest.mark.usefixtures("one_core")
REGIONS, SHAPE = patches(rows=1)
SQUARE = shapely.box(20, 20, 220, 220)


@pytest.fixture
def scan(tmp_path):
    return write_slide(tmp_path / "a.tif", mosaic(REGIONS, SHAPE)[0])


def drawn(scan, content, encoding="utf-8"):
    scan.with_suffix(".geojson").write_text(json.dumps(content), encoding)
    data = mv.load_images(scan)
    return [
        (str(label), each.outline.area)
        for each, label in zip(data.images, data.labels, strict=True)
    ]


def test_outlines_cover_just_the_marked_cells():
    rng = np.random.default_rng(0)
    xs, ys = (np.cumsum([0, *rng.integers(1, 5, n)]) for n in (25, 20))
    marked = rng.random((20, 25)) < 0.6
    parts = outlines(marked, xs, ys)
    assert all(part.is_valid and part.exterior.is_ccw for part in parts)
    assert sum(part.area for part in parts) == np.outer(np.diff(ys), np.diff(xs))[marked].sum()
    inside = shapely.contains_xy(
        shapely.union_all(parts), *np.meshgrid(xs[:-1] + 0.5, ys[:-1] + 0.5)
    )
    assert np.array_equal(inside, marked)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_every_form_of_qupath_reads_alike(scan, encoding):
    (one,) = features([("Tumör", SQUARE)])
    old = one | {
        "properties": {
            "object_type": "annotation",
            "classification": {"name": "Tumör", "colorRGB": -1},
        }
    }
    cell = one | {"properties": {"objectType": "cell", "classification": {"name": "Immune"}}}
    root = {
        "type": "Feature",
        "geometry": None,
        "properties": {"objectType": "root", "childObjects": [one]},
    }
    frame = features([("Region*", SQUARE.buffer(9))])
    for content in (
        one,
        [one],
        [old, cell],
        root,
        {"type": "FeatureCollection", "features": [one, *frame]},
    ):
        assert drawn(scan, content, encoding) == [("Tumör", 40_000)]
    derived = one | {"properties": {"classification": {"names": ["Tumor", "Positive"]}}}
    assert drawn(scan, derived) == [("Tumor: Positive", 40_000)]


def test_what_is_left_out_is_said(scan):
    good, line = features([("a", SQUARE), ("b", shapely.LineString([(0, 0), (9, 9)]))])
    with pytest.warns(mv.MahavecWarning, match="1 annotation without a class"):
        assert len(drawn(scan, [good, good | {"properties": {"name": "b"}}])) == 1
    with pytest.warns(mv.MahavecWarning, match="points and lines have no area"):
        assert len(drawn(scan, [good, line])) == 1
    write_slide(scan.with_name("b.tif"), np.zeros((64, 64), np.uint8))
    write_geojson(scan.with_suffix(".geojson"), REGIONS)
    with pytest.warns(mv.MahavecWarning, match=r"1 scan without annotations left out.*b.tif"):
        assert len(mv.load_images(scan.parent)) == 3


def test_the_smaller_region_wins_an_overlap(scan):
    gland = shapely.box(50, 50, 150, 150)
    expected = [("gland", 10_000), ("stroma", 30_000)]
    assert drawn(scan, features([("gland", gland), ("stroma", SQUARE)])) == expected
    assert drawn(scan, features([("a", SQUARE), ("a", SQUARE)])) == [("a", 40_000)]
    with pytest.raises(ValueError, match="one outline two classes"):
        drawn(scan, features([("a", SQUARE), ("b", SQUARE)]))
    crossed = shapely.Polygon([(0, 0), (100, 100), (100, 0), (0, 100)])
    assert drawn(scan, features([("a", crossed)])) == [("a", 2500), ("a", 2500)]


def test_tiles_lie_within_their_region(scan):
    ring = shapely.Point(350, 120).buffer(110).difference(shapely.Point(350, 120).buffer(30))
    write_geojson(scan.with_suffix(".geojson"), [("a", ring)])
    reading, (region,) = Preprocessor(tile=32), mv.load_images(scan).images
    boxes = reading.boxes(region, source := reading.open(region))
    inside = shapely.contains_xy(ring, *(np.indices(SHAPE)[::-1] + 0.5))
    whole = mv.read_image(scan)
    assert len(boxes) > 20
    for box in boxes:
        left, top, *_ = source.in_scan(box)
        assert inside[top : top + 32, left : left + 32].mean() > 0.74
        assert np.array_equal(
            reading.some_pixels(region, box), whole[top : top + 32, left : left + 32]
        )


@pytest.mark.parametrize("form", ["grey", "small", "palette", "colours"])
def test_a_label_image_gives_the_regions_that_geojson_does(scan, form):
    truth = mosaic(REGIONS, SHAPE)[1]
    picture, colours = Image.fromarray(truth), [9, 9, 9, 255, 0, 0, 0, 255, 0, 0, 0, 255]
    if form in ("palette", "colours"):
        picture.putpalette([0, 0, 0, *colours[3:]] if form == "colours" else colours)
    picture = {"small": Image.fromarray(truth[::10, ::10]), "colours": picture.convert("RGB")}.get(
        form, picture
    )
    picture.save(scan.with_name("a_labels.png"))
    data = mv.load_images(scan.parent, annotations="{stem}_labels.png")
    names = ["#ff0000", "#00ff00", "#0000ff"] if form == "colours" else ["1", "2", "3"]
    found = {
        label: Preprocessor(tile=64).open(each).outline
        for each, label in zip(data.images, data.labels, strict=True)
    }
    assert len(data) == 3
    assert all(
        found[name].equals(polygon) for name, (_, polygon) in zip(names, REGIONS, strict=True)
    )


def test_annotations_of_another_scan_are_refused(scan):
    model = mv.ImageClassifier(n_words=8, tile=64)
    write_geojson(
        scan.with_suffix(".geojson"), [("a", SQUARE), ("b", shapely.box(5000, 0, 6000, 900))]
    )
    data = mv.load_images(scan)
    with pytest.raises(ValueError, match="region 2 lies outside the scan"):
        model.fit(data.images, data.labels)
    with pytest.raises(ValueError, match=r"read in tiles. Set `tile`"):
        mv.ImageClassifier().fit(data.images, data.labels)
    Image.fromarray(np.arange(2, dtype=np.uint8).repeat(200).reshape(20, 20) + 1).save(
        scan.with_name("l.png")
    )
    data = mv.load_images(scan, annotations="l.png")
    with pytest.raises(ValueError, match=r"l.png is 20×20, which has other proportions"):
        model.fit(data.images, data.labels)
    Image.fromarray(mosaic(REGIONS, SHAPE)[0][..., 0]).save(scan.with_name("l.png"))
    with pytest.raises(ValueError, match="a label image has one for each class"):
        mv.load_images(scan, annotations="l.png")


def test_a_scan_stays_on_one_side_of_every_split(tmp_path):
    data = mv.load_images(write_annotated(tmp_path, side=130))
    assert sorted(set(data.labels)) == list(NAMES)
    model = mv.ImageClassifier(n_words=4, tile=64, calibrate=False)
    result = mv.evaluate(data, {"fast": model}, folds=3, near_copies=False, random_state=0)
    for split in result.splits:
        train, test = ({data.images[n].scan for n in side} for side in split)
        assert len(test) == 1
        assert not train & test
    assert result.methods["fast"].accuracy == 1
    assert not any("little of any other" in text for text in result.warnings)


def test_one_scan_holds_out_whole_regions_and_says_so(tmp_path):
    write_annotated(tmp_path, count=1, side=130, rows=2)
    data = mv.load_images(tmp_path / "scan0.ome.tif")
    assert len(set(data.groups)) == len(data) == 6
    model = mv.ImageClassifier(n_words=4, tile=64, calibrate=False)
    result = mv.evaluate(data, {"fast": model}, folds=2, near_copies=False, random_state=0)
    assert any(
        "whole regions" in text and "little of any other" in text for text in result.warnings
    )
    mv.write_report(result, tmp_path / "report.html")
    assert "region 4" in (tmp_path / "report.html").read_text()


def test_regions_train_on_a_cluster(tmp_path, cluster, monkeypatch):
    from distributed import Client

    monkeypatch.chdir(write_annotated(tmp_path, count=2, side=130))
    data = mv.load_images(".")

    def scores():
        model = mv.ImageClassifier("EucFV", n_words=4, tile=64, calibrate=False, random_state=0)
        return model.fit(data.images, data.labels, near_copies=False).decision_function(data.images)

    expected = scores()
    with Client(cluster):
        assert np.array_equal(scores(), expected)


def test_a_table_of_scans_brings_their_groups(tmp_path):
    write_annotated(tmp_path)
    (tmp_path / "scans.csv").write_text(
        "image,patient\nscan0.ome.tif,p\nscan1.ome.tif,p\nscan2.ome.tif,q\n"
    )
    data = mv.load_images(tmp_path / "scans.csv", annotations="{stem}.geojson")
    assert "".join(data.groups) == "ppppppqqq"


def test_annotations_in_class_folders_are_pointed_out(tmp_path):
    write_annotated(tmp_path / "patient", count=1)
    with pytest.warns(mv.MahavecWarning, match=r"scan0.geojson are not used"):
        assert mv.load_images(tmp_path).labels.tolist() == ["patient"]
    assert mv.load_images(tmp_path, annotations="{stem}.geojson").labels.tolist() == list(NAMES)


def test_label_images_that_number_their_colours_differently_are_refused(tmp_path):
    colours, marks = np.uint8([[0, 0, 0], [255, 0, 0], [0, 255, 0]]), np.repeat([[1, 2]], 20, 1)
    for name, order in (("a", [0, 1, 2]), ("b", [0, 2, 1])):
        Image.new("L", (40, 40)).save(tmp_path / f"{name}.png")
        picture = Image.fromarray(np.uint8(order)[marks.repeat(40, 0)])
        picture.putpalette(colours[order].tobytes())
        picture.save(tmp_path / f"{name}_labels.png")
    with pytest.raises(ValueError, match="#00ff00 has the value 2 in"):
        mv.load_images(tmp_path, annotations="{stem}_labels.png")
