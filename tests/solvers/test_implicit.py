import jax
import jax.numpy as jnp
import numpy as np
import pytest

import pnpjax as pj

pytestmark = pytest.mark.usefixtures("unoptimized")
RNG = np.random.default_rng(0)
Y, TARGET = RNG.random((2, 7, 6))
PSF = np.array([[0, 1, 0], [1, 9, 2], [0, 1, 1]]) / 15


def compute_deblurring_loss(
    arguments, solver, parameter_name, gradient, steps=150, boundary="periodic"
):
    lam, rate, psf, y, strength = arguments
    data = pj.LeastSquares(pj.operators.Blur(psf, Y.shape, boundary), y)

    def denoise(x, sigma):
        return x - strength * sigma * jnp.tanh(x - jnp.roll(x, 1, 0) / 2)

    sol = solver(data, denoise, lam=lam, steps=steps, gradient=gradient, **{parameter_name: rate})
    return jnp.sum((data.operator.crop(sol.x) - TARGET) ** 2)


ARGUMENTS = (0.2, 0.8, PSF, Y, 0.7)
GRADIENT = jax.jit(jax.grad(compute_deblurring_loss), static_argnums=range(1, 6))


@pytest.mark.parametrize(
    ("solver", "parameter_name", "boundary"),
    [
        pytest.param(pj.admm, "rho", "periodic", marks=pytest.mark.quick),
        (pj.drs, "rho", "unknown"),
        (pj.hqs, "rho", "periodic"),
        (pj.ista, "step", "periodic"),
    ],
)
@pytest.mark.slow
def test_implicit_gradients_equal_a_long_unroll(solver, parameter_name, boundary, x64):
    implicit, unrolled = (
        GRADIENT(ARGUMENTS, solver, parameter_name, mode, 150, boundary)
        for mode in ("implicit", "unrolled")
    )
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, 1e-4, 1e-6), implicit, unrolled)


def test_memory_does_not_grow_with_the_steps(x64):
    def measure_temporary_bytes(steps):
        compiled = GRADIENT.lower(
            ARGUMENTS, pj.admm, "rho", "implicit", steps, "periodic"
        ).compile()
        return compiled.memory_analysis().temp_size_in_bytes

    assert (
        measure_temporary_bytes(5000) - measure_temporary_bytes(50) < 5000 * 40
    )  # 4 scalars; a state has 126


def test_an_unconverged_solve_has_a_value_but_no_implicit_gradient(x64):
    assert np.isfinite(compute_deblurring_loss(ARGUMENTS, pj.admm, "rho", "implicit", 3))
    with pytest.raises(RuntimeError, match="needs a converged solve"):
        jax.block_until_ready(GRADIENT(ARGUMENTS, pj.admm, "rho", "implicit", 3, "periodic"))


def test_the_history_has_no_implicit_derivative(x64):
    def compute_last_metric(lam):
        data = pj.LeastSquares(pj.operators.Identity(Y.shape), Y)
        options = {"steps": 9, "gradient": "implicit", "metric": jnp.sum}
        return pj.ista(data, pj.priors.L1(), lam=lam, **options).history["metric"][-1]

    assert np.isnan(jax.grad(compute_last_metric)(0.1))


def compute_lasso_sum(lam, rho=1.0, **options):
    data = pj.LeastSquares(pj.operators.Identity(Y.shape), Y + 1)
    return pj.admm(data, pj.priors.L1(), lam=lam, rho=rho, gradient="implicit", **options).x.sum()


def test_implicit_gradient_rejects_short_steps_in_one_line():
    with pytest.raises(RuntimeError, match="needs a converged solve") as error:
        jax.grad(compute_lasso_sum)(0.1, 1e4, steps=40)
    assert "\n" not in str(error.value)


def test_backward_pass_has_its_own_step_limit():
    options = {"rho": 3.0, "steps": 60, "backward_steps": 3, "backward_tol": 1e-4}
    with pytest.raises(RuntimeError, match="increase backward_steps") as error:
        jax.block_until_ready(jax.grad(compute_lasso_sum)(0.1, **options))
    assert "increase backward_steps" in str(error.value).strip().splitlines()[-1]
    accelerated = jax.grad(compute_lasso_sum)(0.1, **options | {"backward_steps": 8, "anderson": 3})
    assert accelerated == pytest.approx(-Y.size, rel=1e-3)


def test_truncated_gradient_ignores_diverged_sample():
    def compute_loss(gain, step):
        data = pj.LeastSquares(pj.operators.Identity((2,)), np.ones(2))
        options = {"steps": 60, "gradient": "implicit", "unconverged": "truncate"}
        return pj.ista(data, lambda x, _: gain * x, lam=1.0, step=step, **options).x.sum()

    steps = jnp.array([0.5, 8.0, 1e4])
    gradients = jax.grad(lambda gains: jax.vmap(compute_loss)(gains, steps).sum())(jnp.full(3, 0.5))
    np.testing.assert_allclose(gradients, [2 * 0.5 / 0.75**2, 0, 0], rtol=1e-4)
