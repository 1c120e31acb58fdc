"""Where a training's vectors lie, and which solver takes them.

That depends on the data and the budget, and on nothing of the machine.
"""

from typing import NamedTuple

from mahavec.embedding.branches import Branch, vector_length
from mahavec.embedding.stream import budget
from mahavec.embedding.training_set import TrainingRows
from mahavec.heads.svm import gram_bytes
from mahavec.runtime import memory
from mahavec.runtime.steps import Each


class MemoryPlan(NamedTuple):
    streaming: bool  # Whether the Gram matrix has no room.
    vectors_on_disk: bool
    members_a_pass: int  # So many members' vectors have room together.


def make_room(rows: TrainingRows, n_sets: int) -> None:
    """Refuse now if the vectors will have no room. The memo gets what `n_sets` of them leave."""
    (lengths,) = rows.apply([0], Each(lambda sets: [found.values.shape[1] for found in sets]))
    pairs = zip(rows.branches, lengths, strict=True)
    size = 4 * len(rows) * sum(branch.encoder.vector_length(d) or 0 for branch, d in pairs)
    if size > (room := budget(rows.branches, rows.executor).for_vectors):
        memory.check_scratch(size)
    if rows.executor.memo:
        rows.executor.memo.limit_to(room - n_sets * size - gram_bytes(len(rows)))


def plan_memory(rows: TrainingRows, fitted: list[Branch]) -> MemoryPlan:
    room = budget(fitted, rows.executor).for_vectors
    size, gram = 4 * len(rows) * vector_length(fitted), gram_bytes(len(rows))
    streaming, on_disk = size + gram > room, size > room
    if on_disk:
        for_a_pass = memory.free_bytes(memory.scratch_folder()) / 2
    else:
        for_a_pass = room if streaming else room - gram
    return MemoryPlan(streaming, on_disk, max(1, int(for_a_pass // size)))
