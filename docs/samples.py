"""Write the images that the guides use into a folder `samples`: python -m docs.samples

The photographs come with scikit-image, free of copyright restrictions. The rest is generated.
"""

import shutil
import sys
from itertools import product
from pathlib import Path

import numpy as np
import skimage.data
from PIL import Image
from scipy.ndimage import gaussian_filter
from skimage.draw import line_aa

from tests.mosaics import write_example
from tests.plates import write_screen
from tests.strokes import write_steel
from tests.synthetic import write_surfaces

PHOTOGRAPHS = {
    "brick": skimage.data.brick,
    "cat": skimage.data.chelsea,
    "coffee": skimage.data.coffee,
    "galaxies": skimage.data.hubble_deep_field,
    "grass": skimage.data.grass,
    "gravel": skimage.data.gravel,
    "tissue": skimage.data.immunohistochemistry,
}
CROP, PART = 56, 224
A_CLASS, NEW = 30, 3


def save(pixels, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)
    return path


def write_crops(folder):
    """Crops that do not overlap. It returns the class of each image in `unsorted`."""
    rng, labelled = np.random.default_rng(0), []
    for label, read in PHOTOGRAPHS.items():
        photograph = np.asarray(Image.fromarray(read()).convert("RGB"))
        corners = product(*(range(0, side - CROP + 1, CROP) for side in photograph.shape[:2]))
        crops = [photograph[y : y + CROP, x : x + CROP] for y, x in rng.permutation([*corners])]
        for number, crop in enumerate(crops[:A_CLASS]):
            labelled.append(save(crop, folder / "photos" / label / f"{number:02}.png"))
        for number, crop in enumerate(crops[A_CLASS : A_CLASS + NEW]):
            save(crop, folder / "new_photos" / f"{label}_{number}.png")
    Image.open(folder / "new_photos" / "tissue_0.png").save(folder / "new.jpg", quality=95)
    (folder / "unsorted").mkdir()
    names = {f"{n:03}.png": labelled[i] for n, i in enumerate(rng.permutation(len(labelled)))}
    for name, path in names.items():
        shutil.copy(path, folder / "unsorted" / name)
    return {name: path.parent.name for name, path in names.items()}


def part(rng, kind):
    """Brushed metal under uneven light. Some of the defects are faint."""
    y, x = np.indices((PART, PART)) / PART - 0.5
    grain = gaussian_filter(rng.normal(size=(PART, PART)), (0.6, rng.uniform(5, 9)))
    light = rng.uniform(0.5, 0.62) + rng.normal(0, 0.08) * x + rng.normal(0, 0.08) * y
    grey = light + 0.05 * grain / grain.std() + rng.normal(0, 0.01, grain.shape)
    strength, place = rng.uniform(0.04, 0.3), rng.uniform(-0.3, 0.3, 2)
    if kind == "scratched":
        start = (PART * (place + 0.5)).astype(int)
        rows, columns, cover = line_aa(*start, *(start + rng.integers(12, 40, 2)))
        grey[rows, columns] += strength * cover
    elif kind == "stained":
        grey -= strength * np.exp(-((y - place[0]) ** 2 + (x - place[1]) ** 2) / 0.03**2)
    return (255 * grey.clip(0, 1)).astype(np.uint8)


def write_parts(folder):
    rng = np.random.default_rng(0)
    counts = {"good": 30, "test/good": 30, "test/scratched": 15, "test/stained": 15}
    for name, count in counts.items():
        for number in range(count):
            save(part(rng, Path(name).name), folder / name / f"{number:02}.png")
    for number, kind in enumerate(("good", "good", "scratched", "stained"), 10):
        save(part(rng, kind), folder / "new" / f"part_{number}.png")
    shutil.copytree(folder / "good", folder / "parts" / "good")
    for number, kind in enumerate(10 * ("scratched", "stained")):
        save(part(rng, kind), folder / "parts" / "defective" / f"{number:02}.png")
    for number in range(20):
        save(part(rng, "good"), folder / "more_good" / f"{number:02}.png")


def write_samples(folder):
    write_parts(folder)
    write_example(folder)
    write_steel(folder / "steel")
    write_surfaces(folder / "surfaces", 0, 60, (64, 64))
    write_surfaces(folder / "new_surfaces", 1, 2, (64, 64))
    write_screen(folder, 60)
    return write_crops(folder)


if __name__ == "__main__":
    if (samples := Path("samples")).exists():
        sys.exit("The folder samples exists already. To write it anew, delete it first.")
    write_samples(samples)
    print("The guides' images are in the folder samples. Go there with: cd samples")
