"""The named methods, and the settings that vary them."""

import math
import statistics
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from functools import partial
from typing import Any, NamedTuple

from sklearn.base import clone

from mahavec.core.checks import check_choice
from mahavec.embedding.branches import Branch, as_branches, is_pooled
from mahavec.encoders.bag_of_words import BagOfWords
from mahavec.encoders.catalogue import ENCODINGS
from mahavec.encoders.codebook_encoder import CodebookEncoder
from mahavec.encoders.covariance import COVARIANCE_METRICS, CovariancePooling
from mahavec.encoders.encoder import Encoder, traits_of
from mahavec.encoders.fisher import FisherVector
from mahavec.encoders.vlad import VLAD
from mahavec.features.backbones.loading import quickest_precision
from mahavec.features.backbones.official import DEFAULT_BACKBONE
from mahavec.features.deep_features import DeepFeatures
from mahavec.features.dense_sift import DenseSIFT
from mahavec.features.local_patch import LocalPatch
from mahavec.features.network_passes import backbone_of
from mahavec.runtime.devices import CPU

# Matsuzawa et al.'s nine, all on DenseSIFT(step=3, sizes=(4,)).
PAPER_METHODS: dict[str, CodebookEncoder] = {
    "EucBoVW": BagOfWords(1024),
    "GMahaBoVW": BagOfWords(1024, metric="global"),
    "LMahaBoVW": BagOfWords(1024, metric="local"),
    "EucFV": FisherVector(256),
    "GMahaFV": FisherVector(256, metric="global"),
    "LMahaFV": FisherVector(256, metric="local"),
    "PCAFV": FisherVector(256, metric="global", n_components=80, ridge=0.0),
    "FCFV": FisherVector(256, covariance="full", max_iter=10),
    "BDFV": FisherVector(256, covariance="block", max_iter=10),
}
_OF_WORDS = ("n_words", "pooling")  # These settings have no meaning for a covariance.
SIZE = 224  # DINOv2 gets images at the area of a square with this side.
CNN_SIZE = 384  # A CNN's last map is coarser.
_OF_AN_OBJECT = 9 / 16  # One object needs only this share of those sides.
_RESNET = "timm/resnet18.a1_in1k"
# A small codebook settles quickly, and deep descriptors are long.
_DEEP_FITTING: dict[str, Any] = {"max_samples": 48_000, "max_iter": 10}
# How far through the network each covariance of `deep` is taken, and its emphasis. An early block
# shows a small detail only where it lies, while in a late one every token knows the whole image.
_DEEP_COVARIANCES = {1 / 2: 12.0, 3 / 4: 8.0, 1: 4.0}
# A branch with fewer descriptors than this says little, and a word with fewer learns them by heart.
_LEAST_AN_IMAGE, _ROWS_A_WORD = 8, 200


class RecipeContext(NamedTuple):
    """What a named method may adapt to."""

    # These are the sizes of the training images or tiles, as the model sees them.
    shapes: Sequence[tuple[int, int]]
    tiled: bool
    backbone: Any
    device: Any
    variations: dict[str, Any]
    of_objects: bool = False

    def features(self, size: int, **settings: Any) -> DeepFeatures:
        """Scale carries meaning in a scan, so tiles keep theirs."""
        size = round(_OF_AN_OBJECT * size) if self.of_objects else size
        size_if_whole = None if self.tiled else size
        return DeepFeatures(self.backbone, size=size_if_whole, **settings)


class Recipe(NamedTuple):
    branches: Callable[[RecipeContext], list[Branch]]
    backbone: str | None = None
    cost: float = 10.0
    balanced: bool = False
    is_tuned: bool = False  # A training adds the same branches on a network that it has tuned.


def grid_of(shapes: Sequence[tuple[int, int]]) -> tuple[int, float]:
    """The step that gives an image about 3,000 points, and how much cells must grow to span it."""
    step = max(2, round(math.sqrt(statistics.median(map(math.prod, shapes)) / 3000)))
    return step, max(1.0, step / 9)


def _fast(context: RecipeContext) -> list[Branch]:
    """RootSIFT and patches, each fine and coarse."""
    step, zoom = grid_of(context.shapes)
    sift = partial(DenseSIFT, step, root=True, position=True)
    patch = partial(LocalPatch, step, position=True)
    candidates = [  # The extractor, its most words, its axes and its weight.
        (sift((3, round(6 * zoom))), 128, 80, 0.4),
        (sift((round(8 * zoom),), smooth=True), 64, 64, 0.2),
        (patch((1,)), 64, 32, 0.2),
        (patch((round(3 * zoom),)), 64, 32, 0.2),
    ]
    branches, shapes = [], Counter(context.shapes)
    for extractor, most, n_axes, weight in candidates:
        total = sum(n * len(extractor.patch_sides(shape)) for shape, n in shapes.items())
        # Enough for the axes, even in a cross-fitted third of a calibration fold.
        if total >= max(5 * n_axes, _LEAST_AN_IMAGE * len(context.shapes)):
            encoder = FisherVector(min(most, max(1, total // _ROWS_A_WORD)), n_components=n_axes)
            settings = {"normalize_words": True, "max_samples": 600 * most, "max_iter": 10}
            branches.append(Branch(extractor, encoder.set_params(**settings), weight))
    if not branches:
        raise ValueError("The images are too small, or too few, to describe. Enlarge them.")
    return branches


def _probe(context: RecipeContext) -> list[Branch]:
    # One word is the mean, so this centres the pooled feature.
    return [Branch(context.features(SIZE, pooled=True), VLAD(1, power=1))]


def _deep(context: RecipeContext) -> list[Branch]:
    """The pooled feature, beside the covariances of three blocks."""
    if asks_for_words(context.variations):
        raise ValueError(
            "The method deep has no words, so it takes no `n_words`, `pooling`, local `metric` or "
            "`encoding` of words. For words on a network's features, choose the method DeepFV."
        )
    precision = quickest_precision(context.backbone, context.device or CPU)
    pooled = context.features(SIZE, pooled=True, precision=precision)
    n_stages = count_stages(pooled)
    blocks = {math.ceil(n_stages * way) - 1: value for way, value in _DEEP_COVARIANCES.items()}
    return [
        Branch(pooled, VLAD(1, power=1)),
        *(
            Branch(
                context.features(SIZE, layers=block, layer_norm=True, precision=precision),
                CovariancePooling(emphasis=emphasis, max_samples=_DEEP_FITTING["max_samples"]),
            )
            for block, emphasis in blocks.items()
        ),
    ]


def asks_for_words(variations: Mapping[str, Any]) -> bool:
    if "encoding" in variations:
        return bool(variations["encoding"] != "covariance")
    has_other_metric = variations.get("metric") not in (None, *COVARIANCE_METRICS)
    return has_other_metric or not variations.keys().isdisjoint(_OF_WORDS)


def count_stages(features: DeepFeatures) -> int:
    if not (stages := backbone_of(features).stages):
        raise ValueError(
            "mahavec cannot tell the layers of this module. Give the method as branches, such "
            'as [(DeepFeatures(module, "layer4"), FisherVector(16))].'
        )
    return len(stages)


def _on_last_map(encoder: Encoder, cost: float) -> Recipe:
    """Zieliński et al.'s two."""
    return Recipe(
        lambda context: [Branch(context.features(CNN_SIZE), clone(encoder))], _RESNET, cost
    )


def _on_sift(encoder: Encoder) -> Recipe:
    return Recipe(lambda _: [Branch(DenseSIFT(), clone(encoder))])


METHODS: dict[str, Recipe] = {
    "fast": Recipe(_fast, balanced=True),
    "deep": Recipe(_deep, DEFAULT_BACKBONE, cost=2.0, balanced=True),
    "tuned": Recipe(_deep, DEFAULT_BACKBONE, cost=2.0, balanced=True, is_tuned=True),
    "probe": Recipe(_probe, DEFAULT_BACKBONE, cost=1.0, balanced=True),
    # It stands for its first recipe until it has chosen, and passes a backbone on (see `auto`).
    "auto": Recipe(_fast, DEFAULT_BACKBONE, balanced=True),
    # Raw counts are far longer than unit vectors, and want a C to match.
    "DeepBoW": _on_last_map(BagOfWords(64, power=1, normalize=False, **_DEEP_FITTING), 0.03),
    "DeepFV": _on_last_map(FisherVector(16, **_DEEP_FITTING), 10.0),
    **{name: _on_sift(encoder) for name, encoder in PAPER_METHODS.items()},
}


NEED_A_HEAD = ("auto", "tuned")  # They learn from the answers, and so make no `ImageEncoder`.


def method_name(method: str) -> str:
    """The name in its usual spelling, whatever its case."""
    for name in METHODS:
        if name.casefold() == method.casefold():
            return name
    raise ValueError(f"There is no method {method!r}. Choose one of {', '.join(METHODS)}.")


def find_method(method: Any) -> Recipe:
    """The method that a name, or a list of branches, stands for."""
    if isinstance(method, str):
        return METHODS[method_name(method)]
    branches = as_branches(method)
    return Recipe(lambda _: branches)


def vary(branch: Branch, encoding: str | None = None, **settings: Any) -> Branch:
    """The branch with another encoding, and other encoder settings."""
    if is_pooled(branch):  # It has no words to vary.
        return branch
    encoder = clone(branch.encoder)
    if encoding is not None:
        check_choice("encoding", encoding, ENCODINGS)
        encoder = _with_encoding(encoder, clone(ENCODINGS[encoding].encoder))
    if "exact" in settings and traits_of(encoder).is_always_exact:
        del settings["exact"]
    if lacking := [name for name in settings if name not in encoder.get_params()]:
        raise ValueError(
            f"{type(encoder).__name__} has no setting `{lacking[0]}`. Leave that out, and set it "
            "in the branches that have it."
        )
    return branch._replace(encoder=encoder.set_params(**settings))


def _with_encoding(old: Encoder, new: Encoder) -> Encoder:
    """An encoder of the new kind, with those of the old one's settings that suit it."""
    if type(new) is type(old):
        if isinstance(new, BagOfWords):  # Hard to soft, or back.
            old.set_params(n_neighbors=new.n_neighbors)
        return old
    if not isinstance(old, CodebookEncoder):
        return new
    shared = {field.name: getattr(old, field.name) for field in fields(CodebookEncoder)}
    if isinstance(new, CodebookEncoder):
        # Histograms want four times the words of residuals, and each has its own pooling.
        if old.codebook is None:
            shared["n_words"] = max(1, old.n_words * new.n_words // type(old).n_words)
        shared["pooling"] = new.pooling
    else:
        shared = {k: v for k, v in shared.items() if k in new.get_params() and v is not None}
    new.set_params(**shared)
    return new
