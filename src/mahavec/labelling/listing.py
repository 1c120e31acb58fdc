"""The images of the folder that is being labelled."""

import hashlib
import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from unicodedata import normalize

from mahavec.datasets.dataset import are_of_one_file, groups_in_names, whole_of
from mahavec.datasets.folders import files_under
from mahavec.io.naming import file_of
from mahavec.preprocessing.preprocessor import Preprocessor
from mahavec.runtime.resuming import stamp
from mahavec.runtime.text import printable

_NO_CLASS = re.compile(r"_*(un(label+ed|sorted|classified)|to[ _-]?(do|label|sort)|inbox)", re.I)


def key_of(name: str) -> str:
    """What the page calls an image. Keys also serve as a random order that no restart changes."""
    return hashlib.sha256(normalize("NFC", name).encode(errors="replace")).hexdigest()[:16]


@dataclass(frozen=True, eq=False)
class Listing:
    """An image's name is its path from the folder, with forward slashes."""

    folder: Path
    names: list[str]
    groups: dict[str, str] = field(default_factory=dict)  # By a pattern, or by the scenes' files.
    left_out: dict[str, str] = field(default_factory=dict)  # It has the reason for each file.
    stamp: str = ""  # It changes with any of the files.

    @cached_property
    def keys(self) -> list[str]:
        return list(map(key_of, self.names))

    @cached_property
    def rows(self) -> dict[str, int]:
        return {key: row for row, key in enumerate(self.keys)}

    def path(self, row: int) -> Path:
        return self.folder / self.names[row]

    def folders_as_labels(self) -> dict[str, str]:
        """By name. One folder that holds everything is no class, nor is one called unsorted."""
        tops = {name: name.partition("/")[0] if "/" in name else "" for name in self.names}
        if len(set(tops.values())) < 2:
            return {}
        return {name: top for name, top in tops.items() if top and not _NO_CLASS.fullmatch(top)}


def list_folder(folder: Path, reading: Preprocessor, group_pattern: str | None) -> Listing:
    def name_of(file: Path) -> str:
        return "/".join(file.parts[len(folder.parts) :])

    files, others = files_under(folder)
    left_out = {name_of(file): reason for file, reason in others.items()}
    images = {}
    for file, is_mask in zip(files, reading.masks_among(files), strict=True):
        if printable(name := name_of(file)) != name:
            left_out[name] = "its name has a character that a table cannot hold. Rename it."
        elif not is_mask:
            images[name] = file
    groups = {}
    if group_pattern is not None:
        groups = dict(zip(images, groups_in_names(images.values(), group_pattern), strict=True))
    elif any(map(whole_of, files)) and not are_of_one_file(files):
        groups = {name: name_of(file_of(image)) for name, image in images.items()}
    return Listing(folder, list(images), groups, left_out, stamp([*map(file_of, files), *others]))
