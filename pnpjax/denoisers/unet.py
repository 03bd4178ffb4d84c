"""The architecture of the default denoiser."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, PRNGKeyArray

from pnpjax._arrays import pad_by_reflection, safe_divide
from pnpjax._module import Module
from pnpjax.denoisers.bands import Images, predict_noise_by_component
from pnpjax.denoisers.inputs import as_image
from pnpjax.errors import InputError

if TYPE_CHECKING:
    from pnpjax.denoisers.gated import GatedUNet

# Luminance and two colour differences. Being orthonormal, it keeps white noise white.
_OPPONENT = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt([[3], [2], [6]])
_MAX_CONTRAST = 1e8  # in noise levels; float32 resolves no more, and σ = 0 needs a floor


class UNet(Module):
    """D(x, σ) = x − σ N(x / σ), where a U-shaped network N predicts noise of unit variance.

    Whatever the weights, D(x, 0) = x, and D(a x + b, a σ) = a D(x, σ) + b for a > 0. So it takes
    images in any units. `sigma` is a number or an (H, W) map. RGB takes one pass if `colour` is
    set. Other channels are rotated to their principal components, each of which takes a pass.

    `pj.load_denoiser("default")` gives trained weights. The constructor gives the identity map,
    with random weights from which to train. The U follows Ronneberger et al., MICCAI 2015, and
    the gated blocks Chen et al., "Simple baselines for image restoration", ECCV 2022.

    Args:
        widths: The channels of each level. The first is at half size, and each halves the last.
        depths: The blocks of each level, on the way down and again on the way up.
        colour: Whether to add weights that denoise RGB in one pass.
        key: Chooses the initial weights.
        params: Weights to use instead, which are not checked.

    >>> import pnpjax as pj
    >>> y = 1000 + 50 * np.random.default_rng(0).standard_normal((37, 51))
    >>> bool(pj.load_denoiser("default")(y, 50).std() < 10)
    True
    """

    params: dict[str, Any]
    widths: tuple[int, ...] = eqx.field(static=True)
    depths: tuple[int, ...] = eqx.field(static=True)
    colour: bool = eqx.field(static=True)

    def __init__(
        self,
        widths: Sequence[int] = (32, 64, 128),
        depths: Sequence[int] = (2, 2, 4),
        *,
        colour: bool = False,
        key: PRNGKeyArray | None = None,
        params: dict[str, Any] | None = None,
    ) -> None:
        self.widths, self.depths, self.colour = tuple(widths), tuple(depths), bool(colour)
        if not (1 <= len(self.widths) == len(self.depths) <= 5):
            raise InputError("widths and depths need one entry for each of 1 to 5 levels")
        if not all(1 <= w <= 1024 for w in self.widths) or not all(0 <= d <= 32 for d in depths):
            raise InputError("widths must lie between 1 and 1024, and depths between 0 and 32")
        network = self._build_network()
        image = np.zeros((1, network.size_multiple, network.size_multiple, 3 if colour else 1))
        self.params = params or _initialize_params(network, image, key)

    @property
    def settings(self) -> dict[str, Any]:
        """The constructor's arguments, as a weights file stores them."""
        return {"widths": self.widths, "depths": self.depths, "colour": self.colour}

    def __call__(
        self, x: Float[ArrayLike, "h w *c"], sigma: Float[ArrayLike, "..."]
    ) -> Float[Array, "h w *c"]:
        x = as_image(x)
        if jnp.shape(sigma) not in ((), x.shape[:2], (*x.shape[:2], 1)):
            raise InputError(
                f"sigma must be a number or a map of shape {x.shape[:2]}, "
                f"got shape {jnp.shape(sigma)}"
            )
        return _denoise_image(self, x, jnp.asarray(sigma, x.dtype))

    def batched(
        self, x: Images, sigma: Float[Array, "n ..."], is_gray: Bool[Array, " n"] | None = None
    ) -> Images:
        """`vmap(self)` for training: on an accelerator, the blocks compute in bfloat16.

        `is_gray` marks the RGB images that hold one gray image three times.
        """
        mixed_precision = jax.default_backend() != "cpu" and x.dtype == jnp.float32
        return self._apply(self._build_network(mixed_precision), x, sigma, is_gray)

    def without_colour(self) -> UNet:
        """The same grey denoiser, without the weights for RGB in one pass."""
        gray = eqx.filter_eval_shape(UNet, self.widths, self.depths, colour=False)
        weights = dict(jax.tree.leaves_with_path(self))
        return jax.tree.map_with_path(lambda path, _: weights[path], gray)

    def _build_network(self, mixed_precision: bool = False) -> "GatedUNet":
        from pnpjax.denoisers.gated import GatedUNet  # Flax is slow to import

        return GatedUNet(self.widths, self.depths, mixed_precision)

    def _apply(
        self, network: "GatedUNet", x: Images, sigma: Array, is_gray: Array | None = None
    ) -> Images:
        n, h, w, channels = x.shape
        variables = {"params": jax.tree.map(lambda leaf: leaf.astype(x.dtype), self.params)}
        padding = [0, (0, -h % network.size_multiple), (0, -w % network.size_multiple)]
        is_map = sigma.ndim > 1
        sigma = abs(sigma).reshape((n, h, w, 1) if is_map else (n, 1, 1, 1))
        max_sigma, variance = sigma, None
        if is_map:
            max_sigma = jax.lax.stop_gradient(sigma.max((1, 2), keepdims=True))
            variance = pad_by_reflection(safe_divide(sigma, max_sigma) ** 2, padding)

        def predict_noise(unit: Images, is_gray: Array | None = None) -> Images:
            padded = pad_by_reflection(unit, padding)
            noise: Any = network.apply(variables, padded, variance, is_gray)
            return noise[:, :h, :w]

        unit = _standardize_images(x, max_sigma)
        if channels == 1:
            noise = predict_noise(unit)
        elif channels != 3 or not self.colour:
            noise = predict_noise_by_component(predict_noise, unit)
        elif is_gray is None:
            noise = transform_colors(predict_noise(transform_colors(unit, _OPPONENT)), _OPPONENT.T)
        else:
            is_gray = is_gray[:, None, None, None]
            luminance = unit * np.array([1, 0, 0], x.dtype)
            unit = jnp.where(is_gray, luminance, transform_colors(unit, _OPPONENT))
            noise = predict_noise(unit, is_gray)
            noise = jnp.where(is_gray, noise[..., :1], transform_colors(noise, _OPPONENT.T))
        return x - sigma * noise


def transform_colors(x: Float[Array, "*b 3"], matrix: np.ndarray) -> Float[Array, "*b k"]:
    """`x @ matrix.T`, as elementwise operations that XLA fuses with their neighbors."""
    return sum(x[..., c, None] * matrix[:, c].astype(x.dtype) for c in range(3))  # pyright: ignore


def _standardize_images(x: Images, sigma: Array) -> Images:
    """(x − mean) / σ, with finite values and derivatives at any scale and at σ = 0."""
    centered = x - x.mean((1, 2), keepdims=True)
    peak = jax.lax.stop_gradient(abs(centered).max((1, 2, 3), keepdims=True))
    peak = jnp.where(peak > 0, peak, 1)
    return centered / peak / jnp.maximum(sigma / peak, 1 / _MAX_CONTRAST)


@eqx.filter_jit
def _initialize_params(network: "GatedUNet", image: Any, key: Array | None) -> dict[str, Any]:
    params = network.init(jax.random.key(0) if key is None else key, image)["params"]
    return jax.tree.map(lambda leaf: leaf.astype(jnp.float32), params)


@jax.jit
def _denoise_image(model: UNet, x: Array, sigma: Array) -> Array:
    batch = jnp.atleast_3d(x)[None]
    return model._apply(model._build_network(), batch, sigma[None]).reshape(x.shape)
