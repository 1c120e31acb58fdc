"""A trained model on new images: their scores, and their vectors."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from mahavec.classify.branches import Branch, vector_length, vectorizer
from mahavec.classify.predictions import PieceScores
from mahavec.classify.reading import Then, Use, read_pieces
from mahavec.classify.resources import Resources
from mahavec.classify.svm import class_scores
from mahavec.classify.trained import Trained
from mahavec.core.arrays import Singles
from mahavec.images.census import explained, unequal_pixel_sizes
from mahavec.images.orders import orders_for
from mahavec.images.pieces import NoForegroundError, Piece, Result
from mahavec.images.pixels import ImageLike
from mahavec.runtime import memory
from mahavec.runtime.progress import task

_USUAL_SIDE = 2048  # For the budget, where nothing bounds the images' size.
# From a piece, its descriptors, its vector and its profile, to what is kept of them.
Keep = Callable[[Piece, Any, Singles, Singles], Any]


class Answer(NamedTuple):
    """What became of one image."""

    value: Any
    problem: str = ""


@contextmanager
def each_piece(
    model: Trained,
    branches: Sequence[Branch],
    images: Sequence[ImageLike],
    keep: Keep,
    description: str,
    resources: Resources,
    then: Then = iter,
) -> Iterator[Iterator[Result]]:
    """A context, so that an error in its reader also ends the threads and their limits."""
    branches, framing, sizes = resources.placed(branches), model.framing, Counter[float | None]()
    side = min(filter(None, (framing.max_side, framing.tile)), default=_USUAL_SIDE)
    n_threads = resources.n_threads(branches, side**2)

    def noted(result: Result) -> Result:
        sizes[result.piece.pixel_size] += not result.piece.number
        advance(1 / result.piece.total)
        return result

    use = partial(_vectorizing, branches, keep)
    with (
        read_pieces(branches, framing, use, orders_for(images), n_threads, then) as results,
        task(description, len(images)) as advance,
    ):
        yield map(noted, results)
    if others := [s for s in sizes.elements() if unequal_pixel_sizes([s, model.pixel_size])]:
        warnings.warn(
            f"{len(others)} of these images record another pixel size, such as {others[0]:.3g} µm, "
            f"than the training images' {model.pixel_size:.3g} µm. Bring them to that scale.",
            stacklevel=4,
        )


def _vectorizing(branches: Sequence[Branch], keep: Keep) -> Use:
    vectorize = vectorizer(branches)
    return lambda pieces, sets: list(map(keep, pieces, sets, *vectorize(sets)))


def scoring(
    model: Trained, images: Sequence[ImageLike], resources: Resources, strict: bool
) -> AbstractContextManager[Iterator[Answer]]:
    """For each image, a list with the box, the scores and the flag `unusual` of each piece."""
    coef, intercept, familiar = model.coef, model.intercept, model.familiar

    def judge(piece: Piece, _sets: Any, vector: Singles, profile: Singles) -> tuple[Any, ...]:
        return piece.box, coef @ vector + intercept, familiar.is_unusual(profile)

    pieces = each_piece(model, model.scoring, images, judge, "Classifying", resources)
    return _by_image(pieces, list, images, strict)


def piece_scores(model: Trained, answers: Sequence[Answer]) -> PieceScores:
    rows = [(owner, *row) for owner, answer in enumerate(answers) for row in answer.value or ()]
    owners, boxes, values, unusual = ([row[n] for row in rows] for n in range(4))
    return PieceScores(
        values=class_scores(np.reshape(values, (-1, len(model.coef)))),
        unusual=np.array(unusual, bool),
        owners=np.array(owners, np.int64),
        boxes=np.array(boxes, np.int64).reshape(-1, 4),
        problems=[answer.problem for answer in answers],
    )


def score_images(
    model: Trained, images: Sequence[ImageLike], resources: Resources, strict: bool
) -> PieceScores:
    """Unless `strict`, an image that cannot be scored gets a problem, and the rest go on."""
    with scoring(model, images, resources, strict) as answers:
        return piece_scores(model, list(answers))


def encoding(
    model: Trained, images: Sequence[ImageLike], resources: Resources, strict: bool
) -> AbstractContextManager[Iterator[Answer]]:
    """For each image, the mean of its tiles' vectors."""

    def share(piece: Piece, _sets: Any, vector: Singles, _profile: Singles) -> Singles:
        return vector / np.float32(piece.total)

    pieces = each_piece(model, model.branches, images, share, "Encoding", resources, _summed)
    return _by_image(pieces, sum, images, strict)


def _summed(results: Iterator[Result]) -> Iterator[Result]:
    """A scan's last tile brings the sum of all, so that a worker sends one vector a scan."""
    total = 0
    for piece, value in results:
        if not isinstance(value, Exception):
            total = total + value if piece.number else value
            value = total if piece.number == piece.total - 1 else 0
        yield Result(piece, value)


def encode_images(model: Trained, images: Sequence[ImageLike], resources: Resources) -> Singles:
    shape = (len(images), vector_length(model.branches))
    on_disk = 4 * shape[0] * shape[1] > resources.budget(model.branches).for_vectors
    vectors = memory.zeros(shape, on_disk)
    with encoding(model, images, resources, strict=True) as answers:
        for row, answer in enumerate(answers):
            vectors[row] = answer.value
    return vectors


@contextmanager
def _by_image(
    pieces: AbstractContextManager[Iterator[Result]],
    gather: Callable[[Iterator[Any]], Any],
    images: Sequence[ImageLike],
    strict: bool,
) -> Iterator[Iterator[Answer]]:
    """Gather the values of each image's pieces, unless one of them met an error."""

    def answer(index: int, own: Iterator[Result]) -> Answer:
        errors = []

        def values() -> Iterator[Any]:
            for _, value in own:
                if isinstance(value, Exception):
                    errors.append(value)
                else:
                    yield value

        gathered = gather(values())
        if errors and strict:
            raise refusal(errors[0], images[index], index)
        return Answer(None, str(errors[0]).replace("\n", " ")) if errors else Answer(gathered)

    with pieces as results:
        yield (answer(*each) for each in groupby(results, lambda result: result.piece.image))


def refusal(error: Exception, image: ImageLike, index: int) -> Exception:
    text = explained(error, image, index)
    if isinstance(error, NoForegroundError):
        text += ". Leave it out; `assess` and `mahavec predict` mark such a scan and go on."
    return (type(error) if isinstance(error, OSError) else ValueError)(text)
