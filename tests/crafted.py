"""Files that the libraries at hand will not write."""

import struct
import zlib

_ADAM7 = [
    (0, 0, 8, 8),
    (0, 4, 8, 8),
    (4, 0, 8, 4),
    (0, 2, 4, 4),
    (2, 0, 4, 2),
    (0, 1, 2, 2),
    (1, 0, 2, 1),
]


def png(width, height, rows, interlaced=False):
    """16-bit RGB."""
    header = struct.pack(">IIBBBBB", width, height, 16, 2, 0, 0, interlaced)
    chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"]
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def interlaced_png(values):
    passes = (values[top::down, left::across] for top, left, down, across in _ADAM7)
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for each in passes for row in each)
    return png(values.shape[1], values.shape[0], rows, interlaced=True)


def tiff(width, height, n_pages=1):
    """8-bit grey pages that claim this size, and share one byte of pixels."""
    tags = {256: width, 257: height, 258: 8, 259: 1, 262: 1, 273: 8, 278: height, 279: 1}
    page = struct.pack("<H", len(tags)) + b"".join(
        struct.pack("<HHII", k, 4, 1, v) for k, v in tags.items()
    )
    links = [10 + n * (len(page) + 4) for n in range(1, n_pages)] + [0]
    return (
        b"II*\0" + struct.pack("<IH", 10, 0) + b"".join(page + struct.pack("<I", n) for n in links)
    )
