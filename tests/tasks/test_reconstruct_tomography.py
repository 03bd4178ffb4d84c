import json
from pathlib import Path

import h5py
import jax
import numpy as np
import pytest
from scipy import ndimage
from skimage import data, transform

import pnpjax as pj
from pnpjax.cli.app import run
from pnpjax.estimation.sinogram import Scan, estimate_ray_noise

pytestmark = pytest.mark.usefixtures("unoptimized")

# Scans of one shape, with as many steep views, share their compilations.
SIDE, LIMITED, HALF_TURN = 45, np.linspace(-70, 70, 36), np.arange(0.0, 180, 5)
PHANTOM = np.roll(
    np.pad(transform.resize(data.shepp_logan_phantom(), (37, 37)), 4), (1, -2), (0, 1)
)
Y = transform.radon(PHANTOM, HALF_TURN)


def reconstruct_slice(y, *angles, method="fbp", **options):
    return pj.reconstruct_with_report("tomography", y, *angles, method=method, **options)


def compute_psnr(x, truth=PHANTOM):
    return -10 * np.log10(np.mean((x - truth) ** 2))


@pytest.mark.slow
def test_limited_angle_ranks_auto_tv_fbp(rng):
    y = rng.normal(transform.radon(PHANTOM, LIMITED), 0.05)
    results = [reconstruct_slice(y, LIMITED, method=method) for method in ("fbp", "tv", "auto")]
    plain, tv, auto = (compute_psnr(x) for x, _ in results)
    assert plain + 3 < tv < auto - 0.5
    x, report = results[2]
    assert x.min() >= 0
    assert 0.04 < report["sigma"] < 0.1


def test_noise_refinement_on_piecewise_constant_object(rng):
    blobs = ndimage.gaussian_filter(rng.standard_normal((SIDE, SIDE)), 3) > 0
    truth = (0.5 + 0.5 * blobs) * (np.hypot(*np.ogrid[-22:23, -22:23]) < 21)
    y = rng.normal(transform.radon(truth, HALF_TURN), 0.05)
    (_, plain), (tv, _), (x, report) = (
        reconstruct_slice(y, HALF_TURN, method=m) for m in ("fbp", "tv", "auto")
    )
    assert compute_psnr(x, truth) > compute_psnr(tv, truth) - 1
    assert 0.05 < report["sigma"] < 0.8 * plain["sigma"]


def test_weights_are_estimated_for_poisson_noise(rng):
    counts = rng.poisson(1000 * np.exp(-transform.radon(PHANTOM, LIMITED) / 2)).clip(1)
    y = -2 * np.log(counts / 1000)
    scan, noise = estimate_ray_noise(Scan.normalize(y, np.ones_like(y)), LIMITED)
    levels = y.max() * noise / np.sqrt(scan.weights)
    assert np.corrcoef(np.log(levels).ravel(), y.ravel())[0, 1] > 0.8
    assert np.median(levels / (2 / np.sqrt(counts))) == pytest.approx(1, abs=0.4)
    found, given = (
        reconstruct_slice(y, LIMITED, method="auto", weights=w)[0] for w in (None, counts)
    )
    assert compute_psnr(found) > compute_psnr(given) - 1


def test_slices_have_independent_scale_and_sign():
    y = transform.radon(PHANTOM, LIMITED)
    x, report = reconstruct_slice(np.dstack([y, 1e-20 * y, -1e20 * y, 0 * y]), LIMITED, method="tv")
    np.testing.assert_allclose(1e20 * x[..., 1], x[..., 0], atol=1e-3)
    assert compute_psnr(-1e-20 * x[..., 2]) > compute_psnr(reconstruct_slice(y, LIMITED)[0]) + 1
    assert not x[..., 3].any()
    assert report["non_negative"][:3] == [True, True, False]


def test_zero_weight_rays_are_ignored():
    y = transform.radon(PHANTOM, LIMITED)
    weights = np.ones(y.shape, bool)
    weights[20], weights[:, 7] = False, False
    x, _ = reconstruct_slice(np.where(weights, y, np.nan), LIMITED, weights=weights, method="tv")
    assert compute_psnr(x) > compute_psnr(reconstruct_slice(y, LIMITED, method="tv")[0]) - 1


def test_truncated_fbp_has_no_rim_artifact():
    body = 0.3 * (np.hypot(*np.ogrid[-22:23, -22:23]) < 21) + PHANTOM
    x, report = reconstruct_slice(transform.radon(body, HALF_TURN)[10:-10])
    plain = transform.iradon(transform.radon(body, HALF_TURN)[10:-10], HALF_TURN)
    middle = np.s_[4:-4, 4:-4]
    assert report["truncated"]
    assert (
        compute_psnr(x[middle], body[14:-14, 14:-14])
        > compute_psnr(plain[middle], body[14:-14, 14:-14]) + 3
    )


@pytest.mark.parametrize("size", [20, 50])
def test_size_crops_or_pads_about_axis(size):
    whole, first = np.pad(reconstruct_slice(Y)[0], 5), 5 + SIDE // 2 - size // 2
    expected = whole[first : first + size, first : first + size]
    np.testing.assert_allclose(reconstruct_slice(Y, size=size)[0], expected, atol=1e-6)


@pytest.mark.parametrize("shift", [0, -0.5])
def test_axis_is_estimated(shift):
    x, report = reconstruct_slice(ndimage.shift(Y, (shift, 0)))
    assert report["axis"] == pytest.approx(SIDE // 2 + shift, abs=0.05)
    assert compute_psnr(x) > compute_psnr(reconstruct_slice(Y)[0]) - 0.5


def test_half_acquisition_fbp_matches_full_detector():
    y = transform.radon(PHANTOM, 2 * HALF_TURN)
    x, report = reconstruct_slice(y[14:], 2 * HALF_TURN)
    assert report["axis"] == pytest.approx(8, abs=0.1)
    assert len(x) >= SIDE - 2
    x = reconstruct_slice(y[14:], 2 * HALF_TURN, size=SIDE)[0]
    assert compute_psnr(x, reconstruct_slice(y, 2 * HALF_TURN)[0]) > 40


def test_stripes_and_offset_are_removed(rng):
    y = rng.normal(transform.radon(PHANTOM, LIMITED), 0.02) + rng.normal(1, 0.2, (SIDE, 1))
    x, report = reconstruct_slice(y, LIMITED, method="auto")
    plain, _ = reconstruct_slice(y, LIMITED, method="auto", rings=False, offset=1)
    assert compute_psnr(x) > compute_psnr(plain) + 2
    assert (report["offset"], report["stripes"]) == pytest.approx((1, 0.2), abs=0.15)


def test_wrong_axis_warns():
    with pytest.warns(pj.restoration.ResidualWarning):
        reconstruct_slice(Y, HALF_TURN, axis=17.0, method="tv")


def test_prepared_job_matches_job_and_finite_differences(rng):
    counts = np.float32(1000 * np.exp(-Y / 5))
    job = pj.prepare_reconstruct("tomography", counts, flat=1000, method="fbp")
    direction = np.float32(rng.standard_normal(Y.shape))
    x, tangent = jax.jvp(job, (counts,), (direction,))
    np.testing.assert_allclose(5 * x, reconstruct_slice(Y)[0], atol=1e-4)
    expected = (job(counts + direction) - job(counts - direction)) / 2
    np.testing.assert_allclose(tangent, expected, atol=0.01 * abs(expected).max())


def test_command_reads_data_exchange_file(tmp_path, monkeypatch, rng):
    monkeypatch.chdir(tmp_path)
    gain = rng.uniform(500, 1500, (2, SIDE))
    with h5py.File("scan.h5", "w") as file:
        file["exchange/data"] = 100 + gain * np.exp(-np.stack([Y.T / 5, Y.T / 10], 1))
        file["exchange/data_white"] = 100 + np.stack([0.9 * gain, 1.1 * gain])
        file["exchange/data_dark"] = np.full((1, 2, SIDE), 100)
        file["exchange/theta"] = np.deg2rad(HALF_TURN)
    assert run(["reconstruct", "tomography", "scan.h5", "--method", "fbp", "-o", "x.npy"]) == 0
    expected = reconstruct_slice(Y)[0][..., None] / [5, 10]
    np.testing.assert_allclose(np.load("x.npy"), expected, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("cut", [0, 160])
def test_axis_of_measured_tooth(data_dir, cut):
    path = pj.io.fetch("instruments/tooth.h5")
    y, flat, dark = (
        pj.read(f"{path}:exchange/{name}")[:, 0, cut:].T
        for name in ("data", "data_white", "data_dark")
    )
    angles = pj.read(f"{path}:exchange/theta").ravel()
    job = pj.prepare_reconstruct("tomography", y, angles, flat=flat, dark=dark, method="fbp")
    # The Fourier metric of Vo et al. (2014) is lowest at 295.75, on a grid of 0.25.
    assert job.report["axis"] == pytest.approx(295.75 - cut, abs=0.6)


def test_full_turn_is_detected():
    assert reconstruct_slice(transform.radon(PHANTOM, 2 * HALF_TURN))[1]["angles"] == [0, 350]


def test_command_reads_angles_first_integers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    y = np.round(1000 * transform.radon(PHANTOM, LIMITED)).astype(np.uint16)
    pj.write("y.tif", y.T)
    np.savetxt("angles.txt", LIMITED)
    command = "reconstruct tomography y.tif --angles-first --method tv --report r.json --angles"
    for angles in ("-70:70", "angles.txt"):
        assert run([*command.split(), angles, "-o", "x.npy"]) == 0
        np.testing.assert_allclose(
            np.load("x.npy"), reconstruct_slice(y, LIMITED, method="tv")[0], atol=1
        )
    assert json.loads(Path("r.json").read_text())["angles"] == [-70, 70]
    assert run([*command.split(), "angles.txt", "-o", "angles.txt"]) != 0


@pytest.mark.parametrize(
    ("y", "options", "cause"),
    [
        (Y[0], {}, r"\(detectors, angles\)"),
        (np.zeros((4097, 1)), {}, "the limit is 4096"),
        (Y + 0j, {}, "real numbers"),
        (np.where(Y > 5, np.nan, Y), {}, "NaN"),
        (Y.T, {}, "a row for each angle"),
        (Y.T, {"angles": HALF_TURN}, "transpose it"),
        (Y, {"angles": np.deg2rad(HALF_TURN)}, "radians"),
        (transform.radon(PHANTOM, HALF_TURN * 2 / 3), {}, "span about 1[12].°"),
        (Y, {"size": 2.5}, "whole number"),
        (Y, {"axis": np.nan}, "index from 0 to 44"),
        (Y, {"weights": Y.T}, "weights have shape"),
        (Y, {"weights": -Y}, "negative"),
        (Y, {"flat": np.ones(7)}, r"flat has shape \(7,\)"),
        (Y, {"flat": 1, "dark": 9}, "swapped"),
        (Y, {"flat": 9, "transmission": False}, "transmission=False"),
        (Y, {"offset": np.nan}, "offset must"),
        (Y, {"sigma": -1}, "sigma"),
        (Y, {"method": "sart"}, "fbp, tv, qggmrf"),
    ],
)
def test_bad_input(y, options, cause):
    with pytest.raises(pj.InputError, match=cause):
        reconstruct_slice(y, **options)
