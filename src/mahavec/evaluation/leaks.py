"""The test images that would flatter a result, and so are left out of it."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np

from mahavec.core.arrays import Array
from mahavec.datasets.dataset import Dataset
from mahavec.datasets.provenance import ACCEPTED, HOW
from mahavec.evaluation.splits import Split
from mahavec.features.describing import pinned
from mahavec.models.fitted import FittedModel, TrainingRecord
from mahavec.models.pixel_model import PixelModel
from mahavec.preprocessing.audit import Audit, audit_images
from mahavec.preprocessing.groups import group_digest
from mahavec.preprocessing.sketches import resembles
from mahavec.runtime.executor import Executor
from mahavec.runtime.text import counted, some_of

_IF_CHECKED = (
    "Label a random sample with no prediction in view, as 'mahavec label' does. If you have "
    f"judged every image yourself, give a table of images and labels without the column {HOW} or "
    "those of 'mahavec predict'."
)


def audit_for_testing(
    trained: FittedModel[Any] | PixelModel,
    data: Dataset,
    executor: Executor,
    skip_broken: bool,
    near_copies: bool,
) -> tuple[Audit, list[str]]:
    """Read the images. It gives those that can test the model, and warnings of the others."""
    for branch in trained.branches:
        pinned(branch.extractor)  # A missing network shows before the images are read.
    options = {"skip_broken": skip_broken, "near_copies": near_copies, "is_trained": True}
    return _without_leaks(
        trained.training, audit_images(data, trained.preprocessor, executor, **options)
    )


def _without_leaks(training: TrainingRecord, audit: Audit) -> tuple[Audit, list[str]]:
    data, names, total = audit.data, audit.names, counted(len(audit.data), "image")
    seen = np.isin(audit.fingerprints, training.fingerprints)
    near = ~seen & [resembles(each, training.hashes) for each in audit.duplicates.hashes]
    known = set(training.group_digests) if data.has_groups else set()
    related = ~seen & ~near & [group_digest(group) in known for group in data.groups]
    accepted = ~(seen | near | related) & are_accepted(data)
    groups = some_of(dict.fromkeys(map(str, data.groups[related])))
    causes = (
        (seen, f"they trained the model: {some_of(compress(names, seen))}."),
        (near, f"near copies of them trained the model: {some_of(compress(names, near))}."),
        (
            related,
            f"groups of the same name trained the model: {groups}. If those were other specimens, "
            "rename these, or set `group_column` to none.",
        ),
        (accepted, "their labels were accepted from a model."),
    )
    warnings = [
        f"The score leaves out {rows.sum():,} of the {total}, since {cause}"
        for rows, cause in causes
        if rows.any()
    ]
    if not len(kept := np.flatnonzero(~(seen | near | related | accepted))):
        remedy = (
            _IF_CHECKED
            if accepted.any()
            else ("Give images of other specimens, or measure the method with 'mahavec evaluate'.")
        )
        raise ValueError("\n".join(["No image is left to test the model on.", *warnings, remedy]))
    return audit.subset(kept), warnings


def are_accepted(data: Dataset) -> Array:
    """Whether each label is a model's own suggestion."""
    return np.zeros(len(data), bool) if data.labelled_how is None else data.labelled_how == ACCEPTED


def without_accepted(splits: Sequence[Split], data: Dataset) -> list[Split]:
    """Accepted labels may train. A split that is left with nothing to test is dropped."""
    accepted = are_accepted(data)
    fair = [Split(train, test[~accepted[test]]) for train, test in splits]
    if not (fair := [split for split in fair if len(split.test)]):
        raise ValueError(
            f"The labels were accepted from a model, so they cannot test one.\n{_IF_CHECKED}"
        )
    return fair


def note_on_accepted(data: Dataset) -> list[str]:
    if not (count := int(are_accepted(data).sum())):
        return []
    return [
        f"The score leaves out {count:,} of the {counted(len(data), 'image')}, since their labels "
        "were accepted from a model. They only train."
    ]
