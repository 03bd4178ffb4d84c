"""Cube denoisers on three test cubes, as MPSNR in dB.

    python experiments/cube_tables.py [PART ...] [--methods NAME ...] [--levels LEVEL ...]

The parts are `gaussian` and `published`, which run by default, and `mixed`, `correlated`,
`parameters`, `settings`, `released`, `ablation` and `pictures`. `released` needs scikit-image, for
the prefilter with which those networks find their basis.
"""

import argparse
import time
from pathlib import Path

import denoising_cubes as cubes
import equinox as eqx
import jax
import numpy as np
import published_cube_programs as programs
from scipy import ndimage

import pnpjax as pj

CLEAN = {name: cubes.load_cube(file) for name, file in cubes.TEST.items()}
OUTPUT = Path(__file__).parent / "output"
METHODS = ["auto", "star", "fasthyde", "fasthyde-bm3d"]
METHODS += ["ngmeet", "llrt", "lrtdtv", "rcild", "smds-net", "bm4d", "bm3d"]

# PSNR at levels 10, 30, 50 and 70, in the two tables of STAR-Net's authors (Liu et al., 2026).
PUBLISHED = {
    "Noisy": ((29.018, 21.501, 18.402, 18.126), (28.561, 20.897, 17.778, 16.966)),
    "BM3D": ((37.310, 32.582, 29.982, 28.654), (36.142, 30.869, 28.882, 27.694)),
    "BM4D": ((42.987, 37.630, 35.242, 33.586), (38.435, 32.793, 30.901, 30.140)),
    "LLRT": ((39.810, 34.250, 32.067, 30.746), (39.540, 32.681, 30.470, 29.159)),
    "LRTDTV": ((43.882, 38.245, 33.618, 30.565), (40.887, 38.887, 35.250, 34.198)),
    "NGMeet": ((42.383, 36.791, 34.399, 32.389), (42.712, 37.301, 36.160, 35.110)),
    "HSI-SDeCNN": ((41.519, 36.840, 34.342, 32.794), (40.756, 36.710, 35.062, 32.891)),
    "SMDS-Net": ((46.371, 42.337, 37.481, 37.197), (43.616, 39.498, 36.014, 35.315)),
    "RCILD": ((42.458, 38.514, 35.838, 33.980), (28.968, 22.509, 22.160, 21.262)),
    "STAR-Net": ((47.286, 42.435, 39.853, 37.342), (46.173, 39.924, 36.731, 35.964)),
    "STAR-Net-S": ((47.345, 42.500, 39.963, 38.237), (46.410, 39.950, 37.280, 36.286)),
}


def print_row(*cells):
    texts = (c if isinstance(c, str) else " / ".join(f"{v:.2f}" for v in c) for c in cells)
    print(f"| {' | '.join(texts)} |", flush=True)


def print_heading(title, *columns):
    print(f"\n### {title}\n")
    print_row(*columns)
    print("|---" * len(columns) + "|")


def measure_quality(denoise, level, **defects):
    """MPSNR, SSIM, SAM and seconds, each for every cube."""
    figures = []
    for clean in CLEAN.values():
        noisy, start = cubes.add_band_noise(clean, level, **defects), time.perf_counter()
        x, seconds = np.asarray(denoise(noisy)), time.perf_counter() - start
        scores = (score(x, clean) for score in (pj.metrics.mpsnr, pj.metrics.ssim, pj.metrics.sam))
        figures.append([*scores, seconds])
    return np.transpose(figures)


def print_mpsnr(label, denoise, level, **defects):
    print_row(label, measure_quality(denoise, level, **defects)[0])


def bind_method(method):
    return lambda noisy: pj.denoise_cube(noisy, method=method)


def print_gaussian(methods, levels):
    results = {}
    for name in ("noisy", *methods):
        denoise = np.asarray if name == "noisy" else bind_method(name)
        results[name] = np.array([measure_quality(denoise, level) for level in levels])
    columns = [f"Level {level}" for level in levels]
    print_heading(f"MPSNR of {' / '.join(CLEAN)}, and least time", "Method", *columns, "Seconds")
    for name, figures in results.items():
        print_row(name, *figures[:, 0], figures[:, 3].min(0))
    print_heading("SSIM / SAM, averaged over the cubes", "Method", *columns, "Mean")
    for name, figures in results.items():
        means = figures[:, 1:3].mean(2)
        print_row(name, *(f"{ssim:.3f} / {sam:.3f}" for ssim, sam in [*means, means.mean(0)]))


def print_parameters():
    print_heading("Learned parameters", "Network", "Count")
    for name in ("star-net", "star-net-s", "star-net-released", "smds-net-15", "rcild"):
        leaves = jax.tree.leaves(pj.io.load_cube_network(name))
        print_row(name, f"{sum(np.size(leaf) for leaf in leaves):,}")


def print_correlated():
    """Noise that is not white, against a projection on six principal components."""
    print_heading("PSNR of the 64×64 corner, in every third band", "Noise", "PCA", "auto")
    crops = [CLEAN[name][:64, :64, ::3] for name in ("Jasper", "Pavia")]
    widths = {"white": 0, "correlated in space": (1, 1, 0), "correlated in spectrum": (0, 0, 0.7)}
    for label, width in widths.items():
        figures = []
        for clean in crops:
            noise = ndimage.gaussian_filter(
                np.random.default_rng(1).normal(size=clean.shape), width
            )
            noisy = clean + 0.03 * noise / noise.std()
            subspace = pj.hyperspectral.find_subspace(noisy, np.ones(clean.shape[2]))
            projected = subspace.whiten(noisy) @ subspace.basis(6) @ subspace.basis(6).T
            estimates = subspace.restore(projected), pj.denoise_cube(noisy)
            figures.append([pj.metrics.psnr(x, clean) for x in estimates])
        print_row(label, *np.transpose(figures))


def print_published():
    print_heading("As published, on other cubes and other noise", "Method", "Table 1", "Table 2")
    for name, tables in PUBLISHED.items():
        print_row(name, *tables)


def print_mixed():
    print_heading("Impulses and stripes, level 50", "Method", " / ".join(CLEAN))
    for method in ("star-net", "lrtdtv", "star-s", "star-net-s"):
        print_mpsnr(method, bind_method(method), 50, impulses=0.1, stripes=0.3)
    print_mpsnr(
        "auto, with dead lines too",
        bind_method("auto"),
        50,
        impulses=0.1,
        stripes=0.3,
        dead_lines=0.3,
    )


def print_settings(side=32, sigma=25 / 255):
    print_heading(
        f"Central {side}×{side} pixels, one known noise level", "Method", "Authors'", "Ours"
    )
    crops = [cubes.crop_center(clean, side) for clean in CLEAN.values()]
    pairs = [(pj.hyperspectral.add_noise(clean, sigma), clean) for clean in crops]
    for name in ("ngmeet", "lrtdtv", "llrt"):
        theirs = [pj.metrics.mpsnr(getattr(programs, name)(y, sigma), x) for y, x in pairs]
        ours = [pj.metrics.mpsnr(pj.denoise_cube(y, method=name, sigma=sigma), x) for y, x in pairs]
        print_row(name, theirs, ours)


def print_released():
    from skimage.restoration import denoise_nl_means, estimate_sigma

    def estimate_basis(noisy):
        sigma = estimate_sigma(noisy, channel_axis=-1, average_sigmas=True)
        smooth = denoise_nl_means(noisy, 7, 9, 0.08, sigma=sigma, channel_axis=-1)
        return pj.hyperspectral.hysime(smooth)[0]

    print_heading(
        "Published weights, each cube as one tile, level 50", "Network", " / ".join(CLEAN)
    )
    for name in ("star-net-released", "smds-net-55"):
        network = pj.io.load_cube_network(name)
        print_mpsnr(name, lambda noisy, network=network: network(noisy, estimate_basis(noisy)), 50)


def print_ablation():
    network = pj.io.load_cube_network("star-net")
    off = eqx.tree_at(lambda n: n.scalars["rank_threshold"], network, replace_fn=lambda t: t - 50)
    print_heading("Ablation, level 50", "Network", " / ".join(CLEAN))
    print_mpsnr("star-net without its low-rank step", bind_method(off), 50)


def draw_pictures():
    OUTPUT.mkdir(exist_ok=True)
    pj.io.fetch("hsi/real/corn-kernel-hyperspectral.raw")
    for name, file in (
        ("hydice", "anomaly/HYDICE_urban.mat"),
        ("corn", "hsi/real/corn-kernel-hyperspectral.hdr"),
    ):
        raster = pj.io.read_raster(pj.io.fetch(file), ndim=3)
        shown = {"measured": raster.array, "denoised": pj.denoise_cube(raster.array)}
        change = np.std(shown["denoised"] - raster.array, (0, 1)) / raster.array.std((0, 1))
        noisiest, typical = np.argsort(change)[[-1, len(change) // 2]]
        pj.plot.save(pj.plot.bands(shown, [noisiest, typical]), OUTPUT / f"{name}_bands.png")
        spectra = pj.plot.spectra(shown, [(3, 3), (15, 21)], raster.wavelengths)
        pj.plot.save(spectra, OUTPUT / f"{name}_spectra.png")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("parts", nargs="*", default=["gaussian", "published"])
    parser.add_argument("--methods", nargs="+", default=METHODS)
    parser.add_argument("--levels", nargs="+", type=int, default=[10, 30, 50, 70])
    options = parser.parse_args()
    parts = {
        "published": print_published,
        "mixed": print_mixed,
        "correlated": print_correlated,
        "parameters": print_parameters,
        "settings": print_settings,
        "released": print_released,
        "ablation": print_ablation,
        "pictures": draw_pictures,
    }
    parts["gaussian"] = lambda: print_gaussian(options.methods, options.levels)
    for part in options.parts:
        parts[part]()
