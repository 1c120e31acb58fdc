import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.preprocessing import normalize
from sklearn.svm import SVC

import mahavec as mv
from mahavec.embedding.estimator import state_of
from tests import oracle
from tests.networks import DINO, RESNET18, counting, small_cnn
from tests.synthetic import textures
from tests.without import without_torch

pytestmark = pytest.mark.usefixtures("one_core")
IMAGES, LABELS = textures(3)
NEW, NEW_LABELS = textures(1, seed=1)


@pytest.fixture(scope="module")
def shared_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("features")


@pytest.fixture
def cache(shared_cache, monkeypatch):
    monkeypatch.setenv("MAHAVEC_CACHE", str(shared_cache))


def fitted(method, **settings):
    return mv.ImageClassifier(method, random_state=0, **settings).fit(IMAGES, LABELS)


@pytest.mark.parametrize("method", ["deep", "probe", "DeepBoW", "DeepFV"])
def test_each_method_learns_explains_saves_and_loads(method, tmp_path, cache, few_tokens):
    model = fitted(method)
    assert_array_equal(model.predict(NEW), NEW_LABELS)
    assert len(state_of(model).cross_fitted) == 3 * method.startswith("Deep")
    found = model.explain(NEW[0])
    assert found.heatmap.sum() + found.bias == pytest.approx(
        model.decision_function(NEW).max(1)[0], abs=1e-3
    )
    mv.save(model, tmp_path / "m")
    assert_array_equal(mv.load(tmp_path / "m").predict_proba(NEW), model.predict_proba(NEW))
    assert (tmp_path / "m").stat().st_size < 4e6


def test_deep_bow_is_the_raw_count_on_resnet18s_last_map(cache):
    model = fitted("DeepBoW", calibrate=False)
    extractor, encoder, _ = model.branches_[0]
    assert (extractor.model, extractor.layers) == (RESNET18, None)
    x, book = extractor.transform(NEW)[0].values, encoder.codebook_
    nearest = (((x - book.center)[:, None] - book.means) ** 2).sum(axis=2).argmin(axis=1)
    assert_array_equal(model.encode(NEW)[0], np.bincount(nearest, minlength=len(book.part)))


def test_the_probe_is_a_linear_svm_on_the_centred_class_token(cache):
    sets = mv.DeepFeatures(DINO, size=224, pooled=True).transform(IMAGES + NEW)
    x = np.vstack([each.values for each in sets]).astype(np.float64)
    x -= x[:9].mean(axis=0)
    x /= np.linalg.norm(x, axis=1, keepdims=True)
    machines = (SVC(kernel="linear", tol=1e-5).fit(x[:9], c == LABELS) for c in np.unique(LABELS))
    expected = np.transpose([machine.decision_function(x[9:]) for machine in machines])
    assert_allclose(fitted("probe", n_words=5).decision_function(NEW), expected, atol=2e-3)


def test_the_network_runs_once_an_image_for_all_splits_methods_layers_and_the_report(tmp_path):
    first = [(mv.DeepFeatures(RESNET18, 1, size=224), mv.VLAD(2))]
    methods = {name: mv.ImageClassifier(name, backbone=RESNET18) for name in ("probe", "deep")}
    methods["own"] = mv.ImageClassifier(first)
    for method in methods.values():
        method.calibrate = False
    with counting() as passes:
        result = mv.evaluate(mv.Dataset(*textures(4)), methods, folds=2, cache=tmp_path / "own")
        mv.write_report(result, tmp_path / "report.html")
    assert sum(passes) == 12


def test_the_result_does_not_depend_on_the_cores_or_the_cache():
    def scores(n_jobs):
        return fitted("probe", backbone=RESNET18, n_jobs=n_jobs).decision_function(NEW)

    first, again = scores(1), scores(2)
    mv.clear_cache()
    assert_array_equal(first, again)
    assert_array_equal(first, scores(2))


def test_a_model_finds_its_weights_elsewhere_and_refuses_others(tmp_path, cache):
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file, save_file

    original = Path(hf_hub_download(RESNET18, "model.safetensors", local_files_only=True)).parent
    folder = shutil.copytree(original, tmp_path / "net")
    mv.save(model := fitted("DeepFV", backbone=folder, calibrate=False), tmp_path / "m")
    expected = model.decision_function(NEW)
    weights = load_file(folder / "model.safetensors")
    weights["layer3.0.conv1.weight"].flat[7] += 1e-3
    (folder / "model.safetensors").unlink()
    save_file(weights, folder / "model.safetensors")
    with pytest.raises(ValueError, match="not those that the model was trained on"):
        mv.load(tmp_path / "m").assess(NEW)
    shutil.rmtree(folder)
    with pytest.raises(OSError, match=r"Cannot load the backbone .*net: there is no such folder"):
        mv.load(tmp_path / "m").assess(NEW)
    moved = mv.load(tmp_path / "m", backbone=RESNET18)
    assert_array_equal(moved.decision_function(NEW), expected)


def test_a_model_on_a_module_needs_that_module_again(tmp_path):
    model = fitted([(mv.DeepFeatures(small_cnn(), "3"), mv.VLAD(3))], calibrate=False)
    mv.save(model, tmp_path / "m")
    with pytest.raises(ValueError, match=r"Sequential.*load\(path, backbone=module\)"):
        mv.load(tmp_path / "m").predict(NEW)
    with pytest.raises(ValueError, match="not those that the model was trained on"):
        mv.load(tmp_path / "m", backbone=small_cnn(seed=1))
    again = mv.load(tmp_path / "m", backbone=small_cnn())
    assert_array_equal(again.decision_function(NEW), model.decision_function(NEW))


def test_tiles_reach_the_network_at_their_own_size(cache):
    model = fitted("DeepFV", tile=64, n_words=2, calibrate=False)
    assert model.branches_[0].extractor.size is None
    found = model.explain(NEW[0])
    assert found.heatmap.sum() + found.bias == pytest.approx(found.score, abs=1e-4)


def test_a_backbone_for_sift_is_refused():
    with pytest.raises(
        ValueError, match="for the methods deep, tuned, probe, auto, DeepBoW, DeepFV"
    ):
        fitted("fast", backbone=DINO)


def test_without_the_extra_dinov2_works_and_other_networks_say_what_to_install(folder, tmp_path):
    mv.save(fitted("probe", backbone=RESNET18), tmp_path / "resnet")
    run, train = partial(without_torch, cwd=tmp_path), ("train", folder, "-o", "m", "--method")
    assert run(*train, "probe").returncode == 0
    assert f"{RESNET18}, with the fingerprint" in run("inspect", "resnet").stdout
    for line in (
        [*train, "DeepFV"],
        [*train, "deep", "--device", "cuda"],
        ["predict", "resnet", folder],
    ):
        done = run(*line)
        assert done.returncode == 1
        assert "pip install '.[deep]'" in done.stderr
        assert "Traceback" not in done.stderr


@pytest.mark.usefixtures("few_tokens")
def test_a_model_that_was_trained_through_torch_answers_the_same_without_it(tmp_path, cache):
    model = fitted("DeepFV", backbone="dinov2-small", n_words=4, device="cpu:0", calibrate=False)
    mv.save(model, tmp_path / "m")
    found = mv.load(tmp_path / "m").decision_function(NEW)
    assert_allclose(found, model.decision_function(NEW), atol=2e-3)


def test_deep_is_the_class_token_beside_three_covariances(cache):
    def tokens(**settings):
        return list(mv.DeepFeatures(size=224, precision="int8", **settings).transform(IMAGES + NEW))

    pooled = np.vstack([each.values for each in tokens(pooled=True)]).astype(np.float64)
    parts = [normalize(pooled - pooled[:9].mean(axis=0))]
    for block, emphasis in ((5, 12), (8, 8), (11, 4)):
        sets = tokens(layers=block, layer_norm=True)
        parts.append(oracle.covariance_vectors(sets[:9], sets, 64, "global", None, emphasis))
    found = fitted("deep", calibrate=False).encode(IMAGES + NEW)
    assert_allclose(found, np.hstack(parts) / 2, atol=1e-5)


@pytest.mark.parametrize(
    "settings", [{"n_words": 4}, {"metric": "local"}, {"pooling": "max"}, {"encoding": "bow"}]
)
def test_deep_has_no_words_and_names_the_method_that_has(settings):
    with pytest.raises(ValueError, match="choose the method DeepFV"):
        fitted("deep", **settings)


@pytest.mark.parametrize(
    "settings",
    [
        {"encoding": "covariance"},
        {"metric": "euclidean", "exact": False},
        {"cross_fit": True, "pyramid": (1, 2)},
        {"tile": 42},
        {"backbone": RESNET18},
    ],
)
def test_options_vary_deep(settings, cache):
    model = fitted("deep", calibrate=False, **settings)
    assert {type(branch.encoder) for branch in model.branches_[1:]} == {mv.CovariancePooling}
    assert bool(state_of(model).cross_fitted) == ("cross_fit" in settings)
    assert_array_equal(model.predict(NEW), NEW_LABELS)


def test_the_fifth_channel_can_carry_the_class(cache, few_tokens):
    def stained(images, seed):
        rng = np.random.default_rng(seed)
        return [np.dstack([rng.random((*image.shape, 4)), image]) for image in images]

    model = mv.ImageClassifier("deep", calibrate=False, random_state=0)
    model.fit(stained(IMAGES, 0), LABELS)
    assert_array_equal(model.predict(new := stained(NEW, 1)), NEW_LABELS)
    found = model.explain(new[0])
    assert found.heatmap.sum() + found.bias == pytest.approx(found.score, abs=1e-4)
    with pytest.raises(ValueError, match="has 1 channel, and the training's images had 5"):
        model.predict(NEW)
