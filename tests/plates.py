"""Generated fields of cells with their masks, and the counts of generated plates."""

import numpy as np
import tifffile
from PIL import Image

from mahavec.evaluation.shares import Correction

CLASSES = ("smooth", "spotted")


def field(rng, classes, gap=6, columns=6, radii=None, are_faint=False):
    """An image, its mask and the centres. Some cells are cut by the edge. At a `gap` of 0, they
    touch."""
    pitch = 24 + gap
    shape = (-(-len(classes) // columns) * pitch - 4, columns * pitch - 4) if classes else (32, 32)
    image, mask = rng.normal(30, 4, shape), np.zeros(shape, np.uint16)
    y, x = np.indices(shape)
    centres = []
    for number, name in enumerate(classes):
        centre = np.array(divmod(number, columns)[::-1]) * pitch + pitch // 2 - 6
        centre += rng.integers(-(gap // 3), gap // 3 + 1, 2)
        inside = np.hypot(x - centre[0], y - centre[1]) < (radii[number] if radii else 12)
        spots = 70 * np.sin(0.9 * x + rng.uniform(0, 6)) * np.sin(0.9 * y + rng.uniform(0, 6))
        spots *= rng.uniform(0, 0.25) if are_faint else 1
        image[inside] += (110 + spots * (name == "spotted"))[inside]
        mask[inside] = number + 1
        centres.append(centre.tolist())
    return image.clip(0, 255).astype(np.uint8), mask, centres


def write_field(path, rng, classes, **options):
    """With its mask beside it, as Cellpose names that. It gives the centres."""
    image, mask, centres = field(rng, classes, **options)
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(image).save(path) if path.suffix == ".png" else tifffile.imwrite(path, image)
    Image.fromarray(mask).save(path.with_name(f"{path.stem}_cp_masks.png"))
    return centres


def write_plate(root, shares, n_wells=3, n_fields=1, n_cells=18, seed=0, **options):
    """A row of wells for each treatment of `shares`. It gives each object's class."""
    rng, truth, rows = np.random.default_rng(seed), {}, ["well,treatment"]
    for letter, (treatment, share) in zip("BCDEFG", shares.items(), strict=False):
        for well in (f"{letter}{column + 2:02}" for column in range(n_wells)):
            rows.append(f"{well},{treatment}")
            for name in (f"{well}_s{site + 1}.png" for site in range(n_fields)):
                classes = [CLASSES[int(each)] for each in rng.random(n_cells) < share]
                write_field(root / name, rng, classes, **options)
                truth |= {(name, str(n)): label for n, label in enumerate(classes, 1)}
    (root.parent / "plate.csv").write_text("\n".join(rows), "utf-8")
    return truth


def write_labels(path, truth, start=""):
    rows = [f"{start}{name},{number},{label}" for (name, number), label in truth.items()]
    path.write_text("\n".join(["image,object,label", *rows]))
    return path


def write_screen(folder, n_cells):
    """The files of the guide to objects."""
    shares = {"control": 0.05, "drug at 1 µM": 0.2, "drug at 10 µM": 0.5}
    truth = write_plate(folder / "cells", shares, 4, n_cells=n_cells, are_faint=n_cells > 20)
    drawn = [[*truth.items()][n] for n in np.random.default_rng(0).permutation(len(truth))]
    known = {
        k: v for name in CLASSES for k, v in [e for e in drawn if e[1] == name][: n_cells // 2]
    }
    write_labels(folder / "cells/labels.csv", known)
    others = [each for each in drawn[::-1] if each[0] not in known]
    write_labels(folder / "checked.csv", dict(others[:200]), "cells/")


def coverage(conditions, n_wells, concentration, n_checked, n_plates, n_cells=300):
    """How often the intervals hold each condition's share of each class.

    The classifier is right 85% of the time. Wells vary as Dirichlet's distribution with that
    `concentration` says, and by up to twice in their number of cells.
    """
    rng, conditions = np.random.default_rng(0), np.array(conditions)
    n, hits = conditions.shape[1], []
    rates = np.where(np.eye(n), 0.85, 0.15 / (n - 1))
    for _ in range(n_plates):
        shares = np.array([rng.dirichlet(concentration * own, n_wells) for own in conditions])
        sizes = rng.integers(2 * n_cells // 3, 4 * n_cells // 3, shares.shape[:2])
        joint = rng.multinomial(rng.multinomial(sizes, shares), rates)  # By true, then predicted.
        pooled = joint.sum(axis=(0, 1)).T
        checked = np.array(
            [rng.multivariate_hypergeometric(own, min(n_checked // n, own.sum())) for own in pooled]
        )
        correction = Correction(pooled.sum(axis=1), checked)
        for true, wells in zip(conditions, joint.sum(axis=2), strict=True):
            _, low, high = correction.shares_of(wells)
            hits.append((low <= true) & (true <= high))
    return np.reshape(hits, (n_plates, *conditions.shape)).mean(axis=0)
