"""The picture that `mahavec explain` writes."""

import textwrap
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.patches import Patch

from mahavec.anomalies.anomaly_map import AnomalyMap
from mahavec.core.arrays import Array, Singles
from mahavec.models.explanation import Explanation
from mahavec.preprocessing.display import displayable
from mahavec.report.fonts import fonts_for
from mahavec.report.pictures import AGAINST, FOR, departure_overlay, evidence_overlay
from mahavec.runtime.files import PathLike, atomic_write
from mahavec.runtime.text import printable

_FORMATS = ("jpeg", "jpg", "pdf", "png", "svg", "tif", "tiff", "webp")


def format_for(path: PathLike) -> str:
    """The one that the name says, and otherwise PNG."""
    named = Path(path).suffix.lower().removeprefix(".")
    return named if named in _FORMATS else "png"


def write_evidence_figure(
    explanation: Explanation, title: str, answer: str, path: PathLike
) -> None:
    """The image beside its evidence map, under the model's `answer`."""
    heading = f"Evidence for and against “{printable(explanation.label)}”"
    keys = {"speaks for it": FOR, "speaks against it": AGAINST}
    _write_pair(
        explanation.pixels, title, evidence_overlay(explanation), heading, keys, path, answer
    )


def write_departure_figure(found: AnomalyMap, title: str, path: PathLike) -> None:
    """The image beside the map of where it departs from good ones."""
    heading = f"Novelty {found.novelty:.2f}, where the threshold is {found.threshold:.2f}"
    keys = {"departs from the good images": FOR}
    _write_pair(found.pixels, title, departure_overlay(found), heading, keys, path)


def _write_pair(
    pixels: Singles,
    title: str,
    overlay: Array,
    caption: str,
    keys: dict[str, Any],
    path: PathLike,
    answer: str = "",
) -> None:
    height, width = pixels.shape[:2]
    with fonts_for(title, caption, answer) as undrawable:
        title, caption, answer = (
            printable(t).translate(undrawable) for t in (title, caption, answer)
        )
        figure = Figure((11, 1.3 + 5.4 * min(max(height / width, 0.2), 1.3)), layout="constrained")
        panels = ((displayable(pixels), title), (overlay, caption))
        for axes, (picture, heading) in zip(figure.subplots(1, 2), panels, strict=True):
            axes.imshow(picture)
            axes.set_title(
                textwrap.fill(heading, 56), parse_math=False
            )  # It may hold dollar signs.
            axes.set_axis_off()
        if answer:
            figure.suptitle(textwrap.fill(answer, 100), parse_math=False, fontweight="bold")
        handles = [Patch(color=colour, label=meaning) for meaning, colour in keys.items()]
        figure.legend(handles=handles, loc="outside lower right", ncols=2, frameon=False)
        with atomic_write(path) as stream:
            figure.savefig(stream, format=format_for(path), dpi=120)
