"""RCILD: an unrolled low-rank factorization with a learned denoiser of the coefficient images."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from pnpjax._arrays import as_inexact, matmul
from pnpjax._module import Module
from pnpjax.errors import InputError
from pnpjax.linalg.correlation import correlate

DEFAULT_RANK = 10
_ESTIMATE_WEIGHT = 0.9
_BATCH_NORM_EPSILON = 1e-5


class RCILD(Module):
    """RCILD, for a cube whose bands are divided by their noise levels and are not centered.

    With the pixels as the rows of Y, each stage k updates the factors of X = U Vᵀ:

        Z = 0.9 U Vᵀ + 0.1 Y,    V = polar(Zᵀ U),    U = Z V − Rₖ(Z V),

    where the DnCNN Rₖ is applied to each coefficient image. The start is U = Y V for the given
    orthonormal `basis` V, by default the 10 leading right singular vectors of Y. Rₖ is not an odd
    function, so the result depends slightly on the signs of those vectors. The authors take the
    signs from their SVD routine; here each vector's cubes sum to a negative number.

    The authors run inference in training mode, so each batch norm uses the statistics of the one
    coefficient image. This does the same; the stored running statistics barely denoise.

    Peng, Wang, Cao, Zhao, Yao, Zhang and Meng, "Learnable representative coefficient image denoiser
    for hyperspectral image", 2024.

    Attributes:
        first_kernels: The first convolution of each Rₖ. All kernels are HWIO.
        kernels: The inner convolutions, each followed by a batch norm and a ReLU.
        scales: The scales of those batch norms.
        biases: Their biases.
        last_kernels: The last convolution of each Rₖ.

    Example:
        ```py
        denoised = band_sigma * pj.io.load_cube_network("rcild")(cube / band_sigma)
        ```
    """

    first_kernels: Float[Array, "stages 3 3 1 width"]
    kernels: Float[Array, "stages layers 3 3 width width"]
    scales: Float[Array, "stages layers width"]
    biases: Float[Array, "stages layers width"]
    last_kernels: Float[Array, "stages 3 3 width 1"]

    def __call__(
        self,
        cube: Float[ArrayLike, "h w bands"],
        basis: Float[ArrayLike, "bands rank"] | None = None,
    ) -> Float[Array, "h w bands"]:
        cube = as_inexact(cube)
        if cube.ndim != 3 or jnp.iscomplexobj(cube):
            raise InputError(f"RCILD takes a real cube, got {cube.dtype} of shape {cube.shape}")
        return _denoise_cube(self, cube, None if basis is None else jnp.asarray(basis, cube.dtype))


@jax.jit
def _denoise_cube(network: RCILD, cube: Array, basis: Array | None) -> Array:
    network = jax.tree.map(lambda array: array.astype(cube.dtype), network)
    pixels = cube.reshape(-1, cube.shape[2])
    if basis is None:
        # The triangular factor has the same right singular vectors, and is small.
        vectors = jnp.linalg.svd(jnp.linalg.qr(pixels, "r"), full_matrices=False)[2]
        basis = vectors[:DEFAULT_RANK].T
        basis = basis * jnp.where((basis**3).sum(0) > 0, -1, 1)

    def apply_stage(factors: tuple[Array, Array], stage: RCILD) -> tuple[tuple[Array, Array], None]:
        u, v = factors
        blend = _ESTIMATE_WEIGHT * matmul(u, v.T) + (1 - _ESTIMATE_WEIGHT) * pixels
        left, _, right = jnp.linalg.svd(matmul(blend.T, u), full_matrices=False)
        v = matmul(left, right)
        u = matmul(blend, v)
        noise = jax.lax.map(
            functools.partial(_predict_noise, stage), u.T.reshape(-1, *cube.shape[:2], 1)
        )
        return (u - noise.reshape(u.shape[::-1]).T, v), None

    u, v = jax.lax.scan(apply_stage, (matmul(pixels, basis), basis), network)[0]
    return matmul(u, v.T).reshape(cube.shape)


def _predict_noise(stage: RCILD, image: Array) -> Array:
    def apply_layer(x: Array, weights: tuple[Array, Array, Array]) -> tuple[Array, None]:
        kernel, scale, bias = weights
        x = correlate(x, kernel)
        x = x - x.mean((0, 1, 2))
        gain = scale * jax.lax.rsqrt((x**2).mean((0, 1, 2)) + _BATCH_NORM_EPSILON)
        return jax.nn.relu(x * gain + bias), None

    x = jax.nn.relu(correlate(image[None], stage.first_kernels))
    x = jax.lax.scan(apply_layer, x, (stage.kernels, stage.scales, stage.biases))[0]
    return correlate(x, stage.last_kernels)
