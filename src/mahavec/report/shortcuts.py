"""Shortcuts in words, and their evidence as tables."""

from collections import Counter
from collections.abc import Sequence

from mahavec.datasets.layout import is_level
from mahavec.evaluation.factors import COLUMN, MARK, Factor
from mahavec.evaluation.shortcuts import Finding
from mahavec.runtime.text import counted, in_numerical_order, some_of

MOST_TOLD = 3  # The report and the JSON have any others.
_MOST_VALUES, _MOST_CLASSES = 16, 12


def noun_of(factor: Factor) -> str:
    if is_level(factor.name):
        return f"folder ({some_of(sorted(set(factor.values) - {''}), 2)})"
    return (
        f"column {factor.name}" if factor.source == COLUMN and factor.may_be_real else factor.name
    )


def in_words(finding: Finding) -> str:
    (_, accuracy, label, may_be_real, n_disagreeing, n_right), factor, disagrees = finding
    noun = noun_of(factor)
    short = {MARK: "mark"}.get(factor.source, "folder" if is_level(factor.name) else noun)
    alone = f"The {noun} alone gives {accuracy:.0%}."
    if label is not None:
        alone = f"The {noun} alone tells {label} from the other classes, with {accuracy:.0%}."
    if may_be_real:
        alone += " That may be a real sign of the class, or come from how the images were made."
    where = f"{counted(n_disagreeing, 'image')} where {short} and class disagree"
    if not disagrees.any():
        unknown = "no test on these images can show which of the two a model goes by"
        return f"{alone} The {short} and the class never disagree, so {unknown}."
    if n_right is None:
        return f"{alone} There {'is' if n_disagreeing == 1 else 'are'} only {where}."
    if not n_disagreeing:
        return f"{alone} No image where {short} and class disagree was tested."
    return f"{alone} On the {where}, the model is right in {n_right:,}."


def remedy_of(factor: Factor) -> str:
    if factor.source == MARK:
        return "Cut it off every image, also off those without it, or export them without it."
    if factor.may_be_real:
        return (
            "If it will go with the class in new images too, there is nothing to mend. If not, "
            "add images in which it does not."
        )
    name = factor.name if " " not in factor.name else f"'{factor.name}'"
    again = "" if factor.source == COLUMN else " Converting the files does not do: traces stay."
    noun = "folder" if is_level(factor.name) else factor.name
    return (
        f"Get images of every class with each {noun}.{again} Then an evaluation with "
        f"`batch_column` {name} shows what holds on one that the model has not seen."
    )


def warnings_of(findings: Sequence[Finding]) -> list[str]:
    """What stands beside a headline."""
    lines = [
        in_words(each) + f" {remedy_of(each.factor)}" * (not each.factor.may_be_real)
        for each in findings[:MOST_TOLD]
    ]
    if others := [noun_of(each.factor) for each in findings[MOST_TOLD:]]:
        lines.append(f"The class can also be told by: {some_of(others, 20)}.")
    return lines


def counts_table(finding: Finding, labels: Sequence[str]) -> tuple[list[str], list[list[str]]]:
    """A header, and rows with how many images of each class have each value."""
    told, factor = finding.shortcut.label, finding.factor
    if told is not None and len(set(labels)) > _MOST_CLASSES:
        labels = [label if label == told else "all others" for label in labels]
    classes, counts = sorted(set(labels)), Counter(zip(factor.values, labels, strict=True))
    values = [value for value, _ in Counter(factor.values).most_common(_MOST_VALUES)]
    rows = [
        [value or "not known", *(str(counts[value, label] or "·") for label in classes)]
        for value in sorted(values, key=in_numerical_order)
    ]
    return [factor.name, *classes], rows
