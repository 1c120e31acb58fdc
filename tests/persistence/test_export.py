"""An exported file gives the model's answers, in ONNX Runtime and from the manual's program."""

import json
import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import mahavec as mv
from benchmarks.export import answers_of
from tests.boards import board
from tests.synthetic import cells, textures

pytestmark = [
    pytest.mark.usefixtures("one_core", "few_tokens"),
    pytest.mark.filterwarnings("ignore::mahavec.MahavecWarning"),
]
ROOT = Path(__file__).parents[2]
GREY, LABELS = textures(6, shape=(40, 48))
OTHERS = [*textures(1, shape=(40, 48), seed=5)[0], *textures(1, shape=(90, 61), seed=6)[0]]


def colour(grey):
    return np.uint8(255 * np.dstack([grey, grey[::-1], grey**2]).clip(0, 1))


@pytest.fixture
def settings(tiny_dinov2):
    return {"backbone": str(tiny_dinov2), "random_state": 0}


def exported(model, images, folder):
    """The file's answers and the model's, whose novelty and flags must agree."""
    mv.export(model, folder / "model.onnx")
    found, expected = answers_of(folder / "model.onnx", images), model.assess(images)
    assert_allclose(found["novelty"], expected.novelty, rtol=0.03, atol=0.03)
    assert_array_equal(found["unusual"], expected.unusual)
    return found, expected


@pytest.mark.parametrize(
    ("method", "more"),
    [
        ("deep", {}),
        ("probe", {"min_recall": {LABELS[0]: 0.8}}),
        ("deep", {"order": sorted(set(LABELS))[::-1], "max_side": 64}),
        ("deep", {"any_positive": LABELS[0]}),
    ],
)
def test_classes(method, more, settings, tmp_path):
    model = mv.ImageClassifier(method, **settings, **more).fit(list(map(colour, GREY)), LABELS)
    images = [*map(colour, OTHERS), colour(OTHERS[0])[..., 0]]
    found, expected = exported(model, images, tmp_path)
    assert_allclose(found["probabilities"], expected.probabilities, atol=0.01)
    written = onnx.load(tmp_path / "model.onnx")
    classes = json.loads({each.key: each.value for each in written.metadata_props}["classes"])
    assert_array_equal(np.array(classes)[found["label"]], expected.labels)
    assert {each.domain for each in (*written.graph.node, *written.opset_import)} == {""}


def test_a_tuned_network(settings, tmp_path, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.setattr("mahavec.models.tuner.MOST_STEPS", 20)
    images, labels = cells()
    model = mv.ImageClassifier("tuned", **settings).fit(images, labels)
    assert model.branches_[-1].extractor.adapters is not None
    found, expected = exported(model, cells(3, seed=1)[0], tmp_path)
    assert_allclose(found["probabilities"], expected.probabilities, atol=0.01)


def test_a_number_and_several_labels(settings, tmp_path):
    images, new, rows = list(map(colour, GREY)), list(map(colour, OTHERS)), np.arange(len(GREY))
    found, expected = exported(mv.ImageRegressor(**settings).fit(images, rows / 7), new, tmp_path)
    ranges = [expected.values, expected.low, expected.high]
    assert_allclose([found[name] for name in ("value", "low", "high")], ranges, atol=0.02)
    flags = np.column_stack([rows < 9, rows >= 6]).astype(int)
    found, expected = exported(mv.ImageClassifier(**settings).fit(images, flags), new, tmp_path)
    assert_allclose(found["probabilities"], expected.probabilities, atol=0.01)
    assert_array_equal(found["labels"], expected.labels)


@pytest.mark.parametrize(
    ("n_channels", "more"), [(1, {}), (1, {"stretch": (1, 99)}), (5, {"channels": [4, 0]}), (4, {})]
)
def test_levels_and_channels_of_16_bits(n_channels, more, settings, tmp_path):
    def stored(grey):
        planes = [np.roll(grey, n, axis=0) * 3000 / (n + 1) for n in range(n_channels)]
        return np.dstack(planes).clip(0).astype(np.uint16).squeeze()

    model = mv.ImageClassifier("deep", **settings, **more).fit(list(map(stored, GREY)), LABELS)
    found, expected = exported(model, list(map(stored, OTHERS)), tmp_path)
    assert_allclose(found["probabilities"], expected.probabilities, atol=0.01)
    assert (tmp_path / "model.test.tif").is_file()


@pytest.fixture
def detector(settings, monkeypatch):
    monkeypatch.setattr("mahavec.models.detector_recipes.SIZE", 112)
    return mv.AnomalyDetector(false_alarms=0.1, **settings).fit(list(map(board, range(10))))


def test_a_detector_with_its_map_and_its_places(detector, tmp_path):
    images = [board(0), board(20, missing=1), board(21, turned=2, play=12)]
    found, _ = exported(detector, images, tmp_path)
    assert found["unusual"].tolist() == [False, True, True]
    expected = detector.explain(images[1]).heatmap
    assert_allclose(found["heatmap"][1], expected, atol=0.05 * expected.max())


def test_the_manuals_program(detector, run, tmp_path, monkeypatch):
    if not (library := ROOT / "build/onnxruntime").is_dir():
        pytest.skip("ONNX Runtime's library is not installed (make build/onnxruntime)")
    monkeypatch.chdir(tmp_path)
    mv.save(detector, "model.safetensors")
    run("export", "model.safetensors", "-o", "model.onnx")
    source = re.search(r"```cpp\n(.*?)```", (ROOT / "docs/line.md").read_text(), re.DOTALL)[1]
    Path("inspect.cpp").write_text(source)
    headers, lib = next(library.rglob("onnxruntime_cxx_api.h")).parent, library / "lib"
    paths = [f"-I{headers}", f"-L{lib}", f"-Wl,-rpath,{lib}"]
    subprocess.run(["g++", "-std=c++17", "inspect.cpp", *paths, "-lonnxruntime"], check=True)

    def inspected(image):
        novelty, verdict = subprocess.check_output(["./a.out", "model.onnx", image]).split()
        return float(novelty), verdict == b"flagged"

    expected = json.loads(Path("model.test.json").read_text())
    assert inspected("model.test.ppm") == (
        pytest.approx(expected["novelty"], rel=0.02),
        expected["unusual"],
    )
    for image in (board(0), board(20, missing=1)):
        Image.fromarray(image).convert("RGB").save("part.ppm")
        found = detector.assess([image])
        assert inspected("part.ppm") == (
            pytest.approx(found.novelty[0], rel=0.03),
            found.unusual[0],
        )


def test_what_no_file_can_hold_is_refused_and_a_wrong_file_is_not_written(
    settings, tmp_path, monkeypatch
):
    images, path = list(map(colour, GREY)), tmp_path / "model.onnx"
    for model, cause in (
        (mv.ImageClassifier("fast", n_words=4), "SIFT"),
        (mv.ImageClassifier("deep", tile=28, **settings), "tiles"),
    ):
        with pytest.raises(ValueError, match=f"(?s){cause}.*mahavec serve"):
            mv.export(model.fit(images, LABELS), path)
    model = mv.ImageClassifier("deep", **settings).fit(images, LABELS)
    monkeypatch.setattr(
        "mahavec.persistence.onnx_file.pixels_in_graph", lambda _, image: image.astype(np.float32)
    )
    with pytest.raises(ValueError, match="nothing was written"):
        mv.export(model, path)
    assert not list(tmp_path.iterdir())
