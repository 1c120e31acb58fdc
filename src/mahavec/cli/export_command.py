"""`mahavec export`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from mahavec.cli import options
from mahavec.cli.options import LOADING, Group, with_groups
from mahavec.cli.paths import check_outputs
from mahavec.cli.terminal import command, say


@with_groups(loading={"backbone": LOADING["backbone"]})
def export(
    model: options.Model,
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE.onnx", help="The file to write.")
    ],
    false_alarms: options.FalseAlarms = None,
    *,
    loading: Group,
    quiet: options.Quiet = False,
) -> None:
    """Write a model as one ONNX file, for a program in C++, C# or another language."""
    with command(quiet):
        import mahavec

        check_outputs({"an ONNX file": output}, [model])
        loaded = mahavec.load(model, backbone=loading["backbone"])
        if isinstance(loaded, mahavec.ImageEncoder):
            raise ValueError(f"{model} is an ImageEncoder, which has no answers to export.")
        if false_alarms is not None:
            loaded.set_params(false_alarms=false_alarms)
        file, image, expected = mahavec.export(loaded, output)
        say(
            f"Wrote {file} ({file.stat().st_size / 1e6:.0f} MB), and checked it against the model.",
            f"To test your own program, give it {image}. It must give the numbers in {expected}.",
        )
