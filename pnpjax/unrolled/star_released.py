"""The forward pass that the authors of STAR-Net and SMDS-Net released, for comparison."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from pnpjax._arrays import HIGHEST, as_inexact, cast_to_precision_of, matmul
from pnpjax._module import Module
from pnpjax.errors import InputError
from pnpjax.unrolled.star import Basis, Cube
from pnpjax.unrolled.star_blocks import SIDE

Separable = Float[Array, "3 9 9"]
Strip = Float[Array, "9 81 blocks"]


class ReleasedSTARNet(Module):
    """Sparse coding of every 9×9×9 block x of the subspace images, less its mean:

        b = shrink(Q x, t₀);    b ← shrink(b − C (D b − x), tₖ) for each stage;    x̂ = W b

    This is SMDS-Net (Xiong et al., 2022), and also all that the released STAR-Net program runs:
    its low-rank step is in a loop that is never entered. `pj.io.load_cube_network` reads the
    published checkpoints, which expect a cube whose maximum is 1 and which is not whitened.

    Attributes:
        matrices: C, D and W, each a matrix for the channels, the rows and the columns.
        thresholds: t₀ and each stage's, one for each coefficient. Some published ones are negative.

    Example:
        >>> network = ReleasedSTARNet(jnp.tile(jnp.eye(9), (3, 3, 1, 1)), jnp.zeros((2, 9, 81)))
        >>> round(float(network(jnp.ones((9, 10, 2)), jnp.eye(2)).mean()), 4)
        1.0
    """

    matrices: Float[Array, "3 3 9 9"]
    thresholds: Float[Array, "stages+1 9 81"]

    def __call__(self, cube: ArrayLike, basis: ArrayLike) -> Cube:
        """Denoise `cube` within the span of `basis`, such as the one that `hysime` finds."""
        cube, basis = as_inexact(cube), as_inexact(basis)
        if cube.ndim != 3 or min(cube.shape[:2]) < SIDE or basis.shape[:-1] != cube.shape[2:]:
            raise InputError(
                f"expected a cube of at least 9×9 pixels and a basis with a row for each band, "
                f"got shapes {cube.shape} and {basis.shape}"
            )
        return _run_forward_pass(self, cube, basis.astype(cube.dtype))


@jax.jit
def _run_forward_pass(network: ReleasedSTARNet, cube: Cube, basis: Basis) -> Cube:
    network = cast_to_precision_of(cube, network)
    basis = jnp.pad(basis, [(0, 0), (0, max(SIDE - basis.shape[1], 0))])
    images = jnp.moveaxis(matmul(cube, basis), 2, 0)
    channels, rows, columns = (n - SIDE + 1 for n in images.shape)
    analysis, synthesis, output = network.matrices
    initial, gram = jnp.asarray(_build_initial_analysis(), cube.dtype), matmul(analysis, synthesis)

    def add_strip(total: Array, corner: Array) -> tuple[Array, None]:
        start, size = (corner[0], corner[1], jnp.zeros_like(corner[0])), (SIDE, SIDE, cube.shape[1])
        strip = lax.dynamic_slice(images, start, size)
        blocks = jnp.stack([strip[..., k : k + columns] for k in range(SIDE)], 2)
        blocks = blocks.reshape(SIDE, SIDE**2, columns)
        mean = blocks.mean((0, 1))
        bias = _apply_separable(analysis, blocks - mean)
        codes = _shrink_codes(_apply_separable(initial, blocks - mean), network.thresholds[0])
        codes, _ = lax.scan(
            lambda b, t: (_shrink_codes(b - _apply_separable(gram, b) + bias, t), None),
            codes,
            network.thresholds[1:],
        )
        blocks = (_apply_separable(output, codes) + mean).reshape(SIDE, SIDE, SIDE, columns)
        strip = lax.dynamic_slice(total, start, size)
        for k in range(SIDE):
            strip += jnp.pad(blocks[:, :, k], [(0, 0), (0, 0), (k, SIDE - 1 - k)])
        return lax.dynamic_update_slice(total, strip, start), None

    corners = jnp.indices((channels, rows)).reshape(2, -1).T
    total, _ = lax.scan(add_strip, jnp.zeros_like(images), corners)
    c, r, w = (jnp.convolve(jnp.ones(n), jnp.ones(SIDE)) for n in (channels, rows, columns))
    average = total / (c[:, None, None] * r[:, None] * w).astype(cube.dtype)
    return matmul(jnp.moveaxis(average, 0, 2), basis.T)


def _apply_separable(matrices: Separable, blocks: Strip) -> Strip:
    spatial = jnp.kron(matrices[1], matrices[2])
    return jnp.einsum("ac,pq,cqn->apn", matrices[0], spatial, blocks, precision=HIGHEST)


def _shrink_codes(codes: Strip, thresholds: Float[Array, "9 81"]) -> Strip:
    """Apply soft thresholding, extended to negative thresholds."""
    return jax.nn.relu(codes - thresholds[..., None]) - jax.nn.relu(-codes - thresholds[..., None])


def _build_initial_analysis() -> Float[np.ndarray, "3 9 9"]:
    """Return Q, the inverse of a non-orthogonal cosine dictionary. No checkpoint stores it."""
    atoms = np.cos(np.pi / SIDE * np.outer(np.arange(SIDE), np.arange(SIDE)))
    atoms[:, 1:] -= atoms[:, 1:].mean(0)
    return np.stack(3 * [np.linalg.inv(atoms / np.linalg.norm(atoms, axis=0))])
