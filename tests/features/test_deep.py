"""The references are the libraries' own forward passes, on pixels normalised here."""

import json
import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import mahavec as mv
from tests.networks import DINO, IMAGENET, RESNET18, RESNET50, counting, small_cnn, torch

timm = pytest.importorskip("timm")
transformers = pytest.importorskip("transformers")

RGB = np.random.default_rng(0).random((300, 400, 3), np.float32)


def batch(pixels, normalization=IMAGENET):
    mean, deviation = np.array(normalization, np.float32)
    return torch.from_numpy((pixels - mean) / deviation).permute(2, 0, 1)[None]


def one(pixels, *arguments, **settings):
    return mv.DeepFeatures(*arguments, **settings).transform([pixels])[0]


def assert_same(found, expected):
    expected = (
        expected[0].flatten(1).T if expected.ndim == 4 else expected.reshape(-1, expected.shape[-1])
    )
    assert found.values.dtype == np.float32
    assert_allclose(found.values, expected.numpy(), atol=2e-4 * float(expected.abs().max()))


@pytest.fixture(autouse=True)
def _no_gradients():
    with torch.no_grad():
        yield


@pytest.mark.parametrize("shape", [(224, 224), (75, 131), (14, 200)])
def test_dinov2_gives_its_patch_tokens_blocks_and_class_token(shape):
    pixels = RGB[: shape[0], : shape[1]]
    own = transformers.AutoModel.from_pretrained(DINO)(batch(pixels), output_hidden_states=True)
    assert_same(found := one(pixels, DINO), own.last_hidden_state[:, 1:])
    assert_same(one(pixels, DINO, 5), own.hidden_states[6][:, 1:])
    assert_same(one(pixels, DINO, pooled=True), own.pooler_output)
    centres = np.indices((shape[0] // 14, shape[1] // 14)).reshape(2, -1).T[:, ::-1] * 14 + 6.5
    assert_allclose(found.xy, centres, atol=1e-4)


@pytest.mark.parametrize("name", [RESNET18, "resnet18.a1_in1k"])
def test_timm_resnet_gives_its_maps(name):
    model, pixels = timm.create_model(f"hf-hub:{RESNET18}", pretrained=True).eval(), RGB[:101, :150]
    assert_same(one(pixels, name), final := model.forward_features(batch(pixels)))
    assert_same(one(pixels, name, pooled=True), final.mean(dim=(2, 3)))
    (third,) = model.forward_intermediates(batch(pixels), [3], intermediates_only=True)
    assert_same(one(pixels, name, "layer3"), third)
    assert_same(one(pixels, name, -2), third)


def test_transformers_resnet_gives_its_maps():
    pixels = RGB[:90, :130]
    own = transformers.AutoModel.from_pretrained(RESNET50)(batch(pixels), output_hidden_states=True)
    assert_same(one(pixels, RESNET50), own.last_hidden_state)
    assert_same(one(pixels, RESNET50, 1), own.hidden_states[2])
    assert_same(one(pixels, RESNET50, pooled=True), own.pooler_output)


def test_a_folder_brings_its_normalisation_and_registers_are_left_out(tmp_path):
    settings = {"hidden_size": 24, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = transformers.Dinov2WithRegistersConfig(num_register_tokens=4, **settings)
    (model := transformers.Dinov2WithRegistersModel(config).eval()).save_pretrained(tmp_path)
    with pytest.warns(UserWarning, match="ImageNet's values"):
        one(RGB[:32, :48], tmp_path)
    own = ([0.1, 0.2, 0.3], [0.5, 0.6, 0.7])
    text = json.dumps({"image_mean": own[0], "image_std": own[1]})
    (tmp_path / "preprocessor_config.json").write_text(text)
    expected = model(batch(RGB[:32, :48], own)).last_hidden_state[:, 5:]
    assert_same(one(RGB[:32, :48], tmp_path), expected)


def test_a_timm_folder_with_a_transformer_takes_any_size(tmp_path):
    settings = {"depth": 2, "reg_tokens": 3}
    model = timm.create_model("vit_tiny_patch16_224", dynamic_img_size=True, **settings).eval()
    timm.models._hub.save_for_hf(model, tmp_path, model_args=settings, safe_serialization=True)
    own = batch(RGB[:48, :80], [[0.5] * 3] * 2)
    assert_same(one(RGB[:55, :90], tmp_path), model.forward_features(own)[:, 4:])


def test_a_network_of_one_size_says_that_it_resizes_and_may_keep_channels_last():
    model = timm.create_model("swin_tiny_patch4_window7_224", embed_dim=12, depths=(1,) * 4).eval()
    assert_same(one(RGB[:224, :224], model), model.forward_features(batch(RGB[:224, :224]))[0])
    with pytest.warns(UserWarning, match="resized to 224×224"):
        assert one(RGB, model).values.shape == (49, 96)
    wide = timm.create_model("swin_tiny_patch4_window7_224", depths=(1,) * 4)
    assert one(RGB[:224, :224], wide, 0).values.shape == (56 * 56, 96)


def test_a_layer_does_not_suffer_from_a_later_one_that_takes_one_size():
    nn = torch.nn
    model = nn.Sequential(nn.Conv2d(3, 2, 8, 8), nn.Flatten(), nn.Linear(2 * 28 * 28, 5))
    with pytest.warns(UserWarning, match="resized"):
        assert one(RGB[:96, :128], model, "2").values.shape == (1, 5)
    assert len(one(RGB[:96, :128], model, "0")) == len(one(RGB[1:97, :128], model, "0")) == 192


@pytest.mark.parametrize(
    ("name", "layer", "options"),
    [
        ("alexnet", "features.11", {}),
        ("resnet18", "layer4", {}),
        ("inception_v3", "Mixed_7c", {"init_weights": False}),
    ],
)
def test_the_studys_networks_as_modules(name, layer, options):
    models = pytest.importorskip("torchvision.models")
    model, seen = getattr(models, name)(**options), []
    found = one(RGB[:120, :140], model, layer)
    assert model.training  # The user's module is left as it was.
    model.get_submodule(layer).register_forward_hook(lambda *hook: seen.append(hook[2].clone()))
    model.eval()(batch(RGB[:120, :140]))
    assert_same(found, seen[0])


def test_a_layer_is_taken_before_a_later_one_overwrites_it():
    both = one(RGB[:40, :40], small_cnn(), ["0", "1"]).values
    assert both[:, :6].min() < 0
    assert_array_equal(both[:, 6:], np.maximum(both[:, :6], 0))


def test_layers_join_on_the_finest_grid_and_scales_follow_one_another():
    fine, coarse, both = (one(RGB[:40, :48], small_cnn(), x) for x in ("1", "3", ["3", "1"]))
    enlarged = coarse.values.reshape(10, 12, -1).repeat(2, 0).repeat(2, 1).reshape(480, -1)
    assert_array_equal(both.values, np.hstack([enlarged, fine.values]))
    scaled = one(RGB[:40, :48], small_cnn(), "3", scales=(1, 0.5))
    assert_array_equal(scaled.values[:120], coarse.values)
    assert_allclose(scaled.xy[[120, -1]], [[3.5, 3.5], [43.5, 35.5]])


@pytest.mark.parametrize("shape", [(1, 1), (5, 300), (33, 47, 2), (300, 400, 3)])
def test_any_shape_works(shape):
    pixels = np.random.default_rng(0).integers(0, 255, shape, np.uint8)
    for found in (one(pixels[:60], DINO), one(pixels, DINO, size=56), one(pixels, RESNET18)):
        assert len(found)
        assert np.isfinite(found.values).all()
        assert (
            np.abs(found.xy + 0.5 - np.divide(shape[1::-1], 2)) < np.divide(shape[1::-1], 2)
        ).all()


def test_a_large_image_passes_in_windows_at_its_own_scale():
    pixels = np.tile(RGB[:64], (1, 6, 1))
    with counting() as passes:
        found = one(pixels, small_cnn(), "3").values.reshape(16, 600, -1)
    expected = small_cnn()(batch(pixels))[0].permute(1, 2, 0).numpy()
    assert len(passes) == 3
    assert np.isclose(found, expected, atol=1e-5).all(axis=(0, 2)).sum() >= 600 - 4  # The seams.


def test_images_of_one_size_pass_in_batches_with_the_same_result(cache):
    images = [RGB[n : n + 40 + 8 * (n == 2), :40] for n in range(7)]
    single = list(mv.DeepFeatures(small_cnn(), "3").transform(images))
    mv.clear_cache()
    sets = mv.DeepFeatures(small_cnn(), "3", batch_size=4).transform(images)
    with counting() as passes:
        mv.VLAD(2, n_jobs=1).fit(sets)
    assert passes == [3, 1, 3]
    for found, expected in zip(pickle.loads(pickle.dumps(sets)), single, strict=True):
        assert_allclose(found.values, expected.values, atol=1e-5)


def test_the_cache_goes_by_pixels_weights_and_settings(cache):
    def runs(pixels, model, **settings):
        with counting() as passes:
            one(pixels, model, "3", **settings)
        return len(passes)

    other = small_cnn()
    other[0].stride = (1, 1)
    assert runs(RGB, small_cnn()) == 1
    assert runs(RGB.copy(order="F"), small_cnn()) == runs(RGB, small_cnn(), pooled=True) == 0
    assert runs(RGB[::-1], small_cnn()) == runs(RGB, small_cnn(seed=1)) == runs(RGB, other) == 1
    assert runs(RGB, small_cnn(), size=64) == 1
    assert runs(RGB, small_cnn(), normalization=[[0.5] * 3] * 2) == 1
    for entry in cache.iterdir():
        entry.write_bytes(entry.read_bytes()[:-4] + b"1234")
    assert runs(RGB, small_cnn()) == 1
    (cache / "mine.txt").write_text("kept")
    assert mv.clear_cache() > 0
    assert [path.name for path in cache.iterdir()] == ["mine.txt"]


def test_the_cache_keeps_to_its_limit(cache, monkeypatch):
    monkeypatch.setenv("MAHAVEC_CACHE_GB", "50e-6")
    list(mv.DeepFeatures(small_cnn(), "3").transform([RGB[n:, :16] for n in range(20)]))
    assert 20_000 < sum(path.stat().st_size for path in cache.iterdir()) <= 50_000


def test_a_clone_shares_its_module():
    extractor = mv.DeepFeatures(small_cnn(), "3")
    assert clone(extractor).model is extractor.model


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"model": small_cnn()}, "a module needs layers.*such as 3, 2"),
        ({"model": RESNET18, "layers": "nope"}, "no layer 'nope'.*0 to 4.*layer4"),
        ({"model": RESNET18, "layers": 9}, "no layer 9"),
        ({"model": RESNET18, "device": "cuda:99"}, "no device 'cuda:99'"),
        ({"model": RESNET18, "fingerprint": "00"}, "not those that the model was trained on"),
        ({"model": 5}, "Hugging Face or timm name"),
        ({"scales": ()}, "scales must list"),
        ({"normalization": (0.5, 0.5)}, "normalization must be"),
    ],
)
def test_mistakes_are_refused_before_any_image_is_read(arguments, message):
    with pytest.raises(ValueError, match=message):
        mv.DeepFeatures(**arguments).transform(["absent.png"])


def test_without_the_network_the_message_says_where_to_point(tmp_path):
    script = f"import mahavec; mahavec.DeepFeatures({RESNET18!r}).transform([])"
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-c", script], env=offline, capture_output=True, text=True
    )
    assert "Cannot load the backbone" in done.stderr
    assert "into a folder, and give that as `backbone`" in done.stderr
