"""One-vs-rest linear SVMs, solved on the Gram matrix: there are far fewer vectors than numbers."""

import numpy as np
from sklearn.svm import SVC

from mahavec.core.arrays import Array, Doubles, Indices, Singles
from mahavec.core.fitting import Map

_GRAM_ROWS = 128


def gram_matrix(vectors: Singles, run: Map) -> Doubles:
    gram = np.empty((len(vectors), len(vectors)))

    def fill(first: int) -> None:
        last = first + _GRAM_ROWS
        gram[first:last, :last] = vectors[first:last] @ vectors[:last].T

    list(run(fill, range(0, len(vectors), _GRAM_ROWS)))
    return np.tril(gram) + np.tril(gram, -1).T


def machine_classes(n_classes: int) -> range:
    """The class that each machine is positive for: every class, or of two only the second."""
    return range(n_classes) if n_classes > 2 else range(1, 2)


def fit_svms(
    gram: Doubles, codes: Indices, n_classes: int, costs: Doubles, run: Map
) -> tuple[Doubles, Doubles]:
    """Hinge-loss machines, with `costs` each vector's C. Returns signed duals and intercepts."""

    def fit(code: int) -> tuple[Doubles, float]:
        # The seed is unused, but without one scikit-learn draws from NumPy's global generator.
        machine = SVC(kernel="precomputed", tol=1e-4, random_state=0)
        machine.fit(gram, codes == code, sample_weight=costs)
        duals = np.zeros(len(gram))
        duals[machine.support_] = machine.dual_coef_[0]
        return duals, machine.intercept_[0]

    duals, intercepts = zip(*run(fit, machine_classes(n_classes)), strict=True)
    return np.array(duals), np.array(intercepts)


def class_scores(scores: Array) -> Doubles:
    """A column a class, from a column a machine."""
    return np.asarray(np.hstack([-scores, scores]) if scores.shape[1] == 1 else scores, np.float64)
