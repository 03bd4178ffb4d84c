"""The base class of linear operators, and the operators that its arithmetic returns."""

import abc
from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Inexact

from pnpjax._arrays import (
    Scalar,
    Shape,
    Signal,
    as_inexact,
    norm,
    safe_divide,
    safe_sqrt,
    squared_magnitude,
)
from pnpjax._module import Module
from pnpjax.errors import InputError
from pnpjax.linalg.cg import Map, cg

Bounds = tuple[Float[Array, ""], Float[Array, ""]]
DataStep = Callable[[Signal, Float[ArrayLike, "..."], Signal], Signal]
Misfit = Callable[[Signal], Float[Array, ""]]


class LinearOperator(Module):
    """A linear forward model A. Call it to apply it.

    `A @ B`, `A + B`, `A - B`, `2 * A` and the adjoint `A.H` are operators too.

    A subclass needs `input_shape`, `output_shape` and `apply`. The adjoint is then derived and
    the data step uses conjugate gradients. It declares structure by overriding `data_step`,
    `spectrum_bounds`, `gram_diagonal` or `fuse`.

    Example:
        >>> A = 3 * Identity((2,)) - Identity((2,)).H
        >>> A(jnp.array([1.0, 2.0])).tolist()
        [2.0, 4.0]
    """

    input_shape: eqx.AbstractVar[Shape]
    output_shape: eqx.AbstractVar[Shape]

    __array_ufunc__ = None  # makes a NumPy scalar defer to __rmul__

    def __call__(self, x: ArrayLike) -> Signal:
        """Ax."""
        x = _check_shape(x, self.input_shape, "input")
        if jnp.iscomplexobj(x) and not self.complex_input:
            back = jax.eval_shape(lambda x: self.apply_adjoint(self.apply(x)), x)
            if back.dtype.kind != "c":
                raise InputError(
                    f"x is {x.dtype} but the input of this {type(self).__name__} is declared real; "
                    "declare it complex (complex_input=True), or pass x.real"
                )
        return self.apply(x)

    def adjoint(self, y: ArrayLike) -> Signal:
        """Aᴴy."""
        return self.apply_adjoint(_check_shape(y, self.output_shape, "output"))

    @property
    def H(self) -> LinearOperator:
        """Aᴴ as an operator."""
        return Adjoint(self)

    def __matmul__(self, other: LinearOperator) -> LinearOperator:
        return Composition(self, other) if isinstance(other, LinearOperator) else NotImplemented

    def __add__(self, other: LinearOperator) -> LinearOperator:
        return Sum(self, other) if isinstance(other, LinearOperator) else NotImplemented

    def __sub__(self, other: LinearOperator) -> LinearOperator:
        return Sum(self, -other) if isinstance(other, LinearOperator) else NotImplemented

    def __mul__(self, factor: ArrayLike) -> LinearOperator:
        return NotImplemented if isinstance(factor, LinearOperator) else Scaled(factor, self)

    def __rmul__(self, factor: ArrayLike) -> LinearOperator:
        return Scaled(factor, self)

    def __truediv__(self, divisor: ArrayLike) -> LinearOperator:
        return Scaled(1 / as_inexact(divisor), self)

    def __neg__(self) -> LinearOperator:
        return Scaled(-1.0, self)

    @abc.abstractmethod
    def apply(self, x: Signal) -> Signal:
        """Ax, for an array known to have the right shape."""

    def apply_adjoint(self, y: Signal) -> Signal:
        """Aᴴy, for an array known to have the right shape."""
        zeros = self.zeros(y.dtype if self.is_pixelwise else y.real.dtype)
        output, pull_back = jax.vjp(self.apply, zeros)
        cotangent = y.conj() if jnp.iscomplexobj(output) else y.real
        return pull_back(cotangent.astype(output.dtype))[0].conj()

    def normal(self, x: Signal) -> Signal:
        """AᴴAx."""
        return self.apply_adjoint(self.apply(x))

    @property
    def complex_input(self) -> bool:
        """Whether the unknown is complex even where the measurements are real."""
        return False

    @property
    def is_pixelwise(self) -> bool:
        """Whether each output entry is a multiple of a different input entry, as in a mask."""
        return False

    def zeros(self, precision: jax.typing.DTypeLike = float) -> Signal:
        """An input of zeros."""
        zeros = jnp.zeros(self.input_shape, precision)
        return zeros + 0j if self.complex_input else zeros

    def prepare(self) -> LinearOperator:
        """The same map with what it needs computed ahead. Solvers call it before their loop."""
        return self

    def fuse(self, outer: LinearOperator) -> LinearOperator | None:
        """One operator equal to `outer @ self` that keeps their structure, or `None`.

        A product calls this on its prepared factors, from the innermost outward.
        """
        return None

    def initial_guess(self, y: Signal) -> Signal:
        """Where solvers start: the multiple of Aᴴy that fits `y` best."""
        back = self.apply_adjoint(y)
        return back * safe_divide(norm(back), norm(self.apply(back))) ** 2

    def gram_diagonal(self) -> Float[Array, "..."] | None:
        """The diagonal of AᴴA, if it has no other entries."""
        return None

    def spectrum_bounds(self) -> Bounds | None:
        """The smallest and largest eigenvalues of AᴴA, where structure gives them exactly."""
        diagonal = self.gram_diagonal()
        return None if diagonal is None else (diagonal.min(), diagonal.max())

    def norm(self, steps: int = 50) -> Float[Array, ""]:
        """‖A‖₂: exact where structure allows, else from below by `steps` power iterations."""
        bounds = self.spectrum_bounds()
        if bounds is not None:
            return safe_sqrt(bounds[1])
        prepared = self.prepare()

        @jax.checkpoint
        def apply_power_step(x: Signal) -> Signal:
            return prepared.normal(safe_divide(x, norm(x)))

        zeros = self.zeros()
        # The offset helps blurs and projections, whose top singular vector is nearly constant.
        start = apply_power_step(1 + jax.random.normal(jax.random.key(0), zeros.shape, zeros.dtype))
        return safe_sqrt(norm(lax.fori_loop(1, steps, lambda _, x: apply_power_step(x), start)))

    def data_step(self, y: Signal, cg_steps: int | None = None) -> DataStep:
        """The map `(v, rho, guess) -> argmin ½‖Ax − y‖² + (rho/2)‖x − v‖²`.

        It is exact where the operator's structure allows. Otherwise it runs conjugate gradients
        from `guess`: `cg_steps` of them, or to convergence by default.
        """
        diagonal, back = self.gram_diagonal(), self.apply_adjoint(y)
        if diagonal is not None:
            return lambda v, rho, _: v + safe_divide(back - diagonal * v, diagonal + rho)
        return lambda v, rho, guess: refine(self.normal, back, v, rho, guess, cg_steps)

    def build_misfit(self, y: Signal) -> Misfit:
        """The map `x -> ‖Ax − y‖²`, which solvers evaluate at each step for their history."""
        return lambda x: jnp.sum(squared_magnitude(self(x) - y))

    def weighted_data_step(
        self, weights: Float[Array, "..."], back: Signal, cg_steps: int | None
    ) -> DataStep:
        """The data step of S·A, given the diagonal `weights` of SᴴS and `back` = Sᴴy."""
        back = self.apply_adjoint(back)

        def apply_normal(x: Signal) -> Signal:
            return self.apply_adjoint(weights * self.apply(x))

        return lambda v, rho, guess: refine(apply_normal, back, v, rho, guess, cg_steps)


class Identity(LinearOperator):
    """Ax = x: the forward model of denoising.

    Example:
        >>> Identity((2,))(jnp.array([1.0, 2.0])).tolist()
        [1.0, 2.0]
    """

    input_shape: Shape = eqx.field(static=True)
    output_shape: Shape = eqx.field(static=True)

    def __init__(self, shape: Shape) -> None:
        self.input_shape = self.output_shape = as_shape(shape)

    @property
    def is_pixelwise(self) -> bool:
        return True

    def apply(self, x: Signal) -> Signal:
        return x

    def apply_adjoint(self, y: Signal) -> Signal:
        return y

    def fuse(self, outer: LinearOperator) -> LinearOperator:
        return outer

    def initial_guess(self, y: Signal) -> Signal:
        return y

    def gram_diagonal(self) -> Float[Array, ""]:
        return jnp.asarray(1.0)


class Composition(LinearOperator):
    """Ax = outer(inner(x)), usually written `outer @ inner`.

    The data step stays exact where the factors `fuse`: products of periodic blurs, a mask after
    `MaskedFourier`, and downsampling after a periodic blur when the factor divides the sides. It
    is also exact for products of masks, crops and downsamplings. Any other sampling after a blur
    gets preconditioned conjugate gradients.

    Example:
        >>> import pnpjax as pj
        >>> A = pj.operators.Downsample((8, 8), 2) @ pj.operators.Blur(jnp.ones((3, 3)), (8, 8))
        >>> A.input_shape, A.output_shape
        ((8, 8), (4, 4))
    """

    outer: LinearOperator
    inner: LinearOperator
    input_shape: Shape = eqx.field(static=True)
    output_shape: Shape = eqx.field(static=True)

    def __init__(self, outer: LinearOperator, inner: LinearOperator) -> None:
        if outer.input_shape != inner.output_shape:
            raise InputError(
                f"cannot compose: the right operator has output_shape {inner.output_shape} "
                f"but the left one has input_shape {outer.input_shape}"
            )
        self.outer, self.inner = outer, inner
        self.input_shape, self.output_shape = inner.input_shape, outer.output_shape

    @property
    def complex_input(self) -> bool:
        return self.inner.complex_input or (self.inner.is_pixelwise and self.outer.complex_input)

    @property
    def is_pixelwise(self) -> bool:
        return self.outer.is_pixelwise and self.inner.is_pixelwise

    def apply(self, x: Signal) -> Signal:
        return self.outer.apply(self.inner.apply(x))

    def apply_adjoint(self, y: Signal) -> Signal:
        return self.inner.apply_adjoint(self.outer.apply_adjoint(y))

    def initial_guess(self, y: Signal) -> Signal:
        return self.inner.initial_guess(self.outer.initial_guess(y))

    def prepare(self) -> LinearOperator:
        """The product with its last factor as `outer`, and adjacent factors fused."""
        if type(self) is not Composition:  # a subclass is already fused
            return self
        return _fuse_factors(self.outer.prepare(), self.inner.prepare())

    def fuse(self, outer: LinearOperator) -> LinearOperator | None:
        fused = self.outer.fuse(outer)
        return None if fused is None else _fuse_factors(fused, self.inner)

    def gram_diagonal(self) -> Float[Array, "..."] | None:
        return self.normal(self.zeros(jnp.float32) + 1).real if self.is_pixelwise else None

    def spectrum_bounds(self) -> Bounds | None:
        product = self.prepare()
        is_unfused = product is self or type(product) is Composition
        return super().spectrum_bounds() if is_unfused else product.spectrum_bounds()

    def data_step(self, y: Signal, cg_steps: int | None = None) -> DataStep:
        product = self.prepare()
        is_fused = product is not self and type(product) is not Composition
        if is_fused or not isinstance(product, Composition):
            return product.data_step(y, cg_steps)
        weights = product.outer.gram_diagonal()
        if weights is None or product.is_pixelwise:
            return LinearOperator.data_step(product, y, cg_steps)
        return product.inner.weighted_data_step(weights, product.outer.apply_adjoint(y), cg_steps)

    def weighted_data_step(
        self, weights: Float[Array, "..."], back: Signal, cg_steps: int | None
    ) -> DataStep:
        outer = self.outer
        if not outer.is_pixelwise:
            return super().weighted_data_step(weights, back, cg_steps)
        ones = jnp.ones(outer.input_shape, back.real.dtype)
        weights = outer.apply_adjoint(weights * outer.apply(ones)).real
        return self.inner.weighted_data_step(weights, outer.apply_adjoint(back), cg_steps)


def _fuse_factors(outer: LinearOperator, inner: LinearOperator) -> LinearOperator:
    """`outer @ inner` for prepared operators, passing one factor at a time to `fuse`."""
    if isinstance(outer, Identity):
        return inner
    if (fused := inner.fuse(outer)) is not None:
        return fused
    if isinstance(outer, Composition):
        return _fuse_factors(outer.outer, _fuse_factors(outer.inner, inner))
    return Composition(outer, inner)


class Adjoint(LinearOperator):
    """Aᴴ, written `A.H`."""

    operator: LinearOperator
    input_shape: Shape = eqx.field(static=True)
    output_shape: Shape = eqx.field(static=True)

    def __init__(self, operator: LinearOperator) -> None:
        self.operator = operator
        self.input_shape, self.output_shape = operator.output_shape, operator.input_shape

    @property
    def H(self) -> LinearOperator:
        return self.operator

    @property
    def complex_input(self) -> bool:
        return jax.eval_shape(lambda: self.operator.apply(self.operator.zeros())).dtype.kind == "c"

    def apply(self, x: Signal) -> Signal:
        return self.operator.apply_adjoint(x)

    def apply_adjoint(self, y: Signal) -> Signal:
        return self.operator.apply(y)

    def prepare(self) -> LinearOperator:
        return Adjoint(self.operator.prepare())

    def norm(self, steps: int = 50) -> Float[Array, ""]:
        return self.operator.norm(steps)


class Sum(LinearOperator):
    """Ax = left(x) + right(x), written `left + right`."""

    left: LinearOperator
    right: LinearOperator
    input_shape: Shape = eqx.field(static=True)
    output_shape: Shape = eqx.field(static=True)

    def __init__(self, left: LinearOperator, right: LinearOperator) -> None:
        if (left.input_shape, left.output_shape) != (right.input_shape, right.output_shape):
            raise InputError(
                f"cannot add an operator from {left.input_shape} to {left.output_shape} and one "
                f"from {right.input_shape} to {right.output_shape}"
            )
        self.left, self.right = left, right
        self.input_shape, self.output_shape = left.input_shape, left.output_shape

    @property
    def complex_input(self) -> bool:
        return self.left.complex_input or self.right.complex_input

    def apply(self, x: Signal) -> Signal:
        return self.left.apply(x) + self.right.apply(x)

    def apply_adjoint(self, y: Signal) -> Signal:
        return add_adjoints(self.left.apply_adjoint(y), self.right.apply_adjoint(y))

    def prepare(self) -> LinearOperator:
        return Sum(self.left.prepare(), self.right.prepare())


class Scaled(LinearOperator):
    """Ax = factor · operator(x), written `factor * operator`. It keeps an exact data step."""

    factor: Inexact[Array, ""]
    operator: LinearOperator
    input_shape: Shape = eqx.field(static=True)
    output_shape: Shape = eqx.field(static=True)

    def __init__(self, factor: ArrayLike, operator: LinearOperator) -> None:
        self.factor, self.operator = as_inexact(factor), operator
        self.input_shape, self.output_shape = operator.input_shape, operator.output_shape
        if self.factor.ndim:
            raise InputError(
                f"an operator's factor must be a scalar, got shape {self.factor.shape}; write "
                "A(x) to apply A, or Mask(weights) @ A to weight its output"
            )

    @property
    def complex_input(self) -> bool:
        return self.operator.complex_input or (self.is_pixelwise and jnp.iscomplexobj(self.factor))

    @property
    def is_pixelwise(self) -> bool:
        return self.operator.is_pixelwise

    def apply(self, x: Signal) -> Signal:
        return self.factor * self.operator.apply(x)

    def apply_adjoint(self, y: Signal) -> Signal:
        return self.operator.apply_adjoint(self.factor.conj() * y)

    def prepare(self) -> LinearOperator:
        return Scaled(self.factor, self.operator.prepare())

    def initial_guess(self, y: Signal) -> Signal:
        return self.operator.initial_guess(safe_divide(y, self.factor))

    def gram_diagonal(self) -> Float[Array, "..."] | None:
        diagonal = self.operator.gram_diagonal()
        return None if diagonal is None else squared_magnitude(self.factor) * diagonal

    def spectrum_bounds(self) -> Bounds | None:
        bounds, gain = self.operator.spectrum_bounds(), squared_magnitude(self.factor)
        return None if bounds is None else (gain * bounds[0], gain * bounds[1])

    def data_step(self, y: Signal, cg_steps: int | None = None) -> DataStep:
        is_zero = self.factor == 0
        factor = jnp.where(is_zero, 1, self.factor)
        step, gain = self.operator.data_step(y / factor, cg_steps), squared_magnitude(factor)
        return lambda v, rho, guess: jnp.where(is_zero, v, step(v, rho / gain, guess))


def add_adjoints(*terms: Signal) -> Signal:
    """The sum of several adjoints' outputs. If one is real, so is their common unknown."""
    total = sum(terms[1:], terms[0])
    return total if all(map(jnp.iscomplexobj, terms)) else total.real


def refine(
    normal: Map,
    back: Signal,
    v: Signal,
    rho: Float[ArrayLike, "..."],
    guess: Signal,
    steps: int | None,
    precondition: Map = lambda r: r,
) -> Signal:
    """Improve `guess` at the solution of `normal(x) + rho x = back + rho v`."""
    # The error in x is at most the residual over rho, so below this it is lost in rounding.
    floor: Scalar = 10 * jnp.finfo(v.dtype).eps * jnp.min(rho) * norm(v)
    residual = back - normal(guess) + rho * (v - guess)
    return guess + cg(
        lambda x: normal(x) + rho * x, residual, precondition=precondition, steps=steps, floor=floor
    )


def as_shape(shape: Shape | int) -> Shape:
    """A shape as a tuple of positive Python integers."""
    sides = tuple(int(side) for side in (shape if isinstance(shape, tuple | list) else [shape]))
    if any(side < 1 for side in sides):
        raise InputError(f"shape must have positive entries, got {sides}")
    return sides


def _check_shape(values: ArrayLike, shape: Shape, side: str) -> Signal:
    array = as_inexact(values)
    if array.shape != shape:
        raise InputError(
            f"the operator's {side} has shape {shape}, but this array has {array.shape}"
        )
    return array
