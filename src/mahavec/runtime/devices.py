"""Which device does the arithmetic, and how to live within its memory. Imports torch on use."""

import re
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, TypeVar

from mahavec.runtime.shared import SharedContext

Item = TypeVar("Item")
Value = TypeVar("Value")
CPU = "cpu"
BATCH = 16  # Images that go to a device together.
_BATCHES_AT_ONCE = 3  # One computes while the others are on their way there or back.
_turns, _all_turns = threading.Semaphore(_BATCHES_AT_ONCE), threading.Lock()


def uses_torch(device: Any) -> bool:
    """Plain "cpu" means mahavec's own kernels. "cpu:0" runs the GPU's code on the processor."""
    return str(device) != CPU


def torch_device(name: Any) -> Any:
    try:
        import torch
    except ImportError as error:
        raise ImportError(
            f"The device {str(name)!r} needs torch ({error}).\n"
            "Install mahavec's extra 'deep': in its folder, run pip install '.[deep]'"
        ) from error
    try:
        with warnings.catch_warnings(action="ignore"):
            probe = torch.zeros(1, device=str(name))
            probe.item()
            return probe.device
    except (AssertionError, ImportError, RuntimeError, TypeError) as error:
        raise ValueError(
            f"torch has no device {str(name)!r} here: {str(error).splitlines()[0][:120]}\n"
            'Set `device` to "cpu", or install a torch that supports your GPU.'
        ) from error


def device_of(step: Any) -> Any:
    """Where an extractor or an encoder is set to compute."""
    return getattr(step, "device", None) or CPU


def is_tensor(array: Any) -> bool:
    """torch may be absent, or half imported by another thread. No tensor exists then."""
    return isinstance(array, getattr(sys.modules.get("torch"), "Tensor", ()))


def library_of(array: Any) -> Any:
    """torch or NumPy, for the functions that they share."""
    return sys.modules["torch" if is_tensor(array) else "numpy"]


def on_host(array: Any) -> Any:
    return array.detach().cpu().numpy() if is_tensor(array) else array


@contextmanager
def _full_mantissa() -> Iterator[None]:
    """TF32 keeps 10 bits. A score is a small difference of terms in the thousands."""
    backends = sys.modules["torch"].backends
    with ExitStack() as restore:
        for owner in (backends.cuda.matmul, backends.cudnn.conv, backends.mkldnn.matmul):
            restore.callback(setattr, owner, "fp32_precision", owner.fp32_precision)
            owner.fp32_precision = "ieee"
        yield


_FULL_MANTISSA = SharedContext(_full_mantissa)


@contextmanager
def full_precision(device: Any) -> Iterator[None]:
    with _FULL_MANTISSA, sys.modules["torch"].autocast(device.type, enabled=False):
        yield


def is_out_of_memory(error: Exception) -> bool:
    """CUDA has a class for it, but cuBLAS, Apple's device and the CPU have only their words."""
    said = bool(
        re.search("out of memory|allocate memory|ALLOC_FAILED|Invalid buffer size", str(error))
    )
    return isinstance(error, MemoryError) or (isinstance(error, RuntimeError) and said)


def is_device_fault(error: Exception) -> bool:
    """Whether the device itself failed, and did not merely refuse its input."""
    return is_out_of_memory(error) or bool(re.search("CUDA error|CU[A-Z]+_STATUS", str(error)))


class DeviceMemoryError(MemoryError):
    pass


@contextmanager
def within_memory() -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        raise DeviceMemoryError(
            "The device has too little memory, even for the smallest batch. Close other programs "
            "that use it, or lower `max_side`."
        ) from None


def in_batches(
    work: Callable[[Any], Value], items: Sequence[Any], size: int, least: int = 1
) -> Iterator[Value]:
    """Call `work` with slices of `items`, halving them whenever the memory runs out."""
    first = 0
    while first < len(items):
        batch = items[first : first + size]
        try:
            with within_memory():
                found = work(batch)
        except DeviceMemoryError:
            if len(batch) <= least:
                raise
            size = (len(batch) + 1) // 2
        else:
            yield found
            first += len(batch)


def on_shared_device(
    work: Callable[[Sequence[Item]], Sequence[Value]], items: Sequence[Item]
) -> list[Value]:
    """Do `work` on a device that threads share. If it finds no room, wait to have it alone."""

    def attempt(turns: int) -> list[Value]:
        with ExitStack() as held:
            with _all_turns:
                for _ in range(turns):
                    held.enter_context(_turns)
            return [value for values in in_batches(work, items, len(items)) for value in values]

    if not sys.modules["torch"].backends.mps.is_available():  # Apple's bears one thread only.
        with suppress(DeviceMemoryError):
            return attempt(1)
    return attempt(_BATCHES_AT_ONCE)
