"""The factors that tell the class without the specimen. `docs/mathematics.md` has the test."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

from mahavec.core.arrays import Array, Float64Array, Indices
from mahavec.datasets.targets import CLASS
from mahavec.evaluation.factors import SIZE, Factor, factors_of_columns, factors_of_files
from mahavec.preprocessing.audit import Audit

_TELLING = 0.75  # The least balanced accuracy, for one class against the rest.
_LEVEL = 0.02  # The chance of a false finding, which a set's factors share.
# Under 20 groups, little can be proved. The instrument then has a level of its own, at which 8 of
# 9 groups that agree are enough, and the other factors of the making share another such.
_FEW_GROUPS, _LEVEL_FOR_FEW = 20, 0.06
_SHUFFLES, _MOST_SHUFFLED = 4000, 400
_MOST_BINS = 16
_ORDERED = re.compile(r"(\d{4}-\d\d-\d\d)(?:[ T].*)?|([-+]?\d*\.?\d+(?:e[-+]?\d+)?)(?: \D+)?")


class Shortcut(NamedTuple):
    """Something other than the specimen by which the class can be told.

    Attributes
    ----------
    name : str
        A column's heading, or a name such as "file type", "image size" or "border".
    accuracy : float
        What it gives alone, on groups that had no part in finding its rule.
    label : str or None
        If it tells only one class from the rest, that class. `accuracy` is then balanced
        between the two sides.
    may_be_real : bool
        Whether it may be a true sign of the class, as the size of a cut-out organism is.
    n_disagreeing : int
        The tested images on which it points to another class than their own.
    n_right : int or None
        How many of those the model got right. None if there is no model.
    """

    name: str
    accuracy: float
    label: str | None
    may_be_real: bool
    n_disagreeing: int
    n_right: int | None = None


class Finding(NamedTuple):
    shortcut: Shortcut
    factor: Factor  # Its values are those of the rule, which may be ranges.
    disagrees: Array  # For each image.

    def tested(self, images: Indices, right: Array) -> "Finding":
        """An image that was tested repeatedly counts by the share of times that it was right."""
        own = self.disagrees[images]
        shares = right[own] / np.bincount(images)[images[own]]
        n_tested, n_right = len(set(images[own])), round(float(shares.sum()))
        shortcut = self.shortcut._replace(n_disagreeing=n_tested, n_right=n_right)
        return self._replace(shortcut=shortcut)


def shortcuts_in(audit: Audit) -> list[Finding]:
    if audit.data.target != CLASS:
        return []
    columns = {name: cells.tolist() for name, cells in audit.data.metadata.items()}
    factors = [*factors_of_columns(columns, audit.labels), *factors_of_files(audit.infos)]
    return find_shortcuts(factors, audit.labels, audit.groups)


def disputed(findings: Iterable[Finding], n_images: int) -> Array:
    """The images that show whether a model took a shortcut. It doubts their labels if it did."""
    rows = (
        each.disagrees
        for each in findings
        if each.factor.name != SIZE or not each.factor.may_be_real
    )
    return np.asarray(np.any([np.zeros(n_images, bool), *rows], axis=0))


def find_shortcuts(
    factors: Iterable[Factor], labels: Sequence[str], groups: Array
) -> list[Finding]:
    """Those of the making come first, and among them the strongest."""
    classes, codes = np.unique(labels, return_inverse=True)
    groups = np.unique(groups, return_inverse=True)[1]
    n_groups = len(set(groups))
    binned = (each._replace(values=_binned(each.values, n_groups)) for each in factors)
    varying = [each for each in binned if 1 < len(set(each.values)) < len(labels)]
    found = []
    for factor in varying if len(classes) > 1 else ():
        values = np.unique(factor.values, return_inverse=True)[1]
        guesses, claims = _held_out_rule(values, codes, groups)
        is_own = codes[:, None] == np.arange(len(classes))
        recalls = (claims & is_own).sum(axis=0) / is_own.sum(axis=0)
        balanced = (recalls + (~claims & ~is_own).sum(axis=0) / (~is_own).sum(axis=0)) / 2
        best = int(balanced.argmax())
        if balanced[best] < _TELLING:
            continue
        level = _level_for(factor, varying, n_groups < min(_FEW_GROUPS, len(labels)))
        if _p_value(values, codes, groups, best) > level:
            continue
        shares = _counts(values, codes) / np.bincount(codes)
        disagrees = 2 * shares[values, codes] < shares.max(axis=1)[values]
        right = guesses == codes
        shortcut = Shortcut(
            factor.name, float(right.mean()), None, factor.may_be_real, int(disagrees.sum())
        )
        if np.mean(np.bincount(codes, right) / np.bincount(codes)) < _TELLING:
            shortcut = shortcut._replace(accuracy=float(balanced[best]), label=str(classes[best]))
        found.append(Finding(shortcut, factor, disagrees))
    return sorted(found, key=lambda each: (each.factor.may_be_real, -each.shortcut.accuracy))


def _level_for(factor: Factor, varying: Sequence[Factor], has_few_groups: bool) -> float:
    if factor.may_be_real or not has_few_groups:
        return _LEVEL / _n_different(varying)
    alike = (each for each in varying if each.is_an_instrument == factor.is_an_instrument)
    return _LEVEL_FOR_FEW / _n_different([each for each in alike if not each.may_be_real])


def _n_different(factors: Sequence[Factor]) -> int:
    """A microscope's name, its file type and its size of image divide the images alike."""
    divisions = (np.unique(each.values, return_index=True, return_inverse=True) for each in factors)
    return len({firsts[values].tobytes() for _, firsts, values in divisions})


def _binned(values: Sequence[str], n_groups: int) -> Sequence[str]:
    """Numbers and days that seldom recur become ranges of equal count."""
    parsed = {value: _ORDERED.fullmatch(value) for value in set(values) - {""}}
    if len(parsed) <= max(4, n_groups / 3) or not all(parsed.values()):
        return values
    keys = {
        value: float(found[2] or found[1].replace("-", ""))
        for value, found in parsed.items()
        if found
    }
    n_bins = min(max(n_groups // 8 * 2, 2), _MOST_BINS)
    edges = np.quantile([keys[value] for value in values if value], np.arange(1, n_bins) / n_bins)
    members: dict[int, list[str]] = {}
    for value in sorted(keys, key=keys.__getitem__):
        members.setdefault(int(np.searchsorted(edges, keys[value])), []).append(value)
    ranges = {
        v: " to ".join(dict.fromkeys([own[0], own[-1]])) for own in members.values() for v in own
    }
    return [ranges.get(value, "") for value in values]


def _counts(rows: Indices, columns: Indices) -> Indices:
    np.add.at(table := np.zeros((rows.max() + 1, columns.max() + 1), np.int64), (rows, columns), 1)
    return table


def _held_out_rule(values: Indices, codes: Indices, groups: Indices) -> tuple[Indices, Array]:
    """For each image, by all the other groups: the class in which its value is commonest, and for
    each class whether the value is commoner there than in the rest."""
    cells = np.unique([groups, values], axis=1, return_inverse=True)[1].ravel()
    alike = _counts(values, codes)[values] - _counts(cells, codes)[cells]
    totals = np.bincount(codes) - _counts(groups, codes)[groups]

    def shares(parts: Array, wholes: Array) -> Float64Array:
        return np.asarray(parts / np.maximum(wholes, 1))

    own = shares(alike, totals)
    rest = shares(*(each.sum(axis=1, keepdims=True) - each for each in (alike, totals)))
    return own.argmax(axis=1), own > rest


def _p_value(values: Indices, codes: Indices, groups: Indices, best: int) -> float:
    """The images of one class in one group count as one."""
    _, firsts, units = np.unique([groups, codes], axis=1, return_index=True, return_inverse=True)
    by_unit, unit_codes = _counts(units.ravel(), values), codes[firsts]
    if np.mean(np.count_nonzero(by_unit, axis=1) > 1) < 0.25:
        return _by_shuffling(by_unit.argmax(axis=1), unit_codes)
    # The factor varies within the groups, so each has a share of the values that mean the class.
    shares, is_own = by_unit / by_unit.sum(axis=1, keepdims=True), unit_codes == best
    sides = np.array([shares[is_own].mean(axis=0), shares[~is_own].mean(axis=0)])
    telling = shares[:, sides[0] > sides[1]].sum(axis=1)
    if len(telling) < 3 or not np.ptp(telling[is_own]) + np.ptp(telling[~is_own]):
        return _by_shuffling(by_unit.argmax(axis=1), unit_codes)
    # Choosing those values, and the class, is paid for as in Scheffé's test.
    n_choices, n_left = (by_unit.shape[1] - 1) * int(codes.max()), len(telling) - 2
    explained = np.corrcoef(telling, is_own)[0, 1] ** 2
    p = float(stats.f.sf(explained / (1 - explained) * n_left / n_choices, n_choices, n_left))
    return min(2 * p, 2 * _by_shuffling(by_unit.argmax(axis=1), unit_codes))


def _by_shuffling(values: Indices, codes: Indices) -> float:
    """The permutation test of Pearson's χ²."""
    rng = np.random.default_rng(0)
    some = rng.permutation(len(codes))[:_MOST_SHUFFLED]
    values, codes = (np.unique(each[some], return_inverse=True)[1] for each in (values, codes))
    weights = 1 / np.outer(np.bincount(values), np.bincount(codes)).ravel()
    starts = values * (codes.max() + 1)

    def statistic(own: Indices) -> float:
        return float(np.bincount(starts + own, minlength=len(weights)) ** 2 @ weights)

    least = statistic(codes) * (1 - 1e-9)
    return sum(statistic(rng.permutation(codes)) >= least for _ in range(_SHUFFLES)) / _SHUFFLES
