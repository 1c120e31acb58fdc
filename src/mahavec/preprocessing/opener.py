"""Opening one image after another, in one pass over a set."""

import threading
from functools import lru_cache

from mahavec.io.objects import FieldObject
from mahavec.io.pixels import ImageLike, is_path
from mahavec.io.raster import ImageSource
from mahavec.io.regions import Region
from mahavec.io.slides import Slide
from mahavec.preprocessing.preprocessor import Preprocessor, cutout_of

_KEPT_FIELDS = 4


class SourceOpener:
    """A scan's or a field's other parts usually come next, so the last are kept open."""

    def __init__(self, preprocessor: Preprocessor) -> None:
        self._preprocessor = preprocessor
        self._own = threading.local()  # Each thread has its last slide or annotated scan.
        self._field, self._lock = lru_cache(_KEPT_FIELDS)(preprocessor.open), threading.Lock()

    def open(self, image: ImageLike) -> ImageSource:
        self._preprocessor.check_can_read([image])
        if isinstance(image, FieldObject):
            with self._lock:  # The threads work on one field, and it is decoded once.
                field = self._field(image.scan)
            return self._preprocessor.window_of(image, field)
        file, kept = image.scan if isinstance(image, Region) else image, vars(self._own)
        if is_path(file) and str(file) in kept:
            source: ImageSource = kept[str(file)]
        else:
            kept.clear()
            source = self._preprocessor.open(file)
            if is_path(file) and (isinstance(source, Slide) or isinstance(image, Region)):
                kept[str(file)] = source
        return cutout_of(image, source) if isinstance(image, Region) else source
