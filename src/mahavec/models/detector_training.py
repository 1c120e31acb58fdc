"""Learning from good images: the words, and the scores of those images when they are held out."""

from collections.abc import Callable, Sequence

import numpy as np

from mahavec.core.arrays import Float64Array, Indices
from mahavec.embedding.branches import Branch
from mahavec.embedding.codebooks import BranchFitter
from mahavec.embedding.training_set import TrainingRows, TrainingSet
from mahavec.heads.aggregation import WORST
from mahavec.heads.departure import DepartureHead, Distances, anomaly_scores, novelty_of
from mahavec.heads.thresholds import ConformalScores, GroupConformalScores
from mahavec.models.fitted import FittedModel, TrainingRecord
from mahavec.runtime.executor import Executor
from mahavec.runtime.steps import Each
from mahavec.runtime.text import counted, some_of

_LEAST_IMAGES = 10
_LEAST_SCANS = 3
_N_FOLDS = 5
# These keep the time of the held-out scores, and the model file, from growing without bound.
_MOST_HELD_A_FOLD, _MOST_RECOGNISED = 1000, 20_000
_LEAST_USUAL = 1e-6  # Drawn images may have every descriptor on a word.


def train_detector(
    data: TrainingSet,
    branches_for: Callable[[Sequence[tuple[int, int]]], list[Branch]],
    seed: int,
    executor: Executor,
) -> tuple[FittedModel[DepartureHead], dict[str, float]]:
    """The detector, and the held-out images' novelty by their names.

    `branches_for` gives the branches that suit training rows of some shapes.
    """
    _check_enough(data)
    everything, folds = np.arange(len(data.labels)), _folds(data.groups, seed)
    fewest = min((data.rows_of(training) for training, _ in folds), key=len)
    rows = TrainingRows(data, branches_for([data.shapes[row] for row in fewest]), executor)
    fitter = BranchFitter(rows, None, seed)
    with executor.stage("Fitting codebooks", (1 + len(folds)) * len(rows.branches)) as advance:
        whole, *by_fold = (
            fitter.fit(each, advance, for_users=False)
            for each in [everything, *(t for t, _ in folds)]
        )

    held_rows = [data.rows_of(held) for _, held in folds]
    scored = (
        found
        for branches, own in zip(by_fold, held_rows, strict=True)
        for found in rows.apply(own.tolist(), Distances(branches), Each(anomaly_scores))
    )
    held = np.concatenate(held_rows)
    found = np.array(list(executor.tracked(scored, "Setting the threshold", len(held))))
    _refuse_undescribed(rows, held, found)
    images, owners = np.unique(data.owners[held], return_inverse=True)
    by_image = np.array([WORST.novelty(column, owners, len(images)) for column in found.T])
    usual = np.maximum(
        np.nansum(by_image, axis=1) / np.isfinite(by_image).sum(axis=1).clip(1), _LEAST_USUAL
    )
    by_tile = np.array([novelty_of(each, usual) for each in found])
    novelty = WORST.novelty(by_tile, owners, len(images))
    groups, by_group = WORST.novelty_by(novelty, data.groups[images])
    head = DepartureHead(
        usual,
        ConformalScores.of(novelty, data.groups[images]),
        GroupConformalScores(ConformalScores.of(by_group, groups), len(images) / len(groups)),
    )
    training = TrainingRecord.of(data, everything, seed, _MOST_RECOGNISED)
    detector = FittedModel(**vars(data.embedding(whole, everything)), head=head, training=training)
    return detector, {data.audit.names[n]: float(v) for n, v in zip(images, novelty, strict=True)}


def _check_enough(data: TrainingSet) -> None:
    n_images, n_rows = len(data.labels), len(data.owners)
    if n_images < _LEAST_SCANS or n_rows < _LEAST_IMAGES:
        raise ValueError(
            f"a detector needs at least {_LEAST_IMAGES} good images, or {_LEAST_SCANS} scans with "
            f"so many tiles, and has {counted(n_images, 'image')}. Add good images."
        )
    if len(np.unique(data.groups)) == 1:
        with data.audit.explaining_groups():
            raise ValueError(
                "the good images are all of one group, or copies of one image, so none can be held "
                "out to set the threshold. Add images of other parts."
            )


def _folds(groups: Indices, seed: int) -> list[tuple[Indices, Indices]]:
    """The images to train on, and those to score."""
    from sklearn.model_selection import GroupKFold  # Slow to import.

    rng, n_folds = np.random.default_rng(seed), min(_N_FOLDS, len(np.unique(groups)))
    shuffled = rng.permutation(groups.max() + 1)[groups]
    return [
        (training, np.sort(rng.permutation(held)[:_MOST_HELD_A_FOLD]))
        for training, held in GroupKFold(n_folds).split(groups, groups=shuffled)
    ]


def _refuse_undescribed(rows: TrainingRows, held: Indices, found: Float64Array) -> None:
    if len(empty := held[np.isnan(found).all(axis=1)]):
        names = dict.fromkeys(map(rows.name, empty.tolist()))
        raise ValueError(
            f"these images are too small to describe: {some_of(names)}. Enlarge or remove them."
        )
