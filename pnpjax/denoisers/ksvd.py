"""Denoising by sparse coding in a dictionary that K-SVD learns from the noisy image."""

import functools
import math
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int

from pnpjax._arrays import Scalar, as_inexact, matmul, safe_divide
from pnpjax._module import Module
from pnpjax.denoisers.inputs import validate_denoiser_inputs
from pnpjax.denoisers.noise_units import apply_at_unit_noise
from pnpjax.denoisers.patch_averaging import (
    Plane,
    Rows,
    average_patches,
    extract_rows,
    map_decorrelated_channels,
    sample_corners,
)
from pnpjax.errors import InputError

Dictionary = Float[Array, "atoms pixels"]

_MAX_SPARSITY = 16
_RAMP_WIDTH = 0.4  # relative to the tolerance
_BATCH_SIZE = 128
_MAX_PATCHES_PER_ATOM = 512


class KSVD(Module):
    """K-SVD denoising, for grayscale and color images, differentiable in the image and `sigma`.

    Each patch y of n pixels, minus its mean, is coded by orthogonal matching pursuit until

        ‖y − Dα‖² ≤ n (threshold·σ)²,

    and the patches Dα are averaged. The dictionary D starts as an overcomplete DCT. Each training
    step codes a sample of the patches, then refits one atom at a time by a rank-one approximation.

    Elad and Aharon, "Image denoising via sparse and redundant representations over learned
    dictionaries" (2006). Here one power iteration replaces each SVD, the last atom of a code fades
    in with the residual, and sparser patches weigh more in the average. A code has at most 16
    atoms; any residual above the tolerance is kept. The gradient treats D and the supports as
    constants. Channels are decorrelated as in `BM3D`, and each has its own dictionary.

    Args:
        threshold: The root mean square residual at which coding stops, in units of `sigma`.
        side: The side of a patch.
        atom_count: The size of the dictionary.
        steps: The number of training steps. Zero keeps the DCT.
        sample_count: The maximum number of training patches.

    Example:
        >>> noise = 0.1 * jax.random.normal(jax.random.key(0), (16, 16))
        >>> bool(KSVD(steps=1)(noise, 0.1).std() < 0.03)
        True
    """

    threshold: Scalar = eqx.field(default=1.1, converter=as_inexact)
    side: int = eqx.field(default=8, static=True)
    atom_count: int = eqx.field(default=256, static=True)
    steps: int = eqx.field(default=10, static=True)
    sample_count: int = eqx.field(default=12_800, static=True)

    def __check_init__(self) -> None:
        for name, minimum in {"side": 2, "atom_count": 1, "steps": 0, "sample_count": 1}.items():
            if getattr(self, name) < minimum:
                raise InputError(f"{name} must be at least {minimum}, got {getattr(self, name)}")

    def __call__(self, x: Float[ArrayLike, "h w *c"], sigma: Scalar) -> Float[Array, "h w *c"]:
        return _apply_ksvd(self, *validate_denoiser_inputs(x, sigma))


class Codes(NamedTuple):
    """Sparse codes: row i is approximated by Σₖ values[k, i] · dictionary[indices[k, i]]."""

    indices: Int[Array, "sparsity patches"]
    values: Float[Array, "sparsity patches"]
    residual: Rows


def encode_rows(dictionary: Dictionary, rows: Rows, tolerance: Scalar) -> Codes:
    """Run orthogonal matching pursuit on each row, until its squared residual is near `tolerance`.

    The projection on each orthogonalized atom is scaled by a ramp in the squared residual before
    that atom, which passes one half at `tolerance`.
    """
    min_power = (1 - _RAMP_WIDTH / 2) * jnp.asarray(tolerance)
    indices, basis, triangle = _select_atoms(*lax.stop_gradient((dictionary, rows, min_power)))
    projections = jnp.sum(basis * rows, 2)
    last_power = jnp.sum((rows - jnp.sum(projections[..., None] * basis, 0)) ** 2, 1)
    powers = last_power + matmul(jnp.tri(len(basis), dtype=rows.dtype).T, projections**2)
    projections *= jnp.clip((powers - min_power) / (_RAMP_WIDTH * tolerance), 0, 1)
    values = jnp.sum(projections[:, None] * triangle, 0)
    return Codes(indices, values, rows - jnp.sum(projections[..., None] * basis, 0))


def _select_atoms(dictionary: Dictionary, rows: Rows, min_power: Array) -> tuple[Array, ...]:
    """Return the selected atoms' indices, their orthonormal basis, and it in terms of them."""
    (count, size), dtype = rows.shape, rows.dtype
    sparsity = min(_MAX_SPARSITY, size - 1, len(dictionary))

    def is_unfinished(state: tuple[Array, ...]) -> Array:
        return (state[0] < sparsity) & (jnp.sum(state[1] ** 2, 1) > min_power).any()

    def add_atom(state: tuple[Array, ...]) -> tuple[Array, ...]:
        k, residual, indices, basis, triangle = state
        scores = abs(matmul(residual, dictionary.T))
        # Two reductions vectorize on a CPU, where `argmax` does not.
        is_best = scores == scores.max(1, keepdims=True)
        index = jnp.where(is_best, jnp.arange(len(dictionary), dtype=dtype), 0).max(1)
        index = index.astype(jnp.int32)

        def subtract_projection(j: Array, pair: tuple[Array, Array]) -> tuple[Array, Array]:
            overlap = jnp.sum(basis[j] * pair[0], 1)
            return pair[0] - overlap[:, None] * basis[j], pair[1] - overlap * triangle[j]

        unit = jnp.zeros((sparsity, count), dtype).at[k].set(1)
        direction, row = lax.fori_loop(0, k, subtract_projection, (dictionary[index], unit))
        length = jnp.linalg.norm(direction, axis=1)
        scale = jnp.where(length > 1e-3, 1 / length, 0)  # zero for a linearly dependent atom
        direction *= scale[:, None]
        residual -= jnp.sum(direction * residual, 1, keepdims=True) * direction
        updates = indices.at[k].set(index), basis.at[k].set(direction)
        return k + 1, residual, *updates, triangle.at[k].set(row * scale)

    indices = jnp.zeros((sparsity, count), jnp.int32)
    basis, triangle = (
        jnp.zeros((sparsity, count, size), dtype),
        jnp.zeros((sparsity, *indices.shape), dtype),
    )
    return lax.while_loop(is_unfinished, add_atom, (jnp.int32(0), rows, indices, basis, triangle))[
        2:
    ]


def update_atoms(dictionary: Dictionary, codes: Codes) -> Dictionary:
    """Refit each atom and its coefficients in turn, on the first 512 patches that use it."""
    atom_count, (sparsity, patch_count) = len(dictionary), codes.values.shape
    values = codes.values.T.ravel()
    keys = jnp.where(values != 0, codes.indices.T.ravel(), atom_count)
    order = jnp.argsort(keys)
    bounds = jnp.searchsorted(keys[order], jnp.arange(atom_count + 1))

    def update_atom(residual: Rows, inputs: tuple[Array, ...]) -> tuple[Rows, Array]:
        atom, start, stop = inputs
        positions = start + jnp.arange(min(_MAX_PATCHES_PER_ATOM, patch_count))
        entries, is_used = order.at[positions].get(mode="clip"), positions < stop
        old_values = jnp.where(is_used, values[entries], 0)
        old_term = jnp.outer(old_values, atom)
        error = jnp.where(is_used[:, None], residual[entries // sparsity] + old_term, 0)
        direction = matmul(safe_divide(old_values, jnp.sum(old_values**2)), error)
        atom = jnp.where(start < stop, direction / jnp.linalg.norm(direction), atom)
        change = old_term - jnp.outer(matmul(error, atom), atom)
        return residual.at[entries // sparsity].add(change), atom

    return lax.scan(update_atom, codes.residual, (dictionary, bounds[:-1], bounds[1:]))[1]


@jax.jit
def _apply_ksvd(model: KSVD, x: Array, sigma: Array) -> Array:
    denoise = functools.partial(map_decorrelated_channels, functools.partial(_denoise_plane, model))
    return apply_at_unit_noise(denoise, x, sigma, model.side)


def _denoise_plane(model: KSVD, plane: Plane) -> Plane:
    side = model.side
    tolerance = (side * jnp.asarray(model.threshold, plane.dtype)) ** 2
    dictionary = _train_dictionary(model, *lax.stop_gradient((plane, tolerance)))

    def estimate_batch(corners: Array) -> tuple[Array, Rows, Array]:
        rows = extract_rows(plane, corners, side)
        _, values, residual = encode_rows(dictionary, rows - rows.mean(1, keepdims=True), tolerance)
        power = jnp.sum(residual**2, 1, keepdims=True)
        limit = (1 + _RAMP_WIDTH / 2) * tolerance
        sparsity = jnp.sum(values**2 / (values**2 + 1), 0)
        return (
            corners,
            rows - residual * limit / jnp.maximum(power, limit),
            1 / (1 + sparsity[:, None]),
        )

    corners = jnp.indices(tuple(length - side + 1 for length in plane.shape), jnp.int32)
    return average_patches(estimate_batch, jnp.moveaxis(corners, 0, 2), plane, side)


def _train_dictionary(model: KSVD, plane: Plane, tolerance: Array) -> Dictionary:
    rows = extract_rows(
        plane, sample_corners(plane.shape, model.side, model.sample_count), model.side
    )
    rows -= rows.mean(1, keepdims=True)
    # Patches of similar energy need similar numbers of atoms, so each batch stops early.
    rows = rows[jnp.argsort(-jnp.sum(rows**2, 1))]
    batches = jnp.pad(rows, ((0, -len(rows) % _BATCH_SIZE), (0, 0)))
    batches = batches.reshape(-1, _BATCH_SIZE, model.side**2)

    def run_step(_: Array, dictionary: Dictionary) -> Dictionary:
        codes = lax.map(lambda batch: encode_rows(dictionary, batch, tolerance), batches)
        indices, values = (part.swapaxes(0, 1).reshape(part.shape[1], -1) for part in codes[:2])
        residual = codes.residual.reshape(-1, model.side**2)
        return update_atoms(dictionary, Codes(indices, values, residual))

    initial = jnp.asarray(_build_dct_dictionary(model.side, model.atom_count), plane.dtype)
    return lax.fori_loop(0, model.steps, run_step, initial)


def _build_dct_dictionary(side: int, atom_count: int) -> Float[np.ndarray, "atoms pixels"]:
    """Return the lowest-frequency separable cosines, with zero mean and unit norm."""
    count = max(math.isqrt(atom_count) + 1, side)
    cosines = np.cos(np.pi / count * np.outer(np.arange(count), np.arange(side) + 0.5))
    order = np.argsort(np.add.outer(np.arange(count), np.arange(count)), axis=None, kind="stable")
    atoms = np.kron(cosines, cosines)[order[1 : atom_count + 1]]
    atoms -= atoms.mean(1, keepdims=True)
    return atoms / np.linalg.norm(atoms, axis=1, keepdims=True)
