"""The registry of the methods of `denoise_cube`. Importing it does not import JAX."""

import pkgutil
from typing import TYPE_CHECKING, Any, NamedTuple, cast

if TYPE_CHECKING:
    from pnpjax.hyperspectral.denoising.methods import CubeMethod

_PACKAGE = "pnpjax.hyperspectral.denoising"


class Entry(NamedTuple):
    """A function in `hyperspectral.denoising`, and the names of the models that it takes.

    A function in `methods` returns a `CubeMethod`. One in `baselines` denoises a whitened tile.
    """

    function: str
    networks: tuple[str, ...] = ()
    denoiser: str | None = None
    robust: bool = False


CUBE_METHODS = {
    "auto": Entry("methods:make_default_method", ("star-net", "star-net-s")),
    "star-net": Entry("methods:make_network_method", ("star-net",)),
    "star-net-s": Entry("methods:make_network_method", ("star-net-s",)),
    "star": Entry("methods:make_star_method"),
    "star-s": Entry("methods:make_star_method", robust=True),
    "fasthyde": Entry("methods:make_fasthyde_method", denoiser="default"),
    "fasthyde-bm3d": Entry("methods:make_fasthyde_method", denoiser="bm3d"),
    "bm3d": Entry("baselines:run_bm3d"),
    "bm4d": Entry("baselines:run_bm4d"),
    "llrt": Entry("baselines:run_llrt"),
    "lrtdtv": Entry("baselines:run_lrtdtv"),
    "ngmeet": Entry("baselines:run_ngmeet"),
    "smds-net": Entry("baselines:run_smds_net", ("smds-net-15",)),
    "rcild": Entry("baselines:run_rcild", ("rcild",)),
}


def resolve_cube_method(method: Any) -> tuple[str, CubeMethod]:
    """The name to report and the `CubeMethod` for a name, a weights file or a model."""
    from pnpjax import models
    from pnpjax.errors import InputError
    from pnpjax.hyperspectral.denoising import baselines, methods
    from pnpjax.restoration.methods import METHODS, get_method_name, resolve_denoiser
    from pnpjax.unrolled.rcild import RCILD
    from pnpjax.unrolled.star_net import STARNet
    from pnpjax.unrolled.star_released import ReleasedSTARNet

    name = get_method_name(method, dict.fromkeys([*CUBE_METHODS, *METHODS]))
    if callable(method):
        model = method
    elif name in CUBE_METHODS:
        entry = CUBE_METHODS[name]
        function = pkgutil.resolve_name(f"{_PACKAGE}.{entry.function}")
        arguments = [models.load_cube_network(network) for network in entry.networks]
        if entry.function.startswith("baselines"):
            return name, baselines.make_baseline_method(function, *arguments)
        if entry.denoiser is None:
            return name, function(robust=True) if entry.robust else function(*arguments)
        name, model = resolve_denoiser(entry.denoiser)
    elif name.lower().endswith(".safetensors"):
        model = models.load_weights(name)
    else:
        name, model = resolve_denoiser(name)
    if isinstance(model, ReleasedSTARNet):
        raise InputError("published weights fail on whitened cubes; call that network directly")
    if isinstance(model, RCILD):
        return name, baselines.make_baseline_method(baselines.run_rcild, model)
    if isinstance(model, STARNet):
        return name, methods.make_network_method(model)
    return f"fasthyde with {name}", methods.make_fasthyde_method(cast("Any", model))
