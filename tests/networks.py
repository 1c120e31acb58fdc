"""Networks for tests: the real ones by name, and a small one with seeded weights."""

import json
from contextlib import contextmanager

import numpy as np
import pytest
import safetensors.numpy

torch = pytest.importorskip("torch", reason="the extra 'deep' is not installed")

DINO, RESNET18, RESNET50 = "facebook/dinov2-small", "timm/resnet18.a1_in1k", "microsoft/resnet-50"
IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


def small_cnn(seed=0):
    nn = torch.nn
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        return nn.Sequential(
            nn.Conv2d(3, 6, 5, 2, 2), nn.ReLU(inplace=True), nn.Conv2d(6, 8, 3, 2, 1), nn.ReLU()
        )


def write_tiny_dinov2(folder, n_registers=0):
    """Two narrow blocks with seeded weights, in the form of the published files."""
    rng, width = np.random.default_rng(0), 32
    shapes = {
        "embeddings.cls_token": (1, 1, width),
        "embeddings.mask_token": (1, width),
        "embeddings.position_embeddings": (1, 17, width),
        **({"embeddings.register_tokens": (1, n_registers, width)} if n_registers else {}),
    }
    layers = {"embeddings.patch_embeddings.projection": (width, 3, 14, 14), "layernorm": (width,)}
    for block in ("encoder.layer.0", "encoder.layer.1"):
        for name in ("attention.query", "attention.key", "attention.value", "output.dense"):
            layers[f"{block}.attention.{name}"] = (width, width)
        layers |= {f"{block}.norm1": (width,), f"{block}.norm2": (width,)}
        layers |= {f"{block}.mlp.fc1": (4 * width, width), f"{block}.mlp.fc2": (width, 4 * width)}
        shapes |= {f"{block}.layer_scale{n}.lambda1": (width,) for n in (1, 2)}
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    weights = {
        name: rng.normal(len(shape) == 1 and "bias" not in name, 0.1, shape).astype("f")
        for name, shape in shapes.items()
    }
    config = {
        "model_type": "dinov2_with_registers" if n_registers else "dinov2",
        "hidden_size": width,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "image_size": 56,
        "patch_size": 14,
        "num_register_tokens": n_registers,
    }
    processing = {"image_mean": IMAGENET[0], "image_std": IMAGENET[1]}
    safetensors.numpy.save_file(weights, folder / "model.safetensors", {"format": "pt"})
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "preprocessor_config.json").write_text(json.dumps(processing))
    return folder


@contextmanager
def counting():
    """Give a list that receives the size of each batch that a network runs on."""
    sizes = []

    def note(module, inputs):
        if isinstance(module, torch.nn.Conv2d) and module.in_channels == 3:
            sizes.append(len(inputs[0]))

    with torch.nn.modules.module.register_module_forward_pre_hook(note):
        yield sizes
