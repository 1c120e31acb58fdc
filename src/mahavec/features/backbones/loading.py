"""Choosing the runtime for a network, and keeping the last few that were loaded."""

import os
import re
import sys
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import safetensors.numpy

from mahavec.features.backbones.adapters import Adapters
from mahavec.features.backbones.backbone import Backbone, Layer
from mahavec.features.backbones.official import (
    check_digest,
    downloaded_folder,
    official_folder,
    official_of,
)
from mahavec.features.backbones.weight_files import WEIGHTS, check_whole, is_plain_dinov2
from mahavec.runtime.devices import torch_device, uses_torch

_KEPT_BACKBONES = 3
_BLOCK = re.compile(r"encoder\.layer\.\d+")  # The only named layers that the ONNX graph gives.
_loaded: dict[Any, Backbone] = {}
_loading = threading.Lock()


def quickest_precision(model: Any, device: Any) -> str:
    return "int8" if not uses_torch(device) and _has_onnx_graph(model) else "float32"


def _has_onnx_graph(model: Any) -> bool:
    if not isinstance(model, str | os.PathLike):
        return False
    if official_of(os.fspath(model)) is not None:
        return True
    check_whole(folder := Path(model).expanduser())
    return is_plain_dinov2(folder)


def is_downloaded(model: str) -> bool:
    """Whether an official network's weights are on this machine."""
    return (official := official_of(model)) is not None and downloaded_folder(official) is not None


def runs_on_onnx(model: Any, device: Any, layers: Sequence[Layer]) -> bool:
    inner = any(isinstance(layer, str) and not _BLOCK.fullmatch(layer) for layer in layers)
    return not inner and not uses_torch(device) and _has_onnx_graph(model)


def load_backbone(
    model: Any, device: str, precision: str, layers: Sequence[Layer], adapters: Adapters | None
) -> Backbone:
    """They are kept by what they are made of, so changed weights are loaded anew."""
    on_onnx = runs_on_onnx(model, device, layers)
    if adapters and not _has_onnx_graph(model):
        raise ValueError("This model's adapters are for DINOv2. Give its folder as `backbone`.")
    try:
        key = (_identity(model), precision if on_onnx else device, adapters and adapters.digest)
        with _loading:
            if (backbone := _loaded.pop(key, None)) is None:
                load, where = (_on_onnx, precision) if on_onnx else (_on_torch, device)
                backbone = load(model, where, adapters)
            _loaded[key] = backbone
            while len(_loaded) > _KEPT_BACKBONES:
                del _loaded[next(iter(_loaded))]
    except ImportError as error:
        if on_onnx:
            raise
        raise ImportError(
            f"This network needs torch, transformers and timm ({error}). Only DINOv2's blocks, on "
            "the CPU, run without them.\n"
            "Install mahavec's extra 'deep': in its folder, run pip install '.[deep]'"
        ) from error
    return backbone


def _identity(model: Any) -> Any:
    if isinstance(model, str):
        folder = Path(model).expanduser().resolve()
        files = sorted(folder.iterdir()) if folder.is_dir() else []
        return model, *((f, f.stat().st_size, f.stat().st_mtime_ns) for f in files if f.exists())
    if not (torch := sys.modules.get("torch")) or not isinstance(model, torch.nn.Module):
        raise ValueError(
            "The backbone must be a Hugging Face or timm name, a folder, or a torch.nn.Module; "
            f"got {model!r}."
        )
    from mahavec.features.backbones import torch_identity

    return torch_identity.weights_fingerprint(model), torch_identity.structure_fingerprint(model)


def _on_onnx(model: Any, precision: str, adapters: Adapters | None) -> Backbone:
    from mahavec.features.backbones.onnx_backbone import OnnxBackbone

    official = official_of(model)
    fingerprint = official and official.fingerprint
    return OnnxBackbone(Path(_source(model)), precision, fingerprint, adapters)


def _on_torch(model: Any, device: str, adapters: Adapters | None) -> Backbone:
    if isinstance(model, str):
        _check_folder_exists(model)
    from mahavec.features.backbones.torch_backbone import TorchBackbone
    from mahavec.features.backbones.torch_sources import from_module, from_name

    torch_device(device)  # An absent one shows before anything is downloaded.
    network = from_name(_source(model)) if isinstance(model, str) else from_module(model)
    backbone = TorchBackbone(network, device)
    if adapters:
        backbone.adapt(adapters, safetensors.numpy.load_file(Path(_source(model), WEIGHTS)))
    return backbone


def _source(model: str) -> str:
    """The checked folder of an official network. Any other name stands for itself."""
    if (official := official_of(model)) is None:
        return str(Path(model).expanduser()) if model.startswith("~") else model
    check_digest(official, folder := official_folder(official))
    return str(folder)


def _check_folder_exists(model: str) -> None:
    """A folder that has moved must not be answered with advice to install torch."""
    path = Path(model).expanduser()
    if path.is_file():
        raise ValueError(f"The backbone {model} is a file. Give the folder with its config.json.")
    is_name = not model.startswith(("/", ".", "~")) and model.count("/") < 2 and "\\" not in model
    if not is_name and not path.is_dir():
        raise FileNotFoundError(
            f"Cannot load the backbone {model}: there is no such folder.\n"
            "Give the folder where its files are now, or its name, as `backbone`."
        )
