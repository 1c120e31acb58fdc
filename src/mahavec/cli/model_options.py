"""The options that set up a classifier, which `train` and `evaluate` share."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from mahavec.cli import options
from mahavec.cli.options import Group, optional

_METHOD, _IMAGES = options.METHOD_PANEL, options.IMAGES_PANEL

MODEL: Group = {
    "backbone": optional(
        str, _METHOD, "NAME", "A deep method's network: a Hugging Face or timm name, or a folder."
    ),
    "time_budget": optional(
        float,
        _METHOD,
        "SECONDS",
        "How long auto may compare recipes, in each training.",
        min=0,
        show_default="600",
    ),
    "symmetry": optional(
        str,
        _METHOD,
        "NAME",
        "How tuned may mirror and turn the images: none, mirror, flips, quarters or any.",
        show_default="what keeps the labels",
    ),
    "words": optional(int, _METHOD, "K", "Words in the codebook.", min=1),
    "encoding": optional(
        str, _METHOD, "NAME", "bow, soft, llc, vlad, super, fisher or covariance."
    ),
    "metric": optional(str, _METHOD, "NAME", "euclidean, global or local."),
    "pooling": optional(str, _METHOD, "NAME", "sum, average or max."),
    "pyramid": optional(
        str, _METHOD, "GRIDS", "Pool over grids of cells, each N or ROWSxCOLUMNS: 1,2,4 or 1,3x1."
    ),
    "exact": optional(
        bool,
        _METHOD,
        None,
        "Search for the words exactly. --no-exact speeds up the paper's methods, FCFV and BDFV "
        "most. It does not affect fast or deep.",
        show_default="--exact",
    ),
    "cross_fit": optional(
        bool,
        _METHOD,
        None,
        "Fit the codebooks and the SVM on different images.",
        show_default="for words of deep features",
    ),
    "calibrate": optional(
        bool,
        _METHOD,
        None,
        "Calibrate the confidences on held-out images. It changes no label.",
        show_default="--calibrate",
    ),
    "min_recall": optional(
        str,
        options.TASK_PANEL,
        "CLASS=SHARE",
        "Lean towards a class until this share of it is found: defective=0.95.",
    ),
    "any_positive": optional(
        str,
        options.TASK_PANEL,
        "CLASS",
        "One clearly positive tile or image gives its scan and its specimen this class.",
    ),
    "max_side": optional(
        int,
        _IMAGES,
        "PIXELS",
        "Scale larger images, or tiles, down to this longer side; 0 never does.",
        min=0,
        show_default="1024, and 0 for tiles",
    ),
    **options.TILES,
    "mask": options.READING["mask"],
    "min_foreground": optional(
        float, _IMAGES, "SHARE", "How much of a tile must be foreground.", show_default="0.05"
    ),
    "stretch": optional(
        str, _IMAGES, "LOW,HIGH", "Make these percentiles of each image black and white: 1,99."
    ),
    "channels": optional(str, _IMAGES, "N,N", "Use only these channels, counting from 0."),
    **options.READING,
    **options.MACHINE,
}
# These options need no labels.
OF_VECTORS: Group = {
    name: option
    for name, option in MODEL.items()
    if name
    not in ("time_budget", "symmetry", "cross_fit", "calibrate", "min_recall", "any_positive")
}


def parameters(settings: dict[str, Any]) -> dict[str, Any]:
    """Those of the options that were given, as a model's parameters."""
    given = {
        "n_words" if name == "words" else name: _PARSERS.get(name, lambda same: same)(value)
        for name, value in settings.items()
        if value is not None
    }
    return given | options.reading(settings)


def _grids(text: str) -> list[tuple[int, int]]:
    found = [re.fullmatch(r"\s*(\d+)(?:[xX×](\d+))?\s*", part) for part in text.split(",")]
    if not all(found):
        raise ValueError(f"--pyramid takes grids such as 1,2,4 or 1,2x2,3x1; got {text!r}.")
    return [(int(grid[1]), int(grid[2] or grid[1])) for grid in found if grid]


def _recall(text: str) -> dict[str, float]:
    label, _, share = text.rpartition("=")
    with suppress(ValueError):
        if label:
            return {label: float(share)}
    raise ValueError(
        f"--min-recall takes a class and a share, such as defective=0.95; got {text!r}."
    )


def _numbers(kind: type, usage: str) -> Callable[[str], tuple[Any, ...]]:
    def parse(text: str) -> tuple[Any, ...]:
        try:
            return tuple(map(kind, text.split(",")))
        except ValueError:
            raise ValueError(f"{usage}; got {text!r}.") from None

    return parse


_PARSERS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("encoding", "metric", "pooling", "symmetry"), str.lower),
    "pyramid": _grids,
    "min_recall": _recall,
    "max_side": lambda side: side or None,
    "stretch": _numbers(float, "--stretch takes two percentiles, such as 1,99"),
    "channels": _numbers(int, "--channels takes numbers, such as 0,2"),
}
