"""Small files in the instruments' formats, laid out as each format's description says."""

import struct
from pathlib import Path

import numpy as np
import tifffile


def dicom_sample(name):
    import pydicom

    return Path(pydicom.__file__).parent / "data" / "test_files" / name


def write_dicom(path, values, colours="MONOCHROME2", bits=None, **elements):
    import pydicom

    data = pydicom.Dataset()
    data.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    data.set_pixel_data(values, colours, bits or 8 * values.itemsize)
    data.update({"RescaleSlope": 1, **elements} if "RescaleIntercept" in elements else elements)
    path.parent.mkdir(parents=True, exist_ok=True)
    data.save_as(path, enforce_file_format=True)
    return path


def write_czi_tiles(path, tiles, bits=None):
    """Each tile is its values (blue first), its corner, and its indices such as Z and S."""
    from pylibCZIrw import czi

    with czi.create_czi(str(path)) as file:
        for values, corner, indices in tiles:
            plane = {name: index for name, index in indices.items() if name != "S"}
            file.write(np.atleast_3d(values), corner, plane, scene=indices.get("S", 0))
    if bits:
        with czi.edit_czi(str(path)) as editor:
            builder, depth = editor.begin_edit(), f"<ComponentBitCount>{bits}</ComponentBitCount>"
            builder.set_xml(builder.get_xml().replace("<Image>", f"<Image>{depth}", 1))
            builder.commit()
    return path


def write_nd2(path, rgb):
    """One frame from a colour camera. NIS-Elements stores blue first."""

    def entry(kind, name):
        return bytes([kind, len(name) + 1]) + f"{name}\0".encode("utf-16-le")

    def record(name, **numbers):
        body = b"".join(entry(3, key) + struct.pack("<I", n) for key, n in numbers.items())
        length = len(head := entry(11, name)) + 12 + len(body)
        return head + struct.pack("<IQ", len(numbers), length) + body + bytes(8 * len(numbers))

    def block(name, content):
        return struct.pack("<IIQ", 0xABECEDA, len(name), len(content)) + name + content

    height, width, _ = rgb.shape
    sizes = {"uiWidth": width, "uiWidthBytes": 3 * width, "uiHeight": height, "uiComp": 3}
    depths = {"uiBpcInMemory": 8, "uiBpcSignificant": 8, "uiSequenceCount": 1}
    parts = [
        (b"ImageAttributesLV!", record("SLxImageAttributes", **sizes, **depths)),
        (b"ImageMetadataSeqLV|0!", record("SLxPictureMetadata", uiRow=0)),
        (b"ImageDataSeq|0!", bytes(8) + rgb[..., ::-1].tobytes()),
    ]
    file, index = block(b"ND2 FILE SIGNATURE CHUNK NAME01!", b"Ver3.0" + bytes(58)), b""
    for name, content in parts:
        file += bytes(-len(file) % 4096)
        index += name + struct.pack("<QQ", len(file), len(content))
        file += block(name + bytes(4072 - len(name)), content)
    index += b"ND2 CHUNK MAP SIGNATURE 0000001!" + struct.pack("<Q", len(file))
    path.write_bytes(file + block(b"ND2 FILEMAP SIGNATURE NAME 0001!", index))
    return path


def write_fei(path, grey, bar):
    height, width = grey.shape
    text = f"[Scan]\r\nPixelWidth=2e-008\r\n[Image]\r\nResolutionX={width}\r\nResolutionY={height}"
    picture = np.pad(grey, ((0, bar), (0, 0)), constant_values=255)
    tifffile.imwrite(path, picture, metadata=None, extratags=[(34682, "s", 0, text, True)])
    return path
