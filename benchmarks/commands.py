"""Whole commands: python -m benchmarks.commands [STAGE ...]

On all cores, and on 200 images of FMD at 224 × 224 pixels unless a row says otherwise. It needs
the extra `deep`, for the script that it compares with.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

import mahavec as mv
from benchmarks.data_sets import caltech, subset
from benchmarks.processes import command, python
from benchmarks.timing import Results, best_times
from mahavec.core.simd.products import IN_USE
from tests.shared_data import DATA

FAST = ("--method", "fast")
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


def write_squares(data, per_class, folder):
    for label in np.unique(data.labels):
        (folder / label).mkdir(parents=True)
        for number, path in enumerate(data.images[data.labels == label][:per_class]):
            with Image.open(path) as image:
                square = ImageOps.fit(image.convert("RGB"), (224, 224))
            square.save(folder / label / f"{number}.jpg", quality=92)
    return folder


def evaluate(results, root):
    run = partial(command, "evaluate", root / "fmd")
    with tempfile.TemporaryDirectory() as cache:
        fast, deep, again, script = best_times(
            1,
            partial(run, *FAST),
            partial(run, cache=cache),
            partial(run, "--seed", 1, cache=cache),
            partial(python, "-c", SCRIPT, root / "fmd"),
        )
    peer = "a script on transformers"
    results.costs("`evaluate --method fast`", fast, peer, script, 2.2)
    results.costs("`evaluate`", deep, peer, script, 1.3)
    results.costs("a second run, on other splits", again, peer, script, 0.8)


def calibration(results, root):
    for method in ("fast", "deep"):
        train = partial(command, "train", root / "fmd", "-o", root / "m", "--method", method)
        ours, plain = best_times(1, train, partial(train, "--no-calibrate"))
        results.costs(f"`train --method {method}`", ours, "`--no-calibrate`", plain, 1.3)


def predict(results, root):
    imports = partial(python, "-c", "import numba, sklearn.svm")
    for method in ("fast", "deep"):
        command("train", root / "few", "-o", root / "m", "--method", method)
        ours, least = best_times(
            3, partial(command, "predict", root / "m", root / "new.jpg"), imports
        )
        results.costs(f"`predict` with `{method}`", ours, "importing its libraries", least, 3)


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


STAGES = {each.__name__: each for each in (predict, evaluate, calibration, growth)}


def main(names):
    if not set(names) <= set(STAGES):
        sys.exit(f"The stages are: {', '.join(STAGES)}")
    print(f"The 16-bit product uses {IN_USE.name}.")
    results, fmd = Results(), mv.load_images(DATA / "fmd")
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        write_squares(fmd, 20, root / "fmd")
        write_squares(fmd, 2, root / "few")
        with Image.open(fmd.images[50]) as image:
            ImageOps.fit(image, (224, 224)).save(root / "new.jpg")
        command("train", root / "few", "-o", root / "m", *FAST)  # It compiles the kernels.
        for name in names or STAGES:
            STAGES[name](results, root)
    sys.exit(bool(results.missed))


if __name__ == "__main__":
    main(sys.argv[1:])
