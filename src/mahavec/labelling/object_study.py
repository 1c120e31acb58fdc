"""The vectors of many objects, a part at a time, so that labelling need not wait for them all."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from mahavec.core.arrays import Array, Indices
from mahavec.embedding.estimator import executor_of, state_of
from mahavec.embedding.image_encoder import ImageEncoder
from mahavec.labelling.index import index_of, unit_rows
from mahavec.labelling.listing import Listing
from mahavec.labelling.state import FeatureIndex
from mahavec.runtime.cache import Cache, NoCache, cache_key
from mahavec.runtime.progress import no_display
from mahavec.runtime.resuming import stamp

_FIRST, _FIRST_FIELDS, _A_PART = 600, 30, 500
# Every suggestion reads all the vectors, so a larger set gets shorter ones.
_MOST_NUMBERS, _LEAST_AXES, _MOST_AXES = 10**7, 96, 512


class ObjectStudy:
    """The first objects, from many fields, fit the encoder and give the axes for all the rest."""

    def __init__(self, listing: Listing, encoder: ImageEncoder) -> None:
        self._listing, n = listing, len(listing.names)
        by_lot = np.random.default_rng(0).permutation(len(listing.files))[listing.owners]
        self._order = np.argsort(by_lot, kind="stable")
        n_early = max(int((by_lot < np.unique(by_lot)[:_FIRST_FIELDS][-1] + 1).sum()), _FIRST)
        first = np.sort(np.random.default_rng(0).permutation(self._order[:n_early])[:_FIRST])
        self._index = index = index_of(list(map(listing.image, first)), encoder, near_copies=False)
        self.remarks = index.remarks
        self._axes = index.axes(min(max(_MOST_NUMBERS // n, _LEAST_AXES), _MOST_AXES))
        self._vectors = np.zeros((n, len(self._axes)), np.float32)
        self._vectors[first[index.rows]] = unit_rows(index.vectors @ self._axes.T)
        self._is_done = np.isin(np.arange(n), first)
        self._order = self._order[~self._is_done[self._order]]
        self._places = {listing.names[row]: int(row) for row in first[index.rows]}
        self._problems = {listing.names[first[row]]: text for row, text in index.problems.items()}

    def parts(self, labelled: Callable[[], Sequence[str]]) -> Iterator[tuple[FeatureIndex, float]]:
        """All that is known after each part, and its share. What is `labelled` never waits long."""
        listing, cache = self._listing, executor_of(self._index.encoder).cache or Cache()
        key = cache_key(self._index.key, len(self._axes))
        for first in range(0, len(self._order), _A_PART):
            due = np.array([listing.named.get(name, -1) for name in labelled()], np.int64)
            self._take(due := np.sort(due[(due >= 0) & ~self._is_done[due]]), self._encoded(due))
            yield self._features(), float(self._is_done.mean())
            rows = self._order[first : first + _A_PART]
            files = sorted({file for row in rows for file in listing.files_of(row)})
            own = cache_key(key, stamp(files), [listing.names[row] for row in rows])
            if not (kept := cache.read(own, "vectors")):
                kept = {"vectors": self._encoded(rows)}
                if kept["vectors"].any(axis=1).all():  # A fault may pass.
                    cache.write(own, "vectors", kept)
            self._take(rows, kept["vectors"])
        yield self._features(), 1

    def _encoded(self, rows: Indices) -> Array:
        """An object that cannot be read gets zeros."""
        encoder, vectors = self._index.encoder, np.zeros((len(rows), len(self._axes)), np.float32)
        if not len(rows):
            return vectors
        executor = replace(executor_of(encoder), cache=NoCache(), display=no_display)
        objects = list(map(self._listing.image, rows))
        with state_of(encoder).vector_answers(objects, executor, strict=False) as answers:
            for n, answer in enumerate(answers):
                if answer.problem:
                    self._problems[self._listing.names[rows[n]]] = str(answer.problem)
                else:
                    vectors[n] = self._axes @ answer.values[-1]
        return unit_rows(vectors)

    def _take(self, rows: Indices, vectors: Array) -> None:
        self._vectors[rows], self._is_done[rows] = vectors, True
        self._places |= {
            self._listing.names[row]: row for row in rows[vectors.any(axis=1)].tolist()
        }

    def _features(self) -> FeatureIndex:
        """Cells of one kind all look alike, so none counts as another's copy."""
        known = (dict(self._places), self._vectors, np.arange(len(self._vectors)))
        return FeatureIndex(self._listing.stamp, *known, dict(self._problems))
