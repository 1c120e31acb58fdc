"""Groups come from whatever the data says."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

import mahavec as mv
from tests.mosaics import write_zarr
from tests.specimens import grain, write_dicom, write_files, write_specimens
from tests.synthetic import quick, write_image

QUICK = ("--method", "EucFV:words=2")
PAIRS = [[2 * n, 2 * n + 1] for n in range(6)]


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def partition(data):
    return sorted(np.flatnonzero(data.groups == group).tolist() for group in set(data.groups))


def table(header, row, **options):
    """Six specimens of two images. `row` has fields for the specimen's number and the image's."""
    write_specimens(Path(), "{n}-{k}.png")
    rows = [f"{n}-{k}.png,{'ab'[n % 2]},{row(n, k)}" for n in range(6) for k in range(2)]
    Path("t.csv").write_text("\n".join([f"image,label,{header}", *rows]))
    return mv.load_images("t.csv", **options)


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("{label}/{n}/{k}.png", "the folders 0, 2 and 4 more (folder2)"),
        ("{label}/images/P{n}/visit{k}/1.png", "(folder2)"),
        ("{label}/export/x{n}/{k}.png", "(folder2)"),
        ("images/{label}/x{n}/{k}.png", "(folder2)"),
        ("{label}/img{n}_png.rf.{k}f3a.jpg", "the source of each augmented copy"),
        ("{label}/{n}_aug{k}.png", "the source of each augmented copy"),
        ("{label}/P1_B0{n}_s{k}_w1.png", "the plate's wells"),
        ("{label}/r01c0{n}f0{k}p01.png", "the plate's wells"),
        ("{label}/mouse{n}_{k}.png", "the specimen in each file's name"),
        ("{label}/TCGA-A0-000{n}-01Z_tile_{k}.png", "the specimen in each file's name"),
        ("{label}/x{n}.lif - Series00{k}.png", "a part or an export of"),
        ("{label}/x{n} [x={k},y=0,w=9,h=9].png", "a part or an export of"),
    ],
)
def test_folders_and_names(name, source):
    data = mv.load_images(write_specimens(Path("d"), name))
    assert (partition(data), data.has_groups) == (PAIRS, True)
    assert sorted(set(data.labels)) == ["a", "b"]
    (note,) = (note for note in data.notes if "groups come from" in note)
    assert source in note
    assert "6 groups" in note
    assert partition(mv.Dataset(data.images, data.labels)) == PAIRS
    assert not mv.load_images("d", group_column="none").has_groups


@pytest.mark.parametrize(
    "name",
    [
        "{label}/images/{n}{k}.png",
        "{label}/train/{n}{k}.png",
        "{label}/40x/{n}{k}.png",
        "{label}/sample{n}{k}.png",
        "{label}/rotor{n}_{k}.png",
    ],
)
def test_what_names_no_specimen(name):
    data = mv.load_images(write_specimens(Path("d"), name))
    assert (data.has_groups, data.groups.tolist()) == (False, list(range(12)))


def test_an_original_belongs_with_its_copies():
    data = mv.load_images(write_files(Path("d"), "a/x.png", "a/x_flip.png", "a/y.png", "b/z.png"))
    assert partition(data) == [[0, 1], [2], [3]]


def test_mice_that_were_seen_on_several_days_are_kept_together():
    data = mv.load_images(write_specimens(Path("d"), "{label}/day{n}{k}/mouse{n}/1.png"))
    assert partition(data) == PAIRS


def test_the_exports_of_a_raw_file():
    write_specimens(Path("d"), "{label}/x{n}_s{k}.png")
    assert not mv.load_images("d").has_groups
    for n in range(6):
        Path("d", "ab"[n % 2], f"x{n}.czi").touch()
    with pytest.warns(mv.MahavecWarning, match="6 raw files left out"):
        assert partition(mv.load_images("d")) == PAIRS


@pytest.mark.parametrize(
    ("tags", "source"),
    [
        (lambda n, k: {"PatientID": f"P{n}", "SeriesInstanceUID": f"1.{n}.{k}"}, "PatientID"),
        (lambda n, k: {"SeriesInstanceUID": f"1.{n}", "StudyInstanceUID": "1.2"}, "series"),
        (lambda n, k: {"PatientID": "Anonymous", "SeriesInstanceUID": f"1.{n}"}, "series"),
        (lambda n, k: {"StudyInstanceUID": f"1.{n}", "SeriesInstanceUID": f"1.{n}.{k}"}, "study"),
    ],
)
def test_dicom(tags, source):
    pytest.importorskip("pydicom")
    for n, k in np.ndindex(6, 2):
        write_dicom(Path("d", "ab"[n % 2], f"IM{n}{k}"), np.eye(8), **tags(n, k))
    data = mv.load_images("d")
    assert partition(data) == PAIRS
    assert f"DICOM's {source}" in data.notes[1]


def test_the_wells_of_a_plate():
    zarr = pytest.importorskip("zarr")
    plate = zarr.open_group("p.zarr", mode="w", zarr_format=2)
    plate.attrs["plate"] = {"wells": [{"path": f"A/{n}"} for n in range(6)]}
    for n, k in np.ndindex(6, 2):
        plate.require_group("A").require_group(str(n))
        write_zarr(f"p.zarr/A/{n}/{k}", [np.eye(8, dtype=np.uint8)], "yx")
    Path("t.csv").write_text("image,label\n" + "".join(f"p.zarr#{n},x\n" for n in range(12)))
    assert partition(mv.load_images("t.csv")) == PAIRS


@pytest.mark.parametrize("heading", ["lesion_id", "participantID", "Leaf", "tray_id", "Well"])
def test_a_column_that_names_a_specimen(heading):
    data = table(f"{heading},note", lambda n, k: f"x{n},{k}")
    assert partition(data) == PAIRS
    assert data.notes[1:] == [
        f"The groups come from the column {heading}: 6 groups. `group_column` sets others.",
        "The model does not learn from the column note.",
    ]
    assert data.metadata["note"].tolist() == ["0", "1"] * 6


@pytest.mark.parametrize(
    ("heading", "cell"),
    [("row_id", "{n}{k}"), ("dx_id", "{label}"), ("valid", "{n}"), ("scanner_id", "{k}")],
)
def test_a_column_that_names_none(heading, cell):
    assert not table(heading, lambda n, k: cell.format(n=n, k=k, label=n % 2)).has_groups


def test_all_columns_of_specimens_are_kept_apart():
    halves = [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9, 10, 11]]
    for header in ("group,patient_id", "slide,patient"):
        data = table(header, lambda n, k: f"s{n},p{n // 2}")
        assert (partition(data), sorted(set(data.groups))) == (halves, ["p0", "p1", "p2"])
    chosen = table("group,patient_id", lambda n, k: f"s{n},p{n // 2}", group_column="group")
    assert (partition(chosen), chosen.id_columns) == (PAIRS, ["patient_id"])
    assert partition(table("patient,batch", lambda n, k: f"p{n},{k}")) == PAIRS
    assert partition(table("plate,well", lambda n, k: f"{n // 2},A{n % 2}")) == PAIRS
    assert partition(table("patient", lambda n, k: f"{'pP'[k]}{n}")) == PAIRS


def test_a_pattern_sees_folders_and_overrules_a_column():
    write_specimens(Path("d"), "{label}/x/patient{n}/f_{k}.png")
    for pattern in (r"patient\d+", r"^(.+)/"):
        assert partition(mv.load_images("d", group_pattern=pattern)) == PAIRS
    assert set(mv.load_images("d", group_pattern="^[^_]+").groups) == {"f"}
    assert partition(table("group", lambda n, k: "", group_pattern=r"^\d")) == PAIRS
    with pytest.raises(ValueError, match=r"no column nope.*folder3 \(6 groups\)"):
        mv.load_images("d", group_column="nope")


def test_too_few_groups_stop_the_commands_with_the_choices(run):
    table("patient_id,group", lambda n, k: f"p{n},day{k}")
    for line in (["train", "t.csv", "-o", "m"], ["evaluate", "t.csv"]):
        errors = run(*line, *QUICK, status=1).stderr
        assert "--group-column to one of group (2 groups), patient_id (6 groups)" in errors
    assert not Path("m").exists()
    write_files(Path("d"), *(f"{c}/mouse{n}/{k}.png" for n, c in enumerate("ab") for k in "123"))
    assert "or to none" in run("train", "d", "-o", "m", *QUICK, status=1).stderr


def test_meaningless_labels_score_chance_by_default(run):
    rng = np.random.default_rng(0)
    for n, k in np.ndindex(12, 4):
        pixels = ndimage.rotate(grain(rng, (0.7, 4), (64, 64)), 15 * n, reshape=False)
        write_image(Path("d", "ab"[n % 2], f"m{n}", f"{k}.png"), pixels[12:52, 12:52].clip(0, 1))
    accuracies = []
    for more in ([], ["--group-column", "none"]):
        run("evaluate", "d", "--words", 4, "--no-calibrate", "--folds", 3, "--json", "j", *more)
        accuracies.append(json.loads(Path("j").read_text())["methods"]["fast"]["accuracy"])
    assert accuracies[0] < 0.6 < 0.75 < accuracies[1]


@pytest.mark.parametrize("n_frames", [12, 60])
def test_the_frames_of_one_scene_are_called_that(n_frames):
    rng = np.random.default_rng(0)
    scene = grain(rng, 1.5, (64, 64))
    frames = [scene + rng.normal(0, 0.004, scene.shape) for _ in range(n_frames)]
    data = mv.Dataset(frames, np.arange(n_frames) % 2)
    try:
        said = mv.evaluate(data, quick(n_words=2, calibrate=False), folds=2).warnings
    except ValueError as error:
        said = [str(error)]
    assert "all show one scene" in " ".join(said)


def test_predict_finds_the_groups_too(run):
    write_specimens(Path("d"), "{label}/x{n}/{k}.png")
    data = mv.load_images("d")
    mv.save(quick(n_words=2).fit(data.images, data.labels), "m")
    for folder, names in (("d", "024135"), ("d/a", "024")):
        rows = run("predict", "m", folder, "--per", "group").stdout.splitlines()[1:]
        assert [row.split(",")[0] for row in rows] == [f"x{n}" for n in names]
