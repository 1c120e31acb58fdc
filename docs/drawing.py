"""The guides' pictures. Each is drawn in the folder where its guide has just been followed.

`names` holds what the guide's Python defined.
"""

import csv
import io
import re
import shutil
import textwrap
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from distributed import Client, LocalCluster, get_task_stream
from matplotlib.figure import Figure
from PIL import Image
from playwright.sync_api import sync_playwright

import mahavec as mv
from mahavec.runtime.graph import runtime
from tests import easel, vlfeat
from tests.examples import ROOT
from tests.running import running
from tests.strokes import PHASES, write_steel

FOLDER = ROOT / "docs" / "pictures"
BLUE = "#2a6fb0"
SHORTEN_PATH = "(line, folder) => { line.textContent = line.textContent.replace(folder, ''); }"


@contextmanager
def browser_at(address, width=1150, height=720):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": width, "height": height})
        page.goto(address)
        yield page


def keep(picture, name):
    picture = picture.convert("RGB")
    picture.thumbnail((1500, 1500), Image.Resampling.LANCZOS)
    picture.save(FOLDER / name, quality=85)


def parts_of_report(sections, height, path="report.html"):
    """Side by side, from the top of each section."""
    with browser_at(Path(path).resolve().as_uri()) as page:
        whole = Image.open(io.BytesIO(page.screenshot(full_page=True))).convert("RGB")
        tops = [int(page.locator(each).bounding_box()["y"]) for each in sections]
    return Image.fromarray(np.hstack([np.asarray(whole)[top : top + height] for top in tops]))


def confusion(names):
    shutil.copy("fungi/confusion-2.svg", FOLDER / "confusion.svg")


def against_truth(names):
    shutil.copy("number/truth.svg", FOLDER / "truth.svg")


def review(names):
    shutil.copy("figures/learning-curve.svg", FOLDER / "learning-curve.svg")
    keep(parts_of_report(["body", "#mistakes"], 1100), "report.jpg")


def comparison(names):
    keep(parts_of_report(["#methods"], 520), "own-steps.jpg")


def counts(names):
    keep(parts_of_report(["#conditions"], 880, "counts/report.html"), "counts.jpg")


def defect(names):
    keep(Image.open("defects/part_12-map.png"), "defect.jpg")


def exported(names):
    image = np.array(Image.open("new/part_12.png"))
    session = runtime().InferenceSession("detector.onnx")
    (heatmap,) = session.run(["heatmap"], {"image": np.atleast_3d(image)})
    figure = Figure((8, 3.4), layout="constrained")
    left, right = figure.subplots(1, 2, subplot_kw={"xticks": [], "yticks": []})
    left.imshow(image, cmap="gray", vmin=0, vmax=255)
    figure.colorbar(right.imshow(heatmap, cmap="magma"), label="novelty")
    left.set_title("image")
    right.set_title("heatmap")
    figure.savefig(drawn := io.BytesIO(), dpi=100)
    keep(Image.open(drawn), "line.jpg")


def painting(names):
    """It paints, and answers the points, by the classes from which the images were generated."""
    truths = write_steel("steel")
    with running("label", "steel", "--paint") as server, browser_at(server.address, 1280) as page:
        easel.name_classes(page, *PHASES)
        for seed, (name, truth) in enumerate(truths.items()):
            page.select_option("[aria-label=Image]", label=name)
            page.wait_for_selector(f"#title:text('{name}')")
            page.wait_for_timeout(500)
            easel.paint_each_class(page, truth, 3, seed)
        easel.mapped(page, server)
        keep(Image.open(io.BytesIO(page.screenshot())), "painting.jpg")
        names = {each["id"]: each["name"] for each in server.summary()["pictures"]}
        ids = server.classes()
        for _ in range(300):
            point = server.summary()["question"]
            code = truths[names[point["image"]]][point["y"], point["x"]]
            server.act(do="answer", label=ids[PHASES[code - 1]], **point).raise_for_status()


def labelling(names):
    """It gives each image that the page asks about the class of its photograph."""
    truth = names["truth"]
    with running("label", "unsorted") as server:
        server.studied()
        server.classes(*truth.values())

        def label(view):
            server.give(server.cards(view), truth, view)

        for _ in range(4):
            label("teach")
        with browser_at(f"{server.address}#review", 1280) as page:
            page.wait_for_selector(".card img")
            page.wait_for_timeout(2000)
            keep(Image.open(io.BytesIO(page.screenshot())), "labelling.jpg")
        while server.cards("sample"):
            label("sample")
        server.do("train")
        server.do("report")
        with browser_at(f"{server.address}#model", 1280, 520) as page:
            page.wait_for_timeout(2000)
            page.get_by_text("They are saved in").evaluate(SHORTEN_PATH, f"{Path.cwd()}/")
            keep(Image.open(io.BytesIO(page.screenshot())), "accuracy.jpg")
    with browser_at(next(Path("unsorted").resolve().rglob("report.html")).as_uri()) as page:
        paragraph = page.locator("#paper blockquote").inner_text()
    guide = ROOT / "docs" / "labelling.md"
    quoted = textwrap.indent(textwrap.fill(paragraph, 108, break_on_hyphens=False), "> ")
    guide.write_text(re.sub(r"(?m)(^> .*\n)+", f"{quoted}\n", guide.read_text("utf-8")), "utf-8")


def matches(names):
    with Path("found.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    shown = [("the example", rows[0]["query"]), *((r["similarity"], r["image"]) for r in rows)]
    figure = Figure((1.3 * len(shown), 1.7), layout="constrained")
    for axes, (title, path) in zip(figure.subplots(1, len(shown)), shown, strict=True):
        axes.imshow(Image.open(path))
        axes.set_title(title)
        axes.set_axis_off()
    figure.savefig(FOLDER / "search.jpg")


def agreement(names):
    values, gmm = names["values"], names["gmm"]
    mixture = (gmm.weights_, gmm.means_, gmm.covariances_)
    ours = names["vl_fisher"](values, *mixture, improved=True)
    theirs = vlfeat.fisher(values, *mixture)
    figure = Figure((4.6, 4.2), layout="constrained")
    axes = figure.subplots()
    axes.plot(theirs, ours, ".", color=BLUE, markersize=3)
    title = f"The largest difference is {np.abs(ours - theirs).max():.0e}"
    axes.set(xlabel="VLFeat's vl_fisher", ylabel="mahavec", title=title)
    figure.savefig(FOLDER / "vlfeat.png")


def two_workers():
    on_loopback = {"host": "127.0.0.1", "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    return LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None, **on_loopback)


def tasks(names):
    data = names["data"]
    with Client(names["scheduler"]), get_task_stream() as stream:
        model = mv.ImageClassifier(random_state=0).fit(data.images, data.labels)
        model.predict(data.images)
    spans = [
        (task["worker"], span["start"], span["stop"])
        for task in stream.data
        for span in task["startstops"]
        if span["action"] == "compute"
    ]
    figure, first = Figure((9, 1.9), layout="constrained"), min(span[1] for span in spans)
    axes = figure.subplots()
    for row, worker in enumerate(sorted({span[0] for span in spans})):
        bars = [(start - first, stop - start) for own, start, stop in spans if own == worker]
        axes.broken_barh(bars, (row - 0.35, 0.7), facecolor=BLUE, edgecolor="white")
    axes.set(xlabel="seconds", yticks=[0, 1], yticklabels=["worker 1", "worker 2"])
    figure.savefig(FOLDER / "cluster.png")
