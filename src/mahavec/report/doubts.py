"""The pictures of what a reviewer would doubt: suspect labels, near copies and shortcuts."""

from typing import Any

import numpy as np

from mahavec.core.arrays import Array
from mahavec.evaluation.factors import MARKED
from mahavec.evaluation.records import MethodPredictions
from mahavec.evaluation.shortcuts import Finding
from mahavec.evaluation.suspects import suspects_of
from mahavec.preprocessing.audit import Audit
from mahavec.report import shortcuts
from mahavec.report.pictures import thumbnail_uris
from mahavec.report.summaries.tables import SummaryTable
from mahavec.runtime.executor import Executor

# These bound the size of a report. The JSON lists all.
_SUSPECTS, _SETS, _OF_A_SET = 200, 48, 4
_OF_A_SHORTCUT, _SIDE = 6, 128


def suspect_cards(
    predictions: MethodPredictions, classes: list[str], executor: Executor
) -> list[dict[str, Any]]:
    """Each beside the image that was most surely recognised as the likelier class."""
    audit, suspects = predictions.audit, suspects_of(predictions, classes)[:_SUSPECTS]
    right = np.flatnonzero(predictions.right)
    rising = right[np.argsort(predictions.confidences[right], kind="stable")]
    typical = {classes[predictions.truth[row]]: int(predictions.images[row]) for row in rising}
    wanted = [[each.image, typical.get(each.suggested)] for each in suspects]
    pictures = _pictures(audit, {n for pair in wanted for n in pair if n is not None}, executor)
    return [
        each._asdict()
        | {
            "name": predictions.name_of(each.image),
            "picture": pictures[each.image],
            "typical": pictures.get(typical.get(each.suggested, -1)),
        }
        for each in suspects
    ]


def copy_cards(audit: Audit, executor: Executor) -> list[dict[str, Any]]:
    """Those sets come first whose labels or given groups differ, since they matter most."""

    def harmlessness(same: list[int]) -> tuple[bool, bool]:
        return len(set(audit.data.labels[same])) == 1, len(set(audit.data.groups[same])) == 1

    sets = sorted(audit.near_copies, key=harmlessness)[:_SETS]
    pictures = _pictures(audit, {n for same in sets for n in same[:_OF_A_SET]}, executor)
    return [
        {
            "images": [(pictures[n], audit.names[n], audit.labels[n]) for n in same[:_OF_A_SET]],
            "n_more": len(same[_OF_A_SET:]),
        }
        for same in sets
    ]


def shortcut_card(
    finding: Finding, predictions: MethodPredictions, executor: Executor
) -> dict[str, Any]:
    audit, factor = predictions.audit, finding.factor
    wrong = ~predictions.right
    taken_for = dict(
        zip(predictions.images[wrong].tolist(), predictions.predicted[wrong], strict=True)
    )

    def cases(chosen: Array) -> list[dict[str, Any]]:
        """They are spread over the set, and so over its groups and classes."""
        rows = np.flatnonzero(chosen).tolist()
        shown = rows[:: max(len(rows) // _OF_A_SHORTCUT, 1)][:_OF_A_SHORTCUT]
        images = [audit.data.images[row] for row in shown]
        pictures = thumbnail_uris(images, audit.preprocessor, 2 * _SIDE, executor, factor.box)
        return [
            {
                "picture": picture,
                "name": audit.names[row],
                "label": audit.labels[row],
                "value": factor.values[row],
                "taken_for": predictions.classes[taken_for[row]] if row in taken_for else None,
            }
            for row, picture in zip(shown, pictures, strict=True)
        ]

    examples = [("Some of the images where it disagrees with the class:", cases(finding.disagrees))]
    if factor.box:
        examples.insert(
            0, ("Some that have it, in the frame:", cases(np.equal(factor.values, MARKED)))
        )
    return {
        "noun": shortcuts.noun_of(factor),
        "text": shortcuts.in_words(finding),
        "counts": SummaryTable(*shortcuts.counts_table(finding, audit.labels)),
        "examples": examples,
        "remedy": shortcuts.remedy_of(factor),
    }


def _pictures(audit: Audit, indices: set[int], executor: Executor) -> dict[int, str | None]:
    images = [audit.data.images[index] for index in indices]
    uris = thumbnail_uris(images, audit.preprocessor, _SIDE, executor)
    return dict(zip(indices, uris, strict=True))
