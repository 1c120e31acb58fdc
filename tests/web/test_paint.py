"""Painting: the files and their history through the server, and the page in a real browser."""

import json
from contextlib import contextmanager

import numpy as np
import pytest
import shapely
from PIL import Image
from playwright.sync_api import expect

import mahavec as mv
from mahavec.datasets.loading import DataOptions
from mahavec.datasets.marks import read_marks
from mahavec.labelling.listing import key_of
from mahavec.mapping.checked_points import read_points
from mahavec.painting.background import PaintWorker
from mahavec.painting.random_points import next_question
from mahavec.painting.session import open_painting
from mahavec.preprocessing.preprocessor import Preprocessor
from mahavec.web.listening import BackgroundServer, address_of, listen
from mahavec.web.paint_page import paint_app
from tests import easel
from tests.browsing import opened, visit
from tests.mosaics import write_geojson
from tests.running import Running, running
from tests.strokes import alloy, painted

SHAPE = (200, 300)
A = key_of("a.png")


@pytest.fixture
def steel(tmp_path):
    (folder := tmp_path / "steel").mkdir()
    for seed, name in enumerate("ab"):
        Image.fromarray(alloy(seed, SHAPE)[0]).save(folder / f"{name}.png")
    return folder


@contextmanager
def serving(folder, **settings):
    """In this process, with the images studied."""
    with (
        open_painting(folder, None, DataOptions(), Preprocessor()) as session,
        listen("127.0.0.1", 0) as listener,
    ):
        thread = BackgroundServer(paint_app(session, "127.0.0.1", "secret"), listener)
        server = Running(None, address=f"{address_of(listener)}/?token=secret")
        server.worker = PaintWorker(session, mv.PixelClassifier("fast", random_state=0, **settings))
        server.worker.study()
        try:
            with server.client:
                yield server
        finally:
            thread.finish()
            thread.join()


def paint(server, name, *path, radius=2):
    label = name and server.classes(name)[name]
    server.act(do="paint", image=A, label=label, path=path, radius=radius).raise_for_status()
    return server.summary()["revision"] - 1


def on_disk(folder, *points):
    """The class at each point of a.png, as a training would read it."""
    outlines = read_marks(folder / "strokes/a.png.geojson", with_strokes=True).outlines
    return [
        " ".join(o.label for o in outlines if o.polygon.contains(shapely.Point(p))) for p in points
    ]


def test_a_later_stroke_covers_or_erases_and_any_of_them_can_be_undone_after_a_restart(steel):
    places = [(20, 50), (50, 50), (80, 50), (50, 20)]
    with serving(steel) as server:
        paint(server, "ferrite", (10, 50), (90, 50))
        second = paint(server, "=pores", (50, 10), (50, 90))
        paint(server, "", (80, 50), radius=5)
        assert on_disk(steel, *places) == ["ferrite", "=pores", "", "=pores"]
    with serving(steel) as server:
        assert not server.summary()["notices"]
        server.act(do="undo", step=second).raise_for_status()
        assert on_disk(steel, *places) == ["ferrite", "ferrite", "", ""]
        server.act(do="restore", step=second).raise_for_status()
        assert on_disk(steel, *places) == ["ferrite", "=pores", "ferrite", "=pores"]
        ids = server.classes()
        assert server.act(do="remove", id=ids["=pores"], count=7).status_code == 409
        server.act(do="remove", id=ids["=pores"], count=1, into=ids["ferrite"]).raise_for_status()
        server.act(do="rename", id=ids["ferrite"], name="α").raise_for_status()
        assert on_disk(steel, *places) == ["α"] * 4


def test_another_programs_edit_is_taken_and_can_be_undone_and_a_damaged_file_is_never_overwritten(
    steel,
):
    file = steel / "strokes/a.png.geojson"
    with serving(steel) as server:
        paint(server, "ferrite", (10, 50), (90, 50))
    write_geojson(file, [("slag", shapely.box(0, 0, 30, 30))])
    with serving(steel) as server:
        (notice,) = server.summary()["notices"]
        paint(server, "ferrite", (100, 100))
        assert on_disk(steel, (20, 50), (10, 10), (100, 100)) == ["", "slag", "ferrite"]
        server.act(do="undo", step=notice["step"]).raise_for_status()
        assert on_disk(steel, (20, 50), (10, 10), (100, 100)) == ["ferrite", "", "ferrite"]
        file.write_text(cut := file.read_text()[:200])
        assert "cut short" in server.summary()["table_fault"]
        refused = server.act(do="paint", image=A, label="", path=[(1, 1)], radius=500)
        assert (refused.status_code, file.read_text()) == (409, cut)
        file.unlink()
        server.act(do="undo", step=server.summary()["notices"][-1]["step"]).raise_for_status()
        assert on_disk(steel, (20, 50)) == ["ferrite"]


def test_a_stroke_that_cannot_be_written_is_refused_and_stays_in_the_page_for_another_try(
    steel, browser, monkeypatch
):
    with serving(steel) as server, opened(browser, server) as page:
        easel.name_classes(page, "ferrite")
        with monkeypatch.context() as patch:
            patch.setattr("mahavec.runtime.files.put_in_place", lambda *_: open("/dev/null/x"))  # noqa: PTH123, SIM115
            easel.drag(page, [(10, 50), (90, 50)])
            expect(page.locator(".banner.fault")).to_contain_text("Not saved")
        assert server.summary()["classes"][0]["count"] == 0
        page.click("text=Save the strokes again")
        expect(page.locator("#classes small")).to_have_text("1")
        assert on_disk(steel, (50, 50)) == ["ferrite"]


def test_the_live_map_is_the_trained_models_and_starts_from_another_programs_marks(steel):
    image, truth = alloy(0, SHAPE)
    Image.fromarray(marks := painted(truth, 0)).save(steel / "a_labels.png")
    (expected,) = (
        mv.PixelClassifier("fast", tile=112, random_state=0)
        .fit([image], [marks])
        .predict([steel / "b.png"])
    )
    with serving(steel, tile=112) as server:
        pieces = [server.get(f"/api/map/{key_of('b.png')}/0/{column}").content for column in (0, 1)]
        assert server.get(f"/api/map/{A}/5/0").status_code == 400
        assert [each["name"] for each in server.summary()["pictures"]] == ["a.png", "b.png"]
    found = np.hstack(
        [np.frombuffer(each, np.uint8).reshape(256, 256, 2)[..., 0] for each in pieces]
    )
    np.testing.assert_array_equal(found[:200, :300], expected)


def test_the_points_lie_evenly_over_images_of_any_size_and_a_new_image_catches_up():
    shapes, answered = {"small": (100, 100), "large": (100, 300)}, {}
    for count in range(600):
        shapes |= {"late": (100, 100)} if count == 400 else {}
        name, x, y = next_question(shapes, answered, {"late": 2})
        answered.setdefault(name, []).append((x, y, "a"))
    np.testing.assert_allclose([len(answered[name]) for name in shapes], [100, 300, 200], atol=1)
    columns = [x for x, _, _ in answered["large"]]
    assert len(set(answered["large"])) >= 299
    assert np.bincount(np.array(columns) // 100).min() > 75


def test_what_another_program_put_into_the_points_is_kept(steel):
    (steel / "strokes").mkdir()
    theirs = "image,x,y,label,comment\n../a.png,1,2,'+ve,look\n../b.png,3,4,'-ve,\n"
    (points := steel / "strokes/points.csv").write_text(theirs)
    with serving(steel / "a.png") as server:
        classes = {each["name"]: each["id"] for each in server.summary()["classes"]}
        assert list(classes) == ["+ve", "-ve"]
        for _ in range(2):
            question = server.summary()["question"]
            server.act(do="answer", **question, label=classes["+ve"]).raise_for_status()
    found = {file.name: [p.label for p in own] for file, own in read_points(points).items()}
    assert found == {"a.png": ["+ve"] * 3, "b.png": ["-ve"]}
    assert [file.read_text() for file in points.parent.glob("points-kept*")] == [theirs]


def test_from_no_marks_to_checked_areas_in_the_page(steel, browser, run, tmp_path):
    truths = {f"{name}.png": alloy(seed, SHAPE)[1] for seed, name in enumerate("ab")}
    (steel / "broken.png").write_bytes(b"no picture")
    with (
        running("label", steel, "--paint", "--method", "fast") as server,
        opened(browser, server) as page,
    ):
        easel.name_classes(page, "ferrite", "pearlite", "<b>pores</b>")
        easel.paint_each_class(page, truths["a.png"])
        easel.mapped(page, server)
        expect(page.locator(".banner")).to_contain_text("broken.png")
        tinted = page.locator("#canvas").screenshot()
        page.click("text=Image only")
        page.wait_for_timeout(100)
        assert page.locator("#canvas").screenshot() != tinted

        # Zoomed and moved, a stroke still lands where the hand is.
        page.keyboard.press("+")
        easel.drag(page, [(150, 100), (170, 110)], button="right")
        centre, *_ = easel.view_of(page)
        np.testing.assert_allclose(centre, (130, 90), atol=1)
        before = on_disk(steel, (130, 80))
        page.keyboard.press("3")
        easel.drag(page, [(120, 80), (140, 80)])
        easel.saved(page)
        assert on_disk(steel, (130, 80)) == ["<b>pores</b>"]
        page.keyboard.press("e")
        easel.drag(page, [(130, 80)])
        easel.saved(page)
        assert on_disk(steel, (130, 80), (122, 80)) == ["", "<b>pores</b>"]
        for _ in range(2):
            page.keyboard.press("z")
            easel.saved(page)
        assert on_disk(steel, (130, 80)) == before

        visit(page, "points")
        asked = []
        page.on("request", lambda request: asked.append(request.url))
        easel.answer_points(page, server, truths, 22)
        assert not [url for url in asked if "api/map" in url or "api/strokes" in url]
        visit(page, "areas")
        page.click("text=Map and measure")
        expect(page.locator(".figure").first).to_contain_text("pores</b>")
        expect(page.locator(".panel")).to_contain_text("22 checked points")
        shown = page.locator(".figure").all_inner_texts()

    # The commands find the strokes and the points, and come to the same.
    (steel / "broken.png").unlink()
    run("train", steel, "--pixels", "--method", "fast", "-o", model := tmp_path / "m.safetensors")
    together = run("map", model, steel, "-o", tmp_path / "maps").stdout.splitlines()[0]
    assert together.startswith("Over 2 scans, ")
    assert all(each.partition(" ")[2] in together for each in shown)
    features = json.loads((steel / "strokes/a.png.geojson").read_text())["features"]
    assert {each["properties"]["objectType"] for each in features} == {"annotation"}


def test_marks_are_not_used_on_an_image_that_has_another_size_by_now(steel, run):
    with serving(steel) as server:
        paint(server, "ferrite", (10, 50), (90, 50))
        paint(server, "pearlite", (10, 150), (90, 150))
    (points := steel / "strokes/points.csv").write_text("image,x,y,label\n../b.png,5,5,ferrite\n")
    run("train", steel, "--pixels", "--method", "fast", "-o", model := steel.parent / "model")
    strokes = (steel / "strokes/a.png.geojson").read_bytes()
    for name in "ab":
        with Image.open(steel / f"{name}.png") as image:
            image.resize((600, 400)).save(steel / f"{name}.png")
    for line in (
        ("train", steel, "--pixels", "--method", "fast", "-o", steel.parent / "other"),
        ("inspect", steel, "--annotations", "strokes/{name}.geojson"),
        ("map", model, steel / "b.png", "-o", steel.parent / "map"),
    ):
        assert "is 600×400, and was 300×200" in run(*line, status=1).stderr
    with serving(steel) as server:
        assert not server.worker.session.shapes
        assert json.dumps(server.summary()).count("An image is left out") == 2
        assert server.act(do="paint", image=A, label="", path=[(9, 9)], radius=9).status_code == 409
    assert (steel / "strokes/a.png.geojson").read_bytes() == strokes
    points.unlink()
    with serving(steel) as server:
        assert server.worker.session.shapes == {"b.png": (400, 600)}


def test_the_strokes_of_a_renamed_image_are_named(steel):
    with serving(steel) as server:
        paint(server, "ferrite", (10, 50), (90, 50))
    (steel / "a.png").rename(steel / "c.png")
    with pytest.warns(mv.MahavecWarning, match="a.png.geojson are not used"), serving(steel):
        pass
