"""What the estimators over images share: their settings, and the keeping of their fitted state."""

from collections.abc import Sequence
from copy import copy
from dataclasses import KW_ONLY, dataclass, replace
from difflib import get_close_matches
from typing import Any, Generic, Self, TypeVar

from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted

from mahavec.core.arrays import Float32Array
from mahavec.embedding.branches import Branch, is_listed
from mahavec.embedding.embedding import Embedding
from mahavec.embedding.sizes import scales_to_one_size
from mahavec.encoders.pyramid import Pyramid
from mahavec.exceptions import idle_settings, warn
from mahavec.io.pixels import image_list
from mahavec.io.stacks import StackRule
from mahavec.runtime.executor import Executor

# These replace a setting of every branch's encoder.
VARIATIONS = ("encoding", "n_words", "metric", "ridge", "pooling", "pyramid", "exact")
# These may be changed on a fitted model. Any other setting needs a new fit.
# So may `tile`, if the model was fitted without.
READING_PARAMS = ("overlap", "mask", "pixel_size", "stack", "read_as", "match_channels")
THRESHOLD_PARAMS = ("false_alarms",)
MACHINE_PARAMS = ("n_jobs", "device", "max_memory")

_SHARED_DOC = """backbone : str, path or None, default=None
        The network of a named deep method, as `DeepFeatures` takes it. None is the method's own.
    {variations}max_side : int, None or "auto", default="auto"
        Larger images, or tiles, are scaled down to this many pixels along their longer side.
        "auto" is 1024 for whole images, and never scales a tile.
    tile : int or None, default=None
        Cut each image into tiles of this many pixels a side, and average their results. A model
        that was fitted without tiles may be given some afterwards, to read scans.
    overlap : int, default=0
        The pixels that neighbouring tiles share.
    mask : str or None, default=None
        Skip background tiles. "auto" finds the foreground; anything else is the path of each
        image's mask, from the image's folder, such as "{stem}_mask.png". It may be changed
        after fitting, as may `overlap`, `pixel_size`, `stack`, `read_as` and `match_channels`.
    min_foreground : float, default=0.05
        The share of a tile that must be foreground.
    pixel_size : float or None, default=None
        Read every image as though its pixels had this size, in micrometres, by the size that its
        file records. `tile`, `overlap` and `max_side` then count such pixels. None is the
        training's size, to which a set of mixed sizes is brought. 0 takes every image as it is.
    stretch : (low, high) or None, default=None
        Make these percentiles of each image black and white, such as (1, 99).
    channels : sequence of int or None, default=None
        Use only these channels, counting from 0.
    stack : {"max", "min", "mean", "channels"}, int or None, default=None
        What to make of a file with several planes; see `read_image`. None refuses it.
    read_as : {"auto", "picture", "data"}, default="auto"
        Whether a file's fourth channel and palette are transparency and colours ("picture") or
        not ("data"). "auto" judges by the file, and warns where that leaves a doubt.
    match_channels : bool, default=True
        Where files name their channels, take them by the training's names. False takes them in
        their stored order.
    device : str or None, default=None
        Where SIFT, networks, codebook fitting and the encoders run, such as "cuda". None is the
        CPU, or your own branches' choice.
    max_memory : str, int or None, default=None
        The memory to keep within, as "4GB" or in bytes. Vectors that do not fit go to disk, and
        threads are dropped if need be. None is 1.5 GiB, with all threads.
    random_state : int, RandomState or None, default=None
        Seeds everything, the branches included. The model does not depend on `n_jobs`.
    n_jobs : int or None, default=None
        The number of cores to use, BLAS included. None means all."""
_VARIATIONS_DOC = """encoding : str or None, default=None
        "bow", "soft", "llc", "vlad", "super", "fisher" or "covariance" replaces the encoding of
        every branch. None keeps the method's own.
    n_words, metric, ridge, pooling, pyramid, exact : default=None
        Replace these settings of every branch's encoder. One setting of one of your own branches
        has a nested name, such as `method__0__encoder__ridge`.
    """

State = TypeVar("State", bound=Embedding)


@dataclass(frozen=True)
class Fit(Generic[State]):
    state: State
    # These are the settings that only a fit puts into effect, as they were at the fit.
    settings: dict[str, Any]
    method: Any  # Where that setting was None, the name that it came to.


@dataclass(repr=False, eq=False)
class ImageEstimator(BaseEstimator, Generic[State]):
    method: str | Sequence[Sequence[Any]] | None = None
    _: KW_ONLY
    backbone: Any = None
    max_side: int | str | None = "auto"
    tile: int | None = None
    overlap: int = 0
    mask: str | None = None
    min_foreground: float = 0.05
    pixel_size: float | None = None
    stretch: Sequence[float] | None = None
    channels: Sequence[int] | None = None
    stack: StackRule = None
    read_as: str = "auto"
    match_channels: bool = True
    device: str | None = None
    max_memory: str | int | None = None
    random_state: Any = None
    n_jobs: int | None = None

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        shared = _SHARED_DOC.replace(
            "{variations}", _VARIATIONS_DOC if hasattr(cls, "metric") else ""
        )
        cls.__doc__ = cls.__doc__ and cls.__doc__.replace("{shared}", shared)

    @property
    def branches_(self) -> list[Branch]:
        return state_of(self).branches

    def __sklearn_clone__(self) -> Self:
        bare = copy(self)
        bare.backbone = None  # A module is shared, not copied.
        cloned: Self = BaseEstimator.__sklearn_clone__(bare)
        cloned.backbone = self.backbone
        return cloned

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fit")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        return tags


@dataclass(repr=False, eq=False, kw_only=True)
class VectorEstimator(ImageEstimator[State]):
    """One that encodes images as vectors, by branches that can be varied."""

    encoding: str | None = None
    n_words: int | None = None
    metric: str | None = None
    ridge: float | None = None
    pooling: str | None = None
    pyramid: Pyramid | None = None
    exact: bool | None = None

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Give the settings.

        Parameters
        ----------
        deep : bool, default=True
            Also those of your own branches, under names such as `method__0__encoder__ridge`.

        Returns
        -------
        dict
        """
        params: dict[str, Any] = super().get_params(deep)
        if deep and is_listed(self.method):
            params |= _nested_params([Branch(*item) for item in self.method or ()])
        return params

    def set_params(self, **params: Any) -> Self:
        """Change settings. The branches that were given are copied, and never changed.

        Parameters
        ----------
        **params : dict
            By the names that `get_params` gives.

        Returns
        -------
        self
        """
        nested = {name: params.pop(name) for name in list(params) if name.startswith("method__")}
        super().set_params(**params)
        for name in sorted(nested, key=len):  # A step is replaced before its own settings are.
            self.method = _with_nested_param(self.method, name, nested[name])
            setting = name.partition("__encoder__")[2]
            if setting in VARIATIONS and getattr(self, setting) is not None:
                raise ValueError(f"{setting} would overrule {name}. Leave {setting} at None.")
        return self

    def _encode(self, images: Any) -> Float32Array:
        vectors, remarks = state_of(self).encode(image_list(images), executor_of(self))
        warn(*idle_warnings(self), *remarks)
        return vectors


# The rest of the package works on an estimator's state. It is kept out of the estimator's public
# names, which are promised for good, and only these two functions reach it.
def fit_of(estimator: ImageEstimator[State]) -> Fit[State]:
    check_is_fitted(estimator)
    fit: Fit[State] = estimator._fit  # noqa: SLF001
    return fit


def set_state(estimator: ImageEstimator[State], state: State, method: Any = None) -> None:
    method = estimator.method if method is None else method
    estimator._fit = Fit(state, _settings_of_a_fit(estimator, state), method)  # noqa: SLF001


def method_of(estimator: ImageEstimator[Any]) -> Any:
    """One that has no method must be fitted. Otherwise see `with_method`."""
    return fit_of(estimator).method if estimator.method is None else estimator.method


def state_of(estimator: ImageEstimator[State]) -> State:
    """What was fitted, set to read new images as the estimator now says."""
    state = fit_of(estimator).state
    reading = {name: getattr(estimator, name) for name in READING_PARAMS}
    reading["scales_to_one_size"] = scales_to_one_size(state.branches, state.preprocessor)
    if takes_any_tile(state):
        if estimator.tile is None and (estimator.mask is not None or estimator.overlap):
            size = f", which is about {side}" if (side := side_of_crops(state)) else ""
            raise ValueError(
                f"This model was trained without tiles. Leave out `mask` and `overlap`, or set "
                f"`tile` to the side of its training images{size}."
            )
        reading |= {"tile": estimator.tile, "trained_on_crops": estimator.tile is not None}
    return replace(state, preprocessor=replace(state.preprocessor, **reading))


def takes_any_tile(state: Embedding) -> bool:
    """Whether it was fitted on whole images."""
    return state.preprocessor.tile is None or state.preprocessor.trained_on_crops


def side_of_crops(state: Embedding) -> int | None:
    """The side of a square as large as the usual training image. Format 1 does not record it."""
    area = state.preprocessor.conditions.usual_area
    return area and round(area**0.5)


def executor_of(estimator: ImageEstimator[Any]) -> Executor:
    return Executor.create(estimator.n_jobs, estimator.device, estimator.max_memory)


def idle_warnings(estimator: ImageEstimator[Any]) -> list[str]:
    """Settings may be arrays, estimators or networks, so they are compared as text."""
    fit = fit_of(estimator)
    then, now = fit.settings, _settings_of_a_fit(estimator, fit.state)
    changed = [k for k, v in then.items() if v is not now[k] and repr(v) != repr(now[k])]
    return idle_settings(changed, "model")


def _settings_of_a_fit(estimator: ImageEstimator[Any], state: Embedding) -> dict[str, Any]:
    settings = estimator.get_params(deep=False)
    changeable = (
        READING_PARAMS + THRESHOLD_PARAMS + MACHINE_PARAMS + ("tile",) * takes_any_tile(state)
    )
    return {key: settings[key] for key in settings if key not in changeable}


def _nested_params(branches: Sequence[Branch]) -> dict[str, Any]:
    params = {}
    for index, branch in enumerate(branches):
        for part, value in branch._asdict().items():
            params[name := f"method__{index}__{part}"] = value
            if isinstance(value, BaseEstimator):
                params |= {f"{name}__{key}": inner for key, inner in value.get_params().items()}
    return params


def _with_nested_param(method: Any, name: str, value: Any) -> list[Branch]:
    if not is_listed(method):
        raise ValueError(
            f"{name} needs a list of branches as the method, and that is {method!r}. Vary a named "
            "method with encoding, n_words, metric, ridge, pooling, pyramid or exact."
        )
    branches = [Branch(*item) for item in method]
    if name not in (names := _nested_params(branches)):
        close = get_close_matches(name, list(names), cutoff=0)
        raise ValueError(
            f"The branches have no setting {name}. The nearest are {', '.join(close)}."
        )
    _, index, part, *inner = name.split("__", 3)
    branch = branches[int(index)]
    if inner:
        # The second copy lets __init__ see the new value.
        value = clone(clone(getattr(branch, part)).set_params(**{inner[0]: value}))
    branches[int(index)] = branch._replace(**{part: value})
    return branches
