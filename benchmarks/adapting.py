"""The default, with no option, on unlike data: python -m benchmarks.adapting

Every case uses the half of the groups that was left out of tuning. It writes into docs/methods.md.
"""

import numpy as np
from PIL import Image

import mahavec as mv
from benchmarks import scores
from benchmarks.data_sets import caltech, half, public_sets, subset


def changed(data, change):
    images = [np.asarray(change(Image.open(path).convert("RGB"))) for path in data.images]
    return mv.Dataset(images, data.labels)


def mirrored(image):
    """Four times the area, with detail as fine as before."""
    return np.pad(image, [(0, image.height), (0, image.width), (0, 0)], "symmetric")


def crops(data, count, side=64):
    rng, images = np.random.default_rng(0), []
    for pixels in changed(data, np.asarray).images:
        corners = rng.integers(0, np.subtract(pixels.shape[:2], side), (count, 2))
        images += [pixels[top : top + side, left : left + side] for top, left in corners]
    return mv.Dataset(images, data.labels.repeat(count), np.arange(len(data)).repeat(count))


def cases(sets):
    """(title, images, training images a class, test images a class, draws)"""
    fmd = half(sets["FMD"], 1)
    for title, change in {
        "FMD, 512×384": np.asarray,
        "… grey": lambda image: image.convert("L"),
        "… scaled to 64×64": lambda image: image.resize((64, 64)),
        "… scaled to 1024×768": lambda image: image.resize((2 * image.width, 2 * image.height)),
        "… mirrored out to 1024×768": mirrored,
    }.items():
        yield title, changed(fmd, change), 30, 20, 2
    parts = [fmd, *(half(each, 1) for each in (sets["15 Scenes"], sets["DeFungi"], caltech(50)))]
    mixed = mv.Dataset(
        np.concatenate([part.images for part in parts]),
        *(
            [f"{n} {name}" for n, part in enumerate(parts) for name in getattr(part, column)]
            for column in ("labels", "groups")
        ),
    )
    yield "80 classes of all four sets", mixed, 5, 5, 1
    two = crops(subset(fmd, np.isin(fmd.labels, ("stone", "wood"))), 170)
    for count in (5, 30, 5000):
        yield "stone or wood, 64×64 crops of FMD", two, count, 1000, 1


def main():
    rows = []
    for title, data, trained, tested, draws in cases(public_sets()):
        protocol = {"train_per_class": trained, "test_per_class": tested, "repeats": draws}
        model = mv.ImageClassifier("fast", calibrate=False)
        found = mv.evaluate(data, model, **protocol).methods["fast"]
        interval = " to ".join(f"{100 * end:.0f}" for end in found.interval)
        rows.append([title, f"{trained:,}", f"{100 * found.accuracy:.1f}", interval])
        print(*rows[-1], flush=True)
    scores.publish(
        "adapting", ["data", "training images a class", "accuracy", "95% interval"], rows
    )


if __name__ == "__main__":
    main()
