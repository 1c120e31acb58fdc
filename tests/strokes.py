"""Images whose every pixel has a known class, and the strokes that a user might paint on them."""

from pathlib import Path

import numpy as np
import shapely
from scipy import ndimage

from tests.mosaics import NAMES, texture, write_geojson, write_slide

PHASES = ("ferrite", "pearlite", "pores")


def regions(shape, n_classes, rng, width=60):
    """Each pixel's class, from 1, in rounded patches of about this width."""
    fields = ndimage.gaussian_filter(
        rng.normal(size=(n_classes, *shape)), (0, width / 2, width / 2)
    )
    fields -= fields.mean(axis=(1, 2), keepdims=True)
    return (1 + fields.argmax(axis=0)).astype(np.uint8)


def pieced(textures, truth):
    """Each pixel from the texture of its class."""
    return np.stack(textures)[truth - 1, *np.indices(truth.shape)]


def mosaic(seed, shape=(256, 256), half=0, width=60):
    """A grey image of brick, grass and gravel, and its truth."""
    truth = regions(shape, len(NAMES), np.random.default_rng(seed), width)
    return pieced([texture(name, shape, half, seed) for name in NAMES], truth), truth


def alloy(seed, shape=(256, 256)):
    """A grey micrograph of a smooth phase, a striped one and small pores, and its truth."""
    rng = np.random.default_rng(seed)
    truth, grains = regions(shape, 2, rng, 36), regions(shape, 6, rng, 40)
    ys, xs = np.indices(shape)
    angles = rng.uniform(0, np.pi, 7)[grains]
    stripes = np.sin((xs * np.cos(angles) + ys * np.sin(angles)) * 2 * np.pi / 6)
    pores = ndimage.gaussian_filter(rng.normal(size=shape), 2.5)
    truth[pores > np.quantile(pores, 0.96)] = 3
    shade = 0.6 + rng.normal(0, 0.03, 7)[grains]
    grey = np.choose(truth - 1, [shade, shade - 0.05 + 0.25 * stripes, 0.3])
    grey = ndimage.gaussian_filter(grey, 0.7) * rng.uniform(0.92, 1.08) + rng.normal(0, 0.03, shape)
    return np.rint(255 * grey.clip(0, 1)).astype(np.uint8), truth


def stroke(inside, rng, length):
    """The points of a gently bent line that stays `inside`."""
    places = np.argwhere(inside)
    points, angle = [places[rng.integers(len(places))] + 0.5], rng.uniform(0, 2 * np.pi)
    for _ in range(length):
        for turn in rng.normal(0, 0.1) + np.array([0, 0.4, -0.4, 0.8, -0.8]):
            point = points[-1] + [np.sin(angle + turn), np.cos(angle + turn)]
            if (point >= 0).all() and (point < inside.shape).all() and inside[*point.astype(int)]:
                points.append(point)
                angle += turn
                break
    return np.array(points)


def painted(truth, seed, n_strokes=4):
    """Sparse marks: so many strokes for each class, three pixels wide and clear of its border."""
    rng, marks = np.random.default_rng(seed), np.zeros_like(truth)
    for code in np.unique(truth[truth > 0]):
        depth = ndimage.distance_transform_edt(truth == code)
        line = np.zeros(truth.shape, bool)
        for _ in range(n_strokes):
            points = stroke(depth >= min(3, depth.max()), rng, min(truth.shape) // 6)
            line[*points.astype(int).T] = True
        marks[ndimage.binary_dilation(line) & (truth == code)] = code
    return marks


def mean_iou(found, truths):
    """Over the classes, with the pixels of all the images taken together."""
    found, truth = (np.concatenate([each.ravel() for each in own]) for own in (found, truths))
    codes = np.unique(truth)
    return np.mean(
        [np.sum((found == c) & (truth == c)) / np.sum((found == c) | (truth == c)) for c in codes]
    )


def write_steel(folder, shape=(600, 900)):
    """The micrographs of the manual's guide to maps. It gives each one's truth, by its name."""
    pairs = {f"field{seed}.ome.tif": alloy(seed, shape) for seed in range(3)}
    for name, (image, _) in pairs.items():
        write_slide(Path(folder, name), image, 0.2, levels=())
    return {name: truth for name, (_, truth) in pairs.items()}


def write_strokes(folder, truths):
    """As the page would have saved them."""
    (strokes := Path(folder, "strokes")).mkdir()
    for name, truth in truths.items():
        marks = painted(truth, 0)
        points = (shapely.multipoints(np.argwhere(marks == code)[::9, ::-1]) for code in (1, 2, 3))
        write_geojson(strokes / f"{name}.geojson", list(zip(PHASES, points, strict=True)))
