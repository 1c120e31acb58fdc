"""The command that searches by example."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mahavec.cli import options
from mahavec.cli.model_options import OF_VECTORS
from mahavec.cli.options import LABEL_TABLE, Group, with_groups, without
from mahavec.cli.paths import check_outputs, tell_notes
from mahavec.cli.terminal import command, say_written

COLUMNS = ("query", "rank", "image", "similarity")


@with_groups(settings=OF_VECTORS, table=without(LABEL_TABLE, "label_column", "objects"))
def similar(
    queries: Annotated[list[Path], Argument(metavar="IMAGE...", help="The examples.")],
    folder: Annotated[
        Path, Option("--in", metavar="FOLDER", help="The images to search: a folder or a table.")
    ],
    top: Annotated[int, Option(min=1, metavar="N", help="Give so many for each example.")] = 10,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE.csv", help="Write here, not to standard output."),
    ] = None,
    method: options.Method = None,
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    quiet: options.Quiet = False,
    *,
    settings: Group,
    table: Group,
) -> None:
    """Rank images by their likeness to an example. It needs no labels and no model."""
    with command(quiet, scheduler):
        import numpy as np

        from mahavec.cli.model_options import MODEL
        from mahavec.cli.variations import classifiers, methods_or_default
        from mahavec.datasets.loading import find_images
        from mahavec.datasets.table_cells import TableOptions
        from mahavec.embedding.resolving import preprocessor_of
        from mahavec.exceptions import warn
        from mahavec.labelling.index import encoder_like, index_of
        from mahavec.runtime.spreadsheet import csv_bytes, write_csv

        examples, found = find_images(queries).images, find_images([folder], TableOptions(**table))
        files = found.images
        check_outputs({"CSV": output}, [folder, *queries, *examples, *files])
        settings = dict.fromkeys(MODEL) | settings | {"random_state": seed, "n_jobs": jobs}
        (model,) = classifiers(
            methods_or_default([method] if method else [], settings), settings
        ).values()
        tell_notes(found.omissions)
        for example in examples:
            preprocessor_of(model).open(example)  # A broken one shows before the long work.
        index = index_of(files, encoder_like(model), near_copies=False)
        warn(*index.warnings())
        likeness = index.likeness(index.encoder.transform(examples))
        rows = [
            (example, rank, files[index.rows[place]], f"{own[place]:.4f}")
            for example, own in zip(examples, likeness, strict=True)
            for rank, place in enumerate(np.argsort(-own, kind="stable")[:top], 1)
        ]
        if output:
            write_csv([COLUMNS, *rows], output)
            say_written("The matches are", output, as_note=True)
        else:
            sys.stdout.buffer.write(csv_bytes([COLUMNS, *rows], None))
            sys.stdout.buffer.flush()
