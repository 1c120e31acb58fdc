"""A bounded, seeded sample of descriptors, drawn evenly over images."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from sklearn.utils import check_random_state

from mahavec.core.arrays import Array, Indices
from mahavec.features.descriptors import Descriptors, as_descriptors
from mahavec.runtime.devices import on_host
from mahavec.runtime.executor import Executor
from mahavec.runtime.steps import Each, Step

# Small images cannot fill their share. Under this fill, the larger ones are read again for more.
_FULL_ENOUGH = 0.9


class Rows(Protocol):
    """Images or tiles, each with a list of descriptor sets: one for each encoder."""

    executor: Executor

    def __len__(self) -> int: ...

    def name(self, row: int) -> str: ...

    def apply(self, rows: Sequence[int], *steps: Step) -> Iterator[Any]:
        """Apply the steps to these rows' descriptors, in order."""


class Quota(NamedTuple):
    """How many descriptors an encoder learns from."""

    total: int
    least: int = 0  # If not every row can give so many, some rows give none.


class Sample(NamedTuple):
    values: Array
    owners: Indices  # The row that each descriptor came from.
    seed: int
    example: Descriptors | None = None  # One whole set, if it was asked for.
    fixes_settings: bool = False  # Whether nobody can change the encoder after this fit.

    def of(self, rows: Indices) -> "Sample":
        """The part from some ascending rows, with owners that count among those."""
        kept = np.isin(self.owners, rows)
        values = self.values if kept.all() else self.values[kept]
        return self._replace(values=values, owners=np.searchsorted(rows, self.owners[kept]))


def draw_seed(random_state: Any) -> int:
    """One integer from which everything else in a fit is seeded."""
    return int(check_random_state(random_state).randint(2**31 - 1))


@dataclass
class _Draw(Step):
    """Sets to their sizes and some of their descriptors.

    A draw depends only on the seed and the row's number, so it can be made anywhere.
    """

    seed: int
    quotas: Indices  # It says how many descriptors to draw, for each encoder and row.

    def apply(self, values: Sequence[Any], numbers: Sequence[int]) -> list[Any]:
        return list(map(self._draw, values, numbers))

    def _draw(self, sets: Sequence[Descriptors], row: int) -> tuple[list[int], list[Array]]:
        rng, drawn = np.random.default_rng([self.seed, row]), []
        for found, quota in zip(sets, self.quotas[:, row], strict=True):
            chosen = rng.choice(len(found), min(quota, len(found)), replace=False)
            drawn.append(on_host(found.values[np.sort(chosen)]))
        return list(map(len, sets)), drawn


def draw_samples(
    rows: Rows, limits: Sequence[Quota], seed: int, *checks: Step, with_examples: bool = False
) -> list[Sample]:
    """A sample for each encoder, of at most its limit. The sets pass the `checks` first."""
    order = np.random.default_rng(seed).permutation(len(rows))
    sizes = np.full((len(limits), len(rows)), max(limit.total for limit in limits))
    drawn: list[Sequence[Array]] = [[np.empty(0)] * len(limits)] * len(rows)

    def quotas() -> Indices:
        return np.stack([_even_shares(s, n, order) for s, n in zip(sizes, limits, strict=True)])

    def visit(among: Array, wanted: Indices) -> None:
        chosen = np.flatnonzero(among.any(axis=0)).tolist()
        found = rows.apply(chosen, *checks, _Draw(seed, wanted))
        found = rows.executor.tracked(found, "Sampling descriptors", len(chosen))
        for result, row in zip(found, chosen, strict=True):
            sizes[:, row], drawn[row] = result

    first = quotas()
    visit(first > 0, first)
    taken, possible = np.minimum(first, sizes), quotas()
    if (taken.sum(axis=1) < _FULL_ENOUGH * possible.sum(axis=1)).any():
        visit(possible != taken, possible)
    samples = [Sample(*_concatenate(parts, rows), seed) for parts in zip(*drawn, strict=True)]
    if with_examples:
        return [each._replace(example=_example(rows, each, n)) for n, each in enumerate(samples)]
    return samples


def _example(rows: Rows, sample: Sample, place: int) -> Descriptors | None:
    found = rows.apply(sample.owners[:1].tolist(), Each(lambda sets: as_descriptors(sets[place])))
    return next(iter(list(found)), None)


def _even_shares(sizes: Indices, limit: Quota, order: Indices) -> Indices:
    """Share the total as evenly as `sizes` allow; a remainder goes to the first in `order`."""
    shares, first = np.zeros_like(sizes), np.minimum(sizes[order], min(limit))
    shares[order] = np.where(np.cumsum(first) <= limit.total, first, 0)
    if limit.least and not shares.all():  # What is left would make too small a share.
        order = order[shares[order] > 0]
    while (left := limit.total - shares.sum()) and len(
        hungry := order[shares[order] < sizes[order]]
    ):
        hungry = hungry[:left]
        shares[hungry] = np.minimum(sizes[hungry], shares[hungry] + left // len(hungry))
    return shares


def _concatenate(parts: Sequence[Array], rows: Rows) -> tuple[Array, Indices]:
    filled = [row for row, part in enumerate(parts) if len(part)]
    for row in filled:
        if (length := parts[row].shape[1]) != (expected := parts[filled[0]].shape[1]):
            raise ValueError(
                f"The descriptors of {rows.name(row)} have {length} numbers each, but those of "
                f"{rows.name(filled[0])} have {expected}. Give every image the same channels and "
                "the same extractor."
            )
    values = np.concatenate([parts[row] for row in filled] or [np.empty((0, 0))])
    return values, np.repeat(np.arange(len(parts)), list(map(len, parts)))
