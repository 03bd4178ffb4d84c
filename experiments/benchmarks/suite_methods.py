"""What the suite times: each job's methods, from the package's tables, and the functions."""

import pkgutil
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

import pnpjax as pj


class Job(NamedTuple):
    """A one-call job and its command. Its arrays are named as in `suite_inputs`."""

    command: str
    methods: str | None
    input: str
    truth: str
    options: dict[str, str]


def _make_reconstruction_job(kind, truth="scene", methods=None, **options):
    return Job(f"reconstruct {kind}", methods, kind, truth, options)


# A key is the function in `pj`, and then its first argument if that is a kind.
JOBS = {
    "denoise": Job("denoise", "restoration.methods:METHODS", "noisy", "image", {}),
    "deblur": Job("deblur", "tasks.deblurring:METHODS", "blurred", "image", {"psf": "psf"}),
    "denoise_cube": Job("denoise", "tasks.cube_methods:CUBE_METHODS", "noisy-cube", "cube", {}),
    "detect_anomalies": Job("detect", "hyperspectral:DETECTORS", "noisy-cube", "targets", {}),
} | {
    job.command: job
    for job in [
        _make_reconstruction_job("mri", mask="frequencies"),
        _make_reconstruction_job("poisson"),
        _make_reconstruction_job("blocks", matrix="matrix"),
        _make_reconstruction_job("inpaint", mask="pixels"),
        _make_reconstruction_job("super-resolution"),
        _make_reconstruction_job(
            "snapshot", "video", "restoration.video_solve:METHODS", mask="codes"
        ),
        _make_reconstruction_job("tomography", "disc", "tasks.reconstruction.tomography:METHODS"),
    ]
}


def needs_download(name: str) -> bool:
    """Whether the method runs published weights."""
    from pnpjax.models import tables

    return name in ("ffdnet", "smds-net", "rcild", "fastdvdnet", *tables.PUBLISHED_DENOISERS)


def list_methods(job: str) -> list[str]:
    """The job's methods. Any denoiser can be plugged into any job, so only `denoise` has those."""
    from pnpjax.tasks.cube_methods import CUBE_METHODS

    table = JOBS[job].methods
    names = pkgutil.resolve_name(f"pnpjax.{table}") if table else ["auto"]
    plugged = {"wavelet", *pj.io.DENOISERS}
    own = {"denoise": plugged - {"default"}, "denoise_cube": CUBE_METHODS}.get(job, ())
    return [name for name in names if name in own or name not in plugged]


def list_functions() -> dict[str, Callable]:
    """For each name, a function from a loader of inputs to the work to be timed."""
    splitting = {"lam": 1e-3, "rho": 0.05, "steps": 30}
    descent = {"lam": 1e-3, "steps": 30}
    tv, deconvolution, hyperspectral = pj.priors.TV(), pj.deconvolution, pj.hyperspectral
    return {
        **{f"{n}, TV": partial(_prepare_solve, n, tv, splitting) for n in ("admm", "drs", "hqs")},
        "ista, TV": partial(_prepare_solve, "ista", tv, descent),
        "fista, wavelets": partial(_prepare_solve, "fista", pj.priors.Wavelet(), descent),
        "admm, TV, unrolled gradient": partial(_prepare_gradient, splitting),
        "gap, TV": _prepare_gap,
        "tuning.fit of admm, TV": _prepare_fit,
        "operators.Radon": _prepare_radon,
        **{f"denoiser {name}": partial(_prepare_denoiser, name) for name in pj.io.DENOISERS},
        "prox.tv": _bind_inputs(pj.prox.tv, "noisy", t=0.04),
        "prox.svt": _bind_inputs(pj.prox.svt, "noisy", t=0.5),
        "prox.tensor_svt": _bind_inputs(pj.prox.tensor_svt, "noisy-cube", t=0.5),
        "deconvolution.choose_lam": _bind_inputs(
            deconvolution.choose_lam, "blurred", "psf", rule="gcv"
        ),
        "deconvolution.tikhonov": _bind_inputs(deconvolution.tikhonov, "blurred", "psf"),
        "deconvolution.self_regularize": _bind_inputs(
            deconvolution.self_regularize, "blurred", "psf"
        ),
        "hyperspectral.robust_pca": partial(_bind_features, hyperspectral.robust_pca),
        "hyperspectral.tlra": partial(_bind_features, hyperspectral.tlra),
        "unrolled.star": partial(_bind_subspace, lambda: pj.unrolled.star),
        "unrolled.STARNet": partial(_bind_subspace, lambda: pj.io.load_cube_network("star-net")),
        "unrolled.ISTANet": _prepare_ista_net,
        "unrolled.LISTA": _prepare_lista,
    }


def _bind_inputs(function, *inputs, **keywords):
    return lambda load: partial(function, *map(load, inputs), **keywords)


def _build_data_term(load):
    y = load("blurred")
    return pj.LeastSquares(pj.operators.Blur(load("psf"), y.shape), y)


def _prepare_solve(name, prior, settings, load):
    return partial(getattr(pj, name), _build_data_term(load), prior, **settings)


def _prepare_gradient(settings, load):
    import jax

    def compute_error(lam, data, truth):
        return pj.metrics.mse(pj.admm(data, pj.priors.TV(), **settings | {"lam": lam}).x, truth)

    return partial(
        jax.jit(jax.grad(compute_error)), settings["lam"], _build_data_term(load), load("image")
    )


def _prepare_gap(load):
    data = pj.LeastSquares(pj.operators.Snapshot(load("codes")), load("snapshot"))
    return partial(pj.gap, data, pj.priors.TV(), lam=0.05, steps=30)


def _prepare_fit(load):
    def solve(data, lam):
        return pj.admm(data, pj.priors.TV(), lam=lam, rho=0.05, steps=8)

    objective = pj.tuning.Truth(load("image"))
    return partial(pj.tuning.fit, solve, _build_data_term(load), {"lam": 1e-2}, objective, steps=5)


def _prepare_radon(load):
    disc = load("disc")
    return partial(pj.operators.Radon(np.arange(180), disc.shape), disc)


def _prepare_denoiser(name, load):
    return partial(pj.load_denoiser(name), load("noisy"), 0.05)


def _bind_features(function, load):
    return partial(function, np.clip(load("noisy-cube")[..., :6], 0, 1))


def _bind_subspace(model, load):
    cube = load("noisy-cube")
    subspace = pj.hyperspectral.find_subspace(cube, pj.hyperspectral.band_noise(cube))
    return partial(model(), subspace.whiten(cube), subspace.basis(9))


def _prepare_ista_net(load):
    import jax

    return partial(pj.unrolled.ISTANet(key=jax.random.key(0)), _build_data_term(load))


def _prepare_lista(load):
    matrix = load("noisy") - 0.5
    data = pj.LeastSquares(pj.operators.Matrix(matrix), matrix[:, 3] - matrix[:, 7])
    return partial(pj.unrolled.LISTA.from_ista(matrix, lam=0.1, steps=16), data)
