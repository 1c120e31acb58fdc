"""Matsuzawa et al.'s experiment: python -m benchmarks.paper

It resumes from results/scores.csv, and writes Table 1 and Figure 2 into docs/methods.md.
"""

import argparse

import numpy as np
from matplotlib.figure import Figure

import mahavec as mv
from benchmarks import scores
from benchmarks.data_sets import caltech, public_sets

MAIN = ("EucFV", "GMahaFV", "LMahaFV", "PCAFV")
BAGS = ("EucBoVW", "GMahaBoVW", "LMahaBoVW")
COSTLY = ("FCFV", "BDFV")
CLASS_COUNTS = (10, 20, 30, 40, 50)
PAPER_DRAWS = 20
# The paper's Table 1, in the order of BAGS, MAIN and COSTLY; and the range of its Figure 2.
TABLE_1 = {
    "FMD": (42.3, 42.8, 42.8, 48.5, 50.7, 52.5, 50.8, 49.2, 48.8),
    "15 Scenes": (76.8, 75.7, 73.6, 76.8, 78.1, 79.6, 78.5, 76.7, 77.3),
}
FIGURE_2 = (75, 83)
PAIRS = [
    ("GMahaFV", "EucFV"),
    *(("LMahaFV", other) for other in ("EucFV", "GMahaFV", "PCAFV", *COSTLY)),
    ("GMahaFV", "PCAFV"),
    ("GMahaBoVW", "EucBoVW"),
    ("LMahaBoVW", "EucBoVW"),
]


def experiments(full):
    """(set's name, its images, N of top-N, methods, draws)"""
    sets = public_sets()
    for name in TABLE_1:
        yield name, sets[name], 1, MAIN, PAPER_DRAWS
        yield name, sets[name], 1, BAGS + COSTLY, PAPER_DRAWS if full else 5
    for count in CLASS_COUNTS:
        methods = MAIN + COSTLY if full or count == 10 else MAIN
        yield f"Caltech {count}", caltech(count), count // 10, methods, PAPER_DRAWS if full else 3


def classifier(method):
    # Whitening each descriptor for all 256 words would take twelve times as long.
    return mv.ImageClassifier(method, exact=method not in COSTLY, calibrate=False)


def run(full, only, n_jobs):
    """Draw by draw, so that a run cut short has something of everything."""
    planned = [each for each in experiments(full) if each[0].startswith(tuple(only))]
    for draw in range(PAPER_DRAWS):
        for name, data, top_n, methods, draws in planned:
            if draw < draws:
                models = {method: classifier(method) for method in methods}
                scores.complete(name, data, models, draw, top_n, n_jobs=n_jobs)


def on_caltech(found, count):
    """Each method's scores, on the draws that the main four share."""
    own = {method: found[f"Caltech {count}", method] for method in MAIN + COSTLY}
    shared = set.intersection(*(set(own[method]) for method in MAIN))
    return {method: scores.percents(draws, shared & set(draws)) for method, draws in own.items()}


def write_tables(found):
    header, rows = ["method"], [[method] for method in BAGS + MAIN + COSTLY]
    for name, published in TABLE_1.items():
        header += [f"{name}: paper", "ours", "draws"]
        for row, theirs in zip(rows, published, strict=True):
            ours = scores.percents(found[name, row[0]])
            row += [str(theirs), scores.with_margin(ours), str(len(ours))]
    scores.publish("table 1", header, rows)
    rows = [
        [name, f"{a} − {b}", *scores.comparison(found[name, a], found[name, b])]
        for name in TABLE_1
        for a, b in PAIRS
    ]
    scores.publish("pairs", ["set", "pair", "draws", "gain", "p", "corrected p"], rows, 2)
    rows = []
    for count in CLASS_COUNTS:
        drawn = on_caltech(found, count)
        rows.append(
            [str(count), str(len(drawn[MAIN[0]])), *map(scores.with_margin, drawn.values())]
        )
    scores.publish("figure 2", ["classes", "draws", *MAIN, *COSTLY], rows, 0)


def write_figure(found):
    figure = Figure(figsize=(7, 3.8), layout="constrained")
    axes = figure.subplots()
    axes.axhspan(*FIGURE_2, color="0.92", label="the paper's range")
    for method, marker in zip(MAIN + COSTLY, "os^vDP", strict=True):
        drawn = {n: on_caltech(found, n)[method] for n in CLASS_COUNTS}
        means = {count: np.mean(values) for count, values in drawn.items() if len(values)}
        axes.plot(list(means), list(means.values()), marker=marker, label=method)
    axes.set(xlabel="classes of Caltech-101", xticks=CLASS_COUNTS)
    axes.set_ylabel("top-N accuracy in %, N = classes/10")
    figure.legend(loc="outside right upper", frameon=False)
    figure.savefig(scores.PAGE.parent / "pictures" / "figure2.png", dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=[""], help="only sets whose names start so")
    parser.add_argument("--full", action="store_true", help="20 draws of everything")
    parser.add_argument("--no-run", action="store_true", help="only write what is known")
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    if not options.no_run:
        run(options.full, options.sets, options.jobs)
    write_tables(scores.read())
    write_figure(scores.read())


if __name__ == "__main__":
    main()
