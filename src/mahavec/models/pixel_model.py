"""A fitted pixel classifier, and the stream from a scan's tiles to their probabilities."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any

from mahavec.core.arrays import Float32Array
from mahavec.embedding.branches import Branch
from mahavec.embedding.embedding import Embedding, Facts
from mahavec.embedding.stream import stream, with_progress
from mahavec.features.pixel_features import PixelFeatures, TileFeatures
from mahavec.heads.pixels import PIXELS, PixelHead
from mahavec.models.fitted import TrainingRecord
from mahavec.preprocessing.preprocessor import Preprocessor
from mahavec.preprocessing.requests import Request
from mahavec.preprocessing.tiles import TileResult
from mahavec.runtime.cache import NoCache
from mahavec.runtime.executor import Executor
from mahavec.runtime.steps import Each, Step
from mahavec.runtime.text import counted

_LEAST_OVERLAP = 0.1  # Of a tile's side.


@dataclass(frozen=True, eq=False)
class PixelModel(Embedding):
    """Of each branch's encoder, only the axes are used. Without a network there are no branches."""

    head: PixelHead
    training: TrainingRecord
    marks_per_class: list[int]  # The pixels that were marked.
    knows_ground: bool  # Whether some class was marked on what looks like bare ground.

    def facts(self, rate: float) -> Facts:
        return [("classes", f"of pixels, from {counted(self.training.n_images, 'image')}")]

    def summary(self, rate: float) -> dict[str, Any]:
        counts = dict(zip(map(str, self.head.classes), self.marks_per_class, strict=True))
        return {"target": PIXELS, "n_images": self.training.n_images, "class_counts": counts}

    def probabilities(self, tile: TileFeatures) -> Float32Array:
        if (found := len(tile.pixels)) != (wanted := self.head.guide.shape[1]):
            raise ValueError(
                f"it has {counted(found, 'channel')}, and the training's images had "
                f"{'one or three' if wanted == 3 else wanted}. Choose some with `channels`."
            )
        if len(self.head.guide) > 1 and not tile.pixels.strides[0]:
            raise ValueError("it is grey, and the model has learned colours. Train one on grey.")
        return self.head.probabilities(self.branches, tile)

    def scored(
        self, requests: Sequence[Request], executor: Executor, description: str
    ) -> AbstractContextManager[Iterator[TileResult]]:
        """Each tile's value is its probabilities."""
        return pixel_stream(
            self.preprocessor,
            self.branches,
            Each(self.probabilities),
            requests,
            executor,
            description,
        )


def overlapping(reading: Preprocessor) -> Preprocessor:
    """Tiles always overlap, so that they can be blended."""
    least = round(_LEAST_OVERLAP * (reading.tile or 0))
    return replace(reading, overlap=max(reading.overlap, least))


def pixel_stream(
    reading: Preprocessor,
    branches: Sequence[Branch],
    step: Step,
    requests: Sequence[Request],
    executor: Executor,
    description: str,
) -> AbstractContextManager[Iterator[TileResult]]:
    """Apply `step` to the features of each tile."""
    area = min(filter(None, (reading.tile, reading.max_side))) ** 2
    # A slide has more tiles than the cache has room for, and they seldom come again.
    steps, uncached = [PixelFeatures(), step], replace(executor, cache=NoCache())
    opened = stream(requests, overlapping(reading), branches, steps, uncached, area)
    return with_progress(opened, executor, description, len(requests))
