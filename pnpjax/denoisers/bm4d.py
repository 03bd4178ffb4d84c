"""Block matching and 4-D filtering."""

import equinox as eqx
import jax
from jaxtyping import Array, ArrayLike, Float

from pnpjax._arrays import Scalar, as_inexact
from pnpjax._module import Module
from pnpjax.denoisers.collaborative import Stage, run_threshold_stage, run_wiener_stage
from pnpjax.denoisers.inputs import validate_denoiser_inputs
from pnpjax.denoisers.noise_units import Image, apply_at_unit_noise
from pnpjax.linalg.patches import Search

_FIRST_SIDE, _SECOND_SIDE = 4, 5


class BM4D(Module):
    """`BM3D` for volumes: it stacks similar cubes of voxels, of side 4 and then 5.

    The three axes are equivalent, and the noise has one level throughout. Along a shorter axis, the
    cubes are as long as that axis. Maggioni, Katkovnik, Egiazarian and Foi, "Nonlocal
    transform-domain filter for volumetric data denoising and reconstruction" (2013). The gains,
    the arguments and the differences from the paper are those of `BM3D`.

    Example:
        >>> noise = 0.1 * jax.random.normal(jax.random.key(0), (12, 12, 8))
        >>> bool(BM4D(second=None)(noise, 0.1).std() < 0.02)
        True
    """

    threshold: Scalar = eqx.field(default=3.0, converter=as_inexact)
    wiener: Scalar = eqx.field(default=1.5, converter=as_inexact)
    first: Search = eqx.field(default=Search(step=3, radius=2, count=32), static=True)
    second: Search | None = eqx.field(default=Search(step=4, radius=2, count=32), static=True)

    def __call__(self, x: Float[ArrayLike, "h w *d"], sigma: Scalar) -> Float[Array, "h w *d"]:
        return _apply_bm4d(self, *validate_denoiser_inputs(x, sigma))


@jax.jit
def _apply_bm4d(model: BM4D, x: Array, sigma: Array) -> Array:
    def run_stages(volume: Image) -> Image:
        def make_stage(side: int, search: Search) -> Stage:
            return Stage(tuple(min(side, n) for n in volume.shape), search)

        noisy = volume[None]
        result = run_threshold_stage(make_stage(_FIRST_SIDE, model.first), noisy, model.threshold)
        if model.second is not None:
            result = run_wiener_stage(
                make_stage(_SECOND_SIDE, model.second), noisy, result, model.wiener
            )
        return result[0]

    return apply_at_unit_noise(run_stages, x, sigma, min_side=1)
