"""`mahavec demo`: tell from a small crop which photograph it came from."""

from dataclasses import replace
from importlib.resources import as_file, files
from pathlib import Path

import numpy as np

from mahavec.cli.evaluation_output import Outputs
from mahavec.cli.terminal import say, show_table
from mahavec.core.arrays import Float32Array
from mahavec.datasets.dataset import Dataset
from mahavec.evaluation.results import evaluation_of, record_of
from mahavec.evaluation.scoring import score
from mahavec.io.decoding import read_image
from mahavec.models.classifier import ImageClassifier
from mahavec.report.summaries.tables import classes_table

# Read by file name: these lie inside scikit-image's wheel, whereas its loaders may download.
_PHOTOGRAPHS = {
    "brick": "brick.png",
    "cat": "chelsea.png",
    "coffee": "coffee.png",
    "galaxies": "hubble_deep_field.jpg",
    "grass": "grass.png",
    "gravel": "gravel.png",
    "moon": "moon.png",
    "tissue": "ihc.png",
}
_SIDE = 64
_TRAINING_CROPS, _TEST_CROPS = 30, 15
_TRAINING_WIDTH = 0.6
_WORDS = 16  # Plenty for this task, and quick.
_PROTOCOL = "a model trained on crops from other regions of the same photographs"
_CAVEAT = (
    "This is a demonstration. Each class is one photograph, and its crops overlap, so the result "
    "holds for those photographs only and the interval is too narrow."
)

Crops = tuple[list[Float32Array], list[str]]


def demo_crops(seed: int) -> tuple[Crops, Crops]:
    """Training crops from the left of each photograph, and test crops from the right."""
    rng = np.random.default_rng(seed)
    training: Crops = ([], [])
    test: Crops = ([], [])
    for label, name in _PHOTOGRAPHS.items():
        with as_file(files("skimage") / "data" / name) as path:
            photograph = read_image(path)
        left, right = np.split(photograph, [int(_TRAINING_WIDTH * photograph.shape[1])], axis=1)
        for (images, labels), region, count in (
            (training, left, _TRAINING_CROPS),
            (test, right, _TEST_CROPS),
        ):
            corners = rng.integers(0, np.array(region.shape[:2]) - _SIDE + 1, (count, 2))
            images += [region[y : y + _SIDE, x : x + _SIDE] for y, x in corners]
            labels += [label] * count
    return training, test


def run_demo(seed: int, jobs: int | None, report: Path | None) -> None:
    training, test = demo_crops(seed)
    say(
        f"Which of {len(_PHOTOGRAPHS)} sample photographs is a {_SIDE}×{_SIDE} crop from?",
        f"Training on {len(training[0])} crops from their left parts, "
        f"testing on {len(test[0])} from their right parts.",
        "The first run also compiles the kernels.",
        "",
    )
    model = ImageClassifier("fast", n_words=_WORDS, random_state=seed, n_jobs=jobs).fit(*training)
    record = record_of(score(model, Dataset(*test)))
    evaluation = evaluation_of(replace(record, protocol=_PROTOCOL), [_CAVEAT])
    (result,) = evaluation.methods.values()
    with Outputs(report).first(evaluation):
        say("")
        show_table(*classes_table(evaluation, result))
        say(
            "",
            f"Accuracy: {result.accuracy:.1%} ({result.confusion.trace()} of {len(test[0])}); "
            f"guessing gives {1 / len(_PHOTOGRAPHS):.1%}.",
        )
    say(
        "",
        "Next, put your own images in a folder for each class, and run:",
        "  mahavec evaluate photos/ --report report.html",
        "  mahavec train photos/ -o model.safetensors",
        "  mahavec predict model.safetensors new_photos/ -o predictions.csv",
    )
