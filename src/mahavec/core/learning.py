"""From a sample of descriptors to a codebook: the metrics, and the words of each part."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mahavec.core.arrays import Array, Float32Array, Float64Array, Map
from mahavec.core.checks import check_finite
from mahavec.core.codebook import Codebook, identity, join
from mahavec.core.fitting import (
    Backend,
    Schedule,
    diagonal_em,
    kmeans,
    mixture_from_words,
    seed_words,
)
from mahavec.core.full_covariance import full_em
from mahavec.core.whitening import covariance, principal_axes, whitening

METRICS = ("euclidean", "global", "local")
COVARIANCES = ("diag", "block", "full")
_KMEANS_STEPS_BEFORE_EM = 5


@dataclass(frozen=True)
class CodebookPlan:
    """What to learn. `covariance` is None for k-means words, or one of `COVARIANCES`."""

    n_words: int
    metric: str
    ridge: float
    n_components: int | None
    max_iter: int
    tol: float
    covariance: str | None = None
    block_size: int = 8
    exact: bool = True  # Only a full covariance has anything to gain.


def words_per_class(n_words: int, n_classes: int) -> int:
    """Under the local metric, half of the words are shared out among the classes."""
    if n_words < 2 * n_classes:
        raise ValueError(
            f"The local metric needs 2 words a class, and {n_classes} classes need "
            f"{2 * n_classes}; got {n_words}.\n"
            "Raise `n_words`, or use the global metric, as the method GMahaFV does."
        )
    return n_words // (2 * n_classes)


def learn_codebook(
    sample: Array,
    class_rows: dict[str, Array],
    plan: CodebookPlan,
    rng: np.random.Generator,
    run: Map = map,
    advance: Callable[[float], None] = lambda share: None,
    device: Backend | None = None,
) -> tuple[Codebook, int]:
    """Return the codebook, and the most iterations that any part took.

    `class_rows` picks each class's descriptors for the local metric, and is empty otherwise.
    `advance` is told each share of the work as it is done.
    """
    _check_sample(sample, class_rows, plan)
    center = sample.mean(axis=0, dtype=np.float64)
    centred = np.subtract(sample, center, out=np.empty(sample.shape, np.float32))
    per_class = words_per_class(plan.n_words, len(class_rows)) if class_rows else 0
    selections: list[Array | slice] = [*class_rows.values(), slice(None)]
    counts = [per_class] * len(class_rows) + [plan.n_words - per_class * len(class_rows)]
    work = np.array([len(centred[:, 0][rows]) for rows in selections]) * counts
    whitenings = _whitenings(centred, selections, plan, run)

    parts, iterations = [], 0
    for rows, matrix, n_words, share in zip(
        selections, whitenings, counts, work / work.sum(), strict=True
    ):
        plain = plan.metric == "euclidean" and plan.n_components is None
        values = centred if plain else centred[rows] @ matrix.T.astype(np.float32)
        step = float(share) / plan.max_iter
        schedule = Schedule(plan.max_iter, plan.tol, run, partial(advance, step), device)
        part, done = fit_part(values, n_words, plan, rng, schedule)
        advance(step * (plan.max_iter - done))
        parts.append(part)
        iterations = max(iterations, done)
    return join(center, whitenings, parts), iterations


def _check_sample(sample: Array, class_rows: dict[str, Array], plan: CodebookPlan) -> None:
    n_rows, length = sample.shape
    if n_rows < plan.n_words:
        raise ValueError(
            f"{plan.n_words} words need at least as many descriptors, but the images gave {n_rows}."
            "\nLower `n_words`, or use more or larger images."
        )
    check_finite(sample)
    if (sample == sample[0]).all():
        raise ValueError(
            "All descriptors are alike, so there are no words to learn. "
            "Check that the images are not blank."
        )
    if plan.n_components is not None and plan.n_components > min(n_rows, length):
        raise ValueError(
            f"n_components is {plan.n_components}, but there are only {n_rows} descriptors of "
            f"{length} numbers. Lower it to {min(n_rows, length)} or less."
        )
    for name, rows in class_rows.items():
        if len(rows) < (needed := words_per_class(plan.n_words, len(class_rows))):
            raise ValueError(
                f"The local metric fits {needed} words to each class, but class {name!r} gave "
                f"{len(rows)} descriptors.\n"
                "Lower `n_words`, add images to that class, or use the global metric."
            )


def _whitenings(
    centred: Float32Array, selections: list[Array | slice], plan: CodebookPlan, run: Map
) -> list[Float64Array]:
    """Each part's W, the projection on principal axes included."""
    axes = identity(centred.shape[1])[0]
    if plan.metric == "euclidean" and plan.n_components is None:
        return [axes]
    overall = covariance(centred, run)
    if plan.n_components is not None:
        axes = principal_axes(overall)[1][: plan.n_components]
    if plan.metric == "euclidean":
        return [axes]
    own = [covariance(centred[rows], run) for rows in selections[:-1]]
    # A class of blank images has no covariance of its own, and borrows the overall one.
    usable = [c if np.trace(c) > 1e-10 * np.trace(overall) else overall for c in own]
    return [whitening(axes @ c @ axes.T, plan.ridge) @ axes for c in [*usable, overall]]


def fit_part(
    values: Float32Array,
    n_words: int,
    plan: CodebookPlan,
    rng: np.random.Generator,
    schedule: Schedule,
) -> tuple[Codebook, int]:
    """Fit words to `values`, which is overwritten."""
    # float32 wants numbers near 1, and a power of two changes no digits.
    unit = 2.0 ** math.frexp(float(max(values.max(), -values.min())) / 4)[1]
    values /= np.float32(unit)
    start = seed_words(values, n_words, rng)
    if plan.covariance is None:
        words, done = kmeans(values, start, schedule)
        return replace(words, means=words.means * unit), done
    briefly = Schedule(_KMEANS_STEPS_BEFORE_EM, plan.tol, schedule.run, device=schedule.device)
    words, _ = kmeans(values, start, briefly)
    if plan.covariance == "diag":
        words, done = diagonal_em(values, mixture_from_words(values, words, schedule), schedule)
        return replace(words, means=words.means * unit, variances=words.variances * unit**2), done
    block_size = plan.block_size if plan.covariance == "block" else values.shape[1]
    words, done = full_em(values, words, block_size, schedule, plan.exact)
    return replace(words, whitening=words.whitening / unit), done
