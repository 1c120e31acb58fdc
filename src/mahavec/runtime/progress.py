"""Progress of long steps. The library is silent; the command line installs a display."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from typing import TypeVar

from mahavec.runtime.shared import set_within

Item = TypeVar("Item")
Advance = Callable[[float], None]
Display = Callable[[str, float], AbstractContextManager[Advance]]

_display: ContextVar[Display | None] = ContextVar("display", default=None)


def displayed_by(display: Display | None) -> AbstractContextManager[None]:
    return set_within(_display, display)


def current_display() -> Display:
    return _display.get() or (lambda description, total: nullcontext(lambda amount: None))


def task(description: str, total: float = 1.0) -> AbstractContextManager[Advance]:
    """A step of `total` units. The function that it gives takes each amount as it is done."""
    return current_display()(description, total)


def tracked(items: Iterable[Item], description: str, total: int) -> Iterator[Item]:
    with task(description, total) as advance:
        for item in items:
            yield item
            advance(1)
