"""Limits on what a file may claim, checked before memory is taken for it."""

import math
import os
from typing import NamedTuple


def number_from_environment(variable: str, default: float) -> float:
    text = os.environ.get(variable) or str(default)
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not number >= 0:
        raise ValueError(f"{variable} must be a number, such as {default:g}; got {text!r}.")
    return number


class LimitError(ValueError):
    """A file claims more than a limit allows."""


class Limit(NamedTuple):
    variable: str
    default: int
    unit: str
    remedy: str = "If the file is sound and the memory suffices"

    @property
    def value(self) -> float:
        return number_from_environment(self.variable, self.default)

    def check(self, amount: int, subject: object = "it") -> None:
        if amount > (limit := self.value):
            raise LimitError(
                f"{subject} claims {amount:,} {self.unit}, and the limit is {limit:,.0f}.\n"
                f"{self.remedy}, raise {self.variable}."
            )


PIXELS = Limit("MAHAVEC_MAX_PIXELS", 500_000_000, "pixels")
SLIDE_PIXELS = Limit("MAHAVEC_MAX_SLIDE_PIXELS", 40_000_000_000, "pixels")
PAGES = Limit("MAHAVEC_MAX_PAGES", 20_000, "pages")
CHANNELS = Limit("MAHAVEC_MAX_CHANNELS", 2_048, "channels")
SMALL_CHUNKS = Limit(
    "MAHAVEC_MAX_SMALL_CHUNKS",
    50_000,
    "chunks of under 1,024 values",
    "Save it in chunks of 256×256 or more. To wait for it as it is",
)
SPARSITY = Limit(
    "MAHAVEC_MAX_SPARSITY",
    1_000,
    "pixels for each one that it stores",
    "Copy it again, or export the part that was scanned. If it is meant to be so empty",
)
TILES = Limit(
    "MAHAVEC_MAX_TILES", 5_000_000, "tiles", "Raise `tile`, or lower `overlap`. To wait for so many"
)
REGIONS = Limit("MAHAVEC_MAX_REGIONS", 100_000, "regions", "Keep the largest. To read them all")
OBJECTS = Limit("MAHAVEC_MAX_OBJECTS", 1_000_000, "objects", "Split the field. To read them all")
OBJECT_SIDE = Limit(
    "MAHAVEC_MAX_OBJECT_SIDE", 4_000, "pixels along one object", "Remove that one. To keep it"
)
VERTICES = Limit(
    "MAHAVEC_MAX_VERTICES", 5_000_000, "vertices", "Simplify the outlines. To read them as they are"
)
CROSSINGS = Limit(
    "MAHAVEC_MAX_CROSSINGS",
    1_000,
    "places where an outline crosses itself",
    "Draw that outline again. To read it as it is",
)
NESTING = Limit("MAHAVEC_MAX_NESTING", 100, "levels of nesting")
ROWS = Limit("MAHAVEC_MAX_ROWS", 2_000_000, "rows")
TABLE_BYTES = Limit("MAHAVEC_MAX_TABLE_BYTES", 500_000_000, "bytes")
REQUEST_BYTES = Limit("MAHAVEC_MAX_REQUEST_BYTES", 64_000_000, "bytes")
MODEL_BYTES = Limit("MAHAVEC_MAX_MODEL_BYTES", 8_000_000_000, "bytes")
