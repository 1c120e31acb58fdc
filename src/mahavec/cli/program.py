"""The commands together. Heavy modules are imported inside each command."""

from collections import Counter
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup, TyperOption

from mahavec._version import __version__
from mahavec.cli import model_commands, other_commands, training_commands
from mahavec.cli.count_command import count
from mahavec.cli.export_command import export
from mahavec.cli.label_command import label
from mahavec.cli.map_command import map_command
from mahavec.cli.options import PANELS
from mahavec.cli.serve_command import serve
from mahavec.cli.similar_command import similar
from mahavec.cli.streams import make_tolerant
from mahavec.cli.terminal import say, tell


def _without_types(parameters: list[Any]) -> list[Any]:
    """Typer would show <bool> beside each flag, as though it took a value."""
    for parameter in parameters:
        if isinstance(parameter, TyperOption) and parameter.is_flag:
            parameter.metavar = ""
    return parameters


class _Program(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return _without_types(super().get_params(ctx))


class _Command(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        """The help's panels come in the order of their first options."""
        ranks = {panel: rank for rank, panel in enumerate(PANELS, 1)}
        found = _without_types(super().get_params(ctx))
        return sorted(found, key=lambda each: ranks.get(getattr(each, "rich_help_panel", ""), 0))

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Warn of a repeated option, since only its last value counts."""
        values, _, given = self.make_parser(ctx).parse_args(list(args))
        for option, times in Counter(given).items():
            if times > 1 and isinstance(option, TyperOption) and not option.multiple:
                last = "" if option.is_flag else f", {values[str(option.name)]},"
                flags = "/".join([option.opts[0], *option.secondary_opts])
                tell("warning", f"{flags} is given {times} times, and only the last{last} counts.")
        return super().parse_args(ctx, args)


app = typer.Typer(
    cls=_Program,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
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
        app.command(_name, cls=_Command, rich_help_panel=_job)(_command)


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
