"""The discrete cosine transform as a matrix."""

import numpy as np
from jaxtyping import Float


def build_dct_matrix(size: int) -> Float[np.ndarray, "size size"]:
    """Return the orthonormal DCT-II, one basis vector per row. Ahmed, Natarajan and Rao (1974).

    Example:
        >>> build_dct_matrix(2).round(3).tolist()
        [[0.707, 0.707], [0.707, -0.707]]
    """
    rows = np.cos(np.pi / size * np.outer(np.arange(size), np.arange(size) + 0.5))
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)
