"""The command line: arguments to calls. Heavy modules are imported inside each command."""

from typing import Annotated

import typer

from mahavec._version import __version__
from mahavec.cli import applying, housekeeping, learning
from mahavec.cli.interrupts import end_soon_after_interrupt
from mahavec.cli.terminal import say

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _command in (
    housekeeping.demo,
    learning.train,
    applying.predict,
    learning.evaluate,
    applying.score,
    applying.explain,
    applying.encode,
    housekeeping.inspect,
    housekeeping.fetch,
    housekeeping.cache,
):
    app.command()(_command)


def _show_version(asked: bool) -> None:
    if asked:
        say(f"mahavec {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True),
    ] = False,
) -> None:
    """Turn a small set of labelled images into a classifier. Start with: mahavec demo"""


def main() -> None:
    end_soon_after_interrupt()
    app(prog_name="mahavec")
