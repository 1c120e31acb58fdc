"""The commands."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from mahavec._version import __version__
from mahavec.cli import options
from mahavec.cli.spreadsheet import write_csv
from mahavec.cli.terminal import command, say
from mahavec.runtime.files import atomic_write, check_writable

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
def demo(seed: options.Seed = 0, jobs: options.Jobs = None, quiet: options.Quiet = False) -> None:
    """Train and test on sample photographs. Needs no network and no files."""
    with command(quiet):
        from mahavec.cli.demo import run_demo

        run_demo(seed, jobs)


@app.command()
def train(
    data: options.Data,
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The file to write.")],
    method: Annotated[str, Option(metavar="NAME", help=f"{options.METHODS}.")] = "fast",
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
        from mahavec import ImageClassifier, load_images, save
        from mahavec.classify.methods import method_name

        settings = options.classifier_settings(
            words, encoding, metric, pooling, pyramid, max_side, calibrate
        )
        model = ImageClassifier(method_name(method), random_state=seed, n_jobs=jobs)
        dataset = load_images(data)
        check_writable(output, inputs=[data, *dataset.images])
        model.set_params(**settings).fit(dataset.images, dataset.labels, dataset.groups)
        save(model, output)
        summary = f"{len(dataset)} images of {len(model.classes_)} classes"
        say(f"Trained {model.method} on {summary}, and saved it as {output}")


@app.command()
def predict(
    model: options.Model,
    images: options.Images,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE.csv", help="Write here, not to standard output."),
    ] = None,
    jobs: options.Jobs = None,
    quiet: options.Quiet = False,
) -> None:
    """Label images. The columns are image, label and confidence."""
    with command(quiet):
        from mahavec import load
        from mahavec.images.dataset import find_images

        classifier, files = load(model).set_params(n_jobs=jobs), find_images(images)
        if output:
            check_writable(output, inputs=[model, *images, *files])
        rows = [
            (file, classifier.classes_[chances.argmax()], f"{chances.max():.4f}")
            for file, chances in zip(files, classifier.predict_proba(files), strict=True)
        ]
        write_csv([("image", "label", "confidence"), *rows], output)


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
        check_writable(output, inputs=[model, *images, *files])
        vectors = classifier.encode(files)
        with atomic_write(output) as stream:
            np.save(stream, vectors)
        say(*map(str, files))


@app.command()
def inspect(model: options.Model) -> None:
    """Show what a model holds."""
    with command(quiet=True):
        from mahavec.cli.inspection import show_model

        show_model(model)
