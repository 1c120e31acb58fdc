"""The JSON of a model and of a set of images, for `train` and `inspect`."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mahavec.embedding.branches import networks_of
from mahavec.embedding.estimator import ImageEstimator, state_of
from mahavec.embedding.resolving import name_of_method
from mahavec.evaluation.method_results import settings_of
from mahavec.evaluation.results import Evaluation, versions
from mahavec.evaluation.shortcuts import Finding, shortcuts_in
from mahavec.preprocessing.audit import Audit
from mahavec.report.flags import with_flags
from mahavec.runtime.files import atomic_write


def write_json(content: dict[str, Any], path: Path) -> None:
    for key in content.keys() & {"notes", "warnings"}:
        content = content | {key: list(map(with_flags, content[key]))}
    with atomic_write(path) as stream:
        stream.write(json.dumps(content, indent=1, allow_nan=False).encode() + b"\n")


def model_json(model: Any) -> dict[str, Any]:
    state = state_of(model)
    networks = networks_of(state.branches)
    return {
        "estimator": type(model).__name__,
        "target": None,
        "method": name_of_method(model),
        **{"choice": None, "n_images": None, "class_counts": {}},
        **{"calibrated": False, "threshold": None},
        **state.summary(model.get_params().get("false_alarms")),
        "backbones": list(dict.fromkeys(str(each.model) for each in networks)),
        "branches": list(map(str, state.branches)),
        "settings": settings_of(model),
    }


def data_json(audit: Audit, shortcuts: Sequence[Finding] = ()) -> dict[str, Any]:
    return {
        "classes": audit.classes,
        "class_counts": dict(sorted(audit.class_counts.items())),
        "warnings": audit.warnings(),
        "shortcuts": [finding.shortcut._asdict() for finding in shortcuts],
        **audit.to_dict(),
        "shapes": [list(info.shape) for info in audit.infos],
    }


def training_json(
    model: ImageEstimator[Any], audit: Audit, held_out: Evaluation | None = None
) -> dict[str, Any]:
    """It has the keys of `evaluate`. If no image was held out, they hold no scores."""
    unscored = {
        "methods": {},
        "comparisons": [],
        "protocol": None,
        "seed": model.random_state,
        "versions": versions(),
        "splits": [],
    }
    scores = held_out.to_dict() if held_out else unscored
    return {
        "model": model_json(model),
        **data_json(audit, () if held_out else shortcuts_in(audit)),
        **scores,
    }
