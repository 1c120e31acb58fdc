"""Files that the libraries at hand will not write."""

import struct
import zlib
from collections import defaultdict

import tifffile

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


def ome_set(folder, images):
    """Files that all carry the metadata of all. `images` has, for each OME image, the number of
    its channels and a (file's number, 8-bit plane) for each plane, with the channel fastest."""
    held, parts = defaultdict(list), []
    for index, (n_channels, planes) in enumerate(images):
        height, width = planes[0][1].shape
        parts.append(
            f'<Image ID="Image:{index}"><Pixels ID="Pixels:{index}" DimensionOrder="XYCZT" '
            f'Type="uint8" SizeX="{width}" SizeY="{height}" SizeC="{n_channels}" SizeT="1" '
            f'SizeZ="{len(planes) // n_channels}" PhysicalSizeX="{index + 1}">'
        )
        for place, (file, plane) in enumerate(planes):
            parts.append(
                f'<TiffData FirstZ="{place // n_channels}" FirstC="{place % n_channels}" '
                f'IFD="{len(held[file])}" PlaneCount="1">'
                f'<UUID FileName="{file}.ome.tif">urn:uuid:{file}</UUID></TiffData>'
            )
            held[file].append(plane)
        parts.append("</Pixels></Image>")
    for file, planes in held.items():
        text = (
            '<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" '
            f'UUID="urn:uuid:{file}">{"".join(parts)}</OME>'
        )
        with tifffile.TiffWriter(folder / f"{file}.ome.tif") as writer:
            for number, plane in enumerate(planes):
                writer.write(plane, description=None if number else text, metadata=None)
    return [folder / f"{file}.ome.tif" for file in held]
