"""`pj.reconstruct` with no parameter, beside DeepInverse's DPIR with FFDNet and the true noise.

python experiments/benchmarks/reconstruction.py [mri] [inpaint] [super-resolution]
"""

import sys
from pathlib import Path

import numpy as np
from harness import PEER_PYTHON, Contender, compare, init_torch
from peer_networks import build_deepinv_hqs, build_deepinv_network, export_weights

sys.path.append(str(Path(__file__).parent.parent))

PEER_STEPS = (8, 24)


def set_up_pnpjax(kind, y, options, method="auto"):
    import pnpjax as pj

    return lambda: pj.reconstruct(kind, y, method=method, **options)


def set_up_deepinv(kind, y, options, noise, steps, weights):
    from deepinv import physics
    from scipy.ndimage import gaussian_filter

    torch, device = init_torch()
    start, measured = None, y
    y = torch.tensor(y)[None, None]
    given = torch.tensor(np.float32(options.get("mask", options.get("psf"))))[None, None]
    if kind == "mri":  # its own MRI operator has two channels, which a grey network cannot take
        model = physics.LinearPhysics(
            A=lambda x, **_: torch.view_as_real(given * torch.fft.fft2(x, norm="ortho")),
            A_adjoint=lambda k, **_: (
                torch.fft.ifft2(given * torch.view_as_complex(k), norm="ortho").real
            ),
        )
        y = torch.view_as_real(y)
    elif kind == "inpaint":
        model = physics.Inpainting(y.shape[1:], given, device=device)
        # From zeros in the gaps, its default, it needs many more steps.
        smooth = gaussian_filter(measured, 1) / gaussian_filter(np.float32(options["mask"]), 1)
        start = torch.tensor(smooth)[None, None]
    else:
        model = physics.Downsampling(
            (1, 2 * y.shape[2], 2 * y.shape[3]), given, factor=2, device=device
        )
    hqs = build_deepinv_hqs(
        build_deepinv_network("FFDNet", **weights), noise, max(noise, 0.02), steps
    )
    return lambda: hqs(y, model, init=start)[0, 0]


def build_problems():
    """For each kind: the truth, the measurements, their options, and the noise."""
    from reconstruction_cases import load_mri_problem
    from scipy import ndimage

    import pnpjax as pj

    brain, sampled, kspace = load_mri_problem()
    photograph, rng = pj.read(pj.io.fetch("images/set12/05.png")) / 255, np.random.default_rng(0)
    kept, psf = rng.random(photograph.shape) < 0.5, np.array(pj.operators.gaussian_psf(7, 1.2))
    coarse = rng.normal(ndimage.convolve(photograph, psf, mode="wrap")[::2, ::2], 0.01)
    return {
        "mri": (brain, np.complex64(sampled * kspace), {"mask": sampled}, 15 / 256),
        "inpaint": (photograph, np.float32(kept * photograph), {"mask": kept}, 1e-3),
        "super-resolution": (photograph, np.float32(coarse), {"psf": psf}, 0.01),
    }


def main(kinds):
    import pnpjax as pj

    weights = export_weights(pj.load_denoiser("ffdnet-grey").stacks[1])
    for kind, (truth, y, options, noise) in build_problems().items():
        if kinds and kind not in kinds:
            continue
        problem = {"kind": kind, "y": y, "options": options}
        contenders = [Contender("pnpjax", set_up_pnpjax, problem)]
        with_ffdnet = problem | {"method": "ffdnet-grey"}
        contenders.append(Contender("pnpjax, FFDNet", set_up_pnpjax, with_ffdnet))
        for steps in PEER_STEPS:
            arguments = problem | {"noise": noise, "steps": steps, "weights": weights}
            name = f"DeepInverse, {steps} steps"
            contenders.append(Contender(name, set_up_deepinv, arguments, PEER_PYTHON))
        compare(kind, contenders, lambda x, t=truth: f"{pj.metrics.psnr(x, t):.2f} dB", rounds=2)


if __name__ == "__main__":
    main(sys.argv[1:])
