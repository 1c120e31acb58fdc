"""The model file: safetensors with JSON metadata, as `docs/model-format.md` describes."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from mahavec._version import __version__
from mahavec.classify.branches import Branch, vector_length
from mahavec.classify.classifier import ImageClassifier
from mahavec.classify.novelty import Familiar
from mahavec.classify.packing import Tensors, checksum, pack, pack_settings, unpack, unpack_settings
from mahavec.classify.svm import machine_classes
from mahavec.classify.trained import Trained
from mahavec.runtime.files import PathLike, atomic_write

FORMAT_VERSION = 1
_KEY = "mahavec"


def save(model: ImageClassifier, path: PathLike) -> None:
    """Write a fitted `ImageClassifier` to one file. An earlier one stays until it is whole."""
    if not isinstance(model, ImageClassifier):
        raise TypeError(f"save takes a fitted ImageClassifier, not a {type(model).__name__}.")
    trained = model._state()
    tensors: Tensors = {
        "svm.coef": trained.coef,
        "svm.intercept": trained.intercept,
        "profiles": trained.familiar.profiles,
    }
    description = {
        "format_version": FORMAT_VERSION,
        "written_by": __version__,
        "settings": pack_settings(model, "settings", tensors),
        "classes": pack(trained.classes.tolist(), "classes", tensors),
        "class_type": "str" if trained.classes.dtype.kind == "U" else trained.classes.dtype.name,
        "class_counts": trained.class_counts.tolist(),
        "branches": [
            _pack_branch(branch, f"branch.{index}", tensors)
            for index, branch in enumerate(trained.branches)
        ],
        "max_side": pack(trained.max_side, "max_side", tensors),
        "temperature": trained.temperature,
        "held_out": trained.held_out,
        "unusual_below": trained.familiar.threshold,
        "fingerprints": trained.fingerprints,
        "seed": trained.seed,
    }
    tensors = {name: np.ascontiguousarray(tensor) for name, tensor in tensors.items()}
    text = json.dumps(description | {"sha256": checksum(description, tensors)})
    with atomic_write(path) as stream:
        stream.write(safetensors.numpy.save(tensors, {_KEY: text}))


def load(path: PathLike) -> ImageClassifier:
    """Read a model that `save` wrote. No code from the file is run."""
    return load_with_description(path)[0]


def load_with_description(path: PathLike) -> tuple[ImageClassifier, dict[str, Any]]:
    description, tensors = _read(Path(path))
    try:
        return _build(description, tensors), description
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise ValueError(
            f"{path} does not describe a model that mahavec {__version__} knows ({error!r}).\n"
            "Upgrade mahavec, or train the model again."
        ) from error


def _read(path: Path) -> tuple[dict[str, Any], Tensors]:
    if not path.is_file():
        raise FileNotFoundError(
            f"there is no model file {path}. Check the path, or make one with 'mahavec train'."
        )
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            description = json.loads((file.metadata() or {})[_KEY])
            version = int(description["format_version"])
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise ValueError(
            f"{path} is not a mahavec model, or is cut short.\n"
            "Give the file that 'mahavec train' wrote, or copy it again."
        ) from error
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{path} is in model format {version}, and mahavec {__version__} reads up to "
            f"{FORMAT_VERSION}. Upgrade mahavec."
        )
    if description.pop("sha256", None) != checksum(description, tensors):
        raise ValueError(
            f"{path} has been altered or damaged: its checksum does not match. "
            "Copy it again, or train the model again."
        )
    return description, tensors


def _build(description: dict[str, Any], tensors: Tensors) -> ImageClassifier:
    model = ImageClassifier(**unpack_settings(description["settings"], tensors))
    model._trained = trained = Trained(
        classes=np.array(description["classes"], description["class_type"]),
        class_counts=np.array(description["class_counts"]),
        branches=[_unpack_branch(branch, tensors) for branch in description["branches"]],
        max_side=description["max_side"],
        coef=tensors["svm.coef"],
        intercept=tensors["svm.intercept"],
        temperature=description["temperature"],
        held_out=description["held_out"],
        familiar=Familiar(tensors["profiles"], description["unusual_below"]),
        fingerprints=description["fingerprints"],
        seed=description["seed"],
    )
    n_machines = len(machine_classes(len(trained.classes)))
    shapes = ((n_machines, vector_length(trained.branches)), (n_machines,))
    if (trained.coef.shape, trained.intercept.shape) != shapes:
        raise ValueError("the SVM does not fit the classes and the encoders")
    return model


def _pack_branch(branch: Branch, name: str, tensors: Tensors) -> dict[str, Any]:
    extractor, encoder, weight = branch
    return {
        "extractor": pack(extractor, f"{name}.extractor", tensors),
        "encoder": pack(encoder, f"{name}.encoder", tensors),
        "codebook": pack(encoder.codebook_, name, tensors),
        "fitted": {key: getattr(encoder, key) for key in encoder._fitted_numbers},
        "weight": float(weight),
    }


def _unpack_branch(packed: dict[str, Any], tensors: Tensors) -> Branch:
    extractor, encoder = (unpack(packed[key], tensors) for key in ("extractor", "encoder"))
    extractor._check_settings()
    encoder._check_settings()
    encoder.codebook_ = unpack(packed["codebook"], tensors)
    for key in encoder._fitted_numbers:
        setattr(encoder, key, packed["fitted"][key])
    return Branch(extractor, encoder, packed["weight"])
