"""DRUNet: a residual U-Net without biases, conditioned on a noise-level map."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from pnpjax._arrays import get_network_precision
from pnpjax._module import Module
from pnpjax.denoisers.inputs import as_image, as_noise_map
from pnpjax.errors import InputError
from pnpjax.linalg.correlation import correlate

ResidualKernels = Float[Array, "blocks 2 3 3 width width"]


class DRUNet(Module):
    """The denoiser of DPIR, for images in [0, 1] and noise levels up to 50/255.

    `pj.load_denoiser("drunet_gray.pth")` builds it from a state dict of the authors' or of
    DeepInverse's. It has four scales of residual blocks x ↦ x + K₂ relu(K₁ x), joined by strided
    and transposed convolutions and by additive skip connections. Unless both sides of the image are
    multiples of 8, the edge is replicated to multiples of 16. A grayscale network is applied per
    channel. `sigma` is a number or a noise-level map.

    Zhang, Li, Zuo, Zhang, Van Gool and Timofte, "Plug-and-play image restoration with deep denoiser
    prior", 2021.

    Attributes:
        head: The first kernel. All kernels are HWIO.
        encoder: For each scale, finest first, its residual blocks and its downsampling kernel.
        body: The residual blocks of the coarsest scale.
        decoder: For each scale, coarsest first, its upsampling kernel and its residual blocks.
        tail: The last kernel.

    >>> head = jnp.zeros((3, 3, 2, 1)).at[1, 1, 0].set(0.5)
    >>> network = DRUNet(head, (), jnp.zeros((1, 2, 3, 3, 1, 1)), (), head[:, :, :1])
    >>> network(jnp.ones((1, 2)), 0.1).tolist()
    [[0.5, 0.5]]
    """

    head: Float[Array, "3 3 _ _"]
    encoder: tuple[tuple[Array, Array], ...]
    body: ResidualKernels
    decoder: tuple[tuple[Array, Array], ...]
    tail: Float[Array, "3 3 _ _"]

    def __call__(self, x: Float[ArrayLike, "h w *c"], sigma: ArrayLike) -> Float[Array, "h w *c"]:
        return _apply_drunet(self, as_image(x), jnp.asarray(sigma))


@jax.jit
def _apply_drunet(network: DRUNet, x: Array, sigma: Array) -> Array:
    network = jax.tree.map(lambda kernel: kernel.astype(x.dtype), network)
    image, noise_map = jnp.atleast_3d(x), as_noise_map(sigma, x)
    (height, width, channel_count), expected_count = image.shape, network.tail.shape[3]
    if channel_count == expected_count:
        batch = jnp.concatenate([image, noise_map.mean(2, keepdims=True)], 2)[None]
    elif expected_count == 1:
        batch = jnp.stack([image, noise_map], 3).transpose(2, 0, 1, 3)
    else:
        raise InputError(f"this DRUNet takes {expected_count} channels, got shape {x.shape}")
    if height % 8 or width % 8:
        batch = jnp.pad(batch, [(0, 0), (0, -height % 16), (0, -width % 16), (0, 0)], "edge")
    output = _apply_unet(network, batch)[:, :height, :width]
    return output.transpose(1, 2, 0, 3).reshape(x.shape)


def _apply_unet(network: DRUNet, x: Array) -> Array:
    precision = get_network_precision()
    skips = [correlate(x, network.head)]
    for blocks, kernel in network.encoder:
        x = _apply_residual_blocks(skips[-1], blocks)
        x = x.reshape(len(x), x.shape[1] // 2, 2, x.shape[2] // 2, 2, -1)
        skips.append(jnp.einsum("nhawbi,abio->nhwo", x, kernel, precision=precision))
    x = _apply_residual_blocks(skips[-1], network.body)
    for kernel, blocks in network.decoder:
        x = jnp.einsum("nhwi,abio->nhawbo", x + skips.pop(), kernel, precision=precision)
        x = _apply_residual_blocks(x.reshape(skips[-1].shape), blocks)
    return correlate(x + skips.pop(), network.tail)


def _apply_residual_blocks(x: Array, blocks: Array) -> Array:
    def apply_block(x: Array, kernels: Array) -> tuple[Array, None]:
        return x + correlate(jax.nn.relu(correlate(x, kernels[0])), kernels[1]), None

    return jax.lax.scan(apply_block, x, blocks)[0]
