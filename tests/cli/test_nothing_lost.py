"""Results reach their files and their reader, under their right names."""

import csv
import errno
import io
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import mahavec as mv
from tests.synthetic import textures, write_image

SMALL = ["--method", "EucFV", "--words", "2", "--no-calibrate"]


def mahavec(*arguments, **options):
    return subprocess.run([sys.executable, "-m", "mahavec", *map(str, arguments)], **options)


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_the_files_are_written_though_nobody_reads_the_terminal(folder, tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    outputs = ["--json", tmp_path / "j", "--report", tmp_path / "r"]
    done = mahavec("evaluate", folder, *SMALL, "--folds", 2, *outputs, stdout=writer, stderr=writer)
    os.close(writer)
    assert done.returncode == 0
    assert "EucFV" in json.loads((tmp_path / "j").read_text())["methods"]
    assert (tmp_path / "r").read_text().rstrip().endswith("</html>")


def test_a_narrow_encoding_loses_nothing(folder, tmp_path):
    data = shutil.copytree(folder, tmp_path / "data")
    (data / "down").rename(data / "α")
    line = ["evaluate", data, *SMALL, "--method", "GMahaFV", "--folds", 2, "--json", tmp_path / "j"]
    done = mahavec(*line, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True)
    assert done.returncode == 0
    assert b"EucFV - GMahaFV" in done.stdout
    assert rb"\u03b1" in done.stdout
    assert "α" in json.loads((tmp_path / "j").read_text())["classes"]


def test_the_result_is_printed_though_its_file_fails(
    run, other_model, folder, tmp_path, monkeypatch
):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail)
    result = run("score", other_model, folder, "--json", tmp_path / "j", status=1)
    assert "of the test images correctly" in result.stdout
    assert "No space left" in result.stderr


def test_the_datas_warnings_do_not_depend_on_calibration(run, folder, tmp_path):
    data = shutil.copytree(folder, tmp_path / "data")
    shutil.copy(data / "across/00.png", data / "down/copy.png")
    line = ["train", data, "-o", tmp_path / "m", "-q", *SMALL]
    without, calibrated = run(*line).stderr, run(*line[:-1]).stderr
    assert "Identical images have different labels" in without
    assert without == calibrated


def test_a_rare_class_stands_beside_the_headline(run, tmp_path):
    for n, image in enumerate(textures(33, classes=["across"], shape=(30, 30))[0]):
        write_image(tmp_path / "data" / ("good" if n < 30 else "defective") / f"{n}.png", image)
    result = run(
        "train",
        tmp_path / "data",
        "-o",
        tmp_path / "m",
        *SMALL[:-1],
        "--report",
        report := tmp_path / "r",
    )
    header = report.read_text().split("</header>")[0]
    for text in (" ".join(result.stdout.splitlines()[1:3]), header):
        assert "labelled 90.9%" in text
        assert "defective, with 0.0% found (0 of 3). The balanced accuracy, which counts" in text


def test_predictions_read_back_as_a_table(run, folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(folder, "@new")
    Path("@new/down").rename("@new/-ve")
    Path("out").mkdir()
    run("train", "@new", "-o", "m", *SMALL)
    run("predict", "m", "@new", "-o", "out/p.csv")
    written = Path("out/p.csv").read_text()
    assert rows_of(written)[0]["image"] == "'@new/-ve/06.png"
    assert run("predict", "m", "out/p.csv").stdout == written
    expected = mv.load_images(tmp_path / "@new")
    monkeypatch.chdir(tmp_path.parent)
    found = mv.load_images(tmp_path / "out/p.csv")
    assert (list(found.images), list(found.labels)) == (
        list(expected.images),
        list(expected.labels),
    )
    shutil.copytree(tmp_path / "@new", tmp_path / "out/@new")
    with pytest.raises(ValueError, match=r"lead to images from .* and to others.*`image_folder`"):
        mv.load_images(tmp_path / "out/p.csv")


def test_the_table_options_reach_every_command(run, model, other_model, folder, tmp_path):
    data = mv.load_images(folder)
    lines = [
        f"{x.relative_to(folder)},{y},я{x.stem}"
        for x, y in zip(data.images, data.labels, strict=True)
    ]
    (table := tmp_path / "t.csv").write_text("\n".join(["код,dx,eye", *lines]), "cp1251")
    chosen = ["--image-column", "код", "--group-column", "eye", "--table-encoding", "cp1251"]
    chosen += ["--image-folder", folder]
    assert (
        rows_of(run("predict", model, table, *chosen, "--per", "group").stdout)[0]["group"] == "я00"
    )
    assert len(run("encode", model, table, *chosen, "-o", tmp_path / "v").stdout.splitlines()) == 18
    chosen += ["--label-column", "dx"]
    assert "groups      18" in run("inspect", table, *chosen).stdout
    assert "18 images" in run("train", table, *chosen, *SMALL, "-o", tmp_path / "m").stdout
    for line in (["score", other_model, table], ["evaluate", table, *SMALL, "--folds", 2]):
        assert "in 18 groups" in run(*line, *chosen).stdout
    assert "applies to a label table" in run("predict", model, folder, *chosen[:2], status=1).stderr


def test_a_speck_gets_no_label_and_a_large_scan_a_warning(run, model, tmp_path):
    image = textures(1)[0][0]
    write_image(tmp_path / "large.png", np.tile(image, (10, 10)))
    write_image(tmp_path / "speck.png", image[:1, :1])
    result = run("predict", model, tmp_path)
    found = [(row["label"], row["problem"]) for row in rows_of(result.stdout)]
    assert found == [("across", ""), ("", "too small")]
    assert "large.png), the picture is far larger" in result.stderr
    assert "1 image too small" in result.stderr


def test_a_mask_is_an_input(run, folder, tmp_path):
    mask = write_image(tmp_path / "mask.png", np.ones((48, 64)))
    before, masked, model = mask.read_bytes(), ["--tile", 64, "--mask", mask], tmp_path / "m"
    run("train", folder, "-o", model, *SMALL, *masked)
    for line in (
        ["explain", model, folder / "down/06.png", "-o"],
        ["explain", model, folder / "down/06.png", "--mask", "auto", "-o"],
        ["predict", model, folder, "-o"],
        ["encode", model, folder, "-o"],
        ["score", model, folder, "--json"],
        ["train", folder, *masked, "-o"],
        ["evaluate", folder, *masked, "--report"],
    ):
        assert "is an input" in run(*line, mask, status=1).stderr
    assert mask.read_bytes() == before


def test_explain_spares_the_mask_of_a_neighbour_and_may_replace_its_own_picture(
    run, folder, tmp_path
):
    data = shutil.copytree(folder, tmp_path / "data")
    for image in mv.load_images(data).images:
        write_image(image.with_stem(f"{image.stem}_mask"), np.ones((48, 64)))
    run("train", data, "-o", tmp_path / "m", *SMALL, "--tile", 64, "--mask", "{stem}_mask.png")
    explain = ["explain", tmp_path / "m", data / "down/06.png", "-o"]
    assert "is an input" in run(*explain, data / "down/07_mask.png", status=1).stderr
    for _ in range(2):
        run(*explain, data / "down/map.png")


def test_an_output_has_the_format_of_its_name_or_a_warning(
    run, model, folder, new_folder, tmp_path
):
    explain = ["explain", model, folder / "down/06.png", "-q", "-o"]
    for name, kind in {"x.tif": "TIFF", "x.JPG": "JPEG", "x": "PNG", "x.gif": "PNG"}.items():
        errors = run(*explain, tmp_path / name).stderr
        with Image.open(tmp_path / name) as picture:
            assert (picture.format, "will hold PNG" in errors) == (kind, name == "x.gif")
    run(*explain, tmp_path / "x.pdf")
    assert (tmp_path / "x.pdf").read_bytes().startswith(b"%PDF")
    assert "will hold CSV" in run("predict", model, folder, "-o", tmp_path / "x.html").stderr
    assert "will hold a NumPy" in run("encode", model, folder, "-o", tmp_path / "x.csv").stderr
    assert (
        "will hold HTML" in run("score", model, new_folder, "--report", tmp_path / "r.pdf").stderr
    )


def test_a_repeated_option_says_which_counts(run, folder, tmp_path):
    result = run("train", folder, "-o", tmp_path / "m", *SMALL, "--words=3")
    assert "--words is given 2 times, and only the last, 3, counts" in result.stderr
    assert mv.load(tmp_path / "m").n_words == 3


def test_a_small_output_needs_little_room(run, model, folder, tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)._replace(free=90 * 10**6)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    run("predict", model, folder, "-o", tmp_path / "p.csv")
    assert len(rows_of((tmp_path / "p.csv").read_text())) == 18


def forbid(*_, **__):
    raise PermissionError(errno.EPERM, "Operation not permitted")


def test_a_mount_may_forbid_chmod(run, model, folder, tmp_path, monkeypatch):
    for name in ("m", "p.csv"):
        (tmp_path / name).write_text("yesterday's")
    monkeypatch.setattr(os, "chmod", forbid)
    run("train", folder, "-o", tmp_path / "m", *SMALL)
    run("predict", tmp_path / "m", folder, "-o", tmp_path / "p.csv")
    assert len(rows_of((tmp_path / "p.csv").read_text())) == 18


def test_a_model_that_cannot_take_its_name_is_kept(run, folder, tmp_path, monkeypatch):
    monkeypatch.setattr(Path, "replace", forbid)
    errors = run("train", folder, "-o", tmp_path / "m", *SMALL, status=1).stderr
    (draft,) = tmp_path.iterdir()
    assert f"The new file is {draft}" in errors
    assert len(mv.load(draft).classes_) == 3


INTERRUPTING_AN_IMPORT = """
import runpy, signal, sys
class Finder:
    def find_spec(self, name, *_):
        if name == {module!r}:
            try:
                signal.raise_signal(signal.SIGINT)
            except KeyboardInterrupt as error:  # As compiled modules do.
                raise ImportError("initialization failed") from error
sys.meta_path.insert(0, Finder())
runpy.run_module("mahavec", run_name="__main__")
"""


@pytest.mark.parametrize("module", ["typer", "rich.progress", "numpy", "sklearn"])
def test_ctrl_c_while_the_program_starts(folder, module):
    script = INTERRUPTING_AN_IMPORT.format(module=module)
    done = subprocess.run([sys.executable, "-c", script, "evaluate", folder], capture_output=True)
    assert (done.returncode, done.stderr) == (128 + signal.SIGINT, b"")
