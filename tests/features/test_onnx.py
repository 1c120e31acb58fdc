"""DINOv2 without torch: its tokens, its weights' way here, and what does not leave the machine."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import scipy.stats
import skimage.data
from numpy.testing import assert_allclose, assert_array_equal
from safetensors.numpy import load_file

import mahavec as mv
from mahavec.features.backbones.dinov2_graph import build_graph
from mahavec.features.backbones.official import OFFICIAL, official_folder
from tests.hub import hub
from tests.without import without_torch

PHOTO = skimage.data.coffee().astype(np.float32) / 255
SMALL = OFFICIAL["dinov2-small"]


def values(pixels, *arguments, **settings):
    return mv.DeepFeatures(*arguments, **settings).transform([pixels])[0].values


def cosines(found, expected):
    lengths = np.linalg.norm(found, axis=1) * np.linalg.norm(expected, axis=1)
    return (found * expected).sum(axis=1) / lengths


@pytest.mark.parametrize("name", OFFICIAL)
def test_the_tokens_and_the_fingerprint_are_those_of_transformers(name):
    transformers, torch = pytest.importorskip("transformers"), pytest.importorskip("torch")
    model = transformers.AutoModel.from_pretrained(official_folder(OFFICIAL[name]))
    shapes = [(14, 14), (75, 131), (28, 600)] + ([(400, 560)] if "small" in name else [])
    for height, width in shapes:
        pixels = PHOTO[:height, :width]
        normalised = (pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
        with torch.no_grad():
            batch = torch.tensor(normalised, dtype=torch.float32).permute(2, 0, 1)[None]
            own = model(batch, output_hidden_states=True)
        first = 5 if "registers" in name else 1
        for settings, expected in (
            ({}, own.last_hidden_state[0, first:]),
            ({"layers": 3}, own.hidden_states[4][0, first:]),
            ({"pooled": True}, own.pooler_output),
        ):
            found = values(pixels, f"facebook/{name}", **settings)
            assert cosines(found, expected.numpy()).min() > 0.99999
    extractors = (mv.DeepFeatures(each, normalization=[[0.5] * 3] * 2) for each in (name, model))
    by_name, by_module = (each.transform([]).extractor for each in extractors)
    assert by_name.fingerprint == by_module.fingerprint


def test_8_bits_come_close_are_asked_for_and_do_not_depend_on_the_batch():
    exact, rough = (values(PHOTO, size=224, precision=each) for each in ("float32", "int8"))
    assert_array_equal(values(PHOTO, size=224), exact)
    assert 0.99 < cosines(rough, exact).mean() < 1 - 1e-6
    mv.clear_cache()
    together = mv.DeepFeatures(size=224, precision="int8", batch_size=2)
    assert_array_equal(next(iter(together.transform([PHOTO, 1 - PHOTO]))).values, rough)


def test_a_layer_inside_a_block_and_a_device_go_to_torch():
    pytest.importorskip("transformers")
    pixels = PHOTO[:28, :42]
    assert values(pixels, layers="encoder.layer.0.mlp.fc1").shape == (6, 1536)
    assert cosines(values(pixels, device="cpu:0"), values(pixels)).min() > 0.99999
    with pytest.warns(mv.MahavecWarning, match="Here the network runs in float32"):
        values(pixels, device="cpu:0", precision="int8")


def test_a_block_can_take_the_final_layer_norm_on_either_runtime():
    pytest.importorskip("transformers")
    pixels = PHOTO[:28, :42]
    for device in ("cpu", "cpu:0"):
        found = values(pixels, layers=-1, layer_norm=True, device=device)
        assert_allclose(found, values(pixels), atol=2e-3)


def test_a_network_without_8_bits_or_a_final_norm_does_without():
    pytest.importorskip("timm")
    with pytest.warns(mv.MahavecWarning, match="Only DINOv2's blocks run in 8 bits"):
        found = values(PHOTO[:64, :64], "resnet18", 2, layer_norm=True, precision="int8")
    assert_allclose(found, scipy.stats.zscore(values(PHOTO[:64, :64], "resnet18", 2), 1), atol=1e-3)


def test_each_of_many_channels_passes_alone():
    pixels = np.dstack([PHOTO[:28, :42], PHOTO[100:128, :42, :2]])
    for settings in ({}, {"pooled": True}):
        alone = [values(pixels[..., channel], **settings) for channel in range(5)]
        assert_array_equal(values(pixels, **settings), np.hstack(alone))


@pytest.fixture
def plain_install(tmp_path):
    """Runs a command where there is no torch, and nothing has been downloaded."""

    def run(*arguments, **environment):
        environment = os.environ | {"HF_HOME": str(tmp_path / "home")} | environment
        environment.pop("HF_HUB_CACHE", None)
        return without_torch(*arguments, cwd=tmp_path, env=environment)

    return run


def test_the_first_use_says_what_it_downloads_and_asks_for_nothing_else(plain_install, folder):
    train, asked = ("train", folder, "-o", "m", "--method", "deep", "--no-calibrate"), []
    with hub(official_folder(SMALL), commit=SMALL.revision, log=asked) as address:
        first = plain_install(*train, HF_ENDPOINT=address)
        n_asked = len(asked)
        second = plain_install("predict", "m", folder, HF_ENDPOINT=address)
    assert (first.returncode, second.returncode) == (0, 0), first.stderr + second.stderr
    for fact in ("facebook/dinov2-small", "88 MB", "Apache License 2.0", "100%"):
        assert fact in first.stderr
    assert "Download" not in second.stderr
    assert len(asked) == n_asked
    assert {path.rpartition("/")[0] for path in asked} == {
        f"/facebook/dinov2-small/resolve/{SMALL.revision}"
    }


def test_other_weights_under_the_official_name_are_refused(plain_install, folder, tmp_path):
    served = shutil.copytree(official_folder(SMALL), tmp_path / "served")
    with (served / "model.safetensors").open("r+b") as file:
        file.seek(-4, os.SEEK_END)
        file.write(bytes(4))
    with hub(served, commit=SMALL.revision) as address:
        for line in (["fetch", "dinov2-small"], ["train", folder, "-o", "m", "--method", "probe"]):
            done = plain_install(*line, HF_ENDPOINT=address)
            assert (done.returncode, "not the published weights" in done.stderr) == (1, True)
    assert not (tmp_path / "dinov2-small").exists()


def test_an_offline_machine_is_told_how_to_bring_the_weights(plain_install, folder, tmp_path):
    train = ("train", folder, "-o", "m", "--no-calibrate", "--method")
    done = plain_install(*train, "deep", HF_HUB_OFFLINE="1")
    assert done.returncode == 1
    for remedy in ("mahavec fetch dinov2-small -o FOLDER", "--backbone", "fast needs no download"):
        assert remedy in done.stderr

    assert without_torch("fetch", "dinov2-small", "-o", tmp_path / "brought").returncode == 0
    assert (
        plain_install(*train, "deep", "--backbone", "brought", HF_HUB_OFFLINE="1").returncode == 0
    )
    data = mv.load_images(folder)
    expected = mv.ImageClassifier("deep", calibrate=False, random_state=0)
    assert_array_equal(mv.load(tmp_path / "m").coef_, expected.fit(data.images, data.labels).coef_)


def test_telemetry_is_off_before_the_libraries_start(tmp_path):
    """ONNX Runtime keeps an identifier and its events under the home folder, if it reports."""
    script = """
import json, os, sys
import numpy as np
seen = {}
def note(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        seen["at import"] = os.environ.get("ORT_DISABLE_TELEMETRY")
    if event.startswith("socket.") and event not in ("socket.__new__", "socket.bind"):
        seen[event] = True
sys.addaudithook(note)
import mahavec as mv
mv.DeepFeatures().transform([np.eye(14)])[0]
seen["hub"] = sys.modules["huggingface_hub"].constants.HF_HUB_DISABLE_TELEMETRY
seen |= {name: name in sys.modules for name in ("torch", "onnx")}
print(json.dumps(seen))
"""
    (home := tmp_path / "home").mkdir()
    environment = {
        "HOME": str(home),
        "HF_HUB_CACHE": str(official_folder(SMALL).parents[2]),
        "MAHAVEC_CACHE": str(tmp_path / "cache"),
        "ORT_DISABLE_TELEMETRY": "0",
    }
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
    assert json.loads(done.stdout) == {"at import": "1", "hub": True, "torch": False, "onnx": True}
    assert not [path for path in home.rglob("*") if path.is_file()]


def test_the_8_bit_graph_has_nothing_that_depends_on_the_processor():
    """AVX2 adds each two products of an unsigned and a signed byte in 16 bits."""
    folder = official_folder(SMALL)
    config = json.loads((folder / "config.json").read_text())
    graph = build_graph(load_file(folder / "model.safetensors"), config, int8=True)
    constants = graph.constants.values()
    largest = max(np.abs(each.astype(int)).max() for each in constants if each.dtype == np.int8)
    assert 0 < 2 * 255 * largest < 2**15
    # These add up in an order that depends on the width of the processor's vectors.
    assert not {"MultiHeadAttention", "Softmax"} & {node.kind for node in graph.nodes}
