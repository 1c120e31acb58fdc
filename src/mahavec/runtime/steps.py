"""Steps take a batch of values and return a value for each. They know nothing of their caller."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from mahavec.runtime.devices import on_shared_device
from mahavec.runtime.executor import Executor


class Step(ABC):
    """It can be pickled until it is prepared, and threads may share it afterwards."""

    batch_size = 1  # The batch that suits it.
    on_device = False
    takes_pixels = False  # After the extractors, it then gets pairs of the sets and the pixels.

    def prepare(self, executor: Executor) -> None:  # noqa: B027 - most steps have nothing to load.
        """Load what cannot be pickled. It is called once, where the step will run."""

    def working_bytes(self, area: float) -> float:
        """About how much memory a thread needs for images of so many pixels."""
        return 0

    @abstractmethod
    def apply(self, values: Sequence[Any], numbers: Sequence[int]) -> Sequence[Any]:
        """`numbers` says which rows the values are, for a step that treats each in its own way."""


@dataclass
class Each(Step):
    """A function of one value."""

    function: Callable[[Any], Any]

    def apply(self, values: Sequence[Any], numbers: Sequence[int]) -> Sequence[Any]:
        return list(map(self.function, values))


class Composite(Step):
    """A step that is made of others."""

    def __init__(self, *steps: Step) -> None:
        self.steps = steps
        self.batch_size = max((step.batch_size for step in steps), default=1)
        self.on_device = any(step.on_device for step in steps)

    def prepare(self, executor: Executor) -> None:
        for step in self.steps:
            step.prepare(executor)

    def working_bytes(self, area: float) -> float:
        return sum(step.working_bytes(area) for step in self.steps)


class SideBySide(Composite):
    """Several steps on the same values. Each result is a tuple, with an item from each step."""

    def apply(self, values: Sequence[Any], numbers: Sequence[int]) -> Sequence[Any]:
        results = [step.apply(values, numbers) for step in self.steps]
        return [tuple(each[place] for each in results) for place in range(len(values))]


class Chain(Composite):
    """Steps in turn, each on the results of the one before."""

    def apply(self, values: Sequence[Any], numbers: Sequence[int]) -> Sequence[Any]:
        for step in self.steps:
            values = step.apply(values, numbers)
        return values


def run_step(step: Step, values: Sequence[Any], numbers: Sequence[int]) -> Sequence[Any]:
    """Apply a prepared step. Threads take turns at a device, and halve too large a batch."""
    if not step.on_device:
        return step.apply(values, numbers)

    def apply(places: Sequence[int]) -> Sequence[Any]:
        return step.apply([values[n] for n in places], [numbers[n] for n in places])

    return on_shared_device(apply, range(len(values)))
