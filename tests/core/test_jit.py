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


def copy_of_the_package(tmp_path):
    source, compiled = Path(mahavec.__file__).parent, shutil.ignore_patterns("__pycache__")
    return shutil.copytree(source, tmp_path / "site" / "mahavec", ignore=compiled)


def cache_hits_of_two_runs(tmp_path, home):
    package = copy_of_the_package(tmp_path)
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


def test_kernels_work_on_a_full_disk(tmp_path):
    full = "import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (9, 9))"
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    output = subprocess.check_output([sys.executable, "-Bc", full + SCRIPT], env=environment)
    assert output.split()[-1] == b"0"


def test_a_change_to_a_helper_in_another_file_takes_effect(tmp_path):
    core = copy_of_the_package(tmp_path) / "core"
    (core / "outer.py").write_text(
        "from mahavec.core.inner import helper\nfrom mahavec.core.jit import kernel\n"
        "@kernel\ndef answer():\n    return helper()\n"
    )
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    environment.pop("NUMBA_CACHE_DIR", None)
    for value in (1, 22):
        (core / "inner.py").write_text(
            f"from mahavec.core.jit import inlined\n@inlined\ndef helper():\n    return {value}\n"
        )
        script = "from mahavec.core.outer import answer; print(answer())"
        assert (
            int(subprocess.check_output([sys.executable, "-c", script], env=environment)) == value
        )
        assert len(list(core.glob("__pycache__/*.nbi"))) == 1
