"""What is said of single images, gathered into one warning of each kind."""

from collections import defaultdict
from collections.abc import Iterable

from mahavec.runtime.text import counted, some_of

BLANK = (
    "the picture comes out blank. Check the file, or if its contrast is only faint, set `stretch`."
)
ANOTHER_UNIT = (
    "the values seem to be in another unit than in training, so the image was scaled by its own. "
    "If their size tells the classes apart, give them in the training's unit."
)
MISREAD_FILES, MISREAD_MASKS = (
    f"the mahavec that trained this model read such {kind} otherwise than this one does. If it "
    "learned from any like them, train the model again."
    for kind in ("files", "masks")
)
IN_TILES = "the field of view is larger than in training, so it was judged in tiles of that size."


def summarised(remarks: Iterable[tuple[str, Iterable[str]]]) -> list[str]:
    """Make one warning of each remark, from pairs of an image's name and its remarks."""
    names = defaultdict(list)
    for name, texts in remarks:
        for text in texts:
            names[text].append(name)
    return [f"In {counted(len(n), 'image')} ({some_of(n)}), {text}" for text, n in names.items()]
