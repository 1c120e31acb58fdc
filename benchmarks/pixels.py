"""Pixel classifiers from strokes: python -m benchmarks.pixels [accuracy | speed | areas | page]

The peer is ilastik's recipe: a random forest of 100 trees on scikit-image's
multiscale_basic_features. The settings were chosen on half 0 of the cells and of the textures, and
these tables use half 1.
"""

import shutil
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image
from playwright.sync_api import sync_playwright
from skimage.feature import multiscale_basic_features
from sklearn.ensemble import RandomForestClassifier

import mahavec as mv
from benchmarks.timing import Results, best_times
from mahavec.mapping.checked_points import AreaTally
from tests import easel
from tests.browsing import opened
from tests.running import running
from tests.shared_data import DATA
from tests.strokes import alloy, mean_iou, mosaic, painted, pieced, regions

HALF, N_MARKED, SHAPE = 1, 3, (448, 448)


class Forest:
    def fit(self, images, marks):
        pairs = [(self.features(i)[m > 0], m[m > 0]) for i, m in zip(images, marks, strict=True)]
        forest = RandomForestClassifier(n_jobs=-1, random_state=0)
        self.forest = forest.fit(*map(np.concatenate, zip(*pairs, strict=True)))
        return self

    def predict(self, images):
        found = map(self.features, images)
        return [self.forest.predict(each.reshape(-1, each.shape[2])) for each in found]

    def features(self, image):
        channels = -1 if image.ndim == 3 else None
        return multiscale_basic_features(image / np.float32(255), channel_axis=channels)


def white_cells(seed):
    files = sorted((DATA / "white-cells").glob("???.png"))[HALF::2]
    return [
        (read(file, "RGB"), np.array(Image.open(file.with_stem(f"{file.stem}_labels"))))
        for file in np.random.default_rng(seed).permutation(files)
    ]


def read(file, mode):
    with Image.open(file) as image:
        return np.array(image.convert(mode))


@cache
def even_photographs():
    """The 48 of FMD that differ least from part to part."""

    def unevenness(file):
        blocks = np.array(Image.open(file).convert("L").resize((256, 192)), float)
        means, deviations = (f(blocks.reshape(4, 48, 4, 64), (1, 3)) for f in (np.mean, np.std))
        return (means.std() + 2 * deviations.std()) / (deviations.mean() + 1)

    return sorted(sorted((DATA / "fmd").glob("*/*.jpg")), key=unevenness)[:48]


def mosaic_of(pictures, rng):
    """Each picture is mirrored until it fills the mosaic."""
    truth = regions(SHAPE, len(pictures), rng, 80)
    filled = (np.pad(p, [(0, 700), (0, 700), (0, 0)][: p.ndim], "symmetric") for p in pictures)
    corners = rng.integers(0, 192, (len(pictures), 2))
    crops = [p[y:, x:][: SHAPE[0], : SHAPE[1]] for p, (y, x) in zip(filled, corners, strict=True)]
    return pieced(crops, truth), truth


def materials(seed, mode):
    """The marked mosaics show the left halves of four photographs, and the others the right."""
    rng = np.random.default_rng(seed)
    photographs = [read(file, mode) for file in rng.permutation(even_photographs()[HALF::2])[:4]]
    halves = [slice(256)] * N_MARKED + [slice(256, None)] * 4
    return [mosaic_of([each[:, half] for each in photographs], rng) for half in halves]


def papers(seed):
    """Other patches in each mosaic, all of one brightness and contrast."""
    rng = np.random.default_rng(seed)
    files = [sorted(each.glob("good/*"))[HALF::2] for each in sorted((DATA / "paper").iterdir())]

    def patch(file):
        grey = read(file, "L")
        return (128 + 15 * (grey - grey.mean()) / grey.std()).clip(0, 255).astype(np.uint8)

    rows = zip(*map(rng.permutation, files), strict=True)
    return [mosaic_of(list(map(patch, row)), rng) for row in list(rows)[:7]]


SETS = {
    "white cells": (white_cells, 10),
    "materials, in colour": (lambda seed: materials(seed, "RGB"), 4),
    "materials, in grey": (lambda seed: materials(seed + 4, "L"), 4),
    "papers": (papers, 2),
}


def trained(model, pairs, seed=0):
    marks = [painted(truth, 100 * seed + n) for n, (_, truth) in enumerate(pairs[:N_MARKED])]
    return model.fit([image for image, _ in pairs[:N_MARKED]], marks)


def accuracy():
    print("| set | draws | the forest | `fast` | `deep` |\n|---|--:|--:|--:|--:|")
    for name, (draw, n_draws) in SETS.items():
        scores = []
        for seed in range(n_draws):
            images, truths = zip(*(pairs := draw(seed))[N_MARKED:], strict=True)
            models = [Forest(), *(mv.PixelClassifier(m, random_state=0) for m in ("fast", "deep"))]
            scores.append(
                [mean_iou(trained(m, pairs, seed).predict(images), truths) for m in models]
            )
        figures = " | ".join(f"{100 * each:.1f}" for each in np.mean(scores, axis=0))
        print(f"| {name} | {n_draws} | {figures} |", flush=True)


def speed():
    results = Results()
    for name in ("materials, in colour", "materials, in grey", "white cells"):
        pairs = SETS[name][0](0)
        image = np.pad(
            pairs[-1][0], [(0, 1024), (0, 1024), (0, 0)][: pairs[0][0].ndim], "symmetric"
        )
        large = [image[:1024, :1024]]
        models = (trained(mv.PixelClassifier(random_state=0), pairs), trained(Forest(), pairs))
        ours, theirs = best_times(
            3,
            lambda m=models[0], i=large: mv.map_scan(m, i[0], whole=True),
            lambda m=models[1], i=large: m.predict(i),
        )
        results.costs(f"a megapixel of {name}", ours, "the forest", theirs, 1)
    return results.missed


def areas():
    """How often the interval holds a true share, over 50 draws of points on each of 4 mosaics."""
    print(
        "| mosaics | method | points | the map is off by | holds | ± |\n|---|---|--:|--:|--:|--:|"
    )
    rng = np.random.default_rng(0)
    for name, pairs in (
        ("alloy", [alloy(seed, SHAPE) for seed in range(7)]),
        ("brick, grass and gravel", [mosaic(seed, SHAPE, int(seed > 2), 80) for seed in range(7)]),
        ("materials, in grey", materials(4, "L")),
    ):
        for method in ("fast", "deep"):
            model = trained(mv.PixelClassifier(method, random_state=0), pairs)
            images, truths = zip(*pairs[N_MARKED:], strict=True)
            maps = [
                (f.ravel(), t.ravel()) for f, t in zip(model.predict(images), truths, strict=True)
            ]
            for n_points in (100, 400):
                off, holds, reach = np.mean([coverage(*m, n_points, rng) for m in maps], axis=0)
                figures = f"{100 * off:.1f} | {holds:.1%} | {100 * reach:.1f}"
                print(f"| {name} | `{method}` | {n_points} | {figures} |")


def coverage(found, truth, n_points, rng):
    labels = list(map(str, range(1, truth.max() + 1)))
    mapped, true = (np.bincount(each, minlength=len(labels) + 1)[1:] for each in (found, truth))
    holds, reaches, true = [], [], true / truth.size
    for points in rng.integers(truth.size, size=(50, n_points)):
        _, low, high = AreaTally.of(
            labels, mapped, found[points], truth[points].astype(str)
        ).shares()
        holds.append((low <= true) & (true <= high))
        reaches.append((high - low) / 2)
    return np.abs(mapped / truth.size - true).max(), np.mean(holds), np.mean(reaches)


def page():
    """From lifting the brush to the new map under it, in Chromium, on a large image."""
    small, truth = alloy(0, (1000, 1000))
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        tifffile.imwrite(Path(folder, "large.tif"), np.tile(small[..., None], (10, 10, 3)))
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        with running("label", folder, "--paint") as server, opened(browser, server) as tab:
            easel.name_classes(tab, "ferrite", "pearlite", "pores")
            server.studied()
            easel.view_of(tab)
            tab.evaluate("import('./static/easel.js').then(({lookAt}) => lookAt(500, 220, 1))")
            easel.paint_each_class(tab, truth[:440])
            easel.mapped(tab, server)
            tab.keyboard.press("1")
            places, under, in_view = np.argwhere(truth[:440] == 1)[::20_000, ::-1], [], []
            for place in places:
                with tab.expect_response(lambda response: "api/map" in response.url):
                    easel.drag(tab, [place, place + 1])
                    start = time.perf_counter()
                under.append(time.perf_counter() - start)
                easel.mapped(tab, server)
                in_view.append(time.perf_counter() - start)
    for name, times in (("under the stroke", under), ("in all the window", in_view)):
        print(f"The map {name}: {np.median(times):.2f} s as a rule, {max(times):.2f} s at most.")


if __name__ == "__main__":
    tables = {"accuracy": accuracy, "speed": speed, "areas": areas, "page": page}
    sys.exit(any([tables[name]() for name in sys.argv[1:] or tables]))  # noqa: C419 - all must run.
