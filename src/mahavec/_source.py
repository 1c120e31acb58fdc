"""Telling one state of mahavec's code from another."""

import hashlib
from functools import cache
from pathlib import Path


@cache
def source_digest(pattern: str = "**/*.py") -> str:
    """Installs from a git URL differ while their version stays the same."""
    sources = sorted(Path(__file__).parent.glob(pattern), key=Path.as_posix)
    return hashlib.sha256("".join(s.read_text("utf-8") for s in sources).encode()).hexdigest()
