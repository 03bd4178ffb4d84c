import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from references import build_dense_matrix
from scipy import ndimage, signal

import pnpjax as pj
from pnpjax import operators as op

pytestmark = pytest.mark.usefixtures("unoptimized")

PSF = np.random.default_rng(1).random((4, 5)) / 10


def sample_normal(*shape):
    return np.random.default_rng(2).standard_normal(shape)


def halve_shape(shape):
    return op.Downsample(shape, 2).output_shape


OPERATORS = {
    "identity": op.Identity,
    "mask": lambda shape: op.Mask(sample_normal(*shape[:2]) > 0, shape),
    "weights": lambda shape: op.Mask(sample_normal(*shape)),
    "blur": lambda shape: op.Blur(PSF, shape),
    "unknown boundary": lambda shape: op.Blur(PSF, shape, "unknown"),
    "masked unknown boundary": lambda s: (
        op.Mask(sample_normal(*s[:2]) > -1, s) @ op.Blur(PSF, s, "unknown")
    ),
    "two blurs": lambda shape: op.Blur(PSF.T, shape) @ op.Blur(PSF, shape),
    "blur after mask": lambda shape: op.Blur(PSF, shape) @ op.Mask(sample_normal(*shape)),
    "super-resolution": lambda shape: op.blur_and_downsample(PSF, shape, 2),
    "masked downsampling": lambda s: op.Mask(sample_normal(*halve_shape(s))) @ op.Downsample(s, 2),
    "wide": lambda shape: op.Matrix(sample_normal(20, np.prod(shape)) / 5, shape),
    "square": lambda shape: op.Matrix(sample_normal(np.prod(shape), np.prod(shape)) / 5, shape),
    "tall": lambda shape: op.Matrix(sample_normal(np.prod(shape) + 9, np.prod(shape)) / 5, shape),
    "function": lambda shape: op.Function(lambda x: jnp.cumsum(x, 0)[:, 1:], shape),
    "k-space": lambda shape: op.MaskedFourier(sample_normal(*shape[:2]) > 0, shape, real=True),
    "blocks": lambda shape: op.Blocks(sample_normal(3, 4), shape),
    "padded blocks": lambda shape: op.Blocks(sample_normal(9, 25), shape),
    "sum": lambda shape: op.Blur(PSF, shape) - op.Identity(shape) / 2,
    "multiple": lambda shape: np.float32(-3) * op.Blur(PSF, shape),
    "adjoint": lambda shape: op.Blur(PSF, shape).H @ op.Mask(sample_normal(*shape)),
    "differences": op.FiniteDifference,
    "stack": lambda s: op.Stack([op.Downsample(s, 2), op.FiniteDifference(s, "periodic")]),
    "uniform stack": lambda shape: op.Stack([op.Identity(shape), op.Blur(PSF, shape)]),
    "cropped super-resolution": lambda shape: (
        op.Crop(halve_shape(shape), (2, 3, *shape[2:]), (1, 0))
        @ op.blur_and_downsample(PSF, shape, 2)
    ),
    "real to complex": lambda shape: op.Function(
        lambda x: jnp.fft.fft(x, axis=0)[:3], shape, complex_input=False
    ),
}


@pytest.mark.parametrize("name", OPERATORS)
@settings(derandomize=True, max_examples=2, deadline=None, database=None)
@given(data=st.data())
def test_adjoint_on_generated_shapes(name, data):
    # The offsets give each operator other shapes, also in the minimal example.
    offsets = np.random.default_rng(list(name.encode())).integers(12, size=3)
    height, width, channels = (offset + data.draw(st.integers(0, 11)) for offset in offsets)
    shape = (5 + height % 12, 5 + width % 12, *[(), (1,), (3,)][channels % 3])
    with jax.enable_x64(True):
        A, rng = OPERATORS[name](shape), np.random.default_rng(0)
        x, y = rng.standard_normal(A.input_shape), rng.standard_normal(A.output_shape)
        image, back = jax.jit(lambda A: (A(x), A.H(y)))(A)
        assert np.vdot(image, y).real == pytest.approx(np.vdot(x, back), rel=1e-10)


@pytest.mark.parametrize("name", OPERATORS)
def test_data_step_gradient_and_norm_match_dense_algebra(name, rng, x64):
    A = OPERATORS[name]((6, 8) if name.endswith("super-resolution") or name == "blocks" else (7, 6))
    v, y, rho = rng.standard_normal(A.input_shape), rng.standard_normal(A.output_shape), 0.03
    step, gradient, norm, mu = jax.jit(
        lambda data: (data.prox(v, 1 / rho), data.gradient(v), A.norm(), data.strong_convexity)
    )(pj.LeastSquares(A, y))
    matrix = build_dense_matrix(A)
    gram, back = (matrix.conj().T @ matrix).real, (matrix.conj().T @ y.ravel()).real
    expected = np.linalg.solve(gram + rho * np.eye(v.size), back + rho * v.ravel())
    np.testing.assert_allclose(step.ravel(), expected, atol=1e-7)
    np.testing.assert_allclose(gradient.ravel(), gram @ v.ravel() - back, atol=1e-10)
    eigenvalues, exact = np.linalg.eigvalsh(gram), A.spectrum_bounds() is not None
    assert norm**2 == pytest.approx(eigenvalues[-1], rel=1e-9 if exact else 0.02)
    assert mu == pytest.approx(eigenvalues[0] if exact else 0, abs=1e-9)


@pytest.mark.parametrize(
    "name",
    [
        "mask",
        "blur",
        "two blurs",
        "super-resolution",
        "wide",
        "tall",
        "k-space",
        "blocks",
        "multiple",
    ],
)
def test_structured_data_step_has_no_loop(name, rng):
    A = OPERATORS[name]((8, 8))
    data = pj.LeastSquares(A, rng.standard_normal(A.output_shape))
    assert "while" not in str(jax.make_jaxpr(data.prox)(A.zeros(), 1.0))


@pytest.mark.parametrize("psf_shape", [(9, 1), (1, 9), (8, 9, 2)])
def test_unknown_boundary_step_converges_at_small_rho(psf_shape, rng, x64):
    psf = rng.random(psf_shape)
    A = op.Blur(psf / psf.sum((0, 1)), (20, 24, 2), "unknown")
    y, v = A(rng.random(A.input_shape)), np.full(A.input_shape, 0.5)
    # Along one strip alone the preconditioner is exact.
    x = jax.jit(pj.LeastSquares(A, y, cg_steps=1 if 1 in psf_shape else 20).prox)(v, 1e4)
    matrix = build_dense_matrix(A)
    gram = matrix @ matrix.T + 1e-4 * np.eye(y.size)
    expected = v.ravel() + matrix.T @ np.linalg.solve(gram, (y - A(v)).ravel())
    np.testing.assert_allclose(x.ravel(), expected, atol=0.01)


@pytest.mark.parametrize("shape", [(6, 8), (7, 9, 2)])
def test_spectral_misfit_matches_direct_sum(shape, rng, x64):
    x, y = rng.standard_normal((2, *shape))
    blurred = ndimage.convolve(x, PSF[:3], mode="wrap", axes=(0, 1))
    value = pj.LeastSquares(op.Blur(PSF[:3], shape), y).prepare().value(x)
    assert value == pytest.approx(np.sum((blurred - y) ** 2) / 2, rel=1e-12)


def test_super_resolution_step_with_odd_sides(rng, x64):
    A = op.blur_and_downsample(PSF, (7, 9), 2)
    data = pj.LeastSquares(A, rng.standard_normal(A.output_shape))
    x = jax.jit(data.prox)(A.zeros(), 10.0)
    np.testing.assert_allclose(10 * data.gradient(x), -x, atol=1e-8)


@pytest.mark.parametrize("kind", ["matrix", "function"])
def test_complex_data_step_derivative(kind, rng, x64):
    matrix, y = (
        sample_normal(5, 8) + 1j * sample_normal(8, 5).T,
        sample_normal(5) + 1j * rng.standard_normal(5),
    )
    function = op.Function(lambda x: matrix @ x, (8,), complex_input=True)
    A = op.Matrix(matrix) if kind == "matrix" else function

    def compute_actual(t):
        return jnp.sum(pj.LeastSquares(A, y).prox(A.zeros(), t) * (1 + 2j)).real

    def compute_expected(t):
        gram = matrix.conj().T @ matrix + jnp.eye(8) / t
        return jnp.sum(jnp.linalg.solve(gram, matrix.conj().T @ y) * (1 + 2j)).real

    results = [jax.jit(jax.value_and_grad(f))(0.7) for f in (compute_actual, compute_expected)]
    np.testing.assert_allclose(*results, rtol=1e-7)
    assert op.check_adjoint(A) < 1e-12


def test_complex_kspace_step_matches_dense_solve(rng, x64):
    mask, rho = sample_normal(5, 6) > 0, 0.3
    v, y = rng.standard_normal((2, 5, 6)) + 1j * rng.standard_normal((2, 5, 6))
    A = op.MaskedFourier(mask)
    np.testing.assert_allclose(A(v), mask * np.fft.fft2(v, norm="ortho"), atol=1e-12)
    matrix = build_dense_matrix(A)
    gram = matrix.conj().T @ matrix + rho * np.eye(30)
    expected = np.linalg.solve(gram, matrix.conj().T @ y.ravel() + rho * v.ravel())
    np.testing.assert_allclose(pj.LeastSquares(A, y).prox(v, 1 / rho).ravel(), expected, atol=1e-12)


def test_blocks_use_row_major_order(rng):
    matrix, x = rng.standard_normal((3, 4)), rng.standard_normal((4, 6))
    expected = [matrix @ x[i : i + 2, j : j + 2].ravel() for i in (0, 2) for j in (0, 2, 4)]
    np.testing.assert_allclose(op.Blocks(matrix, x.shape)(x), expected, atol=1e-5)


@pytest.mark.quick
@pytest.mark.parametrize("size", [(3, 3), (4, 4), (4, 5)])
def test_psf_center_is_middle_index(size, rng):
    psf, impulse = rng.random(size), np.zeros((11, 12))
    impulse[5, 6] = 1
    expected = np.zeros((11, 12))
    top, left = 5 - size[0] // 2, 6 - size[1] // 2
    expected[top : top + size[0], left : left + size[1]] = psf
    for boundary in ("periodic", "unknown"):
        A = op.Blur(psf, impulse.shape, boundary)
        np.testing.assert_allclose(A(A.frame.adjoint(impulse)), expected, atol=1e-6)


def test_blur_matches_scipy(rng):
    psf, x = rng.random((5, 3)), rng.random((17, 19))
    periodic = ndimage.convolve(x, psf, mode="wrap")
    np.testing.assert_allclose(op.Blur(psf, x.shape)(x), periodic, rtol=1e-5)
    A = op.Blur(PSF, x.shape, "unknown")
    wide = rng.random(A.input_shape)
    np.testing.assert_allclose(A(wide), signal.convolve2d(wide, PSF, "valid")[:17, :19], rtol=1e-5)


def test_blur_with_one_psf_per_channel(rng):
    psf, x = rng.random((3, 3, 2)), rng.random((6, 7, 2))
    expected = ndimage.convolve(x[..., 1], psf[..., 1], mode="wrap")
    np.testing.assert_allclose(op.Blur(psf, x.shape)(x)[..., 1], expected, rtol=1e-5)


def test_check_adjoint_rejects_wrong_adjoint():
    def downsample(x):
        return jax.image.resize(x, (8, 8), "bicubic")

    assert op.check_adjoint(op.Function(downsample, (16, 16))) < 1e-5
    mismatched = op.Function(
        downsample, (16, 16), adjoint=lambda y: jax.image.resize(y, (16, 16), "bicubic")
    )
    for A in (mismatched, op.Function(lambda x: x + x**2, (16,), check_linear=False)):
        with pytest.raises(pj.InputError, match="adjoint is wrong"):
            op.check_adjoint(A)


def test_operator_algebra_matches_matrix_algebra(rng, x64):
    a, b = rng.standard_normal((2, 3, 4)) + 1j * rng.standard_normal((2, 3, 4))
    A, B = op.Matrix(a), op.Matrix(b)
    np.testing.assert_allclose(
        build_dense_matrix((2j * A - B / 4).H @ A), (2j * a - b / 4).conj().T @ a
    )
    np.testing.assert_allclose(
        build_dense_matrix(op.Stack([A, -B.H @ B])), np.vstack([a, -b.conj().T @ b])
    )


def test_user_operator_fuses_with_outer_factor():
    class Reverse(op.LinearOperator):
        input_shape = output_shape = (3,)

        def apply(self, x):
            return x[::-1]

        def fuse(self, outer):
            return op.Identity((3,)) if isinstance(outer, Reverse) else None

    mask = op.Mask(np.arange(3))
    assert (mask @ Reverse() @ Reverse()).prepare() is mask


@pytest.mark.parametrize(("boundary", "channels"), [("periodic", (2,)), ("unknown", ())])
def test_volume_blur_matches_scipy_and_dense_solve(boundary, channels, rng, x64):
    psf = rng.random((3, 2, 3, *channels)) / 9
    A = op.Blur(psf, (4, 5, 3, *channels), boundary, spatial_dims=3)
    v, y = rng.random(A.input_shape), rng.random(A.output_shape)
    image, step = jax.jit(lambda A: (A(v), pj.LeastSquares(A, y).prox(v, 50.0)))(A)
    if boundary == "periodic":
        expected = ndimage.convolve(v[..., 1], psf[..., 1], mode="wrap", origin=(0, -1, 0))
        np.testing.assert_allclose(image[..., 1], np.roll(expected, -1, 1))
    else:
        np.testing.assert_allclose(image, signal.convolve(v, psf, "valid")[:4, :5, :3])
    matrix = build_dense_matrix(A)
    dual = np.linalg.solve(matrix @ matrix.T + 0.02 * np.eye(y.size), (y - image).ravel())
    np.testing.assert_allclose(step.ravel(), v.ravel() + matrix.T @ dual, atol=1e-7)


@pytest.mark.parametrize("steps", [None, 20])
def test_conjugate_gradients_at_zero(steps):
    def solve(b):
        return pj.linalg.cg.cg(lambda x: jnp.arange(1.0, 4) * x, b, steps=steps)

    assert not solve(jnp.zeros(3)).any()
    for b in (jnp.zeros(3), jnp.ones(3), jnp.full(3, 1e-12)):
        assert np.isfinite(jax.grad(lambda b: solve(b).sum())(b)).all()
    np.testing.assert_allclose(solve(jnp.full(3, 6e-12)), [6e-12, 3e-12, 2e-12], rtol=1e-4)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: op.Blur(np.ones((9, 9)), (8, 12)), "larger than the image"),
        (lambda: op.Blur(np.ones(3), (8, 8)), "does not fit"),
        (lambda: op.Blur(np.full((3, 3), np.nan), (8, 8)), "NaN"),
        (lambda: op.Blur(PSF, (8, 8), "mirror"), "unknown boundary 'mirror'"),
        (lambda: op.Blur(PSF, (8, 8))(np.ones((8, 9))), r"\(8, 8\).*\(8, 9\)"),
        (lambda: op.Mask(np.ones((3, 3)), (4, 4)), "does not fit"),
        (lambda: op.Identity((3,)) @ op.Identity((4,)), "cannot compose"),
        (lambda: pj.LeastSquares(op.Identity((3,)), np.ones(4)), "measurements have shape"),
        (lambda: pj.LeastSquares(op.Identity((1,)), np.array([np.nan])), "NaN"),
        (lambda: op.Blur(PSF, (8, 8, 8), spatial_dims=3), "does not fit"),
        (lambda: op.Blur(PSF, (8, 8), spatial_dims=3), r"\(H, W, D\)"),
        (lambda: op.Identity((3,)) + op.Identity((4,)), "cannot add"),
        (lambda: op.Identity((3,)) * np.ones(3), "must be a scalar"),
        (lambda: op.Stack([op.Identity((3,)), op.Identity((4,))]), "common input_shape"),
        (lambda: pj.LeastSquares(np.eye(3), np.ones(3)), "operators.Matrix"),
    ],
)
def test_invalid_input_error_names_cause(build, message):
    with pytest.raises(pj.InputError, match=message):
        build()
