"""Labels that are not what they seem: none at all, several at once, or one in two spellings."""

import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from json import loads

from mahavec.datasets.inventory import Inventory
from mahavec.datasets.provenance import HOW
from mahavec.datasets.vocabulary import non_classes, spelling_key
from mahavec.exceptions import warn
from mahavec.runtime.text import counted, some_of

_SEPARATOR = re.compile(r"\s*[;,|#]\s*")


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
    for name, parts in listed.items():
        if len(pieces := _SEPARATOR.split(name)) > 1 and set(pieces) <= set(names):
            parts = parts if HOW in found.table else pieces
        if len(parts) != 1:
            image = found.images[found.labels.index(name)]
            amount = f"several labels ({some_of(parts)})" if parts else "an empty list of labels"
            raise ValueError(
                f"{image} has {amount}, and a classifier gives each image one.\nLeave such "
                "images out, or give the combination a name of its own."
            )
    labels = [listed[name][0] for name in found.labels]
    _check_spellings(labels, is_chosen)
    return replace(found, labels=labels)


def _listed(cell: str) -> list[str]:
    """The labels in a list as Python or Label Studio writes it. Any other cell is one label."""
    if cell.startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            value = loads(cell if '"' in cell else cell.replace("'", '"'))
            value = value.get("choices") if isinstance(value, dict) else value
            if isinstance(value, list) and all(isinstance(each, str) for each in value):
                return list(dict.fromkeys(value))
    return [cell]


def _check_spellings(labels: list[str], is_chosen: bool) -> None:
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
