"""The report of `predict`: new images by their answer, the least sure first."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from mahavec.heads.head import Verdict
from mahavec.preprocessing.preprocessor import Preprocessor
from mahavec.report.flags import with_flags
from mahavec.report.pictures import thumbnail_uris
from mahavec.report.rendering import write_page
from mahavec.runtime.diagnostics import Diagnostic
from mahavec.runtime.executor import Executor
from mahavec.runtime.files import PathLike

# These bound the page's size. Every class shows a few images, however many classes there are.
_MOST_IMAGES, _LEAST_OF_A_CLASS = 1000, 6
_SIDE = 160


def write_gallery(
    path: PathLike,
    verdicts: Sequence[tuple[Path, Verdict]],
    problems: Sequence[tuple[Path, Diagnostic]],
    preprocessor: Preprocessor,
    executor: Executor,
    **texts: object,
) -> None:
    by_heading = defaultdict(list)
    for file, verdict in sorted(verdicts, key=lambda pair: (pair[1].heading, pair[1].sureness)):
        by_heading[verdict.heading].append((file, verdict))
    most = len(verdicts)
    if most > _MOST_IMAGES:
        most = max(_MOST_IMAGES // len(by_heading), _LEAST_OF_A_CLASS)
    files = [file for own in by_heading.values() for file, _ in own[:most]]
    pictures = dict(zip(files, thumbnail_uris(files, preprocessor, _SIDE, executor), strict=True))
    write_page(
        "gallery.html",
        path,
        by_heading=by_heading,
        most=most,
        pictures=pictures,
        n_images=len(verdicts) + len(problems),
        problems=problems,
        spelled=with_flags,
        **texts,
    )
