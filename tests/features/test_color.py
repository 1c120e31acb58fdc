import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mahavec as mv

OPPONENT = np.array([[1, -1, 0], [1, 1, -2], [1, 1, 1]]) / np.sqrt([[2], [6], [3]])


@pytest.mark.parametrize("channels", [2, 3, 4, 7])
def test_means_and_deviations_of_four_cells(channels):
    image = np.random.default_rng(0).random((21, 30, channels), np.float32)
    found = mv.LocalColor(step=4, sizes=(3, 5)).transform([image])[0]
    planes = image @ OPPONENT.T if channels == 3 else image
    values, xy = [], []
    for size in (3, 5):
        for top in range(0, 21 - 2 * size + 1, 4):
            for left in range(0, 30 - 2 * size + 1, 4):
                cells = planes[top : top + 2 * size, left : left + 2 * size].reshape(
                    2, size, 2, size, -1
                )
                values.append(np.stack([cells.mean((1, 3)), cells.std((1, 3))], -1).ravel())
                xy.append((left + size - 0.5, top + size - 0.5))
    assert_allclose(found.values, values, atol=1e-6)
    assert_array_equal(found.xy, xy)


def test_grey_is_colour_with_equal_channels():
    grey = np.random.default_rng(0).random((20, 20), np.float32)
    one, three, tiny = mv.LocalColor(position=True).transform(
        [grey, np.dstack([grey] * 3), grey[:5]]
    )
    assert_array_equal(one.values, three.values)
    assert tiny.values.shape == (0, 26)
