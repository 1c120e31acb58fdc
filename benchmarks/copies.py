"""The search for near copies: python -m benchmarks.copies [found | lines | cost | scale]

`found` adds one changed copy for each of 120 images of each set, among those over 100 pixels.
"""

import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from PIL import Image

import mahavec as mv
from benchmarks.data_sets import caltech, seven_sets, subset
from benchmarks.timing import Results, best_times
from mahavec.io.raster import Raster
from mahavec.preprocessing.audit import audit_images
from mahavec.preprocessing.near_copies import find_duplicates
from mahavec.preprocessing.preprocessor import Preprocessor
from mahavec.preprocessing.sketches import resembles, sketch_of
from mahavec.runtime.executor import Executor
from tests.copying import CHANGES, LINES, copy_of, production_line
from tests.shared_data import DATA

N_COPIES = 120


def audited(images, near_copies=True):
    data = mv.Dataset(images, ["any"] * len(images))
    return audit_images(data, Preprocessor(), Executor.create(), near_copies=near_copies)


def pixels_of(image):
    if isinstance(image, np.ndarray):
        return image
    with Image.open(image) as opened:
        return np.asarray(opened if opened.mode == "L" else opened.convert("RGB"))


def measure(images, groups, n_copies):
    """The shares of copies found, and recognised by a model; and of images joined to another's."""
    rng, copies = np.random.default_rng(7), {}
    for index in rng.permutation(len(images)):
        if len(copies) < n_copies and min((pixels := pixels_of(images[index])).shape[:2]) > 100:
            copies[index] = copy_of(pixels, CHANGES[len(copies) % len(CHANGES)], rng)
    audit, n = audited([*images, *copies.values()]), len(images)
    numbers, hashes, _ = audit.duplicates
    remembered = audit.duplicates.to_remember(np.arange(n))
    joined = [
        index
        for same in audit.near_copies
        for index in same
        if index < n
        and any(
            groups[other] != groups[index]
            and audit.fingerprints[other] != audit.fingerprints[index]
            for other in same
            if other < n
        )
    ]
    recognised = np.mean([resembles(each, remembered) for each in hashes[n:]])
    return len(copies), np.mean(numbers[list(copies)] == numbers[n:]), recognised, len(joined) / n


def table(rows):
    print("| set | copies | found | recognised by a model | images joined across groups |")
    print(f"|---|{'--:|' * 4}")
    figures = []
    for name, (count, *shares) in rows:
        figures.append([count, *shares])
        print(f"| {name} | {count} | {' | '.join(f'{x:.1%}' for x in shares)} |", flush=True)
    counts, shares = np.array(figures)[:, 0], np.array(figures)[:, 1:]
    means = np.average(shares, axis=0, weights=counts)
    print(f"| all | {counts.sum():.0f} | {' | '.join(f'{x:.1%}' for x in means)} |")


def found():
    sets = {name: (x.images, x.groups) for name, x in seven_sets().items()}
    sets["Caltech, 50"] = (data := caltech(50)).images, data.groups
    papers = [file for file in sorted(DATA.glob("paper/*/*/*")) if file.parent.name != "masks"]
    sets["paper"] = papers, range(len(papers))
    table((name, measure(*each, N_COPIES)) for name, each in sets.items())


def lines():
    table(
        (f"{name}, {n}", measure(production_line(n, 7, **settings), range(n), n // 3))
        for name, settings in LINES.items()
        for n in (15, 150)
    )


def cost():
    """What the search adds to the reading, against a whole evaluation of 200 images."""
    data, results = seven_sets()["15 Scenes"], Results()
    data = subset(data, np.flatnonzero(np.isin(data.labels, np.unique(data.labels)[:4]))[::2])
    reading = [lambda near=near: audited(data.images, near) for near in (True, False)]
    added = np.subtract(*best_times(3, *reading))
    for method in ("fast", "probe"):
        (whole,) = best_times(1, lambda m=method: fresh_evaluation(data, m))
        results.costs(f"evaluate, {method}", whole + added, "without the search", whole, 1.1)


def fresh_evaluation(data, method):
    with tempfile.TemporaryDirectory() as folder:
        mv.evaluate(data, method, near_copies=False, cache=Path(folder))


def scale():
    """Crops of the shared photographs, of which a hundredth have a copy. Reading is not timed."""
    rng = np.random.default_rng(0)
    photographs = [pixels_of(file) for file in seven_sets()["FMD"].images]

    def sketch(pixels):
        return sketch_of(Raster.of(np.ascontiguousarray(pixels)))

    def crop():
        photograph = photographs[rng.integers(len(photographs))]
        top, left = rng.integers(0, np.subtract(photograph.shape[:2], 112))
        return photograph[top : top + 112, left : left + 112]

    print("| images | seconds | copies found |\n|--:|--:|--:|")
    for n in (10_000, 100_000):
        originals = [crop() for _ in range(n // 100)]
        copies = [copy_of(x, CHANGES[k % len(CHANGES)], rng) for k, x in enumerate(originals)]
        others = (crop() for _ in range(n - 2 * len(copies)))
        sketches = [*map(sketch, originals), *map(sketch, copies), *map(sketch, others)]
        start = time.perf_counter()
        numbers = find_duplicates(list(map(str, range(n))), sketches, Executor.create()).numbers
        share = np.mean(numbers[: len(copies)] == numbers[len(copies) : 2 * len(copies)])
        print(f"| {n:,} | {time.perf_counter() - start:.0f} | {share:.1%} |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", mv.MahavecWarning)
    tables = {each.__name__: each for each in (found, lines, cost, scale)}
    for name in sys.argv[1:] or tables:
        tables[name]()
