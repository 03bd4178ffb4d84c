"""How well `pj.deblur` does with no parameter.

python experiments/deblur_default.py [dpir] [levin] [gaussian] [inexact] [border] [noise]
                                     [astronomy]
"""

import sys
from pathlib import Path

import numpy as np
from deblurring_cases import (
    NOISES,
    generate_cases,
    generate_dpir_cases,
    load_levin_kernels,
    make_gaussian_psf,
)
from scipy import ndimage, signal

import pnpjax as pj

OUTPUT = Path(__file__).parent / "output"


def generate_photographs(psfs):
    """Set12 images 1 to 7, each blurred by its PSF and cropped, with noise of 0.01."""
    rng = np.random.default_rng(0)
    for number, psf in enumerate(psfs[:7], 1):
        sharp, margin = pj.read(pj.io.fetch(f"images/set12/{number:02}.png")) / 255, len(psf) // 2
        blurred = signal.fftconvolve(sharp, psf, "valid")
        y = blurred + 0.01 * rng.standard_normal(blurred.shape)
        yield y, psf, sharp[margin:-margin, margin:-margin]


def print_scores(problems, methods):
    print("\n| Method | PSNR | Outer 16 pixels |\n|---|---|---|")
    for method in (None, *methods):
        scores = []
        for y, psf, truth in problems:
            x = y if method is None else pj.deblur(y, psf, method=method)
            border = np.pad(np.zeros(np.subtract(y.shape, 32), bool), 16, constant_values=True)
            scores.append([pj.metrics.psnr(x, truth), pj.metrics.psnr(x[border], truth[border])])
        mean, outer = np.mean(scores, axis=0)
        print(f"| {method or 'input'} | {mean:.2f} dB | {outer:.2f} dB |", flush=True)


def report_dpir(methods=("auto",)):
    """The test of Zhang et al. (2021), on which DPIR's published mean is 31.69 dB."""
    print_scores([case[1:] for case in generate_dpir_cases()], methods)


def report_levin(methods=("auto", "convergent", "tv", "tikhonov")):
    print_scores(list(generate_photographs(load_levin_kernels())), methods)


def report_gaussian(methods=("auto", "tv", "tikhonov")):
    print_scores(list(generate_photographs([make_gaussian_psf(1.6)] * 7)), methods)


def report_inexact(methods=("auto",)):
    """The Levin blurs, restored with kernels that have noise of 2% of their peak."""
    rng, problems = np.random.default_rng(1), generate_photographs(load_levin_kernels())
    print_scores([(y, rng.normal(psf, 0.02 * psf.max()), x) for y, psf, x in problems], methods)


def report_border(methods=("auto", "tv", "tikhonov")):
    """What an unknown border costs under the largest kernel, 27², with noise of 0.002."""
    print("\n| Method | PSNR | Inside | Inside, periodic blur |\n|---|---|---|---|")
    psf, inside = load_levin_kernels()[3], np.s_[27:-27, 27:-27]
    for method in methods:
        rng, scores = np.random.default_rng(0), []
        for file in pj.io.fetch_all("images/set12")[:7]:
            sharp = pj.read(file) / 255
            truth = sharp[13:-13, 13:-13]
            noise = 0.002 * rng.standard_normal(truth.shape)
            blurred = signal.fftconvolve(sharp, psf, "valid")
            wrapped = ndimage.convolve(truth, psf, mode="wrap")
            x, periodic = (pj.deblur(y + noise, psf, method=method) for y in (blurred, wrapped))
            pairs = (x, truth), (x[inside], truth[inside]), (periodic[inside], truth[inside])
            scores.append([pj.metrics.psnr(*pair) for pair in pairs])
        cells = (f"{score:.2f} dB" for score in np.mean(scores, axis=0))
        print(f"| {method} |", " | ".join(cells), "|", flush=True)


def report_noise(methods=("auto", "tv", "tikhonov")):
    print("\nGain over the input in dB, mean / minimum.")
    print("| Noise |", " | ".join(methods), "|\n|---|" + "---|" * len(methods))
    for kind in NOISES:
        cells = []
        for method in methods:
            gains = [
                pj.metrics.isnr(pj.deblur(case.y, case.psf, method=method), case.truth, case.y)
                for case in generate_cases(kind)
            ]
            cells.append(f"{np.mean(gains):.2f} / {np.min(gains):.2f}")
        print(f"| {kind} |", " | ".join(cells), "|", flush=True)


def report_astronomy():
    OUTPUT.mkdir(exist_ok=True)
    for name, psf_name in (("satellite", "PSF"), ("star_cluster", "PSF1")):
        path = pj.io.fetch(f"deconv/{name}.mat")
        y, psf, truth = (pj.read(f"{path}:{key}") for key in ("b", psf_name, "x_true"))
        x, report = pj.deblur_with_report(y, psf)
        print(f"{name}: relative error {pj.metrics.relative_error(x, truth):.4f}", report)
        panels = {"Truth": truth, "Blurred": y, "Restored": x}
        pj.plot.save(pj.plot.compare(panels), OUTPUT / f"{name}.png")
    files = ("titanhe_153_IF_scaled", "psf_titanhe_1")
    y, psf = (pj.read(pj.io.fetch(f"deconv/{file}.fits")) for file in files)
    x, report = pj.deblur_with_report(y, psf)
    print("Titan:", report)
    middle = np.s_[156:356, 156:356]
    pj.plot.save(
        pj.plot.compare({"Restored": x[middle], "Observed": y[middle]}), OUTPUT / "titan.png"
    )


if __name__ == "__main__":
    # A table's name may be followed by methods, as in levin:auto,tv.
    for argument in sys.argv[1:] or [
        "dpir",
        "levin",
        "gaussian",
        "inexact",
        "border",
        "noise",
        "astronomy",
    ]:
        name, _, methods = argument.partition(":")
        globals()[f"report_{name}"](*([methods.split(",")] if methods else []))
