"""What a model file of an earlier format lacks, worked out from what it holds."""

from typing import Any, NamedTuple

from mahavec.core.arrays import Float32Array
from mahavec.heads.novelty import Thresholds
from mahavec.heads.thresholds import FALSE_ALARMS, ConformalScores
from mahavec.io.raster import FORMAT_1, FORMAT_2
from mahavec.io.units import is_of_a_printer
from mahavec.preprocessing.preprocessor import Preprocessor
from mahavec.preprocessing.training_conditions import TrainingConditions


def preprocessor_of(description: dict[str, Any], framing: dict[str, Any]) -> Preprocessor:
    """Format 2 marks a model that came from format 1 by `format_1_channels`."""
    if (version := description["format_version"]) <= FORMAT_2:
        is_older = framing.pop("format_1_channels", None) is not None
        framing["trained_in_format"] = FORMAT_1 if is_older else version
    return Preprocessor(**framing, conditions=_conditions_of(description))


def _conditions_of(description: dict[str, Any]) -> TrainingConditions:
    """Format 1 has no areas, and format 2 no channels' names."""
    size, areas = description["pixel_size"], description.get("areas")
    if size and description["format_version"] <= FORMAT_2 and is_of_a_printer(size):
        size = None
    return TrainingConditions(
        pixel_size=size,
        areas=None if areas is None else (areas[0], areas[1]),
        usual_area=description.get("usual_area"),
        channel_names=tuple(description.get("channel_names", ())),
        n_signals=description.get("n_signals"),
        of_pictures=bool(description.get("of_pictures")),
        object_side=description.get("object_side"),
        stored=(stored[0], stored[1]) if (stored := description.get("stored")) else None,
    )


def usual_pixel_levels(images: ConformalScores) -> tuple[float, float, float]:
    """Format 2 has no held-out pixels. A novelty of 1 is about that of the highest hundredth."""
    return 0.5, 0.9, images.threshold(FALSE_ALARMS)


class NearestSignature(NamedTuple):
    """The flag of format 1, which compares a signature with the nearest in training."""

    signatures: Float32Array
    least_product: float

    def score(self, vector: Float32Array, signature: Float32Array) -> float:
        return 1 - float((signature @ self.signatures.T).max())

    def thresholds(self, rate: float) -> Thresholds:
        if rate != FALSE_ALARMS:
            raise ValueError(
                "This model is from an earlier version, whose flag cannot be moved. "
                "Leave out `false_alarms`, or train the model again."
            )
        return Thresholds(*[1 - self.least_product] * 3)

    def shortfall(self, rate: float) -> list[str]:
        self.thresholds(rate)
        return []
