import numpy as np
import pytest

from pnpjax import hyperspectral as hs


def whiten_cube(cube):
    return hs.find_subspace(cube, np.full(4, 2.5)).whiten(cube)


FUNCTIONS = {
    "global_rx": lambda cube: hs.global_rx(hs.prepare_scene(cube)[0]),
    "whiten": whiten_cube,
    "band_noise": hs.band_noise,
    "unit_range": hs.unit_range,
    "tube_norms": hs.tube_norms,
    "typical_spectra": lambda cube: hs.baselines.typical_spectra(cube.reshape(-1, 4), 2, 3),
}


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("dtype", ["u1", "i1", "i2", "u2", "i4"])
def test_integer_cube_matches_float(rng, name, dtype):
    limits = np.iinfo(dtype)
    cube = rng.integers(limits.min, limits.max, (12, 12, 4), dtype)
    expected = FUNCTIONS[name](cube.astype(np.float32))
    np.testing.assert_allclose(FUNCTIONS[name](cube), expected, rtol=1e-4, atol=1e-5)


def test_masked_integers_are_missing(rng):
    cube = np.ma.masked_array(rng.integers(999, size=(12, 12, 4)).astype(">i2"))
    cube[3, 4] = np.ma.masked
    assert np.argwhere(~hs.prepare_scene(cube)[0].valid).tolist() == [[3, 4]]


def test_saturated_edge_pixel_is_not_padding(rng):
    cube = rng.integers(999, size=(40, 40, 4), dtype=np.uint16)
    cube[0, 5:7] = 65535
    assert not hs.prepare_scene(cube)[1].any()


def test_replicated_pixels_are_not_padding(rng):
    cube = rng.random((20, 20, 4)).repeat(3, 0).repeat(3, 1)
    assert not hs.prepare_scene(cube)[1].any()
