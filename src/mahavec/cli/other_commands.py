"""The commands that neither train nor apply a model of the user's."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mahavec.cli import options
from mahavec.cli.options import LABEL_TABLE, READING, Group, with_groups
from mahavec.cli.paths import check_outputs, data_options, load_data, tell_notes, with_tiles_for
from mahavec.cli.terminal import command, say, say_written

_MASKS = options.optional(str, None, "PATTERN", "Leave out the mask files that match this.")
_TILE = options.optional(int, None, "PIXELS", "Count the tiles of this side.")


def demo(
    report: options.Report = None,
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
    quiet: options.Quiet = False,
) -> None:
    """Train and test on sample photographs. Needs no network and no files."""
    with command(quiet):
        from mahavec.cli.demo import run_demo

        check_outputs({"HTML": report}, inputs=[])
        run_demo(seed, jobs, report)


@with_groups(reading={"tile": _TILE} | READING | {"mask": _MASKS}, table=LABEL_TABLE)
def inspect(
    path: Annotated[
        Path, Argument(metavar="MODEL|DATA", help="A model, a folder, a table or a scan.")
    ],
    group_pattern: options.GroupPattern = None,
    annotations: options.Annotations = None,
    split: options.Split = None,
    target: options.Target = None,
    json: options.Json = None,
    near_copies: options.NearCopies = True,
    *,
    reading: Group,
    jobs: options.Jobs = None,
    quiet: options.Quiet = False,
    table: Group,
) -> None:
    """Show the classes, groups and copies of some images, or what a model holds."""
    with command(quiet):
        from mahavec.cli.descriptions import UNLABELLED, show_data, show_model
        from mahavec.datasets import tables
        from mahavec.datasets.dataset import Dataset
        from mahavec.datasets.folders import is_image
        from mahavec.datasets.inventory import ALL
        from mahavec.datasets.loading import find_images
        from mahavec.datasets.outline_files import annotations_of
        from mahavec.io.naming import file_of

        is_scan = is_image(file_of(path))
        if not is_scan and path.is_file() and not tables.is_table(path):
            check_outputs({"JSON": json}, [path])
            show_model(path, json)
            return
        if is_scan and annotations is None and not annotations_of(path, None).is_file():
            scenes = find_images([path]).images
            data = Dataset(scenes, [UNLABELLED] * len(scenes))
        else:
            data = load_data(
                [path], data_options(table, group_pattern, annotations, split, True, target), [ALL]
            )
            tell_notes(data.notes)
        given = options.reading(reading) | {"tile": with_tiles_for(data, reading)["tile"]}
        show_data(path, data, given, near_copies, jobs, json)
        say_written("The JSON is", json)


def fetch(
    name: Annotated[
        str,
        Argument(
            metavar="NAME",
            help="The images fmd, caltech101 or defungi; or the network dinov2-small, dinov2-base, "
            "dinov2-with-registers-small or dinov2-with-registers-base.",
        ),
    ],
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FOLDER", help="The folder to make.", show_default="NAME"),
    ] = None,
    url: Annotated[
        str | None, Option("--url", metavar="URL", help="A mirror of an image set's archive.")
    ] = None,
    checksum: Annotated[
        str | None, Option(metavar="KIND:HEX", help="Expect this md5, sha1 or sha256 checksum.")
    ] = None,
    quiet: options.Quiet = False,
) -> None:
    """Download a public image set, or a network for a machine that will be offline."""
    with command(quiet):
        from mahavec.core.checks import check_choice
        from mahavec.datasets import public_sets
        from mahavec.features.backbones.official import CREDIT, OFFICIAL, copy_official

        name = name.lower().removeprefix("facebook/")
        check_choice("the name", name, [*public_sets.PUBLIC_SETS, *OFFICIAL])
        folder = output or Path(name)
        if name in public_sets.PUBLIC_SETS:
            data = public_sets.fetch(name, folder, url, checksum)
            say(f"Saved {name} in {folder}. Please credit {public_sets.PUBLIC_SETS[name].credit}")
            say(f"Next: mahavec evaluate {shlex.quote(str(data))} --train-per-class 30")
            return
        if url or checksum:
            raise ValueError(
                "--url and --checksum are for image sets. For a mirror of Hugging Face, set "
                "HF_ENDPOINT."
            )
        copy_official(OFFICIAL[name], folder)
        say(f"Saved {name} in {folder}. Please credit {CREDIT}")
        say(f"On any machine, add: --backbone {shlex.quote(str(folder))}")


def cache(
    clear: Annotated[bool, Option("--clear", help="Remove all that is kept.")] = False,
) -> None:
    """Show or clear the cache of networks' features and of finished splits."""
    with command(quiet=True):
        from mahavec.runtime.cache import clear_cache, default_folder, entries, limit_in_bytes

        folder = default_folder()
        if clear:
            say(f"Removed {clear_cache() / 1e9:.2f} GB from {folder}")
        else:
            size = sum(status.st_size for status, _ in entries(folder))
            say(f"{folder} holds {size / 1e9:.2f} GB, of at most {limit_in_bytes() / 1e9:g} GB.")
