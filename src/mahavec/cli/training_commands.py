"""The commands that learn from labelled images."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from typer import Option

from mahavec.cli import options
from mahavec.cli.model_options import MODEL
from mahavec.cli.options import (
    LABEL_TABLE,
    MACHINE_PANEL,
    TASK_PANEL,
    TEST_PANEL,
    Group,
    flag,
    with_groups,
)
from mahavec.cli.paths import (
    check_outputs,
    data_options,
    files_read,
    load_data,
    tell_notes,
    with_tiles_for,
)
from mahavec.cli.terminal import command, say, say_written
from mahavec.report.flags import with_flags


@with_groups(settings=MODEL, table=LABEL_TABLE)
def train(
    data: options.Sets,
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The file to write.")],
    method: options.Method = None,
    target: options.Target = None,
    order: options.Order = None,
    good_only: Annotated[
        bool,
        flag(
            "--good-only",
            TASK_PANEL,
            "Learn from good images alone, to find defects. DATA may be a plain folder.",
        ),
    ] = False,
    pixels: options.Pixels = False,
    good_label: options.GoodLabel = None,
    false_alarms: options.FalseAlarms = None,
    group_pattern: options.GroupPattern = None,
    annotations: options.Annotations = None,
    split: options.Split = None,
    report: options.Report = None,
    json: options.Json = None,
    skip_broken: options.SkipBroken = False,
    near_copies: options.NearCopies = True,
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    quiet: options.Quiet = False,
    *,
    settings: Group,
    table: Group,
) -> None:
    """Learn from labelled images, cells, strokes or good parts, and save the model.

    \b
    mahavec train photos/ -o model.safetensors
    mahavec train good/ --good-only -o detector.safetensors
    """
    settings |= {"false_alarms": false_alarms, "random_state": seed, "n_jobs": jobs}
    with command(quiet, scheduler):
        kind = "grade" if order and not target else target
        reading = data_options(table, group_pattern, annotations, split, skip_broken, kind)
        if pixels:
            from mahavec.cli.pixel_commands import pixel_classifier, refuse_for_pixels, train_pixels

            refuse_for_pixels(
                target=kind, good_only=good_only, good_label=good_label, report=report
            )
            train_pixels(
                pixel_classifier(method, settings), data, reading, output, json, near_copies
            )
            return
        if good_only:
            from mahavec.cli.good_only import detector_of, train_on_good
            from mahavec.datasets.good_images import load_good_images
            from mahavec.datasets.loading import read_together

            if kind is not None:
                raise ValueError("--good-only predicts no label. Leave out --target and --order.")
            if report:
                raise ValueError("--report needs defective images too. Give it to 'mahavec score'.")
            if annotations is not None:
                raise ValueError("--good-only learns from whole images. Leave out --annotations.")
            good = read_together(data, lambda each: load_good_images(each, good_label, reading))
            train_on_good(
                detector_of(method, settings), good, data, output, json, skip_broken, near_copies
            )
            return
        if good_label is not None:
            raise ValueError("--good-label is for --good-only. Add that, or leave it out.")

        from mahavec import save
        from mahavec.cli.evaluation_output import Outputs, as_lines, show_headline
        from mahavec.cli.json_output import training_json, write_json
        from mahavec.cli.variations import classifiers, grades_of, methods_or_default
        from mahavec.datasets.loading import FOR_TRAINING
        from mahavec.embedding.estimator import state_of
        from mahavec.embedding.resolving import preprocessor_of
        from mahavec.evaluation.scoring import fit_and_score
        from mahavec.evaluation.shortcuts import shortcuts_in
        from mahavec.models.fitting import audit_training
        from mahavec.report.shortcuts import warnings_of

        dataset = load_data(data, reading, FOR_TRAINING)
        methods = methods_or_default([] if method is None else [method], settings)
        grades = grades_of(target, order, dataset.labels)
        settings = with_tiles_for(dataset, settings)
        ((name, model),) = classifiers(methods, settings, target, grades).items()
        if report and not getattr(model, "calibrate", True):
            raise ValueError(
                "--report shows the images held out to calibrate. Drop --no-calibrate."
            )
        inputs = [*data, *files_read(preprocessor_of(model), dataset.images)]
        check_outputs({"a model file": output, "HTML": report, "JSON": json}, inputs)
        tell_notes(dataset.notes)
        audit = audit_training(model, dataset, skip_broken, near_copies)
        held_out = fit_and_score(model, audit)
        save(model, output)
        if json:
            write_json(training_json(model, audit, held_out), json)
        fitted = state_of(model)
        classes = f" of {len(fitted.head.classes)} classes" * fitted.head.has_classes
        summary = f"{fitted.training.n_images} {audit.noun}s{classes}"
        with Outputs(report).first(held_out) if held_out else nullcontext():
            say(f"Trained {name} on {summary}, and saved it as {output}")
            if choice := fitted.choice:
                say(f"It chose {choice.method}. {with_flags(choice.reason)}")
            say(*fitted.head.promises(model.false_alarms))
            if held_out:
                show_headline(held_out, told=audit.warnings())
            else:
                say(*as_lines(warnings_of(shortcuts_in(audit))))
        say_written("The JSON is", json)
        if report and not held_out:
            raise ValueError("No image could be held out, so there is no report. Add images.")


@with_groups(settings=MODEL, table=LABEL_TABLE)
def evaluate(
    data: options.Sets,
    method: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help=f"{options.METHODS}. Repeat it to compare.",
            show_default=options.DEFAULT_METHOD,
        ),
    ] = None,
    target: options.Target = None,
    order: options.Order = None,
    pixels: options.Pixels = False,
    folds: Annotated[
        int | None,
        Option(
            min=2,
            metavar="N",
            help="Folds of cross-validation.",
            show_default="5",
            rich_help_panel=TEST_PANEL,
        ),
    ] = None,
    train_per_class: Annotated[
        int | None,
        Option(
            min=1,
            metavar="N",
            help="Draw N training images a class, not folds.",
            rich_help_panel=TEST_PANEL,
        ),
    ] = None,
    test_per_class: Annotated[
        int | None,
        Option(
            min=1,
            metavar="N",
            help="Test images a class.",
            show_default="the rest",
            rich_help_panel=TEST_PANEL,
        ),
    ] = None,
    repeats: Annotated[
        int | None,
        Option(
            min=1,
            metavar="N",
            help="Draws (5), or rounds of cross-validation (1).",
            rich_help_panel=TEST_PANEL,
        ),
    ] = None,
    per: options.Per = "image",
    batch_column: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="Also test each scanner, day or the like, without training on it.",
            rich_help_panel=TEST_PANEL,
        ),
    ] = None,
    group_pattern: options.GroupPattern = None,
    annotations: options.Annotations = None,
    split: options.Split = None,
    top: options.TopN = None,
    report: options.Report = None,
    json: options.Json = None,
    suspects: options.Suspects = None,
    figures: options.Figures = None,
    learning_curve: Annotated[
        bool,
        flag(
            "--learning-curve", TEST_PANEL, "Also train on fewer images, to see if more would help."
        ),
    ] = False,
    near_copies: options.NearCopies = True,
    cache: Annotated[
        bool,
        Option(
            help="Keep finished splits and features for next time.", rich_help_panel=MACHINE_PANEL
        ),
    ] = True,
    skip_broken: options.SkipBroken = False,
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    quiet: options.Quiet = False,
    *,
    settings: Group,
    table: Group,
) -> None:
    """Measure how well a method would do on new specimens. It saves no model.

    \b
    mahavec evaluate photos/ --report report.html
    """
    with command(quiet, scheduler):
        import mahavec
        from mahavec.cli.evaluation_output import Outputs, show_evaluation
        from mahavec.cli.variations import classifiers, grades_of, methods_or_default
        from mahavec.datasets.loading import FOR_TRAINING
        from mahavec.embedding.resolving import preprocessor_of

        kind = "grade" if order and not target else target
        reading = data_options(table, group_pattern, annotations, split, skip_broken, kind)
        if pixels:
            from mahavec.cli import pixel_commands

            draws = {
                "train_per_class": train_per_class,
                "test_per_class": test_per_class,
                "repeats": repeats,
            }
            files = {"report": report, "suspects": suspects, "figures": figures}
            others = {
                "target": kind,
                "per": per != "image",
                "batch_column": batch_column,
                "top": top,
            }
            pixel_commands.refuse_for_pixels(
                **draws, **files, **others, learning_curve=learning_curve
            )
            if method and method[1:]:
                raise ValueError("--pixels measures one method. Run it again for another.")
            settings |= {"random_state": seed, "n_jobs": jobs}
            model = pixel_commands.pixel_classifier(method[0] if method else None, settings)
            pixel_commands.evaluate_on_pixels(model, data, reading, folds, json, near_copies)
            return
        dataset = load_data(data, reading, FOR_TRAINING)
        methods = methods_or_default(method or [], settings)
        grades = grades_of(target, order, dataset.labels)
        settings = with_tiles_for(dataset, settings)
        models = classifiers(methods, settings, target, grades)
        read = {f for m in models.values() for f in files_read(preprocessor_of(m), dataset.images)}
        outputs = Outputs(report, json, suspects, figures)
        outputs.check([*data, *read], has_classes=dataset.target == "class")
        tell_notes(dataset.notes)
        evaluation = mahavec.evaluate(
            dataset,
            models,
            folds=folds,
            train_per_class=train_per_class,
            test_per_class=test_per_class,
            repeats=repeats,
            per=per,
            batch_column=batch_column,
            top_n=top,
            skip_broken=skip_broken,
            near_copies=near_copies,
            learning_curve=learning_curve,
            cache=cache,
            random_state=seed,
            n_jobs=jobs,
        )
        with outputs.first(evaluation):
            show_evaluation(evaluation)
