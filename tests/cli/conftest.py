import pytest
from typer.testing import CliRunner

from mahavec.cli import app


@pytest.fixture(scope="session")
def run():
    """Run a command. Any exception that would show a traceback fails the test."""

    def invoke(*arguments, status=0):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return invoke


@pytest.fixture(scope="session")
def model(run, folder, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.safetensors"
    run("train", folder, "-o", path, "--method", "lmahafv", "--words", 6)
    return path
