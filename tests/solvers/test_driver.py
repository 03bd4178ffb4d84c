import jax
import jax.numpy as jnp
import numpy as np
import pytest

import pnpjax as pj
from pnpjax.solvers.driver import Estimate

pytestmark = pytest.mark.usefixtures("unoptimized")

DATA = pj.LeastSquares(pj.operators.Mask(np.linspace(0.5, 1, 4)), np.float32([3, -1, 2, 0.1]))


class Accumulator(pj.solvers.Solver):
    def step(self, state, increment):
        return Estimate(state.x + increment), {"residual": jnp.ones(())}


@pytest.mark.parametrize("steps", [2, 3])
def test_parameter_map_is_not_a_schedule(steps):
    increment, start = np.arange(12.0).reshape(3, 4), Estimate(jnp.zeros((3, 4)))
    solution = pj.solvers.iterate(Accumulator(), start, {"increment": increment}, steps=steps)
    np.testing.assert_array_equal(solution.x, steps * increment)


def test_list_of_rows_is_a_schedule():
    rows, start = list(np.arange(12.0).reshape(3, 4)), Estimate(jnp.zeros((3, 4)))
    solution = pj.solvers.iterate(Accumulator(), start, {"increment": rows}, steps=3)
    np.testing.assert_array_equal(solution.x, np.tile(sum(rows), (3, 1)))


@pytest.mark.parametrize("tol", [None, 1e-9])
def test_progress_is_reported_once_per_step_under_grad(tol):
    reported = []

    def compute_loss(lam):
        options = {"steps": 4, "tol": tol, "progress": lambda done, _: reported.append(done)}
        return pj.admm(DATA, pj.priors.L1(), lam=lam, rho=0.5, **options).x.std()

    jax.block_until_ready(jax.grad(compute_loss)(0.1))
    jax.effects_barrier()
    assert reported == [1, 2, 3, 4]


def test_repr_starts_with_status_and_step_count():
    def solve(lam):
        return pj.ista(DATA, pj.priors.L1(), lam=lam, steps=3)

    assert repr(solve(0.1)).startswith("Solution(status=STEP_LIMIT, steps=3, x=f32[4]")
    assert "steps=[3 3]" in repr(jax.vmap(solve)(jnp.array([0.1, 0.2])))
    assert "status=" in repr(jax.eval_shape(solve, 0.1))


@pytest.mark.parametrize("name", ["admm", "drs", "ista", "fista"])
def test_history_holds_objective_of_regularizer(name):
    options = {"lam": 0.1, "steps": 3} | ({"rho": 0.5} if name in ("admm", "drs") else {})
    solution = getattr(pj, name)(DATA, pj.priors.L1(), **options)
    x = np.asarray(solution.x)
    expected = np.sum((np.linspace(0.5, 1, 4) * x - DATA.y) ** 2) / 2 + 0.1 * np.abs(x).sum()
    assert solution.history["objective"][-1] == pytest.approx(float(expected), rel=1e-5)


def test_history_omits_objective_if_undefined_or_disabled():
    assert "objective" not in pj.ista(DATA, lambda x, sigma: x / 2, lam=0.1, steps=2).history
    assert (
        "objective" not in pj.ista(DATA, pj.priors.L1(), lam=0.1, steps=2, objective=False).history
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"anderson": True}, "memory size"),
        ({"anderson": 3, "lam": [0.1, 0.2]}, "schedule for lam"),
        ({"backward_steps": 5}, 'need gradient="implicit"'),
        ({"gradient": "implicit", "backward_steps": 0}, "backward_steps must be a positive"),
        ({"gradient": "implicit", "unconverged": "ignore"}, "unknown unconverged"),
    ],
)
def test_invalid_options_are_rejected(options, message):
    with pytest.raises(pj.InputError, match=message):
        pj.ista(DATA, pj.priors.L1(), **{"lam": 0.1, "steps": 2, **options})
