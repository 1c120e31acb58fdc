"""The tiles that hold marks, and the pixels of them that a training takes."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
import shapely

from mahavec.core.arrays import Array, Indices
from mahavec.datasets.drawings import Outline
from mahavec.io.pixels import shrunk_shape
from mahavec.io.raster import Box
from mahavec.preprocessing.preprocessor import Extent, Preprocessor

# These bound the time and the memory of a training, however much is marked.
_MOST_TILES, _LEAST_A_CLASS = 120, 12
_MARKED_A_CLASS, _AT_RANDOM = 128, 256  # The pixels that a tile gives.
NO_STROKE = -1


class MarkedPixels(NamedTuple):
    rows: Indices
    columns: Indices
    strokes: Indices  # The place of each one's among the tile's, or `NO_STROKE`.


class MarkedTile(NamedTuple):
    image: int
    box: Box
    core: Box  # The part that is nearer to it than to its neighbours. Only marks there count.
    shape: tuple[int, int]  # As the model sees it.
    strokes: tuple[Outline, ...]  # They are whole, and in the image's pixels.

    def drawn(self) -> Indices:
        """Each pixel's place in `strokes`, or `NO_STROKE`."""
        found, core = np.full(self.shape, NO_STROKE), _rectangle(self.core)
        corner, zoom = np.array(self.box[:2]), np.divide(self.box[2:], self.shape[::-1])
        parts = shapely.intersection([each.polygon for each in self.strokes], core)
        for number, part in enumerate(shapely.transform(parts, lambda xy: (xy - corner) / zoom)):
            left, top, right, bottom = part.bounds
            window = found[int(top) : int(bottom) + 1, int(left) : int(right) + 1]
            ys, xs = np.indices(window.shape) + np.array([int(top), int(left)])[:, None, None]
            shapely.prepare(part)
            if (inside := shapely.contains_xy(part, xs + 0.5, ys + 0.5)).any():
                window[inside] = number
            else:  # It is thinner than a pixel.
                point = part.point_on_surface()
                found[*np.minimum([int(point.y), int(point.x)], np.subtract(self.shape, 1))] = (
                    number
                )
        return found

    def sample(self, seed: int) -> MarkedPixels:
        """Some of each class's pixels, and others from anywhere."""
        rng, drawn = np.random.default_rng([seed, *self.box]), self.drawn().ravel()
        labels = np.array([each.label for each in self.strokes])
        marked = np.flatnonzero(drawn != NO_STROKE)
        # A short stroke is often a correction, and must not drown among the long ones.
        order = np.argsort(rng.exponential(np.bincount(drawn[marked])[drawn[marked]] ** 0.5))
        marked = marked[order]
        own = (
            marked[labels[drawn[marked]] == each][:_MARKED_A_CLASS] for each in np.unique(labels)
        )
        places = np.concatenate([*own, rng.integers(drawn.size, size=_AT_RANDOM)])
        strokes = np.append(drawn[places[:-_AT_RANDOM]], np.full(_AT_RANDOM, NO_STROKE))
        return MarkedPixels(*np.divmod(places, self.shape[1]), strokes)


def marked_tiles(
    image: int, source: Extent, strokes: Sequence[Outline], reading: Preprocessor
) -> list[MarkedTile]:
    boxes = reading.all_tiles(source)
    cores = _cores(np.array(boxes))
    shape = shrunk_shape(reading.sides_of(boxes[0], source.pixel_size), reading.max_side)
    polygons = np.array([each.polygon for each in strokes], object)
    rectangles = shapely.box(*cores[:, :2].T, *(cores[:, :2] + cores[:, 2:]).T)
    which, where = shapely.STRtree(rectangles).query(polygons, "intersects")
    overlap = ~shapely.touches(polygons[which], rectangles[where])
    members = defaultdict(list)
    for stroke, tile in zip(which[overlap], where[overlap], strict=True):
        members[tile].append(strokes[stroke])
    return [
        MarkedTile(image, boxes[tile], Box(*cores[tile].tolist()), shape, tuple(own))
        for tile, own in sorted(members.items())
    ]


def some_of_each_class(tiles: Sequence[MarkedTile], seed: int) -> list[MarkedTile]:
    """All of a few tiles. Of many, each class takes one from each of its images in turn."""
    if len(tiles) <= _MOST_TILES:
        return list(tiles)
    places = defaultdict[str, defaultdict[int, list[int]]](lambda: defaultdict(list))
    for place in np.random.default_rng(seed).permutation(len(tiles)).tolist():
        for label in {each.label for each in tiles[place].strokes}:
            places[label][tiles[place].image].append(place)
    chosen, most = set[int](), max(_LEAST_A_CLASS, _MOST_TILES // len(places))
    for by_image in places.values():
        in_turn = [n for turn in zip_longest(*by_image.values()) for n in turn if n is not None]
        chosen.update(in_turn[:most])
    return [tiles[place] for place in sorted(chosen)]


def _cores(boxes: Array) -> Indices:
    """Neighbours part in the middle of their overlap."""
    spans = []
    for starts, side in ((boxes[:, 0], boxes[0, 2]), (boxes[:, 1], boxes[0, 3])):
        own, places = np.unique(starts, return_inverse=True)
        edges = np.array([0, *(own[:-1] + side + own[1:]) // 2, own[-1] + side])
        spans.append((edges[places], np.diff(edges)[places]))
    (lefts, widths), (tops, heights) = spans
    return np.column_stack([lefts, tops, widths, heights])


def _rectangle(box: Box) -> object:
    return shapely.box(box.left, box.top, box.left + box.width, box.top + box.height)
