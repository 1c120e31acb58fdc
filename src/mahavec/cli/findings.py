"""What `predict` and `encode` say of the images, once all are done."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from mahavec.cli.flags import with_flags
from mahavec.cli.terminal import tell
from mahavec.embedding.estimator import executor_of, state_of
from mahavec.heads.head import Verdict
from mahavec.report.prediction_table import NO_FAILURE, warnings_of
from mahavec.runtime.text import counted


class Finding(NamedTuple):
    file: Path
    problem: str
    remarks: Sequence[str]
    verdict: Sequence[Any] | None = None  # These are the fields of a gallery's `Verdict`.


def write_findings(path: Path, findings: Sequence[Finding], model: Any, file: Path) -> None:
    from mahavec.report.gallery import write_gallery

    write_gallery(
        path,
        [(each.file, Verdict(*each.verdict)) for each in findings if each.verdict],
        [(each.file, with_flags(each.problem)) for each in findings if each.problem],
        state_of(model).preprocessor,
        executor_of(model),
        model=file.name,
        key=state_of(model).head.key(model.false_alarms),
        warnings=list(map(with_flags, _warnings(findings))),
    )


def _warnings(findings: Sequence[Finding]) -> list[str]:
    return warnings_of([(str(each.file), each.problem, each.remarks) for each in findings])


def report_findings(findings: Sequence[Finding]) -> None:
    for warning in _warnings(findings):
        tell("warning", warning)
    named = [(str(each.file), each.problem) for each in findings if each.problem]
    if broken := [t if n in t else f"{n}: {t}" for n, t in named if t not in NO_FAILURE]:
        count = f"{len(broken):,} of {counted(len(findings), 'image')}"
        raise ValueError("\n".join([f"{count} could not be used; the rest are done.", *broken]))
