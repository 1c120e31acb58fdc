"""The labelling page's server: what it refuses, and what it keeps doing."""

import shutil
import signal

import psutil
import pytest
from PIL import Image
from typer.testing import CliRunner

import mahavec as mv
from mahavec.cli import app
from mahavec.labelling.listing import key_of
from tests.crowds import crowd_of_labellers
from tests.running import running
from tests.synthetic import quick, write_unsorted

QUICK = ("--method", "EucFV:words=4")


@pytest.fixture(scope="module")
def place(tmp_path_factory):
    root = tmp_path_factory.mktemp("page")
    write_unsorted(root / "images", 10)
    shutil.copy(root / "images" / "000.png", root / "outside.png")
    (root / "images" / "labels.csv").write_text("image,label\n000.png,a\n../outside.png,b\n")
    return root


@pytest.fixture(scope="module")
def server(place):
    with running("label", place / "images", *QUICK, MAHAVEC_CACHE=str(place / "cache")) as server:
        yield server


def test_it_listens_on_loopback_alone(server):
    sockets = psutil.Process(server.process.pid).net_connections()
    assert [each.laddr.ip for each in sockets if each.status == "LISTEN"] == ["127.0.0.1"]


@pytest.mark.parametrize("token", [None, "", "wrong", "é"])
def test_nothing_but_the_pages_code_is_served_without_the_token(server, token):
    image = f"/images/{server.cards('all')[0]['id']}/small"
    for path in ("/", "/api/summary", image, "/results/1/report", "/nothing"):
        assert server.get(path, params={"token": token}).status_code == 401
    assert server.post("/api/tasks/train", params={"token": token}).status_code == 401
    assert server.get("/static/main.js", params={"token": token}).ok


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.example"},
        {"Host": "127.0.0.1.example"},
        {"Host": "["},
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ],
)
def test_other_sites_are_refused_even_with_the_token(server, headers):
    assert server.get("/api/summary", headers=headers).status_code in (400, 403)
    assert server.post("/api/tasks/train", headers=headers).status_code in (400, 403)


def test_only_the_sets_own_images_are_served(server):
    assert server.get(f"/images/{key_of('000.png')}/large").headers["content-type"] == "image/jpeg"
    for path in (
        f"/images/{key_of('../outside.png')}/large",
        f"/images/{key_of('labels.csv')}/large",
        "/images/..%2Foutside.png/large",
        "/static/..%2Fguard.py",
        "/results/../labels.csv",
        "/results/%2E%2E/labels.csv",
    ):
        assert server.get(path).status_code == 404


def test_bad_requests_change_nothing_and_stop_nothing(server, place):
    content, key = (place / "images" / "labels.csv").read_bytes(), server.cards("all")[1]["id"]
    refusals = [
        server.post("/api/actions", data=b"{", headers={"Content-Type": "application/json"}),
        server.post("/api/actions", data=bytes(3_000_000)),
        server.act(do="explode"),
        server.act(do="label", view="all", images=[{"id": key, "label": "no class"}]),
        server.act(do="skip", images=[{"id": "no image"}]),
        server.act(do="skip", images=[{"id": key, "seen": "another answer"}]),
        server.act(do="add", id="00000000", name="\ud800"),
        server.act(do="add", id=(first := server.classes()["a"]), name="c"),
        server.act(do="remove", id=first, count=1, into="\ud800"),
        server.act(do="remove", id=first, count=1, into=first),
        server.act(do="remove", id=first, count=0),
        *(server.act(do=kind, step=n) for kind in ("undo", "redo") for n in (-1, 0, 1)),
        server.act(do="restore", step=1),
        server.get(f"/images/{key}/large", params={"channel": 7}),
        server.get(f"/images/{key}/tiles/0/1"),
        server.get("/api/summary", params={"tab": "start"}),
        server.post("/api/views/all", json={"only": "some"}),
    ]
    assert all(400 <= each.status_code < 500 and each.json()["detail"] for each in refusals)
    assert (place / "images" / "labels.csv").read_bytes() == content
    assert "two classes" in server.do("train")["task_fault"]
    assert "no model yet" in server.do("predict")["task_fault"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (["images"], "Another 'mahavec label'"),
        (["images", "-o", "labels.xlsx"], "Call them labels.csv"),
        (["images", "-o", "absent/labels.csv"], "there is no folder"),
        (["outside.png"], "is no folder"),
        (["cache"], "no images to label"),
        (["images", "-o", "new.csv", "--method", "depe"], "depe"),
        (["images", "-o", "new.csv", "--method", "deep", "--words", "8"], "--words"),
        (["images", "--port", "PORT"], "Choose another --port"),
    ],
)
def test_a_start_that_cannot_work_is_refused(server, place, monkeypatch, line, message):
    monkeypatch.chdir(place)
    (place / "cache").mkdir(exist_ok=True)
    line = [server.root.rpartition(":")[2] if word == "PORT" else word for word in line]
    result = CliRunner().invoke(app, ["label", *line, "--no-browser"], catch_exceptions=False)
    assert (result.exit_code, message in result.stderr) == (1, True), result.stderr
    assert "The page is at" not in result.output


def test_without_weights_it_uses_fast_and_picks_up_changes_in_the_folder(tmp_path):
    write_unsorted(folder := tmp_path / "images", 5)
    (folder / "cut.png").write_bytes((folder / "000.png").read_bytes()[:99])
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "empty")}
    with running("label", folder, **offline) as server:
        summary = server.studied()
        assert (summary["method"], summary["images"], summary["broken"]) == ("fast", 15, 1)
        assert "fast is used in place of deep" in summary["notices"][0]["text"]
        with Image.open(folder / "001.png") as image:
            image.transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(folder / "cut.png")
        summary = server.wait_for(lambda summary: summary["copies"])
        assert (summary["images"], summary["broken"]) == (16, 0)
        assert [card["name"] for card in server.cards("copies")] == ["001.png", "cut.png"]
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(30) == 130


def test_groups_stay_out_of_the_model_and_evaluate_warns_of_the_table(tmp_path):
    truth = write_unsorted(tmp_path, 20)
    for number, name in enumerate(sorted(truth)):
        truth[(tmp_path / name).rename(tmp_path / f"{number // 3:02}-{name}").name] = truth.pop(
            name
        )
    with running("label", tmp_path, *QUICK, "--group-pattern", r"^\d\d") as server:
        server.studied()
        for _ in range(2):
            server.give(offered := server.cards("teach"), truth, "teach")
        like = server.cards("similar", like=offered[0]["id"])
        assert {truth[card["name"]] for card in like[:5]} == {truth[offered[0]["name"]]}
        assert server.do("train")["model"]["sample"] is None
        assert "needs the random sample" in server.do("report")["task_fault"]
        first, *sample = server.cards("sample")
        server.act(do="skip", images=[first])
        server.give(sample, truth, "sample")
        assert "Train again" in server.do("report")["task_fault"]
        server.do("train")
        server.act(do="rename", id=server.classes()[truth[sample[0]["name"]]], name="renamed")
        model = server.do("train")["model"]
    assert (model["n_images"], model["sample"]["n_images"]) == (24, 11)
    assert "1 image that you skipped" in " ".join(model["warnings"])
    assert "random sample changed" not in " ".join(model["warnings"])
    with running("label", tmp_path, *QUICK, "--group-pattern", r"^\d") as server:
        assert server.studied()["model"] == model
        assert "the paths give another to 60 images" in server.summary()["notices"][1]["text"]

    data = mv.load_images(tmp_path / "labels.csv")
    assert set(data.groups[data.labelled_how == "sample"]).isdisjoint(
        data.groups[data.labelled_how == "offered"]
    )
    warnings = mv.evaluate(data, quick(calibrate=False), folds=2).warnings
    assert any("24 of the 35 labels" in each and "biased" in each for each in warnings)


def test_sixteen_clients_lose_no_label(tmp_path):
    with crowd_of_labellers(tmp_path) as press:
        press(seconds=3)
