"""The picture that `mahavec explain` writes."""

import textwrap
from functools import singledispatch
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib.figure import Figure
from matplotlib.patches import Patch

from mahavec.core.arrays import Array, Float32Array
from mahavec.embedding.estimator import executor_of
from mahavec.heads.departure import DepartureHead
from mahavec.heads.vector_head import Legend
from mahavec.models.explanation import explanation_of, in_this_process
from mahavec.models.fitted import fitted_of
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


class _Picture(NamedTuple):
    pixels: Float32Array
    overlay: Array
    legend: Legend
    answer: str  # In sentences.


def write_explanation(model: Any, image: Path, label: str | None, path: Path) -> list[str]:
    """Draw the image beside its map, and give the answer in sentences."""
    picture = _picture(fitted_of(model).head, model, image, label)
    _write(picture, Path(str(image)).name, path)
    return [picture.answer, f"{picture.legend.subject} is in {path}"]


@singledispatch
def _picture(head: Any, model: Any, image: Path, label: str | None) -> _Picture:
    scores, _ = fitted_of(model).score([image], in_this_process(executor_of(model)))
    answers = head.assess(scores, model.false_alarms)
    highest = head.classes[(scores.means() + head.offsets).argmax()]
    legend = head.legend(str(highest if label is None else label), label is not None)
    found = explanation_of(model, image, highest if label is None else label)
    doubt = " The image is unlike every class, so that means little." if answers.unusual[0] else ""
    return _Picture(found.pixels, evidence_overlay(found), legend, head.in_words(answers) + doubt)


@_picture.register
def _(head: DepartureHead, model: Any, image: Path, label: str | None) -> _Picture:
    if label is not None:
        head.check_has_classes("label")
    found = model.explain(image)
    legend = Legend(
        f"Novelty {found.novelty:.2f}, where the threshold is {found.threshold:.2f}",
        ["departs from the good images"],
        "Where it departs from good ones",
    )
    answer = f"The image is {'unusual' if found.novelty > found.threshold else 'not unusual'}."
    return _Picture(found.pixels, departure_overlay(found), legend, answer)


def _write(picture: _Picture, name: str, path: PathLike) -> None:
    height, width = picture.pixels.shape[:2]
    texts = (name, picture.legend.title, picture.answer)
    with fonts_for(*texts) as undrawable:
        *titles, answer = (printable(text).translate(undrawable) for text in texts)
        figure = Figure((11, 1.3 + 5.4 * min(max(height / width, 0.2), 1.3)), layout="constrained")
        panels = (displayable(picture.pixels), picture.overlay)
        for axes, panel, title in zip(figure.subplots(1, 2), panels, titles, strict=True):
            axes.imshow(panel)
            axes.set_title(textwrap.fill(title, 56), parse_math=False)  # It may hold dollar signs.
            axes.set_axis_off()
        figure.suptitle(textwrap.fill(answer, 100), parse_math=False, fontweight="bold")
        keys = zip(picture.legend.colours, (FOR, AGAINST), strict=False)
        handles = [Patch(color=colour, label=meaning) for meaning, colour in keys]
        figure.legend(handles=handles, loc="outside lower right", ncols=2, frameon=False)
        with atomic_write(path) as stream:
            figure.savefig(stream, format=format_for(path), dpi=120)
