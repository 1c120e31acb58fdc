"""The detector's named methods. Each branch learns words under the global metric."""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import replace

from mahavec.embedding.branches import Branch
from mahavec.embedding.recipes import RecipeContext, count_stages, grid_of
from mahavec.encoders.bag_of_words import BagOfWords
from mahavec.features.backbones.loading import quickest_precision
from mahavec.features.backbones.official import DEFAULT_BACKBONE
from mahavec.features.deep_features import DeepFeatures
from mahavec.features.dense_sift import DenseSIFT
from mahavec.features.describing import pinned
from mahavec.features.extractor import Extractor
from mahavec.features.local_color import LocalColor
from mahavec.features.local_patch import LocalPatch
from mahavec.runtime.devices import CPU

SIZE = 448  # Defects are small, so the network sees twice the side that a classifier gives it.
_LEAST_SIZE, _OF_OBJECTS = 56, 140
_PATCH = 14
_BLOCKS = (1 / 2, 3 / 4, 1)  # How far through the network each is taken.
_DESCRIPTORS_A_WORD = 10
_LEAST_AN_IMAGE = 4


def _words(extractor: Extractor, most: int, n_descriptors: int) -> Branch:
    n_words = min(most, max(1, n_descriptors // _DESCRIPTORS_A_WORD))
    words = BagOfWords(n_words, metric="global", max_samples=48_000, max_iter=5)
    return Branch(pinned(extractor), words)


def _deep(context: RecipeContext) -> list[Branch]:
    # A tile is scaled to whole patches too, since a strip that is cut off could hide a defect.
    side = round(math.sqrt(statistics.median(map(math.prod, context.shapes))))
    size = max(side, _LEAST_SIZE) if context.tiled else _OF_OBJECTS if context.of_objects else SIZE
    backbone = DEFAULT_BACKBONE if context.backbone is None else context.backbone
    precision = quickest_precision(backbone, context.device or CPU)
    features = DeepFeatures(backbone, size=size, layer_norm=True, precision=precision)
    n_stages, n_tokens = count_stages(features), len(context.shapes) * (size // _PATCH) ** 2
    blocks = dict.fromkeys(math.ceil(n_stages * way) - 1 for way in _BLOCKS)
    return [_words(replace(features, layers=block), 512, n_tokens) for block in blocks]


def _fast(context: RecipeContext) -> list[Branch]:
    if context.backbone is not None:
        raise ValueError("`backbone` is for the method deep. Choose that, or leave it out.")
    step, zoom = grid_of(context.shapes)
    candidates: list[Extractor] = [
        LocalPatch(step, (round(4 * zoom),)),
        LocalColor(step, (round(12 * zoom),)),
        DenseSIFT(step, (round(4 * zoom),), root=True),
    ]
    counts = [_count(extractor, context.shapes) for extractor in candidates]
    enough = _LEAST_AN_IMAGE * len(context.shapes)
    branches = [_words(e, 256, n) for e, n in zip(candidates, counts, strict=True) if n >= enough]
    if not branches:
        raise ValueError("The images are too small to describe. Enlarge them.")
    return branches


def _count(extractor: Extractor, shapes: Sequence[tuple[int, int]]) -> int:
    sides = (extractor.patch_sides(shape) for shape in shapes)
    return sum(len(each) for each in sides if each is not None)


def find_recipe(method: object) -> Callable[[RecipeContext], list[Branch]]:
    recipes = {"deep": _deep, "fast": _fast}
    if not isinstance(method, str) or method.casefold() not in recipes:
        raise ValueError(
            f"A detector has no method {method!r}. Choose deep, or fast, which needs no network."
        )
    return recipes[method.casefold()]
