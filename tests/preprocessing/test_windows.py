"""What a model sees of an object: itself, at the set's scale, and nothing of its neighbours."""

import numpy as np
import pytest
import tifffile
from PIL import Image

import mahavec as mv
from mahavec.datasets.object_files import read_objects
from mahavec.embedding.estimator import state_of
from mahavec.io.objects import objects_of
from mahavec.preprocessing.preprocessor import Preprocessor
from tests.plates import CLASSES, field, write_field

pytestmark = [
    pytest.mark.usefixtures("one_core", "shared_cache"),
    pytest.mark.filterwarnings("ignore::mahavec.MahavecWarning"),
]
MASKS = "{stem}_cp_masks.png"


def listed(root, fields, objects, seed, **options):
    """`fields` has each one's classes and its other options."""
    rng, rows = np.random.default_rng(seed), ["image,x,y,label"]
    for number, (classes, more) in enumerate(fields):
        centres = write_field(root / f"{number}.png", rng, classes, **options, **more)
        labels = more.get("radii", classes)
        rows += [f"{number}.png,{x},{y},{own}" for (x, y), own in zip(centres, labels, strict=True)]
    (root / "t.csv").write_text("\n".join(rows))
    return mv.load_images(root / "t.csv", objects=objects)


def test_no_pixel_of_a_neighbour_reaches_the_window(tmp_path):
    image, mask, _ = field(np.random.default_rng(0), CLASSES * 9, gap=0)
    Image.fromarray(mask).save(tmp_path / "mask.png")
    objects = objects_of(tmp_path / "a.png", read_objects(tmp_path / "mask.png"))
    reading = Preprocessor().for_objects(objects)
    for each in objects[0], objects[8], objects[17]:
        other = np.where((mask > 0) & (mask != int(each.id)), 255 - image, image)
        first, second = (reading.window_of(each, reading.open(own)) for own in (image, other))
        assert np.array_equal(first.values, second.values)
        assert first.shape == (34, 34)
        assert (first.values > 60).sum() >= 0.97 * (image[mask == int(each.id)] > 60).sum()


@pytest.mark.parametrize("objects", [MASKS, "table"])
def test_a_model_from_pure_fields_finds_a_lone_cell_in_a_crowd(tmp_path, objects):
    pure = [([name] * 12, {}) for name in CLASSES * 2]
    known = listed(tmp_path / "known", pure, objects, 0, gap=0)
    lone = [([CLASSES[(n in (0, 8, 16)) ^ kind] for n in range(18)], {}) for kind in (0, 1)]
    new = listed(tmp_path / "new", lone, objects, 1, gap=0)
    model = mv.ImageClassifier("deep", random_state=0)
    model.fit(known.images, known.labels, groups=known.groups)
    assert model.predict(new.images).tolist() == new.labels.tolist()


@pytest.mark.parametrize("objects", [MASKS, "table"])
def test_size_alone_tells_classes_apart(tmp_path, objects):
    fields = [(["smooth"] * 12, {"radii": [9, 12] * 6})] * 3
    known, new = (listed(tmp_path / str(n), fields[n:], objects, n) for n in (0, 2))
    model = mv.ImageClassifier("deep", random_state=0)
    model.fit(known.images, known.labels, groups=known.groups)
    mv.save(model, tmp_path / "model")
    assert mv.load(tmp_path / "model").predict(new.images).tolist() == new.labels.tolist()
    with pytest.raises(ValueError, match="classifies objects, and not whole images"):
        model.predict([new.images[0].scan])


def test_the_size_of_objects_that_are_only_points_is_measured(tmp_path):
    for radius, gap in ((12, 10), (30, 50)):
        fields = [(CLASSES * 6, {"radii": [radius] * 12})]
        data = listed(tmp_path / str(radius), fields, "table", 0, gap=gap)
        side = Preprocessor().for_objects(list(data.images)).window_side
        assert side == pytest.approx(1.5 * 2 * radius, rel=0.12)


def test_fields_of_two_magnifications_and_of_16_bits_come_to_one_scale(tmp_path):
    image, mask, _ = field(np.random.default_rng(0), CLASSES * 3)
    for zoom in (1, 2):
        large = [
            np.kron(each, np.ones((zoom, zoom), "u2")) for each in (16 * image.astype("u2"), mask)
        ]
        scale = {"resolution": (zoom * 1e4,) * 2, "resolutionunit": "centimeter"}
        (tmp_path / str(zoom)).mkdir()
        tifffile.imwrite(tmp_path / f"{zoom}/a.tif", large[0], **scale)
        Image.fromarray(large[1]).save(tmp_path / f"{zoom}/a_cp_masks.png")
    data = mv.load_images(tmp_path, objects=MASKS)
    reading = state_of(mv.ImageEncoder("EucBoVW", n_words=4).fit(data.images)).preprocessor
    coarse, fine = (reading.some_pixels(data.images[n]) for n in (3, 9))
    assert (coarse.shape, fine.shape, coarse.max() > 0.5) == ((34, 34), (34, 34), True)
    assert np.corrcoef(coarse.ravel(), fine.ravel())[0, 1] > 0.9
