"""`predict` and `encode` write as they go, and take up what a killed run left."""

import os
import shutil
import signal
import threading

import numpy as np
import pytest

import mahavec as mv
from mahavec.runtime.resuming import resumable
from tests.forked import Forked

KILL_AT_THE_TWELFTH = """
import os, itertools, mahavec
calls, describe = itertools.count(1), mahavec.DenseSIFT.describe
kill = lambda *_: os.kill(os.getpid(), 9)
mahavec.DenseSIFT.describe = lambda *a: (kill if next(calls) == 12 else describe)(*a)
"""
COMMANDS = {
    "image": ["predict", "--top", 2],
    "group": ["predict", "--per", "group", "--group-pattern", r"(\d)\.png"],
    "encode": ["encode"],
}


@pytest.fixture
def images(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "data")
    (copy / "across/02.png").write_bytes(b"broken")
    return copy


@pytest.fixture
def described(monkeypatch):
    calls, describe = [], mv.DenseSIFT.describe
    monkeypatch.setattr(mv.DenseSIFT, "describe", lambda *a: calls.append(1) or describe(*a))
    return calls


@pytest.fixture
def stopped(run, model, images, tmp_path, monkeypatch):
    """The command line of a `predict` that Ctrl-C stopped after 12 images."""
    line, calls, describe = ["predict", model, images, "--jobs", 1], [], mv.DenseSIFT.describe

    def until_the_twelfth(*arguments):
        if len(calls) == 12:
            raise KeyboardInterrupt
        calls.append(1)
        return describe(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(mv.DenseSIFT, "describe", until_the_twelfth)
        result = run(*line, "-o", tmp_path / "out", status=130)
    assert "Repeat the command" in result.stderr
    return line


@pytest.mark.parametrize("name", COMMANDS)
def test_a_killed_run_resumes_with_no_row_lost_or_doubled(
    run, model, images, tmp_path, name, described
):
    line, output = [*COMMANDS[name], model, images, "--jobs", 1, "-o"], tmp_path / "out"
    with Forked(*line, output, before=KILL_AT_THE_TWELFTH) as process:
        process.communicate()
    assert (process.returncode, output.exists()) == (-signal.SIGKILL, False)
    resumed = run(*line, output, status=1)
    assert 6 <= len(described) <= 8
    whole = run(*line, tmp_path / "whole", status=1)
    assert output.read_bytes() == (tmp_path / "whole").read_bytes()
    assert resumed.stdout == whole.stdout
    assert "Resuming" in resumed.stderr
    assert "1 of 18 images could not be used" in resumed.stderr
    assert {path.name for path in tmp_path.iterdir()} == {"data", "out", "whole"}
    if name == "encode":
        assert np.array_equal(np.load(output), mv.load(model).encode(whole.stdout.splitlines()))


def test_a_changed_image_is_done_again(run, stopped, images, tmp_path, described):
    shutil.copy(images / "slanted/17.png", images / "down/08.png")
    run(*stopped, "-o", tmp_path / "out", status=1)
    assert len(described) == 10
    assert (tmp_path / "out").read_text() == run(*stopped, status=1).stdout


def test_an_image_that_failed_is_tried_again(run, model, folder, tmp_path, monkeypatch):
    line = ["predict", model, folder, "-o", tmp_path / "out"]
    with monkeypatch.context() as patch:
        patch.setenv("MAHAVEC_MAX_PIXELS", "100")
        patch.setattr(os, "fsync", lambda _: signal.raise_signal(signal.SIGINT))
        run(*line, status=130)
    assert (tmp_path / "out.partial").read_text().count("MAHAVEC_MAX_PIXELS") == 18
    run(*line)
    assert (tmp_path / "out").read_text() == run(*line[:3]).stdout


@pytest.mark.parametrize("options", [["--top", 2], ["--stack", "max"], []])
def test_other_work_starts_afresh(run, stopped, model, tmp_path, described, options):
    line = [*stopped, *options]
    if not options:
        line[1] = shutil.copy(model, tmp_path / "other")
    run(*line, "-o", tmp_path / "out", status=1)
    assert len(described) == 17
    assert (tmp_path / "out").read_text() == run(*line, status=1).stdout


def fill(path, pieces, stop=None):
    with resumable(path, "work", b"head", list("abcd")) as output:
        done = len(output.notes)
        for n in range(done, 4):
            if n == stop:
                raise KeyboardInterrupt
            output.add("abcd"[n], pieces[n], n)
    assert output.notes == [0, 1, 2, 3]
    return done


@pytest.mark.parametrize("suffix", ["partial", "progress"])
@pytest.mark.parametrize("filler", [b"", b"\0"], ids=["cut", "zeroed"])
def test_either_file_may_end_at_any_byte(tmp_path, suffix, filler):
    path, pieces, kept = tmp_path / "out", [b"one", b"", b"three", b"four"], set()
    for length in range(15 if filler else 0, 80) if suffix == "progress" else range(14):
        with pytest.raises(KeyboardInterrupt):
            fill(path, pieces, stop=3)
        whole = (side := tmp_path / f"out.{suffix}").read_bytes()
        side.write_bytes(whole[:length] + filler * (len(whole) - length))
        kept.add(fill(path, pieces))
        assert path.read_bytes() == b"headonethreefour"
    assert kept >= {0, 2, 3}


def test_a_second_run_is_refused_and_spoils_nothing(tmp_path):
    with resumable(tmp_path / "out", "work", b"", ["a"]) as output:
        output.add("a", b"mine", None)
        with pytest.raises(OSError, match="Another run is writing"):
            fill(tmp_path / "out", [b"theirs"] * 4)
    assert (tmp_path / "out").read_bytes() == b"mine"


@pytest.mark.parametrize("name", ["out.partial", "out.progress"])
def test_a_users_own_file_is_never_taken_over(run, model, folder, tmp_path, name):
    (tmp_path / name).write_text("notes")
    assert (
        f"{name} is in the way"
        in run("predict", model, folder, "-o", tmp_path / "out", status=1).stderr
    )
    assert [path.read_text() for path in tmp_path.iterdir()] == ["notes"]


def test_the_disk_is_checked_first(run, model, folder, tmp_path, monkeypatch, described):
    usage = shutil.disk_usage(tmp_path)._replace(free=0)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    result = run("encode", model, folder, "-o", tmp_path / "v.npy", status=1)
    assert "v.npy would take 0.112 MB" in result.stderr
    assert not described
    assert not list(tmp_path.iterdir())


def test_a_pipe_gets_the_whole_file(run, model, folder, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    received = []
    reader = threading.Thread(target=lambda: received.append(pipe.read_bytes()), daemon=True)
    reader.start()
    for output in (pipe, tmp_path / "v.npy"):
        run("encode", model, folder, "-o", output)
    reader.join()
    assert received == [(tmp_path / "v.npy").read_bytes()]
