"""Reconstruction from indirect, incomplete or photon-limited measurements, in one call."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from pnpjax.restoration.kinds import get_kind, register_kind, resolve_function
from pnpjax.tasks.reconstruction.kinds import BUILTIN_KINDS

if TYPE_CHECKING:  # the command imports this module for its help, which must not import NumPy
    import numpy as np
    from numpy.typing import ArrayLike

    from pnpjax.restoration import PreparedJob, Report

__all__ = ["KINDS", "prepare_reconstruct", "reconstruct", "reconstruct_with_report"]

KINDS = tuple(kind.name for kind in BUILTIN_KINDS)
for _kind in BUILTIN_KINDS:
    register_kind(_kind)


def reconstruct(kind: str, y: ArrayLike, *arguments: Any, **options: Any) -> np.ndarray:
    """The image behind the measurements `y`, in their units, with no parameter to tune.

    | `kind` | `y` | Also takes | Its arguments, in `pnpjax.tasks.reconstruction` |
    |---|---|---|---|
    | `"mri"` | k-space | `mask` | `mri.reconstruct_mri` |
    | `"poisson"` | Counts | `psf` | `poisson.reconstruct_poisson` |
    | `"blocks"` | (blocks, m) | `matrix`, `shape` | `blocks.reconstruct_blocks` |
    | `"inpaint"` | An image | `mask` | `inpainting.inpaint` |
    | `"super-resolution"` | An image | `factor` | `super_resolution.super_resolve` |
    | `"snapshot"` | A coded exposure | `mask` | `snapshot.reconstruct_snapshot` |
    | `"tomography"` | A sinogram | `angles` | `tomography.reconstruct_tomography` |

    Every kind takes `method`: `"auto"`, or a denoiser, its name or its file. All but
    `"poisson"`, `"snapshot"` and `"tomography"` also take `"convergent"`, a certified solve.

    Example:
        >>> import numpy as np
        >>> y = np.tile(np.arange(16.0), (16, 1))
        >>> y[8, 5] = np.nan
        >>> round(float(reconstruct("inpaint", y, method="tv")[8, 5]))
        5
    """
    return reconstruct_with_report(kind, y, *arguments, **options)[0]


def reconstruct_with_report(
    kind: str, y: ArrayLike, *arguments: Any, **options: Any
) -> tuple[np.ndarray, Report]:
    """`reconstruct`, and a report of what it estimated and chose."""
    return prepare_reconstruct(kind, y, *arguments, **options).run()


def prepare_reconstruct(kind: str, y: ArrayLike, *arguments: Any, **options: Any) -> PreparedJob:
    """The estimation of `reconstruct`, as a function `y -> x` that takes `jit`, `vmap` and `grad`.

    Example:
        >>> import jax, numpy as np
        >>> y, mask = np.tile(np.arange(16.0), (16, 1)), 1 - np.eye(16)
        >>> job = prepare_reconstruct("inpaint", y * mask, mask, method="tv")
        >>> jax.vmap(job)(np.stack([y, y.T])).shape
        (2, 16, 16)
    """
    from pnpjax.restoration.pipeline import make_convergent
    from pnpjax.tasks.inputs import require_concrete

    require_concrete(y, "y")
    registration = get_kind(kind)
    prepare = resolve_function(registration.prepare)
    if options.get("method") == "convergent" and "convergent" in registration.methods:
        return make_convergent(prepare(y, *arguments, **options | {"method": "auto"}))
    return prepare(y, *arguments, **options)
