"""Extractor–encoder branches, and the steps that join their vectors into one."""

import math
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from mahavec.core.arrays import Array, Float32Array, Float64Array
from mahavec.core.checks import check_number
from mahavec.embedding.own_steps import check_step
from mahavec.encoders.catalogue import BY_CLASS
from mahavec.encoders.encoder import Encode, Encoder, traits_of
from mahavec.encoders.traits import Signature, Traits
from mahavec.features.deep_features import DeepFeatures
from mahavec.features.extractor import Extractor
from mahavec.runtime.graph_values import ExportError, Value, joined
from mahavec.runtime.steps import Chain, Step
from mahavec.runtime.text import one_line


class Branch(NamedTuple):
    """One way from an image to a vector. A plain tuple serves as well.

    Parameters
    ----------
    extractor : Extractor
        From pixels to descriptors.
    encoder : Encoder
        From those to a vector.
    weight : float, default=1.0
        How much it counts beside the other branches. Its vector is multiplied by the square root
        of its share of all the weights.
    """

    extractor: Extractor
    encoder: Encoder
    weight: float = 1.0

    def __str__(self) -> str:
        extractor = self.extractor
        if isinstance(extractor, DeepFeatures):  # Its pins would make it long.
            extractor = copy(extractor).set_params(fingerprint=None, normalization=None)
        return f"{one_line(extractor)} → {one_line(self.encoder)}, weight {self.weight:g}"

    def __sklearn_clone__(self) -> "Branch":
        return Branch(clone(self.extractor), clone(self.encoder), self.weight)


def is_listed(method: Any) -> bool:
    """Whether `method` has the form of a list of branches, whatever they hold."""
    if not isinstance(method, list | tuple) or not method:
        return False
    return all(isinstance(item, list | tuple) and len(item) in (2, 3) for item in method)


def as_branches(method: Any) -> list[Branch]:
    """Unfitted copies of a user's (extractor, encoder) or (extractor, encoder, weight)."""
    if not is_listed(method):
        raise ValueError(
            "method must be a name, or a list of (extractor, encoder) or (extractor, encoder, "
            f"weight), such as [(DenseSIFT(), VLAD())]; got {method!r}."
        )
    branches = [Branch(*item) for item in method]
    for extractor, encoder, weight in branches:
        check_step(extractor, Extractor)
        check_step(encoder, Encoder)
        check_number("a branch's weight", weight, positive=True)
    return [clone(branch) for branch in branches]


def on_device(branches: Sequence[Branch], device: Any) -> list[Branch]:
    """Copies that compute on `device`, unless it is None. Shared extractors stay shared."""
    if device is None:
        return list(branches)
    copies = {id(step): copy(step) for branch in branches for step in branch[:2]}
    for step in copies.values():
        if hasattr(step, "device"):
            step.device = device
    return [Branch(copies[id(a)], copies[id(b)], weight) for a, b, weight in branches]


def networks_of(branches: Sequence[Branch]) -> list[DeepFeatures]:
    return [each.extractor for each in branches if isinstance(each.extractor, DeepFeatures)]


def is_pooled(branch: Branch) -> bool:
    """Whether it passes on a network's pooled feature, centred and of unit length."""
    pooled = any(each.pooled for each in networks_of([branch]))
    return pooled and traits_of(branch.encoder).n_words == 1


def spans(branches: Sequence[Branch]) -> list[slice]:
    """Where each fitted branch lies in the joined vector."""
    ends = np.cumsum([0, *(branch.encoder.vector_length() for branch in branches)]).tolist()
    return list(map(slice, ends, ends[1:]))


def vector_length(branches: Sequence[Branch]) -> int:
    return int(spans(branches)[-1].stop)


def signature_length(branches: Sequence[Branch]) -> int:
    return sum(_traits(each).signature_length or vector_length([each]) for each in branches)


def _traits(branch: Branch) -> Traits:
    """A pooled feature is its own signature."""
    traits = traits_of(branch.encoder)
    if is_pooled(branch):
        return traits._replace(signature=_the_vector, signature_length=None)
    return traits


def _the_vector(vector: Float32Array, counts: Float64Array) -> Array:
    return vector


class Encoded(NamedTuple):
    vector: Float32Array
    signature: Float32Array  # What the novelty detector compares.


def vectorize(branches: Sequence[Branch]) -> Step:
    """The step from a set of descriptors for each fitted branch to one `Encoded`."""
    join = _Join(_scales_of(branches), [_traits(branch).signature for branch in branches])
    return Chain(Encode([branch.encoder for branch in branches]), join)


def _scales_of(branches: Sequence[Branch]) -> list[float]:
    total = sum(branch.weight for branch in branches)
    return [math.sqrt(branch.weight / total) for branch in branches]


def vector_in_graph(branches: Sequence[Branch], sets: Sequence[Value]) -> tuple[Value, Value]:
    """The vector and the signature, in an ONNX graph."""
    vectors, signatures = [], []
    for branch, values, scale in zip(branches, sets, _scales_of(branches), strict=True):
        if (encode := _traits(branch).in_graph) is None or type(branch.encoder) not in BY_CLASS:
            raise ExportError(f"it encodes by {one_line(branch.encoder)}")
        vector, signature = encode(values)
        vectors.append(scale * vector)
        signatures.append(scale * (vector if is_pooled(branch) else signature))
    return joined(vectors), joined(signatures)


@dataclass
class _Join(Step):
    scales: list[float]
    signers: list[Signature]

    def apply(self, values: Sequence[Any], numbers: Sequence[int]) -> list[Encoded]:
        return list(map(self._join, values))

    def _join(self, encoded: Sequence[tuple[Float32Array, Float64Array]]) -> Encoded:
        vectors, signatures = [], []
        for (vector, counts), scale, sign in zip(encoded, self.scales, self.signers, strict=True):
            vectors.append(vector * np.float32(scale))
            signatures.append(scale * sign(vector, counts))
        return Encoded(np.concatenate(vectors), np.concatenate(signatures, dtype=np.float32))
