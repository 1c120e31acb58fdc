"""The default recipe adapts to its images."""

import numpy as np
import pytest
from sklearn.datasets import load_digits

import mahavec as mv
from mahavec.embedding.recipes import METHODS, RecipeContext
from tests.synthetic import textures

pytestmark = pytest.mark.usefixtures("one_core")


def branches(shape, count):
    return METHODS["fast"].branches(RecipeContext([shape] * count, False, None, None, {}))


@pytest.mark.parametrize("shape", [(64, 64), (384, 512), (768, 1024), (40, 1000)])
def test_the_work_an_image_is_bounded_whatever_its_size(shape):
    found = branches(shape, 300)
    assert len(found) == 4
    assert 2_000 < sum(len(branch.extractor.patch_sides(shape)) for branch in found) < 20_000


def test_few_descriptors_get_few_words():
    assert [b.encoder.n_words for b in branches((32, 32), 10)] == [9, 9, 4]


def test_images_too_small_for_sift_keep_the_patches():
    digits = load_digits()
    images = np.pad(digits.images[:400] / 16, [(0, 0), (1, 1), (1, 1)])
    model = mv.ImageClassifier("fast", calibrate=False, random_state=0).fit(
        images[:200], digits.target[:200]
    )
    assert [type(branch.extractor) for branch in model.branches_] == [mv.LocalPatch]
    assert model.score(images[200:], digits.target[200:400]) > 0.6
    with pytest.raises(ValueError, match="too small"):
        model.fit(images[:200, :4, :9], digits.target[:200])


def test_a_hundred_classes_of_five_images():
    rng = np.random.default_rng(0)
    patterns = np.tile(rng.random((100, 1, 4, 4, 3)), (1, 7, 6, 6, 1))
    images = np.clip(patterns + rng.normal(0, 0.1, patterns.shape), 0, 1)
    model = mv.ImageClassifier("fast", calibrate=False, random_state=0)
    model.fit(np.concatenate(images[:, :5]), np.repeat(range(100), 5))
    assert model.score(np.concatenate(images[:, 5:]), np.repeat(range(100), 2)) > 0.95


def test_two_classes_of_five_large_grey_images():
    images, labels = textures(7, classes=("across", "down"), shape=(500, 700))
    tested = np.arange(14) % 7 >= 5
    model = mv.ImageClassifier("fast", calibrate=False, random_state=0)
    model.fit(np.array(images)[~tested], labels[~tested])
    assert model.score(np.array(images)[tested], labels[tested]) == 1
