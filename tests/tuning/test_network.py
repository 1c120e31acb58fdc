"""The network that is tuned, beside transformers and beside the graph that predicts."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mahavec as mv
from mahavec.features.backbones.adapters import Adapters
from mahavec.features.network_passes import backbone_of
from tests.networks import DINO, IMAGENET, torch, write_tiny_dinov2

IMAGES = [np.random.default_rng(0).random(shape, "f") for shape in ((42, 70, 3), (56, 28))]


@pytest.mark.parametrize("name", [DINO, "with registers"])
def test_merged_adapters_give_the_features_that_were_tuned_in_both_runtimes(name, tmp_path):
    from mahavec.tuning.network import TunableNetwork

    model = name if name == DINO else write_tiny_dinov2(tmp_path, n_registers=2)
    network = TunableNetwork(backbone_of(mv.DeepFeatures(model)), IMAGENET, torch.device("cpu"))
    rng = np.random.default_rng(0)
    learned = {k: (v + rng.normal(0, 0.02, v.shape)) for k, v in network.new_adapters(rng).items()}
    learned = {key: values.astype("f") for key, values in learned.items()}
    tensors = {key: torch.tensor(values) for key, values in learned.items()}
    with torch.no_grad():  # Images of two shapes pass together, so one is padded.
        tuned, frozen = (network.features(IMAGES, each).numpy() for each in (tensors, None))
    assert np.abs(tuned - frozen).max() > 0.05

    def features(pixels, **settings):
        token, patches = (
            mv.DeepFeatures(model, pooled=pooled, **settings).describe(pixels).values
            for pooled in (True, False)
        )
        return np.concatenate([token[0], patches.mean(axis=0)])

    adapters = Adapters(network.factors(learned))
    for device in ("cpu", "cpu:0"):  # The second is transformers.
        found = [features(pixels, adapters=adapters, device=device) for pixels in IMAGES]
        assert_allclose(found, tuned, atol=2e-3)
    assert_allclose(list(map(features, IMAGES)), frozen, atol=2e-3)


@pytest.mark.parametrize("pose", range(8))
def test_a_pose_and_a_crop_keep_each_descriptor_in_its_place(pose, tiny_dinov2):
    pixels = np.zeros((84, 140), "f")
    pixels[21:35, 77:91] = np.random.default_rng(0).random((14, 14))
    found = mv.DeepFeatures(tiny_dinov2, 0, crop=0.5, poses=[pose]).describe(pixels)
    assert (found.xy.min(axis=0).tolist(), len(found)) == ([41.5, 27.5], 15)
    strangest = np.linalg.norm(found.values - np.median(found.values, axis=0), axis=1).argmax()
    assert found.xy[strangest].tolist() == [83.5, 27.5]


def test_poses_are_the_mirrored_and_turned_images(tiny_dinov2):
    pixels = IMAGES[0]
    found = mv.DeepFeatures(tiny_dinov2, pooled=True, poses=[1, 2, 5]).describe(pixels).values
    others = [pixels[:, ::-1], pixels[::-1], np.rot90(pixels)]
    plain = mv.DeepFeatures(tiny_dinov2, pooled=True)
    assert_allclose(found, [plain.describe(each.copy()).values[0] for each in others], atol=1e-5)
