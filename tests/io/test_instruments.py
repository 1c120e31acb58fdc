"""The instruments' formats, each against its library's own array."""

import shutil
import struct
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile

import mahavec as mv
from mahavec.datasets.loading import find_images
from mahavec.datasets.table_cells import TableOptions
from mahavec.io.decoding import read_raster
from mahavec.io.formats import catalogue
from tests.instruments import dicom_sample
from tests.mosaics import write_zarr
from tests.synthetic import write_image

RNG = np.random.default_rng(0)
SAMPLES = {
    "CZI": "DAPI_GFP.czi",
    "ND2": "cluster.nd2",
    "LIF": "LeicaLASX_wavelength-sweep_example.lif",
    "DICOM": "CT_small.dcm",
    "MRC": "HAADFscan.mrc",
    "DM3": "test_STEM_image.dm3",
    "HEIC": "arrow.heic",
}


@pytest.fixture
def vendor(data):
    return data / "formats" / "vendor"


def scenes_of(path):
    return find_images([path]).images


def planes(values, axes):
    """Planes × height × width × channels, from an array whose axes have these letters."""
    order = np.argsort(["YXCS".find(axis) for axis in axes], kind="stable")
    sizes = dict(zip(axes, values.shape, strict=True))
    channels = sizes.get("C", 1) * sizes.get("S", 1)
    return values.transpose(order).reshape(-1, sizes["Y"], sizes["X"], channels)


def assert_reads_as(image, expected):
    for number in {0, len(expected) // 2, len(expected) - 1}:
        assert np.array_equal(np.atleast_3d(read_raster(image, number).values), expected[number])
    assert np.array_equal(np.atleast_3d(read_raster(image, "max").values), expected.max(axis=0))
    if len(expected) > 1:
        with pytest.raises(ValueError, match=f"a stack of {len(expected)} images"):
            read_raster(image)


def write_czi(path, scenes, pixel_size=0.25):
    """Each scene is planes × height × width × channels."""
    from pylibCZIrw import czi

    path.parent.mkdir(parents=True, exist_ok=True)
    with czi.create_czi(str(path)) as file:
        for number, scene in enumerate(scenes):
            for z, c in np.ndindex(len(scene), scene.shape[3]):
                values = np.ascontiguousarray(scene[z, ..., c : c + 1])
                file.write(values, (1000 * number, 0), {"Z": z, "C": c}, scene=number)
        file.write_metadata(scale_x=1e-6 * pixel_size, scale_y=1e-6 * pixel_size)
    return path


def test_czi_gives_what_was_written(tmp_path):
    written = RNG.integers(0, 4000, (2, 3, 40, 50, 2), np.uint16)
    path = write_czi(tmp_path / "a.czi", written)
    assert scenes_of(path) == [tmp_path / "a.czi#0", tmp_path / "a.czi#1"]
    for image, expected in zip(scenes_of(path), written, strict=True):
        assert_reads_as(image, expected)
    assert read_raster(f"{path}#1", 0).pixel_size == pytest.approx(0.25)
    for name in (path, f"{path}#2"):
        with pytest.raises(ValueError, match=r"holds 2 scenes. Put one of #0 to #1"):
            mv.read_image(name, stack="max")


def test_czi_in_colour_is_red_first(tmp_path):
    from pylibCZIrw import czi

    rgb = RNG.integers(0, 255, (20, 30, 3), np.uint8)
    with czi.create_czi(str(tmp_path / "a.czi")) as file:
        file.write(np.ascontiguousarray(rgb[..., ::-1]))
    found = read_raster(tmp_path / "a.czi")
    assert found.rgb
    assert np.array_equal(found.values, rgb)


@pytest.mark.parametrize("name", ["DAPI_GFP.czi", "S3_1Pos_2Mosaic_T1_Z1_CH1.czi"])
def test_czi_of_a_microscope(vendor, name):
    from pylibCZIrw import czi

    with czi.open_czi(str(vendor / name)) as file:
        scenes = list(file.scenes_bounding_rectangle) or [None]
        for image, scene in zip(scenes_of(vendor / name), scenes, strict=True):
            expected = [file.read(plane={"C": c}, scene=scene) for c in file.pixel_types]
            assert_reads_as(image, np.concatenate(expected, axis=2)[None])


def test_nd2(vendor):
    import nd2

    with nd2.ND2File(path := vendor / SAMPLES["ND2"]) as file:
        assert_reads_as(path, planes(file.asarray(), list(file.sizes)))
        found = read_raster(path, 0)
        assert found.pixel_size == pytest.approx(file.voxel_size().x)
        assert found.white == 2**file.attributes.bitsPerComponentSignificant - 1


def test_lif(vendor):
    import liffile

    with liffile.LifFile(path := vendor / SAMPLES["LIF"]) as file:
        for name, image in zip(scenes_of(path), file.images, strict=True):
            assert_reads_as(name, planes(image.asarray(), image.dims))
            step = np.diff(image.coords["X"])[0]
            assert read_raster(name, 0).pixel_size == pytest.approx(1e6 * step)


def test_dicom_that_poses_as_tiff(vendor):
    import pydicom

    expected = pydicom.dcmread(path := vendor / SAMPLES["DICOM"])
    assert_reads_as(path, expected.pixel_array[None, ..., None] + int(expected.RescaleIntercept))
    assert read_raster(path).pixel_size == pytest.approx(1000 * expected.PixelSpacing[1])


@pytest.mark.parametrize(
    "name", ["SC_rgb_rle_2frame.dcm", "MR_small_bigendian.dcm", "SC_ybr_full_422_uncompressed.dcm"]
)
def test_dicom_of_other_kinds(name):
    import pydicom

    file = pydicom.dcmread(path := dicom_sample(name))
    shape = (-1, file.Rows, file.Columns, file.SamplesPerPixel)
    assert_reads_as(path, file.pixel_array.reshape(shape))


def test_dicom_shows_its_palette_and_its_inverted_scale(tmp_path):
    import pydicom

    file = pydicom.dcmread(path := dicom_sample("examples_palette.dcm"))
    expected = pydicom.pixels.apply_color_lut(file.pixel_array, file)
    assert np.array_equal(read_raster(path).values, expected)
    file = pydicom.dcmread(path := dicom_sample("MR_small.dcm"))
    file.PhotometricInterpretation = "MONOCHROME1"
    file.save_as(tmp_path / "IM0001")
    assert scenes_of(tmp_path) == [tmp_path / "IM0001"]
    assert np.array_equal(read_raster(tmp_path / "IM0001").values, -1 - read_raster(path).values)


def test_dicom_without_pixels():
    with pytest.raises(ValueError, match="holds no image"):
        mv.read_image(dicom_sample("rtplan.dcm"))


def test_mrc(vendor, tmp_path):
    import mrcfile

    with mrcfile.open(path := vendor / SAMPLES["MRC"]) as file:
        assert_reads_as(path, file.data.reshape(1, 16, 16, 1)[:, ::-1])
        assert read_raster(path).pixel_size == pytest.approx(1e-4 * file.voxel_size.x)
    volume = RNG.normal(size=(4, 20, 30)).astype(">f4")
    mrcfile.write(tmp_path / "a.mrc", volume, voxel_size=5)
    assert_reads_as(tmp_path / "a.mrc", volume[:, ::-1, :, None])
    mrcfile.write(tmp_path / "b.mrc", volume.astype(np.complex64))
    with pytest.raises(ValueError, match="complex numbers"):
        mv.read_image(tmp_path / "b.mrc", stack=0)


def write_dm4(path, values, nanometres):
    """The least that Gatan's layout needs for one image of 16 bits."""

    def entry(kind, name, body):
        return struct.pack(f">BH{len(name)}sQ", kind, len(name), name.encode(), len(body)) + body

    def group(name, *entries):
        return entry(20, name, struct.pack(">BBQ", 0, 1, len(entries)) + b"".join(entries))

    def tag(name, array, code):
        info = [code] if array.ndim == 0 else [20, code, array.size]
        head = b"%%%%" + struct.pack(f">{len(info) + 1}Q", len(info), *info)
        return entry(21, name, head + array.tobytes())

    unit = np.frombuffer("nm".encode("utf-16-le"), "<u2")
    scale = (tag("Origin", np.array(0, "<f4"), 6), tag("Scale", np.array(nanometres, "<f4"), 6))
    axes = [group("", *scale, tag("Units", unit, 4)) for _ in values.shape]
    image = group(
        "ImageData",
        group("Calibrations", group("Dimension", *axes)),
        tag("Data", values.astype("<u2"), 4),
        tag("DataType", np.array(10, "<u4"), 5),
        group("Dimensions", *(tag("", np.array(n, "<u4"), 5) for n in values.shape[::-1])),
    )
    root = struct.pack(">BBQ", 1, 0, 1) + group("ImageList", group("", image))
    path.write_bytes(struct.pack(">IQI", 4, len(root), 1) + root + bytes(8))


def test_dm3_and_dm4(vendor, tmp_path):
    from ncempy.io import dm

    write_dm4(made := tmp_path / "a.dm4", stack := RNG.integers(0, 60000, (3, 20, 30)), 2.5)
    assert_reads_as(made, stack[..., None])
    for path in (vendor / SAMPLES["DM3"], made):
        expected = dm.dmReader(path, on_memory=False)
        assert_reads_as(path, expected["data"].reshape(-1, *expected["data"].shape[-2:], 1))
        assert expected["pixelUnit"][-1] == "nm"
        assert read_raster(path, 0).pixel_size == pytest.approx(expected["pixelSize"][-1] / 1000)


def test_heic(vendor):
    import pi_heif

    expected = np.asarray(pi_heif.open_heif(path := vendor / SAMPLES["HEIC"]).to_pillow())
    found = read_raster(path)
    assert found.rgb
    assert np.array_equal(found.values, expected)


@pytest.mark.parametrize("version", ["0.4", "0.5"])
def test_ome_zarr(tmp_path, version):
    values = RNG.integers(0, 4000, (2, 3, 2, 70, 90), np.uint16)
    levels = [values, values[..., ::2, ::2]]
    path = write_zarr(tmp_path / "oak" / "a.ome.zarr", levels, "tczyx", 0.3, version)
    assert_reads_as(path, planes(values, "TCZYX"))
    assert read_raster(path, 0).pixel_size == pytest.approx(0.3)
    assert mv.load_images(tmp_path).images.tolist() == scenes_of(path) == [path]


def test_the_fields_of_a_zarr_plate_are_scenes(tmp_path):
    import zarr

    plate, fields = tmp_path / "plate.zarr", RNG.integers(0, 255, (3, 20, 20), np.uint8)
    for well, field in zip(("A/2", "A/10", "B/1"), fields, strict=True):
        zarr.open_group(plate, mode="a", zarr_format=2).require_group(well)
        write_zarr(plate / well / "0", [field], "yx")
    assert np.array_equal([read_raster(name).values for name in scenes_of(plate)], fields)
    write_zarr(plate / "B/1/1", [fields[0]], "yx")  # The microscope is still at work.
    assert np.array_equal(read_raster(scenes_of(plate)[3]).values, fields[0])
    zarr.save_array(tmp_path / "plain.zarr", fields)
    with pytest.raises(ValueError, match="without OME's multiscales"):
        mv.read_image(tmp_path / "plain.zarr")


def test_a_number_chooses_an_image_of_a_tiff(tmp_path):
    fields = RNG.integers(0, 255, (2, 20, 30), np.uint8)
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as tiff:
        for field in fields:
            tiff.write(field)
    assert np.array_equal(read_raster(tmp_path / "a.ome.tif#1").values, fields[1])
    write_image(own_name := tmp_path / "b.png", fields[0] / 255).rename(f"{own_name}#1")
    assert np.array_equal(read_raster(f"{own_name}#1").values, fields[0])


@pytest.mark.parametrize("kind", ["ND2", "DICOM", "MRC", "DM3", "HEIC", "CZI"])
def test_the_content_tells_the_format(vendor, tmp_path, kind):
    expected = read_raster(path := vendor / SAMPLES[kind], 0).values
    shutil.copy(path, renamed := tmp_path / f"a{path.suffix.upper()}")
    for form in (renamed, path.read_bytes()):
        assert np.array_equal(read_raster(form, 0).values, expected)


@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
@pytest.mark.parametrize("kind", SAMPLES)
def test_a_damaged_file_names_its_format(vendor, tmp_path, kind):
    (path := tmp_path / SAMPLES[kind]).write_bytes((vendor / SAMPLES[kind]).read_bytes()[:300])
    with pytest.raises(ValueError, match=f"a kind of {kind} that|holds no image") as raised:
        mv.read_image(path, stack=0)
    assert str(path) in str(raised.value)


@pytest.mark.parametrize("kind", SAMPLES)
def test_without_the_extra_the_remedy_is_named(vendor, tmp_path, monkeypatch, kind):
    format_ = next(each for each in catalogue.FORMATS if each.name == kind)
    for name in [name for name in sys.modules if name.partition(".")[0] == format_.library]:
        monkeypatch.setitem(sys.modules, name, None)
    monkeypatch.setitem(sys.modules, format_.library, None)
    monkeypatch.delitem(sys.modules, f"mahavec.io.formats.{format_.reader}", raising=False)
    monkeypatch.setattr(catalogue, "_is_installed", lambda library: False)
    with pytest.raises(ValueError, match=rf"(?s)format {kind}.*pip install '.\[formats\]'"):
        mv.read_image(vendor / SAMPLES[kind])
    write_image(tmp_path / "oak" / "b.png", np.eye(8))
    shutil.copy(vendor / SAMPLES[kind], tmp_path / "oak")
    with pytest.warns(mv.MahavecWarning, match=rf"1 image in {kind} left out.*\[formats\]"):
        assert len(mv.load_images(tmp_path)) == 1


def test_the_scenes_of_a_file_are_one_group(tmp_path):
    for name in ("oak/a.czi", "oak/b.czi", "ash/c.czi"):
        write_czi(tmp_path / name, RNG.integers(0, 255, (2, 1, 20, 20, 1), np.uint8))
    data = mv.load_images(tmp_path)
    assert [Path(group).name for group in data.groups] == [f"{name}.czi" for name in "ccaabb"]
    assert data.has_groups
    (tmp_path / "labels.csv").write_text("image,label\noak/a,oak\nash/c.czi#1,ash\n")
    data = mv.load_images(tmp_path / "labels.csv")
    assert [image.name for image in data.images] == ["a.czi#0", "a.czi#1", "c.czi#1"]
    assert len(set(data.groups)) == 2


@pytest.mark.parametrize(
    "export",
    [
        "well 3.tif",
        "well 3.ome.tif",
        "well 3.czi.png",
        "well 3_c1.tif",
        "MAX_well 3.tif",
        "well 3_Series001_ch00.tif",
        "well 3-Image Export-01/well 3-Image Export-01_c1+2.tif",
        "export/well 3.jpg",
    ],
)
def test_a_raw_file_beside_its_export_counts_once(tmp_path, export):
    write_czi(tmp_path / "oak" / "well 3.czi", np.ones((1, 1, 20, 20, 1), np.uint8))
    write_image(tmp_path / "oak" / export, np.eye(20))
    with pytest.warns(mv.MahavecWarning, match=r"1 raw file left out.*well 3.czi"):
        assert mv.load_images(tmp_path).images.tolist() == [tmp_path / "oak" / export]


def test_the_raw_file_is_used_unless_its_exports_show_all_of_it(tmp_path):
    write_czi(tmp_path / "a" / "plate.czi", np.ones((3, 1, 20, 20, 1), np.uint8))
    write_czi(tmp_path / "b" / "slide.czi", np.ones((1, 1, 200, 200, 1), np.uint8))
    for name in ("a/plate_s3c1.tif", "a/plate_s3c2.tif", "a/plate_s3c3.tif", "b/slide.jpg"):
        write_image(tmp_path / name, np.eye(20))
    with pytest.warns(mv.MahavecWarning, match=r"4 exports left out.*slide.jpg \(slide.czi\)"):
        names = [image.name for image in mv.load_images(tmp_path).images]
    assert names == ["plate.czi#0", "plate.czi#1", "plate.czi#2", "slide.czi"]
    (tmp_path / "table.csv").write_text("image,label\nb/slide,b\n")
    assert mv.load_images(tmp_path / "table.csv").images[0].name == "slide.czi"
    for name in ("a/plate_s1c1.tif", "a/plate_s2c1.tif"):
        write_image(tmp_path / name, np.eye(20))
    with pytest.warns(mv.MahavecWarning, match=r"1 raw file left out.*plate.czi"):
        find_images([tmp_path / "a"], TableOptions(channel_pattern="none"))


def test_names_that_only_begin_alike_are_no_export(tmp_path):
    write_czi(tmp_path / "oak" / "well 3.czi", np.ones((1, 1, 20, 20, 1), np.uint8))
    for name in ("oak/well 31.tif", "oak/well 3_2.tif", "ash/well 3.tif"):
        write_image(tmp_path / name, np.eye(20))
    assert len(mv.load_images(tmp_path)) == 4


def test_a_model_learns_the_depth_and_the_scale_of_an_instrument(tmp_path):
    for n in range(8):
        values = RNG.normal(2000, 30 + 400 * (n % 2), (1, 2, 48, 48, 2)).astype(np.uint16)
        write_czi(tmp_path / "set" / "ab"[n % 2] / f"{n}.czi", values)
    data = mv.load_images(tmp_path / "set")
    model = mv.ImageClassifier("fast", stack="max", channels=[1], calibrate=False, random_state=0)
    assert model.fit(data.images, data.labels).score(data.images, data.labels) == 1
    other = write_czi(tmp_path / "other.czi", values, pixel_size=0.5)
    with pytest.warns(mv.MahavecWarning, match=r"than the training's 0.25 µm|judged in tiles"):
        model.predict([other])
