"""What the encodings on a codebook share: learning it, pooling and normalising."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self
from weakref import WeakKeyDictionary

import numpy as np

from mahavec.core.arrays import Array, Float32Array, Float64Array
from mahavec.core.blocks import Rule
from mahavec.core.checks import check_finite, check_number
from mahavec.core.codebook import Codebook, Shortlist
from mahavec.core.evidence import favourite_words, per_unit, share_back
from mahavec.core.learning import learn_codebook
from mahavec.core.normalization import normalize_cells
from mahavec.core.pooling import Totals, pool_parts
from mahavec.core.shortlists import learn_shortlist
from mahavec.encoders.codebook_settings import CodebookSettings
from mahavec.encoders.encoder import check_can_fit, check_encode_is_inherited, needs_labels
from mahavec.encoders.pyramid import cells_of, count_cells, grids_of
from mahavec.encoders.sampling import Sample, draw_samples, draw_seed
from mahavec.encoders.sets import Sets
from mahavec.encoders.traits import Traits, WordEvidence
from mahavec.exceptions import idle_settings, warn
from mahavec.features.bands import parts_of
from mahavec.features.descriptors import Descriptors, as_descriptors, relative_positions
from mahavec.runtime.devices import torch_device, uses_torch
from mahavec.runtime.steps import Each

_SAFE_DESCRIPTORS_A_WORD = 400  # With fewer, a word learns them by heart.
# Each codebook's copies on devices, by rule and device. They go when the codebook does.
_ON_DEVICES: WeakKeyDictionary[Codebook, dict[Any, Any]] = WeakKeyDictionary()


@dataclass(repr=False, eq=False)
class CodebookEncoder(CodebookSettings):
    """An encoding is an assignment rule, the moments that it pools, and how they are scaled."""

    _order: ClassVar[int]  # How many moments of z the encoding pools.
    _fitted_numbers: ClassVar[tuple[str, ...]] = ("n_iter_",)  # Saved beside the codebook.

    def check_settings(self) -> None:
        super().check_settings()
        check_encode_is_inherited(self, CodebookEncoder)

    def learn(self, descriptors: Array, labels: Array | None, rng: np.random.Generator) -> None:
        if self.codebook is not None:
            self._adopt(self.codebook)
            return
        class_rows, backend, executor = {}, None, self._executor()
        if self.metric == "local" and labels is not None:
            class_rows = {str(each): np.flatnonzero(labels == each) for each in np.unique(labels)}
        if executor.own_device(self.device):
            from mahavec import gpu

            backend = gpu.DeviceBackend(self.device)
        with executor.threads() as run, executor.stage("Fitting the codebook") as advance:
            found = learn_codebook(
                descriptors, class_rows, self._plan(), rng, run, advance, backend
            )
            self._adopt(*found, descriptors)

    def encode(self, descriptors: Descriptors) -> Array:
        return np.asarray(self.encode_batch([descriptors])[0][0])

    def encode_batch(self, sets: Sequence[Any]) -> tuple[Float32Array, Float64Array]:
        vectors = np.zeros((len(sets), self._n_features_out), np.float32)
        counts, on_device = np.zeros((len(sets), len(self.codebook_.part))), uses_torch(self.device)
        ready = (as_descriptors(item, on_device, in_bands=not on_device) for item in sets)
        filled = {index: found for index, found in enumerate(ready) if len(found)}
        for index, totals in zip(filled, self._pool_each([*filled.values()]), strict=True):
            self._write(totals, rows := self._cell_rows(vectors[index]))
            normalize_cells(rows, self.power, self.normalize)
            counts[index] = totals.mass.sum(axis=0)
        return vectors, counts

    def explain(self, descriptors: Descriptors, credits: Float64Array) -> Float64Array:
        # Each number's credit is shared among the descriptors, by what each added to that number.
        if not len(descriptors):
            return np.zeros(0)
        descriptors = as_descriptors(descriptors, in_bands=True)
        rule = self._rule()
        cells = cells_of(descriptors, self.pyramid)
        rows = self._cell_rows(credits)
        totals = self._pool(descriptors, rule)
        of_mass, of_moments = self._blocks(rows)
        mass_gains = per_unit(of_mass.sum(axis=1), self._pooled_weights(totals))
        moment_gains = per_unit(of_moments, totals.moments)
        earned = np.empty(len(descriptors))
        for span, values in parts_of(descriptors.values):
            earned[span] = share_back(values, rule, cells[span], mass_gains, moment_gains)
        return np.asarray(earned - (mass_gains @ self._expected_weights())[cells].sum(axis=1))

    def _traits(self) -> Traits:
        n_words = len(self.codebook_.part) if hasattr(self, "codebook_") else self.n_words
        # A subclass may learn from the labels, as the local metric does.
        is_plain = self.metric != "local" and type(self).learn is CodebookEncoder.learn
        is_plain &= getattr(self, "covariance", "diag") == "diag"
        traits = super()._traits()
        return traits._replace(
            safe_sample_size=_SAFE_DESCRIPTORS_A_WORD * self.n_words if is_plain else math.inf,
            needs_example=False,
            n_words=n_words,
            signature_length=n_words,
            word_evidence=self._word_evidence,
        )

    def _word_evidence(self, descriptors: Descriptors, credits: Float64Array) -> WordEvidence:
        of_mass, of_moments = self._blocks(self._cell_rows(credits))
        rule, values = self._rule(), as_descriptors(descriptors, in_bands=True).values
        found = [favourite_words(part, rule) for _, part in parts_of(values) if len(part)]
        words, squares = zip((np.empty(0, np.int64), np.empty(0)), *found, strict=True)
        word_credits = of_mass.sum(axis=(0, 1)) + of_moments.sum(axis=(0, 1, 3))
        return WordEvidence(word_credits, np.concatenate(words), np.concatenate(squares))

    def vector_length(self, descriptor_length: int | None = None) -> int | None:
        if codebook := getattr(self, "codebook_", self.codebook):
            return count_cells(self.pyramid) * self._cell_length(codebook.means.shape)
        rank = self.n_components or descriptor_length
        return (
            None
            if rank is None
            else count_cells(self.pyramid) * self._cell_length((self.n_words, rank))
        )

    def get_state(self) -> dict[str, Any]:
        state = super().get_state()
        state.pop("_fitted_plan", None)
        return {"codebook": state.pop("codebook_"), "shortlist": state.pop("_shortlist"), **state}

    def set_state(self, state: dict[str, Any]) -> None:
        # The kernels index by these unchecked, and they come from a file.
        state = dict(state)
        codebook, shortlist = state.pop("codebook"), state.pop("shortlist")
        if shortlist is not None:
            shortlist.check_fits(codebook)
        most = 1 if shortlist and shortlist.n_parts else len(codebook.part)
        if getattr(self, "n_neighbors", 1) > most:
            raise ValueError("a codebook has fewer words than neighbours")
        for name in self._fitted_numbers:
            check_number(name, state[name])
        super().set_state(state | {"codebook_": codebook, "_shortlist": shortlist})

    def _takes_labels(self) -> bool:
        return needs_labels(self) or type(self).learn is not CodebookEncoder.learn

    def _fit_sets(self, sets: Sets, labels: Array | None) -> Self:
        check_can_fit(self, labels)
        if self.codebook is not None:
            return self._adopt(self.codebook)
        sets.executor.own_device(self.device)  # An absent one shows before the images are read.
        check = Each(partial(_checked, needs_positions=self.pyramid is not None))
        (sample,) = draw_samples(sets, [self._traits().quota], draw_seed(self.random_state), check)
        return self._fit_sample(sample, labels)

    def _fit_sample(self, sample: Sample, labels: Array | None) -> Self:
        if labels is not None and needs_labels(self):
            _check_every_class(labels, labels[np.unique(sample.owners)])
        own = None if labels is None else labels[sample.owners]
        self.learn(sample.values, own, rng := np.random.default_rng(sample.seed))
        if self.codebook is None and not (self.exact and sample.fixes_settings):
            with self._executor().threads() as run:
                self._shortlist: Shortlist | None = learn_shortlist(
                    self.codebook_, self._rule_with(None), self._order > 0, sample.values, rng, run
                )
        return self

    @abstractmethod
    def _rule_with(self, shortlist: Shortlist | None) -> Rule:
        """How a descriptor chooses among the words of `codebook_`."""

    def _rule(self) -> Rule:
        rule = self._rule_with(None if self.exact or self._is_fragile() else self._shortlist)
        finest = max(map(math.prod, grids_of(self.pyramid)))  # Each cell is a small set of its own.
        rule.route = rule.route._replace(least=rule.route.least * finest)
        return rule

    def _is_fragile(self) -> bool:
        """Whether a few descriptors can count for as much as many, so that none may be missed."""
        return self.pooling == "max" or self.power < 0.5

    @abstractmethod
    def _write(self, totals: Totals, out: Float32Array) -> None:
        """Fill a row of `out` for each cell, before the power and the normalisation."""

    def _has_weights(self) -> bool:
        """Whether the vector holds a number for each word's pooled weight, beside the moments."""
        return False

    def _blocks(self, rows: Array) -> tuple[Array, Array]:
        """Views of the cells' rows: the weights (C, 0 or 1, K) and the moments (C, order, K, r)."""
        n_words, rank = self.codebook_.means.shape
        weights, moments = np.split(rows, [n_words if self._has_weights() else 0], axis=1)
        return (
            weights.reshape(len(rows), int(self._has_weights()), n_words),
            moments.reshape(len(rows), self._order, n_words, rank),
        )

    def _cell_length(self, shape: tuple[int, ...] | None = None) -> int:
        n_words, rank = shape or self.codebook_.means.shape
        return int(n_words * (int(self._has_weights()) + self._order * rank))

    def _pooled_weights(self, totals: Totals) -> Float64Array:
        """The sum, or under maximum pooling the extreme, of γ less `_expected_weights`."""
        return totals.highest if self.pooling == "max" else totals.mass

    def _expected_weights(self) -> Float64Array:
        return np.zeros(len(self.codebook_.part))

    @classmethod
    def _from_codebook(cls, codebook: Codebook, settings: dict[str, Any]) -> Self:
        encoder = cls(**{"n_words": len(codebook.part), "codebook": codebook, **settings})
        encoder.check_settings()
        return encoder._adopt(codebook)

    def _adopt(self, codebook: Codebook, n_iter: int = 0, sample: Array | None = None) -> Self:
        self.codebook_, self.n_iter_ = codebook, n_iter
        self._shortlist, self._fitted_plan = None, self._plan()
        return self

    def _check_before_transform(self) -> None:
        """The pooling and the normalisation follow their settings, but the codebook cannot."""
        self.check_settings()
        now = vars(self._plan())
        then = vars(getattr(self, "_fitted_plan", self._plan()))  # A loaded one has none.
        changed = [name for name in now if now[name] != then[name] and name != "exact"]
        warn(*idle_settings(changed, "encoder"))

    @property
    def _n_features_out(self) -> int:
        return count_cells(self.pyramid) * self._cell_length()

    def _pool_each(self, sets: Sequence[Descriptors]) -> Iterable[Totals]:
        if not uses_torch(self.device):
            rule = self._rule()
            return (self._pool(each, rule) for each in sets)
        loop = _loop_on(self.device, self.codebook_, self._rule_with(None))
        values = [each.values for each in sets]
        cells = [cells_of(each, self.pyramid) for each in sets]
        maximum = self.pooling == "max"
        return (
            loop.pool(values, self._order, maximum, cells, count_cells(self.pyramid))
            if sets
            else []
        )

    def _cell_rows(self, vector: Array) -> Array:
        return vector.reshape(-1, self._cell_length())

    def _pool(self, descriptors: Descriptors, rule: Rule) -> Totals:
        parts, maximum = parts_of(descriptors.values), self.pooling == "max"
        return pool_parts(
            parts,
            rule,
            self._order,
            maximum,
            cells_of(descriptors, self.pyramid),
            count_cells(self.pyramid),
        )

    def _divisors(self, totals: Totals) -> Float64Array:
        """A column: each cell's number of descriptors under average pooling, otherwise 1."""
        sizes = totals.sizes if self.pooling == "average" else np.ones_like(totals.sizes)
        return np.maximum(sizes, 1.0)[:, None]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "codebook_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = self.metric == "local"
        return tags


def _check_every_class(labels: Array, sampled: Array) -> None:
    if len(absent := np.setdiff1d(labels, sampled)):
        raise ValueError(
            f"The local metric fits words to each class, but class {str(absent[0])!r} gave 0 "
            "descriptors.\nAdd larger images to that class, or use the global metric."
        )


def _checked(sets: Sequence[Descriptors], needs_positions: bool) -> list[Descriptors]:
    """Refuse while sampling what would otherwise fail only after the codebook is fitted."""
    descriptors = as_descriptors(sets[0])
    check_finite(descriptors.values)
    if needs_positions and len(descriptors):
        relative_positions(descriptors)
    return [descriptors]


def _loop_on(device: Any, codebook: Codebook, rule: Rule) -> Any:
    kept = _ON_DEVICES.setdefault(codebook, {})
    key = (str(device), type(rule), rule.n_best, getattr(rule, "beta", None))
    if key not in kept:
        torch_device(device)  # It says what to install, if torch is absent.
        from mahavec import gpu

        kept[key] = gpu.Loop(rule, device)
    return kept[key]
