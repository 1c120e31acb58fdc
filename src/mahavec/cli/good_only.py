"""`mahavec train --good-only`."""

from pathlib import Path
from typing import Any

from mahavec.cli.json_output import training_json, write_json
from mahavec.cli.model_options import parameters
from mahavec.cli.paths import check_outputs, files_read, tell_notes
from mahavec.cli.terminal import say, say_written, tell
from mahavec.cli.variations import estimator_of, variation_of
from mahavec.datasets.dataset import Dataset
from mahavec.embedding.estimator import state_of
from mahavec.embedding.resolving import name_of_method, preprocessor_of, with_method
from mahavec.models.anomaly_detector import AnomalyDetector, fit_detector
from mahavec.persistence.model_file import save
from mahavec.preprocessing.audit import HOW_TO_GROUP
from mahavec.runtime.text import counted

_TO_CHECK = 3


def detector_of(method: str | None, settings: dict[str, Any]) -> AnomalyDetector:
    name, _, listed = (method or "").partition(":")
    own = variation_of(str(method)).settings if listed else {}
    given, chosen = parameters(settings | own), None if method is None else name
    detector: AnomalyDetector = estimator_of(AnomalyDetector, chosen, given, "--good-only")
    return with_method(detector)


def train_on_good(
    detector: AnomalyDetector,
    good: Dataset,
    sources: list[Path],
    output: Path,
    json: Path | None,
    skip_broken: bool,
    near_copies: bool,
) -> None:
    inputs = [*sources, *files_read(preprocessor_of(detector), good.images)]
    check_outputs({"a model file": output, "JSON": json}, inputs)
    tell_notes(good.notes)
    audit, held_out = fit_detector(detector, good, skip_broken, near_copies)
    save(detector, output)
    if json:
        write_json(training_json(detector, audit), json)
    for warning in (*audit.of_copies(), *audit.of_near_copies()):
        tell("warning", warning)
    state, rate = state_of(detector), detector.false_alarms
    if not good.has_groups:
        tell(
            "warning",
            "No groups were given, so every image counts as independent. If several show one part, "
            f"new parts will raise more false alarms than is promised. {HOW_TO_GROUP}",
        )
    images = counted(state.training.n_images, "good image")
    say(f"Trained {name_of_method(detector)} on {images}, and saved it as {output}")
    if state.head.template is not None:
        say("The parts lie in a fixed place, so a missing or turned component is flagged too.")
    (promise,) = state.head.promises(rate)
    if state.head.shortfall(rate):
        tell("warning", promise)
    else:
        say(promise)
    furthest = sorted(held_out, key=held_out.__getitem__, reverse=True)[:_TO_CHECK]
    say(
        f"A novelty over {detector.threshold_:.3f} is flagged. These images departed most when "
        "they were held out. Check them, since one defect among them raises the threshold:",
        *(f"  {held_out[name]:.3f}  {name}" for name in furthest),
    )
    say_written("The JSON is", json)
