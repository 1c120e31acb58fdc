"""The commands together. Heavy modules are imported inside each command."""

from typing import Annotated, Any

import typer

from mahavec._version import __version__
from mahavec.cli import model_commands, other_commands, training_commands
from mahavec.cli.count_command import count
from mahavec.cli.export_command import export
from mahavec.cli.help import Command, Program
from mahavec.cli.label_command import label
from mahavec.cli.map_command import map_command
from mahavec.cli.serve_command import serve
from mahavec.cli.similar_command import similar
from mahavec.cli.streams import make_tolerant
from mahavec.cli.terminal import say

app = typer.Typer(
    cls=Program,
    rich_markup_mode=None,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
_JOBS: dict[str, list[Any]] = {
    "Start": [other_commands.demo, other_commands.inspect, label],
    "Make a model, and measure it": [
        training_commands.evaluate,
        training_commands.train,
        model_commands.score,
    ],
    "Use it": [model_commands.predict, count, map_command, model_commands.explain],
    "Use it from other programs": [serve, export, model_commands.encode],
    "Tools": [similar, other_commands.fetch, other_commands.cache],
}
for _job, _commands in _JOBS.items():
    for _command in _commands:
        _name = _command.__name__.removesuffix("_command")
        app.command(_name, cls=Command, rich_help_panel=_job)(_command)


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
    """Turn a few labelled images into a model, and learn how far to trust it.

    Start with 'mahavec demo'. 'mahavec COMMAND --help' gives a command's options.
    """


def run() -> None:
    make_tolerant()
    app(prog_name="mahavec")
