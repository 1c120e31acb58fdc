"""The arguments and options that commands share."""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

Command = Callable[..., None]
Group = dict[str, Any]  # Options by name: their annotations, or in a command their values.
# A command's help shows its common options first, and then these panels in this order.
PANELS = (
    TASK_PANEL := "Other kinds of answer",
    TEST_PANEL := "How it is tested",
    FILES_PANEL := "Further files to write",
    _TABLE_PANEL := "Labels and groups",
    IMAGES_PANEL := "Images and scans",
    METHOD_PANEL := "Vary the method",
    MACHINE_PANEL := "Cores, memory, GPU, cluster and seed",
)
METHODS = (
    "deep is accurate and quick, and downloads a network once. tuned takes minutes, and helps on "
    "single cells. fast needs no download. auto chooses among them. probe is a baseline. The "
    "papers' methods are DeepBoW, DeepFV, EucBoVW, GMahaBoVW, LMahaBoVW, EucFV, GMahaFV, LMahaFV, "
    "PCAFV, FCFV and BDFV. Settings may follow the name: 'fast:metric=local,ridge=0.1'"
)


def optional(
    kind: type, panel: str | None, metavar: str | None, text: str, *flag: str, **more: Any
) -> Any:
    """The annotation of an option whose default is None."""
    option = Option(*flag, metavar=metavar, help=text, rich_help_panel=panel, **more)
    return Annotated[kind | None, option]


def flag(name: str, panel: str | None, text: str) -> Any:
    """An option without a value."""
    return Option(name, help=text, rich_help_panel=panel)


Sets = Annotated[
    list[Path],
    Argument(
        metavar="DATA...",
        help="A folder of class folders; a table with the columns image, label and, "
        "optionally, group; or scans with annotations. Several are joined.",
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
        help="Find each image's group in its file's name, or else in its path: '^(.+)_' takes p07 "
        "from p07_3.png.",
        rich_help_panel=_TABLE_PANEL,
    ),
]
Annotations = Annotated[
    str | None,
    Option(
        metavar="PATTERN",
        help="Take the labels from each scan's outlines or label image: '{stem}_labels.png'.",
        show_default="the outlines called after each scan, if it lies in no class folder",
        rich_help_panel=_TABLE_PANEL,
    ),
]
Pixels = Annotated[
    bool,
    flag(
        "--pixels", TASK_PANEL, "Learn the class of each pixel, from strokes, points or outlines."
    ),
]
Split = Annotated[
    str | None,
    Option(
        metavar="train|val|test|all",
        help="Which images to use, where a column or the folders divide them so.",
        show_default="train; for score, test; for inspect, all",
        rich_help_panel=_TABLE_PANEL,
    ),
]
Report = Annotated[
    Path | None, Option(metavar="FILE.html", help="Write a report that opens offline.")
]
Json = Annotated[
    Path | None,
    Option("--json", metavar="FILE", help="Write it all as JSON.", rich_help_panel=FILES_PANEL),
]
Suspects = Annotated[
    Path | None,
    Option(
        metavar="FILE.csv",
        help="List the images whose labels are most doubtful.",
        rich_help_panel=FILES_PANEL,
    ),
]
Figures = Annotated[
    Path | None,
    Option(
        metavar="FOLDER",
        help="Save the confusion matrix and the curves, as SVG and as CSV.",
        rich_help_panel=FILES_PANEL,
    ),
]
NearCopies = Annotated[
    bool,
    Option(
        help="Treat recompressed, resized, mirrored, turned and brightened images as copies.",
        rich_help_panel=IMAGES_PANEL,
    ),
]
Per = Annotated[
    Literal["image", "group"],
    Option(
        metavar="image|group",
        help="The unit of every figure. With group, each specimen gets one verdict.",
        rich_help_panel=TEST_PANEL,
    ),
]
TopN = Annotated[
    int | None,
    Option(
        "--top",
        min=1,
        metavar="N",
        help="Give the top-N accuracy for this N too.",
        rich_help_panel=TEST_PANEL,
    ),
]
Seed = Annotated[
    int,
    Option(
        min=0,
        max=2**32 - 1,
        metavar="N",
        help="The same seed gives the same result.",
        rich_help_panel=MACHINE_PANEL,
    ),
]
Jobs = Annotated[
    int | None,
    Option(metavar="N", help="Cores to use.", show_default="all", rich_help_panel=MACHINE_PANEL),
]
Quiet = Annotated[bool, Option("--quiet", "-q", help="Show no progress.")]
SkipBroken = Annotated[
    bool,
    flag("--skip-broken", IMAGES_PANEL, "Leave out images that cannot be read, and name them."),
]
Target = Annotated[
    Literal["class", "number", "grade", "labels"] | None,
    Option(
        metavar="KIND",
        help="class, number, grade, or labels for several an image.",
        show_default="class",
        rich_help_panel=TASK_PANEL,
    ),
]
Order = Annotated[
    str | None,
    Option(
        metavar="LOW,...,HIGH",
        help="The grades in order.",
        show_default="by their numbers",
        rich_help_panel=TASK_PANEL,
    ),
]
GoodLabel = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="For a model of good images: their label.",
        show_default="good, OK, normal or the like",
        rich_help_panel=TASK_PANEL,
    ),
]
FalseAlarms = Annotated[
    float | None,
    Option(
        metavar="RATE",
        help="The share of ordinary images that may be marked as unusual.",
        show_default="0.05, or what train was given",
        rich_help_panel=TASK_PANEL,
    ),
]
Scheduler = Annotated[
    str | None,
    Option(
        metavar="ADDRESS",
        help="Spread the work over this Dask cluster: tcp://HOST:8786.",
        rich_help_panel=MACHINE_PANEL,
    ),
]
DEFAULT_METHOD = "deep"
Method = Annotated[
    str | None, Option(metavar="NAME", help=f"{METHODS}.", show_default=DEFAULT_METHOD)
]
LOOPBACK = "127.0.0.1"
Host = Annotated[
    str, Option(metavar="ADDRESS", help="Listen here. Only this machine can reach the default.")
]
Port = Annotated[int, Option(min=0, max=65535, metavar="N", help="The port; 0 is any free one.")]
READING: Group = {
    "mask": optional(
        str,
        IMAGES_PANEL,
        "auto|none|PATTERN",
        "Skip background tiles, found automatically or by each image's mask file: "
        "'{stem}_mask.png'.",
    ),
    "stack": optional(
        str,
        IMAGES_PANEL,
        "RULE",
        "For files of several planes: max, min, mean, channels, or one's number, from 0.",
    ),
    "read_as": optional(
        str,
        IMAGES_PANEL,
        "auto|picture|data",
        "Whether a fourth channel and a palette are transparency and colours, or data.",
    ),
    "match_channels": optional(
        bool,
        IMAGES_PANEL,
        None,
        "Take the channels in their stored order, and not by the names that the files give them.",
        " /--no-match-channels",
    ),
}
TILES: Group = {
    "tile": optional(int, IMAGES_PANEL, "PIXELS", "Cut each image into tiles of this side."),
    "overlap": optional(int, IMAGES_PANEL, "PIXELS", "What neighbouring tiles share."),
    "pixel_size": optional(
        float,
        IMAGES_PANEL,
        "MICROMETRES",
        "Read every image at this scale, by the pixel size that its file records; 0 never does.",
        show_default="the training's",
    ),
}
MACHINE: Group = {
    "device": optional(
        str, MACHINE_PANEL, "NAME", "Where to compute, such as cuda.", show_default="cpu"
    ),
    "max_memory": optional(
        str,
        MACHINE_PANEL,
        "SIZE",
        "The memory to keep within, such as 4GB. What does not fit goes to disk.",
        show_default="1.5GiB",
    ),
}
# The commands that open a saved model take these.
LOADING: Group = {
    **TILES,
    **READING,
    "backbone": optional(
        str, MACHINE_PANEL, "FOLDER", "Where the model's network is now, if it moved."
    ),
    **MACHINE,
    "jobs": Jobs,
}
# These have the names of `load_images`' arguments.
LABEL_TABLE: Group = {
    "image_column": optional(str, _TABLE_PANEL, "NAME", "The column with the images' paths."),
    "label_column": optional(
        str,
        _TABLE_PANEL,
        "NAME",
        "The column with the labels; or a level of folders, such as folder2.",
    ),
    "group_column": optional(
        str,
        _TABLE_PANEL,
        "NAME",
        "The column or level of folders with each image's specimen; or none.",
        show_default="whatever the data names",
    ),
    "image_folder": optional(
        Path, _TABLE_PANEL, "FOLDER", "Where the paths count from, if not the table's folder."
    ),
    "encoding": optional(
        str,
        _TABLE_PANEL,
        "NAME",
        "For text that is not Unicode, such as cp1251.",
        "--table-encoding",
    ),
    "channel_pattern": optional(
        str,
        IMAGES_PANEL,
        "REGEX|none",
        "Join the files whose names differ only in what this captures: '_(nuclei|actin)'.",
        show_default="the channels as plate imagers name them",
    ),
    "objects": optional(
        str,
        None,
        "PATTERN|table",
        "Work on the objects in each image, by its mask, GeoJSON or ROI set: "
        "'{stem}_cp_masks.png'. With table, each row is a point or a box.",
    ),
}


def without(group: Group, *names: str) -> Group:
    return {key: value for key, value in group.items() if key not in names}


def with_groups(**groups: Group) -> Callable[[Command], Command]:
    """Show Typer each group's options in place of the parameter of its name, which gets them."""

    def decorate(command: Command) -> Command:
        parameters, places = dict[str, Parameter](), dict[str, tuple[str, str]]()
        for own in signature(command).parameters.values():
            if own.name not in groups:
                parameters[own.name] = own.replace(kind=Parameter.KEYWORD_ONLY)
            for name, kind in groups.get(own.name, {}).items():
                key = f"{own.name}_{name}" if name in parameters else name  # Two have an encoding.
                places[key] = (own.name, name)
                parameters[key] = Parameter(
                    key, Parameter.KEYWORD_ONLY, default=None, annotation=kind
                )

        @wraps(command)
        def gathering(**arguments: Any) -> None:
            for key, (group, name) in places.items():
                arguments.setdefault(group, {})[name] = arguments.pop(key)
            command(**arguments)

        gathering.__signature__ = Signature([*parameters.values()])  # type: ignore[attr-defined]
        gathering.__annotations__ = {key: each.annotation for key, each in parameters.items()}
        return gathering

    return decorate


def reading(values: Group) -> dict[str, Any]:
    """Those of the options `READING` that were given, as a model's parameters."""
    given: dict[str, Any] = {}
    if (mask := values["mask"]) is not None:
        given["mask"] = None if mask.lower() == "none" else mask
    if (stack := values["stack"]) is not None:
        given["stack"] = int(stack) if stack.isdecimal() else stack.lower()
    if (read_as := values["read_as"]) is not None:
        given["read_as"] = read_as.lower()
    if (match_channels := values["match_channels"]) is not None:
        given["match_channels"] = match_channels
    return given
