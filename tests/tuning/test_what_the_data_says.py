"""The framing and the symmetry that tuning finds."""

import numpy as np
import pytest

import mahavec as mv
from mahavec.features.network_passes import backbone_of
from mahavec.runtime.executor import Executor
from mahavec.tuning.examples import Examples, kept_for_tuning
from mahavec.tuning.framing import Framing, find_framing, thumbnail_of
from tests.networks import IMAGENET, torch
from tests.synthetic import cells, stripes, textures


def framing_of(images):
    return find_framing(list(map(thumbnail_of, images)))


def test_small_objects_in_the_middle_get_a_crop_that_holds_them():
    images, _ = cells(side=96, radius=0.08)
    assert framing_of(images).has_objects
    assert 0.3 < framing_of(images).crop == framing_of([1 - x for x in images]).crop < 0.5
    assert framing_of(cells()[0]) == Framing(True, 1)
    rng = np.random.default_rng(0)
    scattered = [np.roll(each, rng.integers(96, size=2), (0, 1)) for each in images]
    assert framing_of(scattered) == framing_of(textures()[0]) == Framing(False, 1)
    assert framing_of(np.ones((4, 20, 20), "f")) == Framing(False, 1)


def streaks(*angles):
    rng = np.random.default_rng(0)
    return [stripes(angle, rng, (56, 56), noise=0.1) for angle in angles for _ in range(6)]


@pytest.mark.parametrize(
    ("images", "allowed"),
    [
        (streaks(0, np.pi / 2), ["flips"]),
        (streaks(np.pi / 4, -np.pi / 4), ["none"]),
        (cells(6)[0], ["quarters", "any"]),
    ],
    ids=["rows or columns", "two slants", "cells"],
)
def test_images_are_turned_only_where_that_keeps_their_class(images, allowed):
    from mahavec.tuning.descent import Tuning
    from mahavec.tuning.network import TunableNetwork

    network = TunableNetwork(backbone_of(mv.DeepFeatures()), IMAGENET, torch.device("cpu"))
    pixels, targets = [kept_for_tuning(1, each) for each in images], np.eye(2).repeat(6, axis=0)
    examples = Examples(pixels, targets, np.ones(12), np.arange(12), "softmax", 1)
    assert Tuning(network, examples, 0, Executor()).start(None)[1] in allowed
