import jax
import numpy as np
import pytest

import pnpjax as pj

pytestmark = pytest.mark.usefixtures("unoptimized")


@pytest.mark.parametrize("boundary", ["periodic", "unknown"])
def test_flop_count_is_independent_of_psf_size(boundary):
    def count_flops(side):
        def blur(psf):
            A = pj.operators.Blur(psf, (256, 256), boundary)
            return A(A.zeros() + psf[0, 0])

        return jax.jit(blur).lower(np.ones((side, side))).cost_analysis()["flops"]

    assert count_flops(31) < 1.5 * count_flops(5)
