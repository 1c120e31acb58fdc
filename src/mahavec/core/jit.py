"""How every kernel is compiled."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache

from mahavec._source import source_digest

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    # Sums may be reordered so that loops vectorise; NaN and infinity keep their meaning.
    "fastmath": {"reassoc", "contract", "arcp", "nsz"},
}


class _MachineCode(FunctionCache):
    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # On a full disk, Numba would fail the call that it has compiled.
            super().save_overload(sig, data)


def kernel(function: Function) -> Function:
    """Compile `function` on first use, and keep the machine code for later runs.

    Numba caches beside the source or, if that is read-only, in the user's cache folder. It notices
    changes to the kernel's own file only, and pip leaves its files behind in an upgrade. Those
    files are named after the function, so the name gets a digest of every helper's source.
    """
    function.__qualname__ += _stamp()
    compiled: Any = numba.njit(**_OPTIONS)(function)
    if compiled is not function:  # NUMBA_DISABLE_JIT leaves the function as it is.
        with suppress(RuntimeError):  # No folder at all can be written: compile in every run.
            compiled._cache = _MachineCode(function)  # noqa: SLF001
            _remove_outdated(compiled.stats.cache_path)
    return cast(Function, compiled)


def inlined(function: Function) -> Function:
    """Compile a helper for a kernel's innermost loop, where a call would count references."""
    return cast(Function, numba.njit(forceinline=True, _nrt=False, **_OPTIONS)(function))


def _stamp() -> str:
    return f"_{source_digest('core/**/*.py')[:12]}"


@cache
def _remove_outdated(folder: str) -> None:
    """Delete the machine code that was compiled from other source."""
    for file in Path(folder).glob("*.nb[ic]"):
        if _stamp() not in file.name:
            with suppress(OSError):
                file.unlink()
