"""The options that say how to read a label table, for every command that takes one."""

import inspect
from collections.abc import Callable, Mapping
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Option

Command = Callable[..., None]
# Keyword arguments of `load_images`. A command receives those that were given as `table`.
TableArguments = Mapping[str, Any]


def _option(kind: type, flag: str, metavar: str, text: str) -> Any:
    option = Option(flag, metavar=metavar, help=text, rich_help_panel="Label tables")
    return Annotated[kind | None, option]


# By the name of `load_images`' argument, after a prefix that keeps them from other options.
_PREFIX = "table_"
_OPTIONS = {
    "image_column": _option(str, "--image-column", "NAME", "The column with the images' paths."),
    "label_column": _option(str, "--label-column", "NAME", "The column with the labels."),
    "group_column": _option(
        str, "--group-column", "NAME", "The column with each image's specimen or patient."
    ),
    "image_folder": _option(
        Path, "--image-folder", "FOLDER", "Where the paths count from, if not the table's folder."
    ),
    "encoding": _option(
        str, "--table-encoding", "NAME", "For text that is not Unicode, such as cp1251."
    ),
}


def with_table_options(*, labels: bool) -> Callable[[Command], Command]:
    """Show Typer these options in place of the command's parameter `table`."""
    offered = {name: kind for name, kind in _OPTIONS.items() if labels or name != "label_column"}

    def decorate(command: Command) -> Command:
        @wraps(command)
        def gathering(**arguments: Any) -> None:
            command(table={name: arguments.pop(_PREFIX + name) for name in offered}, **arguments)

        signature = inspect.signature(command)
        parameters = [each for each in signature.parameters.values() if each.name != "table"]
        parameters += [
            inspect.Parameter(
                _PREFIX + name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind
            )
            for name, kind in offered.items()
        ]
        gathering.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        gathering.__annotations__ = {each.name: each.annotation for each in parameters}
        return gathering

    return decorate
