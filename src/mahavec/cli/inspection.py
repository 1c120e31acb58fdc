"""What `mahavec inspect` prints."""

from pathlib import Path

from mahavec.classify.branches import vector_length
from mahavec.classify.model_file import load_with_description
from mahavec.cli.terminal import say, show_table


def show_model(path: Path) -> None:
    model, description = load_with_description(path)
    trained = model._state()
    scaling = f"scaled down to at most {trained.max_side} pixels a side"
    calibration = f"calibrated on {trained.held_out} held-out images"
    facts = [
        ("format", f"{description['format_version']}, by mahavec {description['written_by']}"),
        ("method", model.method if isinstance(model.method, str) else "own branches"),
        ("seed", model.random_state),
        ("images", scaling if trained.max_side else "never scaled"),
    ]
    for number, (extractor, encoder, weight) in enumerate(trained.branches, 1):
        n_parts, rank, _ = encoder.codebook_.whitening.shape
        words = f"{len(encoder.codebook_.part)} words of {rank} numbers in {n_parts} part"
        facts += [
            (f"branch {number}", " ".join(repr(extractor).split())),
            ("", " ".join(repr(encoder).split())),
            ("", f"{words}{'s' * (n_parts > 1)}, weight {weight:g}"),
        ]
    facts += [
        ("vector", f"{vector_length(trained.branches):,} numbers"),
        ("SVM", f"linear, one against the rest, C = {model.C:g}"),
        ("confidence", calibration if trained.held_out else "not calibrated"),
    ]
    say(*(f"{name:12}{value}" for name, value in facts), "")
    show_table(
        ("class", "training images"), zip(trained.classes, trained.class_counts, strict=True)
    )
