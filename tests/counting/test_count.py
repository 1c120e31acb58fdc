"""`mahavec count`, from fields and masks to shares by condition."""

import csv
import json
import re
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import shapely
import tifffile
from PIL import Image

import mahavec as mv
from mahavec.counting import fields
from mahavec.io import slides
from tests.plates import CLASSES, write_field, write_labels, write_plate

pytestmark = [
    pytest.mark.usefixtures("one_core"),
    pytest.mark.filterwarnings("ignore::mahavec.MahavecWarning"),
]
MASKS = ("--objects", "{stem}_cp_masks.png", "--quiet")
QUICK = ("--method", "EucBoVW:words=8")
DRUG = "=<b>drug"


def rows_of(path):
    with Path(path).open(newline="") as file:
        return list(csv.DictReader(file))


def said(result):
    return " ".join(result.output.split())


@pytest.fixture(scope="module")
def known(tmp_path_factory):
    root = tmp_path_factory.mktemp("known") / "fields"
    return write_labels(root / "labels.csv", write_plate(root, {"": 0.5}, 4, seed=1))


@pytest.fixture(scope="module")
def model(known, run):
    run("train", known, *MASKS, *QUICK, "-o", path := known.with_name("model"))
    return path


@pytest.fixture
def truth(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_plate(tmp_path / "fields", {"none": 0.1, DRUG: 0.6}, n_fields=2, n_cells=12)


def test_every_file_agrees_with_the_truth_and_with_predict(run, model, truth, monkeypatch):
    opened, opening = Counter(), slides.read_raster
    monkeypatch.setattr(
        slides, "read_raster", lambda p, *a: opened.update([Path(p).name]) or opening(p, *a)
    )
    result = run(
        "count", model, "fields", *MASKS, "--plate", "plate.csv", "--by", "Treatment", "-o", "out"
    )
    assert {opened[name] for name, _ in truth} == {1}
    assert "Counted 144 objects in 12 fields" in result.stdout
    objects = rows_of("out/objects.csv")
    assert {(Path(row["image"]).name, row["object"]): row["label"] for row in objects} == truth
    run("predict", model, "fields", *MASKS, "-o", "p.csv", "--report", "p.html")
    columns = ("image", "object", "x", "y", "label", "confidence")
    assert [[r[c] for c in columns] for r in rows_of("p.csv")] == [
        [r[c] for c in columns] for r in objects
    ]
    counts = rows_of("out/counts.csv")
    assert list(counts[0])[:6] == ["treatment", "label", "count", "share", "low", "high"]
    expected = Counter((name[0], label) for (name, _), label in truth.items())
    for row in counts:
        count = expected[{"none": "B", f"'{DRUG}": "C"}[row["treatment"]], row["label"]]
        assert (int(row["count"]), row["n_units"]) == (count, "3")
        assert float(row["low"]) < float(row["share"]) == round(count / 72, 4) <= float(row["high"])
    mask = np.array(Image.open("fields/C02_s1_cp_masks.png"))
    values = [0, *(1 + CLASSES.index(truth["C02_s1.png", str(n)]) for n in range(1, 13))]
    assert np.array_equal(tifffile.imread("out/classes/C02_s1.ome.tif"), np.take(values, mask))
    for each in json.loads(Path("out/classes/C02_s1.geojson").read_text())["features"]:
        shape, own = shapely.geometry.shape(each["geometry"]), each["properties"]
        assert shape.area == (mask == int(own["name"])).sum()
        assert own["classification"]["name"] == truth["C02_s1.png", own["name"]]
    assert len(list(Path("out/overlays").glob("*.jpg"))) == 12
    page = Path("out/report.html").read_text()
    places = [float(each) for each in re.findall(r'<[bu] style="left: ([\d.]+)%', page)]
    assert (len(places), max(places) <= 100) == (2 * 2 * 4, True)
    assert ("Each well" in page, "&lt;b&gt;drug" in page, DRUG in page) == (True, True, False)


def test_checked_labels_correct_the_shares_and_the_counts_stay(run, model, truth):
    """The person takes every third smooth cell for a spotted one."""
    line = ["count", model, "fields", *MASKS, "--by", "well", "-o", "out"]
    assert "not corrected" in (text := said(run(*line)))
    assert "fields. By the model's answers alone, the share of" in text
    before, drawn = rows_of("out/counts.csv"), [r for r in rows_of("out/check.csv") if r["image"]]
    assert not any(row["label"] for row in drawn)
    answers = [truth[Path(row["image"]).name, row["object"]] for row in drawn]
    labels = ["spotted" if n % 3 == 0 else each for n, each in enumerate(answers)]
    with Path("out/labels.csv").open("w", newline="") as file:
        (writer := csv.DictWriter(file, drawn[0])).writeheader()
        writer.writerows(row | {"label": label} for row, label in zip(drawn, labels, strict=True))
    assert "That assumes" in said(run(*line, "--checked", "out/labels.csv"))
    missed = np.mean(
        [b == "spotted" for a, b in zip(answers, labels, strict=True) if a == "smooth"]
    )
    after = rows_of("out/counts.csv")
    assert [(r["count"], r["raw_share"]) for r in after] == [
        (r["count"], r["share"]) for r in before
    ]
    smooth = np.mean([label == "smooth" for label in truth.values()])
    shares = [float(row["share"]) for row in after if row["label"] == "smooth"]
    assert shares[0] < float(before[0]["share"])
    assert np.mean(shares) == pytest.approx(smooth * (1 - missed), abs=0.06)


def test_labels_that_trained_the_model_or_were_not_drawn_correct_nothing(
    run, model, known, tmp_path
):
    line = ["count", model, known.parent, *MASKS, "-o", tmp_path, "--checked"]
    assert "leaves out 72 labels" in said(result := run(*line, known))
    assert "not corrected" in result.stdout
    guided = known.with_name("guided.csv")
    guided.write_text("image,object,label,labelled_how\nB02_s1.png,1,smooth,offered")
    assert "no label of a random sample" in said(run(*line, guided, status=1))


def test_a_condition_with_one_well_gets_no_interval(run, model, truth):
    wells = sorted({name[:3] for name, _ in truth})
    Path("plate.csv").write_text(
        "\n".join(["Well;dose", *(f"{w[0]}{int(w[1:])};{min(n, 1)}" for n, w in enumerate(wells))])
    )
    result = run(
        "count", model, "fields", *MASKS, "--plate", "plate.csv", "--by", "dose", "-o", "out"
    )
    assert "no interval for 1 condition with only one well: 0" in said(result)
    assert [bool(row["low"]) for row in rows_of("out/counts.csv")] == [False, False, True, True]
    Path("plate.csv").write_text("well,dose\nB02,1")
    assert "no row for the well B03" in said(
        run("count", model, "fields", *MASKS, "--plate", "plate.csv", "-o", "out", status=1)
    )
    assert "no column dose" in said(
        run("count", model, "fields", *MASKS, "--by", "dose", "-o", "out", status=1)
    )


def test_faulty_fields_are_named_and_a_repeat_does_only_those(run, model, truth, monkeypatch):
    shutil.copytree("fields", "sound")
    Path("fields/B02_s1_cp_masks.png").unlink()
    Image.new("L", (9, 9)).save("fields/B03_s1_cp_masks.png")
    write_field(Path("fields/B04_s1.png"), np.random.default_rng(0), [])
    text = said(run("count", model, "fields", *MASKS, "-o", "fields/out", status=1))
    for part in ("2 of 12 fields could not", "has no mask", "is 9×9", "The mask is empty"):
        assert part in text
    assert len(rows_of("fields/out/objects.csv")) == 108
    assert [r["share"] for r in rows_of("fields/out/counts.csv") if "B04_s1" in r["image"]] == [
        ""
    ] * 2
    for name in ("B02_s1_cp_masks.png", "B03_s1_cp_masks.png"):
        shutil.copy(Path("sound", name), "fields")
    read, reading = [], fields.read_objects
    monkeypatch.setattr(fields, "read_objects", lambda file: read.append(file) or reading(file))
    run("count", model, "fields", *MASKS, "-o", "fields/out")
    assert (len(read), len(rows_of("fields/out/objects.csv"))) == (2, 132)


def test_a_table_of_points_with_its_conditions(run, model, truth):
    run("count", model, "fields", *MASKS, "-o", "masks")
    objects = rows_of("masks/objects.csv")
    rows = [f"{r['image']},{r['x']},{r['y']},{r['image'][7]},{r['area_px']}" for r in objects]
    Path("points.csv").write_text("\n".join(["image,x,y,line,area", *rows]))
    run("count", model, "points.csv", "--objects", "table", "--by", "line", "-o", "out")
    agree = [
        a["label"] == b["label"] for a, b in zip(rows_of("out/objects.csv"), objects, strict=True)
    ]
    assert np.mean(agree) > 0.95
    assert [row["line"] for row in rows_of("out/counts.csv")] == list("BBCC")


def test_a_cluster_gives_the_same(run, model, truth, monkeypatch, tmp_path):
    from distributed import LocalCluster

    run("count", model, "fields", *MASKS, "-o", "here")
    monkeypatch.setenv("MAHAVEC_CACHE", str(tmp_path / "another"))
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(processes=False, host="127.0.0.1", protocol="tcp", **options) as cluster:
        there = ("--scheduler", cluster.scheduler_address)
        run("count", model, "fields", *MASKS, "-o", "there", *there)
        assert (
            len(rows_of("there/objects.csv"))
            == run("predict", model, "fields", *MASKS, *there).stdout.count("\n") - 1
        )
    for name in ("objects.csv", "counts.csv", "overlays/B02_s1.jpg"):
        assert Path("there", name).read_bytes() == Path("here", name).read_bytes()


def test_a_model_from_crops_counts_too(run, known, truth):
    data = mv.load_images(known, objects=MASKS[1])
    crops = []
    for each in data.images:
        x, y = np.rint(each.centre).astype(int)
        crops.append(np.pad(Image.open(each.scan), 16, "edge")[y : y + 32, x : x + 32])
    mv.save(mv.ImageClassifier("EucBoVW", n_words=8, random_state=0).fit(crops, data.labels), "m")
    run("count", "m", "fields", *MASKS, "-o", "out")
    assert (
        np.mean([r["label"] for r in rows_of("out/objects.csv")] == np.array([*truth.values()]))
        > 0.95
    )


@pytest.mark.parametrize(
    ("options", "counted"),
    [
        (["--method", "fast"], CLASSES),
        (["--method", "tuned", "--symmetry", "none"], CLASSES),
        (["--order", "spotted,smooth", *QUICK], CLASSES[::-1]),
        (["--good-only", "--good-label", "smooth"], ("passed", "flagged")),
        (["--target", "number", "--label-column", "n", *QUICK], None),
        (["--target", "labels", "--label-column", "n,m", *QUICK], None),
    ],
)
@pytest.mark.usefixtures("few_tokens")
def test_every_method_and_head_works_on_objects(run, known, truth, options, counted, monkeypatch):
    monkeypatch.setattr("mahavec.models.tuner.MOST_STEPS", 2)
    flags = [int(row["label"] == "spotted") for row in rows_of(known)]
    header, *rows = known.read_text().splitlines()
    table = known.with_name("more.csv")
    table.write_text(
        "\n".join(
            [f"{header},n,m", *(f"{r},{n},{1 - n}" for r, n in zip(rows, flags, strict=True))]
        )
    )
    run("train", table, *MASKS, *options, "-o", "m")
    assert run("predict", "m", "fields/C02_s1.png", *MASKS).stdout.count("\n") == 13
    result = run("count", "m", "fields/C02_s1.png", *MASKS, "-o", "out", status=int(not counted))
    if not counted:
        assert "mahavec predict --objects" in said(result)
        return
    assert tuple(row["label"] for row in rows_of("out/counts.csv")) == counted
    is_second = [row["label"] in ("spotted", "flagged") for row in rows_of("out/objects.csv")]
    assert (
        np.mean(
            np.equal(is_second, [truth["C02_s1.png", str(n)] == "spotted" for n in range(1, 13)])
        )
        > 0.8
    )


def test_the_other_commands_take_objects_or_say_why_not(run, model, known, truth):
    assert (
        "100.0%"
        in run("evaluate", known, *MASKS, *QUICK, "--folds", 2, "--report", "e.html").stdout
    )
    assert "nearer to another object" in Path("e.html").read_text()
    table = write_labels(Path("t.csv"), truth, "fields/")
    assert "100.0%" in run("score", model, table, *MASKS, "--group-column", "none").stdout
    assert "144 in 2 classes" in run("inspect", table, *MASKS).stdout
    assert "window of 34 pixels" in run("inspect", model).stdout
    run("encode", model, "fields", *MASKS, "-o", "v.npy")
    assert len(np.load("v.npy")) == 144
    one = run("explain", model, "fields/C02_s1.png", *MASKS, "--object", 3, "-o", "why.png")
    assert truth["C02_s1.png", "3"] in one.stdout
    assert "with --objects" in said(run("predict", model, "fields", status=1))
    assert "mahavec count" in said(run("map", model, "fields/C02_s1.png", "-o", "map", status=1))
    assert "mahavec count" in said(run("serve", model, "--port", 0, status=1))


def test_a_check_that_is_labelled_in_place_stays_and_the_models_answers_are_none(run, model, truth):
    run(*(line := ["count", model, "fields", *MASKS, "-o", "out"]))
    header, first, *rest = (check := Path("out/check.csv")).read_text().splitlines()
    check.write_text(text := "\n".join([header, first.replace(",,,", ",smooth,,"), *rest]))
    for more in ([], ["--checked", check]):
        result = run(*line, *more)
    assert ("by 1 checked object" in result.stdout, check.read_text()) == (True, text)
    assert "no label of a random" in said(run(*line, "--checked", "out/objects.csv", status=1))


def test_a_table_that_names_one_channels_file_trains_on_all(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    found = write_plate(Path("fields"), {"": 0.5}, 4)
    for name in {name for name, _ in found}:
        pixels, stem = (
            np.array(Image.open(file := Path("fields", name)), "u2"),
            file.with_suffix(""),
        )
        tifffile.imwrite(
            f"{stem}_w1.tif", np.random.default_rng(0).poisson(300, pixels.shape).astype("u2")
        )
        tifffile.imwrite(f"{stem}_w2.tif", 9 * pixels)
        file.unlink()
    write_labels(
        Path("fields/labels.csv"), {(f"{f[:-4]}_w1.tif", n): v for (f, n), v in found.items()}
    )
    run("train", "fields", *MASKS, *QUICK, "-o", "m")
    run("count", "m", "fields", *MASKS, "-o", "fields/out")
    run("count", "m", "fields", *MASKS, "-o", "out")
    assert [(r["label"], r["trained_on"]) for r in rows_of("out/objects.csv")] == [
        (label, "true") for label in found.values()
    ]


def test_a_region_in_place_of_cells_is_not_counted(run, model, truth):
    region = {"type": "Feature", "geometry": shapely.box(0, 0, 170, 50).__geo_interface__}
    Path("fields/B02_s1.geojson").write_text(json.dumps(region))
    line = ["count", model, "fields/B02_s1.png", "--objects", "{stem}.geojson", "-o", "out"]
    assert "has regions in place of cells" in said(run(*line, status=1))
