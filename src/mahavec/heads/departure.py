"""The head that measures how far an image's descriptors lie from the words of good images.

A branch's *departure* is the mean of the highest hundredth of those squared distances. An image's
novelty is the mean of its branches' departures, each over that of a usual good image. For parts in
a fixed place, it is at least the departure from their template.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np
from scipy import ndimage

from mahavec.core.arrays import Float32Array, Float64Array
from mahavec.datasets.dataset import Dataset, relabelled
from mahavec.datasets.good_images import good_label_among
from mahavec.datasets.targets import CLASS
from mahavec.embedding.branches import Branch
from mahavec.embedding.embedding import Embedding, Facts
from mahavec.exceptions import collected_warnings, warn
from mahavec.features.network_graph import GraphDescriptors
from mahavec.heads.aggregation import WORST, TileScores, group_codes
from mahavec.heads.anomalies import Anomalies, TileAnomalies, threshold_of
from mahavec.heads.defect_pixels import PixelLevels, defect_pixels, heatmap_of, misplaced_pixels
from mahavec.heads.departure_graph import departure_of, place_distances, spread, word_distances
from mahavec.heads.distances import Departures, Distances, anomaly_scores, novelty_of
from mahavec.heads.head import Head, Verdict
from mahavec.heads.template import Template
from mahavec.heads.testing import LabelledImages, SplitPredictions
from mahavec.heads.thresholds import ConformalScores, GroupConformalScores, false_alarm_promise
from mahavec.runtime.executor import Executor
from mahavec.runtime.graph_values import Value
from mahavec.runtime.steps import Each, Step

DEPARTURE = "departure"
PASSED, FLAGGED = "passed", "flagged"


@dataclass(frozen=True, eq=False)
class DepartureHead(Head):
    usual: Float64Array  # Each branch's mean departure over the held-out images.
    images: ConformalScores
    groups: GroupConformalScores
    levels: PixelLevels
    template: Template | None = None  # Only for parts that lie in a fixed place.
    unit_of_places: float = 1.0  # The departure from it that counts as a novelty of 1.

    target, aggregator, activity, classes = DEPARTURE, WORST, "Inspecting", np.array([], str)
    kind = "a model of good images"

    @property
    def data_target(self) -> None:
        return None

    @property
    def judges_places(self) -> bool:
        return self.template is not None

    def scoring_steps(self, embedding: Embedding, executor: Executor) -> list[Step]:
        return [self.distances(embedding), Each(self._scores)]

    def outlining_steps(self, embedding: Embedding, rate: float) -> list[Step]:
        """To two planes: the novelty, and 1 for the defects of a tile that is flagged."""
        outlined = partial(self._outlined, embedding.branches, self.threshold(rate))
        return [self.distances(embedding, with_pixels=True), Each(outlined)]

    def distances(self, embedding: Embedding, with_pixels: bool = False) -> Step:
        """A tile that is cut from a scan is no part in its place."""
        template = None if embedding.preprocessor.trained_on_crops else self.template
        return Distances(embedding.branches, template, with_pixels)

    def novelty(self, found: Departures) -> float:
        return max(self._novelties(found))

    def heatmap(self, found: Departures, shape: Sequence[int]) -> Float32Array:
        return np.asarray(np.maximum(*self._heatmaps(found, shape)))

    def _novelties(self, found: Departures) -> tuple[float, float]:
        of_places = anomaly_scores(found.places).sum() / self.unit_of_places
        return novelty_of(anomaly_scores(found.words), self.usual), float(of_places)

    def _heatmaps(self, found: Departures, shape: Sequence[int]) -> tuple[Float32Array, ...]:
        units = np.full(len(found.places), self.unit_of_places)
        return heatmap_of(found.words, self.usual, shape), heatmap_of(found.places, units, shape)

    def _scores(self, found: Departures) -> tuple[Float64Array, float]:
        return np.empty(0), self.novelty(found)

    def _outlined(
        self, branches: Sequence[Branch], threshold: float, found: Departures
    ) -> Float32Array:
        """The template adds only the defects that the words have missed, since it is coarser."""
        pixels = np.asarray(found.pixels)
        of_words, of_places = self._heatmaps(found, pixels.shape[:2])
        by_words, by_places = self._novelties(found)
        levels, outlined = self.levels._replace(peak=max(self.levels.peak, threshold)), []
        if threshold < by_words < math.inf:
            outlined.append(defect_pixels(of_words, levels, _blur_of(branches, found), pixels))
        if by_places > threshold:
            outlined.append(misplaced_pixels(of_places, threshold, len(found.places[0])))
        defects = np.zeros(pixels.shape[:2], bool)
        for more, _ in map(ndimage.label, outlined):
            defects |= (more > 0) & ~np.isin(more, more[defects])
        return np.array([np.maximum(of_words, of_places), defects], np.float32)

    def in_graph(
        self, embedding: Embedding, pixels: Value, sets: Sequence[GraphDescriptors], rate: float
    ) -> dict[str, Value]:
        grids = [
            word_distances(found, branch.encoder.codebook_) / (usual * len(sets))
            for found, branch, usual in zip(sets, embedding.branches, self.usual, strict=True)
        ]
        novelty, heatmap = reduce(add, map(departure_of, grids)), spread(reduce(add, grids), pixels)
        if self.template is not None:
            places = place_distances(pixels, self.template) / self.unit_of_places
            novelty = novelty.maximum(departure_of(places))
            heatmap = heatmap.maximum(spread(places, pixels))
        passes = (novelty < math.inf).op("And", (novelty > self.threshold(rate)).op("Not"))
        return {"novelty": novelty, "unusual": passes.op("Not"), "heatmap": heatmap}

    def threshold(self, rate: float, n_images: int = 1) -> float:
        """For the highest novelty of so many images."""
        if n_images == 1:
            return self.images.threshold(rate)
        highest, own_rate = self.groups.highest, self.groups.rate_for(rate, n_images)
        if math.isinf(self.groups.size):
            warn(
                "This model is from an earlier version, whose rate of false alarms holds only for "
                "single images. Train it again, and it will hold for groups too."
            )
        elif not highest.suffices_for(own_rate):
            warn(
                f"{highest.n_groups:,} held-out groups are too few to promise {100 * rate:g}% "
                "false alarms for groups as large as these. The threshold lies at the highest of "
                "them. Add good parts, and give their groups."
            )
        return highest.threshold(own_rate)

    def assess(self, scores: TileScores, rate: float) -> Anomalies:
        _, by_tile, owners, boxes, problems = scores
        novelty, threshold = WORST.novelty(by_tile, owners, len(problems)), self.threshold(rate)
        tiles = TileAnomalies(by_tile, by_tile > threshold, owners, boxes)
        unusual, for_groups = ~(novelty <= threshold), partial(self.threshold, rate)
        return Anomalies(novelty, unusual, scores.problem_texts, tiles, for_groups)

    def test_images(self, data: Dataset, good_label: Any) -> LabelledImages:
        """All the labels but the good one make one class."""
        self._check_target(data, CLASS)
        kinds, good = data.labels.astype(str), good_label_among(data.labels, good_label)
        others = set(kinds.tolist()) - {good}
        defective = others.pop() if len(others) == 1 else "defective"
        defective = f"not {good}" if defective == good else defective
        data = relabelled(data, np.where(kinds == good, good, defective))
        return LabelledImages(data, sorted([good, defective]), defective=defective)

    def to_measure(self, answers: Anomalies, test: LabelledImages) -> SplitPredictions:
        """The probabilities only rank, and pass a half at the threshold."""
        owners = group_codes(test.data.groups, len(test.data))[1]
        defective = test.classes.index(str(test.defective))
        with collected_warnings():  # The result shows the false alarms that there were.
            groups = answers.by_group(owners)

        def ranks(novelty: Float64Array) -> Float64Array:
            shares = 0.5 + np.arctan(novelty - threshold_of(answers))[:, None] / np.pi
            return np.where(np.arange(2) == defective, shares, 1 - shares)

        return SplitPredictions(
            ranks(answers.novelty),
            np.where(answers.unusual, defective, 1 - defective),
            np.where(groups.unusual[owners], defective, 1 - defective),
            ranks(groups.novelty[owners]),
            answers.unusual,
        )

    def shortfall(self, rate: float) -> list[str]:
        return [] if self.images.suffices_for(rate) else self.promises(rate)

    def promises(self, rate: float) -> list[str]:
        return [false_alarm_promise(self.images, rate, "good image")]

    def facts(self, rate: float) -> Facts:
        place = (
            "anywhere" if self.template is None else "in a fixed place, and are judged by it too"
        )
        threshold = f"{self.threshold(rate):.4f}, for {100 * rate:g}% false alarms"
        return [("threshold", threshold), ("parts", f"lie {place}")]

    def summary(self, rate: float) -> dict[str, Any]:
        return {"threshold": self.threshold(rate)}

    def columns(self, top: int, unsure_below: float | None) -> list[str]:
        if top > 1 or unsure_below is not None:
            self.check_has_classes("top", "unsure_below")
        return ["novelty", "unusual"]

    def cells(self, answers: Any, index: int, unsure_below: float | None) -> dict[str, Any]:
        return {"unusual": bool(answers.unusual[index])}

    @property
    def categories(self) -> list[str]:
        return [PASSED, FLAGGED]

    def category_of(self, cells: dict[str, Any]) -> str:
        return self.categories[int(cells["unusual"])]

    def verdict(self, answers: Anomalies, rate: float) -> Verdict:
        """The least sure lie nearest to the threshold."""
        heading, novelty = FLAGGED if answers.unusual[0] else PASSED, float(answers.novelty[0])
        return Verdict(heading, abs(novelty - self.threshold(rate)), f"novelty {novelty:.3f}", [])

    def key(self, rate: float) -> str:
        return f"A novelty over {self.threshold(rate):.3f} is flagged."


def _blur_of(branches: Sequence[Branch], found: Departures) -> float:
    """How far a defect's distances spread, in pixels: a token's side, or half a patch's."""
    shape = np.asarray(found.pixels).shape[:2]
    patches = (branch.extractor.patch_sides(shape) for branch in branches)
    halves = [each.mean() / 2 for each in patches if each is not None and len(each)]
    return max(
        math.sqrt(math.prod(shape) / max(map(len, found.words))), float(np.mean(halves or 0))
    )
