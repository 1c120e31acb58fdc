"""Gradient descent on the adapters, under a linear head that is thrown away afterwards.

A step's images and their changes depend only on the seed and the step's number, and its gradient
is added up from fixed shards. So neither the cores nor a resumption change the result.
"""

import hashlib
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from mahavec._source import source_digest
from mahavec.core.arrays import Array, Float32Array, Indices
from mahavec.features.backbones.adapters import Adapters
from mahavec.runtime.cache import Cache, cache_key
from mahavec.runtime.devices import full_precision, on_host, within_memory
from mahavec.runtime.executor import Executor
from mahavec.tuning.augmentation import Augmentation
from mahavec.tuning.examples import Examples
from mahavec.tuning.network import Parameters, TunableNetwork
from mahavec.tuning.symmetry import SYMMETRIES, Motion, find_symmetry

_BATCH, _SHARD = 16, 8
_RATE, _RATE_OF_THE_HEAD, _WARM_UP = 2e-3, 3e-4, 0.1
_SMOOTHING, _LONGEST_GRADIENT = 0.1, 1.0
_HEAD_PENALTY = 0.1
_MOST_TO_START = 384  # So many examples fit the first head.
_STEPS_BETWEEN_CHECKPOINTS = 10
_MOMENTS = ("exp_avg", "exp_avg_sq")
_LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "softmax": partial(functional.cross_entropy, label_smoothing=_SMOOTHING),
    "sigmoid": functional.binary_cross_entropy_with_logits,
    "squared": functional.mse_loss,
}
State = dict[str, Array]  # The adapters and the head, as the cache keeps them.


class Tuning:
    """One run of tuning, from a start that an earlier run may give."""

    def __init__(
        self, network: TunableNetwork, examples: Examples, seed: int, executor: Executor
    ) -> None:
        self._network, self._examples, self._seed = network, examples, seed
        self._executor, self._cache = executor, executor.cache or Cache()
        self._shard = _SHARD if network.device.type == "cpu" else _BATCH

    def start(self, symmetry: str | None) -> tuple[State, str]:
        """Blank adapters, a head on the frozen features, and the symmetry unless it is given."""
        rng, examples = np.random.default_rng(self._seed), self._examples
        some = np.sort(rng.permutation(len(examples.pixels))[:_MOST_TO_START])
        features = self._frozen_features(some, Motion())
        if symmetry is None:
            symmetry = find_symmetry(
                features,
                examples.targets[some],
                examples.groups[some],
                lambda rows, change: self._frozen_features(some[rows], change),
            )
        return self._network.new_adapters(rng) | self._first_head(features, some), symmetry

    def run(self, start: State, symmetry: str, n_steps: int, description: str) -> State:
        key = self._key(start, symmetry, n_steps)
        kept = self._cache.read(key, "tuning") or {"step": np.zeros(1, np.int64), **start}
        parameters = {name: self._tensor(kept[name]).requires_grad_() for name in start}
        optimiser = torch.optim.AdamW([{"params": [each]} for each in parameters.values()])
        first = int(kept["step"][0])
        for name, each in parameters.items() if first else ():
            moments = {moment: self._tensor(kept[f"{name}.{moment}"]) for moment in _MOMENTS}
            optimiser.state[each] = {"step": torch.tensor(float(first)), **moments}
        with (
            self._executor.threads() as thread_map,
            self._executor.stage(description, max(n_steps - first, 1)) as advance,
        ):
            for step in range(first, n_steps):
                gradient = partial(self._gradient, parameters)
                by_shard = list(thread_map(gradient, self._shards(step, symmetry)))
                self._descend(parameters, optimiser, by_shard, (step + 0.5) / n_steps)
                if (step + 1) % _STEPS_BETWEEN_CHECKPOINTS == 0 or step + 1 == n_steps:
                    self._cache.write(key, "tuning", _checkpoint(parameters, optimiser, step + 1))
                advance(1)
        return {name: on_host(each) for name, each in parameters.items()}

    def adapters(self, state: State, n_steps: int, symmetry: str) -> Adapters:
        return Adapters(self._network.factors(state), n_steps, symmetry)

    def _shards(self, step: int, symmetry: str) -> list[Sequence[tuple[int, Augmentation]]]:
        examples = self._examples
        rng = np.random.default_rng([self._seed, len(examples.pixels), step])
        rows = rng.choice(len(examples.pixels), _BATCH, p=examples.chances / examples.chances.sum())
        drawn = [
            (row, Augmentation.drawn(SYMMETRIES[symmetry], examples.pixels[row].shape[2], rng))
            for row in rows.tolist()
        ]
        return [drawn[first : first + self._shard] for first in range(0, _BATCH, self._shard)]

    def _gradient(
        self, parameters: Parameters, shard: Sequence[tuple[int, Augmentation]]
    ) -> Sequence[Tensor]:
        adapters = {name: each for name, each in parameters.items() if not name.startswith("head")}
        with within_memory(), full_precision(self._network.device), torch.enable_grad():
            features = self._network.features(self._images(shard), adapters)
            scores = functional.linear(features, parameters["head.weight"], parameters["head.bias"])
            targets = self._tensor(self._examples.targets[[row for row, _ in shard]])
            loss = _LOSSES[self._examples.loss](scores, targets) * len(shard) / _BATCH
            return list(torch.autograd.grad(loss, [*parameters.values()]))

    def _descend(
        self,
        parameters: Parameters,
        optimiser: torch.optim.Optimizer,
        by_shard: Sequence[Sequence[Tensor]],
        progress: float,
    ) -> None:
        """The rate rises, and then falls to zero along a cosine."""
        share = min(progress / _WARM_UP, (1 + np.cos(np.pi * progress)) / 2)
        for number, (name, each) in enumerate(parameters.items()):
            each.grad = torch.stack([gradients[number] for gradients in by_shard]).sum(dim=0)
            rate = _RATE_OF_THE_HEAD if name.startswith("head") else _RATE
            optimiser.param_groups[number]["lr"] = float(share * rate)
        torch.nn.utils.clip_grad_norm_(parameters.values(), _LONGEST_GRADIENT)
        optimiser.step()

    def _images(self, shard: Sequence[tuple[int, Augmentation]]) -> list[Array]:
        examples, patch = self._examples, self._network.patch
        return [each.applied(examples.pixels[row], examples.seen, patch) for row, each in shard]

    def _frozen_features(self, rows: Indices, change: Motion) -> Float32Array:
        def of_shard(first: int) -> Array:
            shard = [(row, Augmentation(*change)) for row in rows[first : first + self._shard]]
            with within_memory(), full_precision(self._network.device), torch.no_grad():
                return np.asarray(on_host(self._network.features(self._images(shard), None)))

        firsts = range(0, len(rows), self._shard)
        with self._executor.threads() as thread_map:
            found = thread_map(of_shard, firsts)
            return np.vstack([*self._executor.tracked(found, "Preparing to tune", len(firsts))])

    def _first_head(self, features: Float32Array, rows: Indices) -> State:
        """A head that is fitted already does not drag the features about in the first steps."""
        mean, spread = features.mean(axis=0), float(features.std(axis=0).mean()) or 1.0
        inputs = torch.tensor((features - mean) / spread)
        targets = torch.tensor(self._examples.targets[rows], dtype=torch.float32)
        weight = torch.zeros(targets.shape[1], inputs.shape[1], requires_grad=True)
        bias = torch.zeros(targets.shape[1], requires_grad=True)
        optimiser = torch.optim.LBFGS([weight, bias], max_iter=50, line_search_fn="strong_wolfe")

        def loss() -> Tensor:
            optimiser.zero_grad()
            found = _LOSSES[self._examples.loss](functional.linear(inputs, weight, bias), targets)
            (found := found + _HEAD_PENALTY * weight.square().sum()).backward()
            return found

        with self._executor.threads():
            optimiser.step(loss)
        scaled = on_host(weight) / spread
        return {"head.weight": scaled, "head.bias": on_host(bias) - scaled @ mean}

    def _key(self, start: State, symmetry: str, n_steps: int) -> str:
        """The first head stands for the network's weights."""
        pixels, targets, chances, _, loss, crop = self._examples
        digest = hashlib.sha256()
        for each in (*pixels, targets, chances, *start.values()):
            digest.update(repr(each.shape).encode() + each.tobytes())
        settings = (loss, crop, symmetry, n_steps, self._seed, str(self._network.device))
        return cache_key(source_digest("tuning/*.py"), digest.hexdigest(), settings)

    def _tensor(self, values: Array) -> Tensor:
        return torch.tensor(values, dtype=torch.float32, device=self._network.device)


def _checkpoint(parameters: Parameters, optimiser: torch.optim.Optimizer, step: int) -> State:
    kept = {"step": np.array([step])}
    for name, each in parameters.items():
        kept[name] = on_host(each)
        kept |= {f"{name}.{moment}": on_host(optimiser.state[each][moment]) for moment in _MOMENTS}
    return kept
