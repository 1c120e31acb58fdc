"""One image from the files that hold a field's channels."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from mahavec.io.raster import FORMAT_2, Raster, UnusableImageError
from mahavec.io.stacks import check_size

# ImageXpress puts one after the channel's number, and it differs from file to file.
_GUID = re.compile(r"[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$", re.I)
_TINT_ERROR = 0.1  # JPEG and a scale bar may move this share of the signal off the one colour.


def without_guid(part: str) -> str:
    return _GUID.sub("", part)


def is_one_signal(raster: Raster) -> bool:
    """Whether it is grey, or one signal that an export has tinted in a pure colour."""
    if not raster.rgb:
        return raster.n_channels == 1
    colours = raster.thumbnail(2**16).values.reshape(-1, 3).astype(np.float64)
    if (colours == colours[:, :1]).all():
        return True
    signal, tint = colours.max(axis=1), colours.sum(axis=0) / colours.max(axis=1).sum()
    error = np.abs(colours - np.outer(signal, tint)).max(axis=1).sum() / signal.sum()
    return bool(max(error, tint.min()) < _TINT_ERROR)


def join_channels(channels: Mapping[str, Raster]) -> Raster:
    """The keys are the parts in which the files' names differ."""
    first = next(iter(channels.values()))
    check_size((*first.shape[:2], len(channels)))
    for part, each in channels.items():
        if (each.shape[:2], each.white) != (first.shape[:2], first.white):
            cause = "differs from the first in size or depth"
        elif not is_one_signal(each):
            cause = "has several channels itself"
        else:
            continue
        raise UnusableImageError(
            f"The file of its channel {part} {cause}. If the files are separate images, set "
            "`channel_pattern` to none."
        )
    return replace(
        first,
        values=np.dstack([np.atleast_3d(each.values).max(axis=2) for each in channels.values()]),
        rgb=False,
        alpha=None,
        channel_names=tuple(_name_of(part, each) for part, each in channels.items()),
        remarks=tuple(dict.fromkeys(own for each in channels.values() for own in each.remarks)),
        misread_until=FORMAT_2,
    )


def _name_of(part: str, channel: Raster) -> str:
    """A word in the file's name, as in _w1DAPI; or else the name in its metadata."""
    word = without_guid(part).lstrip("0123456789 _-")
    return word if re.search(r"[^\W\d_]{2}", word) else "".join(channel.channel_names[:1])
