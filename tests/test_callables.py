import dataclasses
import functools

import jax
import numpy as np
import pytest

import pnpjax as pj
from pnpjax._callables import as_pytree

call_compiled = jax.jit(lambda function, x: function(x, 0.0))


class Scaler:
    def __init__(self):
        self.gain, self.options, self.parent = 1.0, {"offsets": np.zeros(2)}, self

    def __call__(self, x, sigma):
        return self.gain * x + self.options["offsets"] if self.gain > 0 else x


@dataclasses.dataclass(slots=True)
class SlottedScaler:
    gain: float = 1.0

    def __call__(self, x, sigma):
        return self.gain * x


@pytest.mark.parametrize("wrap", [lambda f: f, lambda f: f.__call__, functools.partial])
@pytest.mark.parametrize("scaler_type", [Scaler, SlottedScaler])
def test_changed_attribute_is_traced_again(scaler_type, wrap):
    scaler = scaler_type()
    function = as_pytree(wrap(scaler))
    assert call_compiled(function, np.ones(2)).tolist() == [1, 1]
    scaler.gain = 3.0
    assert call_compiled(function, np.ones(2)).tolist() == [3, 3]


def test_only_mutation_changes_tree_structure():
    scaler = Scaler()
    structure = jax.tree.structure(as_pytree(scaler))
    assert jax.tree.structure(as_pytree(scaler)) == structure
    scaler.options["offsets"][0] = 1
    assert jax.tree.structure(as_pytree(scaler)) != structure


def test_solver_uses_current_attribute_of_denoiser():
    data, scaler = pj.LeastSquares(pj.operators.Identity((2,)), np.ones(2)), Scaler()
    for scaler.gain in (0.5, 0.25):
        assert pj.ista(data, scaler, lam=1.0, steps=1).x.tolist() == [scaler.gain] * 2


def solve_with_inline_metric(truth, scale):
    data = pj.LeastSquares(pj.operators.Identity((3,)), np.float32([3, 2, 1]))
    return pj.admm(
        data, pj.priors.L1(), lam=0.5, rho=1.0, steps=2, metric=lambda x: scale * (x - truth).sum()
    )


def test_inline_metric_compiles_once_and_sees_new_values(count_compilations):
    solve_with_inline_metric(np.float32([1, 1, 1]), 1.0)
    with count_compilations() as names:
        same = solve_with_inline_metric(np.float32([1, 1, 1]), 1.0)
        moved = solve_with_inline_metric(np.float32([2, 2, 2]), 1.0)
    assert names == []
    scaled = solve_with_inline_metric(np.float32([2, 2, 2]), 3.0)
    total = np.sum(np.asarray(same.x))
    values = [np.asarray(s.history["metric"])[-1] for s in (same, moved, scaled)]
    np.testing.assert_allclose(values, [total - 3, total - 6, 3 * (total - 6)], rtol=1e-5)


def test_inline_metric_calls_its_own_callback():
    def record_calls(log):
        data = pj.LeastSquares(pj.operators.Identity((2,)), np.ones(2))

        def metric(x):
            jax.debug.callback(log.append, x)
            return x.sum()

        jax.block_until_ready(pj.ista(data, pj.priors.L1(), lam=0.1, steps=2, metric=metric))
        jax.effects_barrier()
        return log

    assert [len(record_calls([])) for _ in range(2)] == [2, 2]
