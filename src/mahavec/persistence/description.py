"""A fitted estimator as the JSON and tensors that `docs/model-format.md` describes, and back."""

import re
from collections.abc import Sequence
from copy import copy
from dataclasses import asdict
from typing import Any

import numpy as np
from sklearn.base import clone

from mahavec.anomalies.anomaly_detector import AnomalyDetector
from mahavec.anomalies.departures import Detector
from mahavec.core.checks import check_count, check_number
from mahavec.embedding.branches import Branch, signature_length, vector_length
from mahavec.embedding.embedding import Embedding
from mahavec.embedding.estimator import ImageEstimator, fit_of, set_state, state_of
from mahavec.embedding.image_encoder import ImageEncoder
from mahavec.embedding.own_steps import agrees, reference_output
from mahavec.embedding.resolving import name_of_method
from mahavec.encoders.codebook_encoder import CodebookEncoder
from mahavec.encoders.encoder import Encoder
from mahavec.exceptions import warn
from mahavec.features.extractor import Extractor
from mahavec.heads.calibration import Calibration
from mahavec.heads.linear import LinearHead, positive_classes
from mahavec.models.classifier import ImageClassifier
from mahavec.models.trained import Choice, Trained
from mahavec.persistence.held_out_state import (
    build_decision,
    build_detector,
    build_novelty,
    check_novelty,
    describe_decision,
    describe_detector,
    describe_novelty,
)
from mahavec.persistence.migration import preprocessor_of
from mahavec.persistence.packing import BUILT_IN, Tensors, Unpacker, pack, pack_settings
from mahavec.persistence.training_images import build_training, describe_training

ESTIMATORS = {kind.__name__: kind for kind in (ImageClassifier, AnomalyDetector, ImageEncoder)}
_CLASS_TYPE = re.compile(r"str|object|bool|(float|u?int)\d\d?")
_FITTED_NUMBERS = {"n_iter_", "beta_", "scale_"}  # A built-in codebook's other state.


def describe_estimator(estimator: ImageEstimator[Any], tensors: Tensors) -> dict[str, Any]:
    state, as_fitted = state_of(estimator), copy(estimator).set_params(**fit_of(estimator).settings)
    as_fitted.method = fit_of(estimator).method
    _check_names_differ(state.branches)
    framing = asdict(state.preprocessor)
    terms = framing.pop("terms")
    del framing["scales_to_one_size"]  # It follows from the branches.
    description = {
        "estimator": next(name for name, kind in ESTIMATORS.items() if isinstance(estimator, kind)),
        "settings": pack_settings(as_fitted, "settings", tensors),
        "branches": [_pack_branch(b, f"branch.{n}", tensors) for n, b in enumerate(state.branches)],
        "framing": {key: pack(v, key, tensors) for key, v in framing.items()},
        **terms,
    }
    if isinstance(state, Trained):
        return description | _describe_head(state, tensors)
    if isinstance(state, Detector):
        return description | describe_detector(state, tensors)
    return description


def _describe_head(trained: Trained, tensors: Tensors) -> dict[str, Any]:
    tensors["svm.coef"], tensors["svm.intercept"] = trained.head.coef, trained.head.intercept
    return {
        "classes": pack(trained.classes.tolist(), "classes", tensors),
        "class_type": "str" if trained.classes.dtype.kind == "U" else trained.classes.dtype.name,
        "class_counts": trained.class_counts.tolist(),
        "cross_fitted": [
            [_pack_fit(b.encoder, f"member.{m}.{n}", tensors) for n, b in enumerate(member)]
            for m, member in enumerate(trained.cross_fitted)
        ],
        "cost": float(trained.head.cost),
        **trained.calibration._asdict(),
        **describe_novelty(trained.novelty, tensors),
        "decision": trained.decision and describe_decision(trained.decision, tensors),
        **describe_training(trained, tensors),
        "seed": trained.seed,
        "choice": trained.choice and trained.choice._asdict(),
    }


def build_estimator(description: dict[str, Any], unpack: Unpacker) -> ImageEstimator[Any]:
    kind = ESTIMATORS[description.get("estimator", "ImageClassifier")]
    estimator: ImageEstimator[Any] = kind(**unpack.settings(description["settings"]))
    name_of_method(estimator)
    state = Embedding(
        preprocessor=preprocessor_of(description, unpack.settings(description["framing"])),
        branches=[_unpack_branch(branch, unpack) for branch in description["branches"]],
    )
    if not state.branches:
        raise ValueError("it has no branches")
    if kind is ImageClassifier:
        state = _with_head(state, description, unpack)
    elif kind is AnomalyDetector:
        state = build_detector(state, description, unpack.tensors)
    set_state(estimator, state)
    return estimator


def _with_head(embedding: Embedding, description: dict[str, Any], unpack: Unpacker) -> Trained:
    if not _CLASS_TYPE.fullmatch(class_type := description["class_type"]):
        raise ValueError(f"labels of type {class_type}")
    tensors = unpack.tensors
    trained = Trained(
        **vars(embedding),
        cross_fitted=[
            [
                branch._replace(encoder=_unpack_fit(clone(branch.encoder), fit, unpack))
                for branch, fit in zip(embedding.branches, member, strict=True)
            ]
            for member in description["cross_fitted"]
        ],
        head=LinearHead(tensors["svm.coef"], tensors["svm.intercept"], description["cost"]),
        calibration=Calibration(*(description[key] for key in Calibration._fields)),
        novelty=build_novelty(description, tensors),
        decision=build_decision(description, tensors),
        classes=np.array(description["classes"], class_type),
        class_counts=np.array(description["class_counts"], np.int64),
        **build_training(description, tensors),
        seed=description["seed"],
        choice=Choice(**choice) if (choice := description["choice"]) else None,
    )
    _check_consistent(trained)
    return trained


def _check_consistent(trained: Trained) -> None:
    """The checksum finds damage. This finds a file that was written wrongly in the first place."""
    head, calibration = trained.head, trained.calibration
    for number in (head.cost, calibration.temperature, calibration.tile_temperature):
        check_number("C, or a temperature,", number, positive=True)
    check_count("held_out", calibration.held_out, least=0)
    (n_classes,), branches = trained.classes.shape, trained.for_head.branches
    n_svms = len(positive_classes(n_classes))
    shapes = {
        "the SVM": (head.coef.shape, (n_svms, vector_length(branches))),
        "the intercept": (head.intercept.shape, (n_svms,)),
        "the count": (trained.class_counts.shape, (max(n_classes, 2),)),
    }
    for name, (found, expected) in shapes.items():
        if found != expected:
            raise ValueError(f"{name} does not fit the classes and the encoders")
    if not all(np.isfinite(each).all() for each in (head.coef, head.intercept)):
        raise ValueError("it holds NaN or infinity")
    check_novelty(trained.novelty, vector_length(branches), signature_length(branches))


def _check_names_differ(branches: Sequence[Branch]) -> None:
    """A file knows a user's class by its name alone, so that it may move to another module."""
    kinds = {type(step) for branch in branches for step in branch[:2]} - {*BUILT_IN.values()}
    if len(names := sorted(kind.__name__ for kind in kinds)) > len(set(names)):
        raise TypeError(f"two of the classes {', '.join(names)} have one name. Rename one.")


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
            f"this {type(extractor).__name__} does not give the descriptors that it gave in "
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
