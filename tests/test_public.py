"""Everything that users' programs may rely on, against the list in public.txt.

A released line changes only with an upgrade step in CHANGELOG.md. After adding to the surface, run
python -m tests.test_public to add the new lines.
"""

import inspect
import json
import re
import tempfile
from pathlib import Path

import numpy as np
import typer
from sklearn.base import BaseEstimator

import mahavec as mv
from mahavec.cli import app
from mahavec.cli.json_output import data_json, training_json
from mahavec.cli.similar_command import COLUMNS as SIMILAR
from mahavec.counting import results, tally
from mahavec.datasets import provenance
from mahavec.embedding.recipes import METHODS
from mahavec.encoders.catalogue import ENCODINGS
from mahavec.evaluation.results import record_of
from mahavec.exceptions import collected_warnings
from mahavec.labelling.labels import Entry, Labels
from mahavec.labelling.table_reading import new_table
from mahavec.mapping.defects import DEFECT_COLUMNS
from mahavec.mapping.scan_map import AREA_COLUMNS, LEFT_OUT_COLUMNS
from mahavec.report.charts import charts_of
from mahavec.report.prediction_table import PredictionTable
from mahavec.web.prediction_server import WarmModel, prediction_app
from tests.synthetic import descriptor_sets, quick, textures

PINNED = Path(__file__).with_name("public.txt")
# Only mahavec makes these, so their constructors are no part of the promise.
RESULTS = (
    "Anomalies AnomalyMap Defect PixelEvaluation GroupAnomalies TileAnomalies "
    "Change Choice Codebook Comparison DescriptorSets Evaluation Explanation GroupPredictions "
    "Estimates LabelPredictions Metric TargetResult BatchResult GroupResult Shortcut "
    "LearningPoint MahavecWarning MethodResult Predictions ScanMap Split Suspect TilePredictions"
)
HOWS = "GIVEN SAMPLE OFFERED CHOSEN ACCEPTED CONFIRMED EDITED REVISED SKIPPED"
KEYED_BY_DATA = ("top_n", "recall", "recall_intervals", "precision", "versions", "class_counts")


def parameters(name, function):
    """A line for each, with its place unless it is keyword-only."""
    listed = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    yield f"{name}()"
    for place, parameter in enumerate(listed):
        by_name = parameter.kind in (parameter.KEYWORD_ONLY, parameter.VAR_KEYWORD)
        bare = parameter.replace(annotation=parameter.empty)
        yield f"{name}({'*' if by_name else place}: {bare})"


def members(name, thing):
    """Those that mahavec defines, not scikit-learn or Python."""
    own = [kind for kind in type(thing).__mro__ if kind.__module__.startswith("mahavec")]
    defined = {key for kind in own for key in vars(kind)} | set(getattr(thing, "__dict__", ()))
    if isinstance(thing, BaseEstimator):
        defined -= set(thing.get_params(deep=False))
    for key in sorted(defined):
        if not re.fullmatch(r"_.*|set_\w+_request", key):
            if inspect.ismethod(member := getattr(thing, key)):
                yield from parameters(f"{name}.{key}", member)
            else:
                yield f"{name}.{key}"


def keys(prefix, value):
    if isinstance(value, list) and value:
        yield from keys(f"{prefix}[]", value[0])
    elif isinstance(value, dict) and not prefix.endswith(KEYED_BY_DATA):
        for key, inner in value.items():
            yield (path := f"{prefix}.{'<NAME>' if prefix.endswith('methods') else key}")
            yield from keys(path, inner)


class BareExtractor(mv.Extractor):
    def describe(self, pixels):
        return pixels


class BareEncoder(mv.Encoder):
    def encode(self, descriptors):
        return descriptors.values[0]


def surface():
    images, labels = textures(3, shape=(30, 30))
    data, model = mv.Dataset(images, labels), quick(n_words=2).fit(images, labels)
    found = model.assess(images)
    evaluation = mv.evaluate(
        data, {"a": model, "b": model}, folds=3, learning_curve=True, cache=False
    )
    detector = mv.AnomalyDetector("fast", false_alarms=0.1).fit(textures(4, shape=(30, 30))[0])
    anomalies = detector.assess(images)
    surfaces, values = textures(4, shape=(30, 30))[0], range(12)
    regressor = mv.ImageRegressor("EucFV", n_words=2).fit(surfaces, values)
    tagger = quick(n_words=2).fit(surfaces, [divmod(n % 4, 2) for n in values])
    grader = quick(n_words=2, order=sorted(set(labels))).fit(images, labels)
    measured = mv.score(regressor, mv.Dataset(textures(1, 1, shape=(30, 30))[0], [1, 2, 3]))
    marks = [np.eye(30, dtype=int) + 2 * np.eye(30, k=9, dtype=int)] * 2
    of_pixels = mv.evaluate_pixels(images[:2], marks, mv.PixelClassifier("fast"))
    encoders = (mv.BagOfWords, mv.FisherVector, mv.LLC, mv.SuperVector, mv.VLAD)
    things = [
        *(kind(5, max_iter=1).fit(descriptor_sets(1)[0]) for kind in encoders),
        mv.CovariancePooling().fit(descriptor_sets(1)[0]),
        *(kind() for kind in (mv.DeepFeatures, mv.DenseSIFT, mv.LocalColor, mv.LocalPatch)),
        *(data, model, model.branches_[0], model.branches_[0].encoder.codebook_),
        *(found, found.tiles, found.by_group(labels), model.explain(images[0])),
        *(sets := mv.DenseSIFT().transform(images), sets[0]),
        *(evaluation, evaluation.methods["a"], evaluation.comparisons[0], evaluation.splits[0]),
        *(evaluation.methods["a"].suspects[0], evaluation.methods["a"].learning_curve[0]),
        *(detector, anomalies, anomalies.tiles, anomalies.by_group(range(len(labels)))),
        detector.explain(images[0]),
        *(regressor, regressor.assess(images), tagger.assess(images), measured.methods["EucFV"]),
        measured.methods["EucFV"].metrics["r2"],
        mv.map_scan(model, images[0]),
        mv.PixelClassifier("fast").fit(images[:2], marks),
        of_pixels,
        mv.ImageEncoder("EucFV", n_words=2).fit(images),
        mv.ImageClassifier("auto", time_budget=0).fit(images, labels).choice_,
    ]
    for name in mv.__all__:
        thing = getattr(mv, name)
        is_called = callable(thing) and name not in RESULTS.split()
        yield from parameters(name, thing) if is_called else [name]
    for kind in (mv.BatchResult, mv.Change, mv.Defect, mv.GroupResult, mv.Shortcut):
        yield from (f"{kind.__name__}.{field}" for field in kind._fields)
    for thing in things:
        yield from members(type(thing).__name__, thing)
    yield from members("Extractor", BareExtractor())
    yield from members("Encoder", BareEncoder().fit(descriptor_sets(1)[0]))
    yield from (f"method {name}" for name in METHODS)
    yield from (f"encoding {name}" for name in ENCODINGS)
    yield from (f"mahavec {option.opts[0]}" for option in typer.main.get_command(app).params)
    for name, command in typer.main.get_command(app).commands.items():
        for option in command.params:
            yield from (f"mahavec {name} {flag}" for flag in option.opts + option.secondary_opts)
    for per in ("image", "tile", "group"):
        yield f"columns per {per}: {','.join(PredictionTable(per, 2, 0.5).header(model))}"
        yield f"columns of a detector per {per}: {','.join(PredictionTable(per).header(detector))}"
    for target, each in (("a number", regressor), ("a grade", grader), ("labels", tagger)):
        yield f"columns predicted for {target}: {','.join(PredictionTable().header(each))}"
    yield from keys("json of a number", measured.to_dict()["methods"]["EucFV"])
    yield from keys("json", json.loads(json.dumps(evaluation.to_dict())))
    yield from keys("json of pixels", of_pixels.to_dict())
    audit = record_of(evaluation).audit
    yield from keys("json of data", data_json(audit))
    yield from keys("json of train", training_json(model, audit))
    yield f"columns of suspects: {','.join(mv.Suspect._fields)}"
    yield f"columns of areas: {','.join(AREA_COLUMNS)}"
    yield f"columns of what is left out: {','.join(LEFT_OUT_COLUMNS)}"
    yield f"columns of defects: {','.join(DEFECT_COLUMNS)}"
    yield f"columns of objects: {','.join(results.COLUMNS)}"
    yield f"columns of counts: {','.join(tally.COLUMNS)}"
    yield from (f"file of a count: {name}" for name in results.FILES)
    yield f"columns of similar: {','.join(SIMILAR)}"
    table = new_table(Path("labels.csv"), Path.cwd()).saying(Labels({"a": Entry(group="g")}))
    yield f"columns of labels: {table.content.decode().splitlines()[0]}"
    description = prediction_app(WarmModel(model, True), "localhost", None).openapi()
    for path, methods in description["paths"].items():
        for method, operation in methods.items():
            yield (route := f"serve {method.upper()} {path}")
            yield from (f"{route}?{each['name']}" for each in operation.get("parameters", ()))
    for name in ("Health", "Prediction", "Reply"):
        fields = description["components"]["schemas"][name]["properties"]
        yield from (f"serve {name}.{field}" for field in fields)
    of_two = mv.score(
        quick(n_words=2).fit(images[:6], labels[:6]),
        mv.Dataset(textures(3, 1, shape=(30, 30))[0][:6], labels[:6]),
    )
    yield from (f"labelled_how {getattr(provenance, name)}" for name in HOWS.split())
    with tempfile.TemporaryDirectory() as folder, collected_warnings():
        mv.map_scan(detector, images[0]).save(folder)
        yield from (f"file of a map: {path.name}" for path in Path(folder).glob("[!.]*"))
    for name, chart in (*charts_of(evaluation), *charts_of(of_two), *charts_of(measured)):
        if not name.startswith("confusion"):
            yield f"columns of {name}: {','.join(chart.rows[0])}"
    for source in Path(mv.__file__).parent.rglob("*.py"):
        yield from re.findall(r'"(MAHAVEC_[A-Z_]+)"', source.read_text("utf-8"))


def respelled(line):
    """A type that was pinned before it was exported stands in angle brackets."""
    return re.sub(r"^<(\w+)>", r"\1", line)


def keeps_columns(pinned, found):
    """A header may gain columns, as long as the pinned ones remain in their order."""
    (name, old), (other, new) = (line.partition(": ")[::2] for line in (pinned, found))
    remaining = iter(new.split(","))
    return (
        name.startswith("columns") and name == other and all(c in remaining for c in old.split(","))
    )


def broken(pinned, found):
    gone = {respelled(line) for line in pinned} - found
    return {line for line in gone if not any(keeps_columns(line, now) for now in found)}


def unpinned(pinned, found):
    """What a step has from `Extractor` or `Encoder` is pinned once, under that name."""

    def of_the_base(line):
        name, dot, rest = line.partition(".")
        kind = getattr(mv, name, None) if dot else None
        bases = [
            b for b in (mv.Extractor, mv.Encoder) if inspect.isclass(kind) and b in kind.__mro__[1:]
        ]
        return any(f"{base.__name__}.{rest}" in found for base in bases)

    return {line for line in found - set(map(respelled, pinned)) if not of_the_base(line)}


def pinned_lines():
    return set(PINNED.read_text("utf-8").splitlines())


def test_the_public_surface_is_the_pinned_one():
    pinned, found = pinned_lines(), set(surface())
    assert not broken(pinned, found), "users' programs would break"
    assert not unpinned(pinned, found), "new names are for good: hide them, or pin them"


def test_a_header_may_gain_columns_but_neither_lose_nor_reorder_them():
    pinned = {"columns per image: image,label,problem"}
    assert not broken(pinned, {"columns per image: image,novelty,label,problem,more"})
    for header in (
        "image: image,problem",
        "image: label,image,problem",
        "tile: image,label,problem",
    ):
        assert broken(pinned, {f"columns per {header}"}) == pinned


if __name__ == "__main__":
    lines = pinned_lines() | unpinned(pinned_lines(), set(surface()))
    PINNED.write_text("".join(f"{line}\n" for line in sorted(lines)), "utf-8")
