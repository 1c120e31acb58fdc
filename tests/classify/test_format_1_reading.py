"""Models from format 1, which may have been trained on misread files."""

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image

import mahavec as mv
from tests.crafted import ome_set
from tests.model_files import rewrite
from tests.synthetic import quick, textures, write_image

GREYS, LABELS = textures(4, shape=(40, 52))
BYTES = [np.round(255 * image).astype(np.uint8) for image in GREYS]
RAMP = np.arange(256, dtype=np.uint16) * np.array([[257], [0], [100]], np.uint16)


def as_format_1(model, path):
    def downgrade(description, _):
        description["format_version"] = 1
        del description["areas"], description["settings"]["read_as"]
        del description["framing"]["read_as"], description["framing"]["format_1_channels"]

    mv.save(model, path)
    rewrite(path, downgrade, sign=True)
    return mv.load(path)


def write_four_channels(path, grey):
    tifffile.imwrite(path, 16 * np.dstack([grey, grey // 2, grey // 3, grey]).astype(np.uint16))


def write_with_lookup_table(path, grey):
    tifffile.imwrite(path, grey, imagej=True, colormap=RAMP)


def written(folder, write):
    paths = [folder / f"{number}.tif" for number in range(len(BYTES))]
    for path, grey in zip(paths, BYTES, strict=True):
        write(path, grey)
    return paths


@pytest.mark.parametrize("method", ["fast", "EucFV"])
@pytest.mark.parametrize(
    "write",
    [
        write_four_channels,
        write_with_lookup_table,
        lambda path, grey: tifffile.imwrite(path, np.dstack([grey // n for n in range(1, 15)])),
    ],
)
def test_it_keeps_a_reading_with_other_channels_and_warns(tmp_path, method, write):
    paths = written(tmp_path, write)
    trained = quick(method, calibrate=False, read_as="picture", stack="mean")
    trained.fit(paths[1:], LABELS[1:])
    mv.save(old := as_format_1(trained, tmp_path / "m"), tmp_path / "again")
    for model in (old, mv.load(tmp_path / "again")):
        with pytest.warns(UserWarning, match="In 12 images .*misread.*Train the model again"):
            assert_array_equal(model.decision_function(paths), trained.decision_function(paths))
    assert any(
        "Train the model again" in w for w in mv.score(old, mv.Dataset(paths, LABELS)).warnings
    )


@pytest.mark.parametrize("write", [write_four_channels, write_with_lookup_table])
def test_one_that_cannot_have_learned_the_misreading_reads_rightly(tmp_path, write):
    paths = written(tmp_path, write)
    trained = quick("fast", calibrate=False).fit(paths, LABELS)
    assert_array_equal(as_format_1(trained, tmp_path / "m").encode(paths), trained.encode(paths))


@pytest.mark.parametrize("green", [1, 2], ids=["grey", "colour"])
def test_a_reading_with_the_same_channels_is_corrected_with_a_warning(tmp_path, green):
    colours = [np.dstack([grey, grey // green, grey]) for grey in BYTES]
    old = as_format_1(quick("fast", calibrate=False).fit(colours, LABELS), tmp_path / "m")
    Image.fromarray(np.dstack([colours[0], 0 * BYTES[0]])).save(tmp_path / "a.png")
    with pytest.warns(UserWarning, match="now read rightly"):
        assert_array_equal(old.encode([tmp_path / "a.png"]), old.encode(colours[:1]))


@pytest.mark.filterwarnings("ignore:.*reading array from closed file")
def test_a_plane_that_lies_in_another_file_is_still_found(tmp_path):
    paths = ome_set(tmp_path, [(1, [(n, BYTES[n]), (n, BYTES[n + 5])]) for n in range(2)])
    old = as_format_1(quick(stack=3).fit(BYTES, LABELS), tmp_path / "m")
    with pytest.warns(UserWarning, match="Train the model again"):
        assert_array_equal(old.encode(paths[:1]), old.encode([BYTES[6]]))


def test_a_pillow_image_that_is_now_turned_draws_the_warning(tmp_path):
    old = as_format_1(quick().fit(BYTES, LABELS), tmp_path / "m")
    (exif := Image.Exif())[0x0112] = 6
    Image.fromarray(BYTES[0]).save(tmp_path / "a.jpg", exif=exif)
    with (
        Image.open(tmp_path / "a.jpg") as image,
        pytest.warns(UserWarning, match="now read rightly"),
    ):
        assert old.predict([image]) == ["down"]


def test_a_mask_that_is_now_read_otherwise_draws_the_warning(tmp_path):
    paths, left = written(tmp_path, tifffile.imwrite), np.indices((40, 52))[1] < 20
    mask = write_image(tmp_path / "mask.tif", left)
    old = as_format_1(quick(tile=20, mask=mask.name).fit(paths, LABELS), tmp_path / "m")
    expected = old.decision_function(paths)
    tifffile.imwrite(mask, left)
    with pytest.warns(UserWarning, match="misread such masks"):
        assert_array_equal(old.decision_function(paths), expected)


def test_a_plane_chosen_by_a_number_that_counted_the_macro_stays_the_same(tmp_path):
    with tifffile.TiffWriter(path := tmp_path / "a.tif", ome=True) as writer:
        writer.write(BYTES[8], metadata={"Name": "macro image"})
        writer.write(np.stack([BYTES[0], BYTES[4]]), metadata={"axes": "ZYX"})
    old = as_format_1(quick(stack=1).fit(BYTES, LABELS), tmp_path / "m")
    assert_array_equal(old.encode([path]), old.encode(BYTES[:1]))
