"""Install the built wheel, then the last commit by its git URL, and run the demo from each."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]

with tempfile.TemporaryDirectory() as scratch:

    def run(*command):
        subprocess.run(command, cwd=scratch, check=True)

    run(sys.executable, "-m", "build", "--quiet", "--outdir", "dist", CHECKOUT)
    run(sys.executable, "-m", "venv", "venv")
    (wheel,), programs = Path(scratch, "dist").glob("*.whl"), Path(scratch, "venv", "bin")
    for source in (wheel, f"git+{CHECKOUT.as_uri()}"):
        run(programs / "pip", "install", "--quiet", source)
        start = time.perf_counter()
        run(programs / "mahavec", "demo", "--quiet")
        print(f"The demo from {source} took {time.perf_counter() - start:.0f} s.\n", flush=True)
        run(programs / "pip", "uninstall", "--quiet", "--yes", "mahavec")
