"""Groups of images that must stay on one side of every split."""

import hashlib
import warnings
from typing import Any

import numpy as np

from mahavec.core.arrays import Array, Indices
from mahavec.datasets.grouping import components

_MANY_GROUPS = 5000  # Placing them one by one takes a second, and grows faster than they do.


def group_digest(name: Any) -> str:
    """A model file keeps this in place of a name, which may be a patient's."""
    return hashlib.sha256(ascii(str(name)).encode()).hexdigest()[:16]


def merge_copies(groups: Array, duplicates: Indices) -> Indices:
    """Number the groups, joining any that hold the same picture."""
    given = np.unique(groups.astype(str), return_inverse=True)[1]
    _, firsts, owners = np.unique(duplicates, return_index=True, return_inverse=True)
    return components(np.column_stack([given, given[firsts][owners]]), given.max() + 1)[given]


def groups_per_class(codes: Indices, groups: Indices) -> Indices:
    return np.bincount(np.unique([codes, groups], axis=1)[0])


def grouped_folds(codes: Indices, groups: Indices, n_folds: int, seed: int) -> list[Indices]:
    """The test images of stratified folds that keep groups whole."""
    from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold  # Slow to import.

    # Renumbering does the shuffling: some versions of scikit-learn's own lose the stratification.
    shuffled = np.random.default_rng(seed).permutation(groups.max() + 1)[groups]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")  # Callers see to those.
        if len(codes) > _MANY_GROUPS and len(np.unique(groups)) == len(codes):
            folds = StratifiedKFold(n_folds, shuffle=True, random_state=seed)
            return [test for _, test in folds.split(codes, codes)]
        return [test for _, test in StratifiedGroupKFold(n_folds).split(codes, codes, shuffled)]


def class_preserving_folds(
    codes: Indices, groups: Indices, n_folds: int, seed: int
) -> list[Indices]:
    """Up to `n_folds` folds, each of which leaves every class something to train on."""
    n_folds = min(n_folds, int(np.bincount(codes).max()), len(np.unique(groups)))
    folds = []
    for held in grouped_folds(codes, groups, n_folds, seed) if n_folds > 1 else []:
        emptied = np.setdiff1d(codes, np.delete(codes, held))
        folds.append(held[~np.isin(groups[held], groups[np.isin(codes, emptied)])])
    return [fold for fold in folds if len(fold)]
