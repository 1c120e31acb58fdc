"""Watching a training through what a user's own encoder, and a progress display, are shown."""

from contextlib import contextmanager

import mahavec as mv
from mahavec.evaluation.scoring import fit_and_score
from mahavec.models.fitting import audit_training
from mahavec.runtime.executor import Executor


def spy_on_training(model, images, labels, groups=None):
    """Fit `model` with a Fisher vector that notes what it learns from.

    Returns the rows (images, or tiles) that each codebook saw, and the splits of the calibration.
    """
    rows, seen = {}, []

    class Sift(mv.DenseSIFT):
        def describe(self, pixels):
            found = super().describe(pixels)
            for values in found.values if pixels.shape[0] != 96 else []:  # Not the test image.
                rows.setdefault(values.tobytes(), set()).add(number_of(pixels))
            return found

    class Fisher(mv.FisherVector):
        def learn(self, descriptors, labels, rng):
            seen.append(set().union(*(rows[each.tobytes()] for each in descriptors if each.any())))
            super().learn(descriptors, labels, rng)

    def number_of(pixels):
        return order.setdefault(pixels.tobytes(), len(order))

    order, metric = {}, "local" if model.method == "LMahaFV" else "euclidean"
    model.set_params(method=[(Sift(), Fisher(metric=metric))], n_jobs=1)
    data = mv.Dataset(images, labels, groups)
    held_out = fit_and_score(model, audit_training(model, data, False, near_copies=True))
    return seen, held_out.splits if held_out else []


@contextmanager
def at_each_stage(action):
    """Call `action` with the description of each long stage, as it starts."""

    @contextmanager
    def display(description, _total):
        action(description)
        yield lambda amount: None

    with Executor(display=display).as_default():
        yield


def locally():
    """Work in this process, although a Dask client is open."""
    return Executor().as_default()
