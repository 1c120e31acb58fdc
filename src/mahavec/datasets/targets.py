"""What the labels of a set stand for: a class, a grade, a number, or several labels at once.

Several labels are a structured array, with a flag for each under its name. It has one entry for
each image, as the other kinds have.
"""

import re
from collections.abc import Iterable, Sequence
from typing import Any
from unicodedata import normalize

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured, unstructured_to_structured

from mahavec.core.arrays import Array, Float64Array, Indices
from mahavec.runtime.text import some_of

CLASS, GRADE, NUMBER, LABELS = "class", "grade", "number", "labels"
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.I)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[,.]\d{3}")
_STRATA, _LEAST_A_STRATUM = 4, 10


def is_number(text: str) -> bool:
    return bool(_NUMBER.fullmatch(_plain(text)))


def as_decimal(text: str) -> float:
    """Of a text that `is_number`. Its point or comma stands before decimals."""
    return float(_plain(text).replace(",", "."))


def _plain(text: str) -> str:
    return normalize("NFKC", text).replace("−", "-").strip()


def as_numbers(values: Array) -> Float64Array:
    """Text may have a decimal comma, unless that could as well separate thousands."""
    if values.dtype.kind not in "biuf":
        texts = [_plain(str(value)) for value in values]
        if others := [repr(text) for text in dict.fromkeys(texts) if not is_number(text)]:
            raise ValueError(
                f"These labels are no numbers: {some_of(others)}. Give each as a plain number, "
                "without a unit, or leave its image out."
            )
        _check_separators(texts)
        values = np.array([text.replace(",", ".") for text in texts])
    if not np.isfinite(numbers := values.astype(np.float64)).all():
        raise ValueError("A label is infinite. Correct it, or leave its image out.")
    return numbers


def _check_separators(texts: list[str]) -> None:
    """1.220 is in doubt beside 632, and not beside 0.5."""
    commas, points = ([text for text in texts if mark in text] for mark in ",.")
    has_hundreds = any(text.isdecimal() and int(text) >= 100 for text in texts)
    if (commas and points) or (
        (commas or (points and has_hundreds)) and all(map(_THOUSANDS.fullmatch, commas + points))
    ):
        raise ValueError(
            f"In {(commas + points)[0]}, the mark may separate decimals or thousands. Write "
            "nothing between thousands, and decimals after a point, but not just three of them."
        )


def as_flags(values: Any) -> Array | None:
    """From N × L of 0 and 1, or from lists of names. Anything else gives None."""
    if isinstance(values, list) and _are_lists_of_names(values):
        listed = sorted({name for own in values for name in own})
        return flags_of(np.array([[name in own for name in listed] for own in values]), listed)
    if getattr(getattr(values, "dtype", None), "names", None):
        names, matrix = values.dtype.names, structured_to_unstructured(values)
    elif isinstance(values, Sequence) or hasattr(values, "__array__"):
        matrix = np.asarray(values, object)
        if matrix.ndim != 2 or matrix.shape[1] < 2:
            return None
        names = getattr(values, "columns", range(matrix.shape[1]))
    else:
        return None
    if not set(matrix.ravel().tolist()) <= {0, 1}:
        raise ValueError(
            f"The labels are a table of {matrix.shape[1]} columns, with more than 0 and 1 in it. "
            "Give the one that holds them, or a flag of 0 or 1 for each label."
        )
    return flags_of(matrix.astype(bool), list(map(str, names)))


def _are_lists_of_names(values: list[Any]) -> bool:
    """Lists of one each are a column of classes."""
    if not all(isinstance(own, list | tuple | set) for own in values):
        return False
    are_names = {isinstance(name, str) for own in values for name in own} == {True}
    return are_names and any(len(own) != 1 for own in values)


def named_as(flags: Array, known: Sequence[str]) -> Array:
    """Columns without names are a model's `known` labels in their order. Others must be known."""
    if (names := label_names(flags)) == list(map(str, range(len(known)))):
        return flags_of(flag_matrix(flags), known)
    if unknown := [name for name in names if name not in known]:
        raise ValueError(
            f"The model knows the labels {some_of(known)}, and not {some_of(unknown)}. Spell them "
            "as in training, or leave them out."
        )
    return flags


def flags_of(matrix: Array, names: Sequence[str]) -> Array:
    return np.asarray(unstructured_to_structured(matrix, np.dtype([(n, bool) for n in names])))


def flag_matrix(flags: Array) -> Array:
    return np.column_stack([flags[name] for name in label_names(flags)])


def label_names(flags: Array) -> list[str]:
    return list(flags.dtype.names or ())


def as_texts(labels: Array) -> list[str]:
    if not (names := label_names(labels)):
        return list(map(str, labels))
    return [";".join(np.compress(row, names)) for row in flag_matrix(labels)]


def in_order(classes: Iterable[str], order: Sequence[Any] | None) -> list[str]:
    """The grades from the lowest on, and then any other classes by their names."""
    ranks = {str(grade): rank for rank, grade in enumerate(() if order is None else order)}
    return sorted(classes, key=lambda name: (ranks.get(name, len(ranks)), name))


def strata_of(labels: Array, target: str, groups: Indices) -> Array:
    """What a split balances: the classes, a number's quartiles, or each image's rarest label."""
    if target == CLASS:
        return labels
    if target == NUMBER:
        codes = np.searchsorted(np.quantile(labels, np.arange(1, _STRATA) / _STRATA), labels)
    else:
        flags = flag_matrix(labels)
        rarest = np.where(flags, flags.sum(axis=0), len(flags) + 1).argmin(axis=1)
        codes = np.where(flags.any(axis=1), 1 + rarest, 0)
    n_groups = np.bincount(np.unique([codes, groups], axis=1)[0])
    return np.where(n_groups[codes] >= _LEAST_A_STRATUM, codes, n_groups.argmax())
