"""The model file: safetensors with JSON metadata, as `docs/model-format.md` describes."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from mahavec._version import __version__
from mahavec.embedding.branches import networks_of
from mahavec.embedding.estimator import ImageEstimator, idle_warnings
from mahavec.encoders.encoder import Encoder
from mahavec.exceptions import warn
from mahavec.features.backbones.loading import quickest_precision
from mahavec.features.deep_features import DeepFeatures
from mahavec.features.extractor import Extractor
from mahavec.features.network_passes import backbone_of, pin
from mahavec.persistence.description import ESTIMATORS, build_estimator, describe_estimator
from mahavec.persistence.packing import Tensors, TrustError, Unpacker, checksum, own_classes
from mahavec.runtime.devices import CPU
from mahavec.runtime.files import PathLike, atomic_write
from mahavec.runtime.limits import MODEL_BYTES, LimitError

FORMAT_VERSION = 3
_KEY = "mahavec"


def save(model: ImageEstimator[Any], path: PathLike) -> None:
    """Write a fitted model to one file. An earlier file stays until the new one is whole.

    Parameters
    ----------
    model : ImageClassifier, ImageRegressor, AnomalyDetector, PixelClassifier or ImageEncoder
        Of your own extractors and encoders, the file holds the names, settings and state, and
        never the code.
    path : path
        The file, usually ending in ".safetensors".

    Examples
    --------
    >>> import mahavec as mv
    >>> encoder = mv.ImageEncoder("EucFV", n_words=4).fit(mv.load_images("photos/").images)
    >>> mv.save(encoder, "encoder.safetensors")
    >>> mv.load("encoder.safetensors")
    ImageEncoder(method='EucFV', n_words=4)
    """
    if not isinstance(model, tuple(ESTIMATORS.values())):
        raise TypeError(
            "save takes a fitted AnomalyDetector, PixelClassifier, ImageRegressor, ImageClassifier "
            f"or ImageEncoder; got {type(model).__name__}."
        )
    warn(*idle_warnings(model))
    tensors: Tensors = {}
    description = {"format_version": FORMAT_VERSION, "written_by": __version__}
    description |= describe_estimator(model, tensors)
    tensors = {name: np.ascontiguousarray(tensor) for name, tensor in tensors.items()}
    text = json.dumps(description | {"sha256": checksum(description, tensors)})
    with atomic_write(path) as stream:
        stream.write(safetensors.numpy.save(tensors, {_KEY: text}))


def load(path: PathLike, *, backbone: Any = None, trusted: Sequence[type] = ()) -> Any:
    """Read a model that `save` wrote. No code from the file is run, and it names nothing to import.

    Parameters
    ----------
    path : path
        The file.
    backbone : str, path, torch.nn.Module or None, default=None
        Where the model's network is now. It is needed if that was a module of your own, or a
        folder that has moved. Other weights are refused.
    trusted : list of classes, default=()
        Your own subclasses of `Extractor` and `Encoder` that the model uses. They are matched by
        name, and must compute what they did in training.

    Returns
    -------
    ImageClassifier, ImageRegressor, AnomalyDetector, PixelClassifier or ImageEncoder
        Whichever was saved.
    """
    if not isinstance(trusted, list | tuple | set) or not all(map(_is_step_class, trusted)):
        raise ValueError(
            "trusted must list subclasses of mahavec.Extractor or mahavec.Encoder, such as "
            f"[MyExtractor]; got {trusted!r}."
        )
    model = load_with_description(path, trusted)[0]
    if backbone is not None:
        _point_to(backbone, model)
    return model


def _is_step_class(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, Extractor | Encoder)


def load_with_description(
    path: PathLike, trusted: Sequence[type] = ()
) -> tuple[ImageEstimator[Any], dict[str, Any]]:
    description, tensors = _read(Path(path))
    unpack = Unpacker(tensors, trusted)
    try:
        if not (needed := set(own_classes(description))) <= unpack.trusted.keys():
            names = ", ".join(sorted(needed))
            raise TrustError(
                f"it was trained with classes that are not mahavec's, and a file holds no code.\n"
                f"Import them in Python, and call mahavec.load(path, trusted=[{names}])."
            )
        return build_estimator(description, unpack), description
    except (LimitError, TrustError) as error:
        raise ValueError(f"Cannot load {path}: {error}") from None
    except (
        ArithmeticError,
        AttributeError,
        LookupError,
        RecursionError,
        TypeError,
        ValueError,
    ) as error:
        raise ValueError(
            f"{path} does not describe a model that mahavec {__version__} knows ({error!r}).\n"
            "Upgrade mahavec, or train the model again."
        ) from error


def _point_to(backbone: Any, model: ImageEstimator[Any]) -> None:
    networks = networks_of(model.branches_)
    if not networks:
        raise ValueError("This model uses no network. Leave out `backbone`.")
    in_8_bits = networks[0].precision == "int8"  # It is then loaded once, in the form that is used.
    precision = quickest_precision(backbone, CPU) if in_8_bits else "float32"
    given = backbone_of(DeepFeatures(backbone, precision=precision))
    matching = [each for each in networks if given.has_fingerprint(str(each.fingerprint))]
    for extractor in matching or networks:
        extractor.model = backbone
        extractor.model = pin(extractor).model  # Refuses other weights.


def _read(path: Path) -> tuple[dict[str, Any], Tensors]:
    if not path.is_file():
        raise FileNotFoundError(
            f"There is no model file {path}. Check the path, or make one with 'mahavec train'."
        )
    MODEL_BYTES.check(path.stat().st_size, path)
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            description = json.loads((file.metadata() or {})[_KEY])
            version = int(description["format_version"])
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except Exception as error:  # Whatever a foreign file makes the two parsers raise.
        if isinstance(error, MemoryError | PermissionError):
            raise
        raise ValueError(
            f"{path} is not a mahavec model, or is cut short.\n"
            "Give the file that 'mahavec train' wrote, or copy it again."
        ) from error
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{path} is in model format {version}, and mahavec {__version__} reads up to "
            f"{FORMAT_VERSION}. Upgrade mahavec."
        )
    if description.pop("sha256", None) != checksum(description, tensors):
        raise ValueError(
            f"{path} has been altered or damaged: its checksum does not match. "
            "Copy it again, or train the model again."
        )
    return description, tensors
