"""A source that is never whole in memory serves as any image does."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from mahavec.io import raster
from mahavec.io.raster import ImageSource, Raster
from tests.synthetic import ANGLES, quick, scan

SCANS = [scan(label, np.random.default_rng(n)) for n, label in enumerate(np.repeat([*ANGLES], 2))]
LABELS = np.repeat(list(ANGLES), 2)


class Slide(ImageSource):
    """It refuses to give more than a quarter of its pixels at once."""

    white = 2**16 - 1

    def __init__(self, values):
        self._whole = Raster.of(values)

    shape = property(lambda self: self._whole.shape)
    dtype = property(lambda self: self._whole.dtype)

    def read_region(self, box):
        assert 4 * box.width * box.height <= self.shape[0] * self.shape[1]
        return self._whole.read_region(box).copy()

    def thumbnail(self, *most_pixels):
        return self._whole.thumbnail(*most_pixels)


@pytest.mark.parametrize(
    "reading", [{"tile": 64, "mask": "auto"}, {"tile": 64, "stretch": (1, 99)}, {"max_side": 100}]
)
def test_regions_and_a_thumbnail_are_all_that_a_model_needs(reading, monkeypatch):
    monkeypatch.setattr(raster, "_STRIP_VALUES", 20_000)
    slides = list(map(Slide, SCANS))
    expected, found = (
        quick(channels=[1], calibrate=False, **reading).fit(images, LABELS)
        for images in (SCANS, slides)
    )
    assert_array_equal(found.decision_function(slides), expected.decision_function(SCANS))
