"""`mahavec serve`, against `mahavec predict` and against bad requests."""

import csv
import io
import select
import signal
import socket
import time
from contextlib import ExitStack

import psutil
import pytest
from PIL import Image
from typer.testing import CliRunner

import mahavec as mv
from mahavec.cli import app
from mahavec.web.guard import MOST_AT_ONCE
from tests.crowds import crowd_of_predictions, form
from tests.running import running
from tests.synthetic import parts, quick, write_folders, write_image


@pytest.fixture(scope="module")
def place(tmp_path_factory, folder):
    root, data = tmp_path_factory.mktemp("serve"), mv.load_images(folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MAHAVEC_CACHE", str(root / "training"))
        model = mv.ImageClassifier("deep", random_state=0).fit(data.images, data.labels)
    mv.save(model, root / "model.safetensors")
    write_folders(root / "new", seed=1)
    return root


@pytest.fixture(scope="module")
def files(place):
    return sorted(place.glob("new/*/*.png"))


@pytest.fixture(scope="module")
def server(place):
    settings = {"MAHAVEC_CACHE": str(place / "cache"), "MAHAVEC_MAX_REQUEST_BYTES": "1000000"}
    with running("serve", place / "model.safetensors", **settings) as server:
        yield server


def predicted(*line):
    result = CliRunner().invoke(app, ["predict", *map(str, line), "-q"], catch_exceptions=False)
    return list(csv.DictReader(io.StringIO(result.stdout)))


def as_text(rows):
    def cell(value):
        if isinstance(value, float):
            return f"{value:.4f}"
        return (
            str(value).lower() if isinstance(value, bool) else "" if value is None else str(value)
        )

    return [{key: cell(value) for key, value in row.items()} for row in rows]


def connection(server, head):
    host, port = server.root.removeprefix("http://").split(":")
    made = socket.create_connection((host, int(port)), timeout=30)
    made.sendall(f"POST /predict HTTP/1.1\r\nHost: {host}\r\n{head}\r\n\r\n".encode())
    return made


def test_it_answers_with_the_fields_of_predict(server, place, files, folder):
    some = [*files[::4], folder / "down" / "06.png"]
    reply = server.post("/predict?top=2&unsure_below=0.9", files=form(some)).json()
    options = ("--top", 2, "--unsure-below", 0.9)
    assert as_text(reply["predictions"]) == predicted(place / "model.safetensors", *some, *options)
    assert reply["predictions"][-1]["trained_on"] is True
    assert "trained the model" in reply["warnings"][0]
    (alone,) = server.post("/predict", data=some[0].read_bytes()).json()["predictions"]
    assert alone["confidence"] == reply["predictions"][0]["confidence"]
    assert not list(place.glob("cache/*"))  # Nothing of the images is kept.


def test_in_python_bytes_and_open_files_give_the_same(place, files):
    model = mv.load(place / "model.safetensors")
    expected = model.predict_proba(files[:2])
    with files[1].open("rb") as file:
        assert (model.predict_proba([files[0].read_bytes(), file]) == expected).all()
        assert model.explain(file).label == model.predict(files[1:2])[0]
    contents, labels = [file.read_bytes() for file in files], [file.parent.name for file in files]
    assert (quick().fit(contents, labels).coef_ == quick().fit(files, labels).coef_).all()


def test_it_describes_itself(server, files):
    assert server.get("/health").json()["classes"] == ["across", "down", "slanted"]
    description = server.get("/openapi.json").json()
    assert set(description["paths"]) == {"/health", "/predict"}
    (row,) = server.post("/predict", data=files[0].read_bytes()).json()["predictions"]
    assert set(description["components"]["schemas"]["Prediction"]["properties"]) == set(row)
    sockets = psutil.Process(server.process.pid).net_connections()
    assert [each.laddr.ip for each in sockets if each.status == "LISTEN"] == ["127.0.0.1"]


def test_a_broken_image_spares_the_others(server, files):
    sent = [*form(files[:1]), ("images", ("<b>cut.png", files[1].read_bytes()[:99]))]
    good, bad = server.post("/predict", files=sent).json()["predictions"]
    assert (good["label"], good["problem"]) == ("across", None)
    assert (bad["image"], bad["label"], "damaged" in bad["problem"]) == ("<b>cut.png", None, True)


def test_bad_requests_get_a_reason_and_the_server_goes_on(server, files):
    Image.new("1", (9000, 9000)).save(bomb := io.BytesIO(), "png")
    image, multipart = files[0].read_bytes(), {"Content-Type": "multipart/form-data; boundary=x"}
    for options, status, reason in [
        ({}, 400, "empty"),
        ({"data": b"no image"}, 422, "damaged or not an image"),
        ({"json": {"image": str(files[0])}}, 422, "not an image"),
        ({"files": {"images": (None, str(files[0]))}}, 400, "must be a file"),
        ({"data": b"nonsense", "headers": multipart}, 400, "files of a form"),
        ({"data": image, "headers": {"Content-Type": "multipart/form-data"}}, 400, "boundary"),
        ({"files": [("images", ("a", b"a"))] * 257}, 400, "256"),
        ({"data": bytes(1_000_001)}, 413, "MAHAVEC_MAX_REQUEST_BYTES"),
        ({"data": iter([bytes(600_000)] * 2)}, 413, "MAHAVEC_MAX_REQUEST_BYTES"),
        ({"data": bomb.getvalue()}, 422, "MAHAVEC_MAX_PIXELS"),
        ({"data": image, "params": {"top": 0}}, 422, "top"),
        ({"data": image, "headers": {"Origin": "http://other.example"}}, 403, "other sites"),
        ({"data": image, "headers": {"Host": "rebound.example"}}, 403, "localhost"),
    ]:
        refusal = server.post("/predict", **options)
        assert (refusal.status_code, reason in str(refusal.json()["detail"])) == (status, True)
    with connection(server, "Content-Length: 999999999999") as claim:
        assert b" 413 " in claim.recv(99)  # It has not waited for the body.
    connection(server, "Content-Length: 99").close()
    assert server.post("/predict", data=image).ok


def admitted(server, head):
    """A request that the server has begun to read. An earlier one may still hold a place."""
    for _ in range(100):
        request = connection(server, f"{head}\r\nExpect: 100-continue")
        if b" 100 " in request.recv(999):
            return request
        request.close()
        time.sleep(0.05)
    pytest.fail("the server admits no further request")


def test_too_many_requests_are_turned_away_and_silent_ones_dropped(server, files):
    with ExitStack() as stack:
        head, address = "Content-Length: 99", ("127.0.0.1", int(server.root.rpartition(":")[2]))
        unfinished, unused = (
            stack.enter_context(socket.create_connection(address, 30)) for _ in "ab"
        )
        unfinished.sendall(b"POST /predict HTTP/1.1\r\nHost: local")
        silent = [stack.enter_context(admitted(server, head)) for _ in range(MOST_AT_ONCE)]
        assert server.get("/health").ok
        refusal = server.post("/predict", data=files[0].read_bytes())
        assert (refusal.status_code, refusal.headers["Retry-After"]) == (503, "1")
        assert "64 requests are waiting" in refusal.json()["detail"]
        assert all(b" 408 " in each.recv(99) for each in [*silent, unfinished])
        assert unused.recv(99) == b""
    assert server.post("/predict", data=files[0].read_bytes()).ok


def test_too_many_large_bodies_are_turned_away(server, files):
    with ExitStack() as stack:
        waiting = [
            stack.enter_context(connection(server, "Content-Length: 999999")) for _ in range(9)
        ]
        for each in waiting:
            each.sendall(bytes(950_000))
        (first, *_), _, _ = select.select(waiting, [], [], 5)
        assert b" 503 " in first.recv(99)
    assert server.post("/predict", data=files[0].read_bytes()).ok


@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 0), (signal.SIGINT, 130)])
def test_accepted_requests_are_answered_when_it_is_stopped(place, files, number, status):
    content = files[0].read_bytes()
    with running("serve", place / "model.safetensors") as server, ExitStack() as stack:
        head = f"Content-Length: {len(content)}"
        accepted = [stack.enter_context(admitted(server, head)) for _ in range(16)]
        assert server.get("/health").ok
        server.process.send_signal(number)
        time.sleep(1.5)  # Any other command has ended by now.
        with pytest.raises(ConnectionRefusedError):
            connection(server, head)
        for each in accepted:
            each.sendall(content)
        assert all(b" 200 " in each.recv(99) for each in accepted)
        assert server.process.wait(30) == status


def test_another_address_needs_a_token(place):
    line = ["serve", str(place / "model.safetensors"), "--host", "0.0.0.0"]
    result = CliRunner().invoke(app, line, catch_exceptions=False)
    assert (result.exit_code, "needs a token" in result.stderr) == (1, True)


def test_a_detector_of_tiles_behind_a_token(tmp_path):
    images, _ = parts(22, 1)
    detector = mv.AnomalyDetector("fast", tile=48, false_alarms=0.1, random_state=0)
    mv.save(detector.fit(images[:21]), model := tmp_path / "m.safetensors")
    files = [write_image(tmp_path / f"{n}.png", images[n]) for n in (21, 22)]
    with running("serve", model, MAHAVEC_TOKEN="secret") as server:
        assert server.post("/predict", files=form(files)).status_code == 401
        server.client.headers["Authorization"] = "Bearer secret"
        rows = server.post("/predict?per=tile", files=form(files)).json()["predictions"]
        assert as_text(rows) == predicted(model, *files, "--per", "tile")
        assert "no classes" in server.post("/predict?top=2", files=form(files)).json()["detail"]


def test_sixteen_clients_get_their_own_answers(server, place, files):
    expected = mv.load(place / "model.safetensors").assess(files)
    crowd_of_predictions(server, files, expected)(seconds=0)
