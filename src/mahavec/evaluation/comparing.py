"""`evaluate`: how well some methods would do on new images."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from sklearn.base import BaseEstimator, clone

from mahavec.core.checks import check_count, check_flag, is_count
from mahavec.datasets.dataset import Dataset
from mahavec.datasets.loading import FOR_TRAINING, as_dataset
from mahavec.datasets.targets import CLASS, NUMBER
from mahavec.embedding.branches import Branch
from mahavec.embedding.estimator import VectorEstimator
from mahavec.embedding.resolving import (
    check_embedding,
    name_of_method,
    preprocessor_of,
    with_method,
)
from mahavec.embedding.sizes import with_remarks_on_shrinking
from mahavec.encoders.sampling import draw_seed
from mahavec.evaluation.batches import batch_splits, batches_in
from mahavec.evaluation.leaks import note_on_accepted, without_accepted
from mahavec.evaluation.learning_curve import smaller_splits
from mahavec.evaluation.other_classifiers import (
    check_is_classifier,
    is_prefitted,
    set_seed_and_cores,
)
from mahavec.evaluation.records import (
    GROUP,
    AcrossBatches,
    Batches,
    EvaluationRecord,
    MethodPredictions,
    first_reader,
    nested_in,
)
from mahavec.evaluation.results import Evaluation, evaluation_of
from mahavec.evaluation.runs import Run, compute
from mahavec.evaluation.specimens import check_unit
from mahavec.evaluation.splits import Protocol, Split
from mahavec.models.classifier import ImageClassifier
from mahavec.models.regressor import ImageRegressor
from mahavec.models.settings import SupervisedSettings, check_labels, check_model
from mahavec.preprocessing.audit import Audit, audit_images
from mahavec.preprocessing.preprocessor import Preprocessor
from mahavec.preprocessing.tiles import ImageChangedError
from mahavec.runtime.cache import Cache
from mahavec.runtime.executor import Executor
from mahavec.runtime.files import PathLike
from mahavec.runtime.memory import Memo

Method: TypeAlias = str | BaseEstimator


class _Candidate(NamedTuple):
    estimator: Any
    branches: list[Branch]
    audit: Audit


def evaluate(
    data: Dataset | PathLike,
    methods: Method | Sequence[Method] | Mapping[str, Method] | None = None,
    *,
    folds: int | None = None,
    train_per_class: int | None = None,
    test_per_class: int | None = None,
    repeats: int | None = None,
    per: str = "image",
    batch_column: str | None = None,
    top_n: int | None = None,
    skip_broken: bool = False,
    near_copies: bool = True,
    learning_curve: bool = False,
    cache: bool | PathLike = True,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> Evaluation:
    """Train and test each method on the same splits, refitting everything inside each.

    A group never lies on both sides of a split, nor do copies of one picture. A label that was
    accepted from a model is never tested.

    Parameters
    ----------
    data : Dataset or path
        The labelled images, or a folder or table for `load_images`.
    methods : str, classifier, list, dict or None, default=None
        A method's name, an `ImageClassifier`, or any scikit-learn classifier that takes a list of
        images, such as a `Pipeline` that starts with an `ImageEncoder`. Give several as a list, or
        as a dict that names them. None is `ImageClassifier()`, whose method is "deep".
        For a number, give an `ImageRegressor`, or data whose `target` says so.
    folds : int, default=5
        The folds of stratified cross-validation.
    train_per_class, test_per_class : int or None, default=None
        Draw this many images of each class at random, in place of folds. Without
        `test_per_class`, or where a class is too small for it, what is left is tested.
    repeats : int or None, default=None
        How many draws (5), or rounds of cross-validation (1).
    per : {"image", "group"}, default="image"
        The unit of every figure. With "group", each specimen gets one verdict from all its images.
    batch_column : str or None, default=None
        A column of the data, such as the scanner; or "instrument", "date" or "file type", as the
        files say. Each of its values is also tested by a model that has seen none of it.
    top_n : int or None, default=None
        A further N for top-N accuracy, beside 2, 3 and 5.
    skip_broken : bool, default=False
        Leave out images that cannot be read, with a warning. Scans with no foreground always are.
    near_copies : bool, default=True
        Treat images that were recompressed, resized, mirrored, turned or changed in brightness as
        copies. False does so only for identical pixels.
    learning_curve : bool, default=False
        Also train on an eighth, a quarter and half of each split's training images, to show
        whether more would help. That adds three smaller trainings to each split.
    cache : bool or a folder, default=True
        Keep each finished method and split, so that the same call resumes, and any network's
        features. True uses the folder in MAHAVEC_CACHE, or else the user's cache folder.
    random_state : int, RandomState or None, default=0
        Seeds the splits, and each classifier or estimator within one that has no whole number
        as its own seed.
    n_jobs : int or None, default=None
        The number of cores to use. None means all.

    Returns
    -------
    Evaluation

    See Also
    --------
    score : The same result, for a model that is fitted already.
    write_report : The result as a page.

    References
    ----------
    - Nadeau and Bengio, "Inference for the Generalization Error", Machine Learning 52, 2003.

    Examples
    --------
    >>> import mahavec as mv
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.svm import SVC
    >>> rbf = make_pipeline(mv.ImageEncoder("EucFV", n_words=4), SVC(C=10))
    >>> found = mv.evaluate("photos/", {"rbf": rbf}, folds=3)
    >>> found.methods["rbf"].accuracy
    1.0
    """
    named = _named(methods)
    target = NUMBER if any(isinstance(method, ImageRegressor) for _, method in named) else None
    check_labels(data := as_dataset(data, skip_broken, FOR_TRAINING, target=target))
    if data.target != CLASS and (train_per_class or top_n or learning_curve or batch_column):
        raise ValueError(
            "`train_per_class`, `top_n`, `learning_curve` and `batch_column` are for one class an "
            "image. Leave them out."
        )
    protocol = Protocol.checked(folds, train_per_class, test_per_class, repeats)
    if top_n is not None:
        check_count("top_n", top_n)
    check_flag("learning_curve", learning_curve)
    seed = int(random_state) if is_count(random_state, 0) else draw_seed(random_state)
    classifiers = _estimators(named, data.target, seed, n_jobs)
    branches = {name: _checked(model, data) for name, model in classifiers.items()}
    for model in classifiers.values():
        check_unit(per, data, getattr(model, "any_positive", None))
    if per == GROUP and test_per_class:
        raise ValueError("A group is tested on all its images. Leave out `test_per_class`.")
    warnings = [
        f"{name} brings a codebook or a frozen step that is not refitted inside the splits. The "
        "result is honest only if that was learned without these images."
        for name, model in classifiers.items()
        if any(map(is_prefitted, nested_in(model)))
    ]
    prefitted, executor = bool(warnings), Executor.create(n_jobs)
    preprocessors = {name: _reading(model) for name, model in classifiers.items()}
    audits = _audits(
        data, preprocessors, executor, skip_broken=skip_broken, near_copies=near_copies
    )
    orders = (getattr(model, "order", None) for model in classifiers.values())
    if (order := next((each for each in orders if each is not None), None)) is not None:
        audits = {name: replace(each, order=order) for name, each in audits.items()}
    check_labels((audit := next(iter(audits.values()))).data)
    labels, batches = (
        audit.strata,
        None if batch_column is None else batches_in(audit, batch_column),
    )
    if data.target != CLASS:
        protocol = replace(protocol, has_classes=False)
    with audit.explaining_groups():
        splits = protocol.splits(labels, audit.groups, seed)
    splits, store = without_accepted(splits, audit.data), Cache(cache)
    extractors = tuple(branch.extractor for own in branches.values() for branch in own)
    executor = replace(executor, cache=store, extractors=extractors, memo=Memo())

    candidates = {
        name: _Candidate(model, branches[name], audits[name]) for name, model in classifiers.items()
    }
    predictions = _test(candidates, splits, executor, "Evaluating")
    if learning_curve:
        sizes = smaller_splits(splits, labels, audit.groups, seed)
        warnings += _add_smaller(predictions, candidates, sizes, executor)
    if batches:
        warnings += _add_batches(predictions, candidates, batches, executor, seed)
    for name, each in predictions.items():
        warnings += with_remarks_on_shrinking(each.audit, branches[name]).remarks
        warnings += [text for outcome in each.outcomes for text in outcome.warnings]
    warnings += audit.warnings() + protocol.warnings(labels, audit.groups, splits)
    record = EvaluationRecord(
        predictions,
        audit.classes,
        str(protocol),
        seed,
        store,
        omissions=note_on_accepted(audit.data),
        has_prefitted_steps=prefitted,
    )
    return evaluation_of(record, list(dict.fromkeys(warnings)), top_n=top_n, per=per)


def _test(
    candidates: dict[str, _Candidate], splits: list[Split], executor: Executor, description: str
) -> dict[str, MethodPredictions]:
    # Split by split, so that the time left is estimated from a fair mix of the methods.
    cache = executor.cache or Cache()
    runs = [Run(*candidate, split, cache) for split in splits for candidate in candidates.values()]
    kept = {run: outcome for run in runs if (outcome := run.kept())}
    pending = [run for run in runs if run not in kept]
    description = f"Resuming, {len(kept)}/{len(runs)} kept" if kept else description
    computed = list(executor.tracked(compute(pending, executor), description, len(pending)))
    outcomes = kept | dict(zip(pending, computed, strict=True))
    return {
        name: MethodPredictions(
            model, [outcomes[run] for run in runs[n :: len(candidates)]], audit, audit.classes
        )
        for n, (name, (model, _, audit)) in enumerate(candidates.items())
    }


def _add_smaller(
    predictions: dict[str, MethodPredictions],
    candidates: dict[str, _Candidate],
    sizes: list[list[Split]],
    executor: Executor,
) -> list[str]:
    """Give each method its learning curve. A size that is too small to train on ends it."""
    warnings = []
    for name, candidate in candidates.items():
        model, smaller = clone(candidate.estimator), list[MethodPredictions]()
        if isinstance(model, ImageClassifier):
            model.set_params(calibrate=False)  # It takes time, and changes no label.
        alone = {name: candidate._replace(estimator=model)}
        for splits in reversed(sizes):
            try:
                smaller.insert(0, _test(alone, splits, executor, "Training on fewer")[name])
            except ImageChangedError:
                raise
            except ValueError as error:
                warnings.append(
                    f"The learning curve of {name} has no point at {len(splits[0].train):,} "
                    f"training images or fewer: {str(error).splitlines()[0]}"
                )
                break
        predictions[name].smaller = smaller
    return warnings


def _add_batches(
    predictions: dict[str, MethodPredictions],
    candidates: dict[str, _Candidate],
    batches: Batches,
    executor: Executor,
    seed: int,
) -> list[str]:
    named, warnings = batch_splits(batches, next(iter(candidates.values())).audit, seed)
    if named:
        found = _test(candidates, [split for _, split in named], executor, "Testing other batches")
        for name, each in found.items():
            predictions[name].across = AcrossBatches(batches, [batch for batch, _ in named], each)
    return warnings


def _audits(
    data: Dataset, preprocessors: dict[str, Preprocessor], executor: Executor, **options: bool
) -> dict[str, Audit]:
    """Each method's audit, of the images that all methods can use, with the remarks of all."""
    distinct = {repr(each): each for each in preprocessors.values()}
    found = {
        key: audit_images(data, each, executor, every_class=True, **options)
        for key, each in distinct.items()
    }
    remarks = list(dict.fromkeys(remark for audit in found.values() for remark in audit.remarks))
    if not len(shared := reduce(np.intersect1d, (audit.rows for audit in found.values()))):
        raise ValueError(" ".join(["No image can be used by every method.", *remarks]))
    for key, audit in found.items():
        found[key] = replace(audit.subset(np.searchsorted(audit.rows, shared)), remarks=remarks)
    return {name: found[repr(each)] for name, each in preprocessors.items()}


def _checked(model: Any, data: Dataset) -> list[Branch]:
    """Refuse wrong settings of mahavec's own parts before any image is read, and give branches."""
    branches = []
    for part in nested_in(model):
        if isinstance(part, SupervisedSettings):
            branches += check_model(part, data)
        elif isinstance(part, VectorEstimator):
            branches += check_embedding(part, data.labels)
    return branches


def _reading(model: Any) -> Preprocessor:
    """How the classifier reads images, as far as one of its parts says."""
    reader = first_reader(model)
    return Preprocessor() if reader is None else preprocessor_of(reader)


def _named(methods: Any) -> list[tuple[Any, Any]]:
    """Each method, after the name that it was given or None."""
    if isinstance(methods, str) or hasattr(methods, "fit") or not np.iterable(methods):
        methods = [methods]
    return list(methods.items()) if isinstance(methods, Mapping) else [(None, m) for m in methods]


def _estimators(
    named: list[tuple[Any, Any]], target: str, seed: int, n_jobs: int | None
) -> dict[str, Any]:
    """Seeded copies, by name."""
    classifiers: dict[str, Any] = {}
    kind = ImageRegressor if target == NUMBER else ImageClassifier
    for given, method in named:
        model = kind(method) if isinstance(method, str | None) else method
        if target == CLASS:
            check_is_classifier(model)
        elif type(model) is not kind:
            raise ValueError(f"For these labels, each method must be a name or an {kind.__name__}.")
        model, name = clone(model), type(model).__name__
        for part in nested_in(model):
            if isinstance(part, VectorEstimator):
                part.method = with_method(part).method  # Every split must get the same.
        if isinstance(model, SupervisedSettings):
            name = name_of_method(model)
            model.method = name if isinstance(model.method, str) else model.method
        if (name := name if given is None else str(given)) in classifiers:
            raise ValueError(
                f"Two methods are called {name}. Give each once, or name them in a dict."
            )
        set_seed_and_cores(model, seed, n_jobs)
        classifiers[name] = model
    if not classifiers:
        raise ValueError("Give at least one method to evaluate.")
    return classifiers
