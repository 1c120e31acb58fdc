"""The ways through a codebook: every part, a cell's list of words, or the likeliest parts.

Each returns False if some descriptor could not be scored.
"""

from typing import NamedTuple

import numpy as np

from mahavec.core.arrays import Array, Float32Array, Indices
from mahavec.core.jit import kernel
from mahavec.core.layout import Route, Words
from mahavec.core.search import CHUNK, UNSEEN, Block, SearchCriteria, round_for, search_section
from mahavec.core.simd import operations as simd
from mahavec.core.simd.banded import multiply_banded
from mahavec.core.simd.packed import (
    PackedMatrix,
    Rounded,
    aligned,
    empty_rounded,
    multiply,
    round_rows,
)
from mahavec.core.simd.products import COLUMNS, ROWS

_HALVINGS = 24


class Workspace(NamedTuple):
    """Space that one block after another uses."""

    y: Float32Array
    for_screen: Rounded
    for_whitening: Rounded
    for_guide: Rounded

    @classmethod
    def of(cls, whitened: Float32Array, route: Route) -> "Workspace":
        n_parts, rows, rank = whitened.shape
        y = whitened[0] if n_parts == 1 else aligned((rows, rank), np.float32)
        return cls(
            y,
            *(
                empty_rounded(rows, p)
                for p in (route.screen.packed, route.whitening, route.guide.packed)
            ),
        )


def search(
    centred: Float32Array,
    words: Words,
    route: Route,
    wanted: SearchCriteria,
    block: Block,
    workspace: Workspace,
) -> bool:
    """Python chooses, so that only the way in use is ever compiled."""
    everyone, n_parts, y = np.arange(len(centred)), len(block.whitened), workspace.y[: len(centred)]
    if len(route.whitening.ids):
        ones = np.ones(centred.shape[1], np.float32)
        if not np.isfinite(round_rows(centred, ones, False, workspace.for_whitening)).all():
            return False
        if n_parts > 1:
            chosen = np.ones((n_parts, len(centred)), bool)
            if 0 < route.n_parts < n_parts:
                round_for(route.guide, 0, centred, workspace.for_guide)
                chosen = likeliest_parts(
                    estimates(workspace.for_guide, len(y), route.guide.packed),
                    n_parts,
                    route.n_parts,
                )
            if route.n_parts:
                _keep_close(
                    chosen,
                    workspace.for_whitening,
                    route.triangles,
                    words.log_weights,
                    wanted.margin,
                )
            return _by_parts(chosen, words, route, wanted, block, workspace)
        _whiten(workspace.for_whitening, everyone, route.whitening, 0, y)
    # The last part is the global one, whose many words set a high bar for the others.
    for m in reversed(range(n_parts)):
        if len(words.band):
            multiply_banded(centred, words.whitening[m], words.band, y)
        elif len(words.whitening):
            np.dot(centred, words.whitening[m], y)
        if route.screened[m] and not round_for(route.screen, m, y, workspace.for_screen):
            return False
        if len(route.floors):
            everyone = _by_cells(y, workspace.for_screen, words, route, wanted, block)
        if not search_section(
            y, workspace.for_screen, everyone, everyone, m, words, route, wanted, block
        ):
            return False
    return True


def _by_cells(
    y: Float32Array,
    rounded: Rounded,
    words: Words,
    route: Route,
    wanted: SearchCriteria,
    block: Block,
) -> Indices:
    """Returns those that their cell's words explain badly: unlike the sample, they must see all."""
    cells = best_columns(estimates(rounded, len(y), route.guide.packed))
    sound = _each_cell(y, rounded, cells, words, route, wanted, block)
    content = (wanted.best[:, 0] >= route.floors[cells]) & (wanted.best[:, -1] > UNSEEN) & sound
    strangers = np.flatnonzero(~content)
    block.counts[strangers], wanted.best[strangers] = 0, UNSEEN
    return strangers


@kernel
def _each_cell(
    y: Float32Array,
    rounded: Rounded,
    cells: Indices,
    words: Words,
    route: Route,
    wanted: SearchCriteria,
    block: Block,
) -> bool:
    members = np.empty((len(route.floors), len(cells) + 8), np.int64)
    sizes = np.zeros(len(route.floors), np.int64)
    for t in range(len(cells)):
        members[cells[t], sizes[cells[t]]] = t
        sizes[cells[t]] += 1
    for cell in range(len(sizes)):
        own = members[cell, : sizes[cell]]
        if len(own) and not search_section(
            y, rounded, own, own, 1 + cell, words, route, wanted, block
        ):
            return False
    return True


@kernel
def estimates(rounded: Rounded, n_rows: int, guide: PackedMatrix) -> Float32Array:
    out, rows = np.empty((n_rows + ROWS, len(guide.ids)), np.float32), np.arange(n_rows)
    for start in range(0, n_rows, CHUNK):
        multiply(rounded, rows[start : start + CHUNK], guide, 0, out[start:])
    return out[:n_rows]


@kernel
def best_columns(scores: Float32Array) -> Indices:
    """The column of each row's highest score. There may be at most 64 columns."""
    width, columns = scores.shape[1], np.empty(len(scores), np.int64)
    for t in range(len(scores)):
        tops, places = simd.load(scores, t * width), 0
        for k in range(simd.WIDTH, width, simd.WIDTH):
            tops = simd.maximum(tops, simd.load(scores, t * width + k))
        top, above = simd.splat(simd.largest(tops)), simd.splat(np.inf)
        for k in range(0, width, simd.WIDTH):
            places |= simd.between(simd.load(scores, t * width + k), top, above) << k
        columns[t] = simd.lowest_bit(places) if places else 0
    return columns


@kernel
def likeliest_parts(scores: Float32Array, n_parts: int, least: int) -> Array:
    """(parts, descriptors): the `least` best of each descriptor, or one more."""
    width, chosen = scores.shape[1], np.zeros((n_parts, len(scores)), np.bool_)
    above, gap = simd.splat(np.inf), np.float32(64)
    for t in range(len(scores)):
        tops = simd.load(scores, t * width)
        for k in range(simd.WIDTH, width, simd.WIDTH):
            tops = simd.maximum(tops, simd.load(scores, t * width + k))
        # Search for how far under the top they reach, from where the last descriptor's did.
        top, near, far = simd.largest(tops), np.float32(0), -UNSEEN
        for _ in range(_HALVINGS):
            count, low = 0, simd.splat(top - gap)
            for k in range(0, width, simd.WIDTH):
                count += simd.count_bits(simd.between(simd.load(scores, t * width + k), low, above))
            near, far = (gap, far) if count < least else (near, gap)
            if least <= count <= least + 1:
                break
            gap = min(np.float32(0.5) * (near + far), np.float32(1.5) * gap + np.float32(1))
        for k in range(0, width, simd.WIDTH):
            passed = simd.between(simd.load(scores, t * width + k), simd.splat(top - far), above)
            while passed:
                chosen[min(k + simd.lowest_bit(passed), n_parts - 1), t] = True
                passed &= passed - 1
    return chosen


@kernel
def _keep_close(
    chosen: Array,
    rounded: Rounded,
    triangles: PackedMatrix,
    log_weights: Float32Array,
    margin: float,
) -> None:
    """Of each descriptor's chosen parts, keep those that score near its best."""
    n_parts, n_rows = chosen.shape
    z = np.empty((CHUNK, len(triangles.ids) // n_parts), np.float32)
    members, ends = _members(chosen)
    scores, best = np.empty(len(members), np.float32), np.full(n_rows, UNSEEN, np.float32)
    for m in range(n_parts):
        for start in range(ends[m], ends[m + 1], CHUNK):
            some = members[start : min(start + CHUNK, ends[m + 1])]
            width = multiply(rounded, some, triangles, m, z)
            for i in range(len(some)):
                even = odd = simd.splat(0.0)
                for j in range(i * width, (i + 1) * width, COLUMNS):
                    a, b = simd.load(z, j), simd.load(z, j + simd.WIDTH)
                    even, odd = even + a * a, odd + b * b
                scores[start + i] = log_weights[m] - np.float32(0.5) * simd.total(even + odd)
                best[some[i]] = max(best[some[i]], scores[start + i])
    for m in range(n_parts):
        for pair in range(ends[m], ends[m + 1]):
            chosen[m, members[pair]] = not scores[pair] < best[members[pair]] - margin


@kernel
def _members(chosen: Array) -> tuple[Indices, Indices]:
    """Part m's descriptors are members[ends[m] : ends[m + 1]]."""
    members, ends = np.empty(chosen.size + 1, np.int64), np.zeros(len(chosen) + 1, np.int64)
    size = 0
    for m in range(len(chosen)):
        for t in range(chosen.shape[1]):
            members[size] = t
            size += chosen[m, t]
        ends[m + 1] = size
    return members[:size], ends


@kernel
def _by_parts(
    chosen: Array,
    words: Words,
    route: Route,
    wanted: SearchCriteria,
    block: Block,
    workspace: Workspace,
) -> bool:
    """Whiten each descriptor in 16 bits, and only for the parts chosen for it."""
    (members, ends), in_order = _members(chosen), np.arange(2 * CHUNK)
    for m in range(len(chosen) - 1, -1, -1):
        for start in range(ends[m], ends[m + 1], 2 * CHUNK):
            some = members[start : min(start + 2 * CHUNK, ends[m + 1])]
            y, places = workspace.y[: len(some)], in_order[: len(some)]
            _whiten(workspace.for_whitening, some, route.whitening, m, workspace.y)
            if route.screened[m] and not round_for(route.screen, m, y, workspace.for_screen):
                return False
            if not search_section(
                y, workspace.for_screen, places, some, m, words, route, wanted, block
            ):
                return False
    return True


@kernel
def _whiten(
    rounded: Rounded, rows: Indices, whitening: PackedMatrix, m: int, y: Float32Array
) -> None:
    rank = y.shape[1]
    padded = np.empty((CHUNK, rank + -rank % COLUMNS), np.float32)
    for start in range(0, len(rows), CHUNK):
        some = rows[start : start + CHUNK]
        if rank % COLUMNS == 0 and start + CHUNK <= len(y):
            multiply(rounded, some, whitening, m, y[start:])
            continue
        multiply(rounded, some, whitening, m, padded)
        for i in range(len(some)):
            for j in range(rank):
                y[start + i, j] = padded[i, j]
