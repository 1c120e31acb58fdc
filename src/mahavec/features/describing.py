"""The step from pixels to descriptors, for any mix of extractors."""

from collections.abc import Sequence

from sklearn.base import clone

from mahavec.core.arrays import Float32Array
from mahavec.features.deep_features import DeepFeatures, shares_passes
from mahavec.features.descriptors import Descriptors
from mahavec.features.extractor import DescribeWith, Extractor
from mahavec.features.network_passes import NetworkPasses, pin
from mahavec.runtime.steps import SideBySide, Step


class Describe(SideBySide):
    """Pixels to a list with a set for each extractor. One that is listed again runs once."""

    def __init__(self, extractors: Sequence[Extractor]) -> None:
        distinct = list({id(extractor): extractor for extractor in extractors}.values())
        networks = [each for each in distinct if shares_passes(each)]
        others = [each for each in distinct if not shares_passes(each)]
        steps: list[Step] = [DescribeWith(each) for each in others]
        if networks:
            steps.append(NetworkPasses(networks))
        super().__init__(*steps)
        order = [id(extractor) for extractor in (*others, *networks)]
        self._places = [order.index(id(extractor)) for extractor in extractors]

    def apply(
        self, values: Sequence[Float32Array], numbers: Sequence[int]
    ) -> list[list[Descriptors]]:
        by_step = super().apply(values, numbers)
        by_extractor = ([found for sets in each for found in sets] for each in by_step)
        return [[sets[place] for place in self._places] for sets in by_extractor]


def pinned(extractor: Extractor) -> Extractor:
    """A checked copy that will give the same descriptors for good, or else refuse."""
    extractor.check_settings()
    return pin(extractor) if isinstance(extractor, DeepFeatures) else clone(extractor)
