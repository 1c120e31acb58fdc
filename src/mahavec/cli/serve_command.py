"""The command that keeps a model warm for other programs."""

import os
import signal
from typing import Annotated

from typer import Option

from mahavec.cli import options
from mahavec.cli.interrupts import finish_on_signal
from mahavec.cli.options import LOADING, Group, with_groups
from mahavec.cli.paths import load_model
from mahavec.cli.terminal import command, say, tell

# A small request can claim a picture of gigabytes, and several are decoded at once.
_MOST_PIXELS = 64_000_000


@with_groups(loading=LOADING)
def serve(
    model: options.Model,
    host: options.Host = options.LOOPBACK,
    port: options.Port = 8000,
    token: Annotated[
        str | None,
        Option(
            envvar="MAHAVEC_TOKEN",
            metavar="TEXT",
            help="Answer only requests that carry it. Any host but this machine needs one.",
        ),
    ] = None,
    false_alarms: options.FalseAlarms = None,
    near_copies: options.NearCopies = True,
    *,
    loading: Group,
    quiet: options.Quiet = False,
) -> None:
    """Keep a model loaded, and answer other programs over HTTP."""
    with command(quiet=True):  # A request has no progress to show.
        from mahavec.web.guard import is_loopback

        if not token and not is_loopback(host):
            raise ValueError(
                f"Other machines could reach {host}, so it needs a token. Set MAHAVEC_TOKEN, or "
                "--token, to a long random text."
            )
        from mahavec.embedding.estimator import state_of
        from mahavec.runtime.limits import PIXELS
        from mahavec.web.listening import BackgroundServer, address_of, listen
        from mahavec.web.prediction_server import WarmModel, prediction_app

        warm = WarmModel(load_model(model, loading, false_alarms), near_copies)
        if state_of(warm.model).preprocessor.tile is None:
            os.environ.setdefault(PIXELS.variable, str(_MOST_PIXELS))
        for warning in warm.limits:
            tell("warning", warning)
        with listen(host, port) as listener:
            server = BackgroundServer(prediction_app(warm, host, token or None), listener)
            heard = finish_on_signal(server.finish)
            say(f"Serving {model} at {address_of(listener)}")
            if not quiet:
                say("POST images to /predict. /openapi.json describes it, and Ctrl-C stops it.")
            while server.is_alive():  # On Windows, one long wait would not hear Ctrl-C.
                server.join(0.5)
        if signal.SIGINT in heard:
            raise KeyboardInterrupt
