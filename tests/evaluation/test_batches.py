"""Each batch is tested by a model that has seen neither it nor its specimens."""

import numpy as np
import pytest
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.neighbors import NearestCentroid
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import mahavec as mv
from mahavec.evaluation.results import record_of

BY_BRIGHTNESS = make_pipeline(
    FunctionTransformer(lambda images: [[np.mean(image)] for image in images]), NearestCentroid()
)


def scanned(scanners, groups):
    """The third scanner is so bright that its dark class looks like the others' bright one."""
    rng, labels = np.random.default_rng(0), np.arange(len(groups)) // 3 % 2
    levels = 0.3 + 0.1 * labels + 0.1 * (scanners == 2)
    data = mv.Dataset([rng.normal(level, 0.02, (8, 8)) for level in levels], labels, groups)
    data.metadata["scanner"] = np.array(list("ABC"), object)[scanners]
    return data


def test_it_equals_scikit_learns_test_that_leaves_one_out():
    data = scanned(scanners := np.arange(90) // 30, np.arange(90) // 3)
    (result,) = mv.evaluate(data, BY_BRIGHTNESS, batch_column="scanner").methods.values()
    expected = data.labels == cross_val_predict(
        BY_BRIGHTNESS, list(data.images), data.labels, groups=scanners, cv=LeaveOneGroupOut()
    )
    assert [each.accuracy for each in result.batches.values()] == expected.reshape(3, -1).mean(
        1
    ).tolist()
    assert result.batches["C"].recall == {"0": 0, "1": 1}
    assert result.metrics["unseen_batches"].value == expected.mean()


@pytest.mark.parametrize("per", ["image", "group"])
def test_specimens_that_every_scanner_saw_stay_apart(per):
    data = scanned(scanners := np.arange(90) % 3, groups := np.arange(90) // 3)
    found = mv.evaluate(data, BY_BRIGHTNESS, batch_column="scanner", per=per)
    (predictions,) = record_of(found).methods.values()
    splits = [each.split for each in predictions.of_images.across.predictions.outcomes]
    assert sorted(np.concatenate([test for _, test in splits])) == list(range(90))
    for train, test in splits:
        assert all(set(own[train]).isdisjoint(own[test]) for own in (scanners, groups))
    assert [each.n_tested for each in found.methods["Pipeline"].batches.values()] == [30] * 3


def test_a_column_with_too_many_values_is_refused():
    data = scanned(np.arange(90) % 3, np.arange(90) // 3)
    data.metadata["scanner"] = np.arange(90).astype(str).astype(object)
    with pytest.raises(ValueError, match="has 90 values"):
        mv.evaluate(data, BY_BRIGHTNESS, batch_column="scanner")
