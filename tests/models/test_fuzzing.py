"""Seeded fuzzing of the readers of weights."""

import json
import struct
import tracemalloc
import zipfile
import zlib

import h5py
import jax.numpy as jnp
import numpy as np
import pytest
from checkpoint_samples import SAMPLES, build_zip_checkpoint, write_matconvnet
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import pnpjax as pj
from pnpjax.models.published import load_network
from pnpjax.training import TrainingState

STATE = TrainingState({"w": jnp.ones((2, 3))}, (jnp.zeros(2),), None, 7)
INVALID_VALUES = [
    None,
    True,
    -1,
    0,
    2.5,
    10**5,
    10**30,
    np.nan,
    "",
    "a\nb",
    [],
    [10**5] * 2,
    {"a": []},
]


def corrupt_bytes(data, rng):
    data = bytearray(data)
    for _ in range(rng.integers(1, 4)):
        at, other = rng.integers(len(data) + 1, size=2)
        patch = [rng.bytes(1), b"\xff\xff\xff\x7f", b"", data[other : other + 20]][rng.integers(4)]
        data[at : at + rng.choice([len(patch), len(patch), 0, 1, 4])] = patch
    return bytes(data[: rng.integers(len(data))] if rng.random() < 0.1 else data)


def count_refusals(load, path, contents):
    """Any error but a one-line `InputError` fails the test, and so does much memory."""
    load(path)  # so that imports are not counted
    refusals = []
    tracemalloc.start()
    try:
        for content in contents:
            path.write_bytes(content)
            try:
                load(path)
            except pj.InputError as error:
                assert not isinstance(error.__cause__, MemoryError)
                refusals.append(str(error))
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()
    assert all(path.name in line and "\n" not in line for line in refusals)
    return len(refusals)


def restore(path):
    return pj.io.Checkpoint(path, {"rate": 0.1}).restore(STATE)


def compress_mat(mat):
    """A MAT file of one variable, with that variable compressed as MATLAB does it."""
    body = zlib.compress(mat[128:])
    return mat[:128] + struct.pack("<II", 15, len(body)) + body


@pytest.mark.parametrize("kind", ["legacy", "zip", "pickle in zip"])
def test_fuzzed_pytorch_files(tmp_path, rng, kind):
    path = tmp_path / "net.pth"
    path.write_bytes((SAMPLES / ("legacy.pth" if kind == "legacy" else "zip.pth")).read_bytes())
    if kind == "pickle in zip":
        pickled = zipfile.ZipFile(path).read("zip/data.pkl")
        contents = [
            build_zip_checkpoint(**{"data.pkl": corrupt_bytes(pickled, rng)}) for _ in range(150)
        ]
    else:
        contents = [corrupt_bytes(path.read_bytes(), rng) for _ in range(150)]
    assert count_refusals(load_network, path, contents) > 60


@pytest.mark.parametrize("pack", [bytes, compress_mat])
def test_fuzzed_matconvnet_files(tmp_path, rng, pack):
    path = write_matconvnet(tmp_path / "net.mat", (3, 3, 1, 2), (3, 3, 2))
    original = path.read_bytes()
    path.write_bytes(pack(original))
    contents = [pack(corrupt_bytes(original, rng)) for _ in range(300)]
    assert count_refusals(load_network, path, contents) > 100


def test_fuzzed_matconvnet_files_in_hdf5(tmp_path, rng):
    path = tmp_path / "net.mat"
    with h5py.File(path, "w", userblock_size=512) as file:
        arrays = np.ones((1, 1, 3, 3)), np.ones((1, 1))
        cells = [file.create_dataset(f"#refs#/{k}", data=a).ref for k, a in enumerate(arrays)]
        file.create_dataset("#refs#/layer/weights", data=[cells], dtype=h5py.ref_dtype)
        file.create_dataset("net/layers", data=[[file["#refs#/layer"].ref]], dtype=h5py.ref_dtype)
    contents = [corrupt_bytes(path.read_bytes(), rng) for _ in range(100)]
    assert count_refusals(load_network, path, contents) > 30


def test_matconvnet_expansion_is_limited(tmp_path):
    path = write_matconvnet(tmp_path / "net.mat", (3, 3, 1, 10**4), (3, 3, 10**4))
    path.write_bytes(compress_mat(path.read_bytes()))
    with pytest.raises(pj.InputError, match="far more bytes"):
        load_network(path)


@pytest.mark.parametrize("kind", ["weights", "checkpoint"])
def test_fuzzed_safetensors_files(tmp_path, rng, kind):
    path = tmp_path / "net.safetensors"
    if kind == "weights":
        pj.io.save_weights(path, pj.unrolled.Unrolled({"lam": 0.1}, steps=2))
    else:
        pj.io.Checkpoint(path, {"rate": 0.1}).save(STATE)
    contents = [corrupt_bytes(path.read_bytes(), rng) for _ in range(200)]
    load = pj.io.load_weights if kind == "weights" else restore
    assert count_refusals(load, path, contents) > 150


@pytest.mark.parametrize(
    "settings",
    [
        {"architecture": "ista-net", "plus": True, "steps": 1, "width": 4},
        {"architecture": "unet", "widths": [4], "depths": [1]},
        {"architecture": "constrained", "filters": 2, "side": 3, "pieces": 1},
        {"architecture": "star-net", "steps": 1, "robust": False},
        {"architecture": "lista", "shape": [2, 3], "steps": 2, "shared": False},
        {"architecture": "lista-cp", "shape": [2, 3], "steps": 2, "support": 0.1},
        {"architecture": "unrolled", "params": {"lam": 1.0}, "steps": 2},
    ],
    ids=lambda settings: settings["architecture"],
)
def test_weights_settings_have_bounded_memory(tmp_path, settings):
    path, contents = tmp_path / "net.safetensors", []
    description = {"kind": "model weights", "version": 1, "architecture": settings["architecture"]}
    settings = {key: value for key, value in settings.items() if key != "architecture"}
    for key in settings:
        for value in [None, -1, 10**5, "a\nb", [10**5] * 2]:
            header = json.dumps(description | {"settings": settings | {key: value}})
            save_file({"w": np.ones(1)}, path, {"pnpjax": header})
            contents.append(path.read_bytes())
    pj.io.save_weights(path, pj.unrolled.Unrolled({"lam": 0.1}, steps=2))
    assert count_refusals(pj.io.load_weights, path, contents) == len(contents)


def test_cube_checkpoint_with_nan_is_refused(monkeypatch):
    tensors = {f"apply_{role}.{axis}": np.eye(9) for role in "ADW" for axis in range(3)}
    tensors["lmbda.0"] = np.full(729, np.nan)
    monkeypatch.setattr("pnpjax.models.torch_files.read_torch", lambda _: tensors)
    with pytest.raises(pj.InputError, match="holds NaN"):
        pj.io.load_cube_network("net.pth")


def test_invalid_checkpoint_description_is_refused(tmp_path):
    path, other, contents = tmp_path / "run", tmp_path / "other", []
    pj.io.Checkpoint(path, {"rate": 0.1}).save(STATE)
    with safe_open(path, "numpy") as file:
        description = json.loads(file.metadata()["pnpjax"])
    headers = [
        json.dumps(description | {key: odd}) for key in description for odd in INVALID_VALUES
    ]
    for header in [*headers, "[" * 10**5]:
        save_file(load_file(path), other, {"pnpjax": header})
        contents.append(other.read_bytes())
    # What passes is a version of True, and a step of 0, 10⁵ or 10³⁰.
    assert count_refusals(restore, path, contents) == len(contents) - 4
