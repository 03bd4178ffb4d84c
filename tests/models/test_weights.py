import json
import pickle

import equinox as eqx
import flax.linen as nn
import jax
import numpy as np
import pytest
from flax import nnx
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import pnpjax as pj
from pnpjax.denoisers.blind import estimate_scale
from pnpjax.models import load_prior, tables
from pnpjax.models.weights import PACKAGED, load_packaged

DEFAULT = PACKAGED / "default.safetensors"


def write_modified_weights(path, change_arrays=lambda arrays: None, **changes):
    with safe_open(DEFAULT, "numpy") as file:
        description = json.loads(file.metadata()["pnpjax"]) | changes
    arrays = load_file(DEFAULT)
    change_arrays(arrays)
    save_file(arrays, path, {"pnpjax": json.dumps(description)})
    return path


def test_packaged_weights_are_small():
    assert DEFAULT.stat().st_size < 4e6


@pytest.mark.parametrize("name", ["default", "constrained"])
def test_weights_round_trip(name, tmp_path):
    model = jax.tree.map(lambda leaf: np.asarray(leaf) * 1.0001, pj.load_denoiser(name))
    pj.io.save_weights(tmp_path / "model.safetensors", model)
    loaded = pj.load_denoiser(tmp_path / "model.safetensors")
    assert eqx.tree_equal(jax.device_get(loaded), model)


@pytest.mark.parametrize("name", ["default", "blind", "restoration"])
def test_unchecked_packaged_network_equals_checked_one(name):
    checked = pj.io.load_weights(PACKAGED / f"{name}.safetensors")
    assert eqx.tree_equal(load_packaged(name), checked, typematch=True)


def test_weights_load_as_float32_in_double_precision_mode(x64):
    leaves = jax.tree.leaves(pj.io.load_weights(DEFAULT))
    assert {leaf.dtype for leaf in leaves} == {np.dtype("float32")}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": 2}, "format version 2.*upgrade"),
        ({"kind": "a training checkpoint"}, "holds a training checkpoint, not model weights"),
        ({"architecture": "os:system"}, "unknown architecture"),
        ({"settings": {"depths": [10**9] * 3}}, "depths between 0 and 32"),
        ({"settings": {"heads": 2}}, "invalid settings for unet"),
        ({"settings": {"widths": [32, 64, 64]}}, r"has shape \(.*128.*\), not \(.*64.*\)"),
        (
            {"change_arrays": lambda arrays: arrays.pop("params/up0")},
            "lacks the array 'params/up0'",
        ),
        ({"change_arrays": lambda arrays: arrays["params/up0"].fill(np.nan)}, "up0' is not finite"),
    ],
)
def test_invalid_weights_error_names_cause(changes, message, tmp_path):
    with pytest.raises(pj.InputError, match=message):
        pj.load_denoiser(write_modified_weights(tmp_path / "model.safetensors", **changes))


@pytest.mark.parametrize("content", [b"\0", pickle.dumps({}), "cut short"])
def test_non_safetensors_file_is_refused(content, tmp_path):
    path = tmp_path / "model.safetensors"
    path.write_bytes(DEFAULT.read_bytes()[:-100] if content == "cut short" else content)
    with pytest.raises(pj.InputError, match="damaged, or is not a safetensors file"):
        pj.load_denoiser(path)


def test_foreign_safetensors_file_is_refused(tmp_path):
    save_file({"weight": np.ones(3)}, tmp_path / "other.safetensors")
    with pytest.raises(pj.InputError, match="not written by pnpjax"):
        pj.load_denoiser(tmp_path / "other.safetensors")


def test_failed_save_preserves_existing_file(tmp_path):
    path = tmp_path / "model.safetensors"
    path.write_bytes(b"earlier")
    huge = jax.tree.map(lambda leaf: np.asarray(leaf) + 1e6, pj.load_denoiser("default"))
    with pytest.raises(pj.InputError, match=r"float16 array .* is not finite"):
        pj.io.save_weights(path, huge, dtype=np.float16)
    with pytest.raises(pj.InputError, match="holds no arrays"):
        pj.io.save_weights(path, nn.Dense(3))
    assert path.read_bytes() == b"earlier"


def test_load_denoiser_rejects_other_models(tmp_path):
    path = tmp_path / "schedule.safetensors"
    pj.io.save_weights(path, pj.unrolled.Unrolled({"lam": 0.1}, steps=2))
    with pytest.raises(pj.InputError, match="Unrolled, not a denoiser"):
        pj.load_denoiser(path)


class NNXModel(nnx.Module):
    def __init__(self, seed, width=3):
        rngs = nnx.Rngs(seed)
        self.layers = nnx.List([nnx.Linear(2, width, rngs=rngs), nnx.BatchNorm(width, rngs=rngs)])
        self.dropout = nnx.Dropout(0.5, rngs=rngs)

    def __call__(self, x):
        return self.dropout(self.layers[1](self.layers[0](x)))


@pytest.mark.parametrize("is_abstract", [False, True])
def test_nnx_model_round_trip(tmp_path, is_abstract):
    path, model, x = tmp_path / "a.safetensors", NNXModel(0), np.eye(8, 2, dtype="f4")
    model(x)  # changes the batch statistics and the random state
    pj.io.save_weights(path, model)
    like = nnx.eval_shape(lambda: NNXModel(1)) if is_abstract else NNXModel(1)
    loaded = pj.io.load_weights(path, like)
    np.testing.assert_array_equal(loaded.layers[1].mean[...], model.layers[1].mean[...])
    np.testing.assert_array_equal(loaded(x), model(x))
    assert is_abstract or not like.layers[1].mean[...].any()
    with pytest.raises(pj.InputError, match=r"user-defined NNXModel.*like=model"):
        pj.load_denoiser(path)
    with pytest.raises(pj.InputError, match=r"has shape \(3,\), not \(4,\)"):
        pj.io.load_weights(path, jax.eval_shape(lambda: NNXModel(1, width=4)))


@pytest.mark.parametrize(
    "build",
    [
        lambda key: eqx.nn.MLP(2, 1, 3, 1, key=key),
        lambda key: nn.Dense(3, param_dtype=jax.numpy.bfloat16).init(key, np.ones(2)),
    ],
    ids=["equinox", "linen"],
)
def test_custom_model_round_trip(tmp_path, build):
    model = build(jax.random.key(0))
    pj.io.save_weights(tmp_path / "a.safetensors", model)
    assert eqx.tree_equal(
        pj.io.load_weights(tmp_path / "a.safetensors", build(jax.random.key(1))), model
    )


def test_every_packaged_denoiser_is_listed():
    def read_architecture(path):
        with safe_open(path, "numpy") as file:
            return json.loads(file.metadata()["pnpjax"])["architecture"]

    files = PACKAGED.glob("*.safetensors")
    stems = {f.stem for f in files if read_architecture(f) in tables.DENOISER_ARCHITECTURES}
    assert stems == set(tables.PACKAGED_DENOISERS)


def test_blind_denoiser_ignores_sigma_and_is_not_a_prior(rng):
    x, denoiser = rng.random((16, 16), "f4"), pj.load_denoiser("blind")
    np.testing.assert_array_equal(denoiser(x, 0.0), denoiser(x, 0.3))
    np.testing.assert_allclose(denoiser(x, 0.0), denoiser.network(x, estimate_scale(x)), 1e-5)
    with pytest.raises(pj.InputError, match="cannot be a prior"):
        load_prior("blind")
