"""The branches of the method `tuned`: those of `deep`, and the same on a tuned network."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from mahavec.core.arrays import Indices
from mahavec.embedding.branches import Branch, networks_of
from mahavec.embedding.training_set import TrainingRows
from mahavec.features.backbones.loading import runs_on_onnx
from mahavec.features.deep_features import DeepFeatures
from mahavec.features.network_passes import backbone_of
from mahavec.heads.novelty import rows_to_remember
from mahavec.runtime.devices import CPU, torch_device
from mahavec.tuning.examples import SIZE, Examples, Objective, kept_for_tuning
from mahavec.tuning.framing import Framing, find_framing, thumbnail_of
from mahavec.tuning.symmetry import SYMMETRIES

# These are for a trial, and again for the final tuning, which goes on from the first trial.
LEAST_STEPS, MOST_STEPS = 50, 110
_WEIGHT = 3.0  # Of a tuned branch, beside a frozen one.
_MOST_THUMBNAILS = 256


def check_can_tune(features: DeepFeatures) -> None:
    if not runs_on_onnx(features.model, CPU, []):
        raise ValueError(
            "The method tuned is for the small and base DINOv2. Leave out `backbone`, or choose "
            "the method deep."
        )
    try:
        import torch  # noqa: F401
    except ImportError as error:
        raise ImportError(
            f"Training the method tuned needs torch ({error}), though predicting does not.\n"
            "Install mahavec's extra 'deep': in its folder, run pip install '.[deep]'\n"
            "On Linux that brings several GB for CUDA. For a build without, first install torch as "
            "pytorch.org/get-started says under CPU."
        ) from error


class Tuner:
    """The first trial's images decide the framing and the symmetry, for all the later runs too."""

    def __init__(self, rows: TrainingRows, objective: Objective, symmetry: str, seed: int) -> None:
        check_can_tune(networks_of(rows.branches)[0])
        self._rows, self._objective, self._seed = rows, objective, seed
        self._symmetry = None if symmetry == "auto" else symmetry
        self._usable = rows_to_remember(rows.data.codes[rows.data.owners], seed)
        self._first_trial: Any = None
        self._n_steps = min(max(len(self._usable) // 3, LEAST_STEPS), MOST_STEPS)
        self.framing = Framing()

    def branches(self, images: Indices) -> list[Branch]:
        """Unfitted, on a network that only these images have tuned. The trials must come first."""
        from mahavec.tuning.descent import Tuning

        data, is_final = self._rows.data, len(images) == len(self._rows.data.labels)
        own = np.flatnonzero(np.isin(data.owners[self._usable], images))
        if self._first_trial is None:
            some = self._usable[own[:: -(-len(own) // _MOST_THUMBNAILS)]]
            self.framing = find_framing(self._read(some, thumbnail_of))
        tuning = Tuning(self._network, self._examples.of(own), self._seed, self._rows.executor)
        if goes_on := is_final and self._first_trial is not None:
            start, symmetry = self._first_trial, str(self._symmetry)
        else:
            start, symmetry = tuning.start(self._symmetry)
        description = "Tuning the network" if is_final else "Tuning a trial"
        state = tuning.run(start, symmetry, self._n_steps, description)
        self._first_trial, self._symmetry = self._first_trial or state, symmetry
        tuned: dict[str, Any] = {
            "adapters": tuning.adapters(state, self._n_steps * (1 + goes_on), symmetry),
            "poses": SYMMETRIES[symmetry].views,
            "crop": self.framing.crop,
            "size": SIZE,
        }
        frozen = self._rows.branches
        return frozen + [
            Branch(replace(extractor, **tuned), branch.encoder, _WEIGHT * branch.weight)
            for extractor, branch in zip(networks_of(frozen), frozen, strict=True)
        ]

    @cached_property
    def _network(self) -> Any:
        from mahavec.tuning.network import TunableNetwork

        features, executor = networks_of(self._rows.branches)[0], self._rows.executor
        backbone: Any = backbone_of(replace(features, device=CPU))
        device = executor.own_device(executor.device or CPU) or torch_device(CPU)
        return TunableNetwork(backbone, features.normalization, device)

    @cached_property
    def _examples(self) -> Examples:
        """Every class is drawn equally often."""
        data, crop = self._rows.data, self.framing.crop
        images = data.owners[self._usable]
        chances = data.weights[images] / np.bincount(codes := data.codes[images])[codes]
        pixels = self._read(self._usable, partial(kept_for_tuning, crop))
        loss, targets = self._objective
        return Examples(pixels, targets[images], chances, data.groups[images], loss, crop)

    def _read(self, rows: Indices, convert: Callable[[Any], Any]) -> list[Any]:
        found = self._rows.pixels(rows.tolist(), convert)
        return list(self._rows.executor.tracked(found, "Reading images", len(rows)))
