"""Running the first release beside this checkout. It needs a clone with its history."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

RELEASE = "a740432"
CHECKOUT = Path(__file__).resolve().parents[1]
NOW = CHECKOUT / "src"


def unpack_release(folder):
    archive = subprocess.check_output(["git", "archive", RELEASE, "src"], cwd=CHECKOUT)
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return folder / "src"


def python(*arguments, source=NOW, cache=None):
    """By default with an empty cache of features and splits. Weights and compiled code stay."""
    with tempfile.TemporaryDirectory() as empty:
        environment = os.environ | {"PYTHONPATH": str(source), "MAHAVEC_CACHE": cache or empty}
        environment.pop("PYTHONDONTWRITEBYTECODE", None)
        line = [sys.executable, *map(str, arguments)]
        done = subprocess.run(line, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


def command(*arguments, **options):
    return python("-m", "mahavec", *arguments, "--quiet", **options)
