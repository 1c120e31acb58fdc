"""The commands that use a saved model."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from mahavec.cli import options
from mahavec.cli.options import LABEL_TABLE, LOADING, Group, with_groups, without
from mahavec.cli.paths import (
    check_outputs,
    data_options,
    files_read,
    images_for,
    load_data,
    load_model,
    tell_notes,
)
from mahavec.cli.terminal import command, say, say_written, tell
from mahavec.runtime.text import counted

if TYPE_CHECKING:
    from mahavec.cli.findings import ImageFinding
    from mahavec.datasets.inventory import Inventory
    from mahavec.embedding.estimator import ImageEstimator

_NOT_CSV = (".json", ".ods", ".tsv", ".xls", ".xlsx")


@with_groups(loading=LOADING, table=without(LABEL_TABLE, "label_column"))
def predict(
    model: options.Model,
    images: options.Images,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE.csv", help="Write here, not to standard output."),
    ] = None,
    per: Annotated[
        Literal["tile", "image", "group"],
        Option(metavar="tile|image|group", help="What each row is about."),
    ] = "image",
    group_pattern: options.GroupPattern = None,
    top: Annotated[int, Option(min=1, metavar="N", help="Give the N likeliest labels.")] = 1,
    unsure_below: Annotated[
        float | None,
        Option(min=0, max=1, metavar="P", help="Add a column that marks confidences under P."),
    ] = None,
    false_alarms: options.FalseAlarms = None,
    report: Annotated[
        Path | None,
        Option(metavar="FILE.html", help="Write a gallery by answer, the least sure first."),
    ] = None,
    defects: Annotated[
        Path | None,
        Option(
            metavar="FOLDER", help="For a model of good images: outline and measure each defect."
        ),
    ] = None,
    near_copies: options.NearCopies = True,
    *,
    loading: Group,
    scheduler: options.Scheduler = None,
    quiet: options.Quiet = False,
    table: Group,
) -> None:
    """Give each new image its answer, or find the defective parts.

    It says how sure each answer is, and flags the images that are unlike any in training.
    With --output, repeating a command that was stopped resumes it.

    \b
    mahavec predict model.safetensors new_photos/ -o predictions.csv
    """
    with command(quiet, scheduler):
        from mahavec.cli.batch_output import units_of, write_predictions
        from mahavec.cli.findings import report_findings, tell_answers, write_findings
        from mahavec.exceptions import warn
        from mahavec.models.recognising import drift_of
        from mahavec.report.prediction_table import PredictionTable, limits_of

        if output and output.suffix.lower() in _NOT_CSV:
            raise ValueError(
                f"The predictions are CSV, which Excel opens too. Call the file {output.stem}.csv."
            )
        classifier = load_model(model, loading, false_alarms)
        found = images_for(classifier, images, table, group_pattern)
        files, groups = found.images, None
        if per == "group":
            groups = _groups_of(found, images[0], table["group_column"], group_pattern)
        check_outputs(
            {"CSV": output, "HTML": report}, [model, *images, *_read_by(classifier, files)]
        )
        columns = PredictionTable(per, top, unsure_below, table["objects"] is not None)
        columns.header(classifier)
        if defects:
            _check_defects(classifier, defects, output)
        warn(*limits_of(classifier))
        units = units_of(files, groups)
        findings = write_predictions(classifier, model, units, columns, output, near_copies)
        by_file = dict(zip(files, groups or (), strict=False))
        tell_answers(output, findings, by_file, classifier)
        try:
            if report:
                write_findings(report, findings, by_file, classifier, model)
                say_written("The gallery is", report, as_note=True)
            if defects:
                _write_defects(classifier, findings, defects)
        finally:
            for warning in drift_of(classifier)([each.seen for each in findings]):
                tell("warning", warning)
            report_findings(findings)


def _check_defects(model: Any, folder: Path, output: Path | None) -> None:
    from mahavec import AnomalyDetector
    from mahavec.embedding.estimator import state_of
    from mahavec.mapping.defects import DEFECTS
    from mahavec.runtime.results import check_folder

    if (
        not isinstance(model, AnomalyDetector)
        or state_of(model).preprocessor.conditions.object_side
    ):
        raise ValueError("--defects is for a model of whole good images, from train --good-only.")
    if output and output.resolve() == (folder / DEFECTS).resolve():
        raise ValueError(f"Two outputs are both called {output}. Give each a name of its own.")
    check_folder(folder)


def _write_defects(model: Any, findings: "Sequence[ImageFinding]", folder: Path) -> None:
    from mahavec.heads.departure import FLAGGED
    from mahavec.mapping.defect_folder import write_defects

    flagged = {each.file for each in findings if each.verdict and each.verdict.heading == FLAGGED}
    count = write_defects(model, [each.file for each in findings], flagged, folder)
    found = f"{counted(count, 'defect')} in {counted(len(flagged), 'flagged image')}"
    say_written(f"The outlines and sizes of {found} are", folder, as_note=True)


@with_groups(loading=LOADING, table=LABEL_TABLE)
def score(
    model: options.Model,
    data: options.Sets,
    against: Annotated[
        Path | None,
        Option(metavar="MODEL", help="Say what is mended and broken beside this earlier model."),
    ] = None,
    group_pattern: options.GroupPattern = None,
    annotations: options.Annotations = None,
    split: options.Split = None,
    per: options.Per = "image",
    top: options.TopN = None,
    good_label: options.GoodLabel = None,
    false_alarms: options.FalseAlarms = None,
    report: options.Report = None,
    json: options.Json = None,
    suspects: options.Suspects = None,
    figures: options.Figures = None,
    skip_broken: options.SkipBroken = False,
    near_copies: options.NearCopies = True,
    *,
    loading: Group,
    scheduler: options.Scheduler = None,
    quiet: options.Quiet = False,
    table: Group,
) -> None:
    """Test a saved model on labelled images from outside its training.

    \b
    mahavec score model.safetensors test/ --report report.html
    """
    with command(quiet, scheduler):
        import mahavec
        from mahavec.cli.evaluation_output import Outputs, show_evaluation
        from mahavec.datasets.loading import FOR_TESTING
        from mahavec.models.fitted import fitted_of

        classifier = load_model(model, loading, false_alarms, for_pixels=True)
        if isinstance(classifier, mahavec.PixelClassifier):
            from mahavec.cli.pixel_commands import refuse_for_pixels, score_on_pixels

            files = {"report": report, "suspects": suspects, "figures": figures, "against": against}
            refuse_for_pixels(per=per != "image", top=top, good_label=good_label, **files)
            check_outputs({"JSON": json}, [model])
            reading = data_options(table, group_pattern, annotations, split, skip_broken)
            score_on_pixels(classifier, data, reading, json, near_copies)
            return
        head = fitted_of(classifier).head
        reading = data_options(
            table, group_pattern, annotations, split, skip_broken, head.data_target
        )
        dataset = load_data(data, reading, FOR_TESTING, head.has_classes)
        earlier = load_model(against, loading, false_alarms) if against else None
        inputs = [model, against or model, *data, *_read_by(classifier, list(dataset.images))]
        (outputs := Outputs(report, json, suspects, figures)).check(inputs, head.has_classes)
        tell_notes(dataset.notes)
        evaluation = mahavec.score(
            classifier,
            dataset,
            against=earlier,
            per=per,
            top_n=top,
            skip_broken=skip_broken,
            good_label=good_label,
            near_copies=near_copies,
        )
        with outputs.first(evaluation):
            show_evaluation(evaluation)


@with_groups(loading=without(LOADING, "max_memory"))
def explain(
    model: options.Model,
    image: Annotated[Path, Argument(metavar="IMAGE", help="One image file.")],
    output: Annotated[
        Path,
        Option(
            "--output",
            "-o",
            metavar="FILE.png",
            help="The picture: PNG, JPEG, TIFF, WebP, PDF or SVG.",
        ),
    ],
    label: Annotated[
        str | None, Option(metavar="CLASS", help="The class.", show_default="the predicted one")
    ] = None,
    objects: Annotated[
        str | None, Option(metavar="PATTERN", help="The image's mask, for a model of objects.")
    ] = None,
    which: Annotated[
        str | None, Option("--object", metavar="ID", help="One object: its value in that mask.")
    ] = None,
    false_alarms: options.FalseAlarms = None,
    *,
    loading: Group,
    quiet: options.Quiet = False,
) -> None:
    """Draw the places of an image that decided its answer."""
    with command(quiet):
        from mahavec.report.evidence_figure import format_for, write_explanation

        classifier = load_model(model, loading, false_alarms)
        beside = set(image.parent.glob(f"*{image.suffix}")) if output.exists() else set()
        masks_beside = [
            file for scan in beside for file in _read_by(classifier, [scan]) if file != scan
        ]
        subject = image if objects is None and which is None else _object(image, objects, which)
        inputs = [model, *_read_by(classifier, [subject]), *masks_beside]
        check_outputs({format_for(output).upper(): output}, inputs)
        say(*write_explanation(classifier, subject, label, output))


def _object(image: Path, pattern: str | None, id: str | None) -> Any:
    from mahavec.datasets.loading import find_images
    from mahavec.datasets.table_cells import TableOptions

    if pattern is None or id is None:
        raise ValueError("One object is named by --objects and --object together. Give both.")
    for found in find_images([image], TableOptions(objects=pattern)).images:
        if found.id == id:
            return found
    raise ValueError(f"The mask of {image} has no object {id}. 'mahavec predict' lists them.")


@with_groups(loading=LOADING, table=without(LABEL_TABLE, "label_column"))
def encode(
    model: options.Model,
    images: options.Images,
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE.npy", help="The file to write.")
    ],
    *,
    loading: Group,
    scheduler: options.Scheduler = None,
    quiet: options.Quiet = False,
    table: Group,
) -> None:
    """Write each image's vector as a row of a NumPy file.

    It lists the images in that order. MODEL may also be a saved ImageEncoder.
    Repeating a command that was stopped resumes it.
    """
    with command(quiet, scheduler):
        from mahavec.cli.batch_output import write_vectors
        from mahavec.cli.findings import report_findings

        encoder = load_model(model, loading, for_vectors=True)
        files = images_for(encoder, images, table).images
        check_outputs({"a NumPy array": output}, [model, *images, *_read_by(encoder, files)])
        findings = write_vectors(encoder, model, files, output)
        say(*(encoded := [str(each.file) for each in findings if not each.answer.problem]))
        say_written(f"The vectors of {counted(len(encoded), 'image')} are", output, as_note=True)
        report_findings(findings)


def _read_by(model: "ImageEstimator[Any]", images: Sequence[Path]) -> list[Path]:
    """The images, the masks that it reads now, and those that it would read without --mask."""
    from mahavec.embedding.estimator import fit_of, state_of

    preprocessors = (state_of(model).preprocessor, fit_of(model).state.preprocessor)
    return list(
        {file for preprocessor in preprocessors for file in files_read(preprocessor, images)}
    )


def _groups_of(
    found: "Inventory", source: Path, column: str | None, pattern: str | None
) -> list[str]:
    from mahavec.datasets.class_folders import with_folders_as_labels

    if "folder2" in found.folders and column is None and pattern is None:
        with suppress(ValueError):  # One level may hold classes, and those are no specimens.
            found = with_folders_as_labels(found, source, None)
    if not (grouping := found.grouping(column, pattern)).cells:
        raise ValueError(
            "--per group needs a folder for each specimen, a table with a group column, or "
            "--group-pattern."
        )
    tell_notes(grouping.notes())
    return [str(name) for name in grouping.names(list(map(str, found.images)))]
