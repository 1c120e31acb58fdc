"""Small files that claim a great deal. Each is refused, or read, without all that work."""

import io
import json
import re
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pytest
import shapely
import tifffile
import zarr
from PIL import Image

import mahavec as mv
from mahavec.preprocessing.preprocessor import Preprocessor
from mahavec.runtime import limits
from tests.instruments import write_czi_tiles
from tests.mosaics import features, write_geojson
from tests.synthetic import write_image

GREY = np.random.default_rng(0).integers(0, 256, (64, 64), np.uint8)


def claiming_zarr(path, shape, chunks):
    group = zarr.open_group(path, mode="w", zarr_format=2)
    group.create_array("0", shape=shape, chunks=chunks, dtype=np.uint8)
    axes = [{"name": name} for name in "zcyx"[-len(shape) :]]
    group.attrs["multiscales"] = [{"axes": axes, "datasets": [{"path": "0"}]}]
    return path


def nested_zarr(path):
    zarr.open_group(path, mode="w", zarr_format=2).require_group("/".join("a" * 110))
    return path


def sparse_tiff(path):
    side, tile = 100 * 1024, np.zeros((1024, 1024), np.uint8)
    tiles = (tile if n == 0 else None for n in range(100**2))
    tifffile.imwrite(
        path, tiles, shape=(side, side), dtype=np.uint8, tile=tile.shape, compression="zlib"
    )
    return path


@pytest.mark.parametrize(
    ("limit", "write"),
    [
        ("CHANNELS", lambda p: claiming_zarr(p / "a.zarr", (10**6, 8, 8), (1, 8, 8))),
        ("SMALL_CHUNKS", lambda p: claiming_zarr(p / "a.zarr", (2000, 2000), (1, 1))),
        ("SPARSITY", lambda p: claiming_zarr(p / "a.zarr", (190_000,) * 2, (1024, 1024))),
        ("SPARSITY", lambda p: claiming_zarr(p / "a.zarr", (9999, 999, 64, 64), (1, 1, 64, 64))),
        ("SPARSITY", lambda p: sparse_tiff(p / "a.tif")),
        (
            "SPARSITY",
            lambda p: write_czi_tiles(p / "a.czi", [(GREY, (n, n), {}) for n in (0, 150_000)]),
        ),
        ("NESTING", lambda p: nested_zarr(p / "a.zarr")),
    ],
)
def test_an_image_past_a_limit_is_refused(tmp_path, limit, write):
    path = write(tmp_path)
    with pytest.raises(ValueError, match=rf"Cannot read .*\n.*MAHAVEC_MAX_{limit}"):
        Preprocessor(tile=224, stack="max").open(path)
    with pytest.raises(ValueError, match=rf"MAHAVEC_MAX_({limit}|PIXELS)"):
        mv.read_image(path, stack="max")


def test_too_many_tiles_are_refused():
    reading = Preprocessor(tile=16, overlap=14)
    with pytest.raises(ValueError, match="MAHAVEC_MAX_TILES"):
        reading.all_tiles(reading.open(np.zeros((5000, 5000), np.uint8)))


def nested_features(depth):
    (inner,) = features([("a", shapely.box(0, 0, 9, 9))])
    for _ in range(depth):
        inner = inner | {"properties": {"childObjects": [inner]}}
    return inner


SCRIBBLE = shapely.Polygon(np.random.default_rng(0).uniform(0, 64, (300, 2)))
CIRCLE = shapely.Point(32, 32).buffer(30, quad_segs=300)


@pytest.mark.parametrize(
    ("limit", "lowered", "drawn"),
    [
        ("CROSSINGS", None, lambda: features([("a", SCRIBBLE)])),
        (
            "NESTING",
            None,
            lambda: features([("a", shapely.box(0, 0, n + 1, 9)) for n in range(500)]),
        ),
        ("NESTING", None, lambda: nested_features(150)),
        ("VERTICES", 1000, lambda: features([("a", CIRCLE)])),
        ("REGIONS", 9, lambda: features([("a", shapely.box(n, 0, n + 1, 9)) for n in range(10)])),
    ],
)
def test_outlines_past_a_limit_are_refused(tmp_path, monkeypatch, limit, lowered, drawn):
    scan = write_image(tmp_path / "s.png", GREY / 255)
    (tmp_path / "s.geojson").write_text(json.dumps(drawn()))
    if lowered:
        assert mv.load_images(scan)
        monkeypatch.setenv(f"MAHAVEC_MAX_{limit}", str(lowered))
    with pytest.raises(ValueError, match=rf"s.geojson claims .*\n.*MAHAVEC_MAX_{limit}"):
        mv.load_images(scan)


def test_endless_nesting_and_a_label_image_of_noise_are_refused(tmp_path, monkeypatch):
    scan = write_image(tmp_path / "s.png", GREY / 255)
    (tmp_path / "s.geojson").write_text("[" * 100_000)
    with pytest.raises(ValueError, match="nested too deeply"):
        mv.load_images(scan)
    Image.fromarray(GREY % 3).save(tmp_path / "labels.tif")
    monkeypatch.setenv("MAHAVEC_MAX_REGIONS", "100")
    with pytest.raises(ValueError, match="MAHAVEC_MAX_REGIONS"):
        mv.load_images(scan, annotations="labels.tif")


def test_a_few_crossings_and_many_glands_are_within_the_limits(tmp_path):
    scan = write_image(tmp_path / "s.png", GREY / 255)
    glands = [
        ("gland", shapely.box(x, y, x + 1, y + 1))
        for x, y in 2 * np.indices((30, 30)).reshape(2, -1).T
    ]
    knot = shapely.Polygon(np.random.default_rng(0).uniform(100, 200, (12, 2)))
    write_geojson(
        tmp_path / "s.geojson", [("stroma", shapely.box(0, 0, 64, 64)), *glands, ("a", knot)]
    )
    assert mv.load_images(scan).images[0].outline.area == 64**2 - 900


def workbook(path, rows, more=""):
    """`more` is the XML of further rows."""
    (book := openpyxl.Workbook()).active.append(["image", "label"])
    for row in rows:
        book.active.append(row)
    book.save(plain := io.BytesIO())
    with zipfile.ZipFile(plain) as source, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as copy:
        for name in source.namelist():
            copy.writestr(
                name, source.read(name).replace(b"</sheetData>", f"{more}</sheetData>".encode())
            )
    return path


def test_the_empty_cells_of_a_workbook_count_for_nothing(tmp_path):
    write_image(tmp_path / "a.png", GREY / 255)
    styled = "".join(f'<row r="{n}"><c r="XFD{n}" s="0"/></row>' for n in range(3, 50_000))
    last = "".join(f'<c r="{c}50000" t="str"><v>{v}</v></c>' for c, v in ("Aa", "Bz"))
    path = workbook(tmp_path / "t.xlsx", [["a.png", "y"]], f'{styled}<row r="50000">{last}</row>')
    assert mv.load_images(path).labels.tolist() == ["y", "z"]


def test_a_tables_fault_is_named(tmp_path):
    write_image(tmp_path / "a.png", GREY / 255)
    with pytest.raises(ValueError, match=r"row 2: the label runs over.*line break out of its cell"):
        mv.load_images(workbook(tmp_path / "t.xlsx", [["a.png", "oak\nash"]]))
    (tmp_path / "t.csv").write_text("image,label\na.png,oak\na.png,a\0sh\n")
    with pytest.raises(ValueError, match="line 3: there is a NUL character"):
        mv.load_images(tmp_path / "t.csv")


@pytest.mark.parametrize("command", [["inspect"], ["evaluate"], ["evaluate", "--skip-broken"]])
def test_many_missing_files_make_a_short_message(run, tmp_path, command):
    rows = "".join(f"{n}.png,{n % 2}\n" for n in range(500))
    (tmp_path / "t.csv").write_text("image,label\n" + rows)
    result = run(command[0], tmp_path / "t.csv", *command[1:], status=1)
    assert len(result.output.splitlines()) < 80


def test_the_manual_states_every_limit():
    manual = (Path(__file__).parents[1] / "docs" / "inputs.md").read_text()
    stated = dict(re.findall(r"^\| `(MAHAVEC_MAX_\w+)` \| ([\d,]+) \|", manual, re.MULTILINE))
    known = (each for each in vars(limits).values() if isinstance(each, limits.Limit))
    assert stated == {each.variable: f"{each.default:,}" for each in known}
