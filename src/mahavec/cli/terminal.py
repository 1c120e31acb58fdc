"""What every command shows: progress, warnings and errors on standard error, results on output."""

import math
import os
import shutil
import sys
import textwrap
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TextIO

import typer
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.table import Table
from rich.text import Text

from mahavec.cli.interrupts import INTERRUPTED, WORK
from mahavec.cli.streams import discard, reader_left
from mahavec.report.flags import with_flags
from mahavec.runtime.cluster import connected
from mahavec.runtime.devices import DeviceMemoryError
from mahavec.runtime.files import is_stream
from mahavec.runtime.progress import Advance, no_display
from mahavec.runtime.text import printable

_COLOURS = {"error": "red", "warning": "yellow"}


def _wrapped(line: str, stream: TextIO, margin: int = 0) -> list[str]:
    """Broken between words for a terminal, and left whole for a program."""
    if not stream.isatty():
        return [printable(line)]
    width = max(shutil.get_terminal_size().columns - margin, 20)
    return textwrap.wrap(
        printable(line), width, break_long_words=False, break_on_hyphens=False
    ) or [""]


def say(*lines: str) -> None:
    """Print results."""
    for line in lines:
        _print("\n".join(_wrapped(line, sys.stdout)) + "\n")


def shown(path: Path) -> str:
    """A folder's name ends in a slash, so that it does not read as a word of the sentence."""
    return f"{path}{os.sep * path.is_dir()}"


def say_written(subject: str, path: Path | None, as_note: bool = False) -> None:
    """Say where a file is, `as_note` if standard output is for other programs."""
    if path and (path.is_dir() or not is_stream(path)):
        (partial(tell, "note") if as_note else say)(f"{subject} in {shown(path)}")


def _print(text: str) -> None:
    """A reader that leaves early, as `head` does, is no failure of the command."""
    try:
        typer.echo(text, nl=False)
    except OSError as error:
        if not reader_left(error):
            raise
        discard(sys.stdout)


def tell(kind: str, message: object) -> None:
    """Print an error, a warning or a note, its further lines aligned under the first."""
    margin = len(kind) + 2
    text = with_flags(message)
    lines = [part for line in text.split("\n") for part in _wrapped(line, sys.stderr, margin)]
    label = typer.style(f"{kind}:", fg=_COLOURS.get(kind), bold=True)
    typer.echo(f"{label} " + ("\n" + " " * margin).join(lines), err=True)


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table with its first column to the left and the others to the right."""
    table = Table(box=None, padding=(0, 0, 0, 2 if len(header) < 12 else 1), pad_edge=False)
    for index, title in enumerate(header):
        table.add_column(Text(title), justify="right" if index else "left")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console = Console(width=10_000)  # Never cut a figure short to fit the window.
    with console.capture() as captured:
        console.print(table)
    _print(captured.get())


@contextmanager
def command(quiet: bool, scheduler: str | None = None) -> Iterator[None]:
    """Run a command's body: show its progress, and turn what goes wrong into one message."""
    try:
        with WORK, warnings.catch_warnings():
            from mahavec.runtime.executor import Executor

            warnings.simplefilter("default", UserWarning)
            warnings.showwarning = lambda message, *_, **__: tell("warning", message)
            if quiet:  # Hugging Face's client draws its own bar for a download.
                os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"
            display = no_display if quiet else _Bars().task
            with (
                connected(scheduler) as cluster,
                Executor(cluster=cluster, display=display).as_default(),
            ):
                yield
    except KeyboardInterrupt:
        raise typer.Exit(INTERRUPTED) from None
    except BrokenPipeError:  # The reader left, as `head` does. Typer ends quietly.
        raise
    except (ImportError, OSError, ValueError) as error:
        tell("error", error)
        raise typer.Exit(1) from None
    except MemoryError as error:
        general = "Out of memory. Lower --max-memory, --jobs or --words, or the --pyramid."
        tell("error", error if isinstance(error, DeviceMemoryError) else general)
        raise typer.Exit(1) from None


class _Bars:
    """A bar for each task under way. Those inside another vanish when they are done."""

    def __init__(self) -> None:
        self._progress: Progress | None = None

    @contextmanager
    def task(self, description: str, total: float) -> Iterator[Advance]:
        outermost = self._progress is None
        self._progress = progress = self._progress or Progress(
            TextColumn("{task.description:22}", markup=False),
            BarColumn(),
            TaskProgressColumn(),
            TimeRemainingColumn(elapsed_when_finished=True),
            TextColumn("{task.fields[note]}"),
            console=Console(stderr=True),
            redirect_stdout=False,
            speed_estimate_period=math.inf,
        )
        bar = progress.add_task(printable(description), total=total, note="left")
        progress.advance(bar, 0)  # Marks the start, so that the first step gives an estimate.
        progress.start()
        try:
            yield lambda amount: progress.advance(bar, amount)
            progress.update(bar, total=total or 1, completed=total or 1, note="")
        finally:
            if outermost:
                progress.stop()
                self._progress = None
            else:
                progress.remove_task(bar)
