"""How long a user or a program waits: python -m benchmarks.waiting [page] [serve]

The page and `similar` work on 5,000 photographs. The server is timed beside `assess`, which gets
the same bytes in this process.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

import mahavec as mv
from benchmarks.data_sets import subset
from benchmarks.timing import Results
from tests.running import Running, running
from tests.shared_data import DATA

N_IMAGES, N_BATCHES, N_REQUESTS = 5000, 60, 100
SETS = ("fmd", "scene15", "caltech50", "plankton")
THUMBNAILS = """() => {
    const shown = [...document.querySelectorAll('.card img')];
    return shown.length && shown.every((image) => image.naturalWidth);
}"""


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def within(results, work, taken, limit):
    results.row(work, f"{1000 * taken:,.0f} ms", "", "", "", f"≤ {limit:,} ms", taken < limit / 1e3)


def unsorted(folder):
    sets = [mv.load_images(DATA / name) for name in SETS]
    pairs = [pair for data in sets for pair in zip(data.images, data.labels, strict=True)]
    truth = {}
    for number, (image, label) in enumerate(pairs[:N_IMAGES]):
        shutil.copy(image, folder / (name := f"{number}{Path(image).suffix}"))
        truth[name] = str(label)
    return truth


def label_batches(server, truth):
    """The time of each action, until its answer and the next screen's images have come."""
    times, ids = [], server.classes(*truth.values())
    for _ in range(N_BATCHES):
        cards = server.cards("teach")
        start = time.perf_counter()
        server.give(cards, truth, "teach", ids)
        server.cards("teach")
        times.append(time.perf_counter() - start)
    return times


@contextmanager
def labelling(folder):
    """The command in a new interpreter, since its start is part of the wait."""
    line = [sys.executable, "-m", "mahavec", "label", folder, "--no-browser"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Running(process)
        finally:
            process.kill()


def page(results, folder):
    truth = unsorted(folder)
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        start = time.perf_counter()
        with labelling(folder) as server:
            tab.goto(server.address)
            tab.wait_for_function(THUMBNAILS)
            within(results, "from the command to its thumbnails", time.perf_counter() - start, 3000)
            tab.close()
            server.studied(3600)
            results.row("the vectors", f"{time.perf_counter() - start:.0f} s", *[""] * 4, True)
            times = label_batches(server, truth)
            within(results, "a batch, and the next: median", np.median(times), 300)
            within(results, "the same: slowest", max(times), 300)
            like = server.cards("teach")[0]["id"]
            screens = ("review", "sample", "doubts", "copies", "all", "similar")
            slowest = max(seconds(lambda v=v: server.cards(v, like=like)) for v in screens)
            within(results, "the slowest other screen", slowest, 300)
    line = [sys.executable, "-m", "mahavec", "similar", folder / "0.jpg", "--in", folder]
    for work in ("`similar`, first", "`similar`, again"):
        taken = seconds(lambda: subprocess.run(line, check=True, capture_output=True))
        results.row(work, f"{taken:.1f} s", *[""] * 4, True)


def serve(results, folder):
    data = mv.load_images(DATA / "scene15")
    contents = [Path(image).read_bytes() for image in data.images[1::15][:N_REQUESTS]]
    training = subset(data, np.arange(0, len(data), 10))
    for method in ("fast", "deep"):
        model = mv.ImageClassifier(method, random_state=0).fit(training.images, training.labels)
        mv.save(model.set_params(n_jobs=1), path := folder / f"{method}.safetensors")
        with running("serve", path) as server, warnings.catch_warnings(action="ignore"):
            pairs = [
                (
                    seconds(
                        lambda each=each: server.post("/predict", data=each).raise_for_status()
                    ),
                    seconds(lambda each=each, model=model: model.assess([each])),
                )
                for each in contents
            ]
        ours, theirs = 1000 * np.median(pairs, axis=0)
        added = 1000 * np.median([first - second for first, second in pairs])
        times = (f"{ours:.1f} ms", "`assess`", f"{theirs:.1f} ms", f"{added:+.1f} ms")
        results.row(f"`serve`, `{method}`", *times, "< 10 ms", added < 10)


def main():
    results, parts = Results(), {"page": page, "serve": serve}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as cache:
            os.environ["MAHAVEC_CACHE"] = cache
            parts[name](results, Path(folder))
    sys.exit(bool(results.missed))


if __name__ == "__main__":
    main()
