"""TLRA as its equations read: NumPy, float64, every Fourier slice, full SVDs and inverses."""

import numpy as np


def transform_slices(x):
    return np.moveaxis(np.fft.fft(x), -1, 0)


def invert_slices(slices):
    return np.fft.ifft(np.moveaxis(slices, 0, -1)).real


def compute_tube_norms(x):
    return np.linalg.norm(x, axis=-1, keepdims=True)


def svt(m, t, weights=1.0, pivot=None, slope=None):
    u, s, vh = np.linalg.svd(m, full_matrices=False)
    if slope:
        weights = weights * slope(s)
    if pivot:
        weights = weights * (s[..., pivot - 1, None] + 1e-6) / (s + 1e-6)
    return (u * np.maximum(s - t * weights, 0)[..., None, :]) @ vh


def tensor_svt(x, t, **options):
    return invert_slices(svt(transform_slices(x), t, **options))


def shrink_tubes(x, t):
    return x * (1 - t / np.maximum(compute_tube_norms(x), t))


def extract_features(cube, count):
    spectra = cube.reshape(-1, cube.shape[2]).astype(float)
    axes = np.linalg.eigh(np.cov(spectra.T))[1][:, ::-1][:, :count]
    axes = axes * np.sign(axes[abs(axes).argmax(0), range(count)])
    images = (spectra @ axes).reshape(*cube.shape[:2], count)
    return (images - images.min((0, 1))) / np.ptp(images, axis=(0, 1))


def robust_pca(x, lam, rhos, pivot=5, slope=None):
    sparse = dual = low_rank = np.zeros_like(x)
    for rho in rhos:
        low_rank = tensor_svt(x - sparse + dual / rho, 1 / rho, pivot=pivot, slope=slope)
        sparse = shrink_tubes(x - low_rank + dual / rho, lam / rho)
        dual = dual + rho * (x - low_rank - sparse)
    return low_rank


def solve_representation(
    x, dictionary, lam, rhos, mu=None, start=None, prior=None, pivot=5, slope=None
):
    """The background A ∗ J. With `mu`, the l0 model with noise; without, the l1 model."""
    a = transform_slices(dictionary)
    inverse = np.linalg.inv(a.mT.conj() @ a + np.eye(x.shape[1]))

    def fit(data, coefficients):
        j = inverse @ (transform_slices(coefficients) + a.mT.conj() @ transform_slices(data))
        return invert_slices(j), invert_slices(a @ j)

    dual, split_dual = np.zeros_like(x), np.zeros((x.shape[1], *x.shape[1:]))
    j, background = fit(dual if start is None else start, split_dual)
    for rho in rhos:
        v = j - split_dual / rho
        z = tensor_svt(v, 1 / rho, pivot=pivot, slope=slope) if prior is None else prior(v, rho)
        rest = x - background + dual / rho
        if mu is None:
            outliers = shrink_tubes(rest, lam / rho)
        else:
            noise = rho * rest / (rho + 2 * mu)
            cost_as_noise = (
                mu * compute_tube_norms(noise) ** 2
                + rho / 2 * compute_tube_norms(rest - noise) ** 2
            )
            outliers = np.where(cost_as_noise > lam, rest, noise)
        j, background = fit(x - outliers + dual / rho, z + split_dual / rho)
        split_dual = split_dual + rho * (z - j)
        dual = dual + rho * (x - background - outliers)
    return background
