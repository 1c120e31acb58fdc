"""Maps of single pixels, their checked shares, and the commands around them."""

import csv
import json

import numpy as np
import pytest
import shapely
import tifffile
from PIL import Image
from shapely.geometry import shape

import mahavec as mv
from benchmarks.pixels import coverage
from mahavec.datasets.marks import read_marks
from mahavec.mapping.checked_points import OUTSIDE, AreaTally, in_words
from tests.mosaics import damage_tile, mosaic, patches, write_geojson, write_slide
from tests.strokes import alloy, painted

pytestmark = pytest.mark.usefixtures("one_core")
SHAPE = (200, 300)


def rows_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def write_points(path, truths, count, seed=0):
    """`truths` has each image's by its name."""
    rng, lines = np.random.default_rng(seed), ["image,x,y,label"]
    for name, truth in truths.items():
        places = rng.choice(truth.size, count, replace=False)
        lines += [
            f"{name},{x},{y},{truth[y, x]}"
            for y, x in zip(*np.unravel_index(places, truth.shape), strict=True)
        ]
    path.write_text("\n".join(lines))
    return path


@pytest.fixture(scope="module")
def model():
    image, truth = alloy(0, SHAPE)
    return mv.PixelClassifier("fast", tile=112, random_state=0).fit([image], [painted(truth, 0)])


@pytest.fixture
def micrographs(tmp_path):
    """Three with sparse label images, and their truths."""
    (folder := tmp_path / "steel").mkdir()
    truths = {}
    for seed in range(3):
        image, truths[f"{seed}.ome.tif"] = alloy(seed, SHAPE)
        write_slide(folder / f"{seed}.ome.tif", image, levels=())
        Image.fromarray(painted(truths[f"{seed}.ome.tif"], seed)).save(
            folder / f"{seed}_Labels.png"
        )
    return folder, truths


def test_every_file_of_the_map_has_the_predicted_pixels(model, tmp_path):
    scan = write_slide(tmp_path / "scan.ome.tif", alloy(1, SHAPE)[0], levels=())
    (expected,), found = model.predict([scan]), mv.map_scan(model, scan)
    found.save(tmp_path / "map")
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "map/classes.ome.tif"), expected)
    rows, counts = rows_of(tmp_path / "map/areas.csv"), np.bincount(expected.ravel())[1:]
    assert [(int(r["area_px"]), 4 * float(r["area_um2"])) for r in rows] == [(n, n) for n in counts]
    assert {(r["low"], r["high"], r["check"]) for r in rows} == {("", "", "unchecked")}
    redrawn, (ys, xs) = np.zeros(SHAPE), np.indices(SHAPE) + 0.5
    for each in json.loads((tmp_path / "map/regions.geojson").read_text())["features"]:
        polygon = shape(each["geometry"])
        assert polygon.is_valid
        redrawn[shapely.contains_xy(polygon, xs, ys)] += int(
            each["properties"]["classification"]["name"]
        )
    np.testing.assert_array_equal(redrawn, expected)


def test_a_slide_past_the_memory_is_written_at_full_resolution_from_a_cluster_too(
    model, tmp_path, monkeypatch, request
):
    scan = write_slide(tmp_path / "scan.ome.tif", alloy(1, (600, 700))[0])
    (expected,) = model.predict([scan])
    monkeypatch.setattr("mahavec.mapping.map_layer._MOST_PIXELS", 200 * 240)
    monkeypatch.setattr("mahavec.preprocessing.blending._MOST_PIXELS", 700 * 50)
    monkeypatch.setattr("mahavec.mapping.scan_map._MOST_VERTICES", 2000)
    request.getfixturevalue("client")
    found = mv.map_scan(model, scan)
    with pytest.warns(mv.MahavecWarning, match="regions.geojson is . times coarser"):
        found.save(tmp_path / "map")
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "map/classes.ome.tif"), expected)
    np.testing.assert_array_equal(found.areas, np.bincount(expected.ravel())[1:])
    assert found.step == 3
    np.testing.assert_array_equal(found.label_image[:, :233], expected[1::3, 1::3])


def test_glass_is_left_out_unless_it_was_marked(tmp_path):
    regions, size = patches(120, rows=1)
    image, truth = mosaic(regions, size)
    write_geojson(tmp_path / "marks.geojson", [(n, each.buffer(-20)) for n, each in regions])
    model = mv.PixelClassifier(random_state=0).fit([image], [tmp_path / "marks.geojson"])
    found = mv.map_scan(model, image)
    assert found.left_out["background"] == pytest.approx(np.sum(truth == 0), rel=0.05)
    np.testing.assert_allclose(found.shares, 1 / 3, atol=0.05)
    assert not mv.map_scan(model, image, whole=True).left_out
    shown = mv.PixelClassifier("fast", random_state=0).fit([image], [painted(truth + 1, 0)])
    assert not mv.map_scan(shown, image).left_out


def test_a_damaged_part_is_left_out_and_doubt_is_set_apart(model, tmp_path, monkeypatch):
    scan = write_slide(tmp_path / "scan.ome.tif", alloy(1, (512, 512))[0])
    doubting, (probabilities,) = (
        mv.map_scan(model, scan, unsure_below=0.9),
        model.predict_proba([scan]),
    )
    np.testing.assert_array_equal(doubting.label_image == 4, probabilities.max(axis=2) < 0.9)
    monkeypatch.setattr("mahavec.io.slides.WHOLE_BYTES", 0)
    damage_tile(scan, 0, 0)
    with pytest.warns(mv.MahavecWarning):
        found = mv.map_scan(model, scan)
    assert found.problems
    assert not found.label_image[:128, :128].any()
    assert found.label_image[300:].all()
    assert found.left_out["damaged"] + found.areas.sum() == 512**2


def test_the_interval_holds_the_true_share(model):
    rng, mosaics = np.random.default_rng(0), [alloy(seed, SHAPE) for seed in range(1, 5)]
    maps = model.predict([image for image, _ in mosaics])
    found = [
        coverage(m.ravel(), t.ravel(), 200, rng) for m, (_, t) in zip(maps, mosaics, strict=True)
    ]
    off, holds, _ = np.mean(found, axis=0)
    assert off > 0.01
    assert 0.92 <= holds <= 0.98


def test_points_correct_the_shares_by_the_stratified_formula():
    codes = np.repeat([1, 1, 1, 2, 2, 3, 0], [30, 6, 4, 2, 18, 5, 9])
    given = np.repeat(["a", "b", OUTSIDE, "a", "b", "dirt*", "a"], [30, 6, 4, 2, 18, 5, 9])
    tally = AreaTally.of(["a", "b", "dirt*"], np.array([600, 300, 100]), codes, given.tolist())
    a, b = 0.6 * 30 / 40 + 0.3 * 2 / 20, 0.6 * 6 / 40 + 0.3 * 18 / 20
    np.testing.assert_allclose(tally.shares().share, [a / (a + b), b / (a + b), 0])
    assert tally.n_points == 65
    assert [in_words(0.22, 0.19, 0.251), in_words(0.03, 0.02, 0.09)] == ["22% ± 3", "3% (2 to 9)"]


def test_from_label_images_to_checked_areas_by_the_commands(run, micrographs, tmp_path):
    (folder, truths), model = micrographs, tmp_path / "model.safetensors"
    trained = run(
        "train", folder, "--pixels", "--method", "fast", "-o", model, "--json", tmp_path / "t.json"
    )
    assert "On 3 images that the model had not seen" in trained.stdout
    assert "clear of borders" in trained.stderr
    assert json.loads((tmp_path / "t.json").read_text())["model"]["target"] == "pixels"
    assert (
        "strokes that the model"
        in run("evaluate", folder / "0.ome.tif", "--pixels", "--method", "fast").stdout
    )
    assert "marked pixels" in run("inspect", model).stdout
    assert "they trained the model" in run("score", model, folder, status=1).stderr
    assert "mahavec map" in run("predict", model, folder, status=1).stderr
    assert "unchecked" in run("map", model, folder, "-o", tmp_path / "maps").stdout

    points = write_points(folder / "points.csv", truths, 100)
    assert (
        "checked points (300 in all)"
        in run("map", model, folder, "-o", tmp_path / "maps", "--checked", points).stdout
    )
    true = np.bincount(np.ravel(list(truths.values())))[1:] / (3 * np.prod(SHAPE))
    overall = rows_of(tmp_path / "maps/overall.csv")
    assert all(
        float(r["low"]) < share < float(r["high"]) for r, share in zip(overall, true, strict=True)
    )
    assert {row["check"] for row in rows_of(tmp_path / "maps/areas.csv")} == {"100 points"}

    # A scan that has no points must not borrow the others' certainty.
    write_slide(folder / "new.ome.tif", alloy(3, SHAPE)[0], levels=())
    assert (
        "do not lie on all"
        in run("map", model, folder, "-o", tmp_path / "maps", "--checked", points).stderr
    )
    assert {row["check"] for row in rows_of(tmp_path / "maps/overall.csv")} == {"unchecked"}
    assert rows_of(tmp_path / "maps/areas.csv")[-1]["check"] == "unchecked"

    Image.fromarray(alloy(3, SHAPE)[1]).save(folder / "new_labels.png")
    scored = run("score", model, folder)
    assert "On 1 image that" in scored.stdout
    assert "leaves out 3 of the 4" in scored.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--words", "8"], "--words is for a classifier"),
        (["--method", "tuned"], "Pixels have no method"),
        (["--report", "r.html"], "no use for --report"),
        (["--annotations", "{stem}_none.png"], "has marks, such as"),
        (["--tile", "5000"], "1120 at most"),
    ],
)
def test_what_pixels_cannot_use_is_refused(options, message, run, micrographs, tmp_path):
    result = run("train", micrographs[0], "--pixels", "-o", tmp_path / "m", *options, status=1)
    assert message in result.stderr


def test_points_of_other_classes_or_of_another_image_are_refused(model, tmp_path):
    scan, truth = (
        write_slide(tmp_path / "a.ome.tif", alloy(1, SHAPE)[0], levels=()),
        alloy(1, SHAPE)[1],
    )
    for wrong, message in ((truth + 5, "have the label 6"), (truth.T, "lies outside")):
        with pytest.raises(ValueError, match=message):
            mv.map_scan(
                model, scan, checked=write_points(tmp_path / "p.csv", {scan.name: wrong}, 50)
            )


def test_scans_count_together_by_their_true_areas_and_earlier_maps_not_at_all(run, model, tmp_path):
    mv.save(model, saved := tmp_path / "model.safetensors")
    image, truth = alloy(1, SHAPE)
    write_slide(tmp_path / "scans/coarse.ome.tif", image, 0.5, ())
    fine = np.full((400, 600), np.median(image[truth == 1]), np.uint8)
    write_slide(tmp_path / "scans/fine.ome.tif", fine, 0.25, ())
    for name in ("maps", "again"):
        run("map", saved, tmp_path / "scans", "-o", tmp_path / "scans" / name, "--whole")
    assert len({row["image"] for row in rows_of(tmp_path / "scans/again/areas.csv")}) == 2
    rows = rows_of(tmp_path / "scans/again/overall.csv")
    shares, areas = (np.array([float(row[key]) for row in rows]) for key in ("share", "area_um2"))
    np.testing.assert_allclose(shares, areas / areas.sum(), atol=1e-5)


def test_label_images_as_painting_programs_save_them(tmp_path):
    image, truth = alloy(0, SHAPE)
    marks, colours = painted(truth, 0), np.uint8([[0, 0, 0], [255, 0, 0], [0, 255, 0], [0, 0, 255]])
    for name, order in (("a", [0, 1, 2, 3]), ("b", [0, 2, 1, 3])):
        picture = Image.fromarray(np.uint8(order)[marks])
        picture.putpalette(colours[order].tobytes())
        picture.save(tmp_path / f"{name}.png")
    model = mv.PixelClassifier("fast", random_state=0)
    with pytest.raises(ValueError, match="#00ff00 has the value 2 in"):
        model.fit([image, image[::-1]], [tmp_path / "a.png", tmp_path / "b.png"])

    layer = np.dstack([colours[marks % 3], np.uint8(255 * (marks > 0))])
    Image.fromarray(layer).save(tmp_path / "layer.png")
    model.fit([image], [tmp_path / "layer.png"])
    assert set(model.classes_) == {"#000000", "#00ff00", "#ff0000"}

    on_white = np.where(marks[..., None], colours[marks], 255)
    for mask, message in ((truth - 1, "stands for no mark"), (on_white, "is white")):
        Image.fromarray(np.uint8(mask)).save(tmp_path / "mask.png")
        with pytest.warns(mv.MahavecWarning, match=message):
            read_marks(tmp_path / "mask.png", with_strokes=True)
