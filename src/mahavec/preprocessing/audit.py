"""A labelled set, inspected before any training: its copies, and what would weaken a result."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mahavec.core.arrays import Array, Indices
from mahavec.core.checks import check_flag
from mahavec.datasets.dataset import Dataset, grouping_of, subset
from mahavec.datasets.grouping import choices_of_groups
from mahavec.datasets.origins import are_of_one_file
from mahavec.datasets.provenance import bias_of
from mahavec.datasets.targets import CLASS, as_texts, in_order, label_names, strata_of
from mahavec.io.objects import are_objects
from mahavec.io.pixels import name_of
from mahavec.preprocessing import inspection
from mahavec.preprocessing.groups import groups_per_class, merge_copies
from mahavec.preprocessing.inspection import ImageInfo
from mahavec.preprocessing.near_copies import DuplicateGroups, exact_duplicates, find_duplicates
from mahavec.preprocessing.preprocessor import Preprocessor
from mahavec.runtime.executor import Executor
from mahavec.runtime.text import counted, some_of

_TINY_CLASS = 10
_MOST_LISTED = 20
_NEARLY_ALL = 0.9
HOW_TO_GROUP = (
    "Put each one's images in a folder of their own, give a table with a group column, or set "
    "`group_pattern`."
)
_IF_DIFFERENT = " If they show different specimens, use `near_copies=False`."


@dataclass(frozen=True, eq=False)
class Audit:
    """The images of a set that can be used, and what was found in each."""

    data: Dataset
    rows: Indices  # Where they stand in the data that was given.
    preprocessor: Preprocessor
    infos: list[ImageInfo]
    remarks: list[str]
    duplicates: DuplicateGroups
    order: Any = None  # Of the classes, if they are grades.

    def subset(self, rows: Indices) -> "Audit":
        if np.array_equal(rows, np.arange(len(self.data))):  # A copy would only take memory.
            return self
        return replace(
            self,
            data=subset(self.data, rows),
            rows=self.rows[rows],
            infos=[self.infos[row] for row in rows],
            duplicates=self.duplicates.subset(rows),
        )

    @property
    def noun(self) -> str:
        return "object" if are_objects(self.data.images[:1].tolist()) else "image"

    @cached_property
    def fingerprints(self) -> list[str]:
        return [info.fingerprint for info in self.infos]

    @cached_property
    def names(self) -> list[str]:
        return list(map(name_of, self.data.images, self.rows))

    @cached_property
    def labels(self) -> list[str]:
        return as_texts(self.data.labels)

    @cached_property
    def classes(self) -> list[str]:
        """For several labels, their names. A number has none."""
        if self.data.target != CLASS:
            return label_names(self.data.labels)
        return in_order(set(self.labels), self.order)

    @cached_property
    def strata(self) -> Array:
        return strata_of(self.data.labels, self.data.target, self.groups)

    @cached_property
    def class_counts(self) -> dict[str, int]:
        if self.data.target != CLASS:
            return {name: int(self.data.labels[name].sum()) for name in self.classes}
        return Counter(self.labels)

    @cached_property
    def groups(self) -> Indices:
        """The given groups, joined wherever they share a picture."""
        return merge_copies(self.data.groups, self.duplicates.numbers)

    @property
    def digest(self) -> str:
        """Tells whether two results come from the same data."""
        content = (self.fingerprints, self.labels, self.groups.tolist())
        return hashlib.sha256(ascii(content).encode()).hexdigest()[:16]

    @cached_property
    def copies(self) -> list[list[int]]:
        """The sets of images with identical pixels."""
        return _repeated(self.fingerprints)

    @cached_property
    def near_copies(self) -> list[list[int]]:
        """The sets of images that show one picture, and are not all identical."""
        sets = _repeated(self.duplicates.numbers.tolist())
        return [same for same in sets if len({self.fingerprints[index] for index in same}) > 1]

    def to_dict(self) -> dict[str, Any]:
        """The keys of the command line's JSON that describe the images."""
        return {
            "copies": [[self.names[index] for index in same] for same in self.copies],
            "near_copies": [[self.names[index] for index in same] for same in self.near_copies],
            "notes": self.data.notes,
            "data_digest": self.digest,
            "images": self.names,
            "labels": self.labels,
            "groups": list(map(str, self.data.groups)) if self.data.has_groups else None,
        }

    def listed(self, same: list[int], sign: str = "=") -> str:
        return f" {sign} ".join(f"{self.names[index]} ({self.labels[index]})" for index in same)

    def conflicts(self) -> list[str]:
        """Warnings, if any copies disagree on their label."""
        found = []
        for subject, sets, sign, doubt in (
            ("Identical images", self.copies, "=", ""),
            ("Near copies", self.near_copies, "≈", _IF_DIFFERENT),
        ):
            if torn := [same for same in sets if len({self.labels[n] for n in same}) > 1]:
                listed = "; ".join(self.listed(same, sign) for same in torn[:_MOST_LISTED])
                more = f"; and {len(torn) - _MOST_LISTED:,} more" if torn[_MOST_LISTED:] else ""
                found.append(
                    f"{subject} have different labels: {listed}{more}. "
                    f"Correct or remove them.{doubt}"
                )
        return found

    def of_copies(self, splitting: bool = True) -> list[str]:
        if not self.copies:
            return []
        return [
            f"{sum(map(len, self.copies))} images are copies of one another, in "
            f"{counted(len(self.copies), 'set')} with identical pixels. {_one_group(splitting)}"
        ]

    def of_near_copies(self, splitting: bool = True) -> list[str]:
        """Those that were given one group, as exposures of one specimen are, change nothing."""
        if not (
            near := [each for each in self.near_copies if len(set(self.data.groups[each])) > 1]
        ):
            return []
        example = " and ".join(self.names[index] for index in near[0][:2])
        return [
            f"{sum(map(len, near))} images are near copies of one another, in "
            f"{counted(len(near), 'set')}, such as {example}. {_one_group(splitting)}"
            f"{_IF_DIFFERENT}"
        ]

    def of_one_file(self) -> list[str]:
        if not are_of_one_file(list(self.data.images)):
            return []
        return [
            "Every image is a part of one file, so whole regions, scenes or objects are held out. "
            "They share its specimen, its preparation and its focus: a result says how well the "
            "rest of this file is classified, and little of any other. Add files of other "
            "specimens."
        ]

    def of_one_scene(self) -> list[str]:
        commonest = np.bincount(self.duplicates.numbers).max() / len(self.rows)
        if (
            len(self.rows) < _TINY_CLASS
            or max(commonest, self.duplicates.of_one_scene.mean()) < _NEARLY_ALL
        ):
            return []
        return [
            "The images all show one scene, as the frames of a film or the parts in one rig do. "
            "Unless they are of different specimens, no test on them says anything of another."
        ]

    @contextmanager
    def explaining_groups(self) -> Iterator[None]:
        """Add to a refusal of too few groups where those came from, and what else there is."""
        try:
            yield
        except ValueError as error:
            lines = [str(error), *self.of_one_scene()]
            if len(set(self.groups)) < len(set(self.data.groups)):
                lines.append(f"Copies of one picture count as one group.{_IF_DIFFERENT}")
            if source := grouping_of(self.data).source:
                choices = choices_of_groups(self.data.metadata, self.labels)
                lines.append(f"The groups come from {source}. {choices}")
            raise ValueError("\n".join(lines)) from None

    def check_can_be_split(self) -> None:
        """Stop if a class is left with one group, unless the user has said that it is so."""
        classes, codes = np.unique(self.strata, return_inverse=True)
        is_lone = (groups_per_class(codes, self.groups) == 1) & (np.bincount(codes) > 1)
        if is_lone.any() and (grouping_of(self.data).is_inferred or self.of_one_scene()):
            with self.explaining_groups():
                which = f" of the class {str(classes[is_lone][0])!r}" * (self.data.target == CLASS)
                raise ValueError(
                    f"All images{which} are of one group, so none can be held out to measure a "
                    "model. Add images of other specimens."
                )

    def warnings(self, splitting: bool = True) -> list[str]:
        found = [*self.of_one_scene(), *self.remarks, *self.of_one_file()]
        found += [*self.of_copies(splitting), *self.conflicts()]
        if self.data.labelled_how is not None:
            found += bias_of(self.data.labelled_how.tolist())
        tiny = [f"{label} ({n})" for label, n in self.class_counts.items() if n < _TINY_CLASS]
        if tiny:
            found.append(
                f"Some classes have under {_TINY_CLASS} images, so their figures say little: "
                f"{some_of(tiny)}."
            )
        if not self.data.has_groups:
            effect = (
                "the result will look better than it should"
                if splitting
                else "the interval will be narrower than it should. If a test image shares its "
                "specimen with a training image, the result will be too good as well"
            )
            found.append(
                "No groups were given, so every image counts as independent. If several come from "
                f"one specimen, patient or photograph, {effect}. {HOW_TO_GROUP}"
            )
        return found + self.of_near_copies(splitting)


def _one_group(splitting: bool) -> str:
    together = ", and stays on one side of every split" if splitting else ""
    return f"Each set counts as one group{together}."


def _repeated(keys: Iterable[Hashable]) -> list[list[int]]:
    """The places of each key that occurs more than once."""
    places = defaultdict(list)
    for index, key in enumerate(keys):
        places[key].append(index)
    return [indices for indices in places.values() if len(indices) > 1]


def audit_images(
    data: Dataset,
    preprocessor: Preprocessor,
    executor: Executor,
    *,
    skip_broken: bool = False,
    every_class: bool = False,
    near_copies: bool = False,
    is_trained: bool = False,
) -> Audit:
    """Read every image once. With `every_class`, a class that loses all its images is an error.

    Unless the preprocessor `is_trained`, the audit has one with the conditions of these images.
    """
    check_flag("near_copies", near_copies)
    images = list(data.images)
    preprocessor.check_can_read(images)
    near_copies = near_copies and not are_objects(images)  # Cells of one kind all look alike.
    reading = (images, preprocessor, executor, near_copies)
    if is_trained:
        infos = inspection.inspect_images(*reading)
    else:
        preprocessor, infos = inspection.inspect_for_training(*reading)
    if not skip_broken:
        inspection.refuse_broken(images, infos)
    remarks = inspection.remarks(images, infos, preprocessor)
    every_class &= data.target == CLASS
    if every_class and len(lost := inspection.lost_classes(data.labels, infos)):
        refusal = (
            f"No image is left of the class {some_of(map(str, lost))}: each is broken or has no "
            "foreground. Add images to it, remove it, or drop `mask`."
        )
        raise ValueError("\n".join([refusal, *remarks]))
    return audit_of(data, preprocessor, infos, remarks, executor, near_copies)


def audit_of(
    data: Dataset,
    preprocessor: Preprocessor,
    infos: list[ImageInfo],
    remarks: list[str],
    executor: Executor,
    near_copies: bool,
) -> Audit:
    """From images that have been inspected. Those without a tile are left out."""
    if not len(usable := np.flatnonzero([bool(info.boxes) for info in infos])):
        raise ValueError(" ".join(["No image can be used.", *remarks]))
    infos = [infos[row] for row in usable]
    fingerprints = [info.fingerprint for info in infos]
    if near_copies:
        sketches = [info.sketch for info in infos if info.sketch is not None]
        duplicates = find_duplicates(fingerprints, sketches, executor)
    else:
        duplicates = exact_duplicates(fingerprints)
    infos = [info._replace(sketch=None) for info in infos]  # They would only take up memory.
    return Audit(subset(data, usable), usable, preprocessor, infos, remarks, duplicates)
