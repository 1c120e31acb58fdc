"""The picture that `mahavec explain` writes."""

import textwrap
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.patches import Patch

from mahavec.core.arrays import Array, Float32Array
from mahavec.datasets.targets import NUMBER
from mahavec.embedding.estimator import executor_of
from mahavec.heads.departure import DEPARTURE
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


def write_explanation(
    model: Any, image: Path, label: str | None, is_rate_given: bool, path: Path
) -> list[str]:
    """Draw the image beside its map, and give the answer in sentences."""
    if (target := fitted_of(model).head.target) == NUMBER and label is not None:
        raise ValueError("a model of a number has no classes. Leave out `label`.")
    if target != DEPARTURE:
        if is_rate_given:
            raise ValueError("a classifier's map shows no flag. Leave out `false_alarms`.")
        return _write_evidence(model, image, label, path)
    if label is not None:
        raise ValueError("a model of good images has no classes. Leave out `label`.")
    found = model.explain(image)
    heading = f"Novelty {found.novelty:.2f}, where the threshold is {found.threshold:.2f}"
    keys = {"departs from the good images": FOR}
    _write_pair(found.pixels, image.name, departure_overlay(found), heading, keys, path)
    verdict = "unusual" if found.novelty > found.threshold else "not unusual"
    return [f"The image is {verdict}. Where it departs from good ones is in {path}"]


def _write_evidence(model: Any, image: Path, label: str | None, path: Path) -> list[str]:
    found, answer = explanation_of(model, image, label), _answer_in_words(model, image)
    if fitted_of(model).head.target == NUMBER:
        heading, keys = "What raises and lowers it", {"raises it": FOR, "lowers it": AGAINST}
        _write_pair(found.pixels, image.name, evidence_overlay(found), heading, keys, path, answer)
        return [answer, f"What raises and lowers that is in {path}"]
    heading = f"Evidence for and against “{printable(found.label)}”"
    keys = {"speaks for it": FOR, "speaks against it": AGAINST}
    _write_pair(found.pixels, image.name, evidence_overlay(found), heading, keys, path, answer)
    likeliest = (
        "predicted class" if fitted_of(model).head.has_classes else "label that scores highest"
    )
    predicted = "" if label is not None else f", the {likeliest},"
    return [answer, f"The evidence for and against {found.label}{predicted} is in {path}"]


def _answer_in_words(model: Any, image: Path) -> str:
    head = (fitted := fitted_of(model)).head
    scores, _ = fitted.score([image], in_this_process(executor_of(model)))
    found = head.assess(scores, model.false_alarms)
    unusual = " The image is unlike every class, so that means little." if found.unusual[0] else ""
    return str(head.in_words(found) + unusual)


def _write_pair(
    pixels: Float32Array,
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
