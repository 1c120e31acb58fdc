"""From annotated scans to a map, on the command line."""

import csv
import io
import json
import shutil

import numpy as np
import pytest

from mahavec.io import slides
from tests.mosaics import NAMES, damage_tile, mosaic, patches, texture, write_annotated, write_slide
from tests.synthetic import write_image

pytestmark = pytest.mark.usefixtures("one_core")
FILES = ["areas.csv", "classes.ome.tif", "left-out.csv", "map.png", "regions.geojson"]


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    return write_annotated(tmp_path_factory.mktemp("scans"), side=130)


@pytest.fixture(scope="module")
def tiled(run, scans, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "tiled.safetensors"
    run(
        "train",
        scans,
        "-o",
        path,
        "--tile",
        64,
        "--pixel-size",
        0.5,
        "--no-near-copies",
        "--words",
        8,
    )
    return path


@pytest.fixture(scope="module")
def new(tmp_path_factory):
    return write_slide(tmp_path_factory.mktemp("new") / "new.tif", mosaic(*patches(rows=1), 1)[0])


def test_map_writes_its_files_and_prints_the_areas(run, tiled, new, tmp_path):
    for _ in range(2):  # A second map replaces the first.
        result = run(
            "map", tiled, new, "-o", tmp_path / "a" / "map", "--mask", "auto", "--overlap", 32
        )
    assert sorted(each.name for each in (tmp_path / "a" / "map").glob("[!.]*")) == FILES
    assert all(word in result.stdout for word in (*NAMES, "µm²", "map.png", "in no share"))
    assert "read at 0.5 µm" in run("inspect", tiled).stdout


def test_several_scans_get_one_table(run, tiled, new, tmp_path):
    for name in ("a/scan.tif", "b/scan.tif", "b/scan.ome.tif"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(new, tmp_path / name)
    (tmp_path / "b" / "cut.tif").write_bytes(new.read_bytes()[:200])
    result = run("map", tiled, tmp_path, "-o", maps := tmp_path / "maps", status=1)
    assert "1 of 4 scans could not be mapped" in result.stderr
    assert sorted(each.name for each in maps.glob("[!.]*/")) == ["a_scan", "b_scan", "b_scan-2"]
    with (maps / "areas.csv").open() as whole, (maps / "a_scan" / "areas.csv").open() as one:
        rows, own = list(csv.reader(whole)), list(csv.reader(one))
    assert (rows[0][0], rows[1][0], len(rows)) == ("image", str(tmp_path / "a" / "scan.tif"), 10)
    assert [row[1:] for row in rows[:4]] == own
    assert (maps / "left-out.csv").read_text().count("background") == 3

    shutil.rmtree(tmp_path / "b")
    assert "are kept" not in run("map", tiled, tmp_path, "-o", maps).stderr
    assert sorted(each.name for each in maps.glob("[!.]*")) == [
        "areas.csv",
        "left-out.csv",
        "overall.csv",
        "scan",
    ]


def test_the_background_is_mapped_on_request(run, tiled, new, tmp_path):
    for option in (["--whole"], ["--mask", "none"]):
        assert "in no share" not in run("map", tiled, new, "-o", tmp_path, *option).stdout


def test_map_refuses_before_the_work(run, tiled, new, tmp_path):
    out = tmp_path / "map"
    assert "raise --overlap" in " ".join(
        run("map", tiled, new, "-o", out, "--tile", 32, status=1).stderr.split()
    )
    assert "no images in" in run("map", tiled, tmp_path, "-o", out, status=1).stderr
    (tmp_path / "bad.tif").write_text("no image")
    assert "damaged" in run("map", tiled, tmp_path / "bad.tif", "-o", out, status=1).stderr
    assert not out.exists()
    assert "need a folder" in run("map", tiled, new, "-o", new, status=1).stderr
    shutil.copy(new, own := tmp_path / "classes.ome.tif")
    assert "is an input" in run("map", tiled, own, "-o", tmp_path, status=1).stderr


def test_a_damaged_slide_gets_its_map_and_an_error(run, tiled, new, tmp_path, monkeypatch):
    monkeypatch.setattr(slides, "WHOLE_BYTES", 0)
    damage_tile(path := shutil.copy(new, tmp_path / "a.tif"), column=2, row=0)
    result = run("map", tiled, path, "-o", tmp_path / "map", "--mark-unusual", status=1)
    assert "x=256, y=0" in result.stderr
    assert sorted(each.name for each in (tmp_path / "map").glob("[!.]*")) == FILES
    assert "x=256, y=0" in run("predict", tiled, path, status=1).stdout


def test_predict_cuts_a_scan_for_a_model_of_crops(run, new, tmp_path):
    for name in NAMES:
        for n in range(8):
            write_image(
                tmp_path / "crops" / name / f"{n}.png",
                np.dstack([texture(name, (64, 64), 0, n) / 255] * 3),
            )
    run(
        "train",
        tmp_path / "crops",
        "-o",
        model := tmp_path / "m.safetensors",
        "--no-near-copies",
        "--words",
        8,
    )
    counts = []
    for more in ([], ["--mask", "auto"], ["--overlap", 32]):
        result = run("predict", model, new, "--per", "tile", "--tile", 64, *more)
        counts.append(len(list(csv.DictReader(io.StringIO(result.stdout)))))
    assert counts[1] <= counts[0] == 4 * 11 < counts[2]
    refusal = " ".join(run("predict", model, new, "--mask", "auto", status=1).stderr.split())
    assert "set --tile to the side of its training images, which is about 64" in refusal
    run("map", model, new, "-o", tmp_path / "map", "--mask", "auto")


def test_annotated_scans_are_inspected_scored_and_evaluated(run, scans, tiled, tmp_path):
    shown = run("inspect", scans, "--tile", 64).stdout
    assert "9 in 3 classes" in shown
    assert "0.5 µm (9)" in shown
    assert "tiles of 224" in " ".join(run("inspect", scans, status=1).stderr.split())
    outputs = ["--json", tmp_path / "a.json", "--report", tmp_path / "a.html"]
    write_annotated(others := tmp_path / "others", count=4, side=130)
    scored = run("score", tiled, others, *outputs, "--suspects", tmp_path / "a.csv")
    assert "leaves out 9 of the 12 images" in scored.stderr
    found = json.loads((tmp_path / "a.json").read_text())
    assert found["images"][0].endswith("scan3.ome.tif, region 1")
    run(
        "evaluate",
        scans,
        "--tile",
        64,
        "--folds",
        3,
        "--no-near-copies",
        "--no-calibrate",
        "--words=4",
        *outputs,
    )
    assert (
        "is an input"
        in run("train", scans, "--tile", 64, "-o", scans / "scan0.geojson", status=1).stderr
    )


def test_inspect_describes_one_scan(run, new):
    shown = run("inspect", new, "--tile", 64, "--mask", "auto").stdout
    assert all(fact in shown for fact in ("700×240", "0.5 µm", "tiles"))
