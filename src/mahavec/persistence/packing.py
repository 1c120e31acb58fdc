"""Settings and state as JSON and tensors.

Unpacking builds only the classes listed here, and those that the caller trusts. It imports nothing.
"""

import hashlib
import inspect
import json
import os
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from mahavec.core.arrays import Array
from mahavec.core.checks import check_choice
from mahavec.core.codebook import Codebook, Shortlist, from_arrays, to_arrays
from mahavec.embedding.estimator import MACHINE_PARAMS
from mahavec.encoders.catalogue import BY_CLASS
from mahavec.encoders.encoder import Encoder
from mahavec.features.backbones.adapters import Adapters
from mahavec.features.catalogue import EXTRACTORS
from mahavec.features.extractor import Extractor
from mahavec.features.network_passes import AbsentModule
from mahavec.runtime.limits import MODEL_BYTES
from mahavec.tuning.symmetry import SYMMETRIES

BUILT_IN: dict[str, type] = {kind.__name__: kind for kind in (*EXTRACTORS, *BY_CLASS)}
_NOT_SAVED = (*MACHINE_PARAMS, "batch_size")
Tensors = dict[str, Array]


class TrustError(ValueError):
    """A file needs a class of the user's own, and was not given the right one."""


def pack_settings(estimator: Any, name: str, tensors: Tensors, exact: bool = False) -> Any:
    settings, parameters = estimator.get_params(deep=False), inspect.signature(type(estimator))
    for key, parameter in parameters.parameters.items():
        if key in _NOT_SAVED and parameter.default is not parameter.empty:
            del settings[key]
    if isinstance(settings.get("random_state"), np.random.RandomState) and not _draws_later(
        estimator
    ):
        settings["random_state"] = None
    return {key: pack(value, f"{name}.{key}", tensors, exact) for key, value in settings.items()}


def _draws_later(estimator: Any) -> bool:
    """The others use their generator only to fit, so a fitted one is whole without it."""
    return isinstance(estimator, Extractor)


def pack(value: Any, name: str, tensors: Tensors, exact: bool = False) -> Any:
    """A value as JSON. What JSON lacks becomes an object whose `type` says what it is.

    An array comes back as a list, unless `exact`: a user's code may tell the two apart.
    """
    if exact and not _comes_back_the_same(value):
        raise _cannot_hold(value, name)
    if isinstance(value, np.ndarray) and value.ndim and exact:
        if value.dtype.kind in "OU":
            items = pack(value.tolist(), name, tensors, exact)
            return {"type": "array", "items": items, "of_text": value.dtype.kind == "U"}
        if value.dtype.kind in "biuf":
            tensors[name] = value.astype(value.dtype.newbyteorder("="), copy=False)
            return {"type": "array", "tensor": name}
    elif isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list | tuple | range):
        items = [pack(item, f"{name}.{index}", tensors, exact) for index, item in enumerate(value)]
        return items if isinstance(value, list) else {"type": "tuple", "items": items}
    if isinstance(value, dict):
        pairs = [[*pair] for pair in value.items()]
        return {"type": "dict", "items": pack(pairs, name, tensors, exact)}
    if isinstance(value, Codebook):
        arrays = to_arrays(value)
        tensors.update({f"{name}.{key}": array for key, array in arrays.items()})
        return {"type": "codebook", "tensors": {key: f"{name}.{key}" for key in arrays}}
    if isinstance(value, Shortlist):
        tensors.update({f"{name}.lists": value.lists, f"{name}.floors": value.floors})
        cells = pack(value.cells, f"{name}.cells", tensors)
        counts = {"n_parts": value.n_parts, "least": value.least}
        return {"type": "shortlist", "name": name, "cells": cells, **counts}
    if isinstance(value, Adapters):  # Several extractors share them, and they are stored once.
        name = f"adapters.{value.digest}"
        for weight, (up, down) in value.factors.items():
            tensors.update({f"{name}.{weight}.up": up, f"{name}.{weight}.down": down})
        return {
            "type": "adapters",
            "name": name,
            "n_steps": value.n_steps,
            "symmetry": value.symmetry,
        }
    if isinstance(value, AbsentModule):
        return {"type": "module", "name": value.name}
    if _is_module(value) and name.endswith((".model", ".backbone")):
        return {"type": "module", "name": type(value).__name__}
    if type(value) in BUILT_IN.values():
        return {"type": type(value).__name__, "settings": pack_settings(value, name, tensors)}
    if isinstance(value, Extractor | Encoder):
        settings = pack_settings(value, name, tensors, exact=True)
        return {"type": "own", "class": type(value).__name__, "settings": settings}
    raise _cannot_hold(value, name)


def _comes_back_the_same(value: Any) -> bool:
    """A masked array would lose its mask, a Counter its zeros, and rows of objects their arrays."""
    if isinstance(value, np.ndarray) and value.dtype == object:
        return all(np.ndim(item) == 0 for item in value.flat)
    return not isinstance(value, np.ndarray | dict) or type(value) in (np.ndarray, np.memmap, dict)


def _cannot_hold(value: Any, name: str) -> TypeError:
    return TypeError(
        f"A model file cannot hold a value of type {type(value).__name__} (in {name}), because "
        "loading runs no code from it.\nSettings, labels and what an encoder learns must be "
        "numbers, text, arrays, or lists and dicts of those. Give a function by a name and weights "
        "by a path, and convert an encoder's other state in get_state and set_state."
    )


def _is_module(value: Any) -> bool:
    return bool(sys.modules.get("torch")) and isinstance(value, sys.modules["torch"].nn.Module)


def own_classes(packed: Any) -> Iterator[str]:
    """The names of the user's own classes, wherever they stand in packed data."""
    if isinstance(packed, dict) and packed.get("type") == "own":
        yield str(packed["class"])
    if isinstance(packed, dict | list):
        for inner in packed.values() if isinstance(packed, dict) else packed:
            yield from own_classes(inner)


class Unpacker:
    def __init__(self, tensors: Tensors, trusted: Iterable[type]) -> None:
        self.tensors, self.trusted = tensors, {kind.__name__: kind for kind in trusted}

    def settings(self, packed: dict[str, Any]) -> dict[str, Any]:
        return {key: self.value(value) for key, value in packed.items()}

    def value(self, packed: Any) -> Any:
        if isinstance(packed, list):
            return [self.value(item) for item in packed]
        if not isinstance(packed, dict):
            return packed
        match packed["type"]:
            case "tuple":
                return tuple(self.value(packed["items"]))
            case "dict":
                return dict(self.value(packed["items"]))
            case "array" if "tensor" in packed:
                return self.tensors[packed["tensor"]]
            case "array":
                return np.array(self.value(packed["items"]), str if packed["of_text"] else object)
            case "codebook":
                arrays = {key: self.tensors[name] for key, name in packed["tensors"].items()}
                if "whitening" not in arrays:
                    MODEL_BYTES.check(8 * arrays["center"].size ** 2, "a codebook")
                return from_arrays(arrays)
            case "shortlist":
                lists, floors = (self.tensors[f"{packed['name']}.{n}"] for n in ("lists", "floors"))
                cells = self.value(packed["cells"])
                return Shortlist(cells, lists, floors, packed["n_parts"], packed["least"])
            case "adapters":
                return self._adapters(packed)
            case "module":
                return AbsentModule(str(packed["name"]))
            case "own":
                return self._own(self.trusted[packed["class"]], self.settings(packed["settings"]))
            case kind:
                return BUILT_IN[kind](**self.settings(packed["settings"]))

    def _adapters(self, packed: dict[str, Any]) -> Adapters:
        check_choice("a symmetry", packed["symmetry"], SYMMETRIES)
        start, tensors = f"{packed['name']}.", self.tensors
        own = [k.removesuffix(".up") for k in tensors if k.startswith(start) and k.endswith(".up")]
        if not own:
            raise ValueError("the adapters are missing")
        factors = {k.removeprefix(start): (tensors[f"{k}.up"], tensors[f"{k}.down"]) for k in own}
        return Adapters(factors, int(packed["n_steps"]), packed["symmetry"])

    def _own(self, kind: type, settings: dict[str, Any]) -> Any:
        try:
            return kind(**settings)
        except TypeError as error:
            raise TrustError(
                f"The {kind.__name__} that was given does not take the saved settings ({error}). "
                "Give the class that the model was trained with."
            ) from error


def checksum(description: dict[str, Any], tensors: Tensors) -> str:
    layout = {name: [tensor.dtype.name, tensor.shape] for name, tensor in tensors.items()}
    digest = hashlib.sha256(json.dumps([description, layout], sort_keys=True).encode())
    for name in sorted(tensors):
        digest.update(tensors[name].tobytes())
    return digest.hexdigest()
