"""Whole commands beside the first release: python -m benchmarks.commands [STAGE ...]

On all cores, and on 200 images of FMD at 224 × 224 pixels unless a row says otherwise. It needs
the extra `deep`, since that release ran its network on torch.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

import mahavec as mv
from benchmarks.data_sets import caltech, subset
from benchmarks.release import NOW, command, python, unpack_release
from benchmarks.timing import Results, best_times
from mahavec.core.simd.products import IN_USE
from tests.shared_data import DATA

FAST = ("--method", "fast")
PEER = "the first release"
# What a user could write in place of `evaluate --method deep`.
SCRIPT = """
import sys
from pathlib import Path
import numpy, torch
from PIL import Image
from sklearn.model_selection import cross_val_score
from sklearn.svm import LinearSVC
from transformers import AutoModel

files = sorted(Path(sys.argv[1]).glob("*/*.jpg"))
network = AutoModel.from_pretrained("facebook/dinov2-small")
mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])
tokens = []
for first in range(0, len(files), 16):
    images = [Image.open(file).convert("RGB") for file in files[first : first + 16]]
    pixels = torch.stack([torch.from_numpy(numpy.array(each)) for each in images])
    batch = (pixels / 255 - mean) / deviation
    with torch.inference_mode():
        tokens.append(network(batch.permute(0, 3, 1, 2)).pooler_output)
print(cross_val_score(LinearSVC(), torch.cat(tokens), [file.parent.name for file in files]))
"""
# It prints the seconds in which one core encodes an image of 512 × 384 pixels, in each case.
ENCODING = """
import sys, time
import mahavec as mv

fmd, caltech = (mv.load_images(f"{sys.argv[1]}/{name}") for name in ("fmd", "caltech50"))
image = [mv.DenseSIFT().transform(fmd.images[5:6])[0]]
fitting = {"max_samples": 50_000, "max_iter": 5, "random_state": 0}
local = mv.FisherVector(256, metric="local", **fitting)
for encoder, data in ((local, fmd), (local, caltech), (mv.BagOfWords(1024, **fitting), fmd)):
    encoder.set_params(n_jobs=None)
    encoder.fit(mv.DenseSIFT().transform(data.images[::10]), data.labels[::10])
    for exact in (True, False):
        times = []
        for _ in range(9):
            start = time.perf_counter()
            encoder.set_params(exact=exact, n_jobs=1).transform(image)
            times.append(time.perf_counter() - start)
        print(min(times))
"""


def write_squares(data, per_class, folder):
    for label in np.unique(data.labels):
        (folder / label).mkdir(parents=True)
        for number, path in enumerate(data.images[data.labels == label][:per_class]):
            with Image.open(path) as image:
                square = ImageOps.fit(image.convert("RGB"), (224, 224))
            square.save(folder / label / f"{number}.jpg", quality=92)
    return folder


def both(root, *arguments):
    """A function that runs the command, for this checkout and then for the release."""
    return [partial(command, *arguments, source=source) for source in (NOW, root / "src")]


def compile_kernels(root, *options):
    for run in both(root, "train", root / "few", "-o", root / "m", "--no-calibrate", *options):
        run()


def evaluate(results, root):
    compile_kernels(root, *FAST)
    ours, theirs = best_times(1, *both(root, "evaluate", root / "fmd", *FAST))
    results.faster("`evaluate`", ours, PEER, theirs, 2.3)


def deep(results, root):
    compile_kernels(root, "--method", "deep")
    runs = both(root, "evaluate", root / "fmd", "--method", "deep")
    ours, theirs, script = best_times(1, *runs, partial(python, "-c", SCRIPT, root / "fmd"))
    results.faster("`evaluate --method deep`", ours, PEER, theirs, 1.7)
    results.faster("the same", ours, "a script on transformers", script, 2)
    with tempfile.TemporaryDirectory() as cache:
        again = partial(command, "evaluate", root / "fmd", cache=cache)
        again()
        (ours,) = best_times(1, partial(again, "--seed", 1))
    results.faster("a second run, on other splits", ours, "that script", script, 5)


def calibration(results, root):
    for method in ("fast", "deep"):
        train = partial(command, "train", root / "fmd", "-o", root / "m", "--method", method)
        ours, plain = best_times(2, train, partial(train, "--no-calibrate"))
        results.costs(f"`train --method {method}`", ours, "`--no-calibrate`", plain, 1.3)


def predict(results, root):
    runs = []
    for model, source in ((root / "now", NOW), (root / "then", root / "src")):
        command("train", root / "fmd", "-o", model, "--no-calibrate", *FAST, source=source)
        runs.append(partial(command, "predict", model, root / "new.jpg", source=source))
    ours, theirs = best_times(9, *runs)
    results.faster("`predict`, one image", ours, PEER, theirs, 1.5)


def encoding(results, root):
    times = [python("-c", ENCODING, DATA, source=each).split() for each in (NOW, root / "src")]
    names = ("LMahaFV, 10 classes", "LMahaFV, 50 classes", "nearest of 1,024 words")
    works = [work for name in names for work in (name, "… `exact=False`")]
    for work, ours, theirs in zip(works, *np.array(times, float), strict=True):
        results.faster(work, ours, PEER, theirs, 0.8)


def growth(results, root):
    """Each smaller set has 150 images."""
    scenes, objects = mv.load_images(DATA / "scene15"), caltech(50)
    five = subset(objects, np.isin(objects.labels, np.unique(objects.labels)[:5]))
    cases = {
        "`train`, 1,500 images": ("150 images", (scenes, 100), (scenes, 10)),
        "`train`, 50 classes of 30": ("5 classes", (objects, 30), (five, 30)),
    }
    for work, (peer, *sets) in cases.items():
        folders = [write_squares(*each, Path(tempfile.mkdtemp(dir=root))) for each in sets]
        runs = (partial(command, "train", folder, "-o", root / "m", *FAST) for folder in folders)
        large, small = best_times(1, *runs)
        results.costs(work, large, peer, small, 12)


STAGES = {each.__name__: each for each in (evaluate, deep, calibration, predict, encoding, growth)}


def main(names):
    if not set(names) <= set(STAGES):
        sys.exit(f"The stages are: {', '.join(STAGES)}")
    print(f"The 16-bit product uses {IN_USE.name}.")
    results, fmd = Results(), mv.load_images(DATA / "fmd")
    with tempfile.TemporaryDirectory() as folder:
        unpack_release(root := Path(folder))
        write_squares(fmd, 20, root / "fmd")
        write_squares(fmd, 2, root / "few")
        with Image.open(fmd.images[50]) as image:
            ImageOps.fit(image, (224, 224)).save(root / "new.jpg")
        for name in names or STAGES:
            STAGES[name](results, root)
    sys.exit(bool(results.missed))


if __name__ == "__main__":
    main(sys.argv[1:])
