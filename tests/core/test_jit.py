"""Kernels are cached, wherever that is possible."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import mahavec

SCRIPT = """
import numpy as np
from mahavec.core import normalization as module
cells = np.array([[9, -16]], np.float32)
module.normalize_cells(cells, 0.5, True)
assert np.allclose(cells, [[0.6, -0.8]])
print(module.__file__, sum(module._root_and_measure.stats.cache_hits.values()))
"""


def cache_hits_of_two_runs(tmp_path, home):
    package = tmp_path / "site" / "mahavec"
    shutil.copytree(
        Path(mahavec.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__")
    )
    # A file in the folder's place stops even root, whom permissions do not.
    (package / "core" / "__pycache__").touch()
    environment = os.environ | {"HOME": str(home), "PYTHONPATH": str(package.parent)}
    for name in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME"):
        environment.pop(name, None)
    hits = []
    for _ in range(2):
        output = subprocess.check_output([sys.executable, "-c", SCRIPT], env=environment, text=True)
        assert output.startswith(str(package))
        hits.append(int(output.split()[-1]))
    return hits


def test_a_read_only_package_caches_in_the_users_folder(tmp_path):
    assert cache_hits_of_two_runs(tmp_path, home=tmp_path) == [0, 1]


def test_kernels_work_where_nothing_can_be_written(tmp_path):
    (tmp_path / "file").touch()
    assert cache_hits_of_two_runs(tmp_path, home=tmp_path / "file") == [0, 0]
