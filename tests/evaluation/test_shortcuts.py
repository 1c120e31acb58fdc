"""What tells the class without the specimen is found, said beside the headline, and not made up."""

import json

import numpy as np
import pytest
import tifffile
from scipy import stats
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.tree import DecisionTreeClassifier

import mahavec as mv
from mahavec.evaluation import shortcuts
from mahavec.evaluation.factors import COLUMN, Factor, factors_of_columns
from mahavec.evaluation.shortcuts import find_shortcuts, shortcuts_in
from mahavec.io.acquisition import acquisition_of
from mahavec.preprocessing.audit import audit_images
from mahavec.preprocessing.preprocessor import Preprocessor
from mahavec.runtime.executor import Executor
from tests.confounded import FACTORS, texture, write_set
from tests.synthetic import stripes, write_image

pytestmark = pytest.mark.usefixtures("one_core")
QUICK = ("--method", "EucFV:words=4", "--quiet")


def found_in(data):
    audit = audit_images(data, Preprocessor(), Executor.create(1), is_trained=True)
    return [each.shortcut for each in shortcuts_in(audit)]


def among(columns, labels, groups=None):
    columns, labels = {k: list(map(str, v)) for k, v in columns.items()}, list(map(str, labels))
    groups = np.arange(len(labels)) if groups is None else groups
    return [f.shortcut for f in find_shortcuts(factors_of_columns(columns, labels), labels, groups)]


@pytest.mark.parametrize(("factor", "name"), FACTORS.items())
def test_each_kind_is_found_among_others_that_go_by_lot(tmp_path, factor, name):
    noise = sorted({"scanner", "day"} - {factor})
    (found,) = found_in(mv.load_images(write_set(tmp_path, 0, factor, noise)))
    assert (found.name, found.accuracy, found.n_disagreeing) == (name, 0.9, 6)


def test_factors_that_go_by_lot_are_no_shortcut(tmp_path):
    noise = ["scanner", "type", "size", "bar", "border", "camera"]
    assert not found_in(mv.load_images(write_set(tmp_path, 0, noise=noise)))


@pytest.mark.parametrize(("size", "n_classes"), [(1, 2), (3, 2), (6, 2), (1, 10), (2, 5)])
def test_few_sets_without_a_shortcut_get_a_finding(size, n_classes, monkeypatch):
    monkeypatch.setattr(shortcuts, "_SHUFFLES", 500)
    rng, groups, n_false = np.random.default_rng(0), np.arange(60) // size, 0
    for _ in range(300):
        own = rng.normal(size=60)[groups]
        columns = {
            "scanner": rng.integers(2, size=60)[groups],
            "operator": rng.integers(3, size=60),
            "weight": (own + rng.normal(0, 0.5, 60)).round(2),  # It differs between groups.
        }
        n_false += bool(among(columns, groups % n_classes, groups))
    assert n_false <= 15


@pytest.mark.parametrize("size", [1, 5, 10])
def test_a_factor_that_varies_within_the_groups_is_found(size):
    rng, groups = np.random.default_rng(0), np.arange(60) // size
    flipped = [groups % 2 ^ (rng.random(60) < 0.1) for _ in range(10)]
    assert sum(bool(among({"scanner": each}, groups % 2, groups)) for each in flipped) >= 9


def test_the_accuracy_and_the_test_are_those_of_scikit_learn_and_scipy():
    rng, groups = np.random.default_rng(1), np.arange(90) // 2
    codes = groups % 3
    values = np.where(rng.random(45) < 0.8, np.arange(45) % 3, rng.integers(3, size=45))[groups]
    (found,) = find_shortcuts(
        [Factor("f", COLUMN, list(map(str, values)))], list(map(str, codes)), groups
    )
    tree = DecisionTreeClassifier(class_weight="balanced")
    guesses = cross_val_predict(
        tree, np.eye(3)[values], codes, groups=groups, cv=LeaveOneGroupOut()
    )
    assert found.shortcut.accuracy == pytest.approx(np.mean(guesses == codes))
    p = shortcuts._by_shuffling(np.array([0] * 5 + [1] * 4), np.array([0] * 4 + [1] * 5))
    assert p == pytest.approx(stats.fisher_exact([[4, 1], [0, 4]]).pvalue, abs=0.01)


def test_a_column_that_restates_the_label_is_none_but_a_scanner_that_does_is():
    codes = np.arange(60) % 3
    labels, noisy = np.array(["oak", "ash", "elm"])[codes], np.where(np.arange(60) < 4, 0, codes)
    columns = {
        "code": codes,
        "is_oak": codes == 0,
        "variety": np.arange(60) % 6,
        "second opinion": np.array(["Oak", "Ash", "Elm"])[noisy],
        "first_diagnosis": noisy,
        "specimen": 100 * codes + np.arange(60) % 50,
    }
    assert not among(columns, labels)
    (found,) = among(columns | {"Microscope": codes}, labels)
    assert found == ("Microscope", 1.0, None, False, 0, None)


def test_one_class_of_many_and_a_range_of_days_are_found():
    codes = np.arange(120) // 20
    (found,) = among({"lab": codes == 4}, codes)
    assert (found.label, found.accuracy) == ("4", 1)
    days = np.datetime64("2024-01-01") + np.arange(120)
    assert among({"date": days}, codes > 2)[0].accuracy == 1


def test_the_size_of_cut_out_objects_may_be_a_real_sign():
    rng = np.random.default_rng(0)
    images = [np.array(texture(rng, 40 + n)) for n in range(40)]
    (found,) = found_in(mv.Dataset(images, np.arange(40) // 20))
    assert (found.name, found.may_be_real) == ("image size", True)


def test_an_object_in_the_middle_is_no_mark():
    rng, radii = np.random.default_rng(0), np.hypot(*np.indices((96, 96)) - 48)
    images = [(radii < (20 if n % 2 else 14)) + rng.normal(0, 0.05, radii.shape) for n in range(40)]
    assert not found_in(mv.Dataset(images, np.arange(40) % 2))


def test_what_headers_say(tmp_path, data):
    metadata = {"AcquisitionDate": "2023-04-05T06:07:08"}
    tifffile.imwrite(
        path := tmp_path / "a.ome.tif", np.zeros((4, 4), "u1"), compression="lzw", metadata=metadata
    )
    assert acquisition_of(path) == {
        "file type": "TIFF",
        "compression": "LZW",
        "instrument": "",
        "date": "2023-04-05",
    }
    texture(np.random.default_rng(0), 16).save(path := tmp_path / "named.png", "jpeg", quality=40)
    assert acquisition_of(path)["compression"] == "JPEG quality 40"
    import pydicom

    for path in data.glob("formats/vendor/*.dcm"):
        header, found = pydicom.dcmread(path), acquisition_of(path)
        assert found["instrument"].startswith(header.get("Manufacturer", ""))
        assert found["date"].replace("-", "") == (
            header.get("AcquisitionDate") or header.get("StudyDate", "")
        )


@pytest.fixture(scope="module")
def clinic(tmp_path_factory):
    """The species look alike, and the microscopes do not. One of nine specimens shows the truth."""
    rng, root = np.random.default_rng(0), tmp_path_factory.mktemp("clinic")
    rows = ["image,label,specimen,microscope"]
    for number in range(72):
        specimen = number // 8
        is_new = specimen >= 5
        write_image(root / f"{number}.png", stripes(is_new * np.pi / 2, rng))
        species, microscope = ("albicans", "<glabrata>")[specimen >= 4], ("old", "new")[is_new]
        rows.append(f"{number}.png,{species},s{specimen},{microscope}")
    (root / "labels.csv").write_text("\n".join(rows))
    return root / "labels.csv"


def test_it_stands_beside_the_headline_and_spares_the_telling_specimen(clinic, run, tmp_path):
    files = {kind: tmp_path / f"{kind}.txt" for kind in ("json", "report", "suspects")}
    options = [word for kind, path in files.items() for word in (f"--{kind}", path)]
    said = " ".join(run("evaluate", clinic, *QUICK, "--folds", 4, *options).stdout.split())
    sentence = (
        "The microscope alone gives 89%. On the 8 images where microscope and class disagree, the "
        "model is right in 0."
    )
    assert said.index(sentence) < said.index("The set has")
    assert "--batch-column microscope" in said
    assert [each["name"] for each in json.loads(files["json"].read_text())["shortcuts"]] == [
        "microscope"
    ]
    report = files["report"].read_text()
    assert (report.count(sentence), "<glabrata>" in report) == (2, False)
    assert "it could from the microscope" in report
    assert not any(f"/{number}.png" in files["suspects"].read_text() for number in range(32, 40))


@pytest.mark.parametrize(
    "line", [["inspect"], ["train", *QUICK], ["train", *QUICK, "--no-calibrate"]]
)
def test_inspect_and_train_say_it_too(clinic, run, tmp_path, line):
    output = ["-o", tmp_path / "model"] * (line[0] == "train")
    result = run(*line, clinic, *output, "--json", tmp_path / "json")
    assert "Shortcut: The microscope alone gives 89%." in result.stdout
    assert json.loads((tmp_path / "json").read_text())["shortcuts"][0]["name"] == "microscope"


def test_each_direction_between_batches(clinic, run, tmp_path):
    line = ["evaluate", clinic, *QUICK, "--folds", 4, "--batch-column"]
    result = run(*line, "Microscope", "--json", tmp_path / "json", "--report", tmp_path / "html")
    assert "old cannot be tested: the others have fewer than two" in " ".join(result.stderr.split())
    assert "old → new" in result.stdout
    assert (
        "also tested by models that had been trained without it" in (tmp_path / "html").read_text()
    )
    (method,) = json.loads((tmp_path / "json").read_text())["methods"].values()
    assert (list(method["batches"]), method["batches"]["new"]["recall"]["albicans"]) == (
        ["new"],
        None,
    )
    assert "one of: specimen, microscope" in " ".join(run(*line, "lens", status=1).stderr.split())
