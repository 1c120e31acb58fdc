"""A map with a class for each pixel, put together band by band."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from mahavec.core.arrays import Array
from mahavec.io.pixels import ImageLike
from mahavec.io.raster import Box, ImageSource
from mahavec.mapping.cells import CellGrid
from mahavec.mapping.map_layer import Layer, PackedImage, step_for
from mahavec.mapping.specimen import BACKGROUND, DAMAGED, REASONS, SPECIMEN, Segmentation
from mahavec.preprocessing.inspection import refusal
from mahavec.preprocessing.tiles import ImageChangedError, TileResult
from mahavec.runtime.diagnostics import Diagnostic


class CodedBand(NamedTuple):
    top: int
    codes: Array  # The number of each pixel's label, from 1; or 0 where no tile lies.
    novelty: Array | None = None


@dataclass
class ReadTiles:
    """It passes on the tiles that could be read, and remembers the others."""

    scan: ImageLike
    damaged: list[Box] = field(default_factory=list)
    errors: list[Exception] = field(default_factory=list)
    remarks: dict[Diagnostic, None] = field(default_factory=dict)

    def among(self, results: Iterable[TileResult]) -> Iterator[tuple[Box, Any]]:
        n_read = 0
        for tile, value in results:
            self.remarks |= dict.fromkeys(tile.remarks)
            if not isinstance(value, Exception):
                n_read += 1
                yield tile.box, value
            elif isinstance(value, ImageChangedError) or not tile.box.width:
                raise refusal(value, self.scan, 0)
            else:
                self.damaged.append(tile.box)
                self.errors.append(value)
        if not n_read:
            raise refusal(self.errors[0], self.scan, 0)


def step_of(source: ImageSource, zoom: float) -> int:
    """A large scan is mapped no finer than the model has seen it."""
    return max(1, int(zoom)) if step_for(source.shape) > 1 else 1


def fine_layer(
    bands: Iterable[CodedBand],
    labels: list[str],
    colours: Array,
    parts: Segmentation,
    shape: Sequence[int],
    step: int,
    tiles: ReadTiles,
    trim: bool,
) -> Layer:
    """A pixel of the bands stands for `step` × `step` of the scan. A large one is also reduced."""
    own, cells = (CellGrid.regular(shape, each) for each in (step, step_for(shape)))
    rows, columns = ((edges[:-1] + edges[1:]) // 2 // step for edges in (cells.ys, cells.xs))
    packed = PackedImage(own.shape, step) if step_for(shape) > step else None
    totals, kept, novelty = np.zeros(1 + len(labels) + len(REASONS)), [], []
    for top, codes, heat in bands:
        band = CellGrid(own.xs, own.ys[top : top + len(codes) + 1])
        kinds = _kinds_in(band, parts, tiles.damaged)
        codes = codes * (kinds != DAMAGED) * ((kinds == SPECIMEN) | (not trim))
        # A speck that is too small for a tile is background.
        reasons = np.where(kinds == SPECIMEN, BACKGROUND, kinds)
        merged = np.where(codes > 0, codes, len(labels) + reasons).astype(np.uint8)
        totals += np.bincount(merged.ravel(), band.areas.ravel(), len(totals))
        some = np.ix_(rows[(rows >= top) & (rows < top + len(codes))] - top, columns)
        kept.append(merged[some])
        if heat is not None:
            novelty.append(np.where(codes > 0, heat, np.float32(np.nan))[some])
        if packed:
            packed.add(codes.astype(np.uint8))
    merged = np.vstack(kept)
    is_mapped = merged <= len(labels)
    return Layer(
        labels,
        colours,
        cells,
        merged * is_mapped,
        (merged - np.uint8(len(labels))) * ~is_mapped,
        np.rint(totals[1:]).astype(np.int64),
        np.vstack(novelty) if novelty else None,
        packed,
    )


def _kinds_in(band: CellGrid, parts: Segmentation, damaged: Sequence[Box]) -> Array:
    xs, ys = ((edges[:-1] + edges[1:]) // 2 for edges in band)
    rows, columns = (
        np.minimum(places * count // side, count - 1)
        for places, count, side in zip((ys, xs), parts.kinds.shape, parts.spanned, strict=True)
    )
    kinds = parts.kinds[rows][:, columns]
    for left, top, width, height in damaged:
        own = kinds[
            slice(*np.searchsorted(ys, [top, top + height])),
            slice(*np.searchsorted(xs, [left, left + width])),
        ]
        own[own == SPECIMEN] = DAMAGED
    return np.asarray(kinds)
