"""Learning from good images: the words, and the scores of those images when they are held out."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from mahavec.core.arrays import Float64Array, Indices
from mahavec.embedding.branches import Branch
from mahavec.embedding.codebooks import BranchFitter
from mahavec.embedding.training_set import TrainingRows, TrainingSet
from mahavec.features.descriptors import Descriptors
from mahavec.features.grids import DescriptorGrid
from mahavec.heads.aggregation import WORST
from mahavec.heads.defect_pixels import PixelLevels, heatmap_of
from mahavec.heads.departure import DepartureHead
from mahavec.heads.distances import Distances, anomaly_scores, novelty_of
from mahavec.heads.template import Template, grid_for, shades_of
from mahavec.heads.thresholds import ConformalScores, GroupConformalScores
from mahavec.models.fitted import FittedModel, TrainingRecord
from mahavec.runtime.executor import Executor
from mahavec.runtime.text import counted, some_of

_LEAST_IMAGES = 10
_LEAST_SCANS = 3
_N_FOLDS = 5
# These keep the time of the held-out scores, and the model file, from growing without bound.
_MOST_HELD_A_FOLD, _MOST_RECOGNISED = 1000, 20_000
_LEAST_USUAL = 1e-6  # Drawn images may have every descriptor on a word.
_MOST_HEATMAPS, _MOST_FOR_A_TEMPLATE = 200, 200
_FIXED = 0.5  # A template explains so much of the detail of parts that lie in a fixed place.
_MARGIN = 1.5
Folds = list[tuple[Indices, Indices]]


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
        each.words
        for branches, own in zip(by_fold, held_rows, strict=True)
        for each in rows.apply(own.tolist(), Distances(branches))
    )
    held, scores, some = np.concatenate(held_rows), [], []
    for number, distances in enumerate(
        executor.tracked(scored, "Setting the threshold", len(held))
    ):
        scores.append(anomaly_scores(distances))
        if number % -(-len(held) // _MOST_HEATMAPS) == 0:
            some.append(distances)
    found = np.array(scores)
    _refuse_undescribed(rows, held, found)
    images, owners = np.unique(data.owners[held], return_inverse=True)
    by_image = np.array([WORST.novelty(column, owners, len(images)) for column in found.T])
    usual = np.maximum(
        np.nansum(by_image, axis=1) / np.isfinite(by_image).sum(axis=1).clip(1), _LEAST_USUAL
    )
    by_tile = np.array([novelty_of(each, usual) for each in found])
    novelty = WORST.novelty(by_tile, owners, len(images))
    if places := _fixed_places(rows, folds, seed):
        novelty = np.maximum(novelty, places.novelty[images])
    groups, by_group = WORST.novelty_by(novelty, data.groups[images])
    head = DepartureHead(
        usual,
        ConformalScores.of(novelty, data.groups[images]),
        GroupConformalScores(ConformalScores.of(by_group, groups), len(images) / len(groups)),
        PixelLevels.of([heatmap_of(each, usual, _heatmap_shape(each)) for each in some]),
        *places[:2] if places else (),
    )
    training = TrainingRecord.of(data, everything, seed, _MOST_RECOGNISED)
    detector = FittedModel(**vars(data.embedding(whole, everything)), head=head, training=training)
    return detector, {data.audit.names[n]: float(v) for n, v in zip(images, novelty, strict=True)}


def _heatmap_shape(distances: Sequence[Descriptors]) -> tuple[int, ...]:
    """That of the finest grid."""
    return DescriptorGrid.of(max(distances, key=len)).values.shape


class _Places(NamedTuple):
    template: Template
    unit: float
    novelty: Float64Array  # Of each image that was held out, and otherwise 0.


def _fixed_places(rows: TrainingRows, folds: Folds, seed: int) -> _Places | None:
    """None unless held-out images show that the parts lie in a fixed place.

    A place's novelty is 1 well beyond the worst good image's, so that the words alone set the
    threshold, and lose nothing. Each held-out image is measured in the unit of the other groups.
    """
    data, everything = rows.data, np.arange(len(rows))
    if data.preprocessor.tile is not None or len(rows) != len(data.groups):
        return None
    some = np.sort(np.random.default_rng(seed).permutation(everything)[:_MOST_FOR_A_TEMPLATE])
    reduced = partial(shades_of, grid=grid_for(data.shapes))
    shades = dict(zip(some.tolist(), rows.pixels(some.tolist(), reduced), strict=True))
    if len({each.shape for each in shades.values()}) > 1 or len(set(data.groups[some])) < 2:
        return None
    departures, explained = np.zeros(len(rows)), []
    for training, _ in folds:
        template = Template.of(
            [shades[n] for n in np.intersect1d(training, some)] or [*shades.values()]
        )
        for image in np.setdiff1d(some, training):
            explained.append(template.explains(own := shades[image]))
            (departures[image],) = anomaly_scores([template.distances(own, own.shape)])
        if explained and np.median(explained) < _FIXED / 2:  # A texture shows at once.
            return None
    if np.median(explained) < _FIXED:
        return None
    novelty = np.zeros(len(rows))
    for image in some:
        others = departures[data.groups != data.groups[image]].max()
        novelty[image] = departures[image] / (_MARGIN * others)
    return _Places(Template.of([*shades.values()]), _MARGIN * departures.max(), novelty)


def _check_enough(data: TrainingSet) -> None:
    n_images, n_rows = len(data.labels), len(data.owners)
    if n_images < _LEAST_SCANS or n_rows < _LEAST_IMAGES:
        raise ValueError(
            f"A detector needs at least {_LEAST_IMAGES} good images, or {_LEAST_SCANS} scans with "
            f"so many tiles, and has {counted(n_images, 'image')}. Add good images."
        )
    if len(np.unique(data.groups)) == 1:
        with data.audit.explaining_groups():
            raise ValueError(
                "The good images are all of one group, or copies of one image, so none can be held "
                "out to set the threshold. Add images of other parts."
            )


def _folds(groups: Indices, seed: int) -> Folds:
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
            f"These images are too small to describe: {some_of(names)}. Enlarge or remove them."
        )
