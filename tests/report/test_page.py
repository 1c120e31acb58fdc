"""The report in a real browser."""

import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import mahavec as mv
from tests.synthetic import quick, stripes, textures, write_image

MARKUP = ["<img src=x onerror=alert(1)>", "\"'><b id=injected>&amp;", "{{ 7*7 }} <!-- 菌"]


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed (Debian: chromium)")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


def opened(browser, path, width=1200):
    """The page, having checked that it is whole, needs nothing else, and fits its window."""
    page, events = browser.new_page(viewport={"width": width, "height": 900}, offline=True), []
    page.on("request", lambda request: events.append(request.url))
    page.on("console", lambda message: events.append(message.text))
    page.on("dialog", lambda dialog: (events.append(dialog.message), dialog.dismiss()))
    page.goto(path.as_uri())
    assert [event for event in events if not event.startswith("data:")] == [path.as_uri()]
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    return page


def test_the_report_tells_the_result_and_users_text_stays_text(browser, tmp_path):
    images, _ = textures(6, noise=1.5, shape=(48, 48))
    for index, image in enumerate([*images, images[0]]):
        write_image(tmp_path / MARKUP[index // 6 % 3] / f"<i>{index}.png", image)
    methods = {"<u>first": quick(), "second": quick("EucBoVW")}
    evaluation = mv.evaluate(tmp_path, methods, folds=3)
    mv.write_report(evaluation, tmp_path / "report.html", command="mahavec <s>")
    opened(browser, tmp_path / "report.html", width=400)
    page = opened(browser, tmp_path / "report.html")

    best = max(evaluation.methods.values(), key=lambda result: result.accuracy)
    header = page.inner_text("header")
    assert all(f"{share:.1%}" in header for share in (best.accuracy, *best.interval))
    assert all(word in header for word in ("copies", "under 10 images", "No groups"))
    sections = page.eval_on_selector_all("section", "all => all.map(section => section.id)")
    assert sections == ["methods", "confusion", "mistakes", "words", "repeat"]
    cells = page.locator("#confusion > .scroll g > text").all_text_contents()
    assert list(map(int, cells)) == best.confusion[best.confusion > 0].tolist()
    n_wrong = best.confusion.sum() - best.confusion.trace()
    assert page.locator("#mistakes img").count() == 2 * min(n_wrong, 12) > 0
    assert page.locator("#words img").count() >= 6
    assert all(text in page.inner_text("#repeat") for text in ("n_words=6", "seed", mv.__version__))

    text = page.inner_text("main")
    assert all(typed in text for typed in (*MARKUP, "<u>first", "<i>", "mahavec <s>"))
    assert page.locator("#injected, script, u, s, img[src=x], figure i").count() == 0


def test_a_hundred_classes_stay_small_and_legible(browser, tmp_path):
    rng, labels = np.random.default_rng(0), np.repeat(np.arange(100), 4)
    images = [stripes(label * np.pi / 100, rng, (64, 64)) for label in labels]
    data = mv.Dataset(images, [f"specimen type {label:03}" for label in labels])
    model = mv.ImageClassifier([(mv.DenseSIFT(8), mv.VLAD(4))], calibrate=False)
    mv.write_report(mv.evaluate(data, model, folds=2), tmp_path / "report.html")
    assert (tmp_path / "report.html").stat().st_size < 1e6
    page = opened(browser, tmp_path / "report.html")
    boxes = page.eval_on_selector_all(
        ".matrix > text[text-anchor=end]",
        "all => all.map(text => text.getBoundingClientRect().toJSON())",
    )
    assert len(boxes) == 100
    assert min(box["height"] for box in boxes) >= 10
    assert np.diff([box["top"] for box in boxes]).min() >= 11
    assert min(box["left"] for box in boxes) >= page.locator(".matrix").bounding_box()["x"]
