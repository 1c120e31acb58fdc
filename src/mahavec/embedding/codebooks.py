"""Fitting the branches' encoders, again and again, from one sample of a training set."""

from sklearn.base import clone

from mahavec.core.arrays import Array, Indices
from mahavec.embedding.branches import Branch
from mahavec.embedding.training_set import TrainingRows
from mahavec.encoders.encoder import Encoder, traits_of
from mahavec.encoders.sampling import draw_samples
from mahavec.runtime.progress import Advance


class BranchFitter:
    """It reads the images when it is made. `labels` has one for each image, or is None."""

    def __init__(self, rows: TrainingRows, labels: Array | None, seed: int) -> None:
        self._rows, self._labels = rows, labels
        traits = [traits_of(branch.encoder) for branch in rows.branches]
        quotas, examples = [each.quota for each in traits], any(t.needs_example for t in traits)
        self._samples = draw_samples(rows, quotas, seed, with_examples=examples)
        self.sample_shapes = [sample.values.shape for sample in self._samples]

    def fit(self, images: Indices, advance: Advance, for_users: bool = True) -> list[Branch]:
        """Copies of the branches, fitted on these images alone. It advances by 1 a branch.

        Only those `for_users` are made ready for `exact` to be changed later, which takes time.
        """
        executor, data, fitted = self._rows.executor, self._rows.data, []
        rows = data.rows_of(images)
        labels = None if self._labels is None else self._labels[data.owners[rows]]
        for branch, sample in zip(self._rows.branches, self._samples, strict=True):
            encoder = clone(branch.encoder)
            # The model's cores and device rule for this fit, and the encoder keeps its own.
            own = {k: v for k, v in encoder.get_params().items() if k in ("n_jobs", "device")}
            ruling = {"n_jobs": executor.n_jobs, "device": executor.device or own.get("device")}
            encoder.set_params(**{key: ruling[key] for key in own})
            with executor.as_default():  # A subclass's own `fit` would expect sets, not a sample.
                Encoder.fit(encoder, sample.of(rows)._replace(fixes_settings=not for_users), labels)
            fitted.append(branch._replace(encoder=encoder.set_params(**own)))
            advance(1)
        return fitted
