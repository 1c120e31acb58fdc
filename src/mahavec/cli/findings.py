"""What `predict` and `encode` say of the images, once all are done."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from mahavec.cli.terminal import say_written, tell
from mahavec.embedding.embedding import ImageResult
from mahavec.embedding.estimator import executor_of, state_of
from mahavec.heads.head import Verdict
from mahavec.models.drift import Seen
from mahavec.report.prediction_table import warnings_of
from mahavec.runtime.diagnostics import Diagnostic, is_failure
from mahavec.runtime.text import counted, some_of


class ImageFinding(NamedTuple):
    file: Path
    answer: ImageResult  # It has lost its values.
    verdict: Verdict | None
    seen: Seen | None

    @classmethod
    def from_note(cls, file: Path, note: Sequence[Any]) -> "ImageFinding":
        problem, remarks, verdict, seen = note
        answer = ImageResult(
            problem=problem and Diagnostic.from_json(problem),
            remarks=tuple(map(Diagnostic.from_json, remarks)),
        )
        return cls(file, answer, verdict and Verdict(*verdict), seen and Seen(*seen))


def note_of(answer: ImageResult, verdict: Verdict | None, seen: Seen | None) -> list[Any]:
    """As JSON, which a run keeps beside its output in case it is stopped."""
    problem = answer.problem and answer.problem.to_json()
    return [problem, [each.to_json() for each in answer.remarks], verdict, seen]


def write_findings(
    path: Path, findings: Sequence[ImageFinding], groups: Mapping[Path, str], model: Any, file: Path
) -> None:
    """With `groups`, each image has the verdict of its group."""
    from mahavec.report.gallery import GalleryEntry, write_gallery

    entries: dict[str, GalleryEntry] = {}
    for image, _, verdict, _ in findings:
        if verdict:
            name = groups.get(image, str(image))
            entries.setdefault(name, GalleryEntry(name, [], verdict)).files.append(image)
    write_gallery(
        path,
        list(entries.values()),
        [(image, answer.problem) for image, answer, *_ in findings if answer.problem],
        state_of(model).preprocessor,
        executor_of(model),
        unit="specimen" if groups else "image",
        model=file.name,
        key=state_of(model).head.key(model.false_alarms),
        warnings=_warnings(findings),
    )


def tell_answers(
    path: Path | None, findings: Sequence[ImageFinding], groups: Mapping[Path, str], model: Any
) -> None:
    """How many images or groups got each answer, and where the table is."""
    verdicts = {groups.get(f.file, f.file): f.verdict for f in findings if f.verdict}.values()
    noun = "object" if state_of(model).preprocessor.conditions.object_side else "image"
    noun = "group" if groups else noun
    if state_of(model).head.categories and len(verdicts) > 1:
        counts = Counter(verdict.heading for verdict in verdicts).most_common()
        answers = some_of(f"{heading} ({count:,})" for heading, count in counts)
        tell("note", f"The answers for {counted(len(verdicts), noun)} are {answers}.")
    say_written("The predictions are", path, as_note=True)


def _warnings(findings: Sequence[ImageFinding]) -> list[str]:
    return warnings_of([(str(each.file), each.answer) for each in findings])


def report_findings(findings: Sequence[ImageFinding]) -> None:
    for warning in _warnings(findings):
        tell("warning", warning)
    named = [(str(file), str(a.problem)) for file, a, *_ in findings if is_failure(a.problem)]
    if broken := [text if name in text else f"{name}: {text}" for name, text in named]:
        count = f"{len(broken):,} of {counted(len(findings), 'image')}"
        raise ValueError("\n".join([f"{count} could not be used; the rest are done.", *broken]))
