"""Every command in the manual runs as it is written, on generated files of the names it uses."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import mahavec as mv
from tests.examples import PAGES, commands, run_examples
from tests.mosaics import write_example
from tests.plates import write_screen
from tests.running import running
from tests.strokes import write_steel, write_strokes
from tests.synthetic import textures, write_folders, write_image, write_inspection, write_surfaces


def write_table(folder, names, per_class, shape):
    """Colour images, and a `labels.csv` with their groups."""
    rows = ["image,label,group"]
    for n, (grey, label) in enumerate(zip(*textures(per_class, shape=shape), strict=True)):
        write_image(Path(folder, name := names(n)), np.dstack([grey] * 3))
        rows.append(f"{name},{label},{n}")
    Path(folder, "labels.csv").write_text("\n".join(rows))


pytestmark = pytest.mark.usefixtures("one_core", "shared_cache", "few_tokens")


def lay_out(page, folder, model):
    shutil.copy(next(folder.rglob("*.png")), "new.jpg")
    side = 52 if page == "docs/evaluation.md" else 28  # Its local metric needs more words.
    for name in ("photos", "new_photos", "unsorted"):
        write_folders(Path(name), per_class=5, shape=(side, side))
    if page == "docs/tutorial.md":
        write_table("defungi", lambda n: f"H1_{100 + n // 2}a_{7 + n % 2}.jpg", 5, (28, 28))
        shutil.copytree("defungi", "new_fungi", ignore=shutil.ignore_patterns("*.csv"))
    elif page == "docs/maps.md":
        write_example(Path(), scale=0.5)
        write_strokes("steel", write_steel("steel", (100, 120)))
    elif page in ("docs/inspection.md", "README.md"):
        write_inspection()
        write_screen(Path(), 6)
        write_strokes("steel", write_steel("steel", (60, 60)))
    elif page == "docs/line.md":
        write_inspection()
    elif page == "docs/objects.md":
        write_screen(Path(), 12)
    elif page == "docs/targets.md":
        write_surfaces(Path("surfaces"), count=24, shape=(28, 28))
        write_surfaces(Path("new_surfaces"), 1, 2, (28, 28))
    elif page == "docs/labelling.md":  # The tests of the page press its button.
        (results := Path("unsorted/labels-results/1")).mkdir(parents=True)
        shutil.copy(model, results / "model.safetensors")
    else:
        write_table(".", "{}.png".format, 5, (28, 28))


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)])
def test_the_commands_run(page, run, folder, model, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("mahavec.models.tuner.MOST_STEPS", 1)
    lay_out(page, folder, model)
    for line in commands(page):
        if line == ["demo"]:  # .ci/check_package.py runs it, as installed.
            continue
        if line[0] in ("label", "serve"):  # They run until they are stopped.
            with running(*line) as server:
                assert (
                    server.studied()["images"] if line[0] == "label" else server.get("/health").ok
                )
            continue
        if {"microsoft/resnet-50", "tuned"} & {*line}:
            pytest.importorskip("timm")
        if "--scheduler" in line:  # The one change: the manual's address is made up.
            address = request.getfixturevalue("cluster").scheduler_address
            line[line.index("--scheduler") + 1] = address
        result = run(*line)
        outputs = [line[n + 1] for n, word in enumerate(line) if word in ("-o", "--report")]
        assert all(Path(name).stat().st_size for name in outputs)
        assert outputs or result.stdout


def test_the_example_of_inspection_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_inspection()
    with pytest.warns(mv.MahavecWarning, match="10 held-out good images, too few"):
        names = run_examples("docs/inspection.md")
    assert (names["found"].unusual.tolist(), names["result"].misses) == ([True], 0)


def test_the_example_of_other_targets_runs(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lay_out("docs/targets.md", folder, None)
    names = run_examples("docs/targets.md")
    assert names["found"].low < names["found"].values < names["found"].high
    assert names["tagger"].classes_.tolist() == ["bright", "lined"]
