"""The specimen as the unit of a test: one prediction for each group, in place of its images'."""

from collections import Counter, defaultdict
from typing import Any, NamedTuple

import numpy as np

from mahavec.core.arrays import Indices
from mahavec.core.checks import check_choice
from mahavec.datasets.dataset import Dataset
from mahavec.datasets.targets import CLASS
from mahavec.evaluation.records import GROUP, IMAGE, MethodPredictions, SplitOutcome
from mahavec.evaluation.splits import Split
from mahavec.heads.aggregation import group_codes
from mahavec.heads.testing import SplitPredictions
from mahavec.preprocessing.audit import HOW_TO_GROUP
from mahavec.runtime.text import counted, some_of


class GroupResult(NamedTuple):
    """The verdict on one specimen, from a model that had seen none of its images.

    Attributes
    ----------
    group, label, predicted : str
        Its name, its own class, and the model's answer.
    confidence : float
        The probability of that answer.
    n_images : int
        How many of its images were tested.
    split : int
        In which of the evaluation's `splits`.
    """

    group: str
    label: str
    predicted: str
    confidence: float
    n_images: int
    split: int


def check_unit(per: Any, data: Dataset, deciding: Any) -> None:
    """A group is of the class `deciding` if any of its images is."""
    check_choice("per", per, (IMAGE, GROUP))
    if per == IMAGE:
        return
    if data.target != CLASS:
        raise ValueError("A verdict for each group needs one class an image. Leave out `per`.")
    if not data.has_groups:
        raise ValueError(f"`per` is group, but the specimens are not known. {HOW_TO_GROUP}")
    labels = defaultdict(set)
    for group, label in zip(data.groups, data.labels, strict=True):
        labels[str(group)].add(str(label))
    if mixed := [
        group for group, own in labels.items() if len(own) > 1 and str(deciding) not in own
    ]:
        raise ValueError(
            f"The images of {counted(len(mixed), 'group')} have different labels: "
            f"{some_of(mixed)}. If one image of a class gives its specimen that class, name it "
            "with `any_positive`. Otherwise correct the labels, or leave out `per`."
        )


def by_specimen(predictions: MethodPredictions) -> MethodPredictions:
    """Each group is stood for by one of its images, which has the group's label."""
    audit = predictions.audit
    owners = group_codes(audit.data.groups, len(audit.data))[1]
    standing = _most_telling(predictions, owners)

    def reduced(outcome: SplitOutcome) -> SplitOutcome:
        (train, test), answers = outcome.split, outcome.answers
        groups, firsts, own = np.unique(owners[test], return_index=True, return_inverse=True)
        chances, verdicts = answers.group_probabilities[firsts], answers.by_group[firsts]
        unusual = np.bincount(own, answers.unusual) > np.bincount(own) / 2
        if predictions.novelty is not None:
            unusual = verdicts == predictions.positive_class
        found = SplitPredictions(chances, verdicts, verdicts, chances, unusual, answers.tiles)
        return outcome._replace(split=Split(train, standing[groups]), answers=found)

    outcomes = list(map(reduced, predictions.outcomes))
    found = MethodPredictions(predictions.estimator, outcomes, audit, predictions.classes)
    found.of_images, found.positive_class = predictions, predictions.positive_class
    if predictions.novelty is not None:  # A detector is tested in one split, on every image.
        np.maximum.at(worst := np.full(len(standing), -np.inf), owners, predictions.novelty)
        found.novelty = worst
    if predictions.smaller is not None:
        found.smaller = list(map(by_specimen, predictions.smaller))
    if across := predictions.across:
        found.across = across._replace(predictions=by_specimen(across.predictions))
    return found


def _most_telling(predictions: MethodPredictions, owners: Indices) -> Indices:
    """For each group, the image that speaks most for its verdict; or a positive one, if any is."""
    verdicts = np.concatenate([outcome.answers.by_group for outcome in predictions.outcomes])
    if predictions.novelty is not None:
        verdicts = np.full_like(verdicts, predictions.positive_class)
    support = predictions.probabilities[np.arange(len(verdicts)), verdicts]
    rising = predictions.images[
        np.lexsort((support, predictions.truth == predictions.positive_class))
    ]
    standing = np.zeros(owners.max() + 1, np.int64)
    standing[owners[rising]] = rising  # Of several for one place, the last stays.
    return standing


def group_results(predictions: MethodPredictions) -> list[GroupResult]:
    if not predictions.is_by_group:
        return []
    groups, classes = predictions.audit.data.groups, predictions.classes
    each = predictions.of_images
    sizes = Counter(zip(each.split.tolist(), groups[each.images].tolist(), strict=True))

    def result(row: int) -> GroupResult:
        split, group = int(predictions.split[row]), groups[predictions.images[row]]
        truth, answer = classes[predictions.truth[row]], classes[predictions.predicted[row]]
        confidence = float(predictions.confidences[row])
        return GroupResult(str(group), truth, answer, confidence, sizes[split, group], split)

    return list(map(result, range(len(predictions.images))))
