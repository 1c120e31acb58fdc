"""How each label of the labelling page's table was made, and what that does to an estimate."""

import re
from collections import Counter
from collections.abc import Iterable

HOW = "labelled_how"  # The column's heading.
GIVEN = "given"  # It came from a class folder or a table.
SAMPLE = "sample"  # The image was drawn at random, and shown without a suggestion.
OFFERED = "offered"  # The page chose the image, for being new or hard.
CHOSEN = "chosen"  # The user chose the image, perhaps with a suggestion in view.
ACCEPTED = "accepted"  # The label is the model's suggestion.
CONFIRMED = "confirmed"  # The model doubted the label, and the user kept or corrected it.
EDITED = "edited"  # Another program wrote it into the page's table.
REVISED = "revised"  # It is of the random sample, but was not given blind.
SKIPPED = "skipped"
# A model had a part in these.
GUIDED = (OFFERED, CHOSEN, ACCEPTED, CONFIRMED)


def is_how(heading: str) -> bool:
    return bool(re.fullmatch(r"label+ed[\W_]*how", heading, re.IGNORECASE))


def is_guided(how: str) -> bool:
    return how in GUIDED


def bias_of(hows: Iterable[str]) -> list[str]:
    """A warning, if these labels cannot give a fair accuracy."""
    counts = Counter(hows)
    del counts[ACCEPTED]  # Those are never tested.
    if not (guided := sum(counts[how] for how in GUIDED)):
        return []
    return [
        f"{guided:,} of the {counts.total():,} labels that can be tested are of images that were "
        f"not drawn at random, as the column {HOW} says. So this accuracy is biased: images chosen "
        "for being hard lower it. Quote a figure from a random sample instead, as 'mahavec label' "
        "and 'mahavec count' draw one."
    ]
