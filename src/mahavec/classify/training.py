"""Training: the final model, and beside it the smaller ones that calibrate it."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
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
from mahavec.classify.svm import class_scores, fit_svms, gram_matrix
from mahavec.core.arrays import Array, Doubles, Indices, Singles
from mahavec.core.fitting import Map
from mahavec.images.pixels import ImageLike, load_pixels, shrink
from mahavec.runtime.progress import Advance, task

# Models share a pass over the images as long as all their vectors fit in this much memory.
_BYTES_A_PASS = 600 * 2**20


@dataclass(frozen=True, eq=False)
class Trained:
    """All that prediction needs, and all that a model file holds beside the settings."""

    classes: Array
    class_counts: Indices
    branches: list[Branch]
    max_side: int | None
    coef: Singles
    intercept: Doubles
    temperature: float
    held_out: int  # How many images the temperature rests on; 0 if it is the default.
    fingerprints: list[str]
    seed: int


class _Model(NamedTuple):
    branches: list[Branch]
    training: Indices


@dataclass(frozen=True, eq=False)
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

    def finish(self) -> Trained:
        classes, codes, counts = np.unique(self.labels, return_inverse=True, return_counts=True)
        models, fingerprints = self._fit_codebooks(codes)
        held_scores, held_codes = [], []
        for model, vectors in self._encode(models):
            coef, intercept = self._fit_svm(vectors, codes, model.training)
            if model is models[0]:
                final = coef, intercept
            else:
                held = np.setdiff1d(np.arange(len(codes)), model.training)
                held_scores.append(class_scores((vectors @ coef.T)[held] + intercept))
                held_codes.append(codes[held])
        temperature = calibration.DEFAULT_TEMPERATURE
        if held_scores:
            temperature = calibration.fit_temperature(np.vstack(held_scores), np.hstack(held_codes))
        elif self.calibrate:
            warnings.warn(
                "there are too few images or groups to hold any out, so the confidences are not "
                "calibrated. Give every class at least three of each.",
                stacklevel=3,
            )
        held_out = sum(map(len, held_codes))
        return Trained(
            classes,
            counts,
            models[0].branches,
            self.max_side,
            *final,
            temperature,
            held_out,
            fingerprints,
            self.seed,
        )

    def _fit_codebooks(self, codes: Indices) -> tuple[list[_Model], list[str]]:
        """The final model's first, then one for each calibration fold."""
        samples, fingerprints = sample_images(
            self.branches, self.images, self.max_side, self.seed, self.run
        )
        folds = []
        if self.calibrate:
            groups = merge_copies(self.groups, fingerprints)
            folds = calibration.held_out_folds(codes, groups, self.seed)
        everything = np.arange(len(codes))
        with task("Fitting codebooks", (1 + len(folds)) * len(self.branches)) as advance:

            def fit(training: Indices) -> _Model:
                arguments = (samples, self.labels, training, self.seed, self.run, advance)
                return _Model(fit_branches(self.branches, *arguments), training)

            models = [fit(everything)]
            for held in folds:
                with suppress(ValueError):  # All the images sufficed, but this fold's may not.
                    models.append(fit(np.delete(everything, held)))
        return models, fingerprints

    def _encode(self, models: list[_Model]) -> Iterator[tuple[_Model, Singles]]:
        """Each model with its vectors of all the images."""
        shape = (len(self.images), vector_length(models[0].branches))
        together = max(1, _BYTES_A_PASS // (4 * shape[0] * shape[1]))
        # A twentieth more than the images, for the SVM that the reader fits on each model's.
        with task("Encoding and training", len(models) * shape[0] * 1.05) as advance:
            for first in range(0, len(models), together):
                batch = models[first : first + together]
                for pair in zip(batch, self._encode_together(batch, shape, advance), strict=True):
                    yield pair
                    advance(shape[0] * 0.05)

    def _encode_together(
        self, models: list[_Model], shape: tuple[int, int], advance: Advance
    ) -> list[Singles]:
        vectorizers = [vectorizer(model.branches) for model in models]
        vectors = [np.empty(shape, np.float32) for _ in models]

        def encode(index: int) -> None:
            sets = describe(self.branches, shrink(load_pixels(self.images[index]), self.max_side))
            for vectorize, out in zip(vectorizers, vectors, strict=True):
                out[index] = vectorize(sets)

        for _ in self.run(encode, range(shape[0])):
            advance(len(models))
        return vectors

    def _fit_svm(self, vectors: Singles, codes: Indices, rows: Indices) -> tuple[Singles, Doubles]:
        gram = gram_matrix(vectors, self.run)[np.ix_(rows, rows)]
        costs = self.cost * compute_sample_weight(self.class_weight, self.labels[rows])
        duals, intercept = fit_svms(gram, codes[rows], codes.max() + 1, costs, self.run)
        spread = np.zeros((len(duals), len(vectors)), np.float32)  # Spares a copy of the vectors.
        spread[:, rows] = duals
        return spread @ vectors, intercept
