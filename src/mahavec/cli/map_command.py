"""`mahavec map`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from mahavec.cli import options
from mahavec.cli.options import LABEL_TABLE, LOADING, Group, with_groups, without
from mahavec.cli.paths import images_for, load_model
from mahavec.cli.terminal import command, say, show_table, shown, tell
from mahavec.runtime.files import check_writable
from mahavec.runtime.text import counted, first_lines, joined, some_of

if TYPE_CHECKING:
    from collections.abc import Callable

    from mahavec.mapping.checked_points import AreaTally
    from mahavec.mapping.scan_map import ScanMap

_IF_ALL_SPECIMEN = "If the background is a smooth part of the specimen, add --whole."


@with_groups(loading=LOADING, table=without(LABEL_TABLE, "label_column", "group_column", "objects"))
def map_command(
    model: options.Model,
    sources: Annotated[
        list[Path], Argument(metavar="SCANS...", help="Images of any size, folders or tables.")
    ],
    output: Annotated[
        Path, Option("--output", "-o", metavar="FOLDER", help="The folder for the map's files.")
    ],
    unsure_below: Annotated[
        float | None,
        Option(min=0, max=1, metavar="P", help="Make a class of the confidences under P."),
    ] = None,
    mark_unusual: Annotated[
        bool, Option("--mark-unusual", help="Make a class of what is unlike every class.")
    ] = False,
    trim: Annotated[
        bool, Option(help="Cut the map back to the specimen's outline, and not to whole tiles.")
    ] = True,
    whole: Annotated[
        bool, Option("--whole", help="Map the background, unscanned areas and pen marks too.")
    ] = False,
    checked: Annotated[
        str | None,
        Option(
            metavar="FILE.csv|none",
            help="Random points with their true classes, which give the shares an interval.",
            show_default="those of 'mahavec label --paint'",
        ),
    ] = None,
    false_alarms: options.FalseAlarms = None,
    *,
    loading: Group,
    table: Group,
    scheduler: options.Scheduler = None,
    quiet: options.Quiet = False,
) -> None:
    """Draw where each class lies in an image, and measure its area.

    The maps open in Fiji, napari and QuPath.
    Several scans get a folder each, and one table of areas.
    A model that was trained on whole images uses tiles of their size.
    A model of good images gives each defect's outline and size.

    \b
    mahavec map steel.safetensors steel/ -o maps/
    """
    with command(quiet, scheduler):
        from mahavec.datasets.tables import is_table
        from mahavec.io.naming import files_of, is_folder
        from mahavec.mapping.mapper import map_with_points
        from mahavec.mapping.scan_map import FILES

        estimator = load_model(model, loading, false_alarms, for_pixels=True)
        scans = images_for(estimator, sources, table).images
        if output.is_dir():
            inputs = [model, *(file for each in sources for file in files_of(each))]
            for name in FILES:
                check_writable(output / name, inputs)
        if not (scans := [s for s in scans if s in sources or not _is_a_map(s, output)]):
            raise ValueError("There are only maps and masks to map. Give the scans themselves.")
        points = _points(checked, estimator, sources, mark_unusual or unsure_below is not None)
        if points and not any(scan.resolve() in points for scan in scans):
            tell("note", f"No checked point lies on these scans. Some lie on {min(points)}.")
        map_one = partial(
            map_with_points,
            estimator,
            points=points,
            unsure_below=unsure_below,
            mark_unusual=mark_unusual,
            trim=trim,
            whole=whole or (loading["mask"] or "").lower() == "none",
        )
        if len(scans) == 1 and not any(is_folder(each) or is_table(each) for each in sources):
            _map_one(scans[0], map_one, output)
        else:
            _map_several(scans, map_one, output)


def _points(given: str | None, model: Any, sources: list[Path], adds_classes: bool) -> Any:
    """Those that were checked beside the scans are used unasked, if they suit the model."""
    from mahavec.datasets.outline_files import STROKES
    from mahavec.embedding.estimator import fit_of
    from mahavec.io.naming import is_folder
    from mahavec.mapping.checked_points import OUTSIDE, POINTS, read_points

    if given is not None:
        return {} if given.lower() == "none" else read_points(Path(given))
    folders = dict.fromkeys(each if is_folder(each) else each.parent for each in sources)
    classes, found = {*map(str, fit_of(model).state.head.classes), OUTSIDE}, dict[Path, Any]()
    for file in filter(Path.is_file, (folder / STROKES / POINTS for folder in folders)):
        points = read_points(file)
        unknown = sorted({each.label for own in points.values() for each in own} - classes)
        if adds_classes or unknown:
            cause = f"lacks the class {some_of(unknown)}" if unknown else "has other classes"
            tell("note", f"The points in {file} are not used, since this map {cause}.")
        elif points:
            tell(
                "note", f"The points in {file} correct the shares. --checked none leaves them out."
            )
            found |= points
    return found


def _is_a_map(image: Path, output: Path) -> bool:
    """The folder of scans may hold the results of an earlier run."""
    from mahavec.mapping.scan_map import FILES
    from mahavec.runtime.results import name_as_written

    return name_as_written(image) in FILES and image.resolve().is_relative_to(output.resolve())


def _map_one(scan: Path, map_one: "Callable[[Path], ScanMap]", output: Path) -> None:
    from mahavec.mapping.defects import DEFECTS
    from mahavec.mapping.map_layer import UNUSUAL
    from mahavec.mapping.scan_map import (
        CLASSES,
        PICTURE,
        is_drawn_finer,
        scan_area,
        shares_in_words,
        tally_of,
    )
    from mahavec.runtime.results import check_folder

    check_folder(output)
    (found := map_one(scan)).save(output)
    columns: dict[str, list[str]] = {
        "class": found.labels,
        "value": [str(n + 1) for n in range(len(found.labels))],
        "share": shares_in_words(tally_of(found)),
        "pixels": [f"{area:,}" for area in found.areas],
    }
    if (um2 := found.areas_um2) is not None:
        unit, size = ("mm²", 1e6) if um2.sum() >= 1e6 else ("µm²", 1)
        columns[unit] = [f"{area / size:,.6g}" for area in um2]
    say(_in_a_line("The specimen", tally_of(found)), "")
    show_table(list(columns), zip(*columns.values(), strict=True))
    if found.defects:
        say(f"The sizes of {counted(len(found.defects), 'defect')} are in {output / DEFECTS}.")
    elif UNUSUAL not in found.labels:
        say(_of_the_check(found.n_checked))
    if shares := {reason: area / scan_area(found) for reason, area in found.left_out.items()}:
        each = joined(f"{reason} {share:.1%}" for reason, share in shares.items())
        reasons = each if len(shares) > 1 else next(iter(shares))
        say(f"{sum(shares.values()):.1%} of the scan is in no share: {reasons}.")
        if "background" in shares:
            say(_IF_ALL_SPECIMEN)
    say(f"The map is in {shown(output)}. Look at {output / PICTURE} first.")
    if um2 is None:
        tell("note", f"{scan} records no pixel size, so the areas are in pixels alone.")
    if found.step > 1 and not is_drawn_finer(found):
        tell("note", f"A pixel of {CLASSES} stands for {found.step}×{found.step} of the scan.")
    if found.problems:
        damage = counted(len(found.problems), "part")
        raise ValueError(f"{damage} of the scan could not be read, and the areas lack that.")


def _map_several(scans: list[Path], map_one: "Callable[[Path], ScanMap]", output: Path) -> None:
    from mahavec.mapping.many_scans import map_each
    from mahavec.mapping.map_layer import UNUSUAL
    from mahavec.mapping.scan_map import AREAS, PICTURE, share_left_out, shares_in_words, tally_of

    labels, rows, damaged = list[str](), list[list[object]](), list[str]()
    with_background = list[Path]()

    def report(scan: Path, found: "ScanMap") -> None:
        labels[:] = found.labels
        rows.append(
            [
                scan,
                *shares_in_words(tally_of(found)),
                f"{share_left_out(found):.1%}",
                found.n_checked or "too few",
            ]
        )
        if "background" in found.left_out:
            with_background.append(scan)
        if found.problems:
            damaged.append(f"{scan} has parts that could not be read, and its areas lack those.")

    overall, errors = map_each(scans, map_one, output, report)
    if len(rows) > 1:
        rows.append(["together", *shares_in_words(overall), "", overall.n_points or "too few"])
    say(_in_a_line(f"Over {counted(len(scans) - len(errors), 'scan')}, the specimen", overall), "")
    has_points = any(isinstance(row[-1], int) for row in rows)
    header = ["scan", *labels, "left out", *["checked points"] * has_points]
    show_table(header, [row[: len(header)] for row in rows])
    if UNUSUAL not in labels:
        say(_of_the_check(overall.n_points))
    if with_background:
        say(_IF_ALL_SPECIMEN)
    say(f"The areas are in {output / AREAS}. Look at the {PICTURE} in each scan's folder first.")
    if failures := errors + damaged:
        heading = f"{len(failures):,} of {counted(len(scans), 'scan')} could not be mapped whole:"
        raise ValueError("\n".join([heading, *first_lines(failures)]))


def _in_a_line(whole: str, tally: "AreaTally") -> str:
    """The largest shares."""
    from mahavec.mapping.scan_map import shares_in_words

    labels = [f"class {label}" if label.isdecimal() else label for label in tally.labels]
    shares = zip(tally.shares().share, labels, shares_in_words(tally), strict=False)
    parts = [f"{label} at {words}" for share, label, words in sorted(shares)[::-1] if share > 0]
    return f"{whole} has {some_of(parts) or 'no share of any class'}."


def _of_the_check(n_points: int) -> str:
    from mahavec.mapping.checked_points import LEAST_POINTS

    if n_points:
        return (
            f"Each share with a 95% interval is corrected by checked points ({n_points:,} in all)."
        )
    return (
        "The shares are unchecked, and have the model's errors. For an interval, check at least "
        f"{LEAST_POINTS} random points in 'mahavec label --paint'."
    )
