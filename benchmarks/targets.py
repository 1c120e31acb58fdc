"""A number, grades and several labels, beside a probe: python -m benchmarks.targets"""

import warnings

import numpy as np

import mahavec as mv
from benchmarks.timing import Results
from tests.shared_data import DATA

METHODS = ("deep", "probe")


def compare(results, work, data, models, name, higher_is_better=True):
    found = mv.evaluate(data, models).methods
    for figure in dict.fromkeys([name, *found["deep"].metrics]):
        ours, theirs = (found[method].metrics.get(figure, [np.nan] * 3) for method in METHODS)
        cells = ["{:.3f} ({:.3f} to {:.3f})".format(*each) for each in (ours, theirs)]
        limit, is_met = "", True
        if figure == name:
            limit, is_met = "better", (ours.value > theirs.value) == higher_is_better
        elif figure == "coverage":
            limit, is_met = "0.85 to 0.95", 0.85 <= ours.value <= 0.95
        results.row(f"{work}: {figure}", cells[0], "probe", cells[1], "", limit, is_met)


if __name__ == "__main__":
    warnings.simplefilter("ignore", mv.MahavecWarning)
    results, screws = Results(), mv.load_images(DATA / "pitting", target="number")
    compare(results, "pitted area", screws, METHODS, "mean_error", higher_is_better=False)
    quarters = np.searchsorted(np.quantile(screws.labels, [0.25, 0.5, 0.75]), screws.labels)
    graders = {method: mv.ImageClassifier(method, order=range(4)) for method in METHODS}
    graded = mv.Dataset(screws.images, quarters, screws.groups)
    compare(results, "its quarter", graded, graders, "kappa")
    compare(results, "sperm", mv.load_images(DATA / "sperm", target="labels"), METHODS, "mean_auc")
    raise SystemExit(bool(results.missed))
