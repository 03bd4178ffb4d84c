"""The published MRI and Poisson runs, and how well `pj.reconstruct` does with no parameter.

python experiments/reconstruction_tables.py [published] [mri] [poisson] [super-resolution]
                                            [inpaint] [blocks]
"""

import sys

import numpy as np
from PIL import Image
from reconstruction_cases import (
    load_mri_problem,
    load_poisson_problem,
    run_published_mri,
    run_published_poisson,
)
from scipy import ndimage
from skimage.restoration import inpaint_biharmonic, richardson_lucy

import pnpjax as pj


def compute_psnr(x, truth):
    return -10 * np.log10(np.mean(np.abs(x - truth) ** 2))


def load_photographs():
    """The seven images of Set12 that are 256²."""
    return [pj.read(file) / 255 for file in pj.io.fetch_all("images/set12")[:7]]


def print_row(title, baseline, truths, problem):
    """`problem(truth, rng)` gives the baseline's estimate and ours."""
    rng = np.random.default_rng(0)
    plain, ours = np.transpose([[compute_psnr(x, t) for x in problem(t, rng)] for t in truths])
    cells = f"{plain.mean():.2f} | {ours.mean():.2f} | {(ours - plain).min():.2f}"
    print(f"| {title} | {baseline} | {cells} |", flush=True)


def report_published():
    for network in ("realsn-15", "dncnn-15"):
        print(f"| MRI | {network} | {run_published_mri(network):.2f} |", flush=True)
    print(f"| Poisson | realsn-40 | {run_published_poisson():.2f} |")


def report_mri():
    rows, columns = np.mgrid[-1:1:256j, -1:1:256j]
    phase = np.exp(1j * (1 + 2 * columns + 1.5 * rows**2))
    for image in ("Brain", "Bust"):
        for mask in ("Random", "Radial", "Cartesian"):
            truth, sampled, y = load_mri_problem(image, mask)
            turned = y + sampled * np.fft.fft2(truth * (phase - 1), norm="ortho")
            scores = [
                compute_psnr(np.abs(np.fft.ifft2(sampled * y, norm="ortho")), truth),
                compute_psnr(pj.reconstruct("mri", y, sampled), truth),
                compute_psnr(np.abs(pj.reconstruct("mri", turned, sampled)), truth),
            ]
            print(f"| {image} | {mask} |", " | ".join(f"{s:.2f}" for s in scores), "|", flush=True)


def report_poisson():
    truth, y = load_poisson_problem()
    print_row("The flag, peak 1", "Counts", [truth], lambda *_: (y, pj.reconstruct("poisson", y)))
    for peak in (0.5, 2, 30, 5000):

        def denoise_counts(x, rng, peak=peak):
            y = rng.poisson(peak * x) / peak
            return y, pj.reconstruct("poisson", y)

        print_row(f"Poisson, peak {peak}", "Counts", load_photographs(), denoise_counts)

    def deblur_counts(x, rng):
        psf = np.asarray(pj.operators.gaussian_psf(9, 1.6), float)
        y = rng.poisson(100 * ndimage.convolve(x, psf)) / 100
        plain = richardson_lucy(np.pad(y, 16, "symmetric"), psf, 4, clip=False)[16:-16, 16:-16]
        return plain, pj.reconstruct("poisson", y, psf)

    print_row(
        "Poisson, peak 100, Gaussian blur", "Richardson-Lucy", load_photographs(), deblur_counts
    )


def report_super_resolution():
    def resize_image(x, side):
        return np.asarray(Image.fromarray(np.float32(x)).resize((side, side), Image.BICUBIC))

    for factor, noise in ((2, 0), (4, 0), (2, 0.03)):

        def restore_coarse(x, rng, factor=factor, noise=noise):
            y = rng.normal(resize_image(x, len(x) // factor), noise)
            return resize_image(y, len(x)), pj.reconstruct("super-resolution", y, factor)

        print_row(
            f"Super-resolution ×{factor}, noise {noise}",
            "Bicubic",
            load_photographs(),
            restore_coarse,
        )


def report_inpaint():
    random, grid = np.random.default_rng(1).random((256, 256)), np.arange(256) % 48 // 12 == 2
    masks = {"50%": random < 0.5, "80%": random < 0.2, "12² holes": ~np.outer(grid, grid)}
    for name, noise in (("50%", 0), ("80%", 0), ("12² holes", 0), ("50%", 0.05)):

        def restore_gaps(x, rng, mask=masks[name], noise=noise):
            y = mask * rng.normal(x, noise)
            return inpaint_biharmonic(y, ~mask), pj.reconstruct("inpaint", y, mask)

        print_row(
            f"Inpainting, {name}, noise {noise}", "Biharmonic", load_photographs(), restore_gaps
        )


def report_blocks():
    set11 = [pj.read(file) for file in pj.io.fetch_all("images/set11")]
    set11 = [np.atleast_3d(x)[..., 0] / 255 for x in set11]
    for percent in (25, 10):
        sensing = pj.io.load_ista_net(f"istanet-plus-{percent}")[1]

        def restore_blocks(x, _, sensing=sensing):
            y = sensing.measure(x)
            ours = pj.reconstruct("blocks", y, sensing.matrix, shape=x.shape)
            return sensing.reconstruct(y, x.shape), ours

        print_row(f"Blocks, {percent}%, Set11", "Trained linear map", set11, restore_blocks)


if __name__ == "__main__":
    names = ["published", "mri", "poisson", "super-resolution", "inpaint", "blocks"]
    for name in sys.argv[1:] or names:
        globals()[f"report_{name.replace('-', '_')}"]()
