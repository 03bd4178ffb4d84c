"""The GCV curve and the L-curve."""

from typing import TYPE_CHECKING

import jax
import numpy as np

from pnpjax import deconvolution
from pnpjax.deconvolution.filters import ImageLike, PsfLike
from pnpjax.plot.figures import create_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_POINT_COUNT = 200


def gcv_curve(
    y: ImageLike,
    psf: PsfLike,
    *,
    smoother: str = "laplacian",
    window: bool = False,
    bounds: tuple[float, float] = deconvolution.LAM_BOUNDS,
) -> "Figure":
    """The GCV score against `lam`, with its minimum marked. Arguments are as in `choose_lam`.

    Example:
        >>> y = np.random.default_rng(0).random((32, 32))
        >>> gcv_curve(y, np.ones((3, 3)) / 9).axes[0].get_ylabel()
        'GCV score'
    """
    spectrum, lams = _sample_lams(y, psf, "gcv", smoother, window, bounds)
    scores = jax.jit(jax.vmap(deconvolution.gcv, (None, 0)))(spectrum, lams)
    return _draw_curve(lams, np.asarray(scores), lams[-1], "λ", "GCV score")


def l_curve(
    y: ImageLike,
    psf: PsfLike,
    *,
    smoother: str = "laplacian",
    window: bool = False,
    bounds: tuple[float, float] = deconvolution.LAM_BOUNDS,
) -> "Figure":
    """Roughness against misfit as `lam` varies, with the corner marked (Hansen, 1992).

    Example:
        >>> y = np.random.default_rng(0).random((32, 32))
        >>> l_curve(y, np.ones((3, 3)) / 9).axes[0].get_ylabel()
        'mean |Cx|²'
    """
    spectrum, lams = _sample_lams(y, psf, "l-curve", smoother, window, bounds)
    misfit, roughness = np.asarray(_compute_l_curve(spectrum, lams))
    return _draw_curve(misfit, roughness, lams[-1], "mean (y − Hx)²", "mean |Cx|²")


@jax.jit
def _compute_l_curve(spectrum: deconvolution.Spectrum, lams: jax.Array) -> tuple[jax.Array, ...]:
    return jax.vmap(spectrum.residual_power)(lams), jax.vmap(spectrum.roughness)(lams)


def _sample_lams(
    y: ImageLike, psf: PsfLike, rule: str, smoother: str, window: bool, bounds: tuple[float, float]
) -> tuple[deconvolution.Spectrum, np.ndarray]:
    """Return the spectrum, and a grid of `lam` over `bounds` followed by the rule's choice."""
    lam = deconvolution.choose_lam(y, psf, rule, smoother=smoother, window=window, bounds=bounds)
    spectrum = deconvolution.spectrum(y, psf, smoother=smoother, window=window)
    return spectrum, np.append(np.geomspace(*bounds, _POINT_COUNT), lam)


def _draw_curve(x: np.ndarray, y: np.ndarray, lam: float, xlabel: str, ylabel: str) -> "Figure":
    figure, axes = create_figure(1, 1, size=(5, 4))
    panel = axes[0, 0]
    panel.loglog(x[:-1], y[:-1])
    panel.plot(x[-1], y[-1], "o", label=f"λ = {lam:.2e}")
    panel.set(xlabel=xlabel, ylabel=ylabel)
    panel.legend()
    return figure
