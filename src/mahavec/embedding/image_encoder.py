"""The estimator from images to vectors."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from mahavec.core.arrays import Array, Float32Array
from mahavec.core.checks import check_ordered, names_array
from mahavec.datasets.dataset import without_groups
from mahavec.embedding.branches import vector_length
from mahavec.embedding.codebooks import BranchFitter
from mahavec.embedding.embedding import Embedding
from mahavec.embedding.estimator import VectorEstimator, executor_of, set_state, state_of
from mahavec.embedding.recipes import NEED_A_HEAD
from mahavec.embedding.resolving import (
    branches_of,
    check_embedding,
    name_of_method,
    preprocessor_of,
    with_method,
)
from mahavec.embedding.sizes import with_remarks_on_shrinking
from mahavec.embedding.training_set import TrainingRows, TrainingSet
from mahavec.encoders.encoder import VectorsMixin, labels_among, needs_labels
from mahavec.encoders.sampling import draw_seed
from mahavec.exceptions import warn
from mahavec.io.pixels import image_list
from mahavec.preprocessing.audit import Audit, audit_images


@dataclass(repr=False, eq=False)
class ImageEncoder(VectorsMixin, VectorEstimator[Embedding]):
    """Images to vectors: all of `ImageClassifier` but its SVM.

    With the same settings, images and seed, it gives the vectors of `ImageClassifier.encode`.

    Parameters
    ----------
    method : str, list or None, default=None
        A method's name, as for `ImageClassifier`, but not "auto" or "tuned"; or your own branches,
        as a list of (extractor, encoder) or (extractor, encoder, weight): see `Branch`.
        None is "deep". It is "fast" beside a setting that needs words, such as `n_words`, or
        with a warning if the network is neither on this machine nor can be downloaded.
    {shared}

    Attributes
    ----------
    branches_ : list of Branch
        Fitted on all the training images.

    See Also
    --------
    ImageClassifier : The same with a calibrated SVM, which also cross-fits the codebooks.

    References
    ----------
    - Matsuzawa, Relator, Takei, Omachi and Kato, "Mahalanobis Encodings for Visual
      Categorization", IPSJ Transactions on Computer Vision and Applications 7, 69–73, 2015.
    - Zieliński et al., "Deep learning approach to describe and classify fungi microscopic
      images", PLoS ONE, 2020.

    Examples
    --------
    >>> import mahavec as mv
    >>> images = mv.load_images("photos/").images
    >>> mv.ImageEncoder("GMahaFV", n_words=4, random_state=0).fit_transform(images).shape
    (18, 1024)
    """

    def fit(self, images: Any, y: Any = None, *, skip_broken: bool = False) -> Self:
        """Learn the codebooks. All images are read first, and any broken ones are named together.

        Parameters
        ----------
        images : sequence of paths or arrays
            The training images.
        y : sequence of shape (n_images,) or None, default=None
            Their labels. Only the local metric needs them.
        skip_broken : bool, default=False
            Leave out the images that cannot be read, with a warning. `transform` and
            `fit_transform` still refuse them, since each image must have its row.

        Returns
        -------
        self
        """
        if (name := name_of_method(encoder := with_method(self))) in NEED_A_HEAD:
            raise ValueError(
                f'The method "{name}" compares classifiers, and an ImageEncoder has none. Choose '
                'another, such as "fast" or "deep".'
            )
        if y is not None:
            check_ordered(images, "image")
        if not (images := image_list(images)):
            raise ValueError("There are no images to train on.")
        labels, executor = _labels_for(encoder, y, len(images)), executor_of(self)
        branches = check_embedding(encoder, labels)
        of_one_class = without_groups(images, [0] * len(images))
        audit = audit_images(of_one_class, preprocessor_of(self), executor, skip_broken=skip_broken)
        warn(*with_remarks_on_shrinking(audit, branches).remarks)
        fit_encoder(encoder, audit, None if labels is None else labels[audit.rows])
        set_state(self, state_of(encoder), encoder.method)
        return self

    def transform(self, images: Any, /) -> Float32Array:
        """Give each image's vector; for a tiled scan, the mean of its tiles'.

        Parameters
        ----------
        images : sequence of paths or arrays
            One that is broken or has no foreground is an error.

        Returns
        -------
        float32 array of shape (n_images, n_features)
            One that exceeds `max_memory` is mapped from a temporary file.
        """
        return self._encode(images)

    @property
    def _n_features_out(self) -> int:
        return vector_length(self.branches_)


def _labels_for(encoder: ImageEncoder, y: Any, n_images: int) -> Array | None:
    """A `Pipeline` passes on any target. Only a branch that needs labels is strict with it."""
    if y is not None and any(needs_labels(branch.encoder) for branch in branches_of(encoder)):
        y = names_array(y, "label")
    return labels_among(y, n_images)


def fit_encoder(encoder: ImageEncoder, audit: Audit, labels: Array | None = None) -> None:
    """Fit it on images that have been read."""
    data = TrainingSet(audit)
    everything = np.arange(len(audit.rows))
    executor = executor_of(encoder)
    rows = TrainingRows(data, branches_of(encoder, data.shapes, data.has_objects), executor)
    fitter = BranchFitter(rows, labels, draw_seed(encoder.random_state))
    with executor.stage("Fitting codebooks", len(rows.branches)) as advance:
        set_state(encoder, data.embedding(fitter.fit(everything, advance), everything))
