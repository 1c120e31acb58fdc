"""Training: the final model, and beside it the smaller ones that calibrate it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import groupby, islice
from typing import Any, NamedTuple

import numpy as np

from mahavec.core.arrays import Float32Array, Float64Array, Indices, Map
from mahavec.embedding.branches import on_device, signature_length, vector_length, vectorize
from mahavec.embedding.estimator import method_of
from mahavec.embedding.recipes import find_method
from mahavec.embedding.resolving import branches_of
from mahavec.embedding.training_set import TrainingRows, TrainingSet
from mahavec.exceptions import warn
from mahavec.heads.aggregation import TileScores
from mahavec.heads.calibration import held_out_folds
from mahavec.heads.learner import HeldOutImages, TrainingVectors
from mahavec.heads.linear import mean_of
from mahavec.heads.novelty import NoveltyFeatures
from mahavec.heads.streaming_svm import blocks_of
from mahavec.heads.svm import gram_matrix
from mahavec.models.fitted import FittedModel, TrainingRecord
from mahavec.models.members import CROSS_FOLDS, Member, TunedMembers, fit_members
from mahavec.models.memory_plan import MemoryPlan, make_room, plan_memory
from mahavec.models.novelty_training import Novelty, RememberedRows
from mahavec.models.settings import SupervisedSettings, cross_fits, learner_of
from mahavec.models.tuner import Tuner
from mahavec.runtime import memory
from mahavec.runtime.executor import Executor
from mahavec.runtime.progress import Advance
from mahavec.runtime.steps import SideBySide
from mahavec.runtime.text import some_of

_SVM_SHARE = 0.05  # The progress bar counts an SVM as this share of the time of encoding.


class Fold(NamedTuple):
    """A model trained without the images `held`, and what it said of them."""

    model: FittedModel[Any]
    held: Indices
    scores: TileScores


class _Place(NamedTuple):
    """A member, and which it is of its model's."""

    member: Member
    number: int
    n_members: int


class _MemberVectors(NamedTuple):
    """What a member makes of the training rows."""

    vectors: Float32Array
    signatures: Float32Array  # Only the rows that the novelty detector remembers have one.


class _Learned(NamedTuple):
    """A member's linear function, its scores of the held rows, and its novelty features."""

    linear: Any
    scores: Float64Array
    features: NoveltyFeatures


class Trainer:
    """One training run."""

    def __init__(
        self, settings: SupervisedSettings, data: TrainingSet, seed: int, executor: Executor
    ) -> None:
        executor = replace(executor, memo=executor.memo or memory.Memo())
        self._settings, self._data, self._seed, self._executor = settings, data, seed, executor
        self._rows = TrainingRows(
            data, branches_of(settings, data.shapes, data.has_objects), executor
        )
        self.learner = learner_of(settings, data.audit.data)
        self.tuned = None
        if find_method(method_of(settings)).is_tuned:
            objective = self.learner.objective(data.audit.data.labels)
            tuner = Tuner(self._rows, objective, settings.symmetry, seed)
            self.tuned = TunedMembers(self._rows, tuner, seed)
        self._remembered = RememberedRows(data, seed)
        self._empty = np.zeros(len(self._rows), bool)  # It marks the rows without descriptors.

    def train(self, trials_only: bool = False) -> tuple[FittedModel[Any], list[Fold]]:
        """The final model, and the folds that calibrated it.

        `trials_only` spares the final tuning of a network, to see first whether that helps.
        """
        learner, rows, data = self.learner, self._rows, self._data
        held: list[Indices] = []
        if learner.calibrates or not learner.may_share_codebooks:
            held = held_out_folds(data.codes, data.groups, self._seed, learner.holds_out_all)
        if self.tuned and not learner.holds_out_all:
            held = held[:1]  # Each takes minutes.
        with self._executor.threads() as thread_map:
            cross_fit = cross_fits(self._settings, rows.branches)
            make_room(rows, (1 + len(held)) * (CROSS_FOLDS if cross_fit else 1))
            if self.tuned:
                members = self.tuned.fit(held, trials_only)
            else:
                may_share = learner.may_share_codebooks
                members = fit_members(rows, held, cross_fit, may_share, self._seed)
            if learner.calibrates and learner.gives_confidences and len(members.by_model) == 1:
                warn(f"The confidences are not calibrated: {members.obstacle}")
            plan = plan_memory(rows, members.whole)
            if self.tuned:  # Its members share no descriptors.
                plan = plan._replace(members_a_pass=1)
            fits = self._fit_all(members.by_model, plan, thread_map)
            in_turn = iter(list(fits))
            learned = [list(islice(in_turn, len(own))) for own in members.by_model]
            self._warn_of_tiny_images()
            novelty = self._remembered.learn(
                [[each.features for each in own] for own in learned],
                [own[0].held for own in members.by_model],
                is_tuned=self.tuned is not None,
            )
        final, *folds = map(
            partial(self._joined, members.cross_fitted), members.by_model, learned, novelty
        )
        head = learner.calibrated(final.model.head, self._held_out([final, *folds]))
        if not learner.gives_confidences:
            warn(*head.caveats)
        return replace(final.model, branches=members.whole, head=head), folds

    def merits(self, model: FittedModel[Any], folds: list[Fold]) -> Float64Array:
        """For each image, from what `train` gave. It is NaN if the image was never held out."""
        found = np.full(len(self._data.labels), np.nan)
        for fold in folds:
            found[fold.held] = self.learner.merits(model.head, self._held_out([fold]))
        return found

    def _fit_all(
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
                for own in some:  # The vectors go as soon as they have been used.
                    for learned in self._fit_on(encoded.pop(0), own, plan, thread_map):
                        yield learned
                        advance(len(self._rows) * _SVM_SHARE)

    def _fit_on(
        self, encoded: _MemberVectors, places: list[_Place], plan: MemoryPlan, run: Map
    ) -> Iterator[_Learned]:
        vectors, features = encoded.vectors, self._remembered.count_sketch(*encoded, *places[0][1:])
        data, gram = self._data, None if plan.streaming else gram_matrix(vectors, run)
        for member, *_ in places:
            owners = data.owners[rows := data.rows_of(member.training)]
            of_rows = (data.audit.data.labels[owners], data.weights[owners], data.groups[owners])
            linear = self.learner.fit(
                TrainingVectors(vectors, gram, rows, *of_rows, self._seed, run)
            )
            yield _Learned(
                linear, _scores(linear, vectors, data.rows_of(member.held), run), features
            )

    def _encode(
        self, members: list[Member], plan: MemoryPlan, advance: Advance
    ) -> list[_MemberVectors]:
        n_rows, device = len(self._rows), self._executor.device
        places = {row: place for place, row in enumerate(self._remembered.rows.tolist())}
        encoded = [
            _MemberVectors(
                memory.zeros((n_rows, vector_length(member.branches)), plan.vectors_on_disk),
                memory.zeros(
                    (len(places), signature_length(member.branches)), plan.vectors_on_disk
                ),
            )
            for member in members
        ]
        step = SideBySide(*(vectorize(on_device(member.branches, device)) for member in members))
        rows = replace(self._rows, branches=members[0].branches)
        for row, by_member in enumerate(rows.apply(range(n_rows), step)):
            self._empty[row] = not by_member[0].signature.any()
            for own, found in zip(encoded, by_member, strict=True):
                own.vectors[row] = found.vector
                if row in places:
                    own.signatures[places[row]] = found.signature
            advance(len(members))
        return encoded

    def _joined(
        self, cross_fitted: bool, members: list[Member], learned: list[_Learned], novelty: Novelty
    ) -> Fold:
        """One linear model over all the members' branches."""
        data, held = self._data, members[0].held
        images, held_rows = np.delete(np.arange(len(data.labels)), held), data.rows_of(held)
        linear = mean_of([each.linear for each in learned])
        model = FittedModel(
            **vars(data.embedding(members[0].branches, images)),
            head=self.learner.head(linear, novelty.detector, data.audit.data.labels[images]),
            training=TrainingRecord.of(data, images, self._seed),
            cross_fitted=[member.branches for member in members] if cross_fitted else [],
        )
        scores = TileScores(
            values=np.mean([each.scores for each in learned], axis=0),
            novelty=novelty.of_held_rows,
            owners=np.searchsorted(held, data.owners[held_rows]),
            boxes=np.array(data.boxes)[held_rows],
            problems=[None] * len(held),
        )
        return Fold(model, held, scores)

    def _held_out(self, folds: list[Fold]) -> HeldOutImages:
        held = np.concatenate([fold.held for fold in folds])
        scores = TileScores.joined([fold.scores for fold in folds])
        return HeldOutImages(scores, self._data.audit.data.labels[held], self._data.groups[held])

    def _warn_of_tiny_images(self) -> None:
        if tiny := list(map(self._rows.name, np.flatnonzero(self._empty).tolist())):
            warn(
                "These images are too small for a single descriptor, or the extractor finds none, "
                f"and they teach nothing: {some_of(tiny)}. Enlarge or remove them."
            )


def _scores(linear: Any, vectors: Float32Array, rows: Indices, run: Map) -> Float64Array:
    found = run(lambda block: linear.scores(vectors[rows[block]]), blocks_of(vectors, rows))
    return np.vstack([linear.scores(vectors[:0]), *found])
