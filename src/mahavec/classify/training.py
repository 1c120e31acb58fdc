"""Training: the final model, and beside it the smaller ones that calibrate it.

A model has one *member*, or if it is cross-fitted, one for each third of its groups. Such a
member fits its codebooks on that third and its SVM on the rest, so that the SVM learns from
images that encode as new ones will. The members' scores are averaged.
"""

import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.class_weight import compute_sample_weight

from mahavec.classify import calibration
from mahavec.classify.branches import Branch, fit_branches, vector_length, vectorizer
from mahavec.classify.groups import sparing_folds
from mahavec.classify.novelty import learn_familiar
from mahavec.classify.predictions import PieceScores
from mahavec.classify.svm import class_scores, fit_svms, gram_matrix, machine_classes
from mahavec.classify.trained import Trained
from mahavec.classify.training_set import TrainingSet
from mahavec.core.arrays import Doubles, Indices, Singles
from mahavec.core.fitting import Map
from mahavec.encoders.sampling import draw_samples
from mahavec.features.descriptors import Descriptors
from mahavec.runtime.progress import Advance, task
from mahavec.runtime.text import some_of

_CROSS_FOLDS = 3
# Members share a pass over the images as long as all their vectors fit in this much memory.
_BYTES_A_PASS = 600 * 2**20
_SVM_SHARE = 0.05  # Of the time of encoding, for the progress bar.
_TOO_FEW = "there are too few images or groups to hold any out. Give every class at least three."


class Fold(NamedTuple):
    """A model trained without the images `held`, and what it said of them."""

    model: Trained
    held: Indices
    scores: PieceScores


class _Member(NamedTuple):
    branches: list[Branch]
    taught: Indices  # The images that its SVM learns from.


class _Plan(NamedTuple):
    members: list[_Member]
    held: Indices


class _Learned(NamedTuple):
    """A member's SVM, and its scores and profiles of every row."""

    coef: Singles
    intercept: Doubles
    scores: Doubles
    profiles: Singles


@dataclass(eq=False)
class Training:
    """One training run."""

    data: TrainingSet
    branches: list[Branch]
    cost: float
    class_weight: Any
    calibrate: bool
    cross_fit: bool
    seed: int
    run: Map

    _obstacle = _TOO_FEW

    def finish(self) -> tuple[Trained, list[Fold]]:
        """The final model, and the folds that calibrated it."""
        self._read = self.data.reader([branch.extractor for branch in self.branches], self.run)
        whole, plans = self._fit_codebooks()
        learned = self._learn([member for plan in plans for member in plan.members])
        final, *folds = [self._fold(p, list(islice(learned, len(p.members)))) for p in plans]
        list(learned)  # Ends its progress bar.
        model = replace(final.model, branches=whole)
        self._warn_of_tiny_images(model.familiar.profiles)
        if not folds:
            if self.calibrate:
                warnings.warn(f"the confidences are not calibrated: {self._obstacle}", stacklevel=4)
            return model, []
        codes = [self.data.codes[fold.held] for fold in folds]
        by_image = np.vstack([fold.scores.means() for fold in folds])
        by_tile = np.vstack([fold.scores.values for fold in folds])
        tile_codes = [each[fold.scores.owners] for each, fold in zip(codes, folds, strict=True)]
        return replace(
            model,
            temperature=calibration.fit_temperature(by_image, np.concatenate(codes)),
            tile_temperature=calibration.fit_temperature(by_tile, np.concatenate(tile_codes)),
            held_out=len(by_image),
        ), folds

    def _warn_of_tiny_images(self, profiles: Singles) -> None:
        if tiny := [self.data.names[i] for i in self.data.owners[~profiles.any(axis=1)]]:
            warnings.warn(
                f"these images are too small for a single descriptor, and teach nothing: "
                f"{some_of(tiny)}. Enlarge or remove them.",
                stacklevel=5,
            )

    def _fit_codebooks(self) -> tuple[list[Branch], list[_Plan]]:
        """The codebooks of all the images; the final model's plan, then each fold's."""
        data, everything = self.data, np.arange(len(self.data.images))
        samples = draw_samples(
            lambda rows, use: self._read(
                rows, lambda row, sets: use(row, [s.values for s in sets])
            ),
            [data.names[owner] for owner in data.owners],
            [branch.encoder.max_samples for branch in self.branches],
            self.seed,
        )
        folds = calibration.held_out_folds(data.codes, data.groups, self.seed) * self.calibrate
        n_fits = 1 + (_CROSS_FOLDS * (1 + len(folds)) if self.cross_fit else len(folds))
        with task("Fitting codebooks", n_fits * len(self.branches)) as advance:

            def fit(images: Indices) -> list[Branch]:
                arguments = (data.labels[data.owners], data.rows_of(images), self.seed, self.run)
                return fit_branches(self.branches, samples, *arguments, advance)

            def crossed(images: Indices) -> list[_Member]:
                thirds = sparing_folds(
                    data.codes[images], data.groups[images], _CROSS_FOLDS, self.seed
                )
                if not thirds:
                    raise ValueError(_TOO_FEW)
                return [_Member(fit(images[third]), np.delete(images, third)) for third in thirds]

            whole = fit(everything)
            members = [_Member(whole, everything)]
            try:
                members = crossed(everything) if self.cross_fit else members
            except ValueError as error:
                self.cross_fit = False
                message = f"the codebooks are not cross-fitted, which may cost accuracy: {error}"
                warnings.warn(message, stacklevel=5)
            plans = [_Plan(members, everything[:0])]
            for held in folds:
                rest = np.delete(everything, held)
                try:
                    members = crossed(rest) if self.cross_fit else [_Member(fit(rest), rest)]
                    plans.append(_Plan(members, held))
                except ValueError as error:  # All the images sufficed, but this fold's may not.
                    self._obstacle = f"with some images held out, {error}"
        return whole, plans

    def _learn(self, members: list[_Member]) -> Iterator[_Learned]:
        n_rows, length = len(self.data.owners), vector_length(members[0].branches)
        together = max(1, _BYTES_A_PASS // (4 * n_rows * length))
        with task("Encoding and training", len(members) * n_rows * (1 + _SVM_SHARE)) as advance:
            for first in range(0, len(members), together):
                for encoded in self._encode(members[first : first + together], advance):
                    yield self._fit_svm(*encoded)
                    advance(n_rows * _SVM_SHARE)

    def _encode(
        self, members: list[_Member], advance: Advance
    ) -> Iterator[tuple[_Member, Singles, Singles]]:
        """Each member, with its vectors and its profiles of all the rows."""
        shape = (len(self.data.owners), vector_length(members[0].branches))
        vectorizers = [vectorizer(member.branches) for member in members]
        vectors = [np.empty(shape, np.float32) for _ in members]

        def encode(row: int, sets: list[Descriptors]) -> list[Singles]:
            return [f(sets, out[row]) for f, out in zip(vectorizers, vectors, strict=True)]

        profiles = []
        for found in self._read(range(shape[0]), encode):
            profiles.append(found)
            advance(len(members))
        return zip(members, vectors, np.stack(profiles, axis=1), strict=True)

    def _fit_svm(self, member: _Member, vectors: Singles, profiles: Singles) -> _Learned:
        data, rows = self.data, self.data.rows_of(member.taught)
        owners, n_classes = data.owners[rows], int(data.codes.max()) + 1
        gram = gram_matrix(vectors, self.run)
        costs = self.cost * compute_sample_weight(self.class_weight, data.labels[owners])
        duals = np.zeros((len(machine_classes(n_classes)), len(vectors)))
        duals[:, rows], intercept = fit_svms(
            gram[np.ix_(rows, rows)], data.codes[owners], n_classes, costs, self.run
        )
        coef = duals.astype(np.float32) @ vectors
        return _Learned(coef, intercept, gram @ duals.T + intercept, profiles)

    def _fold(self, plan: _Plan, learned: list[_Learned]) -> Fold:
        """Join the members into one linear model over all their branches."""
        data, taught = self.data, np.delete(np.arange(len(self.data.images)), plan.held)
        rows, held_rows = data.rows_of(taught), data.rows_of(plan.held)
        classes, counts = np.unique(data.labels[taught], return_counts=True)
        share = np.float32(1 / math.sqrt(len(learned)))  # The joined vector carries the same.
        profiles = share * np.hstack([each.profiles for each in learned])
        model = Trained(
            classes=classes,
            class_counts=counts,
            branches=plan.members[0].branches,
            cross_fitted=[member.branches for member in plan.members] * self.cross_fit,
            framing=data.framing,
            pixel_size=data.pixel_size,
            coef=share * np.hstack([each.coef for each in learned]),
            intercept=np.mean([each.intercept for each in learned], axis=0),
            cost=self.cost,
            temperature=calibration.DEFAULT_TEMPERATURE,
            tile_temperature=calibration.DEFAULT_TEMPERATURE,
            held_out=0,
            familiar=learn_familiar(profiles[rows], data.groups[data.owners[rows]]),
            fingerprints=[data.fingerprints[image] for image in taught],
            seed=self.seed,
        )
        scores = PieceScores(
            values=class_scores(np.mean([each.scores[held_rows] for each in learned], axis=0)),
            unusual=model.familiar.is_unusual(profiles[held_rows]),
            owners=np.searchsorted(plan.held, data.owners[held_rows]),
            boxes=np.array(data.boxes)[held_rows],
            problems=[""] * len(plan.held),
        )
        return Fold(model, plan.held, scores)
