"""The README's picture: a real X-ray scan from a quarter of its views.

python experiments/readme_figure.py docs/figures/tooth.png
"""

import sys

import numpy as np

import pnpjax as pj

VIEW_STRIDE = 4
WINDOW = np.s_[190:500, 160:470]


def main(output):
    path = pj.io.fetch("instruments/tooth.h5")
    counts, flat, dark = (
        pj.read(f"{path}:exchange/{name}")[:, 0].T for name in ("data", "data_white", "data_dark")
    )
    angles = pj.read(f"{path}:exchange/theta").ravel()[::VIEW_STRIDE]
    y, options = counts[:, ::VIEW_STRIDE], {"flat": flat, "dark": dark}
    before, after = (
        pj.reconstruct("tomography", y, angles, method=method, **options)[WINDOW]
        for method in ("fbp", "auto")
    )
    high = np.quantile(after, 0.999) * 1.1
    images = {"filtered back-projection": before, "pnpjax, with no parameter": after}
    pj.plot.save(pj.plot.compare({k: x.clip(0, high) for k, x in images.items()}), output)


if __name__ == "__main__":
    main(sys.argv[1])
