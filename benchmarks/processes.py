"""Running Python and the commands as a user would, each in a process of its own."""

import os
import subprocess
import sys
import tempfile


def python(*arguments, cache=None):
    """By default with an empty cache of features and splits. Weights and compiled code stay."""
    with tempfile.TemporaryDirectory() as empty:
        environment = os.environ | {"MAHAVEC_CACHE": cache or empty}
        environment.pop("PYTHONDONTWRITEBYTECODE", None)
        line = [sys.executable, *map(str, arguments)]
        done = subprocess.run(line, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


def command(*arguments, **options):
    return python("-m", "mahavec", *arguments, "--quiet", **options)
