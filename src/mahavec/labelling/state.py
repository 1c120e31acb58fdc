"""The labelling state: all that follows from the images, their vectors and their labels."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from mahavec.core.arrays import Array, Float32Array, Indices
from mahavec.datasets.columns import specimen_columns
from mahavec.datasets.grouping import join_groups
from mahavec.datasets.provenance import CONFIRMED, GIVEN, SAMPLE, SKIPPED
from mahavec.labelling.active_learning import UNLABELLED, RidgeScores, next_to_label, ridge_scores
from mahavec.labelling.labels import Entry, Labels
from mahavec.labelling.listing import Listing, key_of
from mahavec.labelling.random_sample import RandomSample, draw_sample
from mahavec.labelling.saved_models import Measured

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


@dataclass(frozen=True, eq=False)
class LabellingState:
    """Its arrays have an entry for each image of the listing."""

    listing: Listing
    labels: Labels
    features: FeatureIndex
    seed: int
    pictures: Mapping[str, str] = field(default_factory=dict)  # Each file's digest, by name.
    replaced: frozenset[str] = frozenset()  # Their labels are about another picture.
    measured: Measured = field(default_factory=dict)
    disputed: frozenset[str] = frozenset()  # A shortcut points to another class for these.

    @cached_property
    def entries(self) -> list[Entry]:
        return list(map(self.labels.of, self.listing.names))

    @cached_property
    def codes(self) -> Indices:
        codes = {label: code for code, label in enumerate(self.labels.classes)}
        return np.array([codes.get(entry.label, UNLABELLED) for entry in self.entries], np.int64)

    @cached_property
    def skipped(self) -> Array:
        return np.array([entry.how == SKIPPED for entry in self.entries], bool)

    @cached_property
    def readable(self) -> Array:
        return np.array([name not in self.features.problems for name in self.listing.names], bool)

    @cached_property
    def unanswered(self) -> Array:
        return np.asarray((self.codes == UNLABELLED) & ~self.skipped & self.readable)

    @cached_property
    def given_groups(self) -> list[str]:
        named = zip(self.listing.names, self.entries, strict=True)
        return [entry.group or self.listing.groups.get(name, name) for name, entry in named]

    @cached_property
    def columns(self) -> dict[str, list[str]]:
        """The user's own."""
        return {
            heading: [cells.get(name, "") for name in self.listing.names]
            for heading, cells in self.labels.columns.items()
        }

    @cached_property
    def groups(self) -> list[str]:
        """The given ones, joined by any other column that names specimens."""
        options = self.listing.options
        if not self.labels.columns or options.table.group_column or options.group_pattern:
            return self.given_groups
        columns = self.columns
        sure, unsure = specimen_columns(columns, [entry.label for entry in self.entries])
        names = sure or ([] if any(entry.group for entry in self.entries) else unsure)
        return (
            join_groups([self.given_groups, *(columns[name] for name in names)])
            if names
            else self.given_groups
        )

    @property
    def has_groups(self) -> bool:
        return self.groups != self.listing.names

    @cached_property
    def places(self) -> Indices:
        """The rows of the feature index, or −1 for an image that it lacks."""
        return np.array(
            [self.features.places.get(name, -1) for name in self.listing.names], np.int64
        )

    @cached_property
    def duplicates(self) -> Indices:
        duplicates = -1 - np.arange(len(self.places))
        duplicates[self.places >= 0] = self.features.duplicates[self.places[self.places >= 0]]
        return duplicates

    @cached_property
    def is_replaced(self) -> Array:
        return np.array([name in self.replaced for name in self.listing.names], bool)

    def picture_of(self, row: int) -> tuple[str, str]:
        return (name := self.listing.names[row]), self.pictures.get(name, "")

    @cached_property
    def blind_labels(self) -> list[str]:
        """What each image may be tested against, or empty text.

        A label on which a model was measured stays, since the result may have prompted a change.
        """
        labels = [entry.label if entry.how in (GIVEN, SAMPLE) else "" for entry in self.entries]
        for row in np.flatnonzero(self.is_replaced).tolist():
            labels[row] = ""
        classes = {identity.id: name for name, identity in self.labels.classes.items()}
        for (name, digest), id in self.measured.items():
            row = self.listing.rows.get(key_of(name), -1)
            if row >= 0 and id in classes and self.pictures.get(name, digest) == digest:
                labels[row] = classes[id]
        return labels

    @cached_property
    def sample(self) -> RandomSample:
        is_blind = np.fromiter(map(bool, self.blind_labels), bool)
        return draw_sample(
            self.listing.keys, self.groups, self.entries, is_blind, self.duplicates, self.readable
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
        return self.features.vectors[self.places[self.scorable]]

    @cached_property
    def scores(self) -> RidgeScores | None:
        return ridge_scores(self.vectors, self.codes[self.scorable], self.duplicates[self.scorable])

    def to_label(self, n: int) -> Indices:
        """While there are no vectors, they come at random."""
        rows = self.scorable
        if not (is_open := self.unanswered[rows]).any():
            rest = np.flatnonzero(self.unanswered & ~self.sample.withheld)
            return np.array(sorted(rest, key=self.listing.keys.__getitem__)[::-1][:n], np.int64)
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
        order = np.argsort(self.duplicates, kind="stable")
        _, starts, sizes = np.unique(self.duplicates[order], return_index=True, return_counts=True)
        repeated = zip(starts[sizes > 1], sizes[sizes > 1], strict=True)
        sets = [order[start : start + size] for start, size in repeated]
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
