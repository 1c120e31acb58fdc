"""The estimator that learns from good images alone."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from mahavec.core.arrays import Float64Array, Indices
from mahavec.core.checks import check_ordered
from mahavec.datasets.dataset import Dataset
from mahavec.datasets.good_images import GOOD
from mahavec.embedding.branches import Branch
from mahavec.embedding.estimator import ImageEstimator, executor_of, set_state, state_of
from mahavec.embedding.recipes import RecipeContext
from mahavec.embedding.resolving import AMPLE_SHAPES, check_machine, preprocessor_of, with_method
from mahavec.embedding.sizes import with_remarks_on_shrinking
from mahavec.embedding.training_set import TrainingSet
from mahavec.encoders.sampling import draw_seed
from mahavec.exceptions import warn
from mahavec.heads.anomalies import Anomalies
from mahavec.heads.departure import DepartureHead
from mahavec.heads.thresholds import FALSE_ALARMS, check_rate
from mahavec.io.pixels import ImageLike, image_list
from mahavec.models.anomaly_map import AnomalyMap, map_of
from mahavec.models.detector_recipes import find_recipe
from mahavec.models.detector_training import train_detector
from mahavec.models.fitted import FittedModel, assess, warnings_for
from mahavec.preprocessing.audit import Audit, audit_images


@dataclass(repr=False, eq=False)
class AnomalyDetector(ImageEstimator[FittedModel[DepartureHead]]):
    """Learns what good images look like, and finds where others depart from them.

    It learns visual words under the global Mahalanobis metric, and scores an image by the
    descriptors that lie furthest from any word. If the good parts lie in a fixed place, it also
    compares each place with what belongs there. Its threshold comes from good images that were held
    out.

    Parameters
    ----------
    method : {"deep", "fast"} or None, default=None
        "deep" describes an image by a network's patch tokens. "fast" needs no network. None is
        "deep", or with a warning "fast" if the network is neither here nor can be downloaded.
    false_alarms : float, default=0.05
        The share of good images that may be marked as unusual. It may be changed after fitting.
    {shared}

    Attributes
    ----------
    branches_ : list of Branch
        Their codebooks are fitted on all the good images.
    threshold_ : float
        A higher novelty is unusual. It follows `false_alarms`.

    See Also
    --------
    map_scan : The outline and the size of each defect.
    score : Its misses and false alarms on a labelled set.

    References
    ----------
    - Matsuzawa, Relator, Takei, Omachi and Kato, "Mahalanobis Encodings for Visual
      Categorization", IPSJ Transactions on Computer Vision and Applications 7, 69–73, 2015.

    Examples
    --------
    >>> import numpy as np
    >>> import mahavec as mv
    >>> good = np.random.default_rng(0).normal(0.5, 0.02, (20, 64, 64))
    >>> detector = mv.AnomalyDetector("fast", random_state=0).fit(good)
    >>> scratched = good[0].copy()
    >>> scratched[30:32, 10:40] = 0.2
    >>> detector.assess([good[0], scratched]).unusual.tolist()
    [False, True]
    """

    method: str | None = None
    _: KW_ONLY
    false_alarms: float = FALSE_ALARMS

    def fit(
        self,
        images: Any,
        groups: Any = None,
        *,
        skip_broken: bool = False,
        near_copies: bool = True,
    ) -> Self:
        """Learn from good images. It warns if they are too few to promise `false_alarms`.

        Parameters
        ----------
        images : sequence of paths or arrays
            Ten or more, all free of defects.
        groups : sequence of shape (n_images,) or None, default=None
            Each image's part or batch, so that whole ones are held out for the threshold.
        skip_broken : bool, default=False
            Leave out the images that cannot be read, with a warning.
        near_copies : bool, default=True
            Treat images that were recompressed, resized, mirrored, turned or changed in brightness
            as copies, which are held out together. False does so only for identical pixels.

        Returns
        -------
        self
        """
        if groups is not None:
            check_ordered(images, "image")
        if not (images := image_list(images)):
            raise ValueError("There are no images to train on.")
        data = Dataset(images, [GOOD] * len(images), groups)
        if groups is not None and GOOD in (str(group).casefold() for group in data.groups):
            raise ValueError(
                "The second argument is the groups, but these look like labels. Give only the good "
                "images, and each one's part or batch as its group."
            )
        fit_detector(model := with_method(self), data, skip_broken, near_copies)
        set_state(self, state_of(model), model.method)
        warn(*state_of(self).head.shortfall(self.false_alarms))
        return self

    def assess(self, images: Any) -> Anomalies:
        """Give each image's novelty, and say whether it is unusual.

        Parameters
        ----------
        images : sequence of paths or arrays
            One that is broken, is too small or has no foreground gets an entry in `problems`, and
            the rest go on.

        Returns
        -------
        Anomalies
            It also has the answers for single tiles, and for whole parts.
        """
        return self._assess(images, strict=False)

    def predict(self, images: Any) -> Indices:
        """Give 1 for a good image and −1 for an unusual one, as scikit-learn's detectors do.

        Parameters
        ----------
        images : sequence of paths or arrays
            One that is broken or has no foreground is an error.

        Returns
        -------
        array of shape (n_images,)
        """
        return np.where(self._assess(images).unusual, -1, 1)

    def decision_function(self, images: Any) -> Float64Array:
        """Give the threshold less each image's novelty, which is negative for an unusual image.

        Parameters
        ----------
        images : sequence of paths or arrays
            As for `predict`.

        Returns
        -------
        array of shape (n_images,)
        """
        return self.threshold_ - self._assess(images).novelty

    def explain(self, image: ImageLike) -> AnomalyMap:
        """Find where an image departs from the good ones.

        Parameters
        ----------
        image : path or array
            One image.

        Returns
        -------
        AnomalyMap
        """
        warnings = warnings_for(self)
        (image,) = image_list([image])
        found, remarks = map_of(state_of(self), image, self.false_alarms, executor_of(self))
        warn(*warnings, *remarks)
        return found

    @property
    def threshold_(self) -> float:
        check_rate("false_alarms", self.false_alarms, FALSE_ALARMS)
        return state_of(self).head.threshold(self.false_alarms)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "outlier_detector"
        return tags

    def _assess(self, images: Any, strict: bool = True) -> Anomalies:
        warn(*state_of(self).warnings(self.false_alarms))
        found: Anomalies = assess(self, images, strict)
        return found


def fit_detector(
    model: AnomalyDetector, data: Dataset, skip_broken: bool, near_copies: bool
) -> tuple[Audit, dict[str, float]]:
    """Check the settings, read every image, and train. Each image's held-out novelty comes last."""
    check_rate("false_alarms", model.false_alarms, FALSE_ALARMS)
    preprocessor, executor = preprocessor_of(model), executor_of(model)
    check_machine(model, branches := _branches(model, AMPLE_SHAPES))
    audit = audit_images(
        data, preprocessor, executor, skip_broken=skip_broken, near_copies=near_copies
    )
    warn(*with_remarks_on_shrinking(audit, branches).remarks, *audit.of_one_file())
    seed, good = draw_seed(model.random_state), TrainingSet(audit)
    detector, held_out = train_detector(
        good, partial(_branches, model, of_objects=good.has_objects), seed, executor
    )
    set_state(model, detector)
    return audit, held_out


def _branches(
    model: AnomalyDetector, shapes: Sequence[tuple[int, int]], of_objects: bool = False
) -> list[Branch]:
    context = RecipeContext(
        shapes, model.tile is not None, model.backbone, model.device, {}, of_objects
    )
    return find_recipe(model.method)(context)
