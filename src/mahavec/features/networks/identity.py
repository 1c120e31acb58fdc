"""Digests that tell one network from another."""

import hashlib

import torch
from torch import nn


def weights_fingerprint(module: nn.Module) -> str:
    """Of the numbers alone, in any order: libraries rename their weights between versions."""
    tensors = (
        t for t in module.state_dict().values() if torch.is_tensor(t) and t.is_floating_point()
    )
    flat = (t.detach().to("cpu", torch.float32).contiguous().numpy().reshape(-1) for t in tensors)
    digests = sorted(hashlib.sha256(values.data).digest() for values in flat)
    return hashlib.sha256(b"".join(digests)).hexdigest()[:32]


def structure_fingerprint(module: nn.Module) -> str:
    """Of what else decides the output: the layers, their settings and their code."""
    digest = hashlib.sha256()
    for name, layer in module.named_modules():
        code = getattr(type(layer).forward, "__code__", None)
        plain = [
            pair
            for pair in (*sorted(vars(layer).items()), *enumerate(code.co_consts if code else ()))
            if _is_plain(pair[1]) and pair[0] not in ("training", "name_or_path")
        ]
        functions = [getattr(value, "__qualname__", "") for value in vars(layer).values()]
        steps = code and (code.co_code, code.co_names)
        sums = [float(weights.detach().double().sum()) for weights in layer.parameters(False)]
        digest.update(
            repr(
                (name, type(layer).__qualname__, steps, plain, [*filter(None, functions)], sums)
            ).encode()
        )
    return digest.hexdigest()[:32]


def _is_plain(value: object) -> bool:
    if isinstance(value, tuple | list):
        return all(map(_is_plain, value))
    return isinstance(value, str | int | float)
