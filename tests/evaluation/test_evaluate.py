import json

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image
from scipy import ndimage, stats
from sklearn import metrics
from sklearn.base import clone

import mahavec as mv
from mahavec.report.summaries import summary_of, tables
from tests.synthetic import quick, textures, write_folders

pytestmark = pytest.mark.usefixtures("one_core")


def specimens(seed=0, n_groups=24, per_group=4):
    """Patches of specimens that each have a texture of their own, and a label drawn at random."""
    rng, images = np.random.default_rng(seed), []
    for _ in range(n_groups):
        specimen = ndimage.gaussian_filter(rng.random((52, 52), np.float32), 1.2)
        corners = rng.integers(0, 3, (per_group, 2)) * 3
        images += [
            specimen[y : y + 46, x : x + 46] + rng.normal(0, 0.005, (46, 46)) for y, x in corners
        ]
    groups = np.repeat(np.arange(n_groups), per_group)
    return images, rng.permutation(np.arange(n_groups) % 2)[groups], groups


@pytest.mark.parametrize("metric", ["euclidean", "global", "local"])
def test_random_labels_score_chance_with_groups_and_far_more_without(metric):
    branches = [(mv.DenseSIFT(4), mv.FisherVector(8, metric=metric, max_iter=5))]
    model, honest, leaky = {"EucFV": mv.ImageClassifier(branches, calibrate=False)}, [], []
    for seed in range(3):
        images, labels, groups = specimens(seed)
        grouped = mv.evaluate(mv.Dataset(images, labels, groups), model, folds=4)
        loose = mv.evaluate(mv.Dataset(images, labels), model, folds=4)
        low, high = grouped.methods["EucFV"].interval
        assert low < 0.5 < high
        assert not grouped.warnings
        assert "No groups were given" in loose.warnings[0]
        honest.append(grouped.methods["EucFV"].accuracy)
        leaky.append(loose.methods["EucFV"].accuracy)
    assert np.mean(honest) == pytest.approx(0.5, abs=0.12)
    assert np.mean(leaky) > 0.85


def test_scores_are_scikit_learns_for_models_that_saw_only_their_training_images():
    images, labels = (part[3:] for part in textures(9, noise=1.5, shape=(40, 40)))
    data = mv.Dataset(images, np.select([labels == "down", labels == "across"], [10, 9], 2))
    methods = {"local": quick("LMahaFV"), "words": quick("EucBoVW")}
    evaluation = mv.evaluate(data, methods, folds=3)
    assert evaluation.classes == ["10", "2", "9"]
    for name, template in methods.items():
        result, truth, chances, scores = evaluation.methods[name], [], [], []
        for train, test in evaluation.splits:
            model = clone(template).fit(data.images[train], data.labels[train])
            truth += data.labels[test].tolist()
            chances += model.predict_proba(data.images[test]).tolist()
            scores.append(model.score(data.images[test], data.labels[test]))
        predicted, order = model.classes_[np.argmax(chances, axis=1)], {"labels": [10, 2, 9]}
        assert 0.2 < result.accuracy == metrics.accuracy_score(truth, predicted) < 1
        assert result.scores == scores
        assert result.balanced_accuracy == pytest.approx(
            metrics.balanced_accuracy_score(truth, predicted)
        )
        assert result.top_n == {2: metrics.top_k_accuracy_score(truth, chances, k=2)}
        assert_array_equal(result.confusion, metrics.confusion_matrix(truth, predicted, **order))
        precision, recall, *_ = metrics.precision_recall_fscore_support(
            truth, predicted, zero_division=0, **order
        )
        assert list(result.recall.values()) == pytest.approx(recall)
        assert [p or 0 for p in result.precision.values()] == pytest.approx(precision)
    (pair,) = evaluation.comparisons
    plain = stats.ttest_rel(*(result.scores for result in evaluation.methods.values()))
    assert (pair.t, pair.p) == pytest.approx(tuple(plain))
    assert pair.corrected_t == pytest.approx(plain.statistic / np.sqrt(1 + 3 / 2))
    assert json.loads(json.dumps(evaluation.to_dict(), allow_nan=False)) == evaluation.to_dict()


def test_copies_in_any_format_stay_together_and_conflicts_are_named(tmp_path):
    write_folders(tmp_path)
    with Image.open(tmp_path / "down/06.png") as image:
        image.convert("RGB").save(tmp_path / "down/again.bmp")
        image.save(tmp_path / "across/wrong.tif")
    data = mv.load_images(tmp_path)
    evaluation = mv.evaluate(data, quick(calibrate=False), folds=2, repeats=4)
    same = {n for n, image in enumerate(data.images) if image.stem in ("06", "again", "wrong")}
    assert all(same <= set(train) or same <= set(test) for train, test in evaluation.splits)
    copies, conflict, *_ = evaluation.warnings
    assert "3 images are copies" in copies
    assert "wrong.tif (across)" in conflict
    assert "06.png (down)" in conflict


def test_a_brought_codebook_draws_a_warning_and_a_varied_method_says_so():
    brought = [(mv.DenseSIFT(), mv.VLAD.from_words(np.eye(128)[:3]))]
    data = mv.Dataset(*textures(), groups=np.arange(18))
    methods = [quick("LMahaFV", encoding="vlad"), quick(brought, n_words=None)]
    evaluation = mv.evaluate(data, methods, train_per_class=4, repeats=1)
    assert "custom brings a codebook" in evaluation.warnings[0]
    assert not any("No groups" in warning for warning in evaluation.warnings)
    alone = mv.evaluate(data, methods[0], train_per_class=4, repeats=1)
    assert (
        summary_of(alone)
        .headline()[0]
        .startswith("The method LMahaFV (encoding=vlad, n_words=6) labelled")
    )
    assert tables.comparisons_table(evaluation).rows[0][-1] == "one split: no test"
    with pytest.raises(ValueError, match="The group of image 1 is missing"):
        mv.Dataset(data.images[:2], [0, 1], [7, np.nan])


def test_score_leaves_out_training_images_and_warns_of_unknown_classes():
    images, labels = textures()
    model = quick().fit(images[:12], labels[:12])
    new, new_labels = textures(4, seed=1)
    evaluation = mv.score(model, mv.Dataset([*new, images[0]], [*new_labels, labels[0]]), top_n=3)
    result = evaluation.methods["EucFV"]
    assert result.accuracy == result.top_n[3] == 8 / 12
    assert result.recall == {"across": 1, "down": 1, "slanted": 0}
    assert result.precision["slanted"] is None
    assert "1 of the 13 images, since they trained" in evaluation.warnings[0]
    assert "image 12" in evaluation.warnings[0]
    assert "does not know 1 class" in evaluation.warnings[1]
    with pytest.raises(ValueError, match="None of the labels"):
        mv.score(model, mv.Dataset(new[:2], ["Down", "Across"]))
