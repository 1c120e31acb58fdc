"""Learning the novelty detectors of a training: the final model's, and each fold's."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np
from sklearn.utils import gen_batches

from mahavec.core.arrays import Float32Array, Float64Array, Indices
from mahavec.embedding.training_set import TrainingSet
from mahavec.heads import novelty
from mahavec.heads.aggregation import TYPICAL
from mahavec.heads.novelty import ClassNovelty, NoveltyFeatures
from mahavec.heads.thresholds import ConformalScores

_ROWS_AT_ONCE = 8  # Vectors may be long, and lie on disk.


class Novelty(NamedTuple):
    detector: ClassNovelty
    of_held_rows: Float64Array  # It is NaN for a row that is not among the remembered.


class RememberedRows:
    """The training rows that new images are compared with."""

    def __init__(self, data: TrainingSet, seed: int) -> None:
        self._data, self.rows = data, novelty.rows_to_remember(data.codes[data.owners], seed)
        self._images = data.owners[self.rows]

    def count_sketch(
        self, vectors: Float32Array, signatures: Float32Array, member: int, n_members: int
    ) -> NoveltyFeatures:
        """A member's part of the features, from all rows' vectors and these rows' signatures."""

        def sketched(values: Float32Array, rows: Indices) -> Float32Array:
            width = min(n_members * values.shape[1], novelty.SKETCH_LENGTH)
            out = np.empty((len(rows), width), np.float32)
            for block in gen_batches(len(rows), _ROWS_AT_ONCE):
                out[block] = novelty.count_sketch(values[rows[block]], member, n_members)
            return out

        return NoveltyFeatures(
            sketched(vectors, self.rows), sketched(signatures, np.arange(len(self.rows)))
        )

    def learn(
        self, by_model: Sequence[Sequence[NoveltyFeatures]], held: Sequence[Indices], is_tuned: bool
    ) -> list[Novelty]:
        """For the final model, and then for each fold with its held images.

        The threshold comes from the final model's rows, each with its group left out. But its
        codebook has seen them, and encodes them a little differently from new images. Each fold
        shows that gap, between its own rows and those that it never saw. The gap shrinks in
        proportion as a codebook has more images. A fold that shares the final codebook shows none.

        A tuned network knows its own images far better than that. So then only the rows that a fold
        held out set the threshold, as that fold's network scored them.
        """
        data, images = self._data, self._images
        codes, groups = data.codes[images], data.groups[images]
        known, indicators = novelty.learn_classes(_joined(by_model[0]), codes, groups, images)
        by_fold, gaps, unseen = [], [], np.full_like(indicators, np.nan)
        for parts, some in zip(by_model[1:], held[1:], strict=True):
            rows = np.isin(images, some)  # The few that are remembered may miss a side.
            if parts[0] is by_model[0][0] or rows.all() or not rows.any():
                by_fold.append(known)
                continue
            own = _joined(parts)
            smaller, seen = novelty.learn_classes(
                own.of(~rows), *(x[~rows] for x in (codes, groups, images))
            )
            unseen[rows] = smaller.indicators(own.of(rows))
            of_unseen = (unseen - indicators)[rows].mean(axis=0)
            gaps.append((of_unseen - (seen - indicators[~rows]).mean(axis=0)) * np.mean(~rows))
            by_fold.append(smaller)
        used = np.arange(len(images))
        if gaps and is_tuned:
            used = np.flatnonzero(~np.isnan(unseen[:, 0]))
            indicators, images, groups = unseen[used], images[used], groups[used]
        elif gaps:
            indicators += np.mean(gaps, axis=0)
        scores = novelty.standardised(indicators, standard := novelty.standard_of(indicators))
        scans, by_image = TYPICAL.novelty_by(scores, images)
        wholes, by_group = TYPICAL.novelty_by(by_image, data.groups[scans])
        final = ClassNovelty(
            known,
            standard,
            images=ConformalScores.of(by_image, data.groups[scans]),
            tiles=ConformalScores.of(scores, groups),
            groups=ConformalScores.of(by_group, wholes),
        )
        by_row = np.full(len(data.owners), np.nan)
        by_row[self.rows[used]] = scores
        return [
            Novelty(replace(final, known=own), by_row[data.rows_of(some)])
            for own, some in zip([known, *by_fold], held, strict=True)
        ]


def _joined(members: Sequence[NoveltyFeatures]) -> NoveltyFeatures:
    return NoveltyFeatures.scaled(*(reduce(np.add, parts) for parts in zip(*members, strict=True)))
