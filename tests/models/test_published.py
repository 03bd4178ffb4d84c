import jax
import numpy as np
import pytest

import pnpjax as pj
from pnpjax.denoisers import DnCNN
from pnpjax.models import registry

GOLDEN = {
    "FFDNet_gray": "ffdnet",
    "FFDNet_color": "ffdnet",
    "net_gray": "ffdnet-ipol",
    "dncnn_25": "dncnn",
    "GD_Gray_Blind": "dncnn-blind",
    "DnCNN_noise15": "dncnn-15",
    "SimpleCNN_noise15": "simplecnn-15",
    "RealSN_SimpleCNN_noise15": "realsn-15",
    "RealSN_SimpleCNN_noise40": "realsn-40",
}


@pytest.mark.parametrize("stem", GOLDEN)
def test_networks_match_their_golden_arrays(data_dir, stem):
    golden = np.load(data_dir / "golden" / f"{stem}.npz")
    denoiser, x, sigma = pj.load_denoiser(GOLDEN[stem]), golden["input"], golden["sigma"]
    np.testing.assert_allclose(denoiser(x, sigma), golden["output"], atol=1e-4)
    if "output_odd" in golden:
        np.testing.assert_allclose(denoiser(x[:47, :45], sigma), golden["output_odd"], atol=1e-4)


@pytest.mark.parametrize(("name", "expected"), [("ffdnet", 29.96), ("dncnn", 30.10)])
def test_psnr_on_the_first_image_of_set12(data_dir, rng, name, expected):
    truth = pj.read(data_dir / "images/set12/01.png") / 255
    x = pj.load_denoiser(name)(truth + 25 / 255 * rng.standard_normal(truth.shape), 25 / 255)
    assert float(pj.metrics.psnr(x.clip(0, 1), truth)) == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize(("level", "min_gain"), [(2, -0.2), (10, 1.5), (60, 8)])
def test_fixed_level_network_gain_at_other_levels(data_dir, rng, level, min_gain):
    truth = pj.read(data_dir / "images/set12/01.png")[40:88, 90:138] / 255
    y = truth + level / 255 * rng.standard_normal(truth.shape)
    assert pj.metrics.isnr(pj.load_denoiser("dncnn")(y, level / 255), truth, y) > min_gain


def test_published_file_is_identified_by_hash(data_dir, tmp_path):
    copy = tmp_path / "my weights.PTH"
    copy.write_bytes((data_dir / "weights/SimpleCNN_noise15.pth").read_bytes())
    assert pj.load_denoiser(copy).trained_sigma == 15 / 255


def test_denoiser_loaded_under_jit_leaks_no_tracer(data_dir):
    registry._load_published.cache_clear()
    x = np.eye(6, dtype=np.float32)
    inside = jax.jit(lambda v: pj.load_denoiser("simplecnn-15")(v, 0.1))(x)
    np.testing.assert_allclose(pj.load_denoiser("simplecnn-15")(x, 0.1), inside, atol=1e-6)


@pytest.mark.quick
def test_fixed_level_network_scaling_and_gradient(rng, x64):
    kernels = [rng.normal(size=(3, 3, 1, 4)), rng.normal(size=(3, 3, 4, 1))]
    network = DnCNN(kernels, [rng.normal(size=4), rng.normal(size=1)], trained_sigma=0.1)
    x = rng.normal(size=(5, 7, 2))
    np.testing.assert_allclose(network(0.5 + 3 * x, 0.3) - 0.5, 3 * (network(0.5 + x, 0.1) - 0.5))
    np.testing.assert_array_equal(network(x, 0.0), x)
    total = jax.jit(jax.value_and_grad(lambda sigma: network(x, sigma).sum()))
    expected = (total(0.2 + 1e-7)[0] - total(0.2 - 1e-7)[0]) / 2e-7
    np.testing.assert_allclose(total(0.2)[1], expected, rtol=1e-5)


def test_unknown_name_error_lists_choices():
    with pytest.raises(pj.InputError, match=r"unknown denoiser 'fdnet'.*ffdnet"):
        pj.load_denoiser("fdnet")
