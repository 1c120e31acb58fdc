"""From JPEG files to predictions, and start-up: python -m benchmarks.whole_job

On all cores, and on one draw of FMD with 30 training and 10 test images a class.
"""

import subprocess
import sys
import tempfile
import warnings
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
from PIL import Image
from skimage.feature import fisher_vector
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

import mahavec as mv
from benchmarks.timing import Results, best_times
from mahavec.core.fitting import VARIANCE_FLOOR
from tests import vlfeat
from tests.shared_data import DATA

IMPORTS = "import numba, numpy, PIL.Image, rich, safetensors, scipy.ndimage, sklearn.svm, typer"


def on_all_cores(function, items):
    with threadpool_limits(1), ThreadPoolExecutor(joblib.cpu_count()) as pool:
        return list(pool.map(function, items))


def peers(training, labels, test):
    """At their best: float32, every core, and each image's descriptors kept in memory."""

    def sift(path):
        with Image.open(path) as image:
            return vlfeat.dense_sift(np.asarray(image.convert("L"), np.float32) / 255)[0]

    def encode(values):
        return fisher_vector(values, mixture, improved=True).astype(np.float32)

    sets, rng = on_all_cores(sift, training), np.random.default_rng(0)
    sample = np.vstack([rng.choice(each, 200_000 // len(sets), replace=False) for each in sets])
    floor = float(VARIANCE_FLOOR * sample.var(axis=0).max())
    mixture = GaussianMixture(
        256, covariance_type="diag", max_iter=30, reg_covar=floor, random_state=0
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        mixture.fit(sample)
    vectors = np.array(on_all_cores(encode, sets))
    svm = OneVsRestClassifier(SVC(C=10, kernel="precomputed")).fit(vectors @ vectors.T, labels)
    return svm.predict(np.array(on_all_cores(lambda path: encode(sift(path)), test)) @ vectors.T)


def ours(training, labels, test):
    model = mv.ImageClassifier("EucFV", calibrate=False, random_state=0)
    return model.fit(training, labels).predict(test)


def whole_job(results, data):
    training, test = (np.flatnonzero(np.isin(np.arange(1000) % 10, n)) for n in ((0, 3, 6), (9,)))
    job, accuracies = (data.images[training], data.labels[training], data.images[test]), []

    def scored(pipeline):
        return lambda: accuracies.append(np.mean(pipeline(*job) == data.labels[test]))

    ours(*(part[::30] for part in job))  # Loads the kernels.
    mine, theirs = best_times(1, scored(ours), scored(peers))
    results.faster("EucFV on FMD, files to predictions", mine, "the peers together", theirs, 6)
    results.row("its accuracy", f"{accuracies[0]:.0%}", "", f"{accuracies[1]:.0%}", "", "", True)


def start_up(results, data):
    def command(*arguments):
        return lambda: subprocess.run([sys.executable, *arguments], check=True, capture_output=True)

    with tempfile.TemporaryDirectory() as folder:
        model = mv.ImageClassifier("fast", calibrate=False, random_state=0)
        mv.save(model.fit(data.images[::10], data.labels[::10]), path := f"{folder}/model")
        predict = command("-m", "mahavec", "predict", path, data.images[5])
        mine, theirs = best_times(7, predict, command("-c", IMPORTS))
    figures = (
        f"{mine:.2f} s",
        "importing its libraries",
        f"{theirs:.2f} s",
        f"{mine - theirs:+.2f} s",
    )
    results.row("`mahavec predict`, one image", *figures, "≤ 0.3 s", mine - theirs <= 0.3)


if __name__ == "__main__":
    table, fmd = Results(), mv.load_images(DATA / "fmd")
    start_up(table, fmd)
    whole_job(table, fmd)
    sys.exit(bool(table.missed))
