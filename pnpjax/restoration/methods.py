"""From the `method` argument of a job to its name and its denoiser."""

from collections.abc import Callable, Iterable
from pathlib import Path

from jaxtyping import Array

from pnpjax import models
from pnpjax._callables import as_pytree
from pnpjax._module import Module
from pnpjax.denoisers import shrinkage
from pnpjax.errors import require_choice
from pnpjax.models import tables
from pnpjax.models.weights import read_notes
from pnpjax.priors import Denoiser

Method = str | Path | Denoiser

_SHRINKAGE = {"tv": shrinkage.denoise_tv, "wavelet": shrinkage.denoise_wavelet}
METHODS = tables.DENOISE_METHODS


def get_method_name(method: Method, choices: Iterable[str]) -> str:
    """The name to report for `method`, which must be a callable, a file or one of `choices`."""
    if callable(method):
        return getattr(method, "__name__", type(method).__name__)
    if not (Path(method).suffix or Path(method).is_file()):
        require_choice("method", str(method), choices)
    return str(method)


def resolve_denoiser(
    method: Method, default: str = "default", load: Callable[[str], Denoiser] = models.load_denoiser
) -> tuple[str, Denoiser]:
    """The name to report for `method`, and its denoiser. `"auto"` stands for `default`."""
    name = default if method == "auto" else get_method_name(method, METHODS)
    return name, method if callable(method) else _SHRINKAGE.get(name) or load(name)


def load_prior(method: Method, default: str = "default") -> tuple[str, Denoiser]:
    """`resolve_denoiser`, as a pytree that passes (H, W, 1) images to the denoiser as (H, W)."""
    name, denoiser = resolve_denoiser(method, default, models.load_prior)
    return name, _Squeezed(as_pytree(denoiser))


def is_solver_trained(method: Method) -> bool:
    """Whether `method` names a prior that was trained through `HQSDefaults`' schedule."""
    if callable(method) or Path(method).suffix.lower() != ".safetensors":
        return method == "restoration"
    return "operator" in read_notes(method)


class _Squeezed(Module):
    denoiser: Denoiser

    def __call__(self, x: Array, sigma: Array) -> Array:
        if x.shape[2:] == (1,):
            return self.denoiser(x[..., 0], sigma)[..., None]
        return self.denoiser(x, sigma)
