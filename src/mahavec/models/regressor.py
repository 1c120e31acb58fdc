"""The estimator that predicts a number."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

from sklearn.base import RegressorMixin

from mahavec.core.arrays import Float32Array, Float64Array
from mahavec.core.checks import check_ordered
from mahavec.datasets.dataset import Dataset
from mahavec.datasets.targets import NUMBER
from mahavec.embedding.estimator import state_of
from mahavec.exceptions import warn
from mahavec.heads.number import Estimates
from mahavec.io.pixels import ImageLike
from mahavec.models.explanation import Explanation, explanation_of
from mahavec.models.fitted import Choice, assess
from mahavec.models.fitting import fit_model
from mahavec.models.settings import SupervisedSettings


@dataclass(repr=False, eq=False)
class ImageRegressor(RegressorMixin, SupervisedSettings):
    """Predicts a number for each image, with a range that holds 90% of new values.

    It is a ridge regression on the vectors of an `ImageClassifier`'s method. The strength of the
    ridge and the range both come from held-out groups.

    Parameters
    ----------
    method : str, list or None, default=None
        As for `ImageClassifier`, but not "auto".
    cross_fit, symmetry, false_alarms : default="auto", "auto" and 0.05
        As for `ImageClassifier`.
    {shared}

    Attributes
    ----------
    branches_ : list of Branch
        Fitted on all the training images.
    choice_ : Choice or None
        What "tuned" chose, and why.

    Examples
    --------
    >>> import numpy as np
    >>> import mahavec as mv
    >>> rng, roughness = np.random.default_rng(0), np.linspace(0.02, 0.2, 30)
    >>> images = [rng.normal(0.5, each, (48, 48)).clip(0, 1) for each in roughness]
    >>> model = mv.ImageRegressor("fast", n_words=4, random_state=0).fit(images, roughness)
    >>> model.predict([rng.normal(0.5, 0.1, (48, 48)).clip(0, 1)]).round(1).tolist()
    [0.1]
    """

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
        """Train on measured images. All are read first, and any broken ones are named together.

        Parameters
        ----------
        images : sequence of paths or arrays
            The training images.
        y : sequence of shape (n_images,)
            Their numbers. Each tile of an image gets the image's, so with `tile` use a number
            that does not grow with the area, such as a share.
        groups, sample_weight, skip_broken, near_copies : as for `ImageClassifier.fit`

        Returns
        -------
        self
        """
        data = Dataset(images, y, groups, target=NUMBER)
        fit_model(self, data, sample_weight, skip_broken, near_copies)
        return self

    def predict(self, images: Any) -> Float64Array:
        """Give each image's number. One that is broken or has no foreground is an error.

        Parameters
        ----------
        images : sequence of paths or arrays
            The new images.

        Returns
        -------
        array of shape (n_images,)
        """
        found: Estimates = assess(self, images, strict=True)
        return found.values

    def assess(self, images: Any) -> Estimates:
        """Give each image's number and its range, and say whether the image is unusual.

        Parameters
        ----------
        images : sequence of paths or arrays
            One that is broken, is too small or has no foreground gets an entry in `problems`, and
            the rest go on.

        Returns
        -------
        Estimates
        """
        warn(*state_of(self).warnings(self.false_alarms))
        found: Estimates = assess(self, images, strict=False)
        return found

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Give R², the share of the numbers' variance that the model explains.

        Parameters
        ----------
        X, y, sample_weight : sequences of shape (n_images,)
            The test images, their numbers, and optionally how much each counts.

        Returns
        -------
        float
        """
        check_ordered(X, "image")
        return float(super().score(X, y, sample_weight))

    def encode(self, images: Any) -> Float32Array:
        """Give each image's vector, as `ImageClassifier.encode` does.

        Parameters
        ----------
        images : sequence of paths or arrays
            As for `predict`.

        Returns
        -------
        float32 array of shape (n_images, n_features)
        """
        return self._encode(images)

    def explain(self, image: ImageLike) -> Explanation:
        """Find the regions of an image that raise and lower its number.

        Parameters
        ----------
        image : path or array
            One image.

        Returns
        -------
        Explanation
            Its `score` is the number, before a negative one is raised to 0.
        """
        return explanation_of(self, image, None)

    @property
    def choice_(self) -> Choice | None:
        return state_of(self).choice
