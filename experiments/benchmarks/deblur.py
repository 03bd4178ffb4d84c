"""`pj.deblur` with no parameter, beside DeepInverse's plug-and-play given the true noise level.

python experiments/benchmarks/deblur.py [dpir] [peer] [sizes]
"""

import sys
from pathlib import Path

import numpy as np
from harness import PEER_PYTHON, Contender, compare, init_torch
from peer_networks import build_deepinv_hqs, build_deepinv_network, export_weights

sys.path.append(str(Path(__file__).parent.parent))

NOISE = 0.01


def set_up_pnpjax(problems, method="auto"):
    import pnpjax as pj

    return lambda: [pj.deblur(y, psf, method=method) for y, psf in problems]


def set_up_deepinv(problems, network, weights):
    hqs = build_deepinv_hqs(build_deepinv_network(network, **weights), NOISE, NOISE, steps=8)
    return lambda: [restore_periodic(hqs, *problem) for problem in problems]


def set_up_dpir(problems):
    """DeepInverse's DPIR with DRUNet. Its weights are random, which does not affect the time."""
    import deepinv

    torch, device = init_torch()
    network = deepinv.models.DRUNet(1, 1, pretrained=None).eval().requires_grad_(False)
    network = network.to(device, memory_format=torch.channels_last)
    dpir = deepinv.optim.DPIR(NOISE, network, device=device)
    return lambda: [restore_periodic(dpir, *problem) for problem in problems]


def restore_periodic(model, y, psf):
    import deepinv

    torch, device = init_torch()
    physics = deepinv.physics.BlurFFT((1, *y.shape), torch.tensor(psf)[None, None], device=device)
    return model(torch.tensor(y)[None, None], physics)[0, 0].cpu().numpy()


def main(names):
    from deblurring_cases import generate_dpir_cases, load_levin_kernels
    from scipy import ndimage
    from skimage import data

    import pnpjax as pj

    rng, psfs = np.random.default_rng(0), [psf.astype("f4") for psf in load_levin_kernels()]

    def simulate_blur(sharp, psf, mode):
        kernel = psf.reshape(psf.shape + (1,) * (sharp.ndim - 2))
        y = ndimage.convolve(sharp, kernel, mode=mode) + NOISE * rng.standard_normal(sharp.shape)
        return y.astype("f4"), psf

    def make_scorer(truths):
        return lambda results: (
            f"{np.mean(list(map(pj.metrics.psnr, results, truths, strict=True))):.2f} dB"
        )

    if "dpir" in names:
        case = next(generate_dpir_cases())
        arguments = {"problems": [(case.y, case.psf)]}
        contenders = [
            Contender("pnpjax", set_up_pnpjax, arguments),
            Contender("DeepInverse, DPIR (random weights)", set_up_dpir, arguments, PEER_PYTHON),
        ]
        compare("One case of DPIR's test, 256²", contenders, make_scorer([case.truth]), rounds=3)
    if "peer" in names:
        truths = [pj.read(file) / 255 for file in pj.io.fetch_all("images/set12")[:7]]
        problems = [simulate_blur(x, psf, "wrap") for x, psf in zip(truths, psfs, strict=False)]
        contenders = [Contender("pnpjax", set_up_pnpjax, {"problems": problems})]
        for network, stack in {
            "FFDNet": pj.load_denoiser("ffdnet-grey").stacks[1],
            "DnCNN-B": pj.load_denoiser("dncnn-blind"),
        }.items():
            arguments = {"problems": problems, "network": network, "weights": export_weights(stack)}
            contenders.append(
                Contender(f"DeepInverse, {network}", set_up_deepinv, arguments, PEER_PYTHON)
            )
        compare("Seven periodic blurs, 256²", contenders, make_scorer(truths), rounds=2)
    if "sizes" in names:
        photograph, dark = (
            data.camera()[::2, ::2] / 255,
            data.hubble_deep_field()[:256, :256, 1] / 255,
        )
        scenes = {
            "Photograph, 256²": photograph,
            "Dark sky, 256²": np.maximum(dark - 0.06, 0),
            "Colour, 1024²": data.retina()[200:1224, 200:1224] / 255,
        }
        for title, truth in scenes.items():
            arguments = {"problems": [simulate_blur(truth, psfs[0], "reflect")]}
            compare(
                title, [Contender("auto", set_up_pnpjax, arguments)], make_scorer([truth]), rounds=1
            )


if __name__ == "__main__":
    main(sys.argv[1:] or ["dpir", "peer", "sizes"])
