"""A model refuses channels that it has not learned from, where a network would take any."""

import numpy as np
import pytest

import mahavec as mv
from tests.synthetic import quick, textures


@pytest.mark.parametrize("n_channels", [2, 5])
def test_a_model_of_grey_images_takes_only_grey_or_colour(n_channels, tmp_path):
    images, labels = textures(3, shape=(30, 30))
    mv.save(quick(n_words=2).fit(images, labels), tmp_path / "model")
    new = [images[0], np.dstack([images[0]] * 3), np.dstack([images[0]] * n_channels)]
    found = mv.load(tmp_path / "model").assess(new)
    assert found.labels.tolist() == [labels[0], labels[0], None]
    assert f"has {n_channels} channels" in found.problems[2]
