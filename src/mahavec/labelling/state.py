"""The labelling state: all that follows from the images, their vectors and their labels."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, TypeVar

import numpy as np

from mahavec.core.arrays import Array, Float32Array, Indices
from mahavec.datasets.columns import specimen_columns
from mahavec.datasets.grouping import join_groups
from mahavec.datasets.places import place_headings
from mahavec.datasets.provenance import CONFIRMED, GIVEN, SAMPLE, SKIPPED
from mahavec.labelling.active_learning import UNLABELLED, RidgeScores, next_to_label, ridge_scores
from mahavec.labelling.labels import NO_ENTRY, Entry, Labels
from mahavec.labelling.listing import Listing, key_of
from mahavec.labelling.object_names import file_name, points_in
from mahavec.labelling.random_sample import RandomSample, draw_sample
from mahavec.labelling.saved_models import Measured

Item = TypeVar("Item")
_LEAST_DOUBT = 0.1  # Images that were offered for being hard lie near 0, with the right label.
_LEAST_TO_DOUBT = 3  # In a smaller class, an image that is held out has nothing to resemble.


@dataclass(frozen=True, eq=False)
class FeatureIndex:
    """What the background work found in the images of one listing. The keys are their names."""

    stamp: str | None = None
    places: Mapping[str, int] = field(default_factory=dict)  # Each image's row in the two arrays.
    vectors: Float32Array = field(default_factory=lambda: np.empty((0, 0), np.float32))
    duplicates: Indices = field(default_factory=lambda: np.empty(0, np.int64))
    problems: Mapping[str, str] = field(default_factory=dict)
    factors: Sequence[Any] = ()  # What the files say of themselves, in the rows' order.


class _Studied(NamedTuple):
    """What no label changes, with an entry for each row of a listing."""

    places: Indices  # The rows of the feature index, or −1 for an image that it lacks.
    readable: Array
    duplicates: Indices
    copies: list[Indices]  # The sets of rows that show one picture.


@lru_cache(1)
def _studied(listing: Listing, features: FeatureIndex) -> _Studied:
    places = np.array([features.places.get(name, -1) for name in listing.names], np.int64)
    duplicates = -1 - np.arange(len(places))
    duplicates[places >= 0] = features.duplicates[places[places >= 0]]
    order = np.argsort(duplicates, kind="stable")
    _, starts, sizes = np.unique(duplicates[order], return_index=True, return_counts=True)
    repeated = zip(starts[sizes > 1], sizes[sizes > 1], strict=True)
    readable = np.array([name not in features.problems for name in listing.names], bool)
    return _Studied(places, readable, duplicates, [order[n : n + size] for n, size in repeated])


@lru_cache(1)
def _vectors(features: FeatureIndex, places: bytes) -> Float32Array:
    return features.vectors[np.frombuffer(places, np.int64)]


@dataclass(frozen=True, eq=False)
class LabellingState:
    """Its arrays have an entry for each row of the listing.

    Each action makes a new one, so only NumPy may visit every row: there may be 100,000.
    """

    listing: Listing
    labels: Labels
    features: FeatureIndex
    seed: int
    pictures: Mapping[str, str] = field(default_factory=dict)  # Each file's digest, by name.
    replaced: frozenset[str] = frozenset()  # Their labels are about another picture.
    measured: Measured = field(default_factory=dict)
    disputed: frozenset[str] = frozenset()  # A shortcut points to another class for these.

    @cached_property
    def known(self) -> dict[int, Entry]:
        """The rows that the table has."""
        named = self.listing.named
        return {named[name]: entry for name, entry in self.labels.entries.items() if name in named}

    @cached_property
    def entries(self) -> list[Entry]:
        return _filled([NO_ENTRY] * len(self.listing.names), self.known)

    @cached_property
    def codes(self) -> Indices:
        codes = {label: code for code, label in enumerate(self.labels.classes)}
        found = np.full(len(self.entries), UNLABELLED)
        found[list(self.known)] = [codes.get(e.label, UNLABELLED) for e in self.known.values()]
        return found

    def _marking(self, rows: Iterable[int]) -> Array:
        found = np.zeros(len(self.listing.names), bool)
        found[list(rows)] = True
        return found

    def made_by(self, *hows: str) -> Array:
        return self._marking(row for row, entry in self.known.items() if entry.how in hows)

    @cached_property
    def skipped(self) -> Array:
        return self.made_by(SKIPPED)

    @property
    def readable(self) -> Array:
        return _studied(self.listing, self.features).readable

    @property
    def places(self) -> Indices:
        return _studied(self.listing, self.features).places

    @property
    def duplicates(self) -> Indices:
        return _studied(self.listing, self.features).duplicates

    @cached_property
    def unanswered(self) -> Array:
        return np.asarray((self.codes == UNLABELLED) & ~self.skipped & self.readable)

    def _by_file(self, cells: Iterable[tuple[int, str]], others: list[str]) -> list[str]:
        """What the table says of one object holds for its field."""
        return _filled(others, {self.listing.owners[row]: cell for row, cell in cells if cell})

    @cached_property
    def given_groups(self) -> list[str]:
        """Of each file, as are the columns and the groups."""
        listed = [self.listing.groups.get(name, name) for name in self.listing.files]
        return self._by_file(((row, entry.group) for row, entry in self.known.items()), listed)

    @cached_property
    def columns(self) -> dict[str, list[str]]:
        """The user's own."""
        listing, named = self.listing, self.listing.named
        places = place_headings(self.labels.columns).values() if listing.objects else ()
        return {
            heading: self._by_file(
                ((named[n], cell) for n, cell in cells.items() if n in named),
                [""] * len(listing.files),
            )
            for heading, cells in self.labels.columns.items()
            if heading not in places
        }

    @cached_property
    def groups(self) -> list[str]:
        """The given ones, joined by any other column that names specimens."""
        options, columns = self.listing.options, self.columns
        if not columns or options.table.group_column or options.group_pattern:
            return self.given_groups
        labels = ((row, entry.label) for row, entry in self.known.items())
        sure, unsure = specimen_columns(
            columns, self._by_file(labels, [""] * len(self.listing.files))
        )
        names = sure or ([] if any(entry.group for entry in self.known.values()) else unsure)
        return (
            join_groups([self.given_groups, *(columns[name] for name in names)])
            if names
            else self.given_groups
        )

    def groups_of(self, rows: Indices) -> list[str]:
        return [self.groups[file] for file in self.listing.owners[rows].tolist()]

    @property
    def has_groups(self) -> bool:
        return self.groups != self.listing.files or bool(self.listing.objects)

    @cached_property
    def is_replaced(self) -> Array:
        """Whether a label is about another picture, or an object that a new mask has moved."""
        listing, named = self.listing, self.listing.named
        points = points_in(self.labels) if listing.objects else {}
        moved = (n for n in points if n in named and not listing.image(named[n]).is_at(*points[n]))
        found = self._marking(named[name] for name in (*self.replaced, *moved) if name in named)
        return np.asarray(found & (self.codes != UNLABELLED))

    def picture_of(self, row: int) -> tuple[str, str]:
        return (name := self.listing.names[row]), self.pictures.get(file_name(name), "")

    @cached_property
    def _blind(self) -> dict[int, str]:
        """A label that has measured a model stays, since the result may have prompted a change."""
        is_blind = self.made_by(GIVEN, SAMPLE) & ~self.is_replaced
        labels = {row: self.known[row].label for row in np.flatnonzero(is_blind).tolist()}
        classes = {identity.id: name for name, identity in self.labels.classes.items()}
        for (name, digest), id in self.measured.items():
            row = self.listing.rows.get(key_of(name), -1)
            if row >= 0 and id in classes and self.pictures.get(file_name(name), digest) == digest:
                labels[row] = classes[id]
        return labels

    @cached_property
    def blind_labels(self) -> list[str]:
        """What each image may be tested against, or empty text."""
        return _filled([""] * len(self.entries), self._blind)

    @cached_property
    def sample(self) -> RandomSample:
        is_blind = self._marking(row for row, label in self._blind.items() if label)
        return draw_sample(
            self.listing, self.groups, self.made_by, is_blind, self.duplicates, self.readable
        )

    @cached_property
    def train_indices(self) -> Indices:
        """The images that a model may learn from."""
        is_usable = self.readable & ~self.is_replaced & ~self.sample.withheld
        return np.flatnonzero((self.codes != UNLABELLED) & is_usable)

    @cached_property
    def scorable(self) -> Indices:
        """The images that may get a suggestion. The arrays below follow these."""
        return np.flatnonzero((self.places >= 0) & ~self.sample.withheld)

    @cached_property
    def vectors(self) -> Float32Array:
        return _vectors(self.features, self.places[self.scorable].tobytes())

    @cached_property
    def scores(self) -> RidgeScores | None:
        return ridge_scores(self.vectors, self.codes[self.scorable], self.duplicates[self.scorable])

    def to_label(self, n: int) -> Indices:
        """While there are no vectors, they come at random."""
        rows = self.scorable
        if not (is_open := self.unanswered[rows]).any():
            order = self.listing.by_lot[::-1]
            return order[(self.unanswered & ~self.sample.withheld)[order]][:n]
        known = (self.vectors, self.codes[rows], self.duplicates[rows], self.scores)
        return rows[next_to_label(*known, is_open, n, self.seed)]

    @cached_property
    def doubtful(self) -> Indices:
        """Places in `scorable`, the most doubtful first."""
        if self.scores is None:
            return np.empty(0, np.int64)
        codes = self.codes[self.scorable]
        doubts, sizes = self.scores.doubts(codes), np.bincount(codes + 1)[codes + 1]
        found = np.flatnonzero((doubts > _LEAST_DOUBT) & (sizes > _LEAST_TO_DOUBT))
        is_open = [
            self.entries[row].how != CONFIRMED and self.listing.names[row] not in self.disputed
            for row in self.scorable[found]
        ]
        found = found[np.array(is_open, bool)]
        return np.asarray(found[np.argsort(-doubts[found], kind="stable")])

    @cached_property
    def copies(self) -> list[Indices]:
        """The sets of images that show one picture, those whose labels disagree first."""
        sets = _studied(self.listing, self.features).copies
        return sorted(sets, key=lambda rows: (not self.disagree(rows), rows[0]))

    def disagree(self, rows: Indices) -> bool:
        return len(set(self.codes[rows].tolist()) - {UNLABELLED}) > 1

    @cached_property
    def digest(self) -> str:
        """It changes with what a model would learn from, or be measured on."""
        parts = [
            [(self.picture_of(row), self.entries[row].label) for row in rows.tolist()]
            for rows in (self.train_indices, self.sample.counted)
        ]
        return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


def _filled(cells: list[Item], known: Mapping[Any, Item]) -> list[Item]:
    for place, cell in known.items():
        cells[place] = cell
    return cells
