"""`deep` beside torch, on one core: python -m benchmarks.deep_speed

No features are cached. It needs the extra `deep`. Linux only.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
import transformers
from sklearn.base import clone

import mahavec as mv
from benchmarks.timing import Results, best_times
from tests.shared_data import DATA


def memory(results, root):
    """On all cores. A child's peak counts what its parent held, so a small parent starts it."""
    train = ["train", DATA / "fmd", "-o", root / "fmd", "--method", "deep", "--quiet"]
    script = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    line = [sys.executable, "-c", script, sys.executable, "-m", "mahavec", *train]
    done = subprocess.run(line, check=True, capture_output=True, text=True)
    peak = int(done.stdout.split()[-1]) / 2**20
    results.row("memory, all of FMD", f"{peak:.2f} GiB", "", "", "", "< 1.5 GiB", peak < 1.5)


def an_image(results, data):
    rough = mv.ImageEncoder("deep", n_jobs=1, random_state=0).fit(data.images[::50])
    branches = [(clone(a).set_params(precision="float32"), b) for a, b, _ in rough.branches_]
    exact = mv.ImageEncoder(branches, n_jobs=1, random_state=0).fit(data.images[::50])
    network, images = (
        transformers.AutoModel.from_pretrained("facebook/dinov2-small"),
        data.images[7::50],
    )
    torch.set_num_threads(1)
    pixels = torch.randn(1, 3, 224, 224)

    def ours(encoder):
        def run():
            with tempfile.TemporaryDirectory() as os.environ["MAHAVEC_CACHE"]:
                encoder.transform(images)

        return run

    @torch.inference_mode()
    def theirs():
        for _ in images:
            network(pixels)

    times = [each / len(images) for each in best_times(5, ours(rough), ours(exact), theirs)]
    peer = "transformers' forward pass"
    results.faster("an image, file to vector, in 8 bits", times[0], peer, times[2], 1.25)
    results.faster("… in float32", times[1], peer, times[2], 0.85)


def main():
    results, data = Results(), mv.load_images(DATA / "fmd")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["MAHAVEC_CACHE"] = folder
        memory(results, Path(folder))
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        an_image(results, data)
    sys.exit(bool(results.missed))


if __name__ == "__main__":
    main()
