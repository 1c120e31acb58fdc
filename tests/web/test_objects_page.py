"""The labelling page on objects, in Chromium."""

import csv
import io

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import mahavec as mv
from mahavec.labelling import object_study
from tests.browsing import Desk, names, press, settle, visit
from tests.plates import CLASSES, write_labels, write_plate

pytestmark = pytest.mark.usefixtures("one_core")
MASKS = "{stem}_cp_masks.png"


@pytest.fixture
def desk(browser, tmp_path):
    desk = Desk(browser, tmp_path / "fields")
    found = write_plate(desk.folder, dict.fromkeys("abc", 0.5), n_wells=6, n_cells=12)
    desk.found, desk.truth = found, {f"{f}, object {n}": label for (f, n), label in found.items()}
    yield desk
    desk.stop()


def label(page, truth, count):
    for _ in range(count):
        page.keyboard.type(f"n{truth[page.get_attribute('.has-ring', 'title')]}\n")
        settle(page)


def yellow_in(desk, source):
    rgb = np.array(
        Image.open(io.BytesIO(desk.server.client.get(f"{desk.server.root}/{source}").content)), int
    )
    return np.argwhere(rgb[..., 0] - rgb[..., 2] > 120) / rgb.shape[:2]


def test_labelling_starts_at_once_and_its_table_trains_a_model(desk, monkeypatch):
    monkeypatch.setattr(object_study, "_FIRST", 60)
    monkeypatch.setattr(object_study, "_A_PART", 40)
    page = desk.start(study=False, objects=MASKS, method="EucBoVW")
    expect(page.locator("#tally")).to_have_text("0 of 216 objects labelled")
    around = yellow_in(desk, page.get_attribute(".has-ring img", "src"))
    assert len(around) > 300
    label(page, desk.truth, 12)
    desk.study()
    state = desk.session.state
    assert (60 <= (state.places >= 0).sum() <= 72, (state.places[state.codes >= 0] >= 0).all()) == (
        True,
        True,
    )
    visit(page, "review")
    early = len(names(page))
    while desk.worker.study_more():
        pass
    assert 0 < early < desk.server.summary()["to_review"] == 10 * 12 - 12
    for card in desk.server.cards("review"):
        classes = {each["id"]: each["name"] for each in desk.server.summary()["classes"]}
        assert classes[card["suggested"]] == desk.truth[card["name"]]
    visit(page, "sample")
    label(page, desk.truth, 12)
    visit(page, "model")
    desk.do(page, "Train and save")
    expect(page.locator(".panel").last).to_contain_text("100.0% of the test")
    desk.do(page, "Write the report")
    desk.do(page, "Predict all images")
    assert desk.session.saved_model.files()["predictions"].read_text().count("\n") == 217
    data = mv.load_images(desk.folder, objects=MASKS)
    assert len(data) == 24
    assert data.labels.tolist() == [desk.found[each.scan.name, each.id] for each in data.images]


def test_an_object_is_shown_in_its_field_and_a_new_mask_is_noticed(desk):
    write_labels(desk.table, {("B02_s1.png", 1): "smooth"})
    page = desk.start("all?search=B02_s1.png, object 9", study=False, objects=MASKS)
    press(page, "1", "ArrowLeft", "i")
    expect(page.locator("#viewer-facts")).to_contain_text("176 × 56 pixels")
    ring = yellow_in(desk, page.get_attribute("#large", "src"))
    assert np.median(ring[:, 1]) == pytest.approx(69 / 176, abs=0.03)
    press(page, "i")
    expect(page.locator("#viewer-facts")).to_contain_text("48 × 48 pixels")
    numbers = np.array(Image.open(mask := desk.folder / "B02_s1_cp_masks.png"))
    Image.fromarray(np.where(numbers, 13 - numbers, 0).astype("u1")).save(mask)
    desk.worker.look_at_folder()
    expect(page.locator("#banners")).to_contain_text("the mask has changed in 2 labelled objects")
    assert desk.server.summary()["n_training"] == 0
    page = desk.start("all?only=replaced", study=False, objects=MASKS)
    press(page, "k", "k")
    expect(page.locator("#banners")).not_to_contain_text("has changed")
    assert len(mv.load_images(desk.table, objects=MASKS)) == 2


def test_a_table_of_points_stays_as_it_is(desk):
    rows = ["B02_s1.png;9;9;smooth", "B02_s1.png;39,5;9;", "B03_s1.png;9;39;"]
    desk.table.write_text(content := "\n".join(["image;X;Y;label", *rows]))
    for n_labelled in (2, 3):
        page = desk.start("all?only=unlabelled", False, objects="table", source=desk.table)
        press(page, "1")
        expect(page.locator("#tally")).to_have_text(f"{n_labelled} of 3 objects labelled")
    data = mv.load_images(desk.folder / "object-labels.csv", objects="table")
    assert [each.centre for each in data.images] == [(9, 9), (39.5, 9), (9, 39)]
    assert desk.table.read_text() == content


def test_the_sample_of_a_count_is_labelled_blind_and_corrects_it(desk, run, tmp_path):
    known = dict(list(desk.found.items())[:48])
    options, out = ["--objects", MASKS, "--quiet"], tmp_path / "out"
    table = write_labels(tmp_path / "t.csv", known, "fields/")
    run("train", table, *options, "--method", "EucBoVW:words=8", "-o", tmp_path / "m")
    run(*(line := ["count", tmp_path / "m", desk.folder, *options, "-o", out]))
    page = desk.start(study=False, objects=MASKS, source=out / "check.csv")
    expect(page.locator("h1")).to_have_text("The random sample: 0 of 168 done")
    assert names(page, "#classes .give") == list(CLASSES)
    label(page, {f"../fields/{name}": own for name, own in desk.truth.items()}, 14)
    assert "corrected by 14 checked objects" in run(*line, "--checked", out / "labels.csv").stdout
    with (out / "counts.csv").open() as file:
        assert {row["n_checked"] for row in csv.DictReader(file)} == {"14"}
