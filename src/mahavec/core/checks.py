"""Checks of settings, with messages that say what is allowed."""

import math
from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from mahavec.core.arrays import Array

_MOST = 2**40  # Beyond any real count, and far from overflowing a kernel's integers.


def check_choice(name: str, value: object, choices: Iterable[str]) -> None:
    choices = tuple(choices)
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}; got {value!r}.")


def is_count(value: object, least: int = 1) -> bool:
    if not isinstance(value, Integral) or isinstance(value, bool):
        return False
    return least <= int(value) < _MOST


def check_count(name: str, value: object, least: int = 1) -> None:
    if not is_count(value, least):
        raise ValueError(f"{name} must be a whole number, {least} or more; got {value!r}.")


def check_number(
    name: str, value: object, *, positive: bool = False, most: float = math.inf
) -> None:
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    if not 0 <= number < math.inf or number > most or (positive and number == 0):
        allowed = "above 0" if positive else "that is 0 or more"
        allowed += f", and at most {most:g}" if most < math.inf else ""
        raise ValueError(f"{name} must be a number {allowed}; got {value!r}.")


def check_flag(name: str, value: object) -> None:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False; got {value!r}.")


def check_finite(descriptors: Array) -> None:
    if not np.isfinite(descriptors).all():
        raise ValueError("The descriptors contain NaN or infinity. Remove those rows.")


def one_column(values: Any, noun: str) -> Any:
    """The column of a table that has only one. Iterating a DataFrame would give its headings."""
    is_frame = hasattr(values, "columns")
    if not is_frame and not (isinstance(values, np.ndarray) and values.shape[1:] == (1,)):
        return values
    if values.shape[1] != 1:
        raise ValueError(
            f"The {noun}s are a table of {values.shape[1]} columns. Give the one that holds them."
        )
    return np.asarray(values)[:, 0]


def check_ordered(values: Any, noun: str) -> None:
    """Refuse a set where the values are paired with others by their place."""
    if isinstance(values, set | frozenset):
        raise ValueError(
            f"The {noun}s are a set, which has no order, so images, labels and groups would be "
            "paired by chance. Give lists in the same order."
        )


def names_array(values: Any, noun: str) -> Array:
    """Labels or groups as an array. NumPy alone would turn a missing one into the text 'nan'."""
    check_ordered(values, noun)
    if isinstance(values, Mapping):
        raise ValueError(f"The {noun}s are a dict. Give a list of them, in the images' order.")
    values = one_column(values, noun)
    if np.iterable(values) and not isinstance(values, str) and not hasattr(values, "__array__"):
        values = list(values)
    for index, value in enumerate(np.asarray(values, object).ravel()):
        if is_missing(value) or (noun == "label" and isinstance(value, str) and not value.strip()):
            raise ValueError(
                f"The {noun} of image {index} is missing. Fill it in, or leave the image out."
            )
    array = np.asarray(values)
    if array.dtype == object and array.size and all(isinstance(v, Integral) for v in array.flat):
        return np.array(array.tolist())
    return array


def is_missing(value: Any) -> bool:
    """None, or one of the values that do not equal themselves: NaN, and pandas' NA and NaT."""
    try:
        return value is None or bool(value != value)
    except TypeError:  # NA will not say.
        return True
    except ValueError:  # An array, whose shape the caller refuses.
        return False
