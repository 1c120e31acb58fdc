"""What holds for every kind of model. A new kind adds an entry to `KINDS`."""

import json
import pickle
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import mahavec as mv
from tests.crowds import form
from tests.running import running
from tests.spying import locally
from tests.synthetic import (
    GRADES,
    cells,
    quick,
    use_few_tokens,
    write_folders,
    write_image,
    write_parts,
    write_surfaces,
)

SHAPE = (40, 40)


class Kind(NamedTuple):
    model: object
    write: Callable  # It writes a labelled set of a seed.
    teach: Callable  # It gives the arguments of `fit`, less the groups.
    reading: tuple = ()  # The options of `load_images`, as pairs.
    figure: str = "auc"


def textures(root, seed):
    return write_folders(root, seed=seed, shape=SHAPE)


def objects(root, seed):
    for n, (pixels, label) in enumerate(zip(*cells(8, seed, side=SHAPE[0]), strict=True)):
        write_image(root / label / f"{n:02}.png", pixels)
    return root


def parts(root, seed):
    return write_parts(root, 12, 4, seed=seed, shape=SHAPE)


def labelled(data):
    return data.images, data.labels


def good(data):
    return (data.images[data.labels == "good"],)


DETECTING = {"false_alarms": 0.2, "random_state": 0}
KINDS = {
    "classifier of words": Kind(quick("fast", n_words=4), textures, labelled),
    "classifier of a network": Kind(mv.ImageClassifier("deep", random_state=0), textures, labelled),
    "tuned classifier": Kind(mv.ImageClassifier("tuned", random_state=0), objects, labelled),
    "classifier of tiles": Kind(quick("GMahaBoVW", n_words=12, tile=32), textures, labelled),
    "regressor": Kind(
        mv.ImageRegressor("fast", n_words=4, random_state=0),
        write_surfaces,
        labelled,
        [("target", "number")],
        "r2",
    ),
    "grades of tiles": Kind(
        quick("fast", n_words=4, order=list(GRADES), tile=32),
        write_surfaces,
        labelled,
        [("label_column", "grade")],
    ),
    "several labels": Kind(
        quick("fast", n_words=4), write_surfaces, labelled, [("target", "labels")], "mean_auc"
    ),
    "detector": Kind(mv.AnomalyDetector("fast", **DETECTING), parts, good),
    "detector of tiles": Kind(mv.AnomalyDetector("deep", tile=28, **DETECTING), parts, good),
}


class Fitted(NamedTuple):
    model: object
    arguments: tuple
    groups: list
    new: mv.Dataset
    expected: object  # What it says of the new images.
    path: object
    figure: str


@pytest.fixture(scope="module", params=KINDS)
def fitted(request, tmp_path_factory):
    kind, root = KINDS[request.param], tmp_path_factory.mktemp("contract")
    sets = (kind.write(root / str(seed), seed) for seed in (0, 1))
    old, new = (mv.load_images(each, **dict(kind.reading)) for each in sets)
    arguments = kind.teach(old)
    groups = [f"old{n // 2}" for n in range(len(arguments[0]))]
    with pytest.MonkeyPatch.context() as patch, locally():
        use_few_tokens(patch)
        patch.setenv("MAHAVEC_CACHE", str(root / "cache"))
        if (model := clone(kind.model)).method == "tuned":
            model.set_params(backbone=str(request.getfixturevalue("tiny_dinov2")))
        model.fit(*arguments, groups=groups)
        mv.save(model, root / "model.safetensors")
        expected = model.assess(new.images)
    return Fitted(model, arguments, groups, new, expected, root / "model.safetensors", kind.figure)


@pytest.fixture(autouse=True)
def _with_its_features(fitted, cache, few_tokens, monkeypatch):
    monkeypatch.setenv("MAHAVEC_CACHE", str(fitted.path.with_name("cache")))


def assert_same(found, expected):
    for name, values in vars(expected).items():
        if isinstance(values, np.ndarray):
            assert_array_equal(getattr(found, name), values)
    assert_array_equal(found.tiles.novelty, expected.tiles.novelty)


def test_a_fit_depends_on_the_seed_and_not_on_the_cores(fitted, tmp_path):
    with pytest.raises(NotFittedError):
        (model := clone(fitted.model)).assess(fitted.new.images)
    assert model.set_params(n_jobs=1).fit(*fitted.arguments, groups=fitted.groups) is model
    mv.save(model, tmp_path / "m")
    assert (tmp_path / "m").read_bytes() == fitted.path.read_bytes()


def test_a_broken_image_gets_a_problem_and_changes_no_other_answer(fitted):
    found = fitted.model.assess([b"no image", *fitted.new.images[:2]])
    assert (found.problems != "").tolist() == [True, False, False]
    assert_allclose(found.novelty[1:], fitted.expected.novelty[:2])
    with pytest.raises(ValueError, match="damaged or not an image"):
        fitted.model.predict([b"no image"])


def test_it_is_saved_and_pickled_whole(fitted):
    for model in (mv.load(fitted.path), pickle.loads(pickle.dumps(fitted.model))):
        assert repr(model) == repr(fitted.model)
        assert_same(model.assess(fitted.new.images), fitted.expected)


def test_it_answers_for_groups_and_knows_those_of_its_training(fitted):
    new, found = fitted.new, fitted.expected
    alone = found.by_group(range(len(new)))
    assert_array_equal(alone.unusual, found.unusual)
    assert found.by_group(np.arange(len(new)) // 2).n_images.tolist() == [2] * (len(new) // 2)
    groups = [fitted.groups[0], *(f"new{n}" for n in range(1, len(new)))]
    scored = mv.score(fitted.model, mv.Dataset(new.images, new.labels, groups))
    assert scored.splits[0].test.tolist() == list(range(1, len(new)))


def test_a_cluster_gives_the_same_model_and_answers(fitted, client, only_on_workers, tmp_path):
    only_on_workers()
    mv.save(
        model := clone(fitted.model).fit(*fitted.arguments, groups=fitted.groups), tmp_path / "m"
    )
    assert (tmp_path / "m").read_bytes() == fitted.path.read_bytes()
    assert_same(model.assess(fitted.new.images), fitted.expected)


def test_the_server_gives_the_same_answers(fitted):
    with running("serve", fitted.path) as server:
        rows = server.post("/predict", files=form(fitted.new.images[:4])).json()["predictions"]
    assert [row["novelty"] for row in rows] == fitted.expected.novelty[:4].tolist()
    assert [row["unusual"] for row in rows] == fitted.expected.unusual[:4].tolist()


def test_it_is_scored_explained_and_reported(fitted, tmp_path):
    found = mv.score(fitted.model, fitted.new)
    (result,) = found.methods.values()
    figure = result.auc if fitted.figure == "auc" else result.metrics[fitted.figure].value
    assert figure > (0.85 if fitted.figure == "r2" else 0.95)
    assert json.loads(json.dumps(found.to_dict(), allow_nan=False))["notes"] == fitted.new.notes
    assert fitted.model.explain(fitted.new.images[-1]).heatmap.shape == SHAPE
    mv.write_report(found, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert all(text in page for text in ("For a paper", fitted.new.notes[0]))
