"""Files that each hold one channel of a field, as plate imagers write them, joined into images."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from mahavec.datasets.columns import NONE
from mahavec.datasets.inventory import Inventory
from mahavec.datasets.vocabulary import specimen_in
from mahavec.io.decoding import SUFFIXES
from mahavec.io.joining import is_one_signal, without_guid
from mahavec.io.naming import channel_files, joined_name
from mahavec.io.raster import Raster
from mahavec.io.slides import open_file
from mahavec.runtime.text import counted, in_numerical_order, some_of

_DYES = (
    r"dapi|hoechst\d*|e?[gcyr]fp|fitc|tritc|cy\d(?:\.5)?|mcherry|t(?:x|exas) ?red|af\d{3}"
    r"|phalloidin|bf|dic|trans"
)
# The last group of each is the channel. Any other changes along with it.
_CERTAIN = (
    rf"(?i)[-_ .\d]ch[-_]?(\d+[-_ ](?:{_DYES}))(?=[-_ .])",
    r"(?i)[-_ .\d]ch(?:annel)?[-_]?(\d+)(?=sk\d|[-_ .])",  # Opera, Keyence and LAS X
    r"L\d\dA(\d\d)Z\d+C(\d\d)(?=\.)",  # Yokogawa
    r"F\d+T\d+Z\d+C(\d+)(?=\.)",  # Yokogawa's CQ1
    r"(?<![a-z])f\d+_?d(\d)(?=\.)",  # Cellomics and EVOS
    r" wv ([^),{}]+)\)",  # IN Cell
    r"^[A-P]\d+_-?\d+_(\d)_\d+(?:Z\d+)?_([A-Za-z][^_]*)_\d{3}\.",  # Cytation
    r"_w(\d[^,{}]*?[A-Za-z]{2}[^,{}]*?)(?=_s\d+[_.])",  # MetaMorph
    rf"(?i)(?:^|[-_ ])({_DYES})(?=[-_ .])",
)
# These may also count weeks, cells, cameras or days.
_DOUBTFUL = (
    r"_w(\d[^_.,{}]*)(?=[_.])",  # ImageXpress and MetaMorph
    r"(?:[-_ ]c|(?<=\d)[cC])(\d+)(?=[-_ .]|[tzmx]\d)",  # ZEN and NIS-Elements
    r"^C(\d)-",  # Fiji
    r"[-_ ](405|445|488|514|555|561|568|594|633|640|647)(?=nm|[-_ .])",  # A laser's wavelength
    r"(?i)[-_ ](red|green|blue)(?=\.)",
)
_OF_DAYS = r"[-_ ]d(\d+)(?=\.)"
_BESIDE_A_DYE = r"_([A-Za-z][^_.]*)(?=\.\w+$)"  # Any word may be a channel, if one is a dye.
_MARKS = tuple(map(re.compile, (*_CERTAIN, *_DOUBTFUL, _OF_DAYS)))
_OF_A_PLATE = re.compile(r"(?<![A-Za-z])([A-P]\d\d(?!\d)|(?i:well|field|site|pos|xy|fov|s|f)_?\d)")
_ROW_AND_COLUMN = re.compile(r"(?<![a-z])r\d+[-_ ]?c\d+[-_ .]")
_MERGED = re.compile(r"(?i)[-_ ]?(overlay|merged?|composite|c\d([-+]\d)+)?$")
_MOST_DOUBTFUL = 8  # So many files of one name are crops or time points.
_COMPLETE = 0.8  # If fewer fields have the usual channels, those may be no channels.
_FIELDS_TRIED = 3


class _File(NamedTuple):
    row: int
    start: str
    part: str  # What tells it from the other files of its field.
    end: str


_Field = dict[str, _File]  # By channel.


def has_channel_mark(name: str) -> bool:
    return not channel_files(name) and any(mark.search(name) for mark in _MARKS)


def with_channels_joined(found: Inventory, pattern: str | None) -> Inventory:
    """Without a `pattern`, files are joined only if their names and their pixels both say so."""
    if pattern == NONE:
        return found
    for mark in _marks_for(found.images) if pattern is None else [_compiled(pattern)]:
        fields = _fields(found.images, mark, is_given=pattern is not None)
        usual, n_usual = _usual(fields)
        if len(usual) < 2:
            continue
        is_one_label = all(len({found.labels[f.row] for f in own.values()}) == 1 for own in fields)
        if pattern is not None and not is_one_label:
            raise ValueError(
                f"The files that {pattern} joins have different labels. Correct `channel_pattern`."
            )
        complete = [own for own in fields if tuple(own) == usual]
        if pattern is not None or (
            is_one_label and _are_channels(found.images, complete, mark, n_usual / len(fields))
        ):
            return _joined(found, fields, usual)
    if pattern is not None and not any(map(channel_files, found.images)):
        raise ValueError(
            f"Most images have no other that differs only in what {pattern} captures. Correct "
            "`channel_pattern`: '_(DAPI|GFP)' joins a_DAPI.tif and a_GFP.tif."
        )
    return found


def _marks_for(images: Sequence[Path]) -> Sequence[re.Pattern[str]]:
    """With DAPI beside Actin, the dyes alone would join a part of each field, or nothing."""
    words = _usual(_fields(images, mark := re.compile(_BESIDE_A_DYE), is_given=False))[0]
    are_dyes = {bool(re.fullmatch(_DYES, word, re.I)) for word in words if _MERGED.sub("", word)}
    return [mark, *_MARKS] if are_dyes == {True, False} else _MARKS


def _usual(fields: Sequence[_Field]) -> tuple[tuple[str, ...], int]:
    """The commonest set of channels, and how many fields have it."""
    return (Counter(map(tuple, fields)).most_common(1) or [((), 0)])[0]


def _compiled(pattern: str) -> re.Pattern[str]:
    try:
        mark = re.compile(pattern)
        return mark if mark.groups else re.compile(f"({pattern})")
    except (re.error, TypeError) as error:
        raise ValueError(
            f"channel_pattern must be a regular expression, such as '_(DAPI|GFP)': {error}."
        ) from None


def _fields(images: Sequence[Path], mark: re.Pattern[str], is_given: bool) -> list[_Field]:
    """The files of a field lie in one folder, and their names differ only in the mark's groups."""
    fields = defaultdict[object, _Field](dict)
    for row, image in enumerate(images):
        matches = list(mark.finditer(name := image.name))
        if not matches or image.suffix.lower() not in SUFFIXES or channel_files(image):
            continue
        if not is_given and _ROW_AND_COLUMN.search(name):
            continue
        spans = [span for span in matches[-1].regs[1:] if span[1] > span[0]]
        if spans and not set(part := name[spans[0][0] : spans[-1][1]]) & set(",{}"):
            edges = [0, *(edge for span in spans for edge in span), len(name)]
            key = tuple(name[a:b] for a, b in zip(edges[::2], edges[1::2], strict=True))
            channel = without_guid(name[slice(*spans[-1])])
            fields[image.parent, key][channel] = _File(row, key[0], part, key[-1])
    return [{c: own[c] for c in sorted(own, key=in_numerical_order)} for own in fields.values()]


def _are_channels(
    images: Sequence[Path], complete: Sequence[_Field], mark: re.Pattern[str], share: float
) -> bool:
    """`share` of all the fields are `complete`. An ambiguous set is refused."""
    is_certain = mark.pattern in _CERTAIN
    if not is_certain and len(complete[0]) > _MOST_DOUBTFUL:
        return False
    is_deep = True
    for field in complete[:: -(-len(complete) // _FIELDS_TRIED)]:
        glances = _thumbnails(images[file.row] for file in field.values())
        if len({shape for shape, _ in glances}) > 1 or not all(
            is_one_signal(g) for _, g in glances
        ):
            return False
        is_deep &= all(glance.dtype.itemsize > 1 for _, glance in glances)
    names = [images[file.row].name for file in complete[0].values()]
    of_a_microscope = _OF_A_PLATE.search(names[0]) or (is_deep and not specimen_in(names[0]))
    is_likely = is_certain or (of_a_microscope and mark.pattern in _DOUBTFUL)
    if share >= _COMPLETE and is_likely and not _are_measures(list(complete[0])):
        return True
    uneven = "" if share >= _COMPLETE else ", though many fields have other files than these"
    raise ValueError(
        f"{some_of(names)} may be the channels of one field{uneven}.\nTo join such files, set "
        f"`channel_pattern` to '{mark.pattern}'. If each is an image of its own, set it to none."
    )


def _are_measures(parts: Sequence[str]) -> bool:
    """Days 0, 3 and 7 lie further apart than the numbers of channels do, one unused or not."""
    numbers = sorted(int(part) for part in parts if part.isdecimal() and len(part) < 3)
    return any(later - earlier > 2 for earlier, later in pairwise(numbers))


def _thumbnails(files: Iterable[Path]) -> list[tuple[tuple[int, ...], Raster]]:
    """Each file's height and width, and some of its pixels. A broken one is reported later."""
    found = []
    for file in files:
        try:
            source = open_file(file, stack=0)
        except (OSError, ValueError):
            continue
        found.append((source.shape[:2], source.thumbnail(2**16).copy()))
    return found


def _joined(found: Inventory, fields: Sequence[_Field], usual: Sequence[str]) -> Inventory:
    """A field that lacks a file still names it, and so is reported as broken."""
    images, dropped, stems = list(found.images), set[int](), set[Path]()
    for field in fields:
        first, *others = field.values()
        channels = usual if set(field) < set(usual) else field
        if len(parts := [field[c].part if c in field else c for c in channels]) > 1:
            folder = images[first.row].parent
            images[first.row] = folder / joined_name(first.start, parts, first.end)
            dropped.update(file.row for file in others)
            stems.add(folder / re.sub(r"(?i)[-_ ]?(ch|[wcd])?$", "", first.start))
    merged = [
        row
        for row, image in enumerate(images)
        if row not in dropped and image.parent / _MERGED.sub("", image.stem, count=1) in stems
    ]
    example = next(new for new, old in zip(images, found.images, strict=True) if new != old)
    found = replace(found, images=images).noting(
        f"The files of each field are joined as its {len(usual)} channels, as in {example.name}. "
        "`channel_pattern` overrules that."
    )
    if merged:
        found = found.omitting(
            f"{counted(len(merged), 'merged view')} of those channels left out: "
            f"{some_of((str(images[row]) for row in merged), 3)}."
        )
    return found.take(sorted(set(range(len(images))) - dropped - set(merged)))
