import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mahavec as mv


@pytest.mark.parametrize("channels", [2, 3, 7])
def test_against_the_formula(channels):
    pixels = np.random.default_rng(0).random((33, 41, channels))
    found = mv.LocalPatch(4, (1, 3), position=True).transform([pixels])[0]
    expected, places = [], []
    for size in (1, 3):
        for top in range(0, 33 - 5 * size + 1, 4):
            for left in range(0, 41 - 5 * size + 1, 4):
                patch = pixels[top : top + 5 * size, left : left + 5 * size]
                cells = patch.reshape(5, size, 5, size, -1).mean(axis=(1, 3)).reshape(25, -1).T
                pattern = (cells - cells.mean(axis=1, keepdims=True)).ravel()
                pattern /= np.sqrt(np.sqrt(np.mean(pattern**2)) + 0.003)
                x, y = left + 2.5 * size, top + 2.5 * size
                expected.append([*pattern, *2 * cells.mean(axis=1), x / 41 - 0.5, y / 33 - 0.5])
                places.append((x - 0.5, y - 0.5))
    assert_allclose(found.values, expected, atol=1e-5)
    assert_array_equal(found.xy, places)


def test_grey_counts_as_colour_and_small_or_blank_images_are_harmless():
    grey = np.random.default_rng(0).random((9, 9))
    images = [grey, np.dstack([grey] * 3), np.full((5, 5), 0.25), np.zeros((4, 99))]
    plain, coloured, blank, small = mv.LocalPatch().transform(images)
    assert_array_equal(plain.values, coloured.values)
    assert_allclose(blank.values, [[0] * 75 + [0.5] * 3], atol=1e-5)
    assert small.values.shape == (0, 78)
