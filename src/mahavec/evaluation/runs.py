"""One method on one split, kept on disk so that a long evaluation resumes."""

import shutil
import tempfile
import time
import warnings
import weakref
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
from sklearn.base import clone

from mahavec.classify.classifier import ImageClassifier
from mahavec.classify.model_file import load, save
from mahavec.classify.packing import Tensors, checksum, pack_settings
from mahavec.encoders.fisher import FisherVector
from mahavec.encoders.vlad import VLAD
from mahavec.evaluation.results import Outcome, by_class, versions
from mahavec.evaluation.splits import Split
from mahavec.evaluation.survey import Survey
from mahavec.features.color import LocalColor
from mahavec.features.sift import DenseSIFT
from mahavec.runtime.cache import Cache, cache_key, default_folder
from mahavec.runtime.files import PathLike, atomic_write, check_writable
from mahavec.runtime.progress import displayed_by


class Store(Cache):
    """The cache. If that is unwanted or cannot be written, a folder that goes with this object."""

    def __init__(self, cache: bool | PathLike) -> None:
        if cache is not False:
            folder = default_folder() if cache is True else Path(cache)
            try:
                super().__init__(folder)
                check_writable(folder / "probe")
                return
            except OSError:
                warnings.warn(
                    f"cannot write the cache {folder}, so this run could not resume. "
                    "Set MAHAVEC_CACHE to another folder.",
                    stacklevel=3,
                )
        super().__init__(Path(tempfile.mkdtemp(prefix="mahavec-")))
        weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)


@cache
def load_kernels() -> None:
    """Compile or load the kernels now, so that the first method is not charged for it."""
    branches = [(DenseSIFT(), FisherVector(2, max_iter=1)), (LocalColor(), VLAD(2, max_iter=1))]
    images = np.random.default_rng(0).random((2, 20, 20))
    with displayed_by(None):
        ImageClassifier(branches, calibrate=False, random_state=0, n_jobs=1).fit(images, [0, 1])


@dataclass(eq=False)
class Run:
    classifier: ImageClassifier
    survey: Survey
    split: Split
    store: Store

    def __post_init__(self) -> None:
        # Nothing tells when the code of a user's own class has changed, so it gets no key.
        self._key: str | None = None
        tensors: Tensors = {}
        try:
            settings = checksum(pack_settings(self.classifier, "settings", tensors), tensors)
        except TypeError:
            return
        if type(self.classifier) is not ImageClassifier:
            return
        survey, (train, test) = self.survey, self.split
        # Not the files' names: the results hold for the same pictures under any name.
        self._key = cache_key(
            versions(),
            settings,
            [survey.fingerprints[index] for index in (*train, *test)],
            [repr(label) for label in survey.data.labels[train].tolist()],
            survey.groups[train].tolist(),
        )

    def kept(self) -> Outcome | None:
        """The result of an earlier run, if there is one and it is whole."""
        if self._key is not None:
            with suppress(OSError, safetensors.SafetensorError, KeyError):
                found = safetensors.numpy.load(self.store.path(self._key, "result").read_bytes())
                if found.pop("checksum").tobytes().hex() == checksum({}, found):
                    return self._outcome(found)
        return None

    def compute(self) -> Outcome:
        load_kernels()
        start = time.perf_counter()
        model = self._train()
        trained = time.perf_counter()
        predictions = model.assess(self.survey.data.images[self.split.test])
        found = {
            "probabilities": by_class(
                predictions.probabilities, model.classes_, self.survey.classes
            ),
            "unusual": predictions.unusual,
            "seconds": np.array([trained - start, time.perf_counter() - trained]),
            "held_out": np.array([model._state().held_out]),
        }
        if self._key is not None:
            self._keep(self._key, model, found)
        return self._outcome(found)

    def model(self) -> ImageClassifier:
        if self._key is not None:
            with suppress(OSError, ValueError):
                return load(self.store.path(self._key, "model"))
        return self._train()  # The same seed gives the same model again.

    def _train(self) -> ImageClassifier:
        data, rows = self.survey.data, self.split.train
        model: ImageClassifier = clone(self.classifier)
        return model.fit(data.images[rows], data.labels[rows], self.survey.groups[rows])

    def _keep(self, key: str, model: ImageClassifier, found: Tensors) -> None:
        digest = np.frombuffer(bytes.fromhex(checksum({}, found)), np.uint8)
        try:
            with atomic_write(self.store.path(key, "result")) as stream:
                stream.write(safetensors.numpy.save(found | {"checksum": digest}))
            save(model, self.store.path(key, "model"))
        except OSError as error:  # A full disk must not cost the run itself.
            warnings.warn(f"this split is not kept for resuming: {error}", stacklevel=4)
        self.store.trim("model")  # Results are tiny, and a lost model is only trained again.

    def _outcome(self, found: dict[str, Any]) -> Outcome:
        train_seconds, predict_seconds = found["seconds"].tolist()
        return Outcome(
            split=self.split,
            probabilities=found["probabilities"],
            unusual=found["unusual"],
            train_seconds=train_seconds,
            predict_seconds=predict_seconds,
            calibrated=bool(found["held_out"][0]),
            model=self.model,
        )
