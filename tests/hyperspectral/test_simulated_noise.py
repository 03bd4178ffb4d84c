import numpy as np
import pytest

from pnpjax.hyperspectral import add_noise

pytestmark = pytest.mark.usefixtures("unoptimized")


def test_simulated_noise_is_not_clipped():
    noisy = add_noise(np.tri(20)[..., None], 0.1)
    assert noisy.min() < -0.1 and noisy.max() > 1.1
