"""Backbones as each version of their libraries saves and serves them."""

import hashlib
import json
from contextlib import nullcontext

import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_allclose

import mahavec as mv
from tests.hub import hub
from tests.networks import small_cnn, torch

timm = pytest.importorskip("timm")
transformers = pytest.importorskip("transformers")

RGB = np.random.default_rng(0).random((64, 96, 3), np.float32)
OWN = {"image_mean": [0.1, 0.2, 0.3], "image_std": [0.5, 0.6, 0.7]}
SMALL = {"hidden_size": 24, "num_hidden_layers": 2, "num_attention_heads": 2}
BATCH = torch.from_numpy(
    (RGB - np.float32(OWN["image_mean"])) / np.float32(OWN["image_std"])
).permute(2, 0, 1)[None]


def values(model, **settings):
    return mv.DeepFeatures(model, **settings).transform([RGB])[0].values


def saved(folder, config, name="preprocessor_config.json", processing=OWN):
    (model := transformers.AutoModel.from_config(config).eval()).save_pretrained(folder)
    (folder / name).write_text(json.dumps(processing))
    return model.requires_grad_(False)


@pytest.mark.skipif(not hasattr(transformers, "DINOv3ViTConfig"), reason="needs transformers 4.56")
def test_dinov3_gives_its_patch_tokens(tmp_path):
    config = transformers.DINOv3ViTConfig(num_register_tokens=4, intermediate_size=48, **SMALL)
    own = saved(tmp_path, config)(BATCH, output_hidden_states=True)
    assert_allclose(values(tmp_path), own.last_hidden_state[0, 5:], atol=1e-4)
    assert_allclose(values(tmp_path, pooled=True), own.pooler_output, atol=1e-4)
    assert values(tmp_path, layers=0).shape == (24, 24)


def test_the_normalisation_may_lie_inside_a_processors_settings(tmp_path):
    config = transformers.Dinov2Config(patch_size=16, **SMALL)
    model = saved(tmp_path, config, "processor_config.json", {"image_processor": OWN})
    assert_allclose(values(tmp_path), model(BATCH).last_hidden_state[0, 1:], atol=1e-4)


@pytest.mark.parametrize("form", ["custom_load", "flat"])
def test_timms_other_configurations(tmp_path, form):
    model = timm.create_model("resnet10t").eval().requires_grad_(False)
    timm.models._hub.save_for_hf(model, tmp_path, safe_serialization=True)
    config = json.loads((tmp_path / "config.json").read_text())
    recorded = config["pretrained_cfg"]
    recorded |= {"mean": OWN["image_mean"], "std": OWN["image_std"], "custom_load": form != "flat"}
    if form == "flat":
        config = config.pop("pretrained_cfg") | config | {"labels": ["a", "b"]}
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert_allclose(values(tmp_path), model.forward_features(BATCH)[0].flatten(1).T, atol=1e-4)


def test_swiglu_weights_answer_to_the_fingerprint_of_either_transformers(tmp_path):
    saved(tmp_path, transformers.Dinov2Config(use_swiglu_ffn=True, **SMALL))
    stored = safetensors.numpy.load_file(tmp_path / "model.safetensors")
    assert any("weights_in" in name for name in stored)

    def fingerprint(n_parts):
        """As docs/model-format.md defines it."""
        parts = (
            p for k, t in stored.items() for p in np.split(t, n_parts if "weights_in" in k else 1)
        )
        digests = sorted(hashlib.sha256(part.tobytes()).digest() for part in parts)
        return hashlib.sha256(b"".join(digests)).hexdigest()[:32]

    assert mv.DeepFeatures(tmp_path).transform([]).extractor.fingerprint == fingerprint(1)
    for known in map(fingerprint, (1, 2)):
        assert (
            mv.DeepFeatures(tmp_path, fingerprint=known).transform([]).extractor.fingerprint
            == known
        )
    with pytest.raises(ValueError, match="not those that the model was trained on"):
        values(tmp_path, fingerprint=fingerprint(4))


def test_apples_lack_of_memory_is_not_taken_for_a_wrong_size():
    class Greedy(torch.nn.Identity):
        def forward(self, pixels):
            if pixels.shape[2:] != (224, 224):
                raise RuntimeError("Invalid buffer size: 20.25 GB")
            return pixels

    with pytest.raises(MemoryError, match="too little memory"):
        values(torch.nn.Sequential(Greedy(), small_cnn()), layers="1")


@pytest.mark.parametrize("gated", [False, True])
def test_a_first_download_works_or_says_to_log_in(tmp_path, gated, new_machine, monkeypatch):
    saved(tmp_path / "served", transformers.Dinov2Config(**SMALL))
    refusal = pytest.raises(OSError, match=r"(?s)Cannot load the backbone.*Please log in.*hf auth")
    with hub(tmp_path / "served", gated) as address, refusal if gated else nullcontext():
        new_machine(address)
        monkeypatch.delenv("HF_TOKEN")
        assert values(f"somebody/tiny-{gated}").shape == (24, 24)
