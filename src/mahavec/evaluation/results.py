"""What an evaluation found."""

import itertools
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from importlib.metadata import PackageNotFoundError, version
from platform import python_version
from typing import Any, NamedTuple

import numpy as np

from mahavec._version import __version__
from mahavec.evaluation import statistics
from mahavec.evaluation.chance import below_chance
from mahavec.evaluation.changes import Change
from mahavec.evaluation.method_results import MethodResult, TargetResult, as_json
from mahavec.evaluation.records import GROUP, IMAGE, EvaluationRecord
from mahavec.evaluation.shortcuts import Shortcut, disputed, shortcuts_in
from mahavec.evaluation.specimens import by_specimen
from mahavec.evaluation.splits import Split
from mahavec.runtime.text import counted

_NETWORK_LIBRARIES = ("onnxruntime", "torch", "timm", "transformers")
_LIBRARIES = ("numpy", "scipy", "numba", "scikit-learn", "pillow")


class Comparison(NamedTuple):
    """Two methods on the same splits.

    Attributes
    ----------
    first, second : str
        Their names.
    difference : float
        The mean, over the splits, of the first's `scores` less the second's.
    t, p : float or None
        The paired t-test. None where the differences do not vary.
    corrected_t, corrected_p : float or None
        The same with Nadeau and Bengio's correction, since splits share training images.
    """

    first: str
    second: str
    difference: float
    t: float | None
    p: float | None
    corrected_t: float | None
    corrected_p: float | None


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """The result of `evaluate` or `score`.

    Attributes
    ----------
    methods : dict
        A `MethodResult` for each method's name; for a number or several labels, a `TargetResult`.
    classes : list of str
        The labels, in the order of the confusion matrices.
    splits : list of Split
        As indices into the data.
    comparisons : list of Comparison
        One for each pair of methods.
    warnings : list of str
        Whatever weakens the result.
    shortcuts : list of Shortcut
        Whatever tells the class without the specimen, with the best method's answers.
    change : Change or None
        From `score` with `against`: what is mended and broken beside the other model.
    """

    methods: dict[str, Any]
    classes: list[str]
    warnings: list[str]
    _record: EvaluationRecord
    change: Change | None = None

    @property
    def splits(self) -> list[Split]:
        rows = self._record.audit.rows
        return [Split(rows[train], rows[test]) for train, test in self._record.splits]

    @property
    def shortcuts(self) -> list[Shortcut]:
        return [finding.shortcut for finding in self._record.shortcuts]

    @cached_property
    def comparisons(self) -> list[Comparison]:
        found = []
        for (first, a), (second, b) in itertools.combinations(self.methods.items(), 2):
            differences = np.subtract(a.scores, b.scores)
            ratio = float(np.mean([len(test) / len(train) for train, test in self.splits]))
            tests = (
                *statistics.paired_test(differences),
                *statistics.paired_test(differences, ratio),
            )
            found.append(Comparison(first, second, float(differences.mean()), *tests))
        return found

    def to_dict(self) -> dict[str, Any]:
        """Give everything, in the form of the command line's JSON.

        Returns
        -------
        dict
        """
        record = self._record
        return {
            "methods": {
                name: as_json(result, record.methods[name], self.classes)
                for name, result in self.methods.items()
            },
            "comparisons": [comparison._asdict() for comparison in self.comparisons],
            "classes": self.classes,
            "warnings": self.warnings,
            "shortcuts": [shortcut._asdict() for shortcut in self.shortcuts],
            **({"change": self.change._asdict()} if self.change else {}),
            "protocol": record.protocol,
            "seed": record.seed,
            "versions": versions(),
            **record.audit.to_dict(),
            "splits": [{"train": a.tolist(), "test": b.tolist()} for a, b in record.splits],
        }

    def __repr__(self) -> str:
        found = ", ".join(
            f"{name} {result.accuracy:.1%}" if self._record.has_classes else f"{name} {result}"
            for name, result in self.methods.items()
        )
        warnings = counted(len(self.warnings), "warning")
        warnings += f"; {counted(len(self.shortcuts), 'shortcut')}" * bool(self.shortcuts)
        return f"<Evaluation: {found}; {self._record.protocol}; {warnings}>"


def evaluation_of(
    record: EvaluationRecord,
    warnings: list[str],
    n_known: int | None = None,
    top_n: int | None = None,
    per: str = IMAGE,
) -> Evaluation:
    """Its top-N accuracies are for `top_n`, and for those of 2, 3 and 5 that are not trivial."""
    if not record.has_classes:
        found = {name: TargetResult(each, record.classes) for name, each in record.methods.items()}
        return Evaluation(found, record.classes, [*record.omissions, *warnings], record)
    wanted = {n for n in (2, 3, 5) if n < (n_known or len(record.classes))} | {top_n}
    ranks = sorted(filter(None, wanted))
    findings = shortcuts_in(record.audit)
    if per == GROUP:
        record = replace(record, methods={n: by_specimen(p) for n, p in record.methods.items()})
    for each in record.methods.values():
        each.is_disputed = disputed(findings, len(record.audit.data))
    results = {n: MethodResult(each, record.classes, ranks) for n, each in record.methods.items()}
    suspicious = [w for name, each in record.methods.items() for w in below_chance(name, each)]
    evaluation = Evaluation(
        results, record.classes, [*suspicious, *record.omissions, *warnings], record
    )
    best = record.methods[best_method(evaluation)].of_images
    tested = [finding.tested(best.images, best.right) for finding in findings]
    return replace(evaluation, _record=replace(record, shortcuts=tested))


def with_origin(evaluation: Evaluation, origin: str) -> Evaluation:
    return replace(evaluation, _record=replace(record_of(evaluation), origin=origin))


def record_of(evaluation: Evaluation) -> EvaluationRecord:
    return evaluation._record  # noqa: SLF001 - kept out of the names that are promised for good.


def best_method(evaluation: Evaluation) -> str:
    results, has_classes = evaluation.methods, record_of(evaluation).has_classes
    return max(
        results, key=lambda n: results[n].accuracy if has_classes else sum(results[n].scores)
    )


def versions() -> dict[str, str]:
    return dict(_versions())


@cache
def _versions() -> dict[str, str]:
    libraries = {name: version(name) for name in _LIBRARIES}
    for name in _NETWORK_LIBRARIES:
        with suppress(PackageNotFoundError):
            libraries[name] = version(name)
    return {"mahavec": __version__, "python": python_version(), **libraries}
