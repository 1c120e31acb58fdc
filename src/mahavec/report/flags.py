"""A message marks each parameter that it names. The command line and its pages show flags."""

import re

_SPELLED_ALIKE = (
    "annotations backbone channel_pattern channels checksum device encoding false_alarms folds "
    "good_label group_column group_pattern image_column image_folder label_column mask "
    "max_memory max_side metric mark_unusual min_foreground min_recall overlap "
    "pixel_size pooling pyramid read_as skip_broken split stack stretch "
    "host label port test_per_class tile time_budget top train_per_class trim unsure_below url "
    "learning_curve order target whole symmetry cross_fit any_positive batch_column per "
    "objects by plate checked paint pixels against"
)
FLAGS = {name: "--" + name.replace("_", "-") for name in _SPELLED_ALIKE.split()} | {
    "AnomalyDetector": "train --good-only",
    "near_copies=False": "--no-near-copies",
    "match_channels=False": "--no-match-channels",
    "n_jobs": "--jobs",
    "top_n": "--top",
    "n_words": "--words",
    "table's `encoding`": "--table-encoding",
}
# A parameter stands in backticks, or is the subject of a message that says what it must be.
_PARAMETER = re.compile(r"the (table's `encoding`)|`([\w=]+)`|^(\w+)(?=(?:, [\w ]+,)? must )")


def with_flags(message: object) -> str:
    def flag(found: re.Match[str]) -> str:
        return FLAGS.get(found[found.lastindex or 0], found[0])

    return _PARAMETER.sub(flag, str(message))
