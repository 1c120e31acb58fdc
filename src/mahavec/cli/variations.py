"""A method with settings of its own, as in --method 'fast:metric=local,ridge=0.1'."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple, get_args

import numpy as np

from mahavec.cli.model_options import MODEL, parameters
from mahavec.cli.options import MACHINE, Group
from mahavec.datasets.targets import GRADE, NUMBER, as_numbers, is_number
from mahavec.embedding.recipes import METHODS, method_name
from mahavec.embedding.resolving import default_method
from mahavec.models.classifier import ImageClassifier
from mahavec.models.regressor import ImageRegressor
from mahavec.report.flags import FLAGS
from mahavec.runtime.text import in_numerical_order, some_of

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
        raise ValueError(f"In --method {text}, {key} has no value. Write {key}=VALUE.")
    try:
        return _FLAGS[value.lower()] if kind is bool else kind(value)
    except (KeyError, ValueError):
        raise ValueError(
            f"In --method {text}, {key} takes {_WANTED[kind]}; got {value!r}. Put commas between "
            "the settings."
        ) from None


def methods_or_default(texts: list[str], settings: Group) -> list[str]:
    return texts or [default_method(parameters(settings))]


def grades_of(target: str | None, order: str | None, labels: Iterable[str]) -> list[str] | None:
    """Without --order, the grades must be numbers, or differ only in a number."""
    if order is not None:
        if target not in (None, GRADE):
            raise ValueError(f"--order is for --target grade, and not for {target}. Leave it out.")
        return [grade.strip() for grade in order.split(",")]
    if target != GRADE:
        return None
    if all(map(is_number, names := sorted(set(map(str, labels))))):
        return [names[index] for index in as_numbers(np.array(names)).argsort()]
    if len({re.sub(r"\d+", "0", name, count=1) for name in names}) == 1:
        return sorted(names, key=in_numerical_order)
    raise ValueError(
        f"The order of the grades {some_of(names, 20)} is not known. Give them from the lowest to "
        "the highest, as in --order none,mild,severe."
    )


def estimator_of(kind: type, method: str | None, given: dict[str, Any], purpose: str) -> Any:
    """A classifier's options are refused for another kind of model."""
    if idle := [name for name in given if name not in kind().get_params()]:
        flag = FLAGS.get(idle[0], "--" + idle[0].replace("_", "-"))
        is_a_rate = idle[0] == "min_recall" and purpose == "--good-only"
        remedy = "Leave it out" + (", or set --false-alarms." if is_a_rate else ".")
        raise ValueError(f"{flag} is for a classifier, not for {purpose}. {remedy}")
    return kind(method, **given)


def classifiers(
    texts: list[str], settings: Group, target: str | None = None, order: list[str] | None = None
) -> dict[str, Any]:
    """By name. A method's own settings overrule the options, which are for all methods."""
    variations, models = list(map(variation_of, texts)), dict[str, Any]()
    kind = ImageRegressor if target == NUMBER else ImageClassifier
    methods = [each.method for each in variations]
    if settings["time_budget"] is not None and "auto" not in methods:
        raise ValueError("--time-budget is for --method auto. Add that, or leave it out.")
    # Among several methods, --backbone goes to those that have one.
    deep = [method for method in methods if METHODS[method].backbone] or methods
    for method, own, name in variations:
        if name in models:
            raise ValueError(f"Two methods are called {name}. Give each once.")
        if "time_budget" in own and method != "auto":
            raise ValueError(f"time-budget is for the method auto. Take it out of {name}.")
        shared = settings if method in deep else settings | {"backbone": None}
        given = parameters(shared | own) | ({"order": order} if order else {})
        models[name] = estimator_of(kind, method, given, f"--target {target}")
    return models
