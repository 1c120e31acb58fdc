"""`mahavec demo`: tell from a small crop which photograph it came from."""

from importlib.resources import as_file, files

import numpy as np

from mahavec.classify.classifier import ImageClassifier
from mahavec.cli.terminal import say, show_table
from mahavec.core.arrays import Singles
from mahavec.images.decoding import read_image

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

Crops = tuple[list[Singles], list[str]]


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


def run_demo(seed: int, jobs: int | None) -> None:
    training, (images, labels) = demo_crops(seed)
    say(
        f"Which of {len(_PHOTOGRAPHS)} sample photographs is a {_SIDE}×{_SIDE} crop from?",
        f"Training on {len(training[0])} crops from their left parts, "
        f"testing on {len(images)} from their right parts.",
        "The first run also compiles the kernels.",
        "",
    )
    model = ImageClassifier(calibrate=False, random_state=seed, n_jobs=jobs).fit(*training)
    truth = np.array(labels)
    right = model.predict(images) == truth
    say("")
    show_table(
        ("photograph", "right"),
        [(label, f"{right[truth == label].sum()} of {_TEST_CROPS}") for label in model.classes_],
    )
    say(
        "",
        f"Accuracy: {right.mean():.1%} ({right.sum()} of {len(right)}); "
        f"guessing gives {1 / len(model.classes_):.1%}.",
        "",
        "Next, put your own images in a folder for each class, and run:",
        "  mahavec train photos/ -o model.safetensors",
        "  mahavec predict model.safetensors new_photos/ -o predictions.csv",
    )
