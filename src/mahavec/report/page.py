"""The report: one HTML file, with no script and nothing to fetch."""

from dataclasses import replace
from typing import Any

import numpy as np

from mahavec.evaluation import statistics
from mahavec.evaluation.learning_curve import trend
from mahavec.evaluation.operating_points import curve_of
from mahavec.evaluation.records import EvaluationRecord, MethodPredictions
from mahavec.evaluation.results import Evaluation, MethodResult, best_method, record_of, versions
from mahavec.features.deep_features import DeepFeatures
from mahavec.features.dense_sift import DenseSIFT
from mahavec.features.extractor import Extractor
from mahavec.features.local_color import LocalColor
from mahavec.features.local_patch import LocalPatch
from mahavec.preprocessing.display import displayable
from mahavec.report import detector_summary, examples, summary, target_summary
from mahavec.report.doubts import copy_cards, suspect_cards
from mahavec.report.methods_paragraph import methods_paragraph
from mahavec.report.model_in_words import layers_in_words
from mahavec.report.pictures import (
    data_uri,
    departure_overlay,
    embedded,
    evidence_overlay,
    patch_uri,
)
from mahavec.report.rendering import write_page
from mahavec.runtime import text
from mahavec.runtime.executor import Executor
from mahavec.runtime.files import PathLike, check_writable

_CONFUSIONS = 8
_THUMBNAIL = 260
_SOURCES: dict[type, str] = {
    DenseSIFT: "edges (SIFT)",
    LocalColor: "colours",
    LocalPatch: "small patches",
}


def write_report(evaluation: Evaluation, path: PathLike, *, command: str | None = None) -> None:
    """Write the result of `evaluate` or `score` as one HTML file that opens offline.

    Parameters
    ----------
    evaluation : Evaluation
        Its images must still be where they were.
    path : path
        The file to write.
    command : str or None, default=None
        It is shown as the way to repeat the result.
    """
    check_writable(path)
    name, record = best_method(evaluation), record_of(evaluation)
    best, tested = evaluation.methods[name], record.methods[name]
    executor = replace(Executor.create(n_jobs=1), cache=record.cache)
    with executor.threads():
        if record.is_of_detector:
            template, pictured = "detector.html", _of_a_detector(record, tested, executor)
        elif not record.has_classes:
            template, pictured = "target.html", _of_a_target(evaluation, tested, executor)
        else:
            template, pictured = "report.html", _of_a_classifier(record, tested, best, executor)
    models = {key: _first_model(each) for key, each in record.methods.items()}
    write_page(
        template,
        path,
        evaluation=evaluation,
        record=record,
        tested=tested,
        summary=summary,
        notes=[note.replace("`", "") for note in record.audit.data.notes],
        name=name,
        best=best,
        curve=record.has_classes and curve_of(tested, record.classes),
        learning_chart=record.has_classes and _learning_chart(evaluation),
        copies=copy_cards(record.audit, executor),
        paragraph=methods_paragraph(record, models),
        settings={key: _settings(each, models[key]) for key, each in record.methods.items()},
        versions=versions(),
        command=command,
        **pictured,
    )


def _learning_chart(evaluation: Evaluation) -> str | None:
    if not any(result.learning_curve for result in evaluation.methods.values()):
        return None
    from mahavec.report.charts import learning  # Matplotlib is slow to import.

    chart = learning(evaluation)
    return chart and embedded(chart.svg, "svg+xml")


def _of_a_classifier(
    record: EvaluationRecord, tested: MethodPredictions, result: MethodResult, executor: Executor
) -> dict[str, Any]:
    return {
        "bins": statistics.calibration_bins(tested.confidences, tested.right),
        "confusions": _frequent_confusions(result, record.classes),
        "mistakes": list(map(_card, examples.confident_mistakes(tested, record.classes, executor))),
        "suspects": suspect_cards(tested, record.classes, executor),
        "trend": trend,
        "words": dict(map(_patches, examples.words_by_class(tested, result.recall, executor))),
    }


def _of_a_target(
    evaluation: Evaluation, tested: MethodPredictions, executor: Executor
) -> dict[str, Any]:
    from mahavec.report.charts import charts_of

    return {
        "charts": [embedded(chart.svg, "svg+xml") for _, chart in charts_of(evaluation)],
        "worst": list(map(_card, examples.largest_errors(tested, executor))),
        "target_summary": target_summary,
    }


def _of_a_detector(
    record: EvaluationRecord, tested: MethodPredictions, executor: Executor
) -> dict[str, Any]:
    def cards(defective: bool, right: str, wrong: str) -> list[dict[str, Any]]:
        return [
            {
                "name": tested.audit.names[row],
                "label": np.asarray(record.kinds)[row],
                "verdict": right if tested.right[row] else wrong,
                "novelty": found.novelty,
                "image": data_uri(displayable(found.pixels), _THUMBNAIL),
                "departures": data_uri(departure_overlay(found), _THUMBNAIL),
            }
            for row, found in examples.worst_cases(tested, defective, executor)
        ]

    worst = {
        "The defective images that look most like good ones": cards(True, "caught", "missed"),
        "The good images that depart most": cards(False, "passed", "a false alarm"),
    }
    return {"worst": worst, "detector_summary": detector_summary}


def _frequent_confusions(result: MethodResult, classes: list[str]) -> list[tuple[str, str, int]]:
    mistakes = result.confusion * (1 - np.eye(len(classes), dtype=np.int64))
    worst = np.argsort(-mistakes, axis=None, kind="stable")[:_CONFUSIONS]
    pairs = (divmod(int(flat), len(classes)) for flat in worst)
    return [(classes[a], classes[b], int(mistakes[a, b])) for a, b in pairs if mistakes[a, b]]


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
            "is_sift": isinstance(extractor, DenseSIFT),
            "patches": [patch_uri(images[each.image], each.box, extractor) for each in patches],
        }
        for number, extractor, patches in found.words
    ]


def _source(extractor: Extractor) -> str:
    if isinstance(extractor, DeepFeatures):
        return f"the network’s {layers_in_words(extractor) or 'final layer'}"
    return _SOURCES.get(type(extractor), type(extractor).__name__)


def _first_model(tested: MethodPredictions) -> Any:
    fetch = tested.outcomes[0].model
    return fetch() if fetch else None


def _settings(tested: MethodPredictions, model: Any) -> list[str]:
    """The classifier as it was asked for, then the branches that it came to."""
    return [text.one_line(tested.classifier), *map(str, model.branches_ if model else [])]
