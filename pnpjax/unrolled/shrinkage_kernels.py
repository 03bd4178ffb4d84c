"""Kernels with which a phase of ISTA-Net is a classical shrinkage, and B(F(v)) = v.

Channels come in mirrored pairs of opposite sign, so a ReLU loses nothing: v = v₊ − (−v)₊.
"""

import numpy as np

from pnpjax.linalg.cosines import build_dct_matrix

_GAIN = 3.0


def make_pixel_kernels(width: int) -> dict[str, np.ndarray]:
    """Return ISTA-Net's kernels for soft thresholding of pixels."""
    signs = np.sign(np.linspace(1, -1, width)) / max(width // 2, 1) ** 0.5
    return {
        "forward_1": _make_pointwise_kernel(signs[None]),
        "forward_2": _make_pointwise_kernel(np.eye(width)),
        "backward_1": _make_pointwise_kernel(np.eye(width)),
        "backward_2": _make_pointwise_kernel(signs[:, None]),
    }


def make_dct_kernels(width: int) -> dict[str, np.ndarray]:
    """Return ISTA-Net+'s kernels for r + Dᵀ(soft(Dr, 3θ) − soft(Dr, θ/3)) / 9.

    D is the sliding 3×3 DCT without its mean. The second term approximates Dr, which cannot
    bypass the threshold. Each of the 8 filters takes 4 channels, so a network narrower than
    32 has only some of them.
    """
    basis = build_dct_matrix(3)
    filters = np.einsum("ai,bj->ijab", basis, basis).reshape(3, 3, 9)[..., 1 : 1 + width // 4]
    count = filters.shape[-1]
    counts = [count, count, width - 4 * count, count, count]
    half = np.concatenate([filters, filters], axis=-1)
    lift = np.concatenate([half, np.zeros((3, 3, counts[2])), -half[..., ::-1]], axis=-1)
    gains = np.repeat([1 / _GAIN, _GAIN, 1, _GAIN, 1 / _GAIN], counts)
    signs, identity = np.repeat([1, -1, 0, -1, 1], counts), np.eye(width)
    return {
        "lift": lift[:, :, None],
        "forward_1": _make_pointwise_kernel(identity),
        "forward_2": _make_pointwise_kernel(identity * gains),
        "backward_1": _make_pointwise_kernel(identity / gains),
        "backward_2": _make_pointwise_kernel(identity - identity[::-1]),
        "project": (lift[::-1, ::-1] * signs / 18)[..., None],  # a pair counts each filter twice
    }


def _make_pointwise_kernel(matrix: np.ndarray) -> np.ndarray:
    return np.pad(matrix[None, None], ((1, 1), (1, 1), (0, 0), (0, 0)))
