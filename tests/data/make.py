"""The images that the sample models are asked about, and the samples of the newest format.

python -m tests.data.make writes those. Never run it for a format that has been released: its
files and scores are the promise.
"""

import io
import json
import warnings
from itertools import starmap
from pathlib import Path

import numpy as np
import tifffile

import mahavec as mv
from mahavec.persistence.model_file import FORMAT_VERSION

FOLDER = Path(__file__).parent


def picture(kind, number):
    """12-bit colour stripes on a dark ground, by whole numbers that no library can change."""
    y, x, channel = np.indices((72, 96, 3))
    phase = (x * (1 + number % 2), y * (1 + number % 2), x + y)[kind] + 3 * number
    grain = (x * x * 31 + y * y * 17 + x * y * (7 + number) + channel * 101) % 997
    values = 200 * np.abs(phase % 12 - 6) + grain * (1 + channel)
    return np.where(x < 64, values, 100).astype(np.uint16)


def new_pictures():
    return [picture(kind, number) for kind in range(3) for number in (8, 9)]


def answers(model):
    if isinstance(model, mv.ImageEncoder):
        return {"vectors": model.transform(new_pictures()).astype(float).round(5).tolist()}
    found = model.assess(new_pictures())
    novelty = {"novelty": found.novelty.round(5).tolist()}
    if isinstance(model, mv.AnomalyDetector):
        return novelty | {"unusual": found.unusual.tolist()}
    return novelty | {
        "labels": found.labels.tolist(),
        "probabilities": found.probabilities.round(5).tolist(),
        "scores": model.decision_function(new_pictures()).round(5).tolist(),
        "unusual": found.unusual.tolist(),
    }


def patchwork(kind, number):
    """Its blocks make it unlike every other, so that a model keeps its hash."""
    y, x = np.indices((72, 96)) // 6 + 1
    blocks = ((y * 131 + x * 71 + 1009 * (10 * kind + number)) ** 3 % 1013) * 2
    return (picture(kind, number) // 2 + blocks[..., None]).astype(np.uint16)


def map_of_crops(model):
    """The areas in a scan with one class in each half."""
    scan = np.vstack([np.hstack([patchwork(kind, n) for n in (8, 9, 7)]) for kind in (0, 0, 1, 1)])
    found = mv.map_scan(model, scan)
    return {"labels": found.labels, "areas": found.areas.tolist()}


def recorded(kind, number, order=(0, 1, 2), zoom=1):
    """A picture as a file that records its pixel size and its channels' names."""
    values = picture(kind, number).repeat(zoom, 0).repeat(zoom, 1).transpose(2, 0, 1)[list(order)]
    names = [("DAPI", "GFP", "RFP")[n] for n in order]
    metadata = {"axes": "CYX", "PhysicalSizeX": 0.5 / zoom, "Channel": {"Name": names}}
    tifffile.imwrite(
        file := io.BytesIO(), values, ome=True, photometric="minisblack", metadata=metadata
    )
    return file.getvalue()


def scores_on_other_terms(model):
    new = [recorded(kind, 8, order=(2, 0, 1), zoom=2) for kind in range(3)]
    with warnings.catch_warnings(action="ignore", category=mv.MahavecWarning):
        return model.decision_function(new).round(5).tolist()


if __name__ == "__main__":
    numbers = [(kind, number) for kind in range(3) for number in range(6)]
    model = mv.ImageClassifier([(mv.LocalColor(), mv.VLAD(2))], random_state=0)
    model.fit(list(starmap(recorded, numbers)), np.repeat(["upright", "level", "slanted"], 6))
    mv.save(model, path := FOLDER / f"format{FORMAT_VERSION}-terms.safetensors")
    path.with_suffix(".json").write_text(json.dumps(scores_on_other_terms(model)) + "\n")
