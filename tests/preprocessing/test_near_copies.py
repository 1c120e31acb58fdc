"""The search for near copies, on generated pictures, generated production lines and real sets."""

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import mahavec as mv
from mahavec.io.raster import Raster
from mahavec.preprocessing import near_copies
from mahavec.preprocessing.audit import audit_images
from mahavec.preprocessing.preprocessor import Preprocessor
from mahavec.preprocessing.sketches import hashes_of, resembles, sketch_of
from mahavec.runtime.executor import Executor
from tests.copying import CHANGES, LINES, clouds, copy_of, production_line, recompressed
from tests.synthetic import parts, stripes

pytestmark = pytest.mark.usefixtures("one_core")


def audited(images, labels=None, **options):
    data = mv.Dataset(images, ["any"] * len(images) if labels is None else labels)
    return audit_images(data, Preprocessor(), Executor(), **{"near_copies": True} | options)


@pytest.mark.parametrize("change", CHANGES)
def test_each_kind_of_copy_is_found_and_nothing_else(change):
    images, rng = clouds(12), np.random.default_rng(0)
    copies = [copy_of(image, change, rng) for image in images[:6]]
    assert audited(images + copies).near_copies == [[n, 12 + n] for n in range(6)]
    assert audited(images + copies, near_copies=False).near_copies == []


def test_exact_copies_are_listed_apart_and_join_their_near_ones():
    first, second, third = clouds(3)
    audit = audited([first, first.copy(), first[::-1], second, second.copy(), third])
    assert (audit.copies, audit.near_copies) == ([[0, 1], [3, 4]], [[0, 1, 2]])
    assert audit.groups.tolist() == [0, 0, 0, 1, 1, 2]


def test_a_set_that_was_augmented_many_times_over_is_still_found():
    images, rng = clouds(5), np.random.default_rng(0)
    posed = [np.rot90(side, k) for x in images for side in (x, x.T) for k in range(4)]
    assert len(set(audited(posed + [copy_of(x, recompressed, rng) for x in posed]).groups)) == 5
    again = [copy_of(images[0], recompressed, rng) for _ in range(10)]
    audit = audited([*clouds(20), *again])
    assert len(set(audit.groups)) == 20
    assert audit.duplicates.distinctive.all()


def test_only_the_channels_in_use_are_compared():
    backgrounds, specimens = clouds(3), clouds(6, seed=1)
    images = [np.dstack([x // 16, backgrounds[n // 2]]) for n, x in enumerate(specimens)]
    data = mv.Dataset(images, ["any"] * 6)
    assert len(audited(images).near_copies) == 3
    reading = Preprocessor(channels=[0])
    assert audit_images(data, reading, Executor(), near_copies=True).near_copies == []


def test_the_depth_the_colours_and_the_proportions_do_not_matter():
    (image,) = clouds(1)
    squashed = np.asarray(Image.fromarray(image).resize((224, 224)))
    forms = [image, image.astype(np.uint16) * 16, np.dstack([image, image // 2, image]), squashed]
    assert audited(forms).near_copies == [[0, 1, 2, 3]]


def test_blank_and_tiny_images_are_copies_of_nothing():
    rng = np.random.default_rng(0)
    blanks = [np.full((40, 40), value, np.uint8) for value in (0, 90, 91, 255)]
    audit = audited([*blanks, rng.random((1, 1)), rng.random((1, 1)), *clouds(2)])
    assert audit.near_copies == []
    assert len(audit.duplicates.to_remember(np.arange(8))) == 2


@pytest.mark.parametrize("n", [12, 100])
@pytest.mark.parametrize("line", LINES)
def test_different_parts_in_one_rig_are_not_copies(line, n):
    audit = audited(production_line(n, seed=5, **LINES[line]))
    assert sum(map(len, audit.near_copies)) < 0.02 * n or audit.near_copies == []
    remembered = audit.duplicates.to_remember(np.arange(n // 2))
    assert not any(resembles(each, remembered) for each in audit.duplicates.hashes[n // 2 :])


def test_images_of_one_weave_are_not_copies():
    audit = audited(parts(150)[0])
    assert audit.near_copies == []
    remembered = audit.duplicates.hashes[:75, 0].copy()
    assert not any(resembles(each, remembered) for each in audit.duplicates.hashes[75:])


def test_different_specimens_on_one_grainy_ground_are_not_copies():
    images = [stripes(angle, np.random.default_rng(0), (40, 40), 0.45) for angle in (0, 0.8)]
    assert audited(images).near_copies == []


def test_copies_are_found_among_a_rigs_images():
    images, rng = production_line(40, seed=6), np.random.default_rng(0)
    copies = [copy_of(images[n], change, rng) for n, change in enumerate(CHANGES[:5])]
    assert audited(images + copies).near_copies == [[n, 40 + n] for n in range(5)]


def test_the_trees_find_what_comparing_all_pairs_does(monkeypatch):
    images, rng = clouds(300), np.random.default_rng(0)
    images += [copy_of(images[n], CHANGES[n % len(CHANGES)], rng) for n in range(60)]
    everything = audited(images).near_copies
    monkeypatch.setattr(near_copies, "_LEAF", 50)
    assert audited(images).near_copies == everything == [[n, 300 + n] for n in range(60)]


def test_near_copies_with_different_labels_are_named():
    first, second = clouds(2)
    (warning,) = audited([first, second, first.T], ["a", "b", "b"]).conflicts()
    assert "Near copies have different labels: image 0 (a) ≈ image 2 (b)" in warning


def test_a_hash_is_what_saved_models_hold():
    y, x = np.indices((90, 120))
    pixels = ndimage.uniform_filter((x * x * 31 + y * y * 17 + x * y * 7) % 251.0, 3) / 251
    hashes = hashes_of(sketch_of(Raster.of(pixels)))
    saved = np.frombuffer(
        bytes.fromhex(
            "c37cd172bb498753b2c47e2732e8a3e905bf13460f72b905c4d66ed287c43180"
            "47e06bebe492e64f067b010c831015c7401e6edcd43ecf687ce0485598f93507"
        ),
        np.uint8,
    )
    assert np.bitwise_count(hashes[0] ^ saved).sum() <= 30  # Rounding may move a few.


def test_copies_of_real_images_are_found(data):
    rng, images = np.random.default_rng(2), []
    for name in ("fmd", "scene15", "defungi", "coffee", "blood"):
        for file in rng.choice(sorted((data / name).glob("**/*.jpg")), 30, replace=False):
            with Image.open(file) as image:
                images += [np.asarray(image.convert("RGB"))] if min(image.size) > 100 else []
    copies = [copy_of(x, CHANGES[n % len(CHANGES)], rng) for n, x in enumerate(images)]
    originals, changed = np.split(audited(images + copies).groups, 2)
    assert np.mean(originals == changed) >= 0.95
    assert len(set(originals)) > 0.98 * len(images)
