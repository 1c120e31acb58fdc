"""How every kernel is compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    # Sums may be reordered so that loops vectorise; NaN and infinity keep their meaning.
    "fastmath": {"reassoc", "contract", "arcp", "nsz"},
}


def kernel(function: Function) -> Function:
    """Compile `function` on first use, and keep the machine code for later runs.

    Numba caches beside the source or, if that is read-only, in the user's cache folder.
    It notices edits to the kernel's own file only: after changing a helper in another file,
    run `make clean`.
    """
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # No folder at all can be written: compile in every run.
        return cast(Function, numba.njit(**_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """For a helper in a kernel's innermost loop, where a call would count references."""
    return cast(Function, numba.njit(forceinline=True, _nrt=False, **_OPTIONS)(function))
