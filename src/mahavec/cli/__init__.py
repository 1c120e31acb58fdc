"""The command line. Next to nothing is imported until Ctrl-C can be heard."""

from mahavec.cli.interrupts import hear_interrupts


def main() -> None:
    hear_interrupts()
    from mahavec.cli.program import run

    run()


def __getattr__(name: str) -> object:
    if name != "app":
        raise AttributeError(f"module 'mahavec.cli' has no attribute {name!r}")
    from mahavec.cli.program import app

    return app
