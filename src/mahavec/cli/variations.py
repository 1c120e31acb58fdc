"""A method with settings of its own, as in --method 'fast:metric=local,ridge=0.1'."""

import re
from typing import Any, NamedTuple, get_args

from mahavec.cli.model_options import MODEL, parameters
from mahavec.cli.options import MACHINE, Group
from mahavec.embedding.recipes import METHODS, method_name
from mahavec.embedding.resolving import default_method
from mahavec.models.classifier import ImageClassifier

# Each option of a model is a setting. Its annotation has the form Annotated[kind | None, …].
_KINDS = {
    name: get_args(get_args(option)[0])[0] for name, option in MODEL.items() if name not in MACHINE
} | {"ridge": float, "C": float}
_NAMES = {name.casefold(): name for name in _KINDS} | {"n_words": "words"}
_FLAGS = {"true": True, "yes": True, "false": False, "no": False}
_WANTED = {int: "a whole number", float: "a number", bool: "true or false"}
_BETWEEN = re.compile(r",(?=\s*[A-Za-z][\w-]*\s*(?:[=,]|$))")  # A value may have commas: 1,2,4.


class Variation(NamedTuple):
    method: str
    settings: Group  # They are in the form of the command line's options.
    name: str


def variation_of(text: str) -> Variation:
    method, _, listed = (part.strip() for part in text.partition(":"))
    method, settings = method_name(method), dict[str, Any]()
    for item in _BETWEEN.split(listed) if listed else ():
        key, _, value = (part.strip() for part in item.partition("="))
        if (name := _NAMES.get(key.removeprefix("--").replace("-", "_").casefold())) is None:
            known = ", ".join(name.replace("_", "-") for name in _KINDS)
            raise ValueError(f"--method {text} has no setting {key!r}. Choose from {known}.")
        if name in settings:
            raise ValueError(f"--method {text} sets {key} twice. Give each as its own --method.")
        settings[name] = _value(text, key, value, _KINDS[name])
    return Variation(method, settings, f"{method}:{listed}" if listed else method)


def _value(text: str, key: str, value: str, kind: type) -> Any:
    if not value:
        raise ValueError(f"in --method {text}, {key} has no value. Write {key}=VALUE.")
    try:
        return _FLAGS[value.lower()] if kind is bool else kind(value)
    except (KeyError, ValueError):
        raise ValueError(
            f"in --method {text}, {key} takes {_WANTED[kind]}; got {value!r}. Put commas between "
            "the settings."
        ) from None


def methods_or_default(texts: list[str], settings: Group) -> list[str]:
    return texts or [default_method(parameters(settings))]


def classifiers(texts: list[str], settings: Group) -> dict[str, ImageClassifier]:
    """By name. A method's own settings overrule the options, which are for all methods."""
    variations, models = list(map(variation_of, texts)), dict[str, ImageClassifier]()
    methods = [each.method for each in variations]
    if settings["time_budget"] is not None and "auto" not in methods:
        raise ValueError("--time-budget is for --method auto. Add that, or leave it out.")
    # Among several methods, --backbone goes to those that have one.
    deep = [method for method in methods if METHODS[method].backbone] or methods
    for method, own, name in variations:
        if name in models:
            raise ValueError(f"two methods are called {name}. Give each once.")
        if "time_budget" in own and method != "auto":
            raise ValueError(f"time-budget is for the method auto. Take it out of {name}.")
        shared = settings if method in deep else settings | {"backbone": None}
        models[name] = ImageClassifier(method, **parameters(shared | own))
    return models
