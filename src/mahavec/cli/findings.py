"""What `predict` and `encode` say of the images, once all are done."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from mahavec.cli.terminal import tell
from mahavec.embedding.embedding import ImageResult
from mahavec.embedding.estimator import executor_of, state_of
from mahavec.heads.head import Verdict
from mahavec.models.drift import Seen
from mahavec.report.prediction_table import warnings_of
from mahavec.runtime.diagnostics import Diagnostic, is_failure
from mahavec.runtime.text import counted


class Finding(NamedTuple):
    file: Path
    answer: ImageResult  # It has lost its values.
    verdict: Verdict | None

    @classmethod
    def from_note(cls, file: Path, note: Sequence[Any]) -> "Finding":
        problem, remarks, verdict, seen = note
        answer = ImageResult(
            problem=problem and Diagnostic.from_json(problem),
            remarks=tuple(map(Diagnostic.from_json, remarks)),
            seen=seen and Seen(*seen),
        )
        return cls(file, answer, verdict and Verdict(*verdict))


def note_of(answer: ImageResult, verdict: Verdict | None) -> list[Any]:
    """As JSON, which a run keeps beside its output in case it is stopped."""
    problem = answer.problem and answer.problem.to_json()
    return [problem, [each.to_json() for each in answer.remarks], verdict, answer.seen]


def write_findings(
    path: Path, findings: Sequence[Finding], groups: Mapping[Path, str], model: Any, file: Path
) -> None:
    """With `groups`, each image has the verdict of its group."""
    from mahavec.report.gallery import Entry, write_gallery

    entries: dict[str, Entry] = {}
    for image, _, verdict in findings:
        if verdict:
            name = groups.get(image, str(image))
            entries.setdefault(name, Entry(name, [], verdict)).files.append(image)
    write_gallery(
        path,
        list(entries.values()),
        [(image, answer.problem) for image, answer, _ in findings if answer.problem],
        state_of(model).preprocessor,
        executor_of(model),
        unit="specimen" if groups else "image",
        model=file.name,
        key=state_of(model).head.key(model.false_alarms),
        warnings=_warnings(findings),
    )


def _warnings(findings: Sequence[Finding]) -> list[str]:
    return warnings_of([(str(each.file), each.answer) for each in findings])


def report_findings(findings: Sequence[Finding]) -> None:
    for warning in _warnings(findings):
        tell("warning", warning)
    named = [(str(file), str(a.problem)) for file, a, _ in findings if is_failure(a.problem)]
    if broken := [text if name in text else f"{name}: {text}" for name, text in named]:
        count = f"{len(broken):,} of {counted(len(findings), 'image')}"
        raise ValueError("\n".join([f"{count} could not be used; the rest are done.", *broken]))
