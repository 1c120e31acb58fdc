"""The report: one HTML file, with no script and nothing to fetch."""

from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from mahavec.evaluation import statistics, summary
from mahavec.evaluation.results import Evaluation, MethodResult, versions
from mahavec.report import examples
from mahavec.runtime import text
from mahavec.runtime.cache import using_cache
from mahavec.runtime.files import PathLike, atomic_write, check_writable
from mahavec.runtime.threads import threads

_CONFUSIONS = 8


def write_report(evaluation: Evaluation, path: PathLike, *, command: str | None = None) -> None:
    """Write the result of `evaluate` or `score` as one HTML file that opens offline.

    The images must still be where they were. `command` is shown as the way to repeat the result.
    """
    check_writable(path)
    name = evaluation._best()
    best = evaluation.methods[name]
    with threads(1), using_cache(evaluation._cache):
        mistakes = examples.confident_mistakes(evaluation, best)
        words = examples.telling_words(evaluation, best)
    page = _template().render(
        evaluation=evaluation,
        summary=summary,
        name=name,
        best=best,
        bins=statistics.calibration_bins(best._confidences, best._right),
        confusions=_frequent_confusions(best, evaluation.classes),
        mistakes=mistakes,
        words=words,
        settings={key: _settings(result) for key, result in evaluation.methods.items()},
        versions=versions(),
        command=command,
    )
    with atomic_write(path) as stream:
        stream.write(page.encode())


def _template() -> Any:
    environment = Environment(
        loader=PackageLoader("mahavec.report", "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: value if isinstance(value, Markup) else text.printable(value),
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"percent": text.percent, "counted": text.counted}
    return environment.get_template("report.html")


def _frequent_confusions(result: MethodResult, classes: list[str]) -> list[tuple[str, str, int]]:
    mistakes = result.confusion * (1 - np.eye(len(classes), dtype=np.int64))
    worst = np.argsort(-mistakes, axis=None, kind="stable")[:_CONFUSIONS]
    pairs = (divmod(int(flat), len(classes)) for flat in worst)
    return [(classes[a], classes[b], int(mistakes[a, b])) for a, b in pairs if mistakes[a, b]]


def _settings(result: MethodResult) -> list[str]:
    """The classifier as it was asked for, then the branches that it came to."""
    model = result._classifier
    return [
        text.one_line(model),
        *(str(branch) for branch in result._outcomes[0].model().branches_),
    ]
