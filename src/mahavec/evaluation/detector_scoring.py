"""A detector on a labelled set, which counts as two classes: good, and all the rest."""

from typing import Any

import numpy as np

from mahavec.anomalies.anomaly_detector import AnomalyDetector, detector_warnings
from mahavec.anomalies.verdicts import anomalies_of
from mahavec.core.checks import is_count
from mahavec.datasets.dataset import Dataset, relabelled
from mahavec.datasets.good_images import good_label_among
from mahavec.embedding.estimator import executor_of, state_of
from mahavec.embedding.resolving import name_of_method
from mahavec.evaluation.leaks import audit_for_testing
from mahavec.evaluation.records import Answers, Outcome, Record, Tested
from mahavec.evaluation.results import Evaluation, evaluation_of
from mahavec.evaluation.splits import Split
from mahavec.evaluation.stopwatch import Stopwatch


def score_detector(
    model: AnomalyDetector, data: Dataset, good_label: Any, skip_broken: bool, near_copies: bool
) -> Evaluation:
    detector, executor, warnings = state_of(model), executor_of(model), detector_warnings(model)
    kinds, good = data.labels.astype(str), good_label_among(data.labels, good_label)
    others = set(kinds.tolist()) - {good} or {"defective"}
    defective = others.pop() if len(others) == 1 else "defective"
    classes = sorted([good, f"not {good}" if defective == good else defective])
    sought = 1 - classes.index(good)
    labels = np.where(kinds == good, good, classes[sought])
    two = relabelled(data, labels)
    audit, leaks = audit_for_testing(detector, two, executor, skip_broken, near_copies)

    stopwatch = Stopwatch(executor, len(audit.data))
    answers, remarks = detector.score(
        list(audit.data.images), stopwatch.executor, infos=audit.infos
    )
    found = anomalies_of(answers, model.threshold_)
    # These only rank the images. They pass a half at the threshold.
    ranks = 0.5 + np.arctan(found.novelty - model.threshold_) / np.pi
    outcome = Outcome(
        split=Split(np.empty(0, np.int64), np.arange(len(audit.data))),
        answers=Answers(
            probabilities=np.where(np.arange(2) == sought, ranks[:, None], 1 - ranks[:, None]),
            predicted=np.where(found.unusual, sought, 1 - sought),
            unusual=found.unusual,
            tiles=np.zeros(2, np.int64),
        ),
        calibrated=False,
        model=lambda: model,
        predict_seconds=stopwatch.seconds(),
    )
    tested = Tested(model, [outcome], audit, classes)
    tested.sought, tested.novelty = sought, found.novelty
    seed = model.random_state if is_count(model.random_state, 0) else None
    methods = {name_of_method(model): tested}
    record = Record(
        methods, classes, "the saved model", seed, omissions=leaks, kinds=kinds[audit.rows]
    )
    return evaluation_of(record, [*warnings, *remarks, *audit.warnings(splitting=False)])
