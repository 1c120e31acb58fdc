"""Opening one image after another, in one pass over a set."""

import threading
from typing import Any

from mahavec.io.pixels import ImageLike, is_path
from mahavec.io.raster import ImageSource
from mahavec.io.regions import Region
from mahavec.io.slides import Slide
from mahavec.preprocessing.preprocessor import Preprocessor


class SourceOpener(threading.local):
    """Each thread keeps its last slide or annotated scan, whose other parts usually come next."""

    def __init__(self, preprocessor: Preprocessor) -> None:
        self._preprocessor = preprocessor
        self._kept: dict[Any, ImageSource] = {}

    def open(self, image: ImageLike) -> ImageSource:
        self._preprocessor.check_can_read([image])
        file = image.scan if isinstance(image, Region) else image
        if is_path(file) and file in self._kept:
            source = self._kept[file]
        else:
            self._kept.clear()
            source = self._preprocessor.open(file)
            if is_path(file) and (isinstance(source, Slide) or isinstance(image, Region)):
                self._kept[file] = source
        return image.cut_from(source) if isinstance(image, Region) else source
