"""What the page may ask to change in a painting. Classes are named by their ids."""

from typing import Annotated, Literal

import shapely
from pydantic import BaseModel, Field

from mahavec.heads.pixels import MOST_CLASSES
from mahavec.labelling.facts import Facts
from mahavec.labelling.jobs import OutdatedError
from mahavec.labelling.listing import key_of
from mahavec.mapping.checked_points import OUTSIDE
from mahavec.painting.painting import STROKE, Painting, Stroke, point_key
from mahavec.painting.random_points import Question, next_question
from mahavec.painting.session import Outcome, PaintSession
from mahavec.web.actions import ClassNaming, ClassRemoval, Restoring, Reverting

Coordinate = Annotated[float, Field(ge=-1e7, le=1e7)]


def name_with(session: PaintSession, key: str) -> str:
    for name in session.images:
        if key_of(name) == key:
            return name
    raise OutdatedError("There is no such image.")


def question_of(session: PaintSession) -> Question | None:
    return next_question(session.shapes, session.files.painting.points, session.pixel_areas)


class Paint(BaseModel):
    do: Literal["paint"]
    image: str
    label: str  # It is empty for the eraser.
    path: list[tuple[Coordinate, Coordinate]] = Field(min_length=1, max_length=20_000)
    radius: float = Field(ge=0.5, le=1e5)

    def apply(self, session: PaintSession) -> Outcome:
        painting, name = session.files.painting, name_with(session, self.image)
        if name in session.resized:
            raise OutdatedError(session.resized[name])
        verb = f"painted {painting.classes.class_with(self.label)}" if self.label else "erased"
        line = shapely.linestrings([self.path[0], *self.path]).simplify(min(self.radius / 8, 1))
        stroke = Stroke(self.label, shapely.to_wkt(line, rounding_precision=1), self.radius)
        after = painting.with_strokes(name, [stroke], session.files.next_number)
        is_idle = not self.label and after.outlines[name] == painting.outlines.get(name, ())
        return Outcome(painting if is_idle else after, f"{verb} on {name}")


class Answer(BaseModel):
    do: Literal["answer"]
    image: str
    x: int
    y: int
    label: str

    def apply(self, session: PaintSession) -> Outcome:
        painting, asked = (
            session.files.painting,
            Question(name_with(session, self.image), self.x, self.y),
        )
        if asked != question_of(session):
            raise OutdatedError("Another tab has answered that point. The page shows the next.")
        name = self.label if self.label == OUTSIDE else painting.classes.class_with(self.label)
        description = f"gave a point of {asked.image} to {name}"
        return Outcome(painting.with_facts({point_key(*asked): (self.label,)}), description)


class NameClass(ClassNaming):
    def apply(self, session: PaintSession) -> Outcome:
        painting = session.files.painting
        labels, description = self.applied_to(painting.classes)
        if len(labels.classes) > MOST_CLASSES or OUTSIDE in labels.classes:
            raise ValueError(f"There can be {MOST_CLASSES} classes, and none called {OUTSIDE}.")
        return Outcome(painting.with_classes(labels), description)


class RemoveClass(ClassRemoval):
    def apply(self, session: PaintSession) -> Outcome:
        painting = session.files.painting
        own = painting.of_class(name := painting.classes.class_with(self.id))
        labels, description = self.applied_to(
            painting.classes, count_strokes(painting, name), "stroke"
        )
        moved = {key: self.into and (self.into, *value[1:]) for key, value in own.items()}
        return Outcome(painting.with_facts(moved).with_classes(labels), description)


def count_strokes(painting: Painting, name: str) -> int:
    return sum(key.kind == STROKE for key in painting.of_class(name))


class Revert(Reverting):
    def apply(self, session: PaintSession) -> Outcome:
        facts, description, n_spared = self.applied_to(session.files.history)
        return Outcome(_with_just(facts, session), description, n_spared, self.step)


class Restore(Restoring):
    def apply(self, session: PaintSession) -> Outcome:
        facts, description = self.applied_to(session.files.history)
        return Outcome(_with_just(facts, session), description)


def _with_just(facts: Facts, session: PaintSession) -> Painting:
    painting = Painting({}, session.files.history.all_classes).with_facts(facts)
    return painting.with_classes(painting.classes)


class Act(BaseModel):
    request: str = Field("", max_length=64)
    action: Annotated[
        Paint | Answer | NameClass | RemoveClass | Revert | Restore, Field(discriminator="do")
    ]
