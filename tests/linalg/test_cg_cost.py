import jax
import jax.numpy as jnp
import pytest

from pnpjax.linalg.cg import cg

pytestmark = pytest.mark.usefixtures("unoptimized")


def test_cg_takes_no_step_for_zero_right_hand_side():
    def count_products(b):
        calls = []

        def matvec(x):
            jax.debug.callback(lambda: calls.append(1))
            return jnp.arange(1.0, 4) * x

        cg(matvec, b).block_until_ready()
        jax.effects_barrier()
        return len(calls)

    assert count_products(jnp.zeros(3)) == count_products(jnp.ones(3)) - 3
