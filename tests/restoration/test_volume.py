"""`deblur` with `spatial_dims=3`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tifffile
from scipy import ndimage, optimize, signal
from skimage.restoration import richardson_lucy

import pnpjax as pj
from pnpjax.cli.app import run
from pnpjax.estimation.volume_psf import clean_volume_psf
from pnpjax.solvers.masked_admm import MaskedADMM

GRID = np.moveaxis(np.indices((7, 7, 7)), 0, -1) - 3
PSF = np.exp(-np.sum((GRID / [1.0, 1.0, 1.5]) ** 2, -1) / 2)
PSF /= PSF.sum()


def simulate_volume(rng):
    """Bright spheres on a background, seen through a frame, with shot noise."""
    centers = rng.random((30, 30, 22)) < 0.002
    volume = 20 + 400.0 * (ndimage.distance_transform_edt(~centers) < 2.5)
    return volume[3:-3, 3:-3, 3:-3], rng.poisson(signal.fftconvolve(volume, PSF, "valid"))


def compute_error_db(x, truth):
    return 10 * np.log10(np.mean((x - truth) ** 2))


@pytest.mark.usefixtures("unoptimized", "x64")
def test_masked_admm_reaches_reference_optimum(rng):
    shape, lam, psf = (4, 3, 4), 0.01, rng.random((3, 3, 3)) / 13
    y, weights = rng.standard_normal(shape) + 0.5, rng.random(shape) * (rng.random(shape) > 0.3)
    basis, spacing = np.eye(48).reshape(48, *shape), np.array([1.0, 0.8, 1.5])
    blur = np.array([ndimage.convolve(e, psf, mode="wrap").ravel() for e in basis]).T

    def compute_objective(x):
        slopes = [jnp.roll(x.reshape(shape), -1, axis) - x.reshape(shape) for axis in range(3)]
        squares = sum(
            ((jnp.roll(slope, 1 if a == b else -1, b) - slope) / (spacing[a] * spacing[b])) ** 2
            for a, slope in enumerate(slopes)
            for b in range(3)
        )
        misfit = jnp.sum(weights.ravel() * (blur @ x - y.ravel()) ** 2) / 2
        return misfit + lam * jnp.sqrt(squares + 1e-10).sum()

    evaluate = jax.jit(jax.value_and_grad(compute_objective))
    best = optimize.minimize(evaluate, np.ones(48), jac=True, bounds=[(0, None)] * 48, tol=1e-13)
    convolution = pj.operators.Blur(psf, shape, spatial_dims=3).convolution
    solver = MaskedADMM(convolution, y, weights, None, 0.0, 2, spacing)
    x = pj.solvers.iterate(solver, solver.init(jnp.abs(y)), {"lam": lam, "rho": 0.02}, steps=3000).x
    assert evaluate(x.ravel())[0] == pytest.approx(best.fun, rel=1e-4)


@pytest.mark.slow
def test_default_beats_richardson_lucy_and_is_differentiable(rng):
    truth, y = simulate_volume(rng)
    padded = np.pad(y.astype(float), 6, "symmetric")
    peers = [richardson_lucy(padded, PSF, n, clip=False)[6:-6, 6:-6, 6:-6] for n in (10, 20, 40)]
    job = pj.prepare_deblur(y, PSF, spatial_dims=3)
    x, report = job.run()
    assert compute_error_db(x, truth) < min(compute_error_db(peer, truth) for peer in peers) - 1
    assert report["nonnegative"] and x.min() > -1e-3

    direction = np.float32(ndimage.gaussian_filter(rng.standard_normal(y.shape), 1))
    gradient = jax.grad(lambda y: jnp.vdot(job(y), direction))(np.float32(y))
    ahead, behind = jax.vmap(job)(np.float32([y + direction, y - direction]))
    expected = np.vdot(ahead - behind, direction) / 2
    assert np.vdot(gradient, direction) == pytest.approx(expected, rel=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["tv", "tikhonov", "pnp"])
def test_methods_improve_each_channel_with_its_own_psf(method, rng):
    truth, y = simulate_volume(rng)
    psf = np.stack([PSF, np.roll(PSF, 1, 0)], -1)
    shifted = np.pad(y, [(1, 0), (0, 0), (0, 0)], "edge")[:-1]
    x = pj.deblur(np.stack([y, 1e3 * shifted - 1e5], -1), psf, method=method, spatial_dims=3)
    for result in (x[..., 0], x[..., 1] / 1e3 + 100):
        assert compute_error_db(result, truth) < compute_error_db(y, truth) - 1


@pytest.mark.slow
def test_hollow_bars_beat_richardson_lucy(data_dir):
    truth, y, psf = (
        np.moveaxis(tifffile.imread(data_dir / f"instruments/bars_{name}.tif"), 0, 2).astype(float)
        for name in ("actual", "data", "kernel")
    )
    peer = richardson_lucy(y, psf / psf.sum(), 20, clip=False)  # its best stopping point
    results = pj.deblur(np.float32(y), psf, spatial_dims=3), peer
    ours, theirs = (compute_error_db(x * np.vdot(x, truth) / np.vdot(x, x), truth) for x in results)
    assert ours < theirs - 1


@pytest.mark.slow
def test_command_uses_voxel_size_of_file(tmp_path, rng):
    fine = ndimage.gaussian_filter(1e5 * (rng.random((30, 30, 66)) < 0.002), 2)
    truth = fine.reshape(30, 30, 22, 3).mean(3)
    y = np.float32(rng.poisson(signal.fftconvolve(truth, PSF, "valid").clip(0)))
    y_path, psf_path, x_path = (str(tmp_path / f"{name}.tif") for name in ("y", "psf", "x"))
    metadata = {"axes": "ZYX", "spacing": 0.3, "unit": "um"}
    for path, array in (y_path, y), (psf_path, np.float32(PSF)):
        options = {"imagej": True, "resolution": (10, 10), "metadata": metadata}
        tifffile.imwrite(path, np.moveaxis(array, 2, 0), **options)
    assert run(["deblur", y_path, "--psf", psf_path, "-o", x_path]) == 0
    x, truth = pj.read(x_path), truth[3:-3, 3:-3, 3:-3]
    np.testing.assert_allclose(x, pj.deblur(y, PSF, spatial_dims=3, spacing=(1, 1, 3)), atol=0.05)
    assert compute_error_db(x, truth) < compute_error_db(pj.deblur(y, PSF, spatial_dims=3), truth)


def test_bead_image_is_centered_and_loses_its_background():
    bead = 100 + 1e4 * np.pad(PSF, [(6, 11), (10, 7), (0, 5)])
    kernel, report = clean_volume_psf(bead, (32, 32, 4))
    assert report["background"] == pytest.approx(100) and report["origin"] == [9, 13, 3]
    rows, columns = (slice(side // 2 - 3, side // 2 + 4) for side in kernel.shape[:2])
    np.testing.assert_allclose(kernel[rows, columns], PSF, atol=1e-9)


@pytest.mark.parametrize(
    ("shape", "psf", "message"),
    [
        ((16, 16), PSF, r"\(H, W, D\)"),
        ((16, 16, 8), PSF[0], r"\(kh, kw, kd\)"),
        ((16, 16, 8, 3), np.ones((3, 3, 3, 2)), "one per channel"),
        ((16, 16, 8), -PSF, "positive sum"),
    ],
)
def test_invalid_input_error_names_cause(shape, psf, message):
    with pytest.raises(pj.InputError, match=message):
        pj.deblur(np.ones(shape), psf, spatial_dims=3)
