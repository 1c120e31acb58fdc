"""One-vs-rest linear SVMs, solved on the Gram matrix, for a few thousand vectors at most."""

import numpy as np

from mahavec.core.arrays import Float32Array, Float64Array, Indices, Map
from mahavec.heads.linear import positive_classes

_GRAM_ROWS = 128
_CACHE_MB = 16  # On each thread. A row of a given matrix is quick to fetch again.


def gram_bytes(n_rows: int) -> int:
    """The matrix, and its part for the training rows."""
    return 16 * n_rows**2


def fit_on_gram(
    vectors: Float32Array,
    gram: Float64Array,
    rows: Indices,
    codes: Indices,
    n_classes: int,
    costs: Float64Array,
    run: Map,
) -> tuple[Float32Array, Float64Array]:
    """Hinge-loss binary SVMs for `vectors[rows]`, with these codes and values of C."""
    from sklearn.svm import SVC  # It is slow to import, and a prediction does not need it.

    gram = gram[np.ix_(rows, rows)]

    def fit(code: int) -> tuple[Float32Array, float]:
        # The seed is unused, but without one scikit-learn draws from NumPy's global generator.
        svm = SVC(kernel="precomputed", tol=1e-4, cache_size=_CACHE_MB, random_state=0)
        svm.fit(gram, codes == code, sample_weight=costs)
        duals = np.zeros(len(vectors), np.float32)
        duals[rows[svm.support_]] = svm.dual_coef_[0]
        return duals, svm.intercept_[0]

    duals, intercepts = zip(*run(fit, positive_classes(n_classes)), strict=True)
    return np.array(duals) @ vectors, np.array(intercepts)


def gram_matrix(vectors: Float32Array, run: Map) -> Float64Array:
    gram = np.empty((len(vectors), len(vectors)))

    def fill(first: int) -> None:
        last = first + _GRAM_ROWS
        gram[first:last, :last] = vectors[first:last] @ vectors[:last].T
        gram[:first, first:last] = gram[first:last, :first].T
        corner = gram[first:last, first:last]
        corner[:] = (corner + corner.T) / 2

    list(run(fill, range(0, len(vectors), _GRAM_ROWS)))
    return gram
