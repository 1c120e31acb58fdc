"""The class of mahavec's warnings, and the one way to give them."""

import inspect
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

# A context manager's frames stand between some of ours.
_INSIDE = ("mahavec", "contextlib")
_collector: ContextVar[list[str] | None] = ContextVar("collector", default=None)


class MahavecWarning(UserWarning):
    """Something that may weaken a result, or that mahavec had to assume.

    Every warning that mahavec gives is of this class.

    Examples
    --------
    To stop at the first one:

    >>> import warnings
    >>> import mahavec as mv
    >>> warnings.simplefilter("error", mv.MahavecWarning)
    """


def warn(*messages: str) -> None:
    """Give each as a `MahavecWarning`, attributed to the nearest caller outside the package."""
    if (collected := _collector.get()) is not None:
        collected.extend(message for message in messages if message not in collected)
        return
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").split(".")[0] in _INSIDE:
        frame, level = frame.f_back, level + 1
    for message in messages:
        warnings.warn(message, MahavecWarning, stacklevel=level)  # noqa: TID251


@contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """Gather the warnings of this thread and its helpers, for a reply, a page or the cache."""
    token = _collector.set(messages := list[str]())
    try:
        yield messages
    finally:
        _collector.reset(token)


def idle_settings(changed: Sequence[str], noun: str) -> list[str]:
    """A warning, if there are settings that only another fit could put into effect."""
    if not changed:
        return []
    names = ", ".join(changed)
    return [f"{names} changed after the {noun} was fitted, which has no effect. Call fit again."]
