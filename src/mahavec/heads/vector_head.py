"""What the heads share that score an image's vector by a linear function."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from mahavec.core.arrays import Array, Float64Array
from mahavec.datasets.dataset import Dataset
from mahavec.datasets.targets import CLASS
from mahavec.embedding.branches import Encoded, signature_length, vector_in_graph, vector_length
from mahavec.embedding.embedding import Embedding
from mahavec.features.network_graph import GraphDescriptors
from mahavec.heads.aggregation import TYPICAL, TileScores
from mahavec.heads.head import Head
from mahavec.heads.novelty import ClassNovelty, NoveltyScorer, Thresholds
from mahavec.heads.testing import LabelledImages
from mahavec.runtime.executor import Executor
from mahavec.runtime.graph_values import ExportError, Value
from mahavec.runtime.steps import Each, Step

Outputs = dict[str, Array]


class Legend(NamedTuple):
    """The words around a map of evidence."""

    title: str
    colours: Sequence[str]  # What each means, the warm one first.
    subject: str  # Of the sentence that says where the picture is.


@dataclass(frozen=True, eq=False)
class VectorHead(Head):
    linear: Any  # A `Linear` or a `LinearSVM`, with a score for each of the classes.
    novelty: NoveltyScorer
    classes: Array

    aggregator = TYPICAL

    @property
    def offsets(self) -> Float64Array:
        """What a decision adds to each score."""
        return np.zeros(len(self.classes))

    def decision_scores(self, scores: TileScores) -> Float64Array:
        """For each image, scores of which the highest is its label's."""
        return scores.means() + self.offsets

    def scoring_steps(self, embedding: Embedding, executor: Executor) -> list[Step]:
        return [embedding.vectorize(executor), Each(partial(_score, self.linear, self.novelty))]

    def in_graph(
        self, embedding: Embedding, pixels: Value, sets: Sequence[GraphDescriptors], rate: float
    ) -> dict[str, Value]:
        vector, signature = vector_in_graph(embedding.branches, [each.values for each in sets])
        if not isinstance(self.novelty, ClassNovelty):
            raise ExportError("it is in the first model format")
        weights, biases = zip(*map(self.linear.of_class, range(len(self.classes))), strict=True)
        lengths = vector_length(embedding.branches), signature_length(embedding.branches)
        novelty = self.novelty.in_graph(vector, signature, lengths)
        flags = {"novelty": novelty, "unusual": novelty > self.novelty.thresholds(rate).image}
        return self.outputs_in_graph(vector @ np.transpose(weights) + biases) | flags

    @abstractmethod
    def outputs_in_graph(self, scores: Value) -> dict[str, Value]:
        """What follows from one image's scores."""

    def shortfall(self, rate: float) -> list[str]:
        return self.novelty.shortfall(rate)

    def test_images(self, data: Dataset, good_label: Any) -> LabelledImages:
        self._check_target(data, CLASS if self.has_classes else self.target)
        if good_label is not None:
            raise ValueError("`good_label` is for a model of good images alone. Leave it out.")
        return LabelledImages(data, list(map(str, self.classes)))

    def legend(self, label: str, was_asked_for: bool) -> Legend:
        highest = "predicted class" if self.has_classes else "label that scores highest"
        subject = label if was_asked_for else f"{label}, the {highest},"
        return Legend(
            f"Evidence for and against “{label}”",
            ("speaks for it", "speaks against it"),
            f"The evidence for and against {subject}",
        )

    @abstractmethod
    def in_words(self, answers: Any) -> str:
        """Its answer for the first image."""


def _score(linear: Any, scorer: NoveltyScorer, encoded: Encoded) -> tuple[Float64Array, float]:
    """A tile without descriptors has an infinite novelty."""
    novelty = scorer.score(*encoded) if encoded.signature.any() else math.inf
    return linear.scores(encoded.vector), novelty


class Assessment:
    """The answers of a head whose outputs follow from the scores alone, at every level."""

    def __init__(self, head: Any, scores: TileScores, thresholds: Thresholds) -> None:
        self._head, self._scores, self._thresholds = head, scores.means(), thresholds
        self.problems = scores.problem_texts
        self.novelty = TYPICAL.novelty(scores.novelty, scores.owners, len(self.problems))
        self.unusual = (self.novelty > thresholds.image) | scores.is_too_small
        self.tiles = SimpleNamespace(
            **head.outputs(scores.values),
            novelty=scores.novelty,
            unusual=scores.novelty > thresholds.tile,
            image_indices=scores.owners,
            boxes=scores.boxes,
        )
        vars(self).update(head.outputs(self._scores))

    def by_group(self, groups: Any) -> SimpleNamespace:
        """Average the scores of each group's images, and take the median of their novelty.

        Parameters
        ----------
        groups : sequence of shape (n_images,)
            Each image's specimen.

        Returns
        -------
        namespace
            The same arrays with an entry for each group, less `problems`, and also `groups` and
            `n_images`. The groups keep the order in which they first appear.
        """
        found = TYPICAL.by_group(groups, self._scores, self.novelty, self.problems)
        return SimpleNamespace(
            **self._head.outputs(found.scores),
            novelty=found.novelty,
            unusual=found.novelty > self._thresholds.for_groups(found.n_answered),
            groups=found.names,
            n_images=found.n_answered,
        )
