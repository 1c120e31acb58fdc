"""Seeded images and descriptor sets whose classes are known."""

import shutil
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image

import mahavec as mv

GRADES = ("none", "mild", "severe")
ANGLES = {"across": 0.0, "down": np.pi / 2, "slanted": np.pi / 4}


def stripes(angle, rng, shape=(48, 64), noise=0.4):
    """Noisy enough for classes to share words: a word of one class alone has no mean gradient."""
    y, x = np.indices(shape)
    phase = (x * np.sin(angle) + y * np.cos(angle)) * rng.uniform(0.6, 0.9) + rng.uniform(0, 6)
    return np.clip(0.5 + 0.25 * np.sin(phase) + rng.normal(0, noise, shape), 0, 1).astype("f")


def textures(per_class=6, seed=0, classes=tuple(ANGLES), **options):
    rng = np.random.default_rng(seed)
    labels = np.repeat(classes, per_class)
    return [stripes(ANGLES[label], rng, **options) for label in labels], labels


def quick(method="EucFV", **settings):
    """A classifier that is small enough for many fits."""
    return mv.ImageClassifier(method, **{"n_words": 6, "random_state": 0} | settings)


def use_few_tokens(monkeypatch):
    """The named methods run their real networks at about these images' size, and tune briefly."""
    monkeypatch.setattr("mahavec.embedding.recipes.SIZE", 56)
    monkeypatch.setattr("mahavec.embedding.recipes.CNN_SIZE", 168)
    monkeypatch.setattr("mahavec.models.detector_recipes.SIZE", 112)
    monkeypatch.setattr("mahavec.models.tuner.MOST_STEPS", 12)


def write_image(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.round(pixels * 255).astype(np.uint8)).save(path)
    return path


def write_folders(root, **options):
    for index, (pixels, label) in enumerate(zip(*textures(**options), strict=True)):
        write_image(root / label / f"{index:02}.png", pixels)
    return root


def descriptor_sets(n_sets=9, rows=150, length=11, seed=0):
    """Correlated blobs away from the origin, with positions; three classes of their own shape."""
    rng = np.random.default_rng(seed)
    shapes = np.random.default_rng(99)
    mixing = shapes.normal(size=(3, length, length)) * np.geomspace(1, 0.2, length)[:, None]
    blobs = shapes.normal(3, 1.5, (3, 4, length))
    labels = np.arange(n_sets) % 3
    sets = []
    for label in labels:
        values = blobs[label, rng.integers(4, size=rows)]
        values = values + 0.5 * rng.normal(size=(rows, length)) @ mixing[label]
        xy = rng.integers(0, (80, 60), (rows, 2))
        sets.append(mv.Descriptors(values.astype(np.float32), xy, (60, 80)))
    return sets, labels


def scan(label, rng, shape=(192, 256)):
    """12-bit fluorescence in two channels: four tiles of 64 pixels hold the class's stripes."""
    values = rng.poisson(100, (*shape, 2)).astype(np.uint16)
    values[..., 0] += rng.integers(0, 3000, shape, np.uint16)
    if label is not None:
        values[64:192, 64:192, 1] += (3000 * stripes(ANGLES[label], rng, (128, 128))).astype("u2")
    return values


def write_scans(root, per_class=6):
    rng = np.random.default_rng(0)
    for label in ANGLES:
        (root / label).mkdir(parents=True)
        for index in range(per_class):
            planes = np.moveaxis(scan(label, rng), -1, 0)
            path = root / label / f"{label}{index // 2}_{index}.tif"
            tifffile.imwrite(path, planes, metadata={"axes": "CYX"})
    return root


def part(rng, shape=(64, 80), defect=None):
    """A woven surface. `defect` is the row and column of a small flat spot."""
    pixels = stripes(0.3, rng, shape, noise=0.03)
    if defect is not None:
        pixels[defect[0] - 5 : defect[0] + 5, defect[1] - 5 : defect[1] + 5] = 0.05
    return pixels


def parts(n_good, n_defective=0, seed=0, shape=(64, 80)):
    rng = np.random.default_rng(seed)
    spots = [None] * n_good + [rng.integers(14, np.subtract(shape, 14)) for _ in range(n_defective)]
    labels = np.repeat(["good", "spotted"], [n_good, n_defective])
    return [part(rng, shape, spot) for spot in spots], labels


def write_parts(root, *counts, **options):
    for index, (pixels, label) in enumerate(zip(*parts(*counts, **options), strict=True)):
        write_image(root / label / f"{index // 2:02}_{index % 2}.png", pixels)
    return root


def write_inspection():
    """The folders of the guide to inspection, here."""
    for name, seed, counts in (("parts", 0, (10, 6)), ("test", 1, (3, 3))):
        (write_parts(Path(name), *counts, seed=seed) / "spotted").rename(Path(name, "defective"))
    shutil.copytree("parts/good", "good")
    write_image(Path("more_good/a.png"), parts(1, 0, seed=3)[0][0])
    write_image(Path("new/part_12.png"), parts(0, 1, seed=2)[0][0])


def write_unsorted(root, per_class=20, **options):
    """Textures in one folder, whose names say nothing. Gives each name's class."""
    images, labels = textures(per_class, **{"shape": (48, 64)} | options)
    truth = {}
    for number, index in enumerate(np.random.default_rng(0).permutation(len(images))):
        truth[write_image(root / f"{number:03}.png", images[index]).name] = str(labels[index])
    return truth


def write_surfaces(root, seed=0, count=40, shape=(40, 40)):
    """Images with a table of their roughness, its grade and two flags. Two are of each group."""
    rng, rows = np.random.default_rng(seed), ["image,roughness,grade,bright,lined,group"]
    for n, share in enumerate(rng.permutation(np.linspace(0, 0.999, count))):
        bright, lined = n % 2, n // 2 % 2
        grain = np.where(rng.random(shape) < 0.05 + 0.5 * share, 0.3, 0)
        lines = 0.12 * lined * np.sin(0.8 * np.arange(shape[1]))
        write_image(root / f"{n:02}.png", 0.2 + 0.25 * bright + grain + lines)
        grade = GRADES[int(3 * share)]
        rows.append(f"{n:02}.png,{8 * share:.2f},{grade},{bright},{lined},{seed}-{n // 2}")
    (root / "labels.csv").write_text("\n".join(rows))
    return root


def cells(per_class=8, seed=0, side=48, radius=0.25):
    """A dark object in the middle of each image, which is smooth or grainy."""
    rng, labels = np.random.default_rng(seed), np.repeat(["grainy", "smooth"], per_class)
    inside, images = np.hypot(*np.indices((side, side)) - (side - 1) / 2) < radius * side, []
    for label in labels:
        noise = np.where(inside & (label == "grainy"), 0.2, 0.04)
        images.append(np.clip(rng.normal(0.75 - 0.4 * inside, noise), 0, 1).astype("f"))
    return images, labels
