"""The help, in plain sections that fit a narrow terminal, and the errors of a malformed command."""

from collections import Counter
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup, TyperOption

from mahavec.cli.options import PANELS
from mahavec.cli.terminal import tell

_UsageError: Any = typer.BadParameter.__base__  # Typer gives it no public name.
_MALFORMED = 2
_FIRST_COLUMN = 26


class Program(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        jobs: dict[str, list[tuple[str, str]]] = {}
        for name, command in self.commands.items():
            row = (f"{name:8}", (command.help or "").partition("\n")[0])
            jobs.setdefault(getattr(command, "rich_help_panel", ""), []).append(row)
        for job, rows in jobs.items():
            with formatter.section(job):
                formatter.write_dl(rows)

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except _UsageError as error:
            command = (error.ctx or ctx).command_path
            tell("error", f"{error.format_message()}\n'{command} --help' says what it takes.")
            raise typer.Exit(_MALFORMED) from None


class Command(TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        needed = [each for each in self.params if each.required]
        return [*(_called(each).split(", ")[-1] for each in needed), "[OPTIONS]"]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[Any]] = {name: [] for name in ("Arguments", "Options", *PANELS)}
        for each in self.get_params(ctx):
            title = (
                each.rich_help_panel or "Options" if isinstance(each, TyperOption) else "Arguments"
            )
            sections[title].append((_called(each), _explained(each)))
        for title, rows in sections.items():
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows, col_max=_FIRST_COLUMN)

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Warn of a repeated option, since only its last value counts."""
        values, _, given = self.make_parser(ctx).parse_args(list(args))
        for option, times in Counter(given).items():
            if times > 1 and isinstance(option, TyperOption) and not option.multiple:
                last = "" if option.is_flag else f", {values[str(option.name)]},"
                flags = "/".join([*option.opts[:1], *option.secondary_opts])
                tell("warning", f"{flags} is given {times} times, and only the last{last} counts.")
        return super().parse_args(ctx, args)


def _called(parameter: Any) -> str:
    if not isinstance(parameter, TyperOption):
        return str(parameter.metavar)
    names = ", ".join([*parameter.opts, *parameter.secondary_opts])
    return names if parameter.is_flag else f"{names} {parameter.metavar}"


def _explained(parameter: Any) -> str:
    default = parameter.show_default
    if not isinstance(default, str):
        default = None if isinstance(parameter.default, bool) else parameter.default
    return f"{parameter.help}{'' if default is None else f' Default: {default}.'}"
