"""The named methods, and the settings that vary them."""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import fields
from typing import Any

from sklearn.base import clone

from mahavec.classify.branches import Branch
from mahavec.core.checks import check_choice, check_number
from mahavec.encoders.bag_of_words import BagOfWords
from mahavec.encoders.base import Encoder
from mahavec.encoders.fisher import FisherVector
from mahavec.encoders.llc import LLC
from mahavec.encoders.super_vector import SuperVector
from mahavec.encoders.vlad import VLAD
from mahavec.features.base import Extractor
from mahavec.features.color import LocalColor
from mahavec.features.sift import DenseSIFT

# Matsuzawa et al.'s nine, all on DenseSIFT(step=3, sizes=(4,)).
PAPER_METHODS: dict[str, Encoder] = {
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
ENCODINGS: dict[str, Encoder] = {
    "bow": BagOfWords(),
    "soft": BagOfWords(n_neighbors=5),
    "llc": LLC(),
    "vlad": VLAD(),
    "super": SuperVector(),
    "fisher": FisherVector(),
}


def _fast(areas: Sequence[int]) -> list[Branch]:
    """RootSIFT at two scales beside local colour, on a grid of about 3,000 points an image."""
    step = max(2, round(math.sqrt(statistics.median(areas) / 3000)))
    sift = DenseSIFT(step, (3, 6), root=True, position=True)
    return [
        Branch(sift, FisherVector(128, n_components=80, max_samples=100_000), 0.6),
        Branch(LocalColor(step, (6,)), FisherVector(32, max_samples=50_000), 0.4),
    ]


# A recipe chooses its branches from the areas, in pixels, of some training images.
RECIPES: dict[str, Callable[[Sequence[int]], list[Branch]]] = {"fast": _fast}


def method_name(method: str) -> str:
    """The name in its usual spelling, whatever its case."""
    names = [*RECIPES, *PAPER_METHODS]
    for name in names:
        if name.casefold() == method.casefold():
            return name
    raise ValueError(f"there is no method {method!r}. Choose one of {', '.join(names)}.")


def is_recipe(method: Any) -> bool:
    return isinstance(method, str) and method_name(method) in RECIPES


def make_branches(method: Any, areas: Callable[[], Sequence[int]]) -> list[Branch]:
    """Unfitted branches for a method's name, or for a list of (extractor, encoder[, weight])."""
    if is_recipe(method):
        return RECIPES[method_name(method)](areas())
    if isinstance(method, str):
        return [Branch(DenseSIFT(), clone(PAPER_METHODS[method_name(method)]))]
    if not isinstance(method, list | tuple) or not method or not all(map(_is_branch, method)):
        raise ValueError(
            "method must be a name, or a list of (extractor, encoder) or (extractor, encoder, "
            f"weight), such as [(DenseSIFT(), VLAD())]; got {method!r}."
        )
    branches = [
        Branch(clone(extractor), clone(encoder), *rest) for extractor, encoder, *rest in method
    ]
    for branch in branches:
        check_number("a branch's weight", branch.weight, positive=True)
    return branches


def vary(branch: Branch, encoding: str | None = None, **settings: Any) -> Branch:
    """The branch with another encoding, and other encoder settings."""
    encoder = clone(branch.encoder)
    if encoding is not None:
        check_choice("encoding", encoding, ENCODINGS)
        old, new = encoder, clone(ENCODINGS[encoding])
        if type(new) is not type(old):
            shared = {field.name: getattr(old, field.name) for field in fields(Encoder)}
            # Histograms want four times the words of residuals, and each has its own pooling.
            if old.codebook is None:
                shared["n_words"] = max(1, old.n_words * new.n_words // type(old).n_words)
            encoder = new.set_params(**shared | {"pooling": new.pooling})
        elif isinstance(new, BagOfWords):  # Hard to soft, or back.
            encoder.set_params(n_neighbors=new.n_neighbors)
    return branch._replace(encoder=encoder.set_params(**settings))


def _is_branch(item: Any) -> bool:
    return (
        isinstance(item, list | tuple)
        and len(item) in (2, 3)
        and isinstance(item[0], Extractor)
        and isinstance(item[1], Encoder)
    )
