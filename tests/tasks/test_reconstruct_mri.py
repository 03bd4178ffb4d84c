"""MRI in one call: the published run, the default, and k-space as people save it."""

import jax
import numpy as np
import pytest
from scipy import ndimage

import pnpjax as pj
from pnpjax.cli.app import run

pytestmark = pytest.mark.usefixtures("unoptimized")

ROWS, COLUMNS = np.mgrid[-1:1:33j, -1:1:40j]
HEAD = ndimage.gaussian_filter((np.hypot(ROWS, COLUMNS) < 0.8) * (0.5 + 0.5 * (COLUMNS > 0.2)), 0.5)
RADIUS = np.hypot(np.fft.fftfreq(33)[:, None], np.fft.fftfreq(40))
MASK = np.random.default_rng(0).random(HEAD.shape) < 0.3 + (RADIUS < 0.12)
NOISE = np.random.default_rng(1).normal(0, 0.02, (*HEAD.shape, 2)) @ [1, 1j]
Y = MASK * (np.fft.fft2(HEAD, norm="ortho") + NOISE)
shift = np.fft.fftshift


def reconstruct_mri(y, *mask, **options):
    return pj.reconstruct_with_report("mri", y, *mask, method="tv", **options)


def compute_rmse(x, truth=HEAD):
    return np.sqrt(np.mean(np.abs(x - truth) ** 2))


def test_real_image_and_noise_are_detected():
    x, report = reconstruct_mri(Y)
    assert x.dtype.kind == "f"
    assert report["sigma"] == pytest.approx(0.02, rel=0.2)
    assert compute_rmse(x) < 0.5 * compute_rmse(np.fft.ifft2(Y, norm="ortho").real)


def test_complex_image_keeps_phase():
    truth = HEAD * np.exp(1j * (1 + COLUMNS))
    y = MASK * (np.fft.fft2(truth, norm="ortho") + NOISE)
    x, report = reconstruct_mri(y)
    assert report["image"] == "complex"
    assert compute_rmse(x, truth) < 0.6 * compute_rmse(np.fft.ifft2(y, norm="ortho"), truth)


CENTERING_PHASE = np.exp(
    2j * np.pi * np.add.outer(np.fft.fftfreq(33) * 16, np.fft.fftfreq(40) * 20)
)
CONVENTIONS = {
    "with a mask of 0 and 255": (Y, np.uint8(255 * MASK)),
    "zero frequency at the centre": (shift(Y), shift(MASK)),
    "only the mask centred": (Y, shift(MASK)),
    "image centred too": (shift(Y * CENTERING_PHASE),),
    "only the image centered": (Y * CENTERING_PHASE,),
    "junk where nothing was measured": (Y + NOISE * ~MASK, MASK),
    "NaN where nothing was measured": (np.where(MASK, Y, np.nan),),
    "two real parts": (np.stack([Y.real, Y.imag], -1),),
    "big-endian single precision": (Y.astype(">c8"),),
}


@pytest.mark.parametrize("name", CONVENTIONS)
def test_conventions_give_equal_images(name):
    np.testing.assert_allclose(
        reconstruct_mri(*CONVENTIONS[name])[0], reconstruct_mri(Y)[0], atol=1e-3
    )


def test_result_scales_with_input():
    x = reconstruct_mri(Y)[0]
    np.testing.assert_allclose(1e12 * reconstruct_mri(1e-12 * Y)[0], x, atol=1e-3)
    np.testing.assert_allclose(reconstruct_mri(Y * Y.size**0.5, norm="backward")[0], x, atol=1e-3)
    slices = reconstruct_mri(np.dstack([Y, 3 * Y]))[0]
    np.testing.assert_allclose(slices, np.dstack([x, 3 * x]), atol=3e-3)


def test_prepared_job_matches_job_and_finite_differences(rng):
    def shrink_values(x, sigma):  # smooth, so that finite differences converge
        return x / (1 + sigma)

    job = pj.prepare_reconstruct("mri", shift(Y), real=False, method=shrink_values)
    y, direction = np.complex64(shift(Y)), np.complex64(shift(MASK * NOISE))
    x, tangent = jax.jvp(job, (y,), (direction,))
    np.testing.assert_allclose(x, job.run()[0], atol=1e-4)
    expected = (job(y + 0.02 * direction) - job(y - 0.02 * direction)) / 0.04
    assert np.linalg.norm(tangent - expected) < 0.1 * np.linalg.norm(expected)


COILS = 1 / ((ROWS + 1j * COLUMNS)[..., None] - 1.6 * 1j ** np.arange(4))
COILS /= np.linalg.norm(COILS, axis=2, keepdims=True)
LINES = (np.arange(40) % 2 == 0) | (abs(np.fft.fftfreq(40)) < 0.15)


def test_sense_matches_definition_and_adjoint(rng):
    operator = pj.operators.Sense(COILS, MASK)
    x, y = (rng.standard_normal((*shape, 2)) @ [1, 1j] for shape in (HEAD.shape, COILS.shape))
    expected = MASK[..., None] * np.fft.fft2(COILS * x[..., None], axes=(0, 1), norm="ortho")
    np.testing.assert_allclose(operator(x), expected, atol=1e-5)
    assert np.vdot(x, operator.adjoint(y)) == pytest.approx(np.vdot(expected, y), rel=1e-4)


def test_coils_remove_aliasing_in_each_slice(rng):
    y = np.fft.fft2(COILS * HEAD[..., None], axes=(0, 1), norm="ortho")
    y = LINES[:, None] * (y + rng.normal(0, 0.002, (*y.shape, 2)) @ [1, 1j])
    x, report = reconstruct_mri(np.stack([y, 3 * y], 3), coils=True)
    zero_filled = np.linalg.norm(np.fft.ifft2(y, axes=(0, 1), norm="ortho"), axis=2)
    assert compute_rmse(x[..., 0]) < 0.3 * compute_rmse(zero_filled)
    np.testing.assert_allclose(x[..., 1], 3 * x[..., 0], atol=1e-3)
    assert report["coils"] == 4


@pytest.mark.slow
@pytest.mark.parametrize(("acceleration", "min_psnr"), [(2, 40), (3, 35.5)])
def test_coils_on_measured_brain(data_dir, acceleration, min_psnr):
    pj.io.fetch("instruments/full.hdr")
    y = pj.read(pj.io.fetch("instruments/full.cfl"))
    images = shift(np.fft.ifft2(y, axes=(0, 1), norm="ortho"), (0, 1))
    expected, rows = np.linalg.norm(images, axis=2), np.arange(len(y))
    lines = (rows % acceleration == 0) | (abs(rows - 114.5) < 12)
    x = pj.reconstruct("mri", y, lines, coils=True)
    assert 20 * np.log10(expected.max() / compute_rmse(x, expected)) > min_psnr


def test_empty_mask_prox_is_identity():
    data = pj.LeastSquares(pj.operators.MaskedFourier(0 * MASK, real=True), 0 * Y)
    np.testing.assert_allclose(data.prox(HEAD, 1e6), HEAD, atol=1e-6)


def test_command_matches_job(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("k.npy", shift(Y))
    pj.write("mask.png", np.uint8(255 * shift(MASK)))
    line = "reconstruct mri k.npy --mask mask.png --method tv -o x.tif"
    assert run(line.split()) == 0
    np.testing.assert_allclose(pj.read("x.tif"), reconstruct_mri(Y)[0], atol=1e-3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((HEAD,), "Is it an image"),
        ((0 * Y,), "holds no sample"),
        ((Y[:4],), "sides of at least 8"),
        ((Y, MASK.T), "transposed"),
        ((Y, ~MASK), "does not fit the k-space"),
        ((NOISE,), "pass dc"),
        ((np.where(MASK, Y, np.inf),), "infinite"),
    ],
)
def test_bad_input_error_names_cause(arguments, message):
    with pytest.raises(pj.InputError, match=message):
        reconstruct_mri(*arguments)
