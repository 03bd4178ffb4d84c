"""The comparison detectors as their equations read: NumPy, float64, dense matrices, full SVDs.

Each takes bands in [0, 1], with NaN at pixels without data, and scores the others in row order.
"""

import numpy as np
from literal_tlra import compute_tube_norms, shrink_tubes, svt


def select_valid_spectra(cube):
    return cube[~np.isnan(cube[..., 0])]


def soft_threshold(x, t):
    return np.sign(x) * np.maximum(abs(x) - t, 0)


def rx(spectra, background=None):
    background = spectra if background is None else background
    inverse = np.linalg.pinv(np.cov(background.T), rtol=1e-13, hermitian=True)
    centred = spectra - background.mean(0)
    return np.sum(centred @ inverse * centred, 1)


def rpca_rx(cube):
    m = select_valid_spectra(cube)
    lam, largest = len(m) ** -0.5, np.linalg.norm(m, 2)
    low_rank, dual, rho = 0 * m, m / max(largest, abs(m).max() / lam), 1.25 / largest
    while True:
        sparse = soft_threshold(m - low_rank + dual / rho, lam / rho)
        low_rank = svt(m - sparse + dual / rho, 1 / rho)
        gap = m - low_rank - sparse
        if np.linalg.norm(gap) < 1e-7 * np.linalg.norm(m):
            return rx(sparse)
        dual, rho = dual + rho * gap, 1.5 * rho


def lsmad(cube, rank=28):
    m = select_valid_spectra(cube)
    sparse = 0 * m
    for _ in range(10):
        u, s, vh = np.linalg.svd(m - sparse, full_matrices=False)
        low_rank = u[:, :rank] * s[:rank] @ vh[:rank]
        sparse = m - low_rank
        sparse.flat[np.argsort(-abs(sparse), None)[int(0.3 * len(m)) :]] = 0
    return rx(m, low_rank)


def tpca(cube):
    padded = np.pad(cube, [(1, 1), (1, 1), (0, 0)], constant_values=np.nan)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (0, 1))
    windows = windows[~np.isnan(cube[..., 0])]
    windows = np.where(np.isnan(windows), np.nanmean(windows, (2, 3), keepdims=True), windows)
    slices = np.fft.fft2(windows - windows.mean(0)).transpose(2, 3, 0, 1)
    u, s, vh = np.linalg.svd(slices, full_matrices=False)
    rest = u[..., 3:] * s[..., None, 3:] @ vh[..., 3:, :]
    return rx(np.fft.ifft2(rest, axes=(0, 1)).real.mean((0, 1)))


def crd(cube, lam=1e-2):
    places, spectra = np.argwhere(~np.isnan(cube[..., 0])), select_valid_spectra(cube)
    scores = []
    for place, y in zip(places, spectra, strict=True):
        ring = spectra[np.isin(abs(places - place).max(1), (4, 5))]
        system = ring @ ring.T + 1 + lam * np.diag(np.sum((ring - y) ** 2, 1))
        scores.append(np.linalg.norm(y - np.linalg.solve(system, ring @ y + 1) @ ring))
    return np.array(scores)


def build_gradient_matrix(rows, columns):
    down, along = (np.diff(np.eye(n), axis=0) for n in (rows, columns))
    return np.vstack([np.kron(down, np.eye(columns)), np.kron(np.eye(rows), along)])


def pta(cube, alpha=1.7, lam=0.069, tau=0.1):
    """By the three-operator splitting of Davis and Yin, which shares no step with ADMM."""
    m, gradient = select_valid_spectra(cube), build_gradient_matrix(*cube.shape[:2])
    laplacian, z, step = gradient.T @ gradient, m, 2.0
    for _ in range(150):
        x = svt(z, step * alpha, weights=np.arange(m.shape[1]) >= 1)
        sparse = shrink_tubes(m - (2 * x - z - step * tau * laplacian @ x), step * lam)
        z = z + m - sparse - x
    return compute_tube_norms(m - x)[:, 0]


def gtvlrr(cube, atoms, lam=0.5, eta=0.2, gamma=0.05):
    """By the primal-dual method of Condat and Vũ."""
    m, gradient = select_valid_spectra(cube), build_gradient_matrix(*cube.shape[:2])
    squares = np.sum((m[:, None] - m) ** 2, -1)
    near = (squares > 0) & (squares <= np.sort(squares)[:, 5, None])
    weights = (near | near.T) * np.exp(-squares / 2)
    laplacian = np.diag(weights.sum(1)) - weights
    step = 1 / (np.linalg.norm(atoms, 2) ** 2 + 8 + gamma * np.linalg.norm(laplacian, 2))
    x = np.zeros((len(m), len(atoms)))
    data_dual, slope_dual = 0 * m, gradient @ x
    for _ in range(3000):
        pull = 2 * gamma * laplacian @ x + data_dual @ atoms.T + gradient.T @ slope_dual
        previous, x = x, svt(x - step * pull, step)
        data_dual = data_dual + (2 * x - previous) @ atoms - m
        data_dual -= shrink_tubes(data_dual, lam)
        slope_dual = np.clip(slope_dual + gradient @ (2 * x - previous), -eta, eta)
    return compute_tube_norms(m - x @ atoms)[:, 0]
