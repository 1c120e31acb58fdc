"""Outlines as QuPath, ASAP, ImageScope and ImageJ save them."""

import json
import zipfile

import numpy as np
import pytest
import shapely
import tifffile
from PIL import Image
from roifile import ROI_TYPE, ImagejRoi, roiwrite

import mahavec as mv
from mahavec.preprocessing.preprocessor import Preprocessor
from tests.instruments import write_czi_tiles
from tests.mosaics import features, write_geojson

GREY = np.random.default_rng(0).integers(0, 256, (200, 400), np.uint8)
LEFT, RIGHT = shapely.box(0, 0, 100, 100), shapely.box(200, 0, 400, 100)
BOTH, EXPECTED = [("a", LEFT), ("b", RIGHT)], [("a", 10_000), ("b", 20_000)]


@pytest.fixture
def scan(tmp_path):
    tifffile.imwrite(tmp_path / "s1.ome.tif", GREY)
    return tmp_path / "s1.ome.tif"


def areas(source, **options):
    data = mv.load_images(source, **options)
    return [(str(c), round(r.outline.area)) for r, c in zip(data.images, data.labels, strict=True)]


def corners(polygon):
    return shapely.get_coordinates(polygon.exterior)[:-1]


@pytest.mark.parametrize(
    "name",
    [
        "s1.ome.tif - Image0.geojson",
        "s1.ome.tif.geojson",
        "s1.GeoJSON",
        "s1.json",
        "s1.ome.json",
        "s1_annotations.geojson",
    ],
)
def test_geojson_is_found_under_any_usual_name(scan, name):
    write_geojson(scan.with_name(name), BOTH)
    write_geojson(scan.with_name("s10.geojson"), BOTH[:1])
    scan.with_name("s1.xml").write_text("<Metadata/>")
    assert areas(scan.parent) == areas(scan) == EXPECTED


def test_two_files_of_outlines_are_a_doubt_and_a_copy_keeps_its_own(scan):
    write_geojson(scan.with_name("s1.json"), BOTH)
    write_geojson(scan.with_name("s1 - Copy.geojson"), BOTH[:1])
    with pytest.raises(ValueError, match=r"may be s1 - Copy.geojson, s1.json"):
        areas(scan)
    assert areas(scan, annotations="{stem}.json") == EXPECTED
    tifffile.imwrite(scan.with_name("s1 - Copy.tif"), GREY)
    assert areas(scan) == EXPECTED


@pytest.mark.parametrize(
    "name",
    ["p.czi - Scene #2", "p.czi - Scene #02", "p.czi - p.czi #2", "p.czi - ScanRegion1", "p#1"],
)
def test_qupath_counts_scenes_from_1(tmp_path, name):
    write_czi_tiles(tmp_path / "p.czi", [(GREY, (500 * n, 0), {"S": n}) for n in range(3)])
    write_geojson(tmp_path / f"{name}.geojson", BOTH)
    with pytest.warns(mv.MahavecWarning, match="2 scans without annotations"):
        assert {each.scan.name for each in mv.load_images(tmp_path).images} == {"p.czi#1"}
    write_geojson(tmp_path / "p.czi - kidney.geojson", BOTH)
    with pytest.raises(ValueError, match="does not say on which of the 3 scenes"):
        mv.load_images(tmp_path)


def test_a_scene_of_lif_is_found_by_its_name(data, tmp_path):
    (tmp_path / "p.lif").symlink_to(next(data.glob("formats/vendor/*.lif")))
    write_geojson(tmp_path / "p.lif - x_y_lambdaExc.geojson", BOTH)
    with pytest.warns(mv.MahavecWarning, match="2 scans without annotations"):
        assert mv.load_images(tmp_path).images[0].scan.name == "p.lif#1"


def test_no_file_of_outlines_is_passed_over_in_silence(scan):
    write_geojson(scan.with_name("regions.geojson"), BOTH)
    with pytest.raises(ValueError, match=r"regions.geojson holds outlines, but is called after no"):
        areas(scan.parent)
    write_geojson(scan.with_name("s1.geojson"), BOTH[:1])
    write_geojson(scan.with_name("s1 - b.geojson"), BOTH[1:])
    with pytest.raises(ValueError, match=r"may be s1.geojson, s1 - b.geojson"):
        areas(scan.parent)


def test_numbered_grades_and_comments_are_not_taken_for_what_they_resemble(scan):
    drawn = zip(("grade", "grade-3"), (LEFT, RIGHT), strict=True)
    roiwrite(scan.with_name("s1.zip"), [ImagejRoi.frompoints(corners(p), name=n) for n, p in drawn])
    assert [label for label, _ in areas(scan)] == ["grade", "grade-3"]
    regions = "".join(
        f'<Region Text="{text}"><Vertices>'
        + "".join(f'<Vertex X="{x}" Y="{y}"/>' for x, y in corners(shape))
        + "</Vertices></Region>"
        for text, shape in (("", LEFT), ("look again", RIGHT))
    )
    scan.with_name("s1.xml").write_text(
        f"<Annotations><Annotation><Regions>{regions}</Regions></Annotation></Annotations>"
    )
    assert [label for label, _ in areas(scan, annotations="{stem}.xml")] == ["Layer 1"] * 2


def test_the_cells_of_old_qupath_are_not_cut_out(scan):
    (cell,) = features([("Positive", shapely.box(10, 10, 20, 20))])
    cell |= {"id": "PathCellObject", "properties": {"classification": {"name": "Positive"}}}
    scan.with_name("s1.geojson").write_text(json.dumps([*features(BOTH), cell]))
    assert areas(scan) == EXPECTED


def test_an_outlines_plane_is_respected_or_refused(tmp_path):
    tifffile.imwrite(scan := tmp_path / "s.tif", np.stack([GREY, 255 - GREY]))

    def regions(*planes):
        drawn = features(BOTH)
        for each, (z, t) in zip(drawn, planes, strict=True):
            each["geometry"]["plane"] = {"c": -1, "z": z, "t": t}
        (tmp_path / "s.geojson").write_text(json.dumps(drawn))
        return mv.load_images(scan).images

    first, _ = regions((1, 0), (1, 0))
    for stack in (1, "max"):
        assert Preprocessor(tile=32, stack=stack).open(first).shape == (100, 100)
    with pytest.raises(ValueError, match=r"drawn on plane 1.*takes plane 0"):
        Preprocessor(tile=32, stack=0).open(first)
    for planes in ([(0, 0), (1, 0)], [(0, 0), (0, 1)], [(0, 1), (0, 1)]):
        with pytest.raises(ValueError, match="must all lie at one depth of the first time point"):
            regions(*planes)


def test_an_outline_that_lies_largely_off_the_scan_is_said(run, scan):
    write_geojson(
        scan.with_name("s1.geojson"),
        [("a", shapely.box(-3, -3, 100, 100)), ("b", shapely.box(350, 0, 750, 100))],
    )
    said = " ".join(run("inspect", scan, "--tile", 32).stderr.split())
    assert "region 2), most of the outline lies off the scan" in said
    assert "region 1" not in said


def test_the_xml_of_asap(scan):
    def annotation(group, kind, points):
        vertices = [
            f'<Coordinate Order="{n}" X="{x:.1f}" Y="{y:.1f}"/>'.replace(".", ",")
            for n, (x, y) in enumerate(points)
        ]
        listed = "".join(vertices[::2] + vertices[1::2])
        start = f'<Annotation Type="{kind}" PartOfGroup="{group}">'
        return f"{start}<Coordinates>{listed}</Coordinates></Annotation>"

    drawn = [
        annotation("a", "Polygon", corners(LEFT)),
        annotation("b", "Rectangle", corners(RIGHT)),
        annotation("None", "Spline", corners(LEFT)),
        annotation("a", "PointSet", corners(RIGHT)),
    ]
    scan.with_name("s1.xml").write_text(
        f"<ASAP_Annotations><Annotations>{''.join(drawn)}</Annotations></ASAP_Annotations>"
    )
    with pytest.warns(mv.MahavecWarning, match="1 annotation (without a class|left out, since)"):
        assert areas(scan.parent) == EXPECTED


def test_the_xml_of_imagescope(scan):
    def region(kind, points, negative=0):
        vertices = "".join(f'<Vertex X="{x}" Y="{y}" Z="0"/>' for x, y in points)
        start = f'<Region Type="{kind}" NegativeROA="{negative}">'
        return f"{start}<Vertices>{vertices}</Vertices></Region>"

    hole, island = shapely.box(20, 20, 80, 80), shapely.box(40, 40, 50, 50)
    layers = {
        "tumour": region(0, corners(LEFT))
        + region(0, corners(hole), 1)
        + region(1, corners(island)),
        "": region(2, [(200, 0), (400, 100)]),
    }
    text = "".join(
        f'<Annotation Id="{n}" Name="{name}"><Regions>{regions}</Regions></Annotation>'
        for n, (name, regions) in enumerate(layers.items(), 1)
    )
    scan.with_name("s1.xml").write_text(f"<Annotations>{text}</Annotations>", "utf-16")
    ellipse = pytest.approx(np.pi * 100 * 50, rel=1e-3)
    assert areas(scan) == [("tumour", 6400), ("tumour", 100), ("Layer 2", ellipse)]


@pytest.mark.parametrize("name", ["s1.zip", "s1_RoiSet.zip"])
def test_a_roi_set_of_imagej(scan, name):
    def boxed(kind, name, **more):
        return ImagejRoi(roitype=kind, name=name, left=200, top=0, right=400, bottom=100, **more)

    def path_of(polygon):
        first, *others = corners(polygon)
        return [0, *first, *(n for point in others for n in (1, *point)), 4]

    ring = np.array(path_of(shapely.box(0, 110, 80, 190)) + path_of(shapely.box(20, 130, 60, 170)))
    rois = [
        ImagejRoi.frompoints(corners(LEFT).astype(int), name="fat"),
        boxed(ROI_TYPE.RECT, "fat-1"),
        boxed(ROI_TYPE.OVAL, "0050-0300", group=2, version=228),
        boxed(
            ROI_TYPE.RECT,
            "grade-2",
            multi_coordinates=ring.astype(np.float32),
            shape_roi_size=len(ring),
        ),
    ]
    roiwrite(scan.with_name(name), rois)
    found = areas(scan.parent)
    assert [label for label, _ in found] == ["fat", "fat", "group 2", "grade-2"]
    oval = np.pi * 100 * 50
    assert [area for _, area in found] == pytest.approx([1e4, 2e4 - oval, oval, 4800], abs=400)


@pytest.mark.parametrize("suffix", [".xml", ".zip"])
def test_outlines_in_class_folders_are_pointed_out(tmp_path, suffix):
    (tmp_path / "tumour").mkdir()
    tifffile.imwrite(tmp_path / "tumour" / "s.tif", GREY)
    if suffix == ".xml":
        (tmp_path / "tumour" / "s.xml").write_text("<Annotations></Annotations>")
    else:
        roiwrite(tmp_path / "tumour" / "s.zip", [ImagejRoi.frompoints(corners(LEFT), name="a")])
    with pytest.warns(mv.MahavecWarning, match=rf"s\{suffix} are not used.*stem}}\{suffix}"):
        mv.load_images(tmp_path)


SQUARE = json.dumps(features([("a", LEFT)]))


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("s1.geojson", "", "is empty"),
        ("s1.geojson", "{", "is cut short, or is not JSON"),
        ("s1.geojson", "[1]", "is JSON, but not GeoJSON"),
        ("s1.geojson", '{"type": "Feature"}', "is JSON, but not GeoJSON"),
        ("s1.geojson", SQUARE.replace("[0.0, 100.0]", "[NaN, 100.0]"), "a vertex that is NaN"),
        ("s1.geojson", SQUARE.replace("[100.0, 0.0]", "[NaN, 0.0]"), "a vertex that is NaN"),
        ("s1.geojson", SQUARE.replace("[0.0, 100.0]", "[1e300, 100.0]"), "beyond any scan"),
        ("s1.json", '{"shapes": [], "imagePath": "s1"}', "is LabelMe's JSON"),
        ("s1.xml", "<annotation><object><bndbox/></object></annotation>", "is Pascal VOC's XML"),
        ("s1.xml", "<Annotations><Annotation>", "is cut short"),
        ("s1.roi", "Iout", "is no whole set of ImageJ's ROIs"),
        ("s1.qpdata", "\xac", "is QuPath's own data file.*Export objects as GeoJSON"),
        ("s1.ome.tif.ndpa", "<annotations/>", "is from Hamamatsu's NDP.view"),
        ("s1.geojson.gz", "\x1f", "is compressed"),
    ],
)
def test_a_file_that_cannot_be_used_is_named_for_what_it_is(scan, name, text, cause):
    scan.with_name(name).write_text(text)
    for options in ({}, {"annotations": name}):
        with pytest.raises(ValueError, match=f"{name} (has )?.*{cause}") as raised:
            mv.load_images(scan.parent, **options)
        assert "damaged" not in str(raised.value)


def test_an_archive_of_geojson_and_an_empty_collection_say_so(scan):
    with zipfile.ZipFile(scan.with_name("s1.zip"), "w") as archive:
        archive.writestr("s1.geojson", SQUARE)
    with pytest.raises(ValueError, match="unpack it"):
        mv.load_images(scan)
    scan.with_name("s1.zip").unlink()
    write_geojson(scan.with_name("s1.geojson"), [])
    with (
        pytest.warns(mv.MahavecWarning, match="holds no annotations"),
        pytest.raises(ValueError, match="no area with a class"),
    ):
        mv.load_images(scan)


@pytest.mark.parametrize(("name", "side"), [("s1_cells.png", 5), ("s1_cp_masks.png", 2)])
def test_a_mask_of_cells_is_no_label_image(scan, name, side):
    cells = np.zeros(GREY.shape, np.uint16)
    for number, (row, column) in enumerate(np.ndindex(side, side), 1):
        cells[40 * row : 40 * row + 30, 80 * column : 80 * column + 30] = number
    Image.fromarray(cells).save(scan.with_name(name))
    with pytest.raises(ValueError, match=f"numbers {side**2} objects, as Cellpose"):
        mv.load_images(scan, annotations=name)
