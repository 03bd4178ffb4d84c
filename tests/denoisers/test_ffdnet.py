import numpy as np
import pytest

import pnpjax as pj
from pnpjax.denoisers import FFDNet

pytestmark = pytest.mark.usefixtures("unoptimized")


def make_network(rng, channels):
    return FFDNet.from_layers([rng.standard_normal((3, 3, 4 * channels + 1, 4 * channels))])


@pytest.mark.parametrize("channels", [1, 3])
def test_piecewise_constant_noise_map_matches_scalar_levels(channels, rng):
    network, x = make_network(rng, channels), rng.random((5, 13, 3))
    result = network(x, np.broadcast_to(np.where(np.arange(13) < 6, 0.1, 0.3), (5, 13)))
    np.testing.assert_allclose(result[:, :4], network(x, 0.1)[:, :4], atol=1e-5)
    np.testing.assert_allclose(result[:, 8:], network(x, 0.3)[:, 8:], atol=1e-5)


def test_noise_map_shape_mismatch_raises(rng):
    with pytest.raises(pj.InputError, match=r"map of shape \(5, 13\), got shape \(13, 5\)"):
        make_network(rng, 1)(np.ones((5, 13)), np.ones((13, 5)))
    with pytest.raises(pj.InputError, match=r"sigma must be one number.*noise-level map"):
        pj.load_denoiser("bm3d")(np.ones((5, 13)), np.ones((5, 13)))
