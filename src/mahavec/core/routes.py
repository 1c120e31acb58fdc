"""The ways through a codebook: every part, a cell's list of words, or the likeliest parts.

Each returns False if some descriptor could not be scored.
"""

from typing import NamedTuple

import numpy as np

from mahavec.core import lanes
from mahavec.core.arrays import Array, Indices, Singles
from mahavec.core.jit import kernel
from mahavec.core.layout import Route, Words
from mahavec.core.panels import Panels, Rounded, aligned, multiply, room_for, round_rows
from mahavec.core.products import COLUMNS, ROWS
from mahavec.core.search import CHUNK, UNSEEN, Tile, Wanted, round_for, search_block

_HALVINGS = 24


class Room(NamedTuple):
    """Space that one tile after another uses."""

    y: Singles
    for_screen: Rounded
    for_whitening: Rounded
    for_guide: Rounded

    @classmethod
    def of(cls, whitened: Singles, route: Route) -> "Room":
        n_parts, rows, rank = whitened.shape
        y = whitened[0] if n_parts == 1 else aligned((rows, rank), np.float32)
        return cls(
            y,
            *(
                room_for(rows, p)
                for p in (route.screen.panels, route.whitening, route.guide.panels)
            ),
        )


def search(
    centred: Singles, words: Words, route: Route, wanted: Wanted, tile: Tile, room: Room
) -> bool:
    """Python chooses, so that only the way in use is ever compiled."""
    everyone, n_parts, y = np.arange(len(centred)), len(tile.whitened), room.y[: len(centred)]
    if len(route.whitening.ids):
        ones = np.ones(centred.shape[1], np.float32)
        if not np.isfinite(round_rows(centred, ones, False, room.for_whitening)).all():
            return False
        if n_parts > 1:
            chosen = np.ones((n_parts, len(centred)), bool)
            if 0 < route.n_parts < n_parts:
                round_for(route.guide, 0, centred, room.for_guide)
                chosen = likeliest_parts(
                    estimates(room.for_guide, len(y), route.guide.panels), n_parts, route.n_parts
                )
            if route.n_parts:
                _keep_close(
                    chosen, room.for_whitening, route.triangles, words.log_weights, wanted.margin
                )
            return _by_parts(chosen, words, route, wanted, tile, room)
        _whiten(room.for_whitening, everyone, route.whitening, 0, y)
    # The last part is the global one, whose many words set a high bar for the others.
    for m in reversed(range(n_parts)):
        if len(words.whitening):
            np.dot(centred, words.whitening[m], y)
        if route.screened[m] and not round_for(route.screen, m, y, room.for_screen):
            return False
        if len(route.floors):
            everyone = _by_cells(y, room.for_screen, words, route, wanted, tile)
        if not search_block(y, room.for_screen, everyone, everyone, m, words, route, wanted, tile):
            return False
    return True


def _by_cells(
    y: Singles, rounded: Rounded, words: Words, route: Route, wanted: Wanted, tile: Tile
) -> Indices:
    """Returns those that their cell's words explain badly: unlike the sample, they must see all."""
    cells = best_columns(estimates(rounded, len(y), route.guide.panels))
    sound = _each_cell(y, rounded, cells, words, route, wanted, tile)
    content = (wanted.best[:, 0] >= route.floors[cells]) & (wanted.best[:, -1] > UNSEEN) & sound
    strangers = np.flatnonzero(~content)
    tile.counts[strangers], wanted.best[strangers] = 0, UNSEEN
    return strangers


@kernel
def _each_cell(
    y: Singles,
    rounded: Rounded,
    cells: Indices,
    words: Words,
    route: Route,
    wanted: Wanted,
    tile: Tile,
) -> bool:
    members = np.empty((len(route.floors), len(cells) + 8), np.int64)
    sizes = np.zeros(len(route.floors), np.int64)
    for t in range(len(cells)):
        members[cells[t], sizes[cells[t]]] = t
        sizes[cells[t]] += 1
    for cell in range(len(sizes)):
        own = members[cell, : sizes[cell]]
        if len(own) and not search_block(
            y, rounded, own, own, 1 + cell, words, route, wanted, tile
        ):
            return False
    return True


@kernel
def estimates(rounded: Rounded, n_rows: int, guide: Panels) -> Singles:
    out, rows = np.empty((n_rows + ROWS, len(guide.ids)), np.float32), np.arange(n_rows)
    for start in range(0, n_rows, CHUNK):
        multiply(rounded, rows[start : start + CHUNK], guide, 0, out[start:])
    return out[:n_rows]


@kernel
def best_columns(scores: Singles) -> Indices:
    """Of at most 64."""
    width, columns = scores.shape[1], np.empty(len(scores), np.int64)
    for t in range(len(scores)):
        tops, places = lanes.load(scores, t * width), 0
        for k in range(lanes.WIDTH, width, lanes.WIDTH):
            tops = lanes.maximum(tops, lanes.load(scores, t * width + k))
        top, above = lanes.splat(lanes.largest(tops)), lanes.splat(np.inf)
        for k in range(0, width, lanes.WIDTH):
            places |= lanes.between(lanes.load(scores, t * width + k), top, above) << k
        columns[t] = lanes.lowest_bit(places) if places else 0
    return columns


@kernel
def likeliest_parts(scores: Singles, n_parts: int, least: int) -> Array:
    """(parts, descriptors): the `least` best of each descriptor, or one more."""
    width, chosen = scores.shape[1], np.zeros((n_parts, len(scores)), np.bool_)
    above, gap = lanes.splat(np.inf), np.float32(64)
    for t in range(len(scores)):
        tops = lanes.load(scores, t * width)
        for k in range(lanes.WIDTH, width, lanes.WIDTH):
            tops = lanes.maximum(tops, lanes.load(scores, t * width + k))
        # Search for how far under the top they reach, from where the last descriptor's did.
        top, near, far = lanes.largest(tops), np.float32(0), -UNSEEN
        for _ in range(_HALVINGS):
            count, low = 0, lanes.splat(top - gap)
            for k in range(0, width, lanes.WIDTH):
                count += lanes.count_bits(
                    lanes.between(lanes.load(scores, t * width + k), low, above)
                )
            near, far = (gap, far) if count < least else (near, gap)
            if least <= count <= least + 1:
                break
            gap = min(np.float32(0.5) * (near + far), np.float32(1.5) * gap + np.float32(1))
        for k in range(0, width, lanes.WIDTH):
            passed = lanes.between(lanes.load(scores, t * width + k), lanes.splat(top - far), above)
            while passed:
                chosen[min(k + lanes.lowest_bit(passed), n_parts - 1), t] = True
                passed &= passed - 1
    return chosen


@kernel
def _keep_close(
    chosen: Array, rounded: Rounded, triangles: Panels, log_weights: Singles, margin: float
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
                even = odd = lanes.splat(0.0)
                for j in range(i * width, (i + 1) * width, COLUMNS):
                    a, b = lanes.load(z, j), lanes.load(z, j + lanes.WIDTH)
                    even, odd = even + a * a, odd + b * b
                scores[start + i] = log_weights[m] - np.float32(0.5) * lanes.total(even + odd)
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
    chosen: Array, words: Words, route: Route, wanted: Wanted, tile: Tile, room: Room
) -> bool:
    """Whiten each descriptor in 16 bits, and only for the parts chosen for it."""
    (members, ends), in_order = _members(chosen), np.arange(2 * CHUNK)
    for m in range(len(chosen) - 1, -1, -1):
        for start in range(ends[m], ends[m + 1], 2 * CHUNK):
            some = members[start : min(start + 2 * CHUNK, ends[m + 1])]
            y, places = room.y[: len(some)], in_order[: len(some)]
            _whiten(room.for_whitening, some, route.whitening, m, room.y)
            if route.screened[m] and not round_for(route.screen, m, y, room.for_screen):
                return False
            if not search_block(y, room.for_screen, places, some, m, words, route, wanted, tile):
                return False
    return True


@kernel
def _whiten(rounded: Rounded, rows: Indices, whitening: Panels, m: int, y: Singles) -> None:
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
