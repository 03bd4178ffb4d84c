"""`denoise_cube` against FastHyDe on PyPI's `bm3d`, BM4D against PyPI's, and all methods' times.

    python experiments/benchmarks/cubes.py [toy] [bm4d] [methods] [large]

PEER_PYTHON needs both packages.
"""

import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
from harness import PEER_PYTHON, Contender, compare


def make_denoiser(y: np.ndarray, method: str) -> Callable:
    import pnpjax as pj

    return lambda: pj.denoise_cube(y, method=method)


def make_fasthyde(y: np.ndarray) -> Callable:
    """The method as published: HySime's noise levels, then BM3D on each subspace image."""
    import bm3d

    def denoise(image):
        low, span = image.min(), np.ptp(image)
        return low + span * bm3d.bm3d((image - low) / span, 1 / span)

    def run_fasthyde():
        spectra = y.reshape(-1, y.shape[2]).astype(float)
        pixels, bands = spectra.shape
        sigma = np.diag(np.linalg.inv(spectra.T @ spectra / pixels)) ** -0.5
        white = spectra / sigma
        variances, axes = np.linalg.eigh(white.T @ white / pixels)
        axes = axes[:, variances > 1.1 * (1 + np.sqrt(bands / pixels)) ** 2]
        images = [denoise(image.reshape(y.shape[:2])) for image in (white @ axes).T]
        return np.dstack(images) @ axes.T * sigma

    return run_fasthyde


def make_bm4d(y: np.ndarray, sigma: float) -> Callable:
    import pnpjax as pj

    return lambda: pj.denoisers.BM4D()(y, sigma)


def make_pypi_bm4d(y: np.ndarray, sigma: float) -> Callable:
    import bm4d

    return lambda: bm4d.bm4d(y, sigma)


def main(parts: list[str]) -> None:
    sys.path.append(str(Path(__file__).parents[1]))
    import denoising_cubes as cubes

    from pnpjax.hyperspectral import add_noise

    def compare_methods(title, clean, methods, others, rounds, y=None):
        y = cubes.add_band_noise(clean, 50) if y is None else y
        contenders = [Contender(name, make_denoiser, {"y": y, "method": name}) for name in methods]
        contenders += [Contender(n, f, {"y": y, **more}, python) for n, f, more, python in others]

        def format_mpsnr(x):
            return f"{-10 * np.log10(np.mean((x - clean) ** 2, (0, 1))).mean():.2f} dB"

        compare(title, contenders, format_mpsnr, rounds=rounds)

    toy, jasper = (
        cubes.load_cube(cubes.TEST[name]).astype(np.float32) for name in ("toy", "Jasper")
    )
    if "toy" in parts:
        compare_methods(
            "toy", toy, ["auto"], [("FastHyDe, PyPI bm3d", make_fasthyde, {}, PEER_PYTHON)], 3
        )
    if "bm4d" in parts:
        known = {"sigma": 25 / 255}
        both = (
            ("BM4D", make_bm4d, known, sys.executable),
            ("PyPI bm4d", make_pypi_bm4d, known, PEER_PYTHON),
        )
        for name, side in (("toy", 80), ("Jasper", 32), ("Pavia", 40)):
            crop = cubes.crop_center(cubes.load_cube(cubes.TEST[name]), side)
            title = f"{name}, central {side}×{side}, σ = 25/255"
            compare_methods(title, crop, [], both, 1, add_noise(crop, **known))
    if "methods" in parts:
        methods = [
            "auto",
            "fasthyde",
            "ngmeet",
            "llrt",
            "lrtdtv",
            "smds-net",
            "bm4d",
            "bm3d",
            "rcild",
        ]
        padded = np.pad(jasper, [(0, 0), (0, 0), (0, 2)], "symmetric")
        compare_methods("Jasper, mirrored to 200 bands", padded, methods, [], 1)
    if "large" in parts:
        large = np.pad(jasper, [(0, 412), (0, 412), (0, 2)], "symmetric")
        compare_methods("Jasper, mirrored to 512×512×200", large, ["auto"], [], 1)


if __name__ == "__main__":
    main(sys.argv[1:] or ["toy", "bm4d", "methods", "large"])
