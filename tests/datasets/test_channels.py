"""Fields that come as a file for each channel."""

import re
import uuid

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image

import mahavec as mv
from mahavec.datasets.loading import DataOptions, find_images
from mahavec.io.decoding import read_raster
from mahavec.labelling.opening import open_session
from tests.synthetic import stripes

PLANES = np.random.default_rng(0).integers(1, 256, (9, 20, 24), np.uint8)


def write(root, names, deep=False, change=lambda plane, _: plane):
    for number, name in enumerate(names):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        plane = PLANES[number % len(PLANES)]
        Image.fromarray(change(plane.astype(np.uint16) * 16 if deep else plane, number)).save(
            root / name
        )
    return root


def names_in(source, **options):
    return [image.name for image in mv.load_images(source, **options).images]


@pytest.mark.parametrize(
    ("form", "channels"),
    [
        ("P1_B0{f}_s1_w{c}.tif", "124"),
        ("P1_B0{f}_s1_w{c}{guid}.tif", "123"),
        ("exp_w{c}_s{f}.TIF", ["1DAPI", "2GFP", "3Cy5"]),
        ("r02c03f0{f}p01-ch{c}sk1fk1fl1.tiff", "123"),
        ("plate_A01f0{f}d{c}.png", "012"),
        ("plate_A01_T0001F00{f}L01A0{c}Z01C0{c}.tif", "123"),
        ("A - 01(fld {f} wv {c}).tif", ["Cy5 - Cy5", "DAPI - DAPI", "FITC - FITC"]),
        ("field{f}_c{c}.png", "123"),
        ("xy0{f}c{c}.tif", "123"),
        ("C{c}-well{f}.tif", "123"),
        ("series{f}_ch{c}.png", ["8", "9", "10"]),
        ("B0{f}_{c}.tif", ["ch1_DAPI", "ch2_GFP", "ch3_Cy5"]),
        ("B{f}_02_{c}_001.tif", ["1_1_Bright Field", "2_1_DAPI", "3_1_GFP"]),
        ("exp_b0s{f}c{c}x0-1388y0-1040.tif", "012"),
        ("exp_w{c}_s{f}.TIF", ["1CSU_405", "2CSU_488", "3CSU_561"]),
        ("W0001F000{f}T0001Z001C{c}.tif", "123"),
        ("exp_XY0{f}C{c}.tif", "123"),
        ("{c}_B0{f}.tif", ["DAPI", "GFP", "Phalloidin"]),
        ("B0{f}_{c}.tif", ["405", "488", "561"]),
        ("mouse{f}_{c}.png", ["Cy5", "DAPI", "GFP"]),
    ],
)
def test_the_files_of_a_field_are_one_image(tmp_path, form, channels):
    names = [
        "a/" + form.format(f=field, c=channel, guid=uuid.UUID(int=7 ** (40 + field + n)))
        for field in (1, 2, 3)
        for n, channel in enumerate(channels)
    ]
    data = mv.load_images(write(tmp_path, names))
    assert_array_equal(
        [read_raster(image).values for image in data.images],
        [np.dstack(PLANES[first : first + 3]) for first in (0, 3, 6)],
    )
    assert any("joined as its 3 channels" in note for note in data.notes)
    assert not read_raster(data.images[0]).rgb
    assert find_images(tmp_path / name for name in names).images == data.images.tolist()
    (tmp_path / "t.csv").write_text("image,label\n" + "".join(f"{name},a\n" for name in names))
    assert names_in(tmp_path / "t.csv") == names_in(tmp_path)
    (tmp_path / "t.csv").write_text(f'image,label\n"a/{data.images[1].name}",a\n')
    assert names_in(tmp_path / "t.csv") == [data.images[1].name]
    assert len(names_in(tmp_path, channel_pattern="none")) == 9


def test_tinted_exports_are_channels_and_their_overlay_is_left_out(tmp_path):
    def tinted(plane, number):
        return plane[..., None] * np.array([(0, 0, 1), (1, 1, 0), (1, 1, 1)][number], np.uint8)

    write(tmp_path, ["a/x_CH1.tif", "a/x_CH2.tif", "a/x_Overlay.tif"], change=tinted)
    with pytest.warns(mv.MahavecWarning, match="1 merged view"):
        (image,) = mv.load_images(tmp_path).images
    assert_array_equal(read_raster(image).values, np.dstack(PLANES[:2]))


@pytest.mark.parametrize(
    ("form", "parts", "deep"),
    [
        ("leaf{f}_c{c}.png", "12", False),
        ("mouse{f}_w{c}.tif", "123", True),
        ("B0{f}_d{c}.tif", "037", True),
        ("leaf{f}_d{c}.png", "123", False),
        ("B0{f}_{c}.tif", ["Actin", "DAPI", "GFP"], True),
        ("B0{f}_f1_d{c}.tif", "037", True),
        ("P0{f}_w{c}.png", ["0", "6", "12"], False),
    ],
)
def test_a_doubt_is_refused_with_both_ways_out(tmp_path, form, parts, deep):
    write(tmp_path, [f"a/{form.format(f=f, c=c)}" for f in (1, 2) for c in parts], deep)
    with pytest.raises(ValueError, match="may be the channels of one field") as raised:
        mv.load_images(tmp_path)
    offered = re.search(r"`channel_pattern` to '(.*)'\. If each", str(raised.value))[1]
    assert len(names_in(tmp_path, channel_pattern=offered)) == 2
    assert len(names_in(tmp_path, channel_pattern="none")) == 2 * len(parts)


def test_fields_with_differing_numbers_of_files_are_a_doubt(tmp_path):
    write(tmp_path, [f"a/field{f}_c{c}.tif" for f in (2, 3, 4) for c in range(f)], deep=True)
    with pytest.raises(ValueError, match="many fields have other files"):
        mv.load_images(tmp_path)


@pytest.mark.parametrize(
    ("names", "change"),
    [
        (["B02_c1.png", "B02_c2.png"], lambda _, n: np.dstack(PLANES[n : n + 3])),
        (["B02_c1.png", "B02_c2.png"], lambda plane, n: plane[n:]),
        ([f"field1_c{n}.png" for n in range(12)], lambda plane, _: plane),
        (["scan_r1_c1.png", "scan_r1_c2.png"], lambda plane, _: plane),
        (["plate_C01.png", "plate_C02.png"], lambda plane, _: plane),
        (["B02_w1.png", "B03_w1.png", "B04_w2.png"], lambda plane, _: plane),
    ],
    ids=["photographs", "other sizes", "crops", "a mosaic", "wells", "one file each"],
)
def test_what_cannot_be_channels_is_left_alone(tmp_path, names, change):
    assert len(names_in(write(tmp_path / "a", names, change=change).parent)) == len(names)


def test_files_with_other_labels_are_no_channels(tmp_path):
    write(tmp_path, ["B02_w1.png", "B02_w2.png"])
    (table := tmp_path / "t.csv").write_text("image,label\nB02_w1.png,early\nB02_w2.png,late\n")
    assert len(names_in(table)) == 2
    with pytest.raises(ValueError, match="have different labels"):
        names_in(table, channel_pattern=r"_w(\d)")


def test_a_field_that_lacks_a_file_is_broken(tmp_path):
    names = [f"a/B0{well}_w{c}.png" for well in range(6) for c in (1, 2, 3)]
    data = mv.load_images(write(tmp_path, names[1:]))
    assert len(data) == 6
    with pytest.raises(FileNotFoundError, match=r"B00_w1\.png"):
        mv.read_image(data.images[0])
    tifffile.imwrite(tmp_path / "a" / "B00_w1.png", PLANES[0][1:])
    with pytest.raises(ValueError, match="differs from the first in size or depth"):
        mv.read_image(data.images[0])


def test_a_pattern_names_the_channels(tmp_path):
    write(tmp_path, ["a/1 nuclei.png", "a/1 actin.png"])
    (image,) = mv.load_images(tmp_path, channel_pattern="nuclei|actin").images
    assert read_raster(image).channel_names == ("actin", "nuclei")
    for pattern, cause in (("(", "must be a regular expression"), ("(x)", "no other that differs")):
        with pytest.raises(ValueError, match=cause):
            mv.load_images(tmp_path, channel_pattern=pattern)


def test_a_model_learns_from_one_channel_among_several_and_needs_them_all(run, tmp_path):
    rng = np.random.default_rng(0)
    for well, channel in np.ndindex(12, 3):
        signal = stripes(np.pi / 2 * (channel == 1 and well % 2), rng, noise=0.1)
        (folder := tmp_path / "plate" / "ab"[well % 2]).mkdir(parents=True, exist_ok=True)
        values = (3000 * signal).astype(np.uint16)
        tifffile.imwrite(folder / f"B{well:02}_s1_w{channel + 1}.tif", values)
    trained = run("train", folder.parent, "-o", model := tmp_path / "m", "--words", 8, "--seed", 0)
    assert "12 images of 2 classes" in trained.stdout
    assert "labelled 100.0%" in trained.stdout
    assert 'B01_s1_w{1,2,3}.tif",b,' in run("predict", model, folder).stdout
    apart = run("predict", model, folder, "--channel-pattern", "none", status=1)
    assert "has 1 channel, and the training's images had 3" in apart.stdout


def test_the_page_joins_them_unless_its_table_has_labelled_each_file(tmp_path):
    write(tmp_path, [f"B0{well}_w{c}.png" for well in (1, 2) for c in (1, 2)])

    def listed():
        with open_session(tmp_path, None, DataOptions(), {}, 0) as session:
            return session.state.listing.names

    assert listed() == ["B01_w{1,2}.png", "B02_w{1,2}.png"]
    table, header = tmp_path / "labels.csv", "image,label,labelled_how\n"
    table.write_text(header + '"B01_w{1,2}.png",a,chosen\n')
    assert len(listed()) == 2
    table.write_text(header + "B01_w1.png,a,chosen\nB01_w2.png,a,chosen\n")
    assert len(listed()) == 4
    assert names_in(table) == ["B01_w1.png", "B01_w2.png"]
