"""A fitted estimator as the JSON and tensors that `docs/model-format.md` describes, and back."""

from collections.abc import Sequence
from copy import copy
from dataclasses import asdict
from typing import Any

import numpy as np
from sklearn.base import clone

from mahavec.core.checks import check_choice, check_count, check_number
from mahavec.embedding.branches import Branch
from mahavec.embedding.embedding import Embedding
from mahavec.embedding.estimator import ImageEstimator, fit_of, set_state, state_of
from mahavec.embedding.image_encoder import ImageEncoder
from mahavec.embedding.own_steps import agrees, reference_output
from mahavec.embedding.resolving import name_of_method
from mahavec.encoders.codebook_encoder import CodebookEncoder
from mahavec.encoders.encoder import Encoder
from mahavec.exceptions import warn
from mahavec.features.extractor import Extractor
from mahavec.heads.pixels import PIXELS
from mahavec.models.anomaly_detector import AnomalyDetector
from mahavec.models.classifier import ImageClassifier
from mahavec.models.fitted import Choice, FittedModel, TrainingRecord
from mahavec.models.pixel_classifier import PixelClassifier
from mahavec.models.pixel_model import PixelModel
from mahavec.models.regressor import ImageRegressor
from mahavec.persistence.head_state import HEADS, TARGETS, build_pixels, describe_pixels
from mahavec.persistence.migration import preprocessor_of
from mahavec.persistence.packing import BUILT_IN, Tensors, Unpacker, pack, pack_settings
from mahavec.preprocessing.looks import N_LOOKS
from mahavec.preprocessing.sketches import HASH_BYTES

ESTIMATORS = {
    kind.__name__: kind
    for kind in (ImageClassifier, ImageRegressor, AnomalyDetector, PixelClassifier, ImageEncoder)
}
_FITTED_NUMBERS = {"n_iter_", "beta_", "scale_"}  # A built-in codebook's other state.


def describe_estimator(estimator: ImageEstimator[Any], tensors: Tensors) -> dict[str, Any]:
    state, as_fitted = state_of(estimator), copy(estimator).set_params(**fit_of(estimator).settings)
    as_fitted.method = fit_of(estimator).method
    _check_names_differ(state.branches)
    framing = asdict(state.preprocessor)
    conditions = framing.pop("conditions")
    del framing["scales_to_one_size"]  # It follows from the branches.
    name = next(name for name, kind in ESTIMATORS.items() if isinstance(estimator, kind))
    description = {
        "estimator": name,
        "settings": pack_settings(as_fitted, "settings", tensors),
        "branches": [_pack_branch(b, f"branch.{n}", tensors) for n, b in enumerate(state.branches)],
        "framing": {key: pack(v, key, tensors) for key, v in framing.items()},
        **conditions,
    }
    if isinstance(state, PixelModel):
        own = {
            "target": PIXELS,
            "class_counts": state.marks_per_class,
            "knows_ground": state.knows_ground,
        }
        return (
            description
            | own
            | describe_pixels(state.head, tensors)
            | _describe_training(state.training, tensors)
        )
    if not isinstance(state, FittedModel):
        return description
    return {
        **description,
        "target": state.head.target,
        **HEADS[state.head.target][0](state.head, tensors),
        "cross_fitted": [
            [_pack_fit(b.encoder, f"member.{m}.{n}", tensors) for n, b in enumerate(member)]
            for m, member in enumerate(state.cross_fitted)
        ],
        **_describe_training(state.training, tensors),
        "choice": state.choice and state.choice._asdict(),
    }


def _describe_training(record: TrainingRecord, tensors: Tensors) -> dict[str, Any]:
    training = record._asdict()
    for name in ("hashes", "looks"):
        if len(values := training.pop(name)):
            tensors[name] = values
    return training


def build_estimator(description: dict[str, Any], unpack: Unpacker) -> ImageEstimator[Any]:
    kind = ESTIMATORS[name := description.get("estimator", "ImageClassifier")]
    estimator: ImageEstimator[Any] = kind(**unpack.settings(description["settings"]))
    name_of_method(estimator)
    state = Embedding(
        preprocessor=preprocessor_of(description, unpack.settings(description["framing"])),
        branches=[_unpack_branch(branch, unpack) for branch in description["branches"]],
    )
    if kind is PixelClassifier:
        state = _with_pixel_head(state, description, unpack.tensors)
    elif not state.branches:
        raise ValueError("it has no branches")
    elif targets := TARGETS.get(name):
        check_choice("its target", target := description.get("target", targets[0]), targets)
        state = _with_head(state, HEADS[target][1], description, unpack)
    set_state(estimator, state)
    return estimator


def _with_head(
    embedding: Embedding, build_head: Any, description: dict[str, Any], unpack: Unpacker
) -> FittedModel[Any]:
    members = [
        [
            branch._replace(encoder=_unpack_fit(clone(branch.encoder), fit, unpack))
            for branch, fit in zip(embedding.branches, member, strict=True)
        ]
        for member in description.get("cross_fitted", ())
    ]
    for_head = [branch for member in members for branch in member] or embedding.branches
    return FittedModel(
        **vars(embedding),
        head=build_head(description, unpack.tensors, for_head),
        training=_training_record(description, unpack.tensors),
        cross_fitted=members,
        choice=Choice(**choice) if (choice := description.get("choice")) else None,
    )


def _with_pixel_head(
    embedding: Embedding, description: dict[str, Any], tensors: Tensors
) -> PixelModel:
    check_count("a tile", embedding.preprocessor.tile)
    head = build_pixels(description, tensors, embedding.branches)
    counts = [
        int(count) for count, _ in zip(description["class_counts"], head.classes, strict=True)
    ]
    return PixelModel(
        **vars(embedding),
        head=head,
        training=_training_record(description, tensors),
        marks_per_class=counts,
        knows_ground=bool(description["knows_ground"]),
    )


def _training_record(description: dict[str, Any], tensors: Tensors) -> TrainingRecord:
    hashes = tensors.get("hashes", np.empty((0, HASH_BYTES), np.uint8))
    if hashes.dtype != np.uint8 or hashes.shape[1:] != (HASH_BYTES,):
        raise ValueError(f"a hash does not have {HASH_BYTES} bytes")
    looks = tensors.get("looks", np.empty((0, N_LOOKS + 2), np.float32))
    if looks.shape[1:] != (N_LOOKS + 2,):
        raise ValueError(f"the looks do not have {N_LOOKS + 2} columns")
    fingerprints, groups = (
        list(map(str, description[k])) for k in ("fingerprints", "group_digests")
    )
    check_count("n_images", n_images := description.get("n_images", len(fingerprints)))
    return TrainingRecord(n_images, fingerprints, hashes, groups, description["seed"], looks)


def _check_names_differ(branches: Sequence[Branch]) -> None:
    """A file knows a user's class by its name alone, so that it may move to another module."""
    kinds = {type(step) for branch in branches for step in branch[:2]} - {*BUILT_IN.values()}
    if len(names := sorted(kind.__name__ for kind in kinds)) > len(set(names)):
        raise TypeError(f"Two of the classes {', '.join(names)} have one name. Rename one.")


def _pack_branch(branch: Branch, name: str, tensors: Tensors) -> dict[str, Any]:
    extractor, encoder, weight = branch
    reference = reference_output(extractor)
    return {
        **({"reference_output": reference} if reference else {}),
        "extractor": pack(extractor, f"{name}.extractor", tensors),
        "encoder": pack(encoder, f"{name}.encoder", tensors),
        **_pack_fit(encoder, name, tensors),
        "weight": float(weight),
    }


def _pack_fit(encoder: Encoder, name: str, tensors: Tensors) -> dict[str, Any]:
    state = dict(encoder.get_state())
    if isinstance(encoder, CodebookEncoder):
        packed = {
            "codebook": pack(state.pop("codebook"), name, tensors),
            "shortlist": pack(state.pop("shortlist"), f"{name}.shortlist", tensors),
        }
    else:
        packed = {"length": encoder.vector_length()}
    fitted = {key: pack(v, f"{name}.fitted.{key}", tensors, exact=True) for key, v in state.items()}
    return packed | {"fitted": fitted}


def _unpack_branch(packed: dict[str, Any], unpack: Unpacker) -> Branch:
    extractor, encoder = (unpack.value(packed[key]) for key in ("extractor", "encoder"))
    if not isinstance(extractor, Extractor) or not isinstance(encoder, Encoder):
        raise ValueError("a branch is not an extractor and an encoder")
    extractor.check_settings()
    encoder.check_settings()
    if not agrees(extractor, packed.get("reference_output")):
        warn(
            f"This {type(extractor).__name__} does not give the descriptors that it gave in "
            "training, so the answers may be wrong. Use the class as it was, or train again."
        )
    check_number("a branch's weight", packed["weight"], positive=True)
    return Branch(extractor, _unpack_fit(encoder, packed, unpack), packed["weight"])


def _unpack_fit(encoder: Encoder, packed: dict[str, Any], unpack: Unpacker) -> Encoder:
    state = unpack.settings(packed["fitted"])
    is_built_in = type(encoder) in BUILT_IN.values()
    if is_built_in and isinstance(encoder, CodebookEncoder) and not state.keys() <= _FITTED_NUMBERS:
        raise ValueError("an encoder has state that it never learns")
    if isinstance(encoder, CodebookEncoder):
        state |= {key: unpack.value(packed[key]) for key in ("codebook", "shortlist")}
    else:
        check_count("a vector's length", packed["length"])
        if not is_built_in:  # Only a fit could show it.
            encoder.n_features_out_ = packed["length"]
    encoder.set_state(state)
    return encoder
