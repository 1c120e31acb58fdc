"""Loading a torch network: from Hugging Face or timm by name, from a folder, or as a module."""

import copy
import inspect
import json
import logging
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from mahavec.features.backbones.backbone import IMAGENET, Normalization
from mahavec.features.backbones.weight_files import (
    CONFIG,
    WEIGHTS,
    check_whole,
    find_file,
    hub,
    lack_of_room,
    needs_login,
    offline_first,
    recorded_normalization,
)

_USUAL_SIDE = 224
_TIMM_WEIGHTS = (WEIGHTS, "pytorch_model.bin")


class Network(NamedTuple):
    module: nn.Module
    # The final map or tokens, and the model's own pooled feature if it has one.
    forward: Callable[[Tensor], tuple[Tensor | None, Tensor | None]]
    stages: Sequence[str]  # The names of its blocks or stages, from the input on.
    normalization: Normalization | None  # None if it is not recorded.
    side: int = _USUAL_SIDE  # An input size that it is sure to take.
    one_size: bool = False


def from_module(module: nn.Module) -> Network:
    module = copy.deepcopy(module)  # The user's own keeps its mode, device and hooks.
    if hasattr(module, "pretrained_cfg") and hasattr(module, "forward_features"):
        return _wrap_timm(module)
    if getattr(module, "main_input_name", None) == "pixel_values":
        return _wrap_transformers(module, None)

    def forward(pixels: Tensor) -> tuple[None, None]:
        module(pixels)
        return None, None

    return Network(module, forward, [], IMAGENET)


def from_name(name: str) -> Network:
    """No code from the repository is ever run."""
    folder = Path(name).expanduser()
    hub()  # transformers and timm download through it.
    check_whole(folder)
    try:
        with _quiet():
            return _load(str(folder) if folder.is_dir() else _repository(name))
    except ImportError:
        raise
    except Exception as error:  # The hub's client, timm and transformers each have their own.
        if not folder.is_dir() and (on_disk := lack_of_room(error)):
            raise OSError(f"Cannot keep the backbone {name}: {on_disk}") from error
        if needs_login(error):
            raise OSError(
                f"Cannot load the backbone {name}: {' '.join(str(error).split())}\n"
                "Check the name. If the model is gated or private, ask for access on its page at "
                "Hugging Face, and log in with 'hf auth login' or set HF_TOKEN."
            ) from error
        cause = (str(error).strip() or type(error).__name__).splitlines()[0]
        raise OSError(
            f"Cannot load the backbone {name}: {cause}\n"
            "Check the name and the network. To work offline, copy the model's files from "
            "Hugging Face into a folder, and give that as `backbone`."
        ) from error


def _repository(name: str) -> str:
    name = name.removeprefix("hf-hub:").removeprefix("hf_hub:")
    if "/" in name:
        return name
    import timm

    settings = timm.models.get_pretrained_cfg(name) if timm.is_model(name) else None
    if settings is None or not settings.hf_hub_id:
        raise FileNotFoundError("it is no folder, and no pretrained model of timm.")
    return str(settings.hf_hub_id)


def _load(source: str) -> Network:
    settings = json.loads(find_file(source, CONFIG).read_text("utf-8"))
    if "architecture" in settings and settings.get("model_type") in (None, "timm_wrapper"):
        return _load_timm(source, settings)
    return _load_transformers(source)


def _load_transformers(source: str) -> Network:
    import transformers

    def fetch(local_files_only: bool, token: bool) -> Any:
        bars = transformers.utils.logging
        hidden = local_files_only and bars.is_progress_bar_enabled()  # Only a download is slow.
        if hidden:
            bars.disable_progress_bar()
        try:
            return transformers.AutoModel.from_pretrained(
                source,
                local_files_only=local_files_only,
                token=token,
                output_loading_info=True,
                trust_remote_code=False,
            )
        finally:
            if hidden:
                bars.enable_progress_bar()

    module, found = offline_first(fetch)
    # transformers would fill what is missing with random numbers, which no fingerprint matches.
    if missing := [key for key in found["missing_keys"] if not key.startswith("pooler.")]:
        raise ValueError(f"its weights lack {missing[0]}.")
    if found["missing_keys"]:
        module.pooler = None
    return _wrap_transformers(module, recorded_normalization(source))


def _load_timm(source: str, settings: dict[str, Any]) -> Network:
    import timm

    recorded = settings.get("pretrained_cfg", settings)  # The older form has no such part.
    recorded = recorded | {key: settings[key] for key in ("num_classes",) if key in settings}
    known = {field.name for field in fields(timm.models.PretrainedCfg)}
    # `custom_load` is about the weights as their authors published them, not about this file.
    weights = {"file": str(find_file(source, *_TIMM_WEIGHTS)), "custom_load": False}
    create = partial(
        timm.create_model,
        settings["architecture"],
        pretrained=True,
        pretrained_cfg={key: recorded[key] for key in known & set(recorded)} | weights,
        **settings.get("model_args", {}),
    )
    try:
        network = _wrap_timm(create(dynamic_img_size=True))
    except TypeError:  # Only transformers have that argument.
        network = _wrap_timm(create())
    return network if "mean" in recorded else network._replace(normalization=None)


def _wrap_timm(module: Any) -> Network:
    def forward(pixels: Tensor) -> tuple[Tensor, Tensor]:
        final = module.forward_features(pixels)
        return final, module.forward_head(final, pre_logits=True)

    info, settings = getattr(module, "feature_info", []), module.pretrained_cfg
    stages = [stage["module"] for stage in getattr(info, "info", info)]
    normalization = (settings["mean"], settings["std"]) if "mean" in settings else None
    return Network(module, forward, stages, normalization, settings.get("input_size", [224])[-1])


def _wrap_transformers(module: Any, normalization: Normalization | None) -> Network:
    # Leave out CLIP's text model and any head. DINOv3's base takes no pixels, so it stays whole.
    for part in (getattr(module, "vision_model", module.base_model), module):
        if "pixel_values" in (accepted := inspect.signature(part.forward).parameters):
            module = part
            break
    else:
        raise ValueError("it is not a model of images.")
    if getattr(module.config, "mask_ratio", 0):
        raise ValueError("it hides patches at random. Use its weights through timm.")
    options = {key: True for key in ("interpolate_pos_encoding",) if key in accepted}

    def forward(pixels: Tensor) -> tuple[Tensor, Tensor | None]:
        output = module(pixel_values=pixels, **options)
        return output.last_hidden_state, getattr(output, "pooler_output", None)

    lists = [(n, m) for n, m in module.named_modules() if isinstance(m, nn.ModuleList) and len(m)]
    prefix, blocks = min(lists, key=lambda pair: pair[0].count("."), default=("", []))
    side = getattr(module.config, "image_size", None)
    side = side if isinstance(side, int) else _USUAL_SIDE
    one_size = hasattr(module.config, "window_size")  # Swin shrinks its windows for good.
    stages = [f"{prefix}.{index}" for index in range(len(blocks))]
    return Network(module, forward, stages, normalization, side, one_size)


@contextmanager
def _quiet() -> Iterator[None]:
    """Loading reports unused heads, and takes numbers from the global generator."""
    level = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"), torch.random.fork_rng(devices=[]):
            yield
    finally:
        logging.disable(level)
