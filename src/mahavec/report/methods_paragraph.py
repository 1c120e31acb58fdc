"""What was run, as a methods paragraph with its references."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from mahavec import references
from mahavec.embedding.branches import networks_of
from mahavec.embedding.estimator import state_of
from mahavec.evaluation.records import EvaluationRecord, MethodPredictions
from mahavec.evaluation.results import versions
from mahavec.features.backbones.loading import runs_on_onnx
from mahavec.features.network_passes import listed_layers
from mahavec.references import Cite, Reference
from mahavec.report.model_in_words import model_in_words
from mahavec.report.shortcuts import noun_of
from mahavec.runtime.text import counted, joined, one_line


class Paragraph(NamedTuple):
    text: str
    references: list[str]


def methods_paragraph(record: EvaluationRecord, models: Mapping[str, Any]) -> Paragraph:
    """`models` has each method's model of the first split, or None if it is another library's."""
    cited = set[Reference]()

    def cite(reference: Reference) -> str:
        cited.add(reference)
        return f"[{reference.citation}]"

    sentences = list(_data(record))
    for name, predictions in record.methods.items():
        sentences += _method(
            name, predictions, record.final_model or models[name], len(models) > 1, cite
        )
    sentences += [*_testing(record, cite), *_controls(record), _software(record, models, cite)]
    text = " ".join(sentences).replace("] [", "; ")
    for reference in cited:  # Each is cited once, where it first matters.
        head, mark, tail = text.partition(reference.citation)
        text = head + mark + tail.replace(f" [{reference.citation}]", "")
    return Paragraph(text, sorted(map(str, cited)))


def _data(record: EvaluationRecord) -> Iterator[str]:
    audit = record.audit
    classes = ""
    if record.has_classes:
        counts = audit.class_counts.values()
        each = f"{min(counts):,}" + (f" to {max(counts):,}" if max(counts) > min(counts) else "")
        classes = f" of {counted(len(counts), 'class')} ({each} a class)"
    n_groups = len(set(audit.data.groups))
    grouped = f", from {counted(n_groups, 'group')}" if audit.data.has_groups else ""
    yield (
        f"The {'set' if record.was_split else 'test set'} had "
        f"{counted(len(audit.labels), audit.noun)}{classes}{grouped}."
    )
    searched = "Exact and near copies" if audit.duplicates.hashes.size else "Exact copies"
    searched += " were searched for" + ("" if record.was_split else " within it")
    if n_sets := int((np.bincount(audit.duplicates.numbers) > 1).sum()):
        yield (
            f"{searched}, and {counted(n_sets, 'set')} of them found. The images "
            "of a set counted as one group."
        )
    else:
        yield f"{searched}, and none was found."
    if record.origin:
        yield record.origin


def _method(
    name: str, predictions: MethodPredictions, model: Any, is_one_of_several: bool, cite: Cite
) -> list[str]:
    if model is None:
        return [f"The method “{name}” was the classifier {one_line(predictions.estimator)}."]
    opening = [
        f"The method “{name}” was as follows." if is_one_of_several else f"The method was “{name}”."
    ]
    if chosen := Counter(outcome.choice for outcome in predictions.outcomes if outcome.choice):
        listed = joined(f"{recipe} in {counted(n, 'split')}" for recipe, n in chosen.most_common())
        opening.append(
            f"A recipe was chosen from each split’s training images alone: {listed}. What follows "
            "describes the first split’s."
        )
    elif choice := getattr(model, "choice_", None):
        opening.append(f"The recipe {choice.method} was chosen on held-out training images.")
    return [*opening, *model_in_words(model, cite)]


def _testing(record: EvaluationRecord, cite: Cite) -> Iterator[str]:
    audit = record.audit
    has_groups = len(set(audit.groups)) < len(audit.groups)
    seed = "" if record.seed is None else f" (seed {record.seed})"
    unit = "group" if audit.data.has_groups else "set of copies"
    apart = f", with no {unit} on both sides of a split" if has_groups else ""
    if record.final_model is not None:
        yield from _in_training(record, f"{seed}{apart}")
    elif record.was_split:
        yield f"Images were tested by {record.protocol}{seed}{apart}."
        yield (
            "A codebook or a frozen step was brought from elsewhere, and all else was fitted anew "
            "on each split’s training images."
            if record.has_prefitted_steps
            else "Everything that was learned from the data was fitted anew on each split’s "
            "training images."
        )
    else:
        (predictions,) = record.methods.values()
        n_images, _, hashes, *_ = state_of(predictions.estimator).training
        copies = "exact and near" if audit.duplicates.hashes.size and len(hashes) else "exact"
        yield (
            f"The model was trained beforehand on {counted(n_images, 'image')}{seed}, and was not "
            f"changed for this test. The test images were checked for {copies} copies of its "
            "training images."
        )
    if record.omissions:
        trained = (
            "" if record.was_split else "that had trained the model, or whose group had, and those "
        )
        yield f"Images {trained}whose labels had been accepted from a model were not tested."
    pooled = "The predictions of all splits were pooled. " if len(record.splits) > 1 else ""
    allowance = (
        f", on the effective number of independent images in the groups "
        f"{cite(references.GROUPED_INTERVAL)}"
        if has_groups
        else ", and count every image as independent"
    )
    binomial = f"95% binomial intervals {cite(references.INTERVAL)}{allowance}."
    if record.has_classes and audit.order is None:
        yield f"{pooled}Intervals are {binomial}"
    else:
        yield f"{pooled}Shares have {binomial} Other figures have jackknife intervals by groups."
    if len(record.methods) > 1 and len(record.splits) > 1:
        yield (
            "Methods were compared on the same splits by a paired t-test, corrected for their "
            f"shared training images {cite(references.CORRECTED_TEST)}, and not adjusted for the "
            "number of pairs."
        )
    if any(predictions.smaller for predictions in record.methods.values()):
        yield "For the learning curve, each split was also trained on nested subsets of its groups."


def _controls(record: EvaluationRecord) -> Iterator[str]:
    predictions = next(iter(record.methods.values()))
    if predictions.is_by_group:
        is_mean = predictions.any_positive is None and predictions.novelty is None
        rule = "the mean of its images’ probabilities" if is_mean else "its most positive image"
        yield f"Each group had one verdict, from {rule}, and the figures count groups."
    if across := predictions.across:
        yield (
            f"Each value of {across.batches.column} ({joined(dict.fromkeys(across.of_splits))}) "
            "was also tested by models that had been trained without it, and without its groups."
        )
    if record.has_classes:
        found = joined(f"the {noun_of(each.factor)}" for each in record.shortcuts)
        yield (
            "It was tested whether the class could be told from the metadata, from the files’ "
            "properties or from marks that recur at the images’ rims"
            + (f", and it could from {found}." if found else ", and no such factor was found.")
        )


def _in_training(record: EvaluationRecord, how: str) -> Iterator[str]:
    share = np.mean([len(split.train) for split in record.splits]) / len(record.audit.labels)
    yield (
        "That model was trained on all the images. Its accuracy was estimated from "
        f"{counted(len(record.splits), 'trial model')}, trained on {share:.0%} of the images and "
        f"tested on others{how}."
    )
    state, (predictions,) = state_of(record.final_model), record.methods.values()
    trials = [state_of(each.model()) for each in predictions.outcomes if each.model]
    if sharing := sum(trial.branches is state.branches for trial in trials):
        yield (
            f"{'They' if sharing == len(trials) else f'Of these, {sharing}'} used the final "
            "model’s encoding, which was fitted on all the images, but without their labels."
        )
    compared = state.choice and len(state.choice.balanced_accuracies) > 1
    if chosen := [
        n
        for n, was in (("recipe", compared), ("decision", predictions.positive_class is not None))
        if was
    ]:
        yield f"Those same test images chose the {joined(chosen)}, which flatters the result."


def _software(record: EvaluationRecord, models: Mapping[str, Any], cite: Cite) -> str:
    found = versions()
    on_onnx = {
        runs_on_onnx(each.model, model.device or each.device, listed_layers(each))
        for model in filter(None, models.values())
        for each in networks_of(state_of(model).branches)
    }
    runtimes = sorted("onnxruntime" if each else "torch" for each in on_onnx)
    libraries = [
        f"Python {found['python']}",
        f"NumPy {found['numpy']}",
        f"scikit-learn {found['scikit-learn']} {cite(references.SCIKIT_LEARN)}",
        *(f"{name} {found[name]}" for name in runtimes if name in found),
    ]
    subject = "The software" if record.was_split else "The software of the test"
    return f"{subject} was mahavec {found['mahavec']}, with {joined(libraries)}."
