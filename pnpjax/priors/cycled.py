"""A denoiser that is applied to a differently flipped and shifted image at each step."""

import jax.numpy as jnp
from jaxtyping import Array, Int

from pnpjax.prox.maps import align_map
from pnpjax.prox.sparsity import Weight
from pnpjax.prox.term import PlugAndPlay, Signal


class Cycled(PlugAndPlay):
    """prox(v, t) = Tₖ⁻¹ denoiser(Tₖv, √t), where Tₖ cycles through mirror images and small shifts.

    A network's errors then do not add up from step to step, at no extra cost. The shifts wrap
    around, as the grid of a `Blur` does. The iteration has no fixed point, so use it for a fixed
    number of steps. Coifman and Donoho, "Translation-invariant de-noising" (1995); Zhang et al.,
    "Plug-and-play image restoration with deep denoiser prior" (2021).

    Example:
        >>> prior = Cycled(lambda x, sigma: x.at[0].set(0))
        >>> [int(prior.warm_prox(jnp.ones((4, 1)), 1.0, k)[0].argmin()) for k in jnp.arange(2)]
        [0, 2]
    """

    def warm_start(self, x: Signal) -> Int[Array, ""]:
        return jnp.zeros((), int)

    def warm_prox(self, v: Signal, t: Weight, warm: Int[Array, ""]) -> tuple[Signal, Array]:
        is_transposed = (warm % 8 >= 4) & (len(v) == v.shape[1])
        shifts = jnp.stack([3 * warm % 8, (5 * warm + warm // 8) % 8])
        shifts = jnp.where(is_transposed, shifts[::-1], shifts)
        is_flipped = warm % 2 == 1, (warm + 1) % 4 >= 2

        def permute_axes(x: Signal, is_inverse: bool = False) -> Signal:
            for axis, side in enumerate(x.shape[:2]):  # a gather compiles faster than `roll`
                index, shift = jnp.arange(side), shifts[axis]
                rolled = index + (shift if is_inverse else -shift)
                index = jnp.where(is_flipped[axis], shift - 1 - index, rolled)
                x = x.take(index % side, axis, mode="clip")
            return x

        def transpose_axes(x: Signal) -> Signal:
            return jnp.where(is_transposed, x.swapaxes(0, 1), x) if len(x) == x.shape[1] else x

        if (t := align_map("the weight", t, v.shape)).ndim:
            t = transpose_axes(permute_axes(jnp.broadcast_to(t, v.shape[:2] + t.shape[2:])))
        x = self.prox(transpose_axes(permute_axes(v)), t)
        return permute_axes(transpose_axes(x), is_inverse=True), warm + 1
