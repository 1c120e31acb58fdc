"""A real `distributed` cluster of two processes on loopback."""

import os
import pickle
import socket
import subprocess
import sys
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import mahavec as mv
from mahavec.runtime import cluster as spreading
from tests import synthetic
from tests.networks import small_cnn
from tests.spying import locally
from tests.synthetic import quick, textures


def logging_branches(log, action=lambda: None):
    """Branches that write a line for each image described, and for each time that they arrive."""

    def note(event):
        with log.open("a") as file:
            file.write(f"{event} {os.getpid()}\n")

    class Sift(mv.DenseSIFT):
        def describe(self, pixels):
            note("image")
            action()
            return super().describe(pixels)

    class Fisher(mv.FisherVector):
        def __reduce__(self):
            return arrive, (vars(self),)

        def __copy__(self):
            return self

    def arrive(state):
        note("codebook")
        vars(encoder := mv.FisherVector()).update(state)
        return encoder

    return [(Sift(), Fisher(4))]


def test_scans_and_their_problems(client, tmp_path):
    data = mv.load_images(synthetic.write_scans(tmp_path, per_class=2))
    model = quick(tile=64, mask="auto", channels=[1], calibrate=False).fit(data.images, data.labels)
    images = [*data.images, synthetic.scan(None, np.random.default_rng(0)), tmp_path / "gone.tif"]
    found = model.assess(images)
    with locally():
        expected = model.assess(images)
    assert_array_equal(found.tiles.probabilities, expected.tiles.probabilities)
    assert_array_equal(found.problems, expected.problems)
    assert found.problems[-2] == "no foreground"


def test_a_scans_tiles_never_come_back_all_at_once(client, tmp_path, monkeypatch):
    images, labels = textures(1, shape=(320, 320))
    with locally():
        expected = quick(tile=20, calibrate=False).fit(images, labels)
        vectors = expected.encode(images)
    sizes, result = [], spreading.Cluster._result

    def measured(*arguments):
        sizes.append(len(pickle.dumps(found := result(*arguments))))
        return found

    monkeypatch.setattr(spreading.Cluster, "_result", measured)
    assert_array_equal(expected.encode(images), vectors)
    assert max(sizes) < 5 * vectors[0].nbytes
    assert_array_equal(quick(tile=20, calibrate=False).fit(images, labels).coef_, expected.coef_)
    assert max(sizes) < 80 * vectors[0].nbytes  # Of 256 tiles.


def test_explaining_needs_no_device_here(client):
    images, labels = textures(2)
    model = quick(calibrate=False).fit(images, labels)
    assert model.set_params(device="cuda:99").explain(images[0]).label == labels[0]


def test_a_pipeline_by_hand_with_a_network(client, folder, only_on_workers):
    images = mv.load_images(folder).images
    pipeline = make_pipeline(mv.DeepFeatures(small_cnn(), "3"), mv.VLAD(3, random_state=0))
    with locally():
        expected = pipeline.fit_transform(images)
    only_on_workers()
    assert_array_equal(pipeline.fit_transform(images), expected)


@pytest.mark.parametrize("protocol", [{"folds": 3}, {"train_per_class": 4, "repeats": 1}])
def test_evaluate_equals_the_local_one_and_resumes(
    client, folder, protocol, only_on_workers, tmp_path
):
    with locally():
        expected = mv.evaluate(folder, quick(), cache=False, **protocol).methods["EucFV"]
    only_on_workers()
    found, again = (mv.evaluate(folder, quick(), **protocol).methods["EucFV"] for _ in range(2))
    assert (found.scores, found.confidence_brier) == (expected.scores, expected.confidence_brier)
    assert again.train_seconds == found.train_seconds


def test_a_workers_warning_reaches_the_user(client):
    class Doubting(mv.DenseSIFT):
        def describe(self, pixels):
            warnings.warn("a doubt", UserWarning, stacklevel=1)  # noqa: TID251
            return super().describe(pixels)

    with pytest.warns(UserWarning, match="a doubt"):
        quick([(Doubting(), mv.VLAD(2))], calibrate=False).fit(*textures(2))
    found = mv.evaluate(mv.Dataset(*textures(2)), quick(), folds=2)
    assert "not calibrated" in " ".join(found.warnings)


def test_each_worker_receives_the_codebook_once(client, tmp_path):
    images, labels = textures()
    with locally():
        model = quick(logging_branches(tmp_path / "log"), calibrate=False).fit(images, labels)
    (tmp_path / "log").unlink()
    model.predict(images * 20)
    lines = Counter((tmp_path / "log").read_text().splitlines())
    workers = client.run(os.getpid).values()
    assert [lines[f"codebook {pid}"] for pid in workers] == [1, 1]
    assert sum(lines[f"image {pid}"] for pid in workers) == 360


def test_a_worker_killed_in_mid_run_costs_only_time(client, tmp_path):
    log, (images, labels), own = tmp_path / "log", textures(), os.getpid()

    def die_once():
        if os.getpid() != own and log.read_text().count("image") > 100:
            try:
                (tmp_path / "died").touch(exist_ok=False)
            except FileExistsError:
                return
            os.kill(os.getpid(), 9)

    with locally():
        model = quick(logging_branches(log, die_once), calibrate=False).fit(images, labels)
        expected = model.decision_function(images)
    assert_array_equal(model.decision_function(images * 20), np.tile(expected, (20, 1)))
    assert (tmp_path / "died").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_a_path_that_workers_cannot_see_is_an_error_and_not_a_broken_image(
    client, folder, monkeypatch
):
    monkeypatch.chdir(folder)
    data = mv.load_images("/proc/self/cwd")  # Each process has its own.
    with locally():
        model = quick(calibrate=False).fit(data.images, data.labels)
    for attempt in (
        lambda: model.assess(data.images),
        lambda: model.fit(data.images, data.labels, skip_broken=True),
        lambda: mv.VLAD(2).fit(mv.DenseSIFT().transform(data.images)),
    ):
        with pytest.raises(FileNotFoundError, match=r"worker tcp://.* cannot read /proc/self"):
            attempt()


def test_a_worker_with_other_code_is_refused(client, monkeypatch):
    monkeypatch.setattr(spreading, "source_digest", lambda: "other")
    with pytest.raises(ImportError, match="another version of mahavec"):
        quick().fit(*textures())


def test_the_commands(run, cluster, folder, new_folder, tmp_path, only_on_workers):
    def outputs(home, *more):
        home.mkdir()
        run("train", folder, "-o", home / "m", "--method", "EucFV:words=4", *more)
        run("predict", home / "m", folder, "-o", home / "p.csv", *more)
        run("encode", home / "m", folder, "-o", home / "v.npy", *more)
        run("score", home / "m", new_folder, *more)
        shown = run(
            "evaluate", folder, "--method", "EucFV:words=4", "--folds", 2, "--no-cache", *more
        ).stdout
        return shown.splitlines()[0], {path.name: path.read_bytes() for path in home.iterdir()}

    expected = outputs(tmp_path / "local")
    only_on_workers()
    assert outputs(tmp_path / "spread", "--scheduler", cluster.scheduler_address) == expected


@pytest.mark.parametrize("address", ["tcp://127.0.0.1:{}", "no://127.0.0.1:{}", "127.0.0.1:x"])
def test_an_absent_scheduler(run, folder, tmp_path, address, monkeypatch):
    monkeypatch.setattr(spreading, "_SECONDS_TO_CONNECT", 0.3)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = address.format(deaf.getsockname()[1])
        result = run("train", folder, "-o", tmp_path / "m", "--scheduler", address, status=1)
    assert result.stderr.startswith(f"error: No Dask scheduler answers at {address}")
    assert spreading.active_cluster() is None


def test_dask_is_imported_only_when_asked_for(folder, tmp_path):
    script = "import sys; sys.modules['distributed'] = None; from mahavec.cli import main; main()"
    line = [sys.executable, "-c", script, "train", folder, "-o", tmp_path / "m", "--words", "2"]
    refused = subprocess.run([*line, "--scheduler", "127.0.0.1:1"], capture_output=True, text=True)
    assert "pip install '.[cluster]'" in refused.stderr
    subprocess.run(line, capture_output=True, check=True)
    assert Path(tmp_path / "m").exists()


def test_a_users_own_steps_and_classifiers_run_on_the_workers(client, folder, only_on_workers):
    class Slopes(mv.Extractor):  # Local, as in a notebook: no worker can import it.
        def describe(self, pixels):
            return np.dstack(np.gradient(pixels)).reshape(-1, 2)

    class Spread(mv.Encoder):
        def learn(self, descriptors, labels, rng):
            self.scale_ = descriptors.std(axis=0)

        def encode(self, descriptors):
            return descriptors.values.std(axis=0) / self.scale_

    data, branches = mv.load_images(folder), [(Slopes(), Spread())]
    methods = {
        "own": mv.ImageClassifier(branches, random_state=0),
        "rbf": make_pipeline(mv.ImageEncoder(branches, random_state=0), SVC()),
    }

    def results():
        scores = [
            m.fit(data.images, data.labels).decision_function(data.images) for m in methods.values()
        ]
        found = mv.evaluate(data, methods, folds=2).methods.values()
        return [*scores, *(np.vstack(each.probabilities) for each in found)]

    with locally():
        expected = results()
    only_on_workers()
    assert_array_equal(results(), expected)
