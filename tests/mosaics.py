"""Scans with known regions, pieced together from three photographs of real textures.

The photographs come with scikit-image, under CC0. Training takes their upper halves, and the
scans that are mapped take the lower.
"""

import json

import numpy as np
import shapely
import skimage.data
import tifffile
from shapely.geometry import mapping

NAMES = ("brick", "grass", "gravel")
GROUND = 244


def texture(name, shape, half, seed=0):
    """One half of a photograph, mirrored until it fills `shape`."""
    photograph = getattr(skimage.data, name)()[256 * half : 256 * (half + 1)]
    top, left = np.random.default_rng(seed).integers(0, 256, 2)
    return np.pad(photograph, [(0, n + 256) for n in shape], "symmetric")[top:, left:][
        : shape[0], : shape[1]
    ]


def mosaic(regions, shape, half=0, seed=0):
    """A colour scan from pairs of a name and a polygon, and each pixel's class, from 1."""
    grey, truth = np.full(shape, GROUND, np.uint8), np.zeros(shape, np.uint8)
    ys, xs = np.indices(shape) + 0.5
    for name, polygon in regions:
        inside = shapely.contains_xy(polygon, xs, ys)
        grey[inside] = texture(name, shape, half, seed)[inside]
        truth[inside] = 1 + NAMES.index(name)
    return np.dstack([grey] * 3), truth


def patches(side=200, rows=2):
    """Squares of each class, with bare ground between them, and the shape of their scan."""
    step = side + 30
    corners = [(step * c + 20, step * r + 20) for r in range(rows) for c in range(3)]
    regions = [
        (NAMES[(n + n // 3) % 3], shapely.box(x, y, x + side, y + side))
        for n, (x, y) in enumerate(corners)
    ]
    return regions, (step * rows + 10, step * 3 + 10)


def write_slide(path, values, pixel_size=0.5, levels=(4,), tile=128, **options):
    """A pyramid in OME-TIFF."""
    path.parent.mkdir(parents=True, exist_ok=True)
    sizes = {"PhysicalSizeX": pixel_size, "PhysicalSizeY": pixel_size} if pixel_size else {}
    options = {"tile": (tile, tile), "compression": "zlib", **options}
    with tifffile.TiffWriter(path, ome=True) as tiff:
        tiff.write(values, subifds=len(levels), metadata=sizes, **options)
        for n in levels:
            height, width = (side // n for side in values.shape[:2])
            blocks = values[: height * n, : width * n].reshape(height, n, width, n, -1)
            means = blocks.mean(axis=(1, 3)).round().astype(values.dtype)
            tiff.write(means.reshape(height, width, *values.shape[2:]), subfiletype=1, **options)
    return path


def features(regions):
    """As QuPath 0.4 and later export them."""
    return [
        {
            "type": "Feature",
            "id": f"00000000-0000-4000-8000-{number:012}",
            "geometry": mapping(polygon),
            "properties": {
                "objectType": "annotation",
                "classification": {"name": name, "color": [200, 0, 0]},
            },
        }
        for number, (name, polygon) in enumerate(regions)
    ]


def write_geojson(path, regions):
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features(regions)}))


def write_annotated(folder, count=3, side=200, rows=1):
    """Scans with their GeoJSON beside them."""
    regions, shape = patches(side, rows)
    for n in range(count):
        write_slide(folder / f"scan{n}.ome.tif", mosaic(regions, shape, seed=n)[0])
        write_geojson(folder / f"scan{n}.geojson", regions)
    return folder


def damage_tile(path, column, row):
    with tifffile.TiffFile(path) as tiff:
        page = tiff.pages.first
        index = row * page.chunked[1] + column
        start, count = page.dataoffsets[index], page.databytecounts[index]
    with path.open("r+b") as file:
        file.seek(start)
        file.write(b"\x55" * count)


def write_zarr(path, levels, axes, pixel_size=0.5, version="0.4", chunk=64):
    """OME-Zarr as its specification lays it out. `path` may lie in another group."""
    import zarr

    kinds = {"t": "time", "c": "channel"}
    group = zarr.open_group(path, mode="w", zarr_format=2 if version == "0.4" else 3)
    datasets = []
    for number, values in enumerate(levels):
        chunks = [chunk if axis in "yx" else 1 for axis in axes]
        group.create_array(str(number), shape=values.shape, dtype=values.dtype, chunks=chunks)[
            ...
        ] = values
        size = pixel_size * levels[0].shape[-1] / values.shape[-1]
        scale = [size if axis in "yx" else 1.0 for axis in axes]
        steps = [{"type": "scale", "scale": scale}]
        datasets.append({"path": str(number), "coordinateTransformations": steps})
    described = [
        {"name": a, "type": kinds.get(a, "space"), **({} if a in kinds else {"unit": "micrometer"})}
        for a in axes
    ]
    image = {"axes": described, "datasets": datasets}
    if version == "0.4":
        group.attrs["multiscales"] = [image | {"version": version}]
    else:
        group.attrs["ome"] = {"version": version, "multiscales": [image]}
    return path


def write_example(folder, scale=1):
    """The files of the manual's guide to maps."""
    write_annotated(folder / "slides", side=round(340 * scale))
    regions = [
        ("grass", shapely.Point(760, 560).buffer(480)),
        ("brick", shapely.box(100, 220, 620, 1000)),
        ("gravel", shapely.Point(1120, 700).buffer(290)),
    ]
    regions = [(name, shapely.transform(each, lambda xy: scale * xy)) for name, each in regions]
    shape = (round(1120 * scale), round(1500 * scale))
    write_slide(folder / "new_scan.ome.tif", mosaic(regions, shape, half=1)[0])
