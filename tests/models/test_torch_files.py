import os
import pickle

import numpy as np
import pytest
from checkpoint_samples import SAMPLES, build_zip_checkpoint, write_matconvnet

import pnpjax as pj
from pnpjax.models import read_torch


@pytest.mark.quick
@pytest.mark.parametrize("name", ["legacy.pth", "zip.pth"])
def test_both_formats_match_pytorch(name):
    expected = np.load(SAMPLES / "expected.npz")
    denoiser = pj.load_denoiser(SAMPLES / name)
    np.testing.assert_allclose(denoiser(expected["x"], 0.1), expected["denoised"], atol=1e-6)


@pytest.mark.parametrize("protocol", [2, 4])
def test_pickled_code_is_named_and_never_run(tmp_path, protocol):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    payload = pickle.dumps(Trap(), protocol)
    for content in (payload, build_zip_checkpoint(**{"data.pkl": payload})):
        (tmp_path / "net.pth").write_bytes(content)
        with pytest.raises(pj.InputError, match=r"would run '\w+\.mkdir'"):
            pj.load_denoiser(tmp_path / "net.pth")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("replacements", "message"),
    [
        ({"0": bytes(10**7)}, "far more bytes"),
        ({"0": bytes(8)}, "damaged"),
        ({"data.pkl": b"\x80\x02}r\xff\xff\xff\x7f."}, "no tensors"),  # a huge memo index
        ({"data.pkl": b"\x80\x02]q\x00h\x00a."}, "no tensors"),  # a list inside itself
        ({"data.pkl": b"\x80\x02})" + b"q\x00h\x00\x86" * 80 + b"Ns."}, "no tensors"),  # 2⁸⁰ hashes
    ],
)
def test_pickle_resource_limits(tmp_path, replacements, message):
    (tmp_path / "net.pth").write_bytes(build_zip_checkpoint(**replacements))
    with pytest.raises(pj.InputError, match=message):
        read_torch(tmp_path / "net.pth")


def test_layer_mismatch_error_names_shapes(tmp_path):
    whole = write_matconvnet(tmp_path / "a.mat", (3, 3, 1, 4), (3, 3, 4))
    assert [k.shape for k in pj.load_denoiser(whole).kernels] == [(3, 3, 1, 4), (3, 3, 4, 1)]
    with pytest.raises(pj.InputError, match=r"layers\{2\}.*\(3, 3, 5, 1\), not \(3, 3, 4, 1\)"):
        pj.load_denoiser(write_matconvnet(tmp_path / "b.mat", (3, 3, 1, 4), (3, 3, 5)))


def test_corrupt_matconvnet_file_is_refused(data_dir, tmp_path):
    original = (data_dir / "weights/FFDNet_gray.mat").read_bytes()
    for content in (original[:100], original[:600], original[:-5000], original[:2000] + original):
        (tmp_path / "net.mat").write_bytes(content)
        with pytest.raises(pj.InputError, match="cannot load"):
            pj.load_denoiser(tmp_path / "net.mat")


def test_bfloat16_is_read_beside_numpy_scalars_and_a_namespace():
    ((name, tensor),) = read_torch(SAMPLES / "mixed.pth").items()
    assert (name, tensor.dtype) == ("model.weight", np.float32)
    assert tensor.tolist() == [[1.5, 3], [-2, 0.15625]]


@pytest.mark.parametrize(
    "name", [b"torch.nn.modules.conv\nConv2d", b"torch._utils\n_rebuild_qtensor"]
)
def test_pickled_module_or_unknown_tensor_type_is_refused(tmp_path, name):
    (tmp_path / "net.pth").write_bytes(
        build_zip_checkpoint(**{"data.pkl": b"\x80\x02c" + name + b"\n."})
    )
    with pytest.raises(pj.InputError, match="save only the state dict"):
        read_torch(tmp_path / "net.pth")
