import pytest


def trained_on(images, run, folder):
    run("train", images, "-o", folder / "model.safetensors", "--method", "lmahafv", "--words", 6)
    return folder / "model.safetensors"


@pytest.fixture(scope="session")
def model(run, folder, tmp_path_factory):
    return trained_on(folder, run, tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="session")
def other_model(run, new_folder, tmp_path_factory):
    """It has not seen `folder`, and so can be scored on it."""
    return trained_on(new_folder, run, tmp_path_factory.mktemp("model"))
