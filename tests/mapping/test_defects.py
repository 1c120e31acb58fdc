"""A detector's defects: their outlines and sizes, and components that are out of place."""

import json

import numpy as np
import pytest
from PIL import Image
from shapely.geometry import shape

import mahavec as mv
from mahavec.embedding.estimator import state_of
from mahavec.heads.template import shades_of
from tests.boards import board, place_of
from tests.data.make import FOLDER
from tests.mapping.test_pixel_maps import rows_of
from tests.mosaics import texture, write_slide

pytestmark = pytest.mark.usefixtures("one_core", "shared_cache")
SPOT = np.hypot(*(np.indices((160, 200)) - np.array([60, 130])[:, None, None])) < 10.5


def surface(seed, size=(160, 200)):
    return np.random.default_rng(seed).normal(150, 5, size).astype(np.uint8)


def detector(images, method="fast", **settings):
    return mv.AnomalyDetector(method, false_alarms=0.1, random_state=0, **settings).fit(images)


def test_a_small_defect_gets_its_own_outline_and_size(run, tmp_path, monkeypatch):
    monkeypatch.setattr("mahavec.models.detector_recipes.SIZE", 224)
    mv.save(
        detector(list(map(surface, range(10))), "deep"), model := tmp_path / "model.safetensors"
    )
    scratched = np.where(SPOT, 70, surface(20)).astype(np.uint8)
    write_slide(tmp_path / "new/spot.ome.tif", scratched, 2.0, ())
    Image.fromarray(surface(0)).save(tmp_path / "new/good.png")
    run("predict", model, tmp_path / "new", "--defects", tmp_path / "found")
    (row,) = rows_of(tmp_path / "found/defects.csv")
    assert (SPOT.sum(), row["image"][-12:], row["defect"]) == (349, "spot.ome.tif", "1")
    assert int(row["area_px"]) == pytest.approx(349, rel=0.25)
    assert float(row["area_um2"]) == 4 * int(row["area_px"])
    assert float(row["length_um"]) == pytest.approx(42, abs=6)
    np.testing.assert_allclose(
        [int(row[key]) for key in ("left", "top", "width", "height")], [120, 50, 21, 21], atol=3
    )
    (outline,) = json.loads((tmp_path / "found/spot-defects.geojson").read_text())["features"]
    assert shape(outline["geometry"]).area == int(row["area_px"])
    assert (tmp_path / "found/spot-map.png").exists()

    run("map", model, tmp_path / "new/spot.ome.tif", "-o", tmp_path / "map")
    assert [row] == [
        {"image": row["image"], **each} for each in rows_of(tmp_path / "map/defects.csv")
    ]
    assert rows_of(tmp_path / "map/areas.csv")[1]["area_px"] == row["area_px"]


def test_a_scratch_across_tiles_is_one_defect_with_its_length():
    model = detector([surface(seed, (128, 128)) for seed in range(10)], tile=64, overlap=16)
    scan = surface(30, (200, 300))
    scan[100:104, 40:240] = 60
    defect = mv.map_scan(model, scan).defects[0]
    assert defect.length_px == pytest.approx(200, rel=0.1)
    assert defect.length_um is None
    assert defect.box[3] < 12
    assert defect.novelty > model.threshold_


@pytest.mark.parametrize("looseness", [{}, {"play": 12, "twist": 2}])
def test_a_missing_or_turned_component_is_flagged_where_it_belongs(looseness, tmp_path):
    mv.save(detector([board(seed, **looseness) for seed in range(12)]), tmp_path / "model")
    model = mv.load(tmp_path / "model")
    faulty = [
        board(20 + n, **{fault: n}, **looseness)
        for fault in ("missing", "turned")
        for n in range(6)
    ]
    assert model.assess(faulty).unusual.all()
    assert model.assess([board(seed, **looseness) for seed in range(40, 50)]).unusual.sum() <= 2
    for component in (0, 4):
        centre = mv.map_scan(model, faulty[component]).defects[0].outline.centroid
        assert np.hypot(
            *np.subtract(centre.coords[0], place_of(component))
        ) < 5 + 1.5 * looseness.get("play", 3)
    assert mv.map_scan(model, np.array(Image.fromarray(faulty[0]).resize((288, 288)))).defects
    heatmap = model.explain(faulty[0]).heatmap
    assert heatmap[place_of(0)[::-1]] > model.threshold_ > heatmap[place_of(5)[::-1]]


def test_the_template_minds_no_other_light_and_no_tiles_of_a_scan():
    model = detector([board(seed) for seed in range(12)])
    head = state_of(model).head
    darker = shades_of(board(30, light=0.6) / np.float32(255), head.template.mean.shape)
    assert head.template.distances(darker, darker.shape).values.max() < head.unit_of_places
    scan = np.hstack([board(31), board(32)])
    with pytest.warns(mv.MahavecWarning, match="tile") as warned:
        tiles = model.set_params(tile=192, overlap=96).assess([scan]).tiles
    assert any("no missing or turned" in str(each.message) for each in warned)
    assert tiles.novelty.max() < 2 * model.threshold_


def test_a_texture_gets_no_template_even_under_uneven_light():
    light = 1 - 0.4 * np.hypot(*np.indices((128, 128)) / 128 - 0.5) ** 2
    images = [light * texture("brick", (128, 128), seed % 2, seed) / 255 for seed in range(12)]
    assert state_of(detector(images)).head.template is None


def test_only_a_detector_has_defects(run, folder, tmp_path):
    model = FOLDER / "format2-whole.safetensors"
    assert "--good-only" in run("predict", model, folder, "--defects", tmp_path, status=1).stderr
