"""Tests on each batch, such as a scanner or a day, by models that have seen none of it."""

from typing import NamedTuple

import numpy as np

from mahavec.core.arrays import Array, Indices
from mahavec.datasets.columns import column_called
from mahavec.evaluation.factors import FILE, factors_of_files
from mahavec.evaluation.leaks import are_accepted
from mahavec.evaluation.records import Batches, MethodPredictions
from mahavec.evaluation.splits import Split
from mahavec.preprocessing.audit import Audit
from mahavec.runtime.text import counted, in_numerical_order, some_of

_MOST_BATCHES = 30
_MOST_LOST, _FOLDS = 0.1, 5


class BatchResult(NamedTuple):
    """One batch, as tested by models that were trained on the others alone.

    Attributes
    ----------
    n_tested : int
        Its images; or with `per="group"`, its groups.
    accuracy : float
    interval : (low, high)
        The 95% interval of `accuracy`, respecting groups.
    recall : dict
        For each class; None where the batch has none of it.
    seen_accuracy : float or None
        Of the same batch in the ordinary splits, whose models may have seen others of its images.
    """

    n_tested: int
    accuracy: float
    interval: tuple[float, float]
    recall: dict[str, float | None]
    seen_accuracy: float | None


def batches_in(audit: Audit, wanted: str) -> Batches:
    """They are a column, or what the files say of themselves."""
    columns = {f.name: f.values for f in factors_of_files(audit.infos) if f.source == FILE}
    columns |= {name: cells.tolist() for name, cells in audit.data.metadata.items()}
    columns = {name: cells for name, cells in columns.items() if any(cells)}
    if not (name := column_called(str(wanted), columns)):
        varying = (name for name, cells in columns.items() if len(set(cells)) > 1)
        raise ValueError(
            f"The data has no column {wanted}. Add it to the table, or set `batch_column` to one "
            f"of: {some_of(varying, 20) or 'there is none'}."
        )
    names = sorted(set(columns[name]) - {""}, key=in_numerical_order)
    if not 2 <= len(names) <= _MOST_BATCHES:
        raise ValueError(
            f"The column {name} has {counted(len(names), 'value')}, and `batch_column` takes 2 to "
            f"{_MOST_BATCHES}. Choose another, or join some of its values."
        )
    return Batches(name, np.array(columns[name], object), names)


def batch_splits(
    batches: Batches, audit: Audit, seed: int
) -> tuple[list[tuple[str, Split]], list[str]]:
    """Each with the batch that it tests; and warnings."""
    labels, groups = np.array(audit.labels), audit.groups
    is_known, is_fair = batches.of_images != "", ~are_accepted(audit.data)
    splits, warnings = [], []
    if n_unknown := int((~is_known).sum()):
        warnings.append(
            f"The test by {batches.column} leaves out {counted(n_unknown, 'image')} without one."
        )
    for name in batches.names:
        is_own = batches.of_images == name
        own = _apart(is_own & is_fair, is_known & ~is_own, groups, seed)
        unknown = sorted({c for a, b in own for c in np.setdiff1d(labels[b], labels[a]).tolist()})
        if not own or any(len(set(labels[train])) < 2 for train, _ in own):
            warnings.append(
                f"The {batches.column} {name} cannot be tested: the others have fewer than two "
                "classes to learn from. Add images of every class from each."
            )
            continue
        splits += [(name, split) for split in own]
        if unknown:
            warnings.append(
                f"Only the {batches.column} {name} has the class {some_of(unknown)}, so a model "
                "that has not seen it gets all of those wrong."
            )
    return splits, warnings


def _apart(tested: Array, trains: Array, groups: Indices, seed: int) -> list[Split]:
    """A group that is in other batches too must not train. If many are, they take turns."""
    own = np.unique(groups[tested])
    is_cheap = np.isin(groups[trains], own).sum() <= _MOST_LOST * trains.sum()
    parts = np.array_split(np.random.default_rng(seed).permutation(own), 1 if is_cheap else _FOLDS)
    held = (np.isin(groups, part) for part in parts if len(part))
    return [Split(np.flatnonzero(trains & ~each), np.flatnonzero(tested & each)) for each in held]


def batch_results(predictions: MethodPredictions, classes: list[str]) -> dict[str, BatchResult]:
    if predictions.across is None:
        return {}
    batches, of_splits, unseen = predictions.across
    of_rows, seen = np.array(of_splits, object)[unseen.split], batches.of_images[predictions.images]

    def share(right: Array) -> float | None:
        return float(right.mean()) if len(right) else None

    def result(name: str) -> BatchResult:
        right, truth = unseen.right[rows := of_rows == name], unseen.truth[rows]
        recall = {label: share(right[truth == code]) for code, label in enumerate(classes)}
        when_seen = share(predictions.right[seen == name])
        return BatchResult(
            len(right), float(right.mean()), unseen.interval(rows), recall, when_seen
        )

    return {name: result(name) for name in dict.fromkeys(of_splits)}
