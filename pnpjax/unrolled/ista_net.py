"""ISTA-Net and ISTA-Net+: ISTA that thresholds in a learned, non-linear transform."""

from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from pnpjax import prox
from pnpjax._arrays import Scalar, Shape, cast_to_precision_of, norm
from pnpjax._module import Module
from pnpjax.errors import InputError
from pnpjax.fidelity import DataTerm
from pnpjax.linalg.correlation import correlate
from pnpjax.priors import L1
from pnpjax.solvers.driver import Estimate, Record, Solver, iterate, validate_steps
from pnpjax.solvers.ista import ISTA
from pnpjax.solvers.solution import Solution
from pnpjax.unrolled.shrinkage_kernels import make_dct_kernels, make_pixel_kernels

Image = Float[Array, "h w"]

_INIT_NOISE_SCALE = 0.01
_MAX_WIDTH = 256


class ISTANet(Module):
    """A gradient step r = x − stepₖ ∇f(x), then a learned replacement for the prox.

        ISTA-Net:   x ← B(soft(F(r), θₖ))
        ISTA-Net+:  x ← r + G(B(soft(F(D(r)), θₖ)))

    F and B are each two 3×3 convolutions with a ReLU between; D and G are single ones. Every
    phase has its own. Steps and thresholds may take either sign, as the published ones do.

    An untrained network is already a working ISTA, for images in [0, 1]: ISTA-Net+ shrinks 3×3
    DCT coefficients and ISTA-Net shrinks pixels. From there it trains far faster than from noise.

    Zhang and Ghanem, "ISTA-Net: Interpretable optimization-inspired deep network for image
    compressive sensing" (2018).

    Args:
        plus: Whether this is ISTA-Net+.
        steps: The number of phases.
        width: The number of channels in the transform.
        key: Seeds a small perturbation of the kernels.

    Example:
        >>> import pnpjax as pj
        >>> data = pj.LeastSquares(pj.operators.Identity((5, 6)), jnp.ones((5, 6)))
        >>> ISTANet(steps=2, width=4)(data).x.shape
        (5, 6)
    """

    kernels: dict[str, Float[Array, "steps 3 3 inputs outputs"]]
    step: Float[Array, " steps"]
    threshold: Float[Array, " steps"]

    def __init__(
        self, *, plus: bool = True, steps: int = 9, width: int = 32, key: Array | None = None
    ) -> None:
        steps, key = validate_steps(steps), jax.random.key(0) if key is None else key
        self.kernels = _init_kernels(plus, steps, width, key)
        self.step, self.threshold = jnp.ones(steps, float), jnp.geomspace(0.015, 0.005, steps)

    @property
    def settings(self) -> dict[str, Any]:
        """The constructor arguments that rebuild a network of this shape."""
        steps, *_, width = self.kernels["forward_1"].shape
        return {"plus": "lift" in self.kernels, "steps": steps, "width": width}

    @eqx.filter_jit
    def __call__(
        self, data: DataTerm, x0: ArrayLike | None = None, *, symmetry: bool = False, **options: Any
    ) -> Solution[Estimate]:
        """Restore a real (H, W) image, from `x0` or from the data term's initial guess.

        With `symmetry`, `history["symmetry"]` holds each phase's mean of (B(F(v)) − v)², for the
        input v of F. `options` go to `iterate`.
        """
        x = ISTA(data, L1()).init(x0).x
        if x.ndim != 2 or jnp.iscomplexobj(x):
            raise InputError(
                f"ISTA-Net restores real (H, W) images, got {x.dtype} of shape {x.shape}"
            )
        params = {"kernels": self.kernels, "step": self.step, "threshold": self.threshold}
        phase, params = _Phase(data, symmetry), cast_to_precision_of(x, params)
        return iterate(phase, Estimate(x), params, steps=len(self.step), **options)

    def loss(
        self, data: DataTerm, truth: Image, x0: ArrayLike | None = None, weight: Scalar = 0.01
    ) -> Float[Array, ""]:
        """The mean squared error, plus `weight` times the sum of the phases' symmetry errors."""
        solution = self(data, x0, symmetry=True)
        return jnp.mean((solution.x - truth) ** 2) + weight * solution.history["symmetry"].sum()


def get_kernel_shapes(plus: bool, width: int) -> dict[str, Shape]:
    """Return the HWIO shape of each kernel of one phase, in the order of use."""
    if not 1 <= width <= _MAX_WIDTH:
        raise InputError(f"width must be in [1, {_MAX_WIDTH}], got {width}")
    outer = width if plus else 1
    channels = {
        "forward_1": (outer, width),
        "forward_2": (width, width),
        "backward_1": (width, width),
        "backward_2": (width, outer),
    }
    if plus:
        channels = {"lift": (1, width), **channels, "project": (width, 1)}
    return {name: (3, 3, *pair) for name, pair in channels.items()}


@eqx.filter_jit
def _init_kernels(plus: bool, steps: int, width: int, key: Array) -> dict[str, Array]:
    shapes = get_kernel_shapes(plus, width)
    start = make_dct_kernels(width) if plus else make_pixel_kernels(width)
    keys = dict(zip(shapes, jax.random.split(key, len(shapes)), strict=True))
    return {
        name: jnp.asarray(start[name])
        + _INIT_NOISE_SCALE / (9 * shape[2]) ** 0.5 * jax.random.normal(keys[name], (steps, *shape))
        for name, shape in shapes.items()
    }


class _Phase(Solver):
    data: DataTerm
    symmetry: bool = eqx.field(static=True)

    def prepare(self) -> Self:
        return type(self)(self.data.prepare(), self.symmetry)

    def step(
        self, state: Estimate, kernels: dict[str, Array], step: Scalar, threshold: Scalar
    ) -> tuple[Estimate, Record]:
        def apply_transform(name: str, v: Array) -> Array:
            hidden = jax.nn.relu(correlate(v, kernels[f"{name}_1"]))
            return correlate(hidden, kernels[f"{name}_2"])

        plus = "lift" in kernels
        r = (state.x - step * self.data.gradient(state.x))[None, :, :, None]
        v = correlate(r, kernels["lift"]) if plus else r
        coefficients = apply_transform("forward", v)
        shrunk = apply_transform("backward", prox.l1(coefficients, threshold))
        x = (r + correlate(shrunk, kernels["project"]) if plus else shrunk)[0, :, :, 0]
        record = {"residual": norm(x - state.x)}
        if self.symmetry:
            record["symmetry"] = jnp.mean((apply_transform("backward", coefficients) - v) ** 2)
        return Estimate(x), record
