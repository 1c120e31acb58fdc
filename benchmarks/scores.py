"""Each draw's score in one small file, from which runs resume and docs/methods.md is filled in.

Delete a method's rows to have it measured again.
"""

import csv
import re
from collections import defaultdict
from pathlib import Path

import numpy as np
from scipy import stats

import mahavec as mv
from mahavec.evaluation.statistics import paired_test
from mahavec.runtime.text import p_value

SCORES = Path(__file__).parent / "results" / "scores.csv"
PAGE = Path(__file__).parents[1] / "docs" / "methods.md"
_COLUMNS = ("set", "method", "draw", "right", "tested", "trained")


def read():
    """{(set, method): {draw: (right, tested, trained)}}"""
    found = defaultdict(dict)
    if SCORES.exists():
        with SCORES.open(newline="") as file:
            for name, method, *numbers in list(csv.reader(file))[1:]:
                draw, *counts = map(int, numbers)
                found[name, method][draw] = tuple(counts)
    return found


def complete(
    name, data, methods, draw, top_n=1, train_per_class=30, test_per_class=10, n_jobs=None
):
    """Evaluate those of the methods whose score on this draw is not in the file yet."""
    for method, model in methods.items():
        if draw in read()[name, method]:
            continue
        # The draw is the seed, so every method sees the same images whenever it is run.
        found = mv.evaluate(
            data,
            {method: model},
            train_per_class=train_per_class,
            test_per_class=test_per_class,
            repeats=1,
            top_n=top_n,
            near_copies=False,  # The paper does not join them, and that would change the draws.
            cache=False,
            random_state=draw,
            n_jobs=n_jobs,
        )
        ((train, test),) = found.splits
        right = round(found.methods[method].top_n[top_n] * len(test))
        record(name, method, draw, right, len(test), len(train))


def record(name, method, draw, right, tested, trained):
    with SCORES.open("a", newline="") as file:
        header = [] if file.tell() else [_COLUMNS]
        row = [name, method, draw, right, tested, trained]
        csv.writer(file, lineterminator="\n").writerows([*header, row])
    print(f"{name}, draw {draw}, {method}: {right}/{tested}", flush=True)


def percents(draws, only=None):
    return np.array(
        [100 * draws[n][0] / draws[n][1] for n in sorted(draws if only is None else only)]
    )


def margin(values):
    """Half of Student's 95% interval for the mean over draws."""
    return stats.t.isf(0.025, len(values) - 1) * stats.sem(values) if len(values) > 1 else np.nan


def with_margin(values, sign=""):
    if not len(values):
        return "–"
    return f"{values.mean():{sign}.1f}" + (f" ± {margin(values):.1f}" if len(values) > 1 else "")


def comparison(first, second):
    """Cells for the draws that both have: their number, the gain, and the plain and corrected p."""
    if not (shared := first.keys() & second.keys()):
        return ["0", "–", "–", "–"]
    gains = percents(first, shared) - percents(second, shared)
    ratio = np.mean([first[n][1] / first[n][2] for n in shared])
    tests = (paired_test(gains), paired_test(gains, ratio))
    return [str(len(shared)), with_margin(gains, "+"), *(p_value(test.p) for test in tests)]


def publish(marker, header, rows, n_text=1):
    """Print a table, and put it between its markers in the page."""
    aligned = ["---"] * n_text + ["--:"] * (len(header) - n_text)
    table = "".join(f"| {' | '.join(row)} |\n" for row in (header, aligned, *rows))
    print(table)
    pattern = rf"(?<=<!-- {marker} -->\n).*?(?=<!-- end -->)"
    page = re.sub(pattern, f"\n{table}\n", PAGE.read_text("utf-8"), count=1, flags=re.DOTALL)
    PAGE.write_text(page, "utf-8")
