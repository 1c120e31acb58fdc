"""How a head on vectors is learned. The training supplies the vectors and the held-out scores."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

from mahavec.core.arrays import Array, Float32Array, Float64Array, Indices, Map
from mahavec.heads.aggregation import TileScores
from mahavec.heads.novelty import NoveltyScorer
from mahavec.heads.streaming_svm import fit_streaming
from mahavec.heads.svm import fit_on_gram
from mahavec.heads.vector_head import VectorHead
from mahavec.tuning.examples import Objective


class TrainingVectors(NamedTuple):
    vectors: Float32Array  # Of every tile or image, also those that are held out.
    gram: Float64Array | None  # None if it has no room.
    rows: Indices  # Those to learn from. The next three have an entry for each.
    labels: Array
    weights: Float64Array
    groups: Indices
    seed: int
    run: Map

    def fit_svms(
        self, codes: Indices, n_classes: int, costs: Float64Array
    ) -> tuple[Float32Array, Float64Array]:
        problem = (self.rows, codes, n_classes, costs * self.weights)
        if self.gram is None:
            return fit_streaming(self.vectors, *problem, self.seed, self.run)
        return fit_on_gram(self.vectors, self.gram, *problem, self.run)


class HeldOutImages(NamedTuple):
    """Each was scored by a model that had not seen its group."""

    scores: TileScores
    labels: Array
    groups: Indices


class Learner(ABC):
    calibrates = gives_confidences = True
    holds_out_all = False  # Otherwise a few hundred images suffice.
    may_share_codebooks = True  # Whether held-out images may have helped to fit them.
    merit: ClassVar[tuple[str, str]]  # What the mean of `merits` is called, and its format.

    @abstractmethod
    def objective(self, labels: Array) -> Objective:
        """What a network is tuned to predict."""

    @abstractmethod
    def merits(self, head: Any, held: HeldOutImages) -> Float64Array:
        """How good each image's answer is, by which methods are compared. An error is negative."""

    @abstractmethod
    def fit(self, data: TrainingVectors) -> Any:
        """A linear function from a vector to the head's scores."""

    @abstractmethod
    def head(self, linear: Any, novelty: NoveltyScorer, labels: Array) -> VectorHead:
        """The head, not yet calibrated. `labels` are those of the images that trained it."""

    @abstractmethod
    def calibrated(self, head: Any, held: HeldOutImages) -> VectorHead:
        """There may be no held-out image."""
