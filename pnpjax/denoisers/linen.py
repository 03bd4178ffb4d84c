"""Any Flax Linen module as a denoiser."""

import functools
import inspect
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from pnpjax._arrays import Scalar
from pnpjax._module import Module
from pnpjax.denoisers.inputs import validate_denoiser_inputs
from pnpjax.errors import InputError, require_choice
from pnpjax.linalg.correlation import conv_general_dilated

if TYPE_CHECKING:
    import flax.linen as nn

# In the order tried. A convolution written for fewer axes may accept more, with wrong results.
_LAYOUTS = ("HW", "NHWC", "HWC")
# Flags that Linen modules commonly require, with their values at inference.
_INFERENCE_FLAGS = {
    "train": False,
    "training": False,
    "is_training": False,
    "deterministic": True,
    "use_running_average": True,
}


class LinenDenoiser(Module):
    """A Linen module and its variables, as a denoiser `(x, sigma) -> x`.

    The variables are pytree leaves, so `jax.grad` reaches them and new ones do not recompile.
    The module receives `sigma` if its `__call__` has a second argument that is required or is
    named `sigma`. Flags such as `train` and `deterministic` are set for inference. A network for
    one channel is applied to each channel of an image that has more.

    Args:
        module: The network.
        variables: What `module.init` returned, or only its `"params"`.
        layout: The axes that the module expects: `"NHWC"` (a batch of one, with `sigma` of shape
            (1,)), `"HWC"` or `"HW"`. By default, the first of `"HW"`, `"NHWC"` and `"HWC"` that
            it accepts. Set it if the module would accept a layout that it was not written for.
        predicts_noise: Whether the module returns the noise, and not the clean image.

    >>> import flax.linen as nn
    >>> module = nn.Conv(features=1, kernel_size=(3, 3))
    >>> variables = module.init(jax.random.key(0), jnp.zeros((1, 8, 8, 1)))
    >>> LinenDenoiser(module, variables)(jnp.ones((5, 7)), 0.1).shape
    (5, 7)
    """

    module: "nn.Module" = eqx.field(static=True)
    variables: Mapping[str, Any]
    layout: str | None = eqx.field(static=True)
    predicts_noise: bool = eqx.field(static=True)

    def __init__(
        self,
        module: "nn.Module",
        variables: Mapping[str, Any],
        *,
        layout: str | None = None,
        predicts_noise: bool = False,
    ) -> None:
        if layout is not None:
            require_choice("layout", layout, _LAYOUTS)
        self.module = module
        self.variables = variables if "params" in variables else {"params": variables}
        self.layout = layout
        self.predicts_noise = predicts_noise

    def __call__(self, x: Float[ArrayLike, "h w *c"], sigma: Scalar) -> Float[Array, "h w *c"]:
        return _apply_first_valid_layout(self, *validate_denoiser_inputs(x, sigma))


@jax.jit
def _apply_first_valid_layout(denoiser: LinenDenoiser, x: Array, sigma: Array) -> Array:
    from flax.errors import FlaxError

    attempts: list[tuple[str, Callable[[Array, Array], Array]]] = []
    for layout in [denoiser.layout] if denoiser.layout else _LAYOUTS:
        apply_module = functools.partial(_apply_module, denoiser, layout)
        if x.ndim == 2 or layout != "HW":
            attempts.append((layout, apply_module))
        if x.ndim == 3:
            attempts.append((layout, jax.vmap(apply_module, (2, None), 2)))
    failures: dict[str, Exception] = {}
    for layout, attempt in attempts:
        try:
            output = attempt(x, sigma)
        except (TypeError, ValueError, IndexError, AssertionError, FlaxError) as error:
            failures.setdefault(layout, error)
        else:
            return x - output if denoiser.predicts_noise else output
    layout = denoiser.layout or "NHWC"
    reason = str(failures[layout]).strip().partition("\n")[0]
    raise InputError(
        f"{type(denoiser.module).__name__} cannot denoise shape {x.shape} as {layout}: {reason}"
    ) from failures[layout]


def _apply_module(denoiser: LinenDenoiser, layout: str, x: Array, sigma: Array) -> Array:
    image = x if layout == "HW" else jnp.atleast_3d(x)
    if layout == "NHWC":
        image, sigma = image[None], sigma[None]
    parameters = list(inspect.signature(denoiser.module.__call__).parameters.values())[1:]
    keywords: dict[str, Any] = {
        p.name: _INFERENCE_FLAGS[p.name] for p in parameters if p.name in _INFERENCE_FLAGS
    }
    named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    for parameter in named:
        required = parameter.default is parameter.empty and parameter.name not in _INFERENCE_FLAGS
        if required or parameter.name == "sigma":
            keywords[parameter.name] = sigma
            break
    with _use_fast_convolutions():
        output: Any = denoiser.module.apply(denoiser.variables, image, **keywords)
    if output.shape != image.shape:
        raise InputError(f"output shape {output.shape} differs from input shape {image.shape}")
    return output.reshape(x.shape).astype(x.dtype)


def _use_fast_convolutions() -> AbstractContextManager[None]:
    """Make `nn.Conv` layers use the convolution whose gradient is fast inside a loop."""
    import flax.linen as nn

    def intercept_method(call: Callable[..., Any], args: Any, keywords: Any, context: Any) -> Any:
        layer = context.module  # a clone that `apply` bound, never the caller's object
        if isinstance(layer, nn.Conv) and layer.conv_general_dilated is None:
            object.__setattr__(layer, "conv_general_dilated", conv_general_dilated)
        return call(*args, **keywords)

    return nn.intercept_methods(intercept_method)
