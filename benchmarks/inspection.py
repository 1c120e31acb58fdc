"""Detectors from 20 good images: python -m benchmarks.inspection [accuracy | outlines | cost]

The peer is AnomalyDINO's rule on the same backbone: each token's cosine distance to the nearest
good token in the last block, and the mean of the highest hundredth.
"""

import math
import os
import tempfile
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold

import mahavec as mv
from benchmarks.data_sets import run_tables
from benchmarks.timing import Results, best_times
from mahavec.features.grids import DescriptorGrid
from mahavec.mapping.mapper import map_as_predicted
from tests.shared_data import DATA

DRAWS, N_GOOD = 5, 20


def paper_defect(image):
    """These masks are black on the defect."""
    return mv.read_image(image.parents[1] / "masks" / image.name) < 0.5


def magnet_defect(image):
    return mv.read_image(DATA / "magnets-masks" / image.parent.name / f"{image.stem}.png") > 0.5


def inspection_sets():
    """Each set's images, which are defective, their groups, and the reader of their masks."""
    for folder in sorted(path for path in (DATA / "paper").iterdir() if path.is_dir()):
        images = np.array([*sorted(folder.glob("good/*")), *sorted(folder.glob("defective/*"))])
        defective = np.array([image.parent.name == "defective" for image in images])
        groups = np.array([image.stem.rpartition("_")[0] for image in images])
        yield "paper", images, defective, groups, paper_defect
    data = mv.load_images(DATA / "magnets/labels.csv")
    yield "magnets", data.images, data.labels != "Free", data.groups, magnet_defect


def draw(defective, groups, seed):
    order = np.random.default_rng(seed).permutation(np.unique(groups[~defective]))
    train = np.concatenate([np.flatnonzero((groups == g) & ~defective) for g in order])[:N_GOOD]
    return train, np.flatnonzero(defective | ~np.isin(groups, groups[train]))


def token_distances(good, images, size):
    """Each image's grid of distances."""

    def tokens(some):
        for each in mv.DeepFeatures(size=size, precision="int8").transform(some):
            yield each, each.values / np.linalg.norm(each.values, axis=1, keepdims=True)

    memory = np.vstack([unit for _, unit in tokens(good)])
    return [
        replace(each, values=1 - (unit @ memory.T).max(axis=1)) for each, unit in tokens(images)
    ]


def nearest_token(good, images, size):
    distances = (np.sort(each.values) for each in token_distances(good, images, size))
    return np.array([each[-math.ceil(len(each) / 100) :].mean() for each in distances])


def map_scores(detector, images, mask_of):
    """The AUROC over all pixels, and the share of maps that peak within 8 pixels of a defect."""
    heat, truth, hits = [], [], []
    for image in images:
        heatmap, mask = detector.explain(image).heatmap, mask_of(Path(image))
        if mask.any():
            peak = np.unravel_index(heatmap.argmax(), heatmap.shape)
            hits.append(np.linalg.norm(np.argwhere(mask) - peak, axis=1).min() <= 8)
            heat.append(heatmap[::2, ::2].ravel())
            truth.append(mask[::2, ::2].ravel())
    return roc_auc_score(np.concatenate(truth), np.concatenate(heat)), np.mean(hits)


def accuracy(_):
    rows = {}
    for name, images, defective, groups, mask_of in inspection_sets():
        unseen = ~np.isin(groups, np.unique(groups[defective])[::2]) | ~defective
        for seed in range(DRAWS):
            train, test = draw(defective, groups, seed)

            def aurocs(novelty, truth=defective[test], half=unseen[test]):
                return [roc_auc_score(truth, novelty), roc_auc_score(truth[half], novelty[half])]

            for method in ("deep", "fast"):
                detector = mv.AnomalyDetector(method, random_state=seed).fit(
                    images[train], groups[train]
                )
                found = detector.assess(images[test])
                rates = (
                    found.unusual[~defective[test]].mean(),
                    1 - found.unusual[defective[test]].mean(),
                )
                maps = map_scores(detector, images[defective][seed::DRAWS], mask_of)
                rows.setdefault((name, f"`{method}`"), []).append(
                    [*aurocs(found.novelty), *rates, *maps]
                )
            for size in (224, 448):
                novelty = nearest_token(images[train], images[test], size)
                rows.setdefault((name, f"the nearest token, {size} pixels"), []).append(
                    aurocs(novelty)
                )
    print(
        "| set | method | AUROC | of the unseen half | false alarms | misses "
        "| AUROC of pixels | peak on the defect |"
    )
    print(f"|---|---|{'--:|' * 6}")
    for (name, method), figures in rows.items():
        forms = (".3f", ".3f", ".1%", ".1%", ".3f", ".0%")
        cells = [*map(format, np.mean(figures, axis=0), forms), *[""] * 4][: len(forms)]
        print(f"| {name} | {method} | {' | '.join(cells)} |")


def bottles():
    folder = DATA / "bottles"
    images = np.array([*sorted(folder.glob("train/good/*")), *sorted(folder.glob("test/*/*"))])

    def defect(image):
        return (
            mv.read_image(next(folder.glob(f"ground_truth/{image.parent.name}/{image.stem}*")))
            > 0.5
        )

    defective = np.array([image.parent.name != "good" for image in images])
    return "bottles", images, defective, np.arange(len(images)), defect


def token_outlines(good, groups, images):
    """The pixels beyond the highest peak of good images that were held out, and those of them
    that are also above half of the image's own peak.
    """

    def heatmap(found):
        grid = DescriptorGrid.of(found)
        return grid.spread(grid.values, found.image_shape)

    folds = GroupKFold(min(5, len(set(groups)))).split(good, groups=groups)
    held = [heatmap(each) for a, b in folds for each in token_distances(good[a], good[b], 448)]
    peak, usual = max(each.max() for each in held), np.median(np.concatenate(held, axis=None))
    for found in map(heatmap, token_distances(good, images, 448)):
        yield found > peak, found > (usual + found.max()) / 2


def outlines(_):
    """On the defective images that `deep` flags, of the half that had no part in tuning."""
    rows, counts = {}, {}
    for name, images, defective, groups, mask_of in (bottles(), *inspection_sets()):
        train, _ = draw(defective, groups, 0)
        unseen = images[defective & np.isin(groups, np.unique(groups[defective])[1::2])]
        detector = mv.AnomalyDetector(random_state=0).fit(images[train], groups[train])
        unseen = np.array([each for each in unseen if mask_of(each).any()])
        flagged = unseen[detector.assess(unseen).unusual]
        counts[name] = np.add(counts.get(name, 0), [len(flagged), len(unseen)])
        peers = token_outlines(images[train], groups[train], flagged)
        for image, theirs in zip(flagged, peers, strict=True):
            mask, ours = mask_of(image), map_as_predicted(detector, image).label_image == 2
            methods = ("`deep`", "the nearest token", "the same, at half its peak")
            for method, found in zip(methods, (ours, *theirs), strict=True):
                figures = [np.sum(found & mask) / np.sum(found | mask), found.sum() / mask.sum()]
                rows.setdefault((name, method), []).append(figures)
    print("| set | flagged | method | IoU | area over the mask's |\n|---|--:|---|--:|--:|")
    for (name, method), figures in rows.items():
        overlaps, ratios = np.transpose(figures)
        middle = "{:.2f} ({:.2f} to {:.2f})".format(*np.quantile(ratios, [0.5, 0.25, 0.75]))
        print(
            f"| {name} | {'{} of {}'.format(*counts[name])} | {method} | {overlaps.mean():.2f} | "
            f"{middle} |"
        )


def cost(_):
    """On one core, with nothing cached."""
    *_, (_, images, defective, _, _) = inspection_sets()
    detector = mv.AnomalyDetector(n_jobs=1, random_state=0).fit(images[~defective])
    network, some, results = detector.branches_[-1].extractor, images[::40], Results()

    def uncached(work):
        def run():
            with tempfile.TemporaryDirectory() as os.environ["MAHAVEC_CACHE"]:
                work(some)

        return run

    alone = uncached(lambda files: [network.describe(mv.read_image(file)) for file in files])
    ours, theirs = (each / len(some) for each in best_times(3, uncached(detector.assess), alone))
    results.costs("an image, file to novelty", ours, "file to tokens", theirs, 1.5)
    with tempfile.TemporaryDirectory() as folder:
        mv.save(detector, path := Path(folder, "model"))
        size = path.stat().st_size / 1e6
    results.row("the model, from 85 images", f"{size:.1f} MB", "", "", "", "< 20 MB", size < 20)


if __name__ == "__main__":
    warnings.simplefilter("ignore", mv.MahavecWarning)  # The papers have few groups.
    run_tables({"accuracy": accuracy, "outlines": outlines, "cost": cost})
