"""Files whose libraries alone would give other colours, rows, levels or scales than Fiji shows."""

import struct

import imagecodecs
import mrcfile
import numpy as np
import openslide
import pydicom
import pytest
import tifffile
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import mahavec as mv
from mahavec.datasets.loading import find_images
from mahavec.io import slides
from mahavec.io.decoding import read_raster
from mahavec.preprocessing.preprocessor import Preprocessor
from tests.instruments import dicom_sample, write_czi_tiles, write_dicom, write_fei, write_nd2
from tests.mosaics import write_zarr

RNG = np.random.default_rng(0)
GREY, RGB = RNG.integers(0, 256, (48, 64), np.uint8), RNG.integers(0, 256, (48, 64, 3), np.uint8)
DEEP = RNG.integers(1100, 4000, (48, 64), np.uint16)


@pytest.fixture
def vendor(data):
    return data / "formats" / "vendor"


def test_nd2_in_colour_is_red_first(tmp_path):
    found = read_raster(write_nd2(tmp_path / "a.nd2", RGB))
    assert found.rgb
    assert_array_equal(found.values, RGB)


def test_mrc_has_its_first_row_at_the_bottom(tmp_path):
    mrcfile.write(tmp_path / "a.mrc", DEEP)
    assert_array_equal(read_raster(tmp_path / "a.mrc").values, DEEP[::-1])


@pytest.mark.parametrize(
    ("kind", "extremes", "imod_flags", "version"),
    [
        (np.uint8, (0, 255), 0, 0),
        (np.uint8, (0, -1), 0, 20140),
        (np.uint8, (0, -1), None, 0),
        (np.int8, (0, -1), 1, 0),
        (np.int8, (0, -1), None, 20140),
        (np.int8, (-128, 127), None, 0),
        (np.uint16, (0, 60_000), None, 0),
        (np.int16, (0, -1), None, 0),
    ],
)
def test_the_header_of_mrc_tells_signed_from_unsigned(
    tmp_path, kind, extremes, imod_flags, version
):
    values = RNG.integers(np.iinfo(kind).min, np.iinfo(kind).max, (20, 30), kind)
    mrcfile.write(path := tmp_path / "a.mrc", values.view(f"i{values.itemsize}"))
    content = bytearray(path.read_bytes())
    struct.pack_into("<2f", content, 76, *extremes)
    struct.pack_into("<i", content, 108, version)
    if imod_flags is not None:
        struct.pack_into("<4si", content, 152, b"IMOD", imod_flags)
    path.write_bytes(content)
    assert_array_equal(read_raster(path).values, values[::-1])


def test_a_gap_in_a_mosaic_leaves_its_brightness(tmp_path):
    tile = np.dstack([DEEP] * 3)
    path = write_czi_tiles(tmp_path / "a.czi", [(tile, (0, 0), {}), (tile, (64, 20), {})], bits=12)
    pixels = mv.read_image(path)
    assert_allclose(pixels[:48, :64], tile / 4095, atol=1e-6)
    assert (pixels[48:, :64] == 1).all()


def test_the_axes_of_czi_may_start_anywhere(tmp_path):
    tiles = [(GREY // z + c, (0, 0), {"Z": z, "C": c, "T": 2}) for z in (3, 4) for c in (1, 2)]
    path = write_czi_tiles(tmp_path / "a.czi", tiles)
    assert_array_equal(read_raster(path, 1).values, np.dstack([GREY // 4 + 1, GREY // 4 + 2]))


@pytest.mark.parametrize("axis", ["Z", "S"])
def test_a_file_has_one_white_though_some_planes_exceed_its_depth(tmp_path, monkeypatch, axis):
    tiles = [(gain * DEEP, (0, 0), {axis: n}) for n, gain in enumerate((1, 1, 5))]
    path = write_czi_tiles(tmp_path / "a.czi", tiles, bits=14)
    ways = [(path, n) if axis == "Z" else (f"{path}#{n}", None) for n in range(3)]
    for (image, stack), (values, *_) in zip(ways, tiles, strict=True):
        assert_allclose(mv.read_image(image, stack=stack), values / 65535, atol=1e-6)
    assert read_raster(ways[0][0], "max").white == 65535
    monkeypatch.setattr(slides, "WHOLE_BYTES", 0)
    assert slides.open_file(*ways[0]).white == 65535
    assert read_raster(write_czi_tiles(tmp_path / "b.czi", tiles[:1], bits=14)).white == 2**14 - 1


def seen_by_a_model(path):
    reading = Preprocessor(whites={"integer": 4095.0, "float": 4095.0})
    return reading.some_pixels(path)


@pytest.mark.parametrize(
    ("stored", "options"),
    [
        (DEEP - 1024, {"bits": 12, "RescaleIntercept": 1024}),
        (4095 - DEEP, {"bits": 12, "RescaleIntercept": 4095, "RescaleSlope": -1}),
        (2 * DEEP, {"bits": 13, "RescaleIntercept": 0, "RescaleSlope": 0.5}),
        (4095 - DEEP, {"bits": 12, "colours": "MONOCHROME1"}),
        (4095 - DEEP, {"colours": "MONOCHROME1"}),
    ],
)
def test_one_picture_in_dicom_gives_one_result(tmp_path, stored, options):
    path = write_dicom(tmp_path / "a.dcm", stored, **options)
    assert_array_equal(read_raster(path).values, DEEP)
    assert_allclose(seen_by_a_model(path), DEEP / 4095, atol=1e-6)
    plain = write_dicom(tmp_path / "b.dcm", DEEP, bits=options.get("bits"))
    assert_array_equal(mv.read_image(path), mv.read_image(plain))


@pytest.mark.parametrize("bits", [12, 16])
def test_hounsfield_units_read_alike_signed_or_shifted(tmp_path, bits):
    units = (DEEP // 2).astype(np.int16) - 1024
    signed = write_dicom(tmp_path / "a.dcm", units, bits=bits)
    shifted = write_dicom(tmp_path / "b.dcm", DEEP // 2, bits=bits, RescaleIntercept=-1024)
    assert_array_equal(mv.read_image(signed), mv.read_image(shifted))
    assert_array_equal(seen_by_a_model(signed), seen_by_a_model(shifted))


def test_each_frame_of_enhanced_dicom_has_its_own_rescaling(tmp_path):
    def group(intercept):
        (rescaling := pydicom.Dataset()).update({"RescaleSlope": 1, "RescaleIntercept": intercept})
        (item := pydicom.Dataset()).PixelValueTransformationSequence = [rescaling]
        return item

    groups = {"PerFrameFunctionalGroupsSequence": [group(0), group(1000)]}
    path = write_dicom(tmp_path / "a.dcm", np.stack([DEEP, DEEP - 1000]), **groups)
    assert_array_equal(read_raster(path, "min").values, DEEP)


@pytest.mark.parametrize(
    ("compressed", "plain"),
    [
        ("MR_small_jpeg_ls_lossless.dcm", "MR_small.dcm"),
        ("SC_rgb_jpeg_gdcm.dcm", "SC_rgb_rle.dcm"),
    ],
)
def test_lossless_jpeg_in_dicom_of_other_programs(compressed, plain):
    expected = pydicom.dcmread(dicom_sample(plain)).pixel_array
    assert_array_equal(read_raster(dicom_sample(compressed)).values, expected)


@pytest.mark.parametrize(
    ("syntax", "encode", "error"),
    [
        (pydicom.uid.JPEGLosslessSV1, imagecodecs.ljpeg_encode, 0),
        (pydicom.uid.JPEGExtended12Bit, lambda values: imagecodecs.jpeg8_encode(values, 100), 3),
    ],
)
def test_jpeg_of_12_bits_in_dicom(tmp_path, syntax, encode, error):
    data = pydicom.dcmread(path := write_dicom(tmp_path / "a.dcm", DEEP, bits=12))
    data.file_meta.TransferSyntaxUID = syntax
    data.add_new("PixelData", "OB", pydicom.encaps.encapsulate([bytes(encode(DEEP))]))
    data.save_as(path)
    assert_allclose(read_raster(path).values, DEEP, atol=error)


def test_a_folder_has_siemens_files_and_no_labels_of_slides(tmp_path):
    write_dicom(tmp_path / "1.IMA", DEEP)
    write_dicom(tmp_path / "2.dcm", RGB, "RGB", ImageType=["ORIGINAL", "PRIMARY", "LABEL", "NONE"])
    store = zarr.open_group(tmp_path / "3.zarr", mode="w", zarr_format=2)
    for number, name in enumerate(["macro image", "scan", "label image"]):
        write_zarr(tmp_path / "3.zarr" / str(number), [GREY + number], "yx")
        (image,) = store[str(number)].attrs["multiscales"]
        store[str(number)].attrs["multiscales"] = [image | {"name": name}]
    with pytest.warns(mv.MahavecWarning, match=r"slide's label or overview left out.*2.dcm"):
        assert [each.name for each in find_images([tmp_path]).images] == ["1.IMA", "3.zarr"]
    assert_array_equal(read_raster(tmp_path / "3.zarr").values, GREY + 1)
    assert_array_equal(read_raster(tmp_path / "3.zarr#2").values, GREY + 2)


@pytest.mark.parametrize(
    "name",
    ["arrow.heic", "cluster.nd2", "CT_small.dcm", "DAPI_GFP.czi", "test_STEM_image.dm3"],
)
@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
def test_half_a_file_is_damaged(vendor, tmp_path, name):
    content = (vendor / name).read_bytes()
    (tmp_path / name).write_bytes(content[: len(content) // 2])
    with pytest.raises(ValueError, match="it is damaged"):
        mv.read_image(tmp_path / name, stack="max")


def spacing(path):
    found = read_raster(path)
    return found.pixel_size, found.aspect


@pytest.mark.parametrize(("text", "size"), [("0,4990", 0.499), ("0.2527", 0.2527), ("0", None)])
def test_aperio_may_write_a_decimal_comma(tmp_path, text, size):
    header = f"Aperio Image Library v12\r\n64x48|AppMag = 20|MPP = {text}|Left = 2,5"
    tifffile.imwrite(tmp_path / "a.svs", RGB, tile=(16, 16), metadata=None, description=header)
    assert spacing(tmp_path / "a.svs") == (size, 1)


def test_philips_has_the_scale_that_openslide_gives(tmp_path):
    def attribute(name, content):
        return f'<Attribute Name="{name}">{content}</Attribute>'

    def listed(kind, *contents):
        objects = (f'<DataObject ObjectType="{kind}">{each}</DataObject>' for each in contents)
        return f"<Array>{''.join(objects)}</Array>"

    levels = [attribute("DICOM_PIXEL_SPACING", f'"{n * 3e-4}" "{n * 2.5e-4}"') for n in (1, 2)]
    scan = attribute("PIM_DP_IMAGE_TYPE", "WSI") + levels[0]
    scan += attribute(
        "PIIM_PIXEL_DATA_REPRESENTATION_SEQUENCE", listed("PixelDataRepresentation", *levels)
    )
    scans = attribute("PIM_DP_SCANNED_IMAGES", listed("DPScannedImage", scan))
    xml = f'<?xml version="1.0" ?><DataObject ObjectType="DPUfsImport">{scans}</DataObject>'
    options = {"tile": (16, 16), "metadata": None, "software": "Philips DP v1.0"}
    with tifffile.TiffWriter(path := tmp_path / "a.tiff") as tiff:
        tiff.write(RGB, description=xml, **options)
        tiff.write(RGB[::2, ::2], subfiletype=1, **options)
    with openslide.OpenSlide(path) as slide:
        width, height = (float(slide.properties[f"openslide.mpp-{axis}"]) for axis in "xy")
    assert spacing(path) == pytest.approx((width, height / width))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"imagej": True, "resolution": (300, 300), "metadata": {"unit": "inch"}}, (None, 1)),
        ({"ome": True, "metadata": {"PhysicalSizeX": 25_400 / 72}}, (None, 1)),
        ({"ome": True, "metadata": {"PhysicalSizeX": "inf"}}, (None, 1)),
        ({"ome": True, "metadata": {"PhysicalSizeX": 0.5, "PhysicalSizeY": 1}}, (0.5, 2)),
        ({"imagej": True, "resolution": (2, 4), "metadata": {"unit": "um"}}, (0.5, 0.5)),
        ({"resolution": (2e4, 1e4), "resolutionunit": "centimeter"}, (0.5, 2)),
        ({"resolution": (50_800, 25_400), "extratags": [(274, "H", 1, 6, True)]}, (1, 0.5)),
    ],
)
def test_a_tiffs_scale_is_right_or_absent(tmp_path, options, expected):
    tifffile.imwrite(tmp_path / "a.tif", GREY, **options)
    assert spacing(tmp_path / "a.tif") == pytest.approx(expected)


def test_other_formats_have_oblong_pixels_or_no_scale(tmp_path):
    assert spacing(write_dicom(tmp_path / "a.dcm", GREY, PixelSpacing=[0.2, 0.1])) == (100, 2)
    mrcfile.write(tmp_path / "a.mrc", DEEP, voxel_size=(2, 4, 1))
    assert spacing(tmp_path / "a.mrc") == pytest.approx((2e-4, 2))
    mrcfile.write(tmp_path / "b.mrc", DEEP, voxel_size=1)
    assert spacing(tmp_path / "b.mrc") == (None, 1)


def test_qptiff_has_named_channels(tmp_path):
    options = {"tile": (16, 16), "metadata": None, "software": "PerkinElmer-QPI"}
    root = "PerkinElmer-QPI-ImageDescription"
    with tifffile.TiffWriter(tmp_path / "a.qptiff") as tiff:
        for number, name in enumerate(["DAPI", "Opal 520"]):
            text = f"<{root}><Name>{name}</Name></{root}>"
            tiff.write(RGB[..., number], description=text, resolution=(50_800,) * 2, **options)
        tiff.write(RGB[::4, ::4], metadata=None)
    (image,) = find_images([tmp_path]).images
    found = read_raster(image)
    assert_array_equal(found.values, RGB[..., :2])
    assert (found.channel_names, found.pixel_size) == (("DAPI", "Opal 520"), 0.5)


def test_a_declared_data_bar_is_cut_off(tmp_path):
    assert_array_equal(read_raster(write_fei(tmp_path / "a.tif", GREY, bar=6)).values, GREY)
    assert_array_equal(read_raster(write_fei(tmp_path / "b.tif", GREY, bar=0)).values, GREY)
    text = b"\xff\x4fthumbnail\0ImageStripSize=8\r\nPixelSizeX=25.5e-9\r\nPixelSizeY=25.5e-9\r\n"
    tifffile.imwrite(tmp_path / "c.tif", GREY, extratags=[(50431, "B", len(text), text, True)])
    tescan = read_raster(tmp_path / "c.tif")
    assert (tescan.shape, tescan.pixel_size) == ((40, 64), pytest.approx(0.0255))


@pytest.mark.parametrize(
    ("name", "rows"), [("FEI-Helios-Ebeam-8bits.tif", 442), ("test_tiff_Zeiss_SEM_512pix.tif", 350)]
)
def test_the_data_bars_of_real_microscopes(vendor, name, rows):
    assert_array_equal(read_raster(vendor / name).values, tifffile.imread(vendor / name)[:rows])


@pytest.mark.parametrize("foot", [None, 0])
def test_a_zeiss_picture_without_a_bar_stays_whole(vendor, tmp_path, foot):
    content = bytearray((vendor / "test_tiff_Zeiss_SEM_512pix.tif").read_bytes())
    (path := tmp_path / "a.tif").write_bytes(content)
    pixels = tifffile.memmap(path)
    pixels[340:] = pixels[:44] if foot is None else foot
    pixels.flush()
    assert read_raster(path).shape == (384, 512)


@pytest.mark.parametrize("rows", [48, 64])
def test_a_mask_fits_with_or_without_the_data_bar(tmp_path, rows):
    scan, mask = write_fei(tmp_path / "a.tif", GREY, bar=16), np.zeros((rows, 64), np.uint8)
    mask[32:48, :16] = 1
    Image.fromarray(mask).save(tmp_path / "m.png")
    reading = Preprocessor(tile=16, mask="m.png")
    assert reading.boxes(scan, reading.open(scan)) == [(0, 32, 16, 16)]
    (region,) = mv.load_images(scan, annotations="m.png").images
    assert reading.open(region).window == (0, 32, 16, 16)
