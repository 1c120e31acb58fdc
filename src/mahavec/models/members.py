"""The members of a model and of its calibration: which images fit each one's codebooks and SVM.

A model has one *member*, or if it is cross-fitted, one for each third of its groups. Such a
member fits its codebooks on that third and its SVM on the rest, so that the SVM learns from
images that encode as new ones will. The members' scores are averaged.

A fold of the calibration has an SVM of its own. It also gets codebooks of its own if the final
ones might favour the images that it holds out. Otherwise it costs next to nothing.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from mahavec.core.arrays import Indices
from mahavec.embedding.branches import Branch, is_pooled, networks_of
from mahavec.embedding.codebooks import BranchFitter
from mahavec.embedding.training_set import TrainingRows
from mahavec.encoders.encoder import traits_of
from mahavec.exceptions import warn
from mahavec.models.tuner import Tuner
from mahavec.preprocessing.groups import class_preserving_folds

CROSS_FOLDS = 3
_LONGEST_DESCRIPTOR = 256  # A word learns longer ones by heart.
# With fewer, a codebook's own images look so unlike new ones that a fold must show by how much.
_MANY_IMAGES, _MANY_GROUPS = 150, 40
_TOO_FEW = "There are too few images or groups to hold any out. Give every class at least three."


class Member(NamedTuple):
    branches: list[Branch]
    training: Indices  # The images that its SVM learns from.
    held: Indices  # The images that it is to score.


class Members(NamedTuple):
    whole: list[Branch]  # Fitted on all the images.
    by_model: list[list[Member]]  # The final model's, and then those of each calibration fold.
    cross_fitted: bool
    obstacle: str  # If there are no folds, this is why.


def fit_members(
    rows: TrainingRows, folds: list[Indices], cross_fit: bool, may_share: bool, seed: int
) -> Members:
    """Fit every codebook of a training. What the images are too few for is left out."""
    data, everything = rows.data, np.arange(len(rows.data.labels))
    fitter, obstacle = BranchFitter(rows, data.labels, seed), _TOO_FEW
    n_own = len(folds)  # So many folds have their own codebooks.
    if may_share and not cross_fit:
        n_own = min(n_own, _folds_to_refit(rows, fitter.sample_shapes))

    def members(held: Indices, refit: bool) -> list[Member]:
        images = np.delete(everything, held)
        fit = partial(fitter.fit, advance=advance, for_users=not len(held))
        if not cross_fit:
            return [Member(fit(images) if refit else whole, images, held)]
        thirds = class_preserving_folds(data.codes[images], data.groups[images], CROSS_FOLDS, seed)
        if not thirds:
            raise ValueError(_TOO_FEW)
        return [Member(fit(images[t]), np.delete(images, t), held) for t in thirds]

    n_fits = 1 + (CROSS_FOLDS * (1 + n_own) if cross_fit else n_own)
    with rows.executor.stage("Fitting codebooks", n_fits * len(rows.branches)) as advance:
        whole = fitter.fit(everything, advance)
        try:
            by_model = [members(everything[:0], refit=False)]
        except ValueError as error:
            warn(f"The codebooks are not cross-fitted, which may cost accuracy: {error}")
            cross_fit = False
            by_model = [members(everything[:0], refit=False)]
        for number, held in enumerate(folds):
            try:
                by_model.append(members(held, refit=number >= len(folds) - n_own))
            except ValueError as error:  # All the images sufficed, but this fold's may not.
                obstacle = f"with some images held out, {error}"
    return Members(whole, by_model, cross_fit, obstacle)


class TunedMembers:
    """Each model has a network of its own, which its held images have not tuned."""

    def __init__(self, rows: TrainingRows, tuner: Tuner, seed: int) -> None:
        self._rows, self.tuner, self._seed = rows, tuner, seed
        self._trials: list[Member] = []

    def fit(self, folds: list[Indices], trials_only: bool) -> Members:
        """With `trials_only`, the first trial stands for the final model. They are tuned once."""
        self._trials = self._trials or list(map(self._member, folds))
        none = np.empty(0, np.int64)
        final = self._trials[0]._replace(held=none) if trials_only else self._member(none)
        return Members(final.branches, [[each] for each in (final, *self._trials)], False, _TOO_FEW)

    def _member(self, held: Indices) -> Member:
        labels = self._rows.data.labels
        images = np.delete(np.arange(len(labels)), held)
        rows = replace(self._rows, branches=self.tuner.branches(images))
        fitter = BranchFitter(rows, labels, self._seed)
        with rows.executor.stage("Fitting codebooks", len(rows.branches)) as advance:
            return Member(fitter.fit(images, advance), images, held)


def _folds_to_refit(rows: TrainingRows, sample_shapes: list[tuple[int, ...]]) -> int:
    """The temperature needs none unless an encoder overfits. The novelty may need one."""
    data = rows.data
    if any(map(_overfits, rows.branches, sample_shapes)):
        return len(data.labels)
    many = len(data.labels) >= _MANY_IMAGES and len(np.unique(data.groups)) >= _MANY_GROUPS
    return 0 if many or all(map(is_pooled, rows.branches)) else 1


def _overfits(branch: Branch, sample_shape: tuple[int, ...]) -> bool:
    """Whether it may encode its own images so that they are easier to classify than new ones."""
    (n_rows, length), safe_size = sample_shape, traits_of(branch.encoder).safe_sample_size
    if is_pooled(branch) or not safe_size:
        return False
    is_long = (getattr(branch.encoder, "n_components", None) or length) > _LONGEST_DESCRIPTOR
    return n_rows < safe_size or is_long or bool(networks_of([branch]))
