"""What every head does. A kind of model differs from the others only in its head."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

from mahavec.core.arrays import Array
from mahavec.datasets.targets import CLASS, GRADE
from mahavec.embedding.embedding import Embedding
from mahavec.heads.aggregation import Aggregator, TileScores
from mahavec.runtime.executor import Executor
from mahavec.runtime.steps import Step

Facts = list[tuple[str, object]]


class Verdict(NamedTuple):
    """What a gallery says of one image."""

    heading: str
    sureness: float  # It orders the images under a heading.
    caption: str
    marks: list[str]


class Head(ABC):
    """Each `rate` is the share of ordinary images that may be marked as unusual."""

    target: ClassVar[str]  # What it gives. A model file knows it by this name.
    aggregator: ClassVar[Aggregator]
    activity: ClassVar[str]  # What the progress bar calls its work.
    classes: Array  # The names of its scores. A head may have none.

    @abstractmethod
    def scoring_steps(self, embedding: Embedding, executor: Executor) -> list[Step]:
        """From a tile's descriptors to a pair: a score for each class, and the novelty."""

    @abstractmethod
    def assess(self, scores: TileScores, rate: float) -> Any:
        """The answers for the images, with `novelty`, `unusual`, `tiles` and `by_group`."""

    @abstractmethod
    def shortfall(self, rate: float) -> list[str]:
        """A warning, if too few images were held out to keep this rate."""

    def promises(self, rate: float) -> list[str]:
        """What new images can be expected to get, in sentences."""
        return []

    @abstractmethod
    def facts(self, rate: float) -> Facts:
        """What `mahavec inspect` lists of it."""

    @abstractmethod
    def summary(self, rate: float) -> dict[str, Any]:
        """What it adds to a model's JSON."""

    @abstractmethod
    def columns(self, top: int, unsure_below: float | None) -> list[str]:
        """Its columns in a table of predictions. An option that does not apply is refused."""

    @abstractmethod
    def cells(self, answers: Any, index: int, unsure_below: float | None) -> dict[str, Any]:
        """One tile's, image's or group's values by column. What is unknown is left out."""

    @abstractmethod
    def verdict(self, answers: Any, rate: float) -> Verdict:
        """Of the first image."""

    @abstractmethod
    def key(self, rate: float) -> str:
        """How to read a gallery of its verdicts."""

    @property
    def caveats(self) -> list[str]:
        """What weakens each of its answers, whatever the rate."""
        return []

    @property
    def has_classes(self) -> bool:
        """Whether it gives each image just one of them."""
        return self.target in (CLASS, GRADE)

    @property
    def is_calibrated(self) -> bool:
        return False
