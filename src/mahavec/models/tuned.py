"""The method `tuned`: a tuned network where that helps, and otherwise `deep`.

A seed gives both the same folds, so they are compared on images that neither had seen. Those are
few, so a tie goes by what is usual: tuning helps on single objects, and not on whole fields.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from mahavec.core.arrays import Float64Array
from mahavec.embedding.branches import networks_of
from mahavec.embedding.training_set import TrainingSet
from mahavec.models.auto import balanced_mean, is_clearly_ahead
from mahavec.models.fitted import Choice, FittedModel
from mahavec.models.settings import SupervisedSettings
from mahavec.models.training import Fold, Trainer
from mahavec.runtime.executor import Executor
from mahavec.runtime.text import counted
from mahavec.tuning.symmetry import SYMMETRIES


def choose(
    model: SupervisedSettings, data: TrainingSet, seed: int, executor: Executor
) -> tuple[FittedModel[Any], list[Fold]]:
    settings = clone(model).set_params(**{k: True for k in model.get_params() if k == "calibrate"})
    frozen = Trainer(clone(settings).set_params(method="deep"), data, seed, executor)
    plain, plain_folds = frozen.train()
    if not plain_folds:
        reason = "There were too few images or groups to hold any out, so tuning was not tried."
        return replace(plain, choice=Choice("deep", reason, {})), plain_folds
    trainer = Trainer(settings, data, seed, executor)
    tuned, folds = trainer.train(trials_only=True)
    merits = {"deep": frozen.merits(plain, plain_folds), "tuned": trainer.merits(tuned, folds)}
    gains = merits["tuned"] - merits["deep"]
    has_objects = trainer.tuned is not None and trainer.tuned.tuner.framing.has_objects
    if has_objects:
        helps = not is_clearly_ahead(-gains, data.codes, data.groups)
    else:
        helps = is_clearly_ahead(gains, data.codes, data.groups, n_errors=2)
    means = {name: balanced_mean(own + 0 * gains, data.codes) for name, own in merits.items()}
    reason = f"{_comparison(trainer, means, gains)} {_RULES[has_objects, helps]}"
    accuracies = means if tuned.head.has_classes else {}
    if not helps:
        return replace(plain, choice=Choice("deep", reason, accuracies)), plain_folds
    tuned, folds = trainer.train()
    return replace(tuned, choice=Choice("tuned", f"{reason} {_how(tuned)}", accuracies)), folds


_RULES = {
    (True, True): "Each image has an object in its middle, where tuning usually helps.",
    (True, False): "Tuning was behind by more than a standard error, so the network stays frozen.",
    (False, True): "Tuning led by more than two standard errors.",
    (False, False): "On whole fields tuning must lead by two standard errors, and did not.",
}


def _comparison(trainer: Trainer, means: dict[str, float], gains: Float64Array) -> str:
    name, form = trainer.learner.merit
    listed = ", ".join(f"{method} {abs(mean):{form}}" for method, mean in means.items())
    return f"{name} on {counted(int((~np.isnan(gains)).sum()), 'held-out image')}: {listed}."


def _how(model: FittedModel[Any]) -> str:
    features = networks_of(model.branches)[-1]
    middle = f" The network looks at their middle {features.crop:.0%}." if features.crop < 1 else ""
    return f"The images were {SYMMETRIES[features.adapters.symmetry].in_words}.{middle}"
