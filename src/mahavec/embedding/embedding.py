"""A fitted way from images to vectors, and the reading of new images through it."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

from mahavec.core.arrays import Float32Array
from mahavec.embedding.branches import Branch, on_device, vector_length, vectorize
from mahavec.embedding.sizes import remark_on_size
from mahavec.embedding.stream import budget, stream, with_progress
from mahavec.io.pixels import ImageLike, name_of
from mahavec.io.raster import Box
from mahavec.preprocessing.inspection import refusal
from mahavec.preprocessing.looks import Looks
from mahavec.preprocessing.preprocessor import MISREAD_FILES, Preprocessor
from mahavec.preprocessing.requests import Request, requests_for
from mahavec.preprocessing.tiles import NoForegroundError, TileResult
from mahavec.runtime import memory
from mahavec.runtime.diagnostics import Code, Diagnostic, Remarks, summarised
from mahavec.runtime.executor import Executor
from mahavec.runtime.steps import Each, Step

Facts = list[tuple[str, object]]
_USUAL_SIDE = 2048  # The budget assumes this where nothing bounds the images' size.


class ImageResult(NamedTuple):
    """What became of one image: a value for each of its tiles, or else a problem."""

    values: Sequence[Any] = ()
    boxes: Sequence[Box] = ()
    problem: Diagnostic | None = None
    remarks: Remarks = ()
    looks: Looks = ()


@dataclass(frozen=True, eq=False)
class Embedding:
    preprocessor: Preprocessor
    branches: list[Branch]

    def vectorize(self, executor: Executor) -> Step:
        return vectorize(on_device(self.branches, executor.device))

    def facts(self, rate: float) -> Facts:
        """What `mahavec inspect` lists after the branches. `rate` is that of false alarms."""
        return [self._of_the_vector(), ("classes", "none: it only encodes, for 'mahavec encode'")]

    def _of_the_vector(self) -> tuple[str, str]:
        return "vector", f"{vector_length(self.branches):,} numbers"

    def promises(self, rate: float) -> list[str]:
        return []

    def summary(self, rate: float) -> dict[str, Any]:
        """What it sets in a model's JSON."""
        return {}

    @contextmanager
    def tiles(
        self,
        requests: Sequence[Request],
        steps: Sequence[Step],
        executor: Executor,
        description: str,
        average: bool = False,
    ) -> Iterator[Iterator[TileResult]]:
        """Apply `steps` to each tile's descriptors, and remark on sizes unlike the training's."""
        reading = self.preprocessor
        area = min(filter(None, (reading.max_side, reading.tile)), default=_USUAL_SIDE) ** 2
        opened = stream(requests, reading, self.branches, steps, executor, area, average)
        with with_progress(opened, executor, description, len(requests)) as results:
            yield map(self._with_remark_on_size, results)

    @contextmanager
    def answers(
        self,
        requests: Sequence[Request],
        steps: Sequence[Step],
        executor: Executor,
        description: str,
        strict: bool,
        average: bool = False,
    ) -> Iterator[Iterator[ImageResult]]:
        """Gather the results of `tiles` by image. If `strict`, an image's problem is an error."""
        with self.tiles(requests, steps, executor, description, average) as results:
            by_image = groupby(results, lambda result: result.tile.image)
            yield (answer_of(requests[index], list(own), strict) for index, own in by_image)

    def vector_answers(
        self, images: Sequence[ImageLike], executor: Executor, strict: bool
    ) -> AbstractContextManager[Iterator[ImageResult]]:
        """The last of each answer's values is the mean of its tiles' vectors."""
        steps = [self.vectorize(executor), Each(attrgetter("vector"))]
        return self.answers(requests_for(images), steps, executor, "Encoding", strict, average=True)

    def encode(
        self, images: Sequence[ImageLike], executor: Executor
    ) -> tuple[Float32Array, list[str]]:
        """The vectors, and remarks for the user."""
        shape = (len(images), vector_length(self.branches))
        on_disk = 4 * shape[0] * shape[1] > budget(self.branches, executor).for_vectors
        vectors, remarks = memory.zeros(shape, on_disk), []
        with self.vector_answers(images, executor, strict=True) as answers:
            for row, answer in enumerate(answers):
                vectors[row] = answer.values[-1]
                remarks.append(answer.remarks)
        return vectors, remarks_on(images, remarks)

    def _with_remark_on_size(self, result: TileResult) -> TileResult:
        tile, reading = result.tile, self.preprocessor
        if tile.number or result.failed:
            return result
        sides, areas = reading.sides_of(tile.box, tile.pixel_size), reading.conditions.areas
        if not (remark := remark_on_size(sides, self.branches, reading.max_side, areas)):
            return result
        remarks = (remark,) if remark.code is Code.TOO_FEW_PIXELS else (*tile.remarks, remark)
        return TileResult(tile._replace(remarks=remarks), result.value)


def remarks_on(images: Sequence[ImageLike], remarks: Sequence[Remarks]) -> list[str]:
    return summarised((name_of(images[index], index), own) for index, own in enumerate(remarks))


def answer_of(request: Request, results: Sequence[TileResult], strict: bool) -> ImageResult:
    if errors := [result.value for result in results if result.failed]:
        if MISREAD_FILES in results[0].tile.remarks:  # That is the likely cause.
            errors[0] = ValueError(f"{errors[0]} Note that {MISREAD_FILES}")
        if strict:
            raise refusal(errors[0], request.image, request.number)
        if isinstance(errors[0], NoForegroundError):
            return ImageResult(problem=Diagnostic(Code.NO_FOREGROUND))
        return ImageResult(problem=Diagnostic(Code.FAILED, (str(errors[0]).replace("\n", " "),)))
    tiles, values = zip(*results, strict=True)
    return ImageResult(values, [tile.box for tile in tiles], None, tiles[0].remarks, tiles[0].looks)
