"""How often a batch of 30 images from held-out groups is said to have drifted."""

import sys
import warnings

import numpy as np
from scipy import ndimage

import mahavec as mv
from mahavec.io.raster import Raster
from mahavec.models.drift import UsualLooks
from mahavec.preprocessing.looks import looks_of
from tests.shared_data import DATA

SETS = ("coffee", "magnets", "defungi", "blood", "fmd", "scene15")
CHANGES = (
    lambda image: image,
    lambda image: image / 2,
    lambda image: ndimage.gaussian_filter(image, 2, axes=(0, 1)),
)


def looks_under_changes(file):
    image = mv.read_image(file)
    stored = (np.rint(255 * change(image)).astype(np.uint8) for change in CHANGES)
    return [looks_of(Raster.of(each), None) for each in stored]


def alarms(looks, classes, groups, rng):
    """Half the groups train, with up to 30 images a class. A batch is whole groups of the rest."""
    order = rng.permutation(groups.max() + 1)
    rows = np.argsort(order[groups], kind="stable")
    train, rest = (
        rows[order[groups[rows]] < len(order) / 2],
        rows[order[groups[rows]] >= len(order) / 2],
    )
    train = np.concatenate([rng.permutation(train[classes[train] == c])[:30] for c in set(classes)])
    usual = UsualLooks.of(np.column_stack([looks[train, 0], classes[train], groups[train]]))
    same, dark, blurred = (usual.shifts(looks[rest[:30], n]) for n in range(3))
    one_class = rest[classes[rest] == classes[rest[0]]][:30]
    return same.any(), usual.shifts(looks[one_class, 0]).any(), dark[0] < 0, blurred[1] < 0


def main(names):
    warnings.simplefilter("ignore", mv.MahavecWarning)
    print("set: false alarms; the same with one class alone; half the light found; blur found")
    for name in names:
        data, rng = mv.load_images(DATA / name), np.random.default_rng(0)
        rows = rng.permutation(len(data))[:400]
        looks = np.array(list(map(looks_under_changes, data.images[rows])))
        codes = [
            np.unique(each[rows], return_inverse=True)[1] for each in (data.labels, data.groups)
        ]
        rates = np.mean([alarms(looks, *codes, rng) for _ in range(500)], axis=0)
        print(f"{name}, {codes[1].max() + 1} groups:", *(f"{r:.1%}" for r in rates), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or SETS)
