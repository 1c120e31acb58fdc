"""Ordinary slips, in Chromium. None may lose or misplace a label, mislead, or stop the work."""

import csv
import io
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from playwright.sync_api import expect

from mahavec.labelling import background
from mahavec.preprocessing.preprocessor import Preprocessor
from tests.browsing import Desk, card, labels_of, names, press, settle, table_of, visit
from tests.synthetic import stripes, write_folders, write_image, write_unsorted

pytestmark = pytest.mark.usefixtures("one_core")
VIEWS, ACTIONS, SELECTED = "**/api/views/**", "**/api/actions*", "[aria-selected=true]"


@pytest.fixture
def desk(browser, tmp_path):
    desk = Desk(browser, tmp_path)
    yield desk
    desk.stop()


def fill(desk, per_class=10, n_labelled=0):
    """The first labelled images are of the classes across, down and slanted, in that order."""
    truth = write_unsorted(desk.folder, per_class)
    if n_labelled:
        desk.write(dict(sorted([*truth.items()][:n_labelled], key=lambda item: item[1])))
    return truth


def banners(page):
    return expect(page.locator("#banners"))


def keys_and_colours(page):
    return page.eval_on_selector_all(
        "#classes .give",
        """all => Object.fromEntries(all.map(each => [each.title,
            [each.firstChild.textContent, each.querySelector('.dot').style.cssText]]))""",
    )


def remove(page, name, into=None):
    page.click(f"[aria-label='Edit {name}']")
    if into:
        page.select_option("#merge-into", into)
    page.click("#merge button" if into else "#remove-class")
    question = page.inner_text("#question-text")
    page.click("#agree")
    expect(page.locator(f"#classes .give[title={name}]")).to_have_count(0)
    return question


def label_the_sample(desk, truth):
    while cards := desk.server.cards("sample"):
        desk.server.give(cards, truth, "sample")


def methods_of_the_report(desk, page):
    desk.do(page, "Write the report")
    return " ".join(desk.session.saved_model.files()["report"].read_text().split())


class TestNoWorkIsLost:
    def test_a_held_undo_undoes_once_and_can_be_redone(self, desk):
        fill(desk, n_labelled=9)
        press(page := desk.start(study=False), *"12312")
        before = table_of(desk.folder)
        page.keyboard.down("Control")
        for _ in range(30):
            page.keyboard.down("z")
        page.keyboard.up("z")
        page.keyboard.up("Control")
        settle(page)
        assert len(labels_of(desk.folder)) == 13
        press(desk.start(study=False), "Control+Shift+Z")
        assert table_of(desk.folder) == before

    def test_the_start_cannot_be_undone(self, desk):
        write_folders(desk.folder)
        page = desk.start("all", study=False)
        before = labels_of(desk.folder)
        press(page, "2", "z", "z")
        expect(page.locator("#toast")).to_contain_text("nothing to undo")
        press(desk.start("all", study=False), "z")
        assert (labels_of(desk.folder), len(before)) == (before, 18)

    def test_undo_is_this_tabs_and_spares_other_tabs_and_the_spreadsheet(self, desk):
        fill(desk, n_labelled=9)
        first, second = desk.start("all?only=unlabelled", False), desk.tab("all?only=unlabelled")
        press(first, "1")
        press(second, "ArrowRight", "2")
        header, *rows = desk.table.read_text().splitlines()
        desk.table.write_text("\n".join([f"{header},notes", *(f"{row},mine" for row in rows)]))
        first.reload()
        first.wait_for_selector(".has-ring")
        press(first, "z")
        assert [labels_of(desk.folder).get(name) for name in ("009.png", "010.png")] == [
            None,
            "down",
        ]
        assert desk.table.read_text().count("mine") == 11

    def test_a_removal_and_a_merge_ask_and_are_undone_after_a_restart(self, desk):
        truth = fill(desk, n_labelled=30)
        page = desk.start(study=False)
        identities = keys_and_colours(page)
        page.click("[aria-label='Edit across']")
        page.click("#remove-class")
        press(page, "Enter", "Escape")  # The question's default is to cancel.
        assert desk.server.summary()["revision"] == 1
        assert remove(page, "across") == "Remove “across” and its 10 labels?"
        assert remove(page, "down", "slanted") == "Merge “down” and its 10 labels into “slanted”?"
        assert keys_and_colours(page) == {"slanted": identities["slanted"]}
        press(page := desk.start(study=False), "z", "z")
        assert (labels_of(desk.folder), keys_and_colours(page)) == (truth, identities)

    @pytest.mark.parametrize("is_stopped", [False, True])
    def test_what_an_old_table_takes_away_is_named_and_comes_back(self, desk, is_stopped):
        fill(desk, n_labelled=9)
        old, page = desk.table.read_bytes(), desk.start("all?only=unlabelled", study=False)
        press(page, "s", "1")
        page.fill("#class-name", "rare")
        page.press("#class-name", "Enter")
        settle(page)
        before = table_of(desk.folder)
        if is_stopped:
            desk.stop()
        desk.table.write_bytes(old)
        page = desk.start(study=False) if is_stopped else page
        for lost in ("1 class (rare)", "1 skip (009.png)", "1 label (010.png)"):
            banners(page).to_contain_text(f"removed {lost}")
        page.click("text=Undo that")
        banners(page).to_be_empty()
        assert (table_of(desk.folder), names(page, "#classes .give")[-1]) == (before, "rare")
        visit(page, "history")
        page.locator("text=Go back to here").last.click()
        page.click("#agree")
        expect(page.locator("#tally")).to_have_text("9 of 30 images labelled")

    def test_her_cells_and_her_separator_stay(self, desk):
        fill(desk)
        rows = ["000.png;a;=LEN(A2)", "001.png;b;- see book", "002.png;;-0,5"]
        desk.table.write_text("\n".join(["image;label;mine", *rows]))
        press(desk.start("all?only=unlabelled", study=False), "1")
        assert desk.table.read_text().splitlines()[1:] == [
            "000.png;a;=LEN(A2);given",
            "001.png;b;- see book;given",
            "002.png;a;-0,5;sample",
        ]

    def test_corrected_predictions_are_kept_and_the_report_can_be_downloaded(self, desk):
        fill(desk, n_labelled=30)
        desk.do(page := desk.start("model"), "Train and save")
        desk.do(page, "Predict all images")
        (first := desk.folder / "labels-results/1/predictions.csv").write_text("corrected")
        desk.do(page, "Predict again")
        assert "had been labelled before the software saw them" in methods_of_the_report(desk, page)
        for kind, name in (("predictions", "predictions-2.csv"), ("report", "report.html")):
            with page.expect_download() as download:
                page.click(f"text=Download the {kind}")
            assert download.value.suggested_filename == name
        assert first.read_text() == "corrected"
        old_report = page.get_attribute("text=Open the report", "href")
        desk.do(page, "Train again")
        page.goto(f"{desk.server.root}/{old_report}")
        expect(page.locator("#paper")).to_be_visible()
        page.goto(f"{desk.server.root}/?token=of-an-earlier-run")
        assert page.inner_text("body").startswith("mahavec cannot show this. The token")


class TestNoWrongLabelIsSaved:
    def test_a_class_keeps_its_key_and_colour_when_the_table_is_sorted_or_edited(self, desk):
        fill(desk, n_labelled=9)
        identities = keys_and_colours(desk.start(study=False))
        desk.stop()
        header, first, *rows = desk.table.read_text().splitlines()
        desk.table.write_text("\n".join([header, f"{first[:7]},new", *rows[::-1]]))
        page = desk.start("all?only=unlabelled", study=False)
        assert keys_and_colours(page).items() > identities.items()
        desk.table.write_text(desk.table.read_text().replace("down", "upright"))
        page.wait_for_selector(".give[title=upright]")
        assert keys_and_colours(page)["upright"] == identities["down"]
        press(page, "3")
        assert labels_of(desk.folder)["009.png"] == "slanted"

    @pytest.mark.parametrize("by_key", [False, True])
    def test_names_typed_one_after_another_are_classes(self, desk, by_key):
        fill(desk)
        page = desk.start(study=False)
        marked = names(page, ".has-ring")
        page.keyboard.press("n") if by_key else page.click("#class-name")
        page.keyboard.type("scratches\npatches\ncrazing\n")
        settle(page)
        assert names(page, "#classes .give") == ["scratches", "patches", "crazing"]
        assert table_of(desk.folder) == dict.fromkeys(marked * by_key, ("scratches", "offered"))

    def test_the_end_of_the_study_moves_nothing(self, desk):
        fill(desk, n_labelled=9)
        page = desk.start(study=False)
        batch, place = names(page), page.locator(".has-ring").bounding_box()
        desk.session.remarks["test"] = ["A banner comes too."]
        desk.study()
        page.wait_for_selector("text=The study is done")
        assert (names(page), page.locator(".has-ring").bounding_box()) == (batch, place)
        press(page, "1")
        assert labels_of(desk.folder)[batch[0]] == "across"
        page.click("text=The study is done")
        expect(page.locator("h1")).not_to_have_text("Make a start")

    def test_a_selection_in_a_review_is_spared_whatever_happens_meanwhile(self, desk):
        fill(desk, 30, n_labelled=18)
        page = desk.start("review")
        sections = [names(page, f"section:nth-of-type({n}) .card") for n in (1, 2, 3)]
        wrong = [sections[0][1], sections[1][2]]
        for name in wrong:
            card(page, name).click()
        page.locator("text=Accept those shown").nth(2).click()
        expect(card(page, sections[2][0])).to_have_count(0)
        assert names(page)[:24] == sections[0] + sections[1]
        press(page, "ArrowRight", "Enter", "1", "Escape", "f")
        page.wait_for_selector("text=set aside for the random sample are left out")
        page.click("#controls >> text=Back")
        expect(page.locator(SELECTED)).to_have_count(2)
        press(page, "r")
        for n in range(page.locator("text=Accept those shown").count()):
            page.locator("text=Accept those shown").nth(n).click()
            settle(page)
        assert sorted(names(page, SELECTED)) == sorted(wrong)
        assert labels_of(desk.folder).keys().isdisjoint(wrong)
        assert labels_of(desk.folder).keys() >= {sections[0][0], sections[1][0], sections[2][0]}

    def test_decisions_under_doubtful_stand_and_the_sample_is_said_to_be_unchecked(self, desk):
        truth = fill(desk, 20, n_labelled=60)
        desk.start(study=False)
        wrong = [n for n in truth if truth[n] == "across" and n not in desk.sample()][:3]
        desk.stop()
        shutil.rmtree(desk.folder / "labels-results")
        desk.write(dict(sorted((truth | dict.fromkeys(wrong, "down")).items(), key=lambda e: e[1])))
        page = desk.start("doubts")
        kept, corrected, accepted = names(page)
        press(page, "k", "3", "Control+a", "a")
        for name in (kept, corrected):  # Even if she selects them herself.
            card(page, name).click()
        press(page, "a")
        found = labels_of(desk.folder)
        assert [found[n] for n in (kept, corrected, accepted)] == ["down", "slanted", "across"]
        press(page, "Escape", "r")
        expect(page.locator(".empty")).to_contain_text("12 labels of the random sample were not")
        page.click("text=Look through the sample")
        expect(page.locator(".has-label")).to_have_count(12)
        assert sorted(names(page)) == sorted(desk.sample())
        press(page, "Control+a", "1")
        expect(page.locator("#question-text")).to_contain_text("of these 12 images")
        press(page, "Escape")
        assert labels_of(desk.folder) == found

    def test_the_viewer_labels_once_and_shows_what_it_would_accept(self, desk):
        truth = fill(desk, 12, n_labelled=18)
        page = desk.start("review")
        first, second, *_ = names(page)
        press(page, "Enter")
        expect(page.locator(".suggestion")).to_contain_text(f"Accept {truth[first]}")
        page.dblclick("#viewer-classes [title=down]")
        settle(page)
        assert (len(found := labels_of(desk.folder)), found[first]) == (19, "down")
        expect(page.locator("#viewer-name")).to_have_text(second)
        press(page, "ArrowLeft")
        colours = "kbd => [getComputedStyle(kbd).color, getComputedStyle(kbd.parentNode).color]"
        assert len(set(page.eval_on_selector("#viewer [aria-pressed=true] kbd", colours))) == 1

    def test_channels_have_names_and_stay_chosen(self, desk):
        planes = np.random.default_rng(0).integers(0, 999, (3, 2, 16, 16), np.uint16)
        for number, each in enumerate(planes):
            metadata = {"axes": "CYX", "Channel": {"Name": ["DAPI", "GFP"]}}
            tifffile.imwrite(desk.folder / f"{number}.ome.tif", each, metadata=metadata)
        press(page := desk.start("all", study=False), "Enter")
        expect(page.locator("#channels button")).to_have_text(["All channels", "DAPI", "GFP"])
        press(page, "c", "c", "ArrowRight")
        page.wait_for_selector("#large[alt='1.ome.tif'][src*='channel=1']")
        expect(page.locator("#channels [aria-pressed=true]")).to_have_text("GFP")

    def test_of_two_classes_that_differ_by_case_the_one_typed_is_given(self, desk):
        fill(desk)
        desk.write({"000.png": "Scratches", "001.png": "scratches"})
        page = desk.start("all?only=unlabelled", study=False)
        banners(page).to_contain_text("“Scratches” and “scratches” differ only by case")
        page.keyboard.type("nscratches\n")
        settle(page)
        assert labels_of(desk.folder)["002.png"] == "scratches"
        remove(page, "Scratches", "scratches")
        banners(page).to_be_empty()

    def test_a_replaced_picture_is_named_and_only_it_is_studied_again(self, desk, monkeypatch):
        truth = fill(desk, n_labelled=30)
        page = desk.start()
        name, copied = [each for each in truth if each not in desk.sample()][:2]
        read, opening = set(), Preprocessor.open
        with monkeypatch.context() as patch:
            patch.setattr(Preprocessor, "open", lambda s, i: read.add(i.name) or opening(s, i))
            write_image(desk.folder / name, stripes(1, np.random.default_rng(7)))
            desk.study()
        assert read == {name}
        os.utime(desk.folder / copied)
        page = desk.start()
        banners(page).to_contain_text(f"has changed in 1 labelled file: {name}")
        assert desk.server.summary()["n_training"] == 21
        page.click("#banners >> text=Show")
        expect(card(page, name)).to_contain_text("picture changed")
        press(page, "k")
        banners(page).to_be_empty()
        assert desk.server.summary()["n_training"] == 22


class TestItSaysNoMoreThanItKnows:
    def test_pasted_predictions_and_later_changes_do_not_count_as_blind(self, desk):
        truth = fill(desk)
        page = desk.start("model")
        desk.server.give(desk.server.cards("teach"), truth, "teach")
        desk.do(page, "Train and save")
        desk.do(page, "Predict all images")
        predicted = desk.session.saved_model.files()["predictions"].read_text()
        with desk.table.open("a") as file:
            for row in csv.DictReader(io.StringIO(predicted)):
                if row["trained_on"] == "false":
                    file.write(f"{Path(row['image']).name},{row['label']},sample\n")
        expect(page.locator("#tally")).to_have_text("30 of 30 images labelled")
        desk.do(page, "Train again")
        expect(page.locator(".panel").last).to_contain_text("It is not known")
        visit(page, "sample")
        expect(page.locator("#subtitle")).to_contain_text(
            "8 labels of it came from another program"
        )
        assert not names(page, ".has-label")
        first = desk.sample()[0]
        label_the_sample(desk, truth | {first: min({*truth.values()} - {truth[first]})})
        visit(page, "model")
        desk.do(page, "Train again")
        expect(page.locator(".panel").last).to_contain_text("87.5%")
        desk.server.give(desk.server.cards("all", search=first), truth, "all")
        desk.do(page, "Train again")
        expect(page.locator(".panel").last).to_contain_text("1 label of the random sample changed")
        expect(page.locator(".panel").last).to_contain_text("87.5%")
        assert table_of(desk.folder)[first] == (truth[first], "revised")
        assert "were labelled with no suggestion in view." in methods_of_the_report(desk, page)

    def test_a_label_given_beside_its_copies_is_asked_for_again(self, desk):
        fill(desk, n_labelled=9)
        desk.start(study=False)
        name = max(desk.sample())
        shutil.copy(desk.folder / name, desk.folder / "000.png")
        page = desk.start("copies")
        card(page, name).click()
        press(page, "1")
        visit(page, "sample")
        assert (name in names(page), table_of(desk.folder)[name][1]) == (True, "revised")

    def test_six_groups_get_the_reason_before_the_work_and_no_figure(self, desk):
        fill(desk, 20)
        page = desk.start(study=False, pattern=r"^\d\d")
        banners(page).to_contain_text("cannot measure an accuracy from 6 groups")
        visit(page, "sample")
        expect(page.locator(".empty")).to_contain_text("run 'mahavec evaluate'")

    def test_an_interval_that_says_nothing_is_not_large_and_green(self, desk):
        truth = fill(desk)
        page = desk.start("model")
        desk.server.give(desk.server.cards("teach"), truth, "teach")
        desk.server.give(desk.server.cards("sample")[:2], truth, "sample")
        desk.do(page, "Train and save")
        expect(page.locator(".verdict")).to_contain_text("anything from 15.8% to 100.0%")
        assert not page.locator(".figure").count()

    def test_another_method_and_a_lack_of_calibration_are_said(self, desk):
        truth = fill(desk, 4)
        desk.write({name: label for label, name in {v: k for k, v in truth.items()}.items()})
        desk.do(page := desk.start("model"), "Train and save")
        expect(page.locator(".panel").last).to_contain_text("not calibrated")
        page = desk.start("model", study=False, method="EucBoVW")
        expect(page.locator(".panel").first).to_contain_text("trained with the method EucFV")

    def test_a_shortcut_is_named_and_its_telling_images_are_not_doubted(self, desk):
        truth = write_unsorted(desk.folder, 20, classes=("across", "down"))
        rows = [f"{n},{'ab'[(kind == 'down') ^ (n < '004')]},{kind}" for n, kind in truth.items()]
        desk.table.write_text("\n".join(["image,label,microscope", *rows]))
        page = desk.start("model")
        banners(page).to_contain_text("the microscope alone tells the class")
        assert desk.server.summary()["doubts"] == 0
        desk.do(page, "Train and save")
        expect(page.locator(".panel").last).to_contain_text("The microscope alone gives 90%")
        assert "The microscope alone gives 90%" in methods_of_the_report(desk, page)

    def test_the_next_page_passes_over_nothing(self, desk):
        truth = fill(desk, 50, n_labelled=9)
        page = desk.start("all?only=unlabelled", study=False)
        seen = names(page)
        press(page, "Control+a", "1")
        for text in ("61 to 120 of 141", "121 to 141 of 141"):
            page.click("#pager >> text=Next")
            expect(page.locator("#pager")).to_contain_text(text)
            seen += names(page)
        assert seen == sorted(truth)[9:]
        page.click("#pager >> text=Previous")
        expect(card(page, seen[60])).to_be_visible()

    def test_a_class_that_is_finished_says_how_many_are_left_in_others(self, desk):
        fill(desk, 30, n_labelled=18)
        page = desk.start("review")
        page.locator("text=Show more").first.click()
        page.wait_for_selector("text=All classes")
        while names(page):  # What is accepted may bring a few more.
            page.click("text=Accept those shown")
            settle(page)
        expect(page.locator(".empty")).to_contain_text("No more images look like across")
        left = desk.server.summary()["to_review"]
        assert (left > 12, f"{left} are left" in page.inner_text(".empty")) == (True, True)

    def test_banners_follow_the_state(self, desk, monkeypatch):
        fill(desk, n_labelled=9)
        page, sound = desk.start(study=False), desk.table.read_text()
        for _ in range(2):
            desk.table.write_text(f"{sound}gone.png,down\n")
            banners(page).to_contain_text("the folder lacks: gone.png")
            page.locator("text=Dismiss").last.click()
            banners(page).not_to_contain_text("the folder lacks")
            desk.table.write_text(sound)
            banners(page).to_contain_text("removed 1 label (gone.png)")
        desk.table.write_text(f'{sound}"open\n')
        banners(page).to_contain_text("cannot be read")
        desk.table.write_text(sound)
        banners(page).not_to_contain_text("cannot be read")
        with monkeypatch.context() as patch:
            patch.setattr(background, "index_of", lambda *_: os.stat("absent"))  # noqa: PTH116
            desk.study()
        banners(page).to_contain_text("cannot suggest")
        desk.study()
        banners(page).not_to_contain_text("cannot suggest")


class TestItIsNeverStuck:
    def test_the_keyboard_returns_to_the_images(self, desk):
        fill(desk, 20, n_labelled=18)
        press(page := desk.start(), *"1" * 11)
        page.keyboard.type("nlast\n")
        settle(page)
        press(page, "2")
        assert len(labels_of(desk.folder)) == 18 + 13
        visit(page, "review")
        page.focus("[aria-label=Order]")
        page.select_option("[aria-label=Order]", "Least sure first")
        page.wait_for_selector("[selected]:text('Least sure')", state="attached")
        press(page, "2")
        assert len(labels_of(desk.folder)) == 18 + 14

    def test_after_a_refusal_enlarge_works_and_a_deleted_image_is_passed(self, desk):
        fill(desk, n_labelled=9)
        page = desk.start(study=False)
        first, second, third, *_ = names(page)
        page.route(
            ACTIONS, lambda route: route.fulfill(status=507, json={"detail": "full."}), times=1
        )
        press(page, "1", "1")
        banners(page).to_contain_text(f"Not saved ({first}): full.")
        press(page, "Enter")
        expect(page.locator("#large")).to_be_visible()
        (desk.folder / third).unlink()
        desk.study()
        expect(card(page, third)).to_contain_text("no longer there")
        press(page, "Escape", "s")
        assert names(page, ".has-ring") == names(page)[3:4]
        card(page, first).click()
        press(page, "1")
        banners(page).to_be_empty()
        assert labels_of(desk.folder).keys() > {first, second}

    def test_a_failed_request_and_a_lost_reply_mend_themselves(self, desk):
        fill(desk, n_labelled=9)
        page = desk.start(study=False)
        page.route(VIEWS, lambda route: route.fulfill(status=500))
        page.keyboard.press("r")
        banners(page).to_contain_text("could not be loaded")
        page.unroute(VIEWS)
        banners(page).to_be_empty()
        page.route(ACTIONS, lambda route: (route.fetch(), route.abort()), times=1)
        press(page, "1")
        expect(page.locator(".has-label")).to_have_count(1)
        assert (page.inner_text("#banners"), desk.server.summary()["revision"]) == ("", 2)

    def test_keys_during_a_load_wait_or_are_refused_aloud(self, desk):
        fill(desk, 20, n_labelled=9)
        page, held = desk.start(study=False), []
        page.route(VIEWS, lambda route: held.append(route), times=1)
        press(page, "Control+a")
        page.keyboard.press("1")
        page.wait_for_selector("#scroller[inert]")
        page.keyboard.press("ArrowRight")
        page.keyboard.press("2")
        expect(page.locator("#toast")).to_contain_text("not yet in view")
        held[0].continue_()
        settle(page)
        assert (names(page, ".has-ring"), len(labels_of(desk.folder))) == (names(page)[1:2], 21)

    def test_an_image_is_found_by_name_and_back_finds_the_place(self, desk):
        fill(desk, 30)
        page = desk.start("all")
        page.click("#pager >> text=Next")
        name = max({"087.png", "088.png", "089.png"} - set(desk.sample()))
        card(page, name).click()
        press(page, " ")
        top = page.eval_on_selector("#scroller", "each => each.scrollTop")
        page.keyboard.press("f")
        page.click("#controls >> text=Back")
        expect(page.locator("#pager")).to_contain_text("61 to 90 of 90")
        assert names(page, ".has-ring") == [name]
        assert page.eval_on_selector("#scroller", "each => each.scrollTop") == top > 0
        page.keyboard.type(f"/{desk.folder / '042.png'}\n")
        expect(page.locator("h1")).to_contain_text("1 image called")
        assert names(page) == ["042.png"]

    def test_the_viewer_reaches_a_large_images_real_pixels(self, desk):
        pixels = np.zeros((3000, 4000), np.uint8)
        pixels[:, ::2] = 255  # Any reduction turns these lines grey.
        Image.fromarray(pixels).save(desk.folder / "large.png")
        press(page := desk.start("all", study=False), "Enter")
        page.click("#large")
        page.wait_for_function(
            "() => { const all = [...document.querySelectorAll('.tile')];"
            "return all.length && all.every(each => each.naturalWidth); }"
        )
        shot = Image.open(io.BytesIO(page.locator("#stage-light").screenshot())).convert("L")
        assert np.abs(np.diff(np.array(shot, int)[50, 50:450])).min() == 255
