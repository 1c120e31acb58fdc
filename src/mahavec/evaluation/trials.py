"""Training a classifier on one side of a split, and testing it on the other."""

import json
import time
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from mahavec.core.arrays import Array
from mahavec.embedding.estimator import executor_of, state_of
from mahavec.encoders.fisher import FisherVector
from mahavec.encoders.vlad import VLAD
from mahavec.evaluation.other_classifiers import answers_of_other, fit_other
from mahavec.evaluation.records import first_reader
from mahavec.evaluation.stopwatch import Stopwatch
from mahavec.exceptions import collected_warnings
from mahavec.features.dense_sift import DenseSIFT
from mahavec.features.local_patch import LocalPatch
from mahavec.heads.testing import LabelledImages
from mahavec.models.classifier import ImageClassifier
from mahavec.models.fitting import fit_audited
from mahavec.models.regressor import ImageRegressor
from mahavec.preprocessing.audit import Audit
from mahavec.runtime.executor import Executor

TrialArrays = dict[str, Array]  # A trial's answers, and what else an `SplitOutcome` needs.


@cache
def load_kernels() -> None:
    """Compile or load the kernels now, so that the first method is not charged for it."""
    branches = [(DenseSIFT(), FisherVector(2, max_iter=1)), (LocalPatch(), VLAD(2, max_iter=1))]
    images = np.random.default_rng(0).random((2, 20, 20))
    with Executor().as_default():
        ImageClassifier(branches, calibrate=False, random_state=0, n_jobs=1).fit(images, [0, 1])


def is_plain_classifier(model: Any) -> bool:
    """Whether it is one of our estimators, whose predictions no subclass has changed."""
    return _inherits(model, "predict", "predict_proba")


def _inherits(model: Any, *names: str) -> bool:
    base = ImageRegressor if isinstance(model, ImageRegressor) else ImageClassifier
    return all(getattr(type(model), name, None) is getattr(base, name, None) for name in names)


class Trial(NamedTuple):
    """All that one method on one split needs, and so all that a worker is sent."""

    estimator: Any
    training: Audit
    test: Audit
    classes: list[str]

    def train(self) -> Any:
        model = clone(self.estimator)
        if _inherits(model, "fit"):
            fit_audited(model, self.training)
        else:
            fit_other(model, self.training.data)
        return model

    def run(self) -> tuple[ImageClassifier | None, TrialArrays]:
        """What was found, and the model if it is one that the cache can keep."""
        load_kernels()
        start = time.perf_counter()
        with collected_warnings() as warnings:
            model = self.train()
        train_seconds, data = time.perf_counter() - start, self.test.data
        reader = first_reader(model)
        executor = Executor.create() if reader is None else executor_of(reader)
        stopwatch = Stopwatch(executor, len(data))
        if is_plain_classifier(model):
            trained = state_of(model)
            scores, _ = trained.score(list(data.images), executor_of(model), infos=self.test.infos)
            found = trained.head.assess(scores, model.false_alarms)
            answers = trained.head.to_measure(found, LabelledImages(data, self.classes))
            calibrated, choice = trained.head.is_calibrated, trained.choice
        else:
            answers = answers_of_other(model, data, self.classes)
            model, calibrated, choice = None, hasattr(model, "predict_proba"), None
        return model, answers._asdict() | {
            "seconds": np.array([train_seconds, stopwatch.seconds()]),
            "calibrated": np.array([calibrated]),
            "choice": np.frombuffer(choice.method.encode() if choice else b"", np.uint8),
            "warnings": np.frombuffer(json.dumps(warnings).encode(), np.uint8),
        }
