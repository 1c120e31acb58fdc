"""Splits into training and test images. No group ever lies on both sides."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mahavec.core.arrays import Array, Indices
from mahavec.core.checks import check_count
from mahavec.preprocessing.groups import grouped_folds, groups_per_class
from mahavec.runtime.text import counted, some_of

_FOLDS, _DRAWS = 5, 5
# Whole groups rarely divide as wanted at the first try.
_ATTEMPTS = 50


class Split(NamedTuple):
    """One division of the images.

    Attributes
    ----------
    train, test : arrays of int
        The indices of the images on each side.
    """

    train: Indices
    test: Indices


@dataclass(frozen=True)
class Protocol:
    """Stratified k-fold, or, with `train_per_class`, the paper's repeated draws."""

    folds: int | None
    train_per_class: int | None
    test_per_class: int | None
    repeats: int
    has_classes: bool = True  # Otherwise the labels that it is given are only strata.

    @classmethod
    def checked(
        cls,
        folds: int | None,
        train_per_class: int | None,
        test_per_class: int | None,
        repeats: int | None,
    ) -> "Protocol":
        if train_per_class is None and test_per_class is not None:
            raise ValueError("`test_per_class` needs `train_per_class` as well.")
        if train_per_class is not None and folds is not None:
            raise ValueError("Give `folds` or `train_per_class`, not both.")
        if train_per_class is None and folds is None:
            folds = _FOLDS
        if repeats is None:
            repeats = _DRAWS if folds is None else 1
        protocol = cls(folds, train_per_class, test_per_class, repeats)
        for name, value in vars(protocol).items():
            if value is not None and name != "has_classes":
                check_count(name, value, least=2 if name == "folds" else 1)
        return protocol

    def __str__(self) -> str:
        if self.folds is not None:
            repeated = f", repeated {self.repeats} times" if self.repeats > 1 else ""
            return f"stratified {self.folds}-fold cross-validation{repeated}"
        tested = f" and up to {self.test_per_class} test" if self.test_per_class else ""
        draws = counted(self.repeats, "random draw")
        return f"{draws} of {self.train_per_class} training{tested} images a class"

    def splits(self, labels: Array, groups: Indices, seed: int) -> list[Split]:
        """Each repeat has a stream of its own, so more repeats keep the earlier splits."""
        classes, codes = np.unique(labels, return_inverse=True)
        if not self.has_classes and groups_per_class(codes, groups).min() < (self.folds or 0):
            codes = np.zeros_like(codes)
            if (n_groups := len(set(groups))) < (self.folds or 0):
                raise ValueError(
                    f"The images are of {counted(n_groups, 'group')}, too few for {self.folds} "
                    "folds.\nLower `folds`, or add independent images."
                )
            classes = classes[:1]
        splits = []
        for repeat in range(self.repeats):
            rng = np.random.default_rng([seed, repeat])
            if self.train_per_class is None:
                splits += _k_fold(classes, codes, groups, self.folds or _FOLDS, rng)
            else:
                splits.append(
                    _draw(classes, codes, groups, self.train_per_class, self.test_per_class, rng)
                )
        return splits

    def warnings(self, labels: Array, groups: Indices, splits: list[Split]) -> list[str]:
        short, narrow = [], []
        for label in np.unique(labels) if self.has_classes else ():
            tested = min(int((labels[test] == label).sum()) for _, test in splits)
            if tested < (self.test_per_class or 0):
                short.append(f"{label} ({tested})")
            trained = [groups[train[labels[train] == label]] for train, _ in splits]
            if any(len(set(each)) == 1 < len(each) for each in trained):
                narrow.append(str(label))
        found = {
            f"Some classes had under {self.test_per_class} images left to test": short,
            "In some splits, all the training images of a class came from one group": narrow,
        }
        return [f"{text}: {some_of(names)}." for text, names in found.items() if names]


def _size_of(classes: Array, codes: Indices, groups: Indices, code: int) -> str:
    n_images, n_groups = int((codes == code).sum()), int(groups_per_class(codes, groups)[code])
    within = f" in {counted(n_groups, 'group')}" if n_groups < n_images else ""
    return f"class {str(classes[code])!r} has {counted(n_images, 'image')}{within}"


def _k_fold(
    classes: Array, codes: Indices, groups: Indices, n_folds: int, rng: np.random.Generator
) -> list[Split]:
    n_groups = groups_per_class(codes, groups)
    if (fewest := int(n_groups.min())) < n_folds:
        remedy = (
            f"Set `folds` to {fewest}, or add" if fewest > 1 else "Leave that class out, or add"
        )
        raise ValueError(
            f"{_size_of(classes, codes, groups, int(n_groups.argmin()))}, too few for {n_folds} "
            f"folds.\n{remedy} independent images to it."
        )
    for _ in range(_ATTEMPTS):
        tests = grouped_folds(codes, groups, n_folds, int(rng.integers(2**31)))
        splits = [Split(np.delete(np.arange(len(codes)), test), test) for test in tests]
        untrained = np.concatenate([np.setdiff1d(codes, codes[split.train]) for split in splits])
        if not len(untrained) and all(map(len, tests)):
            return splits
    raise ValueError(
        f"{_size_of(classes, codes, groups, int([*untrained, n_groups.argmin()][0]))}, and the "
        f"groups do not divide into {n_folds} folds that all train on it.\nLower `folds`, or "
        "add groups."
    )


def _draw(
    classes: Array,
    codes: Indices,
    groups: Indices,
    n_train: int,
    n_test: int | None,
    rng: np.random.Generator,
) -> Split:
    """Deal all groups to the two sides in proportion, then draw the images within each side.

    Filling a side with whole groups would take its images from only a few specimens. A class
    with too few images for both sides tests on what is left.
    """
    members = np.zeros((groups.max() + 1, len(classes)), np.int64)
    np.add.at(members, (groups, codes), 1)
    sizes = members.sum(axis=0)
    train_goal = np.maximum(n_train, sizes * n_train // (n_train + n_test) if n_test else 0 * sizes)
    wanted = np.clip(sizes - n_train, 1, n_test)
    attempts = []
    for _ in range(_ATTEMPTS):
        training = _deal(members, np.array([train_goal, np.maximum(sizes - train_goal, 1)]), rng)
        trained = _top_up(members, training, n_train, rng)
        failing = np.flatnonzero((trained < n_train) | (trained == sizes))
        shortfall = int(np.maximum(wanted - (sizes - trained), 0).sum())
        attempts.append((len(failing), shortfall, failing, training))
        if not len(failing) and not shortfall:
            break
    *_, failing, training = min(attempts, key=lambda attempt: attempt[:2])
    if len(failing):
        raise ValueError(
            f"{_size_of(classes, codes, groups, int(failing[0]))}, too few to train on {n_train} "
            "and test on others.\nLower `train_per_class`, or add independent images to it."
        )

    def pick(side: Array, count: int | None) -> Indices:
        pools = (np.flatnonzero(side[groups] & (codes == code)) for code in range(len(classes)))
        return np.sort(np.concatenate([rng.permutation(pool)[:count] for pool in pools]))

    return Split(pick(training, n_train), pick(~training, n_test))


def _deal(members: Indices, goals: Indices, rng: np.random.Generator) -> Array:
    """Whether each group trains. It goes to the side that its classes have filled less."""
    held, training = np.zeros_like(goals), np.zeros(len(members), bool)
    for group in rng.permutation(len(members)):
        side = np.argmin((held / goals) @ members[group])
        held[side] += members[group]
        training[group] = side == 0
    return training


def _top_up(members: Indices, training: Array, n_train: int, rng: np.random.Generator) -> Indices:
    """Move test groups, in place, to classes that lack training images. Returns the counts."""
    sizes, trained = members.sum(axis=0), members[training].sum(axis=0)
    if (trained < n_train).any():
        for group in rng.permutation(np.flatnonzero(~training)):
            if members[group][trained < n_train].any() and (trained + members[group] < sizes).all():
                training[group], trained = True, trained + members[group]
    return np.asarray(trained)
