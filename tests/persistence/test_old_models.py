import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mahavec as mv
from tests.data.make import FOLDER, answers, answers_of_format_3, map_of_crops, patchwork, picture
from tests.own_steps import Slopes, Standardized

OF_FORMAT_1 = ["whole", "tiled", "shortlist", "deep"]
OF_FORMAT_2 = [*OF_FORMAT_1, "covariance", "decision", "detector", "eight-bits", "encoder", "own"]
SAMPLES = [(1, name) for name in OF_FORMAT_1] + [(2, name) for name in OF_FORMAT_2]


@pytest.mark.parametrize(("version", "name"), SAMPLES)
def test_a_model_of_every_format_loads_and_predicts_as_it_did(version, name, tmp_path):
    if name == "deep":
        pytest.importorskip("timm")
    rounds_otherwise = name == "eight-bits"  # Processors may round a token to another integer.
    path, trusted = FOLDER / f"format{version}-{name}.safetensors", [Slopes, Standardized]
    expected = json.loads(path.with_suffix(".json").read_text())
    mv.save(mv.load(path, trusted=trusted), tmp_path / "again")
    for file in (path, tmp_path / "again"):
        found = answers(mv.load(file, trusted=trusted))
        assert found.keys() | {"novelty"} == expected.keys() | {"novelty"}
        for key in expected:
            if key in ("labels", "unusual"):
                assert found[key] == expected[key]
            else:
                assert_allclose(found[key], expected[key], atol=0.05 if rounds_otherwise else 1e-3)


def test_a_model_of_crops_keeps_their_size_and_knows_their_near_copies():
    model = mv.load(FOLDER / "format2-crops.safetensors")
    with pytest.warns(mv.MahavecWarning, match="unlike every class"):
        assert map_of_crops(model) == json.loads((FOLDER / "format2-crops.json").read_text())
    data = mv.Dataset([patchwork(0, 1)[:, ::-1], patchwork(1, 8)], ["upright", "level"])
    assert "1 of the 2 images, since near copies" in " ".join(mv.score(model, data).warnings)


def test_the_flag_of_format_1_has_a_novelty_but_cannot_be_moved():
    model, noise = mv.load(FOLDER / "format1-whole.safetensors"), picture(0, 0) % 97 * 40
    found = model.assess([picture(0, 0), noise])
    assert found.unusual.tolist() == [False, True]
    assert found.novelty[0] < found.novelty[1]
    with pytest.raises(ValueError, match="train the model again"):
        model.set_params(false_alarms=0.1).assess([noise])


OF_FORMAT_3 = (
    "terms grade labels number any-positive objects adapters template pixels-fast pixels-deep"
)


@pytest.mark.filterwarnings("ignore::mahavec.MahavecWarning")  # The samples' sets are tiny.
@pytest.mark.parametrize("name", OF_FORMAT_3.split())
def test_each_kind_of_model_of_format_3_answers_as_it_did(name, tmp_path):
    path = FOLDER / f"format3-{name}.safetensors"
    expected = json.loads(path.with_suffix(".json").read_text())
    mv.save(mv.load(path), tmp_path / "again")
    for file in (path, tmp_path / "again"):
        found = answers_of_format_3(name, mv.load(file), tmp_path)
        assert found.keys() == expected.keys()
        for key, values in expected.items():
            if np.asarray(values).dtype.kind == "f":  # 8 bits may round otherwise elsewhere.
                assert_allclose(found[key], values, atol=0.05 if name == "pixels-deep" else 1e-3)
            else:
                assert found[key] == values


def test_the_sample_on_other_terms_gave_the_true_classes():
    scores = json.loads((FOLDER / "format3-terms.json").read_text())["scores"]
    assert np.argmax(scores, axis=1).tolist() == [2, 0, 1]
