"""Sets of one texture, in which something other than the specimen may go with the class."""

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

FACTORS = {
    "scanner": "scanner",
    "folder": "folder1",
    "type": "file type",
    "quality": "compression",
    "size": "image size",
    "depth": "bit depth",
    "scale": "pixel size",
    "camera": "instrument",
    "day": "date",
    "bar": "stamp or bar at the bottom right",
    "stamp": "stamp or bar at the top left",
    "border": "border",
}


def texture(rng, side):
    blurred = ndimage.gaussian_filter(rng.normal(size=(side, side)), 2, mode="wrap")
    values = 128 + 25 * blurred / blurred.std() + rng.normal(0, 4, (side, side))
    return Image.fromarray(values.clip(0, 255).astype(np.uint8))


def write_picture(stem, picture, has):
    """`has` says of each factor whether this image has its unusual value."""
    side, draw, exif = picture.width, ImageDraw.Draw(picture), Image.Exif()
    if has.get("bar"):
        draw.rectangle([0.62 * side, 0.92 * side, 0.94 * side, 0.95 * side], "white")
    if has.get("stamp"):
        draw.text((0.02 * side, 0.02 * side), "x400 12kV", "white", font_size=max(side // 16, 10))
    if has.get("border"):
        draw.rectangle([0, 0, side - 1, side - 1], outline="black", width=side // 24)
    if has.get("size"):
        picture = picture.resize((3 * side // 2,) * 2)
    if has.get("depth"):
        picture = Image.fromarray(257 * np.array(picture.convert("L"), np.uint16))
    exif[272] = "Axio" if has.get("camera") else "Eclipse"
    exif[306] = f"2024:05:0{1 + bool(has.get('day'))} 10:00:00"
    suffix, options = ".png", {"exif": exif}
    if "scale" in has:
        suffix, options = ".tif", {"dpi": (25400 * (1.1 if has["scale"] else 1),) * 2}
    elif (has.get("type") or "quality" in has) and not has.get("depth"):
        suffix, options = ".jpg", options | {"quality": 70 if has.get("quality") else 95}
    stem.parent.mkdir(parents=True, exist_ok=True)
    picture.save(path := stem.with_suffix(suffix), **options)
    return path


def write_set(root, seed, shortcut=None, noise=(), size=1, n_images=60, picture=None):
    """`shortcut` agrees with the class nine times in ten, and those of `noise` go by lot.

    Each factor is the same within a group of `size` images. It gives the table's path.
    """
    rng, rows, n_groups = (
        np.random.default_rng(seed),
        ["image,label,group,scanner"],
        n_images // size,
    )
    classes = np.arange(n_groups) % 2
    values = {name: rng.random(n_groups) < 0.5 for name in noise}
    if shortcut:
        values[shortcut] = classes ^ (rng.permutation(n_groups) < round(n_groups / 10))
    for number in range(n_groups * size):
        has = {name: bool(own[number // size]) for name, own in values.items()}
        folder = ("north" if has["folder"] else "south") if "folder" in has else ""
        image = picture(rng) if picture else texture(rng, 96)
        path = write_picture(root / folder / str(number), image, has).relative_to(root)
        group = number // size
        rows.append(
            f"{path},{'ab'[classes[group]]},g{group},{'XR' if has.get('scanner') else 'CS'}"
        )
    (table := root / "labels.csv").write_text("\n".join(rows))
    return table
