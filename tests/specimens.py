"""Sets whose labels mean nothing, and files that record their scale, channels or patient."""

import numpy as np
import tifffile
from scipy import ndimage

from tests.synthetic import write_image


def grain(rng, sigma, shape=(32, 32)):
    values = ndimage.gaussian_filter(rng.normal(size=shape), sigma, mode="wrap")
    return np.clip(0.5 + 0.15 * values / values.std(), 0, 1)


def write_files(root, *names):
    """Each has pixels of its own."""
    rng = np.random.default_rng(0)
    for name in names:
        write_image(root / name, rng.random((16, 16)))
    return root


def write_specimens(root, name, n_specimens=6, n_images=2):
    """`name` has fields for the label, the specimen's number and the image's."""
    numbers = [(n, k) for n in range(n_specimens) for k in range(n_images)]
    write_files(root, *(name.format(label="ab"[n % 2], n=n, k=k) for n, k in numbers))
    return root


def write_ome(path, pixels, size=None, names=None):
    """`pixels` is H×W, or C×H×W with `names`."""
    metadata = {"axes": "CYX", "Channel": {"Name": list(names)}} if names else {"axes": "YX"}
    metadata |= {"PhysicalSizeX": size, "PhysicalSizeY": size} if size else {}
    if hasattr(path, "parent"):
        path.parent.mkdir(parents=True, exist_ok=True)
    values = np.round(255 * np.asarray(pixels)).astype(np.uint8)
    tifffile.imwrite(path, values, ome=True, photometric="minisblack", metadata=metadata)
    return path


def write_dicom(path, pixels, **tags):
    import pydicom

    data = pydicom.Dataset()
    data.SOPClassUID = pydicom.uid.CTImageStorage
    data.set_pixel_data(np.round(255 * pixels).astype(np.uint8), "MONOCHROME2", 8)
    data.update(tags)
    path.parent.mkdir(parents=True, exist_ok=True)
    data.save_as(path, enforce_file_format=True)
