"""A model as one ONNX file, which is checked against the model before it is written."""

import io
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from PIL import Image
from scipy import ndimage

from mahavec._version import __version__
from mahavec.core.arrays import Array
from mahavec.embedding.estimator import executor_of, side_of_crops
from mahavec.embedding.sizes import too_small_in_graph
from mahavec.exceptions import warn
from mahavec.features.network_graph import NetworkGraph
from mahavec.io.raster import Raster
from mahavec.models.fitted import FittedModel, fitted_of, warnings_for
from mahavec.models.pixel_classifier import PixelClassifier
from mahavec.preprocessing.graph import channels_seen, pixels_in_graph, stored_as, white_used
from mahavec.runtime.files import PathLike, atomic_write, check_writable
from mahavec.runtime.graph import Graph, runtime
from mahavec.runtime.graph_values import ExportError, Value

IMAGE = "image"
_LARGEST_TEST = 640
# In 8 bits, the last digit of a sum can change an integer, and so the scores a little.
_TOLERANCE = 0.05


def export(model: Any, path: PathLike) -> list[Path]:
    """Write one ONNX file that gives what `assess` gives, for a program in another language.

    The file has only standard operators. Its input `image` is H × W × C, of any size, in the type
    of the training's files, with colours in the order red, green, blue. Its outputs are `novelty`,
    `unusual`, and what the model's head has. Its metadata has `classes` as a JSON list.

    Parameters
    ----------
    model : ImageClassifier, ImageRegressor or AnomalyDetector
        Fitted on whole images with "deep", "tuned" or "probe". Its `false_alarms` is built in.
    path : path
        The file, usually ending in ".onnx".

    Returns
    -------
    list of paths
        That file; and beside it a test image, and the outputs that it must give as JSON.

    Raises
    ------
    ValueError
        If no ONNX file can hold the model, or if the file does not give the model's answers.

    Examples
    --------
    >>> import mahavec as mv
    >>> data = mv.load_images("photos/")
    >>> model = mv.ImageClassifier("probe").fit(data.images, data.labels)
    >>> [path.name for path in mv.export(model, "model.onnx")]
    ['model.onnx', 'model.test.ppm', 'model.test.json']
    """
    try:
        if isinstance(model, PixelClassifier):
            raise ExportError("it gives each pixel a class", "map")
        graph, outputs = graph_of(fitted := fitted_of(model), model.false_alarms)
    except ExportError as error:
        raise ValueError(
            f"This model cannot be exported, since {error}.\nRun it with 'mahavec "
            f"{error.command}', or train on whole images with the method deep."
        ) from None
    warn(*warnings_for(model), *fitted.head.caveats)
    image = _test_image(fitted)
    is_a_picture = image.dtype == np.uint8 and image.shape[2] == 3
    paths = [
        path := Path(path),
        *(path.with_suffix(f".test.{s}") for s in ("ppm" if is_a_picture else "tif", "json")),
    ]
    for each in paths:
        check_writable(each)
    content = _serialised(graph, outputs, fitted, model.false_alarms, image)
    found = _checked(content, model, image)
    if is_a_picture:
        Image.fromarray(image).save(picture := io.BytesIO(), "PPM")
    else:
        tifffile.imwrite(
            picture := io.BytesIO(), image, photometric="minisblack", metadata={"axes": "YXC"}
        )
    expected = json.dumps(
        {name: each.tolist() for name, each in found.items() if each.ndim < 2}, indent=1
    )
    for each, data in zip(paths, (content, picture.getvalue(), expected.encode()), strict=True):
        with atomic_write(each) as stream:
            stream.write(data)
    return paths


def graph_of(fitted: FittedModel[Any], rate: float) -> tuple[Graph, dict[str, Value]]:
    """Each step adds its own part."""
    embedding, graph = fitted.for_head, Graph([IMAGE], [])
    reading = embedding.preprocessor
    pixels = pixels_in_graph(reading, image := Value(graph, IMAGE, stored_as(reading)[0]))
    networks = NetworkGraph(pixels, channels_seen(reading))
    sets = [networks.describe(branch.extractor) for branch in embedding.branches]
    outputs: dict[str, Value] = fitted.head.in_graph(embedding, pixels, sets, rate)
    outputs["unusual"] = outputs["unusual"].op(
        "Or", too_small_in_graph(image, reading.conditions.areas)
    )
    return graph, outputs


def _serialised(
    graph: Graph, outputs: dict[str, Value], fitted: FittedModel[Any], rate: float, image: Array
) -> bytes:
    import onnx

    conditions, n_classes = fitted.preprocessor.conditions, len(fitted.head.classes)
    shapes: dict[str, list[Any]] = {
        "probabilities": [n_classes],
        "labels": [n_classes],
        "heatmap": ["rows", "columns"],
    }
    for name, value in outputs.items():
        graph.add("Identity", value.name, output=name)
    ports = {name: (value.dtype, shapes.get(name, [])) for name, value in outputs.items()}
    written = graph.as_model(
        {IMAGE: (image.dtype, ["height", "width", conditions.n_signals or "channels"])}, ports
    )
    written.producer_name, written.producer_version = "mahavec", __version__
    metadata = {
        "classes": list(map(str, fitted.head.classes)),
        "target": fitted.head.target,
        "false_alarms": rate,
        "pixel_size": fitted.preprocessor.scale,
        "channels": conditions.channel_names,
    }
    onnx.helper.set_model_props(
        written, {key: json.dumps(value) for key, value in metadata.items()}
    )
    onnx.checker.check_model(written)
    return bytes(written.SerializeToString())


def _test_image(fitted: FittedModel[Any]) -> Array:
    """Coloured clouds of about the training's size, and never a training image."""
    reading, side = fitted.preprocessor, min(side_of_crops(fitted) or 224, _LARGEST_TEST)
    dtype, white = stored_as(reading)[0], white_used(reading)
    n_channels = reading.conditions.n_signals or max(3, 1 + max(reading.channels or [0]))
    noise = np.random.default_rng(0).normal(size=(side, side + side // 8, n_channels))
    clouds = sum(width * ndimage.gaussian_filter(noise, width, axes=(0, 1)) for width in (1, 3, 9))
    return np.asarray(white * (0.5 + 0.2 * clouds / np.std(clouds)).clip(0, 1), dtype)


def _checked(content: bytes, model: Any, image: Array) -> dict[str, Array]:
    """The file's outputs for the image, if they are the model's."""
    session, fitted = (
        runtime().InferenceSession(content, providers=["CPUExecutionProvider"]),
        fitted_of(model),
    )
    names = [each.name for each in session.get_outputs()]
    found = dict(zip(names, session.run(names, {IMAGE: image}), strict=True))
    source = replace(Raster.of(image), white=stored_as(fitted.preprocessor)[1])
    scores, _ = fitted.score(
        [replace(source, rgb=source.rgb and not fitted.preprocessor.conditions.n_signals)],
        executor_of(model),
    )
    answers = fitted.head.assess(scores, model.false_alarms)
    for name, attribute in (("probabilities",) * 2, ("novelty",) * 2, ("value", "values")):
        if name in found:
            expected = getattr(answers, attribute)[0]
            unit = min(found["high"] - found["low"], abs(expected) + 1) if name == "value" else 1
            if not np.allclose(found[name], expected, _TOLERANCE, _TOLERANCE * unit):
                raise ValueError(
                    f"The exported file gives the {name} {found[name]} for a test image, and the "
                    f"model {expected}, so nothing was written. Run it with 'mahavec serve'."
                )
    return found
