"""What the folders above a set's images stand for: containers, splits, classes or specimens.

The levels that are left once the containers are taken away are the columns folder1, folder2, ….
"""

import os
import re
from collections.abc import Mapping, Sequence
from itertools import chain, takewhile, zip_longest
from pathlib import Path
from unicodedata import normalize

from mahavec.datasets.vocabulary import (
    TRAIN,
    is_container,
    means_good,
    non_classes,
    specimen_in,
    split_named,
    splits_among,
)
from mahavec.runtime.text import some_of

# Each has a cell for each image, which is empty if nothing is known.
Columns = dict[str, list[str]]
Folders = tuple[str, ...]  # Those between a set's root and one image.
SPLIT = "split"
_LEVEL = re.compile(r"folder\d+")


def is_level(name: str) -> bool:
    return bool(_LEVEL.fullmatch(name))


def folders_of(path: Path) -> Folders:
    return tuple(normalize("NFC", name) for name in path.parts[:-1])


def paths_from_common_folder(paths: Sequence[Path | None]) -> list[Path]:
    """Each from the deepest folder that holds them all. An image in memory gets an empty path."""
    whole = [path and Path(os.path.abspath(path)).parts for path in paths]  # noqa: PTH100
    levels = zip(*(parts[:-1] for parts in whole if parts), strict=False)
    depth = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    return [Path(*parts[depth:]) if parts else Path() for parts in whole]


def levels_of(folders: Sequence[Folders], classes: Sequence[str]) -> Columns:
    """Whatever its name, a class's folder is no container, and nor is `ALL` beside `normal`."""
    places = {own[: depth + 1] for own in set(folders) for depth in range(len(own))}
    telling = {place for place in places if not is_container(place[-1])}
    parents = {place[:-1] for place in telling}
    telling |= {place for place in places if place[:-1] in parents and not split_named(place[-1])}
    kept = (
        [name for depth, name in enumerate(own) if name == label or own[: depth + 1] in telling]
        for own, label in zip(folders, classes, strict=True)
    )
    return {
        f"folder{n}": list(cells) for n, cells in enumerate(zip_longest(*kept, fillvalue=""), 1)
    }


def split_of(folders: Sequence[Folders], classes: Sequence[str]) -> Columns:
    """The column `SPLIT`, if folders other than the classes' divide the set."""
    others = [
        [name for name in own if name != label] for own, label in zip(folders, classes, strict=True)
    ]
    named = splits_among(chain(*others))
    splits = [next(filter(None, map(named.get, own)), "") for own in others]
    return {SPLIT: splits} if TRAIN in splits and len(set(splits) - {""}) > 1 else {}


def columns_of_a_tree(folders: Sequence[Folders]) -> Columns:
    """The levels of a folder whose labels are not known yet, and any split that it shows."""
    depth = _depth_of_containers(folders)
    tops = [own[depth] if len(own) > depth else "" for own in folders]
    aside = non_classes(name for own in folders for name in own[:depth])
    tops = [
        next(iter(aside.intersection(own[:depth])), top)
        for own, top in zip(folders, tops, strict=True)
    ]
    below = [
        (top, *own[depth + 1 :]) if top else () for own, top in zip(folders, tops, strict=True)
    ]
    return levels_of(below, tops) | split_of(folders, tops)


def _depth_of_containers(folders: Sequence[Folders]) -> int:
    """`raw` beside `cooked` is a class, and so is `train` beside `bus`."""
    depth = 0
    while names := {own[depth] for own in folders if len(own) > depth}:
        names -= non_classes(names)
        has_more = any(len(own) > depth + 1 for own in folders)
        splits = splits_among(names)
        are_containers = all(splits[name] or is_container(name) for name in names)
        if not (
            names and are_containers and (has_more or (all(splits.values()) and len(names) > 1))
        ):
            break
        depth += 1
    return depth


def class_level(levels: Mapping[str, Sequence[str]], root: Path) -> str:
    """The top level, unless the folders there all hold the same few subfolders."""
    if "folder2" not in levels:
        return "folder1"
    pairs = {pair for pair in zip(levels["folder1"], levels["folder2"], strict=True) if pair[0]}
    upper, lower = (sorted(set(names)) for names in zip(*pairs, strict=True))
    for name in (name for name in upper if split_named(name) == TRAIN):
        if inside := sorted(below for above, below in pairs if above == name and below):
            raise ValueError(
                f"In {root}, is {name} a class beside {some_of(n for n in upper if n != name)}, or "
                f"does it hold the classes ({some_of(inside)})?\nIf it holds them, give that "
                "folder itself. If it is a class, set `label_column` to folder1."
            )
    if _name_specimens(upper) and all(lower) and not _name_specimens(lower):
        return "folder2"
    names_repeat = len(pairs) >= 1.5 * len(lower)
    if len(lower) < 2 or not all(lower) or not names_repeat or _rather_classes(upper, lower):
        return "folder1"
    if _rather_classes(lower, upper):
        return "folder2"
    raise ValueError(
        f"The folders in {root} ({some_of(upper)}) hold the same subfolders ({some_of(lower)}). "
        "Which are the classes?\nSet `label_column` to folder1 for the folders, or to folder2 for "
        "the subfolders. The others are then the groups. If one folder is for training and "
        "another for testing, give only the first."
    )


def _rather_classes(names: Sequence[str], others: Sequence[str]) -> bool:
    """Classes have words for names, and specimens are more, and numbered."""
    if _name_specimens(names) != _name_specimens(others):
        return _name_specimens(others)
    if any(map(means_good, names)) != any(map(means_good, others)):
        return any(map(means_good, names))
    numbered = [[bool(re.search(r"\d", name)) for name in each] for each in (names, others)]
    return len(names) < len(others) and not any(numbered[0]) and all(numbered[1])


def _name_specimens(names: Sequence[str]) -> bool:
    return all(map(specimen_in, filter(None, names)))


def specimen_levels(columns: Mapping[str, Sequence[str]], labels: Sequence[str]) -> list[str]:
    """The first level that is not the class, and any deeper one whose names say `mouse3`."""
    found, is_below_class = list[str](), False
    for name in filter(is_level, columns):
        cells = columns[name]
        if len(values := set(cells)) < 2 or list(cells) == list(labels):
            is_below_class |= list(cells) == list(labels)
            continue
        if _name_specimens(sorted(values)):
            return [*found, name]
        if not is_below_class and len(set(zip(cells, labels, strict=True))) == len(set(labels)):
            is_below_class = len(values) == len(set(labels))  # It is the class, or a wider one.
        elif not found:
            found.append(name)
    return found
