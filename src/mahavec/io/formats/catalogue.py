"""Which format a file is in, and which reader opens it."""

import re
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import lru_cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from mahavec.io.chunks import exceeds_depth
from mahavec.io.naming import has_file, split_scene
from mahavec.io.raster import FORMAT_2, UnusableImageError
from mahavec.io.scenes import SIDE_PICTURE, RecordedMetadata, Scene, one_of
from mahavec.runtime.files import version_of
from mahavec.runtime.limits import PAGES

INSTALL = "Install mahavec's extra 'formats': in its folder, run pip install '.[formats]'"
if sys.version_info >= (3, 14):
    INSTALL += " (for CZI, under Python 3.13 or earlier)"
START = 1024  # So many of a file's first bytes show its format.
_TIFF_SUFFIXES = (".tif", ".tiff", ".svs", ".btf", ".qptiff")


class Format(NamedTuple):
    name: str
    suffixes: tuple[str, ...]
    library: str
    reader: str  # The module beside this one, which has `open_scenes` and perhaps `origins`.
    signature: bytes | None  # A regular expression for the first bytes.
    has_scenes: bool = True
    in_chunks: bool = False  # Whether a part can be read without the rest.

    @property
    def is_installed(self) -> bool:
        return _is_installed(self.library)

    def open_scenes(self, file: Path, closing: ExitStack) -> Sequence[Callable[[], Scene]]:
        """The file stays open until `closing` ends."""
        scenes: Sequence[Callable[[], Scene]] = self.module().open_scenes(file, closing)
        PAGES.check(len(scenes))
        return scenes

    def open_scene(self, file: Path, number: int | None, closing: ExitStack) -> Scene:
        """All scenes and planes of a file get one white."""
        scenes = self.open_scenes(file, closing)
        if number is None and len(scenes) > 1 and len(own := _own_scenes(file, len(scenes))) == 1:
            number = own[0]
        scene = one_of(scenes, number)()
        recorded = scene.interpret
        if not isinstance(recorded, RecordedMetadata) or not recorded.bits:
            return scene
        if not _exceeds_depth(self, file.absolute(), version_of(file)):
            return scene
        if len(scenes) * scene.n_planes > 1:  # Each plane then had a white of its own.
            recorded = replace(recorded, misread_until=FORMAT_2)
        return scene._replace(interpret=replace(recorded, bits=None))

    def module(self) -> ModuleType:
        try:
            return import_module(f"mahavec.io.formats.{self.reader}")
        except ImportError as error:
            raise UnusableImageError(
                f"it is in the format {self.name}, which needs {self.library} ({error}).\n{INSTALL}"
            ) from None


DICOM = Format(
    "DICOM",
    (".dcm", ".dicom", ".dic", ".ima"),
    "pydicom",
    "dicom",
    rb".{128}DICM",
    has_scenes=False,
)
FORMATS = (
    Format("CZI", (".czi",), "pylibCZIrw", "zeiss", rb"ZISRAWFILE", in_chunks=True),
    Format("ND2", (".nd2",), "nd2", "nikon", rb"\xda\xce\xbe\x0a"),
    Format("LIF", (".lif",), "liffile", "leica", rb"\x70\0\0\0.{4}\x2a"),
    DICOM,
    Format("MRC", (".mrc", ".mrcs"), "mrcfile", "mrc", rb".{208}MAP[ \0]", has_scenes=False),
    Format("DM3", (".dm3",), "ncempy", "gatan", rb"\0\0\0\x03.{4}\0\0\0\x01"),
    Format("DM4", (".dm4",), "ncempy", "gatan", rb"\0\0\0\x04.{8}\0\0\0\x01"),
    Format("HEIC", (".heic", ".heif"), "pi_heif", "heic", rb".{4}ftyp(he[iv][cxms]|m[is]f1)"),
    Format("OME-Zarr", (".zarr",), "zarr", "ome_zarr", None, in_chunks=True),
)
_BY_SUFFIX = {suffix: each for each in FORMATS for suffix in each.suffixes}
_COMMON = re.compile(rb"II[*+]\0|MM\0[*+]|\x89PNG|\xff\xd8\xff|BM|GIF8|RIFF|P[1-7fF]\s")


def by_content(start: bytes, suffix: str = "") -> Format | None:
    """None for a common format. The suffix decides only where the first bytes do not."""
    found = (f for f in FORMATS if f.signature and re.match(f.signature, start, re.DOTALL))
    if not _COMMON.match(start):
        return next(found, _BY_SUFFIX.get(suffix.lower()))
    # DICOM leaves its first bytes free, and some files pose as TIFF there.
    poses = start[:2] in (b"II", b"MM") and suffix.lower() not in _TIFF_SUFFIXES
    return DICOM if poses and DICOM in found else None


def format_of(file: Path) -> Format | None:
    if file.is_dir():
        return _BY_SUFFIX.get(file.suffix.lower())
    with file.open("rb") as stream:
        return by_content(stream.read(START), file.suffix)


def by_name(file: Path) -> Format | None:
    """For listing a folder. DICOM files often have no suffix, or a number, so those are opened."""
    if (not file.suffix or file.suffix[1:].isdigit()) and file.name != "DICOMDIR":
        with suppress(OSError):
            return DICOM if file.is_file() and format_of(file) is DICOM else None
    return _BY_SUFFIX.get(file.suffix.lower())


def images_in(file: Path) -> list[Path]:
    """A name for each of its scenes if it has several, and otherwise its own."""
    count = 1
    if (kind := by_name(file)) and kind.has_scenes and has_file(file):
        with suppress(Exception):  # Whatever is wrong with the file is said when it is read.
            count = _count(kind, file.absolute(), version_of(file))
    own = _own_scenes(file, count) if count > 1 else []
    return [file.with_name(f"{file.name}#{n}") for n in own] if len(own) > 1 else [file]


def _own_scenes(file: Path, count: int) -> list[int]:
    """Their numbers, less those of a scanner's side pictures."""
    origins = dict(enumerate(_origins_of(file)))
    own = [n for n in range(count) if not origins.get(n, {}).get(SIDE_PICTURE)]
    return own or list(range(count))


@lru_cache(maxsize=2**14)
def _exceeds_depth(kind: Format, file: Path, _version: object) -> bool:
    with ExitStack() as closing:
        return exceeds_depth(kind.open_scenes(file, closing))


@lru_cache(maxsize=2**14)
def _count(kind: Format, file: Path, _version: object) -> int:
    with ExitStack() as closing:
        return len(kind.open_scenes(file, closing))


def origin_of(image: Path) -> dict[str, str]:
    """The patient, the well and so on, as far as the file's header names them."""
    file, scene = split_scene(image)
    origins = _origins_of(file)
    if scene is None:
        scene = _own_scenes(file, len(origins))[0] if origins else 0
    return origins[scene] if scene < len(origins) else {}


def _origins_of(file: Path) -> list[dict[str, str]]:
    if kind := by_name(file):
        with suppress(Exception):  # Whatever is wrong with the file is said when it is read.
            # A store's own time will do. `version_of` would visit all its chunks for each scene.
            return _origins(kind, file.absolute(), file.stat().st_mtime_ns)
    return []


@lru_cache(maxsize=2**14)
def _origins(kind: Format, file: Path, _version: object) -> list[dict[str, str]]:
    return list(getattr(kind.module(), "origins", lambda _: ())(file))


@lru_cache
def _is_installed(library: str) -> bool:
    return find_spec(library) is not None
