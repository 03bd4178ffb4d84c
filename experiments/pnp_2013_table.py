"""The RMSE table of Venkatakrishnan, Bouman and Wohlberg (2013), beside the published one.

    python experiments/pnp_2013_table.py [PRIOR ...] [--factors FACTOR ...]

A 64×64 Shepp-Logan phantom on a scale of 0 to 255 is projected at 141 angles from −70° to 70°, with
Poisson noise. ADMM minimizes ½ Σ (y − Ax)² / max(y, 300) + β g(x) with x ≥ 0. The authors' data is
unavailable, so the phantom, projector and noise differ from theirs. K-SVD uses the published
β. The others are tuned against the phantom; `--factors` repeats that search around their values.
"""

import argparse

import numpy as np
from skimage import data, transform

import pnpjax as pj
from pnpjax.denoisers import BM3D, KSVD, PLOW

RHO, STEPS = 1 / 75, 60
MIN_VARIANCE = 300  # larger weights on the empty rays would stall conjugate gradients
# The prior, its β here, and the published β and RMSE.
PRIORS = {
    "K-SVD": (KSVD(side=4, atom_count=512, sample_count=3600), 4.32, 4.32, 2.13),
    "BM3D": (BM3D(), 1.39, 1.39, 2.46),
    "PLOW": (PLOW(side=5), 0.75, 1.50, 2.35),
    "TV": (pj.priors.TV(), 0.015, 0.47, 3.55),
    "q-GGMRF": (pj.priors.QGGMRF(0.01), 1.2, 0.28, 4.58),
    "Discrete": (pj.priors.Potts(6), 4.0, 1.00, 1.20),
}


def simulate_scan():
    """Return the phantom, the weighted data term and the filtered back-projection."""
    phantom = transform.resize(data.shepp_logan_phantom(), (64, 64), order=0, anti_aliasing=False)
    phantom = np.float32(255 * phantom)
    radon = pj.operators.Radon(np.arange(-70.0, 71), phantom.shape)
    y = np.float32(np.random.default_rng(0).poisson(np.maximum(radon(phantom), 0)))
    gains = np.maximum(y, MIN_VARIANCE) ** -0.5
    problem = pj.LeastSquares(pj.operators.Mask(gains) @ radon, gains * y, cg_steps=4)
    return phantom, problem, np.maximum(radon.filtered_back_projection(y, "hamming"), 0)


def main(names, factors):
    phantom, problem, start = simulate_scan()

    def compute_rmse(x):
        return float(pj.metrics.mse(x, phantom)) ** 0.5

    print("| Prior | β | RMSE | Published β | Published RMSE |\n|---|---|---|---|---|")
    print(f"| Filtered back-projection | | {compute_rmse(start):.2f} | | |")
    for name in names:
        prior, beta, published_beta, published_rmse = PRIORS[name]
        prior = pj.priors.Constrained(prior, pj.priors.NonNegative())
        for lam in beta * np.array(factors):
            rmse = compute_rmse(pj.admm(problem, prior, lam=lam, rho=RHO, steps=STEPS, x0=start).x)
            published = f"{published_beta:.2f} | {published_rmse:.2f}"
            print(f"| {name} | {lam:.3g} | {rmse:.2f} | {published} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("names", nargs="*", choices=list(PRIORS))
    parser.add_argument("--factors", nargs="+", type=float, default=[1.0])
    options = parser.parse_args()
    main(options.names or PRIORS, options.factors)
