"""Fonts for users' text in a picture. matplotlib's own has no Chinese, Japanese or Korean."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache

from matplotlib import font_manager, rc_context

from mahavec.exceptions import warn
from mahavec.runtime.text import printable

_OWN_FAMILY = "DejaVu Sans"


@contextmanager
def fonts_for(*texts: str) -> Iterator[dict[int, str]]:
    """Draw with this machine's fonts that have those characters.

    It gives a table for `str.translate`, which spells out those that no font has.
    """
    families = {letter: _family_with(letter) for letter in printable("".join(texts))}
    if missing := [letter for letter, family in families.items() if family is None]:
        warn(
            f"No font on this machine has {''.join(missing[:10])}, so the picture cannot show "
            "that. Install one that has, such as Noto Sans CJK."
        )
    with rc_context(
        {"font.family": [*dict.fromkeys([_OWN_FAMILY, *filter(None, families.values())])]}
    ):
        yield {ord(letter): ascii(letter)[1:-1] for letter in missing}


def font_file_for(text: str) -> str:
    """One font, for drawing without matplotlib."""
    others = (family for family in map(_family_with, text) if family not in (None, _OWN_FAMILY))
    return str(
        font_manager.findfont(
            font_manager.FontProperties(family=[next(others, None) or _OWN_FAMILY])
        )
    )


@cache
def _family_with(letter: str) -> str | None:
    if font_manager.get_font(font_manager.findfont(_OWN_FAMILY)).get_char_index(ord(letter)):
        return _OWN_FAMILY
    for path in _installed():
        with suppress(OSError, RuntimeError):  # A font may be broken, or hold only bitmaps.
            font = font_manager.get_font(path)
            if font.get_char_index(ord(letter)) and "lastresort" not in font.family_name.lower():
                font_manager.fontManager.addfont(path)
                return font.family_name
    return None


@cache
def _installed() -> list[str]:
    """matplotlib's own list is made once, and lacks what was installed since."""
    paths = font_manager.findSystemFonts()
    return sorted(paths, key=lambda path: ("bold" in path.lower(), "serif" in path.lower(), path))
