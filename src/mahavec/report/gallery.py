"""The report of `predict`: new images or specimens by their answer, the least sure first."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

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
_SIDE, _OF_A_GROUP = 160, 4


class GalleryEntry(NamedTuple):
    """An image, or a group."""

    name: str
    files: list[Path]
    verdict: Verdict

    @property
    def shown(self) -> list[Path]:
        return self.files[:: max(len(self.files) // _OF_A_GROUP, 1)][:_OF_A_GROUP]


def write_gallery(
    path: PathLike,
    entries: Sequence[GalleryEntry],
    problems: Sequence[tuple[Path, Diagnostic]],
    preprocessor: Preprocessor,
    executor: Executor,
    unit: str,
    **texts: object,
) -> None:
    by_heading = defaultdict(list)
    for entry in sorted(entries, key=lambda each: (each.verdict.heading, each.verdict.sureness)):
        by_heading[entry.verdict.heading].append(entry)
    most = len(entries)
    if (n_pictures := sum(len(entry.shown) for entry in entries)) > _MOST_IMAGES:
        most = max(_MOST_IMAGES * most // n_pictures // len(by_heading), _LEAST_OF_A_CLASS)
    files = [file for own in by_heading.values() for entry in own[:most] for file in entry.shown]
    pictures = dict(zip(files, thumbnail_uris(files, preprocessor, _SIDE, executor), strict=True))
    write_page(
        "gallery.html",
        path,
        by_heading=by_heading,
        most=most,
        pictures=pictures,
        unit=unit,
        count=len(entries) + len(problems) * (unit == "image"),
        problems=problems,
        spelled=with_flags,
        **texts,
    )
