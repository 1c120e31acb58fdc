"""What the heads share that score an image's vector by a linear function."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from mahavec.core.arrays import Array, Float64Array
from mahavec.embedding.branches import Encoded
from mahavec.embedding.embedding import Embedding
from mahavec.embedding.sizes import TOO_SMALL
from mahavec.heads.aggregation import TYPICAL, TileScores, group_codes
from mahavec.heads.head import Head
from mahavec.heads.novelty import NoveltyScorer, Thresholds
from mahavec.runtime.executor import Executor
from mahavec.runtime.steps import Each, Step

Outputs = dict[str, Array]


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

    def scoring_steps(self, embedding: Embedding, executor: Executor) -> list[Step]:
        return [embedding.vectorize(executor), Each(partial(_score, self.linear, self.novelty))]

    def shortfall(self, rate: float) -> list[str]:
        return self.novelty.shortfall(rate)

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
        self.problems = np.array(scores.problems, object)
        self.novelty = TYPICAL.novelty(scores.novelty, scores.owners, len(self.problems))
        self.unusual = (self.novelty > thresholds.image) | (self.problems == TOO_SMALL)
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
        names, owners = group_codes(groups, len(self.problems))
        owners, n_groups = owners[answered := self.problems == ""], len(names)
        novelty = TYPICAL.novelty(self.novelty[answered], owners, n_groups)
        sizes = np.bincount(owners, minlength=n_groups)
        return SimpleNamespace(
            **self._head.outputs(TYPICAL.scores(self._scores[answered], owners, n_groups)),
            novelty=novelty,
            unusual=novelty > self._thresholds.for_groups(sizes),
            groups=names,
            n_images=sizes,
        )
