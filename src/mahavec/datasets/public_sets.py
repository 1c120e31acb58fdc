"""Public image sets: download one, check it, and lay it out as class folders."""

import csv
import logging
import re
import shutil
import tarfile
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

import pooch

from mahavec.core.checks import check_choice
from mahavec.runtime.executor import Executor
from mahavec.runtime.files import new_folder
from mahavec.runtime.progress import Advance


class PublicSet(NamedTuple):
    url: str
    checksum: str
    # Matches the end of an image's path in the archive, and captures its label, name and group.
    layout: str
    credit: str


_HASHES = ("md5", "sha1", "sha256")
_LABEL, _NAME = r"(?P<label>\w[\w -]*)", r"(?P<name>\w[\w ().-]*\.jpg)"
PUBLIC_SETS = {
    "fmd": PublicSet(
        "http://people.csail.mit.edu/celiu/CVPR2010/FMD/FMD.zip",
        "md5:0721ba72cd981aa9599a81bbfaaebd75",
        rf"image/{_LABEL}/{_NAME}",
        "The Flickr Material Database: Sharan, Rosenholtz and Adelson, "
        "Journal of Vision 14(9):12, 2014.",
    ),
    "caltech101": PublicSet(
        "https://data.caltech.edu/records/mzrjq-6wc02/files/caltech-101.zip",
        "md5:3138e1922a9193bfa496528edbbc45d0",
        rf"101_ObjectCategories/(?!BACKGROUND_Google/){_LABEL}/{_NAME}",
        "Caltech-101: Fei-Fei, Fergus and Perona, IEEE TPAMI 28(4), 2006.",
    ),
    "defungi": PublicSet(
        "https://archive.ics.uci.edu/static/public/773/defungi.zip",
        "sha256:02020311d1f8207f3aa3bf8b2303a5106463ac0bf35adde4ae042e8b2716ff6c",
        rf"{_LABEL}/(?=(?P<group>[^\W_]+_\d+)?){_NAME}",
        "DeFungi: Pineda Sopo, Hajati and Gheisari, arXiv:2109.07322; listed as CC BY 4.0.",
    ),
}


def fetch(name: str, folder: Path, url: str | None = None, checksum: str | None = None) -> Path:
    """Fill `folder`, which appears only when it is whole. Returns what to give as DATA."""
    public = PUBLIC_SETS[name]
    with new_folder(folder) as draft:
        archive = draft.with_name("archive.zip")
        _download(url or public.url, checksum or public.checksum, archive)
        try:
            grouped = _lay_out(archive, re.compile(rf"(?:^|/){public.layout}$", re.I), draft)
        except (zipfile.BadZipFile, tarfile.TarError) as error:
            raise ValueError(f"The download is no sound archive ({error}). Check `url`.") from error
        (draft / "CREDIT.md").write_text(public.credit + "\n", encoding="utf-8")
    return folder / "labels.csv" if grouped else folder


@dataclass
class _Progress:
    """Our progress bar, in the form that pooch expects."""

    advance: Advance
    total: int = 0

    def update(self, n_bytes: int) -> None:
        self.advance(n_bytes / self.total if self.total else 0)

    def close(self) -> None:
        self.total = 0

    reset = close


def _download(url: str, checksum: str, archive: Path) -> None:
    check_choice("the checksum's prefix", checksum.lower().rpartition(":")[0], _HASHES)
    pooch.get_logger().setLevel(logging.WARNING)
    try:
        with Executor.create().stage("Downloading", 1) as advance:
            hooks = {"response": lambda reply, **_: None if reply.ok else reply.close()}
            client = pooch.HTTPDownloader(_Progress(advance), 2**16, timeout=60, hooks=hooks)
            pooch.retrieve(url, checksum, archive.name, archive.parent, downloader=client)
    except OSError as error:
        raise OSError(
            f"Could not download {url} ({error}).\n"
            "Check the connection and try again, or give a mirror with `url`."
        ) from error
    except ValueError as error:
        raise ValueError(
            f"{error}\nTry again. If you trust this file, pass its checksum with `checksum`."
        ) from error


def _lay_out(archive: Path, layout: re.Pattern[str], folder: Path) -> bool:
    """Copy out the images, by the captured label and name alone. True if they have groups."""
    rows = []
    for member, stream in _members(archive):
        if (found := layout.search(member)) and "__MACOSX" not in member:
            image = PurePosixPath(found["label"], found["name"])
            (folder / image).parent.mkdir(parents=True, exist_ok=True)
            with (folder / image).open("wb") as file:
                shutil.copyfileobj(stream, file)
            rows.append((str(image), found["label"], found.groupdict().get("group") or str(image)))
    if not rows:
        raise ValueError("The archive has no images where this set keeps them. Check `url`.")
    if grouped := "group" in layout.groupindex:
        with (folder / "labels.csv").open("w", newline="", encoding="utf-8") as table:
            csv.writer(table).writerows([("image", "label", "group"), *sorted(rows)])
    return grouped


def _members(archive: Path) -> Iterator[tuple[str, IO[bytes]]]:
    """The files of a zip archive, and those of any .tar.gz within it."""
    with (
        zipfile.ZipFile(archive) as outer,
        Executor.create().stage("Unpacking", len(outer.namelist())) as advance,
    ):
        for name in outer.namelist():
            with outer.open(name) as stream:
                if name.endswith(".tar.gz") and "__MACOSX" not in name:
                    with tarfile.open(fileobj=stream, mode="r|gz") as inner:
                        for member in inner:
                            if member.isfile() and (content := inner.extractfile(member)):
                                yield member.name, content
                else:
                    yield name, stream
            advance(1)
