"""The search for shortcuts: python -m benchmarks.shortcuts

How often it finds one that is there, how often one that is not, and what it costs. Each generated
set has 60 images of two classes, which are one texture or photographs that are drawn by lot.
"""

import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from PIL import Image

import mahavec as mv
from benchmarks.data_sets import seven_sets, subset
from mahavec.datasets.origins import path_of
from mahavec.evaluation.shortcuts import shortcuts_in
from mahavec.io.acquisition import acquisition_of
from mahavec.preprocessing.audit import audit_images
from mahavec.preprocessing.preprocessor import Preprocessor
from mahavec.preprocessing.stamps import edges_of
from mahavec.runtime.executor import Executor
from tests.confounded import FACTORS, write_set
from tests.shared_data import DATA

N_SETS, N_OF_A_FACTOR, N_BY_LOT = 100, 10, 4
SIZES = (1, 3, 5)  # Of the groups.


def audit_of(data):
    return audit_images(data, Preprocessor(), Executor.create(), is_trained=True)


def found_in(seed, **options):
    with tempfile.TemporaryDirectory() as folder:
        data = mv.load_images(write_set(Path(folder), seed, **options))
        return [each.shortcut.name for each in shortcuts_in(audit_of(data))]


def rates():
    files = [*mv.load_images(DATA / "fmd").images, *mv.load_images(DATA / "defungi").images]

    def photograph(rng):
        return Image.open(files[rng.integers(len(files))]).convert("RGB").resize((160, 160))

    print("| images a group | sets without a shortcut that get a finding | shortcuts found |")
    print("|--:|--:|--:|")
    for size in SIZES:
        false, missed = 0, []
        for seed in range(N_SETS):
            noise = np.random.default_rng(seed).choice(list(FACTORS), N_BY_LOT, replace=False)
            picture = photograph if seed % 2 else None
            false += bool(found_in(seed, noise=noise.tolist(), size=size, picture=picture))
        for number, (factor, name) in enumerate(FACTORS.items()):
            for seed in range(N_OF_A_FACTOR):
                options = {"size": size, "picture": photograph if seed % 2 else None}
                noise = {"scanner", "day"} - {factor}
                found = found_in(
                    100 * number + seed, shortcut=factor, noise=sorted(noise), **options
                )
                missed += [factor] * (name not in found)
        share = 1 - len(missed) / (len(FACTORS) * N_OF_A_FACTOR)
        print(f"| {size} | {false} of {N_SETS} | {share:.0%} | missed: {missed}", flush=True)


def public_sets():
    cells = {name: mv.load_images(DATA / name / "labels.csv") for name in ("mitoses", "red-cells")}
    for name, data in (seven_sets() | cells).items():
        print(name, [each.shortcut for each in shortcuts_in(audit_of(data))], flush=True)


def cost():
    data = mv.load_images(DATA / "fmd")
    data = subset(data, np.arange(0, len(data), 5))
    audit, sources = audit_of(data), list(map(Preprocessor().open, data.images))
    start = time.perf_counter()
    for image, source in zip(data.images, sources, strict=True):
        acquisition_of(path_of(image)), edges_of(source, None)
    shortcuts_in(audit)
    search = time.perf_counter() - start
    mv.evaluate(data, cache=False)
    whole = time.perf_counter() - start - search
    print(f"The search takes {search:.2f} s of one core, and the evaluation {whole:.1f} s.")


if __name__ == "__main__":
    warnings.simplefilter("ignore", mv.MahavecWarning)
    for part in (rates, public_sets, cost):
        part()
