"""The default against the paper's best method: python -m benchmarks.recipe [accuracy] [time]

It resumes from results/scores.csv, and writes into docs/methods.md.
"""

import time

import numpy as np

import mahavec as mv
from benchmarks import scores
from benchmarks.data_sets import run_tables
from mahavec.evaluation.trials import load_kernels

METHODS = {name: mv.ImageClassifier(name, calibrate=False) for name in ("fast", "LMahaFV")}
DRAWS = 5
# The paper's draws where it has any. DeFungi's few classes and large groups need more test images.
TESTED = {"FMD": 10, "15 Scenes": 10, "Caltech 10": 10, "DeFungi": 40}


def accuracy(sets):
    for draw in range(DRAWS):
        for name, data in zip(TESTED, sets.values(), strict=True):
            scores.complete(name, data, METHODS, draw, test_per_class=TESTED[name])
    found, rows, means = scores.read(), [], []
    for name in TESTED:
        both = [scores.percents(found[name, method], range(DRAWS)) for method in METHODS]
        tests = scores.comparison(*(found[name, method] for method in METHODS))[1:]
        rows.append([name, *map(scores.with_margin, both), *tests])
        means.append(np.mean(both, axis=1))
    ours, theirs = np.mean(means, axis=0)
    rows.append(["mean", f"{ours:.1f}", f"{theirs:.1f}", f"{ours - theirs:+.1f}", "", ""])
    scores.publish("recipe", ["set", *METHODS, "gain", "p", "corrected p"], rows)


def duration(sets):
    """Processor time on one core, from files to predictions."""
    load_kernels()
    rows = []
    for name, data in zip(TESTED, sets.values(), strict=True):
        seconds, protocol = [], {"train_per_class": 30, "test_per_class": 10, "repeats": 1}
        for model in METHODS.values():
            start = time.process_time()
            mv.evaluate(data, model, cache=False, n_jobs=1, **protocol)
            seconds.append(time.process_time() - start)
        rows.append([name, *(f"{each:.0f} s" for each in seconds), f"{np.divide(*seconds):.2f}"])
    scores.publish("recipe time", ["set", *METHODS, "ratio"], rows)


if __name__ == "__main__":
    run_tables({"accuracy": accuracy, "time": duration})
