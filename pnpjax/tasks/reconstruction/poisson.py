"""Photon-limited images in one call."""

from jaxtyping import ArrayLike

from pnpjax.denoisers.counts import CountsDenoiser
from pnpjax.errors import InputError
from pnpjax.estimation.counts import (
    build_bm3d_denoiser,
    estimate_blend_weight,
    estimate_gain,
    select_bin_sizes,
)
from pnpjax.restoration import DEFAULTS, ChannelGroups, Method, PreparedJob, define_job, load_prior
from pnpjax.restoration.counts import CountsProblem
from pnpjax.tasks.inputs import validate_image, validate_nonnegative
from pnpjax.tasks.psf import prepare_psf

_MAX_BM3D_COUNT = 1.0  # the mean count up to which "auto" also tries BM3D


@define_job
def reconstruct_poisson(
    y: ArrayLike,
    psf: ArrayLike | None = None,
    *,
    gain: float | None = None,
    method: Method = "auto",
) -> PreparedJob:
    """Estimate x from y = gain · Poisson(x / gain), or from such counts of psf ⊛ x.

    Args:
        y: The image, (H, W) or (H, W, C), of any real type, and nowhere negative.
        psf: A blur to undo as well, as for `deblur`.
        gain: The value of one count in the units of `y`, instead of the estimate.
        method: `"auto"`, or a denoiser as for `denoise`.

    Example:
        >>> import numpy as np, pnpjax as pj
        >>> y = np.random.default_rng(0).poisson(9.0, (32, 32))
        >>> bool(np.abs(pj.reconstruct("poisson", y, method="tv") - 9).mean() < 1)
        True
    """
    y = validate_image(y)
    if y.min() < 0:
        raise InputError(
            f"counts cannot be negative, but the minimum is {y.min():.4g}; if a background was "
            "subtracted, add it back"
        )
    if gain is not None and not validate_nonnegative(gain, "gain"):
        raise InputError("gain must be more than zero")
    kernel, psf_report = (None, None) if psf is None else prepare_psf(psf, y.shape)
    name, prior = load_prior(method)
    report = {"method": name, "gain": gain, "gain_estimated": gain is None}

    layout = ChannelGroups.from_image(y, joint=False)
    channels = tuple(channel for group in layout.groups for channel in group)
    if not channels:  # a constant image
        return PreparedJob(y, [], report, layout)
    layout = ChannelGroups((channels,), layout.sources)
    (image,) = layout.split(y)
    gain = gain or estimate_gain(image)
    counts = image / gain
    denoiser = CountsDenoiser(prior, select_bin_sizes(counts))
    denoisers, mean_count = [(1.0, denoiser)], counts.mean(dtype=float)
    report |= {"gain": gain, "bins": denoiser.bin_sizes, "mean_count": mean_count}
    if kernel is not None:
        report |= {"steps": DEFAULTS["poisson"].steps, "psf": psf_report}
    elif method == "auto" and mean_count < _MAX_BM3D_COUNT and len(denoiser.bin_sizes) > 1:
        bm3d = build_bm3d_denoiser(counts)
        report["share_of_bm3d"] = weight = estimate_blend_weight(counts, denoiser, bm3d)
        denoisers = [(1 - weight, denoiser), (weight, bm3d)] if weight else denoisers
    problem = CountsProblem.from_image(image, gain, kernel, denoisers)
    return PreparedJob(y, [(problem, problem.build_solve(prior))], report, layout)
