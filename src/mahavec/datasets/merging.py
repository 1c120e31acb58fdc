"""Several labelled sets as one."""

import os
from collections.abc import Sequence

import numpy as np

from mahavec.datasets.class_names import check_spellings
from mahavec.datasets.dataset import Dataset, grouping_of, set_grouping, subset
from mahavec.datasets.grouping import Grouping, join_groups
from mahavec.datasets.targets import CLASS, as_texts, label_names
from mahavec.runtime.text import counted, joined

SET, _OWN_SET = "set", "own_set"


def merged(parts: Sequence[Dataset], names: Sequence[object]) -> Dataset:
    """A group that has one name in two sets is one group. The column `SET` has the sets' names."""
    if len(parts) == 1:
        return parts[0]
    flags = label_names(parts[0].labels)
    for part, name in zip(parts, names, strict=True):
        if set(label_names(part.labels)) != set(flags):
            raise ValueError(
                f"{name} has other labels than {names[0]}. Give both the same columns."
            )
    own = [
        part.labels[flags].astype(parts[0].labels.dtype) if flags else part.labels for part in parts
    ]
    images, labels = np.concatenate([part.images for part in parts]), np.concatenate(own)
    if parts[0].target == CLASS:
        check_spellings(as_texts(labels), is_chosen=False)
    data = Dataset(images, labels, range(len(images)), target=parts[0].target)
    cells = [str(g) if part.groups.dtype.kind == "U" else "" for part in parts for g in part.groups]
    if any(cells):
        sources = joined(dict.fromkeys(filter(None, (grouping_of(p).source for p in parts))))
        is_inferred = any(grouping_of(part).is_inferred for part in parts)
        set_grouping(data, Grouping(join_groups([cells]), sources, (), is_inferred))
    data.has_groups = 2 * sum(len(part) for part in parts if part.has_groups) > len(data)
    columns = dict.fromkeys(column for part in parts for column in part.metadata)
    data.metadata = {SET: np.repeat(np.array(list(map(str, names)), object), list(map(len, parts)))}
    data.metadata |= {
        _OWN_SET if column == SET else column: np.concatenate(
            [p.metadata.get(column, np.full(len(p), "", object)) for p in parts]
        )
        for column in columns
    }
    data.notes = [
        f"{n}: {note}" for n, part in zip(names, parts, strict=True) for note in part.notes
    ]
    if SET in columns:
        data.notes.append(f"The column {SET} names the sets, so the tables' own is {_OWN_SET}.")
    data.id_columns = list(dict.fromkeys(column for part in parts for column in part.id_columns))
    return data


def without_repeats(data: Dataset) -> Dataset:
    """A newer table may list an older one's images again. They must have kept their labels."""
    firsts, labels, sets = dict[object, int](), as_texts(data.labels), data.metadata[SET]
    for row, image in enumerate(data.images):
        key = os.path.realpath(image) if isinstance(image, os.PathLike) else str(image)
        if labels[first := firsts.setdefault(key, row)] != labels[row]:
            raise ValueError(
                f"{image} is {labels[first]} in {sets[first]}, and {labels[row]} in {sets[row]}. "
                "Correct one, or remove it there."
            )
    if not (n_repeats := len(data) - len(firsts)):
        return data
    data = subset(data, np.array(list(firsts.values())))
    data.notes = [
        *data.notes,
        f"The sets list {counted(n_repeats, 'image')} twice. Each counts once.",
    ]
    return data
