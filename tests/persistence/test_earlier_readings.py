"""Models from earlier releases, which may have been trained on files that now read otherwise."""

import mrcfile
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image

import mahavec as mv
from mahavec.exceptions import collected_warnings
from tests.data.make import FOLDER, picture
from tests.instruments import write_dicom, write_fei, write_nd2
from tests.model_files import rewrite
from tests.synthetic import quick, textures, write_image

GREYS, LABELS = textures(4, shape=(40, 52))
BYTES = [np.round(255 * image).astype(np.uint8) for image in GREYS]
RAMP = np.arange(256, dtype=np.uint16) * np.array([[257], [0], [100]], np.uint16)
AGAIN = "read such files otherwise.*train the model again"


def in_format(version, model, path, **framing):
    def downgrade(description, _):
        description["format_version"] = version
        del description["framing"]["trained_in_format"], description["n_signals"]
        del description["of_pictures"]
        description["framing"] |= framing

    mv.save(model, path)
    rewrite(path, downgrade, sign=True)
    return mv.load(path)


@pytest.fixture(scope="module")
def model():
    """Its training had images of several numbers of channels, so it takes any."""
    return quick(calibrate=False, stack="max").fit([np.dstack(BYTES[:1] * 2), *BYTES[1:]], LABELS)


def four_channels(folder):
    channels = [BYTES[0] // n for n in (1, 2, 3, 1)]
    tifffile.imwrite(folder / "a.tif", 16 * np.dstack(channels).astype(np.uint16))
    return folder / "a.tif"


def lookup_table(folder):
    tifffile.imwrite(folder / "a.tif", BYTES[0], imagej=True, colormap=RAMP)
    return folder / "a.tif"


def macro_beside_the_scan(folder):
    with tifffile.TiffWriter(folder / "a.tif", ome=True) as writer:
        writer.write(BYTES[8], metadata={"Name": "macro image"})
        writer.write(BYTES[0])
    return folder / "a.tif"


def turned_by_pillow(folder):
    (exif := Image.Exif())[0x0112] = 6
    Image.fromarray(BYTES[0]).save(folder / "a.jpg", exif=exif)
    with Image.open(folder / "a.jpg") as image:
        image.load()
        return image


def mrc(folder):
    mrcfile.write(folder / "a.mrc", BYTES[0].astype(np.uint16))
    return folder / "a.mrc"


def joined(folder):
    for n in (1, 2):
        write_image(folder / f"B02_w{n}.png", GREYS[n])
    return folder / "B02_w{1,2}.png"


@pytest.mark.parametrize(
    ("until", "write"),
    [
        (1, four_channels),
        (1, lookup_table),
        (1, macro_beside_the_scan),
        (1, turned_by_pillow),
        (2, mrc),
        (2, joined),
        (2, lambda folder: write_nd2(folder / "a.nd2", np.dstack(BYTES[:3]))),
        (2, lambda folder: write_dicom(folder / "a.dcm", BYTES[0], RescaleIntercept=5)),
        (2, lambda folder: write_fei(folder / "a.tif", BYTES[0], bar=6)),
        (0, lambda folder: write_dicom(folder / "a.dcm", BYTES[0])),
        (0, lambda folder: write_image(folder / "a.png", GREYS[0])),
    ],
)
def test_it_reads_as_any_model_does_and_warns_of_what_changed(model, tmp_path, until, write):
    images = [write(tmp_path)]
    with collected_warnings() as of_today:
        expected = model.decision_function(images)
    assert not any("train the model again" in text for text in of_today)
    for version in (1, 2):
        mv.save(in_format(version, model, tmp_path / "old"), tmp_path / "again")
        for name in ("old", "again"):
            with collected_warnings() as found:
                assert_array_equal(mv.load(tmp_path / name).decision_function(images), expected)
            assert any("train the model again" in text for text in found) == (version <= until)


def test_format_2_remembers_that_a_model_came_from_format_1(model, tmp_path):
    old = in_format(2, model, tmp_path / "m", format_1_channels={"type": "tuple", "items": [1]})
    with pytest.warns(mv.MahavecWarning, match=AGAIN):
        old.predict([lookup_table(tmp_path)])


@pytest.mark.parametrize("version", [1, 2])
def test_the_released_samples_warn_too(tmp_path, version):
    path = write_nd2(tmp_path / "a.nd2", (picture(0, 8) // 17).astype(np.uint8))
    with pytest.warns(mv.MahavecWarning, match=AGAIN):
        mv.load(FOLDER / f"format{version}-whole.safetensors").assess([path])


def test_a_file_that_it_can_no_longer_take_says_so(tmp_path):
    colours = [np.dstack([grey, grey // 2, grey // 3]) for grey in BYTES]
    old = in_format(1, quick("fast", calibrate=False).fit(colours, LABELS), tmp_path / "m")
    with pytest.raises(ValueError, match=AGAIN):
        old.predict([four_channels(tmp_path)])


def test_a_mask_that_is_now_read_otherwise_draws_the_warning(tmp_path):
    paths = [write_image(tmp_path / f"{n}.png", grey) for n, grey in enumerate(GREYS)]
    mask = write_image(tmp_path / "mask.tif", left := np.indices((40, 52))[1] < 20)
    old = in_format(1, quick(tile=20, mask=mask.name).fit(paths, LABELS), tmp_path / "m")
    expected = old.decision_function(paths)
    tifffile.imwrite(mask, left)
    with pytest.warns(UserWarning, match="read such masks otherwise"):
        assert_array_equal(old.decision_function(paths), expected)
