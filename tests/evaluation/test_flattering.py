"""A score leaves out what would flatter it, and says when it is far below chance."""

import numpy as np
import pytest

import mahavec as mv
from tests.synthetic import parts, quick, textures, write_folders

OLD, LABELS = textures(4)
NEW = textures(4, seed=1)[0]
GROUPS = [f"old{n // 2}" for n in range(12)]
QUICK = ("--method", "EucFV:words=4")


@pytest.fixture(scope="module")
def model():
    return quick().fit(OLD, LABELS, GROUPS)


def test_training_images_their_copies_and_their_groups_are_left_out(model):
    images = [OLD[0], OLD[1], OLD[2][:, ::-1], *NEW[3:]]
    groups = ["a", "b", "c", "old0", *"defghijk"]
    found = mv.score(model, mv.Dataset(images, LABELS, groups))
    assert found.splits[0].test.tolist() == list(range(4, 12))
    assert found.methods["EucFV"].confusion.sum() == 8
    for warning, cause in zip(
        found.warnings,
        ["2 of the 12 images, since they trained", "1 of the 12 images, since near", "old0"],
        strict=False,
    ):
        assert cause in warning


def test_a_score_on_the_training_images_is_refused(model):
    with pytest.raises(ValueError, match=r"(?s)No image is left.*12 of the 12.*mahavec evaluate"):
        mv.score(model, mv.Dataset(OLD, LABELS))
    detector = mv.AnomalyDetector("fast", false_alarms=0.1).fit(
        good := parts(10, shape=(32, 32))[0]
    )
    with pytest.raises(ValueError, match="No image is left"):
        mv.score(detector, mv.Dataset(good, ["good"] * 10))


def test_accepted_labels_train_and_never_test(model, run, tmp_path):
    data = mv.load_images(write_folders(tmp_path / "d", per_class=8, seed=1))
    hows = np.tile(["accepted", "sample"], 12)
    rows = [",".join(map(str, row)) for row in zip(data.images, data.labels, hows, strict=True)]
    (table := tmp_path / "t.csv").write_text("\n".join(["image,label,labelled_how", *rows]))
    evaluated = mv.evaluate(table, quick(), folds=2)
    assert [len(train) for train, _ in evaluated.splits] == [12, 12]
    for found in (evaluated, mv.score(model, table)):
        assert sorted(np.concatenate([test for _, test in found.splits])) == list(range(1, 24, 2))
        assert "12 of the 24 images, since their labels were accepted" in found.warnings[0]
    assert "12 were tested" in run("train", table, "-o", tmp_path / "m", *QUICK).stdout


def test_a_model_is_not_scored_on_its_own_predictions(model, run, new_folder, tmp_path):
    mv.save(model, tmp_path / "m")
    run("predict", tmp_path / "m", new_folder, "-o", table := tmp_path / "p.csv")
    for line in (["score", tmp_path / "m", table], ["evaluate", table, *QUICK]):
        assert "accepted from a model" in run(*line, status=1).stderr
    assert "correctly" not in run("train", table, "-o", tmp_path / "again", *QUICK).stdout


def test_swapped_labels_are_far_below_chance(model):
    def is_called_so(labels):
        return "far below chance" in " ".join(mv.score(model, mv.Dataset(NEW, labels)).warnings)

    assert is_called_so(np.roll(LABELS, 4))
    assert not is_called_so(LABELS)
    assert not is_called_so(np.tile(LABELS[::4], 4))


def test_so_is_a_detector_with_the_wrong_good_label():
    detector = mv.AnomalyDetector("fast", false_alarms=0.1).fit(parts(10, shape=(40, 40))[0])
    data = mv.Dataset(*parts(6, 6, seed=1, shape=(40, 40)))
    assert "far below chance" in mv.score(detector, data, good_label="spotted").warnings[0]
    assert "far below" not in " ".join(mv.score(detector, data).warnings)


def test_a_cached_evaluation_repeats_the_warnings_of_its_trainings():
    first, again = (mv.evaluate(mv.Dataset(*textures(2)), quick(), folds=2) for _ in range(2))
    assert first.methods["EucFV"].train_seconds == again.methods["EucFV"].train_seconds
    assert "not calibrated" in " ".join(again.warnings)
    assert first.warnings == again.warnings
