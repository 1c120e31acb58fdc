"""The images that the sample models are asked about, and the samples of the newest format.

python -m tests.data.make writes those. Never run it for a format that has been released: its
files and scores are the promise.
"""

import io
import json
import tempfile
import warnings
from itertools import starmap
from pathlib import Path

import numpy as np
import tifffile

import mahavec as mv
from mahavec.features.backbones.adapters import Adapters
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


NUMBERS = [(kind, number) for kind in range(3) for number in range(6)]
KINDS = np.repeat(["upright", "level", "slanted"], 6)
BRANCHES = [(mv.LocalColor(), mv.VLAD(2))]


def board(number, is_whole=True):
    """A part in a fixed place, which may lack its second component."""
    values = picture(2, 4 * number)[:, :64, 0] // 16 + 600
    values[10:30, 8:28] += 2000
    values[44:64, 36:56] += 1200 * is_whole
    return values


def cells(folder):
    """A field with an object of each kind, as a set."""
    field = np.hstack([picture(kind, number)[:40, :40] for kind, number in NUMBERS])
    tifffile.imwrite(folder / "field.tif", field, photometric="rgb")
    rows = [f"field.tif,{40 * n + 8},8,24,24,{kind},{n}" for n, kind in enumerate(KINDS)]
    (folder / "cells.csv").write_text("\n".join(["image,left,top,width,height,label,group", *rows]))
    return mv.load_images(folder / "cells.csv", objects="table")


def answers_of_format_3(name, model, folder):
    """Every figure that this kind of model gives, by its name."""
    if name == "terms":
        return {"scores": scores_on_other_terms(model)}
    if name.startswith("pixels"):
        (found,) = model.predict_proba([np.hstack([picture(0, 8)[:, :60], picture(1, 9)[:, :60]])])
        return {"probabilities": found[::24, ::20].astype(float).round(5).tolist()}
    images = {"template": [board(12), board(13, False)], "objects": list(cells(folder).images[::4])}
    found = model.assess(images.get(name, new_pictures()))
    wholes = {"": found, "group ": found.by_group(np.arange(len(found.novelty)) // 2)}
    keys = ("labels", "probabilities", "expected_grades", "values", "low", "high")
    answers = {
        prefix + key: np.asarray(values).tolist()
        for prefix, whole in wholes.items()
        for key in (*keys, "novelty", "unusual")
        if (values := getattr(whole, key, None)) is not None
    }
    if name == "template":
        answers["areas"] = [each.area_px for each in mv.map_scan(model, board(13, False)).defects]
    return json.loads(json.dumps(answers), parse_float=lambda text: round(float(text), 5))


def models_of_format_3(folder):
    images, groups = list(starmap(picture, NUMBERS)), np.arange(len(NUMBERS))

    def classifier(method=BRANCHES, **settings):
        return mv.ImageClassifier(method, random_state=0, **settings)

    # A real tuning has such a pair for every layer, and would take megabytes.
    up, down = np.random.default_rng(0).normal(0, 0.1, (2, 384, 2)).astype(np.float32)
    adapters = Adapters({"encoder.layer.0.attention.attention.value.weight": (up, down.T)}, 1)
    tuned = mv.DeepFeatures(layers=2, size=56, crop=0.8, poses=(0, 1), adapters=adapters)
    marks = [np.pad(np.full((20, 40), kind + 1), ((26, 26), (10, 46))) for kind in (0, 1)]
    tags = [(kind != 1, kind != 0) for kind, _ in NUMBERS]
    objects = cells(folder)
    return {
        "terms": classifier().fit(list(starmap(recorded, NUMBERS)), KINDS),
        "grade": classifier(order=["upright", "slanted", "level"]).fit(images, KINDS),
        "labels": classifier().fit(images, np.array(tags, int)),
        "number": mv.ImageRegressor(BRANCHES, random_state=0).fit(
            images, [kind + number / 10 for kind, number in NUMBERS]
        ),
        "any-positive": classifier(tile=48, any_positive="level").fit(
            images[:12], KINDS[:12], groups[:12] // 2
        ),
        "objects": classifier().fit(objects.images, objects.labels, objects.groups),
        "adapters": classifier([(tuned, mv.CovariancePooling(n_components=4))]).fit(images, KINDS),
        "template": mv.AnomalyDetector("fast", false_alarms=0.2, max_side=32, random_state=0).fit(
            list(map(board, range(12))), groups=groups[:12] // 2, near_copies=False
        ),
        **{
            f"pixels-{method}": mv.PixelClassifier(method, random_state=0).fit(
                [picture(0, 0), picture(1, 0)], marks
            )
            for method in ("fast", "deep")
        },
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for name, model in models_of_format_3(Path(scratch)).items():
            mv.save(model, path := FOLDER / f"format{FORMAT_VERSION}-{name}.safetensors")
            found = answers_of_format_3(name, model, Path(scratch))
            path.with_suffix(".json").write_text(json.dumps(found) + "\n")
