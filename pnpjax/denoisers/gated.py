"""The network inside `UNet`: it predicts the noise in images whose noise level is 1."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.nn.initializers import Initializer
from jaxtyping import Array, Bool, Float

from pnpjax._arrays import HIGHEST, Shape, get_network_precision, matmul, pad_by_reflection
from pnpjax.linalg.correlation import correlate

FeatureMaps = Float[Array, "n h w c"]
_FILTER_SIZE = 6  # of the filters that read the image
_MIN_RELATIVE_VARIANCE = 1e-8


def _make_initializer(scale: float = 1.0) -> Initializer:
    return nn.initializers.variance_scaling(scale**2, "fan_in", "normal")


class _Layer(nn.Module):
    def get_weight(self, name: str, initializer: Initializer, shape: Shape) -> Array:
        """`param`, without tracing the initializer at every use to check the shape."""
        if self.is_initializing():
            return self.param(name, initializer, shape)
        return self.get_variable("params", name)


def _project_channels(x: Array, kernel: Array) -> Array:
    """A 1×1 convolution. As a plain matrix product, its derivative needs no transposed copy."""
    precision = None if x.dtype == jnp.bfloat16 else get_network_precision()
    pixels = jnp.matmul(x.reshape(-1, x.shape[-1]), kernel.astype(x.dtype), precision=precision)
    return pixels.reshape(*x.shape[:-1], -1)


def _correlate_fast(x: Array, kernel: Array, padding: str) -> Array:
    """A convolutional layer at the accelerator's default precision and with its own gradients."""
    layout = ("NHWC", "HWIO", "NHWC")
    kernel = kernel.astype(x.dtype)
    return jax.lax.conv_general_dilated(x, kernel, (1, 1), padding, dimension_numbers=layout)


def _compute_energy(x: Array) -> Array:
    return 1 + jnp.mean(x * x, -1, keepdims=True)


def _space_to_depth(x: Array) -> Array:
    n, h, w, c = x.shape
    return x.reshape(n, h // 2, 2, w // 2, 2, c).swapaxes(2, 3).reshape(n, h // 2, w // 2, 4 * c)


def _depth_to_space(x: Array) -> Array:
    n, h, w, c = x.shape
    return x.reshape(n, h, w, 2, 2, c // 4).swapaxes(2, 3).reshape(n, 2 * h, 2 * w, c // 4)


def _average_pool(x: Array) -> Array:
    n, h, w, c = x.shape
    return _space_to_depth(x).reshape(n, h // 2, w // 2, 4, c).mean(3)


class Embedding(_Layer):
    """Features at half size, from filters that sum to zero and so ignore the local mean."""

    width: int
    mixed_precision: bool

    @nn.compact
    def __call__(self, image: Array, variance: Array | None, is_gray: Array | None) -> Array:
        channels, margin, taps = image.shape[-1], _FILTER_SIZE // 2 - 1, _FILTER_SIZE // 2
        padded = pad_by_reflection(image, [0, margin, margin])
        kernel = self.get_weight("grey", _make_initializer(), (_FILTER_SIZE**2, 1, self.width))
        bias = self.get_weight("bias1", nn.initializers.zeros, (self.width,))
        if channels == 3:
            shape = (_FILTER_SIZE**2, 2, self.width)
            chroma = self.get_weight("chroma", _make_initializer(), shape)
            kernel = jnp.concatenate([kernel, chroma], 1)
            color_bias = self.get_weight("bias3", nn.initializers.zeros, (self.width,))
            bias = color_bias if is_gray is None else jnp.where(is_gray, bias, color_bias)
        centering = np.eye(len(kernel), dtype=kernel.dtype) - 1 / len(kernel)
        kernel = matmul(centering, kernel.reshape(len(kernel), -1))  # a product compiles no kernel
        kernel = kernel.reshape(taps, taps, -1, self.width)
        # Never in bfloat16, since the filters take small differences of large values.
        if self.mixed_precision:
            features = _correlate_fast(_space_to_depth(padded), kernel, "VALID")
        else:
            features = correlate(_space_to_depth(padded), kernel, "VALID", HIGHEST)
        if variance is not None:
            features *= jax.lax.rsqrt(jnp.maximum(variance, _MIN_RELATIVE_VARIANCE))
        return (bias + features).astype(jnp.bfloat16 if self.mixed_precision else image.dtype)


class Block(_Layer):
    """x + W ((K ∗ x + a) ⊙ (G x + b)) / √(1 + mean x²), which grows linearly with x."""

    @nn.compact
    def __call__(self, x: Array) -> Array:
        c, zeros = x.shape[-1], nn.initializers.zeros
        weights = (
            self.get_weight("kernel", _make_initializer(), (3, 3, c, c)),
            self.get_weight("bias", zeros, (c,)),
            self.get_weight("gate", _make_initializer(), (c, c)),
            self.get_weight("gate_bias", nn.initializers.ones, (c,)),
            self.get_weight("mix", zeros, (c, c)),
        )
        return _apply_block(x, *(weight.astype(x.dtype) for weight in weights))


@jax.jit(inline=jax.Inline.XLA_LATE)  # compiled once for all blocks of a level
def _apply_block(
    x: Array, kernel: Array, bias: Array, gate: Array, gate_bias: Array, mix: Array
) -> Array:
    value = (_correlate_fast if x.dtype == jnp.bfloat16 else correlate)(x, kernel, "SAME")
    value = value.reshape(-1, len(bias)) + bias
    pixels = x.reshape(value.shape)  # with no reshape in between, XLA fuses all that follows
    gates = _project_channels(pixels, gate) + gate_bias
    product = value * gates * jax.lax.rsqrt(_compute_energy(pixels))
    # The barrier keeps XLA from recomputing this sum inside each later copy.
    return jax.lax.optimization_barrier((pixels + _project_channels(product, mix)).reshape(x.shape))


class GatedUNet(_Layer):
    """A U of gated blocks. Level k works at 1 / 2^(k+1) of the size, and reads the image anew.

    It takes one channel, or three of which the first is the luminance. `variance` is the noise
    variance of each pixel, if it is not 1. `is_gray` marks the three-channel images whose chroma is
    zero and that stand for one-channel images, so that a batch can hold both kinds.
    """

    widths: tuple[int, ...]
    depths: tuple[int, ...]
    mixed_precision: bool = False

    @property
    def size_multiple(self) -> int:
        """What the sides of an image must be divisible by."""
        return 2 ** len(self.widths)

    @nn.compact
    def __call__(
        self,
        image: FeatureMaps,
        variance: Float[Array, "n h w 1"] | None = None,
        is_gray: Bool[Array, "n 1 1 1"] | None = None,
    ) -> FeatureMaps:
        channels, skips = image.shape[-1], []
        for level, width in enumerate(self.widths):
            variance = None if variance is None else _average_pool(variance)
            embed = Embedding(width, self.mixed_precision, name=f"read{level}")
            x = embed(image, variance, is_gray)
            if skips:
                shape = (4 * skips[-1].shape[-1], width)
                kernel = self.get_weight(f"down{level}", _make_initializer(), shape)
                x += _project_channels(_space_to_depth(skips[-1]), kernel)
                x = jax.lax.optimization_barrier(x)
            skips.append(self._apply_blocks(x, level, "encode"))
            image = _average_pool(image)
        x = skips.pop()
        for level, skip in reversed(list(enumerate(skips))):
            shape = (x.shape[-1], 4 * skip.shape[-1])
            kernel = self.get_weight(f"up{level}", _make_initializer(0.5), shape)
            x = jax.lax.optimization_barrier(skip + _depth_to_space(_project_channels(x, kernel)))
            x = self._apply_blocks(x, level, "decode")
        return self._project_output(x, channels).astype(image.dtype)

    def _apply_blocks(self, x: Array, level: int, name: str) -> Array:
        for index in range(self.depths[level]):
            x = Block(name=f"{name}{level}_{index}")(x)
        return x

    def _project_output(self, x: Array, channels: int) -> Array:
        shape, zeros = (x.shape[-1], 4), nn.initializers.zeros
        kernels = [self.get_weight("write0", zeros, shape)]
        # Noise cannot be estimated where contrast far exceeds it, so the output is damped there.
        damping = _project_channels(x, self.get_weight("damping", _make_initializer(0.1), shape))
        kernels += [self.get_weight(f"write{i}", zeros, shape) for i in range(1, channels)]
        noise = _project_channels(x, jnp.stack(kernels, -1).reshape(shape[0], -1))
        return _depth_to_space(noise / _compute_energy(damping))
