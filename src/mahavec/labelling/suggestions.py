"""`suggest`: the labelling page's choice of images, from Python."""

from typing import Any

import numpy as np
from sklearn.base import clone

from mahavec.core.arrays import Indices
from mahavec.core.checks import check_count, check_ordered, is_missing, names_array, one_column
from mahavec.embedding.image_encoder import ImageEncoder
from mahavec.embedding.resolving import with_method
from mahavec.encoders.sampling import draw_seed
from mahavec.exceptions import warn
from mahavec.io.pixels import image_list
from mahavec.labelling.active_learning import UNLABELLED, next_to_label, ridge_scores
from mahavec.labelling.index import index_of


def suggest(
    images: Any,
    labels: Any = None,
    n: int = 20,
    random_state: Any = 0,
    *,
    method: str | ImageEncoder | None = None,
) -> Indices:
    """Choose the images whose labels would teach a classifier most.

    The first are varied, so that every kind of image comes up. Once there are a few labels for
    each class, they are those that a quick model is least sure of. Label them, and ask again: the
    vectors are kept in the cache, so only the first call takes long.

    Images that were chosen so are harder than usual. Measure the accuracy on a random sample that
    you set aside first.

    Parameters
    ----------
    images : sequence of paths or arrays
        All the images, with and without labels. Broken ones are passed over, with a warning.
    labels : sequence of shape (n_images,) or None, default=None
        None, NaN or empty text marks an image without a label. None alone means that none has one.
    n : int, default=20
        How many to choose.
    random_state : int, RandomState or None, default=0
        The same seed gives the same choice.
    method : str, ImageEncoder or None, default=None
        What makes the vectors: a method's name, or an encoder with your own settings, of which a
        copy is fitted. None is "deep", or with a warning "fast" if the network cannot be had.

    Returns
    -------
    array of shape (n,)
        Indices of images without a label, the most useful first; fewer if fewer are left.

    Examples
    --------
    >>> import mahavec as mv
    >>> images = mv.load_images("photos/").images
    >>> labels = [None] * len(images)
    >>> len(mv.suggest(images, labels, n=6, method="fast"))
    6
    """
    check_count("n", n)
    check_ordered(images, "image")
    images, seed = image_list(images), draw_seed(random_state)
    codes = _codes([None] * len(images) if labels is None else labels, len(images))
    if UNLABELLED not in codes:
        warn("Every image has a label, so there is none to suggest. None marks one without.")
        return np.empty(0, np.int64)
    index = index_of(images, _encoder(method))
    warn(*index.warnings())
    vectors, codes, duplicates = index.short_vectors(), codes[index.rows], index.duplicates
    scores = ridge_scores(vectors, codes, duplicates)
    chosen = next_to_label(vectors, codes, duplicates, scores, codes == UNLABELLED, n, seed)
    return index.rows[chosen]


def _codes(labels: Any, n_images: int) -> Indices:
    check_ordered(labels, "label")
    listed = np.iterable(labels) and not isinstance(labels, str | dict)
    if len(labels := list(one_column(labels, "label")) if listed else []) != n_images:
        raise ValueError(f"Give a list with a label, or None, for each of the {n_images} images.")
    known = [n for n, label in enumerate(labels) if not is_missing(label) and str(label).strip()]
    codes = np.full(n_images, UNLABELLED)
    names = names_array([labels[n] for n in known], "label")
    codes[known] = np.unique(names, return_inverse=True)[1]
    return codes


def _encoder(method: str | ImageEncoder | None) -> ImageEncoder:
    if isinstance(method, ImageEncoder):
        seed = 0 if method.random_state is None else method.random_state
        encoder: ImageEncoder = clone(method).set_params(random_state=seed)
        return with_method(encoder)
    return with_method(ImageEncoder(method, random_state=0))
