import gc
import os
import shutil
import signal

import pytest
from hypothesis import settings
from typer.testing import CliRunner

import mahavec as mv
from mahavec.cli import app
from tests import synthetic, vlfeat
from tests.shared_data import DATA

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")
# A shell's background job ignores Ctrl-C, and the commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Each of these files takes a minute or more. They start first, so that all cores end together.
SLOWEST = (
    "test_manual.py",
    "test_contract.py",
    "test_tuned.py",
    "test_page_faults.py",
    "test_detector.py",
    "test_onnx.py",
)


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.name not in SLOWEST)
    gc.freeze()  # The libraries' many objects would be searched for garbage again and again.


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """In CI, a skip would hide a missing peer or data set."""
    report = yield
    may_skip = any(map(item.get_closest_marker, ("gpu", "desktop")))
    if report.skipped and os.environ.get("CI") and not may_skip:
        report.outcome, report.longrepr = "failed", f"skipped in CI: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"skipped in CI: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    """An empty cache for each test, and never the user's."""
    monkeypatch.setenv("MAHAVEC_CACHE", str(path := tmp_path_factory.mktemp("cache")))
    return path


@pytest.fixture
def shared_cache(cache, tmp_path_factory, monkeypatch):
    """One cache for all who ask, in which the network's features outlast a test."""
    base = tmp_path_factory.getbasetemp()
    run = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    monkeypatch.setenv("MAHAVEC_CACHE", str(run / "shared-cache"))


@pytest.fixture
def few_tokens(monkeypatch):
    synthetic.use_few_tokens(monkeypatch)


@pytest.fixture(scope="module")
def one_core():
    """For tests of what is computed. The other core runs other tests, and threads would queue."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("joblib.cpu_count", lambda **_: 1)
        yield


@pytest.fixture(scope="session")
def data():
    if not DATA.is_dir():
        pytest.skip(f"the public image sets are not in {DATA}; set MAHAVEC_DATA")
    return DATA


@pytest.fixture(scope="session")
def tiny_dinov2(tmp_path_factory):
    from tests.networks import write_tiny_dinov2

    return write_tiny_dinov2(tmp_path_factory.mktemp("dinov2"))


@pytest.fixture(scope="session")
def vl():
    if not vlfeat.available():
        pytest.skip("VLFeat is not installed (Debian: libvlfeat1)")
    return vlfeat


@pytest.fixture(scope="session")
def real_sets(data):
    """SIFT descriptors of one photograph from each class of FMD."""
    return list(mv.DenseSIFT(step=8).transform(mv.load_images(data / "fmd").images[::100]))


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    """Three class folders of generated textures. Tests must not change them."""
    return synthetic.write_folders(tmp_path_factory.mktemp("textures"))


@pytest.fixture(scope="session")
def new_folder(tmp_path_factory):
    """Other images of the same classes."""
    return synthetic.write_folders(tmp_path_factory.mktemp("new"), seed=1)


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    """Two processes on loopback."""
    from distributed import LocalCluster

    home = tmp_path_factory.mktemp("cluster")
    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        local_directory=str(home),
        env={"MAHAVEC_CACHE": str(home / "cache")},
        silence_logs=100,
    ) as running:
        yield running


@pytest.fixture
def client(cluster):
    from distributed import Client

    with Client(cluster.scheduler_address) as connected:
        connected.wait_for_workers(2)
        yield connected


@pytest.fixture
def only_on_workers(monkeypatch):
    """Call it, and this process can no longer open an image."""

    def forbid():
        for module in ("pixels", "slides", "decoding"):
            monkeypatch.setattr(f"mahavec.io.{module}.read_raster", None)

    return forbid


@pytest.fixture(scope="module")
def playwright():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as started:
        yield started


@pytest.fixture(scope="module")
def browser(playwright):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed (Debian: chromium)")
    return playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="session")
def run():
    """Run a command. Any exception that would show a traceback fails the test."""

    def invoke(*arguments, status=0):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return invoke


@pytest.fixture
def new_machine(tmp_path, monkeypatch):
    """It has a token and no weights. Give it the hub's address, or None for no network."""
    from huggingface_hub import constants

    def connect(address):
        monkeypatch.setenv("HF_TOKEN", "hf_secret")
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", address is None)
        monkeypatch.setattr(constants, "ENDPOINT", address := address or "http://127.0.0.1")
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)

    return connect
