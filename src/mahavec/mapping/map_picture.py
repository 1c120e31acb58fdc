"""A map as a picture with a legend, beside the scan."""

import math
import re
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar
from rich.cells import cell_len, chop_cells

from mahavec.core.arrays import Array, Float32Array
from mahavec.io.pixels import to_grey
from mahavec.io.units import Spacing
from mahavec.mapping.cells import CellGrid
from mahavec.report.fonts import fonts_for
from mahavec.runtime.files import atomic_write
from mahavec.runtime.text import printable

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_FIRST_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#f0e442", "#d55e00")
GREY, DARK_RED = (140, 140, 140), (128, 0, 32)
_OPACITY, _DARKEST = 0.6, 0.2
_KEYS_A_ROW, _KEY_WIDTH, _LINES_A_KEY, _TITLE_WIDTH = 4, 26, 3, 56
_MOST_SIDE = 1024
_STRIPE = 6  # In pixels of a map that has `_MOST_SIDE`.


class LegendEntry(NamedTuple):
    name: str
    amount: str
    colour: Sequence[int]
    is_left_out: bool


def colours_for(labels: Sequence[str]) -> Array:
    """A row of red, green and blue for each, from 0 to 255. A label such as #ff0000 is its own."""
    if len(labels) <= len(_FIRST_COLOURS):
        shares = np.array(list(map(to_rgb, _FIRST_COLOURS[: len(labels)])))
    else:
        shares = colormaps["turbo"](np.linspace(0.03, 0.9, len(labels)))[:, :3]
    for row, label in enumerate(labels):
        # The values 1, 2 and 3 in a red channel would all look black.
        if re.fullmatch(r"#[0-9a-fA-F]{6}", label) and max(to_rgb(label)) > _DARKEST:
            shares[row] = to_rgb(label)
    return np.asarray(np.rint(255 * shares), np.uint8)


def write_picture(
    path: Path,
    title: str,
    overview: Float32Array,
    cells: CellGrid,
    codes: Array,
    keys: Sequence[LegendEntry],
    spacing: Spacing,
    novelty: Array | None,
) -> None:
    """`overview` is the scan in RGB, and `codes` has the number of each cell's key, from 1."""
    width, height = int(cells.xs[-1]), int(cells.ys[-1])
    with fonts_for(title, *(key.name for key in keys)) as undrawable:
        texts = [_text_of(key, number, undrawable) for number, key in enumerate(keys, 1)]
        rows = math.ceil(len(keys) / _KEYS_A_ROW)
        legend_height = rows * (0.1 + 0.18 * max(text.count("\n") + 1 for text in texts))
        panel_height = 5.6 * min(max(spacing.aspect * height / width, 0.2), 1.5)
        n_panels = 2 + (novelty is not None)
        figure = Figure((6 * n_panels, 0.9 + legend_height + panel_height), layout="constrained")
        scan, classes, *more = panels = figure.subplots(1, n_panels)
        whole: Any = (0, width, height, 0)
        scan.imshow(overview, extent=whole)
        scan.set_title(
            _wrapped(printable(title).translate(undrawable), _TITLE_WIDTH, 2), parse_math=False
        )
        classes.imshow(to_grey(overview), cmap="gray", vmin=-0.3, vmax=1, extent=whole)
        step = math.ceil(max(width, height) / _MOST_SIDE)
        drawn = cells.picture(codes, step)
        layout = {
            "extent": (0, step * drawn.shape[1], step * len(drawn), 0),
            "interpolation": "nearest",
        }
        classes.imshow(_tinted(drawn, keys), **layout)
        classes.set_title("Classes")
        if novelty is not None:
            shades = more[0].imshow(cells.picture(novelty, step), cmap="magma", **layout)
            more[0].set_title("Novelty")
            figure.colorbar(shades, ax=more[0], shrink=0.8)
        for axes in panels:
            axes.set(xlim=whole[:2], ylim=whole[2:], xticks=[], yticks=[], aspect=spacing.aspect)
        if spacing.pixel_size:
            _add_scale_bar(scan, width, height, spacing.pixel_size)
        legend = figure.legend(
            map(_swatch, keys), texts, loc="outside lower center", ncols=_KEYS_A_ROW, frameon=False
        )
        for text in legend.get_texts():
            text.set_parse_math(False)  # A label may hold dollar signs.
        with atomic_write(path) as stream:
            figure.savefig(stream, format="png", dpi=130)


def _tinted(drawn: Array, keys: Sequence[LegendEntry]) -> Float32Array:
    """What is left out is drawn in stripes."""
    tints = np.array([(0, 0, 0, 0), *((*np.divide(key.colour, 255), _OPACITY) for key in keys)])
    rgba = tints.astype(np.float32)[drawn]
    stripe = max(1, round(_STRIPE * max(drawn.shape) / _MOST_SIDE))
    is_gap = np.indices(drawn.shape).sum(axis=0) // stripe % 3 > 0
    rgba[np.array([False, *(key.is_left_out for key in keys)])[drawn] & is_gap] = 0
    return np.asarray(rgba)


def _swatch(key: LegendEntry) -> Patch:
    colour = tuple(np.divide(key.colour, 255))
    if key.is_left_out:
        return Patch(facecolor="white", edgecolor=colour, hatch="////")
    return Patch(color=colour)


def _text_of(key: LegendEntry, number: int, undrawable: dict[int, str]) -> str:
    """A name that cannot be drawn gives way to its number, which is its row in the table."""
    name = printable(key.name)
    name = name if name.translate(undrawable) == name else f"class {number}"
    if cell_len(line := f"{name}: {key.amount}") <= _KEY_WIDTH:
        return line
    return f"{_wrapped(name, _KEY_WIDTH, _LINES_A_KEY)}:\n{key.amount}"


def _wrapped(text: str, width: int, most_lines: int) -> str:
    """Long names mostly differ at one end or the other. A Chinese character counts twice."""
    lines = [part for line in textwrap.wrap(text, width) for part in chop_cells(line, width)]
    if len(lines) > most_lines:
        lines[most_lines - 1 :] = ["…" + chop_cells(text[::-1], width - 1)[0][::-1]]
    return "\n".join(lines)


def _add_scale_bar(axes: Any, width: int, height: int, pixel_size: float) -> None:
    most = width * pixel_size / 4
    power = 10.0 ** math.floor(math.log10(most))
    length = max(digit * power for digit in (1, 2, 5) if digit * power <= 1.001 * most)
    unit, size = ("mm", 1e3) if length >= 1e3 else ("µm", 1) if length >= 1 else ("nm", 1e-3)
    text = f"{length / size:g} {unit}"
    axes.add_artist(
        AnchoredSizeBar(
            axes.transData,
            length / pixel_size,
            text,
            "lower right",
            0.4,
            size_vertical=height / 150,
        )
    )
