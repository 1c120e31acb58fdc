"""Text for people: counts, lists, and users' own text made harmless."""

import re
from collections.abc import Iterable, Sequence
from inspect import signature
from typing import Any

# Control characters, the marks that reverse the direction of text, and what XML cannot hold.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@].", re.DOTALL)
_NUMBER = re.compile(r"[+-]\d+(\.\d+)?")
_NAMED, _LINES = 5, 20


def printable(text: object) -> str:
    """The text with anything that a terminal or a page would act on spelled out."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "es" if noun.endswith("s") else "s")


def some_of(items: Iterable[str], most: int = _NAMED) -> str:
    items = list(items)
    rest = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(items[:most]) + rest


def first_lines(lines: Sequence[str], noun: str = "more") -> list[str]:
    rest = [f"… and {len(lines) - _LINES:,} {noun}."] if len(lines) > _LINES else []
    return [*lines[:_LINES], *rest]


def in_numerical_order(name: str) -> str:
    """A key by which 2 sorts before 10."""
    return re.sub(r"\d+", lambda number: number[0].zfill(12), name)


def joined(items: Iterable[str]) -> str:
    """As in a sentence: a, b and c."""
    items = list(items)
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def guarded(cell: str) -> str:
    """An apostrophe keeps a spreadsheet from running the cell as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


def without_guard(cell: str) -> str:
    return cell[1:] if cell[1:] and guarded(cell[1:]) == cell else cell


def percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.1%}"


def significant(value: float) -> str:
    """Four digits, or all before the point."""
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "–"
    if seconds < 0.9995:
        return f"{max(1000 * seconds, 1):.0f} ms"
    return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:,.0f} s"


def in_bytes(amount: float) -> str:
    return f"{amount / 1e9:,.1f} GB" if amount >= 999e6 else f"{amount / 1e6:,.3g} MB"


def p_value(p: float | None) -> str:
    return "–" if p is None else "<0.001" if p < 0.001 else f"{p:.3f}"


def one_line(estimator: Any) -> str:
    """A scikit-learn estimator's `repr`, unabridged and without its line breaks."""
    abridges = "N_CHAR_MAX" in signature(estimator.__repr__).parameters
    return " ".join((estimator.__repr__(N_CHAR_MAX=10**6) if abridges else repr(estimator)).split())
