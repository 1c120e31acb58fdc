"""The shortcuts among the images that are labelled so far."""

import numpy as np

from mahavec.core.arrays import Indices
from mahavec.evaluation.factors import factors_of_columns
from mahavec.evaluation.shortcuts import Finding, find_shortcuts
from mahavec.labelling.active_learning import UNLABELLED
from mahavec.labelling.state import LabellingState
from mahavec.preprocessing.groups import merge_copies


def shortcuts_among_labelled(state: LabellingState) -> tuple[Indices, list[Finding]]:
    """Their rows of the listing, which the findings' arrays follow; and the findings."""
    if not len(rows := np.flatnonzero((state.codes != UNLABELLED) & (state.places >= 0))):
        return rows, []
    labels, files = [state.entries[row].label for row in rows], state.listing.owners[rows]
    known = state.listing.metadata | state.columns
    columns = {heading: [cells[file] for file in files] for heading, cells in known.items()}
    of_files = (each.of_rows(state.places[rows].tolist()) for each in state.features.factors)
    groups = merge_copies(np.array(state.groups_of(rows)), state.duplicates[rows])
    return rows, find_shortcuts([*factors_of_columns(columns, labels), *of_files], labels, groups)
