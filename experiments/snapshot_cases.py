"""The traffic video of Liu et al. (2019), and the settings of the published runs on it."""

import jax
import jax.numpy as jnp
import numpy as np
from skimage.restoration import denoise_tv_chambolle

import pnpjax as pj
from pnpjax.priors.video import FrameByFrame
from pnpjax.solvers.gap import GAPState


def load_traffic():
    """The 48 frames, the mask and the six exposures, for a peak of 1."""
    file = pj.io.fetch("sci/traffic.mat")
    video, mask, y = (pj.read(f"{file}:{name}") for name in ("orig", "mask", "meas"))
    return np.float32(video / 255), np.float32(mask), np.float32(y / 255)


def compute_psnr(x, truth):
    """The mean over frames, as the papers give it."""
    return float(np.mean(-10 * np.log10(np.mean((np.asarray(x) - truth) ** 2, axis=(0, 1)))))


def run_published_ffdnet(y, mask, steps=40):
    """PnP-FFDNet with the MATLAB weights, from y / Σ mask."""
    prior = FrameByFrame(pj.load_denoiser(pj.io.fetch("weights/FFDNet_gray.mat")))
    sigmas = np.repeat([50, 25, 12, 6], 10)[:steps] / 255
    start = y[..., None] / np.maximum(mask.sum(axis=2, keepdims=True), 1)
    return _run_published_gap(y, mask, prior, sigmas**2, start)


def run_published_fastdvdnet(y, mask):
    """PnP-FastDVDnet from y / Σ mask, with the RGB network on replicated channels."""
    sigmas = np.repeat([100, 50, 25, 12], 20) / 255
    start = y[..., None] / np.maximum(mask.sum(axis=2, keepdims=True), 1)
    return _run_published_gap(y, mask, pj.io.load_fastdvdnet(), sigmas**2, start)


def run_published_tv(y, mask):
    """GAP-TV with five cold iterations of scikit-image's denoiser, from Aᵀy."""

    def denoise_frames(x):
        return denoise_tv_chambolle(np.asarray(x), 0.3, max_num_iter=5, channel_axis=2)

    def apply_prior(x, _):
        return jax.pure_callback(denoise_frames, x, x)

    return _run_published_gap(y, mask, apply_prior, np.ones(40), mask * y[..., None])


def _run_published_gap(y, mask, prior, lam, start):
    """The authors' sum of misfits starts at zero, and not at y as in their paper."""
    misfit_sum = -mask * (y / np.maximum(mask.sum(axis=2), 1))[..., None]
    state = GAPState(jnp.broadcast_to(start, mask.shape), jnp.asarray(misfit_sum), None)
    data = pj.LeastSquares(pj.operators.Snapshot(mask), y)
    return pj.gap(data, prior, lam=lam, steps=len(lam), x0=state).x
