"""The rows that `mahavec predict` writes."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mahavec.classify.trained import Predictions
from mahavec.core.arrays import Array


def prediction_rows(
    files: list[Path], classes: Array, found: Predictions, top: int, unsure_below: float | None
) -> Iterator[list[object]]:
    """The header, then a row an image."""
    ranks = range(2, min(top, len(classes)) + 1)
    flags = {"unusual": found.unusual}
    if unsure_below is not None:
        flags["unsure"] = found.confidences < unsure_below
    others = [f"{column}_{rank}" for rank in ranks for column in ("label", "confidence")]
    yield ["image", "label", "confidence", *flags, *others]
    for index, (file, chances) in enumerate(zip(files, found.probabilities, strict=True)):
        best = np.argsort(-chances, kind="stable")[:top]
        cells = [cell for code in best for cell in (classes[code], f"{chances[code]:.4f}")]
        marks = ["true" if flag[index] else "false" for flag in flags.values()]
        yield [file, *cells[:2], *marks, *cells[2:]]
