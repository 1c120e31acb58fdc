"""What is said of single images, gathered into one warning of each kind."""

from collections import defaultdict
from collections.abc import Iterable

from mahavec.runtime.text import counted, some_of

BLANK = (
    "the picture comes out blank. Check the file, or if its contrast is only faint, set stretch "
    "(--stretch)."
)


def summarised(remarks: Iterable[tuple[str, Iterable[str]]]) -> list[str]:
    """From pairs of an image's name and the remarks on it."""
    names = defaultdict(list)
    for name, texts in remarks:
        for text in texts:
            names[text].append(name)
    return [f"In {counted(len(n), 'image')} ({some_of(n)}), {text}" for text, n in names.items()]
