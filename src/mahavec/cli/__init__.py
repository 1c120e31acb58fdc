"""The command line: arguments to calls. Heavy modules are imported inside each command."""

from mahavec.cli.commands import app


def main() -> None:
    app(prog_name="mahavec")
