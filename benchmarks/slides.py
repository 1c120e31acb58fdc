"""A slide of 50,000 × 50,000 pixels: python -m benchmarks.slides [METHOD]

Each command runs as its own process. The slides are pyramids of JPEG tiles, every one of them
stored, with six patches of real textures on bare ground.
"""

import csv
import sys
import tempfile
import time
from itertools import product
from pathlib import Path

import imagecodecs
import numpy as np
import psutil
import shapely
import tifffile

from benchmarks.timing import Results
from tests.mosaics import GROUND, NAMES, texture, write_geojson

SIDE, CHUNK, LIMIT = 50_000, 256, 1.5


def layout(side):
    corners = product((6_100, 30_500), (4_300, 20_700, 38_900))
    return [
        (NAMES[n % 3], shapely.box(x, y, x + side, y + side)) for n, (y, x) in enumerate(corners)
    ]


def write_slide(path, regions, half):
    textures = {name: texture(name, (512, 1024), half) for name in NAMES}
    ground = imagecodecs.jpeg8_encode(np.full((CHUNK, CHUNK, 3), GROUND, np.uint8), 90)

    def chunks(step):
        for top, left in product(range(0, SIDE, CHUNK * step), repeat=2):
            ys, xs = (start + step * np.arange(CHUNK) for start in (top, left))
            grey = np.full((CHUNK, CHUNK), GROUND, np.uint8)
            for name, polygon in regions:
                x0, y0, x1, y1 = polygon.bounds
                rows, columns = (ys >= y0) & (ys < y1), (xs >= x0) & (xs < x1)
                part = textures[name][np.ix_(ys[rows] % 512, xs[columns] % 1024)]
                grey[np.ix_(rows, columns)] = part
            is_bare = (grey == GROUND).all()
            yield ground if is_bare else imagecodecs.jpeg8_encode(np.dstack([grey] * 3), 90)

    with tifffile.TiffWriter(path, bigtiff=True, ome=True) as tiff:
        for step in (1, 4, 16):
            first = {"subifds": 2, "metadata": {"PhysicalSizeX": 0.25, "PhysicalSizeY": 0.25}}
            tiff.write(
                chunks(step),
                shape=(SIDE // step, SIDE // step, 3),
                dtype="uint8",
                tile=(CHUNK, CHUNK),
                compression="jpeg",
                **(first if step == 1 else {"subfiletype": 1}),
            )
    return path


def run(results, work, *line):
    """The seconds that a command takes. Its greatest memory goes into the results."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen([sys.executable, "-m", "mahavec", *map(str, line), "-q"], stdout=2)
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss / 2**30)
        time.sleep(0.02)
    if process.returncode:
        sys.exit(f"{work} failed.")
    taken = time.perf_counter() - start
    results.row(work, f"{taken:.0f} s", "", "", f"{peak:.2f} GiB", f"< {LIMIT} GiB", peak < LIMIT)
    return taken


def main(folder, method):
    results, model = Results(), folder / "model.safetensors"
    training = write_slide(folder / "training.ome.tif", small := layout(2_300), half=0)
    write_geojson(folder / "training.geojson", small)
    run(results, "`inspect`", "inspect", training)
    run(results, "`train`, 32 million pixels", "train", training, "-o", model, "--method", method)
    for side in (2_300, 4_600):
        scan, million = write_slide(folder / "new.ome.tif", layout(side), 1), 6 * side**2 / 1e6
        if side == 2_300:
            options = (model, scan, "--mask", "auto", "-o")
            work = f"`predict`, {million:.0f} million pixels"
            run(results, work, "predict", *options, folder / "tiles.csv", "--per", "tile")
        run(
            results,
            f"`map`, {million:.0f} million pixels",
            "map",
            model,
            scan,
            "-o",
            folder / "map",
        )
        with (folder / "map" / "areas.csv").open() as file:
            error = max(abs(int(row["area_px"]) - 2 * side**2) for row in csv.DictReader(file))
        border = 2 * 4 * side * 224
        found = f"{error / (2 * side**2):.1%}"
        limit = f"≤ {border / (2 * side**2):.0%}, its border tiles"
        results.row("the worst error of an area", found, "", "", "", limit, error <= border)
    return bool(results.missed)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(scratch), (*sys.argv[1:], "fast")[0]))
