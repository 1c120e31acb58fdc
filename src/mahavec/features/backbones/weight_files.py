"""A network's files, in a folder or on Hugging Face."""

import errno
import json
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import safetensors

from mahavec.features.backbones.backbone import Normalization

CONFIG, PROCESSING, WEIGHTS = "config.json", "preprocessor_config.json", "model.safetensors"
_OF_THE_DISK = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EACCES, errno.ENOTDIR, errno.EFBIG)
_USUAL_DINOV2 = {"hidden_act": "gelu", "qkv_bias": True, "use_swiglu_ffn": False}


def hub() -> Any:
    """Hugging Face's client, set to send nothing but its requests for files."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    import huggingface_hub.constants

    huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY = True  # It may have been imported before.
    return huggingface_hub


def find_file(source: str, *names: str) -> Path:
    """The first of these files that a folder or a repository has."""
    if Path(source).is_dir():
        for name in names:
            if (path := Path(source) / name).is_file():
                return path
        raise FileNotFoundError(f"The folder has no {names[0]}.")

    def fetch(**options: Any) -> str:
        errors = []
        for name in names:
            try:
                return str(hub().hf_hub_download(source, name, **options))
            except OSError as error:
                errors.append(error)
        raise errors[0]

    return Path(offline_first(fetch))


def offline_first(fetch: Callable[..., Any]) -> Any:
    """What is on disk is used as it is: no waiting for a network, and no silent update.

    The user's token goes only to a repository that refuses a stranger.
    """
    with suppress(AttributeError, OSError):  # transformers 4 raises the first for absent weights.
        return fetch(local_files_only=True, token=False)
    try:
        return fetch(local_files_only=False, token=False)
    except Exception as error:  # The hub's client and transformers each have their own.
        if not needs_login(error) or hub().get_token() is None:
            raise
    return fetch(local_files_only=False, token=True)


def needs_login(error: BaseException | None) -> bool:
    """The hub gives the same answer for a private model as for one that does not exist."""
    from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError

    while error is not None and not isinstance(error, GatedRepoError | RepositoryNotFoundError):
        error = error.__cause__
    return error is not None


def recorded_normalization(source: str) -> Normalization | None:
    """From the image processor's settings. transformers 5 may save them in a whole processor's."""
    try:
        path = find_file(source, PROCESSING, "processor_config.json")
    except OSError:
        if not Path(source).is_dir():  # Perhaps only the network failed, and a guess would stick.
            raise
        return None
    settings = json.loads(path.read_text("utf-8"))
    settings = settings.get("image_processor", settings)
    if settings.get("do_normalize") is False:
        return (0.0,) * 3, (1.0,) * 3
    return (settings["image_mean"], settings["image_std"]) if "image_mean" in settings else None


def check_whole(folder: Path) -> None:
    """A copy or a download may have stopped halfway."""
    for name in (CONFIG, PROCESSING, WEIGHTS):
        try:
            if (path := folder / name).is_file() and name == WEIGHTS:
                with safetensors.safe_open(path, framework="numpy"):
                    pass
            elif path.is_file():
                json.loads(path.read_bytes())
        except (ValueError, safetensors.SafetensorError):
            raise ValueError(
                f"The network's file {path} is cut short, or damaged. Copy it again; or if it was "
                f"downloaded, delete {path.resolve()}, and it will be fetched anew."
            ) from None


def lack_of_room(error: BaseException | None) -> str | None:
    """The cause and the remedy, if a download failed on this machine's disk."""
    while error is not None:
        for number in _OF_THE_DISK:
            if os.strerror(number) in str(error) or getattr(error, "errno", None) == number:
                return (
                    f"{hub().constants.HF_HUB_CACHE} cannot be written ({os.strerror(number)}).\n"
                    "Make room there, or set HF_HUB_CACHE to another folder."
                )
        error = error.__cause__
    return None


def is_plain_dinov2(folder: Path) -> bool:
    """Whether it holds a DINOv2 in the form of the official small and base ones."""
    try:
        config = json.loads((folder / CONFIG).read_text("utf-8"))
        if config.get("model_type") not in ("dinov2", "dinov2_with_registers"):
            return False
        with safetensors.safe_open(folder / WEIGHTS, framework="numpy") as file:
            # A classifier's file has other names, and a smaller one has other numbers.
            query = file.get_slice("encoder.layer.0.attention.attention.query.weight")
            return query.get_dtype() == "F32" and all(
                config.get(key, usual) == usual for key, usual in _USUAL_DINOV2.items()
            )
    except (OSError, ValueError, safetensors.SafetensorError):
        return False
