"""Training: the final model, and beside it the smaller ones that calibrate it."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import groupby, islice
from typing import NamedTuple

import numpy as np
from sklearn.utils.class_weight import compute_sample_weight

from mahavec.core.arrays import Float32Array, Float64Array, Indices, Map
from mahavec.embedding.branches import on_device, signature_length, vector_length, vectorize
from mahavec.embedding.resolving import branches_of
from mahavec.embedding.training_set import TrainingRows, TrainingSet
from mahavec.exceptions import warn
from mahavec.heads.aggregation import TileScores
from mahavec.heads.calibration import Calibration, fit_temperature, held_out_folds
from mahavec.heads.classes import ClassHead
from mahavec.heads.decision import Decision, decide
from mahavec.heads.linear import LinearSVM, mean_svm
from mahavec.heads.novelty import NoveltyFeatures
from mahavec.heads.streaming_svm import blocks_of, fit_streaming
from mahavec.heads.svm import fit_on_gram, gram_matrix
from mahavec.models.fitted import FittedModel, TrainingRecord
from mahavec.models.members import Member, fit_members
from mahavec.models.memory_plan import MemoryPlan, check_disk_space, plan_memory
from mahavec.models.novelty_training import Novelty, RememberedRows
from mahavec.models.settings import (
    ClassifierSettings,
    class_weight_of,
    cost_of,
    cross_fits,
    positive_class_of,
)
from mahavec.runtime import memory
from mahavec.runtime.executor import Executor
from mahavec.runtime.progress import Advance
from mahavec.runtime.steps import SideBySide
from mahavec.runtime.text import some_of

_SVM_SHARE = 0.05  # The progress bar counts an SVM as this share of the time of encoding.


class Fold(NamedTuple):
    """A model trained without the images `held`, and what it said of them."""

    model: FittedModel[ClassHead]
    held: Indices
    scores: TileScores


class _Place(NamedTuple):
    """A member, and which it is of its model's."""

    member: Member
    number: int
    n_members: int


class _TrainingVectors(NamedTuple):
    """What a member makes of the training rows."""

    vectors: Float32Array
    signatures: Float32Array  # Only the rows that the novelty detector remembers have one.


class _Learned(NamedTuple):
    """A member's SVM, its scores of the held rows, and its part of the remembered rows' views."""

    svm: LinearSVM
    scores: Float64Array
    views: NoveltyFeatures


class Trainer:
    """One training run."""

    def __init__(
        self, settings: ClassifierSettings, data: TrainingSet, seed: int, executor: Executor
    ) -> None:
        self._settings, self._data, self._seed, self._executor = settings, data, seed, executor
        self._rows = TrainingRows(data, branches_of(settings, data.shapes), executor)
        self._remembered = RememberedRows(data, seed)
        self._empty = np.zeros(len(self._rows), bool)  # It marks the rows without descriptors.

    def train(self) -> tuple[FittedModel[ClassHead], list[Fold]]:
        """The final model, and the folds that calibrated it."""
        settings, rows, data = self._settings, self._rows, self._data
        positive_class = positive_class_of(settings, data.labels)
        held: list[Indices] = []
        if settings.calibrate or positive_class:
            held = held_out_folds(
                data.codes, data.groups, self._seed, every=positive_class is not None
            )
        with self._executor.threads() as thread_map:
            check_disk_space(rows)
            # A recall is promised, so nothing may have seen the images that it is set on.
            cross_fit, may_share = cross_fits(settings, rows.branches), positive_class is None
            members = fit_members(rows, held, cross_fit, may_share, self._seed)
            if settings.calibrate and len(members.by_model) == 1:
                warn(f"the confidences are not calibrated: {members.obstacle}")
            svms = self._fit_svms(members.by_model, plan_memory(rows, members.whole), thread_map)
            in_turn = iter(list(svms))
            learned = [list(islice(in_turn, len(own))) for own in members.by_model]
            self._warn_of_tiny_images()
            novelty = self._remembered.learn(
                [[each.views for each in own] for own in learned],
                [own[0].held for own in members.by_model],
            )
        final, *folds = map(
            partial(self._joined, members.cross_fitted), members.by_model, learned, novelty
        )
        return replace(final.model, branches=members.whole).with_head(
            calibration=self._calibration(folds) if settings.calibrate else Calibration(),
            decision=positive_class and self._decision(folds, *positive_class),
        ), folds

    def _fit_svms(
        self, by_model: list[list[Member]], plan: MemoryPlan, thread_map: Map
    ) -> Iterator[_Learned]:
        """Members share a pass over the images, as far as their vectors have room."""
        places = [_Place(member, n, len(own)) for own in by_model for n, member in enumerate(own)]
        # Members that have the very same branches also share their vectors.
        sharing = [list(own) for _, own in groupby(places, lambda each: id(each.member.branches))]
        total = len(self._rows) * (len(sharing) + len(places) * _SVM_SHARE)
        with self._executor.stage("Encoding and training", total) as advance:
            for first in range(0, len(sharing), plan.members_a_pass):
                some = sharing[first : first + plan.members_a_pass]
                encoded = self._encode([own[0].member for own in some], plan, advance)
                for own in some:  # The vectors go as soon as their SVMs are fitted.
                    for learned in self._svms_on(encoded.pop(0), own, plan, thread_map):
                        yield learned
                        advance(len(self._rows) * _SVM_SHARE)

    def _svms_on(
        self, encoded: _TrainingVectors, places: list[_Place], plan: MemoryPlan, run: Map
    ) -> Iterator[_Learned]:
        vectors, views = encoded.vectors, self._remembered.count_sketch(*encoded, *places[0][1:])
        if plan.streaming:
            solve = partial(fit_streaming, vectors, run=run, seed=self._seed)
        else:
            solve = partial(fit_on_gram, vectors, gram_matrix(vectors, run), run=run)
        for member, *_ in places:
            svm = self._fit_svm(member, solve)
            yield _Learned(svm, _scores(svm, vectors, self._data.rows_of(member.held), run), views)

    def _encode(
        self, members: list[Member], plan: MemoryPlan, advance: Advance
    ) -> list[_TrainingVectors]:
        n_rows, device = len(self._rows), self._executor.device
        places = {row: place for place, row in enumerate(self._remembered.rows.tolist())}
        encoded = [
            _TrainingVectors(
                memory.zeros((n_rows, vector_length(member.branches)), plan.vectors_on_disk),
                memory.zeros(
                    (len(places), signature_length(member.branches)), plan.vectors_on_disk
                ),
            )
            for member in members
        ]
        step = SideBySide(*(vectorize(on_device(member.branches, device)) for member in members))
        for row, by_member in enumerate(self._rows.apply(range(n_rows), step)):
            self._empty[row] = not by_member[0].signature.any()
            for own, found in zip(encoded, by_member, strict=True):
                own.vectors[row] = found.vector
                if row in places:
                    own.signatures[places[row]] = found.signature
            advance(len(members))
        return encoded

    def _fit_svm(
        self, member: Member, solve: Callable[..., tuple[Float32Array, Float64Array]]
    ) -> LinearSVM:
        data, cost = self._data, cost_of(self._settings)
        owners = data.owners[rows := data.rows_of(member.training)]
        by_class = compute_sample_weight(class_weight_of(self._settings), data.labels[owners])
        costs = cost * by_class * data.weights[owners]
        return LinearSVM(*solve(rows, data.codes[owners], int(data.codes.max()) + 1, costs), cost)

    def _joined(
        self, cross_fitted: bool, members: list[Member], learned: list[_Learned], novelty: Novelty
    ) -> Fold:
        """One linear model over all the members' branches."""
        data, held = self._data, members[0].held
        images, held_rows = np.delete(np.arange(len(data.labels)), held), data.rows_of(held)
        classes, counts = np.unique(data.labels[images], return_counts=True)
        svm = mean_svm([each.svm for each in learned])
        model = FittedModel(
            **vars(data.embedding(members[0].branches, images)),
            head=ClassHead(svm, novelty.detector, classes, counts),
            training=TrainingRecord.of(data, images, self._seed),
            cross_fitted=[member.branches for member in members] if cross_fitted else [],
        )
        scores = TileScores(
            values=np.mean([each.scores for each in learned], axis=0),
            novelty=novelty.of_held_rows,
            owners=np.searchsorted(held, data.owners[held_rows]),
            boxes=np.array(data.boxes)[held_rows],
            problems=[""] * len(held),
        )
        return Fold(model, held, scores)

    def _calibration(self, folds: list[Fold]) -> Calibration:
        if not folds:
            return Calibration()
        codes = np.concatenate([self._data.codes[fold.held] for fold in folds])
        of_tiles = np.concatenate([self._data.codes[f.held[f.scores.owners]] for f in folds])
        return Calibration(
            temperature=fit_temperature(np.vstack([f.scores.means() for f in folds]), codes),
            tile_temperature=fit_temperature(np.vstack([f.scores.values for f in folds]), of_tiles),
            held_out=len(codes),
        )

    def _decision(self, folds: list[Fold], code: int, recall: float) -> Decision:
        data, held = self._data, [image for fold in folds for image in fold.held]
        if code not in data.codes[held]:
            raise ValueError(
                "`min_recall` is set on held-out images, but no image of its class could be held "
                "out. Give every class images of at least three groups."
            )
        scores = np.vstack([fold.scores.means() for fold in folds])
        return decide(scores, data.codes[held], data.groups[held], code, recall)

    def _warn_of_tiny_images(self) -> None:
        if tiny := list(map(self._rows.name, np.flatnonzero(self._empty).tolist())):
            warn(
                "these images are too small for a single descriptor, or the extractor finds none, "
                f"and they teach nothing: {some_of(tiny)}. Enlarge or remove them."
            )


def _scores(svm: LinearSVM, vectors: Float32Array, rows: Indices, run: Map) -> Float64Array:
    found = run(lambda block: svm.scores(vectors[rows[block]]), blocks_of(vectors, rows))
    return np.vstack([svm.scores(vectors[:0]), *found])
