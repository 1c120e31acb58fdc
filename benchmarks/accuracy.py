"""Accuracy of the encodings and methods: python -m benchmarks.accuracy

30 training images a class, DeFungi split by group, and the same draws for every row of a table.
Each row varies one thing. An interrupted run resumes.
"""

import numpy as np

import mahavec as mv
from benchmarks.data_sets import run_tables


def classifier(method, **settings):
    return mv.ImageClassifier(method, calibrate=False, **settings)


def coarse(encoder, extractor=None):
    """On a grid of step 6 and a small sample: a quarter of the paper's cost."""
    encoder.set_params(max_samples=60_000, max_iter=15)
    return classifier([(extractor or mv.DenseSIFT(6), encoder)])


def fisher(**settings):
    return mv.FisherVector(64, **{"metric": "global"} | settings)


def choices():
    return {
        "bag of words, K = 1,024": coarse(mv.BagOfWords(metric="global")),
        "soft bag of words": coarse(mv.BagOfWords(metric="global", n_neighbors=5)),
        "LLC": coarse(mv.LLC(metric="global")),
        "VLAD, K = 128": coarse(mv.VLAD(128, metric="global")),
        "VLAD, words normalised": coarse(mv.VLAD(128, metric="global", normalize_words=True)),
        "super vector, K = 128": coarse(mv.SuperVector(128, metric="global")),
        "Fisher vector, K = 64": coarse(fisher()),
        "… Euclidean metric": coarse(fisher(metric="euclidean")),
        "… local metric": coarse(fisher(metric="local")),
        "… maximum pooling": coarse(fisher(pooling="max")),
        "… pyramid 1, 2": coarse(fisher(pyramid=(1, 2))),
        "… RootSIFT": coarse(fisher(), mv.DenseSIFT(6, root=True)),
        "… sizes 4 and 8, smoothed, at step 8": coarse(
            fisher(), mv.DenseSIFT(8, (4, 8), smooth=True)
        ),
        "… position appended": coarse(fisher(), mv.DenseSIFT(6, position=True)),
        "… local colour, no SIFT": coarse(fisher(), mv.LocalColor(6)),
    }


def table(methods, sets, test_per_class, repeats):
    protocol = {"train_per_class": 30, "test_per_class": test_per_class, "repeats": repeats}
    results = [mv.evaluate(data, methods, **protocol).methods for data in sets.values()]
    print(f"| | {' | '.join(sets)} | mean | seconds |\n|---{'|--:' * (len(sets) + 2)}|")
    for name in methods:
        row = [result[name] for result in results]
        accuracies = [each.accuracy for each in row]
        cells = " | ".join(f"{100 * value:.1f}" for value in (*accuracies, np.mean(accuracies)))
        seconds = np.mean([each.train_seconds + each.predict_seconds for each in row])
        print(f"| {name} | {cells} | {seconds:.0f} |")
    widths = [np.ptp(each.interval) / 2 for result in results for each in result.values()]
    print(
        f"\n95% intervals: ±{100 * min(widths):.0f} to ±{100 * max(widths):.0f} points\n",
        flush=True,
    )


TABLES = {
    "choices": lambda sets: table(choices(), sets, test_per_class=20, repeats=2),
}

if __name__ == "__main__":
    run_tables(TABLES)
