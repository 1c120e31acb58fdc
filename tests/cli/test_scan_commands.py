import csv
import io
import json
import shlex

import numpy as np
import pytest
import tifffile
from PIL import Image

from tests.synthetic import scan, textures, write_folders, write_image, write_scans

OPTIONS = shlex.split(
    "--method EucBoVW --words 6 --tile 64 --mask auto --channels 1 --stretch 1,99"
)
GROUPS = ["--group-pattern", "^[^_]+"]


def rows(result):
    return list(csv.DictReader(io.StringIO(result.stdout)))


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    return write_scans(tmp_path_factory.mktemp("scans"))


@pytest.fixture(scope="module")
def scan_model(run, scans, tmp_path_factory):
    run("train", scans, "-o", path := tmp_path_factory.mktemp("m") / "m", *OPTIONS, *GROUPS)
    return path


def test_predict_answers_for_each_tile_scan_or_group(run, scans, scan_model, tmp_path):
    tifffile.imwrite(
        empty := tmp_path / "void_1.tif", scan(None, np.random.default_rng(0)), planarconfig=1
    )
    line = ["predict", scan_model, scans / "down", empty]
    by_scan = run(*line)
    assert [(r["label"], r["problem"]) for r in rows(by_scan)] == [("down", "")] * 6 + [
        ("", "no foreground")
    ]
    assert "1 scan with no foreground" in by_scan.stderr
    by_tile = rows(run(*line, "--per", "tile"))
    assert len(by_tile) == 6 * 4 + 1
    assert [by_tile[1][key] for key in ("left", "top", "width", "height")] == [
        "128",
        "64",
        "64",
        "64",
    ]
    by_group = rows(run(*line, "--per", "group", *GROUPS))
    assert [(r["group"], r["label"], r["n_images"]) for r in by_group[2:]] == [
        ("down2", "down", "2"),
        ("void", "", "0"),
    ]
    assert "--group-pattern" in run(*line, "--per", "group", status=1).stderr


def test_evaluate_explain_and_inspect(run, scans, scan_model, tmp_path):
    outputs = ["--json", tmp_path / "e.json", "--report", tmp_path / "r.html"]
    assert "by tile" in run("evaluate", scans, "--folds", 3, *OPTIONS, *GROUPS, *outputs).stdout
    found = json.loads((tmp_path / "e.json").read_text())["methods"]["EucBoVW"]
    assert found["tile_accuracy"] == found["group_accuracy"] == 1
    run("explain", scan_model, scans / "down" / "down0_0.tif", "-o", tmp_path / "map.png")
    with Image.open(tmp_path / "map.png") as picture:
        assert picture.width > 1000
    shown = run("inspect", scan_model).stdout
    assert all(text in shown for text in ("64 pixels a side", "percentiles 1 to 99", "auto"))


def test_masks_beside_their_scans_are_no_images(run, tmp_path):
    folder = write_folders(tmp_path / "data", per_class=3, shape=(76, 100))
    for path in list(folder.glob("*/*.png")):
        write_image(path.with_stem(f"{path.stem}_mask"), np.indices((76, 100))[1] < 36)
    options = ["--words", 2, "--tile", 64, "--mask", "{stem}_mask.png", "--no-calibrate"]
    assert "on 9 images" in run("train", folder, "-o", tmp_path / "m", *options).stdout
    found = rows(run("predict", tmp_path / "m", folder, "--per", "tile"))
    assert [row["left"] for row in found] == ["0"] * 18
    assert "9 in 3 classes" in run("inspect", folder, "--mask", "{stem}_mask.png").stdout

    line = [
        "predict",
        tmp_path / "m",
        write_image(tmp_path / "new.png", textures(1, shape=(76, 100))[0][0]),
    ]
    assert "--mask" in run(*line, status=1).stderr
    found = rows(run(*line, "--mask", "none", "--per", "tile"))
    assert [row["left"] for row in found] == ["0", "36"] * 2


def test_a_model_of_flat_images_reads_stacks_when_told_how(run, model, tmp_path):
    planes = np.round(255 * np.array(textures(1)[0])).astype(np.uint8)
    tifffile.imwrite(stack := tmp_path / "z.tif", planes, photometric="minisblack")
    assert "--stack" in run("predict", model, stack, status=1).stderr
    labels = [rows(run("predict", model, stack, "--stack", n))[0]["label"] for n in range(3)]
    assert labels == ["across", "down", "slanted"]


def test_a_backbone_goes_to_the_deep_methods_and_the_cache_can_be_cleared(run, folder, cache):
    from tests.networks import RESNET18

    methods = ["--method", "deep", "--method", "EucFV:words=2", "--backbone", RESNET18]
    run("evaluate", folder, "--folds", 2, "--no-calibrate", *methods)
    size = sum(path.stat().st_size for path in cache.iterdir()) / 1e9
    assert size > 0.005
    assert f"{cache} holds {size:.2f} GB, of at most 10 GB" in run("cache").stdout
    run("cache", "--clear")
    assert not list(cache.iterdir())
    assert (
        "--backbone" in run("evaluate", folder, "--method", "fast", *methods[-2:], status=1).stderr
    )
