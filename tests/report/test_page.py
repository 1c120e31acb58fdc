"""The report in a real browser."""

import re

import numpy as np
import pytest
from typer.testing import CliRunner

import mahavec as mv
from mahavec.cli import app
from tests.synthetic import parts, quick, stripes, textures, write_image

pytestmark = pytest.mark.usefixtures("one_core")
MARKUP = ["<img src=x onerror=alert(1)>", "\"'><b id=injected>&amp;", "{{ 7*7 }} <!-- 菌"]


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
    assert sections == ["methods", "confusion", "mistakes", "suspects", "words", "paper", "repeat"]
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


def test_two_classes_get_the_curve_and_the_table_of_misses(browser, tmp_path):
    images, labels = textures(12, classes=("across", "down"), noise=1.5, shape=(32, 32))
    data = mv.Dataset(images, np.where(labels == "down", "good", MARKUP[0]))
    evaluation = mv.evaluate(data, quick(calibrate=False), folds=3)
    mv.write_report(evaluation, tmp_path / "report.html")
    page, result = opened(browser, tmp_path / "report.html", width=400), evaluation.methods["EucFV"]
    points = page.get_attribute("#roc polyline", "points").replace(",", " ").split()
    across, down = np.array(points, float).reshape(-1, 2).T / 300
    assert np.trapezoid(1 - down, across) == pytest.approx(result.auc, abs=1e-3)
    assert f"misses of {MARKUP[0]}" in page.inner_text("#roc thead")
    own = page.locator("#roc tbody tr").first.locator("td").all_text_contents()
    assert [int(cell.split()[0]) for cell in own[1:]] == [
        result.confusion[0, 1],
        result.confusion[1, 0],
    ]
    assert f"{result.recall_intervals['good'][0]:.1%} to" in page.inner_text("#confusion")


def test_a_detector_s_report_pictures_the_worst_cases(browser, tmp_path):
    detector = mv.AnomalyDetector("fast", random_state=0).fit(parts(20)[0])
    images, _ = parts(8, 4, seed=1)
    data = mv.Dataset(images, ["good"] * 8 + MARKUP[:2] * 2)
    mv.write_report(mv.score(detector, data), tmp_path / "report.html")
    page = opened(browser, tmp_path / "report.html", width=400)
    assert page.inner_text("h1") == "AUROC 1.000"
    captions = page.locator("#worst figcaption").all_text_contents()
    novelty = detector.assess(images).novelty
    expected = [*np.sort(novelty[8:]), *np.sort(novelty[:8])[::-1][:6]]
    assert all(f"novelty {n:.3f}" in text for n, text in zip(expected, captions, strict=True))
    assert page.locator("#worst img").count() == 20
    assert all(typed in page.inner_text("#kinds") for typed in MARKUP[:2])
    assert page.locator("#injected, script, img[src=x]").count() == 0

    mv.write_report(
        mv.score(detector, mv.Dataset(images[:8], ["good"] * 8)), tmp_path / "good.html"
    )
    assert opened(browser, tmp_path / "good.html").inner_text("h1").startswith("false alarms")


def test_the_report_pictures_suspects_copies_and_the_learning_curve(browser, tmp_path):
    images, labels = textures(12, classes=("across", "down"), shape=(48, 48))
    labels = np.where(np.arange(24) == 3, "down", labels)
    data = mv.Dataset([*images, images[0][::-1]], [*labels, "across"])
    evaluation = mv.evaluate(data, quick(), folds=3, learning_curve=True)
    mv.write_report(evaluation, tmp_path / "report.html")
    opened(browser, tmp_path / "report.html", width=400)
    page = opened(browser, tmp_path / "report.html")
    cards = page.locator("#suspects figure")
    assert cards.count() == len(evaluation.methods["EucFV"].suspects) >= 3
    assert cards.first.locator("img").count() == 2
    for words in ("labelled down", "an example of across", "image 3"):
        assert words in cards.first.inner_text()
    assert "flatters the result" in page.inner_text("#suspects")
    assert page.locator("#copies img").count() == 2
    assert "image 24" in page.inner_text("#copies")
    assert page.locator("#learning img").count() == 1
    assert "training images, the accuracy went from" in page.inner_text("#learning")
    assert "Perronnin" in page.inner_text("#paper")
    assert "Top N" not in page.inner_text("main")


def test_a_report_of_deep_does_not_speak_of_sift(tmp_path):
    evaluation = mv.evaluate(mv.Dataset(*textures(4, shape=(56, 56))), "deep", folds=2)
    mv.write_report(evaluation, tmp_path / "report.html")
    text = re.sub(r'src="[^"]*"', "", (tmp_path / "report.html").read_text("utf-8"))
    assert "What the classifier looks at" in text
    assert not re.search("SIFT|word\\b|By deep", text)


def test_the_gallery_has_each_class_with_its_least_sure_first(browser, tmp_path):
    images, _ = textures(6, noise=0.9, shape=(48, 48))
    mv.save(model := quick().fit(images, np.repeat(MARKUP, 6)), tmp_path / "model")
    new = [*textures(5, seed=1, noise=0.9, shape=(48, 48))[0]]
    files = [write_image(tmp_path / f"new/<i>{n:02}.png", image) for n, image in enumerate(new)]
    (tmp_path / "new/broken.png").write_text("no image")
    command = ["predict", tmp_path / "model", tmp_path / "new", "--report", tmp_path / "g.html"]
    assert CliRunner().invoke(app, list(map(str, command))).exit_code == 1
    opened(browser, tmp_path / "g.html", width=400)
    page, found = opened(browser, tmp_path / "g.html"), model.assess(files)
    for number, label in enumerate(sorted(set(found.labels)), 1):
        own = [n for n in np.argsort(found.confidences) if found.labels[n] == label]
        assert page.inner_text(f"#answer-{number} h2").startswith(label)
        names = page.locator(f"#answer-{number} figcaption .note").all_inner_texts()
        assert names == [f"new/<i>{n:02}.png" for n in own]
    assert page.locator("figure img").count() == 15
    assert "broken.png" in page.inner_text("#problems")
    assert page.locator("#injected, script, i, img[src=x]").count() == 0
