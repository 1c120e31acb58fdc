"""`deep` is the default, and what is kept or sent for it stays private."""

import os
import stat
import sys

import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

import mahavec as mv
from mahavec.features.backbones.official import OFFICIAL, official_folder
from mahavec.features.backbones.weight_files import CONFIG, find_file
from mahavec.runtime.cache import Cache
from tests.hub import hub
from tests.synthetic import parts, textures, write_folders

pytestmark = pytest.mark.usefixtures("one_core", "few_tokens")
IMAGES, LABELS = textures(3, shape=(32, 32))
SMALL = OFFICIAL["dinov2-small"]


def method_of(model, tmp_path):
    mv.save(model, tmp_path / "m")
    return mv.load(tmp_path / "m").method


def test_the_default_is_deep_everywhere(run, folder, tmp_path, shared_cache):
    model = mv.ImageClassifier(random_state=0).fit(IMAGES, LABELS)
    assert_array_equal(
        model.coef_, clone(model).set_params(method="deep").fit(IMAGES, LABELS).coef_
    )
    assert (model.method, method_of(model, tmp_path)) == (None, "deep")
    assert method_of(mv.ImageEncoder().fit(IMAGES), tmp_path) == "deep"
    assert list(mv.evaluate(folder, folds=2).methods) == ["deep"]
    assert "Trained deep" in run("train", folder, "-o", tmp_path / "m").stdout
    assert "The method deep" in run("evaluate", folder, "--folds", 2).stdout


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"n_words": 2}, "fast"),
        ({"encoding": "vlad"}, "fast"),
        ({"metric": "local", "n_words": 6}, "fast"),
        ({"pooling": "max"}, "fast"),
        ({"metric": "euclidean"}, "deep"),
        ({"pyramid": (1, 2)}, "deep"),
    ],
)
def test_a_setting_that_needs_words_varies_fast(settings, expected, tmp_path, shared_cache):
    model = mv.ImageClassifier(calibrate=False, **settings).fit(IMAGES, LABELS)
    assert method_of(model, tmp_path) == expected


def test_without_weights_or_a_network_it_is_fast_and_says_so_first(new_machine, run, tmp_path):
    new_machine(None)
    data = write_folders(tmp_path / "d", per_class=3, shape=(24, 24))
    result = run("train", data, "-o", tmp_path / "m")
    assert result.stderr.startswith("warning: The method fast is used in place of deep")
    assert "Trained fast" in result.stdout
    for model, given in (
        (mv.ImageClassifier(), (IMAGES, LABELS)),
        (mv.AnomalyDetector(false_alarms=0.1), parts(10, shape=(32, 32))[:1]),
    ):
        with pytest.warns(mv.MahavecWarning, match="fast is used in place of deep"):
            assert method_of(model.fit(*given), tmp_path) == "fast"


@pytest.mark.parametrize("name", [CONFIG, "preprocessor_config.json", "model.safetensors"])
def test_a_network_that_is_cut_short_is_named(tmp_path, name):
    for file in official_folder(SMALL).iterdir():
        if file.name == name:
            (tmp_path / name).write_bytes(file.read_bytes()[: file.stat().st_size // 2])
        else:
            (tmp_path / file.name).symlink_to(file.resolve())
    with pytest.raises(ValueError, match=rf"{name} is cut short.*Copy it again"):
        mv.ImageClassifier(backbone=str(tmp_path)).fit(IMAGES, LABELS)


def test_a_disk_that_cannot_be_written_is_not_blamed_on_the_network(new_machine, tmp_path):
    with hub(official_folder(SMALL), commit=SMALL.revision) as address:
        new_machine(address)
        (tmp_path / "hub").touch()  # No folder can be made there, not even by root.
        with pytest.raises(OSError, match=r"hub cannot be written.*\n.*HF_HUB_CACHE") as raised:
            official_folder(SMALL)
    assert "with a network" not in str(raised.value)


def test_no_token_goes_with_public_weights(new_machine):
    tokens, weights = [], official_folder(SMALL)
    with hub(weights, commit=SMALL.revision, tokens=tokens) as address:
        new_machine(address)
        assert official_folder(SMALL) != weights
        find_file("somebody/public", CONFIG)
    assert len(tokens) > 6
    assert not any(tokens)


def test_a_gated_network_gets_it_once_it_has_asked(new_machine):
    tokens, weights = [], official_folder(SMALL)
    with hub(weights, gated=True, tokens=tokens) as address:
        new_machine(address)
        assert find_file("somebody/gated", CONFIG).is_file()
    assert (tokens[0], tokens[-1]) == (None, "Bearer hf_secret")


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")
def test_the_cache_is_for_its_owner_alone(tmp_path):
    def others_may(path):
        return stat.S_IMODE(path.stat().st_mode) & 0o077

    before = os.umask(0o022)
    try:
        (earlier := tmp_path / "earlier").mkdir()
        (earlier / "a.features.cached").touch()
        for folder in (tmp_path / "new" / "cache", earlier):
            Cache(folder)
            assert not others_may(folder)
        Cache(tmp_path / "new").write("a", "features", {"x": IMAGES[0]})
        assert others_may(tmp_path / "new")  # It is the user's, and holds other things.
        assert not others_may(tmp_path / "new" / "a.features.cached")
    finally:
        os.umask(before)
