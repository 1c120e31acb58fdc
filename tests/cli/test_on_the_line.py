"""After the first model: several sets, a comparison with the old model, and drift."""

import json
import shutil

import numpy as np
import pytest
from scipy import ndimage, stats

import mahavec as mv
from mahavec.datasets.merging import merged
from mahavec.evaluation.statistics import sign_flip_test
from mahavec.models.drift import Seen, UsualLooks, drift_in
from mahavec.web.prediction_server import WarmModel
from tests.synthetic import textures, write_image

pytestmark = [
    pytest.mark.usefixtures("one_core"),
    pytest.mark.filterwarnings("ignore::mahavec.MahavecWarning"),
]
QUICK = ("--method", "fast", "--words", "4")


def write_set(folder, seed, per_class=5, change=lambda image: image):
    for n, (image, label) in enumerate(zip(*textures(per_class, seed), strict=True)):
        write_image(folder / label / f"{'abcdefgh'[seed]}{n}.png", change(np.dstack([image] * 3)))
    return folder


def fitted(folder, shuffled=False):
    data = mv.load_images(folder)
    labels = np.roll(data.labels, len(data) // 3 * shuffled)
    return mv.ImageClassifier("fast", n_words=4, random_state=0).fit(data.images, labels)


def write_table(path, data, rows):
    lines = [f"{data.images[n]},{data.labels[n]},P{n // 2}" for n in rows]
    path.write_text("\n".join(["image,label,group", *lines]))
    return path


def test_sets_are_joined_with_their_groups(run, tmp_path):
    first, new = mv.load_images(write_set(tmp_path / "a", 0)), write_set(tmp_path / "new", 1)
    old = write_table(tmp_path / "old.csv", first, range(9))
    more = write_table(tmp_path / "more.csv", first, range(7, 15))
    data = mv.load_images([old, more, new])
    assert data.labels.tolist() == 2 * first.labels.tolist()
    assert data.groups[:15].tolist() == [f"P{n // 2}" for n in range(15)]
    assert len(set(data.groups)) == 8 + 15
    assert data.metadata["set"].tolist() == [str(old)] * 9 + [str(more)] * 6 + [str(new)] * 15
    assert "on 30 images" in run("train", old, more, new, "-o", tmp_path / "m", *QUICK).stdout
    run("evaluate", old, more, new, "--folds", "2", "--json", tmp_path / "e.json", *QUICK)
    assert len(json.loads((tmp_path / "e.json").read_text())["images"]) == 30

    first.labels = first.labels[::-1]
    with pytest.raises(ValueError, match=r"old\.csv, and .*more\.csv"):
        mv.load_images([old, write_table(more, first, range(15))])
    (label := next(new.iterdir())).rename(label.with_name(label.name.upper()))
    with pytest.raises(ValueError, match="differ only by case"):
        mv.load_images([old, new])


def test_sets_of_several_labels_are_joined_by_the_labels_names(tmp_path):
    images = mv.load_images(write_set(tmp_path / "a", 0)).images
    for name, start, header in (("x", 0, "crack,dark"), ("y", 4, "dark,crack")):
        rows = [f"{images[start + n]},{n % 2},{int(n > 2)}" for n in range(4)]
        (tmp_path / f"{name}.csv").write_text("\n".join([f"image,{header}", *rows]))
    data = mv.load_images([tmp_path / "x.csv", tmp_path / "y.csv"], target="labels")
    assert data.labels["crack"].tolist() == [0, 1, 0, 1, 0, 0, 0, 1]


def test_a_new_model_is_compared_with_the_old_on_images_that_trained_neither(run, tmp_path):
    old, new, test = (
        write_set(tmp_path / name, n) for n, name in enumerate(("old", "new", "test"))
    )
    mv.save(fitted(old, shuffled=True), worse := tmp_path / "old.safetensors")
    mv.save(fitted(new), better := tmp_path / "new.safetensors")
    fair = sorted(map(str, test.rglob("*.png")))
    for folder in (old, new):
        shutil.copytree(folder, test, dirs_exist_ok=True)
    said = run("score", better, test, "--against", worse, "--json", tmp_path / "s.json")
    assert "better than the other, by more than luck" in " ".join(said.stdout.split())
    change = json.loads((tmp_path / "s.json").read_text())["change"]
    assert (sorted(change["mended"]), change["broken"]) == (fair, [])
    assert (change["old"], change["new"]) == (0, 1)
    assert mv.score(mv.load(worse), test, against=mv.load(better)).change.broken == change["mended"]

    # The same images prove nothing if they show only three specimens.
    few = mv.Dataset((data := mv.load_images(test)).images, data.labels, data.labels)
    for per in ("image", "group"):
        assert mv.score(mv.load(better), few, against=mv.load(worse), per=per).change.p == 0.25
    assert mv.score(mv.load(better), test, against=mv.load(better)).change.p == 1


def test_the_errors_of_two_regressors_are_compared():
    images, values = textures(8)[0], np.repeat([0.5, 1.5, 2.5], 8)
    new, old = (
        mv.ImageRegressor("fast", n_words=4, random_state=0).fit(images[::2], each[::2])
        for each in (values, values[::-1])
    )
    change = mv.score(new, mv.Dataset(images[1::2], values[1::2]), against=old).change
    errors = [np.abs(each.predict(images[1::2]) - values[1::2]).mean() for each in (old, new)]
    np.testing.assert_allclose([change.old, change.new], errors)
    assert change.low < change.new - change.old < change.high < 0


def test_with_one_image_a_group_the_test_is_mcnemars():
    gains = np.repeat([1.0, -1, 0], [9, 2, 30])
    assert sign_flip_test(gains, np.arange(41)) == pytest.approx(stats.binomtest(2, 11).pvalue)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("line")
    mv.save(fitted(write_set(folder / "train", 0, 10)), folder / "model.safetensors")
    return folder / "model.safetensors"


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda image: image, None),
        (lambda image: image / 2, "are darker (50% of the light)."),
        (lambda image: ndimage.gaussian_filter(image, (2, 2, 0)), "are blurred."),
        (lambda image: image * [1, 0.95, 0.8], "of another tint."),
    ],
)
def test_predict_says_how_a_batch_has_drifted(change, words, saved, run, tmp_path):
    batch = write_set(tmp_path / "new", 1, 10, change)
    said = " ".join(run("predict", saved, batch, "-o", tmp_path / "p.csv").stderr.split())
    assert words in said if words else "drifted" not in said


def test_the_server_watches_its_last_images(saved):
    warm, images = WarmModel(mv.load(saved), near_copies=False), textures(10, 1)[0]

    def has_drifted(image):
        return "darker" in " ".join(warm.reply([image], ["0"])["warnings"])

    assert [has_drifted(image / 2) for image in images] == [False] * 29 + [True]
    assert not list(map(has_drifted, images))[-1]


def test_neither_another_mix_of_classes_nor_a_new_specimen_is_drift():
    rng, classes, groups = np.random.default_rng(0), np.arange(120) // 60, np.arange(120) // 10

    def looks(classes, groups):
        return (
            classes[:, None]
            + rng.normal(0, 0.2, (12, 4))[groups]
            + rng.normal(0, 0.1, (len(groups), 4))
        )

    def is_drift(is_unusual=False):
        usual = UsualLooks.of(np.column_stack([looks(classes, groups), classes, groups]))
        return drift_in(
            [Seen(each, is_unusual) for each in looks(classes[:30], groups[:30])], usual
        )

    assert np.mean([bool(is_drift()) for _ in range(400)]) < 0.05
    assert "otherwise different" in is_drift(is_unusual=True)[0]


def test_a_tables_own_column_called_set_does_not_hide_the_sets():
    parts = [mv.Dataset([np.zeros((8, 8))] * 2, ["a", "b"]) for _ in range(2)]
    for part in parts:
        part.metadata = {"set": np.array(["x", "y"], object)}
    found = merged(parts, ["old", "new"]).metadata
    assert found["set"].tolist() == ["old", "old", "new", "new"]
    assert found["own_set"].tolist() == ["x", "y", "x", "y"]
