"""An image's sketch: the detail that survives compression, resizing and a change of brightness."""

import hashlib
from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy import fft, ndimage

from mahavec.core.arrays import Array, Float32Array
from mahavec.io.pixels import resize, to_grey
from mahavec.io.raster import ImageSource

# Saved models hold hashes of sketches, so none of these numbers may change.
SIDE = 64
_COARSE, _NEIGHBOURHOOD = 2.0, 3.0  # Widths of Gaussians, in cells of the sketch.
_FAINT = 0.01  # Detail under this share of the image's range is not amplified.
_UNIT = 32  # A sketch is stored in 8 bits, and this is its usual contrast.
HASH_BYTES = 64
_COSINES = 32
_MOST_BITS_APART = 110  # Sketches that share nine signs in ten differ in about so many of the 512.
_MOST_OF_THE_FIRST_BITS = 44


def sketch_of(source: ImageSource, channels: Sequence[int] | None = None) -> Array:
    """A small grey square, less its coarse shapes, with the same contrast everywhere.

    A faint grain then counts as much as a sharp outline, which other images may share.
    """
    strips = (to_grey(strip.pixels(channels=channels)) for strip in source.overview.strips())
    rows = [resize(strip, len(strip), SIDE) for strip in strips]
    grey = resize(np.concatenate(rows), SIDE, SIDE).astype(np.float64)
    if (span := np.ptp(grey)) <= 1e-6 * np.abs(grey).max():
        return np.zeros((SIDE, SIDE), np.int8)
    detail = (grey - ndimage.gaussian_filter(grey, _COARSE)) / span
    contrast = np.sqrt(ndimage.gaussian_filter(detail**2, _NEIGHBOURHOOD) + _FAINT**2)
    return np.asarray(np.clip(np.round(_UNIT * detail / contrast), -127, 127), np.int8)


def poses(sketches: Array) -> Array:
    """The eight ways to mirror and turn them, along a new first axis. The first changes nothing."""
    sides = (sketches, sketches.swapaxes(-1, -2))
    return np.stack([each[..., ::y, ::x] for each in sides for y in (1, -1) for x in (1, -1)])


def unit_rows(sketches: Array) -> Float32Array:
    """Each as a vector of length 1, so that products are correlations. A blank one stays 0."""
    rows = sketches.reshape(*sketches.shape[:-2], -1).astype(np.float32)
    lengths = np.sqrt(np.einsum("...i,...i->...", rows, rows))[..., None]
    return np.asarray(rows / np.maximum(lengths, 1e-6))


def cosine_signs(sketches: Array) -> Array:
    """The signs of their cosine transforms, as rows.

    Two images of a regular pattern, such as a weave, may correlate by chance through a few strong
    cosines. Here the weak ones count as much.
    """
    cosines = fft.dctn(sketches.astype(np.float32), axes=(1, 2))[:, :_COSINES, :_COSINES]
    return np.asarray(np.sign(cosines).reshape(len(sketches), -1))


def hashes_of(sketch: Array) -> Array:
    """For each pose, its side of some random planes. Sketches that are alike share most bits."""
    return np.packbits(cosine_signs(poses(sketch)) @ _planes() > 0, axis=1)


def resembles(hashes: Array, remembered: Array) -> bool:
    """Whether an image, by its hash in any pose, is a near copy of any that are remembered."""
    own, theirs = hashes.view(np.uint64), remembered.view(np.uint64)
    # The first 128 bits rule out nearly all the others.
    first, second = (np.bitwise_count(own[:, word, None] ^ theirs[:, word]) for word in (0, 1))
    pose, other = np.nonzero(first + second <= _MOST_OF_THE_FIRST_BITS)
    return bool((np.bitwise_count(own[pose] ^ theirs[other]).sum(axis=1) <= _MOST_BITS_APART).any())


@cache
def _planes() -> Float32Array:
    """The signs come from a digest, which no library's next version can change."""
    digest = hashlib.shake_128(b"mahavec").digest(_COSINES**2 * HASH_BYTES)
    bits = np.unpackbits(np.frombuffer(digest, np.uint8)).reshape(-1, 8 * HASH_BYTES)
    return np.asarray(2.0 * bits - 1, np.float32)
