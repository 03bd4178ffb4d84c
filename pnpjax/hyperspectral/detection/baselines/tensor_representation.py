"""PCA-TLRSR and GNLTR: the forerunners of TLRA, with a convex penalty on the anomalies."""

import jax
from jaxtyping import Array, ArrayLike, Float

from pnpjax._arrays import Scalar
from pnpjax.hyperspectral.compilation import jit_with_traced_floats
from pnpjax.hyperspectral.detection.tensor_pca import robust_pca
from pnpjax.hyperspectral.detection.tlra import tlra
from pnpjax.hyperspectral.detection.tubes import fill_with_mean, tube_norms
from pnpjax.hyperspectral.lagrangian import make_geometric_schedule
from pnpjax.linalg.spectral import Slope


@jit_with_traced_floats
def pca_tlrsr(
    cube: ArrayLike,
    *,
    dictionary_lam: Scalar = 0.06,
    lam: Scalar = 0.05,
    pivot: int = 5,
    valid: ArrayLike | None = None,
) -> Float[Array, "rows columns"]:
    """The tube norms of E, where A ∗ Z + E = cube minimises ‖Z‖_WTNN + lam Σ ‖E[i, j]‖.

    See Wang, Wang, Hong, Roy and Chanussot, "Learning tensor low-rank representation for
    hyperspectral anomaly detection" (2023).

    Args:
        cube: Principal component images in [0, 1].
        dictionary_lam: The weight of the anomalies in `robust_pca`, which gives A.
        lam: Their weight in the representation.
        pivot: The weights of the nuclear norm, as in `pj.prox.svt`.
        valid: False at pixels to ignore.

    Example:
        >>> import numpy as np
        >>> cube = np.random.default_rng(0).normal(0.5, 0.05, (12, 12, 2))
        >>> cube[4, 7] = 1
        >>> divmod(int(pca_tlrsr(cube, pivot=1).argmax()), 12)
        (4, 7)
    """
    cube, valid = fill_with_mean(cube, valid)
    first = robust_pca(cube, lam=dictionary_lam, pivot=pivot, valid=valid)
    second = tlra(cube, lam=lam, penalty="l1", pivot=pivot, background=first, valid=valid)
    return tube_norms(cube - second.x)


def compute_root_slope(s: Array) -> Array:
    """The derivative of 2√s, the lp penalty for p = ½, kept finite at zero."""
    return jax.lax.rsqrt(s + 1e-6)


@jit_with_traced_floats
def gnltr(
    cube: ArrayLike,
    *,
    dictionary_lam: Scalar = 0.02,
    lam: Scalar = 0.05,
    slope: Slope = compute_root_slope,
    valid: ArrayLike | None = None,
) -> Float[Array, "rows columns"]:
    """`pca_tlrsr` with a concave penalty on each singular value in place of the weighted norm.

    `slope` is that penalty's derivative. See Qin et al., "Generalized nonconvex low-rank tensor
    representation for hyperspectral anomaly detection" (2023).

    Example:
        >>> import numpy as np
        >>> cube = np.random.default_rng(0).normal(0.5, 0.05, (12, 12, 2))
        >>> cube[4, 7] = 1
        >>> divmod(int(gnltr(cube).argmax()), 12)
        (4, 7)
    """
    cube, valid = fill_with_mean(cube, valid)
    prior = {"pivot": None, "slope": slope, "valid": valid}
    rho = make_geometric_schedule(2e-3, 1.25, 25)
    first = robust_pca(cube, lam=dictionary_lam, rho=rho, steps=len(rho), **prior)
    return tube_norms(cube - tlra(cube, lam=lam, penalty="l1", background=first, **prior).x)
