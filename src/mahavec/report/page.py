"""The report: one HTML file, with no script and nothing to fetch."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from mahavec.evaluation.learning_curve import trend
from mahavec.evaluation.records import MethodPredictions
from mahavec.evaluation.results import Evaluation, record_of, versions
from mahavec.report.illustrations import Illustrations
from mahavec.report.methods_paragraph import methods_paragraph
from mahavec.report.rendering import write_page
from mahavec.report.summaries import summary_of, tables
from mahavec.runtime import text
from mahavec.runtime.executor import Executor
from mahavec.runtime.files import PathLike, check_writable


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
    write_spelled(evaluation, path, command, str)


def write_spelled(
    evaluation: Evaluation, path: PathLike, command: str | None, spelled: Callable[[str], str]
) -> None:
    """`spelled` gives a message as its reader should see it."""
    check_writable(path)
    summary, record = summary_of(evaluation), record_of(evaluation)
    executor = replace(Executor.create(n_jobs=1), cache=record.cache)
    models = {key: _first_model(each) for key, each in record.methods.items()}
    with executor.threads():
        write_page(
            summary.template,
            path,
            evaluation=evaluation,
            record=record,
            summary=summary,
            tables=tables,
            pictures=Illustrations(summary, executor),
            trend=trend,
            spelled=spelled,
            paragraph=methods_paragraph(record, models),
            settings={key: _settings(each, models[key]) for key, each in record.methods.items()},
            versions=versions(),
            command=command,
        )


def _first_model(predictions: MethodPredictions) -> Any:
    fetch = predictions.outcomes[0].model
    return fetch() if fetch else None


def _settings(predictions: MethodPredictions, model: Any) -> list[str]:
    """The classifier as it was asked for, then the branches that it came to."""
    return [text.one_line(predictions.estimator), *map(str, model.branches_ if model else [])]
