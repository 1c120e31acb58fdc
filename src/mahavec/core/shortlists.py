"""Learning from a sample which words an approximate search may pass over."""

from dataclasses import replace

import numpy as np
import scipy

from mahavec.core.arrays import Array, Float32Array, Float64Array, Indices, Map
from mahavec.core.blocks import Rule, assign
from mahavec.core.codebook import Codebook, Shortlist, is_euclidean
from mahavec.core.fitting import BLOCK_ROWS, Schedule
from mahavec.core.layout import Route, Screen, Words, diagonal_approximations, guide_to
from mahavec.core.learning import CodebookPlan, fit_part
from mahavec.core.routes import best_columns, estimates, likeliest_parts
from mahavec.core.search import Block, round_for
from mahavec.core.simd.packed import empty_rounded
from mahavec.core.simd.products import COLUMNS

_LEAST_WORDS = 96
_WORDS_A_CELL = 8
_ROWS, _ROWS_FOR_CELLS, _ROWS_FOR_PARTS = 100_000, 12_000, 3_000
_STEPS = 5
_LEAST_ROWS_A_CELL = 200
_RUNNERS_UP = 5  # They stand for the choices of descriptors that the sample lacks.
_MISSED = 0.004  # The share of the sample's choices, runners-up included, left off the lists.
_STRANGERS = 0.03  # The share of each cell's own sample that is sent to all the words.
_WORTHWHILE = 0.8  # A shortlist is kept only if its search costs under this share of the full one.
# A descriptor at the wrong word changes a count by 1, but a residual by its whole distance.
_LEAST_FOR_RESIDUALS = 16_384
_PARTS_MISSED = 0.003


class _Best:
    """A rule that leaves the n best words and their scores as they are found."""

    margin = 0.0

    def __init__(self, words: Words, route: Route, n_best: int) -> None:
        self.words, self.route, self.n_best = words, route, n_best

    def weigh(self, block: Block) -> None:
        pass


def learn_shortlist(
    codebook: Codebook,
    rule: Rule,
    residuals: bool,
    sample: Array,
    rng: np.random.Generator,
    run: Map,
) -> Shortlist:
    """`rule` is the exact one. Where no shortlist would pay, the result lists nothing."""
    n_words, n_parts = len(codebook.part), len(codebook.whitening)
    empty = Shortlist.empty(codebook)

    def some(count: int) -> Array:
        return sample[rng.choice(len(sample), min(count, len(sample)), replace=False)]

    if n_words < _LEAST_WORDS:
        return empty
    if n_parts == 1:
        found = _cells(codebook, rule, some(_ROWS), rng, run) or empty
        return replace(found, least=_LEAST_FOR_RESIDUALS) if residuals else found
    if n_parts == n_words:
        return replace(empty, n_parts=_enough_parts(codebook, rule, some(_ROWS_FOR_PARTS), run))
    # Under the local metric, many parts score within a few nats, and no cheap guess tells which.
    return empty


def _cells(
    codebook: Codebook, rule: Rule, sample: Array, rng: np.random.Generator, run: Map
) -> Shortlist | None:
    n_words = len(codebook.part)
    screen = rule.route.screen
    n_cells = min(
        max(n_words // _WORDS_A_CELL, COLUMNS),
        len(sample) // _LEAST_ROWS_A_CELL,
        Shortlist.MOST_CELLS,
    )
    if not (n_cells := n_cells // COLUMNS * COLUMNS):
        return None
    chosen, scores, y = _best_words(sample, rule, min(rule.n_best + _RUNNERS_UP, n_words), run)
    # Cells are words of the same kind: Gaussians are told apart by their widths too.
    plan = CodebookPlan(
        n_cells, "euclidean", 0.0, None, _STEPS, 0.0, "diag" if screen.squares else None
    )
    centers, _ = fit_part(
        y[:_ROWS_FOR_CELLS].copy(), n_cells, plan, rng, Schedule(_STEPS, 0.0, run)
    )
    cells = best_columns(_estimates(y, guide_to(centers, screen)))

    votes = np.zeros((n_cells, n_words))
    worth = 1 / np.maximum(np.arange(chosen.shape[1]) - rule.n_best + 2, 1) ** 2
    np.add.at(votes, (cells[:, None], chosen), worth)
    votes /= np.sqrt(votes.sum(axis=0) + 1)  # The square root makes a rare word count for more.
    sizes = np.bincount(cells, minlength=n_cells)
    # Whitened descriptors spread their posteriors over several times as many words.
    missed = _MISSED if is_euclidean(codebook) else _MISSED / 3
    lists = _fill_lists(
        votes, sizes, scipy.spatial.distance.cdist(centers.means, codebook.means), missed
    )
    floors = [
        np.quantile(scores[cells == c], _STRANGERS) if sizes[c] else 1e30 for c in range(n_cells)
    ]
    cost = (n_cells + sizes @ lists.sum(axis=1) / len(cells)) / n_words + _STRANGERS
    return Shortlist(centers, lists, np.array(floors), 0) if cost < _WORTHWHILE else None


def _estimates(y: Float32Array, guide: Screen) -> Float32Array:
    round_for(guide, 0, y, rounded := empty_rounded(len(y), guide.packed))
    return estimates(rounded, len(y), guide.packed)


def _fill_lists(
    votes: Float64Array, sizes: Indices, distances: Float64Array, missed: float
) -> Array:
    """Drop the words with the fewest votes for what they cost, then fill up to whole panels."""
    value = votes / np.maximum(sizes, 1)[:, None]
    order = np.argsort(value, axis=None)
    least = value.flat[order[np.searchsorted(np.cumsum(votes.flat[order]), missed * votes.sum())]]
    lengths = -(-np.maximum((value >= least).sum(axis=1), 1) // COLUMNS) * COLUMNS
    return np.asarray(np.lexsort((distances, -votes)).argsort(axis=1) < lengths[:, None])


def _enough_parts(codebook: Codebook, rule: Rule, sample: Array, run: Map) -> int:
    """How many of the stand-ins' favourites nearly always hold the best word; 0 if too many."""
    best = _best_words(sample, rule, 1, run)[0][:, 0]
    scores = _estimates(
        (sample - codebook.center).astype(np.float32), guide_to(diagonal_approximations(codebook))
    )
    for count in range(24, int(_WORTHWHILE * len(codebook.part)), 4):
        if (
            likeliest_parts(scores, len(codebook.part), count)[best, np.arange(len(best))].mean()
            >= 1 - _PARTS_MISSED
        ):
            return count
    return 0


def _best_words(
    sample: Array, rule: Rule, n: int, run: Map
) -> tuple[Indices, Float32Array, Float32Array]:
    """Each descriptor's n best words, best first; its best score; and its y in the first part."""
    best = _Best(rule.words, rule.route, n)

    def weighed(first: int) -> list[tuple[Array, Array, Array]]:
        found = []
        for block in assign(sample[first : first + BLOCK_ROWS], best):
            rows, slots = len(block.counts), np.arange(block.counts.max())
            scores = np.where(
                slots < block.counts[:, None], block.weights[: len(slots), :rows].T, -np.inf
            )
            order = np.argsort(-scores, axis=1)[:, :n]
            words = np.take_along_axis(block.words[: len(slots), :rows].T, order, axis=1)
            found.append((words, scores.max(axis=1), block.whitened[0, :rows].copy()))
        return found

    blocks = [block for some in run(weighed, range(0, len(sample), BLOCK_ROWS)) for block in some]
    words, scores, y = map(np.concatenate, zip(*blocks, strict=True))
    return words, scores, y
