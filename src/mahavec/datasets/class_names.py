"""Labels that name no single class: placeholders, lists, and one class in two spellings."""

import re
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import replace
from json import loads

import numpy as np

from mahavec.core.arrays import Array
from mahavec.datasets.inventory import Inventory
from mahavec.datasets.provenance import HOW
from mahavec.datasets.targets import flags_of, is_number
from mahavec.datasets.vocabulary import non_classes, spelling_key
from mahavec.exceptions import warn
from mahavec.runtime.text import counted, some_of

_SEPARATOR = re.compile(r"\s*[;,|#]\s*")
_MOST_NUMBERED = 10  # More classes that are numbers, and mostly rare, are measurements.
_FEW = 5


def without_non_classes(found: Inventory) -> Inventory:
    """On the labelling page the user names the classes, so every name there is meant."""
    names = set() if HOW in found.table else non_classes(found.labels)
    if not names or len(set(found.labels) - names) < 2:
        return found
    is_kept = [label not in names for label in found.labels]
    return found.only(
        is_kept,
        f"{counted(is_kept.count(False), 'image')} left out, since {some_of(sorted(names))} is no "
        "label. If it is a class, rename it.",
    )


def with_single_labels(found: Inventory, is_chosen: bool) -> Inventory:
    """`is_chosen` says that the user named the labels' column, and so means them as they stand."""
    names = dict.fromkeys(found.labels)
    listed = {name: [name] if HOW in found.table else _listed(name) for name in names}
    uses = Counter(piece for name in names for piece in set(_SEPARATOR.split(name)))
    for name, parts in listed.items():
        pieces = _SEPARATOR.split(name)
        recurs = (
            not is_chosen and re.search("[;|]", name) and max(map(uses.__getitem__, pieces)) > 1
        )
        if len(pieces) > 1 and (recurs or set(pieces) <= set(names)):
            parts = parts if HOW in found.table else pieces
        if len(parts) != 1:
            image = found.images[found.labels.index(name)]
            amount = f"several labels ({some_of(parts)})" if parts else "an empty list of labels"
            raise ValueError(
                f"{image} has {amount}, and a classifier gives each image one.\nSet `target` to "
                "labels, leave such images out, or give the combination a name of its own."
            )
    labels = [listed[name][0] for name in found.labels]
    check_spellings(labels, is_chosen)
    return replace(found, labels=labels)


def unless_measurements(found: Inventory) -> Inventory:
    """For labels that nobody has declared to be classes."""
    counts = Counter(found.labels)
    if len(counts) < 3 or not all(map(is_number, counts)):
        return found
    remedy = "Set `target` to number or grade"
    if len(counts) > _MOST_NUMBERED and np.median(list(counts.values())) < _FEW:
        raise ValueError(
            f"The labels look like measurements: {some_of(counts)}.\n{remedy}, or if each is a "
            "class, to class."
        )
    return found.noting(
        f"The labels are numbers, and count as classes in no order. {remedy} to use their order."
    )


def labels_in(cell: str) -> list[str]:
    """Those of a list, or of a cell such as `crack;dark`. An empty cell has none."""
    return own if (own := _listed(cell)) != [cell] else list(filter(None, _SEPARATOR.split(cell)))


def flags_in(found: Inventory) -> Array:
    lists = list(map(labels_in, found.labels))
    names = sorted({*found.label_names, *(name for own in lists for name in own)})
    check_spellings(names, is_chosen=False)
    if not names:
        raise ValueError("No image has a label. Check the table, or choose with `label_column`.")
    return flags_of(np.array([[name in own for name in names] for own in lists]), names)


def _listed(cell: str) -> list[str]:
    """The labels in a list as Python or Label Studio writes it. Any other cell is one label."""
    if cell.startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            value = loads(cell if '"' in cell else cell.replace("'", '"'))
            value = value.get("choices") if isinstance(value, dict) else value
            if isinstance(value, list) and all(isinstance(each, str) for each in value):
                return list(dict.fromkeys(value))
    return [cell]


def check_spellings(labels: list[str], is_chosen: bool) -> None:
    spellings = defaultdict(list)
    for name in dict.fromkeys(labels):
        spellings[spelling_key(name)].append(repr(name))
    if not (twins := [" and ".join(same) for same in spellings.values() if len(same) > 1]):
        return
    fact = f"these labels differ only by case, spaces or zeros: {some_of(twins)}."
    if not is_chosen:
        raise ValueError(
            f"{fact}\nIf they mean the same, spell them alike. If not, rename them; or for a "
            "table, name their column with `label_column`, which for class folders is folder1."
        )
    warn(f"{fact} They count as different.")
