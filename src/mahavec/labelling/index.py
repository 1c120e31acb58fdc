"""The vectors of a set of images without labels, kept in the cache for the next time."""

import json
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import joblib
import numpy as np
from sklearn.base import clone
from sklearn.utils.extmath import randomized_svd

from mahavec._source import source_digest
from mahavec.core.arrays import Float32Array, Indices
from mahavec.datasets.dataset import without_groups
from mahavec.embedding.estimator import MACHINE_PARAMS, executor_of, state_of
from mahavec.embedding.image_encoder import ImageEncoder, fit_encoder
from mahavec.embedding.recipes import NEED_A_HEAD
from mahavec.embedding.resolving import (
    branches_of,
    check_embedding,
    default_method,
    preprocessor_of,
)
from mahavec.embedding.sizes import with_remarks_on_shrinking
from mahavec.encoders.encoder import needs_labels
from mahavec.evaluation.factors import Factor, factors_of_files
from mahavec.io.pixels import ImageLike, has_name
from mahavec.models.classifier import ImageClassifier
from mahavec.persistence.model_file import load, save
from mahavec.preprocessing import inspection
from mahavec.preprocessing.audit import Audit, audit_of
from mahavec.preprocessing.inspection import ImageInfo
from mahavec.preprocessing.preprocessor import Preprocessor
from mahavec.preprocessing.tiles import IMAGE_ERRORS, NoForegroundError
from mahavec.runtime.cache import Cache, cache_key
from mahavec.runtime.executor import Executor
from mahavec.runtime.files import atomic_write
from mahavec.runtime.resuming import stamp
from mahavec.runtime.text import counted, one_line

_MOST_TO_FIT = 400  # More images would not improve a codebook.
_AXES = 512


@dataclass(frozen=True, eq=False)
class Index:
    encoder: ImageEncoder
    rows: Indices  # These are the images that have a vector.
    vectors: Float32Array
    duplicates: Indices  # Copies have the same number.
    problems: dict[int, str]  # It says why an image has no vector. A mask has no entry.
    unreadable: list[int]
    remarks: list[str]
    contents: list[str]  # A digest of what each vector was made from.
    is_original: list[bool]  # Whether its image was there when the encoder was fitted.
    factors: list[Factor]  # What the files of `rows` say of themselves.
    key: str = ""  # It changes with the images and the method.

    def warnings(self) -> list[str]:
        if not self.problems:
            return self.remarks
        heading = f"{counted(len(self.problems), 'image')} left out:"
        return [*self.remarks, "\n".join([heading, *self.problems.values()])]

    def likeness(self, queries: Float32Array) -> Float32Array:
        """The cosines, with a row for each query."""
        lengths = np.sqrt(np.einsum("ij,ij->i", self.vectors, self.vectors))
        return np.asarray((self.vectors @ unit_rows(queries).T).T / np.where(lengths, lengths, 1))

    def short_vectors(self) -> Float32Array:
        """At unit length, on their main axes. For a small set these keep every cosine."""
        left, spread, _ = self._decomposed(_AXES)
        return unit_rows(left * spread)

    def axes(self, most: int) -> Float32Array:
        return self._decomposed(most)[2]

    def _decomposed(self, most: int) -> tuple[Float32Array, ...]:
        with executor_of(self.encoder).threads():
            n_axes = min(most, *self.vectors.shape)
            return tuple(randomized_svd(self.vectors, n_axes, n_iter=1, random_state=0))


def unit_rows(rows: Float32Array) -> Float32Array:
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return np.asarray(rows / np.where(lengths, lengths, 1), np.float32)


def encoder_like(model: ImageClassifier) -> ImageEncoder:
    """One with the model's settings, as far as those need no labels."""
    encoder = ImageEncoder(**{key: getattr(model, key) for key in ImageEncoder().get_params()})
    if encoder.method in NEED_A_HEAD:
        encoder.set_params(method=default_method(encoder.get_params()))
    if any(needs_labels(branch.encoder) for branch in branches_of(encoder)):
        encoder.set_params(metric="global")
    return encoder


class Revisits:
    """For a folder that is indexed again and again: only the files that changed are studied."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._infos: dict[tuple[Any, ...], ImageInfo] = {}

    def inspect(
        self, images: Sequence[Any], reading: Preprocessor, executor: Executor, sketching: bool
    ) -> list[ImageInfo]:
        settings = repr(reading)
        keys = [(image, stamp(reading.files_of(image)), settings) for image in images]
        # An error may pass, as when the file's permissions are mended.
        due = [key for key in keys if key not in self._infos or self._infos[key].error]
        found = inspection.inspect_images([key[0] for key in due], reading, executor, sketching)
        self._infos |= zip(due, found, strict=True)
        return [self._infos[key] for key in keys]


def index_of(
    images: Sequence[ImageLike],
    encoder: ImageEncoder,
    near_copies: bool = True,
    revisits: Revisits | None = None,
) -> Index:
    """Fit a copy of the encoder on some of the images, and encode all that can be read."""
    branches, executor = check_embedding(encoder, None), executor_of(encoder)
    if not (isinstance(encoder.method, str) and isinstance(encoder.backbone, str | Path | None)):
        # A user's own code may change.
        return _computed(_survey(images, encoder, near_copies, None), clone(encoder), None)
    reading, cache = preprocessor_of(encoder), executor.cache or Cache()
    settings = clone(encoder).set_params(n_jobs=None, max_memory=None)
    steps = [one_line(each) for each in (settings, *(branch.extractor for branch in branches))]
    method = cache_key(source_digest(), steps, near_copies)
    key = cache_key(
        method,
        stamp(Path(file).absolute() for image in images for file in reading.files_of(image)),
        [str(image) if has_name(image) else joblib.hash(image) for image in images],
    )
    if (index := _kept(cache, key, encoder)) and not _any_mended(images, index):
        return replace(index, key=key)
    survey, earlier = _survey(images, encoder, near_copies, revisits), None
    of_the_folder = revisits and cache_key(
        method, str(revisits.folder), repr(survey.audit.preprocessor)
    )
    if of_the_folder and (latest := cache.read(of_the_folder, "latest")):
        earlier = _kept(cache, latest["key"].tobytes().decode(), encoder)
    _keep(index := _computed(survey, clone(encoder), earlier), cache, key)
    if of_the_folder:
        cache.write(of_the_folder, "latest", {"key": np.frombuffer(key.encode(), "u1")})
    return replace(index, key=key)


class _Survey(NamedTuple):
    audit: Audit
    problems: dict[int, str]
    unreadable: list[int]


def _survey(
    images: Sequence[ImageLike], encoder: ImageEncoder, near_copies: bool, revisits: Revisits | None
) -> _Survey:
    executor = executor_of(encoder)
    inspect = revisits.inspect if revisits else inspection.inspect_images
    reading, infos = inspection.inspect_for_training(
        images, preprocessor_of(encoder), executor, near_copies, inspect
    )
    unreadable = [row for row, info in enumerate(infos) if info.error]
    if reading.channels is None:
        infos = _of_the_usual_channels(infos)
    problems = {
        row: inspection.explained(info.error or NoForegroundError(), images[row], row)
        for row, info in enumerate(infos)
        if info.error or (info.shape and not info.boxes)
    }
    readable = [ImageInfo() if row in problems else info for row, info in enumerate(infos)]
    remarks = inspection.remarks(images, readable, reading)
    if not any(info.boxes for info in readable):
        raise ValueError("\n".join(["No image can be used.", *[*problems.values()][:3]]))
    data = without_groups(images, [0] * len(images))
    audit = audit_of(data, reading, readable, remarks, executor, near_copies)
    return _Survey(with_remarks_on_shrinking(audit, branches_of(encoder)), problems, unreadable)


def _computed(survey: _Survey, encoder: ImageEncoder, earlier: Index | None) -> Index:
    """An earlier index gives its encoder and its vectors, while most of the images were in it."""
    audit, executor = survey.audit, executor_of(encoder)
    images, contents = list(audit.data.images), [info.content for info in audit.infos]
    originals = set(compress(earlier.contents, earlier.is_original) if earlier else ())
    is_original = [content in originals for content in contents]
    if earlier and 2 * sum(is_original) > len(images):
        encoder, places = earlier.encoder, {c: n for n, c in enumerate(earlier.contents)}
        vectors = earlier.vectors[[places.get(content, 0) for content in contents]]
        if new := [row for row, content in enumerate(contents) if content not in places]:
            vectors[new], _ = state_of(encoder).encode([images[row] for row in new], executor)
    else:
        some = np.random.default_rng(0).permutation(len(images))[:_MOST_TO_FIT]
        fit_encoder(encoder, audit.subset(np.sort(some)))
        vectors, is_original = state_of(encoder).encode(images, executor)[0], [True] * len(images)
    found = (survey.problems, survey.unreadable, audit.remarks, contents, is_original)
    factors = list(factors_of_files(audit.infos))
    return Index(encoder, audit.rows, vectors, audit.duplicates.numbers, *found, factors)


def _of_the_usual_channels(infos: list[ImageInfo]) -> list[ImageInfo]:
    """One encoder cannot take both five channels and three, so the rarer kind counts as broken."""

    def kind(info: ImageInfo) -> str:
        return "1 or 3" if info.shape[2:] in ((), (3,)) else str(info.shape[2])

    kinds = Counter(kind(info) for info in infos if info.boxes)
    usual = max(kinds, key=kinds.__getitem__, default="")

    def checked(info: ImageInfo) -> ImageInfo:
        if not info.boxes or kind(info) == usual:
            return info
        error = ValueError(
            f"it has {counted((*info.shape, 1)[2], 'channel')}, and most images here have {usual}. "
            "Move it elsewhere, or set `channels`."
        )
        return info._replace(error=error, boxes=())

    return list(map(checked, infos))


def _any_mended(images: Sequence[ImageLike], index: Index) -> bool:
    """Whether a file that could not be read now can, under other permissions or limits."""
    reading = state_of(index.encoder).preprocessor
    for row in index.unreadable:
        with suppress(*IMAGE_ERRORS):
            reading.open(images[row])
            return True
    return False


def _keep(index: Index, cache: Cache, key: str) -> None:
    with cache.writing(key, "vectors") as path, atomic_write(path) as stream:
        np.save(stream, index.vectors)
    with cache.writing(key, "encoder") as path:
        save(index.encoder, path)
    lists = (index.unreadable, index.remarks, index.contents, index.is_original)
    notes = json.dumps([[*index.problems.items()], *lists, index.factors]).encode()
    arrays = {
        "rows": index.rows,
        "duplicates": index.duplicates,
        "notes": np.frombuffer(notes, "u1"),
    }
    cache.write(key, "index", arrays)


def _kept(cache: Cache, key: str, like: ImageEncoder) -> Index | None:
    with suppress(OSError, ValueError, EOFError):
        if arrays := cache.read(key, "index"):
            problems, *lists, factors = json.loads(arrays["notes"].tobytes())
            machine = {name: getattr(like, name) for name in MACHINE_PARAMS}
            encoder: Any = load(cache.path(key, "encoder")).set_params(**machine)
            vectors = np.load(cache.path(key, "vectors"), mmap_mode="r")
            rows, duplicates = arrays["rows"], arrays["duplicates"]
            lists.append([Factor(*each) for each in factors])
            return Index(encoder, rows, vectors, duplicates, dict(problems), *lists)
    return None
