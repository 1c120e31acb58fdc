"""Broken files, full disks, kills, Ctrl-C and limits, in real processes where that matters."""

import csv
import io
import shutil
import signal
import subprocess
import sys
import zipfile

import numpy as np
import pytest

import mahavec as mv
from tests import crafted
from tests.forked import Forked
from tests.model_files import rewrite


@pytest.fixture
def spoiled(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "data")
    for name in ("across/02.png", "slanted/17.png"):
        (copy / name).write_bytes((copy / name).read_bytes()[:200])
    return copy


def test_predict_and_encode_finish_the_rest_and_fail(run, model, spoiled, tmp_path):
    result = run("predict", model, spoiled, status=1)
    rows = list(csv.DictReader(io.StringIO(result.stdout)))
    assert [n for n, row in enumerate(rows) if "damaged" in row["problem"]] == [2, 17]
    assert [n for n, row in enumerate(rows) if not row["label"]] == [2, 17]
    assert "2 of 18 images could not be used" in result.stderr
    listed = run("encode", model, spoiled, "-o", tmp_path / "v.npy", status=1).stdout.splitlines()
    assert len(listed) == 16
    np.testing.assert_array_equal(np.load(tmp_path / "v.npy"), mv.load(model).encode(listed))


def test_a_missing_file_in_a_list_marks_its_row(run, model, folder, tmp_path):
    (tmp_path / "t.csv").write_text(f"image\ngone.png\n{folder / 'down/06.png'}\n")
    result = run("predict", model, tmp_path / "t.csv", status=1)
    assert [row["label"] for row in csv.DictReader(io.StringIO(result.stdout))] == ["", "down"]
    assert "row 2" in result.stderr


@pytest.mark.parametrize("command", ["train", "evaluate", "score"])
def test_every_broken_file_is_named_before_the_work_and_may_be_skipped(
    run, other_model, spoiled, tmp_path, command
):
    line = {
        "train": ["train", spoiled, "-o", tmp_path / "m", "--words", 2],
        "evaluate": ["evaluate", spoiled, "--words", 2, "--folds", 2, "--no-calibrate"],
        "score": ["score", other_model, spoiled],
    }[command]
    refused, done = run(*line, status=1), run(*line, "--skip-broken")
    assert "Sampling" not in refused.stderr
    for result in (refused, done):
        assert [result.stderr.count(name) for name in ("02.png:", "17.png:")] == [1, 1]
    assert "16 images" in done.stdout


# The errors go to the output's pipe, since their file would be full too.
FULL_DISK = "import os, resource as r; os.dup2(1, 2); r.setrlimit(r.RLIMIT_FSIZE, (300, 300))"
KILL = "import os; os.fsync = lambda _: os.kill(os.getpid(), 9)"


@pytest.mark.parametrize("trap", [FULL_DISK, KILL], ids=["full disk", "kill"])
@pytest.mark.parametrize("output", ["model", "csv", "report"])
def test_the_earlier_output_stays_whole(model, folder, new_folder, tmp_path, output, trap):
    (path := tmp_path / "earlier").write_text("yesterday's")
    line = {
        "model": ["train", folder, "--method", "EucFV", "--words", 2, "--no-calibrate", "-o", path],
        "csv": ["predict", model, folder, "-o", path],
        "report": ["score", model, new_folder, "--report", path],
    }[output]
    with Forked(*line, "--quiet", before=trap) as process:
        errors = process.communicate()[0]
    assert path.read_text() == "yesterday's"
    if trap == KILL:
        assert process.returncode == -signal.SIGKILL
    else:
        assert f"error: Cannot write {path}" in errors
        kept = {".partial", ".progress"} if output == "csv" else set()  # To resume from.
        assert process.returncode == 1
        assert {file.suffix for file in tmp_path.iterdir() if file != path} == kept


@pytest.mark.parametrize("jobs", [1, 2])
def test_ctrl_c_does_not_wait_for_work_that_cannot_hear_it(model, folder, jobs):
    deaf = (
        "import hashlib, mahavec\n"
        "def describe(*_):\n"
        "    print('busy', flush=True); hashlib.pbkdf2_hmac('sha1', b'', b'', 2**31 - 1)\n"
        "mahavec.DenseSIFT.describe = describe"
    )
    with Forked("predict", model, folder, "--jobs", jobs, before=deaf) as process:
        try:
            process.stdout.readline()
            process.send_signal(signal.SIGINT)
            assert "Traceback" not in process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert process.returncode == 130


def test_two_runs_share_a_cache_that_is_always_full(folder, monkeypatch):
    monkeypatch.setenv("MAHAVEC_CACHE_GB", "30e-6")
    line = ["evaluate", folder, "--method", "EucFV", "--words", 2, "--no-calibrate", "--repeats", 4]
    with Forked(*line, "-q") as one, Forked(*line, "-q") as two:
        results = [process.communicate() for process in (one, two)]
    assert one.returncode == two.returncode == 0
    assert len({output.splitlines()[0] for output, _ in results}) == 1
    assert not any("not kept" in errors for _, errors in results)


def write_bombs(root, model):
    """Small files that claim much. Returns each one's name and the limit that it should meet."""
    (root / "wide.png").write_bytes(crafted.png(60_000, 60_000, bytes(99)))
    (root / "wide.tif").write_bytes(crafted.tiff(100_000, 100_000))
    (root / "deep.tif").write_bytes(crafted.tiff(20_000, 20_000, n_pages=50))
    (root / "long.tif").write_bytes(crafted.tiff(1, 1, n_pages=30_000))
    (root / "wide.pgm").write_bytes(b"P5 99999 99999 255 ")
    (root / "long.csv").write_bytes(b"image,label\n" + b"\n" * 2_100_000)
    with (
        zipfile.ZipFile(root / "big.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("xl/sharedStrings.xml", "w") as entry,
    ):
        for _ in range(51):
            entry.write(bytes(10**7))

    def widen(description, tensors):
        tensors["branch.0.center"] = np.zeros(100_000)
        del description["branches"][0]["codebook"]["tensors"]["whitening"]

    def refine(description, _):
        description["branches"][0]["encoder"]["settings"]["pyramid"] = [10**6]

    rewrite(shutil.copy(model, root / "wide.model"), widen, sign=True)
    rewrite(shutil.copy(model, root / "fine.model"), refine, sign=True)
    (root / "header.model").write_bytes((2**60).to_bytes(8, "little") + b"{}")
    return {
        **dict.fromkeys(["wide.png", "wide.tif", "wide.pgm"], "MAHAVEC_MAX_PIXELS"),
        "deep.tif": "pixels are missing",
        "long.tif": "MAHAVEC_MAX_PAGES",
        "long.csv": "MAHAVEC_MAX_ROWS",
        "big.xlsx": "MAHAVEC_MAX_TABLE_BYTES",
        "wide.model": "MAHAVEC_MAX_MODEL_BYTES",
        "fine.model": "does not fit",
        "header.model": "not a mahavec model",
    }


CAPPED = """
import resource, sys, mahavec as mv, openpyxl, tifffile, imagecodecs
readers = {"model": mv.load, "csv": mv.load_images, "xlsx": mv.load_images}
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 300 * 2**20,) * 2)
for name in sys.argv[1:]:
    try:
        readers.get(name.split(".")[1], lambda path: mv.read_image(path, stack="max"))(name)
    except ValueError as error:
        print(repr(error))
"""


def test_what_claims_too_much_is_refused_within_300_mib(model, tmp_path):
    expected = write_bombs(tmp_path, model)
    output = subprocess.check_output(
        [sys.executable, "-c", CAPPED, *expected], cwd=tmp_path, text=True
    )
    for line, (name, cause) in zip(output.splitlines(), expected.items(), strict=True):
        assert name in line
        assert cause in line


def test_limits_can_be_moved(folder, model, monkeypatch):
    monkeypatch.setenv("MAHAVEC_MAX_PIXELS", "3071")
    with pytest.raises(ValueError, match="3,072 pixels, and the limit is 3,071"):
        mv.read_image(folder / "down/06.png")
    monkeypatch.setenv("MAHAVEC_MAX_PIXELS", "3.072e3")
    assert mv.read_image(folder / "down/06.png").shape == (48, 64)
    monkeypatch.setenv("MAHAVEC_MAX_MODEL_BYTES", "lots")
    with pytest.raises(ValueError, match="MAHAVEC_MAX_MODEL_BYTES must be a number"):
        mv.load(model)
