"""Objects from masks, outlines and tables, and what is said of those that do not fit."""

import json
import os

import numpy as np
import pytest
import shapely
import tifffile
from PIL import Image
from roifile import ImagejRoi, roiwrite
from skimage.measure import regionprops

import mahavec as mv
from mahavec.datasets.object_files import read_objects
from tests.plates import CLASSES, field, write_field, write_labels, write_plate

MASKS = "{stem}_cp_masks.png"


def saved(path, mask):
    Image.fromarray(mask).save(path) if path.suffix != ".tif" else tifffile.imwrite(path, mask)
    return path


@pytest.fixture(scope="module")
def mask():
    return field(np.random.default_rng(0), CLASSES * 6)[1]


@pytest.fixture
def plate(tmp_path):
    truth = write_plate(tmp_path / "fields", {"none": 0.5}, n_wells=2, n_fields=2, n_cells=6)
    return write_labels(tmp_path / "fields/labels.csv", truth)


def test_a_label_image_gives_what_scikit_image_finds(mask, tmp_path):
    numbers = mask.astype(np.int32) * 70_000
    found, expected = read_objects(saved(tmp_path / "a.tif", numbers)), regionprops(mask)
    assert list(found.ids) == [str(70_000 * each.label) for each in expected]
    assert found.centres == pytest.approx(np.array([e.centroid[::-1] for e in expected]), abs=0.06)
    assert all(np.array_equal(found.mask(n), each.image) for n, each in enumerate(expected))


@pytest.mark.parametrize("form", ["binary", "one bit", "colours"])
def test_connected_parts_are_the_objects_of_a_mask_without_numbers(mask, tmp_path, form):
    colours = np.array([(0, 0, 0), *[(255, 0, 0), (0, 90, 9)] * 6], np.uint8)
    values = {"binary": np.uint8(255) * (mask > 0), "one bit": mask > 0, "colours": colours[mask]}
    found = read_objects(saved(tmp_path / "a.png", values[form]))
    expected = read_objects(saved(tmp_path / "b.png", mask))
    assert sorted(found.boxes.tolist()) == sorted(expected.boxes.tolist())


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("a.png", lambda m: np.where(m, m % 2 + 1, 0).astype("u1"), "seem to be classes"),
        ("a.png", lambda m: np.uint8(255) * (m == 0), "Invert the mask"),
        ("a.tif", lambda m: (m / 13).astype("f"), "has fractions"),
        ("a.jpg", lambda m: m.astype("u1"), "Save it as PNG or TIFF"),
    ],
)
def test_what_is_no_mask_of_objects_is_refused(mask, tmp_path, name, change, message):
    with pytest.raises(ValueError, match=message):
        read_objects(saved(tmp_path / name, change(mask)))


def test_qupaths_cells_and_imagejs_rois_bring_their_classes(tmp_path):
    write_field(tmp_path / "a.png", np.random.default_rng(0), CLASSES * 3)
    squares = {"smooth": shapely.box(2, 3, 12, 9), "spotted": shapely.box(40, 4, 45, 20)}

    def feature(shape, kind, name):
        properties = {"objectType": kind, "classification": {"name": name}}
        return {"type": "Feature", "geometry": shape.__geo_interface__, "properties": properties}

    features = [feature(shapely.box(0, 0, 99, 25), "annotation", "Tumor")]
    features += [feature(shape, "cell", name) for name, shape in squares.items()]
    (tmp_path / "a.geojson").write_text(json.dumps(features))
    corners = {name: shapely.get_coordinates(shape)[:4] for name, shape in squares.items()}
    rois = [ImagejRoi.frompoints(own.astype(int), name=name) for name, own in corners.items()]
    roiwrite(tmp_path / "a.zip", rois)
    for pattern in ("{stem}.geojson", "{stem}.zip"):
        data = mv.load_images(tmp_path / "a.png", objects=pattern)
        assert data.labels.tolist() == list(squares)
        found = [(each.box, each.area) for each in data.images]
        assert found == [((2, 3, 10, 6), 60), ((40, 4, 5, 16), 80)]
        assert [each.outline().area for each in data.images] == [60, 80]


def test_a_table_names_objects_and_their_wells_are_the_groups(plate):
    data = mv.load_images(plate.parent, objects=MASKS)
    assert (len(data), sorted(set(data.groups))) == (24, ["B02", "B03"])
    assert str(data.images[7]) == f"{plate.parent / 'B02_s2.png'}, object 2"
    assert "object" not in data.metadata
    with pytest.raises(ValueError, match="has rows for the objects in each image"):
        mv.load_images(plate.parent)


def test_a_field_is_one_group_whatever_the_columns_say(tmp_path):
    rng, rows = np.random.default_rng(0), ["image;Object ID;specimen;label"]
    for name in "abc":
        write_field(tmp_path / f"{name}.png", rng, CLASSES * 2)
        rows += [f"{name}.png;{n}.0;{name}{n};{CLASSES[n % 2]}" for n in range(1, 5)]
    (tmp_path / "t.csv").write_text("\n".join(rows))
    groups = mv.load_images(tmp_path / "t.csv", objects=MASKS).groups.reshape(3, 4)
    assert (len(set(groups[:, 0])), (groups == groups[:, :1]).all()) == (3, True)


def test_each_object_takes_the_class_folder_of_its_field(tmp_path):
    rng = np.random.default_rng(0)
    for name in CLASSES:
        write_field(tmp_path / name / "a.png", rng, [name] * 5)
    data = mv.load_images(tmp_path, objects=MASKS)
    assert data.labels.tolist() == np.repeat(CLASSES, 5).tolist()


@pytest.mark.parametrize(
    ("header", "row", "centre"),
    [
        ("x,y", "12.125,30", (12.125, 30)),
        ("Location_Center_X,Location_Center_Y", '"12,5",30', (12.5, 30)),
        ("BX,BY,Width,Height", "10,20,5,11", (12, 25)),
    ],
)
def test_points_and_boxes_and_rows_without_a_label(tmp_path, header, row, centre):
    write_field(tmp_path / "a.png", np.random.default_rng(0), CLASSES * 6)
    other = ",".join(["140"] * len(header.split(",")))
    (tmp_path / "t.csv").write_text(f"image,{header},label\na.png,{row},x\na.png,{other},")
    (found,) = mv.load_images(tmp_path / "t.csv", objects="table").images
    assert (found.centre, len(found.among)) == (centre, 2)


def test_labels_are_checked_against_a_mask_that_has_changed(tmp_path):
    centres = write_field(tmp_path / "a.png", np.random.default_rng(0), CLASSES * 3)
    rows = [f"a.png,{x},{y},{CLASSES[n % 2]},{n + 1}" for n, (x, y) in enumerate(centres)]
    (table := tmp_path / "t.csv").write_text("\n".join(["image,x,y,label,object", *rows]))
    before = [each.box for each in mv.load_images(table, objects=MASKS).images]
    numbers = np.array(Image.open(file := tmp_path / "a_cp_masks.png"))
    saved(file, np.where(numbers, 7 - numbers, 0).astype("u1"))
    with pytest.raises(ValueError, match=r"6 rows .* do not fit(.|\n)*delete the column object"):
        mv.load_images(table, objects=MASKS)
    table.write_text("\n".join(["image,x,y,label", *(row[:-2] for row in rows)]))
    assert [each.box for each in mv.load_images(table, objects=MASKS).images] == before
    write_labels(table, {("a.png", 1): "x", ("a.png", 2): "y"})
    os.utime(table, (0, 0))
    with pytest.warns(mv.MahavecWarning, match="1 mask newer than"):
        mv.load_images(table, objects=MASKS)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("size", r"is 20×10, and .*B02_s1.png is 176×26. Segment the image at its own size"),
        ("missing", "B02_s1.png has no mask .* Add it, or correct `objects`"),
        ("gone", "has no object 6.\n.* put the earlier one back"),
        ("twice", "have two labels"),
    ],
)
def test_each_fault_has_its_remedy(plate, fault, message):
    file = plate.with_name("B02_s1_cp_masks.png")
    if fault == "size":
        saved(
            file,
            np.arange(200, dtype="u1").reshape(10, 20)
            % 20
            // 3
            * (np.arange(10) < 5)[:, None].astype("u1"),
        )
    elif fault == "missing":
        file.unlink()
    elif fault == "gone":
        saved(file, np.array(Image.open(file)) % 6)
    else:
        plate.write_text(f"{plate.read_text()}\nB02_s1.png,1,other")
    with pytest.raises((ValueError, FileNotFoundError), match=message):  # noqa: PT012
        data = mv.load_images(plate, objects=MASKS)
        mv.ImageClassifier("EucBoVW").fit(data.images, data.labels)


def test_a_point_outside_its_image_is_named(plate):
    plate.write_text("image,x,y,label\nB02_s1.png,9,9,a\nB02_s1.png,9,90,b")
    data = mv.load_images(plate, objects="table")
    with pytest.raises(ValueError, match=r"at 9, 90 lies outside its image, which is 176×26"):
        mv.ImageClassifier("EucBoVW").fit(data.images, data.labels)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("x,y,w,h\n{0},5,5,9,9", "corner or their centre"),
        ("x,y\n{0},0.1,0.5\n{0},0.3,0.9", "within one pixel"),
    ],
)
def test_places_that_are_in_doubt_are_refused(plate, table, message):
    plate.write_text("label,image," + table.format("a,B02_s1.png"))
    with pytest.raises(ValueError, match=message):
        mv.load_images(plate, objects="table")


def test_the_wells_of_two_plates_are_not_the_same(tmp_path):
    for name in CLASSES:
        write_plate(tmp_path / "set" / name, {"": 0}, n_wells=2, n_fields=2, n_cells=2)
    (tmp_path / "set/plate.csv").unlink()
    assert len(set(mv.load_images(tmp_path / "set", objects=MASKS).groups)) == 4
