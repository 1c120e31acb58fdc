"""Both servers under sixteen clients for a minute: python -m benchmarks.load

Every answer is checked, and the memory at the end is held against that after a quarter of the time.
"""

import os
import sys
import tempfile
from pathlib import Path

import mahavec as mv
from benchmarks.timing import Results
from tests.crowds import crowd_of_labellers, crowd_of_predictions
from tests.running import running
from tests.synthetic import write_folders


def row(results, work, press, most):
    warm, last = press(seconds=15), press(seconds=45)
    figures = (f"{last / 1e6:.0f} MB", "after 15 s", f"{warm / 1e6:.0f} MB", f"{last / warm:.2f}×")
    results.row(work, *figures, f"< {most(warm) / warm:.2f}×", last < most(warm))


def main():
    results = Results()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["MAHAVEC_CACHE"] = str((root := Path(folder)) / "cache")
        data = mv.load_images(write_folders(root / "training"))
        model = mv.ImageClassifier("deep", random_state=0).fit(data.images, data.labels)
        mv.save(model, root / "model")
        files = sorted(write_folders(root / "new", seed=1).rglob("*.png"))
        with running("serve", root / "model") as server:
            press = crowd_of_predictions(server, files, model.assess(files))
            row(results, "`serve`", press, lambda warm: 1.05 * warm)
        with crowd_of_labellers(root / "unsorted") as press:
            row(results, "`label`", press, lambda warm: warm + 15e6)
    sys.exit(bool(results.missed))


if __name__ == "__main__":
    main()
