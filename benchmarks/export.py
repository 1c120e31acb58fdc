"""Whether an exported file answers as its model does, and how long it takes beside `assess`."""

import os
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from PIL import Image

import mahavec as mv
from mahavec.runtime.graph import runtime
from tests.shared_data import DATA

CASES = (
    ("fmd", "deep"),
    ("defungi", "deep"),
    ("magnets", "deep"),
    ("coffee", "probe"),
    ("red-cells", "tuned"),
)


def session_of(path):
    options = runtime().SessionOptions()
    options.intra_op_num_threads = 1
    return runtime().InferenceSession(path, options)


def answers_of(path, images, session=None):
    """Each output, with a row for each image."""
    session = session or session_of(path)
    names = [each.name for each in session.get_outputs() if each.name != "heatmap" or same(images)]
    rows = [session.run(names, {"image": np.atleast_3d(image)}) for image in images]
    return {name: np.array(own) for name, own in zip(names, zip(*rows, strict=True), strict=True)}


def same(images):
    return len({image.shape for image in images}) == 1


def compare(name, model, files, path):
    images = [np.asarray(Image.open(file).convert("RGB")) for file in files]
    mv.export(model, path)
    session = session_of(path)
    model.set_params(n_jobs=1).assess(images[:1])
    mv.clear_cache()
    start = time.process_time()
    expected, middle = model.assess(images), time.process_time()
    found, end = answers_of(path, images, session), time.process_time()
    labels = np.sum(model.classes_[found["label"]] == expected.labels) if "label" in found else "-"
    print(
        f"{name}: of {len(images)} images, {labels} labels and "
        f"{np.sum(found['unusual'] == expected.unusual)} flags are equal. The novelty differs by "
        f"up to {np.abs(found['novelty'] - expected.novelty).max():.3f}. It takes "
        f"{(end - middle) / (middle - start):.2f} times as long.",
        flush=True,
    )


def main(cases=(), count=100):
    warnings.simplefilter("ignore", mv.MahavecWarning)
    os.environ["MAHAVEC_CACHE"] = tempfile.mkdtemp()
    path, rng = Path(tempfile.mkdtemp(), "model.onnx"), np.random.default_rng(0)
    for name, method in cases or CASES:
        data = mv.load_images(DATA / name)
        order = rng.permutation(len(data))
        classes = ["Free"] if name == "magnets" else sorted(set(data.labels))
        size = 20 if name == "magnets" else 80 // len(classes)
        train = np.concatenate([order[data.labels[order] == each][:size] for each in classes])
        if name == "magnets":
            model = mv.AnomalyDetector(random_state=0).fit(data.images[train])
        else:
            model = mv.ImageClassifier(method, random_state=0).fit(
                data.images[train], data.labels[train]
            )
        compare(
            f"{name}, {method}", model, data.images[order[~np.isin(order, train)][:count]], path
        )


if __name__ == "__main__":
    main()
