"""What has been painted and checked at one moment, as the facts of a history."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import shapely

from mahavec.datasets.drawings import Outline
from mahavec.labelling.facts import CLASS, FactChange, Facts, Key
from mahavec.labelling.labels import Identity, Labels, in_slots
from mahavec.mapping.checked_points import OUTSIDE, Point

STROKE = "stroke"  # Of an image, under its own number.
POINT = "point"  # Of an image, under "x,y": the class's id, or `OUTSIDE`.
_GRID = 0.1  # Outlines are rounded to so much of a pixel.


class Stroke(NamedTuple):
    class_id: str  # It is empty for the eraser.
    shape: str  # Well-known text: the brush's path, or an area.
    radius: float  # By so much the shape is widened.


@dataclass(frozen=True, eq=False)
class Painting:
    facts: Facts
    all_classes: Mapping[str, tuple[str, int]]  # Also those that are gone, by id.

    @cached_property
    def classes(self) -> Labels:
        """A class that is gone comes back with its strokes, and joins any of its name."""
        own = {key.subject: value for key, value in self.facts.items() if key.kind == CLASS}
        used = (value[0] for key, value in self.facts.items() if key.kind != CLASS)
        own |= {id: self.all_classes[id] for id in used if id not in (*own, "", OUTSIDE)}
        by_name = {name: Identity(id, slot) for id, (name, slot) in reversed(own.items())}
        return Labels(classes=in_slots(reversed(by_name.items())))

    def name_of(self, id: str) -> str:
        return (
            id
            if id in ("", OUTSIDE)
            else (self.facts.get(Key(CLASS, id)) or self.all_classes[id])[0]
        )

    def of_kind(self, kind: str, image: str | None = None) -> Facts:
        return {
            k: v for k, v in self.facts.items() if k.kind == kind and image in (None, k.subject)
        }

    def of_class(self, name: str) -> Facts:
        """Its strokes and its points."""
        return {
            k: v for k, v in self.facts.items() if k.kind != CLASS and self.name_of(v[0]) == name
        }

    @cached_property
    def outlines(self) -> dict[str, tuple[Outline, ...]]:
        """By image, what shows of the strokes. A later one covers or erases an earlier."""
        by_image = defaultdict(list)
        for key, value in sorted(
            self.of_kind(STROKE).items(), key=lambda item: int(item[0].heading)
        ):
            by_image[key.subject].append(Stroke(self.name_of(value[0]), *value[1:]))
        return {image: _visible(tuple(own)) for image, own in by_image.items()}

    @cached_property
    def points(self) -> dict[str, list[Point]]:
        by_image = defaultdict(list)
        for key, (id,) in self.of_kind(POINT).items():
            x, y = map(int, key.heading.split(","))
            by_image[key.subject].append(Point(x, y, self.name_of(id)))
        return {image: sorted(own) for image, own in sorted(by_image.items())}

    def with_facts(self, changed: Mapping[Key, Any]) -> "Painting":
        """None removes a fact."""
        facts = {
            key: value for key, value in {**self.facts, **changed}.items() if value is not None
        }
        return Painting(facts, self.all_classes)

    def with_classes(self, labels: Labels) -> "Painting":
        own = {Key(CLASS, id): (name, slot) for name, (id, slot) in labels.classes.items()}
        return self.with_facts(dict.fromkeys(self.of_kind(CLASS)) | own)

    def with_strokes(self, image: str, strokes: Sequence[Stroke], first: int) -> "Painting":
        """Their numbers, from `first` on, must be higher than any that the image has had."""
        return self.with_facts(
            {Key(STROKE, image, str(n)): s for n, s in enumerate(strokes, first)}
        )

    def with_names(self, names: Sequence[str]) -> "Painting":
        """With a class for each of these that has none."""
        new = [
            (name, Identity.new())
            for name in dict.fromkeys(names)
            if name not in (*self.classes.classes, OUTSIDE)
        ]
        return self.with_classes(Labels(classes=in_slots([*self.classes.classes.items(), *new])))

    def changes_to(self, other: "Painting") -> list[FactChange]:
        found = (
            FactChange(k, self.facts.get(k), other.facts.get(k)) for k in self.facts | other.facts
        )
        return [change for change in found if change.before != change.after]


def point_key(image: str, x: int, y: int) -> Key:
    return Key(POINT, image, f"{x},{y}")


@lru_cache(256)
def _visible(strokes: tuple[Stroke, ...]) -> tuple[Outline, ...]:
    """Here a stroke has its class's name."""
    areas = list(map(_area, strokes))
    earlier, later = shapely.STRtree(areas).query(areas)
    return tuple(
        Outline(stroke.class_id, part)
        for number, stroke in enumerate(strokes)
        if stroke.class_id
        for part in _uncovered(
            stroke, tuple(strokes[n] for n in later[(earlier == number) & (later > number)])
        )
    )


@lru_cache(8192)
def _area(stroke: Stroke) -> Any:
    shape = shapely.from_wkt(stroke.shape)
    return (
        shapely.set_precision(shape.buffer(stroke.radius, quad_segs=4), _GRID)
        if stroke.radius
        else shape
    )


@lru_cache(8192)
def _uncovered(stroke: Stroke, later: tuple[Stroke, ...]) -> list[Any]:
    rest = _area(stroke)
    if later:
        rest = shapely.difference(rest, shapely.union_all(list(map(_area, later))), grid_size=_GRID)
    return [part for part in shapely.get_parts(rest) if part.area >= 0.5]
