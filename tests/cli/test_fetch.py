"""`mahavec fetch` against a server on loopback, with generated archives in the sets' layouts."""

import hashlib
import io
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import mahavec as mv
from mahavec.datasets.public_sets import PUBLIC_SETS


def zipped(members):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return stream.getvalue()


def tarred(names):
    with tarfile.open(fileobj=(stream := io.BytesIO()), mode="w:gz") as archive:
        for name in names:
            member = tarfile.TarInfo(f"101_ObjectCategories/{name}")
            member.size = 5
            archive.addfile(member, io.BytesIO(b"image"))
    return stream.getvalue()


ARCHIVES = {
    "fmd": zipped(
        dict.fromkeys(["image/glass/g_1.jpg", "image/wood/w_1.jpg"], b"image")
        | dict.fromkeys(["mask/wood/w_1.jpg", "image/wood/Thumbs.db", "image/wood/a.m"], b"other")
        | {"image/../escape.jpg": b"other"}
    ),
    "caltech101": zipped(
        {
            "caltech-101/101_ObjectCategories.tar.gz": tarred(
                ["ant/1.jpg", "BACKGROUND_Google/1.jpg", "Faces_easy/1.jpg"]
            ),
            "__MACOSX/caltech-101/._101_ObjectCategories.tar.gz": b"other",
            "caltech-101/Annotations.tar": b"other",
        }
    ),
    "defungi": zipped(
        dict.fromkeys(["H1/H1_1a_1.jpg", "H1/H1_1b_2.jpg", "H2/H2_10a_1.jpg"], b"image")
    ),
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        _, manner, name = self.path.split("/")
        if manner == "missing":
            return self.send_error(404)
        content = ARCHIVES[name]
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write({"whole": content, "cut": content[:99], "altered": content[::-1]}[manner])
        return None

    def log_message(self, *_):
        pass


@pytest.fixture
def serve(monkeypatch, tmp_path):
    """Point a set at the server, with the checksum of its whole archive."""
    server = HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.chdir(tmp_path)

    def point(name, manner="whole"):
        url = f"http://127.0.0.1:{server.server_port}/{manner}/{name}"
        kind = PUBLIC_SETS[name].checksum.partition(":")[0]
        checksum = f"{kind}:{hashlib.new(kind, ARCHIVES[name]).hexdigest()}"
        monkeypatch.setitem(
            PUBLIC_SETS, name, PUBLIC_SETS[name]._replace(url=url, checksum=checksum)
        )
        return url, checksum

    yield point
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize(
    ("name", "source", "labels", "groups", "credit"),
    [
        ("fmd", "fmd", ["glass", "wood"], [0, 1], "Sharan"),
        ("caltech101", "caltech101", ["Faces_easy", "ant"], [0, 1], "Fei-Fei"),
        ("defungi", "defungi/labels.csv", ["H1", "H1", "H2"], ["H1_1", "H1_1", "H2_10"], "Pineda"),
    ],
)
def test_a_set_is_laid_out_and_credited(run, serve, tmp_path, name, source, labels, groups, credit):
    serve(name)
    result = run("fetch", name)
    data = mv.load_images(source)
    assert (data.labels.tolist(), data.groups.tolist()) == (labels, groups)
    assert [path.read_bytes() for path in tmp_path.rglob("*.jpg")] == [b"image"] * len(labels)
    assert [path.name for path in tmp_path.iterdir()] == [name]
    assert credit in result.stdout
    assert f"evaluate {source}" in result.stdout
    assert "Downloading" in result.stderr
    assert "exists already" in run("fetch", name, status=1).stderr


@pytest.mark.parametrize(
    ("manner", "message"),
    [
        ("cut", "Could not download"),
        ("missing", "404"),
        ("altered", "does not match the known hash"),
    ],
)
def test_a_bad_download_leaves_nothing(run, serve, tmp_path, manner, message):
    serve("fmd", manner)
    assert message in run("fetch", "fmd", status=1).stderr
    assert not list(tmp_path.iterdir())


def test_a_mirror_with_its_own_checksum(run, serve):
    serve("fmd", "missing")
    url, checksum = serve("defungi")
    result = run("fetch", "fmd", "--url", url, "--checksum", checksum, status=1)
    assert "no images where this set keeps them" in result.stderr
