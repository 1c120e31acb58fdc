"""The arguments and options that commands share."""

import re
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

_VARY = "Vary the method"
METHODS = "fast, EucBoVW, GMahaBoVW, LMahaBoVW, EucFV, GMahaFV, LMahaFV, PCAFV, FCFV or BDFV"

Data = Annotated[
    Path,
    Argument(
        metavar="DATA",
        help="A folder of class folders, or a table with the columns image, label and, "
        "optionally, group.",
    ),
]
Model = Annotated[Path, Argument(metavar="MODEL", help="A file that 'mahavec train' wrote.")]
Images = Annotated[
    list[Path], Argument(metavar="IMAGES...", help="Image files, folders or tables.")
]
GroupPattern = Annotated[
    str | None,
    Option(
        metavar="REGEX",
        help="Find each image's group in its file name: '^(.+)_' takes p07 from p07_3.png.",
    ),
]
Report = Annotated[
    Path | None, Option(metavar="FILE.html", help="Write a report that opens offline.")
]
Json = Annotated[Path | None, Option("--json", metavar="FILE", help="Write every score as JSON.")]
TopN = Annotated[
    int | None, Option("--top", min=1, metavar="N", help="Give the top-N accuracy for this N too.")
]
Seed = Annotated[
    int, Option(min=0, max=2**32 - 1, metavar="N", help="The same seed gives the same result.")
]
Jobs = Annotated[int | None, Option(metavar="N", help="Cores to use.", show_default="all")]
Quiet = Annotated[bool, Option("--quiet", "-q", help="Show no progress.")]
Words = Annotated[
    int | None, Option(min=1, metavar="K", help="Words in the codebook.", rich_help_panel=_VARY)
]
Encoding = Annotated[
    str | None,
    Option(metavar="NAME", help="bow, soft, llc, vlad, super or fisher.", rich_help_panel=_VARY),
]
Metric = Annotated[
    str | None, Option(metavar="NAME", help="euclidean, global or local.", rich_help_panel=_VARY)
]
Pooling = Annotated[
    str | None, Option(metavar="NAME", help="sum, average or max.", rich_help_panel=_VARY)
]
Pyramid = Annotated[
    str | None,
    Option(
        metavar="GRIDS",
        help="Pool over grids of cells, each N or ROWSxCOLUMNS: 1,2,4 or 1,3x1.",
        rich_help_panel=_VARY,
    ),
]
MaxSide = Annotated[
    int,
    Option(
        min=0,
        metavar="PIXELS",
        help="Scale larger images down to this longer side; 0 never does.",
        rich_help_panel=_VARY,
    ),
]
Calibrate = Annotated[
    bool,
    Option(
        help="Calibrate the confidences on held-out images. It takes 2 to 4 times as long, and "
        "changes no label.",
        rich_help_panel=_VARY,
    ),
]


def classifier_settings(
    words: int | None,
    encoding: str | None,
    metric: str | None,
    pooling: str | None,
    pyramid: str | None,
    max_side: int,
    calibrate: bool,
) -> dict[str, Any]:
    """The options that vary a method, as arguments of `ImageClassifier`."""
    return {
        "n_words": words,
        "encoding": encoding and encoding.lower(),
        "metric": metric and metric.lower(),
        "pooling": pooling and pooling.lower(),
        "pyramid": None if pyramid is None else _grids(pyramid),
        "max_side": max_side or None,
        "calibrate": calibrate,
    }


def _grids(text: str) -> list[tuple[int, int]]:
    found = [re.fullmatch(r"\s*(\d+)(?:[xX×](\d+))?\s*", part) for part in text.split(",")]
    if not all(found):
        raise ValueError(f"--pyramid takes grids such as 1,2,4 or 1,2x2,3x1; got {text!r}.")
    return [(int(grid[1]), int(grid[2] or grid[1])) for grid in found if grid]
