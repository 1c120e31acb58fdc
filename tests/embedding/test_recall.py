"""A run keeps a network's descriptors in memory, as far as its budget goes."""

from collections import Counter
from pathlib import Path

import pytest
from numpy.testing import assert_array_equal

import mahavec as mv
from mahavec.features.backbones import onnx_backbone
from mahavec.features.backbones.loading import _loaded
from mahavec.preprocessing.preprocessor import Preprocessor
from mahavec.runtime.memory import Memo

pytestmark = pytest.mark.usefixtures("few_tokens")


@pytest.fixture
def opened(monkeypatch):
    images, plain = [], Preprocessor.open

    def spy(self, image):
        images.append(image)
        return plain(self, image)

    monkeypatch.setattr(Preprocessor, "open", spy)
    return images


@pytest.mark.parametrize("tile", [None, 32])
def test_an_evaluation_opens_each_image_three_times_and_the_budget_changes_no_result(
    folder, opened, tile
):
    def probabilities(**settings):
        model = mv.ImageClassifier("deep", tile=tile, **settings)
        return mv.evaluate(folder, model, folds=3).methods["deep"].probabilities

    kept = probabilities()
    counts = Counter(image for image in opened if isinstance(image, Path))
    # To check, to train and to test. One more opening measures the descriptors.
    assert sorted(counts.values()) == [3] * 17 + [4]
    opened.clear()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Memo, "keep", lambda *_: None)
        assert_array_equal(probabilities(max_memory="2GB"), kept)
    assert min(opened.count(image) for image in counts) > 3


def test_a_memo_keeps_the_first_values_that_fit():
    (memo := Memo()).limit_to(25)
    for key in "abc":
        memo.keep(key, key.upper(), 10)
    assert list(map(memo.get, "abc")) == ["A", "B", None]
    memo.limit_to(15)
    assert list(map(memo.get, "abc")) == ["A", None, None]


def test_the_network_is_not_built_for_features_that_are_in_the_cache(folder, monkeypatch):
    images = mv.load_images(folder).images
    expected = mv.ImageEncoder("deep", random_state=0).fit_transform(images)
    _loaded.clear()
    monkeypatch.setattr(onnx_backbone, "build_graph", None)
    assert_array_equal(mv.ImageEncoder("deep", random_state=0).fit_transform(images), expected)
