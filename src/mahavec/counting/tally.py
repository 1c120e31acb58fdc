"""The fields' counts, gathered by condition and by well."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from mahavec.core.arrays import Array, Float64Array
from mahavec.counting.layout import Layout
from mahavec.counting.plates import Well
from mahavec.datasets.vocabulary import spelling_key
from mahavec.evaluation.shares import Correction, Shares
from mahavec.runtime.text import counted, in_numerical_order, joined, percent, some_of

Key = TypeVar("Key")
COLUMNS = ("label", "count", "share", "low", "high", "raw_share", "n_units", "n_checked")
_USELESS = 0.6  # An interval that is wider than this says next to nothing.


class Condition(NamedTuple):
    values: tuple[str, ...]
    counts: Array  # A row for each of its units that has objects.
    shares: Shares

    @property
    def name(self) -> str:
        return " · ".join(value or "(none)" for value in self.values)


class Tally:
    """`counts` has a row for each field that could be counted, by its place in the layout."""

    def __init__(
        self, layout: Layout, classes: Sequence[str], counts: dict[int, Array], checked: Array
    ) -> None:
        self.layout, self.classes, self.checked, self._counts = layout, classes, checked, counts
        self.totals: Array = np.sum(list(counts.values()), axis=0)
        self.correction = Correction(self.totals, checked)

    @cached_property
    def conditions(self) -> list[Condition]:
        layout, units = self.layout, defaultdict(list)
        for (values, _), own in self._sums(
            list(zip(layout.conditions, layout.units, strict=True))
        ).items():
            units[values].append(own)

        def condition(values: tuple[str, ...]) -> Condition:
            counts = np.array(units[values])
            shares = self.correction.shares_of(counts := counts[counts.any(axis=1)])
            if len(counts) == 1 and not layout.is_by_unit:
                shares = shares._replace(low=shares.low * np.nan, high=shares.high * np.nan)
            return Condition(values, counts, shares)

        return list(
            map(condition, sorted(units, key=lambda own: list(map(in_numerical_order, own))))
        )

    @cached_property
    def wells(self) -> dict[Well, Float64Array]:
        sums = self._sums(self.layout.wells).items()
        return {well: self.correction.corrected(own) for well, own in sums if well and own.any()}

    def _sums(self, keys: Sequence[Key]) -> dict[Key, Array]:
        """`keys` has one for each field."""
        sums: dict[Key, Array] = {}
        for field, counts in self._counts.items():
            sums[keys[field]] = sums.get(keys[field], 0) + counts
        return sums

    def lead(self) -> list[str]:
        """The class whose share differs most between the conditions; of two such, the rarer."""
        if not (counted_in := [each for each in self.conditions if len(each.counts)]):
            return []
        shares = np.array([each.shares.share for each in counted_in])
        code = np.lexsort([self.totals, -np.ptp(shares, axis=0).round(6)])[0]
        least, most = (counted_in[n] for n in np.argsort(shares[:, code])[[0, -1]])
        widths = np.array([(each.shares.high - each.shares.low)[code] for each in counted_in])
        if self.checked.any() and (widths > _USELESS).all():
            return [
                "The shares are still open, after "
                f"{counted(int(self.checked.sum()), 'checked object')}. Check more of the sample, "
                "or count more wells."
            ]
        low, high = (percent(each.shares.share[code]) for each in (least, most))
        found = (
            f"is {low}"
            if low == high
            else f"runs from {low} ({least.name}) to {high} ({most.name})"
        )
        subject = "The share" if self.checked.any() else "By the model's answers alone, the share"
        return [f"{subject} of {self.classes[code]} {found}."]

    def rows(self) -> Iterator[list[object]]:
        def cell(share: float) -> str:
            return "" if np.isnan(share) else f"{share:.4f}"

        yield [*(f"by_{name}" if name in COLUMNS else name for name in self.layout.by), *COLUMNS]
        for values, counts, shares in self.conditions:
            totals = counts.sum(axis=0)
            raw = totals / (totals.sum() or np.nan)
            for name, count, *figures in zip(self.classes, totals, *shares, raw, strict=True):
                yield [*values, name, count, *map(cell, figures), len(counts), self.checked.sum()]

    def warnings(self) -> Iterator[str]:
        unit = self.layout.unit
        lone = [each.name for each in self.conditions if len(each.counts) == 1]
        if lone and not self.layout.is_by_unit:
            yield (
                f"There is no interval for {counted(len(lone), 'condition')} with only one {unit}: "
                f"{some_of(lone)}. Its objects are not independent, so add more {unit}s."
            )
        if unit == "field" and not self.layout.is_by_unit:
            yield (
                "No wells or specimens are known, so each field counts as independent. If several "
                "come from one, the intervals are too narrow. Give a table with a column well or "
                "group, or set `group_pattern`."
            )
        spellings = defaultdict(list)
        for each in self.conditions:
            spellings[tuple(map(spelling_key, each.values))].append(each.name)
        for twins in (own for own in spellings.values() if len(own) > 1):
            yield f"The conditions {joined(twins)} count apart. If they are one, spell them alike."
        is_unchecked = (self.totals > 0) & ~self.checked.any(axis=1)
        if self.checked.any() and is_unchecked.any():
            yield (
                f"No object that was taken for {some_of(np.array(self.classes)[is_unchecked])} has "
                "been checked, which widens the intervals. Check some."
            )

    def method(self) -> list[str]:
        """What the figures rest on, in sentences."""
        unit, n_checked = self.layout.unit, int(self.checked.sum())
        source = f"Each 95% interval comes from the differences between a condition's {unit}s"
        if self.layout.is_by_unit:
            source = (
                "Each 95% interval takes a row's objects as independent, and says nothing of other "
                "wells or specimens"
            )
        if not n_checked:
            return [
                "The shares are not corrected: they count the model's answers, errors included, "
                "which inflates a rare class.",
                f"{source}. It leaves out the model's errors.",
            ]
        return [
            f"The shares are corrected by {counted(n_checked, 'checked object')}, of which the "
            f"model had {int(np.trace(self.checked)):,} right. That assumes that they were drawn "
            "at random within each predicted class, that their labels are true, and that the model "
            "errs alike on a class in every condition.",
            f"{source}. It includes the uncertainty of that check.",
        ]
