"""Total variation and wavelet shrinkage as denoisers, which take a noise level and no weight."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from pnpjax import prox
from pnpjax._arrays import Scalar, safe_divide
from pnpjax.denoisers.inputs import validate_denoiser_inputs
from pnpjax.linalg import wavelets

_TV_WEIGHT = 1.7
_WAVELET, _LEVELS = "sym4", 4
_MARGIN = 16
_SHIFTS = 4
_WINDOW = 5
_NOISE_FACTOR = 1.3  # the sample variance of a noise-only window often exceeds σ²


def denoise_tv(x: Float[ArrayLike, "h w *c"], sigma: Scalar) -> Float[Array, "h w *c"]:
    """Apply the prox of 1.7 σ^(4/3) C^(1/3) times the total variation, for an image in [0, 1].

    The C channels share their edges. The weight is an empirical fit on photographs.
    Rudin, Osher and Fatemi, "Nonlinear total variation based noise removal algorithms", 1992.

    >>> denoise_tv(jnp.array([[0.0, 1.0]]), 0.125)  # doctest: +ELLIPSIS
    Array([[0.1..., 0.8...]], dtype=float32)
    """
    x, sigma = validate_denoiser_inputs(x, sigma)
    channels = x.shape[2] if x.ndim == 3 else 1
    return prox.tv(x, _TV_WEIGHT * channels ** (1 / 3) * sigma ** (4 / 3), joint=True)


def denoise_wavelet(x: Float[ArrayLike, "h w *c"], sigma: Scalar) -> Float[Array, "h w *c"]:
    """Scale each wavelet coefficient by max(0, 1 − 1.3σ²/v), and average over four shifts.

    Here v is the mean square of the 5×5 coefficients around it. Mıhçak, Kozintsev, Ramchandran
    and Moulin, "Low-complexity image denoising based on statistical modeling of wavelet
    coefficients", 1999.

    >>> noise = jax.random.normal(jax.random.key(0), (64, 64))
    >>> bool(denoise_wavelet(noise, 1.0).std() < 0.2)
    True
    """
    return _shrink_wavelets(*validate_denoiser_inputs(x, sigma))


@jax.jit
def _shrink_wavelets(x: Array, sigma: Array) -> Array:
    # The transform is periodic, so a mirrored margin separates opposite edges.
    padding = [(_MARGIN, _MARGIN + -n % _MARGIN) for n in x.shape[:2]] + [(0, 0)] * (x.ndim - 2)
    padded = jnp.pad(x, padding, "symmetric")
    window = (_WINDOW, _WINDOW, 1)[: x.ndim]
    noise = _WINDOW**2 * _NOISE_FACTOR * sigma**2
    noise *= wavelets.band_weights(padded.shape, _LEVELS, 1.0, 0.0)

    def add_shift(shift: Array, total: Array) -> Array:
        c = wavelets.analyse(jnp.roll(padded, shift, (0, 1)), _WAVELET, _LEVELS)
        power = jax.lax.reduce_window(c**2, 0.0, jax.lax.add, window, (1,) * x.ndim, "SAME")
        gain = safe_divide(jnp.maximum(power - noise, 0), power).astype(x.dtype)
        result = wavelets.synthesise(gain * c, _WAVELET, _LEVELS)
        return total + jnp.roll(result, -shift, (0, 1))

    total = jax.lax.fori_loop(0, _SHIFTS, add_shift, jnp.zeros_like(padded))
    return total[_MARGIN : _MARGIN + x.shape[0], _MARGIN : _MARGIN + x.shape[1]] / _SHIFTS
