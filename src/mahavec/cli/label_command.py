"""The command that opens the labelling page."""

import secrets
import threading
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from mahavec.cli import options
from mahavec.cli.model_options import MODEL, parameters
from mahavec.cli.options import LABEL_TABLE, Group, with_groups
from mahavec.cli.paths import data_options
from mahavec.cli.terminal import command, say, tell

if TYPE_CHECKING:
    from mahavec.labelling.session import Session
    from mahavec.models.classifier import ImageClassifier


_NO_TILES = dict.fromkeys(("tile", "overlap", "mask"))  # They do not change how an image is shown.


@with_groups(settings=MODEL, table=LABEL_TABLE)
def label(
    folder: Annotated[
        Path,
        Argument(metavar="FOLDER", help="The images, at any depth; or a table to start from."),
    ],
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            metavar="FILE.csv",
            help="The table of labels, or with --paint the strokes' folder. The page goes on from "
            "one that exists.",
            show_default="FOLDER/labels.csv, or FOLDER/strokes",
        ),
    ] = None,
    paint: Annotated[
        bool, Option("--paint", help="Paint strokes on the images, to map them and measure areas.")
    ] = False,
    annotations: Annotated[
        str | None,
        Option(metavar="PATTERN", help="With --paint, start from these: '{stem}_strokes.png'."),
    ] = None,
    method: options.Method = None,
    group_pattern: options.GroupPattern = None,
    host: options.Host = options.LOOPBACK,
    port: options.Port = 0,
    browser: Annotated[bool, Option(help="Open the page in your browser.")] = True,
    near_copies: options.NearCopies = True,
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
    quiet: options.Quiet = False,
    *,
    settings: Group,
    table: Group,
) -> None:
    """Label images or cells in your browser, or paint strokes on them.

    \b
    mahavec label unsorted/
    mahavec label cells/ --objects '{stem}_cp_masks.png'
    mahavec label steel/ --paint
    """
    with command(quiet):
        from mahavec.web.listening import BackgroundServer, address_of, listen

        if annotations is not None and not paint:
            raise ValueError("--annotations is for --paint. Add that, or leave it out.")
        of_data = data_options(table, group_pattern, annotations)
        chosen = cache(
            partial(
                _pixel_classifier if paint else _classifier,
                method,
                settings | {"random_state": seed, "n_jobs": jobs},
            )
        )
        if method or any(value is not None for value in settings.values()):
            chosen()  # A mistake is refused before there is a page. Without one, it comes sooner.
        with listen(host, port) as listener, ExitStack() as stack:
            token = secrets.token_urlsafe(24)
            session: Any
            if paint:
                from mahavec.labelling.opening import reading_of
                from mahavec.painting.session import open_painting
                from mahavec.web.paint_page import paint_app

                session = stack.enter_context(
                    open_painting(
                        folder, output, of_data, reading_of(parameters(settings | _NO_TILES))
                    )
                )
                app, saved = (
                    paint_app(session, host, token),
                    f"stroke is saved at once in {session.files.folder}",
                )
            else:
                from mahavec.labelling.opening import open_session
                from mahavec.web.label_page import label_app

                session = stack.enter_context(
                    open_session(folder, output, of_data, parameters(settings), seed)
                )
                app, saved = (
                    label_app(session, host, token),
                    f"label is saved at once in {session.file.path}",
                )
            BackgroundServer(app, listener)
            address = f"{address_of(listener)}/?token={token}"
            say(f"The page is at {address}", f"Each {saved}", "Ctrl-C stops the page.")
            if browser:
                threading.Thread(target=_open, args=[address], daemon=True).start()
            with session.display("Loading the method", 1):
                name, model, session.remarks["method"] = chosen()
            if paint:
                from mahavec.painting.background import PaintWorker

                PaintWorker(session, model).run()
            _work(session, name, model, near_copies)


def _open(address: str) -> None:
    import webbrowser

    if not webbrowser.open(address):
        tell("note", "No browser was found. Open that address in one.")


def _classifier(method: str | None, settings: Group) -> tuple[str, "ImageClassifier", list[str]]:
    """Its name, itself, and any warnings. These imports take seconds."""
    from mahavec.cli.variations import classifiers, methods_or_default
    from mahavec.embedding.resolving import check_embedding
    from mahavec.exceptions import collected_warnings
    from mahavec.labelling.index import encoder_like

    with collected_warnings() as warnings:
        methods = methods_or_default([method] if method else [], settings)
    ((name, model),) = classifiers(methods, settings).items()
    check_embedding(encoder_like(model), None)
    return name, model, warnings


def _pixel_classifier(method: str | None, settings: Group) -> tuple[str, Any, list[str]]:
    from mahavec.cli.pixel_commands import pixel_classifier
    from mahavec.exceptions import collected_warnings

    with collected_warnings() as warnings:
        model = pixel_classifier(method, settings)
    return str(model.method), model, warnings


def _work(session: "Session", method: str, model: "ImageClassifier", near_copies: bool) -> None:
    from mahavec.embedding.resolving import preprocessor_of
    from mahavec.labelling.background import BackgroundWorker
    from mahavec.labelling.index import encoder_like
    from mahavec.labelling.outputs import TrainingJobs

    jobs = TrainingJobs(method, model, session.file.results, near_copies)
    session.method, session.settings = method, jobs.settings
    session.reading = preprocessor_of(model)
    BackgroundWorker(session, encoder_like(model), jobs, near_copies).run()
