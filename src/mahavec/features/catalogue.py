"""The built-in extractors. Model files and reports know them from here."""

from collections.abc import Sequence
from typing import NamedTuple

from mahavec import references
from mahavec.features.deep_features import DeepFeatures
from mahavec.features.dense_sift import DenseSIFT
from mahavec.features.local_color import LocalColor
from mahavec.features.local_patch import LocalPatch


class GridDescriptor(NamedTuple):
    caption: str
    in_words: str  # For a paper. The braces take "Root", if that is set.
    sources: Sequence[references.Reference] = ()
    sees_contrast: bool = True  # Otherwise its patches are shown in grey, at equal contrast.


ON_A_GRID: dict[type, GridDescriptor] = {
    DenseSIFT: GridDescriptor("edges (SIFT)", "dense {}SIFT", [references.SIFT], False),
    LocalColor: GridDescriptor("colours", "local colour statistics"),
    LocalPatch: GridDescriptor("small patches", "small image patches"),
}
EXTRACTORS: tuple[type, ...] = (DeepFeatures, *ON_A_GRID)
