"""How each head on vectors was learned, and then calibrated, as sentences for a paper."""

from collections.abc import Iterator
from functools import singledispatch
from typing import Any

from mahavec import references
from mahavec.heads.classes import ClassHead
from mahavec.heads.grades import GradeHead
from mahavec.heads.head import Head
from mahavec.heads.labels import LabelsHead
from mahavec.heads.number import NumberHead
from mahavec.models.settings import class_weight_of, cost_of
from mahavec.references import Cite

_BY_RIDGE = "by ridge regression, whose strength was chosen on held-out training groups."


@singledispatch
def head_in_words(head: Head, model: Any, cite: Cite) -> Iterator[str]:
    raise NotImplementedError(head.target)


@head_in_words.register
def _(head: ClassHead, model: Any, cite: Cite) -> Iterator[str]:
    rest = ", one class against the rest" if len(head.classes) > 2 else ""
    yield _svm(model, head.linear.cost, rest, cite)
    yield from _of_confidences(head, cite)


@head_in_words.register
def _(head: GradeHead, model: Any, cite: Cite) -> Iterator[str]:
    yield f"The rank of the grade was predicted {_BY_RIDGE}"
    yield from _of_confidences(head, cite)


@head_in_words.register
def _(head: NumberHead, model: Any, cite: Cite) -> Iterator[str]:
    yield f"The number was predicted {_BY_RIDGE}"
    if head.is_calibrated:
        yield "Conformal 90% ranges were set on held-out training images."


@head_in_words.register
def _(head: LabelsHead, model: Any, cite: Cite) -> Iterator[str]:
    yield _svm(model, cost_of(model), ", one for each label", cite)
    if head.is_calibrated:
        yield "Probabilities were calibrated by Platt’s method on held-out training images."


def _svm(model: Any, cost: float, arrangement: str, cite: Cite) -> str:
    weights = class_weight_of(model)
    weighed = ", and classes weighted inversely to their size" if weights == "balanced" else ""
    weighed = f", and the class weights {weights}" if isinstance(weights, dict) else weighed
    return (
        f"The classifier was a linear support vector machine {cite(references.SVM)} with "
        f"C = {cost:g}{arrangement}{weighed}."
    )


def _of_confidences(head: ClassHead, cite: Cite) -> Iterator[str]:
    if head.is_calibrated:
        yield (
            f"Confidences were calibrated by temperature scaling {cite(references.TEMPERATURE)} "
            "on held-out training images."
        )
    if rule := head.any_positive:
        yield (
            f"A scan or a specimen was given the class {head.classes[rule.code]} by its most "
            "positive tile or image, at a threshold set by Platt’s method on held-out training "
            "groups."
        )
    if decision := head.decision:
        yield (
            f"The decision was set on held-out training images to find {100 * decision.recall:g}% "
            f"of the class {head.classes[decision.code]}."
        )
