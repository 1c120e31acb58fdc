"""What an estimator's settings come to, once they are checked and the defaults filled in."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import fields
from itertools import starmap
from typing import Any, TypeVar

from mahavec.core.arrays import Array
from mahavec.embedding import recipes, stream
from mahavec.embedding.branches import Branch
from mahavec.embedding.estimator import (
    VARIATIONS,
    ImageEstimator,
    VectorEstimator,
    executor_of,
    method_of,
)
from mahavec.embedding.own_steps import check_copies_agree, warn_of_unused_methods
from mahavec.encoders.encoder import check_can_fit
from mahavec.exceptions import warn
from mahavec.features.backbones.official import DEFAULT_BACKBONE, official_folder, official_of
from mahavec.features.describing import pinned
from mahavec.preprocessing.preprocessor import Preprocessor
from mahavec.runtime.threads import thread_count

_MAX_SIDE = 1024
# They get `fast` all its words. Real images that get too few are refused when they are fitted.
AMPLE_SHAPES = [(384, 512)] * 100
Estimator = TypeVar("Estimator", bound=ImageEstimator[Any])


def default_method(settings: Mapping[str, Any]) -> str:
    """`deep`, whose weights this fetches. It is `fast` without them, or for a setting of words."""
    given = {name: value for name, value in settings.items() if value is not None}
    if "backbone" in given:
        return "DeepFV" if recipes.asks_for_words(given) else "deep"
    if recipes.asks_for_words(given) or "exact" in given:
        return "fast"
    try:
        if official := official_of(DEFAULT_BACKBONE):
            official_folder(official)
    except OSError as error:
        warn(f"The method fast is used in place of deep, which is far better: {error}")
        return "fast"
    return "deep"


def with_method(estimator: Estimator) -> Estimator:
    """The estimator; or if it has no method, a copy with the default."""
    if estimator.method is None:
        estimator = copy(estimator)
        estimator.method = default_method(estimator.get_params(deep=False))
    return estimator


def name_of_method(estimator: ImageEstimator[Any]) -> str:
    return recipes.method_name(m) if isinstance(m := method_of(estimator), str) else "custom"


def variations(estimator: VectorEstimator[Any]) -> dict[str, Any]:
    """The settings that depart from the method's own encoders."""
    return {name: value for name in VARIATIONS if (value := getattr(estimator, name)) is not None}


def preprocessor_of(estimator: ImageEstimator[Any]) -> Preprocessor:
    names = [field.name for field in fields(Preprocessor) if hasattr(estimator, field.name)]
    given = {name: getattr(estimator, name) for name in names}
    if isinstance(estimator.max_side, str) and estimator.max_side == "auto":
        given["max_side"] = _MAX_SIDE if estimator.tile is None else None
    return Preprocessor(**given)


def branches_of(
    estimator: VectorEstimator[Any],
    shapes: Sequence[tuple[int, int]] = AMPLE_SHAPES,
    of_objects: bool = False,
) -> list[Branch]:
    """The unfitted branches for training images of these shapes, with their extractors pinned."""
    method = recipes.find_method(method_of(estimator))
    if estimator.backbone is not None and method.backbone is None:
        deep = ", ".join(name for name, each in recipes.METHODS.items() if each.backbone)
        raise ValueError(
            f"`backbone` is for the methods {deep}. Choose one of them, or leave it out."
        )
    backbone = method.backbone if estimator.backbone is None else estimator.backbone
    tiled, varied = estimator.tile is not None, variations(estimator)
    context = recipes.RecipeContext(shapes, tiled, backbone, estimator.device, varied, of_objects)
    return [
        recipes.vary(branch._replace(extractor=pinned(branch.extractor)), **varied)
        for branch in method.branches(context)
    ]


def check_embedding(estimator: VectorEstimator[Any], labels: Array | None) -> list[Branch]:
    """Refuse what can be refused before any image is read, and give the branches."""
    preprocessor_of(estimator)
    branches = branches_of(estimator)
    if not isinstance(method := method_of(estimator), str):
        for given in starmap(Branch, method):
            warn_of_unused_methods(given.extractor)
            warn_of_unused_methods(given.encoder)
            check_copies_agree(given.extractor)
    metrics = {getattr(branch.encoder, "metric", None) for branch in branches}
    if estimator.ridge is not None and metrics == {"euclidean"} and estimator.method != "auto":
        warn("`ridge` has no effect under the Euclidean metric. Set `metric` to global or local.")
    for branch in branches:
        check_can_fit(branch.encoder, labels)
    check_machine(estimator, branches)
    return branches


def check_machine(estimator: ImageEstimator[Any], branches: Sequence[Branch]) -> None:
    """Refuse a device, a budget or a number of cores that cannot be had."""
    executor = executor_of(estimator)
    for device in stream.devices(branches, executor):
        executor.own_device(device)
    stream.budget(branches, executor)
    thread_count(executor.n_jobs)
