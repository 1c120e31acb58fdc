"""The pixel classifier: what it learns from, and how sharp its answers are."""

import json

import numpy as np
import pytest
import shapely
from PIL import Image
from roifile import ROI_TYPE, ImagejRoi, roiwrite
from scipy import ndimage

import mahavec as mv
from benchmarks.pixels import Forest
from mahavec.features.pixel_features import SCALES, filtered
from mahavec.heads.guided_filter import GuidedFilter
from mahavec.io.raster import Box
from mahavec.preprocessing.blending import blended
from tests.mosaics import write_geojson, write_slide
from tests.strokes import alloy, mean_iou, mosaic, painted, regions

pytestmark = pytest.mark.usefixtures("one_core")


def fast(**settings):
    return mv.PixelClassifier("fast", random_state=0, **settings)


def halves(seed=0, shape=(60, 80)):
    """Smooth on the left and rough on the right, with a stroke down each."""
    deviations = np.where(np.arange(shape[1]) < shape[1] // 2, 0.01, 0.1)
    image = np.random.default_rng(seed).normal(0.5, deviations, shape).astype(np.float32)
    marks = np.zeros(shape, np.uint8)
    marks[10:-10, shape[1] // 5], marks[10:-10, -shape[1] // 5] = 1, 2
    return image, marks


def sides_of(labels):
    width = labels.shape[1]
    return [
        np.unique(part).tolist() for part in (labels[:, : width // 3], labels[:, -width // 3 :])
    ]


def test_from_four_strokes_a_class_it_beats_the_forest_on_real_textures():
    images, truths = zip(
        *(mosaic(seed, (224, 224), int(seed > 2)) for seed in range(5)), strict=True
    )
    marks = [painted(truth, seed) for seed, truth in enumerate(truths[:3])]
    ours, without, theirs = (
        mean_iou(model.fit(images[:3], marks).predict(images[3:]), truths[3:])
        for model in (mv.PixelClassifier(random_state=0), fast(), Forest())
    )
    assert ours > max(theirs + 0.1, without)
    assert without > theirs


def test_borders_follow_the_images_edges_and_small_pores_stay():
    rng = np.random.default_rng(0)
    truths = [regions((150, 150), 2, rng, 30) for _ in range(2)]
    for truth in truths:
        truth[70:74, 70:74] = 3
    images = [np.choose(t - 1, [0.5, 0.7, 0.2]) + rng.normal(0, 0.04, t.shape) for t in truths]
    (found,) = fast().fit(images[:1], [painted(truths[0], 0)]).predict(images[1:])
    on_border = ndimage.maximum_filter(truths[1], 3) != ndimage.minimum_filter(truths[1], 3)
    assert np.mean((found == truths[1])[on_border]) > 0.9
    assert (found[71:73, 71:73] == 3).all()


def test_no_seam_shows_where_tiles_meet():
    image, truth = mosaic(0, (200, 420))
    model = mv.PixelClassifier(tile=140, random_state=0).fit([image], [painted(truth, 0)])
    (found,) = model.predict_proba([mosaic(1, (200, 420), half=1)[0]])
    steps = np.abs(np.diff(found, axis=1)).mean(axis=(0, 2))
    at_edges = steps[[125, 139, 251, 265, 279, 391]]
    assert at_edges.mean() < np.quantile(steps, 0.8)
    np.testing.assert_allclose(found.sum(axis=2), 1, atol=1e-5)


@pytest.mark.parametrize("step", [1, 3])
def test_blending_gives_back_what_all_the_tiles_agree_on(step):
    whole = np.random.default_rng(0).random((2, 30, 40), np.float32)
    boxes = [Box(step * x, step * y, 16 * step, 12 * step) for y in (0, 9) for x in (0, 13, 24)]
    tiles = [(b, whole[:, b.top // step :, b.left // step :][:, :12, :16]) for b in boxes]
    bands = list(blended(tiles, (30 * step, 40 * step), 2, step))
    np.testing.assert_allclose(np.hstack([b.values for b in bands])[:, :21], whole[:, :21], 1e-5)
    assert (
        np.vstack([b.is_covered for b in bands]).all(axis=1).tolist() == [True] * 21 + [False] * 9
    )


def test_the_filters_are_scipys_and_the_guided_filter_is_a_local_ridge_regression():
    rng = np.random.default_rng(0)
    planes, values = rng.random((2, 9, 9), np.float32), rng.random((1, 9, 9), np.float32)
    expected = [ndimage.gaussian_filter(p, s, truncate=2.5) for s in SCALES for p in planes]
    np.testing.assert_allclose(filtered(planes)[:6], expected, atol=1e-6)
    # One window covers all of so small an image.
    guide = 5 * (planes - planes.mean(axis=(1, 2), keepdims=True)).reshape(2, -1).astype(float)
    slopes = np.linalg.solve(guide @ guide.T / 81 + np.eye(2), guide @ values.ravel() / 81)
    found = GuidedFilter(5 * planes, window=45)(values)
    np.testing.assert_allclose(found.ravel(), slopes @ guide + values.mean(), atol=1e-5)


def test_a_class_may_lie_between_two_shades_of_another():
    shades = np.repeat([0.2, 0.5, 0.8], 50)
    image = np.random.default_rng(0).normal(shades, 0.02, (60, 150))
    marks = np.zeros((60, 150), int)
    marks[10:50, [25, 125]], marks[10:50, 75] = 1, 2
    assert fast().fit([image], [marks]).predict([image])[0][30, [10, 40, 75, 140]].tolist() == [
        1,
        1,
        2,
        1,
    ]


def write_rois(path, kind):
    rois = []
    for name, x in (("smooth", 16), ("rough", 64)):
        rois.append(roi := ImagejRoi.frompoints([[x, y] for y in range(10, 50, 8)], name=name))
        roi.roitype = kind
    roiwrite(path, rois)


def write_dots(path):
    def dots(name, x):
        points = "".join(f'<Coordinate Order="{y}" X="{x}" Y="{y}"/>' for y in range(10, 50, 8))
        return f'<Annotation Type="PointSet" PartOfGroup="{name}">{points}</Annotation>'

    path.write_text(f"<ASAP_Annotations>{dots('smooth', 16)}{dots('rough', 64)}</ASAP_Annotations>")


def drawn(shape):
    return lambda path: write_geojson(path, [("smooth", shape(16)), ("rough", shape(64))])


FORMS = {
    "lines.geojson": drawn(lambda x: shapely.LineString([(x, 10), (x, 50)])),
    "points.geojson": drawn(lambda x: shapely.MultiPoint([(x, y) for y in range(10, 50, 8)])),
    "areas.geojson": drawn(lambda x: shapely.box(x - 8, 5, x + 8, 55)),
    "lines.zip": lambda path: write_rois(path, ROI_TYPE.FREELINE),
    "points.zip": lambda path: write_rois(path, ROI_TYPE.POINT),
    "points.xml": write_dots,
}


@pytest.mark.parametrize("name", FORMS)
def test_strokes_points_and_outlines_of_other_programs_teach_it(name, tmp_path):
    FORMS[name](path := tmp_path / name)
    model = fast().fit([halves()[0]], [path])
    assert model.classes_.tolist() == ["rough", "smooth"]
    assert sides_of(model.predict([halves(1)[0]])[0]) == [[2], [1]]


def test_a_label_image_keeps_its_numbers_and_its_single_pixels(tmp_path):
    image, marks = halves(shape=(400, 400))
    sparse = np.array([0, 7, 200], np.uint8)[marks] * (np.arange(400) % 40 == 0)[:, None]
    Image.fromarray(sparse).save(tmp_path / "marks.png")
    of_file, of_array = (
        fast().fit([image, image], [each, None]) for each in (tmp_path / "marks.png", sparse)
    )
    assert of_file.classes_.tolist() == [7, 200]
    (found,) = of_file.predict([image])
    assert sides_of(found) == [[7], [200]]
    np.testing.assert_array_equal(found, of_array.predict([image])[0])


@pytest.mark.parametrize("method", ["fast", "deep"])
def test_a_class_in_the_fifth_channel_alone_is_found_and_other_channels_are_refused(
    method, tiny_dinov2
):
    def signals(seed):
        noise = np.random.default_rng(seed).normal(0.5, 0.05, (60, 80, 4))
        return np.dstack([noise, halves(seed)[0]])

    backbone = tiny_dinov2 if method == "deep" else None
    model = mv.PixelClassifier(method, backbone=backbone, random_state=0).fit(
        [signals(0)], [halves()[1]]
    )
    assert sides_of(model.predict([signals(1)])[0]) == [[1], [2]]
    with pytest.raises(ValueError, match="4 channels"):
        model.predict([signals(1)[..., :4]])


def test_grey_is_grey_however_it_was_saved_but_never_stands_for_colour():
    grey, marks = halves()
    as_colour, model = np.dstack([grey] * 3), fast().fit([grey], [marks])
    np.testing.assert_allclose(*model.predict_proba([grey, as_colour]), atol=1e-3)
    assert sides_of(fast().fit([as_colour], [marks]).predict([grey])[0]) == [[1], [2]]
    with pytest.raises(ValueError, match="it is grey"):
        fast().fit([np.dstack([grey, grey[::-1], grey])], [marks]).predict([grey])
    with pytest.raises(ValueError, match="2 channels"):
        model.predict([as_colour[..., :2]])


def test_another_magnification_is_brought_to_the_trainings_and_answered_in_its_own_pixels(tmp_path):
    (image, truth), (new, wanted) = alloy(0, (200, 200)), alloy(1, (200, 200))
    model = fast().fit([write_slide(tmp_path / "a.ome.tif", image, 1.0, ())], [painted(truth, 0)])
    doubled, wanted = (each.repeat(2, 0).repeat(2, 1) for each in (new, wanted))
    finer = write_slide(tmp_path / "b.ome.tif", doubled, 0.5, ())
    with pytest.warns(mv.MahavecWarning, match="resampled"):
        (found,) = model.predict([finer])
    np.testing.assert_array_equal(found.shape, (400, 400))
    assert np.mean(found == wanted) > 0.9 > np.mean(model.predict([doubled])[0] == wanted)
    shrinking = fast(max_side=200).fit([doubled], [painted(wanted, 0)])
    assert np.mean(shrinking.predict([doubled])[0] == wanted) > 0.9


@pytest.mark.parametrize("method", ["fast", "deep"])
def test_a_saved_model_gives_the_same_bits_on_any_number_of_cores(method, tiny_dinov2, tmp_path):
    (image, truth), backbone = alloy(0, (90, 150)), tiny_dinov2 if method == "deep" else None
    one, two = (
        mv.PixelClassifier(method, backbone=backbone, tile=56, random_state=0, n_jobs=n).fit(
            [image], [painted(truth, 0)]
        )
        for n in (1, 2)
    )
    mv.save(two, tmp_path / "model.safetensors")
    loaded = mv.load(tmp_path / "model.safetensors")
    assert (type(loaded), loaded.classes_.tolist()) == (mv.PixelClassifier, [1, 2, 3])
    np.testing.assert_array_equal(*(each.predict_proba([image])[0] for each in (one, loaded)))


@pytest.mark.parametrize(
    ("marks", "message"),
    [
        ([halves()[1] == 1], "only the class 1.*0 stands for no mark"),
        ([np.zeros((60, 80), int)], "no class"),
        ([halves()[1].T], "60 rows and 80 columns"),
        ([halves()[1] / 3], "whole numbers"),
        ([halves()[1] - 1.0], "negative"),
        (halves()[1], "a list of marks"),
        ([np.arange(4800).reshape(60, 80) // 3 % 40], "39 classes"),
    ],
)
def test_marks_that_cannot_be_meant_are_refused(marks, message):
    with pytest.raises(ValueError, match=message):
        fast().fit([halves()[0]], marks)


def test_marks_that_lie_off_their_image_are_refused(tmp_path):
    drawn(lambda x: shapely.box(10 * x, 5, 10 * x + 8, 55))(tmp_path / "far.geojson")
    with pytest.raises(ValueError, match=r"2 of the 2 marks .* lie outside"):
        fast().fit([halves()[0]], [tmp_path / "far.geojson"])


def test_whole_images_are_held_out_so_that_marks_which_mean_nothing_score_nothing():
    rng, marks = np.random.default_rng(0), halves()[1]
    # Each image has its own two shades, which tell its classes, but nothing of another image's.
    shades = [(0.3, 0.7), (0.7, 0.3)] * 3
    images = [rng.normal(np.repeat(each, 40), 0.02, (60, 80)) for each in shades]
    found = mv.evaluate_pixels(images, [marks] * 6, fast(), folds=6)
    assert (found.held_out, found.n_held_out, found.confusion.sum()) == ("images", 6, 6 * 80)
    assert found.accuracy < 0.5
    assert "Strokes keep clear of borders" in found.warnings[-1]
    assert json.loads(json.dumps(found.to_dict()))["mean_iou"] == found.mean_iou


def test_of_one_image_or_its_copies_whole_strokes_are_held_out():
    image, truth = alloy(0, (160, 160))
    marks = painted(truth, 0)
    n_strokes = sum(ndimage.label(marks == code)[1] for code in (1, 2, 3))
    for count in (1, 2):
        found = mv.evaluate_pixels([image] * count, [marks] * count, fast())
        assert (found.held_out, found.n_held_out) == ("strokes", count * n_strokes)
        assert "only one specimen" in found.warnings[0]
    with pytest.raises(ValueError, match="only one stroke"):
        mv.evaluate_pixels([halves()[0]], [halves()[1]], fast())


def test_full_masks_are_scored_as_scikit_learn_scores_them():
    from sklearn.metrics import jaccard_score

    images, truths = zip(*(alloy(seed, (100, 100)) for seed in range(2)), strict=True)
    found = mv.evaluate_pixels(images, truths, fast())
    maps = [fast().fit([images[1 - n]], [truths[1 - n]]).predict([images[n]])[0] for n in (0, 1)]
    expected = jaccard_score(np.ravel(truths), np.ravel(maps), average=None)
    np.testing.assert_allclose(found.iou, expected, atol=0.01)
    assert not found.warnings
