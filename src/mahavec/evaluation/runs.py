"""One method on one split, kept on disk so that a long evaluation resumes."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone

from mahavec._source import source_digest
from mahavec.core.arrays import Indices, Map
from mahavec.datasets.dataset import Dataset
from mahavec.embedding.branches import Branch
from mahavec.embedding.estimator import MACHINE_PARAMS
from mahavec.embedding.resolving import name_of_method
from mahavec.evaluation.other_classifiers import set_seed_and_cores
from mahavec.evaluation.records import SplitOutcome
from mahavec.evaluation.results import versions
from mahavec.evaluation.splits import Split
from mahavec.evaluation.trials import Trial, TrialArrays, is_plain_classifier
from mahavec.heads.testing import SplitPredictions
from mahavec.io.pixels import is_path
from mahavec.models.auto import has_network
from mahavec.models.classifier import ImageClassifier
from mahavec.models.regressor import ImageRegressor
from mahavec.models.settings import SupervisedSettings
from mahavec.persistence.model_file import load, save
from mahavec.persistence.packing import Tensors, checksum, pack, pack_settings
from mahavec.preprocessing.audit import Audit
from mahavec.preprocessing.requests import portable
from mahavec.runtime.cache import Cache, cache_key
from mahavec.runtime.cluster import Task
from mahavec.runtime.executor import Executor


@dataclass(eq=False)
class Run:
    estimator: Any
    branches: list[Branch]  # Their extractors say which weights a network has.
    audit: Audit
    split: Split
    cache: Cache

    def __post_init__(self) -> None:
        self._key = None if (settings := self._settings()) is None else self._key_for(settings)

    def kept(self) -> SplitOutcome | None:
        """The result of an earlier run, if there is one and it is whole."""
        found = None if self._key is None else self.cache.read(self._key, "result")
        return None if found is None else self._outcome(found)

    def keep(self, model: ImageClassifier | None, found: TrialArrays) -> SplitOutcome:
        if self._key is not None and model is not None:
            self.cache.write(self._key, "result", found)
            with self.cache.writing(self._key, "model") as path:
                save(model, path)
        return self._outcome(found)

    def trial(self) -> Trial:
        training, test = map(self._part, self.split)
        return Trial(self.estimator, training, test, self.audit.classes)

    def task(self) -> Task:
        """The trial for a worker, which has one core for it and a current folder of its own."""
        set_seed_and_cores(model := clone(self.estimator), seed=None, n_jobs=1)
        if isinstance(model, SupervisedSettings) and not isinstance(model.method, str):
            model.method = self.branches  # They are pinned, so a worker refuses other weights.
        for key, value in model.get_params().items():
            if key.rpartition("__")[2] in ("backbone", "model") and _is_folder(value):
                model.set_params(**{key: str(portable(value))})
        parts = [self._part(rows, elsewhere=True) for rows in self.split]
        images = (image for part in parts for image in part.data.images)
        files = [file for image in images for file in self.audit.preprocessor.files_of(image)]
        return Task([Trial(model, parts[0], parts[1], self.audit.classes)], files)

    def model(self) -> Any:
        if self._key is not None:
            with suppress(OSError, ValueError):
                model = load(self.cache.path(self._key, "model"))
                return model.set_params(**{k: getattr(self.estimator, k) for k in MACHINE_PARAMS})
        with replace(Executor.create(), cache=self.cache).as_default():
            return self.trial().train()  # The same seed gives the same model again.

    def _part(self, rows: Indices, elsewhere: bool = False) -> Audit:
        """Its groups are those of the whole set, which its copies may have joined."""
        part = self.audit.subset(rows)
        images = map(portable, part.data.images) if elsewhere else part.data.images
        data = Dataset(images, part.data.labels, self.audit.groups[rows], target=part.data.target)
        return replace(part, data=data)

    def _settings(self) -> str | None:
        """None if the code may be a user's own, since nothing tells when that has changed."""
        if type(self.estimator) not in (ImageClassifier, ImageRegressor):
            return None
        tensors: Tensors = {}
        try:
            settings = pack_settings(self.estimator, "settings", tensors)
            settings["extractors"] = pack([b.extractor for b in self.branches], "", tensors)
        except TypeError:
            return None
        if any(f'"type": "{kind}"' in json.dumps(settings) for kind in ("module", "own")):
            return None
        return checksum(settings, tensors)

    def _key_for(self, settings: str) -> str:
        audit, model, (train, test) = self.audit, self.estimator, self.split
        # The test images' labels decide how many tiles were right.
        labelled = np.concatenate([train, test]) if model.tile else train
        # File names are left out, since the results hold for the same pictures under any name.
        return cache_key(
            source_digest(),
            versions(),
            settings,
            repr(audit.preprocessor.conditions),
            [audit.infos[index].content for index in (*train, *test)],
            [repr(label) for label in audit.data.labels[labelled].tolist()],
            audit.classes,
            audit.groups[train].tolist(),
            audit.groups[test].tolist(),
            [str(model.max_memory), str(model.device)],  # They move roundings.
            name_of_method(model) == "auto" and has_network(model),
        )

    def _outcome(self, found: TrialArrays) -> SplitOutcome:
        train_seconds, predict_seconds = found["seconds"].tolist()
        return SplitOutcome(
            split=self.split,
            answers=SplitPredictions(*(found[name] for name in SplitPredictions._fields)),
            calibrated=bool(found["calibrated"][0]),
            model=self.model if is_plain_classifier(self.estimator) else None,
            train_seconds=train_seconds,
            predict_seconds=predict_seconds,
            choice=found["choice"].tobytes().decode() or None,
            warnings=json.loads(found["warnings"].tobytes()),
        )


class _WholeTrials:
    """Work for a cluster, whose workers each take whole trials."""

    def prepare(self, executor: Executor) -> None:
        pass

    def run(self, items: Sequence[Trial], thread_map: Map) -> Iterator[Any]:
        return map(Trial.run, items)

    def tasks(self, items: Sequence[Run], n_threads: int) -> Iterator[Task]:
        return map(Run.task, items)


def compute(runs: Sequence[Run], executor: Executor) -> Iterator[SplitOutcome]:
    """On a cluster, each worker takes whole runs; or if those are too few, part of each."""
    if executor.cluster is None or len(runs) < executor.cluster.n_threads():
        for run in runs:
            with executor.as_default():
                done = run.trial().run()
            yield run.keep(*done)
        return
    with executor.map(_WholeTrials(), runs) as results:
        for run, done in zip(runs, results, strict=True):
            yield run.keep(*done)


def _is_folder(value: Any) -> bool:
    return is_path(value) and Path(value).is_dir()
