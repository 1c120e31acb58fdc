"""Standard output and error, made so that printing cannot end the work."""

import codecs
import errno
import io
import os
import sys
from typing import Any, TextIO

_PLAIN = {"−": "-", "→": "->", "×": "x", "–": "-", "…": "...", "·": ".", "µ": "u"}
_READER_LEFT = (errno.EPIPE, errno.EINVAL)  # Windows gives the second.


def make_tolerant() -> None:
    """Spell out what the streams' encoding lacks, and drop messages that nobody reads."""
    codecs.register_error("mahavec", _spell_out)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="mahavec")
    if sys.stderr is not None:
        sys.stderr = _Droppable(sys.stderr)


def reader_left(error: OSError) -> bool:
    return error.errno in _READER_LEFT


def discard(stream: TextIO) -> None:
    """Send all that follows nowhere, with what is still in the stream's buffer."""
    with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
        os.dup2(nowhere.fileno(), stream.fileno())


def _spell_out(error: UnicodeError) -> tuple[str, int]:
    if not isinstance(error, UnicodeEncodeError):
        raise error
    lacking = error.object[error.start : error.end]
    return "".join(_PLAIN.get(each) or ascii(each)[1:-1] for each in lacking), error.end


class _Droppable:
    """A stream that falls silent once it cannot be written."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        try:
            self._stream.write(text)
            self._stream.flush()
        except OSError:
            discard(self._stream)
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
