"""Whether a batch as a whole has moved from the training images. See `docs/mathematics.md`."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from mahavec.core.arrays import Array, Float64Array
from mahavec.preprocessing.looks import N_LOOKS, Looks
from mahavec.runtime.text import joined

LEAST_BATCH = 20
MOST_REMEMBERED = 2000
_TAIL = 0.0025  # For each look and each direction.
_LEAST_SHIFTS = np.array([0.1, 0.15, 0.03, 0.03])  # A smaller shift of a look harms nothing.
_LEAST_FREEDOM = 3  # With less, no shift at all would count.
_MOST_UNUSUAL = 0.5


class Seen(NamedTuple):
    """What is kept of a new image."""

    looks: Looks
    is_unusual: bool


class UsualLooks(NamedTuple):
    means: Float64Array  # A row for each class.
    counts: Array
    variance: Float64Array  # Within a class.
    likeness: Float64Array  # The correlation of two images of one group.
    group_size: float
    freedom: int

    @classmethod
    def of(cls, record: Array) -> Self:
        """Each row has an image's looks, and then the numbers of its class and its group."""
        looks = record[:, :N_LOOKS].astype(np.float64)
        classes, groups = (np.unique(each, return_inverse=True)[1] for each in record.T[N_LOOKS:])
        counts, sizes = np.bincount(classes), np.bincount(groups)
        means = _sums(looks, classes) / counts[:, None]
        squares = np.sum((residuals := looks - means[classes]) ** 2, axis=0) + 1e-12
        products = np.sum(_sums(residuals, groups) ** 2, axis=0) - squares
        likeness = products / max(sizes @ (sizes - 1), 1) / (squares / len(looks))
        n_cells = len(np.unique([classes, groups], axis=1).T)
        freedom = max(min(n_cells - len(counts), len(sizes) - 1), _LEAST_FREEDOM)
        variance = squares / len(looks) * n_cells / max(n_cells - len(counts), 1)
        return cls(
            means, counts, variance, likeness.clip(0, 1), float(sizes @ sizes / len(looks)), freedom
        )

    def shifts(self, batch: Float64Array) -> Float64Array:
        """How far each look's mean lies beyond any mix of the classes; or 0 if that may be luck."""
        from scipy import special  # Slow to import.

        gaps = batch.mean(axis=0) - self.means
        errors = np.sqrt(self._of_a_mean(len(batch)) + self._of_a_mean(self.counts[:, None]))
        reach = np.maximum(special.stdtrit(self.freedom, 1 - _TAIL) * errors, _LEAST_SHIFTS)
        has_moved = (gaps > reach).all(axis=0) | (gaps < -reach).all(axis=0)
        return np.asarray(has_moved * (self.counts @ gaps) / self.counts.sum())

    def _of_a_mean(self, count: int | Array) -> Float64Array:
        """The variance, if so many images come in groups like the training's."""
        effect = 1 + (np.minimum(count, self.group_size) - 1) * self.likeness
        return np.asarray(self.variance * effect / count)


def _sums(rows: Float64Array, owners: Array) -> Float64Array:
    return np.column_stack([np.bincount(owners, column) for column in rows.T])


def drift_in(batch: Sequence[Seen], usual: UsualLooks | None) -> list[str]:
    """A warning, or none. A model from before the looks were recorded has no `usual`."""
    if len(batch) < LEAST_BATCH:
        return []
    looks, ways = np.array([each.looks for each in batch]), []
    light, sharpness, *tints = np.zeros(N_LOOKS) if usual is None else usual.shifts(looks)
    if light:
        ways.append(f"{'darker' if light < 0 else 'brighter'} ({np.exp(light):.0%} of the light)")
    if sharpness:
        ways.append("blurred" if sharpness < 0 else "sharper or noisier")
    if any(tints):
        ways.append("of another tint")
    if not ways and (share := np.mean([each.is_unusual for each in batch])) >= _MOST_UNUSUAL:
        ways.append(f"otherwise different ({share:.0%} are unusual)")
    return [
        f"As a whole, {len(batch):,} images have drifted from the training's: they are "
        f"{joined(ways)}. Check the light and the camera, or train with such images too."
    ] * bool(ways)
