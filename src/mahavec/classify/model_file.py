"""The model file: safetensors with JSON metadata, as `docs/model-format.md` describes.

Loading builds only the classes listed here, from numbers and text.
"""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from mahavec._version import __version__
from mahavec.classify.branches import Branch, vector_length
from mahavec.classify.classifier import ImageClassifier
from mahavec.classify.training import Trained
from mahavec.core.arrays import Array
from mahavec.core.codebook import Codebook
from mahavec.encoders.bag_of_words import BagOfWords
from mahavec.encoders.fisher import FisherVector
from mahavec.encoders.llc import LLC
from mahavec.encoders.super_vector import SuperVector
from mahavec.encoders.vlad import VLAD
from mahavec.features.color import LocalColor
from mahavec.features.sift import DenseSIFT
from mahavec.runtime.files import PathLike, atomic_write

FORMAT_VERSION = 1
_KEY = "mahavec"
_STEPS = {
    kind.__name__: kind
    for kind in (DenseSIFT, LocalColor, BagOfWords, FisherVector, LLC, SuperVector, VLAD)
}
Tensors = dict[str, Array]


def save(model: ImageClassifier, path: PathLike) -> None:
    """Write a fitted `ImageClassifier` to one file. An earlier one stays until it is whole."""
    if not isinstance(model, ImageClassifier):
        raise TypeError(f"save takes a fitted ImageClassifier, not a {type(model).__name__}.")
    trained = model._state()
    tensors: Tensors = {"svm.coef": trained.coef, "svm.intercept": trained.intercept}
    description = {
        "format_version": FORMAT_VERSION,
        "written_by": __version__,
        "settings": _pack_settings(model, "settings", tensors),
        "classes": _pack(trained.classes.tolist(), "classes", tensors),
        "class_type": "str" if trained.classes.dtype.kind == "U" else trained.classes.dtype.name,
        "class_counts": trained.class_counts.tolist(),
        "branches": [
            _pack_branch(branch, f"branch.{index}", tensors)
            for index, branch in enumerate(trained.branches)
        ],
        "max_side": _pack(trained.max_side, "max_side", tensors),
        "temperature": trained.temperature,
        "held_out": trained.held_out,
        "fingerprints": trained.fingerprints,
        "seed": trained.seed,
    }
    tensors = {name: np.ascontiguousarray(tensor) for name, tensor in tensors.items()}
    text = json.dumps(description | {"sha256": _checksum(description, tensors)})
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
    if description.pop("sha256", None) != _checksum(description, tensors):
        raise ValueError(
            f"{path} has been altered or damaged: its checksum does not match. "
            "Copy it again, or train the model again."
        )
    return description, tensors


def _checksum(description: dict[str, Any], tensors: Tensors) -> str:
    layout = {name: [tensor.dtype.name, tensor.shape] for name, tensor in tensors.items()}
    digest = hashlib.sha256(json.dumps([description, layout], sort_keys=True).encode())
    for name in sorted(tensors):
        digest.update(tensors[name].tobytes())
    return digest.hexdigest()


def _build(description: dict[str, Any], tensors: Tensors) -> ImageClassifier:
    model = ImageClassifier(**_unpack_settings(description["settings"], tensors))
    model._trained = trained = Trained(
        classes=np.array(description["classes"], description["class_type"]),
        class_counts=np.array(description["class_counts"]),
        branches=[_unpack_branch(branch, tensors) for branch in description["branches"]],
        max_side=description["max_side"],
        coef=tensors["svm.coef"],
        intercept=tensors["svm.intercept"],
        temperature=description["temperature"],
        held_out=description["held_out"],
        fingerprints=description["fingerprints"],
        seed=description["seed"],
    )
    n_machines = len(trained.classes) if len(trained.classes) > 2 else 1
    shapes = ((n_machines, vector_length(trained.branches)), (n_machines,))
    if (trained.coef.shape, trained.intercept.shape) != shapes:
        raise ValueError("the SVM does not fit the classes and the encoders")
    return model


def _pack_branch(branch: Branch, name: str, tensors: Tensors) -> dict[str, Any]:
    extractor, encoder, weight = branch
    return {
        "extractor": _pack(extractor, f"{name}.extractor", tensors),
        "encoder": _pack(encoder, f"{name}.encoder", tensors),
        "codebook": _pack(encoder.codebook_, name, tensors),
        "fitted": {key: getattr(encoder, key) for key in encoder._fitted_numbers},
        "weight": float(weight),
    }


def _unpack_branch(packed: dict[str, Any], tensors: Tensors) -> Branch:
    extractor, encoder = (_unpack(packed[key], tensors) for key in ("extractor", "encoder"))
    extractor._check_settings()
    encoder._check_settings()
    encoder.codebook_ = _unpack(packed["codebook"], tensors)
    for key in encoder._fitted_numbers:
        setattr(encoder, key, packed["fitted"][key])
    return Branch(extractor, encoder, packed["weight"])


def _pack_settings(estimator: Any, name: str, tensors: Tensors) -> dict[str, Any]:
    settings = estimator.get_params(deep=False)
    settings.pop("n_jobs", None)  # It belongs to the machine, not to the model.
    if isinstance(settings.get("random_state"), np.random.RandomState):
        settings["random_state"] = None
    return {key: _pack(value, f"{name}.{key}", tensors) for key, value in settings.items()}


def _unpack_settings(packed: dict[str, Any], tensors: Tensors) -> dict[str, Any]:
    return {key: _unpack(value, tensors) for key, value in packed.items()}


def _pack(value: Any, name: str, tensors: Tensors) -> Any:
    """A setting as JSON. What JSON lacks becomes an object whose `type` says what it is."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list | tuple | range):
        items = [_pack(item, f"{name}.{index}", tensors) for index, item in enumerate(value)]
        return items if isinstance(value, list) else {"type": "tuple", "items": items}
    if isinstance(value, dict):
        return {"type": "dict", "items": _pack([[*pair] for pair in value.items()], name, tensors)}
    if isinstance(value, Codebook):
        tensors.update({f"{name}.{key}": array for key, array in value.arrays().items()})
        return {"type": "codebook", "tensors": {key: f"{name}.{key}" for key in value.arrays()}}
    if type(value) in _STEPS.values():
        return {"type": type(value).__name__, "settings": _pack_settings(value, name, tensors)}
    raise TypeError(
        f"a model file cannot hold a {type(value).__name__} (in {name}), because loading runs no "
        "code. Use mahavec's own extractors and encoders, and text or numbers as labels."
    )


def _unpack(packed: Any, tensors: Tensors) -> Any:
    if isinstance(packed, list):
        return [_unpack(item, tensors) for item in packed]
    if not isinstance(packed, dict):
        return packed
    match packed["type"]:
        case "tuple":
            return tuple(_unpack(packed["items"], tensors))
        case "dict":
            return dict(_unpack(packed["items"], tensors))
        case "codebook":
            return Codebook(**{key: tensors[name] for key, name in packed["tensors"].items()})
        case kind:
            return _STEPS[kind](**_unpack_settings(packed["settings"], tensors))
