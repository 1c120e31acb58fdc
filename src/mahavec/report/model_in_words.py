"""A fitted model as sentences for a paper. Every fact is read off the model."""

from collections.abc import Iterator, Sequence
from functools import singledispatch
from pathlib import Path
from typing import Any

from mahavec import references
from mahavec.embedding.branches import Branch, is_pooled, networks_of
from mahavec.embedding.estimator import fit_of, state_of
from mahavec.encoders.catalogue import BY_CLASS
from mahavec.encoders.encoder import traits_of
from mahavec.encoders.pyramid import count_cells
from mahavec.features.backbones.official import OFFICIAL
from mahavec.features.catalogue import ON_A_GRID
from mahavec.features.deep_features import DeepFeatures
from mahavec.features.network_passes import listed_layers
from mahavec.heads.departure import DepartureHead
from mahavec.heads.head import Head
from mahavec.models.classifier import ImageClassifier
from mahavec.preprocessing.preprocessor import Preprocessor
from mahavec.references import Cite
from mahavec.report.head_in_words import head_in_words
from mahavec.runtime.text import counted, joined
from mahavec.tuning.symmetry import SYMMETRIES

_LOCAL = "the local features of "
_METRICS = {"global": "one Mahalanobis metric", "local": "a Mahalanobis metric for each class"}


def model_in_words(model: Any, cite: Cite) -> Iterator[str]:
    state = state_of(model)
    yield from _reading(state.preprocessor)
    yield from dict.fromkeys(_network(each, cite) for each in networks_of(state.branches))
    yield from _from_descriptors_on(state.head, model, cite)


@singledispatch
def _from_descriptors_on(head: Head, model: Any, cite: Cite) -> Iterator[str]:
    state = state_of(model)
    unit = "image" if state.preprocessor.tile is None else "tile"
    applied = f" {cite(references.FUNGI)}" if _is_of_the_fungi_study(model) else ""
    yield f"Each {unit} was described{applied} by {_branches(state.branches, cite)}."
    learning, *calibration = head_in_words(head, model, cite)
    yield learning
    if state.cross_fitted:
        yield (
            "The codebooks and the classifier were fitted on different training images, and "
            f"{len(state.cross_fitted)} such models were averaged."
        )
    if state.preprocessor.tile is not None:
        yield "An image’s score was the mean of its tiles’."
    yield from calibration


@_from_descriptors_on.register
def _(head: DepartureHead, model: Any, cite: Cite) -> Iterator[str]:
    state = state_of(model)
    sources = joined(_descriptors(branch.extractor, cite) for branch in state.branches)
    yield (
        f"From {counted(state.training.n_images, 'good image')}, visual words were learned under a "
        f"Mahalanobis metric {cite(references.MAHALANOBIS)} for {sources}. An image was scored by "
        "the descriptors that lay furthest from any word. The threshold was set on held-out good "
        f"images for {100 * model.false_alarms:g}% false alarms."
    )
    if head.shortfall(model.false_alarms):
        yield "They were too few to promise that rate."


def _is_of_the_fungi_study(model: ImageClassifier) -> bool:
    method = fit_of(model).settings["method"]
    return isinstance(method, str) and method.casefold() in ("deepbow", "deepfv")


def _reading(reading: Preprocessor) -> Iterator[str]:
    steps = []
    if reading.stack is not None:
        steps.append(f"flattened, if they were stacks, by the rule “{reading.stack}”")
    if reading.channels is not None:
        steps.append(f"reduced to the channels {joined(map(str, reading.channels))} (from 0)")
    if reading.scale:
        steps.append(f"resampled, if they differed, to pixels of {reading.scale:.4g} µm")
    if reading.stretch is not None:
        steps.append("stretched between the percentiles {:g} and {:g}".format(*reading.stretch))
    if reading.tile is not None:
        overlap = f" that overlap by {reading.overlap}" if reading.overlap else ""
        masked = f", of which those under {reading.min_foreground:.0%} foreground were skipped"
        steps.append(
            f"cut into tiles of {reading.tile} pixels{overlap}{masked if reading.mask else ''}"
        )
    if reading.max_side is not None:
        steps.append(f"scaled down, if larger, to {reading.max_side} pixels along the longer side")
    if steps:
        yield f"Images were {joined(steps)}."
    if side := reading.conditions.object_side:
        yield (
            f"Each object was taken as an image of {side} × {side} pixels, in which whatever lay "
            "nearer to another object was replaced by the background."
        )


def _network(features: DeepFeatures, cite: Cite) -> str:
    official = next((n for n in OFFICIAL.values() if n.fingerprint == features.fingerprint), None)
    if official:
        registers = f" {cite(references.REGISTERS)}" if "registers" in official.name else ""
        name = f"{official.repository} {cite(references.DINOV2)}{registers}"
    else:
        name = f"{_name_of(features.model)} (weights’ fingerprint {features.fingerprint})"
    size = features.size
    scaled = f", on inputs scaled to the area of {size} × {size} pixels" if size else ""
    precision = " in 8-bit precision" if features.precision == "int8" else ""
    if features.adapters:
        return f"{_tuning(features, cite)} It was run{precision}{scaled}{_in_poses(features)}."
    return f"The network {name} was run{precision} without further training{scaled}."


def _tuning(features: DeepFeatures, cite: Cite) -> str:
    adapters = features.adapters
    rank = len(next(iter(adapters.factors.values()))[1])
    middle = f"the middle {features.crop:.0%} of " if features.crop < 1 else ""
    return (
        f"A copy of the network was tuned on {middle}the training images, by adapters of rank "
        f"{rank} {cite(references.LORA)} on the linear layers of its blocks, in {adapters.n_steps} "
        "steps of AdamW. For that, the images were slightly zoomed, shifted and tinted, and "
        f"{SYMMETRIES[adapters.symmetry].in_words}."
    )


def _in_poses(features: DeepFeatures) -> str:
    count = len(features.poses)
    return f", and its features were pooled over {count} poses of each" if count > 1 else ""


def _name_of(network: Any) -> str:
    """A folder's place means nothing to a reader."""
    if isinstance(network, str | Path):
        return Path(network).name if Path(network).is_absolute() else str(network)
    return str(getattr(network, "name", type(network).__name__))


def _branches(branches: Sequence[Branch], cite: Cite) -> str:
    """Branches that are encoded alike are named together."""
    sources: dict[str, list[str]] = {}
    for branch in branches:
        encoding = "" if is_pooled(branch) else _encoding(branch.encoder, cite)
        sources.setdefault(encoding, []).append(_descriptors(branch.extractor, cite))
    parts = [
        f"{_together(own)}, {'each ' if own[1:] else ''}encoded by {encoding}"
        if encoding
        else joined(own)
        for encoding, own in sources.items()
    ]
    return "; ".join(parts[:-1]) + "; and " + parts[-1] if parts[1:] else parts[0]


def _together(descriptors: list[str]) -> str:
    """The local features of several layers are named once."""
    if all(each.startswith(_LOCAL) for each in descriptors):
        return _LOCAL + joined(each.removeprefix(_LOCAL) for each in descriptors)
    return joined(descriptors)


def layers_in_words(features: DeepFeatures) -> str:
    """Blocks count from 1, as they do in papers. The final map alone gives no words."""
    return joined(
        f"block {layer + 1}" if isinstance(layer, int) and layer >= 0 else f"layer {layer}"
        for layer in listed_layers(features)
        if layer is not None
    )


def _descriptors(extractor: Any, cite: Cite) -> str:
    if isinstance(extractor, DeepFeatures):
        layers = layers_in_words(extractor)
        tuned = " after tuning" if extractor.adapters else ""
        if extractor.pooled:
            pooled = f"the mean feature of {layers}" if layers else "the network’s pooled feature"
            return pooled + tuned
        return _LOCAL + (layers or "the final layer") + tuned
    if (known := ON_A_GRID.get(type(extractor))) is None:
        return f"the descriptors of a custom extractor, {type(extractor).__name__}"
    name = known.in_words.format("Root" if getattr(extractor, "root", False) else "")
    kind = " ".join([name, *map(cite, known.sources)])
    sizes = joined(map(str, extractor.sizes))
    return f"{kind} at a step of {counted(extractor.step, 'pixel')} and a cell size of {sizes}"


def _encoding(encoder: Any, cite: Cite) -> str:
    if type(encoder) not in BY_CLASS:
        return f"a custom encoder, {type(encoder).__name__}"
    _, name, reference = BY_CLASS[type(encoder)]
    if not traits_of(encoder).n_words:
        text = f"{name} {cite(reference)} over {len(encoder.axes_)} principal axes"
    else:
        text = f"{name} {cite(reference)} with {joined(_of_words(encoder))}"
    if encoder.metric in _METRICS:
        ridge = "" if encoder.ridge == type(encoder).ridge else f" (ridge {encoder.ridge:g})"
        text += f" under {_METRICS[encoder.metric]}{ridge} {cite(references.MAHALANOBIS)}"
    if count_cells(encoder.pyramid) > 1:
        text += " on a spatial pyramid"
    return text


def _of_words(encoder: Any) -> Iterator[str]:
    yield counted(len(encoder.codebook_.part), "word")
    if encoder.n_components is not None:
        yield f"{encoder.codebook_.whitening.shape[1]} principal axes"
    if getattr(encoder, "covariance", None) in ("full", "block"):
        yield f"{encoder.covariance} covariances"
    if getattr(encoder, "n_neighbors", 1) > 1:
        yield f"soft assignment to the nearest {encoder.n_neighbors}"
    if encoder.pooling != type(encoder).pooling:
        yield f"{encoder.pooling} pooling"
    if not encoder.exact:
        yield "an approximate search"
