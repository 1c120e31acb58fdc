"""A trained model on new images: their scores, and their vectors."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from typing import Any

import numpy as np

from mahavec.classify.branches import Branch, vector_length, vectorizer
from mahavec.classify.predictions import PieceScores
from mahavec.classify.svm import class_scores
from mahavec.classify.trained import Trained
from mahavec.core.arrays import Singles
from mahavec.features.base import describer
from mahavec.features.descriptors import Descriptors
from mahavec.images.census import explained, unequal_pixel_sizes
from mahavec.images.pieces import NoForegroundError, Piece, Result, map_pieces
from mahavec.images.pixels import ImageLike
from mahavec.runtime.progress import task
from mahavec.runtime.threads import threads

# Called on a thread with a piece, its descriptors, its vector and its profile.
Use = Callable[[Piece, list[Descriptors], Singles, Singles], Any]


@contextmanager
def each_piece(
    model: Trained,
    branches: Sequence[Branch],
    images: Sequence[ImageLike],
    use: Use,
    description: str,
    n_jobs: int | None,
) -> Iterator[Iterator[Result]]:
    """A context, so that an error in its reader also ends the threads and their limits."""
    extractors, length = [branch.extractor for branch in branches], vector_length(branches)
    describe = describer(extractors)  # Loads any network, whose threads `threads` then limits.
    batch_size = max(extractor._batch_size() for extractor in extractors)
    sizes: dict[int, float | None] = {}

    def work(pieces: Sequence[Piece], pixels: Sequence[Singles]) -> list[Any]:
        found = []
        for piece, sets in zip(pieces, describe(pixels), strict=True):
            vector = np.empty(length, np.float32)
            found.append(use(piece, sets, vector, vectorize(sets, vector)))
        return found

    def noted(result: Result) -> Result:
        sizes[result.piece.image] = result.piece.pixel_size
        advance(1 / result.piece.total)
        return result

    with threads(n_jobs) as run, task(description, len(images)) as advance:
        vectorize = vectorizer(branches)
        yield map(noted, map_pieces(work, images, model.framing, run, batch_size))
    others = [size for size in sizes.values() if unequal_pixel_sizes([size, model.pixel_size])]
    if others:
        warnings.warn(
            f"{len(others)} of these images record another pixel size, such as {others[0]:.3g} µm, "
            f"than the training images' {model.pixel_size:.3g} µm. Bring them to that scale.",
            stacklevel=4,
        )


def score_images(
    model: Trained, images: Sequence[ImageLike], n_jobs: int | None, strict: bool
) -> PieceScores:
    """Unless `strict`, an image that cannot be scored gets a problem, and the rest go on."""

    def judge(_piece: Piece, _sets: Any, vector: Singles, profile: Singles) -> tuple[Any, Any]:
        return model.coef @ vector + model.intercept, model.familiar.is_unusual(profile)

    problems = [""] * len(images)
    with each_piece(model, model.scoring, images, judge, "Classifying", n_jobs) as results:
        scored = [row for rows in _whole_images(results, images, problems, strict) for row in rows]
    return PieceScores(
        values=class_scores(np.reshape([v[0] for _, v in scored], (-1, len(model.coef)))),
        unusual=np.array([value[1] for _, value in scored], bool),
        owners=np.array([piece.image for piece, _ in scored], np.int64),
        boxes=np.array([piece.box for piece, _ in scored], np.int64).reshape(-1, 4),
        problems=problems,
    )


def encode_images(
    model: Trained, images: Sequence[ImageLike], n_jobs: int | None, strict: bool
) -> tuple[Singles, list[str]]:
    """A row for each image without a problem: the mean of its tiles. And each one's problem."""
    vectors = np.zeros((len(images), vector_length(model.branches)), np.float32)
    problems = [""] * len(images)

    def added(result: Result) -> Result:
        if isinstance(result.value, Exception):
            return result
        vectors[result.piece.image] += result.value / result.piece.total
        return result._replace(value=None)

    def keep(_piece: Piece, _sets: Any, vector: Singles, _profile: Singles) -> Singles:
        return vector

    with each_piece(model, model.branches, images, keep, "Encoding", n_jobs) as results:
        whole = _whole_images(map(added, results), images, problems, strict)
        done = [rows[0].piece.image for rows in whole]
    return vectors[done] if any(problems) else vectors, problems


def _whole_images(
    results: Iterator[Result], images: Sequence[ImageLike], problems: list[str], strict: bool
) -> Iterator[list[Result]]:
    """The results of each image that met no error. The others' go into `problems`."""
    for index, own in groupby(results, lambda result: result.piece.image):
        rows = list(own)
        error = next((value for _, value in rows if isinstance(value, Exception)), None)
        if error is None:
            yield rows
        elif strict:
            raise refusal(error, images[index], index)
        else:
            problems[index] = str(error).replace("\n", " ")


def refusal(error: Exception, image: ImageLike, index: int) -> Exception:
    text = explained(error, image, index)
    if isinstance(error, NoForegroundError):
        text += ". Leave it out; `assess` and `mahavec predict` mark such a scan and go on."
    return (type(error) if isinstance(error, OSError) else ValueError)(text)
