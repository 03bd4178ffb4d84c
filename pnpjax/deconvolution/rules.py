"""The classical rules for the weight of a Tikhonov filter.

With a = |H|², c = |C|² and p the power of the image, the filter leaves the fraction
ρ = λc / (a + λc) of each frequency in its residual. Every rule is made of sums over ρ and p.
"""

from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from pnpjax._arrays import Scalar, as_inexact, safe_divide
from pnpjax.deconvolution.filters import ImageLike, PsfLike
from pnpjax.deconvolution.power import Spectrum, spectrum
from pnpjax.errors import InputError, require_choice

RULES = ("gcv", "likelihood", "discrepancy", "l-curve")
LAM_BOUNDS = (1e-7, 1e3)

_GRID_SIZE = 81  # eight a decade between the default bounds
_BISECTION_STEPS = 16


def gcv(spectrum: Spectrum, lam: Scalar) -> Float[Array, ""]:
    """The generalized cross-validation score, m ‖y − Hx‖² / trace(I − HH#)², for m pixels.

    Golub, Heath and Wahba, Technometrics 21 (1979).
    """
    return spectrum.residual_power(lam) / (spectrum.share * spectrum.rejected(lam)).sum() ** 2


def negative_log_likelihood(spectrum: Spectrum, lam: Scalar) -> Float[Array, ""]:
    """ln mean(ρp) − mean(ln ρ) over all frequencies but zero.

    This is the marginal likelihood, at its best noise level, when the noise and `Cx` are white.
    """
    rejected, fraction = spectrum.rejected(lam)[1:], spectrum.share[1:]
    fit = jnp.log(jnp.sum(rejected * spectrum.power[1:]) / jnp.sum(fraction))
    return fit - jnp.sum(fraction * jnp.log(rejected)) / jnp.sum(fraction)


def l_curve_curvature(spectrum: Spectrum, lam: Scalar) -> Float[Array, ""]:
    """The signed curvature of (ln ‖y − Hx‖², ln ‖Cx‖²), which is positive at the corner.

    Hansen and O'Leary, SIAM Journal on Scientific Computing 14 (1993).
    """
    residual = spectrum.residual_power(lam)
    rejected, passed = spectrum.rejected(lam), spectrum.passed(lam)
    # Both derivatives in ln λ follow from one sum, since d‖y − Hx‖² = −λ d‖Cx‖².
    growth = 2 * jnp.sum(rejected**2 * passed * spectrum.power) / residual
    balance = spectrum.roughness(lam) * lam / residual
    length = jnp.hypot(1, balance)
    return balance / length * (balance - growth * (1 + balance)) / length / (growth * length)


def choose_lam(
    y: ImageLike,
    psf: PsfLike,
    rule: str = "gcv",
    *,
    smoother: str = "laplacian",
    sigma: Scalar | None = None,
    window: bool = False,
    bounds: tuple[float, float] = LAM_BOUNDS,
    spatial_dims: int = 2,
) -> Float[Array, ""]:
    """The `lam` that a rule picks for `tikhonov_filter`, from one FFT of the image.

    The result can be differentiated, by the implicit function theorem. All four rules assume
    white noise; `estimate` does not.

    Args:
        y: The blurred image. Its channels share one `lam`.
        psf: The kernel, or one per channel, with its origin at `shape // 2`.
        rule: `"gcv"`, `"likelihood"`, `"l-curve"`, or `"discrepancy"`, which solves
            mean((y − Hx)²) = sigma².
        smoother: `"laplacian"`, `"gradient"` or `"identity"`.
        sigma: The noise level, in the units of `y`; for `"discrepancy"` only.
        window: Taper the image first. Set it unless the blur is periodic.
        bounds: The interval to search.
        spatial_dims: 2 for an image, 3 for a volume.

    Example:
        >>> import pnpjax as pj
        >>> x, psf = jnp.zeros((64, 64)).at[16:48, 16:48].set(1), jnp.ones((5, 5)) / 25
        >>> noise = jax.random.normal(jax.random.key(0), x.shape)
        >>> blurred = pj.operators.Blur(psf, x.shape)(x)
        >>> lams = jax.vmap(lambda s: choose_lam(blurred + s * noise, psf))(jnp.array([0.01, 0.1]))
        >>> bool(lams[0] < lams[1])
        True
    """
    require_choice("rule", rule, RULES)
    if (sigma is None) == (rule == "discrepancy"):
        raise InputError('rule="discrepancy" needs sigma, and no other rule accepts it')
    low, high = bounds
    if not isinstance(low + high, jax.Array) and not 0 < low < high < np.inf:
        raise InputError(f"bounds must be positive and increasing, got {bounds}")
    sigma = None if sigma is None else as_inexact(sigma)
    y, psf = as_inexact(y), as_inexact(psf)
    return _select_lam(
        y, psf, rule, smoother, sigma, window, as_inexact(jnp.array(bounds)), spatial_dims
    )


@eqx.filter_jit
def _select_lam(
    y: Array,
    psf: Array,
    rule: str,
    smoother: str,
    sigma: Array | None,
    window: bool,
    bounds: Array,
    spatial_dims: int,
) -> Array:
    peak = lax.stop_gradient(jnp.abs(y).max())  # squares of raw data can leave float32's range
    binned = spectrum(
        safe_divide(y, peak), psf, smoother=smoother, window=window, spatial_dims=spatial_dims
    )

    def compute_cost(lam: Array) -> Array:
        if sigma is not None:
            return jnp.log(binned.residual_power(lam) / (sigma / peak) ** 2) ** 2
        if rule == "l-curve":
            return -l_curve_curvature(binned, lam)
        return (gcv if rule == "gcv" else negative_log_likelihood)(binned, lam)

    lam = _minimize_cost(compute_cost, bounds.astype(y.dtype))
    return jnp.where(jnp.isfinite(binned.power.sum() + psf.sum()), lam, jnp.nan)


def _minimize_cost(cost: Callable[[Array], Array], bounds: Float[Array, "2"]) -> Float[Array, ""]:
    """Bracket the global minimum on a grid, then find_root on the derivative.

    The cost is too flat to locate its minimum from single-precision values alone.
    """
    grid = jnp.linspace(jnp.log(bounds[0]), jnp.log(bounds[1]), _GRID_SIZE)
    best = jnp.argmin(jnp.nan_to_num(jax.vmap(cost)(jnp.exp(grid)), nan=jnp.inf))
    bracket = grid[jnp.maximum(best - 1, 0)], grid[jnp.minimum(best + 1, _GRID_SIZE - 1)]

    def find_root(derivative: Callable[[Array], Array], _: Array) -> Array:
        def halve_bracket(_: int, ends: tuple[Array, Array]) -> tuple[Array, Array]:
            middle = (ends[0] + ends[1]) / 2
            is_decreasing = derivative(middle) < 0
            return jnp.where(is_decreasing, middle, ends[0]), jnp.where(
                is_decreasing, ends[1], middle
            )

        low, high = lax.fori_loop(0, _BISECTION_STEPS, halve_bracket, bracket)
        return (low + high) / 2

    derivative = jax.grad(lambda log_lam: cost(jnp.exp(log_lam)))
    root = lax.custom_root(
        derivative,
        grid[best],
        find_root,
        lambda linear, b: safe_divide(b, linear(jnp.ones_like(b))),
    )
    at_bound = jnp.abs(root - grid[jnp.array([0, -1])]) < 1e-4
    return jnp.where(at_bound[0], bounds[0], jnp.where(at_bound[1], bounds[1], jnp.exp(root)))
