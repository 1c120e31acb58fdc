"""The memory budget: vectors on disk, and the solver that streams them."""

import shutil
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits
from sklearn.svm import SVC

import mahavec as mv
from mahavec.embedding.estimator import state_of
from mahavec.embedding.stream import thread_limit
from mahavec.heads import novelty, streaming_svm
from mahavec.heads.streaming_svm import fit_streaming
from mahavec.runtime import memory
from mahavec.runtime.executor import Executor
from mahavec.runtime.threads import threads
from tests.spying import at_each_stage
from tests.synthetic import quick, textures

TIGHT = 400 * 2**20  # Nothing beyond the program's own share.


def problem(kind):
    rng = np.random.default_rng(0)
    if kind == "long":  # As Fisher vectors: nearly orthogonal, but for what they all share.
        codes = np.arange(900) % 5
        x = 1 + rng.normal(size=(900, 2000)) + 0.08 * rng.normal(size=(5, 2000))[codes]
    else:
        x, codes = load_digits(return_X_y=True)
        codes = np.where(rng.random(len(x)) < 0.1, rng.integers(10, size=len(x)), codes)
    if kind == "two":
        codes = (codes == 3).astype(np.int64)
    if kind != "counts":
        x = x / np.linalg.norm(x, axis=1, keepdims=True)
    return x.astype(np.float32), codes, 0.001 if kind == "counts" else 10.0


@pytest.mark.parametrize("kind", ["long", "noisy", "two", "counts"])
def test_the_streaming_solver_reaches_libsvms_optimum(kind):
    x, codes, cost = problem(kind)
    rows, n_classes = np.arange(0, len(x), 2), codes.max() + 1
    costs = cost * (1 + 2.0 * (codes[rows] == 1))
    coef, intercept = fit_streaming(x, rows, codes[rows], n_classes, costs, 0, map)
    for machine, code in enumerate(range(n_classes) if n_classes > 2 else [1]):
        signs = np.where(codes[rows] == code, 1, -1)
        peer = SVC(kernel="linear", tol=1e-5).fit(x[rows], signs, sample_weight=costs)
        found, best = (
            w @ w / 2 + costs @ np.maximum(1 - signs * (x[rows] @ w + b), 0)
            for w, b in [(coef[machine], intercept[machine]), (peer.coef_[0], peer.intercept_[0])]
        )
        assert found == pytest.approx(best, rel=0.03)
        scores = x[1::2] @ coef[machine] + intercept[machine]
        assert np.abs(scores - peer.decision_function(x[1::2])).mean() < 0.05


def test_threads_change_no_bit_of_it():
    x, codes, _ = problem("long")
    found = []
    for n_jobs in (1, 3):
        with threads(n_jobs) as run:
            found.append(fit_streaming(x, np.arange(900), codes, 5, np.ones(900), 0, run)[0])
    assert_array_equal(*found)


def test_it_says_so_if_it_does_not_settle(monkeypatch):
    monkeypatch.setattr(streaming_svm, "_MOST_PASSES", 1)
    x, codes, _ = problem("noisy")
    with pytest.warns(UserWarning, match="has not settled"):
        fit_streaming(x, np.arange(len(x)), codes, 10, np.full(len(x), 10.0), 0, map)


@pytest.mark.parametrize("settings", [{}, {"cross_fit": True}, {"tile": 48}])
def test_a_tight_budget_gives_nearly_the_same_model_and_leaves_no_file(
    settings, monkeypatch, cache
):
    (images, labels), new = textures(), textures(3, seed=1)[0]
    expected = quick(**settings).fit(images, labels)
    monkeypatch.setattr(SVC, "fit", None)  # libsvm needs the Gram matrix.
    found = quick(max_memory=TIGHT, **settings).fit(images, labels)
    assert_allclose(found.decision_function(new), expected.decision_function(new), atol=0.01)
    assert_allclose(found.predict_proba(new), expected.predict_proba(new), atol=0.02)
    assert_array_equal(found.assess(new).unusual, expected.assess(new).unusual)
    assert_array_equal(found.encode(new), expected.encode(new))
    assert not list(cache.iterdir())


def test_what_does_not_fit_takes_no_memory():
    images, labels = textures(200, shape=(24, 24))
    model = quick(n_words=32, pyramid=[2], max_memory=TIGHT, calibrate=False, n_jobs=1)
    model.set_params(method=[(mv.DenseSIFT(), mv.FisherVector(max_samples=2000, max_iter=2))])
    model.fit(images[::50], labels[::50])  # Loads the kernels.
    tracemalloc.start()
    try:
        vectors = model.fit(images, labels).encode(images)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert vectors.nbytes > 75e6 > 3 * peak


def test_a_full_disk_shows_before_any_sampling(monkeypatch, tmp_path):
    monkeypatch.setenv("MAHAVEC_SCRATCH", str(tmp_path))
    usage = shutil.disk_usage(tmp_path)._replace(free=100 * 2**20 + 100_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    stages, message = [], rf"take 0.111 MB in {tmp_path}, which has 0.1 MB"
    with at_each_stage(stages.append), pytest.raises(OSError, match=message):
        quick(max_memory=TIGHT).fit(*textures())
    assert stages == ["Reading images", "Finding near copies"]
    monkeypatch.setenv("MAHAVEC_SCRATCH", str(tmp_path / "absent"))
    with pytest.raises(FileNotFoundError, match="MAHAVEC_SCRATCH"):
        quick(max_memory=TIGHT).fit(*textures())


def test_a_model_remembers_a_bounded_number_of_signatures(monkeypatch):
    monkeypatch.setattr(novelty, "MOST_ROWS", 30)
    model = quick(tile=38).fit(*textures())
    assert np.bincount(state_of(model).head.novelty.known.codes).tolist() == [10, 10, 10]
    with pytest.warns(UserWarning, match="blank"):
        assert model.assess([np.zeros((48, 64)), textures(1, 1)[0][0]]).unusual.tolist() == [1, 0]


def test_a_given_budget_limits_the_threads_and_the_default_does_not():
    branches = quick(calibrate=False).fit(*textures(1)).branches_
    counts = [
        thread_limit(branches, 1e6, Executor(64, None, m)) for m in (TIGHT, "2GB", "99G", None)
    ]
    assert thread_limit(branches, 1e6, Executor(64, "cuda")) == 8
    assert counts == [1, 5, 64, 64]


@pytest.mark.parametrize(
    ("amount", "size"), [("2GB", 2e9), (" 1.5 gib", 1.5 * 2**30), ("900M", 9e8), (10**9, 1e9)]
)
def test_amounts(amount, size):
    assert memory.Budget(amount).for_vectors == memory.Budget(int(size)).for_vectors > 0


@pytest.mark.parametrize("amount", ["2", "lots", "-1GB", 0, 2.5, True])
def test_an_amount_needs_a_unit(amount):
    with pytest.raises(ValueError, match="such as 4GB"):
        quick(max_memory=amount).fit(["a.png", "b.png"], [0, 1])


def test_a_budget_that_cannot_be_kept_draws_a_warning():
    with pytest.warns(UserWarning, match="is 50 MB, but the program alone takes about 419 MB"):
        memory.Budget("50MB")
