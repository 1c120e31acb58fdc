"""Reading new images while watching for those that trained the model, and for drift."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

from mahavec.core.arrays import Array
from mahavec.embedding.embedding import ImageResult
from mahavec.heads.departure import DEPARTURE
from mahavec.heads.thresholds import FALSE_ALARMS
from mahavec.io.pixels import fingerprint
from mahavec.io.raster import ImageSource
from mahavec.models.drift import Seen, UsualLooks, drift_in
from mahavec.models.fitted import FittedModel, fitted_of
from mahavec.preprocessing.looks import Looks, looks_of
from mahavec.preprocessing.preprocessor import Preprocessor
from mahavec.preprocessing.sketches import hashes_of, resembles, sketch_of
from mahavec.runtime.diagnostics import Code, Diagnostic, Remarks


@dataclass(frozen=True, kw_only=True, eq=False)
class _RecognisingPreprocessor(Preprocessor):
    """It remarks on the training images, and on near copies of them."""

    fingerprints: frozenset[str]
    hashes: Array
    with_looks: bool

    def remarks(self, source: ImageSource) -> Remarks:
        found = super().remarks(source)
        if fingerprint(source) in self.fingerprints:
            return (*found, Diagnostic(Code.TRAINED_ON))
        if len(self.hashes) and resembles(hashes_of(sketch_of(source, self.channels)), self.hashes):
            return (*found, Diagnostic(Code.COPY_OF_TRAINING))
        return found

    def looks(self, source: ImageSource) -> Looks:
        return looks_of(source, self.channels) if self.with_looks else ()


def seen_in(model: Any, answer: ImageResult) -> Seen | None:
    """`answer` comes from a model that is `recognising` with looks."""
    if not answer.looks:
        return None
    fitted = fitted_of(model)
    # To a detector, a batch of defective parts is only another mix of classes.
    is_unusual = (
        fitted.head.target != DEPARTURE
        and fitted.head.assess(fitted.tile_scores([answer]), FALSE_ALARMS).unusual[0]
    )
    return Seen(answer.looks, bool(is_unusual))


def drift_of(model: Any) -> Callable[[Iterable[Seen | None]], list[str]]:
    """A function from what was seen in some answers to a warning, if their batch has drifted."""
    usual = UsualLooks.of(looks) if len(looks := fitted_of(model).training.looks) else None
    return lambda seen: drift_in(list(filter(None, seen)), usual)


def recognising(model: Any, near_copies: bool, with_looks: bool = False) -> FittedModel[Any]:
    training = (fitted := fitted_of(model)).training
    reading = _RecognisingPreprocessor(
        **vars(fitted.preprocessor),
        fingerprints=frozenset(training.fingerprints),
        hashes=training.hashes if near_copies else training.hashes[:0],
        with_looks=with_looks,
    )
    return replace(fitted, preprocessor=reading)
