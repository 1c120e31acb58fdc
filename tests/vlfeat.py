"""VLFeat's C library through ctypes: an independent reference for tests and benchmarks."""

import ctypes
import ctypes.util
from ctypes import c_double, c_int, c_size_t, c_void_p
from functools import cache

import numpy as np

FLOAT, L2_DISTANCE = 1, 1
FISHER_IMPROVED = 3
VLAD_NORMALIZE_COMPONENTS, VLAD_SQUARE_ROOT, VLAD_UNNORMALIZED = 1, 2, 4


class _DenseSiftFilter(ctypes.Structure):
    """The head of VlDsiftFilter; its accessors are inline functions, which are not exported."""

    _fields_ = (
        ("geometry", c_int * 13),
        ("use_flat_window", c_int),
        ("window_size", c_double),
        ("n_frames", c_int),
        ("length", c_int),
        ("frames", ctypes.POINTER(c_double)),
        ("descriptors", ctypes.POINTER(ctypes.c_float)),
    )


def available():
    return ctypes.util.find_library("vl") is not None


@cache
def _library():
    library = ctypes.CDLL(ctypes.util.find_library("vl"))
    library.vl_dsift_new_basic.restype = ctypes.POINTER(_DenseSiftFilter)
    library.vl_kmeans_new.restype = c_void_p
    library.vl_set_num_threads(c_size_t(1))
    return library


def _singles(*arrays):
    return [np.ascontiguousarray(array, np.float32) for array in arrays]


def _pointer(array):
    return c_void_p(array.ctypes.data)


def dense_sift(grey, step=3, size=4, read=True):
    """Return the descriptors, their (x, y) and their frame norms; `read=False` only computes."""
    library, (grey,) = _library(), _singles(grey)
    handle = library.vl_dsift_new_basic(grey.shape[1], grey.shape[0], step, size)
    try:
        state = handle.contents
        state.use_flat_window = 1
        library.vl_dsift_process(handle, _pointer(grey))
        if not read:
            return None
        values = np.ctypeslib.as_array(state.descriptors, (state.n_frames, 128)).copy()
        frames = np.ctypeslib.as_array(state.frames, (state.n_frames, 4)).copy()
        return values, frames[:, :2], frames[:, 3]
    finally:
        library.vl_dsift_delete(handle)


def smooth(grey, sigma):
    (grey,) = _singles(grey)
    out, (height, width) = np.empty_like(grey), map(c_size_t, grey.shape)
    _library().vl_imsmooth_f(
        _pointer(out), width, _pointer(grey), width, height, width, c_double(sigma), c_double(sigma)
    )
    return out


def fisher(values, priors, means, variances, flags=FISHER_IMPROVED):
    values, priors, means, variances = _singles(values, priors, means, variances)
    out = np.empty(2 * means.size, np.float32)
    n_words, length = map(c_size_t, means.shape)
    mixture = (_pointer(means), length, n_words, _pointer(variances), _pointer(priors))
    _library().vl_fisher_encode(
        _pointer(out), FLOAT, *mixture, _pointer(values), c_size_t(len(values)), flags
    )
    return out


def nearest(values, centers):
    """Each descriptor's nearest word, by VLFeat's exact quantiser."""
    library, (values, centers) = _library(), _singles(values, centers)
    words = np.empty(len(values), np.uint32)
    n_words, length = map(c_size_t, centers.shape)
    kmeans = c_void_p(library.vl_kmeans_new(FLOAT, L2_DISTANCE))
    library.vl_kmeans_set_centers(kmeans, _pointer(centers), length, n_words)
    library.vl_kmeans_quantize(
        kmeans, _pointer(words), None, _pointer(values), c_size_t(len(values))
    )
    library.vl_kmeans_delete(kmeans)
    return words


def vlad(values, centers, flags=0):
    values, centers = _singles(values, centers)
    assignments = np.zeros((len(values), len(centers)), np.float32)
    assignments[np.arange(len(values)), nearest(values, centers)] = 1
    out = np.empty(centers.size, np.float32)
    n_words, length = map(c_size_t, centers.shape)
    data = (_pointer(values), c_size_t(len(values)), _pointer(assignments))
    _library().vl_vlad_encode(
        _pointer(out), FLOAT, _pointer(centers), length, n_words, *data, flags
    )
    return out
