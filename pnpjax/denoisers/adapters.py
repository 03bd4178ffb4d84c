"""Wrappers with which the `denoise` job covers channel stacks, pixel grids and volumes."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from pnpjax._arrays import Scalar, get_namespace, matmul, safe_sqrt
from pnpjax._module import Module
from pnpjax.denoisers.bands import compute_principal_axes

Image = Float[Array, "h w c"]


class ComponentDenoiser(Module):
    """Denoises each principal component of the channels at its own multiple of `sigma`.

    Attributes:
        denoiser: A denoiser for gray images.
        factors: The multiples, from the strongest component to the weakest.
    """

    denoiser: Callable[..., Any]
    factors: Float[Any, " c"]

    @eqx.filter_jit
    def __call__(self, x: Image, sigma: Scalar) -> Image:
        components, axes = compute_principal_components(x)
        planes = jnp.moveaxis(components, 2, 0)
        denoised = lax.map(lambda pair: self.denoiser(*pair), (planes, sigma * self.factors))
        return x + matmul(jnp.moveaxis(denoised, 0, 2) - components, axes.T)


class BayerDenoiser(Module):
    """Denoises the four phases of a 2×2 color filter array as the channels of one image."""

    denoiser: Callable[..., Any]

    @eqx.filter_jit
    def __call__(self, x: Float[Array, "h w"], sigma: Scalar) -> Float[Array, "h w"]:
        planes = self.denoiser(split_phases(x), sigma)
        rows, columns = planes.shape[:2]
        merged = planes.reshape(rows, columns, 2, 2).swapaxes(1, 2).reshape(2 * rows, 2 * columns)
        return merged[: x.shape[0], : x.shape[1]]


class RootDenoiser(Module):
    """Denoises √(x + `offset`), in which shot noise has the uniform level `sigma`."""

    denoiser: Callable[..., Any]
    offset: Scalar

    def __call__(self, x: Array, sigma: Scalar) -> Array:
        root = safe_sqrt(x + self.offset)
        denoised = self.denoiser(root, sigma)
        # The squared change is the variance that the root has subtracted from the mean.
        return x + (denoised - root) * (denoised + root) + jnp.mean((denoised - root) ** 2)


class UpsampledDenoiser(Module):
    """Denoises the means of the `factor`×`factor` cells within which noise is replicated."""

    denoiser: Callable[..., Any]
    factor: int = eqx.field(static=True)

    @eqx.filter_jit
    def __call__(self, x: Float[Array, "h w *c"], sigma: Scalar) -> Float[Array, "h w *c"]:
        means, (rows, columns) = average_cells(x, self.factor)
        return x + (self.denoiser(means, sigma) - means)[rows][:, columns]


class BlendedDenoiser(Module):
    """(1 − `weight`) · `first` + `weight` · `second`."""

    first: Callable[..., Any]
    second: Callable[..., Any]
    weight: Any

    @eqx.filter_jit
    def __call__(self, x: Array, sigma: Scalar) -> Array:
        return (1 - self.weight) * self.first(x, sigma) + self.weight * self.second(x, sigma)


@eqx.filter_jit
def compute_principal_components(x: Image) -> tuple[Image, Float[Array, "c c"]]:
    """The centered image in its principal axes, strongest first, and the axes as columns."""
    centered = x - x.mean((0, 1))
    rows = centered.reshape(-1, x.shape[2]) / (x.shape[0] * x.shape[1]) ** 0.5
    axes = compute_principal_axes(matmul(rows.T, rows)[None])[0]
    return matmul(centered, axes), axes


@eqx.filter_jit
def average_cells(x: Float[Any, "h w *c"], factor: int) -> tuple[Array, list[Array]]:
    """The means of the cells, aligned to the largest differences, and each row's and column's."""
    indices = []
    for _ in range(2):
        profile = abs(jnp.diff(x, axis=0)).reshape(len(x) - 1, -1).sum(1)
        phase = profile[: len(profile) // factor * factor].reshape(-1, factor).sum(0).argmax()
        shift, count = factor - 1 - phase, (len(x) - 2) // factor + 2
        indices.append((jnp.arange(len(x)) + shift) // factor)
        aligned = jnp.take(x, jnp.arange(count * factor) - shift, axis=0, mode="clip")
        x = aligned.reshape(count, factor, *x.shape[1:]).mean(1).swapaxes(0, 1)
    return x, indices


def split_phases(x: Float[Any, "h w"]) -> Float[Any, "rows columns 4"]:
    """The 2×2 cells of a NumPy or JAX image as four channels. An odd side is mirrored."""
    even = get_namespace(x).pad(x, [(0, side % 2) for side in x.shape], "reflect")
    rows, columns = (side // 2 for side in even.shape)
    return even.reshape(rows, 2, columns, 2).swapaxes(1, 2).reshape(rows, columns, 4)
