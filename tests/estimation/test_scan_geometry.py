"""The axis, angles and detector defects of scans that scikit-image simulates."""

import functools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from skimage import data, transform

import pnpjax as pj
from pnpjax.estimation.scan_geometry import estimate_geometry
from pnpjax.estimation.stripes import estimate_stripes
from pnpjax.estimation.transmission import calibrate_slices

RADIUS = np.hypot(*np.mgrid[-32:32, -32:32])
ANGLES = np.arange(0.0, 360, 2)


@functools.cache
def simulate_sinogram(name):
    """A full turn with a peak of 1, whose axis is bin 32."""
    image = transform.resize(getattr(data, name)(), (64, 64)) * (RADIUS < 27)
    y = transform.radon(image, ANGLES)
    return y / y.max()


def calibrate(y, flat=None, dark=None):
    (part,), mean = calibrate_slices(*np.atleast_3d(y, np.ones_like(y)), flat, dark, None, None)
    return part, mean


@settings(derandomize=True, max_examples=40, deadline=None)
@given(
    name=st.sampled_from(["camera", "coins", "moon"]),
    view_count=st.sampled_from([90, 180]),
    cut=st.integers(0, 20),
    is_flipped=st.booleans(),
    offset=st.sampled_from([0, 0.1, -0.2]),
    stripe_level=st.sampled_from([0, 0.005]),
)
def test_axis_under_truncation_offset_and_stripes(
    name, view_count, cut, is_flipped, offset, stripe_level
):
    rng = np.random.default_rng(cut)
    y = rng.normal(simulate_sinogram(name)[:, :view_count], 0.003)
    y = y + offset + rng.normal(0, stripe_level, (64, 1))
    y, expected = (y[: 64 - cut], 32) if is_flipped else (y[cut:], 32 - cut)
    part, mean = calibrate(y)
    assert estimate_geometry(mean, ANGLES[:view_count], None)[1] == pytest.approx(expected, abs=0.5)
    assert part.calibration.flat is None
    assert part.calibration.offset == pytest.approx(offset, abs=0.015)


@pytest.mark.parametrize("view_count", [90, 180])
def test_angles_of_truncated_scan(view_count):
    _, mean = calibrate(simulate_sinogram("camera")[20:, :view_count])
    np.testing.assert_allclose(estimate_geometry(mean, None, None)[0], ANGLES[:view_count])


def test_undetermined_axis_raises():
    _, mean = calibrate(simulate_sinogram("camera")[15:, :60])
    with pytest.raises(pj.InputError, match="pass axis"):
        estimate_geometry(mean, ANGLES[:60], None)


def test_calibration_inverts_counts_with_dead_bin_and_zinger(rng):
    expected = simulate_sinogram("camera")[:, :90]
    gain, dark = rng.uniform(800, 1200, (64, 1)), rng.uniform(90, 110, (64, 1))
    gain[20] = 0
    counts = dark + gain * np.exp(-expected)
    counts[40, 7] *= 3
    part, _ = calibrate(counts, (dark + gain)[..., None], dark[..., None])
    is_valid = np.ones(counts.shape, bool)
    is_valid[20] = is_valid[40, 7] = False
    np.testing.assert_array_equal(part.weights > 0, is_valid)
    lines = part.calibration.apply(counts)
    np.testing.assert_allclose(lines[is_valid], expected[is_valid], atol=1e-9)
    np.testing.assert_allclose(lines, expected, atol=0.15)


def test_counts_without_flat_use_air(rng):
    expected = simulate_sinogram("coins")[14:, :90]
    counts = rng.poisson(1e5 * np.exp(-expected)).astype(float)
    np.testing.assert_allclose(calibrate(counts)[0].calibration.apply(counts), expected, atol=0.03)


def test_stripe_level_and_defective_bin(rng):
    y = rng.normal(simulate_sinogram("camera"), 0.002) + rng.normal(0, 0.01, (64, 1))
    y[21] += 0.3
    stripes = estimate_stripes(y, 32)
    assert stripes.level == pytest.approx(0.01, rel=0.4)
    assert np.flatnonzero(stripes.spikes).tolist() == [21]


@pytest.mark.parametrize("image", [RADIUS < 0.5, abs(RADIUS - 20) < 0.6])
def test_centered_wire_and_tube_are_not_spikes(image):
    assert not estimate_stripes(transform.radon(1.0 * image, ANGLES[:90]), 32).spikes.any()
