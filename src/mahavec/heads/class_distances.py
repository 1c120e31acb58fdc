"""The Mahalanobis distance of a vector to the nearest class, from the classes' own vectors.

For a class of n rows with mean μ and scatter S = Σ (xᵢ − μ)(xᵢ − μ)ᵀ, the distance of x is

    λ · ((x − μ)ᵀ (S + λI)⁻¹ (x − μ) + 1/n),

in units of the rows' mean squared distance from their common mean. The rows are far fewer than
their numbers, so it is computed from their products K, as k(x, x) − k(x)ᵀ (K + λI)⁻¹ k(x). A large
constant that is added to every product stands for the free mean. In that form a group is left
out without a new fit.
"""

import numpy as np

from mahavec.core.arrays import Array, Float64Array, Indices
from mahavec.runtime.graph_values import Value, joined

RIDGE = 1.0
_FREE_MEAN = 1e3
LEAST_SPREAD = 1e-4  # The rows are of about unit length, and may be kept in 16 bits.


class ClassDistances:
    def __init__(self, rows: Array, codes: Indices) -> None:
        self._center = rows.mean(axis=0, dtype=np.float64)
        centred = rows - self._center
        self._unit = max(np.vdot(centred, centred) / len(rows), LEAST_SPREAD) ** 0.5
        self._members = [np.flatnonzero(codes == code) for code in np.unique(codes)]
        self._rows = [centred[members] / self._unit for members in self._members]
        self._inverses = [
            np.linalg.inv(own @ own.T + _FREE_MEAN + RIDGE * np.eye(len(own))) for own in self._rows
        ]

    def nearest(self, vectors: Array) -> Float64Array:
        scaled = (vectors - self._center) / self._unit
        return np.asarray(np.min([self._to(n, scaled)[0] for n in range(len(self._rows))], axis=0))

    def in_graph(self, vector: Value) -> Value:
        """`nearest`, by the first form above. In float32 the other would lose its digits."""
        scaled, distances = (vector - self._center) / self._unit, []
        for rows in self._rows:
            centred, offset = rows - rows.mean(axis=0), scaled - rows.mean(axis=0)
            root = np.linalg.cholesky(centred @ centred.T + RIDGE * np.eye(len(rows)))
            explained = ((offset @ np.linalg.solve(root, centred).T) ** 2).reduce("Sum")
            rest = ((offset**2).reduce("Sum") - explained).maximum(0)
            distances.append((rest + RIDGE / len(rows)).reshape(1))
        return joined(distances).reduce("Min")

    def nearest_held_out(self, rows: Array, groups: Indices) -> Float64Array:
        """For the rows that it was made from, each with its own group left out of every class."""
        scaled, by_class = (rows - self._center) / self._unit, []
        for number, members in enumerate(self._members):
            distances, weights = self._to(number, scaled)
            for group in np.unique(groups[members]):
                asked, gone = groups == group, np.flatnonzero(groups[members] == group)
                lost, block = weights[asked][:, gone], self._inverses[number][np.ix_(gone, gone)]
                distances[asked] += (lost * np.linalg.solve(block, lost.T).T).sum(axis=1)
            by_class.append(distances)
        return np.asarray(np.min(by_class, axis=0))

    def _to(self, number: int, scaled: Float64Array) -> tuple[Float64Array, Float64Array]:
        """The distances to one class, and the weights of its rows that come nearest to each."""
        rows = self._rows[number]
        products = scaled @ rows.T + _FREE_MEAN
        weights = products @ self._inverses[number]
        distances = (scaled * scaled).sum(axis=1) + _FREE_MEAN - (weights * products).sum(axis=1)
        return np.maximum(distances, RIDGE / len(rows)), weights
