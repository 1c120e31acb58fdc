"""Dense SIFT and the assignment loop in torch, for a GPU. `core` has the same steps for the CPU.

What leaves the device is each set's `Totals`, so every encoding and both kinds of fitting are
finished by the code that finishes the CPU's.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from mahavec.core import sift
from mahavec.core.arrays import Float32Array, Indices
from mahavec.core.assignment import (
    RECONSTRUCTION_RIDGE,
    SMALLEST_POSTERIOR,
    Nearest,
    Reconstruction,
)
from mahavec.core.blocks import Rule, check_length, refuse_unscored
from mahavec.core.layout import ROUNDING
from mahavec.core.pooling import Totals, totals_of
from mahavec.runtime.devices import full_precision, in_batches, on_host, torch_device, within_memory

_NUMBERS_A_BLOCK = 2**28  # A gibibyte.
_LEAST_ROWS = 256
# Scoring the chosen words takes about this many numbers for each number of a descriptor.
_NUMBERS_A_CHOICE = 16


def dense_sift(greys: Float32Array, size: int, step: int, root: bool, device: Any) -> Tensor:
    """B×T×128, for B images of one shape that have room for a descriptor."""
    dy, dx = torch.gradient(torch.as_tensor(greys, device=device), dim=(1, 2))
    run, rise = dx.abs(), dy.abs() + sift.EPSILON
    ratio = (run - rise) / (run + rise)
    turn = (1 + (sift.CUBIC * ratio * ratio - sift.LINEAR) * ratio).clamp(min=0)
    turn = torch.where(dx >= 0, turn, 4 - turn)
    turn = torch.where(dy >= 0, turn, 8 - turn)
    apart = (turn[..., None] - torch.arange(sift.ORIENTATIONS, device=device)).abs()
    cells = (1 - torch.minimum(apart, 8 - apart)).clamp(min=0) * torch.hypot(dx, dy)[..., None]
    for axis in (1, 2):  # These are shifted sums, since cuDNN would run a convolution in TF32.
        side = cells.shape[axis]
        places = torch.arange(1 - size, side + size - 1, device=device).clamp(0, side - 1)
        padded, cells = cells.index_select(axis, places), torch.zeros_like(cells)
        for offset, tap in enumerate(sift.triangle(size).tolist()):
            cells.add_(padded.narrow(axis, offset, side), alpha=tap)
    span = (sift.CELLS - 1) * size + 1
    patches = cells.unfold(1, span, step).unfold(2, span, step)[..., ::size, ::size]
    weights = torch.as_tensor(sift.cell_weights(size).repeat(sift.ORIENTATIONS), device=device)
    values = patches.movedim(3, -1).reshape(len(greys), -1, sift.LENGTH) * weights
    blank = values.sum(-1, keepdim=True) < sift.MIN_CONTRAST * span**2
    values = torch.minimum(values, sift.CLIP * values.norm(dim=-1, keepdim=True))
    values /= values.norm(1 if root else 2, dim=-1, keepdim=True)
    return (values.sqrt_() if root else values).masked_fill_(blank, 0)


class _Choices(NamedTuple):
    """A row for each pair of a descriptor and a word that it chose."""

    rows: Tensor
    words: Tensor
    weights: Tensor
    terms: Tensor  # z; or once it is weighed, γz and γ(z² − 1) as far as they are wanted.
    fit: float


class Loop:
    """The assignment loop of an exact rule."""

    def __init__(self, rule: Rule, device: Any) -> None:
        self._rule, self._device, words = rule, torch_device(device), rule.words
        self._wide = torch.float32 if self._device.type == "mps" else torch.float64
        # The centre in two halves keeps the digits of descriptors far from the origin.
        coarse = words.center.astype(np.float32)
        self._center = self.put(coarse), self.put((words.center - coarse).astype(np.float32))
        self._whitening, self._part = self.put(words.whitening), self.put(words.part)
        self._means, self._precisions = self.put(words.means), self.put(words.precisions)
        self._log_weights = self.put(words.log_weights)
        if isinstance(rule, Reconstruction):
            self._seen_from = self.put(rule.seen_from)
            # CUDA's solvers load on first use, and fail if two threads are first.
            torch.linalg.solve(*torch.ones((2, 1, 1), device=self._device))
        # −‖z‖²/2 multiplied out, with its two squares shrunk by more than rounding can take away.
        shrunk = (1 - 4 * ROUNDING) / 2 * self._precisions**2
        terms = (
            (self._log_weights - (shrunk * self._means**2).sum(1))[:, None],
            self._means * self._precisions**2,
            -shrunk,
        )
        self._screens, part, word = [], 0, 0
        for n_words, alike in groupby(np.bincount(words.part).tolist()):  # They share a product.
            n_parts = len(list(alike))
            own = [t[word : word + n_parts * n_words].view(n_parts, n_words, -1).mT for t in terms]
            self._screens.append((slice(part, part + n_parts), *own))
            part, word = part + n_parts, word + n_parts * n_words
        per_row = (2 * part + _NUMBERS_A_CHOICE * rule.n_best) * words.means.shape[1] + 4 * word
        self._block_rows = max(_NUMBERS_A_BLOCK // per_row, _LEAST_ROWS)

    def put(self, array: Any) -> Tensor:
        if not torch.is_tensor(array):
            array = torch.from_numpy(np.require(array, requirements=["C", "W"]))
        return array.to(self._device, self._wide if array.dtype == torch.float64 else None)

    def pool(
        self, sets: Sequence[Any], order: int, maximum: bool, cells: Sequence[Indices], n_cells: int
    ) -> list[Totals]:
        """Do what `core.pooling.pool` does, for many sets at once."""
        for values in sets:
            check_length(values, self._rule)
        n_words, rank = self._means.shape
        values = torch.cat([self.put(each) for each in sets])
        numbered = np.concatenate([own + n * n_cells for n, own in enumerate(cells)])
        slots, starts = len(sets) * n_cells * n_words, self.put(numbered * n_words)

        def filled(value: float, *shape: int) -> Tensor:
            return torch.full((slots, *shape), value, dtype=self._wide, device=self._device)

        counts, lowest, highest = filled(0, 2), filled(math.inf), filled(-math.inf)
        moments, fit = filled(0, order, rank), 0.0
        negatives = filled(0, order if maximum else 0, rank)
        for rows, words, weights, terms, block_fit in self._choices(values, order):
            fit += block_fit
            for slot in (starts[rows] + words[:, None]).T:
                counts.index_add_(0, slot, torch.stack([torch.ones_like(weights), weights], dim=1))
                lowest.scatter_reduce_(0, slot, weights, "amin")
                highest.scatter_reduce_(0, slot, weights, "amax")
                if maximum:
                    moments.scatter_reduce_(0, slot[:, None, None].expand_as(terms), terms, "amax")
                    negatives.scatter_reduce_(
                        0, slot[:, None, None].expand_as(terms), terms, "amin"
                    )
                else:
                    moments.index_add_(0, slot, terms)
        if maximum:
            moments = torch.where(moments >= -negatives, moments, negatives)
        found = [
            on_host(each).astype(np.float64, copy=False).reshape(len(sets), n_cells, *shape)
            for each, shape in (
                *((each, [n_words]) for each in (*counts.T, lowest, highest)),
                (moments, [n_words, order, rank]),
            )
        ]
        found[-1] = found[-1].swapaxes(2, 3)
        return [totals_of(*own, fit / len(sets)) for own in zip(cells, *found, strict=True)]  # type: ignore[call-arg]

    def weights(self, values: Tensor) -> tuple[sparse.csr_array, float]:
        """The K×T matrix of the rule's weights, and the sum of its fit."""
        found = [(*map(on_host, each[:3]), each.fit) for each in self._choices(values, 0)]
        rows, words, weights = (np.concatenate([each[n] for each in found]) for n in range(3))
        matrix = sparse.csr_array((weights, (words, rows)), (len(self._part), len(values)))
        return matrix, sum(each[3] for each in found)

    def _choices(self, values: Tensor, order: int) -> Iterator[_Choices]:
        def choose(block: range) -> _Choices:
            with full_precision(self._device):
                rows, words, weights, z, fit = self._choose(values[block.start : block.stop])
            terms = torch.stack([z, z * z - 1] if order > 1 else [z], dim=1)[:, :order]
            # To be added in float64, so that the order of a GPU's additions hardly shows.
            terms = (terms * weights[:, None, None]).to(self._wide)
            return _Choices(rows + block.start, words, weights.to(self._wide), terms, fit)

        return in_batches(choose, range(len(values)), self._block_rows, _LEAST_ROWS)

    def _choose(self, values: Tensor) -> _Choices:
        """A product bounds every word's score. Those that could matter are scored again from z."""
        rule, n_best = self._rule, self._rule.n_best
        y = (values - self._center[0] - self._center[1]).float()[None]
        y = y @ self._whitening if len(self._whitening) else y
        bounds = torch.hstack(
            [
                torch.baddbmm(constants, y[parts], linear)
                .baddbmm_(y[parts] ** 2, quadratic)
                .transpose(0, 1)
                .flatten(1)
                for parts, constants, linear, quadratic in self._screens
            ]
        )

        def rescore(rows: Tensor, words: Tensor) -> tuple[Tensor, Tensor]:
            z = (y[self._part[words], rows] - self._means[words]) * self._precisions[words]
            return z, self._log_weights[words] - (z * z).sum(-1) / 2

        each, likeliest = torch.arange(len(values), device=y.device), _best(bounds, n_best)[1]
        floors = rescore(each[:, None], likeliest)[1].amin(1, keepdim=True) - rule.margin
        if not floors.isfinite().all():
            refuse_unscored(on_host(values))
        rows, words = (bounds >= floors).scatter_(1, likeliest, True).nonzero(as_tuple=True)
        z, exact = rescore(rows, words)
        scores = bounds.fill_(-math.inf).index_put_((rows, words), exact)
        if not isinstance(rule, Nearest):
            weights, fit = scores.softmax(1)[rows, words], scores.logsumexp(1)
            kept = (weights >= SMALLEST_POSTERIOR).nonzero()[:, 0]
            return _Choices(rows[kept], words[kept], weights[kept], z[kept], self._sum(fit))
        best, words = _best(scores, n_best)
        weights = (2 * rule.beta * best).softmax(1)
        if isinstance(rule, Reconstruction):
            weights = self._reconstruct(y, words)
        rows, words = each.repeat_interleave(n_best), words.flatten()
        z = rescore(rows, words)[0]
        return _Choices(rows, words, weights.flatten(), z, self._sum(best[:, 0]))

    def _reconstruct(self, y: Tensor, words: Tensor) -> Tensor:
        part, each = self._part[words[:, :1]], torch.arange(len(words), device=y.device)
        residuals = (y[part, each[:, None]] - self._seen_from[part, words]).to(self._wide)
        gram = residuals @ residuals.mT
        trace = (diagonal := gram.diagonal(dim1=1, dim2=2)).sum(1, keepdim=True)
        diagonal += torch.where(trace > 0, RECONSTRUCTION_RIDGE * trace, 1)
        solution = torch.linalg.solve(gram, torch.ones_like(gram[..., :1]))[..., 0]
        return (solution / solution.sum(1, keepdim=True)).float()

    def _sum(self, values: Tensor) -> float:
        return float(values.sum(dtype=self._wide))


def _best(scores: Tensor, n: int) -> tuple[Tensor, Tensor]:
    """`max` is quicker than `topk`, and gives a tie to the earlier word as the CPU does."""
    return tuple(scores.max(1, keepdim=True) if n == 1 else scores.topk(n))


class DeviceBackend:
    """k-means' and EM's passes over a sample, which goes to the device once."""

    def __init__(self, device: Any) -> None:
        self._device, self._sample, self._copy = device, np.empty(0, np.float32), None

    @within_memory()
    def totals(self, values: Float32Array, rule: Rule) -> Totals:
        loop, cells = Loop(rule, self._device), np.zeros((len(values), 1), np.int64)
        return loop.pool([self._put(values, loop)], 2, False, [cells], 1)[0]

    @within_memory()
    def weights(self, values: Float32Array, rule: Rule) -> tuple[sparse.csr_array, float]:
        loop = Loop(rule, self._device)
        return loop.weights(self._put(values, loop))

    def _put(self, values: Float32Array, loop: Loop) -> Tensor:
        if values is not self._sample:
            self._sample, self._copy = values, loop.put(values)
        return self._copy
