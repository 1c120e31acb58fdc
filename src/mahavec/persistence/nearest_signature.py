"""The flag of the models of format 1, which compares a signature with the nearest in training."""

from typing import NamedTuple

from mahavec.core.arrays import Float32Array
from mahavec.heads.novelty import Thresholds
from mahavec.heads.thresholds import FALSE_ALARMS


class NearestSignature(NamedTuple):
    signatures: Float32Array
    least_product: float

    def score(self, vector: Float32Array, signature: Float32Array) -> float:
        return 1 - float((signature @ self.signatures.T).max())

    def thresholds(self, rate: float) -> Thresholds:
        if rate != FALSE_ALARMS:
            raise ValueError(
                "this model is from an earlier version, whose flag cannot be moved. "
                "Leave out `false_alarms`, or train the model again."
            )
        return Thresholds(*[1 - self.least_product] * 3)

    def shortfall(self, rate: float) -> list[str]:
        self.thresholds(rate)
        return []
