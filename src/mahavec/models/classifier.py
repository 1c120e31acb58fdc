"""The classifier: from images and labels to predictions."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin

from mahavec.core.arrays import Array, Float32Array, Float64Array
from mahavec.core.checks import check_ordered, names_array
from mahavec.datasets.dataset import Dataset
from mahavec.datasets.targets import as_flags, flag_matrix, named_as
from mahavec.embedding.estimator import state_of
from mahavec.exceptions import warn
from mahavec.heads.predictions import Predictions
from mahavec.io.pixels import ImageLike, image_list
from mahavec.models.explanation import Explanation, explanation_of
from mahavec.models.fitted import Choice, assess, scores_of
from mahavec.models.fitting import fit_model
from mahavec.models.settings import ClassifierSettings, checked_labels


@dataclass(repr=False, eq=False)
class ImageClassifier(ClassifierMixin, ClassifierSettings):
    """Local descriptors, an encoding and a one-vs-rest linear SVM, on paths or arrays.

    Parameters
    ----------
    method : str, list or None, default=None
        The recipe "fast", "deep" or "tuned", which may improve between releases; "auto", which
        compares those on held-out images; "probe", a linear probe on a network's pooled feature;
        DeepBoW or DeepFV; one of EucBoVW, GMahaBoVW, LMahaBoVW, EucFV, GMahaFV, LMahaFV, PCAFV,
        FCFV and BDFV; or your own branches, as a list of (extractor, encoder) or
        (extractor, encoder, weight): see `Branch`.
        None is "deep". It is "fast" beside a setting that needs words, such as `n_words`, or
        with a warning if the network is neither on this machine nor can be downloaded.
    time_budget : float, default=600
        The seconds that "auto" may spend on comparing, in each fit. Its first recipe is always
        finished.
    C : float or None, default=None
        The SVM's cost of an error. None is 10, but 2 for "deep", 1 for "probe" and 0.03 for
        DeepBoW.
    class_weight : dict, "balanced", "auto" or None, default="auto"
        Multiplies C for the images of each class. "auto" is "balanced" for the recipes and the
        probe, and None otherwise.
    cross_fit : bool or "auto", default="auto"
        Fit codebooks on a third of the groups and an SVM on the rest, three times over, and
        average the scores. "auto" does so where deep features are encoded by words.
    symmetry : {"auto", "none", "mirror", "flips", "quarters", "any"}, default="auto"
        How "tuned" may change an image without changing its label: mirror it left and right, also
        top and bottom, also turn it by quarters, or by any angle. "auto" finds out from the data.
    calibrate : bool, default=True
        Calibrate `predict_proba` on held-out images. That costs little with 150 images or more,
        a second training with fewer, and up to three more under the local metric.
        Predictions and scores are the same without it. "auto" compares on those
        images, and so holds them out regardless. So do `min_recall` and `any_positive`.
    false_alarms : float, default=0.05
        The share of ordinary images that `assess` may mark as unusual. It may be changed after
        fitting.
    min_recall : dict or None, default=None
        One class and the share of it that must be found, such as {"defective": 0.95}. The labels
        then lean towards that class, as far as held-out images show that they must. The
        probabilities stay as they are.
    any_positive : class or None, default=None
        A class that one clearly positive tile or image suffices for, as a small lesion makes a
        whole scan and its patient positive. The threshold is set on held-out groups. None averages
        the tiles of a scan, and the images of a group.
    order : sequence or None, default=None
        The classes from the lowest to the highest, if they are grades. One ridge regression on
        their ranks then takes the SVMs' place, and `assess` also gives the expected grade.
    {shared}

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
    branches_ : list of Branch
        Fitted on all the training images.
    coef_ : array of shape (n_classes, n_features), or (1, n_features) for two classes
        It multiplies the vector of `encode`; or, if the model is cross-fitted, those of its
        members, joined.
    intercept_ : array of shape (n_classes,), or (1,)
    choice_ : Choice or None
        What "auto" or "tuned" chose, and why.

    See Also
    --------
    ImageEncoder : The vectors alone, for a head of your own.
    evaluate : How well a classifier does on new images.

    References
    ----------
    - Matsuzawa, Relator, Takei, Omachi and Kato, "Mahalanobis Encodings for Visual
      Categorization", IPSJ Transactions on Computer Vision and Applications 7, 69–73, 2015.
    - Zieliński et al., "Deep learning approach to describe and classify fungi microscopic
      images", PLoS ONE, 2020.

    Examples
    --------
    >>> import mahavec as mv
    >>> data = mv.load_images("photos/")
    >>> model = mv.ImageClassifier(n_words=8, random_state=0).fit(data.images, data.labels)
    >>> model.predict(["new.jpg"]).tolist()
    ['down']
    """

    # Under scikit-learn's metadata routing, a search passes its groups on without being asked.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    def fit(
        self,
        images: Any,
        y: Any,
        groups: Any = None,
        *,
        sample_weight: Any = None,
        skip_broken: bool = False,
        near_copies: bool = True,
    ) -> Self:
        """Train on labelled images. All are read first, and any broken ones are named together.

        Parameters
        ----------
        images : sequence of paths or arrays
            The training images.
        y : sequence of shape (n_images,)
            Their labels, all text or all whole numbers. For several labels an image, give N × L
            flags of 0 and 1, a DataFrame of those, or lists of names. Every answer then has a
            column for each label.
        groups : sequence of shape (n_images,) or None, default=None
            Each image's specimen, so that calibration and cross-fitting hold out whole specimens.
            None takes them from the files, as `Dataset` does.
        sample_weight : sequence of shape (n_images,) or None, default=None
            Multiplies C for each image, as `class_weight` does for each class. The codebooks and
            the calibration count all images alike, but a weight of 0 leaves an image out of all.
        skip_broken : bool, default=False
            Leave out the images that cannot be read, with a warning.
        near_copies : bool, default=True
            Treat images that were recompressed, resized, mirrored, turned or changed in brightness
            as copies, which are held out together. False does so only for identical pixels.

        Returns
        -------
        self
        """
        check_ordered(images, "image")
        images = image_list(images)
        labels = checked_labels(y, len(images)) if (flags := as_flags(y)) is None else flags
        fit_model(self, Dataset(images, labels, groups), sample_weight, skip_broken, near_copies)
        head = state_of(self).head
        if self.min_recall and not head.decision.is_promised:
            warn(*head.promises(self.false_alarms))
        return self

    def predict(self, images: Any) -> Array:
        """Label each image. One that is broken or has no foreground is an error.

        Parameters
        ----------
        images : sequence of paths or arrays
            One that is too small to describe draws a warning, and its label means nothing.

        Returns
        -------
        array of shape (n_images,)
        """
        return self._predictions(images).labels

    def predict_proba(self, images: Any) -> Float64Array:
        """Give the probability of each class.

        Parameters
        ----------
        images : sequence of paths or arrays
            As for `predict`.

        Returns
        -------
        array of shape (n_images, n_classes)
            In the order of `classes_`.
        """
        return self._predictions(images).probabilities

    def decision_function(self, images: Any) -> Float64Array:
        """Give the SVMs' scores, with what `min_recall` adds to its class.

        With `any_positive`, they are the logarithms of the probabilities.

        Parameters
        ----------
        images : sequence of paths or arrays
            As for `predict`.

        Returns
        -------
        array of shape (n_images, n_classes), or (n_images,)
            With two classes, the second's score alone.
        """
        head = state_of(self).head
        scores: Float64Array = head.decision_scores(scores_of(self, images, strict=True))
        is_one_contest = head.has_classes and scores.shape[1] == 2
        return (scores[:, 1] - scores[:, 0]) / 2 if is_one_contest else scores

    def assess(self, images: Any) -> Predictions:
        """Give each image's label, confidence and probabilities, and say whether it is unusual.

        An unusual image fits none of the classes, and its confidence means little. Ordinary images
        are marked too, at the rate `false_alarms`.

        Parameters
        ----------
        images : sequence of paths or arrays
            One that is broken, is too small or has no foreground gets an entry in `problems` and
            no label, and the rest go on.

        Returns
        -------
        Predictions, or for several labels LabelPredictions
            It also has the answers for single tiles, and for whole specimens.
        """
        warn(*state_of(self).warnings(self.false_alarms))
        return self._predictions(images, strict=False)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Give the share of the images that get their label.

        Parameters
        ----------
        X : sequence of paths or arrays
            The test images.
        y : sequence of shape (n_images,)
            Their labels.
        sample_weight : sequence of shape (n_images,) or None, default=None
            How much each counts.

        Returns
        -------
        float
        """
        check_ordered(X, "image")
        if (flags := as_flags(y)) is None:
            return float(super().score(X, names_array(y, "label"), sample_weight))
        known = list(map(str, self.classes_))
        return float(super().score(X, flag_matrix(named_as(flags, known)[known]), sample_weight))

    def encode(self, images: Any) -> Float32Array:
        """Give each image's vector under `branches_`; for a tiled scan, the mean of its tiles'.

        Parameters
        ----------
        images : sequence of paths or arrays
            As for `predict`.

        Returns
        -------
        float32 array of shape (n_images, n_features)
            One that exceeds `max_memory` is mapped from a temporary file.
        """
        return self._encode(images)

    def explain(self, image: ImageLike, label: Any = None) -> Explanation:
        """Find the regions of an image that speak for and against a class.

        Parameters
        ----------
        image : path or array
            One image.
        label : str, int or None, default=None
            The class. None is the predicted one.

        Returns
        -------
        Explanation
        """
        return explanation_of(self, image, label)

    @property
    def classes_(self) -> Array:
        return np.asarray(state_of(self).head.classes)

    @property
    def coef_(self) -> Float32Array:
        return np.asarray(state_of(self).head.linear.coef)

    @property
    def intercept_(self) -> Float64Array:
        return np.asarray(state_of(self).head.linear.intercept)

    @property
    def choice_(self) -> Choice | None:
        return state_of(self).choice

    def _predictions(self, images: Any, strict: bool = True) -> Predictions:
        found: Predictions = assess(self, images, strict)
        return found
