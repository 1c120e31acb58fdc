"""A GPU against one core, transfers included: python -m benchmarks.gpu [DEVICE]"""

import sys
from copy import copy

import mahavec as mv
from benchmarks.timing import Results, best_times
from tests.shared_data import DATA

N_IMAGES = 64


def main(device="cuda"):
    images = [mv.read_image(path) for path in mv.load_images(DATA / "fmd").images[::15][:N_IMAGES]]
    lazy = mv.DenseSIFT().transform(images)
    on_cpu = mv.FisherVector(random_state=0, device=device).fit(sets := list(lazy))
    on_gpu = copy(on_cpu)
    on_cpu.set_params(device="cpu", n_jobs=1)
    results = Results()
    for work, ours, theirs in (
        ("Fisher vector", sets, sets),
        ("SIFT and Fisher vector", mv.DenseSIFT(device=device).transform(images), lazy),
    ):
        times = best_times(
            3, lambda x=ours: on_gpu.transform(x), lambda x=theirs: on_cpu.transform(x)
        )
        results.faster(
            f"{work} on {device}", times[0] / N_IMAGES, "one core", times[1] / N_IMAGES, 20
        )
    sys.exit(bool(results.missed))


if __name__ == "__main__":
    main(*sys.argv[1:])
