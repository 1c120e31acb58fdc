"""The method `auto`: a few recipes, compared on the images that calibration holds out.

A calibrated training already scores each fold with a model that never saw it, and a seed gives
every recipe the same folds. So a trial is one ordinary training, and the winner's is the result.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from mahavec.core.arrays import Array, Float64Array, Indices
from mahavec.embedding.recipes import METHODS
from mahavec.embedding.training_set import TrainingSet
from mahavec.features.backbones.loading import is_downloaded
from mahavec.features.backbones.official import DEFAULT_BACKBONE
from mahavec.heads.classes import ClassHead
from mahavec.models.fitted import Choice, FittedModel
from mahavec.models.settings import ClassifierSettings
from mahavec.models.training import Fold, Trainer
from mahavec.preprocessing.audit import Audit
from mahavec.preprocessing.tiles import ImageChangedError
from mahavec.runtime.executor import Executor
from mahavec.runtime.progress import Deadline, OutOfTimeError
from mahavec.runtime.text import counted

# A method and its settings, named as on the command line. The likeliest to win come first.
RECIPES: dict[str, dict[str, Any]] = {
    "fast": {"method": "fast"},
    "deep": {"method": "deep"},
    "probe": {"method": "probe"},
    "fast --metric local": {"method": "fast", "metric": "local"},
    "fast --encoding bow": {"method": "fast", "encoding": "bow"},
    "tuned": {"method": "tuned"},  # It takes longer than all the others together.
}
_MOST_ROWS = 1500  # Images or tiles in a trial. With more, the winner is then trained on all.
_LEAST_A_CLASS = 6


class _TriedRecipe(NamedTuple):
    name: str
    trained: FittedModel[ClassHead]
    folds: list[Fold]
    right: Float64Array  # It is 1 or 0 for each image, or NaN if that was never held out.


def has_network(model: ClassifierSettings) -> bool:
    """`auto` starts no download that was not asked for."""
    return model.backbone is not None or is_downloaded(DEFAULT_BACKBONE)


def recipe(model: ClassifierSettings, name: str) -> ClassifierSettings:
    """What the user has set wins over the recipe's own settings."""
    own = {k: v for k, v in RECIPES[name].items() if k == "method" or getattr(model, k) is None}
    backbone = model.backbone if METHODS[own["method"]].backbone else None
    chosen: ClassifierSettings = clone(model).set_params(**own, backbone=backbone)
    return chosen


def choose(
    model: ClassifierSettings,
    audit: Audit,
    weights: Float64Array | None,
    seed: int,
    executor: Executor,
) -> tuple[FittedModel[ClassHead], list[Fold]]:
    deadline, tried = Deadline(model.time_budget), _some(audit, seed)
    data, groups = TrainingSet(audit, weights, tried), audit.data.groups[tried]

    def trial(name: str, executor: Executor) -> _TriedRecipe:
        settings = recipe(model, name).set_params(calibrate=True)
        trained, folds = (trainer := Trainer(settings, data, seed, executor)).train()
        return _TriedRecipe(name, trained, folds, trainer.merits(trained, folds))

    first, *others = RECIPES
    best, untried = trial(first, executor), dict[str, list[str]]()
    scores = {first: balanced_mean(best.right, data.codes)} if best.folds else {}
    n_held = {first: int((~np.isnan(best.right)).sum())}
    can_be_beaten = bool(scores) and scores[first] < 1
    for name in others if can_be_beaten else []:
        try:
            if METHODS[RECIPES[name]["method"]].backbone and not has_network(model):
                raise FileNotFoundError("'mahavec fetch dinov2-small' would bring the weights")
            deadline.check()
            rival = trial(name, replace(executor, deadline=deadline))
            if not rival.folds:
                raise ValueError("no image could be held out")
        except OutOfTimeError:
            untried.setdefault(f"the {model.time_budget:g} s would not suffice", []).append(name)
        except ImageChangedError:
            raise
        except (ImportError, OSError, ValueError) as error:
            untried.setdefault(str(error).splitlines()[0].rstrip("."), []).append(name)
        else:
            scores[name] = balanced_mean(rival.right, data.codes)
            n_held[name] = int((~np.isnan(rival.right)).sum())
            if is_clearly_ahead(rival.right - best.right, data.codes, groups):
                best = rival

    trained, folds = best.trained, best.folds
    if len(tried) < len(audit.data):
        whole = TrainingSet(audit, weights)
        trained, folds = Trainer(recipe(model, best.name), whole, seed, executor).train()
    reason = _reason(best, scores, n_held, untried)
    return replace(trained, choice=Choice(best.name, reason, scores)), folds


def _some(audit: Audit, seed: int) -> Indices:
    """The images to compare on: all, or as many of each class as make up `_MOST_ROWS`."""
    labels, n_rows = audit.data.labels, sum(len(info.boxes) for info in audit.infos)
    if n_rows <= _MOST_ROWS:
        return np.arange(len(labels))
    shuffled, classes = np.random.default_rng(seed).permutation(len(labels)), np.unique(labels)
    each = max(_MOST_ROWS * len(labels) // n_rows // len(classes), _LEAST_A_CLASS)
    return np.sort(np.concatenate([shuffled[labels[shuffled] == c][:each] for c in classes]))


def _shares(values: Float64Array, codes: Indices) -> Float64Array:
    """Each image's weight in a mean that counts every class alike; 0 where its value is NaN."""
    known = ~np.isnan(values)
    sizes = np.bincount(codes, known)
    return np.asarray(known / np.maximum(sizes[codes], 1) / max(int((sizes > 0).sum()), 1))


def balanced_mean(values: Float64Array, codes: Indices) -> float:
    return round(float(_shares(values, codes) @ np.nan_to_num(values)), 9)


def is_clearly_ahead(gains: Float64Array, codes: Indices, groups: Array, n_errors: int = 1) -> bool:
    """Whether the gain exceeds so many standard errors over groups. The best may be only lucky."""
    gain, members = (
        balanced_mean(gains, codes),
        np.unique(groups.astype(str), return_inverse=True)[1],
    )
    spread = np.bincount(members, _shares(gains, codes) * (np.nan_to_num(gains) - gain))
    return gain > n_errors * math.sqrt(spread @ spread)


def _reason(
    best: _TriedRecipe,
    scores: dict[str, float],
    n_held: dict[str, int],
    untried: dict[str, list[str]],
) -> str:
    if not scores:
        return "There were too few images or groups to hold any out, so nothing was compared."
    held = counted(most := max(n_held.values()), "held-out image")
    if len(scores) == 1 and not untried:
        return f"It was right on all {held}, so no other could do better."
    listed = ", ".join(
        f"{name} {score:.1%}" + (f" (on {n_held[name]:,} of them)" if n_held[name] < most else "")
        for name, score in scores.items()
    )
    sentences = [f"Balanced accuracy on {held}: {listed}."]
    if max(scores.values()) > scores[best.name]:
        sentences.append("A later recipe must lead by more than a standard error, and none did.")
    sentences += [f"Not tried: {', '.join(names)} ({why})." for why, names in untried.items()]
    return " ".join(sentences)
