"""Dense and finite-difference references for the tests."""

import jax
import numpy as np


def build_dense_matrix(operator):
    """Build the operator's matrix, from its action on each basis vector."""
    size = int(np.prod(operator.input_shape))
    basis = np.eye(size).reshape(size, *operator.input_shape)
    return np.asarray(jax.jit(jax.vmap(lambda x: operator(x)))(basis)).reshape(size, -1).T


def build_difference_matrices(height, width):
    """Build forward differences along rows and columns, with zeros at the far edges."""

    def build_matrix(n):
        matrix = np.eye(n, k=1) - np.eye(n)
        matrix[-1] = 0
        return matrix

    return np.kron(build_matrix(height), np.eye(width)), np.kron(
        np.eye(height), build_matrix(width)
    )


def assert_gradient_matches(function, arguments, rng, rtol=1e-4, h=1e-7):
    """Compare `grad` with central differences along a random direction in each named argument."""
    arguments = jax.tree.map(np.asarray, arguments)  # a Python float would recompile
    value_and_grad = jax.jit(jax.value_and_grad(function))
    _, gradient = value_and_grad(arguments)
    for name, argument in arguments.items():
        direction = jax.tree.map(
            lambda leaf: np.abs(leaf).max() * rng.standard_normal(np.shape(leaf)), argument
        )

        def evaluate_at(step, name=name, argument=argument, direction=direction):
            perturbed = jax.tree.map(lambda leaf, d: leaf + step * d, argument, direction)
            return value_and_grad({**arguments, name: perturbed})[0]

        products = jax.tree.map(np.vdot, gradient[name], direction)
        expected = (evaluate_at(h) - evaluate_at(-h)) / (2 * h)
        np.testing.assert_allclose(
            sum(jax.tree.leaves(products)), expected, rtol=rtol, atol=1e-7, err_msg=name
        )
