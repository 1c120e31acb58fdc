"""The pictures of a report. Its template asks for those that it shows."""

from typing import Any

import numpy as np

from mahavec.evaluation import statistics
from mahavec.evaluation.operating_points import Curve, curve_of
from mahavec.features.catalogue import ON_A_GRID
from mahavec.features.deep_features import DeepFeatures
from mahavec.features.extractor import Extractor
from mahavec.preprocessing.display import displayable
from mahavec.report import examples
from mahavec.report.doubts import copy_cards, shortcut_card, suspect_cards
from mahavec.report.model_in_words import layers_in_words
from mahavec.report.pictures import (
    data_uri,
    departure_overlay,
    embedded,
    evidence_overlay,
    patch_uri,
    sees_contrast,
)
from mahavec.report.summaries.summary import Summary
from mahavec.runtime.executor import Executor

_CONFUSIONS = 8
_THUMBNAIL = 260


Card = dict[str, Any]


class Illustrations:
    def __init__(self, summary: Summary, executor: Executor) -> None:
        self._evaluation, self._record = summary.evaluation, summary.record
        self._predictions, self._result = summary.predictions, summary.result
        self._executor = executor

    def copies(self) -> list[Card]:
        return copy_cards(self._record.audit, self._executor)

    def shortcuts(self) -> list[Card]:
        of_images = self._predictions.of_images
        return [shortcut_card(each, of_images, self._executor) for each in self._record.shortcuts]

    def suspects(self) -> list[Card]:
        return suspect_cards(self._predictions, self._record.classes, self._executor)

    def mistakes(self) -> list[Card]:
        found = examples.confident_mistakes(self._predictions, self._record.classes, self._executor)
        return list(map(_card, found))

    def largest_errors(self) -> list[Card]:
        return list(map(_card, examples.largest_errors(self._predictions, self._executor)))

    def worst_cases(self, defective: bool) -> list[Card]:
        return [
            {
                "name": self._predictions.name_of(self._predictions.images[row]),
                "label": np.asarray(self._record.kinds)[self._predictions.images[row]],
                "is_right": self._predictions.right[row],
                "novelty": found.novelty,
                "image": data_uri(displayable(found.pixels), _THUMBNAIL),
                "evidence": data_uri(departure_overlay(found), _THUMBNAIL),
            }
            for row, found in examples.worst_cases(self._predictions, defective, self._executor)
        ]

    def words(self) -> dict[str, list[Card]]:
        found = examples.words_by_class(self._predictions, self._result.recall, self._executor)
        return dict(map(_patches, found))

    def roc_curve(self) -> Curve | None:
        return curve_of(self._predictions, self._record.classes)

    def calibration_bins(self) -> list[tuple[int, float, float]]:
        return statistics.calibration_bins(self._predictions.confidences, self._predictions.right)

    def frequent_confusions(self) -> list[tuple[str, str, int]]:
        classes = self._record.classes
        mistakes = self._result.confusion * (1 - np.eye(len(classes), dtype=np.int64))
        worst = np.argsort(-mistakes, axis=None, kind="stable")[:_CONFUSIONS]
        pairs = (divmod(int(flat), len(classes)) for flat in worst)
        return [(classes[a], classes[b], int(mistakes[a, b])) for a, b in pairs if mistakes[a, b]]

    def charts(self) -> list[str]:
        from mahavec.report.charts import charts_of  # Matplotlib is slow to import.

        return [embedded(chart.svg, "svg+xml") for _, chart in charts_of(self._evaluation)]

    def learning_chart(self) -> str | None:
        if not any(result.learning_curve for result in self._evaluation.methods.values()):
            return None
        from mahavec.report.charts import learning

        chart = learning(self._evaluation)
        return chart and embedded(chart.svg, "svg+xml")


def _card(mistake: examples.Mistake) -> dict[str, Any]:
    overlay = None if mistake.explanation is None else evidence_overlay(mistake.explanation)
    return {
        "name": mistake.name,
        "image": data_uri(displayable(mistake.pixels), _THUMBNAIL),
        "evidence": None if overlay is None else data_uri(overlay, _THUMBNAIL),
        **{key: getattr(mistake, key) for key in ("truth", "predicted", "confidence", "unusual")},
    }


def _patches(found: examples.ClassWords) -> tuple[str, list[dict[str, Any]]]:
    images = list(map(displayable, found.images))
    return found.label, [
        {
            "number": number,
            "source": _source(extractor),
            "is_sift": not sees_contrast(extractor),
            "patches": [patch_uri(images[each.image], each.box, extractor) for each in patches],
        }
        for number, extractor, patches in found.words
    ]


def _source(extractor: Extractor) -> str:
    if isinstance(extractor, DeepFeatures):
        layers = layers_in_words(extractor) or "final layer"
        return f"the {'tuned ' if extractor.adapters else ''}network’s {layers}"
    known = ON_A_GRID.get(type(extractor))
    return known.caption if known else type(extractor).__name__
