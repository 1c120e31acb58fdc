"""A first reading of every image, before the long work: whether it is sound, and what it holds."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mahavec.core.arrays import Array, Map
from mahavec.datasets.origins import path_of
from mahavec.io.acquisition import acquisition_of
from mahavec.io.levels import Level, learn_whites
from mahavec.io.objects import FieldObject
from mahavec.io.pixels import ImageLike, fingerprint, has_name, name_of
from mahavec.io.raster import Box, ImageSource
from mahavec.io.regions import Region
from mahavec.preprocessing import training_conditions
from mahavec.preprocessing.looks import Looks, looks_of
from mahavec.preprocessing.masks import masks_among
from mahavec.preprocessing.opener import SourceOpener
from mahavec.preprocessing.preprocessor import Contrast, Preprocessor
from mahavec.preprocessing.requests import Request, image_tasks, requests_for
from mahavec.preprocessing.sketches import sketch_of
from mahavec.preprocessing.stamps import NO_EDGES, edges_of
from mahavec.preprocessing.tiles import IMAGE_ERRORS, ImageChangedError, NoForegroundError
from mahavec.preprocessing.zoom import zoomed
from mahavec.runtime.cache import cache_key
from mahavec.runtime.cluster import Task
from mahavec.runtime.diagnostics import Code, Diagnostic, Remarks, summarised
from mahavec.runtime.executor import Executor
from mahavec.runtime.text import counted, first_lines, some_of


class ImageInfo(NamedTuple):
    fingerprint: str = ""
    shape: tuple[int, ...] = ()
    pixel_size: float | None = None
    boxes: Sequence[Box] = ()  # There are none if it is broken, a mask, or has no foreground.
    error: Exception | None = None
    checksum: int | None = None
    contrast: Contrast | None = None
    remarks: Remarks = ()
    sketch: Array | None = None
    channel_names: tuple[str, ...] = ()
    is_rgb: bool = False
    dtype: str = ""
    depth: str = ""
    acquisition: Mapping[str, str] = {}
    edges: bytes = b""
    looks: Looks = ()

    @property
    def level(self) -> Level | None:
        return self.contrast.level if self.contrast else None

    @property
    def content(self) -> str:
        """A digest of all that a result can depend on. A mask file shows in the boxes."""
        return cache_key(self.fingerprint, self.level, self.boxes, self.pixel_size, self.checksum)


@dataclass
class _Inspection:
    """Work for an executor, which yields an `ImageInfo` for each request."""

    preprocessor: Preprocessor
    sketching: bool

    def prepare(self, executor: Executor) -> None:
        self._opener = SourceOpener(self.preprocessor)

    def run(self, items: Sequence[Request], thread_map: Map) -> Iterator[ImageInfo]:
        one_scan_at_a_time = self.preprocessor.tile is not None
        return (map if one_scan_at_a_time else thread_map)(self._inspect, items)

    def tasks(self, items: Sequence[Request], n_threads: int) -> Iterator[Task]:
        return image_tasks(items, self.preprocessor, n_threads)

    def _inspect(self, request: Request) -> ImageInfo:
        try:
            return self._info(request.image, self._opener.open(request.image))
        except IMAGE_ERRORS as error:
            return ImageInfo(error=error.with_traceback(None))

    def _info(self, image: ImageLike, source: ImageSource) -> ImageInfo:
        boxes, on_mask = self.preprocessor.boxes_and_remarks(image, source)
        is_object = isinstance(image, FieldObject)  # Its window shows no stamp of the field's.
        return ImageInfo(
            fingerprint=fingerprint(source),
            shape=source.shape,
            pixel_size=source.pixel_size,
            boxes=boxes,
            checksum=source.checksum(),
            contrast=self.preprocessor.contrast_of(source),
            remarks=self.preprocessor.remarks_on_file(source) + on_mask,
            sketch=sketch_of(source, self.preprocessor.channels) if self.sketching else None,
            channel_names=training_conditions.channel_names_of(source),
            is_rgb=source.rgb,
            dtype=source.dtype.name,
            depth=f"{source.dtype}, {counted(source.n_channels, 'channel')}",
            acquisition=acquisition_of(path) if (path := path_of(image)) else {},
            edges=NO_EDGES if is_object else edges_of(source, self.preprocessor.channels),
            looks=looks_of(source, self.preprocessor.channels),
        )


def inspect_images(
    images: Sequence[ImageLike], preprocessor: Preprocessor, executor: Executor, sketching: bool
) -> list[ImageInfo]:
    masks, infos = masks_among(images, preprocessor.mask), [ImageInfo()] * len(images)
    requests = [request for request in requests_for(images) if not masks[request.number]]
    with executor.map(_Inspection(preprocessor, sketching), requests) as found:
        tracked = executor.tracked(found, "Reading images", len(requests))
        for info, request in zip(tracked, requests, strict=True):
            infos[request.number] = info
    return infos


Inspect = Callable[[Sequence[ImageLike], Preprocessor, Executor, bool], list[ImageInfo]]


def inspect_for_training(
    images: Sequence[ImageLike],
    preprocessor: Preprocessor,
    executor: Executor,
    sketching: bool,
    inspect: Inspect = inspect_images,
) -> tuple[Preprocessor, list[ImageInfo]]:
    """Also bring the images to one scale and one order of channels. That may take two readings."""
    preprocessor = preprocessor.for_objects(images)
    infos, side = (
        inspect(images, preprocessor, executor, sketching),
        preprocessor.conditions.object_side,
    )
    names = [info.channel_names for info in infos if preprocessor.match_channels]
    learned = training_conditions.TrainingConditions(
        channel_names=training_conditions.usual_channels(names)
    )
    is_mixed = len(set(filter(None, names))) > 1
    scaled = [(info, info.pixel_size) for info in infos if info.pixel_size and info.boxes]
    if preprocessor.pixel_size != 0 and training_conditions.are_mixed(
        sizes := [size for _, size in scaled]
    ):
        scale = preprocessor.pixel_size or training_conditions.common_pixel_size(sizes)
        areas = [math.prod(zoomed(info.boxes[0], scale / size)) for info, size in scaled]
        is_framed = preprocessor.tile or side
        field = None if is_framed else training_conditions.common_field(sizes, areas)
        learned = replace(learned, pixel_size=scale, areas=field)
        is_mixed |= bool(field) or not preprocessor.pixel_size
    preprocessor = replace(preprocessor, conditions=replace(learned, object_side=side))
    if side and any(preprocessor.zoom(size) != 1 for _, size in scaled):
        preprocessor, is_mixed = (
            preprocessor.for_objects(images, [i.pixel_size for i in infos]),
            True,
        )
    if is_mixed:
        infos = inspect(images, preprocessor, executor, sketching)
    signals = {None if info.is_rgb else (*info.shape, None)[2] for info in infos if info.shape}
    of_pictures = signals == {None}
    n_signals = signals.pop() if len(signals) == 1 else None
    if side and all(len(info.shape) < 3 for info in infos):  # A field's other files may join it.
        n_signals = 1
    types = Counter((i.dtype, float(i.contrast.declared)) for i in infos if i.contrast)
    stored = next((each for each, _ in types.most_common()), None)
    conditions = replace(
        preprocessor.conditions, n_signals=n_signals, of_pictures=of_pictures, stored=stored
    )
    return replace(preprocessor, conditions=conditions), infos


def requests_as_seen(images: Sequence[ImageLike], infos: Sequence[ImageInfo]) -> list[Request]:
    """Request the very tiles that were inspected. An image that has changed since is an error."""
    return [
        Request(number, image, list(enumerate(info.boxes)), info.checksum)
        for number, (image, info) in enumerate(zip(images, infos, strict=True))
    ]


def refusal(error: Exception, image: ImageLike, index: int) -> Exception:
    """What to raise for one image's error."""
    text = explained(error, image, index)
    if isinstance(error, NoForegroundError):
        text += ". Leave it out; `assess` and `mahavec predict` mark such a scan and go on."
    return (type(error) if isinstance(error, OSError | ImageChangedError) else ValueError)(text)


def explained(error: Exception, image: ImageLike, index: int) -> str:
    """The error's text, with the image's name if it lacks that."""
    text, name = str(error), name_of(image, index)
    name = str(image.scan) if isinstance(image, FieldObject) and str(image.scan) in text else name
    return text if has_name(image) and name in text else f"{name}: {text}"


def refuse_broken(images: Sequence[ImageLike], infos: Sequence[ImageInfo]) -> None:
    if broken := _complaints(images, infos):
        missing = all(isinstance(info.error, FileNotFoundError | None) for info in infos)
        lines = [
            f"{len(broken):,} of {counted(len(images), 'image')} cannot be used:",
            *first_lines(list(dict.fromkeys(broken))),
            "To go on without them, set `skip_broken`.",
        ]
        raise (FileNotFoundError if missing else ValueError)("\n".join(lines))


def lost_classes(labels: Array, infos: Sequence[ImageInfo]) -> Array:
    """The classes with no image to use. A folder that held only masks was never a class."""
    tried = labels[[bool(info.shape or info.error) for info in infos]]
    return np.setdiff1d(tried, labels[[bool(info.boxes) for info in infos]])


def _complaints(images: Sequence[ImageLike], infos: Sequence[ImageInfo]) -> list[str]:
    errors = [(index, info.error) for index, info in enumerate(infos) if info.error]
    return [explained(error, images[index], index).replace("\n", " ") for index, error in errors]


def remarks(
    images: Sequence[ImageLike], infos: Sequence[ImageInfo], preprocessor: Preprocessor
) -> list[str]:
    """What is left out, what was assumed, and what would make the images hard to compare."""
    named = [(name_of(images[index], index), info) for index, info in enumerate(infos)]
    found = []
    if broken := _complaints(images, infos):
        found.append(
            "\n".join([f"{counted(len(broken), 'broken image')} left out:", *first_lines(broken)])
        )
    tileless = [n for n, info in enumerate(infos) if info.shape and not info.boxes]
    if empty := [named[n][0] for n in tileless if not isinstance(images[n], Region)]:
        found.append(
            f"{counted(len(empty), 'scan')} with no foreground left out: {some_of(empty, 20)}."
        )
    if narrow := [f"({named[n][0]})" for n in tileless if isinstance(images[n], Region)]:
        found.append(
            f"{counted(len(narrow), 'region')} left out, with no room for a tile of "
            f"{preprocessor.tile} pixels{' on foreground' if preprocessor.mask else ''}: "
            f"{some_of(narrow)}. Draw them larger, or lower `tile`. For strokes, use `pixels`."
        )
    if not preprocessor.whites:
        preprocessor = replace(preprocessor, whites=learn_whites(info.level for info in infos))
    found += summarised((name, info.remarks) for name, info in named)
    found += summarised(
        (name, preprocessor.remarks_on_levels(info.contrast))
        for name, info in named
        if info.boxes and info.contrast
    )
    return found + _remarks_on_scale(named, preprocessor)


def _remarks_on_scale(named: Sequence[tuple[str, ImageInfo]], reading: Preprocessor) -> list[str]:
    sizes = [info.pixel_size for _, info in named if info.pixel_size and info.boxes]
    if reading.pixel_size is not None or all(reading.zoom(size) == 1 for size in sizes):
        return []
    remark = Diagnostic(Code.NO_PIXEL_SIZE)
    unscaled = ((name, [remark]) for name, i in named if i.boxes and not i.pixel_size)
    return [
        f"The images record pixels of {training_conditions.listed(sizes)}, and were brought to "
        f"{reading.scale:.3g} µm. `pixel_size` sets another size, and 0 takes them as they are.",
        *summarised(unscaled),
    ]
