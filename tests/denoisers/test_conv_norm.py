import numpy as np
import pytest

from pnpjax.denoisers import conv_norm, conv_norm_bound

pytestmark = pytest.mark.usefixtures("unoptimized")


def test_conv_norm_differs_from_reshaped_kernel_norm():
    kernel = np.full((3, 3, 1, 1), 1 / 3)
    assert conv_norm(kernel, (8, 8)) == pytest.approx(3)
    assert 3 - 1e-9 <= conv_norm_bound(kernel) < 3.01
