"""Training: the final model, and beside it the smaller ones that calibrate it."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.class_weight import compute_sample_weight

from mahavec.classify import calibration
from mahavec.classify.branches import (
    Branch,
    describe,
    fit_branches,
    sample_images,
    vector_length,
    vectorizer,
)
from mahavec.classify.groups import merge_copies
from mahavec.classify.novelty import learn_familiar
from mahavec.classify.svm import class_scores, fit_svms, gram_matrix, machine_classes
from mahavec.classify.trained import Trained
from mahavec.core.arrays import Array, Doubles, Indices, Singles
from mahavec.core.fitting import Map
from mahavec.images.pixels import ImageLike, load_pixels, name_of
from mahavec.runtime.progress import Advance, task
from mahavec.runtime.text import some_of

# Models share a pass over the images as long as all their vectors fit in this much memory.
_BYTES_A_PASS = 600 * 2**20
_SVM_SHARE = 0.05  # Of the time of encoding, for the progress bar.


class Fold(NamedTuple):
    """A model trained without the images `held`, and what it said of them."""

    model: Trained
    held: Indices
    scores: Doubles
    unusual: Array


class _Codebooks(NamedTuple):
    branches: list[Branch]
    held: Indices  # The images that they have not seen.


@dataclass(eq=False)
class Training:
    """One training run."""

    images: Sequence[ImageLike]
    labels: Array
    groups: Array
    branches: list[Branch]
    max_side: int | None
    cost: float
    class_weight: Any
    calibrate: bool
    seed: int
    run: Map

    _obstacle = (
        "there are too few images or groups to hold any out. Give every class at least three."
    )

    def finish(self) -> tuple[Trained, list[Fold]]:
        """The final model, and the folds that calibrated it."""
        final, *folds = (self._fit_svm(*encoded) for encoded in self._encode(self._fit_codebooks()))
        self._warn_of_tiny_images(final.model.familiar.profiles)
        if not folds:
            if self.calibrate:
                warnings.warn(f"the confidences are not calibrated: {self._obstacle}", stacklevel=4)
            return final.model, []
        held = np.concatenate([fold.held for fold in folds])
        scores = np.vstack([fold.scores for fold in folds])
        temperature = calibration.fit_temperature(scores, self._codes[held])
        return replace(final.model, temperature=temperature, held_out=len(held)), folds

    def _warn_of_tiny_images(self, profiles: Singles) -> None:
        if tiny := [name_of(im, i) for i, im in enumerate(self.images) if not profiles[i].any()]:
            warnings.warn(
                f"these images are too small for a single descriptor, and teach nothing: "
                f"{some_of(tiny)}. Enlarge or remove them.",
                stacklevel=5,
            )

    @cached_property
    def _codes(self) -> Indices:
        return np.unique(self.labels, return_inverse=True)[1]

    def _fit_codebooks(self) -> list[_Codebooks]:
        """The final model's first, then those of each calibration fold."""
        samples, self._fingerprints = sample_images(
            self.branches, self.images, self.max_side, self.seed, self.run
        )
        self._merged = merge_copies(self.groups, self._fingerprints)
        folds = []
        if self.calibrate:
            folds = calibration.held_out_folds(self._codes, self._merged, self.seed)
        with task("Fitting codebooks", (1 + len(folds)) * len(self.branches)) as advance:

            def fit(held: Indices) -> _Codebooks:
                training = np.delete(np.arange(len(self.images)), held)
                arguments = (samples, self.labels, training, self.seed, self.run, advance)
                return _Codebooks(fit_branches(self.branches, *arguments), held)

            fitted = [fit(np.empty(0, np.int64))]
            for held in folds:
                try:
                    fitted.append(fit(held))
                except ValueError as error:  # All the images sufficed, but this fold's may not.
                    self._obstacle = f"with some images held out, {error}"
        return fitted

    def _encode(self, fitted: list[_Codebooks]) -> Iterator[tuple[_Codebooks, Singles, Singles]]:
        """Each set of codebooks, with its vectors and its profiles of all the images."""
        n_images, length = len(self.images), vector_length(fitted[0].branches)
        together = max(1, _BYTES_A_PASS // (4 * n_images * length))
        with task("Encoding and training", len(fitted) * n_images * (1 + _SVM_SHARE)) as advance:
            for first in range(0, len(fitted), together):
                for encoded in self._encode_together(fitted[first : first + together], advance):
                    yield encoded
                    advance(n_images * _SVM_SHARE)

    def _encode_together(
        self, batch: list[_Codebooks], advance: Advance
    ) -> Iterator[tuple[_Codebooks, Singles, Singles]]:
        shape = (len(self.images), vector_length(batch[0].branches))
        vectorizers = [vectorizer(codebooks.branches) for codebooks in batch]
        vectors = [np.empty(shape, np.float32) for _ in batch]

        def encode(index: int) -> list[Singles]:
            sets = describe(self.branches, load_pixels(self.images[index], self.max_side))
            return [f(sets, out[index]) for f, out in zip(vectorizers, vectors, strict=True)]

        profiles = []
        for found in self.run(encode, range(len(self.images))):
            profiles.append(found)
            advance(len(batch))
        return zip(batch, vectors, np.stack(profiles, axis=1), strict=True)

    def _fit_svm(self, codebooks: _Codebooks, vectors: Singles, profiles: Singles) -> Fold:
        held, rows = codebooks.held, np.delete(np.arange(len(vectors)), codebooks.held)
        classes, counts = np.unique(self.labels[rows], return_counts=True)
        gram = gram_matrix(vectors, self.run)
        costs = self.cost * compute_sample_weight(self.class_weight, self.labels[rows])
        duals = np.zeros((len(machine_classes(len(classes))), len(vectors)))
        duals[:, rows], intercept = fit_svms(
            gram[np.ix_(rows, rows)], self._codes[rows], len(classes), costs, self.run
        )
        model = Trained(
            classes=classes,
            class_counts=counts,
            branches=codebooks.branches,
            max_side=self.max_side,
            coef=duals.astype(np.float32) @ vectors,
            intercept=intercept,
            temperature=calibration.DEFAULT_TEMPERATURE,
            held_out=0,
            familiar=learn_familiar(profiles[rows], self._merged[rows]),
            fingerprints=[self._fingerprints[row] for row in rows],
            seed=self.seed,
        )
        scores = class_scores(gram[held] @ duals.T + intercept)
        return Fold(model, held, scores, model.familiar.is_unusual(profiles[held]))
