"""DnCNN, and the `ConvStack` weight container that FFDNet also uses."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from pnpjax._arrays import Scalar
from pnpjax._module import Module
from pnpjax.denoisers.inputs import as_image, validate_denoiser_inputs
from pnpjax.errors import InputError

if TYPE_CHECKING:
    from pnpjax.denoisers.conv_stack import ConvStack


class Stack(Module):
    """A `ConvStack` with its weights: HWIO kernels, and biases that default to zero."""

    kernels: tuple[Float[Array, "3 3 _ _"], ...]
    biases: tuple[Float[Array, " _"], ...]

    def __init__(self, kernels: Sequence[ArrayLike], biases: Sequence[ArrayLike] | None) -> None:
        self.kernels = tuple(map(_as_weight, kernels))
        if biases is None:
            biases = [np.zeros(kernel.shape[3]) for kernel in self.kernels]
        self.biases = tuple(map(_as_weight, biases))

    @property
    def module(self) -> "ConvStack":
        """The Linen module."""
        from pnpjax.denoisers.conv_stack import ConvStack  # Flax is slow to import

        return ConvStack(tuple(kernel.shape[3] for kernel in self.kernels))

    @property
    def variables(self) -> dict[str, Any]:
        """The weights, as `module.apply` takes them."""
        layers = enumerate(zip(self.kernels, self.biases, strict=True))
        return {"params": {f"Conv_{i}": {"kernel": k, "bias": b} for i, (k, b) in layers}}

    def __call__(self, x: Float[Array, "h w c"]) -> Float[Array, "h w out"]:
        return jnp.asarray(self.module.apply(self.variables, x[None]))[0]


def _as_weight(x: ArrayLike) -> Array:
    return x if isinstance(x, jax.Array) else jax.device_put(np.asarray(x, np.float32))


class DnCNN(Module):
    """A stack of convolutions R that predicts the noise of an image in [0, 1]: D(x) = x − R(x).

    At the noise level σ₀ that it was trained for, this is the published network. With r = σ / σ₀,
    r > 1 rescales the input, D = x − r R(½ + (x − ½) / r), and r < 1 only the output,
    D = x − r^1.25 R(x), since an amplified input would leave the training range. Neither raises
    the Lipschitz constant of D − I above that of R. A blind network ignores σ. A grayscale network
    is applied per channel.

    Zhang, Zuo, Chen, Meng and Zhang, "Beyond a Gaussian denoiser", 2017.

    Args:
        kernels: The 3×3 kernels, HWIO, with any batch norm folded in.
        biases: Their biases, or None.
        trained_sigma: σ₀, or None for a blind network.

    >>> half = DnCNN([jnp.zeros((3, 3, 1, 1)).at[1, 1].set(0.5)])
    >>> half(jnp.ones((1, 2)), 0.1).tolist()
    [[0.5, 0.5]]
    """

    stack: Stack
    trained_sigma: float | None = eqx.field(static=True)

    def __init__(
        self,
        kernels: Sequence[ArrayLike],
        biases: Sequence[ArrayLike] | None = None,
        trained_sigma: float | None = None,
    ) -> None:
        self.stack = Stack(kernels, biases)
        self.trained_sigma = trained_sigma

    @property
    def kernels(self) -> tuple[Float[Array, "3 3 _ _"], ...]:
        """The kernels of R."""
        return self.stack.kernels

    @property
    def biases(self) -> tuple[Float[Array, " _"], ...]:
        """The biases of R."""
        return self.stack.biases

    def noise(self, x: Float[ArrayLike, "h w *c"]) -> Float[Array, "h w *c"]:
        """Return the predicted noise R(x)."""
        x = as_image(x)
        image, channels = jnp.atleast_3d(x), self.kernels[0].shape[2]
        if image.shape[2] == channels:
            return self.stack(image).reshape(x.shape)
        if channels != 1:
            raise InputError(f"this DnCNN takes {channels} channels, got shape {x.shape}")
        return jax.vmap(self.noise, 2, 2)(x)

    def __call__(self, x: Float[ArrayLike, "h w *c"], sigma: Scalar) -> Float[Array, "h w *c"]:
        return _apply_dncnn(self, *validate_denoiser_inputs(x, sigma))


@jax.jit
def _apply_dncnn(network: DnCNN, x: Array, sigma: Array) -> Array:
    if network.trained_sigma is None:
        return x - network.noise(x)
    ratio = sigma / network.trained_sigma
    scale, gain = jnp.maximum(ratio, 1), jnp.minimum(ratio, 1) ** 1.25
    return x - gain * scale * network.noise(0.5 + (x - 0.5) / scale)
