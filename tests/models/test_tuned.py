"""The method tuned, on a tiny DINOv2. `benchmarks.tuned` measures the real one."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mahavec as mv
from mahavec.embedding.estimator import state_of
from mahavec.models import auto, tuned, tuner
from mahavec.models.fitting import audit_training, fit_audited
from mahavec.tuning.framing import Framing
from tests.networks import RESNET18
from tests.synthetic import cells, textures, write_image
from tests.without import without_torch

pytestmark = pytest.mark.usefixtures("one_core", "few_tokens")
IMAGES, LABELS = cells()
NEW, NEW_LABELS = cells(4, seed=1)


@pytest.fixture
def new_model(tiny_dinov2):
    return partial(mv.ImageClassifier, "tuned", backbone=str(tiny_dinov2), random_state=0)


@pytest.fixture
def descent():
    from mahavec.tuning import descent

    return descent


def adapters_of(model):
    return model.branches_[-1].extractor.adapters


def test_a_trials_network_knows_nothing_of_the_images_that_it_holds_out(new_model):
    def trial(images):
        audit = audit_training(model := new_model(), mv.Dataset(images, LABELS), False, False)
        (fold,) = fit_audited(model, audit)
        return fold, adapters_of(model)

    fold, final = trial(IMAGES)
    changed, other = trial([x[::-1] if n in fold.held else x for n, x in enumerate(IMAGES)])
    assert_array_equal(changed.held, fold.held)
    digests = [each.model.branches[-1].extractor.adapters.digest for each in (fold, changed)]
    assert digests[0] == digests[1]
    assert len({digests[0], final.digest, other.digest}) == 3
    novelty = fold.model.head.novelty
    assert_allclose(novelty.images.scores, np.sort(fold.scores.novelty)[::-1])


def test_labels_drawn_by_lot_give_chance(new_model):
    images, rng = cells(24)[0], np.random.default_rng(0)
    labels = np.concatenate([rng.permutation(["a", "b"] * 12) for _ in "ab"])  # Even in each kind.
    found = mv.evaluate(mv.Dataset(images, labels), new_model(), folds=3).methods["tuned"]
    assert found.interval[0] < 0.5 < found.interval[1]
    assert len(found.choices) == 3


def test_tuning_lowers_the_loss_of_its_own_images(new_model, descent, monkeypatch):
    losses, loss = [], descent._LOSSES["softmax"]

    def noted(scores, targets):
        found = loss(scores, targets)
        if len(scores) == 8:  # It is a shard, and not the start of the head.
            losses.append(found.item())
        return found

    monkeypatch.setitem(descent._LOSSES, "softmax", noted)
    monkeypatch.setattr(tuner, "MOST_STEPS", 30)
    monkeypatch.setattr(descent, "_HEAD_PENALTY", 10)  # The first head leaves much to learn.
    monkeypatch.setattr(descent, "_RATE_OF_THE_HEAD", 0)
    new_model(symmetry="none").fit(IMAGES, LABELS)
    assert np.mean(losses[-20:]) < 0.8 * np.mean(losses[:20])


def test_a_stopped_tuning_goes_on_and_gives_the_same_model(
    new_model, descent, monkeypatch, tmp_path
):
    steps, descend = [], descent.Tuning._descend

    def counted(*arguments):
        steps.append(None)
        if len(steps) == 12:
            raise KeyboardInterrupt
        descend(*arguments)

    with monkeypatch.context() as patch:
        patch.setenv("MAHAVEC_CACHE", str(tmp_path))
        expected = adapters_of(new_model(n_jobs=2).fit(IMAGES, LABELS))
    monkeypatch.setattr(descent.Tuning, "_descend", counted)
    with pytest.raises(KeyboardInterrupt):
        new_model().fit(IMAGES, LABELS)
    assert adapters_of(new_model().fit(IMAGES, LABELS)).digest == expected.digest
    assert len(steps) == 12 + 2 + 12  # The trial goes on from its tenth step.


def test_on_whole_fields_a_tie_keeps_the_frozen_network(new_model):
    (images, labels), new = textures(noise=0.05), textures(2, seed=1)[0]
    model, deep = (new_model().set_params(method=m).fit(images, labels) for m in ("tuned", "deep"))
    assert model.choice_.method == "deep"
    assert "must lead by two standard errors" in model.choice_.reason
    assert_array_equal(model.predict_proba(new), deep.predict_proba(new))


def test_with_too_few_images_nothing_is_tuned(new_model):
    with pytest.warns(mv.MahavecWarning, match="not calibrated"):
        model = new_model().fit(IMAGES[7:9], LABELS[7:9])
    assert "tuning was not tried" in model.choice_.reason


@pytest.mark.parametrize("target", ["number", "grade", "labels", "tiles"])
def test_it_takes_every_head_and_five_channels(target, new_model, monkeypatch, tmp_path):
    monkeypatch.setattr(tuned, "is_clearly_ahead", lambda *_: False)
    monkeypatch.setattr(tuner, "find_framing", lambda _: Framing(has_objects=True))
    monkeypatch.setattr(tuner, "MOST_STEPS", 2)
    images, new = (
        [np.dstack([x * (1 - n / 9) for n in range(5)]) for x in s] for s in (IMAGES, NEW)
    )
    model = new_model(symmetry="none")
    if target == "number":
        model = mv.ImageRegressor("tuned", backbone=model.backbone, symmetry="none", random_state=0)
    settings = {"grade": {"order": ["smooth", "grainy"]}, "tiles": {"tile": 24}}.get(target, {})

    def truth(labels):
        flags = np.column_stack([labels == "grainy", labels == "smooth"]).astype(int)
        return {"number": 2.5 * flags[:, 0], "labels": flags}.get(target, labels)

    mv.save(model.set_params(**settings).fit(images, truth(LABELS)), tmp_path / "m")
    model = mv.load(tmp_path / "m")
    assert state_of(model).choice.method == "tuned"
    assert adapters_of(model).symmetry == "none"
    assert model.score(new, truth(NEW_LABELS)) > 0.8


@pytest.mark.parametrize("device", ["cpu:0", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_it_trains_and_predicts_on_a_device(device, new_model):
    if device == "cuda" and not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("there is no GPU")
    model = new_model(device=device).fit(IMAGES, LABELS)
    assert adapters_of(model).n_steps == 24
    on_device = model.decision_function(NEW)
    assert_allclose(model.set_params(device=None).decision_function(NEW), on_device, atol=5e-3)
    assert_array_equal(model.predict(NEW), NEW_LABELS)


def test_the_commands_say_what_was_done_and_predict_without_torch(run, tiny_dinov2, tmp_path):
    for n, (pixels, label) in enumerate(zip(*cells(side=96, radius=0.08), strict=True)):
        write_image(tmp_path / "cells" / label / f"{n}.png", pixels)
    train = ("train", tmp_path / "cells", "-o", tmp_path / "m", "--method", "tuned")
    train += ("--backbone", tiny_dinov2)
    said = run(*train, "--symmetry", "flips", "--report", tmp_path / "r.html").stdout
    assert "It chose tuned. Balanced accuracy on" in said
    assert "were mirrored both ways. The network looks at their middle" in said
    page = (tmp_path / "r.html").read_text("utf-8")
    assert all(text in page for text in ("adapters of rank 8 [Hu et al., 2021]", "over 4 poses"))
    predict = ("predict", tmp_path / "m", tmp_path / "cells")
    assert without_torch(*predict).stdout.splitlines() == run(*predict).stdout.splitlines()
    refused = without_torch(*train)
    assert refused.returncode == 1
    assert "For a build without, first install torch" in refused.stderr


def test_auto_tries_it_last_and_within_its_budget(new_model, monkeypatch):
    monkeypatch.setattr(auto, "RECIPES", {k: auto.RECIPES[k] for k in ("probe", "tuned")})
    model, labels = new_model().set_params(method="auto"), ["a", "b"] * 8
    assert "of them)" in model.fit(IMAGES, labels).choice_.reason
    assert list(model.choice_.balanced_accuracies) == ["probe", "tuned"]
    assert "Not tried: tuned" in model.set_params(time_budget=0).fit(IMAGES, labels).choice_.reason


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (mv.ImageClassifier("tuned", backbone=RESNET18), "for the small and base DINOv2"),
        (mv.ImageClassifier("tuned", symmetry="round"), "symmetry must be one of auto, none"),
        (mv.ImageClassifier("tuned", cross_fit=True), "is not cross-fitted"),
        (mv.ImageClassifier("fast", symmetry="any"), "`symmetry` is for the method tuned"),
        (mv.ImageEncoder("tuned"), "an ImageEncoder has none"),
        (mv.ImageEncoder([(mv.DeepFeatures(poses=[8]), mv.VLAD())]), "from 0 to 7"),
        (mv.ImageEncoder([(mv.DeepFeatures(crop=0), mv.VLAD())]), "crop must be a number"),
    ],
)
def test_what_cannot_work_is_refused_before_any_image_is_read(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(["absent.png"] * 2, ["a", "b"])
