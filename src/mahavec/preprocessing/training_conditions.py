"""The conditions of a model's training, which new images must meet: scale, field and channels."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mahavec.core.checks import check_choice, check_count, check_number
from mahavec.io.raster import ImageSource
from mahavec.preprocessing.zoom import MOST_ZOOM, SAME_SIZE
from mahavec.runtime.text import counted, some_of

# A network scales each image to one size, so the scale holds only if the field of view does too.
# Within this ratio of their sides, two fields are alike.
_SAME_FIELD = 1.3
_OUTLIERS = 0.1  # This share of a set does not decide its scale.
# Programs give these to channels that nobody has named.
_UNNAMED = re.compile(r"((ch(annel)?|c|w)?[\W_]*\d\d?([\W_]+\d+)?|channel|unknown|none|default)?")


@dataclass(frozen=True)
class TrainingConditions:
    pixel_size: float | None = None  # In micrometres.
    # These are the pixels of the smallest and the largest training image or tile.
    areas: tuple[int, int] | None = None
    usual_area: int | None = None  # Their median.
    channel_names: tuple[str, ...] = ()
    n_signals: int | None = None  # The channels, if every image had as many, and not as colours.
    of_pictures: bool = False  # Whether every image was grey or in colour.
    object_side: int | None = None  # Of each object's window, if the training was on objects.
    stored: tuple[str, float] | None = None  # The usual type of the values, and its declared white.

    def __post_init__(self) -> None:
        check_number("pixel_size", self.pixel_size or 0)
        check_count("an object's side", self.object_side or 1)
        for area in (*(self.areas or ()), self.usual_area or 1, self.n_signals or 1):
            check_count("an area", area)
        if self.stored is not None:
            check_choice("the kind of the stored type", np.dtype(self.stored[0]).kind, "biuf")
            check_number("a white", self.stored[1], positive=True)
        if not all(isinstance(name, str) for name in self.channel_names):
            raise ValueError("The channels' names must be text.")

    def field_factor(self, area: int) -> float:
        """What the sides of a field must be multiplied by, to lie among the training's."""
        least, most = self.areas or (area, area)
        factor = math.sqrt(min(max(area, least), most) / area)
        return 1 if 1 / _SAME_FIELD <= factor <= _SAME_FIELD else factor

    def check_signals(self, source: ImageSource, image: str) -> None:
        """A network would take any number of channels, and give a wrong answer."""
        usual = "were grey or in colour" if self.of_pictures else f"had {self.n_signals}"
        if self.n_signals not in (None, source.n_channels, 1 if source.rgb else None) or (
            self.of_pictures and source.n_channels not in (1, 3)
        ):
            raise ValueError(
                f"{image} has {counted(source.n_channels, 'channel')}, and the training's images "
                f"{usual}. Give images like those. If each channel is a file, set "
                "`channel_pattern`."
            )

    def channel_order(
        self, source: ImageSource, used: Sequence[int] | None, image: str
    ) -> list[int] | None:
        """Where each of the training's channels lies in `source`. None leaves it as it is."""
        if not self.channel_names or not (names := channel_names_of(source)):
            return None
        places = {_key(name): place for place, name in enumerate(names)}
        wanted = [name for n, name in enumerate(self.channel_names) if used is None or n in used]
        if absent := [name for name in wanted if _key(name) not in places]:
            raise ValueError(
                f"{image} has no channel {some_of(absent)}: it has {some_of(names, 10)}, and the "
                f"training {some_of(self.channel_names, 10)}. If they are the same in that order, "
                "use `match_channels=False`."
            )
        order = [places.get(_key(name), 0) for name in self.channel_names]
        return None if order == list(range(len(names))) else order


def channel_names_of(source: ImageSource) -> tuple[str, ...]:
    """There are none unless each channel has a name of its own."""
    keys = set(map(_key, names := source.channel_names))
    are_names = len(keys) == len(names) == source.n_channels
    return names if are_names and not any(map(_UNNAMED.fullmatch, keys)) else ()


def usual_channels(names: Sequence[tuple[str, ...]]) -> tuple[str, ...]:
    return next((each for each, _ in Counter(filter(None, names)).most_common()), ())


def common_pixel_size(sizes: Sequence[float]) -> float:
    """A coarse one, since an enlarged image would be known by its blur."""
    common = float(np.quantile(sizes, 1 - _OUTLIERS, method="higher"))
    if max(max(sizes) / common, common / min(sizes)) > SAME_SIZE * MOST_ZOOM:
        raise ValueError(
            f"The images' pixel sizes are too far apart to share one scale: {listed(sizes)}.\n"
            "Keep those of one magnification, choose a size with `pixel_size`, or set that to 0 "
            "to take every image as it is."
        )
    return common


def common_field(sizes: Sequence[float], areas: Sequence[int]) -> tuple[int, int] | None:
    """If the magnifications show fields of different areas, the range of the smallest one's."""
    by_size = defaultdict(list)
    for size, area in zip(sizes, areas, strict=True):
        by_size[f"{size:.2g}"].append(area)
    rising = sorted(by_size.values(), key=lambda own: float(np.median(own)))
    if np.median(rising[-1]) <= _SAME_FIELD**2 * np.median(rising[0]):
        return None
    chosen = rising[int(np.searchsorted(np.cumsum([*map(len, rising)]), _OUTLIERS * len(sizes)))]
    return min(chosen), max(chosen)


def are_mixed(sizes: Sequence[float]) -> bool:
    return bool(sizes) and max(sizes) > SAME_SIZE * min(sizes)


def listed(sizes: Sequence[float]) -> str:
    """The pixel sizes, and how many images have each."""
    counts = Counter(f"{size:.3g} µm" for size in sizes)
    return some_of(f"{size} ({count})" for size, count in counts.most_common())


def _key(name: str) -> str:
    return "".join(name.casefold().split())
