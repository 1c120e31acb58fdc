"""What a model file of an earlier format lacks, worked out from what it holds."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mahavec.core import color, patches
from mahavec.embedding.branches import Branch
from mahavec.features.local_color import LocalColor
from mahavec.features.local_patch import LocalPatch
from mahavec.models.trained import Trained
from mahavec.preprocessing.terms import Terms

# Formats 1 and 2 took these resolutions for a pixel size, in micrometres.
_OF_PRINTERS = 25_400 / np.array([120, 144, 150, 180, 200, 220, 240, 300, 350, 400, 600, 720, 1200])


def terms_of(description: dict[str, Any]) -> Terms:
    """Format 1 has no areas, and format 2 no channels' names."""
    size, areas = description["pixel_size"], description.get("areas")
    if size and description["format_version"] < 3 and np.isclose(size, _OF_PRINTERS, 5e-4).any():
        size = None
    return Terms(
        pixel_size=size,
        areas=None if areas is None else (areas[0], areas[1]),
        usual_area=description.get("usual_area"),
        channel_names=tuple(description.get("channel_names", ())),
    )


def from_format_1(trained: Trained) -> Trained:
    """It was trained before files were read as they are now: see `io.legacy`."""
    chosen = trained.preprocessor.channels is not None  # The codebooks then show only how many.
    channels = () if chosen else _channels_in_training(trained.branches)
    return replace(trained, preprocessor=replace(trained.preprocessor, format_1_channels=channels))


def _channels_in_training(branches: Sequence[Branch]) -> tuple[int, ...]:
    """The numbers that the images may have had, as far as the codebooks tell; else none."""
    for extractor, encoder, _ in branches:
        if not isinstance(extractor, LocalColor | LocalPatch):
            continue
        is_patch, center = isinstance(extractor, LocalPatch), encoder.codebook_.center
        center = center[:-2] if extractor.position else center
        count = len(center) // (patches if is_patch else color).NUMBERS_PER_CHANNEL
        if count != 3:
            return (count,)
        # Grey is described as three equal channels. A patch ends with each channel's mean.
        grey = is_patch and encoder.codebook is None and np.ptp(center[-3:]) == 0
        return (1,) if grey else (1, 3)
    return ()
