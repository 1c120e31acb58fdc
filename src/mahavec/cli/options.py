"""The arguments and options that commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

IMAGES_PANEL = "Images and scans"
_MACHINE_PANEL = "Cores, memory, GPU and cluster"
METHODS = (
    "fast, deep, auto, probe, DeepBoW, DeepFV, EucBoVW, GMahaBoVW, LMahaBoVW, EucFV, GMahaFV, "
    "LMahaFV, PCAFV, FCFV or BDFV"
)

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
Jobs = Annotated[
    int | None,
    Option(metavar="N", help="Cores to use.", show_default="all", rich_help_panel=_MACHINE_PANEL),
]
Quiet = Annotated[bool, Option("--quiet", "-q", help="Show no progress.")]
SkipBroken = Annotated[
    bool, Option("--skip-broken", help="Leave out images that cannot be read, and name them.")
]
Device = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="Where to compute, such as cuda.",
        show_default="cpu",
        rich_help_panel=_MACHINE_PANEL,
    ),
]
MaxMemory = Annotated[
    str | None,
    Option(
        metavar="SIZE",
        help="The memory to keep within, such as 4GB. What does not fit goes to disk.",
        show_default="1.5GiB",
        rich_help_panel=_MACHINE_PANEL,
    ),
]
Scheduler = Annotated[
    str | None,
    Option(
        metavar="ADDRESS",
        help="Spread the work over this Dask cluster: tcp://HOST:8786.",
        rich_help_panel=_MACHINE_PANEL,
    ),
]
MovedBackbone = Annotated[
    str | None,
    Option("--backbone", metavar="FOLDER", help="Where the model's network is now, if it moved."),
]
Mask = Annotated[
    str | None,
    Option(
        metavar="auto|none|PATTERN",
        help="Skip background tiles, found automatically or by each image's mask file: "
        "'{stem}_mask.png'.",
        rich_help_panel=IMAGES_PANEL,
    ),
]
Stack = Annotated[
    str | None,
    Option(
        metavar="RULE",
        help="For files of several planes: max, min, mean, channels, or one's number, from 0.",
        rich_help_panel=IMAGES_PANEL,
    ),
]
ReadAs = Annotated[
    str | None,
    Option(
        metavar="auto|picture|data",
        help="Whether a fourth channel and a palette are transparency and colours, or data.",
        rich_help_panel=IMAGES_PANEL,
    ),
]


def reading(mask: str | None, stack: str | None, read_as: str | None) -> dict[str, Any]:
    """Those of the options that were given, as a classifier's parameters."""
    given: dict[str, Any] = {}
    if mask is not None:
        given["mask"] = None if mask.lower() == "none" else mask
    if stack is not None:
        given["stack"] = int(stack) if stack.isdecimal() else stack.lower()
    if read_as is not None:
        given["read_as"] = read_as.lower()
    return given
