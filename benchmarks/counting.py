"""Objects: python -m benchmarks.counting [speed] [memory] [page] [intervals]"""

import csv
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.deep import DINO
from tests.plates import CLASSES, coverage, write_field, write_labels
from tests.running import running
from tests.shared_data import DATA
from tests.synthetic import write_unsorted

MASKS = ("--objects", "{stem}_cp_masks.png")
CROP, PER_CLASS, CELLS_A_FIELD = 72, 30, 200


def mahavec(*arguments):
    """The seconds and the most memory, in MB, of one command with an empty cache."""
    with tempfile.TemporaryDirectory() as cache:
        line, start = (
            [sys.executable, "-m", "mahavec", *map(str, arguments), "-q"],
            time.monotonic(),
        )
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        child = subprocess.Popen(line, env=os.environ | {"MAHAVEC_CACHE": cache}, **quiet)
        _, child.returncode, usage = os.wait4(child.pid, 0)
    if child.returncode:
        sys.exit(f"{line} failed")
    return time.monotonic() - start, usage.ru_maxrss / 1024


def write_rows(path, rows):
    with path.open("w", newline="") as file:
        (writer := csv.DictWriter(file, rows[0])).writeheader()
        writer.writerows(rows)
    return path


def features_by_script(rows):
    """What a user would write with transformers: crops, its processor, and the pooled feature."""
    import torch
    import transformers

    processor = transformers.AutoImageProcessor.from_pretrained(DINO)
    network, by_field, found = transformers.AutoModel.from_pretrained(DINO), defaultdict(list), []
    for row in rows:
        by_field[row["image"]].append((int(row["x"]) - CROP // 2, int(row["y"]) - CROP // 2))
    for file, corners in by_field.items():
        field = Image.open(file).convert("RGB")
        crops = [field.crop((x, y, x + CROP, y + CROP)) for x, y in corners]
        with torch.inference_mode():
            found.append(network(**processor(crops, return_tensors="pt")).pooler_output.numpy())
    return np.vstack(found)


def speed(folder):
    """Half of the smears train, with up to 30 cells a class, and the others test, four times over.

    All are counted each time, and the times include the start.
    """
    with (DATA / "smears/objects.csv").open() as file:
        rows = [
            row | {"image": str(DATA / "smears" / row["image"])} for row in csv.DictReader(file)
        ]
    rows.sort(key=lambda row: row["image"])
    start, features = time.monotonic(), features_by_script(rows)
    seconds = {"`count`": [], "the script": [time.monotonic() - start]}
    labels, rng = np.array([row["label"] for row in rows]), np.random.default_rng(0)
    smears = np.unique([row["image"] for row in rows], return_inverse=True)[1]
    halves = [rng.permutation(smears.max() + 1)[smears] % 2 for _ in range(2)]
    points, model, scores = ("--objects", "table"), folder / "model", defaultdict(list)
    for trains in (half == side for half in halves for side in (0, 1)):
        members = [np.flatnonzero(trains & (labels == name)) for name in np.unique(labels)]
        drawn = np.concatenate(
            [rng.permutation(own)[:PER_CLASS] for own in members if len(own) >= 10]
        )
        known = [row if n in drawn else row | {"label": ""} for n, row in enumerate(rows)]
        mahavec("train", write_rows(folder / "cells.csv", known), *points, "-o", model)
        seconds["`count`"].append(
            mahavec("count", model, folder / "cells.csv", *points, "-o", folder / "out")[0]
        )
        with (folder / "out/objects.csv").open() as file:
            ours = np.array([row["label"] for row in csv.DictReader(file)])
        probe = LogisticRegression(max_iter=2000, class_weight="balanced")
        theirs = (
            make_pipeline(StandardScaler(), probe)
            .fit(features[drawn], labels[drawn])
            .predict(features)
        )
        tested = ~trains & np.isin(labels, labels[drawn])
        for name, found in zip(seconds, (ours[tested], theirs[tested]), strict=True):
            scores[name].append(
                [np.mean(found == labels[tested]), balanced_accuracy_score(labels[tested], found)]
            )
    print("| | cells a second | accuracy | balanced |\n|---|--:|--:|--:|")
    for name, spent in seconds.items():
        right, balanced = np.mean(scores[name], axis=0)
        print(
            f"| {name} | {len(rows) / np.mean(spent):.0f} | {right:.1%} | {balanced:.1%} |",
            flush=True,
        )


def write_fields(folder, n_objects):
    """One field, again and again. It gives the labels of the first."""
    classes = [*CLASSES] * (CELLS_A_FIELD // 2)
    write_field(folder / "0.png", np.random.default_rng(0), classes, columns=20)
    for number in range(1, n_objects // CELLS_A_FIELD):
        for ending in (".png", "_cp_masks.png"):
            shutil.copy(folder / f"0{ending}", folder / f"{number}{ending}")
    return {("0.png", n): name for n, name in enumerate(classes[:60], 1)}


def memory(folder):
    """With a quick method, since a network's memory does not depend on the objects."""
    for n_objects in (10_000, 100_000):
        labels = write_fields(fields := folder / str(n_objects), n_objects)
        table = write_labels(folder / "labels.csv", labels, f"{n_objects}/")
        mahavec("train", table, *MASKS, "--method", "EucBoVW:words=8", "-o", folder / "model")
        seconds, megabytes = mahavec(
            "count", folder / "model", fields, *MASKS, "-o", folder / "out"
        )
        print(f"{n_objects:,} objects: {megabytes:.0f} MB, {seconds:.0f} s", flush=True)


def page(folder):
    """A label, and then the next batch, once everything is studied."""
    write_fields(folder / "objects", 100_000)
    write_unsorted(folder / "images", 1667, shape=(32, 32))
    for name, options in (("images", ()), ("objects", MASKS)):
        start = time.monotonic()
        with running("label", folder / name, "--method", "EucBoVW:words=512", *options) as server:
            server.cards("teach")
            opened = time.monotonic() - start
            while not server.summary()["can_suggest"]:
                time.sleep(0.5)
            suggesting = time.monotonic() - start
            while server.summary()["stage"]:
                time.sleep(2)
            server.classes(*CLASSES)
            labels, batches = [], []
            for _ in range(8):
                start = time.monotonic()
                cards = server.cards("teach")
                batches.append(time.monotonic() - start)
                for number, card in enumerate(cards):
                    start = time.monotonic()
                    server.give([card], {card["name"]: CLASSES[number % 2]}, "teach")
                    labels.append(time.monotonic() - start)
            label, batch = (1000 * statistics.median(each) for each in (labels, batches))
            print(
                f"{server.summary()['images']:,} {name}: open after {opened:.0f} s, suggestions "
                f"after {suggesting:.0f} s; a label {label:.0f} ms, a batch {batch:.0f} ms",
                flush=True,
            )


def intervals(_folder):
    print(
        "| wells | their spread at 30% | checked | 2 classes | 3 classes |\n|--:|--:|--:|--:|--:|"
    )
    plates = ([[0.95, 0.05], [0.7, 0.3]], [[0.85, 0.1, 0.05], [0.5, 0.3, 0.2]])
    for n_wells, concentration, n_checked in (
        (3, 50, 200),
        (6, 50, 200),
        (4, 200, 100),
        (4, 30, 1000),
        (12, 100, 200),
        (4, 1e6, 200),
    ):
        held = (coverage(each, n_wells, concentration, n_checked, 500).mean() for each in plates)
        spread = (0.3 * 0.7 / (concentration + 1)) ** 0.5
        print(
            f"| {n_wells} | {spread:.0%} | {n_checked} | {' | '.join(f'{h:.1%}' for h in held)} |"
        )


if __name__ == "__main__":
    PARTS = {each.__name__: each for each in (speed, memory, page, intervals)}
    if not set(sys.argv[1:]) <= set(PARTS):
        sys.exit(f"The parts are: {', '.join(PARTS)}")
    for title in sys.argv[1:] or PARTS:
        with tempfile.TemporaryDirectory() as scratch:
            PARTS[title](Path(scratch))
