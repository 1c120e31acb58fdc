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
        return _without_types(super().get_params(ctx))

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
for _command in (
    other_commands.demo,
    label,
    training_commands.train,
    model_commands.predict,
    training_commands.evaluate,
    model_commands.score,
    count,
    map_command,
    model_commands.explain,
    model_commands.encode,
    similar,
    serve,
    export,
    other_commands.inspect,
    other_commands.fetch,
    other_commands.cache,
):
    app.command(_command.__name__.removesuffix("_command"), cls=_Command)(_command)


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


def run() -> None:
    make_tolerant()
    app(prog_name="mahavec")
