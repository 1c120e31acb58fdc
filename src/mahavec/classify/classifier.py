"""The classifier: from images and labels to predictions."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted, column_or_1d

from mahavec.classify import calibration, evidence, methods
from mahavec.classify.branches import Branch, describe, vector_length, vectorizer
from mahavec.classify.evidence import Explanation
from mahavec.classify.svm import class_scores
from mahavec.classify.trained import Predictions, Trained
from mahavec.classify.training import Fold, Training
from mahavec.core.arrays import Array, Doubles, Singles
from mahavec.core.checks import check_choice, check_count, check_flag, check_number, names_array
from mahavec.encoders.base import Pyramid, draw_seed
from mahavec.images.pixels import ImageLike, image_list, load_pixels, name_of
from mahavec.runtime.progress import tracked
from mahavec.runtime.threads import threads

_IMAGES_TO_MEASURE = 9


@dataclass(repr=False, eq=False)
class ImageClassifier(ClassifierMixin, BaseEstimator):
    """Local descriptors, an encoding and a one-vs-rest linear SVM, on paths or arrays.

    Parameters
    ----------
    method : str or list, default="fast"
        The recipe "fast", which may improve between releases; or one of the paper's methods:
        EucBoVW, GMahaBoVW, LMahaBoVW, EucFV, GMahaFV, LMahaFV, PCAFV, FCFV, BDFV; or your own
        branches, as a list of (extractor, encoder) or (extractor, encoder, weight). The weights
        are the branches' shares of the kernel.
    encoding : {"bow", "soft", "llc", "vlad", "super", "fisher"} or None, default=None
        Replaces the encoding of every branch. None keeps the method's own.
    n_words, metric, pooling, pyramid : default=None
        Replace these settings of every branch's encoder.
    C : float, default=10.0
        The SVM's cost of an error.
    class_weight : dict, "balanced", "auto" or None, default="auto"
        Multiplies C for the images of each class. "auto" is "balanced" for a recipe, and None
        otherwise.
    calibrate : bool, default=True
        Calibrate `predict_proba` on held-out images, which takes one to three further
        trainings. Predictions and scores are the same without it.
    max_side : int or None, default=1024
        Larger images are scaled down to this many pixels along their longer side.
    random_state : int, RandomState or None, default=None
        Seeds everything, the branches included. The model does not depend on `n_jobs`.
    n_jobs : int or None, default=None
        The number of cores to use, BLAS included. None means all.

    Attributes
    ----------
    classes_ : (n_classes,)
    branches_ : list of (extractor, encoder, weight), fitted
    coef_ : (n_classes, n_features), or (1, n_features) for two classes
    intercept_ : (n_classes,), or (1,)
    """

    method: str | Sequence[Sequence[Any]] = "fast"
    _: KW_ONLY
    encoding: str | None = None
    n_words: int | None = None
    metric: str | None = None
    pooling: str | None = None
    pyramid: Pyramid | None = None
    C: float = 10.0
    class_weight: Any = "auto"
    calibrate: bool = True
    max_side: int | None = 1024
    random_state: Any = None
    n_jobs: int | None = None

    def fit(self, images: Any, y: Any, groups: Any = None) -> Self:
        """Train on images (paths or arrays) and their labels.

        `groups` names each image's specimen, so that calibration holds out whole specimens.
        """
        self._fit(images, y, groups)
        return self

    def predict(self, images: Any) -> Array:
        """The label of each image."""
        return self.assess(images).labels

    def predict_proba(self, images: Any) -> Doubles:
        """The probability of each class in `classes_`, for each image."""
        return self.assess(images).probabilities

    def assess(self, images: Any) -> Predictions:
        """Each image's label, confidence and probabilities, and whether it is `unusual`.

        An unusual image is unlike every training image, and its confidence means little. About
        one ordinary image in twenty is marked too.
        """
        scores, unusual = self._scores(images)
        scores = class_scores(scores)
        chances = calibration.probabilities(scores, self._trained.temperature)
        return Predictions(
            self.classes_[scores.argmax(axis=1)], chances.max(axis=1), chances, unusual
        )

    def decision_function(self, images: Any) -> Doubles:
        """The SVMs' scores: a column a class, or for two classes the second's score alone."""
        scores, _ = self._scores(images)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def encode(self, images: Any) -> Singles:
        """The vector that the SVM sees, for each image."""
        images, length = image_list(images), vector_length(self.branches_)
        vectors = np.empty((len(images), length), np.float32)
        self._each_vector(
            images, "Encoding", lambda index, vector, _: np.copyto(vectors[index], vector)
        )
        return vectors

    def explain(self, image: ImageLike, label: Any = None) -> Explanation:
        """Which regions of an image speak for and against `label`, or the predicted label."""
        trained = self._state()
        names = [str(name) for name in trained.classes]
        if label is not None and str(label) not in names:
            raise ValueError(
                f"the model has no class {str(label)!r}. Choose one of {', '.join(names)}."
            )
        code = None if label is None else names.index(str(label))
        with threads(1):
            return evidence.explain(trained, load_pixels(image, trained.max_side), code)

    @property
    def classes_(self) -> Array:
        return self._state().classes

    @property
    def branches_(self) -> list[Branch]:
        return self._state().branches

    @property
    def coef_(self) -> Singles:
        return self._state().coef

    @property
    def intercept_(self) -> Doubles:
        return self._state().intercept

    def _state(self) -> Trained:
        check_is_fitted(self)
        return self._trained

    def _name(self) -> str:
        return methods.method_name(self.method) if isinstance(self.method, str) else "custom"

    def _variations(self) -> dict[str, Any]:
        """The settings that depart from the method's own."""
        names = ("encoding", "n_words", "metric", "pooling", "pyramid")
        return {name: value for name in names if (value := getattr(self, name)) is not None}

    def _fit(self, images: Any, y: Any, groups: Any) -> list[Fold]:
        images = image_list(images)
        labels = checked_labels(y, len(images))
        groups = np.arange(len(images)) if groups is None else names_array(groups, "group")
        if groups.shape != labels.shape:
            raise ValueError(f"groups must name one group for each of the {len(images)} images.")
        branches, class_weight = self._check(images, labels)
        with threads(self.n_jobs) as run:
            self._trained, folds = Training(
                images=images,
                labels=labels,
                groups=groups,
                branches=branches,
                max_side=self.max_side,
                cost=self.C,
                class_weight=class_weight,
                calibrate=self.calibrate,
                seed=draw_seed(self.random_state),
                run=run,
            ).finish()
        return folds

    def _scores(self, images: Any) -> tuple[Doubles, Array]:
        """Each machine's scores, and which images are unusual."""
        trained, images = self._state(), image_list(images)
        scores, unusual = np.empty((len(images), len(trained.coef))), np.empty(len(images), bool)

        def judge(index: int, vector: Singles, profile: Singles) -> None:
            scores[index] = trained.coef @ vector + trained.intercept
            unusual[index] = trained.familiar.is_unusual(profile)

        self._each_vector(images, "Classifying", judge)
        return scores, unusual

    def _each_vector(
        self,
        images: list[ImageLike],
        description: str,
        use: Callable[[int, Singles, Singles], None],
    ) -> None:
        """Call `use` with each image's index, vector and profile, and keep none of them."""
        trained = self._state()

        def one(index: int) -> None:
            sets = describe(trained.branches, load_pixels(images[index], trained.max_side))
            vector = np.empty(trained.coef.shape[1], np.float32)
            try:
                use(index, vector, vectorize(sets, vector))
            except ValueError as error:
                raise ValueError(f"{name_of(images[index], index)}: {error}") from error

        with threads(self.n_jobs) as run:
            vectorize = vectorizer(trained.branches)
            for _ in tracked(run(one, range(len(images))), description, len(images)):
                pass

    def _check(self, images: list[ImageLike], labels: Array) -> tuple[list[Branch], Any]:
        """Refuse what can be refused before the work starts. Returns branches and class weights."""
        check_number("C", self.C, positive=True)
        check_flag("calibrate", self.calibrate)
        if self.max_side is not None:
            check_count("max_side", self.max_side)

        def areas() -> list[int]:
            some = images[:: -(-len(images) // _IMAGES_TO_MEASURE)]
            shapes = (load_pixels(image, self.max_side).shape for image in some)
            return [shape[0] * shape[1] for shape in shapes]

        branches = [
            methods.vary(branch, **self._variations())
            for branch in methods.make_branches(self.method, areas)
        ]
        for extractor, encoder, _ in branches:
            extractor._check_settings()
            encoder._check_before_fit(len(images), labels)
        return branches, self._checked_class_weight(labels)

    def _checked_class_weight(self, labels: Array) -> Any:
        weights = self.class_weight
        if isinstance(weights, dict):
            for label, weight in weights.items():
                check_number(f"the class_weight of {label!r}", weight, positive=True)
                if label not in labels.tolist():
                    raise ValueError(
                        f"class_weight names {label!r}, which is not among the labels."
                    )
        elif weights is not None:
            check_choice("class_weight, unless a dict or None,", weights, ("auto", "balanced"))
            if weights == "auto":
                return "balanced" if methods.is_recipe(self.method) else None
        return weights

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_trained")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        return tags


def checked_labels(y: Any, n_images: int) -> Array:
    """One class label an image, of at least two classes."""
    if y is None or np.shape(y)[:1] != (n_images,):
        raise ValueError(f"give one label for each of the {n_images} images.")
    if not n_images:
        raise ValueError("there are no images to train on.")
    labels: Array = column_or_1d(names_array(y, "label"), warn=True)
    textual = labels.dtype.kind == "U" or all(isinstance(label, str) for label in labels)
    if not textual and (labels.dtype == object or type_of_target(labels) == "continuous"):
        raise ValueError("labels must be all text or all whole numbers.")
    if len(np.unique(labels)) < 2:
        raise ValueError(
            f"every image has the label {str(labels[0])!r}, and a classifier needs at least two "
            "classes. Add the images of another class."
        )
    return labels
