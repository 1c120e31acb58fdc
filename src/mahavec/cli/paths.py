"""The files that a command reads and writes."""

from pathlib import Path
from typing import TYPE_CHECKING

from mahavec.cli.terminal import tell
from mahavec.runtime.files import check_writable

if TYPE_CHECKING:
    from mahavec.images.dataset import Dataset


def load_data(data: Path, group_pattern: str | None, allow_missing: bool) -> "Dataset":
    from mahavec import load_images

    if group_pattern is None and (data / "labels.csv").is_file():
        tell("warning", f"{data / 'labels.csv'} is not being used. Give it, if it has the groups.")
    return load_images(data, group_pattern=group_pattern, allow_missing=allow_missing)


def check_outputs(outputs: list[Path | None], inputs: list[Path]) -> None:
    wanted = [output for output in outputs if output]
    if len({output.resolve() for output in wanted}) < len(wanted):
        raise ValueError(f"two outputs are both called {wanted[0]}. Give each a name of its own.")
    for output in wanted:
        check_writable(output, inputs)
