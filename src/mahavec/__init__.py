"""Image classifiers from small labelled sets.

Names are imported on first use, so that `import mahavec` and `mahavec --help` are instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from mahavec._version import __version__

if TYPE_CHECKING:
    from mahavec.classify.classifier import ImageClassifier
    from mahavec.classify.model_file import load, save
    from mahavec.encoders.bag_of_words import BagOfWords
    from mahavec.encoders.fisher import FisherVector
    from mahavec.encoders.llc import LLC
    from mahavec.encoders.super_vector import SuperVector
    from mahavec.encoders.vlad import VLAD
    from mahavec.evaluation.comparing import evaluate
    from mahavec.evaluation.scoring import score
    from mahavec.exceptions import MahavecWarning
    from mahavec.features.color import LocalColor
    from mahavec.features.deep import DeepFeatures
    from mahavec.features.descriptors import Descriptors
    from mahavec.features.patches import LocalPatch
    from mahavec.features.sift import DenseSIFT
    from mahavec.images.dataset import Dataset, load_images
    from mahavec.images.decoding import read_image
    from mahavec.report.page import write_report
    from mahavec.runtime.cache import clear_cache

_HOMES = {
    "BagOfWords": "encoders.bag_of_words",
    "Dataset": "images.dataset",
    "DeepFeatures": "features.deep",
    "DenseSIFT": "features.sift",
    "Descriptors": "features.descriptors",
    "FisherVector": "encoders.fisher",
    "ImageClassifier": "classify.classifier",
    "LLC": "encoders.llc",
    "LocalColor": "features.color",
    "LocalPatch": "features.patches",
    "MahavecWarning": "exceptions",
    "SuperVector": "encoders.super_vector",
    "VLAD": "encoders.vlad",
    "clear_cache": "runtime.cache",
    "evaluate": "evaluation.comparing",
    "load": "classify.model_file",
    "load_images": "images.dataset",
    "read_image": "images.decoding",
    "save": "classify.model_file",
    "score": "evaluation.scoring",
    "write_report": "report.page",
}

__all__ = [
    "LLC",
    "VLAD",
    "BagOfWords",
    "Dataset",
    "DeepFeatures",
    "DenseSIFT",
    "Descriptors",
    "FisherVector",
    "ImageClassifier",
    "LocalColor",
    "LocalPatch",
    "MahavecWarning",
    "SuperVector",
    "__version__",
    "clear_cache",
    "evaluate",
    "load",
    "load_images",
    "read_image",
    "save",
    "score",
    "write_report",
]


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'mahavec' has no attribute {name!r}")
    return getattr(import_module(f"mahavec.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
