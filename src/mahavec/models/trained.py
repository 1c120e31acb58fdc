"""A trained classifier, and its scores of new images."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mahavec.core.arrays import Array, Doubles, Indices
from mahavec.embedding.branches import Branch, Encoded
from mahavec.embedding.embedding import Answer, Embedding, Tiles, summary_of
from mahavec.embedding.sizes import NOTHING_TO_DESCRIBE, TOO_SMALL
from mahavec.heads.calibration import Calibration
from mahavec.heads.decision import Decision
from mahavec.heads.linear import LinearHead
from mahavec.heads.nearest_signature import NearestSignature
from mahavec.heads.novelty import NoveltyDetector
from mahavec.io.pixels import ImageLike
from mahavec.models.predictions import Predictions, TileScores, roll_up
from mahavec.preprocessing.inspection import ImageInfo, requests_as_seen
from mahavec.preprocessing.requests import requests_for
from mahavec.runtime.executor import Executor
from mahavec.runtime.steps import Each, Step

_NO_DESCRIPTORS = "no descriptor was found, so the answer means nothing. Leave such images out."


class Choice(NamedTuple):
    """What the method "auto" chose.

    Attributes
    ----------
    method : str
        The recipe, as the command line would name it.
    reason : str
        Why, in words.
    balanced_accuracies : dict
        The balanced accuracy, on the held-out images, of each recipe that was tried.
    """

    method: str
    reason: str
    balanced_accuracies: dict[str, float]


@dataclass
class _Judge:
    """From a tile's vector to its scores and its novelty, which is infinite if it is empty."""

    head: LinearHead
    novelty: NoveltyDetector | NearestSignature

    def __call__(self, encoded: Encoded) -> tuple[Doubles, float]:
        novelty = self.novelty.score(*encoded) if encoded.signature.any() else math.inf
        return self.head.scores(encoded.vector), novelty


@dataclass(frozen=True, eq=False)
class Trained(Embedding):
    """An embedding with a head. Its own branches are fitted on all the training images."""

    cross_fitted: list[list[Branch]]  # Each member's branches, on the same extractors; or none.
    head: LinearHead
    calibration: Calibration
    novelty: NoveltyDetector | NearestSignature
    classes: Array
    class_counts: Indices
    fingerprints: list[str]  # The training images are recognised by these.
    hashes: Array  # Near copies of them are recognised by these.
    group_digests: list[str]  # The training groups are recognised by these, if any were named.
    seed: int
    choice: Choice | None = None
    decision: Decision | None = None

    @property
    def offsets(self) -> Doubles:
        """What the decision adds to each class's score."""
        n_classes = len(self.classes)
        return self.decision.offsets(n_classes) if self.decision else np.zeros(n_classes)

    def promise(self) -> list[str]:
        """What the decision can promise, if there is one."""
        return [self.decision.promise(self.classes[self.decision.code])] if self.decision else []

    @property
    def for_head(self) -> Embedding:
        """The embedding whose vectors the head takes."""
        members = [branch for member in self.cross_fitted for branch in member]
        return Embedding(self.preprocessor, members or self.branches)

    def judging(self, executor: Executor) -> list[Step]:
        """From the descriptors of `for_head` to a tile's scores and novelty."""
        return [self.for_head.vectorize(executor), Each(_Judge(self.head, self.novelty))]

    @contextmanager
    def scoring(
        self,
        images: Sequence[ImageLike],
        executor: Executor,
        strict: bool,
        infos: Sequence[ImageInfo] | None = None,
    ) -> Iterator[Iterator[Answer]]:
        """Give an answer for each image, which `tile_scores` reads.

        Unless `strict`, an image that cannot be scored gets a problem, and the rest go on. With
        `infos`, the images must still be what they were when they were inspected.
        """

        def checked(answer: Answer) -> Answer:
            if NOTHING_TO_DESCRIBE in answer.remarks:
                return answer if strict else Answer(problem=TOO_SMALL)
            if answer.values and all(novelty == math.inf for _, novelty in answer.values):
                return answer._replace(remarks=(*answer.remarks, _NO_DESCRIPTORS))
            return answer

        requests = requests_for(images) if infos is None else requests_as_seen(images, infos)
        steps = self.judging(executor)
        with self.for_head.answers(requests, steps, executor, "Classifying", strict) as answers:
            yield map(checked, answers)

    def score(
        self,
        images: Sequence[ImageLike],
        executor: Executor,
        strict: bool = True,
        infos: Sequence[ImageInfo] | None = None,
    ) -> tuple[TileScores, list[str]]:
        """All that `scoring` gives, and remarks for the user."""
        with self.scoring(images, executor, strict, infos) as found:
            answers = list(found)
        return self.tile_scores(answers), summary_of(images, [each.remarks for each in answers])

    def tile_scores(self, answers: Sequence[Answer]) -> TileScores:
        judged, owners, boxes, problems = Tiles.of(answers)
        values = np.reshape([scores for scores, _ in judged], (-1, len(self.classes)))
        return TileScores(
            values, np.array([novelty for _, novelty in judged]), owners, boxes, problems
        )

    def predictions(self, scores: TileScores, false_alarms: float) -> Predictions:
        thresholds = self.novelty.thresholds(false_alarms)
        return roll_up(scores, self.classes, self.calibration, self.offsets, thresholds)
