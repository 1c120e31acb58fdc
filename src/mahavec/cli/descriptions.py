"""What `mahavec inspect` prints."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mahavec.cli.evaluation_output import as_lines
from mahavec.cli.json_output import data_json, model_json, write_json
from mahavec.cli.paths import check_outputs, files_read
from mahavec.cli.terminal import say, say_written, show_table, tell
from mahavec.datasets.dataset import Dataset
from mahavec.datasets.targets import CLASS, NUMBER
from mahavec.embedding.branches import networks_of
from mahavec.embedding.embedding import Embedding, Facts
from mahavec.embedding.estimator import state_of
from mahavec.embedding.resolving import name_of_method
from mahavec.encoders.encoder import traits_of
from mahavec.evaluation.shortcuts import shortcuts_in
from mahavec.heads.pixels import PIXELS
from mahavec.heads.thresholds import FALSE_ALARMS
from mahavec.io.interpretation import AUTOMATIC
from mahavec.persistence.model_file import load_with_description
from mahavec.preprocessing.audit import audit_images
from mahavec.preprocessing.groups import groups_per_class
from mahavec.preprocessing.inspection import ImageInfo
from mahavec.preprocessing.preprocessor import Preprocessor
from mahavec.preprocessing.training_conditions import are_mixed, common_pixel_size, listed
from mahavec.report.flags import with_flags
from mahavec.report.shortcuts import warnings_of
from mahavec.runtime.executor import Executor
from mahavec.runtime.text import counted, significant, some_of

UNLABELLED = "(no label)"
_MOST_ORDERS = 5
_ONE_TILE = 2**31  # Masks need tiles, and an image under this size is one.


def show_model(path: Path, json: Path | None) -> None:
    model, description = load_with_description(path)
    if json:
        of_the_file = {key: description[key] for key in ("format_version", "written_by")}
        write_json({"model": model_json(model), **of_the_file}, json)
    state, rate = state_of(model), model.get_params().get("false_alarms", FALSE_ALARMS)
    _show_facts(
        [
            ("format", f"{description['format_version']}, by mahavec {description['written_by']}"),
            ("method", name_of_method(model)),
            ("seed", model.random_state),
            *_embedding_facts(state),
            *((name, value if name else with_flags(value)) for name, value in state.facts(rate)),
        ]
    )
    say(*state.promises(rate))
    if counts := (summary := state.summary(rate)).get("class_counts"):
        unit = "marked pixels" if summary["target"] == PIXELS else "training images"
        show_table(("class", unit), counts.items())
    say_written("The JSON is", json)


def _embedding_facts(embedding: Embedding) -> Facts:
    facts = _reading_facts(embedding.preprocessor)
    conditions = embedding.preprocessor.conditions
    if conditions.pixel_size:
        facts.append(("pixel size", f"{conditions.pixel_size:.3g} µm"))
    if conditions.object_side:
        facts.append(("objects", f"each in a window of {conditions.object_side} pixels"))
    if conditions.channel_names:
        facts.append(("channels", ", ".join(conditions.channel_names)))
    networks = networks_of(embedding.branches)
    names = (
        f"{each.model}, with the fingerprint {each.fingerprint}, in {each.precision}"
        for each in networks
    )
    facts += [("backbone", name) for name in dict.fromkeys(names)]
    for number, branch in enumerate(embedding.branches, 1):
        facts += [(f"branch {number}", str(branch)), ("", _learned(branch.encoder))]
    return facts


def _learned(encoder: Any) -> str:
    if not traits_of(encoder).n_words:
        return "{} principal axes of {} numbers".format(*encoder.axes_.shape)
    book = encoder.codebook_
    n_parts, rank, _ = book.whitening.shape
    return f"{counted(len(book.part), 'word')} of {rank} numbers in {counted(n_parts, 'part')}"


def _reading_facts(preprocessor: Preprocessor) -> Facts:
    scaling = f"scaled down to at most {preprocessor.max_side} pixels a side"
    whites = ", ".join(f"{white:g} in {kind} data" for kind, white in preprocessor.whites.items())
    facts = {
        "images": scaling if preprocessor.max_side else "read at their own size",
        "tiles": preprocessor.tile
        and f"{preprocessor.tile} pixels a side, sharing {preprocessor.overlap}",
        "mask": preprocessor.mask
        and f"{preprocessor.mask}, over {preprocessor.min_foreground:.0%} of a tile",
        "scale": f"read at {preprocessor.pixel_size:g} µm a pixel"
        if preprocessor.pixel_size
        else None,
        "stack": preprocessor.stack,
        "read as": None if preprocessor.read_as == AUTOMATIC else preprocessor.read_as,
        "channels": preprocessor.channels and ", ".join(map(str, preprocessor.channels)),
        "stretch": preprocessor.stretch
        and "percentiles {:g} to {:g}".format(*preprocessor.stretch),
        "white": None if preprocessor.stretch else whites or None,
    }
    return [(name, value) for name, value in facts.items() if value is not None]


def show_data(
    source: Path,
    data: Dataset,
    reading: dict[str, Any],
    near_copies: bool,
    n_jobs: int | None,
    json: Path | None,
) -> None:
    is_tiled = reading["tile"] is not None
    if reading.get("mask") and not is_tiled:
        reading = reading | {"tile": _ONE_TILE, "min_foreground": 0}
    preprocessor = Preprocessor(**reading).for_objects(list(data.images))
    if json:
        check_outputs({"JSON": json}, [source, *files_read(preprocessor, data.images)])
    executor = Executor.create(n_jobs)
    # The images are described as they are, and not as a training would read them.
    options = {"skip_broken": True, "near_copies": near_copies, "is_trained": True}
    found = audit_images(data, preprocessor, executor, **options)
    found = replace(found, remarks=[*found.remarks, *_of_mixed_scales(found.infos)])
    shortcuts = shortcuts_in(found)
    if json:
        write_json(data_json(found, shortcuts), json)
    data, shapes = found.data, [info.shape for info in found.infos]
    classes, codes, counts = np.unique(found.labels, return_inverse=True, return_counts=True)
    sizes = Counter(f"{shape[1]}×{shape[0]}" for shape in shapes)
    kinds = Counter(_kind(info) for info in found.infos)
    sides = [side for shape in shapes for side in shape[:2]]
    scales = [info.pixel_size for info in found.infos if info.pixel_size]
    names = Counter(", ".join(info.channel_names) for info in found.infos if info.channel_names)
    is_labelled = found.classes != [UNLABELLED]
    has_classes = is_labelled and data.target == CLASS
    facts = [
        ("images", f"{len(data):,}" + f" in {counted(len(classes), 'class')}" * has_classes),
        ("groups", f"{len(set(data.groups)):,}" if data.has_groups else "none found"),
        ("sizes", some_of(f"{size} ({n})" for size, n in sizes.most_common())),
        ("sides", f"{min(sides)} to {max(sides)} pixels"),
        *([("pixel size", listed(scales))] if scales else []),
        *([("tiles", f"{sum(len(info.boxes) for info in found.infos):,}")] if is_tiled else []),
        ("channels", ", ".join(f"{kind} ({n})" for kind, n in kinds.most_common())),
        *(("", f"{own} ({n})") for own, n in names.most_common(_MOST_ORDERS)),
        ("copies", counted(len(found.copies), "set") + " of images with identical pixels"),
        *(("", found.listed(same)) for same in found.copies),
    ]
    if near_copies:
        facts.append(("near copies", counted(len(found.near_copies), "set") + " of one picture"))
        facts += [("", found.listed(same, "≈")) for same in found.near_copies]
    _show_facts(facts)
    if not is_labelled:
        for warning in found.remarks:
            tell("warning", warning)
        return
    given = np.unique(data.groups, return_inverse=True)[1]
    columns = {"class": classes, "images": counts}
    if data.has_groups:
        columns["groups"] = groups_per_class(codes, given)
    if is_tiled:
        columns["tiles"] = np.bincount(codes, [len(i.boxes) for i in found.infos]).astype(int)
    if has_classes:
        show_table(list(columns), zip(*columns.values(), strict=True))
    elif data.target == NUMBER:
        least, median, most = map(significant, np.quantile(data.labels, [0, 0.5, 1]))
        say(f"The values run from {least} to {most}, and their median is {median}.")
    else:
        show_table(("label", "images"), found.class_counts.items())
    say(*as_lines(warnings_of(shortcuts)))
    for warning in found.warnings():
        tell("warning", warning)


def _of_mixed_scales(infos: Sequence[ImageInfo]) -> list[str]:
    if not are_mixed(sizes := [info.pixel_size for info in infos if info.pixel_size]):
        return []
    try:
        common = common_pixel_size(sizes)
    except ValueError as error:
        return [f"A training would stop. {error}"]
    return [f"The images record different pixel sizes. A training brings them to {common:.3g} µm."]


def _kind(info: ImageInfo) -> str:
    return (
        "grey" if len(info.shape) == 2 else "colour" if info.is_rgb else f"{info.shape[2]} channels"
    )


def _show_facts(facts: Sequence[tuple[str, object]]) -> None:
    say(*(f"{name:12}{value}" for name, value in facts), "")
