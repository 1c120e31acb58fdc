"""Reading new images while watching for those that trained the model."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any

from mahavec.core.arrays import Array
from mahavec.embedding.embedding import ImageResult
from mahavec.io.pixels import fingerprint
from mahavec.io.raster import ImageSource
from mahavec.models.fitted import FittedModel, fitted_of
from mahavec.preprocessing.preprocessor import Preprocessor
from mahavec.preprocessing.sketches import hashes_of, resembles, sketch_of
from mahavec.runtime.diagnostics import Code, Diagnostic, Remarks


@dataclass(frozen=True, kw_only=True, eq=False)
class _RecognisingPreprocessor(Preprocessor):
    """It remarks on the training images, and on near copies of them."""

    fingerprints: frozenset[str]
    hashes: Array

    def remarks(self, source: ImageSource) -> Remarks:
        found = super().remarks(source)
        if fingerprint(source) in self.fingerprints:
            return (*found, Diagnostic(Code.TRAINED_ON))
        if len(self.hashes) and resembles(hashes_of(sketch_of(source, self.channels)), self.hashes):
            return (*found, Diagnostic(Code.COPY_OF_TRAINING))
        return found


def recognising_scorer(
    model: Any, near_copies: bool
) -> Callable[..., AbstractContextManager[Iterator[ImageResult]]]:
    """The model's `scoring`, which also remarks on the images that trained it."""
    return recognising(model, near_copies).scoring


def recognising(model: Any, near_copies: bool) -> FittedModel[Any]:
    training = (fitted := fitted_of(model)).training
    reading = _RecognisingPreprocessor(
        **vars(fitted.preprocessor),
        fingerprints=frozenset(training.fingerprints),
        hashes=training.hashes if near_copies else training.hashes[:0],
    )
    return replace(fitted, preprocessor=reading)
