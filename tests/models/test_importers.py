"""DRUNet, FastDVDnet and RCILD against PyTorch outputs from checkpoints/make_references.py."""

import jax
import numpy as np
import pytest
from checkpoint_samples import SAMPLES

import pnpjax as pj
from pnpjax.models import published, read_torch


@pytest.fixture(scope="module")
def references():
    return dict(np.load(SAMPLES / "references.npz"))


@pytest.mark.parametrize("name", ["drunet_gray", "drunet_color"])
def test_drunet_matches_deepinverse(references, name):
    actual = pj.load_denoiser(SAMPLES / f"{name}.pth")(references[f"{name}_x"], 0.1)
    np.testing.assert_allclose(actual, references[f"{name}_y"], atol=1e-5)


def test_grayscale_drunet_is_applied_per_channel(references):
    x, network = references["drunet_gray_x"], pj.load_denoiser(SAMPLES / "drunet_gray.pth")
    actual = network(np.dstack([1 - x, x]), np.full(x.shape[:2], 0.1))
    np.testing.assert_allclose(actual[..., 1:], references["drunet_gray_y"], atol=1e-5)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"m_head.bias": np.zeros(3)}, "m_head.bias is not part of a DRUNet"),
        (
            {"m_up2.0.weight": np.zeros((2, 4, 2, 2))},
            r"m_up2.0.weight has shape .* not \(4, 2, 2, 2\)",
        ),
    ],
)
def test_drunet_variant_is_refused(monkeypatch, changes, message):
    tensors = read_torch(SAMPLES / "drunet_gray.pth") | changes
    monkeypatch.setattr(
        published, "read_torch", lambda _: {f"module.{k}": v for k, v in tensors.items()}
    )
    with pytest.raises(pj.InputError, match=message):
        pj.load_denoiser("net.pth")


def test_fastdvdnet_matches_pytorch(data_dir, references):
    actual = pj.io.load_fastdvdnet()(references["fastdvdnet_x"], 0.1)
    np.testing.assert_allclose(actual, references["fastdvdnet_y"], atol=1e-4)
    gray = jax.ShapeDtypeStruct((7, 9, 1), np.float32)
    assert jax.eval_shape(pj.io.load_fastdvdnet(), gray, 0.1).shape == (7, 9, 1)
    with pytest.raises(pj.InputError, match=r"lacks temp1\.inc"):
        pj.io.load_fastdvdnet(SAMPLES / "zip.pth")


def test_rcild_matches_pytorch(data_dir, references):
    actual = pj.io.load_cube_network("rcild")(references["rcild_x"], references["rcild_basis"])
    np.testing.assert_allclose(actual, references["rcild_y"], atol=1e-4)
