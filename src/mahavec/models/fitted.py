"""A fitted model of any kind, and its answers for new images."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, Self, TypeVar

import numpy as np

from mahavec.core.arrays import Array, Indices
from mahavec.embedding.branches import Branch
from mahavec.embedding.embedding import Embedding, Facts, ImageResult, remarks_on
from mahavec.embedding.estimator import ImageEstimator, executor_of, fit_of, idle_warnings, state_of
from mahavec.embedding.training_set import TrainingSet
from mahavec.exceptions import warn
from mahavec.heads.aggregation import TileScores
from mahavec.heads.head import Head
from mahavec.heads.thresholds import FALSE_ALARMS, check_rate
from mahavec.io.pixels import ImageLike, image_list
from mahavec.models.drift import MOST_REMEMBERED
from mahavec.preprocessing.inspection import ImageInfo, requests_as_seen
from mahavec.preprocessing.requests import requests_for
from mahavec.runtime.diagnostics import Code, Diagnostic
from mahavec.runtime.executor import Executor
from mahavec.runtime.steps import Step
from mahavec.runtime.text import counted

AnyHead = TypeVar("AnyHead", bound=Head)


class Choice(NamedTuple):
    """What the method "auto" or "tuned" chose.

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


class TrainingRecord(NamedTuple):
    """What a model knows of its training, so that no test can use the same images unseen."""

    n_images: int
    fingerprints: list[str]  # Of the images.
    hashes: Array  # By these, near copies of them are recognised.
    group_digests: list[str]  # Of the groups, if any were named.
    seed: int
    looks: Array  # Of some of the images, as `UsualLooks.of` takes them.

    @classmethod
    def of(cls, data: TrainingSet, images: Indices, seed: int, most: int | None = None) -> Self:
        """Only the first `most` of the images can be recognised."""
        some = images[:: math.ceil(len(images) / MOST_REMEMBERED)]
        groups = np.unique(data.groups[some], return_inverse=True)[1]
        looks = np.array([data.audit.infos[image].looks for image in some])
        return cls(
            len(images),
            [data.audit.fingerprints[image] for image in images[:most]],
            data.audit.duplicates.to_remember(images[:most]),
            sorted({data.group_digests[n] for n in images[:most] if data.group_digests}),
            seed,
            np.column_stack([looks, data.codes[some], groups]).astype(np.float32),
        )


@dataclass(frozen=True, eq=False)
class FittedModel(Embedding, Generic[AnyHead]):
    """An embedding with a head. Its own branches are fitted on all the training images."""

    head: AnyHead
    training: TrainingRecord
    # Each member's branches, on the same extractors; or none.
    cross_fitted: list[list[Branch]] = field(default_factory=list)
    choice: Choice | None = None

    @property
    def for_head(self) -> Embedding:
        """The embedding whose vectors the head takes."""
        members = [branch for member in self.cross_fitted for branch in member]
        return Embedding(self.preprocessor, members or self.branches)

    def facts(self, rate: float) -> Facts:
        learned = f"none: it learned from {counted(self.training.n_images, 'good image')}"
        facts: Facts = [self._of_the_vector() if len(self.head.classes) else ("classes", learned)]
        if self.cross_fitted:
            facts.append(("", f"cross-fitted, in {len(self.cross_fitted)} members"))
        if self.choice:
            facts += [("chose", self.choice.method), ("", self.choice.reason)]
        return facts + self.head.facts(rate)

    def promises(self, rate: float) -> list[str]:
        return self.head.promises(rate)

    def summary(self, rate: float) -> dict[str, Any]:
        return {
            "target": self.head.target,
            "choice": self.choice and self.choice.method,
            "n_images": self.training.n_images,
            **self.head.summary(rate),
        }

    def scoring_steps(self, executor: Executor) -> list[Step]:
        """From the descriptors of `for_head` to a tile's scores and novelty."""
        return self.head.scoring_steps(self.for_head, executor)

    @contextmanager
    def scoring(
        self,
        images: Sequence[ImageLike],
        executor: Executor,
        strict: bool,
        infos: Sequence[ImageInfo] | None = None,
    ) -> Iterator[Iterator[ImageResult]]:
        """Give an answer for each image, which `tile_scores` reads.

        Unless `strict`, an image that cannot be scored gets a problem, and the rest go on. With
        `infos`, the images must still be what they were when they were inspected.
        """

        def checked(answer: ImageResult) -> ImageResult:
            if Diagnostic(Code.TOO_FEW_PIXELS) in answer.remarks:
                return answer if strict else ImageResult(problem=Diagnostic(Code.TOO_SMALL))
            if answer.values and all(novelty == math.inf for _, novelty in answer.values):
                return answer._replace(remarks=(*answer.remarks, Diagnostic(Code.NO_DESCRIPTORS)))
            return answer

        requests = requests_for(images) if infos is None else requests_as_seen(images, infos)
        steps, activity = self.scoring_steps(executor), self.head.activity
        with self.for_head.answers(requests, steps, executor, activity, strict) as answers:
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
        return self.tile_scores(answers), remarks_on(images, [each.remarks for each in answers])

    def tile_scores(self, answers: Sequence[ImageResult]) -> TileScores:
        pairs = [pair for answer in answers for pair in answer.values]
        return TileScores(
            np.reshape([scores for scores, _ in pairs], (len(pairs), len(self.head.classes))),
            np.array([novelty for _, novelty in pairs]),
            np.repeat(np.arange(len(answers)), [len(each.values) for each in answers]),
            np.array([box for each in answers for box in each.boxes], np.int64).reshape(-1, 4),
            [answer.problem for answer in answers],
        )

    def warnings(self, rate: float) -> list[str]:
        """Refuse a rate of false alarms that is wrong, and say why one cannot be kept."""
        check_rate("false_alarms", rate, FALSE_ALARMS)
        found = [] if rate == FALSE_ALARMS else self.head.shortfall(rate)
        if self.head.aggregator.takes_worst and self.preprocessor.trained_on_crops:
            found.append(
                "This model learned from whole images, so its rate of false alarms holds for each "
                "tile. A good scan of many will be flagged: look at the tiles, or train with "
                "`tile`."
            )
        if self.head.judges_places and self.preprocessor.trained_on_crops:
            found.append(
                "In tiles, no missing or turned component is flagged. Give each part whole."
            )
        return found


def check_has_head(model: Any) -> None:
    if not isinstance(model, ImageEstimator) or not isinstance(fit_of(model).state, FittedModel):
        raise TypeError(
            "This needs a fitted ImageClassifier, ImageRegressor or AnomalyDetector; got "
            f"{type(model).__name__}."
        )


def fitted_of(model: Any) -> FittedModel[Any]:
    check_has_head(model)
    fitted: FittedModel[Any] = state_of(model)
    return fitted


def warnings_for(model: Any) -> list[str]:
    """Those that hold for all of an estimator's answers, with its present settings."""
    return [*idle_warnings(model), *fitted_of(model).warnings(model.false_alarms)]


def scores_of(model: Any, images: Any, strict: bool) -> TileScores:
    scores, remarks = fitted_of(model).score(image_list(images), executor_of(model), strict)
    warn(*idle_warnings(model), *remarks)
    return scores


def assess(model: Any, images: Any, strict: bool) -> Any:
    check_rate("false_alarms", model.false_alarms, FALSE_ALARMS)
    return fitted_of(model).head.assess(scores_of(model, images, strict), model.false_alarms)
