"""The whole job in a real browser, against the command as users run it."""

import csv
import os
import resource
from contextlib import closing

import numpy as np
import pytest
import tifffile
from playwright.sync_api import expect

import mahavec as mv
from tests.browsing import labels_of, names, opened, press, settle, table_of, visit
from tests.running import running
from tests.synthetic import ANGLES, stripes, write_image, write_unsorted

QUICK = ("--method", "EucFV:words=4")
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(params=["chromium", pytest.param("firefox", marks=pytest.mark.desktop)])
def any_browser(request, playwright):
    if request.param == "chromium":
        yield request.getfixturevalue("browser")
    elif firefox := os.environ.get("MAHAVEC_FIREFOX"):
        with closing(
            playwright.firefox.launch(channel="moz-firefox", executable_path=firefox)
        ) as own:
            yield own
    else:
        pytest.skip("MAHAVEC_FIREFOX names no Firefox: see CONTRIBUTING.md")


def take_the_studys_batch(page, server):
    server.studied()
    press(page, "r")
    expect(page.locator("h1")).to_have_text("A varied handful")


def label_by_keyboard(page, truth, count):
    for _ in range(count):
        name, classes = page.get_attribute(".has-ring", "title"), names(page, "#classes .give")
        if truth[name] in classes:
            page.keyboard.press(str(classes.index(truth[name]) + 1))
        else:
            page.keyboard.press("n")
            page.keyboard.type(truth[name])
            page.keyboard.press("Enter")
        settle(page)
    expect(page.locator("#saved")).to_have_text("Saved in labels.csv")


def tab_to(page, text):
    for _ in range(60):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.textContent") == text:
            page.keyboard.press("Enter")
            return
    raise AssertionError(f"no key reaches {text}")


def test_from_a_folder_to_a_report_by_keyboard_with_a_kill_halfway(any_browser, tmp_path):
    browser = any_browser
    truth = write_unsorted(folder := tmp_path / "images", 30)
    originals = {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.iterdir()}
    with running("label", folder) as server, opened(browser, server) as page:
        take_the_studys_batch(page, server)
        assert server.summary()["method"] == "deep"
        assert {truth[name] for name in names(page)} == set(ANGLES)
        label_by_keyboard(page, truth, 17)
        expect(page.locator("h1")).to_have_text("The images that would teach most")
        shown, classes = names(page, ".has-label"), names(page, "#classes .give")
        server.process.kill()
        expect(page.locator("#banners")).to_contain_text("lost its connection")
        page.keyboard.press("1")
        expect(page.locator("#banners")).to_contain_text("Not yet confirmed: your last 1 action")
        assert names(page, ".has-label") == shown
    assert [label == truth[name] for name, (label, _) in table_of(folder).items()] == [True] * 17

    write_image(folder / "new.png", stripes(0, np.random.default_rng(5), (48, 64)))
    truth["new.png"] = "across"
    with running("label", folder) as server, opened(browser, server) as page:
        expect(page.locator("#tally")).to_have_text("17 of 91 images labelled")
        assert names(page, "#classes .give") == classes
        size = server.studied()["sample"]["size"]
        page.keyboard.press(".")
        expect(page.locator("h1")).to_have_text("The rest, by predicted class")
        page.keyboard.press("Shift+A")
        expect(page.locator("#tally")).to_have_text("29 of 91 images labelled")
        page.keyboard.press(".")
        expect(page.locator("h1")).to_have_text(f"The random sample: 0 of {size} done")
        assert not any(label in page.inner_text("#content") for label in ANGLES)
        label_by_keyboard(page, truth, size)
        page.keyboard.press(".")
        expect(page.locator("h1")).to_have_text("Your model")
        tab_to(page, "Train and save the model")
        expect(page.locator(".figure")).to_contain_text(f"from {size} random images")
        tab_to(page, "Write the report")
        page.wait_for_selector("text=Open the report")
        tab_to(page, "Predict all images")
        with page.expect_download() as download:
            page.click("text=Download the predictions")
        downloaded = server.client.get(download.value.url).text
        predictions = list(csv.DictReader(downloaded.splitlines()))
        expect(page.locator("#content")).to_contain_text("is one that trained the model")
        with page.expect_popup() as popup:
            page.click("text=Open the report")
        figure, in_the_report = page.inner_text(".figure"), popup.value.inner_text("header")
        methods, on_the_page = popup.value.inner_text("#paper blockquote"), page.inner_text("body")

    table, model = table_of(folder), mv.load(folder / "labels-results/1/model.safetensors")
    assert {how for _, how in table.values()} == {"offered", "accepted", "sample"}
    sample = [name for name, (_, how) in table.items() if how == "sample"]
    hows = [how for _, how in table.values()]
    assert f"{hows.count('offered')} had been offered" in methods
    assert f"{hows.count('accepted')} had a model’s suggestion accepted" in methods
    assert f"beforehand on {len(table) - len(sample)} images" in methods
    assert "shares its specimen with a training image" in on_the_page
    found = mv.score(model, mv.Dataset([folder / n for n in sample], [truth[n] for n in sample]))
    result = found.methods["deep"]
    for share in (result.accuracy, *result.interval):
        assert f"{share:.1%}" in figure
        assert f"{share:.1%}" in in_the_report
    taught = {row["image"] for row in predictions if row["trained_on"] == "true"}
    assert taught == {str(folder / name) for name in table.keys() - sample}
    assert [row["label"] for row in predictions] == [*model.predict(sorted(folder.glob("*.png")))]
    assert {p: (p.read_bytes(), p.stat().st_mtime_ns) for p in originals} == originals


def test_the_mouse_classes_undo_and_text_that_stays_text(browser, tmp_path):
    write_unsorted(tmp_path, 10)
    (tmp_path / "000.png").rename(tmp_path / f"{MARKUP}.png")
    (tmp_path / f"<b>{MARKUP}.tif").write_bytes(b"II*\0")
    with running("label", tmp_path, *QUICK) as server, opened(browser, server, width=1024) as page:
        take_the_studys_batch(page, server)
        cards, batch = page.locator(".card"), names(page)
        cards.nth(1).click()
        cards.nth(4).click(modifiers=["Shift"])
        page.fill("#class-name", MARKUP)
        page.press("#class-name", "Enter")
        expect(page.locator(".has-label")).to_have_count(4)
        assert table_of(tmp_path) == dict.fromkeys(batch[1:5], (MARKUP, "offered"))
        page.fill("#class-name", "other")
        page.press("#class-name", "Enter")
        page.click(".give[title=other]")
        expect(page.locator("#toast")).to_contain_text("Click some images first")
        cards.nth(0).click()
        page.click(".give[title=other]")
        expect(page.locator(".has-label")).to_have_count(5)

        page.click("#select-all")
        page.click("#skip")
        expect(page.locator(".has-label")).to_have_count(0)  # The next batch has come.
        assert set(names(page)).isdisjoint(batch)
        page.click("#undo")
        expect(page.locator("section").first).to_contain_text("Undone")
        assert (sorted(names(page)[:7]), len(table_of(tmp_path))) == (sorted(batch[5:]), 5)

        page.click("[aria-label='Edit other']")
        page.fill("#new-name", MARKUP.upper())
        page.click("#rename button")
        expect(page.locator("#editor-fault")).to_contain_text("already")
        page.fill("#new-name", "=second")
        page.click("#rename button")
        page.click("[aria-label='Edit =second']")
        assert table_of(tmp_path)[batch[0]][0] == "'=second"
        page.click("#merge button")
        page.click("#agree")
        expect(page.locator("#classes .give")).to_have_count(1)
        assert {label for label, _ in table_of(tmp_path).values()} == {MARKUP}
        page.keyboard.press("Control+z")
        expect(page.locator("#classes .give")).to_have_count(2)

        for tab in ("review", "sample", "model", "doubts", "copies", "broken", "history", "all"):
            visit(page, tab)
            assert page.locator("img[src=x], main b").count() == 0
            assert page.evaluate("document.documentElement.scrollWidth") <= 1024
            assert tab != "broken" or f"<b>{MARKUP}.tif" in page.inner_text("table")
        assert f"{MARKUP}.png" in names(page)


def test_accepting_in_a_review_spares_the_corrections(browser, tmp_path):
    truth = write_unsorted(tmp_path, 12)
    rows = [f"{name},{truth[name]}" for name in sorted(truth)[:15]]
    (tmp_path / "labels.csv").write_text("\n".join(["image,label", *rows]))
    with running("label", tmp_path, *QUICK) as server, opened(browser, server) as page:
        server.studied()
        visit(page, "review")
        first, second = names(page)[:2]
        page.keyboard.press("n")
        expect(page.locator("#class-name")).to_have_attribute("placeholder", "Class for 1 image")
        page.keyboard.type("odd")
        page.keyboard.press("Enter")
        expect(page.locator(".has-label")).to_have_count(1)
        page.click(f".card[title='{second}']")
        page.locator("text=Accept those shown").first.click()
        page.wait_for_selector(".has-label >> nth=1")
        assert names(page, "[aria-selected=true]") == [second]
        assert second not in table_of(tmp_path)
        page.keyboard.press("Control+a")
        page.keyboard.press("a")
        server.wait_for(lambda _: second in table_of(tmp_path))
        assert table_of(tmp_path)[first] == ("odd", "chosen")


def test_another_tab_a_spreadsheet_and_a_full_disk_overwrite_nothing(browser, tmp_path):
    write_unsorted(tmp_path, 10)
    (table := tmp_path / "labels.csv").write_text("image,label\n000.png,a\n001.png,b\n")
    with (
        running("label", tmp_path, *QUICK) as server,
        opened(browser, server) as first,
        opened(browser, server) as second,
    ):
        server.studied()
        for page in (first, second):
            visit(page, "all")
            page.click(".card[title='005.png']")
        # This tab sleeps, as a browser makes a hidden one.
        stale = server.summary() | {"cards": {card["id"]: card for card in server.cards("all")}}
        second.route("**/api/summary*", lambda route: route.fulfill(json=stale))
        first.keyboard.press("1")
        expect(first.locator(".has-label")).to_have_count(3)
        second.keyboard.press("2")
        expect(second.locator("#banners")).to_contain_text("Not saved (005.png): Another tab")
        second.unroute("**/api/summary*")
        expect(second.locator(".card[title='005.png']")).to_contain_text("a")
        assert table_of(tmp_path)["005.png"][0] == "a"

        table.write_text(table.read_text().replace("005.png,a", "005.png,edited"))
        expect(first.locator("#banners")).to_contain_text("changed 1 label (005.png)")
        expect(first.locator(".card[title='005.png']")).to_contain_text("edited")

        content, unlimited = table.read_bytes(), resource.RLIM_INFINITY
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (20, unlimited))
        first.keyboard.press("1")
        expect(first.locator("#banners")).to_contain_text("Not saved (006.png): Cannot write")
        assert (table.read_bytes(), len(names(first, ".has-label"))) == (content, 3)
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
        press(first, "ArrowLeft", "1")
        assert labels_of(tmp_path)["006.png"] == "a"


@pytest.mark.parametrize("n_channels", [1, 5])
def test_deep_images_show_well_and_open_large(browser, tmp_path, n_channels):
    rng = np.random.default_rng(0)
    for number in range(8):
        planes = [100 + 60 * stripes(n, rng, (64, 80), noise=0.05) for n in range(n_channels)]
        planes = np.array(planes, np.uint16)
        tifffile.imwrite(tmp_path / f"{number}.tif", planes, metadata={"axes": "CYX"})
    (tmp_path / "labels.csv").write_text("image,label\n0.tif,a\n")
    brightness = """image => {
        const context = new OffscreenCanvas(80, 64).getContext("2d");
        context.drawImage(image, 0, 0);
        return [...context.getImageData(0, 0, 80, 64).data].filter((_, n) => n % 4 == 1);
    }"""
    with running("label", tmp_path, *QUICK) as server, opened(browser, server) as page:
        take_the_studys_batch(page, server)
        page.keyboard.press("Enter")
        expect(page.locator("#viewer-facts")).to_have_text("80 × 64 pixels, uint16")
        expect(page.locator("#large")).to_be_visible()
        assert page.locator("#large").bounding_box()["height"] > 400
        assert np.std(page.eval_on_selector("#large", brightness)) > 25
        assert page.locator("#channels button").count() == (6 if n_channels == 5 else 0)
        name = page.inner_text("#viewer-name")
        page.keyboard.press("1")
        expect(page.locator("#viewer-name")).not_to_have_text(name)
        expect(page.locator(f".has-label[title='{name}']")).to_have_count(1)
