"""Solvers beside DeepInverse, SCICO and scikit-image.

    python experiments/benchmarks/solvers.py [tv] [wavelet] [prox] [gradient] [dncnn] [--side N]

Each library runs with the cheapest settings that we found to reach the same quality.
"""

import argparse

import numpy as np
from harness import (
    PEER_PYTHON,
    SCICO_PYTHON,
    Contender,
    compare,
    expand_precisions,
    init_torch,
)

LAM, RHO = 2e-3, 0.05
PROX_WEIGHT = 0.08
DNCNN_SIGMA = 25 / 255
DNCNN_RHO = 0.02


def pnpjax_data(y, psf):
    import pnpjax as pj

    return pj, pj.LeastSquares(pj.operators.Blur(psf, y.shape), y)


def pnpjax_tv(y, psf, steps, inner, rho=RHO):
    pj, data = pnpjax_data(y, psf)
    return lambda: pj.admm(data, pj.priors.TV(inner_steps=inner), lam=LAM, rho=rho, steps=steps).x


def pnpjax_wavelet(y, psf):
    pj, data = pnpjax_data(y, psf)
    return lambda: pj.fista(data, pj.priors.Wavelet("db4", 3), lam=LAM, steps=100).x


def pnpjax_prox(v, tol):
    import jax

    import pnpjax as pj

    v = jax.device_put(v)
    return lambda: pj.prox.tv(v, PROX_WEIGHT, tol=tol)


def pnpjax_gradient(y, psf, truth, steps):
    import jax

    pj, data = pnpjax_data(y, psf)

    def psnr(params):
        x = pj.admm(data, pj.priors.TV(), lam=params[0], rho=params[1], steps=steps).x
        return pj.metrics.psnr(x, truth)

    gradient = jax.jit(jax.grad(psnr))
    return lambda: gradient(np.float32([LAM, RHO]))


def pnpjax_dncnn(y, psf):
    pj, data = pnpjax_data(y, psf)
    dncnn, lam = pj.load_denoiser("dncnn"), DNCNN_RHO * DNCNN_SIGMA**2
    return lambda: pj.admm(data, dncnn, lam=lam, rho=DNCNN_RHO, steps=30).x


def bare_convolutions(y, psf):
    """The 17 convolutions of DnCNN, 30 times, with no bias, activation or solver."""
    import jax

    import pnpjax as pj

    @jax.jit
    def once(x, kernels):
        for kernel in kernels:
            layout = ("NHWC", "HWIO", "NHWC")
            x = jax.lax.conv_general_dilated(x, kernel, (1, 1), "SAME", dimension_numbers=layout)
        return x

    kernels = pj.load_denoiser("dncnn").kernels
    return lambda: [once(y[None, :, :, None], kernels) for _ in range(30)][-1]


def deepinv_problem(y, psf):
    import deepinv

    torch, device = init_torch()
    physics = deepinv.physics.BlurFFT((1, *y.shape), torch.tensor(psf)[None, None], device=device)
    return deepinv, torch, physics, torch.tensor(y)[None, None]


def deepinv_tv(y, psf, steps, inner, rho=RHO):
    deepinv, _, physics, y = deepinv_problem(y, psf)

    def work():  # a new prior each time, since the old one keeps its last image
        prior = deepinv.optim.TVPrior(n_it_max=inner)
        admm = deepinv.optim.ADMM(deepinv.optim.L2(), prior, LAM, 1 / rho, max_iter=steps)
        return admm(y, physics)[0, 0]

    return work


def deepinv_wavelet(y, psf):
    deepinv, _, physics, y = deepinv_problem(y, psf)
    prior = deepinv.optim.WaveletPrior(level=3, wv="db4", mode="reflect", device=y.device)
    # This prior thresholds at a tenth of its weight.
    fista = deepinv.optim.FISTA(deepinv.optim.L2(), prior, 10 * LAM, 1.0, max_iter=100)
    return lambda: fista(y, physics)[0, 0]


def deepinv_prox(v, steps):
    import deepinv

    torch, _ = init_torch()
    v = torch.tensor(v)[None, None]
    return lambda: deepinv.models.TVDenoiser(n_it_max=steps, crit=0)(v, PROX_WEIGHT)[0, 0]


def deepinv_gradient(y, psf, truth, inner):
    deepinv, torch, physics, y = deepinv_problem(y, psf)

    class ColdTV(deepinv.optim.TVPrior):
        """Its warm start cuts the gradient, which is then wrong; so restart at every call."""

        def prox(self, *args, **kwargs):
            self.TVModel.restart = True
            return super().prox(*args, **kwargs)

    def work():
        admm = deepinv.optim.ADMM(
            deepinv.optim.L2(),
            ColdTV(n_it_max=inner),
            LAM,
            1 / RHO,
            max_iter=30,
            unfold=True,
            trainable_params=["lambda", "stepsize"],
        )
        psnr = -10 * torch.log10(torch.mean((admm(y, physics)[0, 0] - torch.tensor(truth)) ** 2))
        params = admm.init_params_algo
        lam, step = torch.autograd.grad(psnr, [params["lambda"][0], params["stepsize"][0]])
        return [float(lam), -float(step) / RHO**2]

    return work


def deepinv_dncnn(y, psf, weights):
    deepinv, torch, physics, y = deepinv_problem(y, psf)
    dncnn = deepinv.models.DnCNN(1, 1, depth=17, pretrained=None, device=y.device).eval()
    values = list(torch.load(weights, weights_only=True).values())
    values[-2:] = [-value for value in values[-2:]]  # this class adds what the network predicts
    dncnn.load_state_dict(dict(zip(dncnn.state_dict(), values, strict=True)))
    prior = deepinv.optim.PnP(dncnn)
    admm = deepinv.optim.ADMM(deepinv.optim.L2(), prior, stepsize=1 / DNCNN_RHO, max_iter=30)
    return lambda: admm(y, physics)[0, 0]


def scico_tv_admm(y, psf, weight, steps, rho):
    """SCICO's recommended form: split off the periodic gradient and solve for x by FFT."""
    import jax.numpy as jnp
    from scico import functional, linop, loss
    from scico.optimize import admm

    y, centre = jnp.asarray(y), tuple(side // 2 for side in psf.shape)
    blur = linop.CircularConvolve(jnp.asarray(psf), y.shape, h_center=centre)
    solver = admm.ADMM(
        f=loss.SquaredL2Loss(y=y, A=blur),
        g_list=[weight * functional.L21Norm()],
        C_list=[linop.FiniteDifference(y.shape, circular=True)],
        rho_list=[rho],
        x0=y,
        maxiter=steps,
        subproblem_solver=admm.CircularConvolveSolver(),
    )

    def work():  # reset one solver instead of building another, which would compile again
        solver.x = y
        solver.z_list, solver.z_list_old = solver.z_init(y)
        solver.u_list = solver.u_init(y)
        return solver.solve()

    return work


def scico_gradient(y, psf, truth, steps, rho):
    """Without `jit`, under which the solver cannot be built."""
    import jax

    def psnr(lam, rho):
        x = scico_tv_admm(y, psf, lam, steps, rho)()
        return -10 * jax.numpy.log10(((x - truth) ** 2).mean())

    return lambda: jax.grad(psnr, (0, 1))(LAM, rho)


def skimage_prox(v, steps):
    from skimage.restoration import denoise_tv_chambolle

    return lambda: denoise_tv_chambolle(v, PROX_WEIGHT, eps=0, max_num_iter=steps)


def camera(side):
    from skimage.data import camera

    if side > 512:
        return np.tile(camera() / np.float32(255), (side // 512,) * 2)
    factor = 512 // side
    return (camera() / 255).reshape(side, factor, side, factor).mean((1, 3)).astype("f4")


def main(names, side):
    from scipy.ndimage import convolve

    import pnpjax as pj

    rng = np.random.default_rng(0)
    truth, psf = camera(side), np.asarray(pj.operators.gaussian_psf(9, 1.6))
    y = convolve(truth, psf, mode="wrap") + 0.01 * rng.standard_normal(truth.shape, "f4")
    v = camera(2 * side) + 0.1 * rng.standard_normal((2 * side, 2 * side), "f4")
    blurred = {"y": y, "psf": psf}

    def psnr(x):
        return f"{pj.metrics.psnr(x, truth):.2f} dB" if x.shape == truth.shape else ""

    def objective(x):
        return f"objective {np.sum((x - v) ** 2) / 2 + PROX_WEIGHT * pj.priors.TV().value(x):.1f}"

    def ours(setup, name="pnpjax", **arguments):
        return Contender(name, setup, arguments)

    def peer(name, setup, **arguments):
        python = SCICO_PYTHON if name.startswith("SCICO") else PEER_PYTHON
        return Contender(name, setup, arguments, python)

    if "tv" in names:
        contenders = [
            ours(pnpjax_tv, "pnpjax, 8 steps", **blurred, steps=8, inner=5),
            ours(pnpjax_tv, "pnpjax, 30 steps", **blurred, steps=30, inner=5),
            peer("SCICO, 15 steps", scico_tv_admm, **blurred, weight=LAM, steps=15, rho=0.02),
            peer("SCICO, 30 steps", scico_tv_admm, **blurred, weight=LAM, steps=30, rho=RHO),
            peer("DeepInverse, 30 steps", deepinv_tv, **blurred, steps=30, inner=20),
        ]
        compare(f"TV deblurring, {side}²", contenders, psnr, rounds=9)
    if "wavelet" in names:
        contenders = [
            ours(pnpjax_wavelet, **blurred),
            peer("DeepInverse", deepinv_wavelet, **blurred),
        ]
        compare(f"Wavelet FISTA, {side}², 100 steps", contenders, psnr)
    if "prox" in names:
        contenders = [
            ours(pnpjax_prox, v=v, tol=1e-3),
            peer("scikit-image", skimage_prox, v=v, steps=100),
            peer("DeepInverse", deepinv_prox, v=v, steps=100),
        ]
        compare(f"The prox of TV, {2 * side}²", contenders, objective)
    if "gradient" in names:
        contenders = [
            ours(pnpjax_gradient, "pnpjax, 8 steps", **blurred, truth=truth, steps=8),
            ours(pnpjax_gradient, "pnpjax, 30 steps", **blurred, truth=truth, steps=30),
            peer("SCICO, 15 steps", scico_gradient, **blurred, truth=truth, steps=15, rho=0.02),
            peer("DeepInverse, 30 steps", deepinv_gradient, **blurred, truth=truth, inner=20),
        ]
        compare(
            "Gradient of PSNR through TV deblurring",
            contenders,
            lambda g: f"∂/∂lam = {g[0]:.0f}",
            rounds=3,
        )
    if "dncnn" in names:
        weights = str(pj.io.fetch("weights/dncnn_25.pth"))
        contenders = [
            *expand_precisions(ours(pnpjax_dncnn, **blurred)),
            ours(bare_convolutions, "Bare convolutions", **blurred),
            peer("DeepInverse", deepinv_dncnn, **blurred, weights=weights),
        ]
        compare(f"PnP-ADMM with DnCNN, {side}², 30 steps", contenders, psnr, rounds=2)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["tv", "wavelet", "prox", "gradient", "dncnn"])
    parser.add_argument("--side", type=int, default=256, help="a power of two")
    main(**vars(parser.parse_args()))
