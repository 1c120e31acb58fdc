"""Checks of a user's own extractors and encoders, for the mistakes that would be silent."""

import inspect
from contextlib import suppress
from typing import Any

import numpy as np
from sklearn.base import clone

from mahavec.encoders.encoder import Encoder
from mahavec.exceptions import warn
from mahavec.features.deep_features import DeepFeatures
from mahavec.features.descriptors import as_descriptors
from mahavec.features.extractor import Extractor

_RULE = "Its __init__ must name each argument, and keep it unchanged under the same name."
_TEST_SHAPES = ((96, 96, 3), (96, 96))


def is_own(kind: type) -> bool:
    return not kind.__module__.startswith(("mahavec.", "sklearn."))


def check_step(step: Any, base: type) -> None:
    """`base` is `Extractor` or `Encoder`."""
    if isinstance(step, type):
        raise ValueError(f"A branch holds the class {step.__name__}. Write {step.__name__}().")
    name = type(step).__name__
    wanted = "describe(pixels)" if base is Extractor else "encode(descriptors)"
    if not isinstance(step, base):
        remedy = f"Write a subclass of mahavec.{base.__name__} with the method {wanted}."
        if isinstance(step, Extractor | Encoder):
            remedy = "Give the extractor and then the encoder, such as (DenseSIFT(), VLAD())."
        raise ValueError(f"A branch needs an {base.__name__} where it has {name}.\n{remedy}")
    if any(p.kind is p.VAR_KEYWORD for p in inspect.signature(type(step)).parameters.values()):
        raise ValueError(f"{name} takes **keywords, which a copy of it would lose.\n{_RULE}")
    try:
        clone(step)
    except (AttributeError, RuntimeError) as error:
        raise ValueError(f"{name} cannot be copied ({str(error).rstrip('.')}).\n{_RULE}") from error


def warn_of_unused_methods(step: Extractor | Encoder) -> None:
    if isinstance(step, Extractor):
        remedy = "An extractor learns nothing, and one image's work belongs in describe(pixels)."
    else:
        remedy = "Learn in `learn`; one image's work belongs in encode(descriptors)."
    for method in ("fit", "transform"):
        if is_own(next(kind for kind in type(step).__mro__ if method in vars(kind))):
            name = type(step).__name__
            warn(f"{name} has a {method} of its own, which a branch does not use. {remedy}")


def check_copies_agree(extractor: Extractor) -> None:
    """Training, and loading, build an extractor anew from its parameters."""
    if not agrees(clone(extractor), reference_output(extractor)):
        raise ValueError(
            f"A new {type(extractor).__name__} with the same parameters gives other descriptors, "
            "so the model could not be repeated.\nLet the parameters decide everything: give it a "
            "seed, or the path of its weights. For a torch module, use DeepFeatures."
        )


def reference_output(extractor: Extractor) -> list[float] | None:
    """A summary of what a user's extractor makes of a fixed image, if it always makes the same."""
    if not is_own(type(extractor)) or isinstance(extractor, DeepFeatures):
        return None
    first = _summary(extractor)
    return first if agrees(extractor, first) else None


def agrees(extractor: Extractor, reference: list[float] | None) -> bool:
    if reference is None or (found := _summary(extractor)) is None:
        return True
    slack = 1e-3 * max(map(abs, reference))  # Another processor rounds otherwise.
    return len(found) == len(reference) and np.allclose(found, reference, atol=slack)


def _summary(extractor: Extractor) -> list[float] | None:
    """None if it cannot describe such an image here: it may need its own size, or a device."""
    for shape in _TEST_SHAPES:
        pixels = np.random.RandomState(0).rand(*shape).astype(np.float32)  # Its stream is fixed.
        with suppress(Exception):
            values = as_descriptors(extractor.describe(pixels)).values.astype(np.float64)
            if len(values) and np.isfinite(values).all():
                return [*values.mean(axis=0).tolist(), *values.std(axis=0).tolist()]
    return None
