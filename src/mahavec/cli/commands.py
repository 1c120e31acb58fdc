"""The commands."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from mahavec._version import __version__
from mahavec.cli import options
from mahavec.cli.spreadsheet import write_csv
from mahavec.cli.terminal import command, say, tell
from mahavec.runtime.files import atomic_write, check_writable

if TYPE_CHECKING:
    from mahavec.images.dataset import Dataset

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(asked: bool) -> None:
    if asked:
        say(f"mahavec {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, Option("--version", help="Show the version.", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    """Turn a small set of labelled images into a classifier. Start with: mahavec demo"""


@app.command()
def demo(
    report: options.Report = None,
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
    quiet: options.Quiet = False,
) -> None:
    """Train and test on sample photographs. Needs no network and no files."""
    with command(quiet):
        from mahavec.cli.demo import run_demo

        _check_outputs([report], inputs=[])
        run_demo(seed, jobs, report)


@app.command()
def train(
    data: options.Data,
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The file to write.")],
    method: Annotated[str, Option(metavar="NAME", help=f"{options.METHODS}.")] = "fast",
    group_pattern: options.GroupPattern = None,
    report: options.Report = None,
    words: options.Words = None,
    encoding: options.Encoding = None,
    metric: options.Metric = None,
    pooling: options.Pooling = None,
    pyramid: options.Pyramid = None,
    max_side: options.MaxSide = 1024,
    calibrate: options.Calibrate = True,
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
    quiet: options.Quiet = False,
) -> None:
    """Train a classifier on labelled images and save it."""
    with command(quiet):
        from mahavec import ImageClassifier, save
        from mahavec.classify.methods import method_name
        from mahavec.cli.results import show_headline, write_outputs
        from mahavec.evaluation.scoring import fit_and_score

        if report and not calibrate:
            raise ValueError(
                "--report shows the images held out to calibrate. Drop --no-calibrate."
            )
        settings = options.classifier_settings(
            words, encoding, metric, pooling, pyramid, max_side, calibrate
        )
        model = ImageClassifier(method_name(method), random_state=seed, n_jobs=jobs, **settings)
        dataset = _load(data, group_pattern)
        _check_outputs([output, report], inputs=[data, *dataset.images])
        held_out = fit_and_score(model, dataset)
        save(model, output)
        summary = f"{len(dataset)} images of {len(model.classes_)} classes"
        say(f"Trained {model.method} on {summary}, and saved it as {output}")
        if held_out:
            show_headline(held_out)
            write_outputs(held_out, report, None)
        elif report:
            raise ValueError("no image could be held out, so there is no report. Add images.")


@app.command()
def predict(
    model: options.Model,
    images: options.Images,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE.csv", help="Write here, not to standard output."),
    ] = None,
    top: Annotated[int, Option(min=1, metavar="N", help="Give the N likeliest labels.")] = 1,
    unsure_below: Annotated[
        float | None,
        Option(min=0, max=1, metavar="P", help="Add a column that marks confidences under P."),
    ] = None,
    jobs: options.Jobs = None,
    quiet: options.Quiet = False,
) -> None:
    """Label images, say how sure each label is, and flag images unlike any in training."""
    with command(quiet):
        from mahavec import load
        from mahavec.cli.prediction_table import prediction_rows
        from mahavec.images.dataset import find_images

        classifier, files = load(model).set_params(n_jobs=jobs), find_images(images)
        _check_outputs([output], inputs=[model, *images, *files])
        if not classifier._state().held_out:
            tell("warning", "this model is not calibrated, so its confidences are only a ranking.")
        found = classifier.assess(files)
        write_csv(prediction_rows(files, classifier.classes_, found, top, unsure_below), output)


@app.command()
def evaluate(
    data: options.Data,
    method: Annotated[
        list[str] | None,
        Option(
            metavar="NAME", help=f"{options.METHODS}. Repeat it to compare.", show_default="fast"
        ),
    ] = None,
    folds: Annotated[
        int | None, Option(min=2, metavar="N", help="Folds of cross-validation.", show_default="5")
    ] = None,
    train_per_class: Annotated[
        int | None, Option(min=1, metavar="N", help="Draw N training images a class, not folds.")
    ] = None,
    test_per_class: Annotated[
        int | None, Option(min=1, metavar="N", help="Test images a class.", show_default="the rest")
    ] = None,
    repeats: Annotated[
        int | None, Option(min=1, metavar="N", help="Draws (5), or rounds of cross-validation (1).")
    ] = None,
    group_pattern: options.GroupPattern = None,
    top: options.TopN = None,
    report: options.Report = None,
    json: options.Json = None,
    cache: Annotated[bool, Option(help="Keep each finished split, so that a run resumes.")] = True,
    words: options.Words = None,
    encoding: options.Encoding = None,
    metric: options.Metric = None,
    pooling: options.Pooling = None,
    pyramid: options.Pyramid = None,
    max_side: options.MaxSide = 1024,
    calibrate: options.Calibrate = True,
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
    quiet: options.Quiet = False,
) -> None:
    """Measure how well methods would do on new images, on splits that do not leak."""
    with command(quiet):
        import mahavec
        from mahavec.cli.results import show_evaluation, write_outputs

        settings = options.classifier_settings(
            words, encoding, metric, pooling, pyramid, max_side, calibrate
        )
        dataset = _load(data, group_pattern)
        _check_outputs([report, json], inputs=[data, *dataset.images])
        evaluation = mahavec.evaluate(
            dataset,
            [mahavec.ImageClassifier(name, **settings) for name in method or ["fast"]],
            folds=folds,
            train_per_class=train_per_class,
            test_per_class=test_per_class,
            repeats=repeats,
            top_n=top,
            cache=cache,
            random_state=seed,
            n_jobs=jobs,
        )
        show_evaluation(evaluation)
        write_outputs(evaluation, report, json)


@app.command()
def score(
    model: options.Model,
    data: options.Data,
    group_pattern: options.GroupPattern = None,
    top: options.TopN = None,
    report: options.Report = None,
    json: options.Json = None,
    jobs: options.Jobs = None,
    quiet: options.Quiet = False,
) -> None:
    """Test a saved model on labelled images from outside its training."""
    with command(quiet):
        import mahavec
        from mahavec.cli.results import show_evaluation, write_outputs

        classifier, dataset = (
            mahavec.load(model).set_params(n_jobs=jobs),
            _load(data, group_pattern),
        )
        _check_outputs([report, json], inputs=[model, data, *dataset.images])
        evaluation = mahavec.score(classifier, dataset, top_n=top)
        show_evaluation(evaluation)
        write_outputs(evaluation, report, json)


@app.command()
def explain(
    model: options.Model,
    image: Annotated[Path, Argument(metavar="IMAGE", help="One image file.")],
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE.png", help="The file to write.")
    ],
    label: Annotated[
        str | None, Option(metavar="CLASS", help="The class.", show_default="the predicted one")
    ] = None,
    quiet: options.Quiet = False,
) -> None:
    """Draw which regions of an image speak for and against a class."""
    with command(quiet):
        from mahavec import load
        from mahavec.report.evidence_figure import write_evidence_figure

        classifier = load(model)
        _check_outputs([output], inputs=[model, image])
        explanation = classifier.explain(image, label)
        write_evidence_figure(explanation, image.name, output)
        say(f"{explanation.label} scores {explanation.score:+.2f}; the evidence is in {output}")


@app.command()
def encode(
    model: options.Model,
    images: options.Images,
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE.npy", help="The file to write.")
    ],
    jobs: options.Jobs = None,
    quiet: options.Quiet = False,
) -> None:
    """Write each image's vector as a row of a NumPy file, and list the images in that order."""
    with command(quiet):
        import numpy as np

        from mahavec import load
        from mahavec.images.dataset import find_images

        classifier, files = load(model).set_params(n_jobs=jobs), find_images(images)
        _check_outputs([output], inputs=[model, *images, *files])
        vectors = classifier.encode(files)
        with atomic_write(output) as stream:
            np.save(stream, vectors)
        say(*map(str, files))


@app.command()
def inspect(
    path: Annotated[Path, Argument(metavar="MODEL|DATA", help="A model, a folder or a table.")],
    group_pattern: options.GroupPattern = None,
    jobs: options.Jobs = None,
    quiet: options.Quiet = False,
) -> None:
    """Show what a model holds, or the classes, sizes, groups and copies of some data."""
    with command(quiet):
        from mahavec.cli.inspection import show_data, show_model
        from mahavec.images import tables

        if path.is_file() and path.suffix.lower() not in tables.SUFFIXES:
            show_model(path)
        else:
            show_data(_load(path, group_pattern), jobs)


@app.command()
def fetch(
    name: Annotated[str, Argument(metavar="NAME", help="fmd, caltech101 or defungi.")],
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FOLDER", help="The folder to make.", show_default="NAME"),
    ] = None,
    url: Annotated[
        str | None, Option("--url", metavar="URL", help="A mirror of the archive.")
    ] = None,
    checksum: Annotated[
        str | None, Option(metavar="KIND:HEX", help="Expect this md5, sha1 or sha256 checksum.")
    ] = None,
    quiet: options.Quiet = False,
) -> None:
    """Download a public image set, and lay it out ready to use."""
    with command(quiet):
        from mahavec.images import public_sets

        name = name.lower()
        data = public_sets.fetch(name, output or Path(name), url, checksum)
        say(f"Please credit {public_sets.PUBLIC_SETS[name].credit}")
        say(f"Next: mahavec evaluate {shlex.quote(str(data))} --train-per-class 30")


def _load(data: Path, group_pattern: str | None) -> "Dataset":
    from mahavec import load_images

    if group_pattern is None and (data / "labels.csv").is_file():
        tell("warning", f"{data / 'labels.csv'} is not being used. Give it, if it has the groups.")
    return load_images(data, group_pattern=group_pattern)


def _check_outputs(outputs: list[Path | None], inputs: list[Path]) -> None:
    wanted = [output for output in outputs if output]
    if len({output.resolve() for output in wanted}) < len(wanted):
        raise ValueError(f"two outputs are both called {wanted[0]}. Give each a name of its own.")
    for output in wanted:
        check_writable(output, inputs)
