"""The commands that use a saved model."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from mahavec.cli import options
from mahavec.cli.paths import check_outputs, load_data
from mahavec.cli.spreadsheet import write_csv
from mahavec.cli.terminal import command, say, tell
from mahavec.runtime.files import atomic_write

if TYPE_CHECKING:
    from mahavec import ImageClassifier


def predict(
    model: options.Model,
    images: options.Images,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE.csv", help="Write here, not to standard output."),
    ] = None,
    per: Annotated[
        Literal["tile", "image", "group"], Option(help="What each row is about.")
    ] = "image",
    group_pattern: options.GroupPattern = None,
    top: Annotated[int, Option(min=1, metavar="N", help="Give the N likeliest labels.")] = 1,
    unsure_below: Annotated[
        float | None,
        Option(min=0, max=1, metavar="P", help="Add a column that marks confidences under P."),
    ] = None,
    backbone: options.MovedBackbone = None,
    device: options.Device = None,
    jobs: options.Jobs = None,
    quiet: options.Quiet = False,
) -> None:
    """Label images, say how sure each label is, and flag images unlike any in training."""
    with command(quiet):
        from mahavec.cli.prediction_table import prediction_rows, report_problems

        classifier = _load(model, backbone, device, jobs)
        files, groups = _find(classifier, images, group_pattern)
        if per == "group" and not all(groups):
            raise ValueError("--per group needs a table with a group column, or --group-pattern.")
        check_outputs([output], inputs=[model, *images, *files])
        if not classifier._state().held_out:
            tell("warning", "this model is not calibrated, so its confidences are only a ranking.")
        found = classifier.assess(files)
        write_csv(prediction_rows(found, files, groups, per, top, unsure_below), output)
        report_problems(found.problems, files)


def score(
    model: options.Model,
    data: options.Data,
    group_pattern: options.GroupPattern = None,
    top: options.TopN = None,
    report: options.Report = None,
    json: options.Json = None,
    skip_broken: options.SkipBroken = False,
    backbone: options.MovedBackbone = None,
    device: options.Device = None,
    jobs: options.Jobs = None,
    quiet: options.Quiet = False,
) -> None:
    """Test a saved model on labelled images from outside its training."""
    with command(quiet):
        import mahavec
        from mahavec.cli.results import show_evaluation, write_outputs

        classifier, dataset = (
            _load(model, backbone, device, jobs),
            load_data(data, group_pattern, skip_broken),
        )
        check_outputs([report, json], inputs=[model, data, *dataset.images])
        evaluation = mahavec.score(classifier, dataset, top_n=top, skip_broken=skip_broken)
        show_evaluation(evaluation)
        write_outputs(evaluation, report, json)


def explain(
    model: options.Model,
    image: Annotated[Path, Argument(metavar="IMAGE", help="One image file.")],
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE.png", help="The file to write.")
    ],
    label: Annotated[
        str | None, Option(metavar="CLASS", help="The class.", show_default="the predicted one")
    ] = None,
    backbone: options.MovedBackbone = None,
    device: options.Device = None,
    jobs: options.Jobs = None,
    quiet: options.Quiet = False,
) -> None:
    """Draw which regions of an image speak for and against a class."""
    with command(quiet):
        from mahavec.report.evidence_figure import write_evidence_figure

        classifier = _load(model, backbone, device, jobs)
        check_outputs([output], inputs=[model, image])
        explanation = classifier.explain(image, label)
        write_evidence_figure(explanation, image.name, output)
        say(f"{explanation.label} scores {explanation.score:+.2f}; the evidence is in {output}")


def encode(
    model: options.Model,
    images: options.Images,
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE.npy", help="The file to write.")
    ],
    backbone: options.MovedBackbone = None,
    device: options.Device = None,
    jobs: options.Jobs = None,
    quiet: options.Quiet = False,
) -> None:
    """Write each image's vector as a row of a NumPy file, and list the images in that order."""
    with command(quiet):
        import numpy as np

        from mahavec.classify.applying import encode_images
        from mahavec.cli.prediction_table import report_problems

        classifier = _load(model, backbone, device, jobs)
        files, _ = _find(classifier, images)
        check_outputs([output], inputs=[model, *images, *files])
        vectors, problems = encode_images(classifier._state(), files, jobs, strict=False)
        with atomic_write(output) as stream:
            np.save(stream, vectors)
        say(*(str(file) for file, problem in zip(files, problems, strict=True) if not problem))
        report_problems(problems, files)


def _load(
    path: Path, backbone: str | None, device: str | None, jobs: int | None
) -> "ImageClassifier":
    from mahavec import load

    model = load(path, backbone=backbone)
    model.device, model.n_jobs = device, jobs
    return model


def _find(
    model: "ImageClassifier", sources: list[Path], group_pattern: str | None = None
) -> tuple[list[Path], list[str | None]]:
    """The images and their groups, less those files that are the others' masks."""
    from mahavec.images.dataset import find_images

    rows = find_images(sources, group_pattern)
    masks = model._state().framing.masks_among([row.image for row in rows])
    rows = [row for row, is_mask in zip(rows, masks, strict=True) if not is_mask]
    return [row.image for row in rows], [row.group for row in rows]
