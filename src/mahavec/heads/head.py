"""What every head does. A kind of model differs from the others only in its head."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

from mahavec.core.arrays import Array
from mahavec.datasets.dataset import Dataset
from mahavec.datasets.targets import CLASS, GRADE
from mahavec.embedding.embedding import Embedding, Facts
from mahavec.features.network_graph import GraphDescriptors
from mahavec.heads.aggregation import Aggregator, TileScores
from mahavec.heads.testing import LabelledImages, SplitPredictions
from mahavec.runtime.executor import Executor
from mahavec.runtime.graph_values import Value
from mahavec.runtime.steps import Step
from mahavec.runtime.text import joined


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
    kind: ClassVar[str]  # What a message calls a model with this head.
    can_map: ClassVar[bool] = True  # Whether it gives each place of a scan one verdict.
    classes: Array  # The names of its scores. A head may have none.
    order: Any = None  # Of those, if they are grades.

    @abstractmethod
    def scoring_steps(self, embedding: Embedding, executor: Executor) -> list[Step]:
        """From a tile's descriptors to a pair: a score for each class, and the novelty."""

    @abstractmethod
    def assess(self, scores: TileScores, rate: float) -> Any:
        """The answers for the images, with `novelty`, `unusual`, `tiles` and `by_group`."""

    @property
    def judges_places(self) -> bool:
        """Whether it minds where in the image a thing lies, which no tile of a scan shows."""
        return False

    @abstractmethod
    def in_graph(
        self, embedding: Embedding, pixels: Value, sets: Sequence[GraphDescriptors], rate: float
    ) -> dict[str, Value]:
        """Those answers for one image, as the outputs of an ONNX graph."""

    @abstractmethod
    def test_images(self, data: Dataset, good_label: Any) -> LabelledImages:
        """The data as a test of this head, with its own classes. What cannot test it is refused."""

    @abstractmethod
    def to_measure(self, answers: Any, test: LabelledImages) -> SplitPredictions:
        """From what `assess` gave for the test's images."""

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
    def data_target(self) -> str | None:
        """How to read the labels that test it. None takes any as they stand."""
        return self.target

    @property
    def has_classes(self) -> bool:
        """Whether it gives each image just one of them."""
        return self.target in (CLASS, GRADE)

    @property
    def categories(self) -> list[str]:
        """What a count sorts its answers into. There are none unless each answer is just one."""
        return list(map(str, self.classes if self.order is None else self.order)) * self.has_classes

    def category_of(self, cells: dict[str, Any]) -> str:
        """From what `cells` gave."""
        return str(cells["label"])

    @property
    def is_calibrated(self) -> bool:
        return False

    def check_has_classes(self, *options: str) -> None:
        if not self.has_classes:
            named = joined(f"`{option}`" for option in options)
            raise ValueError(f"{self.kind} has no classes. Leave out {named}.")

    def _check_target(self, data: Dataset, expected: str) -> None:
        if data.target != expected:
            raise ValueError(
                f"The model's `target` is {self.target}, and that of these labels is {data.target}."
            )
