"""Whatever goes wrong in decoding a file, as one error that names it and a remedy."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from mahavec.io.formats.catalogue import Format
from mahavec.io.raster import UnusableImageError
from mahavec.runtime.diagnostics import Code, Diagnostic
from mahavec.runtime.limits import LimitError


@contextmanager
def decoding(name: str, kind: Format | None = None, remarks: Iterable[Code] = ()) -> Iterator[None]:
    """`remarks` are what was assumed until the failure, which may be its cause."""
    try:
        yield
    except (UnusableImageError, LimitError) as error:
        assumed = [str(Diagnostic(code)) for code in remarks]
        raise ValueError(" ".join([f"Cannot read {name}: {error}", *assumed])) from None
    except MemoryError:
        raise
    except Exception as error:  # The decoders raise every kind of error on damaged files.
        if kind is None:
            cause = f"it is damaged or not an image ({error}).\nReplace or remove the file."
        else:
            cause = (
                f"it is damaged, or is a kind of {kind.name} that {kind.library} cannot read "
                f"({error}).\nReplace it, or export it as TIFF from the program that made it."
            )
        raise ValueError(f"Cannot read {name}: {cause}") from error
