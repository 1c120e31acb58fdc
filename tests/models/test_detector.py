"""Learning from good images alone."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import roc_auc_score

import mahavec as mv
from tests.model_files import rewrite
from tests.synthetic import part, parts

pytestmark = pytest.mark.usefixtures("one_core")
GOOD = parts(20)[0]


def fast(**settings):
    return mv.AnomalyDetector("fast", **{"random_state": 0} | settings)


@pytest.fixture(scope="module", params=["fast", "deep"])
def detector(request):
    # Tiles of the images' own size spare the network its usual enlargement.
    settings = {"tile": 80} if request.param == "deep" else {}
    return mv.AnomalyDetector(request.param, random_state=0, **settings).fit(GOOD)


def test_defects_are_flagged_and_good_parts_pass(detector):
    images, labels = parts(20, 10, seed=1)
    found = detector.assess(images)
    assert roc_auc_score(labels, found.novelty) == 1
    assert found.unusual[20:].all()
    assert found.unusual[:20].mean() <= 0.15
    assert found.novelty[:20].mean() == pytest.approx(1, abs=0.2)
    assert_array_equal(found.unusual, found.novelty > detector.threshold_)
    assert_array_equal(detector.predict(images), np.sign(detector.decision_function(images)))


def test_the_novelty_follows_the_formula():
    detector, images = fast().fit(GOOD), parts(3, 3, seed=1)[0]

    def departure(branch, pixels):
        book, values = branch.encoder.codebook_, branch.extractor.describe(pixels).values
        squares = cdist((values - book.center) @ book.whitening[0].T, book.means, "sqeuclidean")
        return np.sort(squares.min(axis=1))[-int(np.ceil(len(values) / 100)) :].mean()

    found = np.array([[departure(branch, x) for branch in detector.branches_] for x in images])
    weights, residual, *_ = np.linalg.lstsq(found, detector.assess(images).novelty)
    assert (weights > 0).all()
    assert residual < 1e-6


def test_the_map_peaks_at_the_defect(detector):
    pixels = part(np.random.default_rng(5), defect=(20, 58))
    found = detector.explain(pixels)
    assert found.heatmap.shape == found.pixels.shape == pixels.shape
    assert_allclose(np.unravel_index(found.heatmap.argmax(), pixels.shape), (20, 58), atol=10)
    assert (found.novelty, found.threshold) == (
        *detector.assess([pixels]).novelty,
        detector.threshold_,
    )


def test_it_is_saved_whole_and_under_20_mb(detector, tmp_path):
    mv.save(detector, tmp_path / "m")
    loaded, images = mv.load(tmp_path / "m"), parts(2, 2, seed=1)[0]
    assert (repr(loaded), loaded.threshold_) == (repr(detector), detector.threshold_)
    assert_array_equal(loaded.assess(images).novelty, detector.assess(images).novelty)
    assert (tmp_path / "m").stat().st_size < 20e6
    rewrite(tmp_path / "m", lambda _, tensors: tensors["usual"].fill(0), sign=True)
    with pytest.raises(ValueError, match="does not describe a model"):
        mv.load(tmp_path / "m")


def test_the_model_depends_neither_on_the_cores_nor_in_size_on_the_images(tmp_path):
    for name, n_images, n_jobs in (("a", 20, 1), ("b", 20, 3), ("c", 80, 1)):
        mv.save(fast(n_jobs=n_jobs).fit(parts(n_images)[0]), tmp_path / name)
    a, b, c = ((tmp_path / name).read_bytes() for name in "abc")
    assert a == b
    assert len(c) < 1.01 * len(a)


def test_the_false_alarms_follow_the_rate_without_a_new_fit():
    detector, new = fast().fit(parts(99, shape=(40, 40))[0]), parts(400, seed=1, shape=(40, 40))[0]
    for rate in (0.05, 0.3):
        found = detector.set_params(false_alarms=rate).assess(new)
        assert found.unusual.mean() == pytest.approx(rate, abs=0.03 + rate / 4)


def test_the_threshold_comes_from_whole_groups():
    rng, spotted = np.random.default_rng(0), parts(0, 1)[0][0]
    twins = [np.clip(spotted + rng.normal(0, 0.001, spotted.shape), 0, 1) for _ in range(6)]
    by_image = fast().fit(GOOD + twins, near_copies=False)
    by_group = fast().fit(GOOD + twins, groups=[*range(20), *[20] * 6], near_copies=False)
    assert fast().fit(GOOD + twins).threshold_ == by_group.threshold_  # They are near copies.
    lenient, strict = (m.threshold_ / m.assess(GOOD).novelty.mean() for m in (by_group, by_image))
    assert lenient > 3 * strict  # The spot was new only where its whole group was held out.


def test_ten_images_suffice_and_say_what_they_promise():
    with pytest.warns(mv.MahavecWarning, match=r"10 held-out.*too few to promise 5%.*9\.1%.*19"):
        detector = fast().fit(GOOD[:10])
    assert detector.assess(parts(0, 3)[0]).unusual.all()
    with pytest.warns(mv.MahavecWarning, match="too few to promise 1%"):
        detector.set_params(false_alarms=0.01).assess(GOOD[:1])


def test_one_tile_makes_a_scan_unusual_and_the_mask_hides_the_background():
    def scan(seed, defect=None):
        pixels = np.zeros((128, 256), np.float32)
        pixels[:, :128] = part(np.random.default_rng(seed), (128, 128), defect)
        return pixels

    detector = fast(tile=64, mask="auto", min_foreground=0.3, false_alarms=0.2)
    detector.fit([scan(seed) for seed in range(8)])
    found = detector.assess([spotted := scan(9, (100, 30)), np.zeros((128, 256))])
    assert found.problems.tolist() == ["", "no foreground"]
    assert found.tiles.boxes[:, 0].max() == 64
    assert found.tiles.boxes[found.tiles.novelty.argmax()].tolist() == [0, 64, 64, 64]
    assert found.novelty[0] == found.tiles.novelty.max() > detector.threshold_
    heatmap = detector.explain(spotted).heatmap
    assert_allclose(np.unravel_index(heatmap.argmax(), heatmap.shape), (100, 30), atol=10)
    assert not heatmap[:, 128:].any()


def test_what_cannot_be_inspected_never_passes():
    detector, images = fast().fit(GOOD), [GOOD[0], "absent.png", GOOD[0][:3, :3], GOOD[1]]
    found = detector.assess(images)
    assert found.unusual.tolist() == (found.problems != "").tolist() == [False, True, True, False]
    with pytest.warns(mv.MahavecWarning, match="too few to promise 5% false alarms for groups"):
        rolled = found.by_group(list("aabc"))
    assert (rolled.unusual.tolist(), rolled.n_images.tolist()) == ([True, True, False], [1, 0, 1])
    assert_array_equal(rolled.novelty, found.novelty[[0, 2, 3]])
    with pytest.raises(OSError, match=r"absent\.png"):
        detector.predict(images)


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({}, [GOOD[:9]], "at least 10 good images.*has 9"),
        ({}, [[]], "no images"),
        ({}, [GOOD, ["a"] * 20], "all of one group"),
        ({}, [GOOD[:1] * 12], "copies of one image"),
        ({}, [GOOD, ["Good"] * 15 + ["bad"] * 5], "look like labels"),
        ({}, [GOOD, range(3)], "one group for each"),
        ({}, [[*GOOD, GOOD[0][:4, :4]]], "too small to describe: .*20"),
        ({"false_alarms": 5}, [GOOD], "such as 0.05"),
        ({"method": "LMahaFV"}, [GOOD], "Choose deep, or fast"),
        ({"backbone": "resnet18"}, [GOOD], "for the method deep"),
    ],
)
def test_bad_input_gets_the_remedy(settings, arguments, message):
    detector = clone(fast().set_params(**settings))
    with pytest.raises(ValueError, match=message):
        detector.fit(*arguments)
    with pytest.raises(NotFittedError):
        detector.set_params(false_alarms=0.05).explain(GOOD[0])


def test_score_counts_misses_and_false_alarms_and_knows_its_training():
    detector, (images, _) = fast(false_alarms=0.4).fit(GOOD), parts(12, 4, seed=1)
    labels = np.repeat(["OK", "dent", "spot"], [10, 2, 4])  # The dents show nothing.
    evaluation = mv.score(detector, mv.Dataset(images, labels), good_label="ok")
    found, result = detector.assess(images), evaluation.methods["fast"]
    assert result.auc == pytest.approx(roc_auc_score(labels != "OK", found.novelty))
    assert result.misses == pytest.approx(1 - found.unusual[10:].mean())
    assert result.false_alarms == pytest.approx(found.unusual[:10].mean())
    assert_allclose(evaluation.to_dict()["methods"]["fast"]["novelty"], found.novelty, atol=1e-6)

    of_good = mv.score(detector, mv.Dataset([*GOOD[:2], *images[:2]], ["good"] * 4))
    assert "2 of the 4 images, since they trained" in of_good.warnings[0]
    assert (of_good.methods["fast"].auc, of_good.methods["fast"].misses) == (None, None)
    assert mv.score(detector, mv.Dataset(images, labels)).methods["fast"].auc == result.auc
    with pytest.raises(ValueError, match="the labels are OK, dent, spot"):
        mv.score(detector, mv.Dataset(images, labels), good_label="fine")


@pytest.mark.parametrize("name", ["PA_BDP01_TL", "PA_BRG03_TL"])
def test_real_papers(data, name):
    good, defective = (sorted((data / "paper" / name / k).iterdir()) for k in ("good", "defective"))
    found = fast().fit(good[:20]).assess(good[24:] + defective)
    assert roc_auc_score(np.arange(72) >= 24, found.novelty) >= 0.98
