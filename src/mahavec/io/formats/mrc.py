"""MRC, of electron microscopes. Its sections are planes, whose rows are stored from the bottom."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import mrcfile
import numpy as np

from mahavec.io.raster import FORMAT_2
from mahavec.io.scenes import RecordedMetadata, Scene
from mahavec.io.units import Spacing

_IMOD_FIELDS, _IMOD_STAMP = 152, 1146047817  # IMOD's stamp and flags lie at this byte.
_MRC_2014 = 20140


def open_scenes(path: Path, closing: ExitStack) -> list[Callable[[], Scene]]:
    file = closing.enter_context(mrcfile.mmap(path, mode="r"))
    height, width = file.data.shape[-2:]
    planes = file.data.reshape(-1, height, width)[:, ::-1]
    if planes.dtype.kind == "i" and _is_unsigned(file.header, planes.itemsize):
        planes = planes.view(planes.dtype.str.replace("i", "u"))
    recorded = RecordedMetadata(_spacing(file.header), misread_until=FORMAT_2)
    return [lambda: Scene.of_planes((height, width, 1), len(planes), planes.__getitem__, recorded)]


def _is_unsigned(header: Any, n_bytes: int) -> bool:
    """MRC2014 calls these modes signed, but IMOD and EMAN store unsigned values in them too."""
    if header.dmin < header.dmax:
        if header.dmin < 0:
            return False
        if header.dmax >= 2 ** (8 * n_bytes - 1):
            return True
    if n_bytes > 1:
        return False
    stamp, flags = np.frombuffer(header.tobytes(), header.mode.dtype, 2, _IMOD_FIELDS)
    return bool(not flags & 1 if stamp == _IMOD_STAMP else header.nversion < _MRC_2014)


def _spacing(header: Any) -> Spacing:
    """Programs that know no size write one ångström. FEI's extended header AGAR counts µm."""
    sides = ((header.cella.x, header.mx), (header.cella.y, header.my))
    width, height = (float(length) / int(count) if count else None for length, count in sides)
    unit = "um" if header.exttyp == b"AGAR" else "å"
    return Spacing() if width == 1 else Spacing.of(width, height, unit)
