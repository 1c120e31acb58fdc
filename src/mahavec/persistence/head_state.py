"""What a model file holds of each kind of head."""

import math
import re
from dataclasses import replace
from typing import Any

import numpy as np

from mahavec.core.arrays import Array
from mahavec.core.checks import check_count, check_number
from mahavec.datasets.targets import CLASS, GRADE, LABELS, NUMBER
from mahavec.embedding.branches import Branch, signature_length, vector_length
from mahavec.encoders.bag_of_words import BagOfWords
from mahavec.features.pixel_features import reaches
from mahavec.heads.any_positive import AnyPositive
from mahavec.heads.calibration import Calibration
from mahavec.heads.classes import ClassHead
from mahavec.heads.decision import Decision
from mahavec.heads.defect_pixels import PixelLevels
from mahavec.heads.departure import DEPARTURE, DepartureHead
from mahavec.heads.grades import GradeHead
from mahavec.heads.labels import LabelsHead
from mahavec.heads.linear import Linear, LinearSVM, positive_classes
from mahavec.heads.novelty import MOST_ROWS, SKETCH_LENGTH, ClassNovelty, KnownClasses
from mahavec.heads.number import NumberHead
from mahavec.heads.pixels import MOST_CLASSES, PixelHead
from mahavec.heads.template import Template
from mahavec.heads.thresholds import ConformalScores, GroupConformalScores, check_rate
from mahavec.heads.vector_head import VectorHead
from mahavec.persistence.migration import NearestSignature, usual_pixel_levels
from mahavec.persistence.packing import Tensors, pack

Description = dict[str, Any]
_CLASS_TYPE = re.compile(r"str|object|bool|(float|u?int)\d\d?")


def _describe_classes(head: ClassHead, tensors: Tensors) -> Description:
    tensors["svm.coef"], tensors["svm.intercept"] = head.linear.coef, head.linear.intercept
    return {
        "classes": pack(head.classes.tolist(), "classes", tensors),
        "class_type": "str" if head.classes.dtype.kind == "U" else head.classes.dtype.name,
        "class_counts": head.class_counts.tolist(),
        "cost": float(head.linear.cost),
        **head.calibration._asdict(),
        **_describe_novelty(head.novelty, tensors),
        "decision": head.decision and _describe_decision(head.decision, tensors),
        "any_positive": head.any_positive and head.any_positive._asdict(),
    }


def _build_classes(description: Description, tensors: Tensors, branches: list[Branch]) -> ClassHead:
    """The checksum finds damage. These checks find a file that was written wrongly."""
    if not _CLASS_TYPE.fullmatch(class_type := description["class_type"]):
        raise ValueError(f"labels of type {class_type}")
    svm = LinearSVM(tensors["svm.coef"], tensors["svm.intercept"], description["cost"])
    calibration = Calibration(*(description[key] for key in Calibration._fields))
    classes = np.array(description["classes"], class_type)
    counts = np.array(description["class_counts"], np.int64)
    novelty, decision = _build_novelty(description, tensors), _build_decision(description, tensors)
    for number in (svm.cost, calibration.temperature, calibration.tile_temperature):
        check_number("C, or a temperature,", number, positive=True)
    check_count("held_out", calibration.held_out, least=0)
    (n_classes,) = classes.shape
    n_svms = len(positive_classes(n_classes))
    shapes = {
        "the SVM": (svm.coef.shape, (n_svms, vector_length(branches))),
        "the intercept": (svm.intercept.shape, (n_svms,)),
        "the count": (counts.shape, (max(n_classes, 2),)),
    }
    for name, (found, expected) in shapes.items():
        if found != expected:
            raise ValueError(f"{name} does not fit the classes and the encoders")
    if not all(np.isfinite(each).all() for each in (svm.coef, svm.intercept)):
        raise ValueError("it holds NaN or infinity")
    _check_novelty(novelty, vector_length(branches), signature_length(branches))
    return ClassHead(svm, novelty, classes, counts, calibration, decision, _build_rule(description))


def _describe_grades(head: GradeHead, tensors: Tensors) -> Description:
    return _describe_classes(head, tensors) | {"order": head.order}


def _build_grades(description: Description, tensors: Tensors, branches: list[Branch]) -> GradeHead:
    head, order = _build_classes(description, tensors, branches), description["order"]
    if not set(map(str, head.classes)) <= set(order):
        raise ValueError("a class is not among the grades")
    return GradeHead(**vars(head), order=list(map(str, order)))


def _describe_linear(head: VectorHead, tensors: Tensors) -> Description:
    tensors["linear.coef"], tensors["linear.intercept"] = head.linear
    return {"classes": head.classes.tolist(), **_describe_novelty(head.novelty, tensors)}


def _build_linear(
    description: Description, tensors: Tensors, branches: list[Branch]
) -> tuple[Linear, ClassNovelty | NearestSignature, Array]:
    linear = Linear(tensors["linear.coef"], tensors["linear.intercept"])
    (n_scores,) = (classes := np.array(description["classes"])).shape
    _check_array(linear.coef, (n_scores, vector_length(branches)))
    _check_array(linear.intercept, (n_scores,))
    novelty = _build_novelty(description, tensors)
    _check_novelty(novelty, vector_length(branches), signature_length(branches))
    return linear, novelty, classes


def _check_array(values: Array, shape: tuple[int, ...]) -> None:
    if values.shape != shape or not np.isfinite(values).all():
        raise ValueError("the head does not fit the encoders, or holds NaN or infinity")


def _describe_number(head: NumberHead, tensors: Tensors) -> Description:
    reach = list(map(float, head.reach)) if head.is_calibrated else None
    return _describe_linear(head, tensors) | {"never_negative": head.least == 0, "reach": reach}


def _build_number(description: Description, tensors: Tensors, branches: list[Branch]) -> NumberHead:
    least = 0 if description["never_negative"] else -math.inf
    head = NumberHead(*_build_linear(description, tensors, branches), least)
    if (reach := description["reach"]) is None:
        return head
    _check_array(np.array(reach, np.float64), (3,))
    return replace(head, reach=tuple(reach))


def _describe_labels(head: LabelsHead, tensors: Tensors) -> Description:
    tensors["sigmoids"] = head.sigmoids
    counts = {"class_counts": head.class_counts.tolist(), "held_out": head.held_out}
    return _describe_linear(head, tensors) | counts


def _build_labels(description: Description, tensors: Tensors, branches: list[Branch]) -> LabelsHead:
    linear, novelty, names = _build_linear(description, tensors, branches)
    _check_array(counts := np.array(description["class_counts"], np.int64), names.shape)
    _check_array(tensors["sigmoids"], (2, len(names)))
    check_count("held_out", description["held_out"], least=0)
    return LabelsHead(linear, novelty, names, counts, tensors["sigmoids"], description["held_out"])


def _describe_held_out(held_out: ConformalScores, name: str, tensors: Tensors) -> str:
    tensors[name] = np.column_stack(held_out)
    return name


def _build_held_out(name: str, tensors: Tensors) -> ConformalScores:
    held_out = ConformalScores(*tensors[name].T)
    descending = np.isfinite(tensors[name]).all() and (np.diff(held_out.scores) <= 0).all()
    if (
        not descending
        or held_out.weights.min() <= 0
        or not 0 < held_out.n_groups <= len(held_out.scores)
    ):
        raise ValueError("the held-out scores are not in order, or their weights are wrong")
    return held_out


def _describe_novelty(novelty: Any, tensors: Tensors) -> Description:
    if isinstance(novelty, NearestSignature):
        tensors["profiles"] = novelty.signatures
        return {"unusual_below": novelty.least_product}
    known = novelty.known
    tensors["novelty.coef"], tensors["novelty.intercept"] = known.ridge
    tensors["novelty.signatures"], tensors["novelty.classes"] = known.signatures, known.codes
    tensors["novelty.standard"] = novelty.standard
    levels = {"images": novelty.images, "tiles": novelty.tiles, "groups": novelty.groups}
    return {
        "novelty": {k: _describe_held_out(v, f"novelty.{k}", tensors) for k, v in levels.items()}
    }


def _build_novelty(description: Description, tensors: Tensors) -> ClassNovelty | NearestSignature:
    if "unusual_below" in description:
        return NearestSignature(tensors["profiles"], float(description["unusual_below"]))
    ridge = Linear(tensors["novelty.coef"], tensors["novelty.intercept"])
    # In format 2, a group has the threshold of an image.
    levels = {"groups": description["novelty"]["images"]} | description["novelty"]
    return ClassNovelty(
        KnownClasses(ridge, tensors["novelty.signatures"], tensors["novelty.classes"]),
        tensors["novelty.standard"],
        *(_build_held_out(levels[key], tensors) for key in ("images", "tiles", "groups")),
    )


def _check_novelty(
    novelty: ClassNovelty | NearestSignature, vector_length: int, signature_length: int
) -> None:
    if isinstance(novelty, NearestSignature):
        arrays: list[Array] = [novelty.signatures]
        shapes: list[tuple[int, ...]] = [(len(novelty.signatures) or 1, signature_length)]
    else:
        known = novelty.known
        (n_rows,), n_classes = known.codes.shape, len(known.ridge.intercept) or 1
        arrays = [*known.ridge, known.signatures, novelty.standard]
        widths = [min(length, SKETCH_LENGTH) for length in (vector_length, signature_length)]
        shapes = [(n_classes, widths[0]), (n_classes,), (n_rows or 1, widths[1]), (2, 2)]
        check_number("a deviation", novelty.standard[1].min(), positive=True)
        check_number("the remembered rows", n_rows, most=MOST_ROWS)
    if [each.shape for each in arrays] != shapes:
        raise ValueError("a signature does not fit the classes and the encoders")
    if not all(np.isfinite(each).all() for each in arrays):
        raise ValueError("it holds NaN or infinity")


def _describe_decision(decision: Decision, tensors: Tensors) -> Description:
    held_out = _describe_held_out(decision.held_out, "decision.trailing", tensors)
    return decision._asdict() | {"held_out": held_out}


def _build_decision(description: Description, tensors: Tensors) -> Decision | None:
    if not (packed := description.get("decision")):
        return None
    decision = Decision(**packed | {"held_out": _build_held_out(packed["held_out"], tensors)})
    check_count("a class's number", decision.code, least=0)
    check_number("a class's number", decision.code, most=len(description["classes"]) - 1)
    check_number("an offset", decision.offset)
    check_rate("a recall", decision.recall, 0.95)
    return decision


def _build_rule(description: Description) -> AnyPositive | None:
    if not (packed := description.get("any_positive")):
        return None
    rule = AnyPositive(**packed)
    check_count("a class's number", rule.code, least=0)
    check_number("a class's number", rule.code, most=len(description["classes"]) - 1)
    _check_array(np.array([rule.of_images, rule.of_groups], np.float64), (2, 2))
    return rule


def _describe_departure(head: DepartureHead, tensors: Tensors) -> Description:
    tensors["usual"] = head.usual
    description: Description = {"good": _describe_held_out(head.images, "good", tensors)}
    description["pixel_levels"] = list(head.levels)
    if head.template is not None:
        tensors["template"], description["unit_of_places"] = (
            np.array(head.template),
            head.unit_of_places,
        )
    if math.isfinite(head.groups.size):
        description["good_groups"] = _describe_held_out(head.groups.highest, "good_groups", tensors)
        description["group_size"] = head.groups.size
    return description


def _build_departure(
    description: Description, tensors: Tensors, branches: list[Branch]
) -> DepartureHead:
    usual, have_words = tensors["usual"], all(isinstance(b.encoder, BagOfWords) for b in branches)
    if usual.shape != (len(branches),) or not have_words:
        raise ValueError("a detector's branches do not each have words and a usual departure")
    for each in usual:
        check_number("a usual departure", each, positive=True)
    images = _build_held_out(description["good"], tensors)
    groups = GroupConformalScores(images, math.inf)  # In format 2, as for an image.
    if "good_groups" in description:
        check_number("group_size", size := description["group_size"], positive=True)
        groups = GroupConformalScores(_build_held_out(description["good_groups"], tensors), size)
    levels = PixelLevels(*description.get("pixel_levels") or usual_pixel_levels(images))
    _check_array(np.array(levels, np.float64), (3,))
    if (stacked := tensors.get("template")) is None:
        return DepartureHead(usual, images, groups, levels)
    _check_array(stacked, (2, *stacked.shape[-3:]))
    for number in (stacked[1].min(), unit := description["unit_of_places"]):
        check_number("a template's variance, or its unit,", number, positive=True)
    return DepartureHead(usual, images, groups, levels, Template(*stacked), unit)


def describe_pixels(head: PixelHead, tensors: Tensors) -> Description:
    tensors["linear.coef"], tensors["linear.intercept"] = head.linear
    tensors["knots"], tensors["guide"] = head.knots, head.guide
    return {"classes": head.classes.tolist()}


def build_pixels(description: Description, tensors: Tensors, branches: list[Branch]) -> PixelHead:
    linear = Linear(tensors["linear.coef"], tensors["linear.intercept"])
    head = PixelHead(np.array(description["classes"]), linear, tensors["knots"], tensors["guide"])
    (n_classes,), (_, n_channels) = head.classes.shape, head.knots.shape
    check_number("the classes", n_classes, most=MOST_CLASSES)
    length = sum(len(each.encoder.axes_) for each in branches) + len(reaches(n_channels))
    _check_array(linear.coef, (n_classes, length + head.knots.size))
    _check_array(linear.intercept, (n_classes,))
    _check_array(
        np.vstack([head.knots, head.guide]), (len(head.knots) + len(head.guide), n_channels)
    )
    return head


# For each target: the functions that describe its head, and that build it again.
HEADS: dict[str, tuple[Any, Any]] = {
    CLASS: (_describe_classes, _build_classes),
    GRADE: (_describe_grades, _build_grades),
    NUMBER: (_describe_number, _build_number),
    LABELS: (_describe_labels, _build_labels),
    DEPARTURE: (_describe_departure, _build_departure),
}
# The targets that each estimator may have. A file of format 1 or 2 has the first.
TARGETS = {
    "ImageClassifier": (CLASS, GRADE, LABELS),
    "ImageRegressor": (NUMBER,),
    "AnomalyDetector": (DEPARTURE,),
}
