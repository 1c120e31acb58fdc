"""The torch code against the CPU's references: on torch's CPU device, and on any GPU."""

from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.mixture import GaussianMixture
from torch.overrides import TorchFunctionMode

import mahavec as mv
from mahavec import gpu
from mahavec.features import network_passes
from tests import oracle
from tests.encoders.test_formulas import COMBINATIONS, ENCODINGS, fitted
from tests.networks import small_cnn
from tests.synthetic import descriptor_sets, quick, textures

CUDA = pytest.param(
    "cuda",
    marks=[pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")],
)


@pytest.fixture(params=["cpu:0", CUDA])
def device(request):
    return request.param


@pytest.mark.parametrize("pooling", ["sum", "average", "max"])
@pytest.mark.parametrize(("encoding", "metric"), COMBINATIONS)
def test_every_encoding_of_a_batch_agrees_with_the_oracle(encoding, metric, pooling, device):
    sets = [descriptor_sets(n_sets=1, rows=rows, seed=rows)[0][0] for rows in (301, 3, 120)]
    encoder = fitted(encoding, metric, pooling=pooling, pyramid=(1, (3, 1)), device=device)
    *found, empty = encoder.set_params(power=1, normalize=False).transform([*sets, []])
    for vector, item in zip(found, sets, strict=True):
        expected = oracle.encode(encoder, item)
        assert_allclose(vector, expected, atol=2e-4 * np.abs(expected).max())
    assert not empty.any()


@pytest.mark.parametrize("metric", ["euclidean", "local"])
@pytest.mark.parametrize("kind", [mv.FisherVector, mv.BagOfWords, mv.VLAD, mv.LLC])
def test_on_real_descriptors_in_several_tiles(real_sets, kind, metric, device, monkeypatch):
    monkeypatch.setattr(gpu, "_NUMBERS_A_BLOCK", 1)
    encoder = kind(64, metric=metric, n_components=40, max_samples=4000, max_iter=3, device=device)
    encoder.set_params(random_state=0).fit(real_sets[1:], np.arange(9) % 3)
    values = real_sets[0].values[::2]
    assert oracle.cosine(encoder.transform([values])[0], oracle.encode(encoder, values)) >= 0.9999


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_narrow_words_far_from_the_centre_and_from_the_origin(dtype, device):
    rng = np.random.default_rng(0)
    means = 1e3 + np.repeat([[-30], [30]], 4, axis=0) + rng.normal(0, 0.01, (8, 16))
    x = (means[rng.integers(8, size=500)] + rng.normal(0, 0.02, (500, 16))).astype(dtype)
    encoder = mv.FisherVector.from_mixture(
        np.full(8, 1 / 8), means, np.full(8, 4e-4), device=device
    )
    assert oracle.cosine(encoder.transform([x])[0], oracle.encode(encoder, x)) >= 0.9999


@pytest.mark.parametrize("encoding", ["bow", "fisher", "fisher-block", "fisher-full"])
def test_fitting_takes_the_same_steps_as_on_the_cpu(encoding, device, monkeypatch):
    sets, _ = descriptor_sets()
    encoder = ENCODINGS[encoding](6, max_iter=4, tol=0, random_state=0)
    expected = clone(encoder).fit(sets)
    for name in ("fitting.pool", "full_covariance.assign"):
        monkeypatch.setattr(f"mahavec.core.{name}", None)
    found = encoder.set_params(device=device).fit(sets)
    assert_allclose(found.codebook_.priors, expected.codebook_.priors, atol=1e-4)
    x = sets[0].values
    assert_allclose(*(oracle.log_likelihood(x, e.codebook_) for e in (found, expected)), atol=0.02)


def test_the_fitted_mixture_is_as_likely_as_scikit_learns(device):
    x = np.vstack(descriptor_sets(rows=400)[0])
    found = mv.FisherVector(24, random_state=0, device=device).fit([x]).codebook_
    peer = GaussianMixture(24, covariance_type="diag", random_state=0).fit(x)
    assert oracle.log_likelihood(x, found).mean() > peer.score(x) - 0.1


@pytest.mark.parametrize(("size", "step"), [(4, 3), (3, 1), (7, 5)])
def test_sift_agrees_with_vlfeat(vl, data, size, step, device):
    grey = mv.read_image(mv.load_images(data / "scene15").images[700])[:120, :151]
    found = mv.DenseSIFT(step, (size,), device=device).transform([grey])[0]
    assert isinstance(found.values, np.ndarray)
    expected, xy, _ = vl.dense_sift(grey, step, size)
    assert_allclose(found.xy, xy)
    kept = found.values.any(axis=1)
    assert kept.mean() > 0.9
    assert oracle.cosine(found.values[kept], expected[kept]).min() >= 0.9999


@pytest.mark.parametrize("flags", [{}, {"root": True, "position": True, "smooth": True}])
def test_sift_of_a_mixed_batch_equals_the_kernels(flags, device):
    rng = np.random.default_rng(0)
    shapes = [(40, 50), (40, 50, 3), (14, 90), (5, 5), (40, 50), (1, 30)]
    images = [rng.random(shape, np.float32) for shape in shapes]
    images[4][:, :30] = 0.5
    extractor = mv.DenseSIFT(2, (3, 6), **flags)
    expected = extractor.transform(images)
    for a, b in zip(extractor.set_params(device=device).transform(images), expected, strict=True):
        assert_allclose(a.values**2, b.values**2, atol=1e-5)
        assert_array_equal(a.xy, b.xy)


@contextmanager
def strictly_apart(monkeypatch):
    """Make the CPU device as strict as a GPU, and give the shapes of what leaves it.

    A tensor made without naming its device lands on "meta", where it spoils any result.
    """
    fetched, numpy = [], torch.Tensor.numpy
    with monkeypatch.context() as patch, torch.device("meta"):
        patch.setattr(torch.Tensor, "__array__", None)
        patch.setattr(torch.Tensor, "numpy", lambda t: fetched.append(t.shape) or numpy(t))
        yield fetched


@pytest.mark.parametrize("encoding", ["fisher", "llc"])
def test_training_and_prediction_on_a_device_give_the_cpus_answers(encoding, monkeypatch, tmp_path):
    (images, labels), new = textures(), textures(3, seed=1)[0]
    model = quick(
        "fast",
        encoding=encoding,
        pooling="sum",
        exact=True,
        pyramid=[1, 2],
        calibrate=False,
        n_jobs=1,
    )
    expected = model.fit(images, labels).decision_function(new)
    with strictly_apart(monkeypatch):
        scores = model.set_params(device="cpu:0").fit(images, labels).decision_function(new)
        explanation = model.explain(new[0])
    assert_allclose(scores, expected, atol=0.05)
    assert explanation.contributions.sum() + explanation.bias == pytest.approx(
        scores[0].max(), abs=2e-3
    )
    monkeypatch.setattr(gpu, "Loop", None)
    monkeypatch.setattr(gpu, "dense_sift", None)
    mv.save(model, tmp_path / "model")
    for on_cpu in (model.set_params(device=None), mv.load(tmp_path / "model")):
        assert_allclose(on_cpu.decision_function(new), scores, atol=5e-3)


def test_deep_features_stay_on_the_device_until_they_are_pooled(monkeypatch, cache):
    images, labels = textures(3)
    branches = [
        (mv.DeepFeatures(small_cnn(), ["1", "3"], scales=(1, 0.5)), mv.FisherVector(3)),
        (mv.DeepFeatures(small_cnn(), "3", pooled=True), mv.VLAD(1, power=1)),
    ]
    model = mv.ImageClassifier(branches, calibrate=False, cross_fit=False, random_state=0, n_jobs=1)
    expected = model.fit(images, labels).decision_function(images)
    mv.clear_cache()
    model.set_params(device="cpu:0")
    # Loading reads the weights.
    backbone = network_passes.backbone_of(mv.DeepFeatures(small_cnn(), device="cpu:0"))
    monkeypatch.setattr(network_passes, "backbone_of", lambda _: backbone)
    with strictly_apart(monkeypatch) as fetched:
        assert_allclose(model.decision_function(images), expected, atol=2e-3)
    assert {shape[0] for shape in fetched} == {3 * len(images), len(images)}  # A row a word.
    assert not list(cache.iterdir())


class Watching(TorchFunctionMode):
    def __init__(self, watch):
        super().__init__()
        self.watch = watch

    def __torch_function__(self, function, types, args=(), kwargs=None):
        return self.watch(function, function(*args, **kwargs or {}))


def test_products_keep_their_mantissa_whatever_the_user_has_allowed(request):
    matmul, conv = torch.backends.cuda.matmul, torch.backends.cudnn.conv
    for owner in (matmul, conv):
        request.addfinalizer(partial(setattr, owner, "fp32_precision", owner.fp32_precision))
        owner.fp32_precision = "tf32"
    seen = {}

    def watch(function, result):
        if (name := function.__name__) in ("matmul", "baddbmm", "baddbmm_", "conv2d"):
            owner = conv if name == "conv2d" else matmul
            seen.setdefault(name, set()).add((owner.fp32_precision, result.dtype))
        return result

    sets = mv.DeepFeatures(small_cnn(), "3", device="cpu:0").transform(textures(1)[0])
    with Watching(watch), torch.autocast("cpu"):
        mv.FisherVector(2, metric="global", device="cpu:0", n_jobs=1).fit_transform(sets)
    assert len(seen) == 4
    assert set.union(*seen.values()) == {("ieee", torch.float32)}
    assert matmul.fp32_precision == "tf32"


def refuse_over(most, refused, _function, result):
    if torch.is_tensor(result) and result.untyped_storage().nbytes() > most:
        refused.append(result.numel())
        raise torch.OutOfMemoryError("CUDA out of memory.")
    return result


@pytest.mark.parametrize("pooling", ["sum", "max"])
def test_a_full_device_shrinks_the_batch_and_the_tile(pooling):
    images, labels = textures(shape=(76, 100))
    model = quick(n_jobs=1, pooling=pooling, calibrate=False).fit(images, labels)
    expected, refused = model.set_params(device="cpu:0").encode(images), []
    with Watching(partial(refuse_over, 2_000_000, refused)):
        assert_allclose(model.encode(images), expected, atol=1e-3)
    assert len(set(refused)) > 3
    with (
        Watching(partial(refuse_over, 200_000, [])),
        pytest.raises(MemoryError, match="smallest batch"),
    ):
        model.encode(images)


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (np.full((4, 11), np.nan), "NaN"),
        (np.full((4, 11), 1e30), "too far"),
        (np.ones((4, 9)), "9 numbers"),
    ],
)
def test_bad_descriptors_get_the_cpus_errors(bad, cause, device):
    with pytest.raises(ValueError, match=cause):
        fitted("fisher", "local", device=device).transform([np.ones((5, 11)), bad])


@pytest.mark.parametrize(
    ("fault", "error"),
    [
        ("CUDA error: CUBLAS_STATUS_ALLOC_FAILED", MemoryError),
        ("CUDA error: launch failure", RuntimeError),
    ],
)
def test_a_fault_of_the_device_is_not_taken_for_a_bad_image(fault, error):
    def fail(function, result):
        if function.__name__ == "conv2d":
            raise RuntimeError(fault)
        return result

    sets = mv.DeepFeatures(small_cnn(), "3", device="cpu:0").transform(textures(1)[0])
    with Watching(fail), pytest.raises(error):
        sets[0]


def test_a_report_on_branches_with_a_device_of_their_own(device, tmp_path):
    model = quick([(mv.DenseSIFT(device=device), mv.FisherVector(device=device))], calibrate=False)
    mv.write_report(mv.score(model.fit(*textures()), mv.Dataset(*textures(2, 1))), tmp_path / "r")
    assert "edges (SIFT), word" in (tmp_path / "r").read_text()


@pytest.mark.parametrize("absent", ["cuda:99", "gpu", "meta"])
def test_an_absent_device_is_refused_before_any_image_is_read(absent):
    missing = ["a.png", "b.png"]
    for attempt in (
        lambda: quick(device=absent).fit(missing, [0, 1]),
        lambda: quick(calibrate=False).fit(*textures(1)).set_params(device=absent).assess(missing),
        lambda: mv.VLAD(2, device=absent).fit(mv.DenseSIFT().transform(missing)),
        lambda: mv.VLAD(2).fit(mv.DenseSIFT(device=absent).transform(missing)),
    ):
        with pytest.raises(ValueError, match=f"torch has no device '{absent}'"):
            attempt()
