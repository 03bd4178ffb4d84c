"""PSNR of `deblur(spatial_dims=3)` and of Richardson-Lucy at its best stopping point.

python experiments/volume_table.py
"""

import functools
import itertools
import os
from pathlib import Path

from volume_cases import KINDS, compute_psnr, find_best_richardson_lucy, read_bars, simulate_case

import pnpjax as pj


def print_row(name, truth, y, psf, fit_gain=False):
    score = functools.partial(compute_psnr, truth=truth, fit_gain=fit_gain)
    peers = [find_best_richardson_lucy(y, psf, score, padding)[0] for padding in (0, 10)]
    values = [score(y), *peers, score(pj.deblur(y, psf, spatial_dims=3))]
    print(f"| {name} | {' | '.join(f'{value:.1f}' for value in values)} |", flush=True)


if __name__ == "__main__":
    print("| Volume | Input | Richardson-Lucy | With padding | `deblur` |\n|---|---|---|---|---|")
    print_row("Hollow bars", *read_bars(Path(os.environ["PNPJAX_DATA"])), fit_gain=True)
    settings = ("gaussian", 500), ("widefield", 100)
    for seed, (kind, (psf_kind, photons)) in enumerate(itertools.product(KINDS, settings), 100):
        case = simulate_case(kind, psf_kind, photons, seed)
        print_row(f"{kind.capitalize()}, {psf_kind}, {photons} photons", *case)
