import functools

import chex
import jax
import jax.numpy as jnp
import literal_tlra as literal
import numpy as np
import pytest

from pnpjax.errors import InputError
from pnpjax.linalg import tensor
from pnpjax.linalg.spectral import singular_values, spectral_function
from pnpjax.prox.singular import svt, tensor_svt

pytestmark = pytest.mark.usefixtures("unoptimized")

SCALES = np.array([1e-6, 1e-3, 1.0, 1e3, 1e6])


def build_block_circulant(a):
    depth = a.shape[2]
    return np.block([[a[..., (i - j) % depth] for j in range(depth)] for i in range(depth)])


def sample_normal(rng, shape, dtype):
    values = rng.normal(size=shape) + 1j * rng.normal(size=shape)
    return (values if np.dtype(dtype).kind == "c" else values.real).astype(dtype)


def build_degenerate_matrices(rng, shape, dtype):
    """The identity, zeros, rank one, repeated values (plain and rotated) and a generic matrix."""
    left, right = (np.linalg.qr(sample_normal(rng, (n, n), dtype))[0] for n in shape)
    repeated = np.zeros(shape)
    np.fill_diagonal(repeated, [1, 1, 2, 3])
    cases = [np.eye(*shape), np.zeros(shape), np.ones(shape), repeated, left @ repeated @ right]
    return np.array([*cases, sample_normal(rng, shape, dtype)], dtype)


def check_derivatives(function, reference, cases, rng, tolerance):
    """Both modes of differentiation against central differences of the float64 reference."""
    x = np.array([scale * case for scale in SCALES for case in cases], cases.dtype)
    scales = np.repeat(SCALES, len(cases))
    t = (0.5 * scales).astype(x.real.dtype)
    dx, cotangent = sample_normal(rng, (2, *x.shape), x.dtype)
    dt = rng.normal(size=t.shape).astype(t.dtype)

    @jax.jit
    def differentiate(x, t):
        batched = jax.vmap(function)
        return jax.jvp(batched, (x, t), (dx, dt))[1], jax.vjp(batched, x, t)[1](cotangent)

    forward, (back_x, back_t) = jax.tree.map(np.asarray, differentiate(x, t))
    for i, h in enumerate(1e-6 * scales):
        ahead, behind = (reference(x[i] + e * dx[i], t[i] + e * dt[i]) for e in (h, -h))
        expected = (ahead - behind) / (2 * h)
        np.testing.assert_allclose(forward[i], expected, atol=tolerance)
        backward = np.sum(back_x[i] * dx[i]).real + back_t[i] * dt[i]
        assert backward == pytest.approx(np.sum(cotangent[i] * expected).real, abs=10 * tolerance)


@pytest.mark.parametrize(
    ("shape", "dtype", "gram"),
    [
        pytest.param((4, 4), "float32", False, marks=pytest.mark.quick),
        ((4, 7), "float32", True),
        ((6, 4), "complex64", True),
        ((4, 4), "float64", True),
        ((4, 5), "complex64", "twice"),
        ((6, 4), "complex128", False),
    ],
)
def test_svt_derivative_at_ties_and_zeros(rng, x64, shape, dtype, gram):
    cases = build_degenerate_matrices(rng, shape, dtype)
    tolerance = 1e-4 if np.finfo(dtype).bits == 32 else 1e-7
    check_derivatives(lambda m, t: svt(m, t, gram=gram), literal.svt, cases, rng, tolerance)


@pytest.mark.parametrize(("depth", "dtype"), [(4, "float32"), (3, "float64")])
def test_tensor_svt_derivative_at_ties_and_zeros(rng, x64, depth, dtype):
    matrices = build_degenerate_matrices(rng, (4, 5), dtype)[..., None]
    tubes = [np.eye(depth)[0], np.ones(depth), rng.normal(size=depth)]
    cases = np.concatenate([matrices * tube for tube in tubes]).astype(dtype)
    tolerance = 1e-4 if dtype == "float32" else 1e-6
    check_derivatives(tensor_svt, literal.tensor_svt, cases, rng, tolerance)


@pytest.mark.parametrize(
    "options", [{"pivot": 2, "weights": 0.7}, {"weights": np.array([0.2, 0.4, 1.5, 1.5])}]
)
def test_weighted_derivative(rng, x64, options):
    # A tie at the pivot, or between unequal weights, is a true kink: the identity is left out.
    cases = build_degenerate_matrices(rng, (4, 5), "complex128")[[1, 3, 4, 5]]
    check_derivatives(
        lambda m, t: svt(m, t, **options),
        lambda m, t: literal.svt(m, t, **options),
        cases,
        rng,
        1e-6,
    )


@pytest.mark.parametrize(
    ("function", "shape", "dtype"),
    [
        (lambda m, t: svt(m, t), (4, 5), "complex128"),
        (lambda m, t: spectral_function(lambda s, _, t: t * s**5, m, t).matrix, (4, 4), "float64"),
    ],
)
def test_second_derivative_at_ties_and_zeros(function, shape, dtype, rng, x64):
    m = build_degenerate_matrices(rng, shape, dtype)
    dm, weights = sample_normal(rng, (2, *m.shape), dtype)

    def compute_loss(m, t):
        x = function(m, t)
        return jnp.sum(weights * x + x**2).real

    gradient = jax.grad(compute_loss, (0, 1))
    evaluate = jax.jit(lambda m, t: jax.jvp(gradient, (m, t), (dm, 0.7)))
    ahead, behind = (evaluate(m + h * dm, 0.5 + h * 0.7)[0] for h in (1e-5, -1e-5))
    expected = jax.tree.map(lambda a, b: (a - b) / 2e-5, ahead, behind)
    chex.assert_trees_all_close(evaluate(m, 0.5)[1], expected, rtol=1e-4, atol=1e-3)


def test_second_gram_step_resolves_small_singular_values(rng):
    left, right = (np.linalg.qr(rng.normal(size=(n, 30)))[0] for n in (400, 30))
    m = np.float32(left * np.logspace(0, -5, 30) @ right)
    expected = literal.svt(np.float64(m), 5e-5)
    once, twice = (np.linalg.norm(svt(m, 5e-5, gram=g) - expected) for g in (True, "twice"))
    assert twice < 3e-6 < once


def test_slope_parameter_derivative(rng, x64):
    def apply_svt(svt, m, t):
        return svt(m, 0.3, slope=jax.tree_util.Partial(lambda t, s: t * t / (s + t), t))

    cases = sample_normal(rng, (1, 4, 5), "float64")
    ours, reference = (functools.partial(apply_svt, each) for each in (svt, literal.svt))
    check_derivatives(ours, reference, cases, rng, 1e-6)


def test_gradients_stay_finite_at_kinks(rng):
    cases = build_degenerate_matrices(rng, (4, 4), "float32")

    def compute_total(m, t):
        return svt(m, t, pivot=2).sum() + singular_values(m).sum()

    chex.assert_tree_all_finite(jax.jit(jax.grad(compute_total, (0, 1)))(cases, 1.0))


def test_zero_threshold_has_identity_derivative(rng):
    cases = build_degenerate_matrices(rng, (4, 4), "float32")
    direction = sample_normal(rng, cases.shape, "float32")
    result = jax.jit(lambda m: jax.jvp(lambda m: svt(m, 0.0), (m,), (direction,)))(cases)
    chex.assert_trees_all_close(result, (cases, direction), atol=1e-5)


@pytest.mark.parametrize("gram", [False, True])
def test_one_threshold_per_matrix_at_any_scale(rng, gram):
    scales = np.array([1e-25, 1.0, 1e25], "float32")[:, None, None]
    m, t = sample_normal(rng, (3, 9, 81), "float32"), np.array([7, 8, 9], "float32")
    result = svt(m * scales, t * scales.ravel(), gram=gram)
    np.testing.assert_allclose(result / scales, literal.svt(m, t[:, None]), atol=1e-5)


def test_custom_rule_derivative(rng, x64):
    def compute_cube(m):
        return spectral_function(lambda s, _: s**3, m).matrix

    m, direction = build_degenerate_matrices(rng, (4, 6), "float64"), rng.normal(size=(6, 4, 6))
    expected = jax.jvp(lambda m: m @ m.mT @ m, (jnp.asarray(m),), (direction,))
    chex.assert_trees_all_close(
        jax.jit(lambda m: jax.jvp(compute_cube, (m,), (direction,)))(m), expected, atol=1e-9
    )


def test_tensor_svt_minimizes_objective(rng, x64):
    x, weights = rng.normal(size=(4, 3, 4)), np.array([0.5, 1.0, 2.0])
    best = tensor_svt(x, 1.5, weights=weights)

    def compute_objective(z):
        return 1.5 * tensor.tensor_nuclear_norm(z, weights=weights) + jnp.sum((z - x) ** 2) / 2

    nearby = best + 1e-3 * rng.normal(size=(200, *x.shape))
    values = jax.jit(jax.vmap(compute_objective))(np.array([best, *nearby]))
    assert np.argmin(values) == 0


@pytest.mark.parametrize("depth", [1, pytest.param(4, marks=pytest.mark.quick), 5])
def test_algebra_matches_block_circulant_matrices(rng, x64, depth):
    a, b, square = (rng.normal(size=(*shape, depth)) for shape in [(4, 3), (3, 5), (3, 3)])

    @jax.jit
    def compute():
        tensors = tensor.t_product(a, b), tensor.t_transpose(a), tensor.t_inverse(square)
        return tensor.tensor_nuclear_norm(a), (*tensors, *tensor.t_svd(a))

    nuclear_norm, tensors = compute()
    product, transpose, inverse, u, s, v = (build_block_circulant(np.asarray(x)) for x in tensors)
    dense = build_block_circulant(a)
    for result, expected in [
        (product, dense @ build_block_circulant(b)),
        (transpose, dense.T),
        (inverse, np.linalg.inv(build_block_circulant(square))),
        (u @ s @ v.T, dense),
        (u.T @ u, np.eye(3 * depth)),
        (v.T @ v, np.eye(3 * depth)),
        (s * np.tile(np.eye(3), (depth, depth)), s),
        (nuclear_norm, np.linalg.norm(dense, "nuc") / depth),
    ]:
        np.testing.assert_allclose(result, expected, atol=1e-10)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: svt(np.ones(3), 1.0), "matrix"),
        (lambda: svt(np.eye(3), np.ones(3)), "t has shape"),
        (lambda: svt(np.eye(3), 1.0, weights=np.ones(2)), "weights has shape"),
        (lambda: svt(np.eye(3), 1.0, pivot=5), "pivot"),
        (lambda: tensor_svt(np.eye(3), 1.0), "three axes"),
        (lambda: tensor.t_product(np.ones((2, 3, 4)), np.ones((3, 2, 5))), "t-product"),
        (lambda: tensor.t_inverse(np.ones((2, 3, 4))), "inverse"),
    ],
)
def test_invalid_shape_error_names_cause(call, cause):
    with pytest.raises(InputError, match=cause):
        call()
