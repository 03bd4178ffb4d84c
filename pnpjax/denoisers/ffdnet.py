"""FFDNet: a convolutional network at half resolution, conditioned on the noise level."""

from collections.abc import Sequence

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from pnpjax._arrays import safe_sqrt
from pnpjax._module import Module
from pnpjax.denoisers.dncnn import Stack
from pnpjax.denoisers.inputs import as_image, as_noise_map
from pnpjax.errors import InputError


class FFDNet(Module):
    """FFDNet, for images in [0, 1] and noise levels up to 75/255.

    Each 2×2 block of pixels becomes four channels, σ is appended as one more, and the output of
    the stack is unfolded again. An odd last row or column is repeated first.

    `sigma` is a number, or a noise-level map of shape (H, W) or `x.shape`. The network receives the
    map's root mean square over each block and over the channels that it processes jointly.

    Zhang, Zuo and Zhang, "FFDNet: toward a fast and flexible solution for CNN-based image
    denoising", 2018.

    Attributes:
        stacks: A network for each number of channels. For any other number, the
            single-channel network is applied per channel.
        predicts_noise: Whether the stacks return the noise, and not the clean image.

    >>> keep = jnp.zeros((3, 3, 5, 4)).at[1, 1, :4].set(jnp.eye(4))
    >>> FFDNet.from_layers([keep])(jnp.array([[1.0, 2.0, 3.0]]), 0.1).tolist()
    [[1.0, 2.0, 3.0]]
    """

    stacks: dict[int, Stack]
    predicts_noise: bool = eqx.field(static=True, default=False)

    @staticmethod
    def from_layers(
        kernels: Sequence[ArrayLike],
        biases: Sequence[ArrayLike] | None = None,
        predicts_noise: bool = False,
    ) -> FFDNet:
        """Build from HWIO kernels. Pixel (a, b) of channel c is input 4c + 2a + b."""
        stack = Stack(kernels, biases)
        return FFDNet({stack.kernels[-1].shape[3] // 4: stack}, predicts_noise)

    def __call__(self, x: Float[ArrayLike, "h w *c"], sigma: ArrayLike) -> Float[Array, "h w *c"]:
        return _apply_ffdnet(self, as_image(x), jnp.asarray(sigma))


@jax.jit
def _apply_ffdnet(network: FFDNet, x: Array, sigma: Array) -> Array:
    image, noise_map = jnp.atleast_3d(x), as_noise_map(sigma, x)
    height, width, channels = image.shape
    if channels not in network.stacks:
        if 1 not in network.stacks:
            raise InputError(f"this FFDNet takes {min(network.stacks)} channels, got {channels}")
        return jax.vmap(_apply_ffdnet, (None, 2, 2), 2)(network, x, noise_map)
    padding = (0, height % 2), (0, width % 2), (0, 0)
    image, noise_map = jnp.pad(image, padding, "edge"), jnp.pad(noise_map, padding, "edge")
    h, w = image.shape[0] // 2, image.shape[1] // 2
    blocks = image.reshape(h, 2, w, 2, channels).transpose(0, 2, 4, 1, 3).reshape(h, w, -1)
    level = safe_sqrt(jnp.mean(noise_map.reshape(h, 2, w, -1) ** 2, (1, 3)))[..., None]
    blocks = network.stacks[channels](jnp.concatenate([blocks, level], axis=2))
    image = blocks.reshape(h, w, channels, 2, 2).transpose(0, 3, 1, 4, 2).reshape(image.shape)
    output = image[:height, :width].reshape(x.shape)
    return x - output if network.predicts_noise else output
