"""One method on one split, kept on disk so that a long evaluation resumes."""

import json
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from sklearn.base import clone

from mahavec.classify.branches import Branch
from mahavec.classify.classifier import ImageClassifier
from mahavec.classify.model_file import load, save
from mahavec.classify.packing import Tensors, checksum, pack, pack_settings
from mahavec.classify.predictions import roll_up
from mahavec.encoders.fisher import FisherVector
from mahavec.encoders.vlad import VLAD
from mahavec.evaluation.results import Outcome, by_class, tiles_right, versions
from mahavec.evaluation.splits import Split
from mahavec.evaluation.survey import Survey
from mahavec.features.color import LocalColor
from mahavec.features.sift import DenseSIFT
from mahavec.images.census import Look
from mahavec.runtime.cache import Cache, cache_key, source_digest, using_cache
from mahavec.runtime.progress import displayed_by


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
    branches: list[Branch]  # Their extractors say which weights a network has.
    survey: Survey
    looks: list[Look]
    split: Split
    store: Cache

    def __post_init__(self) -> None:
        # Nothing tells when the code of a user's own class has changed, so it gets no key.
        self._key: str | None = None
        tensors: Tensors = {}
        try:
            settings = pack_settings(self.classifier, "settings", tensors)
            settings["extractors"] = pack([b.extractor for b in self.branches], "", tensors)
        except TypeError:
            return
        own_module = '"type": "module"' in json.dumps(settings)
        if own_module or type(self.classifier) is not ImageClassifier:
            return
        survey, (train, test) = self.survey, self.split
        counted = np.concatenate([train, test]) if self.classifier.tile else train  # See `tiles`.
        # Not the files' names: the results hold for the same pictures under any name.
        self._key = cache_key(
            source_digest(),
            versions(),
            checksum(settings, tensors),
            [_content(self.looks[index]) for index in (*train, *test)],
            [repr(label) for label in survey.data.labels[counted].tolist()],
            survey.groups[train].tolist(),
        )

    def kept(self) -> Outcome | None:
        """The result of an earlier run, if there is one and it is whole."""
        found = None if self._key is None else self.store.read(self._key, "result")
        return None if found is None else self._outcome(found)

    def compute(self) -> Outcome:
        load_kernels()
        data, test = self.survey.data, self.split.test
        start = time.perf_counter()
        model = self._train()
        trained = time.perf_counter()
        with using_cache(self.store):
            predictions = roll_up(model._state(), model._scores(data.images[test]))
        found = {
            "probabilities": by_class(
                predictions.probabilities, model.classes_, self.survey.classes
            ),
            "unusual": predictions.unusual,
            "tiles": np.array(tiles_right(predictions, data.labels[test])),
            "seconds": np.array([trained - start, time.perf_counter() - trained]),
            "held_out": np.array([model._state().held_out]),
        }
        if self._key is not None:
            self.store.write(self._key, "result", found)
            with self.store.writing(self._key, "model") as path:
                save(model, path)
        return self._outcome(found)

    def model(self) -> ImageClassifier:
        if self._key is not None:
            with suppress(OSError, ValueError):
                model = load(self.store.path(self._key, "model"))
                return model.set_params(device=self.classifier.device)  # type: ignore[no-any-return]
        return self._train()  # The same seed gives the same model again.

    def _train(self) -> ImageClassifier:
        data, rows = self.survey.data, self.split.train
        model: ImageClassifier = clone(self.classifier)
        looks = [self.looks[row] for row in rows]
        with using_cache(self.store):
            model._fit(list(data.images[rows]), data.labels[rows], self.survey.groups[rows], looks)
        return model

    def _outcome(self, found: dict[str, Any]) -> Outcome:
        train_seconds, predict_seconds = found["seconds"].tolist()
        return Outcome(
            split=self.split,
            probabilities=found["probabilities"],
            unusual=found["unusual"],
            tiles=tuple(found["tiles"].tolist()),
            train_seconds=train_seconds,
            predict_seconds=predict_seconds,
            calibrated=bool(found["held_out"][0]),
            model=self.model,
        )


def _content(look: Look) -> str:
    """All that a result can depend on. A mask file shows in the boxes."""
    return cache_key(look.fingerprint, look.level, look.boxes)
