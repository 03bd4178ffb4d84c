"""`method="convergent"` beside the default and the best TV, on Set12 with the Levin kernels.

    python experiments/convergent/deblur_table.py [--size 256] [--all-kernels]

Each image is a central crop, blurred periodically, with noise of 0.01. By default image i gets
kernel i mod 8. The weight of TV is chosen for each case against the truth.
"""

import argparse
import time

import numpy as np
from problems import load_image, load_levin_kernels, make_operator, simulate

import pnpjax as pj

TV_WEIGHTS = (4e-4, 6e-4, 9e-4, 1.35e-3, 2e-3)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=256)
    parser.add_argument("--all-kernels", action="store_true")
    args, rng, rows = parser.parse_args(), np.random.default_rng(0), []
    for index in range(12):
        image = np.float32(load_image(f"set12/{index + 1:02d}"))
        start = (len(image) - args.size) // 2
        truth = image[start : start + args.size, start : start + args.size]
        for kernel_index in range(8) if args.all_kernels else [index % 8]:
            operator = make_operator("Levin blur", truth.shape, rng, kernel_index)
            data, psf = simulate(operator, truth, 0.01, rng), load_levin_kernels()[kernel_index]
            row = []
            for method in ("auto", "convergent"):
                start_time = time.process_time()
                x = np.asarray(pj.deblur(np.asarray(data.y), psf, method=method))
                seconds = time.process_time() - start_time
                row += [float(pj.metrics.psnr(x, truth)), seconds]
            tv = (pj.admm(data, pj.priors.TV(), lam=w, rho=30 * w, steps=50).x for w in TV_WEIGHTS)
            rows.append([*row, max(float(pj.metrics.psnr(x, truth)) for x in tv)])
            print(index + 1, kernel_index + 1, np.round(rows[-1], 2), flush=True)
    default, default_time, convergent, convergent_time, best_tv = np.transpose(rows)
    time_ratio = np.median(convergent_time / default_time)
    print(
        f"default {default.mean():.2f} dB, convergent {convergent.mean():.2f} dB, best TV "
        f"{best_tv.mean():.2f} dB; median CPU time ratio {time_ratio:.1f}"
    )


if __name__ == "__main__":
    main()
